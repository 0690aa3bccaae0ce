"""The table of candidates: confidences, q-values, runners-up, and which pairs are accepted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.matching.evidence.spectra import spectral_similarity
from featmatch.matching.known_pairs import conflicting_ions
from featmatch.matching.methods import MethodPair
from featmatch.matching.route import Coupling, KnownPairs
from featmatch.matching.side import Side
from featmatch.matching.summary import Curves
from featmatch.model.evidence import EVIDENCE_KINDS
from featmatch.model.pair import CANDIDATE_COLUMNS
from featmatch.model.settings import MatchSettings
from featmatch.solvers.pairs import Floats, Indices, Pairs, rank_among_equals

SMALLEST_LISTED = 0.001
# Each feature also keeps its best pairs, however poor, so that a non-match can be explained.
BEST_PER_FEATURE = 3


def candidate_table(
    a: Side,
    b: Side,
    coupling: Coupling,
    known: KnownPairs,
    named: Indices,
    curves: Sequence[tuple[MethodPair, Curves]],
    settings: MatchSettings,
) -> pd.DataFrame:
    """The pairs that the user ruled on, and the `named` ones, are listed however unlikely."""
    pairs, confidence = _with_decisions(coupling, known)
    confidence = confidence.round(6) + 0.0
    order = np.lexsort([pairs.rows + pairs.columns, -confidence])
    ranked = pairs[order]
    order = order[
        (confidence[order] >= SMALLEST_LISTED)
        | (
            np.minimum(rank_among_equals(ranked.rows), rank_among_equals(ranked.columns))
            < BEST_PER_FEATURE
        )
        | ranked.among(np.vstack([known.rejected, named]))
    ]
    pairs, confidence = pairs[order], confidence[order]
    is_forced, is_rejected = pairs.among(known.forced), pairs.among(known.rejected)

    table = _descriptions(a, b, pairs)
    table |= _residuals(table, pairs, curves)
    for kind in EVIDENCE_KINDS:
        ratios = np.append(coupling.evidence.get(kind, []), np.nan)
        table[f"evidence_{kind}"] = ratios.take(order, mode="clip").round(3)
    rival, q_value = _runner_up(pairs), q_values(confidence)
    passes = confidence >= max(settings.min_confidence, SMALLEST_LISTED)
    table |= {
        "confidence": confidence,
        "q_value": q_value.round(6),
        "spectral_similarity": spectral_similarity(a, b, pairs).round(3),
        "ion_conflict": conflicting_ions(a, b, pairs, settings.mz_shift or 0.0),
        "runner_up_id_a": np.append(table["id_a"], [None])[rival],
        "runner_up_id_b": np.append(table["id_b"], [None])[rival],
        "runner_up_confidence": np.append(confidence, np.nan)[rival],
        "decision": np.array([None, "forced", "rejected"])[np.where(is_forced, 1, 2 * is_rejected)],
        "accepted": _one_to_one(pairs, passes & (q_value <= settings.fdr) | is_forced),
    }
    has_methods = "method" in a.features or "method" in b.features
    columns = [*CANDIDATE_COLUMNS, *["method_a", "method_b"] * has_methods]
    return pd.DataFrame({name: table[name] for name in columns})


def _descriptions(a: Side, b: Side, pairs: Pairs) -> dict[str, NDArray]:
    table = {}
    for end, side, positions in (("a", a, pairs.rows), ("b", b, pairs.columns)):
        texts = side.features.reindex(columns=["name", "method"]).to_numpy(object, na_value=None)
        table[f"id_{end}"] = side.features.index.to_numpy()[positions]
        table[f"name_{end}"], table[f"method_{end}"] = texts[positions].T
        table[f"mz_{end}"], table[f"rt_{end}"] = side.mass[positions], side.column("rt")[positions]
    return table


def _residuals(
    table: dict[str, NDArray], pairs: Pairs, curves: Sequence[tuple[MethodPair, Curves]]
) -> dict[str, NDArray]:
    mz, rt = np.full((2, len(pairs)), np.nan)
    for methods, curve in curves:
        own = methods.holds(pairs)
        mz[own] = curve.mz_residual_ppm(table["mz_a"][own], table["mz_b"][own])
        rt[own] = curve.rt_residual(table["rt_a"][own], table["rt_b"][own])
    return {"mz_residual_ppm": mz.round(3), "rt_residual": rt.round(5)}


def q_values(confidence: Floats) -> Floats:
    """For confidences in falling order, the mean doubt of all pairs at least as confident.

    >>> q_values(np.array([1, 0.8, 0.6, 0.6])).round(2)
    array([0.  , 0.1 , 0.25, 0.25])
    """
    as_confident = np.searchsorted(-confidence, -confidence, "right")
    return np.cumsum(1 - confidence)[as_confident - 1] / as_confident


def _with_decisions(coupling: Coupling, known: KnownPairs) -> tuple[Pairs, Floats]:
    """The coupling's pairs, then any others that the user ruled on, with those rulings applied."""
    decided = np.unique(np.vstack([known.forced, known.rejected]), axis=0)
    extra = decided[~coupling.lists(decided)]
    pairs = coupling.pairs.followed_by(Pairs(extra[:, 0], extra[:, 1], coupling.pairs.shape))
    confidence = np.append(coupling.confidence, np.zeros(len(extra)))
    is_taken = np.isin(pairs.rows, known.forced[:, 0]) | np.isin(pairs.columns, known.forced[:, 1])
    confidence[is_taken | pairs.among(known.rejected)] = 0
    confidence[pairs.among(known.forced)] = 1
    return pairs, confidence


def _runner_up(pairs: Pairs) -> Indices:
    """The position of the first other pair that shares a feature, or one past the end."""
    rival = np.full(len(pairs), len(pairs))
    for features, size in zip((pairs.rows, pairs.columns), pairs.shape, strict=True):
        rank, top = rank_among_equals(features), np.full((2, size), len(pairs))
        for place in (0, 1):
            top[place, features[rank == place]] = np.flatnonzero(rank == place)
        rival = np.minimum(rival, top[(rank == 0).astype(int), features])
    return rival


def _one_to_one(pairs: Pairs, passes: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Accept in order of confidence. Only a threshold of a half or less lets two pairs clash."""
    accepted = np.zeros(len(pairs), dtype=bool)
    waiting = np.flatnonzero(passes)
    while len(waiting):
        rows, columns = pairs.rows[waiting], pairs.columns[waiting]
        first = (rank_among_equals(rows) == 0) & (rank_among_equals(columns) == 0)
        accepted[waiting[first]] = True
        waiting = waiting[~np.isin(rows, rows[first]) & ~np.isin(columns, columns[first])]
    return accepted
