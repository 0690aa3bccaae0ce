"""A few Newton steps of a small logistic regression with fractional labels."""

import numpy as np
from scipy.special import expit

from featmatch.solvers.pairs import Floats

MOST_STEPS = 3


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
    for _ in range(MOST_STEPS):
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
