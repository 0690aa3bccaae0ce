"""Problems in which there is nothing to find.

Two studies of one kind of sample align well even if they share no feature: isotopes, adducts
and homologues stand in for each other, in every resample. How often depends on the data, so each
study is cut into two with no feature in common, and those are matched.
"""

import numpy as np

from featmatch.matching.blind.problem import Features, Problem
from featmatch.matching.outcome import KnownPairs

NOTHING_KNOWN = KnownPairs(*np.empty((3, 0, 2), dtype=np.intp))


def decoy_problem(study: Features) -> Problem:
    """Each half draws its own samples, with replacement, so that the two differ as studies do."""
    rng = np.random.default_rng(0)
    count = study.values.shape[1]
    a, b = (
        study.take(np.sort(half)).with_samples(rng.integers(count, size=(count,)))
        for half in np.array_split(rng.permutation(len(study)), 2)
    )
    return Problem(a, b, NOTHING_KNOWN)
