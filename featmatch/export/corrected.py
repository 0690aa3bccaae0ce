"""The merged study as corrected intensities, with each feature's quality over all batches."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.export.tables import write_study
from featmatch.merging.features import MIN_SAMPLE_TO_BLANK
from featmatch.merging.harmonising import (
    Corrections,
    corrected_logs,
    corrections_of,
    describe_corrections,
)
from featmatch.merging.harmonising.acquisition import feature_blocks, fit_groups
from featmatch.merging.harmonising.batches import Levelling, keeping, uneven_covariates
from featmatch.merging.harmonising.quality_controls import qc_variation
from featmatch.model.arrays import Flags, Floats, Indices
from featmatch.model.columns import as_text, joined_by_row
from featmatch.model.errors import InputError
from featmatch.model.wording import joined

MOST_QC_CV = 0.3
MOST_D_RATIO = 0.5
LEAST_QC_DETECTION = 0.7
LEAST_MEASURED = 0.7
LEAST_DETECTION = 0.2
"""Low, since a compound may rightly be found in one group alone."""

_MEASURES = (
    "qc_cv",
    "d_ratio",
    "blank_ratio",
    "detection_rate",
    "qc_detection_rate",
    "measured_rate",
)
_CRITERIA = (
    f"A feature passes QC if its QCs vary by at most {MOST_QC_CV:.0%} and by at most "
    f"{MOST_D_RATIO:g} times as much as the samples; it was measured in batches that hold "
    f"{LEAST_MEASURED:.0%} of the samples, and there detected in {LEAST_QC_DETECTION:.0%} of the "
    f"QCs and {LEAST_DETECTION:.0%} of the samples; and the samples' mean is at least "
    f"{MIN_SAMPLE_TO_BLANK:g} times that of any blanks. Each QC was corrected from the other QCs "
    "alone. No feature or injection was dropped, and non-detects are empty."
)


def write_corrected(merged: AnnData, path: Path, methods: Path) -> None:
    """Write the table with its samples, and a text that says how it was made."""
    study, sentences = corrected_study(merged)
    write_study(study, path)
    methods.write_text("".join(f"{sentence}\n" for sentence in sentences), encoding="utf-8")


def corrected_study(merged: AnnData) -> tuple[AnnData, list[str]]:
    """The corrected intensities with the quality measures in `var`; and what was done, in words.

    Harmonising has levelled the studies that share a QC pool. The others are levelled here by
    their samples, as batches without QCs are. No feature's spread is changed.
    """
    corrections = corrections_of(merged)
    _require_raw(corrections)
    values = np.full(merged.shape, np.nan, dtype=np.float32)
    measures = np.full((len(_MEASURES), merged.n_vars), np.nan)
    sentences = describe_corrections(corrections, ("drift", "dilution", "batch", "pools"))
    for rows, columns, series, pool in _methods(merged, corrections):
        obs = merged.obs.iloc[rows]
        is_sample, is_blank = ((obs["sample_type"] == k).to_numpy() for k in ("sample", "blank"))
        levelling, sentence = _between_series(obs, series, is_sample, corrections[0])
        sentences += [sentence] if sentence else []
        for block in feature_blocks(len(rows), len(columns)):
            cells = np.ix_(rows, columns[block])
            logs = corrected_logs(merged, "harmonised", rows, columns[block])
            if levelling is not None:
                logs -= levelling.offsets(logs)[0]
            values[cells] = intensities = np.exp(logs)
            measured = np.asarray(merged.layers["measured"])[cells]
            measures[:, columns[block]] = _quality(
                intensities, measured, series, is_sample, is_blank, pool
            )
    quality = pd.DataFrame(measures.T.round(4), merged.var_names, list(_MEASURES))
    reasons = _reasons(quality)
    var = merged.var.assign(**quality, passes_qc=reasons.isna(), qc_reason=reasons)
    return AnnData(values, obs=merged.obs, var=var), [*dict.fromkeys(sentences), _CRITERIA]


def _require_raw(corrections: tuple[Corrections, ...]) -> None:
    if not corrections:
        raise InputError("--export corrected needs samples, and these studies have none.")
    if other := [done for done in corrections if done.scale != "raw"]:
        raise InputError(
            f"--export corrected writes intensities, but {other[0].label} holds "
            f"{'logs' if other[0].scale == 'log' else 'standardised values'}, which cannot be "
            "turned back. Give the raw table, or use --export harmonised."
        )


def _methods(
    merged: AnnData, corrections: tuple[Corrections, ...]
) -> Iterator[tuple[Indices, Indices, Indices, Indices]]:
    """For each LC method: its rows and columns, and each row's series and QC pool.

    A series is the studies of one pool, or a study that shares its pool with no other.
    """
    records = {(done.study, done.method): done for done in corrections}
    methods = list(dict.fromkeys(done.method for done in corrections))
    of_feature = as_text(merged.var.reindex(columns=["method"])["method"]).fillna("").to_numpy()
    for method in pd.unique(of_feature):
        columns = np.flatnonzero(of_feature == method)
        rows = np.flatnonzero(np.asarray(merged.layers["measured"])[:, columns].any(axis=1))
        if len(rows):
            study, names = pd.factorize(merged.obs["study"].iloc[rows])
            own = [records.get((name, method)) or records[name, None] for name in names]
            series = pd.factorize(np.array([done.pool or done.study for done in own]))[0]
            place = np.array([methods.index(done.method) for done in own])
            yield (
                rows,
                columns,
                series[study],
                np.asarray(merged.obsm["qc_pool"])[rows, place[study]],
            )


def _between_series(
    obs: pd.DataFrame, series: Indices, is_sample: Flags, done: Corrections
) -> tuple[Levelling | None, str | None]:
    """How to level the series by their samples, and a sentence that says so."""
    if len(np.unique(series[is_sample])) < 2:
        return None, None
    if not done.has("batch"):
        return None, "Offsets between the studies were left, as the step `batch` was switched off."
    covariates = uneven_covariates(
        obs[is_sample], series[is_sample], done.protected, are_files=True
    )
    if covariates.confounded:
        raise InputError(
            f"--export corrected cannot level the studies: they differ in "
            f"{joined(map(repr, covariates.confounded))}, and no common QC pool was found to tell "
            "that from the offsets between them. If their QCs are one pool, give them one value "
            "in a column qc_pool. If the difference does not matter, remove its column. To leave "
            "the offsets in, give --correct drift,dilution."
        )
    sentence = (
        "Where no common QC pool was found, the offsets between the studies were taken from the "
        f"means of their samples{keeping(covariates)}. Any other difference between those studies' "
        "samples was removed with them."
    )
    return Levelling(series, is_sample, np.zeros_like(is_sample), covariates), sentence


def _quality(
    values: Floats,
    measured: Flags,
    series: Indices,
    is_sample: Flags,
    is_blank: Flags,
    pool: Indices,
) -> list[Floats]:
    """`_MEASURES`, from injections x features."""
    is_qc = pool >= 0
    cv, qc_spread = qc_variation(values[is_qc], pool[is_qc])
    spread = np.sqrt(fit_groups(values[is_sample]).variance)
    detected, amounts = np.isfinite(values), np.nan_to_num(values)
    # Samples are compared only with blanks of their own series, which were levelled with them.
    beside_blanks = is_sample & np.isin(series, series[is_blank])
    with np.errstate(divide="ignore", invalid="ignore"):
        sample_mean, blank_mean = (
            amounts[rows].sum(axis=0) / measured[rows].sum(axis=0)
            for rows in (beside_blanks, is_blank)
        )
        rates = [
            *(
                detected[rows].sum(axis=0) / measured[rows].sum(axis=0)
                for rows in (is_sample, is_qc)
            ),
            measured[is_sample].sum(axis=0) / is_sample.sum(),
        ]
        return [cv, qc_spread / np.where(spread, spread, np.nan), sample_mean / blank_mean, *rates]


def _reasons(quality: pd.DataFrame) -> pd.Series:
    """Why each feature does not pass; missing where it does."""
    failures = {
        f"QC variation above {MOST_QC_CV:.0%}": quality["qc_cv"] > MOST_QC_CV,
        f"D-ratio above {MOST_D_RATIO:g}": quality["d_ratio"] > MOST_D_RATIO,
        "high in blanks": quality["blank_ratio"] < MIN_SAMPLE_TO_BLANK,
        "seldom detected in samples": quality["detection_rate"] < LEAST_DETECTION,
        "seldom detected in QCs": quality["qc_detection_rate"] < LEAST_QC_DETECTION,
        "missing from whole batches": quality["measured_rate"] < LEAST_MEASURED,
    }
    is_seldom = failures["seldom detected in QCs"]
    failures["too few QCs to judge"] = quality["qc_cv"].isna() & ~is_seldom
    rows, kinds = np.nonzero(np.column_stack(list(failures.values())))
    reasons = joined_by_row(rows, np.array(list(failures), dtype=object)[kinds], len(quality))
    return reasons.set_axis(quality.index)
