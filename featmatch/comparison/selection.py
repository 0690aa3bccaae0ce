"""Which samples enter the comparison, with their outcomes, subjects and covariates."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import stdtr

from featmatch.comparison.inputs import Study
from featmatch.comparison.records import Question
from featmatch.model.columns import as_flag
from featmatch.model.errors import InputError
from featmatch.model.wording import joined, quoted
from featmatch.outcomes import (
    SUBJECT_HEADER,
    Classes,
    Contrast,
    as_labels,
    as_numbers,
    choose_contrast,
    known_outcomes,
    sample_column,
    subject_ids,
    words_first,
)

# Find the samples that come from one person, within a study and across studies.

_FEWEST_GROUPS = 8
_NESTED_SHARE = 0.9
_FEWEST_TO_TELL = 5
_MOST_FEATURES = 500
_ALIKE_P_VALUE = 0.01
_ID_WORD = re.compile(r"(?<![a-z])id$|(?-i:[a-z]I[Dd])$", re.IGNORECASE)


def repeated_subjects(samples: pd.DataFrame, outcome: pd.Series, known: Collection[str]) -> str:
    """The header of a column that shows several samples from one subject, or "" if none does.

    It is known by its header; or, whatever it is called, by many ids within each of which the
    outcome stays the same; or by being called an id and having more groups than samples in each,
    which plates and sites seldom have. `known` are the columns that have another meaning.
    """
    for header, column in samples.items():
        name, ids = str(header), as_labels(column).dropna()
        if name in known or not ids.duplicated().any():
            continue
        if SUBJECT_HEADER.fullmatch(name) and ids.nunique() > 2:
            return name
        n_ids, is_called_id = ids.nunique(), _ID_WORD.search(name)
        if min(n_ids, len(ids) - n_ids) < _FEWEST_GROUPS:
            continue
        if is_called_id and n_ids > len(ids) / n_ids:
            return name
        if (is_called_id or as_numbers(ids) is None) and _is_nested(outcome[ids.index], ids):
            return name
    return ""


def _is_nested(outcome: pd.Series, ids: pd.Series) -> bool:
    """Whether the ids explain nearly all of the outcome's variance."""
    repeats = len(ids) - ids.nunique()
    within = ((outcome - outcome.groupby(ids).transform("mean")) ** 2).sum() / repeats
    return bool(within < (1 - _NESTED_SHARE) * outcome.var())


def seen_in_earlier_study(studies: Sequence[Study], samples: pd.DataFrame) -> pd.Series:
    """Mark the samples of people whom an earlier study also has.

    `samples` has `study`, `subject` and `outcome`, and is indexed by row. Two studies may both
    number their people from 1, so a recurring id is one person unless the data show otherwise.
    """
    people = samples.dropna(subset="subject")
    first = people.groupby("subject")["study"].transform("first")
    recurring = people[people["study"] != first]
    is_repeat = pd.Series(False, index=samples.index)
    by_name = {study.name: study for study in studies}
    for (later, earlier), visits in recurring.groupby(["study", first[recurring.index]]):
        pair = by_name[str(earlier)], by_name[str(later)]
        is_repeat[visits.index] = not _are_strangers(pair, people, visits["subject"].unique())
    return is_repeat


def _are_strangers(pair: tuple[Study, Study], people: pd.DataFrame, ids: np.ndarray) -> bool:
    """Whether the subjects with these ids resemble their namesakes no more than other people."""
    columns = np.intersect1d(pair[0].columns, pair[1].columns)
    if min(len(ids), len(columns)) < _FEWEST_TO_TELL:
        return False
    columns = columns[:: len(columns) // _MOST_FEATURES + 1]
    one, other = (_profiles(study, people, columns).loc[ids].to_numpy() for study in pair)
    # Each namesake pair against the mean likeness of that subject to all the others.
    others = (other.sum(axis=0) - other) / (len(ids) - 1)
    excess = (one * (other - others)).mean(axis=1)
    t = excess.mean() / max(excess.std(ddof=1), 1e-12) * np.sqrt(len(ids))
    return bool(stdtr(len(ids) - 1, -t) > _ALIKE_P_VALUE)


def _profiles(study: Study, people: pd.DataFrame, columns: np.ndarray) -> pd.DataFrame:
    """Each subject's mean z-scores, without dilution and the outcome's effect."""
    own = people[people["study"] == study.name]
    logs = pd.DataFrame(np.nan, index=study.rows, columns=columns)
    for part in study.parts:
        features = np.flatnonzero(np.isin(part.columns, columns))
        logs[part.columns[features]] = part.logs(features)
    logs = logs.loc[own.index]
    scores = ((logs - logs.mean()) / logs.std().where(logs.std() > 0)).fillna(0)
    scores = scores.sub(scores.mean(axis=1), axis=0)
    outcome = own[["outcome"]].to_numpy() - own["outcome"].mean()
    scores -= outcome @ np.linalg.lstsq(outcome, scores)[0]
    return scores.groupby(own["subject"]).mean()


# Which samples enter the comparison, with their outcomes, subjects and covariates.

NO_SUBJECT = "none"
_MOST_CLASSES = 12
_NEVER_SUBJECTS = ("study", "sample", "sample_type", "specimen", "batch")


@dataclass(frozen=True)
class Selection:
    """The tables are indexed by the samples' rows in the input."""

    question: Question
    samples: pd.DataFrame
    """`study`, `outcome` (a number; 1 for a case), `subject`, and `is_repeat`: whether an earlier
    study has the same specimen or person."""
    covariates: pd.DataFrame
    """Numbers or text. A study that lacks a covariate altogether has it missing throughout."""
    notes: list[str]
    warnings: list[str]


def select_samples(
    data: AnnData,
    studies: Sequence[Study],
    *,
    outcome: str,
    case: Classes,
    control: Classes,
    subject: str | None,
    covariates: Sequence[str],
    fdr: float,
) -> Selection:
    obs = data.obs.reset_index(drop=True)
    study = pd.concat([pd.Series(s.name, index=s.rows, dtype=object) for s in studies])
    left_out = {}

    def keep(wanted: pd.Series, reason: str) -> None:
        nonlocal obs
        left_out[reason] = int((~wanted.loc[obs.index]).sum())
        obs = obs[wanted.loc[obs.index]]

    obs = obs.loc[study.index]
    keep(obs["sample_type"] == "sample", "QCs, blanks and standards")
    real, column = obs, sample_column(obs, outcome, "--outcome")
    values, contrast = _outcomes(column, case, control)
    keep(known_outcomes(column, case, control).notna(), f"without a value of {column.name}")
    keep(values.notna(), "in neither group")
    has_values = [np.any(np.abs(data.X[row]) > 0) for row in obs.index]
    keep(pd.Series(has_values, index=obs.index, dtype=bool), "without any values")

    is_independent = subject is not None and subject.casefold() == NO_SUBJECT
    ids = pd.Series(np.nan, index=obs.index, dtype=object)
    if subject is not None and not is_independent:
        ids = subject_ids(real, subject)[obs.index]
        # Among repeated visits, a sample without an id could be anyone's.
        is_revisit = ids.notna() & ids.groupby(study).transform(pd.Series.duplicated).astype(bool)
        has_visits = is_revisit.groupby(study).transform("any")
        keep(ids.notna() | ~has_visits, f"without a value of {ids.name}")
    subject = None if ids.name is None else str(ids.name)
    table = _covariates(obs, covariates, [str(column.name), subject])
    warnings = []
    for name, known in table.notna().items():
        is_recorded = known.groupby(study).transform("any")
        keep(known | ~is_recorded, f"without a value of {name}")
        if lacking := study[known.index][~is_recorded].unique().tolist():
            warnings.append(
                f"{name!r} is unknown in {joined(lacking)}, and not adjusted for there."
            )

    samples = pd.DataFrame({"study": study, "outcome": values, "subject": ids}).loc[obs.index]
    if not is_independent:
        _refuse_undeclared_visits(obs, samples, [*_NEVER_SUBJECTS, str(column.name)])
    samples["is_repeat"] = _repeated_specimens(obs) | seen_in_earlier_study(studies, samples)
    counts = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
    notes = [f"Injections left out: {counts}."] if counts else []
    if samples["is_repeat"].any():
        notes.append(
            f"{samples['is_repeat'].sum():,} samples repeat a specimen or subject of an earlier "
            "study, and were used only for features that no earlier study tested."
        )
    question = Question(str(column.name), contrast, subject, tuple(map(str, table)), fdr)
    return Selection(question, samples, table.loc[obs.index], notes, warnings)


def _outcomes(
    column: pd.Series, case: Classes, control: Classes
) -> tuple[pd.Series, Contrast | None]:
    """A numeric outcome as it is; otherwise 1 for cases, 0 for controls and NaN for the rest."""
    labels = known_outcomes(column, case, control)
    classes = sorted(labels.dropna().unique())
    if case is None and control is None and len(classes) > 2:
        if (numbers := as_numbers(labels)) is not None:
            return numbers, None
        if len(classes) > _MOST_CLASSES:
            raise InputError(
                f"The outcome {column.name!r} is text with {len(classes)} values "
                f"({quoted(words_first(classes), 5)}). If it is a number, empty the cells that are "
                "not; otherwise choose two groups with --case and --control."
            )
    contrast = choose_contrast(str(column.name), classes, case, control)
    codes = dict.fromkeys(contrast.cases, 1.0) | dict.fromkeys(contrast.controls, 0.0)
    return labels.map(codes).astype(float), contrast


def _covariates(obs: pd.DataFrame, names: Sequence[str], taken: list[str | None]) -> pd.DataFrame:
    columns = {}
    for name in (part for text in names for part in _headers_in(text, obs)):
        if name.casefold() == "study":  # Each study has a model of its own.
            continue
        column = sample_column(obs, name, "--covariate")
        if column.name in taken:
            raise InputError("--outcome, --subject and each --covariate must be different columns.")
        labels = known_outcomes(column, None, None)
        numbers = None if column.name == "batch" else as_numbers(labels)
        parsed = pd.to_numeric(labels.dropna().drop_duplicates(), errors="coerce")
        if numbers is None and column.name != "batch" and parsed.count() > _MOST_CLASSES:
            raise InputError(
                f"--covariate {name!r} is mostly numbers, but also has "
                f"{quoted(labels[parsed.index[~np.isfinite(parsed)]], 5)}. Empty those cells."
            )
        columns[column.name] = labels if numbers is None else numbers
    return pd.DataFrame(columns, index=obs.index)


def _headers_in(text: str, obs: pd.DataFrame) -> list[str]:
    return [text] if text in obs else [part.strip() for part in text.split(",")]


def _refuse_undeclared_visits(obs: pd.DataFrame, samples: pd.DataFrame, known: list[str]) -> None:
    """Repeated visits taken for independent samples give far too many findings."""
    for name, own in samples.groupby("study", sort=False):
        if own["subject"].notna().any():
            continue
        if header := repeated_subjects(obs.loc[own.index], own["outcome"], known):
            ids = as_labels(obs.loc[own.index, header])
            raise InputError(
                f"In {name}, {ids.count():,} samples share {ids.nunique():,} values of {header!r}. "
                "They look like repeated visits of the same subjects, which give false findings if "
                f"taken as independent. Add --subject {header!r}, or --subject {NO_SUBJECT} if "
                "every sample is from a different subject."
            )


def _repeated_specimens(obs: pd.DataFrame) -> pd.Series:
    """Later copies of a specimen. A copy counts where the first could not be used."""
    if "repeated_specimen" not in obs:
        return pd.Series(False, index=obs.index)
    is_copy = as_flag(obs["repeated_specimen"])
    if "specimen" not in obs:
        return is_copy
    specimen = as_labels(obs["specimen"])
    return is_copy & specimen[is_copy.sort_values(kind="stable").index].duplicated()[obs.index]
