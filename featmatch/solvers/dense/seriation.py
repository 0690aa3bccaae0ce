"""Spectral seriation: align two matrices by the order of their Fiedler vectors."""

import numpy as np
from scipy.linalg import eigh

from featmatch.solvers.dense.arrays import Array, Indices, squared_distance


def align_by_fiedler(a: Array, b: Array) -> Indices:
    """Pair features of equal rank. An eigenvector has no sign, so the better direction is kept."""
    order_a, rank_b = _fiedler_order(a), np.argsort(_fiedler_order(b))
    return min(order_a[rank_b], order_a[::-1][rank_b], key=lambda p: squared_distance(a, b, p))


def _fiedler_order(similarity: Array) -> Indices:
    # A constant changes no eigenvector. With positive weights the trivial one comes first.
    weights = similarity - similarity.min() + np.ptp(similarity)
    laplacian = np.diag(weights.sum(axis=1)) - weights
    return np.argsort(eigh(laplacian, subset_by_index=(1, 1))[1][:, 0], kind="stable")
