"""Assign every feature to a compound, which has at most one feature of each study.

The studies take turns. A study's features are taken out of their compounds, and each goes to the
compound that supports it best, or stays alone. This is repeated until nothing moves, so a late
study can undo what an early pair got wrong.

A compound's support for a feature is the mean confidence between the feature and its members. For a
member whose study was matched with the feature's, that is the pair's confidence. Among many batches
most were not, and for those it is the probability that `_position_odds` gives.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.merging.methods import within_reach
from featmatch.model.arrays import Flags, Floats, Indices
from featmatch.solvers.partial_matching import Pairs, propagate_beliefs

# Half-widths in m/z and retention time, in standard deviations of a difference. The first window
# holds a feature's possible compounds, and the second the features that show how crowded it is.
_CANDIDATE_WINDOW, _CROWD_WINDOW = np.array([8.0, 25.0]), np.array([3.0, 25.0])
# No window is taken to hold fewer other features than this, on average.
_LEAST_CROWD = 0.02
# The share of a compound's features whose level says nothing, as when a peak is cut short.
_STRAY_LEVELS = 0.05
# The matched members know more than positions do, but mostly from the same positions. So their odds
# are kept within this factor of even, and count to this power.
_MOST_MATCHED_ODDS, _MATCHED_POWER = 100.0, 0.5
_LENIENT_SWEEPS, _MOST_SWEEPS = 2, 8
# With positions, a few features always waver. Sweeps end when fewer than this share moved.
_SETTLED = 0.002
_TIE_COLUMNS = ["confidence", "accepted", "forced", "rejected"]


@dataclass(frozen=True)
class Links:
    """Candidate pairs of features, which are numbered across all the studies."""

    first: Indices
    second: Indices
    confidence: Floats
    accepted: Flags


@dataclass(frozen=True)
class Rules:
    """What a feature needs to join a compound, besides the lack of a member from its study."""

    limits: Floats
    """Studies x studies: the confidence down to which pairs keep the false discovery rate. NaN for
    two studies that were not matched. A feature's support must reach its members' mean limit."""
    min_confidence: float
    """The chance of being the compound that it needs too, unless a member is its accepted match."""
    forced: Indices
    rejected: Indices
    """Pairs of features, as (pairs, 2) arrays, which come before all else."""


@dataclass(frozen=True)
class Positions:
    """Where the features lie on the common scale. NaN where that is not known."""

    values: Floats
    """Features x 3: 10^6 ln m/z, retention time, and the level as a standard score."""
    scatter: Floats
    """The scale of each value's error."""
    kind: Indices
    """Only features of one kind can be one ion."""


def group_features(
    study: Indices,
    turns: Indices,
    links: Links,
    rules: Rules,
    positions: Positions | None = None,
    holders: Flags | None = None,
) -> tuple[Indices, Floats]:
    """Each feature's compound, and that compound's support for it; NaN for a lone feature.

    `study` numbers each feature's study, and `turns` lists the studies in order. The rows of a
    merged table stand for features of several studies, which `holders` marks (rows x studies).
    """
    compounds = _Compounds(study, len(rules.limits), positions, holders)
    ties, features = _ties(study, links, rules), pd.Series(study).groupby(study).indices
    steps = [
        _Turn(features[number], rules.limits[number], ties[number], rules.min_confidence, compounds)
        for number in turns.tolist()
        if number in features
    ]
    # Until a compound has gathered, its pieces are rivals, and none would be sure enough.
    for _ in range(_LENIENT_SWEEPS if positions else 0):
        for step in steps:
            step.reassign(is_lenient=True)
    for _ in range(_MOST_SWEEPS):
        n_moved = sum(step.reassign(is_lenient=False) for step in steps)
        steps.reverse()  # A change then travels along a chain of studies in both directions.
        if n_moved <= (_SETTLED * len(study) if positions else 0):
            break
    support = np.full(len(study), np.nan)
    for step in steps:
        support[step.features] = step.support()
    return np.unique(compounds.of_feature, return_inverse=True)[1], support.round(9)


class _Compounds:
    """The current assignment, with each compound's size, studies and summed positions."""

    def __init__(
        self, study: Indices, n_studies: int, positions: Positions | None, holders: Flags | None
    ) -> None:
        size, self.positions = len(study), positions
        if holders is None:
            self.own_bits = np.packbits(np.eye(n_studies, dtype=bool), axis=1)[study]
        else:
            self.own_bits = np.packbits(holders, axis=1)
        self.own_size = np.bitwise_count(self.own_bits).sum(axis=1, dtype=np.intp)
        self.of_feature = np.full(size, -1)
        self.size, self.bits = np.zeros(size, dtype=np.intp), np.zeros_like(self.own_bits)
        self.seen = np.zeros(self.bits.shape[1], dtype=np.uint8)
        """The studies that have had a turn."""
        self.kind, self.n_placed = np.zeros((2, size), dtype=np.intp)
        self.precision, self.weighted = np.zeros((2, size if positions else 0, 3))

    def remove(self, features: Indices) -> Indices:
        """Take out the features of one study, and give the compounds in which they were."""
        before = self.of_feature[features]
        self.seen |= np.bitwise_or.reduce(self.own_bits[features])
        self._count(features[before >= 0], before[before >= 0], -1)
        self.of_feature[features] = -1
        return before

    def add(self, features: Indices, compounds: Indices) -> None:
        """A feature whose compound is -1 begins a new one."""
        is_free, is_new = self.size == 0, compounds < 0
        is_free[compounds[~is_new]] = False
        self.of_feature[features] = compounds
        self.of_feature[features[is_new]] = np.flatnonzero(is_free)[: is_new.sum()]
        self._count(features, self.of_feature[features], 1)

    def have(self, compounds: Indices, studies: Indices) -> NDArray[np.integer]:
        """Compounds x studies: 1 where the compound has a member from the study."""
        shifts = (7 - studies % 8).astype(np.uint8)
        return self.bits[np.ix_(compounds, studies // 8)] >> shifts & 1

    def _count(self, features: Indices, compounds: Indices, sign: int) -> None:
        self.size[compounds] += sign * self.own_size[features]
        self.bits[compounds] ^= self.own_bits[features]
        if self.positions:
            values, scatter = self.positions.values[features], self.positions.scatter[features]
            is_placed = np.isfinite(values + scatter)[:, :2].all(axis=1)
            precision = np.where(np.isfinite(values + scatter), scatter**-2, 0)[is_placed]
            compounds = compounds[is_placed]
            self.precision[compounds] += sign * precision
            self.weighted[compounds] += sign * precision * np.nan_to_num(values[is_placed])
            self.n_placed[compounds] += sign
            if sign > 0:
                self.kind[compounds] = self.positions.kind[features[is_placed]]


def _ties(study: Indices, links: Links, rules: Rules) -> dict[int, pd.DataFrame]:
    """By study: each link or decision from one of its features, `own`, to an `other`."""
    columns = {"own": links.first, "other": links.second}
    tables = [pd.DataFrame(columns | {"confidence": links.confidence, "accepted": links.accepted})]
    for name, pairs in (("forced", rules.forced), ("rejected", rules.rejected)):
        tables.append(pd.DataFrame(pairs, columns=list(columns)).assign(**{name: True}))
    types = dict.fromkeys(columns, np.intp) | dict.fromkeys(_TIE_COLUMNS, float)
    table = pd.concat(
        [part.reindex(columns=list(types), fill_value=0).astype(types) for part in tables]
    )
    turned = {"own": "other", "other": "own"}
    table = pd.concat([table, table.rename(columns=turned)])
    # What is linked to one feature of a forced pair is linked to the other, or forcing a doubtful
    # feature into a compound would drive the old members out.
    twins = table.loc[table["forced"] > 0, ["own", "other"]].set_axis(["twin", "own"], axis=1)
    if len(twins):
        lent = table[table["confidence"] > 0].merge(twins, on="own")
        lent = lent.assign(own=lent.pop("twin"))
        lent = lent[np.isfinite(rules.limits[study[lent["own"]], study[lent["other"]]])]
        table = pd.concat([table, lent, lent.rename(columns=turned)])
        table = table.groupby(["own", "other"], as_index=False).max()
    rows = table.groupby(study[table["own"]]).indices
    return {number: table.iloc[rows.get(number, [])] for number in range(len(rules.limits))}


class _Turn:
    """Assigns one study's features, given where those of all other studies are."""

    def __init__(
        self,
        features: Indices,
        limits: Floats,
        ties: pd.DataFrame,
        min_confidence: float,
        compounds: _Compounds,
    ) -> None:
        self.features, self._compounds, self._min_confidence = features, compounds, min_confidence
        self._partners = np.flatnonzero(np.isfinite(limits))
        self._limits = limits[self._partners]
        self._own = np.searchsorted(features, ties["own"])
        self._other, self._ties = ties["other"].to_numpy(), ties[_TIE_COLUMNS].to_numpy().T
        self._log_chance = _log_chance(compounds.positions, features)

    def reassign(self, *, is_lenient: bool) -> int:
        """Put each feature where it gains most, and count those that changed their company."""
        compounds = self._compounds
        before = compounds.remove(self.features)
        before[compounds.size[before] == 0] = -1
        options = self._options()
        is_eligible = options["is_sure"] | (options["is_plausible"] & is_lenient)
        options = options[is_eligible & (options["rejected"] == 0) | (options["forced"] > 0)]
        options = options.sort_values(["forced", "gain", "support"], ascending=False, kind="stable")
        chosen = np.full(len(self.features), -1)
        while len(options):
            best = options[~options["own"].duplicated() & ~options["compound"].duplicated()]
            chosen[best["own"]] = best["compound"]
            options = options[(chosen[options["own"]] < 0) & ~options["compound"].isin(chosen)]
        compounds.add(self.features, chosen)
        return int((chosen != before).sum())

    def support(self) -> Floats:
        compounds = self._compounds
        current = compounds.remove(self.features)
        options = self._options()
        options = options[options["compound"] == current[options["own"]]]
        support = np.where(compounds.size[current] > 0, 0, np.nan)
        support[options["own"]] = options["support"]
        compounds.add(self.features, current)
        return support

    def _options(self) -> pd.DataFrame:
        """Each feature with each compound that is linked to it or near it, and how well it fits."""
        compounds, n_slots = self._compounds, len(self._compounds.size)
        target = compounds.of_feature[self._other]
        linked = (self._own * n_slots + target)[target >= 0]
        near = _near(compounds, self.features)
        keys, option = np.unique(
            np.append(linked, near[0] * n_slots + near[1]), return_inverse=True
        )
        total, accepted, forced, rejected = (
            np.bincount(option[: len(linked)], values[target >= 0], len(keys))
            for values in self._ties
        )
        own, compound = np.divmod(keys, n_slots)
        size, has = compounds.size[compound], compounds.have(compound, self._partners)
        n_matched = has.sum(axis=1, dtype=np.intp)
        odds, by_position = self._by_position(own, compound, total, n_matched)
        n_unmatched = np.where(odds > 0, size - n_matched, 0)
        n_judged = np.maximum(n_matched + n_unmatched, 1)
        support = (total + n_unmatched * by_position) / n_judged

        usual = self._limits.mean() if len(self._limits) else self._min_confidence
        limit = np.where(n_matched > 0, has @ self._limits / np.maximum(n_matched, 1), usual)
        # A pair's confidence is about the product of its two features' chances to be the compound.
        is_confident = support >= self._min_confidence ** (1 + n_matched / n_judged)
        is_confident &= (n_matched > 1) | (n_unmatched > 0)
        is_sure = (accepted >= n_judged) | (support >= limit) & (is_confident | (accepted > 0))
        return pd.DataFrame(
            {
                "own": own,
                "compound": compound,
                "support": np.where(forced > 0, np.maximum(support, forced / size), support),
                # Rounding keeps the order of the sums from deciding a tie.
                "gain": (size * np.maximum(support - limit, 0)).round(9),
                "forced": forced,
                "rejected": rejected,
                "is_sure": is_sure,
                "is_plausible": (odds > 1) & (n_unmatched > 0),
            }
        )

    def _by_position(
        self, own: Indices, compound: Indices, total: NDArray[np.number], n_matched: Indices
    ) -> tuple[Floats, Floats]:
        """Each option's odds against a new compound, and its probability among all its rivals.

        Both are 0 where positions cannot tell. `total` sums the confidences with matched members.
        """
        compounds, features = self._compounds, self.features[own]
        odds, probability = np.zeros((2, len(own)))
        if compounds.positions is None:
            return odds, probability
        hedge = n_matched / _MOST_MATCHED_ODDS + 1e-9
        by_matches = (total + hedge) / (np.maximum(n_matched - total, 0) + hedge)
        scores = _position_odds(compounds, compounds.positions, features, compound)
        scores += _MATCHED_POWER * np.log(by_matches) - self._log_chance[own]
        is_taken = (compounds.bits[compound] & compounds.own_bits[features]).any(axis=1)
        at = np.flatnonzero(np.isfinite(scores) & ~is_taken)
        columns = np.unique(compound[at], return_inverse=True)[1]
        pairs = Pairs(own[at], columns, (len(self.features), len(at)))

        # So far every feature nearby counts as a new compound. The share that really is one is
        # fitted by expectation-maximisation.
        share_new, messages, n_placed = 0.5, None, np.isfinite(self._log_chance).sum()
        for _ in range(4):
            log_odds = scores[at] - np.log(share_new)
            probability[at], messages = propagate_beliefs(pairs, log_odds, messages, sweeps=2)
            share_new = (n_placed - probability.sum() + 1) / (n_placed + 2)
        odds[at] = np.exp(log_odds)
        return odds, probability


def _near(compounds: _Compounds, features: Indices) -> tuple[Indices, Indices]:
    """Each feature, by its place in `features`, with each compound in its window."""
    if not (positions := compounds.positions):
        return features[:0], features[:0]
    placed = np.flatnonzero(compounds.n_placed)
    centres = compounds.weighted[placed, :2] / compounds.precision[placed, :2]
    reach = _CANDIDATE_WINDOW * np.sqrt(2) * positions.scatter[features, :2]
    own, found = _within_window(positions.values[features, :2], centres, reach)
    return own, placed[found]


def _within_window(wanted: Floats, points: Floats, reach: Floats) -> tuple[Indices, Indices]:
    order = np.argsort(points[:, 0], kind="stable")
    known = np.flatnonzero(np.isfinite(wanted + reach).all(axis=1))
    own, found = within_reach(wanted[known, 0], points[order, 0], reach[known, 0])
    own, found = known[own], order[found]
    is_near = np.abs(wanted[own, 1] - points[found, 1]) <= reach[own, 1]
    return own[is_near], found[is_near]


def _log_chance(positions: Positions | None, features: Indices) -> Floats:
    """The log density of a study's other features around each one, in m/z and retention time.

    Isomers crowd some masses, so it is the mean of the feature's own count and the study's.
    """
    if positions is None:
        return np.full(len(features), np.nan)
    values = positions.values[features, :2]
    reach = _CROWD_WINDOW * np.sqrt(2) * positions.scatter[features, :2]
    own, other = _within_window(values, values, reach)
    is_rival = (own != other) & (positions.kind[features[own]] == positions.kind[features[other]])
    count = np.bincount(own[is_rival], minlength=len(features))
    crowd = np.maximum((count + count.mean()) / 2, _LEAST_CROWD)
    density = crowd / (2 * reach).prod(axis=1)
    return np.where(np.isfinite(values).all(axis=1), np.log(density), np.nan)


def _position_odds(
    compounds: _Compounds, positions: Positions, features: Indices, chosen: Indices
) -> Floats:
    """For each feature and compound, log(m / (n - m) * density of the feature's position).

    A compound that m of the n studies have is in a further one with odds m / (n - m), as in an
    Indian buffet process. The position has Student's density with 4 degrees of freedom around the
    members' weighted mean. NaN where either has no position, or they are of different kinds.
    """
    values = positions.values[features]
    is_placed = (compounds.n_placed[chosen] > 0) & (
        compounds.kind[chosen] == positions.kind[features]
    )
    precision = compounds.precision[chosen]
    precision = np.where(is_placed[:, None] & (precision > 1e-6), precision, np.nan)
    scale = np.sqrt(positions.scatter[features] ** 2 + 1 / precision)
    errors = (values - compounds.weighted[chosen] / precision) / scale
    mz, rt, level = (0.375 * (1 + errors**2 / 4) ** -2.5 / scale).T
    level /= np.exp(-(values[:, 2].clip(-3, 3) ** 2) / 2) / np.sqrt(2 * np.pi)
    level = np.nan_to_num(_STRAY_LEVELS + (1 - _STRAY_LEVELS) * level, nan=1)
    m = np.maximum(compounds.size[chosen], compounds.own_size[features])
    n = int(np.bitwise_count(compounds.seen).sum())
    return np.log(m / np.maximum(n - m, 1) * mz * rt * level)
