"""Tell whether the features of a table are its columns, and turn such a table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featmatch.model.errors import InputError
from featmatch.model.sample_types import sample_type_from_name
from featmatch.model.wording import quoted
from featmatch.readers.cells.numbers import (
    LARGEST_LOG,
    holds_numbers,
    means_no_value,
    parse_numbers,
)
from featmatch.readers.cells.table import (
    Column,
    Table,
    at_both_ends,
    looks_numeric,
    share,
    text_column,
)
from featmatch.readers.layout.margins import filled_rightwards
from featmatch.readers.vocabulary.coded_ids import is_coded_id
from featmatch.readers.vocabulary.headers import (
    PLACE_ROLES,
    TEST_WORDS,
    describes_samples,
    feature_role,
    header_words,
    name_family,
    names_an_amount,
    names_samples,
    sample_role,
    usual_column,
)
from featmatch.readers.vocabulary.identifications import looks_chemical
from featmatch.readers.vocabulary.sample_names import is_sample_name

_FEATURE_NAME = re.compile(r"(f|ft|feat|feature|peak|met|metabolite|compound|var)[\W_]?\d+", re.I)
_JUDGED, _FIRST_COLUMNS = 80, 8

_BLOCK_KIND = re.compile(" (Method|Results)$")
"""MassHunter gives each compound two blocks."""
_LARGEST_TRAIT = 300
_LONGEST_GAP = 12
"""How many numeric columns may stand between those that plainly describe the samples."""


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
    if sum(map(_is_feature_name, names)) + len(compounds) > 0.4 * len(names):
        return 1
    usual = share(is_sample_name, names)
    return -1 if usual > 0.5 or any(sample_type_from_name(x) != "sample" for x in names) else 0


def _is_feature_name(name: str) -> bool:
    return is_coded_id(name) or bool(_FEATURE_NAME.fullmatch(name))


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


def with_features_as_header(table: Table) -> Table:
    """Where each feature's name stands above a block of measures, keep one amount for it.

    The block's m/z, RT and polarity become rows above the header, as `turn` reads them.
    """
    counts = Counter(column.header for column in table.columns)
    amounts = [x for x, times in counts.items() if times > 2 and names_an_amount(x)]
    mz = usual_column(table, "mz")
    if not amounts or not table.columns[0].above or (mz and counts[mz.header] < 3):
        return table
    amount = next((header for header in amounts if "area" in header.lower()), amounts[0])
    titles = [_BLOCK_KIND.sub("", title) for title in filled_rightwards(table.above[-1])]
    cells = {(title, c.header): c for title, c in zip(titles, table.columns, strict=True)}
    names = {column: title for (title, header), column in cells.items() if header == amount}
    if len(names) < counts[amount] or feature_likeness(list(names.values())) < 1:
        return table
    table.notes.append(f"Took the columns {amount!r} for the features named above them.")
    described = [x for x, times in counts.items() if times > 2 and feature_role(x)]

    def usual_cell(name: str, header: str) -> str:
        if (column := cells.get((name, header))) is None:
            return ""
        numbers = parse_numbers(column, table.notation).values
        if (numbers > 0).any():
            return str(np.median(numbers[numbers > 0])).replace(".", table.notation.decimal)
        return "".join(column.some_cells()[:1])

    def rearranged(column: Column) -> Column:
        if name := names.get(column):
            return replace(column, header=name, above=tuple(usual_cell(name, x) for x in described))
        return replace(column, above=tuple(described))

    kept = [c for c in table.columns if c in names or not c.header or counts[c.header] < 3]
    return table.with_columns(list(map(rearranged, kept)))


def turn(table: Table) -> Table:
    """Make the rows columns. Columns that describe the samples become their facts."""
    first = table.columns[0]
    labels = list(table.text(first).fillna(""))
    indented = _labels_of_indented_rows(table)
    labels[: len(indented)] = indented
    roles = list(map(feature_role, labels))
    is_sample = np.array([role is None for role in roles], dtype=bool)
    is_sample[: len(indented)] = False
    of_samples = _columns_of_samples(table, is_sample, [role in PLACE_ROLES for role in roles])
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


def _columns_of_samples(table: Table, is_sample: np.ndarray, is_place: list[bool]) -> set[Column]:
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
        if _is_feature_name(header) or looks_chemical(header) or in_series[at]:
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
    if any(in_series) or share(_is_feature_name, headers) > 0.3:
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
