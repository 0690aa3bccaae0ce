"""Minimise a cost over permutations: by enumeration, or by swaps from several starts."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from featmatch.solvers.dense.arrays import Indices
from featmatch.solvers.dense.objectives import Objective

LARGEST_ENUMERATED = 8
MAX_SWEEPS = 1000


class Found(NamedTuple):
    permutation: Indices
    converged: bool


def enumerate_best(objective: Objective, size: int) -> Found:
    """The global optimum, for sizes up to `LARGEST_ENUMERATED`."""
    permutations = np.array(list(itertools.permutations(range(size))), dtype=np.intp)
    return Found(permutations[objective.costs(permutations).argmin()].copy(), True)


def descend(objective: Objective, start: Indices) -> Found:
    """Swap pairs until no swap lowers the cost."""
    permutation = start.copy()
    converged = any(not objective.sweep(permutation) for _ in range(MAX_SWEEPS))
    return Found(permutation, converged)


def best_of(objective: Objective, found: Sequence[Found]) -> Found:
    if len(found) == 1:
        return found[0]
    return min(found, key=lambda one: objective.costs(one.permutation[None])[0])
