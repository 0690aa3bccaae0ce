"""The settings of a run, shared by the command line and the API and saved with the result."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal, get_args

from featmatch.model.errors import InputError
from featmatch.model.evidence import EVIDENCE_KINDS

Scale = Literal["auto", "raw", "log", "standardised"]
Zeros = Literal["auto", "missing", "measured"]
Join = Literal["outer", "inner"]
CORRECTIONS = ("dilution", "batch", "drift")


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{option} must be one of {', '.join(choices)}; got {value!r}.")


@dataclass(frozen=True)
class PreprocessSettings:
    """How one study's values become the profiles that are correlated."""

    scale: Scale = "auto"
    zeros: Zeros = "auto"
    remove_dilution: bool = True
    use_all_injections: bool = False
    adjust_for: tuple[str, ...] | None = None
    """Columns of `obs` whose effects are removed. None means `batch`, where there is one."""

    def __post_init__(self) -> None:
        require_choice("--scale", self.scale, get_args(Scale))
        require_choice("--zeros", self.zeros, get_args(Zeros))


@dataclass(frozen=True)
class MzTolerance:
    """The half-width of an m/z window."""

    value: float
    unit: Literal["ppm", "Da"]

    @classmethod
    def parse(cls, text: str) -> "MzTolerance":
        """Read text such as `10ppm` or `0.01 Da`.

        >>> MzTolerance.parse("10 PPM")
        MzTolerance(value=10.0, unit='ppm')
        """
        found = re.fullmatch(r"\s*(\d*\.?\d+(?:e-?\d+)?)\s*(ppm|mda|da)\s*", str(text).lower())
        if not found or float(found[1]) == 0:
            raise InputError(
                f"--mz-tolerance needs a positive number and a unit, such as 10ppm or 0.01Da; "
                f"got {text!r}."
            )
        value = float(found[1]) / (1000 if found[2] == "mda" else 1)
        return cls(value, "ppm" if found[2] == "ppm" else "Da")


@dataclass(frozen=True)
class MatchSettings:
    """How one pair of studies is matched."""

    min_confidence: float = 0.8
    fdr: float = 0.05
    mz_tolerance: str | None = None
    mz_shift: float | None = None
    """The second study's masses minus the first's, in Da. Giving 0 skips the check for a shift."""
    evidence: tuple[str, ...] | None = None
    """The kinds of evidence to use. None means every kind that turns out to carry signal."""
    ignore_names: bool = False
    ignore_mz: bool = False

    def __post_init__(self) -> None:
        for option, value in (("--min-confidence", self.min_confidence), ("--fdr", self.fdr)):
            if not 0 <= value <= 1:
                raise InputError(f"{option} must be between 0 and 1; got {value}.")
        if self.mz_tolerance is not None:
            MzTolerance.parse(self.mz_tolerance)
        if self.mz_shift is not None and not math.isfinite(self.mz_shift):
            raise InputError(f"--mz-shift must be a number of Da; got {self.mz_shift}.")
        if self.evidence == ():
            raise InputError(f"--evidence needs at least one of {', '.join(EVIDENCE_KINDS)}.")
        for kind in self.evidence or ():
            require_choice("--evidence", kind, EVIDENCE_KINDS)

    def allows(self, kind: str) -> bool:
        return self.evidence is None or kind in self.evidence


@dataclass(frozen=True)
class MergeSettings:
    """Which consensus features the merged table keeps, and how its values are harmonised."""

    join: Join = "outer"
    min_studies: int | None = None
    protect: str | None = None
    correct: tuple[str, ...] = CORRECTIONS

    def __post_init__(self) -> None:
        require_choice("--join", self.join, get_args(Join))

    def fewest_studies(self, n_studies: int) -> int:
        if self.min_studies is None:
            return n_studies if self.join == "inner" else 1
        if self.min_studies not in range(1, n_studies + 1):
            raise InputError(
                f"--min-studies must be a whole number from 1 to {n_studies}, the number of "
                f"studies; got {self.min_studies}."
            )
        if self.join == "inner" and self.min_studies != n_studies:
            raise InputError(
                f"--join inner keeps features found in all {n_studies} studies, but --min-studies "
                f"is {self.min_studies}. Give only one of the two."
            )
        return int(self.min_studies)


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """The options that hold for a whole run. Each study's own are in its record."""

    matching: MatchSettings = MatchSettings()
    mz_shift: dict[str, float] = field(default_factory=dict)
    """How far the named studies' masses lie above the others', in Da."""
    reference: str | None = None
    all_pairs: bool = False
    carry: tuple[str, ...] = ()
    export: tuple[str, ...] = ()
    merging: MergeSettings = MergeSettings()


@dataclass(frozen=True)
class Command:
    """The command line that repeats a run, with and without the folders of its files."""

    words: tuple[str, ...]
    without_folder: tuple[str, ...]
