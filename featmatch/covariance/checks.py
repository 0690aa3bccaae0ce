"""Turn a caller's matrices and permutations into arrays, or say what is wrong with them."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from featmatch.model.arrays import Array, Indices
from featmatch.model.errors import InputError

MAX_FEATURES = 10_000
# Relative to the largest entry; loose enough for matrices computed in single precision.
SYMMETRY_TOLERANCE = 1e-5
SINGULAR_EIGENVALUE = 1e-10


def symmetric_matrix(name: str, values: ArrayLike) -> Array:
    """A symmetric float64 copy of `values`."""
    try:
        matrix = np.asarray(values)
        if np.iscomplexobj(matrix):
            raise TypeError("it holds complex numbers")
        matrix = matrix.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense matrix of real numbers: {error}.") from error
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise InputError(
            f"{name} must be a square matrix with at least one row; its shape is {matrix.shape}. "
            "For a table of samples by features, pass numpy.cov(table, rowvar=False)."
        )
    if len(matrix) > MAX_FEATURES:
        raise InputError(f"{name} has {len(matrix):,} features; the limit is {MAX_FEATURES:,}.")
    largest = max(matrix.max(), -matrix.min())
    if not np.isfinite(largest):
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(
            f"{name} must be finite, but entry ({i}, {j}) is {matrix[i, j]}. "
            "Drop constant features and fill missing values before computing it."
        )
    skew = matrix.T - matrix
    if skew.max() > SYMMETRY_TOLERANCE * largest:
        i, j = np.unravel_index(skew.argmax(), skew.shape)
        raise InputError(
            f"{name} must be symmetric, but entry ({i}, {j}) is {matrix[i, j]:g} "
            f"and entry ({j}, {i}) is {matrix[j, i]:g}."
        )
    skew /= 2
    skew += matrix
    return skew


def permutation_of(name: str, values: ArrayLike, size: int) -> Indices:
    permutation = np.asarray(values)
    if (
        permutation.shape != (size,)
        or permutation.dtype.kind not in "iu"
        or (np.sort(permutation) != np.arange(size)).any()
    ):
        raise InputError(f"{name} must hold each of the integers 0 to {size - 1} once.")
    return permutation.astype(np.intp)


def require_count(name: str, value: object, *, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}; got {value!r}.")


def is_positive_definite(matrix: Array) -> bool:
    """Judged on the correlations, so that the units of the features do not matter."""
    variances = matrix.diagonal()
    if variances.min() <= 0:
        return False
    deviations = np.sqrt(variances)
    eigenvalues = np.linalg.eigvalsh(matrix / deviations / deviations[:, None])
    return bool(eigenvalues[0] > SINGULAR_EIGENVALUE * eigenvalues[-1])
