"""What can be adjusted in a simulation."""

import math
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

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
