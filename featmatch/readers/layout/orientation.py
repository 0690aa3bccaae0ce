"""Tell whether the features of a table are its rows or its columns."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from featmatch.model.errors import InputError
from featmatch.model.sample_types import sample_type_from_name
from featmatch.readers.cells.numbers import LARGEST_LOG, parse_numbers
from featmatch.readers.cells.table import Column, Table, at_both_ends, share
from featmatch.readers.vocabulary.coded_ids import is_coded_id
from featmatch.readers.vocabulary.headers import (
    PLACE_ROLES,
    TEST_WORDS,
    describes_samples,
    feature_role,
    header_words,
    name_family,
    names_samples,
    sample_role,
)
from featmatch.readers.vocabulary.identifications import looks_chemical
from featmatch.readers.vocabulary.sample_names import is_sample_name

_FEATURE_NAME = re.compile(r"(f|ft|feat|feature|peak|met|metabolite|compound|var)[\W_]?\d+", re.I)
_JUDGED, _FIRST_COLUMNS = 80, 8


def is_feature_name(name: str) -> bool:
    return is_coded_id(name) or bool(_FEATURE_NAME.fullmatch(name))


def features_are_columns(table: Table, named: set[str | None]) -> bool:
    """Judge by where the m/z, the RT or the `named` headers are; else weigh names and values."""
    if len(table.columns) < 2 or len(table.rows) == 0:
        return False
    first = table.columns[0]
    across = [column.header for column in table.columns[1:]]
    down = list(table.text(first).dropna())
    labels = [
        *at_both_ends(down),
        *(cell for column in table.columns[:_JUDGED] for cell in column.above),
    ]
    places_across = PLACE_ROLES.intersection(map(feature_role, at_both_ends(across)))
    # A column called "Time" is as often a time point of the samples.
    if named & set(across) or (places_across and not _only_time_points(table, places_across)):
        return False
    if PLACE_ROLES.intersection(map(feature_role, labels)) or named & set(down):
        return True
    corner = feature_role(first.header)
    if first.key in ("datamatrix", "variablemetadata") or corner in PLACE_ROLES:
        return False
    if down and sample_role(down[0]):
        return False
    if share(lambda x: TEST_WORDS.search(header_words(x)), at_both_ends(across)) > 0.15:
        return False
    by_names = feature_likeness(across) - feature_likeness(down)
    if by_names <= 0 and any(map(_lists_compounds, table.columns[1:_FIRST_COLUMNS])):
        return False
    wide = len(across) > len(table.rows)
    vote = by_names + _vote_of_values(table, wide)
    vote += names_samples(first.header) and describes_samples(across[0])
    vote -= corner == "name" and first.key != "name"
    # There are usually more features than samples.
    if vote and (total := vote + (0.5 if wide else -0.5)):
        turned = total > 0
    elif first.header and not names_samples(first.header) and vote <= 0:
        turned = False
    elif not vote and wide == names_samples(first.header):
        turned = wide
    else:
        raise InputError(
            f"{table.source}: with no m/z and these names, features could be the rows or the "
            f"columns. Give --orientation features-in-rows or --orientation features-in-columns."
        )
    if not by_names and down and corner is None:
        table.notes.append(
            f"With no m/z and these names, took {across[-1] if turned else down[-1]!r} and its "
            f"like for the features; --orientation overrides that."
        )
    return turned


def _only_time_points(table: Table, places: frozenset[str]) -> bool:
    time = table.find("time.*")
    cells = time.some_cells() if time and places == {"rt"} else []
    return len(set(cells)) < len(cells) / 2 or share(str.isdigit, cells) == 1


def _lists_compounds(column: Column) -> bool:
    """Tell the names of features from a few treatments, which repeat from sample to sample."""
    cells = column.some_cells(_JUDGED) if column.is_text else []
    return len(cells) > 4 and len(set(filter(looks_chemical, cells))) > len(cells) / 2


def feature_likeness(names: Sequence[str]) -> float:
    """Give 1 for the names of features, -1 for those of samples and 0 where they do not tell."""
    names = names[:: max(1, len(names) // _JUDGED)]
    # "Glucose_1" and "Glucose_2" are replicates, but "PC 34:1" and "PC 34:2" are lipids.
    compounds = {x if ":" in x else name_family(x) for x in names if looks_chemical(x)}
    if sum(map(is_feature_name, names)) + len(compounds) > 0.4 * len(names):
        return 1
    usual = share(is_sample_name, names)
    return -1 if usual > 0.5 or any(sample_type_from_name(x) != "sample" for x in names) else 0


def _vote_of_values(table: Table, wide: bool) -> float:
    """Features differ in level by orders of magnitude, and samples hardly at all.

    Give 1 if the levels of the columns differ so, -1 if those of the rows do, and half of that
    if they differ no more than the dilutions of samples can.
    """
    columns = table.with_columns(table.columns[1 :: max(1, len(table.columns) // _JUDGED)])
    rows = np.arange(0, len(table.rows), max(1, len(table.rows) // _JUDGED))
    values = _numbers(columns.take_rows(rows))
    if np.count_nonzero(values < 0) > np.count_nonzero(values > 0) / 2:
        # Standardising levels the features, but gives each the mean 0 and the deviation 1.
        whole_rows = _numbers(table.with_columns(table.columns[1:]).take_rows(rows)).T
        return _are_standardised(_numbers(columns)) - _are_standardised(whole_rows)
    present = values > 0
    values = np.where(present, values, np.nan)[present.any(axis=1)][:, present.any(axis=0)]
    if min(values.shape) < 4 or max(values.shape) < 10:
        return 0
    logs = values if np.nanmax(values) < LARGEST_LOG < 8 * np.nanmedian(values) else np.log(values)
    of_columns, of_rows = (_spread(np.nanmedian(logs, axis=axis)) for axis in (1, 0))
    larger, smaller = max(of_columns, of_rows), min(of_columns, of_rows)
    # Less will do where the shape of the table says the same.
    if larger < max(0.5, (1.25 if wide == (of_columns > of_rows) else 2.5) * smaller):
        return 0
    return (1 if larger > 1 else 0.5) * (1 if of_columns > of_rows else -1)


def _numbers(table: Table) -> np.ndarray:
    values = np.array([parse_numbers(column, table.notation).values for column in table.columns])
    return np.where(np.isfinite(values), values, np.nan)


def _are_standardised(series: np.ndarray) -> int:
    frame = pd.DataFrame(series.T)
    return int(((frame.mean().abs() < 0.01) & frame.std().between(0.99, 1.2)).mean() > 0.6)


def _spread(levels: np.ndarray) -> float:
    """Give the standard deviation as the median absolute deviation estimates it."""
    return float(1.4826 * np.median(np.abs(levels - np.median(levels))))
