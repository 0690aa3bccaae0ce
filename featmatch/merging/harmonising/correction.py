"""One acquisition's logs without drift, dilution and batch offsets, in that order."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from featmatch.merging.harmonising.acquisition import (
    Acquisition,
    Floats,
    Places,
    fit_groups,
    sound_qcs,
)
from featmatch.merging.harmonising.batches import QcBatches, SampleBatches, plan_batches
from featmatch.merging.harmonising.drift import Drift, learn_drift
from featmatch.merging.harmonising.record import Corrections, StepRecord
from featmatch.preprocessing.dilution import log_dilution

# Each sample's dilution: the factor that all its features have in common.

_FEWEST_FEATURES = 10
_ROUNDS = 3
_LEAST_SHARE = 0.03
"""Dilution is left alone if it is less than this share of a typical feature's variance.

Removing it would gain nothing, and so slight a common factor may well be biology.
"""


def learn_dilution(
    run: Acquisition, logs: Floats, design: Floats
) -> tuple[Floats | None, StepRecord]:
    """The `d` of `logs[i, j] = mean[j] + d[i] + spread[j] * noise`, over the probe features `j`.

    It starts as each injection's median ratio to the mean sample (probabilistic quotients), and is
    refined by Huber's weights. Features that vary little between samples count most, since they
    bring the least biology into it. Blanks and standards are not diluted samples, and get 0.
    `design` is an outcome whose effects must not be taken for dilution.
    """
    if run.study.scale == "standardised":
        return _skipped("the values are standardised already")
    if logs.shape[1] < _FEWEST_FEATURES or run.real.sum() < 3:
        return _skipped("there are too few samples or well-detected features")
    mean_sample = np.nanmean(logs[run.real], axis=0)
    ratios = logs - mean_sample
    dilution = log_dilution(logs, mean_sample)
    spread = np.sqrt(np.nanmean((ratios - dilution[:, None])[run.real] ** 2, axis=0))
    # No handful of features may decide alone.
    spread = np.maximum(spread, max(np.quantile(spread, 0.25), 1e-9))

    known = run.real & np.isfinite(design).all(axis=1)
    precision = spread**-2
    for _ in range(_ROUNDS):
        residuals = ratios - dilution[:, None]
        if design.shape[1] and known.any():
            precision = spread**-2 * _least_affected(residuals[known], design[known])
        weights = np.nan_to_num(precision / np.maximum(np.abs(residuals) / spread, 1))
        dilution += np.nansum(weights * residuals, axis=1) / np.maximum(weights.sum(axis=1), 1e-300)
    # The estimate's own error has variance 1 / sum(precision). Below twice that, it would add
    # more noise than it removes.
    least = max(2 / precision.sum(), _LEAST_SHARE * np.median(spread) ** 2)
    if np.var(dilution[run.real], ddof=1) <= least:
        return _skipped("the samples hardly differ in overall level")
    basis = "each sample's ratios to the mean sample (robustly weighted probabilistic quotients)"
    return dilution * (run.real | run.is_qc), StepRecord("dilution", len(run.columns), basis)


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


# One acquisition's logs without drift, dilution and batch offsets, in that order.


class Corrector:
    """Learns what needs all features at once, and then corrects them block by block.

    `design` has the terms of the column `protect` for each injection, NaN where it is unknown.
    """

    def __init__(
        self, run: Acquisition, steps: Collection[str], protect: str | None, design: Floats
    ) -> None:
        self._run = run
        self._drift: Drift | None = None
        self.dilution: Floats | None = None
        self._batches: QcBatches | SampleBatches | None = None
        self._records: list[StepRecord] = []
        self._levelled = np.zeros(len(run.columns), dtype=bool)
        self.qcs = sound_qcs(run)
        if "drift" in steps:
            self._drift, record = learn_drift(run, self.qcs)
            self._records.append(record)
        if "dilution" in steps and run.study.remove_dilution:
            probe = self._corrected(run.probe_logs.copy(), run.probe)
            self.dilution, record = learn_dilution(run, probe, design)
            self._records.append(record)
        if "batch" in steps:
            self._batches, record = plan_batches(run, self.qcs, protect, design)
            self._records.append(record)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Slices of the features, with their corrected logs."""
        for block in self._run.blocks():
            yield block, self._corrected(self._run.logs(block), block)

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
            n_qcs=int(self.qcs.sum()),
            qcs_set_aside=tuple(map(str, run.samples["sample"][run.is_qc & ~self.qcs])),
            steps=steps,
        )

    def _corrected(self, logs: Floats, features: slice | Places) -> Floats:
        """Correct these features' logs in place."""
        if self._drift is not None:
            logs -= self._drift.offsets(features)
        if self.dilution is not None:
            logs -= self.dilution[:, None]
        if self._batches is not None:
            offsets = self._batches.offsets(logs)
            self._levelled[features] = offsets.any(axis=0)
            logs -= offsets
        return logs
