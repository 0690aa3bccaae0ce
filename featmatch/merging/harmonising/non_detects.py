"""What an empty cell says: that the value lay below a limit, or that its batch never looked."""

import numpy as np
from scipy.special import gammaln, ndtri

from featmatch.merging.harmonising.acquisition import Flags, Floats, Places, fit_groups, membership

_ABSENCE_P_VALUE = 0.01
_FEWEST_FOR_OWN_LIMIT = 10
"""A batch's lowest value lies near its detection limit only if it has this many."""


def measured_batches(detected: Flags, batch: Places, n_batches: int) -> Flags:
    """Batches x features, false where a batch lacks a feature that the others show too often.

    Peaks are often picked batch by batch, so a whole batch can miss one that its samples hold. A
    rare compound is also absent from some batches by chance. With `k` detections in `N` injections,
    the chance that some `e` of `B` batches, with `m` injections, have none is at most
    `C(B, e) C(N - m, k) / C(N, k)`.
    """
    size = np.bincount(batch, minlength=n_batches)
    count = membership(batch, n_batches) @ detected.astype(float)
    is_empty = (count == 0) & (size[:, None] > 0)
    n, k = len(batch), count.sum(axis=0)
    ways = _log_choose(int(np.count_nonzero(size)), is_empty.sum(axis=0))
    chance = ways + _log_choose(n - size @ is_empty, k) - _log_choose(n, k)
    return ~(is_empty & (chance < np.log(_ABSENCE_P_VALUE)))


def _log_choose(n: Floats | int, k: Floats) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def detection_limits(logs: Floats, batch: Places) -> Floats:
    """For each cell of the logs as read, the lowest value of its batch, or else of all batches."""
    lowest = np.fmin.reduce(logs, axis=0)
    batch = np.unique(batch, return_inverse=True)[1]
    if not batch.any():
        return np.broadcast_to(lowest, logs.shape)
    order = np.argsort(batch, kind="stable")
    starts = np.flatnonzero(np.diff(batch[order], prepend=-1))
    count = membership(batch) @ np.isfinite(logs).astype(float)
    own = np.fmin.reduceat(logs[order], starts)
    return np.where(count >= _FEWEST_FOR_OWN_LIMIT, own, lowest)[batch]


def fill_non_detects(logs: Floats, limits: Floats) -> Floats:
    """Give each non-detect its expected value below its own limit, unless that limit is NaN.

    After corrections the limits differ: a dilute sample can lack a compound at a level that others
    show. One low value for all would make dilute samples seem to have less. So each feature's
    distribution is estimated as by Kaplan and Meier, from the top down: the detected value of rank
    `r` takes `1 / r` of the probability that is left. What remains below all detected values
    stands at `non_detect_value`.

    >>> logs = np.array([[1.0], [2], [6], [np.nan]])
    >>> fill_non_detects(logs, limits=np.full((4, 1), 3.0))[-1]
    array([1.5])
    """
    is_gap = np.isnan(logs)
    row, feature = _cells(is_gap)
    filled = logs.copy()
    filled[row, feature] = bounds = limits[row, feature] - 1e-9  # Before a value that equals it.
    n = len(logs) - np.bincount(feature[np.isnan(bounds)], minlength=logs.shape[1])
    fit, lowest = fit_groups(logs), np.fmin.reduce(logs, axis=0)
    # Only the cells up to a feature's highest limit matter. They are sorted, feature by feature.
    highest = np.full(len(lowest), -np.inf)
    np.fmax.at(highest, feature, bounds)
    row, feature = _cells(filled <= highest)
    if len(row) == 0:
        return filled
    height = filled[row, feature] - lowest[feature]
    order = np.argsort(height + feature * (np.ptp(height) + 1))
    row, feature, height = row[order], feature[order], height[order]
    size = np.bincount(feature, minlength=len(lowest))
    first = (np.cumsum(size) - size)[feature]
    rank = np.arange(len(row)) - first + 1
    share = ~is_gap[row, feature] / rank

    steps = np.cumsum(np.log1p(-share * (rank > 1)))
    below = size[feature] / n[feature] * np.exp(steps[first + size[feature] - 1] - steps)
    tail = np.bincount(feature, below * (1 - share) * (rank == 1), len(lowest))
    spread = np.sqrt(fit.variance)
    spread[spread <= 1e-9 * np.abs(fit.mean[0])] = 1
    in_tail = tail * non_detect_value(np.zeros(len(n)), spread, n * (1.0 - tail), n)
    total = np.cumsum(np.append(0, below * share * height))
    expected = lowest[feature] + (total[1:] - total[first] + in_tail[feature]) / below
    filled[row[share == 0], feature[share == 0]] = expected[share == 0]
    return filled


def _cells(flags: Flags) -> tuple[Places, Places]:
    """As `numpy.nonzero`, which is several times slower in two dimensions."""
    return np.divmod(np.flatnonzero(flags), flags.shape[1])


def non_detect_value(
    lowest: Floats, spread: Floats, n_detected: Floats, n_samples: Places | int
) -> Floats:
    """The mean of a normal distribution below its detection limit.

    The limit is taken to be the `lowest` detected log. With a share `p` of the samples under it,
    it lies at `z = ndtri(p)`. With `f` the normal density at `z` and `h = f / (1 - p)`, the
    detected logs have the standard deviation `spread = sigma * sqrt(1 + z h - h^2)`, and the
    others lie on average `sigma * (f / p + z)` below the limit.

    >>> non_detect_value(np.zeros(1), np.array([0.603]), np.array([500]), 1000).round(2)
    array([-0.8])
    """
    # Half a sample on each side keeps z finite where all, or none, were detected.
    share = (n_samples - n_detected + 0.5) / (n_samples + 1)
    z = ndtri(share)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    hazard = density / (1 - share)
    sigma = spread / np.sqrt(1 + z * hazard - hazard**2)
    return lowest - sigma * (density / share + z)
