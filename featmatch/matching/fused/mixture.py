"""Learn how each statistic is distributed among matches and among chance pairs.

Chance pairs are mostly isomers, which resemble matches in every respect at once. Adding up one
likelihood ratio for each kind of evidence would count that resemblance many times, so the kinds
are taken as independent only within a class of pairs.
"""

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.evidence.reading import CHANCE, MATCHES, N_CLASSES, Reading
from featmatch.solvers.pairs import Floats

PSEUDO_COUNTS = np.array([15.0, 5.0, 1.0, 2.0, 2.0])
EM_STEPS = 3


class Blend:
    """One kind of evidence: each class's blend of the shapes, and the likelihoods that follow."""

    def __init__(self, reading: Reading) -> None:
        self._weights = _normalised(reading.pseudo_counts)
        self.read(reading)

    def read(self, reading: Reading) -> None:
        self.reading = reading
        self._weights[MATCHES, -1] = np.minimum(self._weights[MATCHES, -1], reading.most_unrelated)
        self.likelihoods: NDArray[np.float32] = self._weights @ reading.ratios

    def learn(self, memberships: NDArray[np.float32]) -> None:
        reading = self.reading
        for _ in range(EM_STEPS):
            counts = self._weights * ((memberships / self.likelihoods) @ reading.ratios.T)
            counts[: reading.tied] = counts[: reading.tied].sum(axis=0)
            self._weights = _normalised(counts + reading.pseudo_counts)
            self.read(reading)


class Mixture:
    def __init__(self, n_candidates: int) -> None:
        self.blends: dict[str, Blend] = {}
        self._n_candidates = n_candidates
        self._set_shares(np.zeros(N_CLASSES))

    def joint(self) -> Floats:
        """Classes x candidates: the likelihood of all the evidence."""
        joint = np.ones((N_CLASSES, self._n_candidates))
        for blend in self.blends.values():
            joint *= blend.likelihoods
        return joint

    def as_match(self, likelihoods: NDArray[np.floating]) -> Floats:
        return self.shares[MATCHES] @ likelihoods[MATCHES]

    def as_chance(self, likelihoods: NDArray[np.floating]) -> Floats:
        return self.shares[CHANCE] @ likelihoods[CHANCE]

    def learn(self, as_match: Floats, as_chance: Floats) -> None:
        """Learn from how far each pair counts as a match, and as a chance pair."""
        memberships = self.joint() * self.shares[:, None]
        for group, total in ((MATCHES, as_match), (CHANCE, as_chance)):
            memberships[group] *= total / memberships[group].sum(axis=0)
        self._set_shares(memberships.sum(axis=1))
        # The floor keeps the products clear of subnormal numbers, which are very slow.
        single = np.maximum(memberships, 1e-12, dtype=np.float32)
        for blend in self.blends.values():
            blend.learn(single)

    def _set_shares(self, counts: Floats) -> None:
        self.shares = counts + PSEUDO_COUNTS
        for group in (MATCHES, CHANCE):
            self.shares[group] /= self.shares[group].sum()


def _normalised(counts: Floats) -> NDArray[np.float32]:
    return (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
