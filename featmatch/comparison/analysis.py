"""`featmatch.compare`: from a merged study and an outcome to the table of effects."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from featmatch.comparison.inputs import described_features, is_result, open_input, split_studies
from featmatch.comparison.meta_analysis import agree, q_values, random_effects
from featmatch.comparison.result import Comparison
from featmatch.comparison.selection import select_samples
from featmatch.comparison.study_effects import StudyEffects, estimate_effects
from featmatch.merging.harmonising import checked_steps
from featmatch.model.columns import as_flag, as_number, as_text
from featmatch.model.errors import FeatmatchWarning, InputError
from featmatch.model.progress import Progress, silent
from featmatch.model.settings import PreprocessSettings, Scale, Zeros
from featmatch.outcomes import Classes
from featmatch.readers import StudySource
from featmatch.result import MatchResult

_DESCRIPTORS = {
    "confidence": as_number,
    "mz": as_number,
    "rt": as_number,
    "method": as_text,
    "adduct": as_text,
    "name_source": as_text,
    "family_id": as_text,
    "family_role": as_text,
    "split_peak": as_flag,
    "high_in_blanks": as_flag,
}


def compare(
    study: MatchResult | StudySource,
    *,
    outcome: str,
    case: Classes = None,
    control: Classes = None,
    subject: str | None = None,
    covariates: str | Sequence[str] = (),
    samples: StudySource | Sequence[StudySource] | None = None,
    fdr: float = 0.05,
    correct: Iterable[str] | str | None = None,
    scale: Scale = "auto",
    zeros: Zeros = "auto",
    progress: Progress = silent,
) -> Comparison:
    """Test each feature against an outcome in each study, and combine the studies.

    Parameters
    ----------
    study
        A `MatchResult` or its folder, or a merged or single study that `featmatch.read` takes,
        with the values as read. It is not modified.
    outcome
        A column of the samples' metadata: two groups, or numbers.
    case, control
        The classes on each side. A side not given takes the rest; two classes need neither.
    subject
        The column of subject ids, where subjects have several samples. "none" declares that all
        samples are independent, whatever the metadata suggest.
    covariates
        Columns to adjust for, such as age. A column `batch` is adjusted for unasked.
    samples
        A table of further metadata, or a list of them.
    fdr
        The false discovery rate at which a feature is a hit.
    correct, scale, zeros
        As for `featmatch.match`, whose values are the defaults.

    Raises
    ------
    InputError
        For an outcome that is absent, constant or confounded with the study, and for repeated
        visits without `subject`.

    Examples
    --------
    >>> import featmatch
    >>> simulation = featmatch.simulate(n_features=100, case_rate=0.5)
    >>> comparison = compare(featmatch.match(simulation.studies), outcome="outcome")
    >>> list(comparison.effects.columns[:8])
    ['id', 'name', 'effect', 'se', 'p_value', 'q_value', 'i_squared', 'n_studies']
    """
    if not 0 < fdr < 1:
        raise InputError(f"--fdr must be between 0 and 1; got {fdr}.")
    values = PreprocessSettings(scale, zeros)
    steps = None if correct is None else checked_steps(correct)
    sheets = samples if isinstance(samples, list | tuple) else [] if samples is None else [samples]
    progress("Reading", 0, None)
    data = open_input(study, sheets)
    studies = split_studies(data, steps, values.scale, values.zeros, is_as_read=is_result(study))
    selection = select_samples(
        data,
        studies,
        outcome=outcome,
        case=case,
        control=control,
        subject=subject,
        covariates=[covariates] if isinstance(covariates, str) else covariates,
        fdr=fdr,
    )
    by_study = estimate_effects(studies, selection, data.n_vars, progress)
    for message in by_study.methods.warnings:
        warnings.warn(message, FeatmatchWarning, stacklevel=2)
    return Comparison(_effects_table(described_features(data, studies), by_study), by_study.methods)


def _effects_table(features: pd.DataFrame, by_study: StudyEffects) -> pd.DataFrame:
    """A row for each feature, by rising p-value."""
    studies, methods = by_study.effects, by_study.methods
    summary, i_squared = random_effects(studies)
    own_p = studies.p_value
    q, own_q = q_values(summary.p_value), np.array([q_values(row) for row in own_p])
    n_studies = np.isfinite(studies.effect).sum(axis=0)
    is_found = (np.vstack([q, own_q]) <= methods.question.fdr).any(axis=0)
    var = features.reset_index(drop=True)
    columns = {
        "id": features.index.to_numpy(dtype=object),
        "name": as_text(var["name"]),
        "effect": summary.effect,
        "se": summary.se,
        "p_value": summary.p_value,
        "q_value": q,
        "i_squared": i_squared,
        "n_studies": n_studies,
        "replicates": is_found & agree(studies),
        "single_study": n_studies == 1,
    }
    columns |= {name: typed(var[name]) for name, typed in _DESCRIPTORS.items() if name in var}
    for row, study in enumerate(methods.studies):
        columns |= {
            f"effect_{study.name}": studies.effect[row],
            f"se_{study.name}": studies.se[row],
            f"p_value_{study.name}": own_p[row],
            f"q_value_{study.name}": own_q[row],
            f"log2_fold_change_{study.name}": by_study.log2_fold_change[row],
        }
    return pd.DataFrame(columns).sort_values("p_value", kind="stable", ignore_index=True)
