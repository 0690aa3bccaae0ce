"""The odds of a pair before its evidence: from its strength, its rivals and what ions it joins."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featmatch.chemistry.libraries import ASSUMED
from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import Drift
from featmatch.matching.known_pairs import conflicting_ions
from featmatch.matching.masses.shift import has_coeluting
from featmatch.matching.masses.window import HOMOLOGUE_STEPS, Window
from featmatch.matching.side import Side
from featmatch.model.columns import as_flag
from featmatch.solvers.pairs import Floats, Pairs
from featmatch.solvers.partial_matching import propagate_beliefs
from featmatch.solvers.scores import standard_scores

LEAST_DOMINANCE = -3.0
CARBON_13 = 1.003355


class PriorOdds:
    """A matching M has the prior probability exp(sum over its pairs of theta . T), normalised.

    T are the pair's traits. The likeliest theta makes the traits' mean under the prior equal to
    their mean under the coupling. `refit` takes Newton steps toward it.
    """

    def __init__(self, candidates: Candidates) -> None:
        traits, beliefs = zip(*_traits(candidates), strict=True)
        self._traits, (self._centres, self._widths) = np.array(traits), np.transpose(beliefs)
        self._coefficients = self._centres
        self._real = candidates.pairs[candidates.is_real]
        self._messages: Floats | None = None
        self.log_odds: Floats = self._coefficients @ self._traits

    def refit(self, coupling: Floats) -> None:
        size, stiffness = len(self._real), self._widths**-2
        traits, weight = self._traits[:, :size], min(1, priors.ODDS_MOST_PAIRS / max(size, 1))
        for _ in range(2):
            expected, self._messages = propagate_beliefs(
                self._real, self.log_odds[:size], self._messages, sweeps=4
            )
            slope = weight * traits @ (coupling[:size] - expected)
            slope -= stiffness * (self._coefficients - self._centres)
            curvature = weight * (traits * (expected * (1 - expected))) @ traits.T
            step = np.linalg.solve(curvature + np.diag(stiffness), slope)
            self._coefficients = self._coefficients + step
            self.log_odds = self._coefficients @ self._traits


def _traits(candidates: Candidates) -> list[tuple[Floats, tuple[float, float]]]:
    """Each trait of the pairs, with the prior of its coefficient."""
    a, b, pairs = candidates.a, candidates.b, candidates.pairs
    level_a, level_b = (standard_scores(side.column("level")) for side in (a, b))
    share_a, share_b = map(_dominance, (a, b), candidates.own_isomers)
    conflicts = conflicting_ions(a, b, pairs, candidates.window.shift)
    lighter, heavier = (candidates.formula_window.moved(step) for step in (-CARBON_13, CARBON_13))
    is_heavy_a, is_heavy_b = has_coeluting(a, lighter), has_coeluting(b, lighter)
    has_heavy_a, has_heavy_b = has_coeluting(a, heavier), has_coeluting(b, heavier)
    return [
        (np.ones(len(pairs)), priors.ODDS_LONE_PAIR),
        (level_a[pairs.rows] + level_b[pairs.columns], priors.ODDS_STRENGTH),
        (candidates.log_crowd, priors.ODDS_CROWD),
        (share_a[pairs.rows] + share_b[pairs.columns], priors.ODDS_DOMINANCE),
        (abs(is_heavy_a[pairs.rows] - is_heavy_b[pairs.columns]), priors.ODDS_ONE_IS_ISOTOPE),
        (has_heavy_a[pairs.rows] + has_heavy_b[pairs.columns], priors.ODDS_HAS_ISOTOPE),
        (conflicts.astype(bool).astype(float), priors.ODDS_ION_CONFLICT),
    ]


def _dominance(side: Side, isomers: Pairs) -> Floats:
    """The log of each feature's share of the intensity at its mass."""
    level = side.column("level")
    louder = np.nan_to_num(np.exp(np.minimum(level[isomers.columns] - level[isomers.rows], 20)))
    return np.maximum(-np.log1p(isomers.row_sums(louder)), LEAST_DOMINANCE)


# How alike two studies' compounds are in kind, whichever of them are shared.
#
# A study's own isomers predict those in the other study only if both are drawn from one stock of
# compounds. Then a feature also has a homologue as often in the other study as in its own.

MOST_HOMOLOGUES = 10


@dataclass(frozen=True)
class Stock:
    log_likeness: float
    """log(X / sqrt(Wa Wb)), for X homologues between the studies and W within each. At most 0."""
    variance: float
    n_features: int
    """Of the smaller study."""

    @classmethod
    def of(cls, candidates: Candidates) -> "Stock":
        a, b, window = candidates.a, candidates.b, candidates.formula_window
        across = replace(candidates.peak_window, half_width=window.half_width)
        between = (_n_homologues(a, b, across, 1) + _n_homologues(a, b, across, -1)) / 2
        own = np.array([_n_homologues(side, side, window, 1) for side in (a, b)])
        variance = (1 / between + (1 / own).sum() / 4) + priors.STOCK_NOISE**2
        return cls(
            min(float(np.log(between) - np.log(own).mean()), 0),
            float(variance),
            min(len(a), len(b)),
        )

    @property
    def log_odds_unlike(self) -> float:
        """That the studies hold different sorts of compounds."""
        return self.log_likeness**2 / (2 * self.variance) + priors.LOG_ODDS_UNLIKE

    @property
    def likeness(self) -> float:
        """From 0 to 1, and nearer to 1 for a short list, whose own homologues say little."""
        return float(np.exp(self.log_likeness / (1 + (priors.SHORT_LIST / self.n_features) ** 2)))


def _n_homologues(a: Side, b: Side, window: Window, sign: int) -> float:
    """The features that have a homologue one step up or down, weighed by strength, plus a half."""
    total = 0.5
    for step in HOMOLOGUE_STEPS:
        pairs = window.moved(sign * step).pairs(a.mass, b.mass, most_each=MOST_HOMOLOGUES)
        weights = a.strength[pairs.rows] * b.strength[pairs.columns]
        total += np.sqrt(
            pairs.row_maxima(weights).sum() * pairs.transposed().row_maxima(weights).sum()
        )
    return total


# Where a compound is absent from a study, its isomer may stand in for it.
#
# Such a pair has no rival and lies near the drift curve, so the mixture cannot tell how many there
# are. But they can be counted from the outside. If a share p of one study's features and q of the
# other's have a partner, and a feature has n twins in its own study, then for each match there are
#
#     n (1 - p) (1 - q) / p
#
# pairs of twins that both lack their partner, if the studies are drawn from one stock of compounds.


def stand_ins_per_match(candidates: Candidates, drift: Drift, weights: Floats) -> float:
    """The twins are counted in the second study, which is the larger."""
    pairs, own, time = candidates.pairs, candidates.own_isomers[1], drift.time_b
    is_twin = np.abs(time[own.rows] - time[own.columns]) < priors.TWIN_GAP
    twins = own.row_sums(is_twin)
    strength = candidates.b.strength
    counts = pairs.column_sums(weights) + priors.TWIN_PSEUDO_MATCHES * strength / strength.sum()
    # Robbins's estimate of the rate for features that have none; some formulas have very many.
    n_twins = counts @ (twins == 1) / (counts @ (twins == 0) + 1)
    p = _matched_share(candidates.a, candidates.b, pairs.row_sums(weights))
    q = _matched_share(candidates.b, candidates.a, pairs.column_sums(weights))
    return float(n_twins * (1 - p) * (1 - q) / p)


def _matched_share(side: Side, other: Side, matched: Floats) -> float:
    """Among the strong features within the other study's range of masses."""
    if ASSUMED in side.features:  # A standard is present if any of the ions tried for it is.
        compounds = [side.column("neutral_mass"), side.column("rt")]
        of_compound = pd.Series(matched).groupby(compounds, dropna=False).transform("max")
        matched = np.where(as_flag(side.features[ASSUMED]), of_compound, matched)
    strength = side.strength * ((side.mass >= other.mass[0]) & (side.mass <= np.nanmax(other.mass)))
    return float((strength @ matched + 0.25) / (strength.sum() + 0.5))
