"""The unit that is corrected as one: a study's injections on one LC method."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.sparse import csr_array

from featmatch.model.columns import as_number, as_text
from featmatch.model.settings import Scale, Zeros
from featmatch.preprocessing import log_values, real_samples
from featmatch.preprocessing.dilution import row_medians

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Places = NDArray[np.intp]

# Small enough for the many passes over a block to stay in the processor's cache.
_CELLS_PER_BLOCK = 125_000
_FEWEST_PER_BLOCK = 64
_MOST_PROBE_FEATURES = 1000


@dataclass(frozen=True)
class StudyValues:
    """One original study's values, and their places in the merged table."""

    name: str
    values: NDArray[np.floating]
    """Injections x features, as read."""
    columns: Places
    """Each feature's column in the merged table, or -1 where the join dropped it."""
    scale: Scale
    zeros: Zeros
    remove_dilution: bool = True
    methods: NDArray[np.object_] | None = None
    """Each feature's LC method, where the study has several."""
    measured: Flags | None = None
    """Like `values`, and false where a method lacks a specimen."""


@dataclass(frozen=True)
class Acquisition:
    study: StudyValues
    method: str | None
    values: NDArray[np.floating]
    samples: pd.DataFrame
    rows: Places
    """The injections' rows in the merged table."""
    columns: Places
    """The features' columns in the merged table, or -1."""

    @cached_property
    def real(self) -> Flags:
        return real_samples(AnnData(obs=self.samples[["sample_type"]]))

    @cached_property
    def is_qc(self) -> Flags:
        return self.samples["sample_type"].isin(["qc"]).to_numpy()

    @cached_property
    def batch(self) -> Places:
        """Each injection's batch, counted from 0. Those without one are a batch together."""
        return pd.factorize(as_text(self._metadata("batch")), use_na_sentinel=False)[0]

    @cached_property
    def injection_order(self) -> Floats:
        return as_number(self._metadata("injection_order")).to_numpy()

    @cached_property
    def probe(self) -> Places:
        """Features enough to judge whole injections by: well detected, and of all intensities."""
        by_height = np.argsort(np.fmax.reduce(self.values, axis=0), kind="stable")
        drawn = by_height[:: len(by_height) // (2 * _MOST_PROBE_FEATURES) + 1]
        detections = np.isfinite(self.logs(drawn)[self.real]).sum(axis=0)
        return np.sort(drawn[detections >= max(1, np.median(detections))])

    @cached_property
    def probe_logs(self) -> Floats:
        """Not to be modified."""
        return self.logs(self.probe)

    def logs(self, features: slice | Places) -> Floats:
        """A copy of some features' logs, NaN where not detected."""
        values = np.ascontiguousarray(self.values[:, features], dtype=float)
        return log_values(values, self.study.scale, self.study.zeros).astype(float, copy=False)

    def qc_logs(self, rows: Places) -> Floats:
        """All features' logs in a few injections. Among raw values, a zero has none."""
        zeros = "missing" if self.study.scale == "raw" else self.study.zeros
        return np.asarray(log_values(self.values[rows].astype(float), self.study.scale, zeros))

    def blocks(self) -> Iterator[slice]:
        step = max(_FEWEST_PER_BLOCK, _CELLS_PER_BLOCK // len(self.values))
        return (slice(start, start + step) for start in range(0, len(self.columns), step))

    def _metadata(self, column: str) -> pd.Series:
        for name in (f"{column}_{self.method}", column):
            if name in self.samples and self.samples[name].notna().any():
                return self.samples[name]
        return pd.Series(np.nan, index=self.samples.index)


def acquisitions(study: StudyValues, samples: pd.DataFrame, rows: Places) -> Iterator[Acquisition]:
    """Split a study, whose injections are these `rows` of `samples`, by LC method."""
    if study.values.size == 0:
        return
    if study.methods is None:
        yield Acquisition(study, None, study.values, samples.iloc[rows], rows, study.columns)
        return
    codes, methods = pd.factorize(study.methods, use_na_sentinel=False)
    for code, method in enumerate(methods):
        own = codes == code
        values = study.values[:, own]
        measured = np.isfinite(values) if study.measured is None else study.measured[:, own]
        if (injected := measured.any(axis=1)).any():
            label = str(method) if isinstance(method, str) else None
            places = rows[injected]
            yield Acquisition(
                study, label, values[injected], samples.iloc[places], places, study.columns[own]
            )


# Least squares within groups of injections, for many features with gaps at once.


@dataclass(frozen=True)
class GroupedFit:
    """Each feature's fit of `log = level of the group + slope . covariates + noise`."""

    count: Floats
    """Groups x features: the detected values."""
    mean: Floats
    """Groups x features; 0 where nothing was detected."""
    covariate_mean: Floats
    """Groups x features x terms, over the detected values."""
    information: Floats
    """Features x terms x terms: X'X of the covariates, centred within the groups."""
    score: Floats
    """Features x terms: X'y."""
    squares: Floats
    """Of the logs about their group's mean."""

    @property
    def slope(self) -> Floats:
        return solve(self.information, self.score)[0]

    @property
    def variance(self) -> Floats:
        """Of the noise; about the groups' means where too few values are left for a slope."""
        slope, rank = solve(self.information, self.score)
        freedom = self.count.sum(axis=0) - (self.count > 0).sum(axis=0)
        return np.where(
            freedom - rank >= 2,
            (self.squares - (slope * self.score).sum(axis=1)) / np.maximum(freedom - rank, 1),
            self.squares / np.maximum(freedom, 1),
        )

    def with_gaps_filled(self, fill: Floats, design: Floats) -> "GroupedFit":
        """What a fit of one group would have been, had every gap held its feature's `fill`.

        With `k` of `n` values detected and `d = fill - mean`, the mean gains `d (n - k) / n` and
        the squares `d^2 k (n - k) / n`. X'y loses `d k` times the covariates' mean over the
        detected values less their mean over all.
        """
        n, k, depth = len(design), self.count[0], fill - self.mean[0]
        overall = design.mean(axis=0)
        centred = design - overall
        return GroupedFit(
            count=np.full_like(self.count, n),
            mean=self.mean + depth * (n - k) / n,
            covariate_mean=np.broadcast_to(overall, self.covariate_mean.shape),
            information=np.broadcast_to(centred.T @ centred, self.information.shape),
            score=self.score - (depth * k)[:, None] * (self.covariate_mean[0] - overall),
            squares=self.squares + depth**2 * k * (n - k) / n,
        )


def fit_groups(logs: Floats, design: Floats, group: Places | None = None) -> GroupedFit:
    """Regress injections x features on injections x terms, in one group unless they are given."""
    n = len(logs)
    member = np.ones((1, n)) if group is None else csr_array((np.ones(n), (group, np.arange(n))))
    seen = np.isfinite(logs).astype(float)
    count = member @ seen
    # Measured from its lowest value, a feature's gaps become zeros without any masking.
    lowest = np.fmin.reduce(logs, axis=0, initial=np.nan)
    height = logs - lowest
    np.fmax(height, 0, out=height)
    total = member @ height
    mean = total / np.maximum(count, 1)
    squares = np.einsum("nf,nf->f", height, height) - (total * mean).sum(axis=0)

    covariate_mean = np.empty((*count.shape, design.shape[1]))
    for term, column in enumerate(design.T):
        covariate_mean[:, :, term] = (member * column) @ seen / np.maximum(count, 1)
    products = np.tensordot(seen.T, design[:, :, None] * design[:, None, :], axes=1)
    return GroupedFit(
        count=count,
        mean=np.where(count > 0, lowest + mean, 0),
        covariate_mean=covariate_mean,
        information=products - np.einsum("gf,gfi,gfj->fij", count, covariate_mean, covariate_mean),
        score=height.T @ design - np.einsum("gf,gfi->fi", total, covariate_mean),
        squares=squares.clip(0),
    )


def solve(information: Floats, score: Floats) -> tuple[Floats, Places]:
    """Least-squares slopes and ranks. Terms have about unit length, so one cut-off suits all."""
    if score.shape[1] == 0:
        return score, np.zeros(len(score), dtype=np.intp)
    strength, axes = np.linalg.eigh(information)
    known = strength > 1e-9
    along = np.einsum("fij,fi->fj", axes, score) * known / np.where(known, strength, 1)
    return np.einsum("fij,fj->fi", axes, along), known.sum(axis=1)


# The QC injections that can be trusted as repeats of one pooled sample.

_FAILED_DEVIATIONS = 4.0
_FAILED_LOG_RATIO = np.log(1.5)


def sound_qcs(run: Acquisition) -> Flags:
    """The QCs of the most injected pool, without the injections that failed."""
    sound = run.is_qc.copy()
    if not sound.any() or len(run.probe) == 0:
        return sound
    logs = run.probe_logs
    rows = np.flatnonzero(sound)
    rows = rows[np.lexsort((run.injection_order[rows], run.batch[rows]))]
    sound[rows] = _main_pool(logs[rows], _kinds(run, rows))
    for batch in np.unique(run.batch[sound]):
        rows = np.flatnonzero(sound & (run.batch == batch))
        sound[rows] = ~_failed(logs[rows])
    return sound


def _kinds(run: Acquisition, rows: Places) -> Places:
    """A number for each name without its digits: `PoolA_07` and `PoolA_08` are of one kind."""
    names = run.samples["sample"].iloc[rows].astype(str)
    return names.str.replace(r"[\W\d_]", "", regex=True).factorize()[0]


def _main_pool(logs: Floats, kinds: Places) -> Flags:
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
    """Mark the injections that lost half their peaks, or lie far from the others' level."""
    distance = np.abs(np.nan_to_num(row_medians(logs - row_medians(logs.T))))
    deviation = 1.4826 * np.median(distance)
    detections = np.isfinite(logs).sum(axis=1)
    is_far = distance > max(_FAILED_DEVIATIONS * deviation, _FAILED_LOG_RATIO)
    return is_far | (detections <= np.median(detections) / 2)
