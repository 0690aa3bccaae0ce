"""The odds of a pair before its evidence: from its strength, its rivals and what ions it joins."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.known_pairs import conflicting_ions
from featmatch.matching.masses.window import NEAREST_FORMULA, Window
from featmatch.matching.side import Side
from featmatch.solvers.pairs import Floats, Pairs
from featmatch.solvers.partial_matching import propagate_beliefs
from featmatch.solvers.scores import standard_scores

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
