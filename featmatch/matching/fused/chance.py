"""Do the studies share more than chance and isomers would give?

A mixture always finds something. But if two studies share no compound, a feature of one is no
likelier to have a look-alike in the other than a feature of that other is within its own study.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import cast

import numpy as np

from featmatch.matching.evidence.correlation import Correlation
from featmatch.matching.evidence.mass_error import MassError
from featmatch.matching.evidence.residuals import Trend
from featmatch.matching.evidence.retention import Retention
from featmatch.matching.evidence.shared_samples import SharedSamples
from featmatch.matching.fused.candidates import DECOY_SHIFTS
from featmatch.matching.fused.model import Model
from featmatch.matching.fused.tally import Tally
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
MOST_OWN_PAIRS = 500_000


class LookAlikes:
    """Compares pairs across two studies with pairs within each, by ever stricter standards."""

    def __init__(self, a: Side, b: Side, window: Window) -> None:
        self._sides, self._window = (a, b), window
        self._sizes = np.array([np.isfinite(side.mass).sum() for side in (a, b)], dtype=float)
        # Each study's features probe the other, and the larger study is the better reference.
        self._weights = self._sizes[::-1] ** 3 / (self._sizes**3).sum()
        centred = window.at_zero()
        self._thinning = np.array(
            [centred.count(side.mass, side.mass) // MOST_OWN_PAIRS + 1 for side in (a, b)]
        )

    def tally(self, model: Model) -> Tally:
        """The first tally that beats chance; failing that, the plainest."""
        plain = self._by_window(model.pairs)
        if plain.beats_chance or len(model.pairs) == 0:
            return plain
        stricter = chain(self._by_specimens(model), self._by_fit(model))
        return next((tally for tally in stricter if tally.beats_chance), plain)

    def _by_window(self, across: Pairs) -> Tally:
        a, b = (side.mass for side in self._sides)
        # A window off centre may have found a common difference between two formulas.
        centred, off_centre = (
            self._compare(across, self._own_pairs(centre=centre), NEEDED_BY_WINDOW)
            for centre in (0, self._window.centre)
        )
        # A list with one feature to a mass has no look-alikes of its own, so decoys count too.
        decoys = [self._window.moved(shift).n_partnered(a, b) for shift in DECOY_SHIFTS]
        by_decoys = float(self._weights @ np.mean(decoys, axis=0))
        expected = max(centred.expected, off_centre.expected, by_decoys)
        return replace(centred, expected=expected, by_decoys=by_decoys)

    def _by_specimens(self, model: Model) -> Iterator[Tally]:
        """Where the studies share specimens, a tally of pairs that also rise and fall together."""
        if "samples" not in model.mixture.blends:
            return
        samples = cast(SharedSamples, model.sources["samples"])
        together = model.pairs.dot(samples.a, samples.b)
        bar = weighted_quantile(together, model.coupling + 1e-9, SHARE_TOO_UNLIKE)
        within = [
            own[own.dot(values, values) >= bar]
            for own, values in zip(self._own_pairs(), (samples.a, samples.b), strict=True)
        ]
        # Namesakes that share only a group or a place in the run order correlate weakly.
        needed = NEEDED_BY_SPECIMENS if bar > 0.25 else NEEDED_BY_FIT
        yield self._compare(model.pairs[together >= bar], within, needed)

    def _by_fit(self, model: Model) -> Iterator[Tally]:
        """Tallies within the learnt m/z and RT bands, and then with similar correlations too."""
        (a, b), pairs, weights = self._sides, model.pairs, model.coupling + 1e-9
        used = {name: model.sources[name] for name in model.mixture.blends}
        across, band = np.ones(len(pairs), dtype=bool), 1.0
        if isinstance(mz := used.get("mz"), MassError) and mz.trend:
            across, band = _in_band(mz.trend, np.ones(len(mz.trend.residual), dtype=bool), weights)
        within = self._own_pairs(share=min(band, 1))

        if isinstance(rt := used.get("rt"), Retention) and rt.trend:
            in_time, band = _in_band(rt.trend, rt.known, weights)
            across &= in_time
            for place, (side, run) in enumerate(((a, rt.run_a), (b, rt.run_b))):
                own, times = within[place], side.column("rt") / run
                within[place] = own[~(np.abs(times[own.rows] - times[own.columns]) > band)]
        yield self._compare(pairs[across], within, NEEDED_BY_FIT)

        if isinstance(correlation := used.get("correlation"), Correlation):
            cosines = correlation.whitened_cosines[: len(pairs)]
            bar = weighted_quantile(cosines, weights, SHARE_TOO_UNLIKE)
            moments = Moments.of(a.profiles, b.profiles, pairs, model.coupling)
            for place, (side, gram) in enumerate(((a, moments.within_a), (b, moments.within_b))):
                own, z = within[place], side.profiles
                own_cosines = profile_agreement(z, z, Moments(gram, gram, gram), own)[1, 0]
                within[place] = own[own_cosines >= bar]
            yield self._compare(pairs[across & (cosines >= bar)], within, NEEDED_BY_FIT)

    def _own_pairs(self, share: float = 1, centre: float = 0) -> list[Pairs]:
        """For each study, pairs of its own features within a share of the window's width."""
        window = replace(self._window.at_zero().scaled(share), centre=centre)
        within = []
        for side, thinning in zip(self._sides, self._thinning, strict=True):
            probes = np.where(np.arange(len(side.mass)) % thinning == 0, side.mass, np.nan)
            pairs = window.pairs(probes, side.mass)
            within.append(pairs[pairs.rows != pairs.columns])
        return within

    def _compare(self, across: Pairs, within: list[Pairs], needed: float) -> Tally:
        sizes, weights = self._sizes, self._weights
        found = [np.count_nonzero(np.bincount(ends)) for ends in (across.rows, across.columns)]
        own = self._thinning * [np.count_nonzero(np.bincount(pairs.rows)) for pairs in within]
        own_rates = np.minimum(own + 0.3, sizes + 0.3) / (sizes + 1)
        return Tally(weights @ found, weights @ (sizes * own_rates[::-1]), weights @ sizes, needed)


def _in_band(trend: Trend, known: np.ndarray, weights: Floats) -> tuple[np.ndarray, float]:
    distance = np.zeros(len(known))
    distance[known] = np.abs(trend.residual)
    band = weighted_quantile(distance[: len(weights)], weights, SHARE_ALIKE)
    return distance[: len(weights)] <= band, band
