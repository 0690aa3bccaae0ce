"""Learn how each statistic is distributed among matches and among chance pairs.

Chance pairs are mostly isomers, which resemble matches in every respect at once. Adding up one
likelihood ratio for each kind of evidence would count that resemblance many times, so the kinds
are taken as independent only within a class of pairs:

    L(match) = sum over match classes c of share_c * product over terms k of L_kc ^ trust_k

and likewise for chance. The shares and each L_kc are fitted by expectation-maximisation.
"""

import numpy as np
from numpy.typing import NDArray

from featmatch.matching import priors
from featmatch.matching.evidence.likelihoods import (
    CHANCE,
    ISOMERS,
    MATCHES,
    N_CLASSES,
    TWINS,
    Likelihoods,
    Term,
)
from featmatch.solvers.pairs import Floats
from featmatch.solvers.trend import Positions

EM_STEPS = 2


class TermFit:
    """How much of each of a term's shapes each class has, and the likelihoods that follow."""

    def __init__(self, shapes: Likelihoods) -> None:
        self._weights = _normalised(shapes.pseudo_counts)
        self.apply(shapes)

    def apply(self, shapes: Likelihoods) -> None:
        self.shapes = shapes
        self._weights[MATCHES, -1] = np.minimum(self._weights[MATCHES, -1], shapes.most_unrelated)
        self._untempered: NDArray[np.float32] = self._weights @ shapes.ratios
        self._by_class: NDArray[np.float32] | None = None

    @property
    def by_class(self) -> NDArray[np.float32]:
        """Classes x candidates: the likelihoods, to the power of the term's trust."""
        if self._by_class is None:
            trust = np.float32(self.shapes.trust)
            self._by_class = self._untempered if trust == 1 else self._untempered**trust
        return self._by_class

    def learn(self, memberships: NDArray[np.float32]) -> None:
        shapes = self.shapes
        for _ in range(EM_STEPS):
            counts = self._weights * ((memberships / self._untempered) @ shapes.ratios.T)
            counts[: shapes.tied] = counts[: shapes.tied].sum(axis=0)
            self._weights = _normalised(counts + shapes.pseudo_counts)
            self.apply(shapes)


class Mixture:
    def __init__(self, log_crowd: Floats, isomer_share: float) -> None:
        twins = priors.TWINS_AMONG_ISOMERS * isomer_share
        chance = np.array([twins, isomer_share - twins, 1 - isomer_share])
        self._pseudo_counts = np.append(priors.MATCH_COUNTS, priors.CHANCE_PSEUDO_PAIRS * chance)
        self.fits: dict[Term, TermFit] = {}
        """The terms that count."""
        self._crowd = Positions.place(log_crowd, priors.CROWD_KNOTS)
        self._shares = np.empty((N_CLASSES, len(log_crowd)))
        self._set_shares(np.zeros_like(self._shares), twin_share=None)

    def joint(self) -> Floats:
        """Classes x candidates: the likelihood of all the evidence."""
        joint = np.ones_like(self._shares)
        for fit in self.fits.values():
            joint *= fit.by_class
        return joint

    def as_match(self, by_class: NDArray[np.floating]) -> Floats:
        return self._match_shares @ by_class[MATCHES]

    def as_chance(self, by_class: NDArray[np.floating], least_twins: Floats | float = 0) -> Floats:
        """`least_twins` is a floor under the share of twins."""
        more_twins = np.maximum(least_twins - self._shares[TWINS], 0) * by_class[TWINS]
        return np.einsum("ij,ij->j", self._shares[CHANCE], by_class[CHANCE]) + more_twins

    def as_isomer(self, by_class: NDArray[np.floating]) -> Floats:
        shares = self._shares[ISOMERS]
        return np.einsum("ij,ij->j", shares, by_class[ISOMERS]) / shares.sum(axis=0)

    def log_ratio(self, fit: TermFit) -> Floats:
        """What one term alone says of each pair, match against chance."""
        return np.log(self.as_match(fit.by_class) / self.as_chance(fit.by_class))

    def learn(self, matched: Floats, unmatched: Floats, twin_share: float | None) -> None:
        """Learn from how far each pair counts as a match, and how far as none."""
        memberships = self.joint() * self._shares
        for group, total in ((MATCHES, matched), (CHANCE, unmatched)):
            memberships[group] *= total / memberships[group].sum(axis=0)
        self._set_shares(memberships, twin_share)
        # The floor keeps the products clear of subnormal numbers, which are very slow.
        single = np.maximum(memberships, 1e-12, dtype=np.float32)
        for fit in self.fits.values():
            fit.learn(single)

    def _set_shares(self, memberships: Floats, twin_share: float | None) -> None:
        """`twin_share`, where it is known from within the studies, divides the isomers."""
        counts = memberships.sum(axis=1) + self._pseudo_counts
        self._match_shares = counts[MATCHES] / counts[MATCHES].sum()
        self._shares[MATCHES] = self._match_shares[:, None]
        by_crowd = np.array([self._crowd.spread(row) for row in memberships[CHANCE]])
        by_crowd += priors.CROWD_PSEUDO_PAIRS * counts[CHANCE, None] / counts[CHANCE].sum()
        if twin_share is not None:
            by_crowd[:2] = np.outer([twin_share, 1 - twin_share], by_crowd[:2].sum(axis=0))
        self._shares[CHANCE] = [self._crowd.interpolate(row) for row in by_crowd / by_crowd.sum(0)]


def _normalised(counts: Floats) -> NDArray[np.float32]:
    return (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
