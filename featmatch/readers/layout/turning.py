"""Turn a table that has a row for each sample."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featmatch.model.errors import InputError
from featmatch.model.wording import quoted
from featmatch.readers.cells.numbers import holds_numbers, means_no_value, parse_numbers
from featmatch.readers.cells.table import Column, Table, looks_numeric, share, text_column
from featmatch.readers.layout.margins import filled_rightwards
from featmatch.readers.layout.orientation import feature_likeness, is_feature_name
from featmatch.readers.vocabulary.headers import (
    PLACE_ROLES,
    describes_samples,
    feature_role,
    header_words,
    name_family,
    names_an_amount,
    names_samples,
    usual_column,
)
from featmatch.readers.vocabulary.identifications import looks_chemical

# Where samples are the rows, tell the columns that describe them from the features.

_LARGEST_TRAIT = 300
_LONGEST_GAP = 12
"""How many numeric columns may stand between those that plainly describe the samples."""


def columns_of_samples(table: Table, is_sample: np.ndarray, is_place: list[bool]) -> set[Column]:
    """Give the columns that describe samples. They stand at either end, or hold words."""
    samples = table.keep_rows(is_sample)
    places = table.keep_rows(np.array(is_place, dtype=bool))
    headers = [column.header for column in table.columns]
    middle = samples.columns[len(headers) // 3 :][:20]
    features_are_counts = np.mean([_holds_codes(column) for column in middle]) > 0.5

    notation = samples.with_columns(middle).notation

    def largest(column: Column) -> float:
        return float(np.fmax.reduce(parse_numbers(column, notation).values, initial=0))

    # An age or a weight lies far below the intensities of nearly all features.
    floor = np.quantile(list(map(largest, middle)), 0.25) / 100

    families = Counter(map(name_family, headers))
    in_series = [families[name_family(header)] > len(headers) / 2 for header in headers]
    usual_words = {word for column in middle for word in header_words(column.header).split()}

    def describes(at: int, *, is_next: bool = False) -> bool | None:
        """Give None for a column that may be either. `is_next` to a trait, less evidence serves."""
        header, column = headers[at], samples.columns[at]
        if any(map(looks_numeric, places.columns[at].some_cells())):
            return False
        if describes_samples(header) or _holds_words(column) or not header:
            return True
        if is_feature_name(header) or looks_chemical(header) or in_series[at]:
            return False
        words = set(header_words(header).split()) - usual_words
        if any(map(describes_samples, words)) or (
            len(places.rows) and not re.search(r"\d", header)
        ):
            return True
        # "DOPA" may be low, or constant for being filled in; a "volume" is no abbreviation.
        is_word = bool(re.fullmatch(r"\D*[a-z]{3}\D*", header))
        is_small = 0 < largest(column) < min(floor, _LARGEST_TRAIT)
        is_constant = len(column.cells.unique()) == 1 < len(column.cells) and largest(column) > 0
        is_alone = is_next and families[name_family(header)] == 1
        if (is_small and (is_word or is_alone)) or (is_constant and is_word):
            return True
        return at == 0 or (not features_are_counts and _holds_codes(column)) or None

    def at_the_start_of(order: Sequence[int]) -> Sequence[int]:
        end = 0
        for count, at in enumerate(order, 1):
            verdict = describes(at, is_next=count == end + 1 > 1)
            if verdict is False or count - end > _LONGEST_GAP:
                break
            end = count if verdict else end
        return order[:end]

    positions = range(len(headers))
    found = {*at_the_start_of(positions), *at_the_start_of(positions[:0:-1])}
    found.update(at for at in positions if _holds_words(samples.columns[at]))
    if any(in_series) or share(is_feature_name, headers) > 0.3:
        found.update(takewhile(lambda at: describes(at) is not False, positions))
    return {table.columns[at] for at in found}


def _holds_words(column: Column) -> bool:
    """Tell a column of names, some perhaps numbers, from numbers with a mistyped cell."""
    cells = [x for x in column.some_cells(12) if not means_no_value(x)] if column.is_text else []
    words = [cell for cell in cells if not looks_numeric(cell)]
    return len(set(words)) > 2 or len(words) > len(cells) / 2


def _holds_codes(column: Column) -> bool:
    """Tell whether a column holds groups or running numbers, such as 0, 1, 1 or 7001, 7002."""
    cells = column.some_cells()
    if len(cells) < 4 or share(str.isdecimal, cells) < 1:
        return False
    levels = set(map(int, cells))
    return len(levels) > 1 and max(levels) - min(levels) < max(10, 2 * len(column.cells))


# Turn a table that has a row for each sample.


def with_features_as_header(table: Table) -> Table:
    """Where each feature's name stands above an "Area" and other measures, keep the areas."""
    counts = Counter(column.header for column in table.columns)
    amount = next((x for x, times in counts.items() if times > 2 and names_an_amount(x)), None)
    if amount is None or not table.columns[0].above or usual_column(table, "mz"):
        return table
    above = dict(zip(table.columns, filled_rightwards(table.above[-1]), strict=True))
    names = {column: name for column, name in above.items() if column.header == amount}
    if len(set(names.values())) < len(names) or feature_likeness(list(names.values())) < 1:
        return table
    table.notes.append(f"Took the columns {amount!r} for the features named above them.")
    kept = [c for c in table.columns if c in names or not c.header or counts[c.header] < 3]
    return table.with_columns([replace(c, header=names.get(c, c.header), above=()) for c in kept])


def turn(table: Table) -> Table:
    """Make the rows columns. Columns that describe the samples become their facts."""
    first = table.columns[0]
    labels = list(table.text(first).fillna(""))
    indented = _labels_of_indented_rows(table)
    labels[: len(indented)] = indented
    roles = list(map(feature_role, labels))
    is_sample = np.array([role is None for role in roles], dtype=bool)
    is_sample[: len(indented)] = False
    of_samples = columns_of_samples(table, is_sample, [role in PLACE_ROLES for role in roles])
    numbers = [at for at, column in enumerate(table.columns, 1) if column not in of_samples]
    features = [table.columns[number - 1] for number in numbers]
    if not features:
        raise InputError(f"{table.source}: no column holds a feature. Check --orientation.")
    described = [column for column in table.columns if column in of_samples]
    samples = table.with_columns(described).keep_rows(is_sample)
    naming = _naming_column(samples)
    facts = {
        c.header or "row": samples.text(c).fillna("") for c in samples.columns if c is not naming
    }
    if facts:
        table.notes.append(f"Took {quoted(list(facts))} for data on the samples, not for features.")
    names = _sample_names(samples, naming)
    sample_at = np.cumsum(is_sample) - 1
    headers = [column.header for column in features]
    own_role = feature_role(first.header) in PLACE_ROLES
    columns = [text_column(first.header if own_role else "", headers)]
    for row in table.above:
        if label := next((cell for cell in row[: numbers[0] - 1] if cell), None):
            columns.append(text_column(label, [row[number - 1] for number in numbers]))
    for label, cells, at, sample in zip(
        labels, _rows_as_arrays(features), sample_at, is_sample, strict=True
    ):
        own = {name: text[at] for name, text in facts.items() if text[at]} if sample else {}
        column = Column(str(names[at]) if sample else label, pa.chunked_array([cells]), facts=own)
        columns.append(column if sample or feature_role(label) else replace(column, role="extra"))
    return replace(table, columns=columns, rows=np.array(numbers), turned=True)


def _labels_of_indented_rows(table: Table) -> list[str]:
    """Rows below the header that name no sample hold each feature's class, limit or m/z."""
    labels: list[str] = []
    for row in map(table.row, range(len(table.rows) - 1)):
        label = next(filter(None, row), "")
        if row[0] or looks_numeric(label) or (row[1] and not feature_role(label)):
            return labels
        labels.append(label)
    return []


def _naming_column(samples: Table) -> Column | None:
    """Choose the column that names the samples, if one does so alone."""

    def merit(column: Column) -> tuple[bool, bool, bool]:
        wordy = not holds_numbers(column)
        named = names_samples(column.header)
        return wordy and column is samples.columns[0], named, wordy

    best = max(filter(samples.is_key, samples.columns), key=merit, default=None)
    return best if best and (any(merit(best)) or best is samples.columns[0]) else None


def _sample_names(samples: Table, naming: Column | None) -> list[str]:
    if naming:
        return list(samples.text(naming))
    if not samples.columns:
        return list(map(str, samples.rows))
    first, *others = (samples.text(column).fillna("") for column in samples.columns)
    first = first.where(first != "", [f"row {number}" for number in samples.rows])
    # One repeat is a fault to report, but a subject may have a row for each visit or tissue.
    if first.duplicated().sum() < 2:
        return list(first)
    running = (first.groupby(first).cumcount() + 1).astype(str)
    pairs = ((first + " " + other).str.strip() for other in [*others, running])
    return list(next((names for names in pairs if names.is_unique), first))


def _rows_as_arrays(columns: list[Column]) -> list[pa.Array]:
    if not any(column.is_text for column in columns):
        values = np.column_stack([column.cells.to_numpy() for column in columns])
        return [pa.array(row, from_pandas=True) for row in values]
    chunks = [chunk for column in columns for chunk in pc.cast(column.cells, pa.string()).chunks]
    cells = pa.chunked_array(chunks, pa.string()).cast(pa.large_string()).combine_chunks()
    height = len(columns[0].cells)
    starts = np.arange(len(columns)) * height
    return [cells.take(starts + row).cast(pa.string()) for row in range(height)]
