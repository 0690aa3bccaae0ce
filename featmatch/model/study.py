"""A study: the AnnData, samples x features, that every stage after the readers relies on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.model.errors import InputError
from featmatch.model.reading import ReadingFacts
from featmatch.model.run import from_plain
from featmatch.model.sample_types import (
    SAMPLE_TYPES,
    sample_types_from_names,
)

NUMBER_COLUMNS = ("mz", "rt", "neutral_mass")
TEXT_COLUMNS = (
    "name",
    "polarity",
    "method",
    "adduct",
    "formula",
    "inchikey",
    "database_id",
    "identification_level",
)
FEATURE_COLUMNS = ("mz", "rt", "name", "neutral_mass", "ccs", *TEXT_COLUMNS[1:], "name_transferred")
"""The columns of `var` that have a fixed meaning, in order. The first three are always there."""


def features_by_method(var: pd.DataFrame) -> dict[str | None, NDArray[np.intp]]:
    """The positions of each LC method's features, in order of appearance; None for no method."""
    if "method" not in var:
        return {None: np.arange(len(var))}
    codes, names = pd.factorize(var["method"], use_na_sentinel=False)
    return {
        None if pd.isna(name) else str(name): np.flatnonzero(codes == code)
        for code, name in enumerate(names)
    }


def reading_facts(study: AnnData) -> ReadingFacts:
    return from_plain(ReadingFacts, study.uns.get("featmatch", {}).get("reading", {}))


def add_reading_facts(
    study: AnnData, *, notes: Sequence[str] = (), spectra_files: Sequence[str] = ()
) -> None:
    """Add to what the study says of how it was read. Copies that share its `uns` keep theirs."""
    facts = reading_facts(study)
    facts = replace(
        facts, notes=(*facts.notes, *notes), spectra_files=(*facts.spectra_files, *spectra_files)
    )
    own = {**study.uns.get("featmatch", {}), "reading": facts.for_uns()}
    study.uns = {**study.uns, "featmatch": own}


def make_study(
    values: np.ndarray,
    features: pd.DataFrame,
    samples: pd.DataFrame,
    *,
    source: str = "the study",
    reading: Mapping[str, Any] | None = None,
    allow_empty: bool = False,
) -> AnnData:
    """Check the parts of a study and put them together. None of the arguments is modified.

    Parameters
    ----------
    values
        Samples x features. A float32 or float64 array is shared, not copied.
    features
        Indexed by feature id. `rt` is in minutes.
    samples
        Indexed by sample name. Where `sample_type` is absent or missing, the name decides.
    source
        What error messages call the input.
    reading
        Plain facts on how the input was read, kept in `uns["featmatch"]["reading"]`.
    allow_empty
        Whether there may be no features, as in an inner join with no matches.
    """
    if len(features) == 0 and not allow_empty:
        raise InputError(f"{source}: there are no features. Export the feature table again.")
    var = _writable(_standard_features(features, source))
    obs = _writable(_standard_samples(samples, source))
    if values.dtype not in (np.float32, np.float64):
        values = values.astype(np.float64)
    _refuse_infinite(values, var.index, obs.index, source)
    return AnnData(values, obs=obs, var=var, uns={"featmatch": {"reading": dict(reading or {})}})


def _unique_text(labels: pd.Index, what: str, source: str) -> pd.Index:
    names = pd.Index(list(map(str, labels.tolist())), dtype=object)
    if names.has_duplicates:
        repeated = names[names.duplicated()][0]
        first, second = np.flatnonzero(names == repeated)[:2] + 1
        raise InputError(
            f"{source}: duplicate {what} {repeated!r} (numbers {first} and {second}). "
            f"Make every {what} unique."
        )
    return names


def _standard_features(features: pd.DataFrame, source: str) -> pd.DataFrame:
    var = features.set_axis(_unique_text(features.index, "feature id", source))
    var = var.assign(**{name: np.nan for name in FEATURE_COLUMNS[:3] if name not in var})
    for name in var.columns.intersection(NUMBER_COLUMNS):
        numbers = var[name].astype(np.float64)
        wrong = np.isinf(numbers) | (numbers < 0 if name == "rt" else numbers <= 0)
        if wrong.any():
            feature = wrong.idxmax()
            raise InputError(
                f"{source}: feature {feature!r} has {name} {numbers[feature]:g}, which is "
                f"impossible. Correct it, or leave it empty."
            )
        var[name] = numbers
    for name in var.columns.intersection(TEXT_COLUMNS):
        text = var[name].astype(object)
        var[name] = text.where(text.notna() & ~text.isin([""]), np.nan)
    standard = [name for name in FEATURE_COLUMNS if name in var]
    return var[standard + [name for name in var if name not in standard]]


def _writable(frame: pd.DataFrame) -> pd.DataFrame:
    """Give a copy that anndata can write, which it cannot if objects are all missing."""
    empty = [
        name for name, column in frame.items() if column.dtype == object and not column.count()
    ]
    return frame.astype(dict.fromkeys(empty if len(frame) else (), pd.StringDtype(na_value=np.nan)))


def _standard_samples(samples: pd.DataFrame, source: str) -> pd.DataFrame:
    obs = samples.set_axis(_unique_text(samples.index, "sample name", source))
    given = obs["sample_type"] if "sample_type" in obs else [None] * len(obs)
    by_name = sample_types_from_names(list(obs.index))
    types = [
        kind if isinstance(kind, str) and kind in SAMPLE_TYPES else named
        for kind, named in zip(given, by_name, strict=True)
    ]
    return obs.assign(sample_type=pd.Series(types, index=obs.index, dtype=object))


def _refuse_infinite(values: np.ndarray, ids: pd.Index, names: pd.Index, source: str) -> None:
    # fmax and fmin skip NaN and need no array of the input's size.
    if values.size == 0 or not any(np.isinf(f.reduce(values, None)) for f in (np.fmax, np.fmin)):
        return
    row = next(row for row in range(len(values)) if np.isinf(values[row]).any())
    raise InputError(
        f"{source}: feature {ids[np.isinf(values[row]).argmax()]!r} is infinite in sample "
        f"{names[row]!r}. Leave the cell empty if the value is missing, as after a log of 0."
    )


# A summary: a study without samples, whose `var` holds aggregates of each feature's values.

FEWEST_PEOPLE = 5
"""No number in a summary rests on fewer people."""

MARK, VERSION = "featmatch_summary", 1
"""The column that marks a summary, and the version of the format, which it holds."""

AGGREGATES = ("n_people", "detection_rate", "level", "spread", "skewness")

FACTOR = "correlation_factor"
"""In `varm` of a preprocessed summary: rows whose inner products approximate the correlations."""


def is_summary(study: AnnData) -> bool:
    return study.n_obs == 0 and MARK in study.var


def factor_columns(headers: Iterable[str]) -> list[str]:
    """The columns of the correlation factor, in their order.

    >>> factor_columns(["mz", "factor_10", "factor_2"])
    ['factor_2', 'factor_10']
    """
    found = [header for header in headers if re.fullmatch(r"factor_[0-9]+", header)]
    return sorted(found, key=lambda header: (len(header), header))


def matching_columns(study: AnnData) -> list[str]:
    """The columns of `var` that a summary has in place of samples. Other studies have none."""
    return [MARK, *AGGREGATES, *factor_columns(study.var)] if is_summary(study) else []
