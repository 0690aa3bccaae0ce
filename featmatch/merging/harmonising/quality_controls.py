"""Which QC injections can be trusted, and which batches' QCs are one pooled sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from featmatch.merging.harmonising.acquisition import (
    Acquisition,
    Flags,
    Floats,
    Places,
    fit_groups,
    rows_by_group,
)
from featmatch.model.columns import as_text
from featmatch.preprocessing.dilution import FEWEST_FEATURES, row_medians

FEWEST_QCS_PER_BATCH = 2
"""With fewer, none can be left out to judge the batch's offset."""

_FEWEST_QCS_FOR_VARIATION = 3
_FAILED_DEVIATIONS = 4.0
_FAILED_LOG_RATIO = np.log(1.5)
_FAILED_SCATTER = 2.5
"""Times the distance of a typical QC from the most similar of its neighbours in the run."""

_FEWEST_SAMPLES = 3
_LEAST_DETECTED = 0.8
_ONE_POOL_DIFFERS, _TWO_POOLS_DIFFER = 0.1, 0.2
"""As shares of the samples' variance. QCs and samples respond to a batch a little differently, so
even one pool seems to differ from itself by up to the first."""
_STANDARD_ERRORS = 2.0
_MOST_RT_SCATTER = 0.02
"""As a share of the run. If a tenth of two files' features differ by more, their methods differ."""
_MOST_POOLS_TRIED = 4
"""A batch is compared with the largest pools only, which keeps the work linear."""


def sound_qcs(run: Acquisition) -> Flags:
    """The QCs of the most injected pool, without the injections that failed."""
    sound = run.is_qc.copy()
    if not sound.any() or len(run.probe) == 0:
        return sound
    logs = run.probe_logs
    rows = np.flatnonzero(sound)
    rows = rows[np.lexsort((run.injection_order[rows], run.batch[rows]))]
    sound[rows] = _main_kind(logs[rows], _kinds(run, rows))
    for own in rows_by_group(run.batch, rows[sound[rows]]):
        sound[own] = ~_failed(logs[own])
    return sound


def _kinds(run: Acquisition, rows: Places) -> Places:
    """A number for each name without its digits: `PoolA_07` and `PoolA_08` are of one kind."""
    names = run.samples["sample"].iloc[rows].astype(str)
    return names.str.replace(r"[\W\d_]", "", regex=True).factorize(sort=True)[0]


def _main_kind(logs: Floats, kinds: Places) -> Flags:
    """Mark the commonest kind if the kinds take turns and are different materials; else all."""
    is_main = kinds == np.bincount(kinds).argmax()
    turns = np.diff(is_main)
    if is_main.sum() < 3 or turns.sum() < 3:
        return np.ones(len(kinds), dtype=bool)
    between, within = (
        row_medians(np.abs(steps).reshape(1, -1))[0]
        for steps in (np.diff(logs, axis=0)[turns], np.diff(logs[is_main], axis=0))
    )
    return is_main | (between <= 2 * within)


def _failed(logs: Floats) -> Flags:
    """Mark a batch's QCs that lost half their peaks, or differ in level or in composition."""
    distance = np.abs(np.nan_to_num(row_medians(logs - row_medians(logs.T))))
    deviation = np.median(distance) / ndtri(0.75)
    is_far = distance > max(_FAILED_DEVIATIONS * deviation, _FAILED_LOG_RATIO)
    detections = np.isfinite(logs).sum(axis=1)

    # Drift also changes the composition, but not from one QC to the next.
    nearest = np.full(len(logs), np.inf)
    for lag in (1, 2):
        steps = logs[lag:] - logs[:-lag]
        scatter = row_medians(np.abs(steps - row_medians(steps)[:, None]))
        nearest[lag:] = np.fmin(nearest[lag:], scatter)
        nearest[:-lag] = np.fmin(nearest[:-lag], scatter)
    is_unlike = nearest > _FAILED_SCATTER * np.median(nearest) + 1e-6
    is_unlike &= logs.shape[1] >= FEWEST_FEATURES
    return is_far | is_unlike | (detections <= np.median(detections) / 2)


def qc_variation(intensities: Floats, pool: Places) -> tuple[Floats, Floats]:
    """Each feature's coefficient of variation and standard deviation, within the QCs' pools."""
    group = pool if pool.any() else None  # One group is quicker.
    fit = fit_groups(intensities, group=group)
    relative = fit_groups(intensities / np.where(fit.count, fit.mean, 1)[pool], group=group)
    is_known = (fit.count - 1).clip(0).sum(axis=0) >= _FEWEST_QCS_FOR_VARIATION - 1
    cv, sd = np.sqrt(np.where(is_known, [relative.variance, fit.variance], np.nan))
    return cv, sd


@dataclass(frozen=True)
class _Batch:
    """What a batch's QCs and samples show of each feature, in logs; NaN if seldom detected."""

    declared: str | None
    """Its QCs' value in the column `qc_pool`."""
    qcs: Floats
    qc_error: Floats
    """The variance of `qcs` as an estimate."""
    samples: Floats
    """The log of the samples' mean intensity, which a pool of them would have."""
    sampling_error: Floats
    variance: Floats
    """Between the samples."""
    covariates: Floats
    rt: Floats | None


@dataclass(frozen=True)
class _Effects:
    """The covariates' effects, from differences within the batches."""

    slope: Floats
    """Features x terms."""
    covariance: Floats
    """Terms x terms: of a feature's slopes, over its variance."""


def qc_pools(
    logs: Floats,
    obs: pd.DataFrame,
    batch: Places,
    qcs: Flags,
    terms: Floats,
    rt: Floats | None = None,
) -> Places:
    """Number each batch's QC pool, from 0 for the pool in most batches; -1 with too few QCs.

    `logs` are injections x some features, and `terms` the real samples' uneven covariates. The
    batches of one table share a pool unless the data show otherwise. Separate files, for which `rt`
    is given as files x features, share one only if the data show that they do.
    """
    real = (obs["sample_type"] == "sample").to_numpy()
    n_batches = int(batch.max()) + 1
    of_qcs = fit_groups(logs[qcs], None, batch[qcs], n_batches)
    n_qcs, n_real = (np.bincount(batch[rows], minlength=n_batches) for rows in (qcs, real))
    within = fit_groups(logs[real], terms, batch[real], n_batches)
    relative = np.exp(logs[real] - within.mean[batch[real]])
    mean_ratio = fit_groups(relative, None, batch[real], n_batches).mean
    is_usable = (of_qcs.count >= _LEAST_DETECTED * n_qcs[:, None]) & (
        within.count >= np.maximum(_LEAST_DETECTED * n_real, _FEWEST_SAMPLES)[:, None]
    )
    is_usable &= within.variance > 1e-12
    covariates = fit_groups(terms, None, batch[real], n_batches).mean
    centred = terms - covariates[batch[real]]
    effects = _Effects(within.slope, np.linalg.pinv(centred.T @ centred))
    names = as_text(obs.reindex(columns=["qc_pool"])["qc_pool"])[qcs]
    declared = names.groupby(batch[qcs]).first().dropna()

    founders: list[_Batch] = []
    sizes: list[int] = []
    pool = np.full(n_batches, -1)
    for own in np.argsort(-n_qcs, kind="stable")[: np.sum(n_qcs >= FEWEST_QCS_PER_BATCH)]:
        profile = _Batch(
            declared.get(own),
            np.where(is_usable[own], of_qcs.mean[own], np.nan),
            of_qcs.variance / n_qcs[own],
            within.mean[own] + np.log(np.where(is_usable[own], mean_ratio[own], 1)),
            within.variance / max(n_real[own], 1),
            within.variance,
            covariates[own],
            None if rt is None else rt[own],
        )
        # Of pools of one size the latest come first, since a new pool replaces an old one.
        tried = np.argsort(sizes, kind="stable")[::-1][:_MOST_POOLS_TRIED]
        same = (k for k in tried if _is_one_pool(founders[k], profile, effects))
        pool[own] = next(same, len(founders))
        if pool[own] == len(founders):
            founders.append(profile)
            sizes.append(0)
        sizes[pool[own]] += 1
    rank = np.argsort(np.argsort(-np.array(sizes), kind="stable"))
    return np.append(rank, -1)[pool]


def _is_one_pool(a: _Batch, b: _Batch, effects: _Effects) -> bool:
    """Whether two batches' QCs are one material, from how each relates to its batch's samples.

    The QCs differ by `q = instrument + pools + noise`. Levelling by them leaves the samples
    differing by `s = populations - pools - noise`. Over the features, the terms are taken as
    independent, so the pools' difference has the variance `-cov(q, s) - var(noise)`.
    """
    if a.declared is not None and b.declared is not None:
        return a.declared == b.declared
    are_files = a.rt is not None
    usable = np.isfinite(a.qcs + b.qcs)
    if usable.sum() < FEWEST_FEATURES:
        return not are_files
    if a.rt is not None and b.rt is not None and not _is_one_method(a.rt, b.rt):
        return False
    # Pools differ most where samples do, and the instrument's effects matter least there.
    usable &= a.variance >= np.median(a.variance[usable])
    # Everything is in units of the samples' standard deviation.
    variance = a.variance[usable]
    between_qcs = (a.qcs - b.qcs)[usable]
    left = (a.samples - b.samples)[usable] - between_qcs
    q, s = (_clipped((x - np.median(x)) / np.sqrt(variance)) for x in (between_qcs, left))
    noise = np.minimum((a.qc_error + b.qc_error)[usable] / variance, 1)
    sampling = (a.sampling_error + b.sampling_error)[usable] / variance

    # A pool made from each batch's own samples follows them more closely than chance allows.
    if _bounds(s**2 - noise - sampling / 2)[1] < 0:
        return False
    # It also holds any difference that their covariates make, which one pool would leave in `s`.
    mix = a.covariates - b.covariates
    expected = effects.slope[usable] @ mix / np.sqrt(variance)
    expected = _clipped(expected - np.median(expected))
    signal = expected**2 - mix @ effects.covariance @ mix
    is_in_qcs = np.mean(q * expected) > signal.mean() / 2 > sampling.mean() / 2
    if is_in_qcs and _bounds(s * expected - signal / 2)[1] < 0:
        return False
    low, high = _bounds(-q * s - noise)
    return high < _TWO_POOLS_DIFFER if are_files else low < _ONE_POOL_DIFFERS


def _is_one_method(rt_a: Floats, rt_b: Floats) -> bool:
    """Whether the retention times agree but for a shift, or are unknown."""
    known = np.isfinite(rt_a + rt_b)
    if not known.any():
        return True
    shifts = (rt_a - rt_b)[known]
    scatter = np.quantile(np.abs(shifts - np.median(shifts)), 0.9)
    return bool(scatter <= _MOST_RT_SCATTER * np.ptp(rt_a[known]))


def _clipped(values: Floats) -> Floats:
    """Within three standard deviations of 0, so that a few wrong matches decide nothing."""
    for _ in range(3):
        reach = 3 * np.sqrt(np.mean(values**2))
        values = values.clip(-reach, reach)
    return values


def _bounds(values: Floats) -> tuple[float, float]:
    """A confidence interval for the mean."""
    margin = _STANDARD_ERRORS * values.std() / np.sqrt(len(values))
    return float(values.mean() - margin), float(values.mean() + margin)
