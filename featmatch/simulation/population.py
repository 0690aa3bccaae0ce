"""The design of a simulation, and the population of compounds and subjects drawn from it."""

import math
import string
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.model.errors import InputError
from featmatch.model.settings import require_choice

MAX_STUDIES = 1000
MAX_FEATURES = 1_000_000
MAX_VALUES = 1_000_000_000

_COUNTS = {
    "n_studies": (1, MAX_STUDIES),
    "n_features": (1, MAX_FEATURES),
    "n_visits": (1, math.inf),
    "n_qc": (0, math.inf),
    "n_blanks": (0, math.inf),
    "seed": (0, math.inf),
}
_RANGES = {
    "overlap": (0, 1),
    "isomers": (0, 0.9),
    "adducts": (0, 0.9),
    "correlation": (0, 1),
    "rt_drift": (0, 1),
    "rt_noise": (0, 100),
    "mz_error_ppm": (0, 10_000),
    "mz_offset_ppm": (-10_000, 10_000),
    "response": (0, 3),
    "dilution": (0, 3),
    "noise": (0, 3),
    "missing": (0, 0.9),
    "named": (0, 1),
    "named_in_all": (0, 1),
    "effect": (-10, 10),
    "affected": (0, 1),
}


@dataclass(frozen=True, kw_only=True)
class Design:
    """The keywords of `simulate`. Spreads of intensity are standard deviations of natural logs."""

    n_studies: int = 2
    n_features: int = 500
    """The number of features in each study."""
    n_samples: int | Sequence[int] = 60
    """Real samples in each study, or one count per study. 0 gives a bare list of features."""
    overlap: float = 0.7
    """The share of a study's features that any one other study also has."""
    seed: int = 0
    isomers: float = 0.2
    """The share of compounds that are an isomer of another: same mass, near RT, correlated."""
    adducts: float = 0.2
    """The share of features that are a further adduct or the 13C peak of a compound."""
    correlation: float = 0.7
    """The typical share of a compound's variance that unrelated compounds share."""
    rt_drift: float = 0.5
    """From 0, one time axis for all, to 1, strongly stretched and bent gradients."""
    rt_noise: float = 0.02
    """Minutes; the scale of each study's heavy-tailed scatter. The gradient takes 15 minutes."""
    mz_error_ppm: float = 1.5
    mz_offset_ppm: float = 2.0
    """How far above the first study's calibration the second's lies. Later ones lie within it."""
    response: float = 0.6
    """The spread of the factor by which a study's instrument scales each feature."""
    dilution: float = 0.2
    noise: float = 0.12
    """The spread between repeated injections."""
    missing: float = 0.05
    """The share of the real samples' values that is missing, mostly under the detection limit."""
    named: float = 0.1
    """The share of compounds that each study has identified independently of the others."""
    named_in_all: float = 0.02
    """The share of compounds that every study which measures them has identified."""
    n_qc: int = 4
    n_blanks: int = 2
    case_rate: float | Sequence[float] | None = None
    """The share of subjects who are cases, or one share per study. Adds `obs["outcome"]`."""
    effect: float = 0.8
    """How far cases lie from controls in an affected compound, in standard deviations."""
    affected: float = 0.05
    """The share of compounds that differ between cases and controls."""
    n_visits: int = 1
    """Samples per subject. Above 1, adds `subject` and `week`, and the effect grows with time."""
    dtype: Literal["float64", "float32"] = "float64"

    def __post_init__(self) -> None:
        for option, limits in (_COUNTS | _RANGES).items():
            _require_within(option, getattr(self, option), *limits, whole=option in _COUNTS)
        require_choice("dtype", self.dtype, ("float64", "float32"))
        for count in self.per_study("n_samples"):
            _require_within("n_samples", count, 0, math.inf, whole=True)
        if self.case_rate is not None:
            for rate in self.per_study("case_rate"):
                _require_within("case_rate", rate, 0, 1, whole=False)
        injections = sum(self.per_study("n_samples")) + self.n_studies * (self.n_qc + self.n_blanks)
        # The truth has a column for each study, and the less they overlap, the more rows.
        n_ions = self.n_features / max(self.overlap, 1 / self.n_studies)
        n_values = max(injections * self.n_features, round(n_ions * self.n_studies))
        if n_values > MAX_VALUES:
            raise InputError(
                f"These studies would hold {n_values:,} values; the limit is {MAX_VALUES:,}. "
                "Ask for fewer features, samples or studies."
            )

    @property
    def study_names(self) -> list[str]:
        """`a` to `z`, and then `s27`, `s28` and so on."""
        letters = string.ascii_lowercase[: self.n_studies]
        return [*letters, *(f"s{k}" for k in range(len(letters) + 1, self.n_studies + 1))]

    def per_study(self, option: str) -> list:
        """An option that may differ between studies, as one value for each."""
        value = getattr(self, option)
        values = [value] * self.n_studies if np.ndim(value) == 0 else list(value)
        if len(values) != self.n_studies:
            raise InputError(
                f"{option} needs one value, or one for each of the {self.n_studies} studies; "
                f"got {len(values)}."
            )
        return values


def _require_within(option: str, value: float, low: float, high: float, *, whole: bool) -> None:
    if not low <= value <= high or (whole and not isinstance(value, int | np.integer)):
        kind = "a whole number" if whole else "a number"
        limits = f"of at least {low}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"{option} must be {kind} {limits}; got {value}.")


# The ions that the simulated studies draw from: masses, retention times and kinship.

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
    group = np.zeros(n)
    for _ in range(1, design.n_studies):
        grouped = member[np.argsort(group, kind="stable")]
        steps = np.round(np.arange(len(grouped) + 1) * design.overlap)
        taken = np.diff(np.minimum(steps, n)) > 0
        own = np.zeros((n - taken.sum(), member.shape[1] + 1), dtype=bool)
        own[:, -1] = True
        member = np.vstack([np.column_stack([grouped, taken]), own])
        group = np.concatenate([2 * taken, np.ones(len(own))])  # Not taken, new, or taken.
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


# How compounds vary together between people. Every study samples the same population.

_N_FACTORS = 60
_FAMILIES_PER_MODULE = 20
_BLOCK_VALUES = 2_000_000
_ISOMER_LIKENESS = 0.5
_MODULE_SHARE = 0.4


@dataclass(frozen=True)
class Biology:
    """A factor model with one row per compound, each of variance 1.

    Broad factors (diet, age, flora) touch every compound in its own way, which makes correlation
    profiles distinguishable. A module (a pathway, a lipid class) moves its members together.
    """

    loadings: NDArray[np.float32]
    module: NDArray[np.intp]
    module_weight: NDArray[np.float32]
    own_weight: NDArray[np.float32]
    family: NDArray[np.intp]
    spread: NDArray[np.float64]
    """The standard deviation of the compound's natural log."""
    effect: NDArray[np.float64]
    """Cases minus controls, in standard deviations."""

    def vary(
        self, compounds: NDArray[np.intp], draw: Callable[[int], NDArray[np.float32]]
    ) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Standardised values for sorted `compounds`, a block of rows at a time.

        `draw(k)` gives k independent standard normal rows, with a column for each sample.
        """
        factors = draw(_N_FACTORS)
        used_modules, module = np.unique(self.module[compounds], return_inverse=True)
        modules = draw(len(used_modules))
        families = self.family[compounds]
        step = max(1, _BLOCK_VALUES // max(1, factors.shape[1]))
        # Blocks end between families, whose members share their draws.
        starts = np.unique(np.searchsorted(families, families[::step]))
        for start, stop in zip(starts, [*starts[1:], len(compounds)], strict=True):
            rows = slice(start, stop)
            chosen = compounds[rows]
            values = _draw_for(families[rows], draw) * _ISOMER_LIKENESS**0.5
            values += _draw_for(chosen, draw) * (1 - _ISOMER_LIKENESS) ** 0.5
            values *= self.own_weight[chosen, None]
            values += self.module_weight[chosen, None] * modules[module[rows]]
            values += self.loadings[chosen] @ factors
            yield rows, values


def draw_biology(ions: pd.DataFrame, design: Design, rng: np.random.Generator) -> Biology:
    family = ions.groupby("compound")["family"].first().to_numpy()
    n, n_families = len(family), family[-1] + 1
    n_modules = max(1, n_families // _FAMILIES_PER_MODULE)
    module = rng.choice(n_modules, n_families, p=rng.dirichlet(np.full(n_modules, 1.5)))[family]

    def directions(count: int) -> NDArray[np.float32]:
        return rng.standard_normal((count, _N_FACTORS), dtype=np.float32)

    loadings = directions(n_modules)[module] + directions(n_families)[family] + 1.2 * directions(n)
    loadings /= np.arange(1, _N_FACTORS + 1) ** 0.5
    shared = design.correlation ** rng.gamma(6, 1 / 6, n)
    loadings *= (np.sqrt(shared * (1 - _MODULE_SHARE)) / np.linalg.norm(loadings, axis=1))[:, None]
    affected = rng.permutation(n) < np.ceil(design.affected * n)
    return Biology(
        loadings=loadings,
        module=module,
        module_weight=np.sqrt(shared * _MODULE_SHARE).astype(np.float32),
        own_weight=np.sqrt(1 - shared).astype(np.float32),
        family=family,
        spread=rng.lognormal(-0.5, 0.35, n),
        effect=affected * design.effect * rng.choice([-1.0, 1.0], n),
    )


def _draw_for(
    labels: NDArray[np.intp], draw: Callable[[int], NDArray[np.float32]]
) -> NDArray[np.float32]:
    """A row for each label, the same wherever the label recurs."""
    distinct, position = np.unique(labels, return_inverse=True)
    return draw(len(distinct))[position]


# The people and injections of one simulated study.

_WEEKS_BETWEEN_VISITS = 4
_STABLE_SHARE = 0.5
"""How much of a compound's variance stays with a subject from visit to visit."""


@dataclass(frozen=True)
class Cohort:
    obs: pd.DataFrame
    """The real samples, then the QCs, then the blanks."""
    subject: NDArray[np.intp]
    exposure: NDArray[np.float64]
    """How much of the case-control effect each real sample shows, from 0 to 1."""

    def draw(self, n_rows: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """Standard normal rows over the real samples, alike within a subject."""
        values = rng.standard_normal((n_rows, len(self.subject)), dtype=np.float32)
        if "subject" not in self.obs:
            return values
        stable = rng.standard_normal(values.shape, dtype=np.float32)[:, self.subject]
        return _STABLE_SHARE**0.5 * stable + (1 - _STABLE_SHARE) ** 0.5 * values


def draw_cohort(position: int, design: Design, rng: np.random.Generator) -> Cohort:
    prefix = design.study_names[position].upper()
    n = design.per_study("n_samples")[position]
    subject, visit = np.divmod(np.arange(n), design.n_visits)
    samples = pd.DataFrame({"sample_type": "sample"}, index=numbered(f"{prefix}_S", n))
    n_subjects = -(-n // design.n_visits)
    if design.n_visits > 1:
        samples["subject"] = numbered(f"{prefix}_P", n_subjects)[subject]
        samples["week"] = (_WEEKS_BETWEEN_VISITS * visit + rng.integers(0, 2, n)).astype(float)
    is_case = np.zeros(n, dtype=bool)
    if design.case_rate is not None:
        n_cases = round(design.per_study("case_rate")[position] * n_subjects)
        is_case = (rng.permutation(n_subjects) < n_cases)[subject]
        samples["outcome"] = np.where(is_case, "case", "control")
    n_qc, n_blanks = (design.n_qc, design.n_blanks) if n else (0, 0)
    others = numbered(f"{prefix}_QC", n_qc).append(numbered(f"{prefix}_Blank", n_blanks))
    obs = samples.reindex(samples.index.append(others))
    obs["sample_type"] = np.repeat(["sample", "qc", "blank"], [n, n_qc, n_blanks])
    return Cohort(obs, subject, is_case * (visit + 1) / design.n_visits)


def numbered(prefix: str, n: int) -> pd.Index:
    """Names of one width, so that they sort as they count."""
    width = len(str(n))
    return pd.Index([f"{prefix}{number:0{width}}" for number in range(1, n + 1)], dtype=str)
