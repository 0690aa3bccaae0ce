"""Reading the samples' metadata for an analysis: columns, subjects, and cases against controls."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.model.columns import as_text
from featmatch.model.errors import InputError
from featmatch.model.wording import quoted

# Read the columns that describe the samples.

SUBJECT_HEADER = re.compile(
    r"((host|study)[\W_]*)?(subj(ect)?|participant|patient|donor|individual|person|volunteer|"
    r"animal|mouse|rat|pid)[\W_]*(id|identifier|code|no|nr|number|name)?",
    re.IGNORECASE,
)
"""The headers under which metadata say whom a sample came from."""


def sample_column(obs: pd.DataFrame, name: str, option: str) -> pd.Series:
    """The column of this name or, failing that, the only one that differs from it just in case."""
    alike = [column for column in obs if str(column).casefold() == name.casefold()]
    name = alike[0] if len(alike) == 1 else name
    if name not in obs:
        raise InputError(
            f"{option} names the column {name!r}, but the samples have only {quoted(obs.columns)}. "
            f"Check the spelling, or give the column with --samples FILE."
        )
    if obs[name].isna().all():
        raise InputError(
            f"{option}: the column {name!r} is empty for every real sample. Check that the sample "
            f"names in --samples are those of the study."
        )
    return obs[name]


def as_labels(column: pd.Series) -> pd.Series:
    """Text without surrounding spaces; missing where that leaves nothing."""
    return as_text(column).map(lambda text: text.strip() or None, na_action="ignore").astype(object)


def as_numbers(column: pd.Series) -> pd.Series | None:
    """The column as floats, if every entry that it has is a finite number."""
    text = as_labels(column)
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    return numbers if np.isfinite(numbers).sum() == text.count() else None


def subject_ids(obs: pd.DataFrame, name: str) -> pd.Series:
    """The ids as text. Ids that differ only in case are refused, as they may be one person."""
    ids = as_labels(sample_column(obs, name, "--subject"))
    distinct = ids.dropna().drop_duplicates()
    spellings = distinct.groupby(distinct.str.casefold()).transform("size")
    if (spellings > 1).any():
        alike = sorted(distinct[spellings > 1], key=str.casefold)
        raise InputError(
            f"Some subject ids differ only in case ({quoted(alike, 4)}). Spell each person's id "
            f"one way, and give different people different ids."
        )
    return ids


def indicators(labels: pd.Series) -> NDArray[np.float64]:
    """A column of zeros and ones for each label, and one for a missing label."""
    codes, distinct = pd.factorize(labels, sort=True, use_na_sentinel=False)
    return (codes[:, None] == np.arange(len(distinct))).astype(float)


def words_first(labels: Iterable[str]) -> list[str]:
    """The labels that are not numbers first, for a message about a column that should be."""
    return sorted(labels, key=lambda text: text.isascii() and text.replace(".", "", 1).isdecimal())


# Which classes of the outcome are cases, and which are controls.

Classes = str | float | Iterable[str | float] | None

# The surest first, since a disease can be called "nonalcoholic" or "unspecified".
_CONTROL_NAMES = (
    r"0|-|no?|false|neg(ative)?|controls?|ctrl|healthy.*|hc|normal",
    r"placebo|vehicle|sham|wt|wild.?type|pre|before|baseline",
    r"non.*|un.*ed",
)
_SOUNDS_LIKE_NO_ANSWER = re.compile(
    r"\?+|n/a|#n/a|unk(nown)?|missing|tbd|not[ _](known|available|recorded|reported)", re.IGNORECASE
)


@dataclass(frozen=True)
class Contrast:
    cases: list[str]
    controls: list[str]


def known_outcomes(column: pd.Series, case: Classes, control: Classes) -> pd.Series:
    """The labels, missing where they say "unknown" or the like and neither side asks for that."""
    labels = as_labels(column)
    classes = sorted(labels.dropna().unique())
    wanted = _named(case, classes, "--case") + _named(control, classes, "--control")
    unknown = set(filter(_SOUNDS_LIKE_NO_ANSWER.fullmatch, classes)) - set(wanted)
    return labels.where(~labels.isin(unknown))


def choose_contrast(outcome: str, classes: list[str], case: Classes, control: Classes) -> Contrast:
    """A side that is not given takes the remaining classes. Two classes need neither."""
    if not classes:
        raise InputError(f"No subject has a known value of the outcome {outcome!r}.")
    if len(classes) == 1:
        raise InputError(
            f"The outcome {outcome!r} has only one class, {classes[0]!r}. Give a column that tells "
            f"cases from controls."
        )
    cases, controls = _named(case, classes, "--case"), _named(control, classes, "--control")
    if not cases and not controls:
        if len(classes) > 2:
            raise InputError(
                f"The outcome {outcome!r} has {len(classes)} classes: {quoted(classes)}. Choose "
                f"the contrast with --case and --control; each takes one class or several."
            )
        controls = [min(classes, key=_rank_as_control)]
    others = [label for label in classes if label not in cases + controls]
    contrast = Contrast(cases or others, controls or others)
    if not contrast.cases or not contrast.controls or set(cases) & set(controls):
        raise InputError(
            f"--case and --control must each get at least one of {quoted(classes)}, and none "
            f"that the other has."
        )
    named = {label.casefold(): label for label in cases + controls}
    for label in others:
        if not (cases and controls) and label.casefold() in named:
            raise InputError(
                f"The outcome {outcome!r} has both {named[label.casefold()]!r} and {label!r}. If "
                f"they are one class, spell it one way; if not, give both --case and --control."
            )
    return contrast


def _rank_as_control(label: str) -> int:
    fits = [bool(re.fullmatch(names, label, re.IGNORECASE)) for names in _CONTROL_NAMES]
    return [*fits, True].index(True)


def _named(given: Classes, classes: list[str], option: str) -> list[str]:
    if given is None:
        return []
    items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    chosen = set()
    for text in as_labels(pd.Series(list(items), dtype=object)).fillna(""):
        chosen |= {text} if text in classes else {part.strip() for part in text.split(",")}
    chosen = {_as_spelt(label, classes) for label in chosen}
    if unknown := sorted(chosen - set(classes)):
        raise InputError(
            f"{option} names {quoted(unknown)}, but the outcome's classes are {quoted(classes)}."
        )
    return sorted(chosen)


def _as_spelt(label: str, classes: list[str]) -> str:
    """The only class that is this label in any letter case. A sheet's TRUE is read as True."""
    alike = [known for known in classes if known.casefold() == label.casefold()]
    return alike[0] if len(alike) == 1 else label
