"""Evidence from the intensities of each feature by itself: their level, spread and shape."""

import numpy as np

from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import Agreement, Term, can_correlate
from featmatch.matching.evidence.shape import Shape
from featmatch.solvers.scores import varies


def terms(candidates: Candidates) -> list[Term]:
    level, spread = candidates.column("level"), np.log(candidates.column("spread"))
    found: list[Term] = []
    # No trait may explain its own scatter.
    if varies(*level):
        found.append(Agreement(*level, candidates.noise_traits[1:]))
    if varies(*spread):
        found.append(Agreement(spread[0], spread[1], candidates.noise_traits[:-1]))
    return [*found, Shape(candidates)] if can_correlate(candidates) else found
