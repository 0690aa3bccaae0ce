"""Levelling batches by their QCs or their samples, and the covariates that must survive it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import chdtrc

from featmatch.merging.harmonising.acquisition import Acquisition, fit_groups, membership
from featmatch.merging.harmonising.quality_controls import (
    FEWEST_QCS_PER_BATCH,
    LEFT_OUT_GAIN,
    qc_pools,
)
from featmatch.merging.harmonising.record import StepRecord
from featmatch.model.arrays import Flags, Floats, Indices
from featmatch.model.columns import as_text, plain
from featmatch.model.errors import InputError
from featmatch.model.wording import joined

MAX_LEVELS = 12
MIN_VARIANCE_WITHIN = 0.1
"""With less of its variance inside the studies or batches, an effect is mostly their difference."""

_UNEVEN_P_VALUE = 0.05
_OVERALL_P_VALUE, _LEAST_OVERALL_DIFFERENCE = 0.001, np.log(1.1)
_MOST_TERMS = 24
_ABOUT_THE_RUN = re.compile(
    r"\b(batch|plate|rack|tray|well|vial|position|run|injection|order|sequence|date|timestamp|"
    r"acquired|acquisition|operator|instrument|column|lot|file|specimen|shared|pool)\b|^sample$"
)
"""Metadata under such headers is expected to go with the batches, and is not an outcome."""
_IDENTIFIER = re.compile(
    r"\b(id|no|nr|number|index|code|barcode|subject|patient|participant|donor|animal|pair|set)\b"
)
_ORIGIN = re.compile(r"\b(study|cohort|site|centre|center|lab|laboratory|source|dataset)\b")


@dataclass(frozen=True)
class Covariates:
    """The columns to allow for when batches are levelled by their samples' means."""

    names: tuple[str, ...]
    terms: Floats
    """Samples x terms, centred and orthonormal."""
    confounded: tuple[str, ...]
    """The columns that hardly vary within the batches, whose effects levelling would erase."""


def protected_design(samples: pd.DataFrame, column: str | None) -> Floats:
    """Injections x terms for the covariate, NaN where it is unknown or the injection a control."""
    if column is None:
        return np.empty((len(samples), 0))
    if column not in samples:
        raise InputError(
            f"--protect names {column!r}, but the samples have only "
            f"{', '.join(map(repr, samples.columns))}. Give the column with --samples FILE."
        )
    is_real = samples["sample_type"] == "sample"
    is_known = (is_real & samples[column].notna()).to_numpy()
    values = plain(samples.loc[is_known, [column]])[column]
    study = as_text(samples.loc[is_known, "study"])
    lacking = sorted(set(samples.loc[is_real, "study"]) - set(study))
    if lacking:
        raise InputError(
            f"Cannot protect {column!r}: no sample of {', '.join(lacking)} has a value for it. "
            "Give the values with --samples FILE."
        )
    _require_groups_or_numbers(values, column)
    is_numeric = pd.api.types.is_numeric_dtype(values)
    terms = _orthonormal(values.to_frame()) if is_numeric else group_terms(values)
    share = share_within(terms, pd.factorize(study)[0])
    if share < MIN_VARIANCE_WITHIN:
        raise InputError(
            f"Cannot protect {column!r}: it is confounded with study ({_spread(values, study)}). "
            f"Only {share:.0%} of its variation lies within studies, so its effect cannot be told "
            "from the difference between them, and protecting it would pass that difference off "
            "as a finding. Leave out --protect, and compare samples within studies only."
        )
    design = np.full((len(samples), terms.shape[1]), np.nan)
    design[is_known] = terms
    return design


def _require_groups_or_numbers(values: pd.Series, column: str) -> None:
    levels = values.nunique()
    if levels < 2:
        raise InputError(f"Cannot protect {column!r}: it does not vary among the real samples.")
    if levels > MAX_LEVELS and not pd.api.types.is_numeric_dtype(values):
        raise InputError(
            f"Cannot protect {column!r}: it is text with {levels} different values, and the limit "
            f"is {MAX_LEVELS}. Name a column of groups or of numbers."
        )


def _spread(values: pd.Series, study: pd.Series) -> str:
    def describe(part: pd.Series) -> str:
        if values.nunique() > MAX_LEVELS:
            return f"{part.min():g} to {part.max():g}"
        return ", ".join(f"{n} x {level}" for level, n in part.value_counts().items())

    return "; ".join(f"{name} has {describe(part)}" for name, part in values.groupby(study))


def uneven_covariates(
    samples: pd.DataFrame, batch: Indices, protect: str | None, *, are_files: bool = False
) -> Covariates:
    """`protect`, and each other column that was not randomised over the batches.

    Between files, a column such as `cohort` or `site` only names the file, and is passed over.
    """
    uneven = []
    for name, values in described_columns(samples, protect):
        known = values.notna().to_numpy()
        is_text = not pd.api.types.is_numeric_dtype(values)
        as_groups = is_text or (name != protect and values.nunique() <= MAX_LEVELS)
        terms = group_terms(values[known]) if as_groups else _orthonormal(values[known].to_frame())
        p_value = unevenness(terms, batch[known])
        is_confounded = share_within(terms, batch[known]) < MIN_VARIANCE_WITHIN
        if name == protect:
            p_value = -1.0  # It goes first, however even it is.
        elif are_files and is_confounded and _ORIGIN.search(_words(name)):
            continue
        if p_value < _UNEVEN_P_VALUE:
            uneven.append((p_value, name, is_confounded, _completed(terms, known, batch)))

    names: list[str] = []
    design = np.empty((len(batch), 0))
    for _, name, is_confounded, terms in sorted(uneven, key=lambda found: found[:2]):
        wider = orth(np.hstack([design, terms]), rcond=1e-6)
        # Columns that each vary within the batches can still give the batch away together.
        fits = wider.shape[1] <= _MOST_TERMS and share_within(wider, batch) >= MIN_VARIANCE_WITHIN
        if not is_confounded and (fits or not names):
            names.append(name)
            design = wider
    return Covariates((*names,), design, tuple(name for _, name, is_so, _ in uneven if is_so))


def described_columns(
    samples: pd.DataFrame, protect: str | None = None
) -> Iterator[tuple[str, pd.Series]]:
    """The columns that vary and describe the samples themselves, as numbers or as a few groups."""
    for name in samples:
        words = _words(str(name))
        if name != protect and (_ABOUT_THE_RUN.search(words) or name == "study"):
            continue
        if samples[name].nunique() < 2:
            continue
        values = plain(samples[[name]])[str(name)]
        if values.dtype.kind == "f":
            values = values.where(np.isfinite(values))
        levels = values.nunique()
        is_measured = values.dtype.kind in "iuf" and (
            name == protect or not (_IDENTIFIER.search(words) or _counts_samples(values.dropna()))
        )
        if levels >= 2 and (levels <= MAX_LEVELS or is_measured):
            yield str(name), values


def unevenness(terms: Floats, group: Indices, parent: Indices | None = None) -> float:
    """The p-value of orthonormal terms' differences between groups, within any `parent` groups.

    The number of samples times the terms' variance between the groups is chi-squared. For
    categories that is Pearson's test, and for numbers an analysis of variance.
    """
    parent = np.zeros_like(group) if parent is None else parent
    between = np.sum(_within(terms, parent) ** 2) - np.sum(_within(terms, group) ** 2)
    freedom = terms.shape[1] * (len(np.unique(group)) - len(np.unique(parent)))
    return float(chdtrc(freedom, len(terms) * max(between, 0))) if freedom else 1.0


def groups_that_differ(samples: pd.DataFrame, dilution: Floats) -> dict[str, Floats]:
    """The columns whose groups clearly differ in their log dilution.

    Each comes with the mean dilution of every sample's group, centred; 0 where that is unknown.
    """
    found = {}
    for name, values in described_columns(samples):
        group, is_known = pd.factorize(values)[0], values.notna().to_numpy()
        known = dilution[is_known, None] - dilution[is_known].mean()
        if group.max() < MAX_LEVELS and np.ptp(known) > 0:
            p_value = unevenness(orth(known), group[is_known])
            means = fit_groups(known, group=group[is_known]).mean[:, 0]
            if p_value < _OVERALL_P_VALUE and np.ptp(means) > _LEAST_OVERALL_DIFFERENCE:
                found[name] = means[group] * is_known
    return found


def share_within(terms: Floats, group: Indices) -> float:
    """The least share of its variance that any mix of orthonormal terms has within the groups."""
    within = _within(terms, group)
    return max(0.0, np.linalg.eigvalsh(within.T @ within)[0])


def _within(terms: Floats, group: Indices) -> Floats:
    return terms - fit_groups(terms, group=group).mean[group]


def group_terms(labels: pd.Series) -> Floats:
    """Centred orthonormal columns that span the differences between groups."""
    return _orthonormal(pd.get_dummies(labels, drop_first=True))


def _orthonormal(columns: pd.DataFrame) -> Floats:
    terms = columns.to_numpy(dtype=float)
    return orth(terms - terms.mean(axis=0))


def _completed(terms: Floats, known: Flags, batch: Indices) -> Floats:
    """The terms for all samples, centred. One that lacks the value gets its batch's mean.

    At the overall mean, such samples would flatten the effect within their batch.
    """
    whole = fit_groups(terms, group=batch[known], n_groups=int(batch.max()) + 1).mean[batch]
    whole[known] = terms
    return whole - whole.mean(axis=0)


def _counts_samples(numbers: pd.Series) -> bool:
    """Whether the numbers are running numbers: whole, all different and close together."""
    is_dense = numbers.max() - numbers.min() < 10 * len(numbers)
    return bool(is_dense and numbers.is_unique and (numbers % 1 == 0).all())


def _words(header: str) -> str:
    """`PlateID_2` as `plate id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", header).lower().strip()


@dataclass(frozen=True)
class Levelling:
    """Levels batches feature by feature: by their QCs, and those that lack any by their samples."""

    batch: Indices
    real: Flags
    qcs: Flags
    """Injections of one pool."""
    covariates: Covariates
    """If any is confounded with the batch, the samples are not used."""
    parent: Indices | None = None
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
) -> tuple[list[Levelling], Indices, StepRecord]:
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
