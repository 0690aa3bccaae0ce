"""The merged table's harmonised and filled layers, and each feature's quality by study."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.merging.harmonising.acquisition import (
    MOST_PROBE_FEATURES,
    Acquisition,
    GroupedFit,
    StudyValues,
    as_index,
    feature_blocks,
    fit_groups,
    solve,
)
from featmatch.merging.harmonising.batches import (
    Levelling,
    groups_that_differ,
    protected_design,
    uneven_covariates,
)
from featmatch.merging.harmonising.correction import (
    CorrectedBlock,
    Corrector,
    measured_batches,
    raise_lost_peaks,
)
from featmatch.merging.harmonising.quality_controls import (
    FEWEST_QCS_PER_BATCH,
    qc_pools,
    qc_variation,
)
from featmatch.merging.harmonising.record import Corrections, StepRecord, store_corrections
from featmatch.model.arrays import Flags, Floats, Indices
from featmatch.model.columns import as_number
from featmatch.model.settings import CORRECTIONS
from featmatch.model.threads import in_threads
from featmatch.preprocessing.profiles import row_medians

_LAYERS = ("harmonised", "filled")
_LEAST_DILUTION = np.log(1.05)


def harmonise(
    merged: AnnData,
    studies: Iterable[StudyValues],
    *,
    steps: Collection[str] = CORRECTIONS,
    protect: str | None = None,
) -> None:
    """Add the layers, the features' quality and the record of corrections to a merged table.

    For each layer, `varm` gets `<layer>_location` and `<layer>_scale`, features x studies, from
    which `corrected_logs` undoes the scaling. `obsm["qc_pool"]`, injections x LC methods, numbers
    the pools of the sound QCs, and is -1 for all other injections.
    """
    design = protected_design(merged.obs, protect)
    rows_of = merged.obs.groupby("study", observed=True, sort=False).indices
    for layer in _LAYERS:
        merged.layers[layer] = np.full(merged.shape, np.nan, dtype=np.float32)
        for part in ("location", "scale"):
            shape = merged.n_vars, len(rows_of)
            merged.varm[f"{layer}_{part}"] = np.full(shape, np.nan, dtype=np.float32)
    table = _Table(merged, design, study_numbers(merged))
    files = []
    for study in studies:
        run = Acquisition.of(study, merged.obs.iloc[rows_of[study.name]], rows_of[study.name])
        files.append(_add_file(table, run, Corrector(run, steps, protect, design[run.rows])))
    methods = list(dict.fromkeys(file.record.method for file in files))
    for method in methods if "batch" in steps else ():
        _level_by_pools(table, [file for file in files if file.record.method == method], protect)
    if protect is not None:
        table.restore_protected_effect(list(dict.fromkeys(file.part for file in files)))
    merged.obsm["qc_pool"] = _numbered_pools(files, methods, merged.n_obs)
    merged.var = _with_quality(merged.var, files)
    store_corrections(merged, (replace(file.record, protected=protect) for file in files))


def study_numbers(merged: AnnData) -> Indices:
    """Each injection's study, as a column of the arrays in `varm`."""
    return pd.factorize(merged.obs["study"])[0]


def corrected_logs(merged: AnnData, layer: str, rows: Indices, columns: Indices) -> Floats:
    """A layer's logs as they were before centring and scaling. `merged` must have all its rows."""
    return _unscaled(merged, study_numbers(merged), layer, rows, columns)


def _unscaled(
    merged: AnnData, study: Indices, layer: str, rows: Indices, columns: Indices
) -> Floats:
    location, scale = (
        np.asarray(merged.varm[f"{layer}_{part}"])[columns].T.astype(float)[study[rows]]
        for part in ("location", "scale")
    )
    return location + scale * np.asarray(merged.layers[layer])[np.ix_(rows, columns)]


@dataclass(frozen=True)
class _Standard:
    """One study's fit of some features, which are the first axis of each array."""

    count: Floats
    mean: Floats
    scale: Floats
    covariate_mean: Floats
    information: Floats
    score: Floats

    @classmethod
    def of(cls, fit: GroupedFit, logs: Floats) -> "_Standard":
        """A feature that has no value in the fit is centred on the lowest of all its `logs`."""
        count, mean, variance = fit.count[0], fit.mean[0].copy(), fit.variance
        mean[count == 0] = np.fmin.reduce(logs[:, count == 0], axis=0)
        # A constant feature has no scale to remove, and its rounding errors must not be magnified.
        varies = variance > (1e-9 * mean) ** 2 + 1e-12 * fit.squares
        scale = np.sqrt(np.where(varies, variance, 1.0))
        return cls(count, mean, scale, fit.covariate_mean[0], fit.information, fit.score)

    @classmethod
    def joined(cls, blocks: Sequence["_Standard"], kept: Indices) -> "_Standard":
        """The blocks' features end to end, and of these the ones at the places `kept`."""
        fields = zip(*(vars(block).values() for block in blocks), strict=True)
        return cls(*(np.concatenate(parts)[kept] for parts in fields))


def _protected_shifts(
    fits: Sequence[_Standard], columns: Sequence[Indices], size: int
) -> list[Floats]:
    """Where each study's mix of the protected covariate should put its standardised mean.

    In each study a feature is `location + scale * (effect . covariate + noise)`, with noise of
    variance 1 and the same effect in all studies. The effect is estimated within the studies, so a
    difference between them cannot leak into it. `columns` are the places of each fit's features
    among the `size` of the merged table.
    """
    n_terms = max((fit.score.shape[1] for fit in fits), default=0)
    count, total = np.zeros((size, 1)), np.zeros((size, n_terms))
    score, information = np.zeros((size, n_terms)), np.zeros((size, n_terms, n_terms))
    for fit, own in zip(fits, columns, strict=True):
        count[own, 0] += fit.count
        total[own] += fit.count[:, None] * fit.covariate_mean
        information[own] += fit.information
        score[own] += fit.score / fit.scale[:, None]
    effect, overall = solve(information, score)[0], total / np.maximum(count, 1)
    return [
        (effect[own] * (fit.covariate_mean - overall[own])).sum(axis=1)
        for fit, own in zip(fits, columns, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class _Part:
    """Cells of the merged table that were centred and scaled as one."""

    rows: Indices
    columns: Indices
    standards: dict[str, _Standard]
    """By layer. With the mean of the detected values in both, a study that detects a feature less
    often would seem to have less of it once its gaps are filled."""


@dataclass(frozen=True)
class _Table:
    """The merged table while its layers are being written."""

    merged: AnnData
    design: Floats
    study: Indices

    def write(
        self,
        rows: Indices,
        columns: Indices,
        real: Flags,
        logs_of: Callable[[slice], tuple[Floats, Floats]],
    ) -> _Part:
        """Centre and scale some cells into place. Features whose column is -1 are dropped.

        `logs_of` gives the logs and the filled logs of a block of the features, and is called from
        several threads. A gap in the filled logs was not measured.
        """
        design = self.design[rows]
        used = real & np.isfinite(design).all(axis=1)
        if not used.any():  # Only controls, which have no covariate.
            used, design = real, np.zeros_like(design)
        fitted = as_index(used)
        scores = np.empty((len(_LAYERS), len(rows), len(columns)), dtype=np.float32)

        def standardise(block: slice) -> list[_Standard]:
            found = []
            for logs, out in zip(logs_of(block), scores, strict=True):
                found.append(
                    standard := _Standard.of(fit_groups(logs[fitted], design[fitted]), logs)
                )
                np.divide(logs - standard.mean, standard.scale, out[:, block], casting="same_kind")
            return found

        fits = zip(*in_threads(standardise, feature_blocks(len(rows), len(columns))), strict=True)
        kept = np.flatnonzero(columns >= 0)
        columns, standards = columns[kept], {}
        by_study = np.ix_(columns, np.unique(self.study[rows]))
        for name, found, out in zip(_LAYERS, fits, scores, strict=True):
            standards[name] = standard = _Standard.joined(found, kept)
            self.merged.varm[f"{name}_location"][by_study] = standard.mean[:, None]
            self.merged.varm[f"{name}_scale"][by_study] = standard.scale[:, None]
            layer = self.merged.layers[name]
            for row, values in zip(rows, out, strict=True):
                layer[row][columns] = values if len(kept) == len(values) else values[kept]
        if "measured" in self.merged.layers:
            has_gap = np.isnan(scores[-1].sum(axis=0)[kept])
            cells = np.ix_(rows, columns[has_gap])
            self.merged.layers["measured"][cells] = ~np.isnan(scores[-1][:, kept[has_gap]])
        return _Part(rows, columns, standards)

    def restore_protected_effect(self, parts: Sequence[_Part]) -> None:
        for name in _LAYERS:
            standards, layer = [part.standards[name] for part in parts], self.merged.layers[name]
            shifts = _protected_shifts(standards, [p.columns for p in parts], self.merged.n_vars)
            for part, standard, shift in zip(parts, standards, shifts, strict=True):
                by_study = np.ix_(part.columns, np.unique(self.study[part.rows]))
                self.merged.varm[f"{name}_location"][by_study] -= (shift * standard.scale)[:, None]
                for row in part.rows:
                    layer[row, part.columns] += shift


@dataclass
class _File:
    """An acquisition once it stands in the merged table. A pool replaces `part` and `record`."""

    rows: Indices
    columns: Indices
    real: Flags
    qc_pool: Indices
    detection_rate: Floats
    qc_cv: Floats
    part: _Part
    record: Corrections


def _add_file(table: _Table, run: Acquisition, corrector: Corrector) -> _File:
    qcs = (corrector.qc_pool >= 0) & (run.study.scale == "raw")
    real, dilution = as_index(run.real), corrector.dilution
    differing = (
        {} if dilution is None else groups_that_differ(run.samples[run.real], dilution[real])
    )
    rate, qc_logs = np.empty(len(run.columns)), np.empty((qcs.sum(), len(run.columns)))

    def logs_of(features: slice) -> tuple[Floats, Floats]:
        block = corrector.corrected(features)
        logs, filled = block.logs, _filled(block, real, differing.values())
        for levelling in corrector.levellings:
            filled = levelling.levelled_again(logs, filled)
        n_detected, n_measured = (
            np.add.reduce(cells[real], 0, np.int32) for cells in (np.isfinite(logs), block.measured)
        )
        rate[features] = n_detected / np.maximum(n_measured, 1)
        qc_logs[:, features] = logs[qcs]
        return logs, filled

    part = table.write(run.rows, run.columns, run.real, logs_of)
    kept = run.columns >= 0
    cv, _ = qc_variation(np.exp(qc_logs[:, kept]), corrector.qc_pool[qcs])
    record = replace(corrector.record, differ_overall=(*differing,))
    return _File(run.rows, part.columns, run.real, corrector.qc_pool, rate[kept], cv, part, record)


def _filled(block: CorrectedBlock, real: Indices | slice, of_groups: Iterable[Floats]) -> Floats:
    """The filled samples among the other injections, which are raised to the lowest of them."""
    samples = block.filled(real)
    if block.dilution is not None:
        for of_group in of_groups:
            raise_lost_peaks(samples, block.logs[real], block.dilution[real], of_group)
    floor = np.fmin.reduce(samples, axis=0)
    # A feature that no sample shows is constant in them, and any low number will do for it.
    unseen = np.flatnonzero(np.isnan(floor))
    floor[unseen] = np.nan_to_num(np.fmin.reduce(block.logs[:, unseen], axis=0))
    samples[:, unseen] = floor[unseen]
    filled, others = np.empty_like(block.logs), ~block.run.real
    filled[real], filled[others] = samples, np.fmax(block.logs[others], floor)
    if block.run.batch.any():
        filled[~block.measured] = np.nan
    return filled


def _level_by_pools(table: _Table, files: Sequence[_File], protect: str | None) -> None:
    """Find the files of one LC method that share a QC pool, and centre and scale them as one."""
    files = [
        file
        for file in files
        if file.record.scale == "raw" and np.sum(file.qc_pool == 0) >= FEWEST_QCS_PER_BATCH
    ]
    if len(files) < 2:
        return
    merged, (rows, batch, real, qcs) = table.merged, _stacked(files)
    n_files = np.bincount(np.concatenate([file.columns for file in files]), minlength=1)
    # The features in most files, spread over the table.
    order = np.random.default_rng(0).permutation(np.flatnonzero(n_files > 1))
    probe = np.sort(order[np.argsort(-n_files[order], kind="stable")][: 2 * MOST_PROBE_FEATURES])
    logs, obs = corrected_logs(merged, "harmonised", rows, probe), merged.obs.iloc[rows]
    is_sample = (obs["sample_type"] == "sample").to_numpy()
    terms = uneven_covariates(obs[real], batch[real], protect, are_files=True).terms
    times = merged.var.reindex(columns=[f"rt_{file.record.study}" for file in files]).iloc[probe]
    rt = np.array([as_number(column) for _, column in times.items()])
    pools = qc_pools(logs, obs, batch, qcs, terms[is_sample[real]], rt)

    of_qcs, of_samples = (fit_groups(logs[own], None, batch[own]) for own in (qcs, real))
    ratios = np.where(of_qcs.count * of_samples.count, of_qcs.mean - of_samples.mean, np.nan)
    qc_level = np.nan_to_num(row_medians(ratios)) if len(probe) else np.zeros(len(files))
    for pool in np.flatnonzero(np.bincount(pools) > 1):
        members = np.flatnonzero(pools == pool)
        _level_pool(table, [files[k] for k in members], qc_level[members], protect)


def _level_pool(
    table: _Table, files: Sequence[_File], qc_level: Floats, protect: str | None
) -> None:
    """Level files by their common pool. `qc_level` is its typical log ratio to each's samples."""
    merged, (rows, batch, real, qcs) = table.merged, _stacked(files)
    columns = np.unique(np.concatenate([file.columns for file in files]))
    covariates = uneven_covariates(
        merged.obs.iloc[rows[real]], batch[real], protect, are_files=True
    )
    levelling = Levelling(batch, real, qcs, covariates)
    dilution = (_common_dilution(files, qc_level)[batch] * real)[:, None]
    levelled = []

    def logs_of(block: slice) -> tuple[Floats, Floats]:
        logs, filled = (_unscaled(merged, table.study, n, rows, columns[block]) for n in _LAYERS)
        offsets, by_qcs = levelling.offsets(logs - dilution)
        levelled.append(by_qcs.sum())
        logs, filled = logs - offsets - dilution, filled - offsets - dilution
        # A file without a value of its own had no level to fill from.
        detected = np.isfinite(logs)
        is_empty = (fit_groups(logs, group=batch).count == 0)[batch] & ~np.isnan(filled)
        lowest = np.nan_to_num(np.fmin.reduce(np.where(is_empty, np.nan, filled), axis=0))
        measured = measured_batches(detected, batch, len(files))[batch]
        filled = np.where(is_empty, np.where(measured, lowest, np.nan), filled)
        return logs, levelling.levelled_again(logs, filled)

    part = table.write(rows, columns, real, logs_of)
    for file in files:
        file.part = part
        file.record = replace(
            file.record, pool=files[0].record.study, n_levelled=int(sum(levelled))
        )


def _common_dilution(files: Sequence[_File], qc_level: Floats) -> Floats:
    """The dilution that all samples of a file share, where none was corrected; it is recorded.

    Samples can be too alike within a file to need the step, and still be more dilute than those
    of the next. In files that had the step, samples and QCs already stand at one level.
    """
    is_skipped = np.array(
        [any(s.step == "dilution" and s.skipped for s in file.record.steps) for file in files]
    )
    dilution = (np.median(qc_level) * is_skipped.all() - qc_level) * is_skipped
    dilution[np.abs(dilution) < _LEAST_DILUTION] = 0
    for file in compress(files, dilution):
        done = StepRecord("dilution", file.record.n_features, "the samples' mean ratio to the QCs")
        steps = (done if step.step == "dilution" else step for step in file.record.steps)
        file.record = replace(file.record, steps=(*steps,))
    return dilution


def _stacked(files: Sequence[_File]) -> tuple[Indices, Indices, Flags, Flags]:
    """The files' injections: their rows, their files, the real ones and those of the main pool."""
    return (
        np.concatenate([file.rows for file in files]),
        np.repeat(np.arange(len(files)), [len(file.rows) for file in files]),
        np.concatenate([file.real for file in files]),
        np.concatenate([file.qc_pool == 0 for file in files]),
    )


def _numbered_pools(
    files: Sequence[_File], methods: list[str | None], n_injections: int
) -> Indices:
    pools = np.full((n_injections, len(methods)), -1)
    numbers: dict[tuple[str, int], int] = {}
    for file in files:
        record = file.record
        for own in np.unique(file.qc_pool[file.qc_pool >= 0]).tolist():
            key = (record.pool if record.pool and own == 0 else record.study, own)
            rows = file.rows[file.qc_pool == own]
            pools[rows, methods.index(record.method)] = numbers.setdefault(key, len(numbers))
    return pools


def _with_quality(var: pd.DataFrame, files: Sequence[_File]) -> pd.DataFrame:
    columns: dict[str, Floats] = {}
    for file in files:
        for measure, values in (("detection_rate", file.detection_rate), ("qc_cv", file.qc_cv)):
            name = f"{measure}_{file.record.study}"
            columns.setdefault(name, np.full(len(var), np.nan))[file.columns] = values.round(4)
    quality = pd.DataFrame(columns, index=var.index)
    return pd.concat([var.drop(columns=list(columns), errors="ignore"), quality], axis=1)
