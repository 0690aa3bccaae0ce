"""The Gromov-Wasserstein term on a list of pairs, with no feature-by-feature matrix.

With unit rows Za and Zb, the correlation matrices are Ra = Za Za' and Rb = Zb Zb'. The gradient of
the inner-product objective at a coupling P is Ra P Rb = Za (Za' P Zb) Zb', and the bracket is
only as large as the number of samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.sparse import csr_array

from featmatch.model.arrays import Floats, Indices
from featmatch.solvers.partial_matching import Pairs

Profiles = NDArray[np.float32]

COMPONENTS = 128
# Whitening levels the components down to this multiple of their mean variance.
RIDGE = 1.5


def compress(standardised: NDArray[np.floating], rank: int = COMPONENTS) -> Profiles:
    """Rows whose inner products are the correlations, or their best approximation of this rank.

    `standardised` is features x samples, each row of mean 0 and variance 1.
    """
    n_features, n_samples = standardised.shape
    scale = np.float32(1 / np.sqrt(n_samples))
    if min(n_features, n_samples) <= rank and n_samples <= n_features:
        return np.ascontiguousarray(standardised * scale, dtype=np.float32)
    if n_features < n_samples:
        variances, axes = _leading_axes(standardised @ standardised.T, rank)
        return np.ascontiguousarray(axes * np.sqrt(np.maximum(variances, 0)) * scale)
    return standardised @ (_leading_axes(standardised.T @ standardised, rank)[1] * scale)


def _leading_axes(gram: NDArray[np.floating], rank: int) -> tuple[Profiles, Profiles]:
    variances, axes = eigh(gram.astype(np.float32, copy=False), driver="evd", check_finite=False)
    return variances[-rank:], axes[:, -rank:]


@dataclass(frozen=True)
class Moments:
    """All that the GW term needs of a coupling: three components x components matrices."""

    cross: Profiles
    within_a: Profiles
    within_b: Profiles

    @classmethod
    def of(cls, za: Profiles, zb: Profiles, pairs: Pairs, coupling: Floats) -> "Moments":
        plan = csr_array((coupling.astype(za.dtype), (pairs.rows, pairs.columns)), pairs.shape)
        a = za * np.sqrt(pairs.row_sums(coupling), dtype=za.dtype)[:, None]
        b = zb * np.sqrt(pairs.column_sums(coupling), dtype=zb.dtype)[:, None]
        return cls(za.T @ (plan @ zb), a.T @ a, b.T @ b)

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.cross + other.cross, self.within_a + other.within_a, self.within_b + other.within_b
        )

    def __sub__(self, other: "Moments") -> "Moments":
        return Moments(
            self.cross - other.cross, self.within_a - other.within_a, self.within_b - other.within_b
        )


def distortion(za: Profiles, zb: Profiles, pairs: Pairs, coupling: Floats) -> float:
    """The Gromov-Wasserstein objective with the squared loss, for the coupling P scaled to sum 1.

    The sum over i, j, k, l of (Ra[i, k] - Rb[j, l])^2 P[i, j] P[k, l] expands into the squared
    norms of the three moments.
    """
    moments = Moments.of(za, zb, pairs, coupling / coupling.sum())
    within_a, within_b, cross = (
        np.square(matrix, dtype=float).sum()
        for matrix in (moments.within_a, moments.within_b, moments.cross)
    )
    return float(within_a + within_b - 2 * cross)


def gw_gradient(za: Profiles, zb: Profiles, cross: Profiles, pairs: Pairs) -> Profiles:
    """The listed entries of Ra P Rb, given Za' P Zb."""
    return pairs.dot(za @ cross, zb)


def profile_agreement(za: Profiles, zb: Profiles, moments: Moments, pairs: Pairs) -> Floats:
    """For each pair: the cosine of its two correlation profiles, and their two log norms.

    The result is (2, 3, pairs): first for the raw profiles, then for whitened ones, in which a few
    strong components no longer drown the rest.
    """
    whitened = (za @ _whitener(moments.within_a), zb @ _whitener(moments.within_b))
    agreement = np.empty((2, 3, len(pairs)))
    for view, (a, b) in zip(agreement, ((za, zb), whitened), strict=True):
        norm_a = _norms(a, moments.within_a)[pairs.rows]
        norm_b = _norms(b, moments.within_b)[pairs.columns]
        view[0] = gw_gradient(a, b, moments.cross, pairs) / (norm_a * norm_b)
        view[1], view[2] = np.log(norm_a), np.log(norm_b)
    return agreement


def _whitener(within: Profiles) -> Profiles:
    ridge = RIDGE * max(np.trace(within) / len(within), 1e-6)
    return np.linalg.inv(within + np.diag(np.full(len(within), ridge, dtype=within.dtype)))


def _norms(profiles: Profiles, within: Profiles) -> Profiles:
    return np.sqrt(np.maximum(np.vecdot(profiles @ within, profiles), 1e-12))


class CrossFit:
    """Scores each fold of pairs against the other folds' part of the coupling.

    A coupled pair would otherwise vote for itself, as both features correlate 1 with themselves.
    """

    def __init__(self, za: Profiles, zb: Profiles, pairs: Pairs, folds: Indices) -> None:
        self._size = len(pairs)
        self._folds = []
        for fold in np.unique(folds):
            members = np.flatnonzero(folds == fold)
            rows, local_rows = np.unique(pairs.rows[members], return_inverse=True)
            columns, local_columns = np.unique(pairs.columns[members], return_inverse=True)
            local = Pairs(local_rows, local_columns, (len(rows), len(columns)))
            self._folds.append((members, za[rows], zb[columns], local))

    def agreement(self, coupling: Floats, elsewhere: Sequence[Moments] = ()) -> Floats:
        """`profile_agreement` for every pair. `elsewhere` are couplings of further features."""
        parts = [Moments.of(a, b, local, coupling[members]) for members, a, b, local in self._folds]
        whole = sum([*parts[1:], *elsewhere], parts[0])
        agreement = np.empty((2, 3, self._size))
        for (members, a, b, local), part in zip(self._folds, parts, strict=True):
            agreement[:, :, members] = profile_agreement(a, b, whole - part, local)
        return agreement
