"""The pairs of features that are worth showing, and the reasons to review one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.merging.originals import Numbering
from featmatch.model.evidence import EVIDENCE_KINDS
from featmatch.model.pair import PairMatch
from featmatch.model.records import Records
from featmatch.views.pair_facts import SERIOUS_RIVAL, best_other_row, fit_numbers, rounded_down

DOUBTS = (
    "overruled",
    "ions contradict",
    "far from RT curve",
    "close runner-up",
    "not accepted",
    "merged indirectly",
)
"""Why a pair is ambiguous. Where several hold, the first is given."""

_PLAUSIBLE, _WORTH_SHOWING = 0.2, 0.05
_FAR_DEVIATIONS, _FAR_MINUTES = 10, 0.1
_DIGITS = {"mz_residual_ppm": 1, "rt_residual": 3, "spectral_similarity": 2} | {
    f"evidence_{kind}": 2 for kind in EVIDENCE_KINDS
}


def pairs_to_show(records: Records) -> pd.DataFrame:
    """Every pair that a reviewer can come across, most confident first for each two studies.

    `a` and `b` are rows of `consensus.members`. `studies` is a place in `records.pairs`, `row` one
    in its candidates, and `fit` one among the fits of all pairs of studies. `doubt` is a place in
    `DOUBTS`. -1 stands for none.
    """
    numbering, groups = Numbering(records.studies), records.consensus.members["row"].to_numpy()
    parts, n_fits = [], 0
    for place, ((study_a, study_b), pair) in enumerate(records.pairs.items()):
        table, fit = pair.candidates, fit_numbers(pair)
        a, b = numbering.of(study_a, table["id_a"]), numbering.of(study_b, table["id_b"])
        is_merged = groups[a] == groups[b]
        shown = pd.DataFrame(
            {
                "studies": place,
                "row": np.arange(len(table)),
                "a": a,
                "b": b,
                "fit": np.where(fit < 0, -1, n_fits + fit),
                "doubt": _doubt(pair, fit, is_merged),
                "is_split_name": _is_split_name(pair),
                "has_spectra": table["spectral_similarity"].notna().to_numpy(),
            }
        )
        is_shown = is_merged | shown["is_split_name"] | _is_contender(table, a, b)
        parts.append(shown[is_shown])
        n_fits += len(pair.findings.fits)
    return pd.concat(parts, ignore_index=True)


def pair_values(records: Records, pairs: pd.DataFrame) -> pd.DataFrame:
    """The confidences, residuals and evidence of some of `pairs_to_show`, rounded for the page."""
    tables = [pair.candidates for pair in records.pairs.values()]
    types = {"accepted": np.int8, "ion_conflict": object} | dict.fromkeys(
        ["confidence", *_DIGITS], float
    )
    rows = dict(list(pairs.groupby("studies")["row"])) or {0: pairs["row"]}
    parts = [(tables[place], own.to_numpy(dtype=np.intp)) for place, own in rows.items()]
    values = pd.DataFrame(
        {
            name: np.concatenate([table[name].to_numpy(dtype=kind)[own] for table, own in parts])
            for name, kind in types.items()
        }
    )
    return values.round(_DIGITS).assign(confidence=rounded_down(values["confidence"]))


def _is_contender(
    table: pd.DataFrame, a: NDArray[np.intp], b: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """The likely and the decided pairs, their runners-up, and each feature's best pair."""
    is_shown = (
        table["accepted"] | table["decision"].notna() | (table["confidence"] >= _WORTH_SHOWING)
    )
    is_shown = is_shown.to_numpy(dtype=bool, copy=True)
    rivals = np.stack([best_other_row(a), best_other_row(b)])[:, is_shown]
    runners_up = np.where(rivals < 0, len(table), rivals).min(axis=0)
    is_shown[runners_up[runners_up < len(table)]] = True
    for features in (a, b):
        is_shown[np.unique(features, return_index=True)[1]] = True
    return is_shown


def _doubt(
    pair: PairMatch, fit: NDArray[np.intp], is_merged: NDArray[np.bool_]
) -> NDArray[np.intp]:
    table = pair.candidates
    accepted = table["accepted"].to_numpy(dtype=bool)
    plausible = ~accepted & (table["confidence"] >= _PLAUSIBLE)
    doubts = [
        accepted & ~is_merged,
        accepted & table["ion_conflict"].notna(),
        accepted & _is_far(pair, fit),
        accepted & (table["runner_up_confidence"] >= SERIOUS_RIVAL),
        plausible & ~is_merged,
        plausible,
    ]
    return np.select([np.asarray(doubt, dtype=bool) for doubt in doubts], range(len(DOUBTS)), -1)


def _is_far(pair: PairMatch, fit: NDArray[np.intp]) -> NDArray[np.bool_]:
    rt, residual = pair.candidates[["rt_a", "rt_residual"]].to_numpy(dtype=float).T
    scale = np.full(len(rt), np.inf)
    for number, each in enumerate(pair.findings.fits):
        if drift := each.rt_drift:
            scale[fit == number] = np.interp(rt[fit == number], drift.rt_a, drift.scale)
    return np.abs(residual) > np.maximum(_FAR_DEVIATIONS * scale, _FAR_MINUTES)


def _is_split_name(pair: PairMatch) -> NDArray[np.bool_]:
    """The pairs of one name that the matching with hidden names gave other partners."""
    names = pair.findings.name_agreement
    if not names or not names.disagreeing:
        return np.zeros(len(pair.candidates), dtype=bool)
    return pd.MultiIndex.from_frame(pair.candidates[["id_a", "id_b"]]).isin(names.disagreeing)


# Choose what the page holds of a run that is too large to show whole.

Numbers = NDArray[np.intp]

# Two studies of 50,000 features fit whole.
_MOST_GROUPS, _MOST_FEATURES, _MOST_DETAILS, _MOST_SPECTRA = 120_000, 200_000, 250_000, 8_000


@dataclass(frozen=True)
class Excerpt:
    groups: Numbers
    """Rows of `consensus.features`."""
    depth: NDArray[np.int8]
    """For each of `groups`: 0 if only listed, 1 with all members, 2 also with their pairs."""
    features: Numbers
    """Rows of `consensus.members`, as are the next two."""
    explained: Numbers
    with_spectrum: Numbers
    pairs: pd.DataFrame
    n_rows: int
    """About how many rows the page's tables will have, with the unmatched features' reasons."""


def choose_excerpt(records: Records, pairs: pd.DataFrame, share: float) -> Excerpt:
    """Take consensus features in order of interest, until `share` of each limit is reached."""
    group = records.consensus.members["row"].to_numpy()
    order = _by_interest(records, pairs)
    rank = np.argsort(order)

    def within(limit: float, costs: NDArray[np.floating] | NDArray[np.intp]) -> NDArray[np.bool_]:
        return np.cumsum(costs[order])[rank] <= limit

    n_compared = _n_compared(records)
    details = np.bincount(group, n_compared)
    details += np.bincount(group[pairs["a"]], minlength=len(order))
    # Details give way first, so that the search can still find every feature.
    lenient = min(1, 2 * share)
    is_listed = rank < lenient * _MOST_GROUPS
    has_members = is_listed & within(lenient * _MOST_FEATURES, np.bincount(group))
    has_pairs = has_members & within(share * _MOST_DETAILS, details)

    pairs = pairs[has_pairs[group[pairs["a"]]] | has_pairs[group[pairs["b"]]]]
    ends = pairs[["a", "b"]].to_numpy(dtype=np.intp)
    features = np.union1d(np.flatnonzero(has_members[group]), ends)
    groups = np.union1d(np.flatnonzero(is_listed), group[features])
    compared = ends[pairs["has_spectra"].to_numpy(dtype=bool)]
    by_interest = compared[np.argsort(rank[group[compared]].min(axis=1), kind="stable")]
    n_reasons = n_compared[has_pairs[group]].sum() - 2 * (np.diff(group[ends]) == 0).sum()
    return Excerpt(
        groups=groups,
        depth=(has_members.astype(np.int8) + has_pairs)[groups],
        features=features,
        explained=np.flatnonzero(has_pairs[group]),
        with_spectrum=np.sort(pd.unique(by_interest.ravel())[: int(share * _MOST_SPECTRA)]),
        pairs=pairs,
        n_rows=len(groups) + len(features) + len(pairs) + int(n_reasons),
    )


def _by_interest(records: Records, pairs: pd.DataFrame) -> Numbers:
    """The decided groups first, then the named, the ambiguous and the least confident."""
    groups, group = records.consensus.features, records.consensus.members["row"].to_numpy()
    numbering = Numbering(records.studies)
    is_decided, is_doubted = np.zeros((2, len(groups)), dtype=bool)
    for row in records.run.decisions:
        is_decided[group[numbering.of(row.study_a, [row.id_a])]] = True
    is_doubted[group[pairs.loc[pairs["doubt"] >= 0, ["a", "b"]].to_numpy(dtype=np.intp)]] = True
    return np.lexsort([groups["confidence"], ~is_doubted, groups["name"].isna(), ~is_decided])


def _n_compared(records: Records) -> Numbers:
    """For each feature, the number of studies that its own was matched with."""
    numbering = Numbering(records.studies)
    counts = [sum(name in studies for studies in records.pairs) for name in numbering.names]
    return np.repeat(counts, numbering.sizes)
