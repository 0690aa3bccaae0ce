"""Log, correct, impute and standardise one block of samples, a slice of features at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from featmatch.model.arrays import row_blocks
from featmatch.model.errors import InputError
from featmatch.model.settings import PreprocessSettings, Scale, Zeros
from featmatch.model.threads import in_threads
from featmatch.preprocessing.scale import infer_scale, infer_zeros, log_values

CELLS_PER_SLICE = 250_000
CELLS_TO_INFER_FROM = 200_000

MIN_OBSERVED, MAX_MISSING = 4, 0.8
"""A feature with fewer values, or with a larger share missing, is not correlated."""
SAMPLES_TO_SPARE = 3
"""The degrees of freedom that correlations need after the adjustment for covariates."""
SPREAD_LIMIT, PROFILE_LIMIT = 2.5, 4.0
"""Values are clipped at so many standard deviations, so that one failed injection or spiked sample
does not decide a feature's spread or its correlations."""
SMALLEST_SPREAD_SHARE = 0.1
"""Clipping leaves at least this share of a spread. A feature that is flat but for a few samples
would otherwise shrink to nothing."""
LOWEST_FILL = -2.0
"""Most gaps are peaks below the detection limit. They are filled with the feature's lowest value,
but no lower than this many standard deviations."""


def choose_covariates(samples: pd.DataFrame, requested: tuple[str, ...] | None) -> tuple[str, ...]:
    """The requested columns, checked; by default the batch, where it can be removed."""
    if requested is None:
        has_batches = "batch" in samples and samples["batch"].nunique() > 1
        return ("batch",) if has_batches and _leaves_freedom(samples[["batch"]]) else ()
    for column in requested:
        if column not in samples:
            raise InputError(
                f"--adjust-for names {column!r}, but the samples have only "
                f"{', '.join(map(repr, samples.columns))}. Give the column with --samples FILE."
            )
    if requested and len(samples) and not _leaves_freedom(samples[list(requested)]):
        raise InputError(
            f"Adjusting for {', '.join(requested)} would use up all {len(samples)} samples, as "
            f"nearly each has its own value. Name fewer or coarser columns in --adjust-for."
        )
    return requested


@dataclass(frozen=True)
class Nuisance:
    """Orthonormal columns over the samples that span a constant and the covariates.

    The covariate with most levels, such as the subject, gets sparse columns. A dense basis for it
    would grow with the square of the samples.
    """

    groups: csr_array
    others: NDArray[np.float32]

    @classmethod
    def of(cls, covariates: pd.DataFrame) -> "Nuisance":
        size = len(covariates)
        factors, columns = [np.zeros(size, dtype=np.intp)], [np.empty((size, 0))]
        for name, values in covariates.items():
            if name != "batch" and pd.api.types.is_numeric_dtype(values):
                numbers = values.astype(float)
                scores = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
                columns.append(scores.to_numpy()[:, None])
            else:
                factors.append(pd.factorize(values, use_na_sentinel=False)[0])
        finest, *coarser = sorted(factors, key=lambda codes: -codes.max(initial=0))
        groups = csr_array((np.bincount(finest)[finest] ** -0.5, (np.arange(size), finest)))
        others = np.hstack([*columns, *(codes[:, None] == np.unique(codes) for codes in coarser)])
        others = others - groups @ (groups.T @ others)
        directions, lengths, _ = np.linalg.svd(others, full_matrices=False)
        return cls(groups.astype(np.float32), directions[:, lengths > 1e-6].astype(np.float32))

    @property
    def rank(self) -> int:
        return self.groups.shape[1] + self.others.shape[1]

    def remove_from(self, profiles: NDArray[np.float32]) -> None:
        """Project each row, in place, onto what the covariates do not explain."""
        if self.groups.shape[1] == 1:
            profiles -= profiles.mean(axis=1, keepdims=True)
        else:
            profiles -= (profiles @ self.groups) @ self.groups.T
        if self.others.size:
            profiles -= (profiles @ self.others) @ self.others.T


def _leaves_freedom(covariates: pd.DataFrame) -> bool:
    return len(covariates) - Nuisance.of(covariates).rank >= SAMPLES_TO_SPARE


@dataclass(frozen=True)
class BlockStatistics:
    """Each feature's mean and standard deviation of the logs in one block, and how it was read."""

    level: NDArray[np.float64]
    spread: NDArray[np.float64]
    observed: NDArray[np.intp]
    usable: NDArray[np.bool_]
    dilution_removed: bool
    scale: Scale
    zeros: Zeros


def fill_profiles(
    profiles: NDArray[np.float32],
    values: NDArray[np.floating],
    rows: NDArray[np.intp],
    settings: PreprocessSettings,
    nuisance: Nuisance,
) -> BlockStatistics:
    """Write the standardised `values[rows]` into `profiles` (features x samples)."""
    some_values = values[:, :: profiles.size // CELLS_TO_INFER_FROM + 1][rows]
    scale = infer_scale(some_values) if settings.scale == "auto" else settings.scale
    zeros = infer_zeros(some_values, scale) if settings.zeros == "auto" else settings.zeros

    n_features, n_samples = profiles.shape
    level, spread = np.empty(n_features), np.empty(n_features)
    observed = np.empty(n_features, dtype=np.intp)

    def take_logs(part: slice) -> None:
        profiles[part] = log_values(values[rows, part], scale, zeros).T
        logs = profiles[part]
        observed[part] = n_samples - np.count_nonzero(np.isnan(logs), axis=1)
        # Measured from its largest value, a feature loses no precision in a sum of squares.
        origin = np.nan_to_num(np.fmax.reduce(logs, axis=1))
        below = np.fmin(logs - origin[:, None], 0)  # 0 where missing
        mean, spread[part] = _moments(below, observed[part])
        level[part] = origin + mean

    in_threads(take_logs, _slices(profiles))
    varies = spread > 1e-5 * np.maximum(np.abs(level), 1e-30)
    usable = varies & (observed >= max(MIN_OBSERVED, (1 - MAX_MISSING) * n_samples))

    dilution = None
    if settings.remove_dilution and usable.sum() >= FEWEST_FEATURES:
        chosen = np.flatnonzero(usable)[best_detected(observed[usable], level[usable])]
        dilution = log_dilution(profiles[chosen].T, level[chosen].astype(np.float32))

    def standardise(part: slice) -> None:
        logs = profiles[part]
        if dilution is not None:
            logs -= dilution
        logs -= level[part, None].astype(np.float32)
        mean, spread[part] = _winsorised_moments(logs, observed[part])
        usable[part] &= _standardise(logs, mean, spread[part], nuisance)
        level[part] += mean
        logs[~usable[part]] = 0

    in_threads(standardise, _slices(profiles))
    spread[~varies | (observed < MIN_OBSERVED)] = np.nan
    if scale == "standardised":
        level[:] = np.nan
    return BlockStatistics(level, spread, observed, usable, dilution is not None, scale, zeros)


def skewness_and_kurtosis(profiles: NDArray[np.float32]) -> NDArray[np.float32]:
    """The third and the fourth moment of each standardised row; NaN without samples."""
    moments = np.full((2, len(profiles)), np.nan, dtype=np.float32)
    for part in _slices(profiles) if profiles.size else ():
        squares = profiles[part] * profiles[part]
        moments[:, part] = np.vecdot(squares, profiles[part]), np.vecdot(squares, squares)
    return moments / profiles.shape[1]


def _slices(profiles: NDArray[np.float32]) -> Iterator[slice]:
    return row_blocks(len(profiles), profiles.shape[1], CELLS_PER_SLICE)


def _moments(filled: NDArray[np.float32], count: NDArray[np.intp]) -> tuple[NDArray, NDArray]:
    """Each row's mean and standard deviation over its `count` observed cells. The others are 0."""
    total, squares = filled.sum(axis=1).astype(float), np.vecdot(filled, filled)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = total / count
        return mean, np.sqrt(
            np.maximum(squares - total * mean, 0) / np.where(count > 1, count - 1, np.nan)
        )


def _winsorised_moments(
    logs: NDArray[np.float32], count: NDArray[np.intp]
) -> tuple[NDArray, NDArray]:
    """The mean and standard deviation, after clipping twice to mean +- SPREAD_LIMIT deviations."""
    is_seen = (~np.isnan(logs)).astype(np.float32)
    clipped = np.fmax(logs, 0) + np.fmin(logs, 0)  # 0 where missing
    mean, spread = _moments(clipped, count)
    smallest = SMALLEST_SPREAD_SHARE * spread
    for _ in range(2):
        reach = np.nan_to_num(SPREAD_LIMIT * spread)
        np.fmax(logs, (mean - reach).astype(np.float32)[:, None], out=clipped)
        np.fmin(clipped, (mean + reach).astype(np.float32)[:, None], out=clipped)
        clipped *= is_seen
        mean, spread = _moments(clipped, count)
    return mean, np.maximum(spread, smallest)


def _standardise(
    logs: NDArray[np.float32], level: NDArray, spread: NDArray, nuisance: Nuisance
) -> NDArray[np.bool_]:
    """Impute, remove the nuisance and scale rows in place; mark those with variance left."""
    with np.errstate(invalid="ignore", divide="ignore"):
        logs -= level[:, None].astype(np.float32)
        logs /= spread[:, None].astype(np.float32)
    np.clip(logs, -PROFILE_LIMIT, PROFILE_LIMIT, out=logs)
    lowest = np.nan_to_num(np.fmin.reduce(logs, axis=1, keepdims=True))
    np.copyto(logs, np.maximum(lowest, LOWEST_FILL), where=np.isnan(logs))
    nuisance.remove_from(logs)
    left = np.sqrt(np.einsum("ij,ij->i", logs, logs) / logs.shape[1])
    logs /= np.maximum(left, 1e-3)[:, None]
    return left > 1e-3


# Each injection's dilution: the factor that all its features have in common.

FEWEST_FEATURES = 20
"""With fewer, the common factor is mostly the features' own biology."""
_ENOUGH_FEATURES = 2000


def log_dilution(logs: NDArray[np.floating], mean_sample: NDArray[np.floating]) -> NDArray:
    """Probabilistic quotients: each injection's median log ratio to the mean sample.

    `logs` is injections x features, NaN where not detected. An injection without values gets 0.

    >>> log_dilution(np.array([[1, 2, 9], [np.nan, 0, 1]]), np.array([0.0, 1, 2]))
    array([ 1., -1.])
    """
    return np.nan_to_num(row_medians(logs - mean_sample))


def best_detected(detections: NDArray, level: NDArray | None = None) -> NDArray[np.intp]:
    """The positions of the features to estimate dilution from: the half detected most often.

    A feature near its detection limit is missing from dilute samples, which then seem less so.
    Of many features, an even selection is enough; `level` spreads it over all intensities.
    """
    chosen = np.flatnonzero(detections >= np.median(detections))
    if level is not None:
        chosen = chosen[np.argsort(level[chosen])]
    return chosen[:: len(chosen) // _ENOUGH_FEATURES + 1]


def row_medians(values: NDArray[np.floating]) -> NDArray:
    """Each row's median over its numbers. Unlike `numpy.nanmedian`, it is quick and silent."""
    ordered = np.sort(values, axis=1)
    count = np.count_nonzero(~np.isnan(ordered), axis=1)
    middle = np.column_stack([(count - 1) // 2, count // 2])
    return np.take_along_axis(ordered, middle, axis=1).mean(axis=1)
