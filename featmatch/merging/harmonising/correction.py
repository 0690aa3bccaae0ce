"""One acquisition's logs without signal drift, dilution and batch offsets; and its non-detects."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln, ndtr, ndtri

from featmatch.merging.harmonising.acquisition import Acquisition, fit_groups, membership
from featmatch.merging.harmonising.batches import Levelling, plan_batches
from featmatch.merging.harmonising.quality_controls import Drift, learn_drift, sound_qcs
from featmatch.merging.harmonising.record import Corrections, StepRecord
from featmatch.model.arrays import Flags, Floats, Indices
from featmatch.preprocessing.profiles import log_dilution

_FEWEST_FEATURES = 10
_MOST_ROUNDS, _CONVERGED = 12, 0.01
_SHARE_UNCLIPPED = 0.75
"""About so many residuals lie within one standard deviation, and follow a change of dilution."""
_CLEAR_OF_THE_LIMIT = 1.5
"""In standard deviations. So far above its limit, a feature is expected to be detected."""
_LEAST_SHARE = 0.03
"""Dilution is left alone if it is less than this share of a typical feature's variance.

Removing it would gain nothing, and so slight a common factor may well be biology.
"""

_NEWTON_STEPS = 3
_ABSENCE_P_VALUE = 0.01
_FEWEST_FOR_OWN_LIMIT = 10
"""A batch's lowest value lies near its detection limit only if it has this many."""


@dataclass(frozen=True)
class CorrectedBlock:
    """Some features of an acquisition. The arrays are injections x features."""

    run: Acquisition
    features: slice
    logs: Floats
    """Corrected; NaN where not detected."""
    offsets: Floats
    """What was subtracted from the logs as read."""
    dilution: Floats | None

    @cached_property
    def measured(self) -> Flags:
        """False where the injection's whole batch did not measure the feature."""
        run = self.run
        if not run.batch.any():
            return np.ones(self.logs.shape, dtype=bool)
        telling, n_batches = run.real | run.is_qc, int(run.batch.max()) + 1
        detected = np.isfinite(self.logs)
        by_batch = measured_batches(detected[telling], run.batch[telling], n_batches)
        return by_batch[run.batch] | detected

    def filled(self, rows: Indices | slice) -> Floats:
        """These injections' logs, with non-detects filled from them alone; NaN where not measured.

        A feature that none of them shows stays NaN too.
        """
        logs = self.logs[rows]
        if not np.isnan(logs).any():
            return logs.copy()
        offsets = self.offsets[rows]
        limits = detection_limits(logs + offsets, self.run.batch[rows]) - offsets
        if self.run.batch.any():
            np.copyto(limits, np.nan, where=~self.measured[rows])
        return fill_non_detects(logs, limits)


class Corrector:
    """Learns what needs all features at once, and then corrects them block by block.

    `design` has the terms of the column `protect` for each injection, NaN where it is unknown.

    Attributes
    ----------
    dilution
        The log factor that is subtracted from each injection, or None if none is.
    levellings
        What levels the batches, and then the plates.
    qc_pool
        For each sound QC, its pool: 0 for that of most batches. -1 for all other injections.
    """

    def __init__(
        self, run: Acquisition, steps: Collection[str], protect: str | None, design: Floats
    ) -> None:
        self._run = run
        self._drift: Drift | None = None
        self.dilution: Floats | None = None
        self.levellings: list[Levelling] = []
        self._records: list[StepRecord] = []
        self._levelled = np.zeros(len(run.columns), dtype=bool)
        # This also reads the batches from the metadata, before threads ask for them.
        qcs, pool = sound_qcs(run), np.zeros_like(run.batch)
        if "drift" in steps:
            self._drift, record = learn_drift(run, qcs)
            self._records.append(record)
        if "dilution" in steps and run.study.remove_dilution:
            self.dilution, record = learn_dilution(run, self._by_injection(run.probe), design)
            self._records.append(record)
        if "batch" in steps:
            probe = run.probe_logs - self._by_injection(run.probe)
            self.levellings, pool, record = plan_batches(run, probe, qcs, protect)
            self._records.append(record)
        self.qc_pool = np.where(qcs, pool, -1)

    def corrected(self, features: slice) -> CorrectedBlock:
        logs = self._run.logs(features)
        offsets = self._by_injection(features)
        logs -= offsets
        for levelling in self.levellings:
            by_batch, _ = levelling.offsets(logs)
            self._levelled[features] |= by_batch.any(axis=0)
            logs -= by_batch
            offsets = offsets + by_batch
        return CorrectedBlock(self._run, features, logs, offsets, self.dilution)

    @property
    def record(self) -> Corrections:
        """What was done, once all blocks have been taken."""
        steps = tuple(
            replace(done, n_features=int(self._levelled.sum())) if done.step == "batch" else done
            for done in self._records
        )
        run, study = self._run, self._run.study
        return Corrections(
            study=str(study.name),
            method=run.method,
            scale=study.scale,
            zeros=study.zeros,
            n_features=len(run.columns),
            n_qcs=int(np.sum(self.qc_pool >= 0)),
            qcs_set_aside=tuple(map(str, run.samples["sample"][run.is_qc & (self.qc_pool < 0)])),
            steps=steps,
        )

    def _by_injection(self, features: slice | Indices) -> Floats:
        """The signal drift and the dilution in these features, as far as they have been learnt."""
        dilution = 0.0 if self.dilution is None else self.dilution[:, None]
        if self._drift is None:
            return np.broadcast_to(
                dilution, (len(self._run.rows), len(self._run.columns[features]))
            )
        return self._drift.offsets(features) + dilution


def learn_dilution(
    run: Acquisition, drift: Floats, design: Floats
) -> tuple[Floats | None, StepRecord]:
    """The `d` of `logs[i, j] = mean[j] + d[i] + spread[j] * noise`, over the probe features `j`.

    It starts as each injection's median ratio to the mean sample (probabilistic quotients), and is
    refined as Huber's M-estimate. Features that vary little between samples count most, since they
    bring the least biology into it. Non-detects count as low values, or a dilute sample would be
    judged by its highest alone. Blanks and standards are not diluted samples, and get 0.

    `drift` is to be subtracted from the probe first. `design` is an outcome whose effects must not
    be taken for dilution.
    """
    if run.study.scale == "standardised":
        return _skipped("the values are standardised already")
    if len(run.probe) < _FEWEST_FEATURES or run.real.sum() < 3:
        return _skipped("there are too few samples or well-detected features")
    rows = np.flatnonzero(run.real | run.is_qc)
    real, design, logs = run.real[rows], design[rows], (run.probe_logs - drift)[rows]
    mean_sample = np.nanmean(logs[real], axis=0)
    ratios, dilution = logs - mean_sample, log_dilution(logs, mean_sample)
    spread = np.sqrt(np.nanmean((ratios - dilution[:, None])[real] ** 2, axis=0))
    # No handful of features may decide alone.
    spread = np.maximum(spread, max(np.quantile(spread, 0.25), 1e-9))
    limits = detection_limits(run.probe_logs[rows], run.batch[rows]) - drift[rows] - mean_sample
    # Without its non-detects, or with them at their limits, a sample can only seem less dilute.
    at_limits = np.where(np.isnan(ratios), limits, ratios)
    dilution = np.minimum(dilution, log_dilution(at_limits, np.zeros(1)))

    known = real & np.isfinite(design).all(axis=1)
    precision = spread**-2
    for _ in range(_MOST_ROUNDS):
        residuals = ratios - dilution[:, None]
        if design.shape[1] and known.any():
            precision = spread**-2 * _least_affected(residuals[known], design[known])
        pull = _clipped_and_filled(residuals, limits - dilution[:, None], spread)
        pull -= pull[real].mean(axis=0)
        step = pull @ precision / (_SHARE_UNCLIPPED * precision.sum())
        dilution += step
        if np.sqrt(np.mean(step**2)) < _CONVERGED * np.median(spread):
            break
    # The estimate's own error has variance 1 / sum(precision). Below twice that, it would add
    # more noise than it removes.
    least = max(2 / precision.sum(), _LEAST_SHARE * np.median(spread) ** 2)
    if np.var(dilution[real], ddof=1) <= least:
        return _skipped("the samples hardly differ in overall level")
    basis = "each sample's ratios to the mean sample (robustly weighted probabilistic quotients)"
    factors = np.zeros(len(run.rows))
    factors[rows] = dilution
    return factors, StepRecord("dilution", len(run.columns), basis)


def _clipped_and_filled(residuals: Floats, limits: Floats, spread: Floats) -> Floats:
    """The residuals within one `spread`, with each gap at its expected value.

    An injection with gaps in features that should lie well above their limits has lost peaks at
    random. Its gaps then count for less, as they say nothing about its dilution.
    """
    pull, is_gap = residuals.clip(-spread, spread), np.isnan(residuals)
    is_clear = limits < -_CLEAR_OF_THE_LIMIT * spread
    lost = np.sum(is_gap & is_clear, axis=1) / (is_clear.sum(axis=1) + _FEWEST_FEATURES)
    row, feature = np.nonzero(is_gap)
    z = limits[row, feature] / spread[feature]
    # Below a limit that is itself under the clip, the clipped value is known.
    near = np.unique(feature[z > -1])
    reach = spread[near]
    pull[:, near] = fill_non_detects(pull[:, near], limits[:, near].clip(-reach, reach))
    too_low = ndtr(z)
    is_low = too_low / np.maximum(too_low + lost[row] * (1 - too_low), 1e-12)
    pull[row, feature] = is_low * np.fmax(pull[row, feature], -spread[feature])
    return pull


def _least_affected(residuals: Floats, design: Floats) -> Floats:
    """Mark the two thirds of the features that follow the outcome least.

    Where many features move one way with the outcome, they drag the estimate along, and all the
    others seem to move the other way. Leaving them out closes in on the unchanged ones.
    """
    fit = fit_groups(residuals, design)
    explained = (fit.slope * fit.score).sum(axis=1) / np.maximum(fit.squares, 1e-300)
    return (explained <= np.quantile(explained, 2 / 3)).astype(float)


def _skipped(reason: str) -> tuple[None, StepRecord]:
    return None, StepRecord("dilution", skipped=reason)


def measured_batches(detected: Flags, batch: Indices, n_batches: int) -> Flags:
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


def detection_limits(logs: Floats, batch: Indices) -> Floats:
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
    fit = fit_groups(logs)
    lowest = fit.lowest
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


def raise_lost_peaks(filled: Floats, logs: Floats, dilution: Floats, of_group: Floats) -> None:
    """Raise the non-detects in `filled` where they make a dilute group seem to have less.

    Detection fades gradually, so dilute samples also lose peaks above the lowest one seen. These
    are moved towards the feature's mean until it no longer follows `of_group`, the centred mean
    `dilution` of each sample's group. A shift of `d` in the logs loses at most `d` times their
    highest density. No more are raised, so a compound that the group truly lacks stays low.
    """
    trend = of_group @ np.nan_to_num(filled - fit_groups(filled).mean)
    is_gap, detected = np.isnan(logs) & ~np.isnan(filled), fit_groups(logs)
    room = np.where(is_gap & (detected.count > 0), detected.mean - filled, 0).clip(0)
    # By the sample's own dilution, since a value that depended on its group would give that away.
    shift = (dilution.mean() + of_group.max() - dilution).clip(0)
    most = shift.sum() / np.maximum(np.sqrt(2 * np.pi * detected.variance) * (shift @ is_gap), 1e-9)
    rate, share = np.zeros(len(trend)), np.zeros(filled.shape)
    for _ in range(_NEWTON_STEPS):
        left = (trend + of_group @ (room * share)).clip(0)
        slope = -(of_group * shift) @ (room * (share < 1))
        rate = np.minimum(rate + left / np.where(slope > 0, slope, np.inf), most)
        share = np.outer(shift, rate).clip(max=1)
    filled += room * share


def _cells(flags: Flags) -> tuple[Indices, Indices]:
    """As `numpy.nonzero`, which is several times slower in two dimensions."""
    return np.divmod(np.flatnonzero(flags), flags.shape[1])


def non_detect_value(
    lowest: Floats, spread: Floats, n_detected: Floats, n_samples: Indices | int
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
