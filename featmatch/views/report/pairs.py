"""The pairs of features that the report shows, and the excerpt that it holds of a large run.

A feature's number is its place in `Numbering(records.all_studies)`.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.merging.members import rows_by_study
from featmatch.merging.originals import Numbering
from featmatch.model.arrays import Indices
from featmatch.model.evidence import EVIDENCE_KINDS
from featmatch.model.pair import PairMatch
from featmatch.model.records import Records
from featmatch.model.run import RunRecord
from featmatch.views.pair_facts import (
    SERIOUS_RIVAL,
    best_other_row,
    fit_numbers,
    pairs_with_guides,
    rounded_down,
)

DOUBTS = (
    "overruled",
    "ion conflict",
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
_CONFIDENCES = ("confidence", "pair_confidence")
_TEXTS = ("ion_conflict", "studies_for", "studies_against")
# Two studies of 50,000 features fit whole.
_MOST_GROUPS, _MOST_FEATURES, _MOST_DETAILS, _MOST_SPECTRA = 120_000, 200_000, 250_000, 8_000


def shown_study_pairs(records: Records) -> dict[tuple[str, str], PairMatch]:
    """The pairs of studies, then those of a study and a guide."""
    return {**records.pairs, **pairs_with_guides(records)}


def merged_rows(records: Records) -> Indices:
    """Each feature's row in `consensus.features`; -1 for a guide's."""
    numbering, own = Numbering(records.all_studies), rows_by_study(records.consensus.members)
    rows = np.full(len(numbering.study), -1)
    for name in records.studies:
        rows[numbering.span(name)] = own[name]
    return rows


def pairs_to_show(records: Records) -> pd.DataFrame:
    """Every pair that a reviewer can come across, most confident first for each two studies.

    `a` and `b` are features, and `group_a` and `group_b` their merged rows; a guide's feature takes
    its partner's. `studies` is a place in `shown_study_pairs`, `row` one in its candidates, and
    `fit` one among the fits of all those. `doubt` is a place in `DOUBTS`. -1 stands for none.
    """
    numbering, groups = Numbering(records.all_studies), merged_rows(records)
    parts, n_fits = [], 0
    for place, (names, pair) in enumerate(shown_study_pairs(records).items()):
        table, fit = pair.candidates, fit_numbers(pair)
        a, b = numbering.of(names[0], table["id_a"]), numbering.of(names[1], table["id_b"])
        has_guide = names not in records.pairs
        is_merged = table["accepted"].to_numpy(bool) if has_guide else groups[a] == groups[b]
        before = _confidence_before(records.run, names, table)
        shown = pd.DataFrame(
            {
                "studies": place,
                "row": np.arange(len(table)),
                "a": a,
                "b": b,
                "group_a": np.where(groups[a] < 0, groups[b], groups[a]),
                "group_b": np.where(groups[b] < 0, groups[a], groups[b]),
                "fit": np.where(fit < 0, -1, n_fits + fit),
                "doubt": -1 if has_guide else _doubt(pair, fit, is_merged),
                "is_split_name": _is_split_name(pair),
                "confidence_before": before,
                "has_spectra": table["spectral_similarity"].notna().to_numpy(),
            }
        )
        is_shown = _is_contender(table, a, b) | is_merged | np.isfinite(before)
        is_shown |= shown["is_split_name"].to_numpy()
        for features in () if has_guide else (a, b):
            is_shown[np.unique(features, return_index=True)[1]] = True  # each one's best pair
        parts.append(shown[is_shown])
        n_fits += len(pair.findings.fits)
    return pd.concat(parts, ignore_index=True)


def pair_values(records: Records, pairs: pd.DataFrame) -> pd.DataFrame:
    """The confidences, residuals and evidence of some of `pairs_to_show`, rounded for the page."""
    tables = [pair.candidates for pair in shown_study_pairs(records).values()]
    types = dict.fromkeys([*_CONFIDENCES, *_DIGITS], float) | dict.fromkeys(_TEXTS, object)
    rows = dict(list(pairs.groupby("studies")["row"])) or {0: pairs["row"]}
    parts = [
        tables[place].iloc[own.to_numpy(dtype=np.intp)].reindex(columns=["accepted", *types])
        for place, own in rows.items()
    ]
    values = pd.DataFrame(
        {
            name: np.concatenate([part[name].to_numpy(dtype=kind) for part in parts])
            for name, kind in (types | {"accepted": np.int8}).items()
        }
    )
    return values.round(_DIGITS).assign(**{c: rounded_down(values[c]) for c in _CONFIDENCES})


def _is_contender(
    table: pd.DataFrame, a: NDArray[np.intp], b: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Mark the pairs that are accepted, decided or not hopeless, and their runners-up."""
    is_shown = (
        table["accepted"] | table["decision"].notna() | (table["confidence"] >= _WORTH_SHOWING)
    )
    is_shown = is_shown.to_numpy(dtype=bool, copy=True)
    rivals = np.stack([best_other_row(a), best_other_row(b)])[:, is_shown]
    runners_up = np.where(rivals < 0, len(table), rivals).min(axis=0)
    is_shown[runners_up[runners_up < len(table)]] = True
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
    return _ids(pair.candidates).isin(names.disagreeing)


def _confidence_before(
    run: RunRecord, names: tuple[str, str], table: pd.DataFrame
) -> NDArray[np.float64]:
    """Of each pair that the decisions made a match or no longer one; NaN for the others."""
    before = {(c.id_a, c.id_b): c.before for c in run.changes if (c.study_a, c.study_b) == names}
    if not before:
        return np.full(len(table), np.nan)
    return rounded_down(pd.Series(before).reindex(_ids(table)))


def _ids(candidates: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(candidates[["id_a", "id_b"]])


# What the page holds of a run that is too large to show whole.


@dataclass(frozen=True)
class Excerpt:
    groups: Indices
    """Rows of `consensus.features`."""
    depth: NDArray[np.int8]
    """For each of `groups`: 0 if only listed, 1 with all members, 2 also with their pairs."""
    features: Indices
    explained: Indices
    """The features for which the page says why they are unmatched."""
    with_spectrum: Indices
    pairs: pd.DataFrame
    n_rows: int
    """About how many rows the page's tables will have, with the unmatched features' reasons."""


def choose_excerpt(records: Records, pairs: pd.DataFrame, share: float) -> Excerpt:
    """Take consensus features in order of interest, until `share` of each limit is reached."""
    rows = merged_rows(records)
    members = np.flatnonzero(rows >= 0)
    group = rows[members]
    order = _by_interest(records, pairs, rows)
    rank = np.argsort(order)

    def within(limit: float, costs: NDArray[np.floating] | NDArray[np.intp]) -> NDArray[np.bool_]:
        return np.cumsum(costs[order])[rank] <= limit

    n_compared = _n_compared(records)[members]
    details = np.bincount(group, n_compared) + np.bincount(pairs["group_a"], minlength=len(order))
    # Details give way first, so that the search can still find every feature.
    lenient = min(1, 2 * share)
    is_listed = rank < lenient * _MOST_GROUPS
    has_members = is_listed & within(lenient * _MOST_FEATURES, np.bincount(group))
    has_pairs = has_members & within(share * _MOST_DETAILS, details)

    pairs = pairs[has_pairs[pairs["group_a"]] | has_pairs[pairs["group_b"]]]
    ends = pairs[["a", "b"]].to_numpy(dtype=np.intp)
    features = np.union1d(members[has_members[group]], ends)
    groups = np.setdiff1d(np.union1d(np.flatnonzero(is_listed), rows[features]), -1)
    has_spectra = pairs["has_spectra"].to_numpy(dtype=bool)
    interest = np.minimum(rank[pairs["group_a"]], rank[pairs["group_b"]])[has_spectra]
    by_interest = ends[has_spectra][np.argsort(interest, kind="stable")]
    n_reasons = n_compared[has_pairs[group]].sum() - 2 * (np.diff(rows[ends]) == 0).sum()
    return Excerpt(
        groups=groups,
        depth=(has_members.astype(np.int8) + has_pairs)[groups],
        features=features,
        explained=members[has_pairs[group]],
        with_spectrum=np.sort(pd.unique(by_interest.ravel())[: int(share * _MOST_SPECTRA)]),
        pairs=pairs,
        n_rows=len(groups) + len(features) + len(pairs) + int(n_reasons),
    )


def _by_interest(records: Records, pairs: pd.DataFrame, rows: Indices) -> Indices:
    """The decided groups first, then the named, the ambiguous and the least confident."""
    groups, numbering = records.consensus.features, Numbering(records.all_studies)
    is_decided, is_doubted = np.zeros((2, len(groups)), dtype=bool)
    for row in records.run.decisions:
        if row.study_a in records.studies:
            is_decided[rows[numbering.of(row.study_a, [row.id_a])]] = True
    ends = pairs[["group_a", "group_b"]].to_numpy(dtype=np.intp)
    is_decided[ends[pairs["confidence_before"].notna()]] = True
    is_doubted[ends[pairs["doubt"] >= 0]] = True
    return np.lexsort([groups["confidence"], ~is_doubted, groups["name"].isna(), ~is_decided])


def _n_compared(records: Records) -> Indices:
    """For each feature, the number of studies that its own was matched with."""
    numbering = Numbering(records.all_studies)
    counts = [sum(name in studies for studies in records.pairs) for name in numbering.names]
    return np.repeat(counts, numbering.sizes)
