"""Evidence from retention time: the residual around a drift curve, in any unit."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from featmatch.matching.evidence.branches import local_density
from featmatch.matching.evidence.reading import Reading, full_ratios
from featmatch.matching.evidence.residuals import CLEAN, POOR, Trend, bell, residual_densities
from featmatch.solvers.monotone_path import on_monotone_path
from featmatch.solvers.pairs import Floats

# Isomers lie apart by a share of the run, however precise the drift curve is.
GAPS = np.array([0.004, 0.012, 0.036, 0.11])[:, None]
# The shapes: those around the curve, the gaps, the neighbours' residuals, unrelated.
PSEUDO_COUNTS = np.array(
    [
        [*20 * CLEAN, 0.5, 0.5, 0.3, 0.1, 1, 0.1],
        [*20 * POOR, 0.5, 0.5, 0.3, 0.2, 1, 0.5],
        [*CLEAN, 2, 3, 2, 0.5, 0, 0.3],
        [*0 * CLEAN, 0.3, 2, 3, 3, 0, 3],
        [*0 * CLEAN, 0, 0, 0.3, 1, 0, 10],
    ]
)
EARLIEST, LATEST, CELLS_PER_RUN = -1, 2, 200
SMALLEST_RISE = 3.0
# The data cannot tell a match far off the curve from an isomer, so it is taken for an isomer.
MOST_STRAYS = 0.001
# Compounds may leave the curve together, but by no more than about this share of the run.
FURTHEST_BRANCH = 0.15


class Retention:
    """Both runs are scaled to about 0..1, and their difference is modelled along their mean.

    That treats the two studies alike, and lets the curve be as steep as it can be flat.
    """

    def __init__(self, a: Floats, b: Floats, traits: Floats) -> None:
        self.known = np.isfinite(a + b)
        (x, step_a, self.run_a), (y, step_b, self.run_b) = (_scale(rt[self.known]) for rt in (a, b))
        self._x, self._y, self._along = x, y, (x + y) / 2
        self._smallest = max(min(max(step_a, step_b) / 2, 0.005), 2e-4)
        self._traits = traits if self.known.all() else traits[:, self.known]
        self._by_chance = _density(x) * _density(y)
        self.trend: Trend | None = None

    def refit(self, coupling: Floats, restart: bool) -> Reading | None:
        weights = coupling[self.known] + 1e-9
        # A curve can thread a few clumps of co-eluting ions, even where the order is unrelated.
        if not restart and _rise(self._x, self._y, weights) < SMALLEST_RISE:
            return None
        if self.trend is None or restart:
            n_bins = int(np.clip(1.2 * np.sqrt(weights.sum()), 2, 64))
            on_path = on_monotone_path(self._x, self._y, weights, n_bins)
            self.trend = Trend(
                self._along,
                self._y - self._x,
                self._traits,
                weights * (on_path + 1e-9),
                most_knots=60,
                smallest_scale=self._smallest,
            )
        self.trend.refit(weights)
        residual, scale = self.trend.residual, self.trend.scale
        densities: list[np.ndarray] = [
            residual_densities(residual, scale),
            bell(residual.astype(np.float32), np.sqrt(GAPS**2 + scale**2, dtype=np.float32)),
            local_density(self._along, residual, scale, weights)
            * (abs(residual) < FURTHEST_BRANCH),
        ]
        ratios = np.vstack(densities, dtype=np.float32)
        ratios *= (_density(self._along, weights) / self._by_chance).astype(np.float32)
        return Reading(full_ratios(ratios, self.known), PSEUDO_COUNTS, most_unrelated=MOST_STRAYS)


def _rise(x: Floats, y: Floats, weights: Floats) -> float:
    """How clearly late goes with late: Fisher's z of the correlation, in standard deviations."""
    covariance = np.cov(x, y, aweights=weights, ddof=0)
    correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1] + 1e-300)
    return float(np.arctanh(0.9999 * correlation) * np.sqrt(max(weights.sum() - 3, 1)))


def _scale(times: Floats) -> tuple[Floats, float, float]:
    """The scaled times, the step that they were rounded to, and the length of the run."""
    start, end = np.quantile(times, [0.01, 0.99])
    run = end - start if end > start else np.ptp(times)
    scaled = np.clip((times - start) / run, EARLIEST, LATEST)
    return scaled, float(np.diff(np.unique(scaled)).min()), run


def _density(times: Floats, weights: Floats | None = None) -> Floats:
    """A kernel density estimate at each time, drawn toward a flat one where there are few."""
    cells = np.rint((times - EARLIEST) * CELLS_PER_RUN).astype(np.intp)
    counts = np.bincount(cells, weights, (LATEST - EARLIEST) * CELLS_PER_RUN + 1).astype(float)
    total = counts.sum()
    smooth = gaussian_filter1d(counts, 0.25 * max(total, 1) ** -0.3 * CELLS_PER_RUN)
    return (smooth[cells] * CELLS_PER_RUN + 2) / (total + 2)
