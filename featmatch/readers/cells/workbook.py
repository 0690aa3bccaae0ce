"""Sources whose cells have types, into tables: xlsx workbooks, Parquet files and DataFrames."""

import re
import zipfile
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featmatch.model.errors import InputError
from featmatch.readers.cells import files
from featmatch.readers.cells.table import (
    MOST_FIRST_ROWS,
    Column,
    HeaderFinder,
    Row,
    Table,
    first_rows,
    text_column,
    tidy,
)

_MOST_CELLS_SPANNED = 50_000_000
_DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>')


@dataclass(frozen=True)
class Sheet:
    title: str
    visible: bool
    cells: Any
    """The sheet as calamine holds it."""

    def rows(self, most: int | None = None) -> list[list[str]]:
        rows = self.cells.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
        return [list(map(_cell_text, row)) for row in rows]

    @cached_property
    def first_rows(self) -> list[Row]:
        return first_rows([tidy(cell) for cell in row] for row in self.rows(MOST_FIRST_ROWS))


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell))  # An error, such as #REF!, has its text as a value.


def sheet_names(path: Path) -> list[str]:
    from python_calamine import CalamineWorkbook

    with path.open("rb") as file:
        return CalamineWorkbook.from_filelike(file).sheet_names


def open_sheets(path: Path) -> list[Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    _require_workbook(path)
    with files.damage_reported(path, "a workbook"), path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
        return [
            Sheet(
                sheet.name,
                sheet.visible == SheetVisibleEnum.Visible,
                book.get_sheet_by_name(sheet.name, load_merged_cells=False),
            )
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        ]


def _require_workbook(path: Path) -> None:
    with files.damage_reported(path, "a workbook"), zipfile.ZipFile(path) as archive:
        # zipfile never unpacks a member past its declared size.
        files.require_unpacked_within_limit(path, sum(x.file_size for x in archive.infolist()))
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise InputError(
                f"{path}: this zip archive is not an xlsx workbook. Unpack it, or save the table "
                f"as one of {files.FORMATS}."
            )
        # calamine takes 32 bytes for every cell up to the last one filled, however far off it is.
        for name in (x for x in archive.namelist() if x.startswith("xl/worksheets/")):
            with archive.open(name) as sheet:
                stated = _area(_DIMENSION.findall(sheet.read(4096)))
            is_doubtful = not 0 < stated <= _MOST_CELLS_SPANNED  # Formats alone enlarge it too.
            if (
                is_doubtful
                and _area(_FILLED_CELL.findall(archive.read(name))) > _MOST_CELLS_SPANNED
            ):
                raise InputError(
                    f"{path}: a sheet spans more than {_MOST_CELLS_SPANNED:,} cells, the limit for "
                    f"a workbook. Delete any stray cell far from the table, or save it as CSV."
                )


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    """Count the cells from A1 to the farthest of these, each given by its letters and row."""
    letters = max((column for column, _ in cells), key=lambda x: (len(x), x), default=b"")
    width = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)
    return width * max((int(row) for _, row in cells), default=0)


def read_sheet(source: str, sheet: Sheet, find_header: HeaderFinder) -> Table:
    start = sheet.first_rows
    if not any(map(any, start)):
        raise InputError(f"{source}: the sheet is empty. Export the table again.")
    files.require_cells_within_limit(source, sheet.cells.height * sheet.cells.width)
    at = find_header(start)
    body = sheet.rows()[at + 1 :]
    columns = [text_column(header, cells) for header, *cells in zip(start[at], *body, strict=True)]
    table = Table(source, columns, np.arange(len(body)) + at + 2)
    return table.with_rows_above(start[:at]).without_blanks()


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
