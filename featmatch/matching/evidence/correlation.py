"""Evidence from the Gromov-Wasserstein term: do two features correlate with the same others?"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from featmatch.matching.evidence.reading import Reading
from featmatch.matching.evidence.similarity import RANDOM_PAIRS, read_similarity
from featmatch.solvers.pairs import Floats, Indices, Pairs
from featmatch.solvers.sparse_gw import CrossFit, Profiles

N_FOLDS = 5
# Where few pairs are coupled, the score stays near the whitened cosine.
PRIOR_COEFFICIENTS = np.array([0.5, 5, 0, 0, 0, 0, 0, 0, 0, 0, 0])
PRIOR_WIDTHS = np.array([3, 5, 2, 2, 2, 2, 1, 1, 1, 1, 30])
# The regression overstates the odds between rivals, whose level and spread already said the same.
SHARPNESS = 0.7


class Correlation:
    def __init__(
        self, za: Profiles, zb: Profiles, pairs: Pairs, known: NDArray[np.bool_], mz: Floats
    ) -> None:
        self._known, usable = known, pairs[known]
        # Rivals share a nominal mass and so a fold; a compound's isotopes fall in other folds.
        folds = np.rint(mz[known] / 1.0005).astype(np.intp) % N_FOLDS
        first, second = _draw_within(folds)
        with_random = Pairs(
            np.concatenate([usable.rows, usable.rows[first]]),
            np.concatenate([usable.columns, usable.columns[second]]),
            pairs.shape,
        )
        self._cross_fit = CrossFit(za, zb, with_random, np.concatenate([folds, folds[first]]))
        self._coefficients = PRIOR_COEFFICIENTS

    def refit(self, coupling: Floats, restart: bool) -> Reading | None:
        weights = np.append(coupling[self._known], np.zeros(RANDOM_PAIRS))
        features = _features(self._cross_fit.agreement(weights), weights)
        self._coefficients = _discriminant(features, weights, self._coefficients)
        score, unrelated = np.split(self._coefficients @ features, [-RANDOM_PAIRS])
        return read_similarity(score, unrelated, coupling, self._known, SHARPNESS)


def _draw_within(folds: Indices) -> tuple[Indices, Indices]:
    """Positions of random pairs of candidates that share a fold."""
    rng = np.random.default_rng(0)
    order, sizes = np.argsort(folds, kind="stable"), np.bincount(folds)
    first = rng.integers(len(folds), size=RANDOM_PAIRS)
    fold = folds[first]
    return first, order[(np.cumsum(sizes) - sizes)[fold] + rng.integers(sizes[fold])]


def _features(agreement: Floats, weights: Floats) -> Floats:
    """The cosines, how strong the profiles are, and how unequal.

    The norms let a cosine be judged against what the pair could reach: 0.8 is good for a noisy
    feature and bad for a strong one.
    """
    cosines = np.arctanh(0.995 * np.clip(agreement[:, 0], -1, 1))
    sums, gaps = agreement[:, 1] + agreement[:, 2], agreement[:, 1] - agreement[:, 2]
    for values in (cosines, sums, gaps):
        values -= (values @ weights / (weights.sum() + 1e-9))[:, None]
    return np.vstack(
        [
            cosines,
            sums,
            np.abs(gaps),
            cosines[1] * sums,
            cosines[0] * sums,
            np.ones(cosines.shape[1]),
        ]
    )


def _discriminant(features: Floats, labels: Floats, start: Floats) -> Floats:
    """Newton steps of a logistic regression, matches against the rest."""
    stiffness, prior = 1 / PRIOR_WIDTHS**2, PRIOR_COEFFICIENTS

    def loss(coefficients: Floats) -> float:
        score = coefficients @ features
        penalty = stiffness @ (coefficients - prior) ** 2 / 2
        return float(np.logaddexp(0, score).sum() - labels @ score + penalty)

    coefficients, current = start, loss(start)
    for _ in range(3):
        fitted = expit(coefficients @ features)
        slope = features @ (labels - fitted) - stiffness * (coefficients - prior)
        curvature = (features * (fitted * (1 - fitted))) @ features.T + np.diag(stiffness)
        step = np.linalg.solve(curvature, slope)
        while (trial := loss(coefficients + step)) > current + 1e-9:
            step /= 2
        coefficients, gain, current = coefficients + step, current - trial, trial
        if gain < 1:
            break
    return coefficients
