"""Join linked features into groups that have at most one member from each study."""

import heapq
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# Two groups join only if this share of the comparisons between their members is in favour,
# so that one stray pair cannot chain two compounds together.
MIN_AGREEMENT = 0.4
# A chain whose every member has this much agreement needs no closer look.
_EVIDENT_AGREEMENT = 0.75


@dataclass(frozen=True)
class Links:
    """Candidate pairs of features, which are numbered across all the studies."""

    first: NDArray[np.intp]
    second: NDArray[np.intp]
    confidence: NDArray[np.float64]
    accepted: NDArray[np.bool_]
    forced: NDArray[np.bool_]

    @property
    def approval(self) -> NDArray[np.float64]:
        return np.where(self.accepted, 1.0, self.confidence)


def group_features(
    study: NDArray[np.intp], compared: NDArray[np.bool_], links: Links, rejected: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Give each feature a group label, and its support: its mean confidence with the others.

    `study` numbers each feature's study, `compared[s, t]` says whether two studies have matches,
    and `rejected` holds pairs that must stay apart. Ties go to the features with lower numbers.
    """
    size = len(study)
    ends = links.first[links.accepted], links.second[links.accepted]
    graph = coo_array((np.ones(len(ends[0])), ends), shape=(size, size))
    chain = connected_components(graph, directed=False)[1].astype(np.intp)

    slots, counts = np.unique(chain * len(compared) + study, return_counts=True)
    agreement = _mean_within(chain, study, compared, links, links.approval)
    doubtful = [
        slots[counts > 1] // len(compared),
        chain[agreement < _EVIDENT_AGREEMENT],
        chain[rejected[:, 0]][chain[rejected[:, 0]] == chain[rejected[:, 1]]],
    ]
    in_doubt = np.isin(chain, np.concatenate(doubtful))
    inside = in_doubt[links.first] & (chain[links.first] == chain[links.second])

    clusters = _Clusters(study.tolist(), compared)
    clusters.add_links(links, np.flatnonzero(inside), rejected)
    clusters.join_all()
    labels = np.where(in_doubt, size + np.arange(size), chain)
    for members in clusters.members.values():
        labels[members] = size + min(members)
    labels = np.unique(labels, return_inverse=True)[1]
    return labels, _mean_within(labels, study, compared, links, links.confidence)


def _mean_within(
    labels: NDArray[np.intp],
    study: NDArray[np.intp],
    compared: NDArray[np.bool_],
    links: Links,
    values: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Each feature's mean link value over the members of its group that it was compared with."""
    inside = (labels[links.first] == labels[links.second]) & compared[
        study[links.first], study[links.second]
    ]
    ends = np.concatenate([links.first[inside], links.second[inside]])
    total = np.bincount(ends, np.tile(values[inside], 2), minlength=len(labels))
    present = coo_array(
        (np.ones(len(labels)), (labels, study)), shape=(labels.max() + 1, len(compared))
    )
    partners = (present @ compared.astype(float))[labels, study]
    return np.divide(total, partners, out=np.full(len(labels), np.nan), where=partners > 0)


@dataclass(slots=True)
class _Tie:
    """The sum of the links between two clusters."""

    confidence: float = 0.0
    approval: float = 0.0
    accepted: bool = False
    forced: bool = False
    rejected: bool = False

    def absorb(self, other: "_Tie") -> None:
        self.confidence += other.confidence
        self.approval += other.approval
        self.accepted |= other.accepted
        self.forced |= other.forced
        self.rejected |= other.rejected


class _Clusters:
    """Average-linkage clustering: the two clusters with the highest mean confidence join first."""

    def __init__(self, study: list[int], compared: NDArray[np.bool_]) -> None:
        self.members: dict[int, list[int]] = {}
        self._study = study
        # Sets of studies are bits of an integer.
        self._compared = [sum(1 << int(t) for t in np.flatnonzero(row)) for row in compared]
        self._studies: dict[int, int] = {}
        self._ties: dict[int, dict[int, _Tie]] = defaultdict(dict)
        self._queue: list[tuple[bool, float, int, int, int]] = []

    def add_links(self, links: Links, chosen: NDArray[np.intp], rejected: NDArray[np.intp]) -> None:
        fields = links.confidence, links.approval, links.accepted, links.forced
        rows = (field[chosen].tolist() for field in (links.first, links.second, *fields))
        for first, second, *tie in zip(*rows, strict=True):
            self._ties[first][second] = self._ties[second][first] = _Tie(*tie)
        for first, second in rejected.tolist():
            if first in self._ties and second in self._ties:
                self._ties[first][second] = self._ties[second][first] = _Tie(rejected=True)
        for feature in self._ties:
            self.members[feature] = [feature]
            self._studies[feature] = 1 << self._study[feature]
        for first, ties in self._ties.items():
            for second in ties:
                if first < second:
                    self._offer(first, second)

    def join_all(self) -> None:
        while self._queue:
            *_, first, second, size = heapq.heappop(self._queue)
            sizes = len(self.members.get(first, ())), len(self.members.get(second, ()))
            if all(sizes) and sum(sizes) == size:  # otherwise one has changed since the offer
                self._join(first, second)

    def _offer(self, first: int, second: int) -> None:
        tie = self._ties[first][second]
        if not tie.accepted or tie.rejected or self._studies[first] & self._studies[second]:
            return
        comparisons = sum(
            (self._compared[self._study[feature]] & self._studies[second]).bit_count()
            for feature in self.members[first]
        )
        if tie.forced or tie.approval >= MIN_AGREEMENT * comparisons:
            # Rounding keeps the order of the sums from deciding a tie.
            mean = round(tie.confidence / comparisons, 9)
            size = len(self.members[first]) + len(self.members[second])
            heapq.heappush(self._queue, (not tie.forced, -mean, first, second, size))

    def _join(self, kept: int, gone: int) -> None:
        self.members[kept] += self.members.pop(gone)
        self._studies[kept] |= self._studies.pop(gone)
        ties = self._ties[kept]
        for other, tie in self._ties.pop(gone).items():
            del self._ties[other][gone]
            if other in ties:
                ties[other].absorb(tie)
            elif other != kept:
                ties[other] = self._ties[other][kept] = tie
        for other in ties:
            self._offer(min(kept, other), max(kept, other))
