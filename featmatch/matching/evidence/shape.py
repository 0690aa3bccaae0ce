"""Evidence from the shape of a feature's distribution: how skewed, heavy-tailed and patchy."""

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.evidence.reading import Reading
from featmatch.matching.evidence.similarity import RANDOM_PAIRS, random_pairs, read_similarity
from featmatch.matching.side import Side
from featmatch.solvers.pairs import Floats, Pairs
from featmatch.solvers.scores import standard_scores

PSEUDO_PAIRS = 10
FREEDOM = 6
CELLS_PER_SLICE = 250_000
# Isomers have similar shapes, so between rivals the score means less than it says.
SHARPNESS = 0.5


class Shape:
    """Scores a pair by how much likelier its traits are jointly than each side's on their own."""

    def __init__(self, a: Side, b: Side, pairs: Pairs, known: NDArray[np.bool_]) -> None:
        self._known = known
        scored = pairs[known].followed_by(random_pairs(pairs[known]))
        self._traits = np.vstack([_traits(a)[:, scored.rows], _traits(b)[:, scored.columns]])

    def refit(self, coupling: Floats, restart: bool) -> Reading | None:
        weights = np.append(coupling[self._known], np.zeros(RANDOM_PAIRS)) + 1e-9
        centred = self._traits - (self._traits @ weights / weights.sum())[:, None]
        covariance = (centred * weights) @ centred.T + PSEUDO_PAIRS * np.eye(len(centred))
        covariance /= weights.sum() + PSEUDO_PAIRS
        score = _log_density(centred, covariance)
        for side in (slice(len(centred) // 2), slice(len(centred) // 2, None)):
            score -= _log_density(centred[side], covariance[side, side])
        return read_similarity(score, coupling, self._known, SHARPNESS)


def _traits(side: Side) -> Floats:
    """What is left of the traits after level and spread, which count as evidence by themselves."""
    profiles = np.asarray(side.study.X).T
    skewness, kurtosis = (
        np.hstack(
            [
                np.array([np.vecdot(squares := part * part, part), np.vecdot(squares, squares)])
                for part in np.array_split(profiles, profiles.size // CELLS_PER_SLICE + 1)
            ]
        )[:, side.order]
        / profiles.shape[1]
    )
    patchiness = np.arcsin(np.sqrt(side.column("missing_fraction")))
    traits, counted = (
        np.array([standard_scores(values) for values in group]).T
        for group in (
            (patchiness, np.arcsinh(skewness), np.log(kurtosis + 0.1)),
            (side.column("level"), np.log(side.column("spread"))),
        )
    )
    return (traits - counted @ np.linalg.lstsq(counted, traits)[0]).T


def _log_density(centred: Floats, covariance: Floats) -> Floats:
    """Student's, up to a constant."""
    distance = (np.linalg.inv(covariance) @ centred * centred).sum(axis=0)
    return -(FREEDOM + len(centred)) / 2 * np.log1p(distance / (FREEDOM - 2))
