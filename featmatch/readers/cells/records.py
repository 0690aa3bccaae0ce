"""Text files in which each line starts with the kind of its record: mzTab, mwTab and OpenMS."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import pyarrow.compute as pc

from featmatch.model.cell_text import unescape
from featmatch.model.errors import InputError
from featmatch.readers.cells.delimited import parse_rows, split_row
from featmatch.readers.cells.numbers import without_missing_words
from featmatch.readers.cells.table import Column, Table, tidy

_NUMBERS = re.compile(rb"\d[\t,;]\d")
_KINDS = re.compile(
    "|#.*|COM|MTD|S[MFE]H|SM[LFE]|P[RES][HTPM]"
    "|CONSENSUS|FEATURE|MAP|RUN|PROTEIN.*|(UNASSIGNED)?PEPTIDE"
)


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
    cells = split_row(source, number, line.decode(), delimiter, quoted=delimiter != "\t")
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
    table = parse_rows(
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
    if table is not None and (column := table.find(pattern)):
        return without_missing_words(table.text(column))
    return pd.Series([None] * (len(table.rows) if table else 0), dtype=object)


def items(*cells: object) -> list[str]:
    """Give the distinct items of cells in which `|` separates them and `null` is none.

    >>> items("6 | 937", None, "null|6")
    ['6', '937']
    """
    parts = (part.strip() for cell in cells if isinstance(cell, str) for part in cell.split("|"))
    return list(dict.fromkeys(part for part in parts if part not in ("", "null")))
