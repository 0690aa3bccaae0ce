"""Alignment problems with a known answer, and the loss of an estimate against that answer."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from featmatch.covariance.checks import (
    is_positive_definite,
    permutation_of,
    require_count,
    symmetric_matrix,
)
from featmatch.model.arrays import Array, Indices
from featmatch.model.errors import InputError
from featmatch.solvers.permutations import permuted

Seed = int | np.random.Generator


@dataclass(frozen=True)
class PlantedProblem:
    """Two sample covariances, and the permutation with `cov_y ~ cov_x[p][:, p]`."""

    cov_x: Array
    cov_y: Array
    permutation: Indices


def robinson_covariance(d: int, *, gamma: float = 0.1) -> Array:
    """The covariance `(1 + |i - j|)^-gamma`, which reversing the features leaves unchanged.

    Parameters
    ----------
    d
        Number of features.
    gamma
        How fast covariances decay away from the diagonal; positive.
    """
    require_count("d", d)
    if not 0 < gamma < math.inf:
        raise InputError(f"gamma must be a positive number; got {gamma}.")
    positions = np.arange(d)
    return (1.0 + np.abs(positions[:, None] - positions)) ** -gamma


def wishart_covariance(d: int, *, unit_norm: bool = True, seed: Seed = 0) -> Array:
    """A draw from the Wishart distribution with identity scale and d degrees of freedom.

    Parameters
    ----------
    d
        Number of features.
    unit_norm
        Divide by the largest eigenvalue, as the minimax rates assume.
    seed
        A seed or a random generator.
    """
    require_count("d", d)
    factor = np.random.default_rng(seed).standard_normal((d, d))
    covariance = factor @ factor.T
    return covariance / np.linalg.eigvalsh(covariance)[-1] if unit_norm else covariance


def planted_problem(covariance: ArrayLike, m: int, n: int, *, seed: Seed = 0) -> PlantedProblem:
    """Sample covariances of two centred Gaussian studies, the second with shuffled features.

    Parameters
    ----------
    covariance
        The true covariance; positive semidefinite.
    m, n
        Sample sizes of the two studies. Time and memory stop growing once they pass d.
    seed
        A seed or a random generator.
    """
    require_count("m", m)
    require_count("n", n)
    eigenvalues, vectors = np.linalg.eigh(symmetric_matrix("covariance", covariance))
    if eigenvalues[0] < -1e-6 * eigenvalues[-1]:
        raise InputError(f"covariance has a negative eigenvalue, {eigenvalues[0]:g}.")
    root = vectors * np.sqrt(np.maximum(eigenvalues, 0))
    rng = np.random.default_rng(seed)
    cov_x, cov_y = _sample_covariance(root, m, rng), _sample_covariance(root, n, rng)
    permutation = rng.permutation(len(root))
    return PlantedProblem(cov_x, permuted(cov_y, permutation), permutation)


def _sample_covariance(root: Array, samples: int, rng: np.random.Generator) -> Array:
    # Bartlett's decomposition, which unlike scipy.stats.wishart allows fewer samples than features.
    rank = min(len(root), samples)
    factor = np.tril(rng.standard_normal((len(root), rank)))
    np.fill_diagonal(factor, np.sqrt(rng.chisquare(samples - np.arange(rank))))
    factor = root @ factor
    return factor @ factor.T / samples


# How far an estimated permutation is from the true one, as seen through the covariance.


def frobenius_loss(covariance: ArrayLike, estimate: ArrayLike, truth: ArrayLike) -> float:
    """Frobenius norm of the difference between two rearrangements of a covariance.

    It is `|S[p][:, p] - S[q][:, q]|` for the covariance S, the estimate p and the truth q.
    Exchanging features that the covariance cannot tell apart costs nothing.

    Parameters
    ----------
    covariance
        The true covariance, in the order of the first study.
    estimate, truth
        Permutations, as in `Alignment.permutation`.

    Returns
    -------
    float
        The norm, not its square, which is what the rates describe.

    Examples
    --------
    >>> frobenius_loss([[2, 1], [1, 2]], [1, 0], [0, 1])
    0.0
    """
    estimated, true = _rearranged(covariance, estimate, truth)
    return float(np.linalg.norm(estimated - true))


def normalised_frobenius_loss(
    covariance: ArrayLike, estimate: ArrayLike, truth: ArrayLike
) -> float:
    """The Frobenius loss after whitening by the true covariance (eq. 27).

    It is `|T^(-1/2) (E - T) T^(-1/2)|`, where E and T are the covariance in the estimated and in
    the true order.

    Parameters
    ----------
    covariance
        The true covariance, in the order of the first study. It must be positive definite.
    estimate, truth
        Permutations, as in `Alignment.permutation`.

    Returns
    -------
    float
        The norm, not its square. It does not depend on the scale of the covariance.
    """
    estimated, true = _rearranged(covariance, estimate, truth)
    if not is_positive_definite(true):
        raise InputError(
            "The normalised loss needs a positive definite covariance; use frobenius_loss."
        )
    # A Cholesky factor differs from the symmetric root by a rotation, which keeps the norm.
    root = np.linalg.cholesky(true)
    half = solve_triangular(root, estimated - true, lower=True)
    return float(np.linalg.norm(solve_triangular(root, half.T, lower=True)))


def _rearranged(
    covariance: ArrayLike, estimate: ArrayLike, truth: ArrayLike
) -> tuple[Array, Array]:
    matrix = symmetric_matrix("covariance", covariance)
    return (
        permuted(matrix, permutation_of("estimate", estimate, len(matrix))),
        permuted(matrix, permutation_of("truth", truth, len(matrix))),
    )


# Minimax rates of covariance alignment.
#
# The theorems hold up to unknown constants, which are all taken as 1 here. The values therefore
# show how the loss scales; they do not predict it. They are worst cases over covariances, and real
# tables often match well with far fewer samples.


@dataclass(frozen=True)
class Rate:
    """A rate of the expected squared loss, and the theorem's conditions with whether each holds."""

    value: float
    conditions: dict[str, bool]

    @property
    def applies(self) -> bool:
        """Whether every condition holds."""
        return all(self.conditions.values())


def minimax_rate(d: int, m: int, n: int) -> Rate:
    """Rate of the squared Frobenius loss over covariances of operator norm at most 1 (Theorem 4).

    Parameters
    ----------
    d
        Number of features, at least 2.
    m, n
        Sample sizes of the two studies.

    Returns
    -------
    Rate
        `d log d / min(m, n) + sqrt(d^3 log d / (m n))`, with the conditions of the lower bound.
        The GW estimator attains it once `min(m, n) >= d log d` (Theorem 3).

    Examples
    --------
    >>> rate = minimax_rate(100, 1500, 1500)
    >>> round(rate.value, 2), rate.applies
    (1.74, True)
    """
    _require_sizes(d, m, n)
    conditions = {
        "min(m, n) >= log d": min(m, n) >= math.log(d),
        "max(m, n) >= d": max(m, n) >= d,
    }
    return Rate(_two_term_rate(d, m, n), conditions)


def trace_bounded_rate(d: int, m: int, n: int, *, trace: float) -> Rate:
    """Rate of the squared Frobenius loss over covariances of bounded trace (Theorem 5, eq. 29).

    Parameters
    ----------
    d
        Number of features, at least 2. The rate does not depend on it.
    m, n
        Sample sizes of the two studies, in either order.
    trace
        The bound on the trace.

    Returns
    -------
    Rate
        `trace^2 / min(m, n)`, which the GW estimator attains. It has no further conditions.
    """
    _require_sizes(d, m, n)
    if not 0 < trace < math.inf:
        raise InputError(f"trace must be a positive number; got {trace}.")
    return Rate(trace**2 / min(m, n), {})


def normalised_rate(d: int, m: int, n: int) -> Rate:
    """Rate of the squared normalised Frobenius loss (Theorem 5, eq. 30).

    Parameters
    ----------
    d
        Number of features, at least 2.
    m, n
        Sample sizes of the two studies, in either order.

    Returns
    -------
    Rate
        The value of `minimax_rate`, under this theorem's conditions. The quasi-MLE attains it.
    """
    _require_sizes(d, m, n)
    conditions = {
        "min(m, n) >= d log d": min(m, n) >= d * math.log(d),
        "m n >= sqrt(d^3 log d)": float(m) * n >= math.sqrt(float(d) ** 3 * math.log(d)),
    }
    return Rate(_two_term_rate(d, m, n), conditions)


def _two_term_rate(d: float, m: float, n: float) -> float:
    known_covariance = d * math.log(d) / min(m, n)
    unknown_covariance = d * math.sqrt(d * math.log(d) / m / n)
    return known_covariance + unknown_covariance


def _require_sizes(d: int, m: int, n: int) -> None:
    for name, value, least in (("d", d, 2), ("m", m, 1), ("n", n, 1)):
        if not least <= value < math.inf:
            raise InputError(f"{name} must be at least {least}; got {value}.")
