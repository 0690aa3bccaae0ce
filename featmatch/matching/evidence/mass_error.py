"""Evidence from m/z: the error around a calibration curve."""

import numpy as np

from featmatch.matching.evidence.reading import Reading, full_ratios
from featmatch.matching.evidence.residuals import (
    CLEAN,
    Trend,
    residual_densities,
)
from featmatch.solvers.pairs import Floats

# Twins and isomers have the formula of a match, so they share its errors.
PSEUDO_COUNTS = np.array([[*20 * CLEAN, 0.3]] * 4 + [[0, 0, 0, 0, 0, 0, 0.3, 0.5, 0.5, 10]])


class MassError:
    def __init__(self, mz: Floats, error: Floats, traits: Floats, resolution: float) -> None:
        """`error` and `resolution` are in half-widths of the window, so chance spans -1 to 1."""
        self._mz, self._error, self._traits = mz, error, traits
        self._smallest = max(resolution / 2, 1e-3)
        self.trend: Trend | None = None

    def refit(self, coupling: Floats, restart: bool) -> Reading:
        if self.trend is None or restart:
            self.trend = Trend(
                self._mz,
                self._error,
                self._traits,
                coupling,
                most_knots=16,
                smallest_scale=self._smallest,
            )
        self.trend.refit(coupling)
        ratios = 2 * residual_densities(self.trend.residual, self.trend.scale)
        return Reading(
            full_ratios(ratios, np.ones(len(coupling), dtype=bool)), PSEUDO_COUNTS, tied=4
        )
