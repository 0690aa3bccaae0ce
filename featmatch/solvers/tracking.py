"""Follow a smooth rising curve through a cloud of points, most of which lie off it.

The curve's slope is a random walk, so a Kalman filter predicts each point from those before it. Of
each group of rivals, a track takes one point or none. Taking a point multiplies its likelihood by

    odds * Normal(y; predicted height, variance of the prediction + noise^2)

A beam search keeps the likeliest tracks, separately for each noise and roughness.
"""

from itertools import product

import numpy as np

from featmatch.solvers.pairs import Floats, Indices, rank_among_equals
from featmatch.solvers.scores import bell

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
