"""Simulated studies and their truth, and what each study's instrument measures."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.model.errors import InputError
from featmatch.simulation.population import (
    GRADIENT_MINUTES,
    Biology,
    Cohort,
    Design,
    draw_biology,
    draw_cohort,
    draw_ions,
    draw_membership,
    numbered,
)


@dataclass(frozen=True, repr=False)
class Simulation:
    """Synthetic studies and the truth about them.

    Attributes
    ----------
    studies
        Studies named "a" to "z", then "s27", "s28", ..., in the form that `featmatch.read` returns.
    truth
        One row per ion. `id_<study>` is its feature id, missing where that study lacks it;
        `compound` is the name that studies give its main ion; `mz` is exact. With an outcome,
        `effect` is cases minus controls in standard deviations (at the last visit).
    design
        The options that made it.
    """

    studies: dict[str, AnnData]
    truth: pd.DataFrame
    design: Design

    def pairs(self, first: str = "a", second: str = "b") -> pd.DataFrame:
        """The true matches between two studies: `id_a` in the first and `id_b` in the second."""
        for name in (first, second):
            if name not in self.studies:
                raise InputError(f"No study is named {name!r}; use {', '.join(self.studies)}.")
        ids = {"id_a": self.truth[f"id_{first}"], "id_b": self.truth[f"id_{second}"]}
        return pd.DataFrame(ids).dropna().reset_index(drop=True)

    def __repr__(self) -> str:
        shapes = (f"{name}: {s.n_obs} x {s.n_vars}" for name, s in self.studies.items())
        return f"Simulation({', '.join(shapes)})"


def simulate(**options: Any) -> Simulation:
    """Make synthetic LC-MS studies of one population, with known matches.

    Parameters
    ----------
    **options
        The fields of `featmatch.simulation.Design`, chiefly `n_studies` (2), `n_features` (500),
        `n_samples` (60, before QCs and blanks), `overlap` (0.7) and `seed` (0). There may be
        1,000 studies, and 10^9 values in all.

    Returns
    -------
    Simulation
        Raw intensities, with NaN where missing. Ids and the order of features are random.

    Examples
    --------
    >>> simulation = simulate(n_features=200, overlap=0.5)
    >>> simulation
    Simulation(a: 66 x 200, b: 66 x 200)
    >>> len(simulation.pairs("a", "b"))
    100
    """
    design = Design(**options)
    rng = np.random.default_rng(design.seed)
    member = draw_membership(design, rng)
    ions = draw_ions(len(member), design, rng)
    biology = draw_biology(ions, design, rng)
    compound = ions["compound"].to_numpy()
    ions["name"] = numbered("Synthetic compound ", compound[-1] + 1)[compound]
    ions["named_in_all"] = rng.random(len(ions)) < design.named_in_all

    studies, ids = {}, {}
    for position, study_rng in enumerate(rng.spawn(design.n_studies)):
        name = design.study_names[position]
        measured = ions[member[:, position]]
        studies[name], ids[f"id_{name}"] = _measure(measured, position, biology, design, study_rng)
    truth = pd.DataFrame(ids, index=ions.index).assign(
        compound=ions["name"], mz=ions["mz"].round(5)
    )
    if design.case_rate is not None:
        truth["effect"] = np.where(biology.effect == 0, 0.0, biology.effect)[compound]
    return Simulation(studies, truth, design)


def _measure(
    ions: pd.DataFrame, position: int, biology: Biology, design: Design, rng: np.random.Generator
) -> tuple[AnnData, pd.Series]:
    """One study, and the id that it gives each of its ions."""
    columns = rng.permutation(len(ions))
    ids = numbered(design.study_names[position].upper(), len(ions))[columns]
    identified = ions["named_in_all"] | (rng.random(len(ions)) < design.named)
    var = pd.DataFrame(
        {
            "mz": measure_mz(ions, position, design, rng),
            "rt": measure_rt(ions, position, design, rng),
            "name": ions["name"].where(identified & ions["main_ion"]),
        }
    )
    cohort = draw_cohort(position, design, rng)
    study = AnnData(
        X=measure_intensities(ions, columns, biology, cohort, design, rng),
        obs=cohort.obs,
        var=var.set_axis(ids).sort_index(),
        uns={"featmatch": {"reading": {"format": "simulation"}}},
    )
    return study, pd.Series(ids, index=ions.index)


# What one laboratory's instrument makes of the true masses, times and concentrations.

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
