"""Evidence from a feature's level or spread: high in one study goes with high in the other."""

import numpy as np

from featmatch.matching.evidence.reading import Reading, full_ratios
from featmatch.matching.evidence.residuals import CLEAN, POOR, Trend, residual_densities
from featmatch.solvers.pairs import Floats

PSEUDO_COUNTS = np.array(
    [[*20 * CLEAN, 0.3], [*10 * POOR, 4], [*7 * POOR, 3], [*2 * POOR, 8], [*0.7 * POOR, 10]]
)


class Abundance:
    def __init__(self, a: Floats, b: Floats, traits: Floats) -> None:
        self._known = np.isfinite(a + b)
        x, y = ((v - v.mean()) / v.std() for v in (a[self._known], b[self._known]))
        self._along, self._difference = (x + y) / 2, y - x
        self._traits = traits if self._known.all() else traits[:, self._known]
        # Between unrelated features the difference of two standard scores has variance 2.
        by_chance = np.exp(-np.minimum(self._difference**2 / 4, 6)) / np.sqrt(4 * np.pi)
        self._by_chance = by_chance.astype(np.float32)
        self._trend: Trend | None = None

    def refit(self, coupling: Floats, restart: bool) -> Reading:
        weights = coupling[self._known] + 1e-9
        if self._trend is None or restart:
            self._trend = Trend(
                self._along,
                self._difference,
                self._traits,
                weights,
                most_knots=6,
                smallest_scale=0.005,
            )
        self._trend.refit(weights)
        ratios = residual_densities(self._trend.residual, self._trend.scale) / self._by_chance
        return Reading(full_ratios(ratios, self._known), PSEUDO_COUNTS)
