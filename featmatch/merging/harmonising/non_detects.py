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
    ways = _log_choose(np.count_nonzero(size), is_empty.sum(axis=0))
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
    fit = fit_groups(logs)
    # Features x injections from here on. A limit sorts just before a value that equals it.
    keys = np.where(np.isnan(logs), limits - 1e-9, logs).T.copy()
    order = np.argsort(keys, axis=1) + np.arange(0, keys.size, len(logs))[:, None]
    is_detected = np.isfinite(logs).T.ravel()[order]
    values = keys.ravel()[order]

    share = is_detected / np.arange(1, len(logs) + 1)
    below = np.cumprod((1 - share)[:, ::-1], axis=1)[:, ::-1]
    mass = np.column_stack([below[:, 1:], np.ones(len(below))]) * share
    n, tail = np.isfinite(keys).sum(axis=1), below[:, 0]
    spread = np.sqrt(fit.variance)
    spread[spread <= 1e-9 * np.abs(fit.mean[0])] = 1
    lowest = non_detect_value(np.fmin.reduce(logs, axis=0), spread, n * (1 - tail), n)
    total = np.cumsum(mass * values, axis=1) + (tail * lowest)[:, None]
    expected = total / np.maximum(below, 1e-300)
    keys.ravel()[order] = np.where(is_detected, values, expected)
    return keys.T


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
