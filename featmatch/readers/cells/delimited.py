"""Delimited text into a table: its delimiter, quotes and header, and the rows below.

In mzTab, mwTab and OpenMS files, each line starts with the kind of its record.
`Records` reads those.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from statistics import median_low

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from featmatch.model.columns import unescape
from featmatch.model.errors import InputError
from featmatch.readers.cells import files
from featmatch.readers.cells.numbers import without_missing_words
from featmatch.readers.cells.table import (
    Column,
    HeaderFinder,
    Row,
    Table,
    first_rows,
    is_footnote,
    looks_numeric,
    tidy,
)

_BLOCK_BYTES = 2**24
_LINE = re.compile(rb"[^\r\n]*")
_REMARK = re.compile(r"#|```|\x1a")

_SNIFFED_BYTES, _SNIFFED_LINES, _SNIFFED_CHARACTERS = 2**22, 60, 1000
_DELIMITERS = "\t,;|"


_NUMBERS = re.compile(rb"\d[\t,;]\d")
_KINDS = re.compile(
    "|#.*|COM|MTD|S[MFE]H|SM[LFE]|P[RES][HTPM]"
    "|CONSENSUS|FEATURE|MAP|RUN|PROTEIN.*|(UNASSIGNED)?PEPTIDE"
)


def read_delimited(source: str, data: bytes, find_header: HeaderFinder) -> Table:
    lines = [line for line in data[:_SNIFFED_BYTES].splitlines()[:_SNIFFED_LINES] if line.strip()]
    delimiter = _find_delimiter([line.decode(errors="ignore") for line in lines])
    if b'"' in data:
        data = _with_stray_quotes_escaped(source, data, delimiter.encode(), lines)
    ends: list[int] = []
    with _long_cells_allowed():
        rows = first_rows(_python_rows(data, delimiter, ends))
    if not any(map(any, rows)):
        raise InputError(f"{source}: the first {len(rows)} rows are empty. Export the table again.")
    at = find_header(rows)
    header, below = list(rows[at]), [row for row in rows[at + 1 :] if any(row)]
    if _has_row_names(header, below, delimiter):
        header.insert(0, "")
    table = _parse_rows(source, header, data, delimiter, start=ends[at], first_row=at + 2)
    return table.with_rows_above(rows[:at]).without_blanks()


def _find_delimiter(lines: list[str]) -> str:
    if lines and (declared := re.fullmatch(r'"?sep=([\t;,|])"?[\t;,]*', lines[0], re.I)):
        return declared[1]
    lines = [
        re.sub(r'"[^"]*"', lambda m: re.sub(r'[\t;,| "]', "", m[0]), line[:_SNIFFED_CHARACTERS])
        for line in lines
    ]
    split = {mark: sum(mark in line for line in lines) for mark in _DELIMITERS}
    likely = [mark for mark, count in split.items() if count >= max(1, max(split.values()) / 2)]
    if "\t" in likely:
        return "\t"

    @cache
    def numbers_freed(mark: str) -> int:
        return sum(looks_numeric(x) for line in lines if mark in line for x in line.split(mark))

    def splits_a_header(mark: str) -> bool:
        """A header has the delimiter alone; the rows may also have decimal commas, or lists."""
        rivals = [other for other in likely if other != mark]
        least = max(3, median_low(line.count(mark) for line in lines) / 2)
        return any(x.count(mark) >= least and not any(r in x for r in rivals) for x in lines)

    best = max(likely, key=lambda x: (splits_a_header(x), numbers_freed(x), split[x]), default=",")
    # R writes spaces by default. Titles have them too, so they must free most of the numbers.
    return " " if numbers_freed(" ") > 2 * numbers_freed(best) + len(lines) else best


def _with_stray_quotes_escaped(
    source: str, data: bytes, delimiter: bytes, first_lines: list[bytes]
) -> bytes:
    """Keep a quote that starts a cell of unquoted text from swallowing the rows below it.

    A cell that really spans lines leaves pieces of a row on them, and a stray quote whole rows.
    """
    mark = re.escape(delimiter)
    closed_cell = re.compile(rb'(?<![^%s]) *"(?:[^"]|"")*" *(?![^%s\r\n])' % (mark, mark))
    opening = re.compile(rb'(?<![^%s])"[^%s\r\n]*' % (mark, mark))

    def outside_quotes(line: bytes) -> bytes:
        return closed_cell.sub(lambda cell: b"x" * len(cell[0]), line)

    rows = io.BytesIO(data) if b"\n" in data else data.splitlines()
    if not any(map(_has_odd_quote, rows)):
        return data
    lines = data.splitlines(keepends=True)
    width = median_low(outside_quotes(line).count(delimiter) for line in first_lines)
    open_since = None
    for at in (at for at, line in enumerate(lines) if _has_odd_quote(line)):
        if open_since is not None:
            open_since = None
        elif cell := opening.search(outside_quotes(lines[at])):
            pair = [line for line in lines[at : at + 2] if line.strip()]
            if all(outside_quotes(line).count(delimiter) == width for line in pair):
                escaped = b'"%s"' % cell[0].replace(b'"', b'""')
                lines[at] = lines[at][: cell.start()] + escaped + lines[at][cell.end() :]
            else:
                open_since = at
    if open_since is not None:
        raise _open_quote_error(source, open_since + 1)
    return b"".join(lines)


def _has_odd_quote(line: bytes) -> bool:
    # Finding the last quote is much faster than counting, and most of a row is numbers after it.
    return line.count(b'"', 0, line.rfind(b'"') + 1) % 2 == 1


def _python_rows(data: bytes, delimiter: str, ends: list[int]) -> Iterator[list[str]]:
    """Yield the rows, and append to `ends` the byte at which each one ends."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline=""):
            end += len(line.encode())
            yield line

    for row in csv.reader(lines(), delimiter=delimiter, skipinitialspace=delimiter != " "):
        ends.append(end)
        yield [unescape(tidy(cell)) for cell in row]


def _has_row_names(header: Row, rows: Sequence[Row], delimiter: str) -> bool:
    """Tell whether the rows start with a cell that has no header, as R writes them."""
    if not header[0] or not all(len(row) == len(header) + 1 for row in rows):
        return False
    # A decimal comma in an id or an m/z also makes each row one cell longer.
    split_number = delimiter == "," and all(row[1].isdigit() for row in rows)
    return any(row[-1] for row in rows) and not (split_number and header[0].lower() == "id")


def _parse_rows(
    source: str,
    header: Sequence[str],
    data: bytes,
    delimiter: str,
    *,
    start: int = 0,
    first_row: int = 1,
    row_numbers: Sequence[int] | None = None,
    quoted: bool = True,
    short_rows_allowed: bool = False,
) -> Table:
    """Parse the rows from byte `start` on. They are numbered from `first_row`, or as given.

    Allow short rows where the format itself shows that the file is whole.
    """
    if len(data) > files.MAX_CELLS:  # Counting takes time, and each cell takes a byte at least.
        lines = data.count(b"\n", start) or data.count(b"\r", start)
        files.require_cells_within_limit(source, lines * len(header))
    line = next(_LINE.finditer(data, start))[0].decode(errors="ignore")
    # Rows that all end in a delimiter would otherwise all take the slow way.
    width = len(header) + (line.count(delimiter) == len(header) and line.endswith(delimiter))
    body, odd = _parse_regular(source, pa.py_buffer(data)[start:], width, delimiter, quoted)
    count = body.num_rows + len(odd)
    files.require_cells_within_limit(source, count * len(header))
    numbers = np.arange(first_row, first_row + count) if row_numbers is None else row_numbers
    columns = [
        Column(name, cells) for name, cells in zip([*header, ""], body.columns, strict=False)
    ]
    table = Table(source, columns, np.delete(np.asarray(numbers, int), list(odd)), delimiter)
    ragged = {
        int(numbers[at]): _split_row(source, numbers[at], text, delimiter, quoted=quoted)
        for at, text in odd.items()
    }
    if short_rows_allowed:
        ragged = {number: row + [""] * (width - len(row)) for number, row in ragged.items()}
    last_row = numbers[-1] if count else 0
    cut = last_row if row_numbers is not None or not data.endswith((b"\n", b"\r")) else None
    return _with_ragged_rows(table, ragged, cut)


def _parse_regular(
    source: str, body: pa.Buffer, width: int, delimiter: str, quoted: bool
) -> tuple[pa.Table, dict[int, str]]:
    """Give the rows that have `width` cells, and the text of the others by their position."""
    schema = pa.schema([(str(position), pa.string()) for position in range(width)])
    odd: dict[int, str] = {}
    quarter = min(body.size // 4 + 1, 4 * _BLOCK_BYTES)  # Each block adds a chunk to every column.

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    def parse(handler: Callable[[arrow_csv.InvalidRow], str] | None) -> pa.Table:
        return arrow_csv.read_csv(
            pa.BufferReader(body),
            # Only a single thread knows the numbers of the rows that it sets aside.
            arrow_csv.ReadOptions(
                column_names=schema.names,
                use_threads=handler is None,
                block_size=min(2**30, max(_BLOCK_BYTES, 4096 * width, quarter)),
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            arrow_csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )

    if body.size == 0:
        return schema.empty_table(), odd
    if body.size > _BLOCK_BYTES:
        with suppress(pa.ArrowInvalid):
            return parse(None), odd
    try:
        return parse(set_aside), odd
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{source}: the rows cannot be told apart ({str(error)[:100]}). Look for a quote "
            f"that is never closed."
        ) from None


def _open_quote_error(source: str, row: int) -> InputError:
    return InputError(
        f"{source}, row {row}: a quote is never closed, so the file is truncated or a cell "
        f'starts with a stray ". Correct the cell, or export the table again.'
    )


@contextmanager
def _long_cells_allowed() -> Iterator[None]:
    """Lift the csv module's limit of 128 kB for a cell, which a spectrum can exceed."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _split_row(source: str, row: int, text: str, delimiter: str, *, quoted: bool) -> list[str]:
    if not quoted:
        return text.split(delimiter)
    try:
        with _long_cells_allowed():
            spaces = delimiter != " "
            cells = csv.reader([text], delimiter=delimiter, skipinitialspace=spaces, strict=True)
            return next(cells)
    except csv.Error as error:
        raise _open_quote_error(source, row) from error


def _with_ragged_rows(table: Table, ragged: dict[int, list[str]], cut: int | None) -> Table:
    """Add the rows of another width where no cell can have moved or been lost; else refuse."""
    end = table.rows[-1] if len(table.rows) else np.inf
    ragged = {
        number: row
        for number, row in ragged.items()
        if not (_is_remark(row) or (end < number != cut and len(row) == 1 and is_footnote(row)))
    }
    if not ragged:
        return table
    width = len(table.columns)
    named = max(at for at, column in enumerate(table.columns) if column.header) + 1
    short = [number for number, row in ragged.items() if len(row) < named]
    # Some programs write no delimiters after the last value of any row.
    trimmed = (
        len(short) > 1
        and all(ragged[number][-1] for number in short)
        and table.columns[named - 1].cells.null_count == 0
    )
    for number, row in ragged.items():
        if any(map(tidy, row[width:])) or (len(row) < named and (number == cut or not trimmed)):
            cause = "The file may be truncated" if len(row) < named else "A delimiter may be astray"
            raise InputError(
                f"{table.source}, row {number}: the row has {len(row)} cells and the header has "
                f"{named}. {cause}; correct or remove the row, or export the table again."
            )
    numbers = np.concatenate([table.rows, list(ragged)])
    order = np.argsort(numbers)
    added = zip(*((row + [""] * width)[:width] for row in ragged.values()), strict=True)
    columns = [
        replace(column, cells=_appended(column.cells, cells).take(order))
        for column, cells in zip(table.columns, added, strict=True)
    ]
    return replace(table, columns=columns, rows=numbers[order])


def _is_remark(row: list[str]) -> bool:
    cells = [cell for cell in map(tidy, row) if cell]
    return not cells or (len(cells) == 1 and bool(_REMARK.match(cells[0])))


def _appended(cells: pa.ChunkedArray, more: Sequence[str]) -> pa.ChunkedArray:
    return pa.chunked_array([*cells.chunks, pa.array([cell or None for cell in more], pa.string())])


class Records:
    """The lines of a file, grouped by their first cell."""

    def __init__(self, source: str, data: bytes, delimiter: str) -> None:
        self.source, self.delimiter = source, delimiter
        self.lines: dict[str, dict[int, bytes]] = defaultdict(dict)
        for number, line in enumerate(data.splitlines(), 1):
            kind, _, rest = line.partition(delimiter.encode())
            self.lines[kind.decode().strip('" ').upper()][number] = rest

    def rows(self, kind: str) -> list[list[str]]:
        return [cells_of(self.source, *item, self.delimiter) for item in self.lines[kind].items()]

    def table(self, header_kind: str, kind: str) -> Table | None:
        headers = self.rows(header_kind)
        if not headers:
            return None
        self._refuse_strays(kind, min(self.lines[header_kind]))
        return block_table(self.source, headers[0], self.lines[kind], self.delimiter)

    def _refuse_strays(self, kind: str, header_row: int) -> None:
        """A row whose first cell is damaged would be passed over, and its feature lost."""
        for other, lines in self.lines.items():
            strays = [n for n, rest in lines.items() if n > header_row and _NUMBERS.search(rest)]
            if strays and not _KINDS.fullmatch(other):
                raise InputError(
                    f"{self.source}, row {strays[0]}: {other[:30]!r} is not a kind of row, as "
                    f"{kind} is. Correct or remove it, or export the file again."
                )


def cells_of(source: str, number: int, line: bytes, delimiter: str = "\t") -> list[str]:
    cells = _split_row(source, number, line.decode(), delimiter, quoted=delimiter != "\t")
    return [unescape(_unquoted(tidy(cell))) for cell in cells] or [""]


def block_table(
    source: str,
    header: Sequence[str],
    lines: dict[int, bytes],
    delimiter: str = "\t",
    *,
    short_rows_allowed: bool = False,
) -> Table:
    """Make a table of numbered lines.

    These formats have no quoting, so a name may start with a quote. A spreadsheet that saves
    them adds quotes all the same, and those are removed.
    """
    lines = {number: line for number, line in lines.items() if line.strip()}
    data = b"\n".join(lines.values())
    table = _parse_rows(
        source,
        header,
        data,
        delimiter,
        row_numbers=list(lines),
        quoted=delimiter != "\t",
        short_rows_allowed=short_rows_allowed,
    ).without_blanks()
    return (
        table.with_columns([_without_quotes(c) for c in table.columns]) if b'"' in data else table
    )


def _unquoted(cell: str) -> str:
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _without_quotes(column: Column) -> Column:
    quoted = pc.match_substring_regex(column.cells, r'^"([^"]|"")*"$')
    inner = pc.replace_substring(pc.utf8_slice_codeunits(column.cells, 1, -1), '""', '"')
    return replace(column, cells=pc.if_else(quoted, inner, column.cells))


def text_of(table: Table | None, pattern: str) -> pd.Series:
    """Give a column as text. It is all missing if there is no such column."""
    if table is not None and (column := table.find(pattern)) and column.sample is None:
        return without_missing_words(table.text(column))
    return pd.Series([None] * (len(table.rows) if table else 0), dtype=object)


def items(*cells: object) -> list[str]:
    """Give the distinct items of cells in which `|` separates them and `null` is none.

    >>> items("6 | 937", None, "null|6")
    ['6', '937']
    """
    parts = (part.strip() for cell in cells if isinstance(cell, str) for part in cell.split("|"))
    return list(dict.fromkeys(part for part in parts if part not in ("", "null")))
