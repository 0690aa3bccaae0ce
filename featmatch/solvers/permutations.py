"""Align two square matrices by a permutation: by enumeration, swaps, a relaxation or annealing.

A permutation `p` always aligns the first matrix to the second: `b ~ a[p][:, p]`.
"""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import linear_sum_assignment

from featmatch.model.arrays import Array, Indices

# Permutations of a square matrix: applying one, its cost, and rounding a coupling to one.


def permuted(matrix: Array, permutation: Indices) -> Array:
    return matrix.take(permutation, axis=0).take(permutation, axis=1)


def squared_distance(a: Array, b: Array, permutation: Indices) -> float:
    """The Gromov-Wasserstein cost of a permutation p: `sum_ij (a[p_i, p_j] - b[i, j])^2`."""
    difference = permuted(a, permutation)
    difference -= b
    return float(np.vdot(difference, difference))


def nearest_permutation(coupling: Array) -> Indices:
    """The permutation p that maximises `sum_i coupling[i, p_i]`."""
    favourites = coupling.argmax(axis=1)
    if np.bincount(favourites).max() == 1:
        return favourites
    return linear_sum_assignment(coupling, maximize=True)[1]


# Minimise a cost over permutations, by enumeration or by swapping pairs.
#
# Swapping positions i and j turns a matrix A into T A T, for T = I - u u' and u = e_i - e_j. That
# is a change of rank two, so a few matrix products give the effect of all swaps at once.

LARGEST_ENUMERATED = 8
MAX_SWEEPS = 1000
# Gains below this share of the terms that make them up are rounding error.
TOLERANCE = 1e-10


class Objective(Protocol):
    def costs(self, permutations: Indices) -> Array:
        """The cost of each row of `permutations`; lower is better."""

    def sweep(self, permutation: Indices) -> bool:
        """Make improving swaps in place, and say whether there were any."""


class Solution(NamedTuple):
    """A permutation, and whether the search met its stopping rule."""

    permutation: Indices
    converged: bool


def enumerate_best(objective: Objective, size: int) -> Solution:
    """The global optimum, for sizes up to `LARGEST_ENUMERATED`."""
    permutations = np.array(list(itertools.permutations(range(size))), dtype=np.intp)
    return Solution(permutations[objective.costs(permutations).argmin()].copy(), True)


def descend(objective: Objective, start: Indices) -> Solution:
    """Swap pairs until no swap lowers the cost."""
    permutation = start.copy()
    converged = any(not objective.sweep(permutation) for _ in range(MAX_SWEEPS))
    return Solution(permutation, converged)


def best_of(objective: Objective, found: Sequence[Solution]) -> Solution:
    if len(found) == 1:
        return found[0]
    return min(found, key=lambda one: objective.costs(one.permutation[None])[0])


@dataclass(frozen=True)
class InnerProduct:
    """The cost `-<a[p][:, p], b>`: Gromov-Wasserstein, or the quasi-MLE with `-inv(a)` for a."""

    a: Array
    b: Array

    def costs(self, permutations: Indices) -> Array:
        return -np.tensordot(_stack(self.a, permutations), self.b)

    def sweep(self, permutation: Indices) -> bool:
        aligned = permuted(self.a, permutation)
        gains = _contrasts(aligned)
        gains *= _contrasts(self.b)
        product = aligned @ self.b
        gains -= _contrasts(product + product.T)
        least = max(TOLERANCE, 100 * np.finfo(gains.dtype).eps) * np.abs(product.diagonal()).max()
        swapped = False
        for i, j in _promising_swaps(gains, least):
            along_a = (self.a[permutation[i]] - self.a[permutation[j]])[permutation]
            along_b = self.b[i] - self.b[j]
            gain = (along_a[i] - along_a[j]) * (along_b[i] - along_b[j]) - 2 * along_a @ along_b
            if gain > least:
                permutation[i], permutation[j] = permutation[j], permutation[i]
                swapped = True
        return swapped


@dataclass(frozen=True)
class LogDeterminant:
    """The cost `log det(a[p][:, p] + b)`, for a sum that is always positive definite."""

    a: Array
    b: Array

    def costs(self, permutations: Indices) -> Array:
        return np.linalg.slogdet(_stack(self.a, permutations) + self.b)[1]

    def sweep(self, permutation: Indices) -> bool:
        aligned = permuted(self.a, permutation)
        precision = np.linalg.inv(aligned + self.b)
        product = precision @ aligned
        ratios = _determinant_ratio(
            _contrasts(aligned),
            _contrasts(precision),
            _contrasts(product + product.T) / 2,
            _contrasts(aligned @ product),
        )
        swapped = False
        for i, j in _promising_swaps(1 - ratios, TOLERANCE):
            # The sum changes by -(u h' + h u').
            h = (self.a[permutation[i]] - self.a[permutation[j]])[permutation]
            h[i] = h[j] = (h[i] + h[j]) / 2
            solved = np.column_stack([precision[i] - precision[j], precision @ h])
            uu, uh = solved[i] - solved[j]
            hh = h @ solved[:, 1]
            if 0 < (1 - uh) ** 2 - uu * hh < 1 - TOLERANCE:
                precision -= solved @ np.linalg.solve([[uu, uh - 1], [uh - 1, hh]], solved.T)
                permutation[i], permutation[j] = permutation[j], permutation[i]
                swapped = True
        return swapped


def _determinant_ratio(uau: Array, uwu: Array, uwau: Array, uawau: Array) -> Array:
    """The factor by which a swap changes `det(A + B)`: `(1 - u'Wh)^2 - (u'Wu)(h'Wh)`.

    This is the matrix determinant lemma, with `W = inv(A + B)` and `h = Au - (u'Au) u / 2`. Each
    argument spells its product: `uwau` is `u'WAu`.
    """
    uwh = uwau - uau * uwu / 2
    hwh = uawau - uau * uwau + uau**2 * uwu / 4
    return (1 - uwh) ** 2 - uwu * hwh


def _stack(matrix: Array, permutations: Indices) -> Array:
    return matrix[permutations[:, :, None], permutations[:, None, :]]


def _contrasts(symmetric: Array) -> Array:
    """u' M u for every pair of positions."""
    contrasts = -2 * symmetric
    diagonal = symmetric.diagonal().copy()
    contrasts += diagonal
    contrasts += diagonal[:, None]
    return contrasts


def _promising_swaps(gains: Array, least: float) -> list[Any]:
    """Each position's best swap, best first. Earlier swaps change later gains, so check again."""
    partners = gains.argmax(axis=1)
    best = gains[np.arange(len(gains)), partners]
    order = np.argsort(-best, kind="stable")[: np.count_nonzero(best > least)]
    return np.column_stack([order, partners[order]]).tolist()


# Two continuous relaxations of the search over permutations: entropic and spectral.

MAX_ITERATIONS = 200
PLAN_TOLERANCE = 1e-9
# A Sinkhorn loop that is merely slow misses the marginals by far less than one that broke down.
CONVERGED_MARGINAL_ERROR = 1e-3
BROKEN_MARGINAL_ERROR = 0.5


class DegeneratePlanError(ArithmeticError):
    """The Sinkhorn iterations underflowed, and what they left is not a coupling."""


def entropic_coupling(a: Array, b: Array, epsilon: float) -> tuple[Array, bool]:
    """The coupling of b's features (rows) to a's, with unit sums, and whether it converged.

    POT minimises `sum_ijkl (b[i, k] - a[j, l])^2 T[i, j] T[k, l] - epsilon H(T)` over plans T of
    total mass 1 with uniform marginals, where H is the entropy.
    """
    from ot.gromov import entropic_gromov_wasserstein

    # POT reports failure only by warnings; the plan itself is checked instead.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        plan, log = entropic_gromov_wasserstein(
            b,
            a,
            epsilon=epsilon,
            symmetric=True,
            max_iter=MAX_ITERATIONS,
            tol=PLAN_TOLERANCE,
            log=True,
        )
        coupling = plan * len(a)
        error = np.abs(np.concatenate([coupling.sum(axis=0), coupling.sum(axis=1)]) - 1).max()
    if not error < BROKEN_MARGINAL_ERROR:
        raise DegeneratePlanError
    return coupling, bool(log["err"][-1] <= PLAN_TOLERANCE and error < CONVERGED_MARGINAL_ERROR)


def align_by_fiedler(a: Array, b: Array) -> Indices:
    """Pair the features that have equal rank in the two Fiedler vectors.

    The Fiedler vector of similarities W is the second eigenvector of `diag(W 1) - W`. An
    eigenvector has no sign, so both directions are tried and the cheaper is kept.
    """
    order_a, rank_b = _fiedler_order(a), np.argsort(_fiedler_order(b))
    return min(order_a[rank_b], order_a[::-1][rank_b], key=lambda p: squared_distance(a, b, p))


def _fiedler_order(similarity: Array) -> Indices:
    # A constant changes no eigenvector. With positive weights the trivial one comes first.
    weights = similarity - similarity.min() + np.ptp(similarity)
    laplacian = np.diag(weights.sum(axis=1)) - weights
    return np.argsort(eigh(laplacian, subset_by_index=(1, 1))[1][:, 0], kind="stable")


# Gromov-Wasserstein alignment by deterministic annealing.
#
# Each step replaces the coupling P by the doubly stochastic scaling of `exp(beta G / sd(G))`, where
# `G = b P a` is the gradient of `<P a P', b>` and beta rises along `SCHEDULE`. Dividing by the
# gradient's standard deviation leaves no epsilon to choose.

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
