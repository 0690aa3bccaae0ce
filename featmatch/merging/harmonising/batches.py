"""Offsets between batches: from QCs of one pool where there are any, and else from the samples."""

from dataclasses import dataclass

import numpy as np

from featmatch.merging.harmonising.acquisition import (
    Acquisition,
    Flags,
    Floats,
    Places,
    fit_groups,
    membership,
)
from featmatch.merging.harmonising.covariates import Covariates, uneven_covariates
from featmatch.merging.harmonising.drift import LEFT_OUT_GAIN
from featmatch.merging.harmonising.quality_controls import FEWEST_QCS_PER_BATCH, qc_pools
from featmatch.merging.harmonising.record import StepRecord
from featmatch.model.wording import joined


@dataclass(frozen=True)
class Levelling:
    """Levels batches feature by feature: by their QCs, and those that lack any by their samples."""

    batch: Places
    real: Flags
    qcs: Flags
    """Injections of one pool."""
    covariates: Covariates
    """If any is confounded with the batch, the samples are not used."""
    parent: Places | None = None
    """For each batch, the larger one within which it is levelled, as a plate within its run."""

    @property
    def n_batches(self) -> int:
        return int(self.batch.max()) + 1

    def offsets(self, logs: Floats) -> tuple[Floats, Flags]:
        """Injections x features to subtract, and the features that the QCs levelled."""
        by_batch, linked, left_out = self._by_qcs(logs[self.qcs])
        further = self._by_samples(logs, by_batch, linked)
        offsets = (by_batch + further)[self.batch]
        offsets[self.qcs] = left_out + further[self.batch[self.qcs]]
        return offsets, np.any(by_batch, axis=0)

    def levelled_again(self, logs: Floats, filled: Floats) -> Floats:
        """Level the filled logs by their samples, for the features that had gaps in `logs`.

        A batch with a weak response loses its lowest values, so its detected ones understate its
        offset. The rest shows only once the gaps are filled.
        """
        gaps = np.flatnonzero(np.isnan(logs[self.real]).any(axis=0))
        _, linked, _ = self._by_qcs(logs[np.ix_(self.qcs, gaps)])
        some = filled[:, gaps]
        filled[:, gaps] = some - self._by_samples(some, np.zeros(linked.shape), linked)[self.batch]
        return filled

    def _by_qcs(self, logs: Floats) -> tuple[Floats, Flags, Floats]:
        """Each batch's QC mean less the overall one, for features whose left-out QCs get better.

        Also which batches have enough QCs for that, and each QC's own offset from the others alone.
        No difference between the real samples can enter.
        """
        batch = self.batch[self.qcs]
        fit = fit_groups(logs, None, batch, self.n_batches)
        linked = fit.count >= FEWEST_QCS_PER_BATCH
        count = fit.count * linked
        total = count.sum(axis=0)
        overall = (count * fit.mean).sum(axis=0) / np.maximum(total, 1)
        # A QC's distance from the mean of the n - 1 others is n / (n - 1) times that from all n.
        own = np.where(linked[batch], count[batch], np.nan)
        left_out = (logs - fit.mean[batch]) * own / (own - 1)
        unchanged = (logs - overall) * total / np.maximum(total - 1, 1) * (own > 0)
        error, before = (np.nansum(errors**2, axis=0) for errors in (left_out, unchanged))
        is_better = error < LEFT_OUT_GAIN * before - 1e-20
        offsets = (fit.mean - overall) * linked * is_better
        return offsets, linked, np.nan_to_num(logs - left_out - overall) * is_better

    def _by_samples(self, logs: Floats, by_qcs: Floats, linked: Flags) -> Floats:
        """Batches x features: further offsets, where the QCs do not link all batches."""
        has_samples = np.bincount(self.batch[self.real], minlength=self.n_batches) > 0
        rest = np.flatnonzero(~linked[has_samples].all(axis=0))
        further = np.zeros_like(by_qcs)
        if len(rest) and not self.covariates.confounded:
            samples = logs[np.ix_(self.real, rest)] - by_qcs[:, rest][self.batch[self.real]]
            further[:, rest] = self._shrunk_means(samples, linked[:, rest])
        return further

    def _shrunk_means(self, logs: Floats, linked: Flags) -> Floats:
        """`offset[b] = (mean[b] - overall) * t / (t + v / n[b])`, after allowing for covariates.

        `v` is the variance within batches and `n[b]` a batch's detected values. `t` is the
        variance between batches beyond what `v` explains, so that a small batch, or a feature
        without batch effects, keeps its own biology. Batches `linked` by QCs move as one.
        """
        fit = fit_groups(logs, self.covariates.terms, self.batch[self.real], self.n_batches)
        mean = fit.mean - np.einsum("gfi,fi->gf", fit.covariate_mean, fit.slope)
        # A further, last row stands for the linked batches.
        n_linked = (fit.count * linked).sum(axis=0)
        count = np.vstack([fit.count * ~linked, n_linked])
        mean = np.vstack([mean, (fit.count * linked * mean).sum(axis=0) / np.maximum(n_linked, 1)])

        parent = np.zeros(len(count), np.intp) if self.parent is None else np.append(self.parent, 0)
        member = membership(parent)
        in_parent = member @ count
        mean -= (member @ (count * mean) / np.maximum(in_parent, 1))[parent]
        total, n_batches = count.sum(axis=0), (fit.count > 0).sum(axis=0)
        freedom = (count > 0).sum(axis=0) - (in_parent > 0).sum(axis=0)
        excess = (count * mean**2).sum(axis=0) - freedom * fit.variance
        weight = total - (count**2 / np.maximum(in_parent, 1)[parent]).sum(axis=0)
        between = excess.clip(0) / np.maximum(weight, 1)
        trust = count * between / np.maximum(count * between + fit.variance, 1e-300)
        offsets = mean * trust * (total > n_batches)
        return np.where(linked, offsets[-1], offsets[:-1])


def plan_batches(
    run: Acquisition, probe_logs: Floats, sound_qcs: Flags, protect: str | None
) -> tuple[list[Levelling], Places, StepRecord]:
    """How to level the batches, and then the plates within them; and each injection's QC pool.

    The record's `n_features` is still to be counted.
    """
    pool = np.zeros(len(run.rows), dtype=np.intp)
    noun, batch = "batches", run.batch
    if len(np.unique(batch[run.real])) < 2:
        noun, batch = "plates", run.plate
    declared = np.unique(batch[run.real])
    if len(declared) < 2:
        return [], pool, StepRecord("batch", skipped="no batches are declared")

    samples = run.samples[run.real]
    covariates = uneven_covariates(samples, batch[run.real], protect)
    terms = covariates.terms[(samples["sample_type"] == "sample").to_numpy()]
    pools = qc_pools(probe_logs, run.samples, batch, sound_qcs, terms)
    n_linked = int(np.sum(pools[declared] == 0))
    is_linking = sound_qcs & (pools[batch] == 0) & (n_linked > 1)
    levellings = [Levelling(batch, run.real, is_linking, covariates)]
    bases = []
    confounded = covariates.confounded if n_linked < len(declared) else ()
    if n_linked > 1:
        which = "the" if n_linked == len(declared) else f"{n_linked} of the {len(declared)}"
        bases.append(f"the pooled QCs of {which} {noun}, where left-out QCs got better")
    if n_linked < len(declared) and not confounded and np.bincount(batch[run.real]).max() > 1:
        why = " (their QCs are not all one pool)" if pools.max() > 0 else ""
        other = "other " if bases else ""
        bases.append(f"the means of the {other}{noun}' samples{why}{keeping(covariates)}")

    plate = np.unique(batch * len(batch) + run.plate, return_inverse=True)[1]
    if len(np.unique(plate[run.real])) > len(declared):
        covariates = uneven_covariates(samples, plate[run.real], protect)
        if not covariates.confounded:
            parent = batch[np.unique(plate, return_index=True)[1]]
            no_qcs = np.zeros_like(sound_qcs)
            levellings.append(Levelling(plate, run.real, no_qcs, covariates, parent))
            bases.append(f"the means of each plate's samples{keeping(covariates)}")

    pool = pools[batch].clip(0)
    if bases:
        return levellings, pool, StepRecord("batch", 0, ", and ".join(bases), None, confounded)
    reason = "no batch has two samples"
    if confounded:
        reason = f"that would erase the differences in {joined(map(repr, confounded))}"
    return [], pool, StepRecord("batch", skipped=reason, confounded_with=confounded)


def keeping(covariates: Covariates) -> str:
    names = joined(map(repr, covariates.names))
    return f", keeping the effects of {names}" if names else ""
