"""What the routes with and without m/z are given, and what they answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.methods import MethodPair
from featmatch.solvers.pairs import Floats, Indices, Pairs

NO_SPECIMENS = np.empty(0, np.intp), np.empty(0, np.intp)


@dataclass(frozen=True)
class KnownPairs:
    """What is known before matching, as (pairs, 2) arrays of feature positions."""

    anchors: Indices
    """Probably right: from shared names and from the user. Includes the forced pairs."""
    forced: Indices
    rejected: Indices

    def with_anchors(self, more: Indices) -> "KnownPairs":
        return replace(self, anchors=np.unique(np.vstack([self.anchors, more]), axis=0))

    def within(self, rows: Indices, columns: Indices) -> "KnownPairs":
        """The pairs among some features (ascending positions), numbered among those."""

        def kept(pairs: Indices) -> Indices:
            pairs = pairs[np.isin(pairs[:, 0], rows) & np.isin(pairs[:, 1], columns)]
            return np.column_stack(
                [rows.searchsorted(pairs[:, 0]), columns.searchsorted(pairs[:, 1])]
            )

        return KnownPairs(kept(self.anchors), kept(self.forced), kept(self.rejected))

    def transposed(self) -> "KnownPairs":
        return KnownPairs(self.anchors[:, ::-1], self.forced[:, ::-1], self.rejected[:, ::-1])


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
