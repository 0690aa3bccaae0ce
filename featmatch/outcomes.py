"""The samples' metadata as `compare` and `associate` read it: subjects, classes and covariates."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.model.columns import as_text
from featmatch.model.errors import InputError
from featmatch.model.wording import quoted
from featmatch.readers import StudySource, require_sample_types, with_sample_metadata

Classes = str | float | Iterable[str | float] | None
Sheets = StudySource | Sequence[StudySource] | None

MOST_CLASSES = 12
"""A column with more values than this is taken to measure something, and not to name groups."""
_FEWEST_PER_GROUP = 3


def header_pattern(nouns: str) -> re.Pattern[str]:
    """For the header of a column that names such things: "plate", "Plate ID" or "plate_no"."""
    return re.compile(rf"({nouns})[\W_]*(id|identifier|code|no|nr|number|name)?\W*", re.IGNORECASE)


SUBJECT_HEADER = header_pattern(
    r"((host|study)[\W_]*)?(subj(ect)?|participant|patient|donor|individual|person|volunteer|"
    r"animal|mouse|rat|pid)"
)
SET_HEADER = header_pattern(
    r"(match(ed|ing)?|case[\W_]*(control)?|risk|twin|sib(ling)?)[\W_]*(set|pair|group)|"
    r"match(ed)?|pair|stratum|strata|family|household|litter|cage"
)
"""Sets of subjects who were chosen to be alike, or who share genes or a home."""
_PLACE_HEADER = header_pattern(
    r"(.*[\W_])?(site|cent(er|re)|clinic|hospital|cohort|region|country|lab|batch|plate|operator)"
)

# Tiers of names for the controls, the surest first: "placebo" beside "healthy" is the case.
_CONTROL_NAMES = (
    r"0|-|no?|false|neg(ative)?|(.*[\W_])?(controls?|ctrl|ctl)|healthy.*|hc|normal",
    r"placebo|vehicle|sham|mock|wt|wild.?type|pre|before|baseline|ref(erence)?|"
    r"un(treated|exposed|infected|affected)",
)
_CASE_NAMES = (
    r"\+|yes|true|pos(itive)?|cases?|patients?|diseased?|sick|ill|tumou?r|cancer|"
    r"treated|exposed|infected|affected|post|after|ko|knock.?out|mutant"
)
_SOUNDS_LIKE_NO_ANSWER = re.compile(
    r"\?+|n/a|#n/a|unk(nown)?|missing|tbd|not[ _](known|available|recorded|reported)", re.IGNORECASE
)


def with_sheets(study: AnnData, sheets: Sheets) -> AnnData:
    """The study with the sample sheets' columns in its `obs`, and all its sample types known."""
    if sheets is not None:
        for sheet in sheets if isinstance(sheets, list | tuple) else [sheets]:
            study = with_sample_metadata(study, sheet)
    require_sample_types(study)
    return study


def has_values(study: AnnData, rows: pd.Index) -> pd.Series:
    """Whether each of these injections shows any feature."""
    values = np.asarray(study.X)
    return pd.Series([np.any(np.abs(values[row]) > 0) for row in rows], index=rows, dtype=bool)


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


def without_missing_code(numbers: pd.Series, option: str) -> pd.Series:
    """The numbers, unless one of nines alone lies far from the rest, as 999 among ages does."""
    for code in (numbers.min(), numbers.max()):
        rest = numbers[numbers != code].dropna()
        is_apart = (rest - code).abs().min() > 2 * (rest.max() - rest.min()) > 0
        if is_apart and re.fullmatch(r"-?9+(\.9+)?", f"{code:.12g}"):
            raise InputError(
                f"{option} {numbers.name!r} runs from {rest.min():g} to {rest.max():g}, but also "
                f"has {code:.12g}, which looks like a code for no value. Empty those cells."
            )
    return numbers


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


def words_first(labels: Iterable[str]) -> list[str]:
    """The labels that are not numbers first, for a message about a column that should be."""
    return sorted(labels, key=lambda text: text.isascii() and text.replace(".", "", 1).isdecimal())


def covariate_table(
    obs: pd.DataFrame, names: str | Sequence[str], taken: Sequence[str | None]
) -> pd.DataFrame:
    """The named columns, each as floats or as text. `taken` are those of the other options.

    A name may list several, with commas. `study` is passed over: it is always allowed for.
    """
    columns = {}
    for text in [names] if isinstance(names, str) else names:
        for name in [text] if text in obs else map(str.strip, text.split(",")):
            if name.casefold() == "study":
                continue
            column = sample_column(obs, name, "--covariate")
            if column.name in taken:
                raise InputError(
                    f"--covariate {name!r} is also given to another option. They must name "
                    "different columns."
                )
            columns[str(column.name)] = _numbers_or_labels(column)
    return pd.DataFrame(columns, index=obs.index)


def _numbers_or_labels(column: pd.Series) -> pd.Series:
    labels = known_outcomes(column, None, None)
    if any(header.fullmatch(str(column.name)) for header in (_PLACE_HEADER, SET_HEADER)):
        return labels
    if (numbers := as_numbers(labels)) is not None:
        return numbers if names_groups(numbers) else without_missing_code(numbers, "--covariate")
    dates = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
    if labels.nunique() > MOST_CLASSES and dates.count() == labels.count():
        return (dates - dates.min()) / pd.Timedelta(days=1)
    parsed = pd.to_numeric(labels.dropna().drop_duplicates(), errors="coerce")
    if parsed.count() > MOST_CLASSES:
        raise InputError(
            f"--covariate {column.name!r} is text, though mostly numbers: it also has "
            f"{quoted(labels[parsed.index[~np.isfinite(parsed)]], 5)}. Empty those cells."
        )
    if labels.nunique() > max(MOST_CLASSES, labels.count() / 2):
        raise InputError(
            f"--covariate {column.name!r} is text with {labels.nunique():,} values in "
            f"{labels.count():,} samples, and a term for each would leave nothing to test. Give "
            "numbers, dates as 2020-12-31, or fewer groups."
        )
    return labels


def names_groups(covariate: pd.Series) -> bool:
    """Whether a covariate is text, or a few whole numbers that recur and so may be codes.

    If such numbers are a score after all, an offset for each still holds any straight line.

    >>> names_groups(pd.Series([1.0, 2.0, 3.0] * 4)), names_groups(pd.Series([31.0, 45.0, 52.0]))
    (True, False)
    """
    if covariate.dtype.kind != "f":
        return True
    most = min(MOST_CLASSES, covariate.count() / _FEWEST_PER_GROUP)
    return bool(2 < covariate.nunique() <= most and (covariate.dropna() % 1 == 0).all())


def indicators(labels: pd.Series) -> NDArray[np.float64]:
    """A column of zeros and ones for each label, and one for a missing label."""
    codes, distinct = pd.factorize(labels, sort=True, use_na_sentinel=False)
    return (codes[:, None] == np.arange(len(distinct))).astype(float)


@dataclass(frozen=True)
class Contrast:
    """Which classes of the outcome are cases, and which are controls."""

    cases: list[str]
    controls: list[str]

    def __str__(self) -> str:
        return f"{', '.join(self.cases)} against {', '.join(self.controls)}"


def known_outcomes(column: pd.Series, case: Classes, control: Classes) -> pd.Series:
    """The labels, missing where they say "unknown" or the like and neither side asks for that."""
    labels = as_labels(column)
    classes = sorted(labels.dropna().unique())
    wanted = named_classes(case, classes, "--case") + named_classes(control, classes, "--control")
    unknown = set(filter(_SOUNDS_LIKE_NO_ANSWER.fullmatch, classes)) - set(wanted)
    return labels.where(~labels.isin(unknown))


def choose_contrast(outcome: str, classes: list[str], case: Classes, control: Classes) -> Contrast:
    """A side that is not given takes the remaining classes. Neither, if the control is evident."""
    if not classes:
        raise InputError(f"No subject has a known value of the outcome {outcome!r}.")
    if len(classes) == 1:
        raise InputError(
            f"The outcome {outcome!r} has only one class, {classes[0]!r}. Give a column that tells "
            f"cases from controls."
        )
    cases, controls = (
        named_classes(case, classes, "--case"),
        named_classes(control, classes, "--control"),
    )
    if not cases and not controls:
        if len(classes) > 2:
            raise InputError(
                f"The outcome {outcome!r} has {len(classes)} classes: {quoted(classes)}. Choose "
                f"the contrast with --case and --control; each takes one class or several."
            )
        controls = [_evident_control(outcome, classes)]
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


def control_among(one: str, other: str) -> str | None:
    """The class that is the control by its name; None if the names do not say.

    >>> [control_among(*two) for two in (("WT", "KO"), ("IBD", "nonIBD"), ("AD", "CN"))]
    ['WT', 'nonIBD', None]
    """
    pairs = (one, other), (other, one)
    found = [
        *([a for a, _ in pairs if re.fullmatch(names, a, re.I)] for names in _CONTROL_NAMES),
        [a for a, b in pairs if re.fullmatch(rf"(non?|not|un)[\W_]*{re.escape(b)}", a, re.I)],
        [a for a, b in pairs if re.fullmatch(_CASE_NAMES, b, re.I)],
    ]
    first = next(filter(None, found), [])
    if first:
        return first[0] if len(first) == 1 else None
    # Of two doses or times the lower is the reference, but 1 and 2 are codes in either order.
    numbers = as_numbers(pd.Series([one, other], index=[one, other]))
    return None if numbers is None or set(numbers) == {1, 2} else str(numbers.idxmin())


def _evident_control(outcome: str, classes: list[str]) -> str:
    if (control := control_among(*classes)) is None:
        raise InputError(
            f"The outcome {outcome!r} has the classes {quoted(classes)}, and their names do not "
            "say which is the control. Name it with --control."
        )
    return control


def named_classes(given: Classes, classes: list[str], option: str) -> list[str]:
    """The classes that an option names, as the data spell them."""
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
