"""Which QC injections can be trusted, and which batches' QCs are one pooled sample."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import ndtri

from featmatch.merging.harmonising.acquisition import Acquisition, fit_groups, rows_by_group
from featmatch.merging.harmonising.record import StepRecord
from featmatch.model.arrays import Flags, Floats, Indices
from featmatch.model.columns import as_text
from featmatch.preprocessing.profiles import FEWEST_FEATURES, row_medians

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


def _kinds(run: Acquisition, rows: Indices) -> Indices:
    """A number for each name without its digits: `PoolA_07` and `PoolA_08` are of one kind."""
    names = run.samples["sample"].iloc[rows].astype(str)
    return names.str.replace(r"[\W\d_]", "", regex=True).factorize(sort=True)[0]


def _main_kind(logs: Floats, kinds: Indices) -> Flags:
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


def qc_variation(intensities: Floats, pool: Indices) -> tuple[Floats, Floats]:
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
    batch: Indices,
    qcs: Flags,
    terms: Floats,
    rt: Floats | None = None,
) -> Indices:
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


# Signal drift of each feature's response along the run, learnt from the pooled QCs.

FEWEST_QCS = 5
LEFT_OUT_GAIN = 0.95
"""A correction must bring the left-out QCs' squared error under this share of what it was."""

_ROUGHNESS = (0.1, 1.0, 10.0)
"""Tried for each feature: the variance of the drift from one QC to the next, over the noise's."""
_WIDEST_GAP = 1 / 3
"""QCs are spread through a run if no stretch without one holds more of its injections."""


@dataclass(frozen=True)
class Drift:
    """Curves that run straight from one QC to the next, and level beyond the outermost."""

    qcs: Indices
    curves: Floats
    """QCs x features, about each batch's mean; 0 for the features that are left alone."""
    left_out: Floats
    """The same, each from the other QCs alone. With its own value, a QC would look too good."""
    interpolation: csr_array
    """Injections x QCs."""

    def offsets(self, features: slice | Indices) -> Floats:
        offsets = self.interpolation @ self.curves[:, features]
        offsets[self.qcs] = self.left_out[:, features]
        return offsets


def learn_drift(run: Acquisition, sound_qcs: Flags) -> tuple[Drift | None, StepRecord]:
    """Fit each batch that has enough QCs, for the features whose left-out QCs get better."""
    if not run.is_qc.any():
        return _skipped("there are no pooled QCs")
    is_declared = len(np.unique(run.injection_order[sound_qcs])) > 1
    order = run.injection_order if is_declared else np.arange(len(run.rows), dtype=float)
    in_order = np.argsort(order, kind="stable")[: np.isfinite(order).sum()]
    batches = rows_by_group(run.batch, in_order)
    batches = [rows for rows in batches if sound_qcs[rows].sum() >= FEWEST_QCS]
    if not batches:
        return _skipped(f"there are fewer than {FEWEST_QCS} pooled QCs in a run")
    batches = [rows for rows in batches if _is_spread(sound_qcs[rows], run.real[rows], is_declared)]
    if not batches:
        return _skipped(
            "the pooled QCs do not lie among the samples"
            if is_declared
            else "no injection order is given"
        )

    qcs = [rows[sound_qcs[rows]] for rows in batches]
    curves, left_out, is_better = _fit([run.qc_logs(rows) for rows in qcs], [order[q] for q in qcs])
    interpolation = _interpolation(order, batches, qcs)
    drift = Drift(np.concatenate(qcs), curves, left_out, interpolation)
    if not is_better.any():
        return _skipped("no feature's left-out QCs got better")
    if not is_declared and not _steadies_the_samples(run, drift):
        return _skipped("no injection order is given, and the order of the columns did not help")
    along = "injection" if is_declared else "the columns"
    basis = f"the pooled QCs in the order of {along}, where left-out QCs got better"
    return drift, StepRecord("drift", int(is_better.sum()), basis)


def _skipped(reason: str) -> tuple[None, StepRecord]:
    return None, StepRecord("drift", skipped=reason)


def _is_spread(is_qc: Flags, is_real: Flags, is_declared: bool) -> bool:
    """Whether the QCs lie among the samples, and not in a group before or after them."""
    between = np.bincount(np.cumsum(is_qc), is_real & ~is_qc, minlength=is_qc.sum() + 1)
    if is_declared:
        return bool(between[1:-1].sum() >= between.sum() / 2)
    return bool(0 < between.max() <= _WIDEST_GAP * between.sum())


def _steadies_the_samples(run: Acquisition, drift: Drift) -> bool:
    """Whether subtracting the curves makes the real samples, which were not fitted, vary less.

    QCs can be listed in the order of injection while the samples between them are not.
    """
    logs, offsets = run.probe_logs[run.real], drift.offsets(run.probe)[run.real]
    batch = run.batch[run.real]
    before, after = (fit_groups(x, group=batch).squares for x in (logs, logs - offsets))
    changed = offsets.any(axis=0) & (before > 0)
    return bool(changed.any() and np.mean(after[changed] < before[changed]) > 0.5)


def _fit(batches: list[Floats], orders: list[Floats]) -> tuple[Floats, Floats, Flags]:
    """The curves at the QCs, their left-out versions, and which features they improve.

    A feature's curve is the mean of a flat one and one for each roughness, each weighted by its
    likelihood `error ** (-n / 2)`, where `error` is the sum of squares of `n` left-out QCs.
    """
    fits, flat = [], []
    for logs, order in zip(batches, orders, strict=True):
        count = np.isfinite(logs).sum(axis=0)
        logs[:, count < FEWEST_QCS] = np.nan
        logs -= np.nansum(logs, axis=0) / np.maximum(count, 1)
        # On a flat curve, a left-out QC is predicted by the mean of the others.
        flat.append(np.nan_to_num(logs) / -np.maximum(count - 1, 1))
        gaps = np.diff(order) * (len(order) - 1) / (np.ptp(order) or 1)
        fits.append(np.array([smooth(logs, gaps, rough) for rough in _ROUGHNESS], dtype=np.float32))
    logs, without_drift = np.vstack(batches), np.vstack(flat)
    curves, left_out = np.concatenate(fits, axis=2).swapaxes(0, 1)

    def error(predicted: Floats) -> Floats:
        return np.nansum((logs - predicted) ** 2, axis=0) + 1e-20

    errors = np.array([error(predicted) for predicted in (without_drift, *left_out)])
    weights = (errors / errors.min(axis=0)) ** (-np.isfinite(logs).sum(axis=0) / 2)
    weights /= weights.sum(axis=0)
    curve, predicted = (np.einsum("rf,rqf->qf", weights[1:], part) for part in (curves, left_out))
    is_better = error(predicted + weights[0] * without_drift) < LEFT_OUT_GAIN * errors[0]
    return curve * is_better, predicted * is_better, is_better


def smooth(values: Floats, gaps: Floats, roughness: float) -> tuple[Floats, Floats]:
    """The level of a random walk seen through noise, at each row: with its value, and without.

    The model is `y[i] = m[i] + e[i]`, where `e` has variance 1 and `m[i + 1] - m[i]` has variance
    `roughness * gaps[i]`. Filtering from each end gives a precision `P` and a precision-weighted
    mean `S` of `m[i]` from the rows on that side. The estimate without `y[i]` is then
    `(S1 + S2) / (P1 + P2)`, and with it `(S1 + S2 + y[i]) / (P1 + P2 + 1)`. NaN is unobserved.
    """
    seen = np.isfinite(values)
    observed = np.where(seen, values, 0.0)
    precision, weighted = np.zeros(values.shape), np.zeros(values.shape)
    for way in (slice(None), slice(None, None, -1)):
        rows = np.arange(len(values))[way]
        known, total = np.zeros(values.shape[1]), np.zeros(values.shape[1])
        for row, following, gap in zip(rows[:-1], rows[1:], gaps[way], strict=True):
            known += seen[row]
            total += observed[row]
            fading = 1 / (1 + known * (roughness * gap))
            known *= fading
            total *= fading
            precision[following] += known
            weighted[following] += total
    precision += 1e-12
    return (weighted + observed) / (precision + seen), weighted / precision


def _interpolation(order: Floats, batches: list[Indices], qcs: list[Indices]) -> csr_array:
    """The weights of the two QCs around each injection of the fitted batches."""
    counts = np.cumsum([0, *map(len, qcs)])
    place = np.concatenate(
        [
            np.interp(order[rows], order[own], start + np.arange(len(own)))
            for rows, own, start in zip(batches, qcs, counts, strict=False)
        ]
    )
    rows, share = np.tile(np.concatenate(batches), 2), place % 1
    columns = np.concatenate([np.floor(place), np.ceil(place)]).astype(int)
    weights = np.concatenate([1 - share, share])
    return csr_array((weights, (rows, columns)), shape=(len(order), counts[-1]))
