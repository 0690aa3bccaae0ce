"""What one laboratory's instrument makes of the true masses, times and concentrations."""

from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.simulation.biology import Biology
from featmatch.simulation.chemistry import GRADIENT_MINUTES
from featmatch.simulation.cohort import Cohort
from featmatch.simulation.design import Design

_BLANK_LOG_RATIO = -4.0
_MISSING_AT_RANDOM = 0.1
"""The share of missing values that are peaks the software failed to pick, whatever their size."""


def measure_mz(
    ions: pd.DataFrame, position: int, design: Design, rng: np.random.Generator
) -> NDArray[np.float64]:
    offset = design.mz_offset_ppm * (position if position < 2 else rng.uniform(-1, 1))
    error = design.mz_error_ppm * rng.standard_t(8, len(ions))
    return np.round(ions["mz"].to_numpy() * (1 + 1e-6 * (offset + error)), 5)


def measure_rt(
    ions: pd.DataFrame, position: int, design: Design, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Retention times on a monotone warp of the first study's axis."""
    drift = design.rt_drift if position else 0.0
    phase = np.pi * ions["rt"].to_numpy() / GRADIENT_MINUTES
    # The bends' slopes sum to less than 1, so the order of elution holds.
    slopes = drift * np.array([0.5, 0.3, 0.15]) * rng.uniform(0.4, 1, 3) * rng.choice([-1, 1], 3)
    warped = phase + sum(slope * np.sin(k * phase) / k for k, slope in enumerate(slopes, 1))
    minutes = warped * GRADIENT_MINUTES / np.pi * np.exp(drift * rng.uniform(-0.3, 0.6))
    compound = ions["compound"].to_numpy()
    # The ions of a compound elute together, so they share nearly all of their scatter.
    scatter = rng.standard_t(3, compound[-1] + 1)[compound] + rng.normal(0, 0.1, len(ions))
    return np.round(np.abs(minutes + design.rt_noise * scatter), 3)


def measure_intensities(
    ions: pd.DataFrame,
    columns: NDArray[np.intp],
    biology: Biology,
    cohort: Cohort,
    design: Design,
    rng: np.random.Generator,
) -> NDArray[np.floating]:
    """Whole-number peak areas, injections x features, with each ion in its place in `columns`."""
    compound = ions["compound"].to_numpy()
    level = (
        ions["level"].to_numpy() + rng.normal(0, 0.5) + rng.normal(0, design.response, len(ions))
    )
    spread = biology.spread[compound] * rng.lognormal(0, 0.1, len(ions))
    limit = _detection_limit(level, spread, design, rng)
    n_real = len(cohort.subject)
    is_blank = (cohort.obs["sample_type"] == "blank").to_numpy()
    injection_level = (_BLANK_LOG_RATIO * is_blank).astype(np.float32)
    injection_level[:n_real] = rng.normal(0, design.dilution, n_real)

    areas = np.empty((len(ions), len(cohort.obs)), dtype=design.dtype)
    for rows, values in biology.vary(compound, partial(cohort.draw, rng=rng)):
        if design.case_rate is not None:
            values += np.outer(biology.effect[compound[rows]], cohort.exposure)
        logs = design.noise * rng.standard_normal((len(values), len(is_blank)), dtype=np.float32)
        logs[:, :n_real] += values * spread[rows, None].astype(np.float32)
        logs += level[rows, None].astype(np.float32)
        logs += injection_level
        unpicked = rng.random(logs.shape, dtype=np.float32) < design.missing * _MISSING_AT_RANDOM
        logs[unpicked | (logs < limit)] = np.nan
        areas[columns[rows]] = np.ceil(np.exp(logs))
    return areas.T


def _detection_limit(
    level: NDArray[np.float64],
    spread: NDArray[np.float64],
    design: Design,
    rng: np.random.Generator,
) -> float:
    if design.missing == 0:
        return -np.inf
    ion = rng.integers(len(level), size=20_000)
    total_spread = np.sqrt(spread**2 + design.dilution**2 + design.noise**2)
    logs = rng.normal(level[ion], total_spread[ion])
    return float(np.quantile(logs, design.missing * (1 - _MISSING_AT_RANDOM)))
