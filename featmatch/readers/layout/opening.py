"""Open the one table of a file. Of a workbook, that is the sheet most like a feature table."""

from pathlib import Path

from featmatch.model.errors import InputError
from featmatch.model.wording import quoted
from featmatch.readers.cells import files
from featmatch.readers.cells.delimited import read_delimited
from featmatch.readers.cells.table import HeaderFinder, Table, header_key, looks_numeric
from featmatch.readers.cells.workbook import Sheet, open_sheets, read_parquet, read_sheet
from featmatch.readers.layout.header_row import telling_roles


def open_table(path: Path, find_header: HeaderFinder, sheet: str | None = None) -> Table:
    """Read the one table of a file of any tabular kind."""
    kind = files.file_kind(path)
    if kind == "xlsx":
        return _read_workbook(path, find_header, sheet)
    if kind == "parquet":
        return read_parquet(path)
    if kind in ("h5ad", "zarr"):
        raise InputError(f"{path}: a table is needed here, not AnnData. Give CSV, TSV or xlsx.")
    return read_delimited(str(path), files.read_utf8(path), find_header)


def sheet_names(path: Path) -> list[str]:
    with open_sheets(path) as sheets:
        return [sheet.title for sheet in sheets]


def _read_workbook(path: Path, find_header: HeaderFinder, wanted: str | None) -> Table:
    with open_sheets(path) as sheets:
        sheet = max(sheets, key=_promise) if wanted is None else _named(path, sheets, wanted)
        others = [other.title for other in sheets if other is not sheet]
        source = f"{path}, sheet {sheet.title!r}" if others else str(path)
        table = read_sheet(source, sheet, find_header)
    if others and wanted is None:
        table.notes.append(
            f"Read the sheet {sheet.title!r} and not {quoted(others)}; --sheet picks another."
        )
    return table


def _named(path: Path, sheets: list[Sheet], wanted: str) -> Sheet:
    found = [sheet for sheet in sheets if sheet.title == wanted] or [
        sheet for sheet in sheets if header_key(sheet.title) == header_key(wanted)
    ]
    if not found:
        raise InputError(
            f"{path}: no sheet is named {wanted!r}. Give --sheet one of "
            f"{quoted([sheet.title for sheet in sheets])}."
        )
    return found[0]


def _promise(sheet: Sheet) -> tuple[bool, bool, bool, int]:
    """Rank a sheet by its masses and its block of numbers; of two with both, the first wins."""
    rows = sheet.first_rows
    filled = any(sum(map(bool, row)) > 1 for row in rows)
    has_masses = any(telling_roles(row) & {"mz", "neutral_mass"} for row in rows)
    # Ages, doses and batches are small whole numbers, and intensities seldom are.
    numbers = max(
        (sum(looks_numeric(cell) and len(cell) > 2 for cell in row) for row in rows), default=0
    )
    return filled and sheet.visible, has_masses, filled, min(numbers, 9) if has_masses else numbers
