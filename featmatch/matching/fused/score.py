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

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from featmatch.matching import priors
from featmatch.matching.fused.mixture import Mixture
from featmatch.solvers.pairs import Floats, Pairs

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
