"""What a comparison asks, what it rests on in each study, and what each study found."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from featmatch.merging.harmonising import Corrections
from featmatch.outcomes import Contrast

SD = "SD"
"""The unit of a difference between two groups, in residual standard deviations."""
SD_PER_UNIT = "SD per unit"
"""The same for a numeric outcome."""

ESTIMATES = ("effect", "se", "p_value")
UNCORRECTED = ("uncorrected", "uncorrected_se", "uncorrected_p_value")
ON_DILUTION = (*UNCORRECTED, "cautious_p_value", "level_ratio", "level_z")
"""Where dilution was corrected: the estimates without that; the corrected p-value if non-detects
that dilution can explain are not taken as low; and the overall level of cases over that of
controls, with its z-score."""
STUDY_COLUMNS = (*ESTIMATES, "log2_fold_change", "n_subjects", "n_cases", *ON_DILUTION)


@dataclass(frozen=True)
class Question:
    outcome: str | None
    """A column of the samples' metadata. None where only tables of effects were combined."""
    contrast: Contrast | None
    """None for a numeric outcome, and where the tables do not say."""
    fdr: float
    unit: str
    """Of the pooled effect. Empty where the studies' effects are of different kinds."""

    @property
    def title(self) -> str:
        if self.contrast is None:
            return f"Effect of {self.outcome}" if self.outcome else "The studies' own effects"
        return f"{self.outcome}: {self.contrast}" if self.outcome else str(self.contrast)


@dataclass(frozen=True, kw_only=True)
class StudyDesign:
    """Where one study's effects come from. Counts are 0 where the study does not give them."""

    name: str
    source: Literal["samples", "summary", "table"]
    """Its samples, a summary that featmatch made of them, or a table from any other model."""
    unit: str
    outcome: str | None = None
    contrast: Contrast | None = None
    n_samples: int = 0
    n_subjects: int = 0
    n_cases: int | None = None
    """Of the samples, or in a summary of the subjects. None without groups."""
    n_injections: int = 0
    """More than the samples, where replicate injections were averaged."""
    samples_by_method: dict[str, int] = field(default_factory=dict)
    grouped_by: str | None = None
    """The column whose values each have a random intercept: subjects, or sets of them."""
    adjusted_for: tuple[str, ...] = ()
    """Each term and how it was taken, as "site (3 groups)"."""
    has_non_detects: bool = False
    has_unmeasured_batches: bool = False
    used_sandwich: bool = False
    """These three say whether it was so for any tested feature."""
    is_selected: bool = False
    """Whether it lists only features that were significant, so that its p-values are biased."""
    is_reversed: bool = False
    """Whether it compared the classes the other way round, and its effects were turned."""

    @property
    def has_repeats(self) -> bool:
        return self.n_subjects < self.n_samples


@dataclass(frozen=True)
class StudyEffects:
    design: StudyDesign
    table: pd.DataFrame
    """`STUDY_COLUMNS` for every feature of the input, by position; NaN where it was not tested."""


@dataclass(frozen=True, kw_only=True)
class Matching:
    """How the studies' features were joined."""

    studies: tuple[str, ...]
    n_shared: int
    """The consensus features that at least two studies have."""
    min_confidence: float | None
    """None where the merged table does not say."""


@dataclass(frozen=True, kw_only=True)
class Methods:
    """All that the summary and the methods paragraph of a comparison must say."""

    question: Question
    studies: tuple[StudyDesign, ...]
    """Those that gave any effect."""
    matching: Matching | None
    corrections: tuple[Corrections, ...]
    left_out: dict[str, int]
    """The numbers of injections that were not used, by reason."""
    exclusions: tuple[str, ...]
    """Sentences on the samples that were left out of some tests only."""
    was_checked_uncorrected: bool
    """Whether any study was tested without the correction for dilution too."""
    cautions: tuple[str, ...]
    """What the design means for the findings."""
    notes: tuple[str, ...]
    """On the input, and on the features that were not tested."""
    warnings: tuple[str, ...]
    """The studies that could not be used, and covariates that a study lacks."""
