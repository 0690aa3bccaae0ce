"""A table as a file holds it: headers and cells, with no meaning given to them yet."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice, zip_longest
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featmatch.model.columns import unescape
from featmatch.model.wording import quoted

SPACES = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\u2019]"
_DATE = r"\d+\.\d\d?\.\d+$"
_ANY_NUMBER = re.compile(
    rf"(?!{_DATE})[+-]?(\d+({SPACES}\d{{3}})*([.,][\d.,]*)?|[.,]\d+)([eE][+-]?\d+)?"
)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

MOST_FIRST_ROWS = 200
"""The header lies within so many rows."""
_T = TypeVar("_T")
Row = Sequence[str]
HeaderFinder = Callable[[Sequence[Row]], int]
"""Gives the position of the header among the first rows of a file."""

_BLANKS = " \t\r\n\0\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
# A quote that follows a space after the delimiter is not seen by the parser.
_LATE_QUOTES = r'^ +"(.*)" *$'


def looks_numeric(cell: str) -> bool:
    return bool(_ANY_NUMBER.fullmatch(cell.strip()))


def grouped_pattern(mark: str, decimal: str) -> str:
    return f"^[+-]?[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+([{decimal}][0-9]*)?$"


@dataclass(frozen=True)
class Notation:
    """How one table writes its numbers."""

    decimal: str = "."
    groups_thousands: bool = False
    """Whether the other mark, in a cell such as 1,234, is known to separate thousands."""


def find_notation(cells: Sequence[str], delimiter: str) -> Notation:
    """Let the cells that can be read in only one way decide how the others are read."""
    cells = [cell for cell in (re.sub(SPACES, "", cell) for cell in cells) if looks_numeric(cell)]
    clear = [cell for cell in cells if not _EITHER_WAY.fullmatch(cell)]
    votes, grouped = {}, {}
    for decimal, other in (".,", ",."):
        plain = re.compile(rf"[+-]?\d*[{decimal}]\d+([eE][+-]?\d+)?")
        thousands = re.compile(grouped_pattern(f"[{other}]", decimal))
        grouped[decimal] = sum(bool(thousands.match(cell)) for cell in clear)
        votes[decimal] = grouped[decimal] + sum(bool(plain.fullmatch(cell)) for cell in clear)
    if not any(votes.values()) and delimiter == ";":
        votes = {mark: sum(mark in cell for cell in cells) for mark in votes}
    decimal = "," if votes[","] > votes["."] else "."
    undisputed = votes[decimal] > 0 and min(votes.values()) == 0
    return Notation(decimal, groups_thousands=grouped[decimal] > 0 or undisputed)


def tidy(text: str) -> str:
    """Remove the differences between texts that nobody can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.replace("\N{NO-BREAK SPACE}", " "))
    return text.strip(_BLANKS)


@lru_cache(maxsize=2**16)
def header_key(header: str) -> str:
    """Reduce a header to its letters and digits.

    >>> header_key(" Retention time (min)"), header_key("M/Z")
    ('retentiontimemin', 'mz')
    """
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header).casefold())


def find_key(keys: Sequence[str], patterns: Sequence[str]) -> list[int]:
    """Give the positions of the keys that fit the first pattern that any key fits."""
    for pattern in map(re.compile, patterns):
        found = [
            position
            for position, key in enumerate(keys)
            # "rtmin" beside "rtmax" is the start of a peak, not a time in minutes.
            if pattern.fullmatch(key) and not (key.endswith("min") and f"{key[:-3]}max" in keys)
        ]
        if found:
            return found
    return []


@dataclass(frozen=True, eq=False)
class Column:
    header: str
    cells: pa.ChunkedArray
    """Text, null where empty; numbers where the source stores them as numbers."""
    sample: str | None = None
    """The sample whose values these are, where the layout says so."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """What rows above or below the header say about the column, such as its class."""
    above: tuple[str, ...] = ()
    """Its cells in the rows above the header."""
    role: str | None = None
    """A column of `var`, or "extra", where the layout says so and the header does not."""

    @cached_property
    def key(self) -> str:
        return header_key(self.header)

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))

    def trimmed(self) -> pa.ChunkedArray:
        """Give the cells as text with no blanks around it."""
        cells = pc.cast(self.cells, pa.string())
        if pc.any(pc.starts_with(cells, ' "')).as_py():
            cells = pc.replace_substring_regex(cells, _LATE_QUOTES, r"\1")
        return pc.utf8_trim(cells, _BLANKS)

    def some_cells(self, most: int = 200) -> list[str]:
        """Give filled cells from all over the column, by which to judge what it holds."""
        cells = self.cells.drop_null()
        chosen = cells.take(np.arange(0, len(cells), max(1, len(cells) // most)))
        return [text for cell in chosen.to_pylist() if (text := tidy(str(cell)))]

    def with_fact(self, name: str, value: str) -> "Column":
        return replace(self, facts={**self.facts, name: value}) if value else self


def text_column(header: str, cells: Sequence[str | None] | pd.Series) -> Column:
    values = [cell if isinstance(cell, str) and cell else None for cell in cells]
    return Column(header, pa.chunked_array([values], pa.string()))


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    """What error messages call the file."""
    columns: list[Column]
    rows: np.ndarray
    """The number of each row in the file, from 1."""
    delimiter: str = ""
    """Empty unless the table was delimited text."""
    turned: bool = False
    """Whether these columns are the rows of the file."""
    notes: list[str] = field(default_factory=list)
    """What the user should know of the reading. Tables derived from this one share the list."""

    @cached_property
    def keys(self) -> list[str]:
        return [column.key for column in self.columns]

    @cached_property
    def notation(self) -> Notation:
        rows = np.arange(0, len(self.rows), max(1, len(self.rows) // 40))
        texts = at_both_ends([column for column in self.columns if column.is_text], 20)
        cells = [x.strip() for column in texts for x in column.cells.take(rows).to_pylist() if x]
        return find_notation(cells, self.delimiter)

    def find(self, *patterns: str) -> Column | None:
        """Give the first column whose key fits, trying the patterns in turn."""
        found = find_key(self.keys, patterns)
        return self.columns[found[0]] if found else None

    def text(self, column: Column, *, verbatim: bool = False) -> pd.Series:
        """Give a column as text, NaN where it is empty."""
        cells = pc.cast(column.cells, pa.string()) if verbatim else column.trimmed()
        values = cells.to_numpy()
        if not verbatim and not pc.all(pc.string_is_ascii(cells)).as_py():
            values = [cell and tidy(cell) for cell in values]
        if self.delimiter and pc.any(pc.starts_with(cells, "'")).as_py():
            values = [cell and unescape(cell) for cell in values]
        return pd.Series([cell or np.nan for cell in values], dtype=object)

    def is_key(self, column: Column) -> bool:
        """Tell whether each row has a value of its own in this column."""
        cells = column.trimmed()
        return bool(_filled(column).all()) and len(cells.unique()) == len(cells)

    def row(self, position: int) -> list[str]:
        cells = (column.cells[position].as_py() for column in self.columns)
        texts = ["" if cell is None else tidy(str(cell)) for cell in cells]
        return list(map(unescape, texts)) if self.delimiter else texts

    def place(self, column: Column, position: int) -> str:
        along, across = ("column", "row") if self.turned else ("row", "column")
        return f"{self.source}, {along} {self.rows[position]}, {across} {column.header!r}"

    def with_columns(self, columns: Sequence[Column]) -> "Table":
        return replace(self, columns=list(columns))

    def swap(self, old: Column, new: Column) -> "Table":
        return self.with_columns([new if column is old else column for column in self.columns])

    def with_rows_above(self, rows: Sequence[Sequence[str]]) -> "Table":
        above = (tuple(x[at] if at < len(x) else "" for x in rows) for at in range(len(self.keys)))
        return self.with_columns([replace(column, above=next(above)) for column in self.columns])

    @property
    def above(self) -> list[list[str]]:
        """The rows above the header."""
        return [list(row) for row in zip_longest(*(c.above for c in self.columns), fillvalue="")]

    def take_rows(self, positions: np.ndarray) -> "Table":
        columns = [replace(column, cells=column.cells.take(positions)) for column in self.columns]
        return replace(self, columns=columns, rows=self.rows[positions])

    def keep_rows(self, keep: np.ndarray) -> "Table":
        positions = np.flatnonzero(keep)
        if len(positions) == len(self.rows):
            return self
        # A slice copies nothing, and most rows that are dropped lie at either end.
        if len(positions) == 0 or positions[-1] - positions[0] >= len(positions):
            return self.take_rows(positions)
        kept = slice(positions[0], positions[-1] + 1)
        columns = [replace(column, cells=column.cells[kept]) for column in self.columns]
        return replace(self, columns=columns, rows=self.rows[kept])

    def without_blanks(self) -> "Table":
        """Drop the empty rows, and the empty columns that have no header."""
        table = self.with_columns([c for c in self.columns if c.header or _filled(c).any()])
        filled = np.zeros(len(self.rows), dtype=bool)
        for column in table.columns:
            filled |= _filled(column) if not filled.any() else column.cells.is_valid().to_numpy()
            if filled.all():
                break
        return table.keep_rows(filled)

    def listed_headers(self) -> str:
        return quoted([column.header for column in self.columns])


def _filled(column: Column) -> np.ndarray:
    return pc.fill_null(pc.not_equal(column.trimmed(), ""), False).to_numpy()


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Take the first rows of a file, until its header must have gone by."""
    taken, data_rows = [], 0
    for row in islice(rows, MOST_FIRST_ROWS):
        taken.append(row)
        cells = [cell for cell in row[:400] if cell]
        is_data = len(cells) > 2 and row[0] and share(looks_numeric, cells) > 0.5
        data_rows = data_rows + 1 if is_data else data_rows * (not any(row))
        if data_rows == 5:
            break
    return taken


def is_footnote(row: Sequence[str]) -> bool:
    """Tell whether a row is nothing but a few words in its first cell."""
    return not any(row[1:]) and bool(re.search(r"[^\W\d]{2}\W* \w", row[0]))


def share(test: Callable[[str], object], cells: Sequence[str]) -> float:
    """Give the share of the cells that pass a test; 0 if there are none."""
    return sum(bool(test(cell)) for cell in cells) / max(1, len(cells))


def spread_over(items: Sequence[_T], about: int) -> Sequence[_T]:
    """Give about so many items, evenly spaced; all of them if there are few."""
    return items[:: max(1, len(items) // about)]


def at_both_ends(items: Sequence[_T], most: int = 80) -> list[_T]:
    """Give the first and the last items. What is neither sample nor feature stands there."""
    return [*items[:most], *items[most:][-most:]]
