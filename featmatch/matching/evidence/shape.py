"""Evidence from the shape of a feature's distribution: how skewed, heavy-tailed and patchy."""

import numpy as np

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import (
    RANDOM_PAIRS,
    Context,
    Likelihoods,
    Term,
    similarity_likelihoods,
    with_random_pairs,
)
from featmatch.matching.side import Side
from featmatch.solvers.pairs import Floats
from featmatch.solvers.scores import standard_scores

N_TRAITS, LEVEL, SPREAD = 5, 0, 1


class Shape(Term):
    """Scores what all the traits say together, beyond what level and spread say by themselves."""

    is_costly = True

    def __init__(self, candidates: Candidates) -> None:
        self._known = candidates.usable
        scored = with_random_pairs(candidates.pairs[self._known])
        a, b = _traits(candidates.a), _traits(candidates.b)
        self._traits = np.vstack([a[:, scored.rows], b[:, scored.columns]])

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        weights = np.append(context.weights[self._known], np.zeros(RANDOM_PAIRS)) + 1e-9
        centred = self._traits - (self._traits @ weights / weights.sum())[:, None]
        covariance = (centred * weights) @ centred.T + priors.SHAPE_PSEUDO_PAIRS * np.eye(
            len(centred)
        )
        covariance /= weights.sum() + priors.SHAPE_PSEUDO_PAIRS

        def log_density(rows: slice) -> Floats:
            """Gaussian, up to a constant, so that an outlying level cancels between the terms."""
            precision = np.linalg.inv(covariance[rows, rows])
            return -np.einsum("ij,ij->j", precision @ centred[rows], centred[rows]) / 2

        # Each term is the two sides' joint density against the product of their own.
        score = (
            log_density(np.s_[:]) - log_density(np.s_[:N_TRAITS]) - log_density(np.s_[N_TRAITS:])
        )
        for a, b in ((LEVEL, LEVEL + N_TRAITS), (SPREAD, SPREAD + N_TRAITS)):
            alone = log_density(np.s_[a : a + 1]) + log_density(np.s_[b : b + 1])
            score -= log_density(np.s_[a::N_TRAITS]) - alone
        return similarity_likelihoods(score, context.weights, self._known, priors.SHAPE_SHARPNESS)


def _traits(side: Side) -> Floats:
    traits = (
        side.column("level"),
        np.log(side.column("spread")),
        np.arcsin(np.sqrt(side.column("missing_fraction"))),
        np.arcsinh(side.column("skewness")),
        np.log(side.column("kurtosis") + 0.1),
    )
    return np.array([standard_scores(values) for values in traits])
