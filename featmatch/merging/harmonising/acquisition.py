"""The unit that is corrected as one, a study's injections on one LC method; and its regressions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from featmatch.model.arrays import Flags, Floats, Indices, row_blocks
from featmatch.model.columns import as_number, as_text
from featmatch.model.settings import Scale, Zeros
from featmatch.preprocessing import log_values

# Small enough for the many passes over a block to stay in the processor's cache.
_CELLS_PER_BLOCK = 250_000
_FEWEST_PER_BLOCK = 64
MOST_PROBE_FEATURES = 1000
_PLATE_HEADER = re.compile(r"plate[\W_]*(id|no|nr|number|name)?\W*", re.IGNORECASE)
_PROCESSING_HEADER = re.compile(
    r"(.*[\W_]|.*(?-i:[a-z](?=[A-Z])))?(batch|plate|rack|tray|operator|instrument|"
    r"(run|acquisition|analysis|extraction|prep(aration)?)[\W_]*(day|date))"
    r"[\W_]*(id|no|nr|number|name)?\W*",
    re.IGNORECASE,
)
_TIME_HEADER = re.compile(
    r"acquired(.?(at|on))?|(acquisition|injection|run).?(date.?)?time(stamp)?|acquisition.?date",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class StudyValues:
    """One original study's values on one LC method, and their places in the merged table."""

    name: str
    values: NDArray[np.floating]
    """Injections x features, as read."""
    columns: Indices
    """Each feature's column in the merged table, or -1 where the join dropped it."""
    scale: Scale
    zeros: Zeros
    remove_dilution: bool = True
    method: str | None = None
    """Where the study has several."""
    injected: Flags | None = None
    """Marks the rows that this method measured; by default all."""


@dataclass(frozen=True)
class Acquisition:
    """The injections that were made, with their metadata."""

    study: StudyValues
    method: str | None
    values: NDArray[np.floating]
    samples: pd.DataFrame
    rows: Indices
    """The injections' rows in the merged table."""
    columns: Indices
    """The features' columns in the merged table, or -1."""

    @classmethod
    def of(cls, study: StudyValues, samples: pd.DataFrame, rows: Indices) -> "Acquisition":
        """`samples` and `rows` have an entry for each row of the study's values."""
        own = slice(None) if study.injected is None else as_index(study.injected)
        return cls(
            study, study.method, study.values[own], samples.iloc[own], rows[own], study.columns
        )

    @cached_property
    def real(self) -> Flags:
        """The real samples; where there are none, the QCs; failing those, every injection."""
        is_sample = self.samples["sample_type"].isin(["sample"]).to_numpy()
        return is_sample if is_sample.any() else self.is_qc | ~self.is_qc.any()

    @cached_property
    def is_qc(self) -> Flags:
        return self.samples["sample_type"].isin(["qc"]).to_numpy()

    @cached_property
    def batch(self) -> Indices:
        """Each injection's batch, counted from 0. Those without one are a batch together."""
        return _codes(self._metadata("batch"))

    @cached_property
    def plate(self) -> Indices:
        """Like `batch`, from a column such as `plate` or `Plate ID`."""
        header = next(filter(_PLATE_HEADER.fullmatch, map(str, self.samples)), "plate")
        return _codes(self._metadata(header))

    @cached_property
    def injection_order(self) -> Floats:
        """As declared; or else by the times of acquisition, if no two are alike."""
        order = as_number(self._metadata("injection_order"))
        for header in filter(_TIME_HEADER.fullmatch, map(str, self.samples)):
            text = as_text(self.samples[header])
            times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
            if order.isna().all() and times.count() == text.count() and times.dropna().is_unique:
                order = times.rank()
        return order.to_numpy()

    @cached_property
    def probe(self) -> Indices:
        """Features enough to judge whole injections by: well detected, and of all intensities."""
        by_height = np.argsort(np.fmax.reduce(self.values, axis=0), kind="stable")
        drawn = by_height[:: len(by_height) // (2 * MOST_PROBE_FEATURES) + 1]
        detections = np.isfinite(self.logs(drawn)[self.real]).sum(axis=0)
        return np.sort(drawn[detections >= max(1, np.median(detections))])

    @cached_property
    def probe_logs(self) -> Floats:
        """Not to be modified."""
        return self.logs(self.probe)

    def logs(self, features: slice | Indices) -> Floats:
        """A copy of some features' logs, NaN where not detected."""
        values = np.ascontiguousarray(self.values[:, features], dtype=float)
        return log_values(values, self.study.scale, self.study.zeros).astype(float, copy=False)

    def qc_logs(self, rows: Indices) -> Floats:
        """All features' logs in a few injections. Among raw values, a zero has none."""
        zeros = "missing" if self.study.scale == "raw" else self.study.zeros
        return np.asarray(log_values(self.values[rows].astype(float), self.study.scale, zeros))

    def blocks(self) -> Iterator[slice]:
        return feature_blocks(*self.values.shape)

    def _metadata(self, column: str) -> pd.Series:
        for name in (f"{column}_{self.method}", column):
            if name in self.samples and self.samples[name].notna().any():
                return self.samples[name]
        return pd.Series(np.nan, index=self.samples.index)


def further_batches(samples: pd.DataFrame, batch: Indices) -> pd.DataFrame:
    """Columns such as `extraction_batch` or `run day`, if they divide the batches into groups."""
    found = {
        header: labels
        for header in filter(_PROCESSING_HEADER.fullmatch, map(str, samples))
        if 2 * (labels := as_text(samples[header])).nunique() <= len(samples)
        and labels.groupby(batch).nunique().max() > 1
    }
    return pd.DataFrame(found, index=samples.index)


def _codes(labels: pd.Series) -> Indices:
    if labels.isna().all():
        return np.zeros(len(labels), dtype=np.intp)
    return pd.factorize(as_text(labels), use_na_sentinel=False)[0]


def as_index(flags: Flags) -> Indices | slice:
    """The marked rows, as a slice if they are adjacent, so that taking them makes no copy."""
    rows = np.flatnonzero(flags)
    return slice(rows[0], rows[-1] + 1) if len(rows) and np.ptp(rows) < len(rows) else rows


def feature_blocks(n_injections: int, n_features: int) -> Iterator[slice]:
    return row_blocks(n_features, n_injections, _CELLS_PER_BLOCK, _FEWEST_PER_BLOCK)


def rows_by_group(group: Indices, rows: Indices) -> list[Indices]:
    """Split some injections by their group, such as the batch, keeping their order in each."""
    rows = rows[np.argsort(group[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(group[rows])) + 1) if len(rows) else []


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
    lowest: Floats

    @cached_property
    def _solved(self) -> tuple[Floats, Indices]:
        return solve(self.information, self.score)

    @property
    def slope(self) -> Floats:
        return self._solved[0]

    @property
    def variance(self) -> Floats:
        """Of the noise; about the groups' means where too few values are left for a slope."""
        slope, rank = self._solved
        freedom = self.count.sum(axis=0) - (self.count > 0).sum(axis=0)
        return np.where(
            freedom - rank >= 2,
            (self.squares - (slope * self.score).sum(axis=1)) / np.maximum(freedom - rank, 1),
            self.squares / np.maximum(freedom, 1),
        )


def membership(group: Indices, n_groups: int | None = None) -> csr_array:
    """Groups x injections, 1 for a member. A product with it sums over each group."""
    shape = n_groups or int(group.max(initial=0)) + 1, len(group)
    return csr_array((np.ones(len(group)), (group, np.arange(len(group)))), shape=shape)


def fit_groups(
    logs: Floats,
    design: Floats | None = None,
    group: Indices | None = None,
    n_groups: int | None = None,
) -> GroupedFit:
    """Regress injections x features on injections x terms, in one group unless they are given."""
    design = np.empty((len(logs), 0)) if design is None else design
    member = np.ones((1, len(logs))) if group is None else membership(group, n_groups)
    seen = np.isfinite(logs)
    count = np.add.reduce(seen, 0, np.int32)[None].astype(float) if group is None else member @ seen
    # Measured from its lowest value, a feature's gaps become zeros without any masking.
    lowest = np.fmin.reduce(logs, axis=0, initial=np.nan)
    height = logs - lowest
    np.fmax(height, 0, out=height)
    total = member @ height
    mean = total / np.maximum(count, 1)
    squares = np.einsum("nf,nf->f", height, height) - (total * mean).sum(axis=0)
    level, squares = np.where(count > 0, lowest + mean, 0), squares.clip(0)

    covariate_mean = np.empty((*count.shape, design.shape[1]))
    if design.shape[1] == 0:
        no_terms = np.empty((len(squares), 0, 0)), np.empty((len(squares), 0))
        return GroupedFit(count, level, covariate_mean, *no_terms, squares, lowest)
    seen = seen.astype(float)
    for term, column in enumerate(design.T):
        covariate_mean[:, :, term] = (member * column) @ seen / np.maximum(count, 1)
    products = np.tensordot(seen.T, design[:, :, None] * design[:, None, :], axes=1)
    return GroupedFit(
        count=count,
        mean=level,
        covariate_mean=covariate_mean,
        information=products - np.einsum("gf,gfi,gfj->fij", count, covariate_mean, covariate_mean),
        score=height.T @ design - np.einsum("gf,gfi->fi", total, covariate_mean),
        squares=squares,
        lowest=lowest,
    )


def solve(information: Floats, score: Floats) -> tuple[Floats, Indices]:
    """Least-squares slopes and ranks. Terms have about unit length, so one cut-off suits all."""
    if score.shape[1] == 0:
        return score, np.zeros(len(score), dtype=np.intp)
    strength, axes = np.linalg.eigh(information)
    known = strength > 1e-9
    along = np.einsum("fij,fi->fj", axes, score) * known / np.where(known, strength, 1)
    return np.einsum("fij,fj->fi", axes, along), known.sum(axis=1)
