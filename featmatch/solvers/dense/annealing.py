"""Gromov-Wasserstein alignment by deterministic annealing.

Each step replaces the coupling P by the doubly stochastic scaling of `exp(beta G / sd(G))`, where
`G = b P a` is the gradient of `<P a P', b>` and beta rises along `SCHEDULE`. Dividing by the
gradient's standard deviation leaves no epsilon to choose.
"""

from typing import NamedTuple

import numpy as np

from featmatch.solvers.dense import Array
from featmatch.solvers.dense.swaps import (
    InnerProduct,
    Solution,
    best_of,
    descend,
    nearest_permutation,
)
from featmatch.solvers.pairs import Indices

# Structure emerges at inverse temperatures of 2 to 6. The quick rise afterwards separates
# features that differ only in directions of small variance.
SCHEDULE = np.concatenate([np.geomspace(2, 6, 40), np.geomspace(7, 500, 20)])
SINKHORN_STEPS = 12
# Smaller entries change nothing, and their products would be slow subnormal numbers.
LOWEST_EXPONENT = -30.0
# A coupling is frozen, and cooling stops, once features give this share to one partner.
FROZEN_MASS = 0.9
MAX_STARTS = 8
# Several starts together cost no more than one start at this size.
SINGLE_START_SIZE = 700


class _Parts(NamedTuple):
    """What permutations can change in a matrix: its two parts, each less its mean."""

    off_diagonal: Array
    diagonal: Array
    summaries: Array
    """Standardised descriptions of each feature that do not depend on the order of the others."""


def align_by_annealing(a: Array, b: Array, rng: np.random.Generator) -> Solution:
    """Maximise `<a[p][:, p], b>`: anneal a coupling, round it, and polish by swaps."""
    parts = _take_apart(a), _take_apart(b)
    coupling = _gibbs_coupling(_gradient_at_lookalikes(*parts), SCHEDULE[0])
    if _is_frozen(coupling):
        # Every feature has a clear partner at the highest temperature: cooling would add nothing.
        single_precision = InnerProduct(*(p.off_diagonal + np.diag(p.diagonal) for p in parts))
        return descend(single_precision, nearest_permutation(coupling))
    starts = int(np.clip((SINGLE_START_SIZE / len(a)) ** 3, 1, MAX_STARTS))
    # Noise varies the starts. Even the first needs a little, to break exact symmetries.
    gradients = (_gradient_of_summaries(*parts, 0.01 + start, rng) for start in range(starts))
    rounded = [_anneal(*parts, gradient, SCHEDULE) for gradient in gradients]
    # One run skips the high temperatures, which erase the start. Where a few strong factors make
    # the matrix nearly symmetric, only the start tells the mirror images apart.
    rounded.append(_anneal(*parts, _gradient_at_lookalikes(*parts), SCHEDULE[SCHEDULE > 5]))
    objective = InnerProduct(a, b)
    return best_of(objective, [descend(objective, start) for start in rounded])


def _take_apart(matrix: Array) -> _Parts:
    size = len(matrix)
    diagonal = matrix.diagonal() - matrix.diagonal().mean()
    rest = matrix - (matrix.sum() - matrix.trace()) / (size * (size - 1))
    np.fill_diagonal(rest, 0)
    # One scale for both parts, so that single precision neither overflows nor underflows.
    scale = max(rest.max(), -rest.min(), np.abs(diagonal).max()) or 1
    rest /= scale
    rest, diagonal = rest.astype(np.float32), (diagonal / scale).astype(np.float32)
    squares, sums = rest * rest, rest.sum(axis=1)
    cubes = np.einsum("ij,ij->i", squares, rest)
    summaries = np.column_stack([diagonal, sums, squares.sum(axis=1), cubes, rest @ diagonal])
    summaries -= summaries.mean(axis=0)
    summaries /= np.maximum(summaries.std(axis=0), 1e-12)
    return _Parts(rest, diagonal, summaries)


def _gradient_at_lookalikes(a: _Parts, b: _Parts) -> Array:
    """The gradient at a partial matching: the third of b's features whose summaries fit best."""
    closeness = b.summaries @ a.summaries.T
    closeness -= (a.summaries**2).sum(axis=1) / 2
    partners = closeness.argmax(axis=1)
    misfit = ((b.summaries - a.summaries[partners]) ** 2).sum(axis=1)
    best = np.argsort(misfit, kind="stable")[: len(misfit) // 3]
    return b.off_diagonal[best].T @ a.off_diagonal[partners[best]]


def _gradient_of_summaries(a: _Parts, b: _Parts, noise: float, rng: np.random.Generator) -> Array:
    jitter = noise * rng.standard_normal((2, *a.summaries.shape), dtype=np.float32)
    return (b.summaries + jitter[0]) @ (a.summaries + jitter[1]).T


def _anneal(a: _Parts, b: _Parts, gradient: Array, schedule: Array) -> Indices:
    # On permutations the diagonals contribute a linear term. Left in the quadratic term they
    # would make every pair vote for itself, and the coupling would freeze too early.
    linear = np.outer(b.diagonal / 2, a.diagonal)
    for beta in schedule:
        coupling = _gibbs_coupling(gradient, beta)
        if _is_frozen(coupling):
            break
        gradient = b.off_diagonal @ coupling @ a.off_diagonal
        gradient += linear
    return nearest_permutation(coupling)


def _is_frozen(coupling: Array) -> bool:
    return bool(min(coupling.max(axis=axis).mean() for axis in (0, 1)) > FROZEN_MASS)


def _gibbs_coupling(gradient: Array, beta: float) -> Array:
    """Scale `exp(beta * standardised gradient)` towards unit sums, overwriting the gradient."""
    kernel = gradient
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    spread = np.linalg.norm(kernel) / len(kernel)
    if spread > 0:
        kernel *= np.float32(beta / spread)
    kernel -= kernel.max(axis=1, keepdims=True)
    kernel -= kernel.max(axis=0)
    np.exp(np.maximum(kernel, LOWEST_EXPONENT, out=kernel), out=kernel)
    rows = np.ones(len(kernel), dtype=kernel.dtype)
    for _ in range(SINKHORN_STEPS):
        columns = 1 / (rows @ kernel)
        rows = 1 / (kernel @ columns)
    kernel *= rows[:, None]
    kernel *= columns
    return kernel
