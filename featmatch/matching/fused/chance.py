"""Do the studies share more than chance and isomers would give?

A mixture always finds something. But if two studies share no compound, a feature of one is no
likelier to have a look-alike in the other than a feature of that other is within its own study.
"""

from dataclasses import dataclass

import numpy as np

from featmatch.matching.evidence.mass_error import MassError
from featmatch.matching.evidence.retention import Retention
from featmatch.matching.fused.model import Model
from featmatch.matching.masses.window import Window
from featmatch.matching.side import Side
from featmatch.solvers.pairs import Floats, Pairs
from featmatch.solvers.sparse_gw import Moments, profile_agreement

# Two features look alike within so many of the matches' robust standard deviations.
BAND = 3.0


@dataclass(frozen=True)
class Yield:
    """Features with a look-alike in the other study, counted on the smaller side."""

    found: float
    expected: float
    features: float

    def significance(self) -> float:
        """In standard deviations, from the likelihood ratio of two binomial rates."""
        found, by_chance = (min(n / self.features, 1 - 1e-9) for n in (self.found, self.expected))
        if found <= by_chance:
            return 0.0
        divergence = found * np.log(found / by_chance) + (1 - found) * np.log(
            (1 - found) / (1 - by_chance)
        )
        # The expectation is itself a count, and look-alikes come in groups.
        overdispersion = 1 + 2 * self.expected / (self.expected + 3)
        return float(np.sqrt(2 * self.features * divergence / overdispersion))

    def true_pairs(self) -> float:
        return max(self.found - self.expected, 0) / max(1 - self.expected / self.features, 1e-3)


def count_look_alikes(
    a: Side, b: Side, window: Window, model: Model, *, by_correlation: bool
) -> Yield:
    """Compare across the studies with within them, by m/z and whichever of the rest count."""
    pairs, weights = model.pairs, model.coupling + 1e-9
    across = np.ones(len(pairs), dtype=bool)
    used = {name: model.sources[name] for name in model.mixture.blends}
    half_width = window.half_width
    if isinstance(mz := used.get("mz"), MassError) and mz.trend:
        band = BAND * _typical(mz.trend.scale, weights)
        across &= np.abs(mz.trend.residual) < band
        half_width *= min(band, 1)
    within = [_own_pairs(side, Window(half_width, window.exponent)) for side in (a, b)]

    if isinstance(rt := used.get("rt"), Retention) and rt.trend:
        band = BAND * _typical(rt.trend.scale, weights[rt.known])
        across[rt.known] &= np.abs(rt.trend.residual) < band
        for place, (side, run) in enumerate(((a, rt.run_a), (b, rt.run_b))):
            own, times = within[place], side.column("rt") / run
            within[place] = own[~(np.abs(times[own.rows] - times[own.columns]) >= band)]

    if by_correlation:
        moments = Moments.of(a.profiles, b.profiles, pairs, model.coupling)
        cosines = profile_agreement(a.profiles, b.profiles, moments, pairs)[1, 0]
        bar = np.quantile(cosines, 0.3, weights=weights, method="inverted_cdf")
        across &= cosines >= bar
        for place, (side, gram) in enumerate(((a, moments.within_a), (b, moments.within_b))):
            own, z = within[place], side.profiles
            within[place] = own[
                profile_agreement(z, z, Moments(gram, gram, gram), own)[1, 0] >= bar
            ]
    return _compare(pairs[across], *within, sizes=[np.isfinite(s.mass).sum() for s in (a, b)])


def _compare(across: Pairs, within_a: Pairs, within_b: Pairs, sizes: list[int]) -> Yield:
    """Each study's features probe the other; the larger study is the better reference."""
    size = np.array(sizes, dtype=float)
    found = np.array([len(np.unique(across.rows)), len(np.unique(across.columns))])
    own_rate = (np.array([len(np.unique(own.rows)) for own in (within_a, within_b)]) + 0.3) / (
        size + 1
    )
    weights = size[::-1] ** 3 / (size**3).sum()
    return Yield(weights @ found, weights @ (size * own_rate[::-1]), weights @ size)


def _own_pairs(side: Side, window: Window) -> Pairs:
    """Pairs of different features within one study; of a huge study, those of some features."""
    pairs = window.pairs(side.mass, side.mass)
    return pairs[pairs.rows != pairs.columns]


def _typical(values: Floats, weights: Floats) -> float:
    return float(np.exp(np.average(np.log(values), weights=weights)))
