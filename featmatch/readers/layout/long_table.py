"""Widen a table that has a row for each feature in each sample.

Such a table is told by its structure: one key numbers the features and another the samples, and
the rows are distinct pairs of the two. A key may take several columns. Headers only say which keys
to try first.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, combinations
from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa

from featmatch.model.errors import InputError
from featmatch.model.wording import quoted
from featmatch.readers.cells.numbers import holds_numbers, parse_numbers
from featmatch.readers.cells.table import Column, Table
from featmatch.readers.layout.turning import feature_likeness
from featmatch.readers.vocabulary.headers import (
    PLACE_ROLES,
    ROW_NUMBER_HEADER,
    Suggests,
    describes_samples,
    feature_role,
    header_words,
    mentions_samples,
    name_family,
    names_an_amount,
    names_samples,
    suggestions,
    usual_column,
)
from featmatch.readers.vocabulary.sample_names import is_sample_name

_MOST_COLUMNS, _MOST_MEASURES, _MOST_COMBINED = 100, 4, 6
_ION_WORD = re.compile(r"\b(ion|isotope|label|transition|product|fragment|precursor|charge)\b")
_MZ_SCATTER, _FEWEST_TO_SHOW_A_GRID = 0.05, 8
_FEWEST_SAMPLES = 1.5
"""The mean number of rows for each feature."""


@dataclass(frozen=True, eq=False)
class _Key:
    """Columns whose cells together say which feature, or which sample, a row is about."""

    columns: tuple[Column, ...]
    codes: np.ndarray
    """For each row, the number of its group, from 0; -1 where a cell is empty."""

    def __add__(self, other: "_Key") -> "_Key":
        return _Key(self.columns + other.columns, _paired(self.codes, other.codes))

    @cached_property
    def size(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def first_rows(self) -> np.ndarray:
        return np.unique(self.codes, return_index=True)[1]

    @cached_property
    def is_numeric(self) -> bool:
        return holds_numbers(self.columns[0])

    @cached_property
    def may_name_anything(self) -> bool:
        """An "ID" or a "Name" may be a sample's, and so may a "Time"."""
        header = self.columns[0].header
        return feature_role(header) in (None, "id", "name") or describes_samples(header)

    @cached_property
    def is_headed_as_samples(self) -> bool:
        return mentions_samples(self.columns[0].header)

    @cached_property
    def describes_ions(self) -> bool:
        header = self.columns[0].header
        is_role = feature_role(header) in ("mz", "rt", "adduct", "polarity", "method")
        return not describes_samples(header) and (
            is_role or bool(_ION_WORD.search(header_words(header)))
        )

    def determines(self, other: "_Key") -> bool:
        return np.array_equal(other.codes, other.codes[self.first_rows][self.codes])


def _paired(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return pd.factorize(one * (len(one) + 1) + other)[0]


def widened(table: Table) -> Table:
    """Give a long table with a row for each feature, and any other table as it is."""
    amount = _amount_column(table)
    if amount is None:
        return table
    keys = {c: _Key((c,), pd.factorize(table.text(c))[0]) for c in table.columns if c is not amount}
    repeating = [k for k in keys.values() if k.codes.min() == 0 and 1 < k.size < len(table.rows)]
    for feature, sample in _pairs_of_keys(table, repeating):
        if not (_is_grid(feature, sample) and _are_features(table, feature, sample, amount)):
            continue
        varying = [
            c for c, key in keys.items() if not (feature.determines(key) or sample.determines(key))
        ]
        # Many more columns of numbers would be the samples of a wide table.
        is_plain = (
            feature_role(feature.columns[0].header) and sample.size > 8 and len(sample.columns) == 1
        )
        most = _MOST_MEASURES if names_an_amount(amount.header) or is_plain else 0
        if sample.is_headed_as_samples or sum(map(_is_measure, varying)) <= most:
            return _pivoted(table, keys, feature, sample, amount)
    for column in (key.columns[0] for key in repeating):
        if re.fullmatch("sample(name|id)?", column.key):
            raise InputError(
                f"{table.source}: each row is a peak in one sample (see the column "
                f"{column.header!r}), and no column says which peaks are one feature. Export the "
                f"aligned table, or add a column 'id'."
            )
    return table


def _is_measure(column: Column) -> bool:
    has_role = feature_role(column.header) or ROW_NUMBER_HEADER.fullmatch(column.header)
    return not has_role and holds_numbers(column)


def _amount_column(table: Table) -> Column | None:
    """Give the column of amounts, unless there is one for each sample, as in a wide table."""
    if len(table.columns) > _MOST_COLUMNS or len(table.rows) < 3:
        return None
    measures = list(filter(_is_measure, table.columns))
    amounts = [column for column in measures if names_an_amount(column.header)]
    for word in ("area", "intensity", "abundance", "value", ""):
        if found := [column for column in amounts if word in column.key]:
            return min(found, key=lambda c: len(c.key)) if len(found) <= _MOST_MEASURES else None
    if not 0 < len(measures) <= _MOST_MEASURES or any(is_sample_name(c.header) for c in measures):
        return None
    distinct = {c: min(len(c.cells.unique()), len(table.rows) / 2) for c in measures}
    amount = max(measures, key=distinct.__getitem__)
    is_series = len({name_family(column.header) for column in measures}) < len(measures)
    return None if is_series or suggestions([amount.header]) == [Suggests.PROPERTY] else amount


def _pairs_of_keys(table: Table, repeating: list[_Key]) -> Iterator[tuple[_Key, _Key]]:
    """Yield keys of the features and of the samples, the plainest first."""
    role = {feature_role(key.columns[0].header): key for key in reversed(repeating)}
    open_keys = [k for k in repeating if k.may_name_anything and not k.describes_ions]
    open_keys.sort(key=lambda key: (key.is_numeric, not key.is_headed_as_samples))
    features = [role[name] for name in ("id", "name") if name in role]
    features += [k for k in open_keys if not (k.is_numeric or k.is_headed_as_samples)]
    features += [role["mz"]] if "mz" in role else []
    ions = sorted((k for k in repeating if k.describes_ions), key=lambda key: key.size)
    features += [x for key in features[:3] for x in _refined(key, ions, len(table.rows))]
    features += [k for k in open_keys if k not in features and not k.is_headed_as_samples]
    # A few numbers, such as collision energies or charges, do not name samples.
    samples = [k for k in open_keys if k.is_headed_as_samples or k.size > 5 or not k.is_numeric]
    # Subject and visit, say, may only name a sample together.
    parts = [k for k in open_keys if k is not role.get("name") or k.columns[0].key == "name"]
    groups = (group for n in (2, 3) for group in combinations(parts[:_MOST_COMBINED], n))
    for sample in chain(samples, (reduce(add, group) for group in groups)):
        yield from ((f, sample) for f in features if not set(f.columns) & set(sample.columns))
    # Isomers may share a name, and come in the same order in each sample.
    for sample in samples:
        for feature in (key for key in features if key is not sample):
            pairs = pd.Series(_paired(feature.codes, sample.codes))
            nth = replace(feature, codes=_paired(feature.codes, pairs.groupby(pairs).cumcount()))
            if nth.size < 1.5 * feature.size and nth.size * sample.size == len(table.rows):
                yield nth, sample


def _refined(key: _Key, ions: list[_Key], n_rows: int) -> Iterator[_Key]:
    """Split a compound by one more column at a time, such as its adduct or its product ion."""
    for ion in ions:
        # A time or an m/z that is measured in each sample would split it into single rows.
        if key.size < (finer := key + ion).size <= n_rows / _FEWEST_SAMPLES:
            key = finer
            yield key


def _is_grid(feature: _Key, sample: _Key) -> bool:
    """Tell whether the rows are distinct pairs of a feature and a sample, and enough of them."""
    rows, least_filled = len(feature.codes), 0.2 if sample.is_headed_as_samples else 0.6
    if rows < _FEWEST_TO_SHOW_A_GRID and not sample.is_headed_as_samples:
        return False
    if not max(_FEWEST_SAMPLES, least_filled * sample.size) <= rows / feature.size <= sample.size:
        return False
    return (feature + sample).size == rows


def _are_features(table: Table, feature: _Key, sample: _Key, amount: Column) -> bool:
    """Tell whether the two keys of a grid are the right way round."""
    if mz := usual_column(table, "mz"):
        # The rows of a compound may also be its adducts or isotopes, which differ in m/z.
        groups = pd.Series(parse_numbers(mz, table.notation).values).groupby(feature.codes)
        return not (groups.max() - groups.min()).median() > _MZ_SCATTER
    values = pd.Series(parse_numbers(amount, table.notation).values).rank()

    def evidence(key: _Key) -> tuple[float, float]:
        column = key.columns[0]
        by_header = (feature_role(column.header) == "name") - 2 * key.is_headed_as_samples
        by_names = feature_likeness(list(table.text(column)[key.first_rows]))
        return by_header + 2 * by_names, values.groupby(key.codes).median().std()

    return evidence(feature) > evidence(sample)


def _sample_names(
    keys: dict[Column, _Key], sample: _Key, cells: dict[Column, pd.Series]
) -> tuple[tuple[Column, ...], pd.Series]:
    """A run number tells the injections apart, but is needed only where their names repeat."""
    joined = reduce(lambda a, b: a + " " + b, map(cells.__getitem__, sample.columns))
    for column, key in keys.items():
        is_name = names_samples(column.header) and key.codes.min() == 0 and sample.is_numeric
        if is_name and sample.size > key.size > sample.size / 2 and sample.determines(key):
            names = cells[column]
            return (column,), names.mask(names.duplicated(keep=False), names + " " + joined)
    return sample.columns, joined


def _pivoted(
    table: Table, keys: dict[Column, _Key], feature: _Key, sample: _Key, amount: Column
) -> Table:
    of_samples = table.take_rows(sample.first_rows)
    columns, facts, left_out = [], {}, []
    cells_of = dict(zip(table.columns, map(of_samples.text, of_samples.columns), strict=True))
    naming, names = _sample_names(keys, sample, cells_of)
    for column, key in keys.items():
        is_of_samples = key.size > 1 and sample.determines(key)
        if feature_role(column.header) in PLACE_ROLES and not is_of_samples:
            values = pd.Series(parse_numbers(column, table.notation).values)
            middle = values.where(values > 0).groupby(feature.codes).median()
            columns.append(replace(column, cells=pa.chunked_array([pa.array(middle)])))
        elif feature.determines(key):
            role = "extra" if _is_measure(column) else None
            columns.append(replace(column, cells=column.cells.take(feature.first_rows), role=role))
        elif not is_of_samples:
            left_out += [column.header] if column.header else []
        elif (column,) != naming:
            facts[column.header] = cells_of[column].fillna("")
    rows = np.full((sample.size, feature.size), -1)
    rows[sample.codes, feature.codes] = np.arange(len(table.rows))
    amounts = amount.cells.combine_chunks()
    for at, (name, own) in enumerate(zip(names, rows, strict=True)):
        cells = pa.chunked_array([amounts.take(pa.array(own, mask=own < 0))])
        known = {header: text[at] for header, text in facts.items() if text[at]}
        columns.append(Column(name, cells, sample=name, facts=known))
    table.notes.append(
        f"Each row is one feature in one sample: took the samples from "
        f"{quoted([column.header for column in naming])} and their values from "
        f"{amount.header!r}." + (f" Left out {quoted(left_out)}." if left_out else "")
    )
    return replace(table, columns=columns, rows=table.rows[feature.first_rows])
