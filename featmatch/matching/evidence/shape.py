"""Evidence from the shape of a feature's distribution: how skewed, heavy-tailed and patchy."""

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.evidence.reading import Reading
from featmatch.matching.evidence.similarity import RANDOM_PAIRS, random_pairs, read_similarity
from featmatch.matching.side import Side
from featmatch.solvers.pairs import Floats, Pairs
from featmatch.solvers.scores import standard_scores

N_TRAITS, LEVEL, SPREAD = 5, 0, 1
PSEUDO_PAIRS = 30
CELLS_PER_SLICE = 250_000
# Isomers have similar shapes, so between rivals the score means less than it says.
SHARPNESS = 0.25


class Shape:
    """Scores what all the traits say together, beyond what level and spread say by themselves."""

    def __init__(self, a: Side, b: Side, pairs: Pairs, known: NDArray[np.bool_]) -> None:
        self._known = known
        scored = pairs[known].followed_by(random_pairs(pairs[known]))
        self._traits = np.vstack([_traits(a)[:, scored.rows], _traits(b)[:, scored.columns]])

    def refit(self, coupling: Floats, restart: bool) -> Reading | None:
        weights = np.append(coupling[self._known], np.zeros(RANDOM_PAIRS)) + 1e-9
        centred = self._traits - (self._traits @ weights / weights.sum())[:, None]
        covariance = (centred * weights) @ centred.T + PSEUDO_PAIRS * np.eye(len(centred))
        covariance /= weights.sum() + PSEUDO_PAIRS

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
        return read_similarity(score, coupling, self._known, SHARPNESS)


def _traits(side: Side) -> Floats:
    profiles = np.asarray(side.study.X).T
    sums = [
        [np.vecdot(squares := part * part, part), np.vecdot(squares, squares)]
        for part in np.array_split(profiles, profiles.size // CELLS_PER_SLICE + 1)
    ]
    skewness, kurtosis = np.hstack(sums)[:, side.order] / profiles.shape[1]
    traits = (
        side.column("level"),
        np.log(side.column("spread")),
        np.arcsin(np.sqrt(side.column("missing_fraction"))),
        np.arcsinh(skewness),
        np.log(kurtosis + 0.1),
    )
    return np.array([standard_scores(values) for values in traits])
