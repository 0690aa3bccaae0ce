"""Which samples enter the comparison, and which of them are not independent of each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import stdtr

from featmatch.comparison.inputs import Study
from featmatch.model.columns import as_flag
from featmatch.model.errors import InputError
from featmatch.model.records import merged_from
from featmatch.model.wording import joined, quoted
from featmatch.outcomes import (
    MOST_CLASSES,
    SET_HEADER,
    SUBJECT_HEADER,
    Classes,
    Contrast,
    as_labels,
    as_numbers,
    choose_contrast,
    covariate_table,
    has_values,
    header_pattern,
    known_outcomes,
    sample_column,
    subject_ids,
    without_missing_code,
    words_first,
)

NO_SUBJECT = "none"
CONTROLS = "QCs, blanks and standards"

_SPECIMEN_HEADER = header_pattern(r"(bio)?specimen(_original)?")
_REPLICATE_HEADER = header_pattern(r"(tech(nical)?|inj(ection)?|analytical)[\W_]*rep(licate)?")
_OTHER_MEANING = header_pattern(r"study|sample|sample_type|(batch|plate)(_.+)?")
_ID_WORD = re.compile(r"(?<![a-z])id$|(?-i:[a-z]I[Dd])$", re.IGNORECASE)

_FEWEST_GROUPS = 8
"""From so many groups on, their layout beside the outcome is no accident."""
_FEWEST_ALIKE_GROUPS = 4
_NESTED_SHARE = 0.9
_ALIKE_SHARE = 0.3
"""Groups that explain this share of the features' variance hold repeats of one thing."""
_FEWEST_TO_TELL = 5
_MOST_FEATURES = 500
_ALIKE_P_VALUE = 0.01


@dataclass(frozen=True)
class Selection:
    """The tables are indexed by the samples' rows in the input."""

    outcome: str
    contrast: Contrast | None
    samples: pd.DataFrame
    """`study`; `outcome` (a number; 1 for a case); ids for the `specimen`, the `subject` and the
    `cluster` of subjects, each within the next; the header that the clusters are `grouped_by`; and
    `is_repeat`: whether an earlier study has the same specimen or person."""
    covariates: pd.DataFrame
    """Numbers or text. A study that lacks a covariate altogether has it missing throughout."""
    left_out: dict[str, int]
    warnings: list[str]


def select_samples(
    data: AnnData,
    studies: Sequence[Study],
    outcome: str,
    case: Classes,
    control: Classes,
    subject: str | None,
    covariates: str | Sequence[str],
) -> Selection:
    """The real samples that have values, an outcome, and the covariates that their study has."""
    obs = data.obs.reset_index(drop=True)
    study = pd.concat([pd.Series(s.name, index=s.rows, dtype=object) for s in studies])
    left_out = {}

    def keep(wanted: pd.Series, reason: str) -> None:
        nonlocal obs
        if count := int((~wanted.loc[obs.index]).sum()):
            left_out[reason] = count
        obs = obs[wanted.loc[obs.index]]

    obs = obs.loc[study.index]
    keep(obs["sample_type"] == "sample", CONTROLS)
    real, column = obs, sample_column(obs, outcome, "--outcome")
    outcome = str(column.name)
    values, contrast = _outcomes(column, study, case, control)
    keep(known_outcomes(column, case, control).notna(), f"without a value of {outcome}")
    keep(values.notna(), "in neither group")
    keep(has_values(data, obs.index), "without any values")

    is_independent = subject is not None and subject.casefold() == NO_SUBJECT
    ids = pd.Series(np.nan, index=obs.index, dtype=object)
    if subject is not None and not is_independent:
        # Merging has given the name `specimen` to a column of its own.
        renamed = f"{subject}_original"
        ids = subject_ids(real, renamed if renamed in real else subject)[obs.index]
        # Among repeated visits, a sample without an id could be anyone's.
        is_revisit = ids.notna() & ids.groupby(study).transform(pd.Series.duplicated).astype(bool)
        has_visits = is_revisit.groupby(study).transform("any")
        keep(ids.notna() | ~has_visits, f"without a value of {ids.name}")
    subject = None if ids.name is None else str(ids.name)
    table = covariate_table(obs, covariates, [outcome, subject])
    warnings = []
    for name, known in table.notna().items():
        is_recorded = known.groupby(study).transform("any")
        keep(known | ~is_recorded, f"without a value of {name}")
        if lacking := study[known.index][~is_recorded].unique().tolist():
            warnings.append(
                f"{name!r} is unknown in {joined(lacking)}, and not adjusted for there."
            )

    samples = pd.DataFrame({"study": study, "outcome": values, "subject": ids}).loc[obs.index]
    is_repeat = _seen_in_earlier_study(studies, samples)
    if merged_from(data):
        is_repeat |= _specimen_in_earlier_study(obs, samples["study"])
    hints = (
        obs[[]]
        if is_independent
        else obs.drop(columns=[outcome, *filter(SET_HEADER.fullmatch, table)])
    )
    parts = [
        _with_repeats(one, samples.loc[rows], hints.loc[rows], subject)
        for one in studies
        if len(rows := samples.index[samples["study"] == one.name])
    ]
    if not parts:
        raise InputError(f"No sample has values, {outcome!r} and every --covariate.")
    samples = pd.concat(parts).assign(is_repeat=is_repeat)
    return Selection(outcome, contrast, samples, table.loc[obs.index], left_out, warnings)


def _outcomes(
    column: pd.Series, study: pd.Series, case: Classes, control: Classes
) -> tuple[pd.Series, Contrast | None]:
    """A numeric outcome as it is; otherwise 1 for cases, 0 for controls and NaN for the rest."""
    labels = known_outcomes(column, case, control)
    classes = sorted(labels.dropna().unique())
    if case is None and control is None and len(classes) > 2:
        if (numbers := as_numbers(labels)) is not None:
            if numbers.groupby(study).nunique().max() == 2:
                raise InputError(
                    f"The outcome {column.name!r} has at most two values in each study, but "
                    f"{quoted(classes)} in all. Code the groups alike, or name them with --case "
                    "and --control."
                )
            return without_missing_code(numbers, "--outcome"), None
        if len(classes) > MOST_CLASSES:
            raise InputError(
                f"The outcome {column.name!r} is text with {len(classes)} values "
                f"({quoted(words_first(classes), 5)}). If it is a number, empty the cells that are "
                "not; otherwise choose two groups with --case and --control."
            )
    contrast = choose_contrast(str(column.name), classes, case, control)
    codes = dict.fromkeys(contrast.cases, 1.0) | dict.fromkeys(contrast.controls, 0.0)
    return labels.map(codes).astype(float), contrast


def _with_repeats(
    study: Study, samples: pd.DataFrame, metadata: pd.DataFrame, subject_header: str | None
) -> pd.DataFrame:
    """One study's samples, with the ids of their specimens, subjects and clusters.

    Replicate injections and matched sets are known by their columns' headers. Any other column
    that shows repeats is refused, since samples wrongly taken as independent give false findings.
    """
    repeating = {
        str(header): ids
        for header, column in metadata.items()
        if not _OTHER_MEANING.fullmatch(str(header))
        and 2 < (ids := as_labels(column)).nunique() < ids.count()
    }
    specimen, grouped_by = pd.Series(samples.index, index=samples.index), None
    for header in list(filter(_SPECIMEN_HEADER.fullmatch, repeating)):
        # A column that names the material, such as plasma or serum, cuts across the outcome.
        if samples["outcome"].groupby(repeating[header]).nunique().max() == 1:
            specimen = _joined_by(specimen, repeating.pop(header))
    subject = cluster = _joined_by(specimen, samples["subject"])
    if subject.nunique() < specimen.nunique():
        grouped_by = subject_header
    for header in list(filter(SET_HEADER.fullmatch, repeating)):
        sets = _joined_by(subject, repeating[header])
        if not 2 < sets.nunique() < cluster.nunique():
            continue
        # One random intercept is fitted: the smaller unit's, unless whole sets share the outcome.
        if grouped_by is None or _share_explained(samples[["outcome"]], sets) > _NESTED_SHARE:
            cluster, grouped_by = _joined_by(cluster, repeating[header]), header

    if grouped_by is None and samples["subject"].isna().all():
        firsts = samples[~specimen.duplicated()]
        for header in filter(_REPLICATE_HEADER.fullmatch, map(str, metadata)):
            if specimen.is_unique and 1 < metadata[header].nunique() < len(samples) / 2:
                raise InputError(
                    f"In {study.name}, {header!r} shows replicate injections, which give false "
                    "findings if taken as independent. Say which belong together in a column "
                    f"`specimen`, or add --subject {NO_SUBJECT} if none do."
                )
        for header, ids in repeating.items():
            if _shows_repeats(header, ids[firsts.index].dropna(), firsts, study):
                raise InputError(
                    f"In {study.name}, {ids.count():,} samples share {ids.nunique():,} values of "
                    f"{header!r}. They look like repeated or matched samples, which give false "
                    f"findings if taken as independent. Add --subject {header!r}, or --subject "
                    f"{NO_SUBJECT} if every sample is from a different subject."
                )
    return samples.assign(
        specimen=specimen, subject=subject, cluster=cluster, grouped_by=grouped_by
    )


def _joined_by(group: pd.Series, ids: pd.Series) -> pd.Series:
    """Larger groups: those whose members share an id become one, under the first one's number."""
    of_group = ids.groupby(group).transform("first")
    return group.groupby(of_group).transform("first").fillna(group).astype(int)


def _shows_repeats(header: str, ids: pd.Series, samples: pd.DataFrame, study: Study) -> bool:
    """Whether samples with one id are of one subject, or of one matched set."""
    n_ids, outcome = ids.nunique(), samples["outcome"][ids.index]
    fewest = min(n_ids, len(ids) - n_ids)
    if fewest and SUBJECT_HEADER.fullmatch(header):
        return True
    if fewest < _FEWEST_ALIKE_GROUPS:
        return False
    is_nested = _share_explained(outcome.to_frame(), ids) > _NESTED_SHARE
    is_called_id = bool(_ID_WORD.search(header))
    if fewest >= _FEWEST_GROUPS:
        has_small_groups = n_ids > len(ids) / n_ids  # Plates and sites seldom have.
        counts = pd.crosstab(ids, outcome) if outcome.nunique() == 2 else pd.DataFrame()
        has_one_case_each = ((counts == 1).mean() > _NESTED_SHARE).any() and (
            (counts > 0).all(axis=1).mean() > _NESTED_SHARE
        )
        if (
            (is_called_id and has_small_groups)
            or (is_nested and (is_called_id or as_numbers(ids) is None))
            or has_one_case_each
        ):
            return True
    if not is_nested:
        return False
    profiles = _profiles(study, samples.loc[ids.index], study.columns)
    return _share_explained(profiles, ids) > _ALIKE_SHARE


def _share_explained(values: pd.DataFrame, ids: pd.Series) -> float:
    """The share of the columns' variance that lies between the ids, beyond chance."""
    within = ((values - values.groupby(ids).transform("mean")) ** 2).to_numpy().sum()
    total = values.var().sum()
    return 1 - within / (len(ids) - ids.nunique()) / total if total else 0.0


def _specimen_in_earlier_study(obs: pd.DataFrame, study: pd.Series) -> pd.Series:
    """Mark a later study's copies of a specimen. A copy counts where the first is not used."""
    is_copy = as_flag(obs.reindex(columns=["repeated_specimen"])["repeated_specimen"])
    if "specimen" not in obs:
        return is_copy
    first = study[is_copy.sort_values(kind="stable").index].groupby(as_labels(obs["specimen"]))
    return is_copy & (first.transform("first")[obs.index] != study)


def _seen_in_earlier_study(studies: Sequence[Study], samples: pd.DataFrame) -> pd.Series:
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
    one, other = (
        _profiles(study, people, columns).groupby(people["subject"]).mean().loc[ids].to_numpy()
        for study in pair
    )
    # Each namesake pair against the mean likeness of that subject to all the others.
    others = (other.sum(axis=0) - other) / (len(ids) - 1)
    excess = (one * (other - others)).mean(axis=1)
    t = excess.mean() / max(excess.std(ddof=1), 1e-12) * np.sqrt(len(ids))
    return bool(stdtr(len(ids) - 1, -t) > _ALIKE_P_VALUE)


def _profiles(study: Study, people: pd.DataFrame, columns: np.ndarray) -> pd.DataFrame:
    """Each sample's z-scores in some of these features, without dilution and the outcome."""
    own = people[people["study"] == study.name]
    columns = columns[:: len(columns) // _MOST_FEATURES + 1]
    logs = pd.DataFrame(np.nan, index=study.rows, columns=columns)
    for part in study.parts:
        features = np.flatnonzero(np.isin(part.columns, columns))
        logs[part.columns[features]] = part.logs(features)
    logs = logs.loc[own.index]
    scores = ((logs - logs.mean()) / logs.std().where(logs.std() > 0)).fillna(0)
    scores = scores.sub(scores.mean(axis=1), axis=0)
    outcome = own[["outcome"]].to_numpy() - own["outcome"].mean()
    return scores - outcome @ np.linalg.lstsq(outcome, scores)[0]
