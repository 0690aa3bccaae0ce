"""The merged table's harmonised and filled layers, and each feature's quality by study."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.special import ndtri

from featmatch.merging.harmonising.acquisition import (
    Acquisition,
    Floats,
    GroupedFit,
    Places,
    StudyValues,
    acquisitions,
    fit_groups,
    solve,
)
from featmatch.merging.harmonising.correction import Corrector
from featmatch.merging.harmonising.protection import protected_design
from featmatch.merging.harmonising.record import store_corrections
from featmatch.model.settings import CORRECTIONS

# The location and scale that make one study's corrected logs comparable with the others'.
#
# In each study a feature is modelled as `location + scale * (effect . covariate + noise)`, with
# noise of variance 1 and the same effect in all studies. The effect of a protected covariate is
# estimated from differences within studies only, so a difference between studies cannot leak into
# it.


@dataclass(frozen=True)
class Standard:
    """One study's fit of some features, which are the first axis of each array."""

    count: Floats
    mean: Floats
    scale: Floats
    covariate_mean: Floats
    information: Floats
    score: Floats

    @classmethod
    def of(cls, fit: GroupedFit) -> "Standard":
        count, variance = fit.count[0], fit.variance
        mean = np.where(count > 0, fit.mean[0], np.nan)
        # A constant feature has no scale to remove, and its rounding errors must not be magnified.
        varies = variance > (1e-9 * mean) ** 2 + 1e-12 * fit.squares
        scale = np.sqrt(np.where(varies, variance, 1.0))
        return cls(count, mean, scale, fit.covariate_mean[0], fit.information, fit.score)

    @classmethod
    def joined(cls, blocks: Sequence["Standard"], kept: Places) -> "Standard":
        """The blocks' features end to end, and of these the ones at the places `kept`."""
        fields = zip(*(vars(block).values() for block in blocks), strict=True)
        return cls(*(np.concatenate(parts)[kept] for parts in fields))


def protected_shifts(
    fits: Sequence[Standard], columns: Sequence[Places], size: int
) -> list[Floats]:
    """Where each study's mix of the protected covariate should put its standardised mean.

    `columns` are the places of each fit's features among the `size` of the merged table.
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


# The value that stands in for a feature's non-detects.


def non_detect_value(lowest: Floats, spread: Floats, n_detected: Floats, n_samples: int) -> Floats:
    """The mean of a normal distribution below its detection limit.

    The limit is taken to be the `lowest` detected log. With a share `p` of the samples under it,
    it lies at `z = ndtri(p)`. With `f` the normal density at `z` and `h = f / (1 - p)`, the
    detected logs have the standard deviation `spread = sigma * sqrt(1 + z h - h^2)`, and the
    others lie on average `sigma * (f / p + z)` below the limit.

    >>> non_detect_value(np.zeros(1), np.array([0.603]), np.array([500]), 1000).round(2)
    array([-0.8])
    """
    # Half a sample on each side keeps z finite where all, or none, were detected.
    share = (n_samples - n_detected + 0.5) / (n_samples + 1)
    z = ndtri(share)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    hazard = density / (1 - share)
    sigma = spread / np.sqrt(1 + z * hazard - hazard**2)
    return lowest - sigma * (density / share + z)


# The merged table's harmonised and filled layers, and each feature's quality by study.

_FEWEST_QCS_FOR_VARIATION = 3
_WEIGHT_OF_UNKNOWN_UNITS = 1e-12
"""Logs of an unknown base set a feature's common scale only if no study has it raw."""


Singles = NDArray[np.float32]


@dataclass(frozen=True)
class _Placed:
    """The features of one acquisition that the merged table keeps."""

    study: str
    is_raw: bool
    rows: Places
    columns: Places
    detected: Standard
    filled: Standard
    """With the location and scale of the detected values alone, a study that detects a feature
    less often would seem to have less of it."""
    fill: Floats
    """The log that stands in for a non-detect."""
    detection_rate: Floats
    qc_cv: Floats


def harmonise(
    merged: AnnData,
    studies: Iterable[StudyValues],
    *,
    steps: Collection[str] = CORRECTIONS,
    protect: str | None = None,
) -> None:
    """Add the layers, the features' quality and the record of corrections to a merged table."""
    design = protected_design(merged.obs, protect)
    rows_of = merged.obs.groupby("study", observed=True, sort=False).indices
    harmonised = np.full(merged.shape, np.nan, dtype=np.float32)
    placed, records = [], []
    for study in studies:
        for run in acquisitions(study, merged.obs, rows_of.get(study.name, [])):
            corrector = Corrector(run, steps, protect, design[run.rows])
            placed.append(_place(run, corrector, design[run.rows], harmonised))
            records.append(corrector.record)
    merged.layers["filled"] = _filled(harmonised, placed)
    if protect is not None:
        _restore_protected_effect(harmonised, placed)
    merged.layers["harmonised"] = harmonised
    merged.varm["common_scale"] = _common_scale(placed, merged.n_vars)
    merged.var = _with_quality(merged.var, placed)
    store_corrections(merged, records)


def corrected_intensities(merged: AnnData) -> Floats:
    """The filled layer as positive intensities, with the studies' mean location and scale."""
    location, scale = np.asarray(merged.varm["common_scale"]).T
    return np.exp(location + scale * np.asarray(merged.layers["filled"]))


def _place(run: Acquisition, corrector: Corrector, design: Floats, harmonised: Singles) -> _Placed:
    """Write an acquisition's standardised logs into their rows and columns."""
    used = run.real & np.isfinite(design).all(axis=1)
    if not used.any():  # Only controls, which have no covariate.
        used, design = run.real, np.zeros_like(design)
    design, n_real = design[used], int(run.real.sum())
    qcs = corrector.qcs & (run.study.scale == "raw")
    scores = np.empty(run.values.shape, dtype=np.float32)
    detected, filled, facts = [], [], []
    for block, logs in corrector.blocks():
        real = logs if run.real.all() else logs[run.real]
        fit = fit_groups(real if len(design) == n_real else logs[used], design)
        detected.append(standard := Standard.of(fit))
        count = standard.count if len(design) == n_real else np.isfinite(real).sum(axis=0)
        # A feature that no sample shows is constant, and any number will do for it.
        lowest = np.nan_to_num(np.fmin.reduce(real, axis=0))
        fill = non_detect_value(lowest, standard.scale, count, n_real)
        filled.append(Standard.of(fit.with_gaps_filled(fill, design)))
        facts.append((fill, count / n_real, _variation(logs[qcs])))
        logs -= standard.mean
        np.divide(logs, standard.scale, out=scores[:, block], casting="same_kind")

    kept = np.flatnonzero(run.columns >= 0)
    columns = run.columns[kept]
    for row, values in zip(run.rows, scores, strict=True):
        harmonised[row][columns] = values if len(kept) == len(values) else values[kept]
    standards = Standard.joined(detected, kept), Standard.joined(filled, kept)
    is_raw = run.study.scale == "raw"
    return _Placed(
        run.study.name, is_raw, run.rows, columns, *standards, *np.hstack(facts)[:, kept]
    )


def _filled(harmonised: Singles, placed: Sequence[_Placed]) -> Singles:
    """The harmonised values on the filled logs' scale, and no lower than a non-detect."""
    filled, size = np.full_like(harmonised, np.nan), harmonised.shape[1]
    shifts = protected_shifts([p.filled for p in placed], [p.columns for p in placed], size)
    for part, shift in zip(placed, shifts, strict=True):
        old, new = part.detected, part.filled
        factor, offset, floor = np.full((3, size), np.nan, dtype=np.float32)
        factor[part.columns] = old.scale / new.scale
        offset[part.columns] = (old.mean - new.mean) / new.scale + shift
        floor[part.columns] = (part.fill - new.mean) / new.scale + shift
        # fmax passes over NaN: that of a non-detect, and that of the columns of other methods.
        for row in part.rows:
            np.fmax(filled[row], np.fmax(harmonised[row] * factor + offset, floor), out=filled[row])
    return filled


def _restore_protected_effect(harmonised: Singles, placed: Sequence[_Placed]) -> None:
    size = harmonised.shape[1]
    shifts = protected_shifts([p.detected for p in placed], [p.columns for p in placed], size)
    for part, shift in zip(placed, shifts, strict=True):
        for row in part.rows:
            harmonised[row, part.columns] += shift


def _common_scale(placed: Sequence[_Placed], size: int) -> Floats:
    """Features x 2: the studies' mean location and scale, weighted by their detected values."""
    total, weight = np.zeros((size, 2)), np.zeros((size, 1))
    for part in placed:
        share = part.detected.count[:, None] * (1 if part.is_raw else _WEIGHT_OF_UNKNOWN_UNITS)
        total[part.columns] += share * np.column_stack([part.filled.mean, part.filled.scale])
        weight[part.columns] += share
    return total / np.where(weight > 0, weight, 1)


def _with_quality(var: pd.DataFrame, placed: Sequence[_Placed]) -> pd.DataFrame:
    columns: dict[str, Floats] = {}
    for part in placed:
        for measure, values in (("detection_rate", part.detection_rate), ("qc_cv", part.qc_cv)):
            column = columns.setdefault(f"{measure}_{part.study}", np.full(len(var), np.nan))
            column[part.columns] = values.round(4)
    quality = pd.DataFrame(columns, index=var.index)
    return pd.concat([var.drop(columns=list(columns), errors="ignore"), quality], axis=1)


def _variation(qc_logs: Floats) -> Floats:
    """The standard deviation of the QCs' intensities over their mean."""
    fit = fit_groups(np.exp(qc_logs), np.empty((len(qc_logs), 0)))
    mean = np.where(fit.count[0] >= _FEWEST_QCS_FOR_VARIATION, fit.mean[0], np.nan)
    return np.sqrt(fit.variance) / mean
