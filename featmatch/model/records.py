"""The consensus of the matched pairs, and with it all that a run found."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import takewhile
from typing import TypeVar

import pandas as pd
from anndata import AnnData

from featmatch.model.columns import as_flag, as_text
from featmatch.model.pair import PairMatch
from featmatch.model.run import RunRecord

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


# All that a run found, as the views and the writers take it.

Key = TypeVar("Key")
Value = TypeVar("Value")


class OnDemand(Mapping[Key, Value]):
    """A mapping whose values are made when they are first asked for."""

    def __init__(self, makers: Mapping[Key, Callable[[], Value]]) -> None:
        self._makers = makers
        self._made: dict[Key, Value] = {}

    def __getitem__(self, key: Key) -> Value:
        if key not in self._made:
            self._made[key] = self._makers[key]()
        return self._made[key]

    def __contains__(self, key: object) -> bool:
        return key in self._makers

    def __iter__(self) -> Iterator[Key]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __reduce__(self) -> tuple[type, tuple[list[tuple[Key, Value]]]]:
        return dict, (list(self.items()),)


def without_guides(studies: Mapping[str, AnnData], run: RunRecord) -> Mapping[str, AnnData]:
    return _only(studies, [study.name for study in run.studies if not study.is_guide])


def without_guide_pairs(pairs: Pairs, run: RunRecord) -> Pairs:
    guides = set(run.guides)
    return _only(pairs, [names for names in pairs if guides.isdisjoint(names)])


def _only(mapping: Mapping[Key, Value], keys: Collection[Key]) -> Mapping[Key, Value]:
    """Part of a mapping. Values that are read from a store on demand stay unread."""
    if len(keys) == len(mapping):
        return mapping
    return OnDemand({key: partial(mapping.__getitem__, key) for key in keys})


@dataclass(frozen=True)
class Records:
    run: RunRecord
    all_studies: Mapping[str, AnnData]
    all_pairs: Pairs
    """These two include the guides, which `studies` and `pairs` leave out."""
    consensus: Consensus

    @cached_property
    def studies(self) -> Mapping[str, AnnData]:
        return without_guides(self.all_studies, self.run)

    @cached_property
    def pairs(self) -> Pairs:
        return without_guide_pairs(self.all_pairs, self.run)

    @cached_property
    def guides(self) -> Mapping[str, AnnData]:
        return _only(self.all_studies, self.run.guides)
