"""The prior odds of a pair, from how many features have a partner, and which sort."""

import numpy as np
from scipy.special import log_expit

from featmatch.matching.fused.candidates import Candidates
from featmatch.matching.side import Side
from featmatch.solvers.logistic import fit_logistic
from featmatch.solvers.pairs import Floats, Pairs
from featmatch.solvers.scores import standard_scores
from featmatch.solvers.smoothing import Positions

# The prior on the slopes of level and missingness, and on the intercept.
PRESENCE_WIDTHS = np.array([0.5, 0.5, 5])
STRENGTH_KNOTS = np.array([-1.5, -0.5, 0.5, 1.5])
PSEUDO_PAIRS = 20
# However well two lists overlap, a pair of one mass may still be two isomers, one in each list.
HIGHEST_ODDS = 200


class Presence:
    """How likely each feature of one study is to be in the other: strong ones more than weak."""

    def __init__(self, side: Side, other: Side) -> None:
        # A feature beyond the other study's mass range says nothing about the overlap.
        self._in_range = (side.mass > other.mass[0] - 3) & (side.mass < np.nanmax(other.mass) + 3)
        traits = [standard_scores(side.column(name)) for name in ("level", "missing_fraction")]
        self._traits = np.array([*traits, np.ones(len(side.mass))])
        self._coefficients = np.zeros(3)

    def log_absence(self, matched: Floats) -> Floats:
        """Refit to each feature's matched share; return its log chance of having no partner."""
        self._coefficients = fit_logistic(
            self._traits[:, self._in_range],
            matched[self._in_range],
            start=self._coefficients,
            prior=np.zeros(3),
            widths=PRESENCE_WIDTHS,
        )
        return log_expit(-self._coefficients @ self._traits)


class Overlap:
    """After `refit`, `log_odds` and `by_strength` cover the real pairs and then the decoys."""

    def __init__(self, a: Side, b: Side, candidates: Candidates) -> None:
        self._presence = (Presence(a, b), Presence(b, a))
        self._real, self._all = candidates.real, candidates.with_decoys()
        strength_a = standard_scores(a.column("level")[self._all.rows])
        strength_b = standard_scores(b.column("level")[self._all.columns])
        self._strength = Positions.place((strength_a + strength_b) / 2, STRENGTH_KNOTS)
        crowding = np.append(_crowding(candidates.real), _crowding(candidates.decoys))
        self._crowding = crowding - crowding[: len(self._real)].sum() / max(len(self._real), 1)
        self._real_strength = self._strength[np.arange(len(self._real))]

    def refit(self, coupling: Floats) -> None:
        pairs, matched = self._real, coupling.sum()
        rows, columns = pairs.row_sums(coupling), pairs.column_sums(coupling)
        self.base_odds = float(np.log((matched + 0.5) / (len(pairs) - matched + 0.5)))
        # Split peaks and isomers gather among strong features. Only pairs that lost to a rival
        # are surely such, and learning from the rest would feed on its own guesses.
        beaten = (1 - coupling) * np.minimum(
            rows[pairs.rows] + columns[pairs.columns] - 2 * coupling, 1
        )
        self.by_strength = np.log(self._density(coupling) / self._density(beaten))
        log_odds = (
            self.base_odds
            + self.by_strength
            - self._crowding
            - self._presence[0].log_absence(rows)[self._all.rows]
            - self._presence[1].log_absence(columns)[self._all.columns]
        )
        self.log_odds = np.minimum(log_odds, np.log(HIGHEST_ODDS))

    def _density(self, weights: Floats) -> Floats:
        """How common each pair's strength is under these weights, relative to all candidates."""
        usual = (self._real_strength.spread(np.ones(len(weights))) + 1e-3) / (len(weights) + 1)
        shares = (self._real_strength.spread(weights) + PSEUDO_PAIRS * usual) / (
            weights.sum() + PSEUDO_PAIRS
        )
        return self._strength.interpolate(shares / usual)


def _crowding(pairs: Pairs) -> Floats:
    """The log of about how many compounds share each pair's mass.

    Isomers come in groups. If the sizes of the groups fall off geometrically, the odds that two
    features of a group are one compound fall as one over its size.
    """
    ones = np.ones(len(pairs))
    rivals = pairs.row_sums(ones)[pairs.rows] + pairs.column_sums(ones)[pairs.columns]
    return np.log(1 + rivals / 2)
