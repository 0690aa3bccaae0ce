"""What the routes with and without m/z answer: a coupling, and the specimens that it reveals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.methods import MethodPair
from featmatch.matching.side import Side
from featmatch.matching.specimens import same_specimens
from featmatch.model.arrays import Floats, Indices
from featmatch.model.pair import LIKELY
from featmatch.model.records import merged_from
from featmatch.solvers.partial_matching import Pairs

NO_SPECIMENS = np.empty(0, np.intp), np.empty(0, np.intp)
# To find shared specimens. Where few pairs are likely, the next best still carry some signal.
FEWEST_PAIRS, MOST_PAIRS = 100, 2000


@dataclass(frozen=True, kw_only=True)
class Coupling:
    """A route's answer: confidences on listed pairs, summing to at most 1 for each feature."""

    pairs: Pairs
    confidence: Floats
    evidence: dict[str, Floats]
    """For each kind that counted, every pair's log likelihood ratio of match against chance."""
    tried: frozenset[str]
    """The kinds that the studies have and the settings allow, whether or not they counted."""
    iterations: int
    converged: bool
    decoy_confidence: Floats = field(default_factory=lambda: np.empty(0))
    """Confidences of pairs that cannot be right, from one decoy problem of the same size."""
    obstacle: str | None = None
    """What kept the route from telling, in a sentence. It is shown if no pair is accepted."""
    is_unrelated: bool = False
    """Whether the obstacle is that the masses agree no better than by chance."""
    methods: tuple[MethodPair, ...] = ()
    specimens: tuple[Indices, Indices] = NO_SPECIMENS
    """The positions, in each study, of the samples that are one specimen."""

    def lists(self, pairs: Indices) -> NDArray[np.bool_]:
        """Mark the rows of a (pairs, 2) array that the coupling has."""
        listed = np.column_stack([self.pairs.rows, self.pairs.columns])
        return Pairs(pairs[:, 0], pairs[:, 1], self.pairs.shape).among(listed)

    def transposed(self) -> "Coupling":
        return replace(
            self,
            pairs=self.pairs.transposed(),
            methods=tuple(pair.transposed() for pair in self.methods),
            specimens=self.specimens[::-1],
        )


def join_methods(parts: Sequence[Coupling], shape: tuple[int, int]) -> Coupling:
    """One coupling of the whole studies, from one for each pair of LC methods.

    Each part counts its positions among the features of its one pair of methods.
    """
    rows = [part.methods[0].a.positions[part.pairs.rows] for part in parts]
    columns = [part.methods[0].b.positions[part.pairs.columns] for part in parts]
    kinds = dict.fromkeys(kind for part in parts for kind in part.evidence)
    return replace(
        max(parts, key=lambda part: part.confidence.sum()),
        pairs=Pairs(np.concatenate(rows), np.concatenate(columns), shape),
        confidence=np.concatenate([part.confidence for part in parts]),
        evidence={
            kind: np.concatenate(
                [part.evidence.get(kind, np.full(len(part.pairs), np.nan)) for part in parts]
            )
            for kind in kinds
        },
        tried=frozenset().union(*(part.tried for part in parts)),
        iterations=max(part.iterations for part in parts),
        converged=all(part.converged for part in parts),
        decoy_confidence=np.concatenate([part.decoy_confidence for part in parts]),
        methods=tuple(part.methods[0] for part in parts),
    )


def shared_specimens(a: Side, b: Side, coupling: Coupling) -> tuple[Indices, Indices]:
    """The positions, in each study, of the samples that are one specimen."""
    if a.study.n_obs == 0 or b.study.n_obs == 0:
        return NO_SPECIMENS
    pairs, confidence = coupling.pairs, coupling.confidence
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
