"""The people and injections of one simulated study."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.simulation.design import Design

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
