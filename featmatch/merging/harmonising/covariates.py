"""The columns of metadata whose effects must survive when studies or batches are levelled."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import chdtrc

from featmatch.merging.harmonising.acquisition import Flags, Floats, Places, fit_groups
from featmatch.model.columns import as_text, plain
from featmatch.model.errors import InputError

MAX_LEVELS = 12
MIN_VARIANCE_WITHIN = 0.1
"""With less of its variance inside the studies or batches, an effect is mostly their difference."""

_UNEVEN_P_VALUE = 0.05
_OVERALL_P_VALUE, _LEAST_OVERALL_DIFFERENCE = 0.001, np.log(1.1)
_MOST_TERMS = 24
_ABOUT_THE_RUN = re.compile(
    r"\b(batch|plate|rack|tray|well|vial|position|run|injection|order|sequence|date|timestamp|"
    r"acquired|acquisition|operator|instrument|column|lot|file|specimen|shared|pool)\b|^sample$"
)
"""Metadata under such headers is expected to go with the batches, and is not an outcome."""
_IDENTIFIER = re.compile(
    r"\b(id|no|nr|number|index|code|barcode|subject|patient|participant|donor|animal|pair|set)\b"
)
_ORIGIN = re.compile(r"\b(study|cohort|site|centre|center|lab|laboratory|source|dataset)\b")


@dataclass(frozen=True)
class Covariates:
    """The columns to allow for when batches are levelled by their samples' means."""

    names: tuple[str, ...]
    terms: Floats
    """Samples x terms, centred and orthonormal."""
    confounded: tuple[str, ...]
    """The columns that hardly vary within the batches, whose effects levelling would erase."""


def protected_design(samples: pd.DataFrame, column: str | None) -> Floats:
    """Injections x terms for the covariate, NaN where it is unknown or the injection a control."""
    if column is None:
        return np.empty((len(samples), 0))
    if column not in samples:
        raise InputError(
            f"--protect names {column!r}, but the samples have only "
            f"{', '.join(map(repr, samples.columns))}. Give the column with --samples FILE."
        )
    is_real = samples["sample_type"] == "sample"
    is_known = (is_real & samples[column].notna()).to_numpy()
    values = plain(samples.loc[is_known, [column]])[column]
    study = as_text(samples.loc[is_known, "study"])
    lacking = sorted(set(samples.loc[is_real, "study"]) - set(study))
    if lacking:
        raise InputError(
            f"Cannot protect {column!r}: no sample of {', '.join(lacking)} has a value for it. "
            "Give the values with --samples FILE."
        )
    _require_groups_or_numbers(values, column)
    is_numeric = pd.api.types.is_numeric_dtype(values)
    terms = _orthonormal(values.to_frame()) if is_numeric else group_terms(values)
    share = share_within(terms, pd.factorize(study)[0])
    if share < MIN_VARIANCE_WITHIN:
        raise InputError(
            f"Cannot protect {column!r}: it is confounded with study ({_spread(values, study)}). "
            f"Only {share:.0%} of its variation lies within studies, so its effect cannot be told "
            "from the difference between them, and protecting it would pass that difference off "
            "as a finding. Leave out --protect, and compare samples within studies only."
        )
    design = np.full((len(samples), terms.shape[1]), np.nan)
    design[is_known] = terms
    return design


def _require_groups_or_numbers(values: pd.Series, column: str) -> None:
    levels = values.nunique()
    if levels < 2:
        raise InputError(f"Cannot protect {column!r}: it does not vary among the real samples.")
    if levels > MAX_LEVELS and not pd.api.types.is_numeric_dtype(values):
        raise InputError(
            f"Cannot protect {column!r}: it is text with {levels} different values, and the limit "
            f"is {MAX_LEVELS}. Name a column of groups or of numbers."
        )


def _spread(values: pd.Series, study: pd.Series) -> str:
    def describe(part: pd.Series) -> str:
        if values.nunique() > MAX_LEVELS:
            return f"{part.min():g} to {part.max():g}"
        return ", ".join(f"{n} x {level}" for level, n in part.value_counts().items())

    return "; ".join(f"{name} has {describe(part)}" for name, part in values.groupby(study))


def uneven_covariates(
    samples: pd.DataFrame, batch: Places, protect: str | None, *, are_files: bool = False
) -> Covariates:
    """`protect`, and each other column that was not randomised over the batches.

    Between files, a column such as `cohort` or `site` only names the file, and is passed over.
    """
    uneven = []
    for name, values in described_columns(samples, protect):
        known = values.notna().to_numpy()
        is_text = not pd.api.types.is_numeric_dtype(values)
        as_groups = is_text or (name != protect and values.nunique() <= MAX_LEVELS)
        terms = group_terms(values[known]) if as_groups else _orthonormal(values[known].to_frame())
        p_value = unevenness(terms, batch[known])
        is_confounded = share_within(terms, batch[known]) < MIN_VARIANCE_WITHIN
        if name == protect:
            p_value = -1.0  # It goes first, however even it is.
        elif are_files and is_confounded and _ORIGIN.search(_words(name)):
            continue
        if p_value < _UNEVEN_P_VALUE:
            uneven.append((p_value, name, is_confounded, _completed(terms, known, batch)))

    names: list[str] = []
    design = np.empty((len(batch), 0))
    for _, name, is_confounded, terms in sorted(uneven, key=lambda found: found[:2]):
        wider = orth(np.hstack([design, terms]), rcond=1e-6)
        # Columns that each vary within the batches can still give the batch away together.
        fits = wider.shape[1] <= _MOST_TERMS and share_within(wider, batch) >= MIN_VARIANCE_WITHIN
        if not is_confounded and (fits or not names):
            names.append(name)
            design = wider
    return Covariates((*names,), design, tuple(name for _, name, is_so, _ in uneven if is_so))


def described_columns(
    samples: pd.DataFrame, protect: str | None = None
) -> Iterator[tuple[str, pd.Series]]:
    """The columns that vary and describe the samples themselves, as numbers or as a few groups."""
    for name, values in plain(samples).items():
        words = _words(str(name))
        if name != protect and (_ABOUT_THE_RUN.search(words) or name == "study"):
            continue
        if values.dtype.kind == "f":
            values = values.where(np.isfinite(values))
        levels = values.nunique()
        is_measured = values.dtype.kind in "iuf" and (
            name == protect or not (_IDENTIFIER.search(words) or _counts_samples(values.dropna()))
        )
        if levels >= 2 and (levels <= MAX_LEVELS or is_measured):
            yield str(name), values


def unevenness(terms: Floats, group: Places, parent: Places | None = None) -> float:
    """The p-value of orthonormal terms' differences between groups, within any `parent` groups.

    The number of samples times the terms' variance between the groups is chi-squared. For
    categories that is Pearson's test, and for numbers an analysis of variance.
    """
    parent = np.zeros_like(group) if parent is None else parent
    between = np.sum(_within(terms, parent) ** 2) - np.sum(_within(terms, group) ** 2)
    freedom = terms.shape[1] * (len(np.unique(group)) - len(np.unique(parent)))
    return float(chdtrc(freedom, len(terms) * max(between, 0))) if freedom else 1.0


def groups_that_differ(samples: pd.DataFrame, dilution: Floats) -> tuple[str, ...]:
    """The columns whose groups clearly differ in their log dilution."""
    found = []
    for name, values in described_columns(samples):
        group = pd.factorize(values)[0]
        known = dilution[group >= 0, None]
        if group.max() < MAX_LEVELS and np.ptp(known) > 0:
            group = group[group >= 0]
            p_value = unevenness(orth(known - known.mean()), group)
            difference = np.ptp(fit_groups(known, group=group).mean)
            if p_value < _OVERALL_P_VALUE and difference > _LEAST_OVERALL_DIFFERENCE:
                found.append(name)
    return (*found,)


def share_within(terms: Floats, group: Places) -> float:
    """The least share of its variance that any mix of orthonormal terms has within the groups."""
    within = _within(terms, group)
    return max(0.0, np.linalg.eigvalsh(within.T @ within)[0])


def _within(terms: Floats, group: Places) -> Floats:
    return terms - fit_groups(terms, group=group).mean[group]


def group_terms(labels: pd.Series) -> Floats:
    """Centred orthonormal columns that span the differences between groups."""
    return _orthonormal(pd.get_dummies(labels, drop_first=True))


def _orthonormal(columns: pd.DataFrame) -> Floats:
    terms = columns.to_numpy(dtype=float)
    return orth(terms - terms.mean(axis=0))


def _completed(terms: Floats, known: Flags, batch: Places) -> Floats:
    """The terms for all samples, centred. One that lacks the value gets its batch's mean.

    At the overall mean, such samples would flatten the effect within their batch.
    """
    whole = fit_groups(terms, group=batch[known], n_groups=int(batch.max()) + 1).mean[batch]
    whole[known] = terms
    return whole - whole.mean(axis=0)


def _counts_samples(numbers: pd.Series) -> bool:
    """Whether the numbers are running numbers: whole, all different and close together."""
    is_dense = numbers.max() - numbers.min() < 10 * len(numbers)
    return bool(is_dense and numbers.is_unique and (numbers % 1 == 0).all())


def _words(header: str) -> str:
    """`PlateID_2` as `plate id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", header).lower().strip()
