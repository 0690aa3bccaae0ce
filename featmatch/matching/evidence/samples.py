"""Evidence from specimens that both studies measured: a match rises and falls with itself."""

import numpy as np

from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import (
    Context,
    Likelihoods,
    Term,
    has_varying_pairs,
    similarity_likelihoods,
    with_random_pairs,
)
from featmatch.matching.priors import FEWEST_SAMPLES
from featmatch.solvers.pairs import Floats

MOST_SPECIMENS = 300


def terms(candidates: Candidates) -> list[Term]:
    return [SharedSamples(candidates)] if has_varying_pairs(candidates) else []


class SharedSamples(Term):
    """The score is Fisher's z of the two features' correlation over the shared specimens."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._scores: Floats | None = None

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        if context.specimens is None or len(context.specimens[0]) < FEWEST_SAMPLES:
            return None
        candidates = self._candidates
        if self._scores is None:
            in_a, in_b = (s[:: len(s) // MOST_SPECIMENS + 1] for s in context.specimens)
            scored = with_random_pairs(candidates.pairs[candidates.usable])
            correlations = scored.dot(candidates.a.values(in_a), candidates.b.values(in_b))
            self._scores = np.arctanh(0.995 * correlations.astype(float))
        return similarity_likelihoods(self._scores, context.weights, candidates.usable)
