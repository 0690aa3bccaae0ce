"""Evidence from the Gromov-Wasserstein term: do two features correlate with the same others?"""

import numpy as np

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import (
    RANDOM_PAIRS,
    Context,
    Likelihoods,
    Term,
    has_varying_pairs,
    similarity_likelihoods,
)
from featmatch.matching.masses.window import NOMINAL_MASS
from featmatch.solvers.pairs import Floats, Indices, Pairs
from featmatch.solvers.scores import fit_logistic
from featmatch.solvers.sparse_gw import CrossFit

N_FOLDS = 5


def terms(candidates: Candidates) -> list[Term]:
    can_correlate = candidates.a.has_correlations and candidates.b.has_correlations
    return [Correlation(candidates)] if can_correlate and has_varying_pairs(candidates) else []


class Correlation(Term):
    """The score is a logistic regression of the coupling on how well the profiles agree."""

    is_costly = True

    def __init__(self, candidates: Candidates) -> None:
        self._known = candidates.usable
        usable = candidates.pairs[self._known]
        # Rivals share a nominal mass and so a fold; a compound's isotopes fall in other folds.
        folds = np.rint(candidates.mass[self._known] / NOMINAL_MASS).astype(np.intp) % N_FOLDS
        first, second = _draw_within(folds)
        scored = usable.followed_by(Pairs(usable.rows[first], usable.columns[second], usable.shape))
        profiles = candidates.a.profiles, candidates.b.profiles
        self._cross_fit = CrossFit(*profiles, scored, np.concatenate([folds, folds[first]]))
        self._coefficients = priors.CORRELATION_CENTRES
        self._quality = np.ones(len(scored))

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        weights = np.append(context.weights[self._known], np.zeros(RANDOM_PAIRS))
        # A pair that agrees poorly is a poor yardstick for the others.
        agreement = self._cross_fit.agreement(weights * self._quality, context.other_methods)
        self._quality = np.clip(agreement[1, 0], 0.05, 1)
        features = _features(agreement, weights)
        self._coefficients = fit_logistic(
            features,
            weights,
            start=self._coefficients,
            prior=priors.CORRELATION_CENTRES,
            widths=priors.CORRELATION_WIDTHS,
        )
        scores = self._coefficients @ features
        return similarity_likelihoods(
            scores, context.weights, self._known, priors.CORRELATION_SHARPNESS
        )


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
