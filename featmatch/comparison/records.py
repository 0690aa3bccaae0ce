"""What a comparison asks, and what it rests on in each study."""

from dataclasses import dataclass

from featmatch.merging.harmonising import Corrections
from featmatch.outcomes import Contrast


@dataclass(frozen=True)
class Question:
    """The columns of the samples' metadata that the model uses."""

    outcome: str
    contrast: Contrast | None
    """None for a numeric outcome."""
    subject: str | None
    covariates: tuple[str, ...]
    fdr: float

    @property
    def title(self) -> str:
        if self.contrast is None:
            return f"Effect of {self.outcome}"
        cases, controls = self.contrast.cases, self.contrast.controls
        return f"{self.outcome}: {', '.join(cases)} against {', '.join(controls)}"

    @property
    def unit(self) -> str:
        return "SD" if self.contrast else f"SD per unit of {self.outcome}"


@dataclass(frozen=True)
class StudyDesign:
    """The samples and terms of one study's model."""

    name: str
    n_samples: int
    n_subjects: int
    n_cases: int | None
    """Of the samples; None for a numeric outcome."""
    adjusted_for: tuple[str, ...]

    @property
    def has_repeats(self) -> bool:
        return self.n_subjects < self.n_samples


@dataclass(frozen=True)
class Methods:
    """All that the methods paragraph of a comparison must say."""

    question: Question
    studies: tuple[StudyDesign, ...]
    """Those in which anything was tested."""
    corrections: tuple[Corrections, ...]
    notes: tuple[str, ...]
    """Which samples and features were left out, and why."""
    warnings: tuple[str, ...]
    """The studies that could not be used, and covariates that a study lacks."""
