"""Apply the test for shared specimens to the best pairs of a coupling."""

import numpy as np

from featmatch.matching.side import Side
from featmatch.matching.specimens import same_specimens
from featmatch.model.consensus import merged_from
from featmatch.model.pair import LIKELY
from featmatch.solvers.pairs import Floats, Indices, Pairs

# Where few pairs are likely yet, the next best still carry some of the signal.
FEWEST_PAIRS, MOST_PAIRS = 100, 2000


def shared_specimens(a: Side, b: Side, pairs: Pairs, confidence: Floats) -> tuple[Indices, Indices]:
    """The positions, in each study, of the samples that are one specimen."""
    if a.study.n_obs == 0 or b.study.n_obs == 0:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    usable = np.flatnonzero(a.column("usable")[pairs.rows] * b.column("usable")[pairs.columns])
    best = usable[np.argsort(-confidence[usable], kind="stable")]
    n_likely = np.count_nonzero(confidence[best] > LIKELY)
    chosen = pairs[
        np.sort(best[: min(max(n_likely, min(FEWEST_PAIRS, len(best) // 2)), MOST_PAIRS)])
    ]
    (values_a, names_a, parts_a), (values_b, names_b, parts_b) = (
        _samples(a, chosen.rows),
        _samples(b, chosen.columns),
    )
    return same_specimens(values_a, values_b, names_a, names_b, parts_a, parts_b)


def _samples(side: Side, features: Indices) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The features' values, the samples' own names and, in a merged study, their studies."""
    values, obs = np.asarray(side.study.X).T[side.order[features]], side.study.obs
    if merged_from(side.study):
        return values, obs["sample"].to_numpy(str), obs["study"].to_numpy(str)
    return values, obs.index.to_numpy(str), None
