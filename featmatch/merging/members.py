"""The table that says which consensus feature each input feature belongs to."""

from collections.abc import Iterator, Mapping, Sequence
from math import comb

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.merging.coordinates import FittedPair, common_scale
from featmatch.merging.grouping import Links, group_features
from featmatch.merging.methods import Methods, implied_polarities
from featmatch.merging.misplaced import move_misplaced
from featmatch.merging.originals import Numbering
from featmatch.merging.uncompared import join_uncompared
from featmatch.model.columns import plain
from featmatch.model.consensus import MIN_LISTED, Pairs, merged_from
from featmatch.model.run import RunRecord

# The ids and the order of the consensus features.
#
# Every input feature has a number that follows from the inputs alone, and a group takes the lowest
# among its members. So no change in the matches can move an id to another compound, and a group
# that keeps its members keeps its id. The price is gaps in the numbers.

ID_PREFIX = "FM"


def order_and_name(
    labels: NDArray[np.intp], numbering: Numbering, *, scale_study: str, keeper: str | None
) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """Each feature's consensus row, and each row's id.

    `keeper` is the merged input whose ids live on. Its rows come first, then the rest by m/z.
    """
    mz, rt, study = numbering.numbers("mz"), numbering.numbers("rt"), numbering.study
    kept = np.arange(len(labels))[numbering.span(keeper) if keeper else slice(0)]
    kept_ids = numbering.ids()[kept]
    first = np.unique(labels, return_index=True)[1]
    new = first[~np.isin(labels[first], labels[kept])]
    new = new[np.lexsort((new, rt[new], mz[new]))]

    # The scale study's features are numbered first, then each other study's, by m/z.
    queue = np.lexsort((rt, mz, study, study != numbering.names.index(scale_study)))
    queue = queue[~np.isin(queue, kept)]
    groups, lowest = np.unique(labels[queue], return_index=True)
    numbers = _highest_number(kept_ids) + 1 + lowest[np.searchsorted(groups, labels[new])]
    ids = [*kept_ids, *(f"{ID_PREFIX}{number:06d}" for number in numbers.tolist())]
    return np.argsort(labels[np.concatenate([kept, new])])[labels], np.array(ids, dtype=object)


def _highest_number(ids: NDArray[np.object_]) -> int:
    numbers = pd.Series(ids, dtype=object).str.extract(rf"^{ID_PREFIX}([0-9]{{1,15}})$")[0]
    return max(map(int, numbers.dropna()), default=0)


# The table that says which consensus feature each input feature belongs to.


def collect_links(pairs: Pairs, numbering: Numbering) -> Links:
    parts = []
    for (a, b), pair in pairs.items():
        table = pair.candidates[["id_a", "id_b", "confidence", "accepted", "decision"]]
        table = table[table["accepted"] | (table["confidence"] >= MIN_LISTED)]
        parts.append(
            (
                numbering.of(a, table["id_a"]),
                numbering.of(b, table["id_b"]),
                table["confidence"].to_numpy(dtype=float),
                table["accepted"].to_numpy(dtype=bool),
                table["decision"].isin(["forced"]).to_numpy(),
            )
        )
    return Links(*map(np.concatenate, zip(*parts, strict=True)))


def build_members(
    studies: Mapping[str, AnnData],
    links: Links,
    methods: Methods,
    fitted: Sequence[FittedPair],
    record: RunRecord,
) -> pd.DataFrame:
    """`Consensus.members`: a row for each input feature, in the order of `Numbering`."""
    numbering, settings = Numbering(studies), record.settings
    apart = [(numbering.of(a, [i])[0], numbering.of(b, [j])[0]) for a, i, b, j in record.rejected]
    rejected = np.array(apart, dtype=np.intp).reshape(-1, 2)
    labels, support = group_features(numbering.study, links, rejected)
    mz, rt = common_scale(numbering, methods, fitted, settings.mz_shift)
    if settings.reference is None and len(record.pairs) < comb(len(studies), 2):
        # The matcher saw only some pairs of studies. The common scale makes up for the rest.
        kind, least = _kinds(numbering, methods), settings.matching.min_confidence
        labels, support = join_uncompared(
            labels,
            support,
            study=numbering.study,
            mz=mz,
            rt=rt,
            kind=kind,
            compared=_compared(numbering, record),
            rejected=rejected,
            min_confidence=least,
        )
        forced = np.append(links.first[links.forced], links.second[links.forced])
        labels, support = move_misplaced(
            labels,
            support,
            study=numbering.study,
            mz=mz,
            rt=rt,
            kind=kind,
            forced=forced,
            rejected=rejected,
            min_confidence=least,
        )
    row, ids = order_and_name(
        labels, numbering, scale_study=record.scale_study, keeper=_keeper_of_ids(studies)
    )
    columns = {
        "study": np.array(numbering.names, dtype=object)[numbering.study],
        "id": numbering.ids(),
        "consensus_id": ids[row],
        "row": row,
        "support": support,
        "mz": mz,
        "rt": rt,
    }
    return plain(pd.DataFrame(columns | ({"method": methods.names()} if methods.are_named else {})))


def rows_by_study(members: pd.DataFrame) -> dict[str, NDArray[np.intp]]:
    """For each input, the consensus row of each of its features."""
    return {str(name): rows.to_numpy() for name, rows in members.groupby("study")["row"]}


def _kinds(numbering: Numbering, methods: Methods) -> NDArray[np.intp]:
    """A code that is equal for features which can be one ion: of one method and polarity."""
    polarity = pd.factorize(implied_polarities(numbering.texts("polarity"), methods.of_feature))[0]
    return methods.of_feature * (polarity.max() + 2) + polarity + 1


def _compared(numbering: Numbering, record: RunRecord) -> NDArray[np.bool_]:
    place = {name: number for number, name in enumerate(numbering.names)}
    compared = np.zeros((len(place), len(place)), dtype=bool)
    for pair in record.pairs:
        compared[place[pair.study_a], place[pair.study_b]] = True
    return compared


def _keeper_of_ids(studies: Mapping[str, AnnData]) -> str | None:
    """The merged input whose consensus ids live on: the largest, if there are several."""
    merged = [name for name in sorted(studies) if merged_from(studies[name])]
    return max(merged, key=lambda name: studies[name].n_vars, default=None)


# The rows of matches.csv and candidates.csv: pairs, each with the group that holds it.


def pair_tables(
    pairs: Pairs, members: pd.DataFrame, *, accepted_only: bool
) -> Iterator[pd.DataFrame]:
    """For each pair of studies, its rows of matches.csv or of candidates.csv."""
    consensus_ids = {
        name: features.set_index("id")["consensus_id"]
        for name, features in members.groupby("study")
    }
    for (a, b), pair in pairs.items():
        table = pair.candidates
        is_listed = (table["confidence"] >= MIN_LISTED) | table["decision"].isin(["rejected"])
        table = table[table["accepted"] | (is_listed & (not accepted_only))].reset_index(drop=True)
        in_a = consensus_ids[a].loc[table["id_a"]].to_numpy()
        in_b = consensus_ids[b].loc[table["id_b"]].to_numpy()
        table = table.assign(
            study_a=a, study_b=b, consensus_id=np.where(in_a == in_b, in_a, np.nan)
        )
        leading = ["study_a", "id_a", "study_b", "id_b", "confidence", "q_value"]
        yield plain(table[leading + [column for column in table if column not in leading]])
