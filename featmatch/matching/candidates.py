"""The pairs whose masses allow a match, followed by decoys that cannot be one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from featmatch.matching import priors
from featmatch.matching.masses import NOMINAL_MASS, PROTON, ErrorPeak, Window, rounding_step
from featmatch.matching.side import Side
from featmatch.model.arrays import Floats
from featmatch.solvers.partial_matching import Pairs, propagate_beliefs
from featmatch.solvers.scores import standard_scores

# An odd number of nominal masses that is no common adduct or homologue.
DECOY_SHIFT = 11 * NOMINAL_MASS
MOST_DECOYS = 1500


@dataclass(frozen=True)
class Candidates:
    """Decoys are scored like the real pairs, but nothing is learnt from them."""

    a: Side
    b: Side
    window: Window
    pairs: Pairs
    n_real: int
    decoy_thinning: int
    """One in so many decoys was kept."""
    mass_errors: Floats
    """Each pair's place in its window, from -1 to 1."""
    peak: ErrorPeak
    """Where in the window the pairs of one formula lie."""

    @classmethod
    def find(cls, a: Side, b: Side, window: Window, *, uses_errors: bool) -> list["Candidates"]:
        """The candidates, once for each peak of mass errors that may be the matches'."""
        real = _of_one_polarity(a, b, window.pairs(a.mass, b.mass), window.shift)
        elsewhere = window.moved(DECOY_SHIFT)
        thinning = elsewhere.count(a.mass, b.mass) // MOST_DECOYS + 1
        # Whole nominal masses are kept or dropped, so that a decoy keeps its rivals.
        some_masses = np.where(np.rint(a.mass / NOMINAL_MASS) % thinning == 0, a.mass, np.nan)
        decoys = _of_one_polarity(a, b, elsewhere.pairs(some_masses, b.mass), window.shift)
        errors = [
            each.errors(a.mass[pairs.rows], b.mass[pairs.columns])
            for each, pairs in ((window, real), (elsewhere, decoys))
        ]
        pairs, all_errors = real.followed_by(decoys), np.concatenate(errors)
        return [
            cls(a, b, window, pairs, len(real), thinning, all_errors, peak)
            for peak in ErrorPeak.all_in(
                errors[0],
                _strong_and_alone(a, b, real) * uses_errors,
                2 / real.end_sums(np.ones(len(real))),
            )
        ]

    def __len__(self) -> int:
        return len(self.pairs)

    @cached_property
    def is_real(self) -> NDArray[np.bool_]:
        return np.arange(len(self)) < self.n_real

    @cached_property
    def rivalry(self) -> Pairs:
        """The pairs, with the decoys on features of their own, so that they rival only decoys."""
        pairs, (n_a, n_b), is_decoy = self.pairs, self.pairs.shape, ~self.is_real
        return Pairs(
            pairs.rows + n_a * is_decoy, pairs.columns + n_b * is_decoy, (2 * n_a, 2 * n_b)
        )

    def column(self, name: str) -> tuple[Floats, Floats]:
        """A numeric column of the features, for the first and the second member of each pair."""
        return self.a.column(name)[self.pairs.rows], self.b.column(name)[self.pairs.columns]

    @cached_property
    def mass(self) -> Floats:
        return self.a.mass[self.pairs.rows]

    @cached_property
    def mass_rounding(self) -> float:
        """The coarsest decimal place to which either study's masses were rounded, or 0."""
        return rounding_step(self.a.mass, self.b.mass)

    @cached_property
    def strength(self) -> Floats:
        return _strength(self.a, self.b, self.pairs)

    @cached_property
    def same_formula(self) -> Floats:
        """The probability that a pair has one formula, from its mass error alone."""
        return self.peak.membership(self.mass_errors)

    @cached_property
    def log_crowd(self) -> Floats:
        """The log of about how many compounds share each pair's formula."""
        rivals = self.rivalry.end_sums(self.same_formula) - 2 * self.same_formula
        return np.log(1 + rivals / 2)

    @property
    def peak_window(self) -> Window:
        """The window that holds most of the pairs of one formula."""
        window, peak = self.window, self.peak
        centre = window.centre + peak.centre * window.half_width
        return replace(window.scaled(min(2 * peak.scale, 1)), centre=centre)

    @cached_property
    def formula_window(self) -> Window:
        """The window in which features of one study are taken for isomers."""
        return self.window.at_zero().scaled(self.peak.reach)

    @cached_property
    def own_isomers(self) -> tuple[Pairs, Pairs]:
        """For each study, the ordered pairs of its own features that have one formula."""
        return self.formula_window.own_pairs(self.a.mass), self.formula_window.own_pairs(
            self.b.mass
        )

    @cached_property
    def isomer_share(self) -> float:
        """Of the other features in a feature's window, the share that are its isomers.

        They are counted in the second study, which is the larger.
        """
        mass = self.b.mass
        n_others = self.window.at_zero().count(mass, mass) - np.isfinite(mass).sum()
        n_isomers = len(self.own_isomers[1]) + priors.PSEUDO_ISOMERS
        return float(n_isomers / (n_others + priors.PSEUDO_ISOMERS + priors.PSEUDO_STRANGERS))

    @cached_property
    def noise_traits(self) -> Floats:
        """What may make a pair's measurements noisier: its level, missing share and spread."""
        level, missing, spread = map(self.column, ("level", "missing_fraction", "spread"))
        both = level, missing, np.log(spread)
        return np.array([standard_scores(x) + standard_scores(y) for x, y in both]) / 2

    @cached_property
    def usable(self) -> NDArray[np.bool_]:
        """Whether both features vary enough to be correlated."""
        return np.logical_and(*self.column("usable"))


def first_log_odds(strength: Floats) -> Floats:
    """The log odds of pairs of one formula, before anything is fitted."""
    return np.log(priors.FIRST_ODDS_STRONGEST * strength + priors.FIRST_ODDS_WEAKEST)


def _strength(a: Side, b: Side, pairs: Pairs) -> Floats:
    return a.strength[pairs.rows] * b.strength[pairs.columns]


def _strong_and_alone(a: Side, b: Side, pairs: Pairs) -> Floats:
    strength = _strength(a, b, pairs)
    return strength * propagate_beliefs(pairs, first_log_odds(strength), sweeps=10)[0]


def _of_one_polarity(a: Side, b: Side, pairs: Pairs, shift: float) -> Pairs:
    """Opposite polarities meet only by a given shift, or as whole studies of neutral masses."""
    sign_a, sign_b = a.polarity(), b.polarity()
    if abs(abs(shift) - 2 * PROTON) < 0.01:
        # [M-H]- meets [M+H]+, so the heavier ion must not be negative nor the lighter positive.
        return pairs[(shift * sign_a[pairs.rows] <= 0) & (shift * sign_b[pairs.columns] >= 0)]
    is_mixed = any(sign.min() < 0 < sign.max() for sign in (sign_a, sign_b))
    if is_mixed or not (shift or a.has_neutral_masses):
        return pairs[sign_a[pairs.rows] * sign_b[pairs.columns] >= 0]
    return pairs
