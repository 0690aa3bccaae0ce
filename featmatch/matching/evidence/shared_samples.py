"""Evidence from samples that both studies measured: a match rises and falls with itself."""

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.evidence.reading import Reading
from featmatch.matching.evidence.similarity import RANDOM_PAIRS, read_similarity
from featmatch.solvers.pairs import Floats, Pairs


class SharedSamples:
    """Where the same names are different people, matches score like random pairs: no evidence."""

    def __init__(
        self, a: NDArray[np.float32], b: NDArray[np.float32], pairs: Pairs, known: NDArray[np.bool_]
    ) -> None:
        """`a` and `b` are features x shared samples, each row centred and of length 1."""
        self._known, usable = known, pairs[known]
        first, second = np.random.default_rng(0).integers(len(usable), size=(2, RANDOM_PAIRS))
        random = Pairs(usable.rows[first], usable.columns[second], pairs.shape)[first != second]
        self._score, self._unrelated = (
            np.arctanh(0.995 * listed.dot(a, b).astype(float)) for listed in (usable, random)
        )

    def refit(self, coupling: Floats, restart: bool) -> Reading | None:
        weights = coupling[self._known] + 1e-9
        centre = np.average(self._score, weights=weights)
        variance = np.average((self._score - centre) ** 2, weights=weights) + self._unrelated.var()
        # The slope of the log likelihood ratio between two bells of the pooled variance.
        sharpness = 2 * (centre - self._unrelated.mean()) / (variance + 1e-9)
        return read_similarity(self._score, self._unrelated, coupling, self._known, sharpness)
