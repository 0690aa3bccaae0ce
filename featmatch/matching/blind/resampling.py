"""Confidences: how regularly a pair is found when the whole matching is repeated on resamples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from featmatch.matching.blind.problem import Problem
from featmatch.matching.blind.refine import TRAIT_WEIGHT, log_ratios, refine
from featmatch.matching.blind.search import couple, search
from featmatch.matching.blind.shared_samples import specimen_closeness
from featmatch.matching.blind.traits import KIND_OF_TRAIT
from featmatch.solvers.dense.arrays import Array
from featmatch.solvers.pairs import Floats, Pairs

RESAMPLES = 8
# Resampling adds noise to data that have their own, which leaves the mean odds too even.
SHARPENING = 1.25


@dataclass(frozen=True)
class Consensus:
    pairs: Pairs
    confidence: Floats
    evidence: dict[str, Floats]
    """Mean log likelihood ratios, for the kinds that counted in most resamples."""


def consensus(problem: Problem, on_resample: Callable[[], None]) -> Consensus:
    """Each resample weighs the samples anew, and starts from nothing with its own folds."""
    total = csr_array(problem.shape)
    sums: dict[str, Array] = {}
    counted: list[str] = []
    for seed in range(RESAMPLES):
        coupling, evidence = _match_resample(problem, np.random.default_rng(seed))
        total += coupling
        counted += evidence
        while evidence:
            kind, ratios = evidence.popitem()
            sums[kind] = sums.get(kind, 0) + ratios
        on_resample()
    listed = total.tocoo()
    pairs = Pairs(listed.row.astype(np.intp), listed.col.astype(np.intp), problem.shape)
    means = {
        kind: ratios[pairs.rows, pairs.columns].astype(float) / RESAMPLES
        for kind, ratios in sums.items()
        if counted.count(kind) > RESAMPLES / 2
    }
    return Consensus(pairs, _sharpened(pairs, listed.data / RESAMPLES), means)


def _sharpened(pairs: Pairs, shares: Floats) -> Floats:
    """Raise each feature's odds to a power, counting "no partner" as one of its choices."""
    raised = shares**SHARPENING
    by_row, by_column = (
        sums(raised) + (1 - sums(shares)).clip(0) ** SHARPENING
        for sums in (pairs.row_sums, pairs.column_sums)
    )
    return raised / np.maximum(by_row[pairs.rows], by_column[pairs.columns])


def _match_resample(
    problem: Problem, rng: np.random.Generator
) -> tuple[csr_array, dict[str, Array]]:
    evidence: dict[str, Array] = {}
    if specimens := problem.a.shared.shape[1]:
        closeness = specimen_closeness(problem.a.shared, problem.b.shared, rng)
        evidence["samples"] = log_ratios(closeness, specimens)
    fixed = evidence.get("samples", 0.0)
    if problem.n_samples:
        profiles = problem.a.resampled_profiles(rng), problem.b.resampled_profiles(rng)
        refined = refine(problem, profiles, fixed, search(problem, *profiles, fixed, rng), rng)
        evidence["correlation"] = refined.correlation
    else:
        refined = refine(problem, None, fixed, couple(problem, evidence["samples"].copy()), rng)
    for name, trait in refined.traits.items():
        ratios = evidence.setdefault(KIND_OF_TRAIT[name], np.zeros(problem.shape, dtype=np.float32))
        trait.add_to(ratios, TRAIT_WEIGHT)
    return refined.coupling, evidence
