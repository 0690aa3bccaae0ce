"""Small robust statistics, and a small logistic regression."""

import numpy as np
from scipy.special import expit

from featmatch.solvers.pairs import Floats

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
