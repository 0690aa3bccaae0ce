"""Small robust statistics, a small logistic regression, and a density of weighted points."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from featmatch.model.arrays import Floats, Indices

FREEDOM = 3.0
"""The degrees of freedom of the Student distribution with which everything robust is fitted."""
MOST_NEWTON_STEPS = 3


def bell(z: Floats, width: Floats | float) -> Floats:
    """The normal density, floored so that a product of several never underflows."""
    return np.exp(-np.minimum(0.5 * (z / width) ** 2, 30)) / (np.sqrt(2 * np.pi) * width)


def student(z: Floats, scale: Floats | float) -> Floats:
    """Student's density with 3 degrees of freedom: 2 / (pi sqrt(3) s (1 + z^2 / 3 s^2)^2)."""
    return 2 / (np.pi * np.sqrt(3) * scale * (1 + (z / scale) ** 2 / 3) ** 2)


def varies(a: Floats, b: Floats) -> bool:
    """Whether enough pairs of values are known, and differ, to fit a trend to."""
    known = np.isfinite(a + b)
    return bool(known.sum() >= 3 and min(a[known].std(), b[known].std()) > 1e-6)


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def weighted_correlation(x: Floats, y: Floats, weights: Floats) -> float:
    """Pearson's, and 0 where either does not vary."""
    shares = weights / weights.sum()
    x, y = x - shares @ x, y - shares @ y
    return float(shares @ (x * y) / np.sqrt((shares @ x**2) * (shares @ y**2) + 1e-30))


def standard_scores(values: Floats) -> Floats:
    """Within ±3, and 0 where a value is not known."""
    known = values[np.isfinite(values)]
    if len(known) == 0 or known.std() < 1e-6:
        return np.zeros(len(values))
    return np.clip(np.nan_to_num((values - known.mean()) / known.std()), -3, 3)


def fit_logistic(
    features: Floats, labels: Floats, *, start: Floats, prior: Floats, widths: Floats
) -> Floats:
    """Improve on `start`, under a normal prior. `features` is coefficients x cases.

    Callers refit as their labels change, so each call need not converge.
    """
    stiffness = 1 / widths**2

    def loss(coefficients: Floats) -> float:
        score = coefficients @ features
        softplus = np.maximum(score, 0) + np.log1p(np.exp(-np.abs(score)))
        return float(softplus.sum() - labels @ score + stiffness @ (coefficients - prior) ** 2 / 2)

    coefficients, current = start, loss(start)
    for _ in range(MOST_NEWTON_STEPS):
        fitted = expit(coefficients @ features)
        slope = features @ (labels - fitted) - stiffness * (coefficients - prior)
        curvature = (features * (fitted * (1 - fitted))) @ features.T + np.diag(stiffness)
        step = np.linalg.solve(curvature, slope)
        if slope @ step < 1:
            return coefficients + step
        while (trial := loss(coefficients + step)) > current:
            step /= 2
        coefficients, current = coefficients + step, trial
    return coefficients


# How much denser weighted points lie in a plane than if their two coordinates were unrelated.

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
