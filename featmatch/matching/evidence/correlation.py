"""Evidence from the Gromov-Wasserstein term: do two features correlate with the same others?"""

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.evidence.reading import Reading
from featmatch.matching.evidence.similarity import RANDOM_PAIRS, read_similarity
from featmatch.solvers.logistic import fit_logistic
from featmatch.solvers.pairs import Floats, Indices, Pairs
from featmatch.solvers.sparse_gw import CrossFit, Profiles

N_FOLDS = 5
# Where few pairs are coupled, the score stays near the whitened cosine.
PRIOR_COEFFICIENTS = np.array([0.5, 5, 0, 0, 0, 0, 0, 0, 0, 0, 0])
PRIOR_WIDTHS = np.array([3, 5, 2, 2, 2, 2, 1, 1, 1, 1, 30])
# The regression overstates the odds between rivals, whose level and spread already said the same.
SHARPNESS = 1.5


class Correlation:
    def __init__(
        self, za: Profiles, zb: Profiles, pairs: Pairs, known: NDArray[np.bool_], mz: Floats
    ) -> None:
        self._known, usable = known, pairs[known]
        # Rivals share a nominal mass and so a fold; a compound's isotopes fall in other folds.
        folds = np.rint(mz[known] / 1.0005).astype(np.intp) % N_FOLDS
        first, second = _draw_within(folds)
        with_random = usable.followed_by(
            Pairs(usable.rows[first], usable.columns[second], pairs.shape)
        )
        self._cross_fit = CrossFit(za, zb, with_random, np.concatenate([folds, folds[first]]))
        self._coefficients = PRIOR_COEFFICIENTS
        self._quality = np.ones(len(with_random))
        self.whitened_cosines = np.zeros(len(pairs))

    def refit(self, coupling: Floats, restart: bool) -> Reading | None:
        weights = np.append(coupling[self._known], np.zeros(RANDOM_PAIRS))
        # A pair that agrees poorly is a poor yardstick for the others.
        agreement = self._cross_fit.agreement(weights * self._quality)
        self._quality = np.clip(agreement[1, 0], 0.05, 1)
        self.whitened_cosines[self._known] = agreement[1, 0, :-RANDOM_PAIRS]
        features = _features(agreement, weights)
        self._coefficients = fit_logistic(
            features,
            weights,
            start=self._coefficients,
            prior=PRIOR_COEFFICIENTS,
            widths=PRIOR_WIDTHS,
        )
        return read_similarity(self._coefficients @ features, coupling, self._known, SHARPNESS)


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
