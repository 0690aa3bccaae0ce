"""A value that should lie on a smooth curve, with a smooth scale and heavy tails."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import softmax

from featmatch.solvers.pairs import Floats, Indices
from featmatch.solvers.scores import FREEDOM, weighted_quantile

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
