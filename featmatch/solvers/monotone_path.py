"""The rising path that passes most of a weighted cloud of points."""

import numpy as np

from featmatch.solvers.pairs import Floats, Indices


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
