"""Evidence from the intensities of each feature by itself: their level, spread and shape."""

import numpy as np

from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import Agreement, Term, has_varying_pairs
from featmatch.matching.evidence.shape import Shape
from featmatch.matching.priors import FEWEST_SAMPLES
from featmatch.solvers.scores import varies


def terms(candidates: Candidates) -> list[Term]:
    level, spread = candidates.column("level"), np.log(candidates.column("spread"))
    sides = candidates.a, candidates.b
    found: list[Term] = []
    # No trait may explain its own scatter.
    if varies(*level):
        found.append(Agreement(*level, candidates.noise_traits[1:]))
    if varies(*spread):
        found.append(Agreement(spread[0], spread[1], candidates.noise_traits[:-1]))
    has_shapes = not any(0 < side.study.n_obs < FEWEST_SAMPLES for side in sides)
    return [*found, Shape(candidates)] if has_shapes and has_varying_pairs(candidates) else found
