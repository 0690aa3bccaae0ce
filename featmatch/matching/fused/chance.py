"""Do the studies share more than chance and isomers would give?

A mixture always finds something. But if two studies share no compound, a feature of one is no
likelier to have a look-alike in the other than a feature of that other is within its own study.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import cast

import numpy as np
from scipy.special import rel_entr

from featmatch.matching.evidence.correlation import Correlation
from featmatch.matching.evidence.mass_error import MassError
from featmatch.matching.evidence.residuals import Trend
from featmatch.matching.evidence.retention import Retention
from featmatch.matching.evidence.shared_samples import SharedSamples
from featmatch.matching.fused.candidates import DECOY_SHIFTS
from featmatch.matching.fused.model import Model
from featmatch.matching.masses.window import Window
from featmatch.matching.side import Side
from featmatch.solvers.pairs import Floats, Pairs
from featmatch.solvers.scores import weighted_quantile
from featmatch.solvers.sparse_gw import Moments, profile_agreement

# Standard deviations. Curves fitted to noise collect look-alikes too, so they must show more.
# Two tables of the same specimens and the same masses hardly ever lack common compounds.
NEEDED_BY_WINDOW, NEEDED_BY_FIT, NEEDED_BY_SPECIMENS = 3.3, 6.5, 2.0
# Two features look alike if they are as close as this share of the matches.
SHARE_ALIKE = 0.85
# For a similarity, the bar lies above this share of the matches.
SHARE_TOO_UNLIKE = 0.3


@dataclass(frozen=True)
class Tally:
    """Features with a look-alike in the other study."""

    found: float
    expected: float
    features: float
    needed: float
    by_decoys: float = 0.0
    """What is found at shifted masses: chance without the isomers."""

    def significance(self) -> float:
        """In standard deviations, from the likelihood ratio of two binomial rates."""
        rate, by_chance = self.found / self.features, self.expected / self.features
        if rate <= by_chance:
            return 0.0
        divergence = rel_entr(rate, by_chance) + rel_entr(max(1 - rate, 0), 1 - by_chance)
        # The expectation is itself a count, and look-alikes come in groups.
        overdispersion = 1 + 2 * self.expected / (self.expected + 3)
        return float(np.sqrt(2 * self.features * divergence / overdispersion))

    @property
    def beats_chance(self) -> bool:
        return self.significance() >= self.needed

    @property
    def beats_decoys(self) -> bool:
        return replace(self, expected=self.by_decoys + 0.3).significance() > 2

    def true_pairs(self) -> float:
        return max(self.found - self.expected, 0) / max(1 - self.expected / self.features, 1e-3)


def tally_look_alikes(a: Side, b: Side, window: Window, model: Model) -> Tally:
    """The first of ever stricter tallies that beats chance; failing that, the plainest."""
    within = [_own_pairs(side, window, 1) for side in (a, b)]
    plain = _tally(a, b, model.pairs, within, NEEDED_BY_WINDOW)
    # A list with one feature to a mass has no look-alikes of its own, so decoys count too.
    decoys = [window.moved(shift).pairs(a.mass, b.mass) for shift in DECOY_SHIFTS]
    by_decoys = float(np.mean([_tally(a, b, pairs, within, 0).found for pairs in decoys]))
    # A window off centre may have found a common difference between two formulas.
    off_centre = [_own_pairs(side, window, 1, window.centre) for side in (a, b)]
    by_formulas = _tally(a, b, model.pairs, off_centre, 0).expected
    expected = max(plain.expected, by_decoys, by_formulas)
    plain = replace(plain, expected=expected, by_decoys=by_decoys)
    if plain.beats_chance or len(model.pairs) == 0:
        return plain
    stricter = chain(_sample_tallies(a, b, within, model), _fitted_tallies(a, b, window, model))
    return next((tally for tally in stricter if tally.beats_chance), plain)


def _sample_tallies(a: Side, b: Side, within: list[Pairs], model: Model) -> Iterator[Tally]:
    """Where the studies share specimens, a tally of pairs that also rise and fall together."""
    if "samples" in model.mixture.blends:
        samples = cast(SharedSamples, model.sources["samples"])
        together = model.pairs.dot(samples.a, samples.b)
        bar = weighted_quantile(together, model.coupling + 1e-9, SHARE_TOO_UNLIKE)
        within = [
            own[own.dot(values, values) >= bar]
            for own, values in zip(within, (samples.a, samples.b), strict=True)
        ]
        # Namesakes that share only a group or a place in the run order correlate weakly.
        needed = NEEDED_BY_SPECIMENS if bar > 0.25 else NEEDED_BY_FIT
        yield _tally(a, b, model.pairs[together >= bar], within, needed)


def _fitted_tallies(a: Side, b: Side, window: Window, model: Model) -> Iterator[Tally]:
    """Tallies within the learnt m/z and RT bands, and then with similar correlations too."""
    pairs, weights = model.pairs, model.coupling + 1e-9
    used = {name: model.sources[name] for name in model.mixture.blends}
    across, band = np.ones(len(pairs), dtype=bool), 1.0
    if isinstance(mz := used.get("mz"), MassError) and mz.trend:
        across, band = _in_band(mz.trend, np.ones(len(mz.trend.residual), dtype=bool), weights)
    within = [_own_pairs(side, window, min(band, 1)) for side in (a, b)]

    if isinstance(rt := used.get("rt"), Retention) and rt.trend:
        in_time, band = _in_band(rt.trend, rt.known, weights)
        across &= in_time
        for place, (side, run) in enumerate(((a, rt.run_a), (b, rt.run_b))):
            own, times = within[place], side.column("rt") / run
            within[place] = own[~(np.abs(times[own.rows] - times[own.columns]) > band)]
    yield _tally(a, b, pairs[across], within, NEEDED_BY_FIT)

    if isinstance(correlation := used.get("correlation"), Correlation):
        cosines = correlation.whitened_cosines[: len(pairs)]
        bar = weighted_quantile(cosines, weights, SHARE_TOO_UNLIKE)
        moments = Moments.of(a.profiles, b.profiles, pairs, model.coupling)
        for place, (side, gram) in enumerate(((a, moments.within_a), (b, moments.within_b))):
            own, z = within[place], side.profiles
            own_cosines = profile_agreement(z, z, Moments(gram, gram, gram), own)[1, 0]
            within[place] = own[own_cosines >= bar]
        yield _tally(a, b, pairs[across & (cosines >= bar)], within, NEEDED_BY_FIT)


def _in_band(trend: Trend, known: np.ndarray, weights: Floats) -> tuple[np.ndarray, float]:
    distance = np.zeros(len(known))
    distance[known] = np.abs(trend.residual)
    band = weighted_quantile(distance[: len(weights)], weights, SHARE_ALIKE)
    return distance[: len(weights)] <= band, band


def _own_pairs(side: Side, window: Window, share: float, centre: float = 0.0) -> Pairs:
    """Pairs of different features within one study, in a share of the window's width."""
    pairs = Window(window.half_width * share, window.exponent, centre).pairs(side.mass, side.mass)
    return pairs[pairs.rows != pairs.columns]


def _tally(a: Side, b: Side, across: Pairs, within: list[Pairs], needed: float) -> Tally:
    """Each study's features probe the other, and the larger study is the better reference."""
    sizes = np.array([np.isfinite(side.mass).sum() for side in (a, b)], dtype=float)
    found = [np.count_nonzero(np.bincount(ends)) for ends in (across.rows, across.columns)]
    own_rates = np.array([np.count_nonzero(np.bincount(own.rows)) + 0.3 for own in within]) / (
        sizes + 1
    )
    weights = sizes[::-1] ** 3 / (sizes**3).sum()
    return Tally(weights @ found, weights @ (sizes * own_rates[::-1]), weights @ sizes, needed)
