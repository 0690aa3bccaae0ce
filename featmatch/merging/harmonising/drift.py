"""Signal drift of each feature's response along the run, learnt from the pooled QCs."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from featmatch.merging.harmonising.acquisition import (
    Acquisition,
    Flags,
    Floats,
    Places,
    fit_groups,
    rows_by_group,
)
from featmatch.merging.harmonising.record import StepRecord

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

    qcs: Places
    curves: Floats
    """QCs x features, about each batch's mean; 0 for the features that are left alone."""
    left_out: Floats
    """The same, each from the other QCs alone. With its own value, a QC would look too good."""
    interpolation: csr_array
    """Injections x QCs."""

    def offsets(self, features: slice | Places) -> Floats:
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


def _interpolation(order: Floats, batches: list[Places], qcs: list[Places]) -> csr_array:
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
