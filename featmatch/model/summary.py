"""A summary: a study without samples, whose `var` holds aggregates of each feature's values."""

import re
from collections.abc import Iterable

from anndata import AnnData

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
