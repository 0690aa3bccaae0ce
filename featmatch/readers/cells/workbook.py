"""Sources whose cells have types, into tables: xlsx workbooks, Parquet files and DataFrames."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featmatch.model.errors import InputError
from featmatch.readers.cells import files
from featmatch.readers.cells.table import (
    Column,
    HeaderFinder,
    Row,
    Table,
    first_rows,
    text_column,
    tidy,
)

# The sheets of an xlsx workbook into tables.


@dataclass(frozen=True)
class Sheet:
    title: str
    visible: bool
    first_rows: list[Row]
    worksheet: Any


@contextmanager
def open_sheets(path: Path) -> Iterator[list[Sheet]]:
    """Give the sheets of a workbook, which can be read while it is open."""
    import openpyxl

    files.require_workbook(path)
    with (
        files.damage_reported(path, "a workbook"),
        path.open("rb") as file,
        warnings.catch_warnings(),
    ):
        # Its warnings are about styles and extensions, which hold no values.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            yield [
                Sheet(
                    sheet.title,
                    sheet.sheet_state == "visible",
                    first_rows([tidy(cell) for cell in row] for row in _sheet_rows(sheet)),
                    sheet,
                )
                for sheet in book.worksheets
            ]


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut the table.
    for row in sheet.iter_rows(values_only=True):
        cells = ["" if cell is None else str(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def read_sheet(source: str, sheet: Sheet, find_header: HeaderFinder) -> Table:
    start = sheet.first_rows
    if not any(map(any, start)):
        raise InputError(f"{source}: the sheet is empty. Export the table again.")
    rows, width = {}, 0
    for number, row in enumerate(_sheet_rows(sheet.worksheet), 1):
        if row:
            rows[number], width = row, max(width, len(row))
            files.require_cells_within_limit(source, len(rows) * width)
    at = find_header(start)
    body = {number: row for number, row in rows.items() if number > at + 1}
    columns = zip_longest(start[at], *body.values(), fillvalue="")
    table = Table(
        source,
        [text_column(cells[0], cells[1:]) for cells in columns],
        np.array(list(body), dtype=int),
    )
    return table.with_rows_above(start[:at]).without_blanks()


# DataFrames and Parquet files into tables.


def table_from_frame(frame: pd.DataFrame, source: str) -> Table:
    """Make a table of a DataFrame. An index that says something becomes the first columns."""
    index = frame.index
    only_counts = index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"
    levels = [index.get_level_values(at) for at in range(index.nlevels)]
    starts_with_text = frame.shape[1] > 0 and frame.dtypes.iloc[0].kind == "O"
    if only_counts and (isinstance(index, pd.RangeIndex) or starts_with_text):
        levels = []
    named = [(level.name or "", level) for level in levels if level.name not in frame.columns]
    columns = [_column(header, values) for header, values in chain(named, frame.items())]
    return Table(source, columns, np.arange(1, len(frame) + 1))


def _column(header: Any, values: pd.Series | pd.Index) -> Column:
    if isinstance(header, tuple):
        header = next((part for part in reversed(header) if part != ""), "")
    name = tidy(str(header))
    if name.startswith("Unnamed: "):
        name = ""
    if isinstance(values.dtype, pd.SparseDtype):
        values = np.asarray(values)
    if values.dtype.kind in "fiu":
        return Column(name, pa.chunked_array([pa.array(values, from_pandas=True)]))
    cells = np.asarray(values, dtype=object)
    return text_column(
        name, [None if gap else str(x) for x, gap in zip(cells, pd.isna(cells), strict=True)]
    )


def read_parquet(path: Path) -> Table:
    from pyarrow import parquet

    with files.damage_reported(path, "Parquet"), parquet.ParquetFile(path) as file:
        facts = file.metadata
        files.require_cells_within_limit(path, facts.num_rows * facts.num_columns)
        groups = (facts.row_group(at) for at in range(facts.num_row_groups))
        files.require_unpacked_within_limit(path, sum(group.total_byte_size for group in groups))
        return table_from_frame(file.read().to_pandas(), str(path)).without_blanks()
