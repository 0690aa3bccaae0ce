"""What follows from the matched pairs, and the mark by which a merged study is known again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import pandas as pd
from anndata import AnnData

from featmatch.model.columns import as_flag, as_text
from featmatch.model.pair import PairMatch

Pairs = Mapping[tuple[str, str], PairMatch]
"""The matched pairs of studies, by their names."""

MIN_LISTED = 0.001
"""The confidence below which a pair is left out of the candidates and the consensus."""


@dataclass(frozen=True, eq=False)
class Consensus:
    """The features of all studies joined into groups, and the samples of all studies."""

    members: pd.DataFrame
    """Every input feature, study by study in the order of their names: `study`, `id`,
    `consensus_id`, `row` (its place in `features`), `support` (its mean confidence with the other
    members), `mz` and `rt` on the common scale, and where studies name them, the consensus
    `method`."""
    features: pd.DataFrame
    """Every consensus feature, by id, with the columns of merged.csv before its samples."""
    samples: pd.DataFrame
    """Every injection with its metadata, by `<study>:<sample>`."""
    transfers: pd.DataFrame
    """Every annotation record that a feature received, with its source and confidence."""
    conflicts: pd.DataFrame
    """Every record of each consensus feature on which the studies disagree."""


def mark_as_merged(study: AnnData, originals: Sequence[str]) -> None:
    """Note in `uns` that featmatch merged these studies into this one. No names, no mark."""
    if originals:
        own = study.uns.setdefault("featmatch", {})
        own["merging"] = {**own.get("merging", {}), "studies": list(originals)}


def merged_from(study: AnnData) -> list[str]:
    """The names of the studies that featmatch merged into this one; none for any other study.

    Only the mark makes a study a merged one. A marked study that has since lost the columns which
    say whose each feature and sample is counts as one study.
    """
    own = study.uns.get("featmatch", {})
    names = [str(name) for name in own.get("merging", {}).get("studies", ())]
    if "n_studies" not in study.var or (study.n_obs and not {"study", "sample"} <= set(study.obs)):
        return []
    return [name for name in names if f"id_{name}" in study.var]


def has_only_borrowed_name(study: AnnData) -> pd.Series:
    """Mark the features that are named through a match only, and so cannot be anchors.

    In a merged study, a name that one of its own studies gave to that very feature is its own.
    """
    var = study.var.reindex(columns=["name_transferred", "name_source", "name_source_id"])
    borrowed = as_flag(var["name_transferred"])
    source, source_id = as_text(var["name_source"]), as_text(var["name_source_id"])
    for name in merged_from(study):
        borrowed &= ~((source == name) & (source_id == as_text(study.var[f"id_{name}"])))
    return borrowed


def studies_in_header(columns: Sequence[str]) -> list[str]:
    """The studies of a merged table, which has no `uns`, from the headers of its features.

    A study's `id_<study>` follows `n_studies`, or has an `mz_<study>` if it was moved.

    >>> studies_in_header(["id_b", "n_studies", "id_a", "adduct", "id_kegg", "mz_a", "mz_b"])
    ['b', 'a']
    """
    following = columns[columns.index("n_studies") + 1 :] if "n_studies" in columns else ()
    in_place = set(takewhile(lambda column: column.startswith("id_"), following))
    return [
        column[3:]
        for column in columns
        if column in in_place or (column.startswith("id_") and f"mz_{column[3:]}" in columns)
    ]
