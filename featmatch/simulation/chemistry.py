"""The ions that the simulated studies draw from: masses, retention times and kinship."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.simulation.design import Design

GRADIENT_MINUTES = 15.0

_ELEMENT_MASSES = np.array([12, 1.007825032, 14.003074004, 15.99491462, 30.973761998, 31.972071174])
"""C, H, N, O, P and S."""

_ION_SHIFTS = np.array([1.007276, 2.010631, 22.989221, 18.033826, -17.003288, 38.963158])
"""m/z minus neutral mass: [M+H]+, its 13C peak, [M+Na]+, [M+NH4]+, [M+H-H2O]+ and [M+K]+."""


def draw_ions(n_ions: int, design: Design, rng: np.random.Generator) -> pd.DataFrame:
    """One row per ion, in order of `family` (a set of isomers) and of `compound` within it."""
    compound, ion_kind = _runs(n_ions, design.adducts, len(_ION_SHIFTS), rng)
    n_compounds = compound[-1] + 1
    family, isomer = _runs(n_compounds, design.isomers, 6, rng)
    n_families = family[-1] + 1

    mass, greasiness = _draw_formulas(n_families, rng)
    family_rt = GRADIENT_MINUTES * (0.05 + 0.8 * greasiness)
    elution = np.cumsum(0.08 + rng.exponential(0.25, n_compounds))
    after_first_isomer = elution - elution[np.arange(n_compounds) - isomer]
    compound_level = rng.normal(12.5, 1.4, n_compounds)
    return pd.DataFrame(
        {
            "family": family[compound],
            "compound": compound,
            "main_ion": ion_kind == 0,
            "mz": mass[family[compound]] + _ION_SHIFTS[ion_kind],
            "rt": (family_rt[family] + after_first_isomer)[compound],
            "level": compound_level[compound] - (ion_kind > 0) * rng.uniform(0.5, 2, n_ions),
        }
    )


def draw_membership(design: Design, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Which study measures which ion, as ions x studies.

    Each study takes the same share of every group of ions that the earlier studies have in
    common, so any two studies overlap as designed, to within rounding.
    """
    n = design.n_features
    member = np.ones((n, 1), dtype=bool)
    for _ in range(1, design.n_studies):
        grouped = member[np.lexsort(member.T)]
        steps = np.round(np.arange(len(grouped) + 1) * design.overlap)
        taken = np.diff(np.minimum(steps, n)) > 0
        own = np.zeros((n - taken.sum(), member.shape[1] + 1), dtype=bool)
        own[:, -1] = True
        member = np.vstack([np.column_stack([grouped, taken]), own])
    return rng.permutation(member)


def _runs(
    n: int, share: float, longest: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Group n items so that about `share` of them follow another: each one's group and rank."""
    sizes = np.minimum(rng.geometric(1 - share, n), longest)
    group = np.repeat(np.arange(n), sizes)[:n]
    return group, np.arange(n) - (np.cumsum(sizes) - sizes)[group]


def _draw_formulas(n: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Masses of plausible formulas, so that mass defects are real, and ranks of hydrophobicity."""
    carbon = np.clip(np.round(rng.gamma(3.5, 6.5, n)), 4, 70).astype(int)
    nitrogen = rng.poisson(rng.gamma(1.5, 1.2, n))
    oxygen = 1 + rng.binomial(carbon, rng.beta(1.6, 5, n))
    phosphorus = rng.binomial(2, 0.08, n)
    sulphur = rng.binomial(2, 0.08, n)
    unsaturation = rng.binomial(carbon, rng.beta(2, 6, n) * 0.9)
    hydrogen = 2 * (carbon + 1 - unsaturation) + nitrogen + phosphorus
    atoms = np.column_stack([carbon, hydrogen, nitrogen, oxygen, phosphorus, sulphur])
    greasiness = carbon - 1.5 * (oxygen + nitrogen) + rng.normal(0, 10, n)
    return atoms @ _ELEMENT_MASSES, (greasiness.argsort().argsort() + rng.random(n)) / n
