"""Evidence from MS/MS spectra: a match breaks into the same fragments."""

import numpy as np
from numpy.typing import NDArray

from featmatch.chemistry.spectra import similarity
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import (
    Context,
    Likelihoods,
    Term,
    similarity_likelihoods,
    with_random_pairs,
)
from featmatch.matching.priors import FEWEST_PAIRS
from featmatch.matching.side import Side
from featmatch.solvers.pairs import Floats, Pairs


def terms(candidates: Candidates) -> list[Term]:
    a, b = candidates.a, candidates.b
    cosines = spectral_similarity(a, b, candidates.pairs)
    known = np.isfinite(cosines)
    if np.count_nonzero(known & candidates.is_real) < FEWEST_PAIRS:
        return []
    random = with_random_pairs(candidates.pairs[known])[np.count_nonzero(known) :]
    return [SpectralMatch(np.append(cosines[known], spectral_similarity(a, b, random)), known)]


def spectral_similarity(a: Side, b: Side, pairs: Pairs) -> Floats:
    """The cosine of each pair's spectra, or NaN where either feature has none."""
    if a.spectra is None or b.spectra is None:
        return np.full(len(pairs), np.nan)
    return similarity(a.spectra, b.spectra, a.order[pairs.rows], b.order[pairs.columns])


class SpectralMatch(Term):
    def __init__(self, cosines: Floats, known: NDArray[np.bool_]) -> None:
        self._cosines, self._known = cosines, known

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        return similarity_likelihoods(self._cosines, context.weights, self._known)
