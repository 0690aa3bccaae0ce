"""How much denser weighted points lie in a plane than if their two coordinates were unrelated."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from featmatch.solvers.pairs import Floats, Indices

N_CELLS = 32
GROUPS_PER_TRAIT = 7
# Ranks are kept this far from 0 and 1, and this share of points ignores the Gaussian copula.
OUTERMOST, STRAYS = 0.03, 0.1
# These draw its correlation toward 0.
UNRELATED_POINTS = 5


class Cloud:
    """A kernel estimate of the copula density of x and y, on a grid, in linear time.

    It holds a rising curve, a falling one and a loose cloud alike. Each fold of points is judged by
    the other folds only, so that no point votes for itself.
    """

    def __init__(
        self, x: Floats, y: Floats, bandwidth: float, folds: Indices, traits: Floats | None = None
    ) -> None:
        """x and y are ranks from 0 to 1.

        With `traits` (traits x points, each in units of its own bandwidth), a point is judged among
        the points of similar traits.
        """
        row, column = (np.minimum(v * N_CELLS, N_CELLS - 1).astype(np.intp) for v in (x, y))
        group, centres = _groups(np.zeros((1, len(x))) if traits is None else traits)
        self._shape = (len(centres), int(folds.max()) + 1, N_CELLS, N_CELLS)
        self._cells = np.ravel_multi_index((group, folds, row, column), self._shape)
        self._in_plane = _kernel(np.arange(N_CELLS)[:, None] / (N_CELLS * bandwidth))
        self._between_groups = _kernel(centres)

    def ratios(self, weights: Floats, pseudo_points: float) -> Floats:
        """For each point, the weight nearby over what the two margins would put there.

        Where there is little weight, `pseudo_points` draw that toward a Gaussian copula.
        """
        shape, kernel = self._shape, self._in_plane
        counts = np.bincount(self._cells, weights, np.prod(shape)).astype(np.float32)
        counts = (self._between_groups @ counts.reshape(shape[0], -1)).reshape(shape)
        others = np.maximum(counts.sum(axis=1, keepdims=True) - counts, 0) + np.float32(1e-12)
        others = others.reshape(-1, N_CELLS, N_CELLS)
        by_row, by_column = others.sum(axis=2), others.sum(axis=1)
        total = by_row.sum(axis=1)
        plane, row, column = np.unravel_index(self._cells, others.shape)
        found = (kernel @ others @ kernel).take(self._cells).astype(float)
        expected = (
            (by_row @ kernel)[plane, row] * (by_column @ kernel)[plane, column] / total[plane]
        )

        x, y = _normal_scores(by_row), _normal_scores(by_column)
        correlation = (x[:, None] @ others @ y[..., None]).ravel() / (total + UNRELATED_POINTS)
        smooth = _gaussian_copula(x[plane, row], y[plane, column], correlation[plane])
        return (found + pseudo_points * smooth) / (expected + pseudo_points)


def _normal_scores(margins: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each row of weights, the normal quantile of each cell's middle."""
    below = (margins.cumsum(axis=1) - margins / 2) / margins.sum(axis=1, keepdims=True)
    return ndtri(np.clip(below, OUTERMOST, 1 - OUTERMOST))


def _gaussian_copula(x: NDArray, y: NDArray, correlation: NDArray) -> Floats:
    """Its density at normal scores, mixed with a share of unrelated points."""
    r = np.clip(correlation, -0.99, 0.99)
    density = np.exp((2 * r * x * y - r**2 * (x**2 + y**2)) / (2 - 2 * r**2)) / np.sqrt(1 - r**2)
    return (1 - STRAYS) * density.astype(float) + STRAYS


def _groups(traits: Floats) -> tuple[Indices, Floats]:
    """Cut each trait at its quantiles. Return each point's group, and the groups' mean traits."""
    shares = np.linspace(0, 1, GROUPS_PER_TRAIT + 1)[1:-1]
    bins = [np.searchsorted(np.quantile(trait, shares), trait) for trait in traits]
    codes = np.ravel_multi_index(bins, (GROUPS_PER_TRAIT,) * len(traits))
    group = np.unique(codes, return_inverse=True)[1]
    sums = np.array([np.bincount(group, trait) for trait in traits])
    return group, (sums / np.bincount(group)).T


def _kernel(places: Floats) -> NDArray[np.float32]:
    """The Gaussian kernel between rows. The floor keeps clear of slow subnormal numbers."""
    distances = np.square(places[:, None] - places).sum(axis=2)
    return np.exp(-np.minimum(distances / 2, 15)).astype(np.float32)
