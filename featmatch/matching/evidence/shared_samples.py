"""Evidence from samples that both studies measured: a match rises and falls with itself."""

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.evidence.reading import Reading
from featmatch.matching.evidence.similarity import RANDOM_PAIRS, random_pairs, read_similarity
from featmatch.solvers.pairs import Floats, Pairs
from featmatch.solvers.sparse_gw import Moments

STANDARD_ERRORS_NEEDED = 4.0


class SharedSamples:
    def __init__(
        self, a: NDArray[np.float32], b: NDArray[np.float32], pairs: Pairs, known: NDArray[np.bool_]
    ) -> None:
        """`a` and `b` are features x shared samples, each row centred and of length 1."""
        self.a, self.b, self._pairs, self._known = a, b, pairs, known
        scored = pairs[known].followed_by(random_pairs(pairs[known]))
        self._scores = np.arctanh(0.995 * scored.dot(a, b).astype(float))
        self._score, self._unrelated = np.split(self._scores, [-RANDOM_PAIRS])

    def refit(self, coupling: Floats, restart: bool) -> Reading | None:
        if restart and not self._are_same_specimens(coupling):
            return None
        weights = coupling[self._known] + 1e-9
        centre = np.average(self._score, weights=weights)
        variance = np.average((self._score - centre) ** 2, weights=weights) + self._unrelated.var()
        # The slope of the log likelihood ratio between two bells of the pooled variance.
        sharpness = 2 * (centre - self._unrelated.mean()) / (variance + 1e-9)
        return read_similarity(self._scores, coupling, self._known, sharpness)

    def _are_same_specimens(self, coupling: Floats) -> bool:
        """Across the coupled features, is a sample more like its namesake than like the rest?"""
        likeness = Moments.of(self.a, self.b, self._pairs, coupling).cross
        others = likeness[~np.eye(len(likeness), dtype=bool)]
        lead = likeness.diagonal().mean() - others.mean()
        return bool(lead * np.sqrt(len(likeness)) > STANDARD_ERRORS_NEEDED * others.std())
