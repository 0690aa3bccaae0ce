"""Covariance models, and alignment problems with a known answer drawn from them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from featmatch.covariance.checks import require_count, symmetric_matrix
from featmatch.model.errors import InputError
from featmatch.solvers.dense import Array
from featmatch.solvers.dense.swaps import permuted
from featmatch.solvers.pairs import Indices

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
