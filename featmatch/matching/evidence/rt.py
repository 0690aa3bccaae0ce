"""Evidence from retention time: the residual around a drift curve, in any unit."""

import numpy as np

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.isomer_gaps import IsomerGaps
from featmatch.matching.evidence.likelihoods import (
    MATCHES,
    Context,
    Drift,
    Likelihoods,
    Term,
    full_ratios,
)
from featmatch.matching.evidence.residuals import residual_densities
from featmatch.solvers.pairs import Floats, Indices
from featmatch.solvers.scores import varies
from featmatch.solvers.tracking import likeliest_track, on_monotone_path
from featmatch.solvers.trend import Trend, blurred

EARLIEST, LATEST, CELLS_PER_RUN = -1, 2, 200
# Tracking takes a step for each feature. With more, a grid is fine enough to find the curve.
MOST_TRACKED, LEAST_WEIGHT = 200, 1e-4
_MATCH_BLEND = priors.MATCH_COUNTS @ priors.RT_COUNTS[MATCHES, :-1]


def terms(candidates: Candidates) -> list[Term]:
    return [Retention(candidates)] if varies(*candidates.column("rt")) else []


class Retention(Term):
    """Both runs are scaled to about 0..1, and their difference is modelled along their mean.

    That treats the two studies alike, and lets the curve be as steep as it can be flat. With
    scaled times x and y, u = (x + y) / 2 and the residual r = y - x - curve(u), a shape of density
    f has the ratio f(r) p(u) / (p(x) p(y)), where each p is a density of times.
    """

    def __init__(self, candidates: Candidates) -> None:
        a, b = candidates.column("rt")
        self._known = known = np.isfinite(a + b)
        self._times = [
            _scaled(side.column("rt"), listed[known])
            for side, listed in ((candidates.a, a), (candidates.b, b))
        ]
        pairs = candidates.pairs[known]
        self._x, self._y = x, y = self._times[0][pairs.rows], self._times[1][pairs.columns]
        self._rivals = candidates.rivalry.rows[known]
        self._along = (x + y) / 2
        rounding = max(np.diff(np.unique(times)).min() for times in (x, y))
        self._smallest = float(np.clip(rounding / 2, 2e-4, 0.005))
        self._traits = candidates.noise_traits[:, known]
        self._by_chance = _density(x) * _density(y)
        self._gaps = IsomerGaps(candidates, self._times)
        self._trend: Trend | None = None
        self._on_curve = np.ones(len(x))

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        weights = context.weights[self._known] + 1e-9
        if not restart and _rise(self._x, self._y, weights) < priors.SMALLEST_RT_RISE:
            return None
        if self._trend is None or restart:
            self._trend = self._first_trend(weights)
        else:
            self._trend.refit(weights * self._on_curve + 1e-9)
        residual, scale = self._trend.residual, self._trend.scale
        bells = residual_densities(residual, scale)
        ratios = np.vstack([bells, self._gaps.densities(residual, scale)])
        # A match that lies off the curve as an isomer would says nothing of the scatter around it.
        # Counted in, it would widen the band, let in more isomers, and so on.
        self._on_curve = _MATCH_BLEND[: len(bells)] @ bells / (_MATCH_BLEND @ ratios + 1e-30)
        ratios *= (_density(self._along, weights) / self._by_chance).astype(np.float32)
        return Likelihoods(
            full_ratios(ratios, self._known),
            priors.RT_COUNTS,
            most_unrelated=priors.MOST_RT_STRAYS,
        )

    def _first_trend(self, weights: Floats) -> Trend:
        """Start from the likeliest track, or where that costs too much, from a path on a grid."""
        is_listed = weights > LEAST_WEIGHT * weights.max()
        if len(np.unique(self._rivals[is_listed])) <= MOST_TRACKED:
            start = weights = self._on_track(weights, np.flatnonzero(is_listed)) + 1e-9
        else:
            n_bins = int(np.clip(1.2 * np.sqrt(weights.sum()), 8, 64))
            start = weights * (on_monotone_path(self._x, self._y, weights, n_bins) + 1e-9)
        trend = Trend(
            self._along,
            self._y - self._x,
            self._traits,
            start,
            most_knots=60,
            smallest_scale=self._smallest,
            groups=self._rivals,
        )
        trend.refit(weights)
        return trend

    def _on_track(self, weights: Floats, listed: Indices) -> Floats:
        """The weights are flattened, since a standard's partner is often not the strongest."""
        x, y, rivals = self._x[listed], self._y[listed], self._rivals[listed]
        shares = np.sqrt(weights[listed])
        shares /= np.bincount(rivals, shares)[rivals]
        track = likeliest_track(x, y, shares / _density(self._y)[listed], rivals)
        on_track = np.zeros(len(weights))
        on_track[listed[track]] = 1
        return on_track if len(track) > 2 else weights

    def drift(self) -> Drift | None:
        if self._trend is None:
            return None
        residual, scale = np.full((2, len(self._known)), np.nan)
        residual[self._known], scale[self._known] = self._trend.residual, self._trend.scale
        return Drift(self._times[0], self._times[1], residual, scale, self._gaps.twin_share)


def _rise(x: Floats, y: Floats, weights: Floats) -> float:
    """How clearly late goes with late: Fisher's z of the correlation, in standard errors."""
    covariance = np.cov(x, y, aweights=weights, ddof=0)
    correlation = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1] + 1e-300)
    return float(np.arctanh(0.9999 * correlation) * np.sqrt(max(weights.sum() - 1, 1)))


def _scaled(times: Floats, listed: Floats) -> Floats:
    """The times as shares of the run that the `listed` ones span."""
    start, end = np.quantile(listed, [0.01, 0.99])
    return np.clip((times - start) / (end - start or np.ptp(listed)), EARLIEST, LATEST)


def _density(times: Floats, weights: Floats | None = None) -> Floats:
    """A kernel density estimate at each time, drawn toward a flat one where there are few."""
    cells = np.rint((times - EARLIEST) * CELLS_PER_RUN).astype(np.intp)
    counts = np.bincount(cells, weights, (LATEST - EARLIEST) * CELLS_PER_RUN + 1).astype(float)
    total = counts.sum()
    smooth = blurred(counts, 0.25 * max(total, 1) ** -0.3 * CELLS_PER_RUN)
    return (smooth[cells] * CELLS_PER_RUN + 2) / (total + 2)
