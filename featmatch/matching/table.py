"""The table of candidates: confidences, q-values, runners-up, and which pairs are accepted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.matching.curves import Curves
from featmatch.matching.evidence.similarities import spectral_similarity
from featmatch.matching.known_pairs import conflicting_ions
from featmatch.matching.methods import MethodPair
from featmatch.matching.route import Coupling
from featmatch.matching.side import Side
from featmatch.model.arrays import Floats, Indices
from featmatch.model.evidence import EVIDENCE_KINDS
from featmatch.model.pair import CANDIDATE_COLUMNS
from featmatch.model.settings import MatchSettings
from featmatch.solvers.partial_matching import Pairs, rank_among_equals

SMALLEST_LISTED = 0.001
# Each feature also keeps its best pairs, however poor, so that a non-match can be explained.
BEST_PER_FEATURE = 3


def candidate_table(
    a: Side,
    b: Side,
    coupling: Coupling,
    named: Indices,
    curves: Sequence[Curves],
    settings: MatchSettings,
) -> pd.DataFrame:
    """The `named` pairs are listed however unlikely."""
    pairs, confidence = coupling.pairs, coupling.confidence.round(6) + 0.0
    order = np.lexsort([pairs.rows + pairs.columns, -confidence])
    ranked = pairs[order]
    order = order[
        (confidence[order] >= SMALLEST_LISTED)
        | (
            np.minimum(rank_among_equals(ranked.rows), rank_among_equals(ranked.columns))
            < BEST_PER_FEATURE
        )
        | ranked.among(named)
    ]
    pairs, confidence = pairs[order], confidence[order]

    table = _descriptions(a, b, pairs)
    table |= _residuals(table, pairs, list(zip(coupling.methods, curves, strict=True)))
    for kind in EVIDENCE_KINDS:
        ratios = np.append(coupling.evidence.get(kind, []), np.nan)
        table[f"evidence_{kind}"] = ratios.take(order, mode="clip").round(3)
    table |= {
        "confidence": confidence,
        "spectral_similarity": spectral_similarity(a, b, pairs).round(3),
        "ion_conflict": conflicting_ions(a, b, pairs, settings.mz_shift or 0.0),
        "decision": np.full(len(pairs), None),
        **_acceptance(pairs, confidence, settings),
        **_runners_up(pairs, confidence, table["id_a"], table["id_b"]),
    }
    has_methods = "method" in a.features or "method" in b.features
    columns = [*CANDIDATE_COLUMNS, *["method_a", "method_b"] * has_methods]
    return pd.DataFrame({name: table[name] for name in columns})


def reranked(table: pd.DataFrame, settings: MatchSettings | None = None) -> pd.DataFrame:
    """Sort a table whose confidences have changed, and find the runners-up again.

    With `settings`, the q-values and `accepted` are redone too.
    """
    table = table.sort_values("confidence", ascending=False, kind="stable", ignore_index=True)
    ids = table["id_a"].to_numpy(object), table["id_b"].to_numpy(object)
    (rows, in_a), (columns, in_b) = map(pd.factorize, ids)
    pairs, confidence = Pairs(rows, columns, (len(in_a), len(in_b))), table["confidence"].to_numpy()
    redone = _runners_up(pairs, confidence, *ids)
    if settings:
        redone |= _acceptance(pairs, confidence, settings)
    return table.assign(**redone)


def _acceptance(pairs: Pairs, confidence: Floats, settings: MatchSettings) -> dict[str, NDArray]:
    q_value = q_values(confidence)
    is_sure = confidence >= max(settings.min_confidence, SMALLEST_LISTED)
    passes = is_sure & (q_value <= settings.fdr)
    return {"q_value": q_value.round(6), "accepted": _one_to_one(pairs, passes)}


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
    """For confidences in falling order, the expected share of wrong pairs down to each.

    >>> q_values(np.array([1, 0.8, 0.6, 0.6])).round(2)
    array([0.  , 0.1 , 0.25, 0.25])
    """
    as_confident = np.searchsorted(-confidence, -confidence, "right")
    return np.cumsum(1 - confidence)[as_confident - 1] / as_confident


def _runners_up(
    pairs: Pairs, confidence: Floats, ids_a: NDArray, ids_b: NDArray
) -> dict[str, NDArray]:
    """For pairs in falling order of confidence, the first other pair that shares a feature."""
    rival = np.full(len(pairs), len(pairs))
    for features, size in zip((pairs.rows, pairs.columns), pairs.shape, strict=True):
        rank, top = rank_among_equals(features), np.full((2, size), len(pairs))
        for place in (0, 1):
            top[place, features[rank == place]] = np.flatnonzero(rank == place)
        rival = np.minimum(rival, top[(rank == 0).astype(int), features])
    return {
        "runner_up_id_a": np.append(ids_a, [None])[rival],
        "runner_up_id_b": np.append(ids_b, [None])[rival],
        "runner_up_confidence": np.append(confidence, np.nan)[rival],
    }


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
