"""Array types and the few operations that the dense solvers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

Array = NDArray[np.floating[Any]]
Indices = NDArray[np.intp]


def permuted(matrix: Array, permutation: Indices) -> Array:
    return matrix.take(permutation, axis=0).take(permutation, axis=1)


def squared_distance(a: Array, b: Array, permutation: Indices) -> float:
    """The Gromov-Wasserstein objective of a permutation."""
    difference = permuted(a, permutation)
    difference -= b
    return float(np.vdot(difference, difference))


def nearest_permutation(coupling: Array) -> Indices:
    """Round a square coupling by linear assignment."""
    favourites = coupling.argmax(axis=1)
    if np.bincount(favourites).max() == 1:
        return favourites
    return linear_sum_assignment(coupling, maximize=True)[1]
