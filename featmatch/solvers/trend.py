"""A value that should lie on a smooth curve, with a smooth scale and heavy tails."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import eigh
from scipy.special import softmax

from featmatch.model.arrays import Floats, Indices
from featmatch.solvers.partial_matching import rank_among_equals
from featmatch.solvers.scores import FREEDOM, bell, weighted_quantile

# A penalised piecewise-linear curve whose flexibility the data choose.

STIFFNESSES = 10.0 ** np.arange(-3, 7.1, 0.25)


@dataclass(frozen=True)
class Curve:
    heights: Floats
    variances: Floats
    """The uncertainty of each knot's height."""
    covariances: Floats
    """The same between neighbouring knots."""


@dataclass(frozen=True)
class Positions:
    """Points placed between knots, ready for many fits."""

    knots: Floats
    left: Indices
    share: Floats

    @classmethod
    def place(cls, x: Floats, knots: Floats) -> "Positions":
        position = np.interp(x, knots, np.arange(len(knots)))
        left = np.minimum(position.astype(np.intp), len(knots) - 2)
        return cls(knots, left, position - left)

    def __getitem__(self, chosen: np.ndarray) -> "Positions":
        return Positions(self.knots, self.left[chosen], self.share[chosen])

    def interpolate(self, heights: Floats) -> Floats:
        return heights[self.left] + self.share * np.diff(heights)[self.left]

    def variance(self, curve: Curve) -> Floats:
        """The uncertainty of the curve at each point."""
        rest = 1 - self.share
        return (
            rest * rest * curve.variances[self.left]
            + 2 * rest * self.share * curve.covariances[self.left]
            + self.share * self.share * curve.variances[1:][self.left]
        )

    def spread(self, values: Floats) -> Floats:
        """Share each point's value between its two knots."""
        size = len(self.knots)
        right = np.bincount(self.left, values * self.share, size)
        totals = np.subtract(np.bincount(self.left, values, size), right, dtype=float)
        totals[1:] += right[:-1]
        return totals

    def fit(self, y: Floats, precision: Floats, *, order: int, ridge: float) -> Curve:
        """Smooth `y`, shrinking toward a constant (order 1) or a line (order 2).

        `precision` is each point's inverse variance, and `ridge` that of a vague prior around 0.
        The fits at all stiffnesses are averaged by their marginal likelihood. Taking the best would
        let a slight change in the data move the curve by a jump.
        """
        size = len(self.knots)
        between = np.bincount(self.left, precision * self.share * (1 - self.share), size - 1)
        data = np.diag(between, 1) + np.diag(between, -1)
        data += np.diag(self.spread(precision) - data.sum(axis=1) + ridge / size)
        rough = np.diff(np.eye(size), axis=0)
        if order == 2:
            rough = np.diff(rough / np.diff(self.knots)[:, None], axis=0)
        penalty = rough.T @ rough
        penalty *= np.trace(data) / max(np.trace(penalty), 1e-300)

        # In this basis both matrices are diagonal, so each stiffness costs one pass.
        seen, basis = eigh(data, data + penalty, check_finite=False)
        seen = np.clip(seen, 1e-14, 1)
        signal = basis.T @ self.spread(precision * y)
        totals = seen + STIFFNESSES[:, None] * (1 - seen)
        likelihood = (signal**2 / totals - np.log(totals)).sum(axis=1)
        chances = softmax((likelihood + (size - order) * np.log(STIFFNESSES)) / 2)
        scaled = basis * (chances @ (1 / totals))
        return Curve(
            scaled @ signal,
            (scaled * basis).sum(axis=1),
            (scaled[1:] * basis[:-1]).sum(axis=1),
        )


def blurred(values: Floats, width: float) -> Floats:
    """Convolve with a normal density this many cells wide, mirroring the values at the ends."""
    reach = int(4 * width + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width) ** 2)
    return np.convolve(np.pad(values, reach, "symmetric"), kernel / kernel.sum(), "valid")


def choose_knots(x: Floats, weights: Floats, count: int) -> Floats:
    """Knots over the whole range of `x`, closer together where the weight lies."""
    low, high = x.min(), x.max() + 1e-9
    grid = np.linspace(low, high, 513)
    mass = np.histogram(x, len(grid) - 1, (low, high), weights=weights)[0] / weights.sum()
    cumulative = np.concatenate([[0], np.cumsum(0.7 * mass + 0.3 / len(mass))])
    return np.interp(np.linspace(0, 1, count), cumulative, grid)


# A value that should lie on a smooth curve, with a smooth scale and heavy tails.

NEGLIGIBLE = 0.005
TRAIT_STIFFNESS = 50.0


class Trend:
    """value = f(position) + exp(g(position) + slopes . traits) * t, fitted to weighted points.

    f and g are penalised piecewise-linear curves, and t has Student's distribution. The `traits`
    (traits x points) let some points scatter more than others, as weak features do.
    """

    def __init__(
        self,
        position: Floats,
        value: Floats,
        traits: Floats,
        weights: Floats,
        *,
        most_knots: int,
        smallest_scale: float,
        groups: Indices | None = None,
    ) -> None:
        """Points of one group are rivals, of which at most one belongs to the trend."""
        alone = np.arange(len(value))
        self._groups = alone if groups is None else np.unique(groups, return_inverse=True)[1]
        count = weights.sum()
        knots = choose_knots(position, weights, int(np.clip(count / 4, 5, most_knots)))
        self.places = Positions.place(position, knots)
        self.scale_places = Positions.place(position, choose_knots(position, weights, 10))
        self._value, self._traits, self._smallest = value, traits, smallest_scale
        self._trait_slopes = np.zeros(len(traits))

        self.curve = self.places.fit(value, weights / value.var().clip(1e-12), order=2, ridge=0.01)
        self.residual = value - self.places.interpolate(self.curve.heights)
        scale = max(1.3 * weighted_quantile(np.abs(self.residual), weights, 0.5), smallest_scale)
        self.log_scales = np.full(len(self.scale_places.knots), np.log(scale))
        self.scale = np.full(len(value), scale)
        self._noise = self.scale

    def refit(self, weights: Floats) -> None:
        """Update `residual` and `scale`, each as if its own group had been left out of the fit."""
        used = np.flatnonzero(weights > NEGLIGIBLE)
        if len(used) < 3:
            return
        weight, noise, places = weights[used], self._noise[used], self.places[used]
        z_squared = (self.residual[used] / self.scale[used]) ** 2
        precision = weight * (FREEDOM + 1) / (FREEDOM + z_squared) / noise**2
        self.curve = places.fit(self._value[used], precision, order=2, ridge=0.01)

        doubt = self.places.variance(self.curve)
        self.residual = self._value - self.places.interpolate(self.curve.heights)
        # Rivals lie close together, so one that bent the curve would have bent it for all.
        groups, size, leverage = self._groups, len(self._groups), precision * doubt[used]
        unexplained = np.maximum(1 - np.bincount(groups[used], leverage, size), 0.05)[groups]
        pull = np.bincount(groups[used], leverage * self.residual[used], size)[groups]
        self.residual += pull / unexplained
        doubt /= unexplained

        self._refit_noise(used, weight, self.residual[used] ** 2 / (noise**2 + doubt[used]))
        self.scale = np.sqrt(self._noise**2 + doubt)

    def _refit_noise(self, used: Indices, weight: Floats, z_squared: Floats) -> None:
        """One step of Fisher scoring on the log scale."""
        information = 2 * FREEDOM / (FREEDOM + 3)
        step = ((FREEDOM + 1) * z_squared / (FREEDOM + z_squared) - 1) / information
        precision, traits = weight * information, self._traits[:, used]
        places = self.scale_places[used]
        centred = traits - (traits @ precision / precision.sum())[:, None]
        change = np.linalg.solve(
            (centred * precision) @ centred.T + TRAIT_STIFFNESS * np.eye(len(traits)),
            centred @ (precision * step) - TRAIT_STIFFNESS * self._trait_slopes,
        )
        self._trait_slopes += change
        target = places.interpolate(self.log_scales) + step - change @ traits
        mean = np.average(target, weights=precision)
        self.log_scales = mean + places.fit(target - mean, precision, order=1, ridge=0.01).heights
        self.log_scales = np.maximum(self.log_scales, np.log(self._smallest))
        log_noise = self.scale_places.interpolate(self.log_scales)
        self._noise = np.maximum(
            np.exp(log_noise + self._trait_slopes @ self._traits), self._smallest
        )


# Follow a smooth rising curve through a cloud of points, most of which lie off it.
#
# The curve's slope is a random walk, so a Kalman filter predicts each point from those before it.
# Of each group of rivals, a track takes one point or none. Taking a point multiplies its likelihood
# by
#
#     odds * Normal(y; predicted height, variance of the prediction + noise^2)
#
# A beam search keeps the likeliest tracks, separately for each noise and roughness.

NOISES = (0.002, 0.008, 0.03)
ROUGHNESSES = (0.003, 0.1, 3.0)
"""The variance that the slope gains from x = 0 to 1."""
START_HEIGHT_VARIANCE, START_SLOPE_VARIANCE = 0.3**2, 0.7**2
BEAM, FURTHEST_Z = 60, 4
SLOPE_STEP = 0.1
"""Tracks within this in slope, and one noise in height, have the same future. The best is kept."""


def likeliest_track(x: Floats, y: Floats, odds: Floats, groups: Indices) -> Indices:
    """The points on the curve. Both axes span about 0 to 1, and a group's points share their x."""
    noise, roughness = np.array(list(product(NOISES, ROUGHNESSES))).T
    order = np.lexsort((groups, x))
    at, model, score = x[order[0]], np.arange(len(noise)), np.zeros(len(noise))
    # For each track: the height, the slope, and their variances and covariance.
    state = np.outer([at, 1, START_HEIGHT_VARIANCE, 0, START_SLOPE_VARIANCE], np.ones(len(model)))
    history = []
    for points in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        state, at = _advanced(state, x[points[0]] - at, roughness[model]), x[points[0]]
        variance, surprise = state[2] + noise[model] ** 2, y[points, None] - state[0]
        choice, parent = np.nonzero(surprise**2 < FURTHEST_Z**2 * variance)
        variance, surprise = variance[parent], surprise[choice, parent]
        likelihood = bell(surprise, np.sqrt(variance))

        # Every track also goes on without a point.
        taken = np.append(points[choice], np.full(len(model), -1))
        score = np.append(score[parent] + np.log(odds[points[choice]] * likelihood), score)
        state = np.hstack([_updated(state[:, parent], surprise, variance), state])
        parent = np.append(parent, np.arange(len(model)))
        kept = _survivors(score, model[parent], state[0] / noise[model[parent]], state[1])
        state, score, model = state[:, kept], score[kept], model[parent[kept]]
        history.append((parent[kept], taken[kept]))

    track, found = score.argmax(), []
    for parent, taken in reversed(history):
        found.append(taken[track])
        track = parent[track]
    return np.array([point for point in found if point >= 0], dtype=np.intp)


def _survivors(score: Floats, model: Indices, height: Floats, slope: Floats) -> Indices:
    """The best rising tracks of each model that differ from each other."""
    cell = (np.rint(height) * 2**16 + np.rint(slope / SLOPE_STEP)) * 2**8 + model
    ranked = np.lexsort((-score, model))
    ranked = ranked[slope[ranked] >= 0]
    ranked = ranked[np.sort(np.unique(cell[ranked], return_index=True)[1])]
    return ranked[rank_among_equals(model[ranked]) < BEAM]


def _advanced(state: Floats, step: float, roughness: Floats) -> Floats:
    height, slope, hh, hs, ss = state
    return np.array(
        [
            height + step * slope,
            slope,
            hh + 2 * step * hs + step**2 * ss + roughness * step**3 / 3,
            hs + step * ss + roughness * step**2 / 2,
            ss + roughness * step,
        ]
    )


def _updated(state: Floats, surprise: Floats, variance: Floats) -> Floats:
    _, _, hh, hs, _ = state
    return state + np.array([hh * surprise, hs * surprise, -hh * hh, -hh * hs, -hs * hs]) / variance


# The rising path that passes most of a weighted cloud of points.


def on_monotone_path(x: Floats, y: Floats, weights: Floats, n_bins: int) -> np.ndarray:
    """Mark the points on the best rising path through a grid of their ranks.

    A cell is worth its weight beyond what independent x and y would put there, so neither a
    window nor a common unit is needed.
    """
    row, column = _rank_bins(x, weights, n_bins), _rank_bins(y, weights, n_bins)
    mass = np.bincount(row * n_bins + column, weights, n_bins**2).reshape(n_bins, n_bins)
    worth = mass - np.outer(mass.sum(axis=1), mass.sum(axis=0)) / mass.sum()

    # best[i, j] is the worth of the best path that ends in cell (i, j), moving up or right.
    along = np.cumsum(worth, axis=1)
    entering = np.zeros((n_bins, n_bins))
    best = np.zeros(n_bins)
    for i in range(n_bins):
        entering[i] = np.maximum.accumulate(best) - along[i] + worth[i]
        previous, best = best, along[i] + np.maximum.accumulate(entering[i])
        worth[i] = previous

    on_path = np.zeros((n_bins, n_bins), dtype=bool)
    end = int(np.argmax(best))
    for i in reversed(range(n_bins)):
        start = int(np.argmax(entering[i, : end + 1]))
        on_path[i, start : end + 1] = True
        end = int(np.argmax(worth[i, : start + 1]))
    return on_path[row, column]


def _rank_bins(values: Floats, weights: Floats, n_bins: int) -> Indices:
    shares = np.linspace(0, 1, n_bins + 1)[1:-1]
    return np.searchsorted(
        np.quantile(values, shares, weights=weights, method="inverted_cdf"), values
    )
