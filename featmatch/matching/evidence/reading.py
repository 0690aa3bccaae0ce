"""The common form in which every kind of evidence describes the candidates."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from featmatch.solvers.pairs import Floats

# The classes of candidates, in order. Matches are clean or poorly measured. Chance pairs are near
# twins such as split peaks, isomers, or strangers that merely fell into one m/z window.
N_CLASSES = 5
MATCHES, CHANCE = slice(0, 2), slice(2, N_CLASSES)


@dataclass(frozen=True)
class Reading:
    """In each class, a statistic is distributed as some blend of a few fixed shapes."""

    ratios: NDArray[np.float32]
    """Shapes x candidates: the likelihood, relative to that between unrelated features."""
    pseudo_counts: Floats
    """Classes x shapes: the blend to expect where there are few pairs to learn from."""
    tied: int = 1
    """So many classes, from the first, share one blend."""
    most_unrelated: float = 1.0
    """At most this share of the matches may be taken to look like unrelated features."""
    score: Floats | None = None
    """For a similarity: a score whose differences between rivals are log likelihood ratios."""


def full_ratios(ratios: NDArray[np.floating], known: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Add the shape of unrelated features, and say nothing of candidates that are not `known`."""
    full = np.ones((len(ratios) + 1, len(known)), dtype=np.float32)
    full[:-1, slice(None) if ratios.shape[1] == len(known) else known] = ratios
    return full


class Source(Protocol):
    def refit(self, coupling: Floats, restart: bool) -> Reading | None:
        """Learn from the coupling and read the candidates; `restart` forgets earlier fits."""
