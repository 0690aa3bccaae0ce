"""Which LC method of one study goes with which of the other."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.side import Side
from featmatch.model.arrays import Indices
from featmatch.model.study import features_by_method
from featmatch.solvers.partial_matching import Pairs


@dataclass(frozen=True, eq=False)
class MethodFeatures:
    """The features that one study measured on one LC method."""

    name: str | None
    positions: Indices
    polarity: int
    """1, -1, or 0 where it is unknown or mixed."""


@dataclass(frozen=True, eq=False)
class MethodPair:
    a: MethodFeatures
    b: MethodFeatures
    paired_by: Literal["name", "polarity", "matches"] | None = None
    mz_window: str | None = None
    has_drift: bool = False
    """Whether the retention times follow a rising curve. This and the window come from the fit."""

    def holds(self, pairs: Pairs) -> NDArray[np.bool_]:
        return np.isin(pairs.rows, self.a.positions) & np.isin(pairs.columns, self.b.positions)

    def transposed(self) -> "MethodPair":
        return replace(self, a=self.b, b=self.a)


def whole_studies(a: Side, b: Side) -> MethodPair:
    return MethodPair(
        MethodFeatures(None, np.arange(len(a)), 0), MethodFeatures(None, np.arange(len(b)), 0)
    )


def pair_methods(
    a: Side,
    b: Side,
    mz_shift: float | None,
    n_matches: Callable[[MethodFeatures, MethodFeatures], float],
) -> list[MethodPair]:
    """Pair methods one to one: by name, then by polarity, then by how many features match."""
    left_a, left_b = list(_methods(a, b)), list(_methods(b, a))
    if len(left_a) == len(left_b) == 1:
        return [MethodPair(left_a[0], left_b[0])]
    paired = []

    def take(pair: MethodPair) -> None:
        if pair.a in left_a and pair.b in left_b:
            left_a.remove(pair.a)
            left_b.remove(pair.b)
            paired.append(pair)

    def open_pairs() -> list[tuple[MethodFeatures, MethodFeatures]]:
        pairs = product(left_a, left_b)
        return [(x, y) for x, y in pairs if mz_shift or x.polarity * y.polarity >= 0]

    # Names agree as they stand, or else without the words that only say whose they are.
    for spare_a, spare_b in (set(), set()), (_study_words(a, left_a), _study_words(b, left_b)):
        for x, y in open_pairs():
            if (name := _bare_name(x, spare_a)) and name == _bare_name(y, spare_b):
                take(MethodPair(x, y, "name"))
    possible = open_pairs()
    for x, y in possible:
        if x.polarity * y.polarity and sum(x is p or y is q for p, q in possible) == 1:
            take(MethodPair(x, y, "polarity"))
    counts = {pair: n_matches(*pair) for pair in open_pairs()}
    for x, y in sorted(counts, key=lambda pair: -counts[pair]):
        if counts[x, y] > 0 or not paired:
            take(MethodPair(x, y, "matches"))
    # With no polarity in common, the whole studies give the verdict that nothing matches.
    return paired or [whole_studies(a, b)]


def unpaired_methods(side: Side, paired: list[MethodFeatures]) -> list[str]:
    names = side.features["method"].dropna().unique() if "method" in side.features else []
    return sorted(set(map(str, names)) - {method.name for method in paired})


def _methods(side: Side, other: Side) -> Iterator[MethodFeatures]:
    """A table that names no methods is one, or one for each polarity if the other names some."""
    polarity = side.polarity()
    groups = list(features_by_method(side.features).items())
    is_mixed = set(polarity.tolist()) == {-1, 1}
    if "method" not in side.features and "method" in other.features and is_mixed:
        groups = [(None, np.flatnonzero(polarity == sign)) for sign in (-1, 1)]
    for name, positions in sorted(groups, key=lambda group: (group[0] is None, group[0] or "")):
        yield MethodFeatures(name, positions, int(np.sign(np.unique(polarity[positions]).sum())))


def _words(name: str | None) -> list[str]:
    return re.findall(r"[^\W_]+", (name or "").casefold())


def _study_words(side: Side, methods: list[MethodFeatures]) -> set[str]:
    """The study's own name, and the words that all of its several methods have."""
    words = [set(_words(method.name)) for method in methods]
    return set(_words(side.name)) | (set.intersection(*words) if len(words) > 1 else set())


def _bare_name(method: MethodFeatures, spare: set[str]) -> str:
    return "".join(word for word in _words(method.name) if word not in spare)
