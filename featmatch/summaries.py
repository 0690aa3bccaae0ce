"""`featmatch.summarise`: what matching and meta-analysis need of a study, without its samples."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from featmatch import comparison
from featmatch.comparison.inputs import open_input
from featmatch.export.tables import write_csv
from featmatch.model.arrays import Floats, Indices
from featmatch.model.columns import as_flag, as_number, as_text
from featmatch.model.errors import FeatmatchWarning, InputError
from featmatch.model.progress import Progress, silent
from featmatch.model.settings import PreprocessSettings, Scale, Zeros
from featmatch.model.study import FEWEST_PEOPLE
from featmatch.model.wording import counted
from featmatch.outcomes import SUBJECT_HEADER, Classes, Sheets, as_labels, subject_ids
from featmatch.preprocessing import infer_scale, prepare
from featmatch.preprocessing.study import split_by_method
from featmatch.readers import StudySource
from featmatch.readers.summary import DESCRIPTORS, holds_numbers, with_checksums
from featmatch.result import MatchResult
from featmatch.solvers.sparse_gw import compress

PEOPLE_PER_COMPONENT, MOST_COMPONENTS = FEWEST_PEOPLE + 1, 60
"""The rank of the correlation factor. People's shares of k components sum to k, so with one person
to spare for each component, every share can be brought down to 1 in `FEWEST_PEOPLE`."""
_MOST_REWEIGHTINGS = 100
_PEOPLE_TO_TRY_FIRST = 30
_NOBODY = -1


def summarise(
    study: MatchResult | StudySource,
    output: str | os.PathLike[str] | None = None,
    *,
    correlations: bool = False,
    outcome: str | None = None,
    case: Classes = None,
    control: Classes = None,
    subject: str | None = None,
    covariates: str | Sequence[str] = (),
    samples: Sheets = None,
    correct: Iterable[str] | str | None = None,
    scale: Scale = "auto",
    zeros: Zeros = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Describe each feature of a study by aggregates of at least 5 people, and by no sample.

    `featmatch.match` takes the table, or its file, in place of the study. A summary is not
    anonymous: docs/summaries.md says what it can reveal.

    Parameters
    ----------
    study
        Anything that `featmatch.read` takes, or the result of matching one cohort's batches.
    output
        The CSV file to write, if any.
    correlations
        Add a low-rank factor of the correlation matrix. It helps where masses are coarse, and
        makes it easier to test whether a known person took part.
    outcome, case, control, covariates, correct
        As for `featmatch.compare`. With an outcome, the summary holds each feature's effect.
    subject
        The column that says whom each sample is from. By default, one with a header such as
        `subject` or `patient_id`. "none" declares that each sample is from another person.
    samples
        A table of further metadata, or a list of them.
    scale, zeros
        As for `featmatch.preprocess`.
    force
        Replace `output` if it exists.

    Returns
    -------
    pandas.DataFrame
        A row for each feature, as in the file.

    Examples
    --------
    >>> import featmatch
    >>> studies = featmatch.simulate(n_features=100).studies
    >>> summaries = {name: summarise(study) for name, study in studies.items()}
    >>> featmatch.match(summaries).merge().n_obs
    0
    """
    if outcome is None and (case or control or covariates or correct):
        raise InputError("--case, --control, --covariate and --correct need an --outcome.")
    settings = PreprocessSettings(scale, zeros)
    if output is not None:
        sheets = samples if isinstance(samples, list | tuple) else [samples]
        require_writable(Path(output).expanduser(), [study, *sheets], force=force)
    progress("Reading", 0, None)
    data = open_input(study, samples).data
    if data.n_obs == 0:
        raise InputError("The table has no samples to summarise. Match it as it is.")
    people = _people(data.obs, subject, outcome)

    progress("Summarising", 0, None)
    with threadpool_limits(1):  # so that sums are taken in one order
        parts = [_aggregates(data, people, settings, correlations=correlations)]
    if outcome is not None:
        effects = comparison.study_effects(
            data,
            outcome=outcome,
            case=case,
            control=control,
            subject=subject,
            covariates=covariates,
            correct=correct,
            scale=scale,
            zeros=zeros,
            fewest_people=FEWEST_PEOPLE,
            progress=progress,
        )
        parts.append(effects.reindex(data.var_names))
    table = with_checksums(_table(data.var, *parts))
    if output is not None:
        _write(table, Path(output).expanduser())
    return table


def _people(obs: pd.DataFrame, subject: str | None, outcome: str | None) -> Indices:
    """A number for each injection's person; `_NOBODY` for controls and for unknown people.

    Where several columns could name people, the one that gives the fewest counts.
    """
    is_real = (obs["sample_type"] == "sample").to_numpy()
    real = obs[is_real]
    columns = [as_labels(real[header]) for header in real.columns.intersection(["specimen"])]
    if subject is None:
        headers = [h for h in map(str, real) if SUBJECT_HEADER.fullmatch(h)]
        columns += [
            as_labels(real[h]).map(str.casefold, na_action="ignore")
            for h in headers
            if h.casefold() != (outcome or "").casefold()
        ]
    elif subject.casefold() != "none":
        columns.append(subject_ids(real, subject))
    repeating = [ids for ids in columns if ids.dropna().duplicated().any()]
    ids = min(repeating, key=pd.Series.nunique, default=real.index.to_series())
    if ids.nunique() < FEWEST_PEOPLE:
        by_column = f" by its column {ids.name!r}" if repeating else ""
        remedy = " If that column does not say whom the samples are from, give --subject."
        raise InputError(
            f"A summary needs samples from {FEWEST_PEOPLE} people, and this study has "
            f"{ids.nunique()}{by_column}. QCs, blanks and standards do not count."
            + (remedy if repeating and subject is None else "")
        )
    if unknown := int(ids.isna().sum()):
        warnings.warn(
            f"{ids.name!r} is empty for {counted(unknown, 'sample')}. Such a sample could be "
            "anyone's, so it does not count as a further person.",
            FeatmatchWarning,
            stacklevel=3,
        )
    people = np.full(len(obs), _NOBODY)
    people[is_real] = pd.factorize(ids, sort=True)[0]
    return people


def _aggregates(
    study: AnnData, people: Indices, settings: PreprocessSettings, *, correlations: bool
) -> pd.DataFrame:
    """What preprocessing gives the matcher for each feature. It is NaN where too few show it."""
    profiles = prepare(study, settings).profiles
    n_people, is_common = np.zeros(study.n_vars), np.zeros(study.n_vars, dtype=bool)
    for method in split_by_method(study, use_all_injections=False):
        rows = method.rows[people[method.rows] != _NOBODY]
        if (count := len(np.unique(people[rows]))) >= FEWEST_PEOPLE:
            n_people[method.columns] = count
            is_common[method.columns] = _shown_by_enough(
                np.asarray(study.X), rows, method.columns, people, settings.scale
            )
    if not is_common.any():
        raise InputError(f"No feature has values from {FEWEST_PEOPLE} people to summarise.")

    var = profiles.var
    # The mean of a feature that most samples lack tells most about its few carriers, who are
    # fewer than counted if pooled QCs are not marked. It also helps matching least.
    is_correlated = is_common & var["usable"].to_numpy()
    moments = var[["level", "spread", "skewness"]].astype(float).round(4)
    table = pd.DataFrame(
        {
            "n_people": np.where(n_people > 0, n_people, np.nan),
            "detection_rate": (1 - var["missing_fraction"]).round(3).where(is_common),
        }
    ).join(moments[is_correlated])
    if not correlations:
        return table
    owners = people[study.obs_names.get_indexer(profiles.obs_names)]
    values = np.asarray(profiles.X).T[np.ix_(is_correlated, owners != _NOBODY)]
    factor = _correlation_factor(values, owners[owners != _NOBODY])
    headers = [f"factor_{number + 1}" for number in range(factor.shape[1])]
    return table.join(pd.DataFrame(factor.round(3), var.index[is_correlated], headers))


def _shown_by_enough(
    values: NDArray[np.floating], rows: Indices, columns: Indices, people: Indices, scale: Scale
) -> NDArray[np.bool_]:
    """Mark the `columns` in which at least `FEWEST_PEOPLE` have a measured value."""
    # One sample each from a few people settles most features. One of their values may turn out
    # to be the fill, so one person more is needed.
    first = rows[np.unique(people[rows], return_index=True)[1][:_PEOPLE_TO_TRY_FIRST]]
    some = values[np.ix_(first, columns)]
    is_raw = (infer_scale(some) if scale == "auto" else scale) == "raw"
    enough = _measured(some, is_raw=is_raw).sum(axis=0) > FEWEST_PEOPLE

    rows = rows[np.argsort(people[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(people[rows], prepend=_NOBODY))
    measured = _measured(values[np.ix_(rows, columns[~enough])], is_raw=is_raw)
    enough[~enough] = np.logical_or.reduceat(measured, starts).sum(axis=0) >= FEWEST_PEOPLE
    return enough


def _measured(values: NDArray[np.floating], *, is_raw: bool) -> NDArray[np.bool_]:
    """Mark the cells (samples x features) that are neither gaps nor filled gaps.

    Many tables fill a feature's gaps with one number, so its most frequent value is taken for a
    gap if it repeats. Otherwise the mean and the spread would give away the few real values.
    """
    is_value = values > 0 if is_raw else np.abs(values) > 0
    ordered = np.sort(np.where(is_value, values, np.nan), axis=0)
    place = np.arange(len(values))[:, None]
    starts_run = np.diff(ordered, axis=0, prepend=np.nan) != 0
    earlier_copies = place - np.maximum.accumulate(place * starts_run, axis=0)
    most_frequent = np.take_along_axis(ordered, earlier_copies.argmax(axis=0)[None], axis=0)
    return is_value & ~((values == most_frequent) & earlier_copies.any(axis=0))


def _correlation_factor(profiles: NDArray[np.float32], people: Indices) -> Floats:
    """Principal components F of features x samples, for which F F' approximates the correlations.

    An unusual person would get a component of their own, which would be their profile. So people
    are weighted down until none holds more than 1 in `FEWEST_PEOPLE` of the variance along any
    direction that F spans. That share is at most the person's leverage: the sum of squares of
    their samples' entries in the leading singular vectors.
    """
    largest_share = 1 / FEWEST_PEOPLE
    n_people = len(np.unique(people))
    most = min(n_people // PEOPLE_PER_COMPONENT, MOST_COMPONENTS, len(profiles))
    scores = compress(profiles.T).astype(float) if most else np.empty(0)
    for rank in range(most, 0, -1):
        weights = np.bincount(people)[people] ** -0.5
        for _ in range(_MOST_REWEIGHTINGS):
            # About the plain mean, everyone else would depart from the unusual person alike.
            centred = scores - np.average(scores, axis=0, weights=weights**2)
            axes = np.linalg.svd(centred * weights[:, None], full_matrices=False)[0][:, :rank]
            leverage = np.bincount(people, np.vecdot(axes, axes))[people]
            if leverage.max() <= largest_share:
                return _unit_rows(profiles, weights) @ axes
            # Aiming below the limit ends the loop in a few steps.
            weights /= np.maximum(leverage / (0.9 * largest_share), 1) ** 0.5
    raise InputError(
        f"--correlations needs features that vary among {PEOPLE_PER_COMPONENT} people or more. "
        "Summarise this study without it."
    )


def _unit_rows(profiles: NDArray[np.float32], weights: NDArray[np.floating]) -> NDArray[np.float32]:
    """Rows whose inner products are the correlations, with the samples weighted by `weights`^2."""
    shares = (weights**2 / (weights @ weights)).astype(np.float32)
    rows = (profiles - (profiles @ shares)[:, None]) * np.sqrt(shares)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return rows


def _table(
    var: pd.DataFrame, aggregates: pd.DataFrame, effects: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The columns of the file, with no more digits than a spreadsheet keeps."""
    columns = {"id": var.index.to_series()}
    for name in (name for name in DESCRIPTORS if name in var and var[name].notna().any()):
        columns[name] = as_number(var[name]).round(6) if holds_numbers(name) else as_text(var[name])
    if "name_transferred" in columns:
        columns["name_transferred"] = as_flag(var["name_transferred"]).astype(str).str.upper()
    columns |= {str(name): column for name, column in aggregates.items()}
    is_withheld = aggregates["detection_rate"].isna()
    for name, column in effects.items() if effects is not None else ():
        is_number = holds_numbers(str(name))
        columns[str(name)] = (
            as_number(column).mask(is_withheld).map(_rounded) if is_number else as_text(column)
        )
    factors = [name for name in columns if name.startswith("factor_")]
    ordered = [name for name in columns if name not in factors] + factors
    return pd.DataFrame(columns)[ordered].reset_index(drop=True)


def _rounded(number: float) -> float:
    """Five significant digits; three where a spreadsheet would write an exponent."""
    return float(f"{number:.3g}" if abs(number) < 1e-4 else f"{number:.5g}")


def require_writable(path: Path, inputs: Iterable[object], *, force: bool) -> None:
    """Check, before any long work, that a summary can go to `path` and that nothing is lost."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of the CSV file to write.")
    for source in inputs:
        given = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if given and given.exists() and path.exists() and path.samefile(given):
            raise InputError(f"{path} is an input, and the summary would replace it.")
        if given and given.resolve() in path.resolve().parents:
            raise InputError(f"{path} lies in the study's folder. Write the summary elsewhere.")
    if os.path.lexists(path) and not force:
        raise InputError(f"{path} exists. Choose another name, or add --force (force=True).")


def _write(table: pd.DataFrame, path: Path) -> None:
    """Completely or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".featmatch-", dir=path.parent) as scratch:
            write_csv(table, Path(scratch, path.name))
            Path(scratch, path.name).replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Nothing was changed.") from error
