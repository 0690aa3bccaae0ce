"""Open a file: tell its kind whatever its extension, and keep within the limits.

Text comes out as UTF-8. Workbooks, Parquet files and DataFrames, whose cells have types, come out
as tables.
"""

import gzip
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featmatch.model.errors import InputError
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

MAX_BYTES = 4 * 2**30
MAX_CELLS = 500_000_000
MAX_PACKING_RATIO = 100
ALWAYS_UNPACKED_BYTES = 256 * 2**20

_FORMATS = "CSV, TSV, xlsx, Parquet, mzTab, h5ad or zarr"
_KINDS = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet", b"\x89HDF": "h5ad", b"\x1f\x8b": "gzip"}
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


_MOST_CELLS_SPANNED = 50_000_000
_DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>')


@contextmanager
def damage_reported(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser of a binary format raises on a damaged file into an InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{path}: cannot be read as {kind}; it may be damaged or truncated "
            f"({str(error)[:200] or type(error).__name__}). Copy or export it again."
        ) from error


def file_kind(path: Path) -> str:
    """Give "text", "gzip", "xlsx", "parquet", "h5ad" or "zarr"."""
    try:
        if path.is_dir():
            if any((path / marker).exists() for marker in (".zgroup", "zarr.json")):
                return "zarr"
            raise InputError(f"{path}: this is a folder. Give the file in it ({_FORMATS}).")
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: this is not a regular file. Save the data to a file first.")
        with path.open("rb") as file:
            start = file.read(4)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Check the path.") from None
    if start == _OLD_WORKBOOK:
        raise InputError(
            f"{path}: this is an old .xls workbook, or one with a password. Save it as plain .xlsx."
        )
    return next((kind for magic, kind in _KINDS.items() if start.startswith(magic)), "text")


def require_cells_within_limit(source: object, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{source}: the table has at least {cells:,} cells, and the limit is {MAX_CELLS:,}. "
            f"Remove features, samples or columns that you do not need."
        )


def require_unpacked_within_limit(path: Path, size: int) -> None:
    limit = min(MAX_BYTES, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * path.stat().st_size))
    if size > limit:
        raise InputError(
            f"{path}: the content is larger than {limit / 2**20:,.0f} MiB, the limit for this "
            f"file ({MAX_BYTES // 2**30} GiB, and for an archive {MAX_PACKING_RATIO} times its "
            f"size). If it is a real table, unpack it yourself or make it smaller."
        )


def _unpack(path: Path) -> bytes:
    blocks, size = [], 0
    with damage_reported(path, "a gzip archive"), gzip.open(path) as file:
        while block := file.read(2**24):
            size += len(block)
            require_unpacked_within_limit(path, size)
            blocks.append(block)
    return b"".join(blocks)


def _content(path: Path) -> bytes:
    require_unpacked_within_limit(path, path.stat().st_size)
    return _unpack(path) if file_kind(path) == "gzip" else path.read_bytes()


def _decoded(data: bytes) -> str:
    from bs4.dammit import UnicodeDammit

    return str(UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup) if data else ""


def read_text(path: Path) -> str:
    """Give the content of a text file, gzipped or not."""
    text = _decoded(_content(path))
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty. Export it again.")
    return text


def read_utf8(path: Path) -> bytes:
    """Give the content of a text file that should hold a table, as UTF-8."""
    data = _content(path)
    if not data.isascii():  # ASCII is UTF-8 already, and two copies of a large file take time.
        data = _decoded(data).encode()
    if not data or data.isspace():
        raise InputError(f"{path}: the file is empty. Export it again.")
    start = data[:20_000].decode(errors="ignore")
    if len(_CONTROL_CHARACTER.findall(start)) > max(1, len(start) / 50):
        raise InputError(
            f"{path}: this is a binary file, not a table. Give one of {_FORMATS}, "
            "with text saved as UTF-8."
        )
    if re.match(r"\s*(<[?!a-zA-Z]|\{\s*\"|%PDF)", start):
        raise InputError(
            f"{path}: this is not a table (it starts with {start.strip()[:20]!r}). Give a "
            f"feature table as one of {_FORMATS}; raw data need peak picking first."
        )
    return data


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
    with damage_reported(path, "a workbook"), path.open("rb") as file:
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
    with damage_reported(path, "a workbook"), zipfile.ZipFile(path) as archive:
        # zipfile never unpacks a member past its declared size.
        require_unpacked_within_limit(path, sum(x.file_size for x in archive.infolist()))
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise InputError(
                f"{path}: this zip archive is not an xlsx workbook. Unpack it, or save the table "
                f"as one of {_FORMATS}."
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
    require_cells_within_limit(source, sheet.cells.height * sheet.cells.width)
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

    with damage_reported(path, "Parquet"), parquet.ParquetFile(path) as file:
        facts = file.metadata
        require_cells_within_limit(path, facts.num_rows * facts.num_columns)
        groups = (facts.row_group(at) for at in range(facts.num_row_groups))
        require_unpacked_within_limit(path, sum(group.total_byte_size for group in groups))
        return table_from_frame(file.read().to_pandas(), str(path)).without_blanks()
