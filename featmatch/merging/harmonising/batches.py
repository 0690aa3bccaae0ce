"""Offsets between a study's declared batches: from its pooled QCs, or else from its samples."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import chdtrc

from featmatch.merging.harmonising.acquisition import Acquisition, Flags, Floats, Places, fit_groups
from featmatch.merging.harmonising.drift import FEWEST_QCS, LEFT_OUT_GAIN
from featmatch.merging.harmonising.protection import MAX_LEVELS, MIN_VARIANCE_WITHIN, share_within
from featmatch.merging.harmonising.record import StepRecord
from featmatch.model.columns import as_text
from featmatch.model.wording import joined

_FEWEST_QCS_PER_BATCH = 2
_UNEVEN_P_VALUE = 0.01
_ABOUT_THE_RUN = re.compile(
    r"(?<![a-z])(batch|plate|rack|tray|well|run|injection|order|date|acquired|acquisition|"
    r"operator|instrument|column|file|specimen|shared)(?![a-z])"
)
"""Metadata under such headers is expected to go with the batches, and is not an outcome."""


@dataclass(frozen=True)
class QcBatches:
    """Levels the batches' QC means. No difference between the real samples can enter."""

    batch: Places
    qcs: Flags

    def offsets(self, logs: Floats) -> Floats:
        batch, qc_logs = self.batch[self.qcs], logs[self.qcs]
        fit = fit_groups(qc_logs, np.empty((len(batch), 0)), batch)
        count = np.where(fit.count >= _FEWEST_QCS_PER_BATCH, fit.count, 0)
        total = count.sum(axis=0)
        overall = (count * fit.mean).sum(axis=0) / np.maximum(total, 1)
        # A QC's distance from the mean of the n - 1 others is n / (n - 1) times that from all n.
        own = np.where(count[batch] > 0, count[batch], np.nan)
        left_out = (qc_logs - fit.mean[batch]) * own / (own - 1)
        unchanged = (qc_logs - overall) * total / np.maximum(total - 1, 1) * (own > 0)
        error, before = (np.nansum(errors**2, axis=0) for errors in (left_out, unchanged))
        is_better = error < LEFT_OUT_GAIN * before - 1e-20

        by_batch = np.zeros((self.batch.max() + 1, logs.shape[1]))
        by_batch[: len(count)] = (fit.mean - overall) * (count > 0) * is_better
        offsets = by_batch[self.batch]
        offsets[self.qcs] = np.nan_to_num(qc_logs - left_out - overall) * is_better
        return offsets


@dataclass(frozen=True)
class SampleBatches:
    """Levels the batches' sample means, after allowing for the covariates in `design`."""

    batch: Places
    real: Flags
    qcs: Flags
    design: Floats

    def offsets(self, logs: Floats) -> Floats:
        """`offset[b] = (mean[b] - overall) * t / (t + v / n[b])`.

        `v` is the variance within batches and `n[b]` a batch's detected values. `t` is the
        variance between batches beyond what `v` explains, so that a small batch, or a feature
        without batch effects, keeps its own biology.
        """
        fit = fit_groups(logs[self.real], self.design[self.real], self.batch[self.real])
        count, noise = fit.count, fit.variance
        total, n_batches = np.maximum(count.sum(axis=0), 1), (count > 0).sum(axis=0)
        mean = fit.mean - np.einsum("gfi,fi->gf", fit.covariate_mean, fit.slope)
        mean -= (count * mean).sum(axis=0) / total
        excess = (count * mean**2).sum(axis=0) - (n_batches - 1) * noise
        between = excess.clip(0) / np.maximum(total - (count**2).sum(axis=0) / total, 1)
        trust = count * between / np.maximum(count * between + noise, 1e-300)

        by_batch = np.zeros((self.batch.max() + 1, logs.shape[1]))
        by_batch[: len(count)] = mean * trust * (total > n_batches)
        offsets = by_batch[self.batch]
        if self.qcs.sum() >= FEWEST_QCS and len(np.unique(self.batch[self.qcs])) > 1:
            qc_logs, no_terms = logs[self.qcs], np.empty((self.qcs.sum(), 0))
            before, after = (
                fit_groups(values, no_terms).squares
                for values in (qc_logs, qc_logs - offsets[self.qcs])
            )
            offsets *= after <= before
        return offsets


def plan_batches(
    run: Acquisition, sound_qcs: Flags, protect: str | None, design: Floats
) -> tuple[QcBatches | SampleBatches | None, StepRecord]:
    """Choose how to level the batches. The record's `n_features` is still to be counted."""
    batch = run.batch[run.real]
    if len(np.unique(batch)) < 2:
        return None, StepRecord("batch", skipped="no batches are declared")
    qcs_by_batch = np.bincount(run.batch, sound_qcs)
    if qcs_by_batch[batch].min() >= _FEWEST_QCS_PER_BATCH:
        basis = "the batches' pooled QCs, where left-out QCs got better"
        return QcBatches(run.batch, sound_qcs), StepRecord("batch", basis=basis)
    if np.bincount(batch).max() < 2:
        return None, StepRecord("batch", skipped="no batch has two samples")

    kept = _uneven_groups(run.samples[run.real], batch)
    if protect is not None and (terms := _centred(design[run.real])).shape[1]:
        kept[protect] = terms
    confounded = tuple(
        name for name, terms in kept.items() if share_within(terms, batch) < MIN_VARIANCE_WITHIN
    )
    if confounded:
        reason = f"that would erase the differences in {joined(map(repr, confounded))}"
        return None, StepRecord("batch", skipped=reason, confounded_with=confounded)
    terms = orth(np.hstack([np.empty((len(batch), 0)), *kept.values()]))
    covariates = np.zeros((len(run.batch), terms.shape[1]))
    covariates[run.real] = terms
    keeping = f", keeping the effects of {joined(map(repr, kept))}" if kept else ""
    record = StepRecord("batch", basis=f"the means of the batches' samples{keeping}")
    return SampleBatches(run.batch, run.real, sound_qcs, covariates), record


def _uneven_groups(samples: pd.DataFrame, batch: Places) -> dict[str, Floats]:
    """The terms of each grouping of the samples that was not randomised over the batches."""
    uneven = {}
    for name, column in samples.items():
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()
        if _ABOUT_THE_RUN.search(words) or not 2 <= column.nunique() <= MAX_LEVELS:
            continue
        labels = as_text(column)
        known = labels.notna().to_numpy()
        counts = pd.crosstab(labels.to_numpy()[known], batch[known]).to_numpy()
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        is_nested = (counts > 0).sum(axis=0).max() == 1 and counts.max() > 1
        statistic = ((counts - expected) ** 2 / expected).sum()
        if freedom and (is_nested or chdtrc(freedom, statistic) < _UNEVEN_P_VALUE):
            indicators = pd.get_dummies(labels, drop_first=True).to_numpy(dtype=float)
            uneven[str(name)] = _centred(np.where(known[:, None], indicators, np.nan))
    return uneven


def _centred(terms: Floats) -> Floats:
    """Centred orthonormal columns that span the terms. An unknown value stands at the mean."""
    known = np.isfinite(terms).all(axis=1, keepdims=True)
    mean = np.where(known, terms, 0).sum(axis=0) / max(known.sum(), 1)
    centred = np.where(known, terms - mean, 0)
    return orth(centred[:, np.ptp(centred, axis=0) > 1e-9])
