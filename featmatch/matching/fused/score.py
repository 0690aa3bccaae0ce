"""A pair's log odds of being a match, whole and in one place.

    log odds = prior + evidence + rivals + anchor

    prior     theta . traits: strength, share of the intensity at the mass, rivals, parent ions
    evidence  log L(match) - log L(chance), from the mixture of classes over all kinds of evidence
    rivals    a correction that compares the rivals for one feature by L(match) alone
    anchor    the log odds that a pair known beforehand is right

A matching has the probability exp(sum of its pairs' log odds), normalised over all matchings in
which no feature has two partners. A pair's confidence is its marginal probability, times the
probability that the studies overlap at all (`chance.py`).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import (
    CHANCE,
    ISOMERS,
    MATCHES,
    N_CLASSES,
    TWINS,
    Likelihoods,
    Term,
)
from featmatch.matching.known_pairs import conflicting_ions
from featmatch.matching.masses import NEAREST_FORMULA, Window
from featmatch.matching.side import Side
from featmatch.model.arrays import Floats
from featmatch.solvers.partial_matching import Pairs, propagate_beliefs
from featmatch.solvers.scores import standard_scores
from featmatch.solvers.trend import Positions

# Learn how each statistic is distributed among matches and among chance pairs.
#
# Chance pairs are mostly isomers, which resemble matches in every respect at once. Adding up one
# likelihood ratio for each kind of evidence would count that resemblance many times, so the kinds
# are taken as independent only within a class of pairs:
#
#     L(match) = sum over match classes c of share_c * product over terms k of L_kc ^ trust_k
#
# and likewise for chance. The shares and each L_kc are fitted by expectation-maximisation.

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


# The odds of a pair before its evidence: from its strength, its rivals and what ions it joins.

NEWTON_STEPS, SWEEPS = 2, 4
MOST_PARENTS = 50


class PriorOdds:
    """A matching M has the prior probability exp(sum over its pairs of theta . T), normalised.

    T are the pair's traits. The likeliest theta makes the traits' mean under the prior equal to
    their mean under the coupling. `refit` takes Newton steps toward it.
    """

    def __init__(self, candidates: Candidates) -> None:
        traits, expected = zip(*_traits(candidates), strict=True)
        self._traits, (self._means, self._deviations) = np.array(traits), np.transpose(expected)
        self._coefficients = self._means
        self._real = candidates.pairs[candidates.is_real]
        self._messages: Floats | None = None
        self.log_odds: Floats = self._coefficients @ self._traits

    def refit(self, coupling: Floats) -> None:
        size, stiffness = len(self._real), self._deviations**-2
        traits, weight = self._traits[:, :size], min(1, priors.ODDS_MOST_PAIRS / max(size, 1))
        for _ in range(NEWTON_STEPS):
            expected, self._messages = propagate_beliefs(
                self._real, self.log_odds[:size], self._messages, sweeps=SWEEPS
            )
            slope = weight * (traits @ (coupling[:size] - expected))
            slope -= stiffness * (self._coefficients - self._means)
            curvature = weight * ((traits * (expected * (1 - expected))) @ traits.T)
            step = np.linalg.solve(curvature + np.diag(stiffness), slope)
            self._coefficients = self._coefficients + step
            self.log_odds = self._coefficients @ self._traits


def _traits(candidates: Candidates) -> list[tuple[Floats, priors.Normal]]:
    """Each trait of the pairs, with the prior of its coefficient."""
    a, b, pairs, crowd = candidates.a, candidates.b, candidates.pairs, candidates.log_crowd
    level_a, level_b = _levels(a)[pairs.rows], _levels(b)[pairs.columns]
    above_a, above_b = np.maximum(level_a, 0), np.maximum(level_b, 0)
    beside_panel = _panel_probability(a) * above_b + _panel_probability(b) * above_a
    conflicts = conflicting_ions(a, b, pairs, candidates.window.shift)
    return [
        (np.ones(len(pairs)), priors.ODDS_LONE_PAIR),
        (level_a + level_b, priors.ODDS_STRENGTH),
        (above_a * above_b + priors.PANEL_LEVEL * beside_panel, priors.ODDS_BOTH_STRONG),
        (crowd, priors.ODDS_CROWD),
        (_dominance(candidates), priors.ODDS_DOMINANCE),
        (_one_has_parent(candidates, [-priors.CARBON_13]), priors.ODDS_ONE_IS_ISOTOPE),
        (_one_has_parent(candidates, priors.PARENT_STEPS.values()), priors.ODDS_ONE_IS_BY_PRODUCT),
        (conflicts.astype(bool).astype(float), priors.ODDS_ION_CONFLICT),
    ]


def _panel_probability(side: Side) -> float:
    return 1 / (1 + (len(side) / priors.PANEL_SIZE) ** priors.PANEL_STEEPNESS)


def _levels(side: Side) -> Floats:
    """Standard scores, or near 0 in a panel, whose weak features are real compounds too."""
    scores = (1 - _panel_probability(side)) * standard_scores(side.column("level"))
    return np.maximum(scores, priors.WEAKEST_LEVEL)


def _dominance(candidates: Candidates) -> Floats:
    """The log shares of the two features among their isomers, beyond equal shares.

    It counts less where a mass is so coarse that the features at it have many formulas.
    """
    share_a, share_b = map(_log_share, (candidates.a, candidates.b), candidates.own_isomers)
    shares = share_a[candidates.pairs.rows] + share_b[candidates.pairs.columns]
    resolution = max(candidates.formula_window.half_width, candidates.mass_rounding)
    one_formula = min(NEAREST_FORMULA / resolution, 1)
    return one_formula * (shares + 2 * candidates.log_crowd)


def _log_share(side: Side, isomers: Pairs) -> Floats:
    """The log of each feature's share of the intensity at its mass. Unknown levels are equal."""
    level = side.column("level")
    louder = np.exp(np.minimum(np.nan_to_num(level[isomers.columns] - level[isomers.rows]), 20))
    return np.maximum(-np.log1p(isomers.row_sums(louder)), priors.LEAST_DOMINANCE)


def _one_has_parent(candidates: Candidates, steps: Iterable[float]) -> Floats:
    """1 where one feature elutes with a stronger ion some step away, and the other with none."""
    rows, columns = candidates.pairs.rows, candidates.pairs.columns
    found = np.zeros(len(candidates), dtype=bool)
    for step in steps:
        window = candidates.formula_window.moved(step)
        any_a, stronger_a = _coeluting(candidates.a, window)
        any_b, stronger_b = _coeluting(candidates.b, window)
        found |= stronger_a[rows] & ~any_b[columns] | stronger_b[columns] & ~any_a[rows]
    return found.astype(float)


def _coeluting(side: Side, window: Window) -> NDArray[np.bool_]:
    """Whether each feature elutes with another in the window, and whether with a stronger one."""
    time, level = side.column("rt"), side.column("level")
    pairs = window.pairs(side.mass, side.mass, MOST_PARENTS)
    reach = priors.COELUTION * np.nanmax(time, initial=0)
    pairs = pairs[np.abs(time[pairs.rows] - time[pairs.columns]) < reach]
    found = np.zeros((2, len(side)), dtype=bool)
    found[0, pairs.rows] = True
    found[1, pairs.rows[level[pairs.columns] > level[pairs.rows]]] = True
    return found


# The sum of the four terms.

# A pair's own say in the mean over its rivals, so that one without likely rivals is left alone.
OWN_WEIGHT = 0.1
RELIABILITY_STEPS, LEAST_ANCHOR_BONUS = 20, 0.001


@dataclass(frozen=True)
class LogOdds:
    prior: Floats
    evidence: Floats
    rivals: Floats
    anchor: Floats
    anchor_log_ratios: Floats
    """For each anchor, what the data say of it: match against a wrong anchor."""

    @property
    def total(self) -> Floats:
        return self.prior + self.evidence + self.rivals + self.anchor


def log_odds(
    prior: Floats,
    mixture: Mixture,
    stand_ins_per_match: float,
    pairs: Pairs,
    coupling: Floats,
    anchored: NDArray[np.bool_],
) -> LogOdds:
    """Score every candidate, given the fitted prior odds and mixture and the last `coupling`."""
    by_class = mixture.joint()
    log_match = np.log(mixture.as_match(by_class))
    # Twins that stand in for an absent compound look like matches, so the mixture misses them.
    # Their share is raised until the expected number of them is reached.
    log_chance = np.log(mixture.as_chance(by_class, stand_ins_per_match * np.exp(prior)))
    evidence = log_match - log_chance

    rivals = priors.RIVALRY * _among_rivals(mixture, log_chance, pairs, coupling)

    anchor, anchor_log_ratios = np.zeros(len(pairs)), np.empty(0)
    if anchored.any():
        # A wrong anchor is mostly an isomer, so its mass does not vouch for it.
        log_wrong = np.maximum(log_chance, np.log(mixture.as_isomer(by_class)))
        anchor_log_ratios = (log_match - log_wrong)[anchored]
        anchor[anchored] = _anchor_bonus(anchor_log_ratios, (prior + evidence)[anchored])
    return LogOdds(prior, evidence, rivals, anchor, anchor_log_ratios)


def _among_rivals(mixture: Mixture, log_chance: Floats, pairs: Pairs, coupling: Floats) -> Floats:
    """Each pair's discount, less the mean discount of the pairs that share a feature with it.

    The evidence discounts a close resemblance, because isomers show it too. But whichever rival
    wins, the loser is that isomer, so all of them should take the discount of the likely winner.
    A similarity's likelihood also levels off at the top, where its score still ranks the rivals.
    """
    discount = log_chance
    for fit in mixture.fits.values():
        if fit.shapes.score is not None:
            levelled_off = np.log(mixture.as_match(fit.by_class))
            discount = discount + fit.shapes.trust * fit.shapes.score - levelled_off
    total = pairs.end_sums(coupling * discount) + OWN_WEIGHT * discount
    return discount - total / (pairs.end_sums(coupling) + OWN_WEIGHT)


def _anchor_bonus(log_ratios: Floats, without_bonus: Floats) -> Floats:
    """The log odds of an anchor being right.

    A weak pair gets more: enough to stand as if its prior odds were even, since whoever named it
    knew that it is a real compound.
    """
    bonus = logit(anchor_reliability(log_ratios)) + np.maximum(log_ratios - without_bonus, 0)
    return np.maximum(bonus, LEAST_ANCHOR_BONUS)


def anchor_reliability(log_ratios: Floats) -> float:
    """The share r of the anchors that are right, from what the data say of each.

    An anchor with the likelihood ratio L is right with the probability r L / (r L + 1 - r). The
    estimate is the fixed point of averaging that over the anchors and the prior's pseudo-counts.
    """
    right, wrong = priors.ANCHOR_COUNTS
    share = right / (right + wrong)
    for _ in range(RELIABILITY_STEPS):
        share = (expit(logit(share) + log_ratios).sum() + right) / (len(log_ratios) + right + wrong)
    return float(share)


def anchor_support(log_ratios: Floats) -> float:
    """The log Bayes factor with which the anchors bear a fit out: sum of log(1 - r + r L)."""
    share = anchor_reliability(log_ratios)
    return max(float(np.logaddexp(np.log(1 - share), np.log(share) + log_ratios).sum()), 0.0)
