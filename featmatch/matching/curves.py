"""The m/z calibration and RT drift of a finished matching, in the user's units."""

from dataclasses import dataclass

import numpy as np

from featmatch.matching.route import Coupling
from featmatch.matching.side import Side
from featmatch.model.arrays import Floats
from featmatch.model.pair import LIKELY, MzCalibration, Numbers, RtDrift
from featmatch.solvers.trend import Trend

FEWEST_PAIRS = 3


@dataclass(frozen=True)
class Line:
    x: Floats
    y: Floats
    scale: Floats

    def rounded(self) -> tuple[Numbers, ...]:
        return tuple(tuple(values.round(6).tolist()) for values in (self.x, self.y, self.scale))


@dataclass(frozen=True)
class Curves:
    mz_shift: float
    calibration: Line | None
    drift: Line | None

    def mz_residual_ppm(self, mz_a: Floats, mz_b: Floats) -> Floats:
        error = _ppm(mz_a + self.mz_shift, mz_b)
        if self.calibration is None:
            return error
        return error - np.interp(mz_a, self.calibration.x, self.calibration.y)

    def rt_residual(self, rt_a: Floats, rt_b: Floats) -> Floats:
        if self.drift is None:
            return np.full(len(rt_a), np.nan)
        return rt_b - np.interp(rt_a, self.drift.x, self.drift.y)

    @property
    def mz_calibration(self) -> MzCalibration | None:
        return MzCalibration(*self.calibration.rounded()) if self.calibration else None

    @property
    def rt_drift(self) -> RtDrift | None:
        return RtDrift(*self.drift.rounded()) if self.drift else None


def fit_curves(a: Side, b: Side, coupling: Coupling, mz_shift: float) -> list[Curves]:
    """The curves through the likely pairs, for each of the coupling's pairs of LC methods."""
    curves = []
    for methods in coupling.methods:
        likely = (coupling.confidence > LIKELY) & methods.holds(coupling.pairs)
        rows, columns = coupling.pairs.rows[likely], coupling.pairs.columns[likely]
        times = (a.column("rt")[rows], b.column("rt")[columns]) if methods.has_drift else None
        masses = a.mass[rows], b.mass[columns]
        curves.append(curves_through(masses, times, coupling.confidence[likely], mz_shift))
    return curves


def curves_through(
    masses: tuple[Floats, Floats],
    times: tuple[Floats, Floats] | None,
    weights: Floats,
    mz_shift: float,
) -> Curves:
    """The curves from the first to the second values of some likely pairs."""
    mz_a, mz_b = masses
    calibration = _fit_line(mz_a, _ppm(mz_a + mz_shift, mz_b), weights, most_knots=16)
    drift = _fit_line(*times, weights, most_knots=80) if times else None
    if drift:
        # Midway between the lowest rising curve above the fit and the highest one below it.
        above, below = np.maximum.accumulate(drift.y), np.minimum.accumulate(drift.y[::-1])[::-1]
        drift = Line(drift.x, (above + below) / 2, drift.scale)
    return Curves(mz_shift, calibration, drift)


def _ppm(expected: Floats, found: Floats) -> Floats:
    return (found / expected - 1) * 1e6


def _fit_line(x: Floats, y: Floats, weights: Floats, most_knots: int) -> Line | None:
    known = np.isfinite(x + y)
    x, y, weights = x[known], y[known], weights[known]
    if len(x) < FEWEST_PAIRS or np.ptp(x) == 0:
        return None
    # The trend's vague prior is meant for values of about unit size around zero.
    centre, unit = np.median(y), y.std() + 1e-9
    no_traits = np.empty((0, len(x)))
    trend = Trend(
        x, (y - centre) / unit, no_traits, weights, most_knots=most_knots, smallest_scale=1e-4
    )
    for _ in range(4):
        trend.refit(weights)
    knots = trend.places.knots
    scale = np.exp(np.interp(knots, trend.scale_places.knots, trend.log_scales))
    return Line(knots, centre + unit * trend.curve.heights, unit * scale)
