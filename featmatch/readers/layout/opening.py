"""Find the table in a file: its sheet in a workbook, and its header below any titles."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

from featmatch.model.errors import InputError
from featmatch.model.wording import quoted
from featmatch.readers.cells import files
from featmatch.readers.cells.delimited import read_delimited
from featmatch.readers.cells.files import Sheet, open_sheets, read_parquet, read_sheet
from featmatch.readers.cells.table import (
    HeaderFinder,
    Row,
    Table,
    at_both_ends,
    header_key,
    looks_numeric,
    share,
)
from featmatch.readers.vocabulary.headers import (
    PLACE_ROLES,
    SAMPLE_NAME_HEADER,
    feature_role,
    names_samples,
)

_MOST_DESCRIPTORS = 9
"""A sheet with more numbers than this in a row has samples."""


_CELLS_JUDGED = 400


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


def _read_workbook(path: Path, find_header: HeaderFinder, wanted: str | None) -> Table:
    sheets = open_sheets(path)
    sheet = _likeliest(path, sheets) if wanted is None else _named(path, sheets, wanted)
    others = [other.title for other in sheets if other is not sheet]
    table = read_sheet(
        f"{path}, sheet {sheet.title!r}" if others else str(path), sheet, find_header
    )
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


def _likeliest(path: Path, sheets: list[Sheet]) -> Sheet:
    """Choose the first sheet with masses and samples, or else that with most numbers in a row."""
    # Ages, doses and batches are small whole numbers, and intensities seldom are.
    numbers = {
        sheet.title: max(
            (sum(looks_numeric(x) and len(x) > 2 for x in row) for row in sheet.first_rows),
            default=0,
        )
        for sheet in sheets
    }

    def promise(sheet: Sheet) -> tuple[int, ...]:
        height = min(sum(sum(map(bool, row)) > 1 for row in sheet.first_rows), 3)
        has_masses = any(telling_roles(row) & {"mz", "neutral_mass"} for row in sheet.first_rows)
        width = min(numbers[sheet.title], _MOST_DESCRIPTORS) if has_masses else numbers[sheet.title]
        return height > 0 and sheet.visible, height * (width > 0), has_masses, width

    best = max(sheets, key=promise)
    tables = (sheet for sheet in sheets if promise(sheet)[:2] == promise(best)[:2])
    widest = max(tables, key=lambda sheet: numbers[sheet.title])
    if 3 * numbers[best.title] < min(numbers[widest.title], 3 * _MOST_DESCRIPTORS):
        raise InputError(
            f"{path}: the sheet {best.title!r} has the masses, but {widest.title!r} seems to have "
            f"the samples. Put both in one sheet, or choose one with --sheet."
        )
    return best


def telling_roles(row: Row) -> set[str]:
    """Give the roles among id, masses, RT and name that the cells of a row are headers of."""
    cells = at_both_ends(row, _CELLS_JUDGED)
    return {"id", "name", *PLACE_ROLES}.intersection(map(feature_role, cells))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _wide_rows(rows: Sequence[Row]) -> list[int]:
    """Give the rows that are too well filled to be a title or a remark."""
    widest = max(map(_filled, rows))
    least = 1 if widest == 1 else max(2, min(widest - 1, 0.6 * widest))
    return [position for position, row in enumerate(rows) if _filled(row) >= least]


def _is_wordy(row: Row) -> bool:
    return share(looks_numeric, [cell for cell in row[:_CELLS_JUDGED] if cell]) < 0.5


def feature_header(rows: Sequence[Row]) -> int:
    """Give the position of the header of a feature table."""
    wide = _wide_rows(rows)
    top = rows[wide[0]]
    lists_masses = not top[0] and telling_roles(top) and not _is_wordy(top)
    indented = wide[0] if lists_masses or not any(top[:2]) else len(rows)
    # A header may leave the samples to other rows, and be empty above them.
    half_filled = [
        at
        for at, row in enumerate(rows[:-1])
        if at not in wide and at + 1 in wide and _filled(row) > 1
        if telling_roles(row) and not any(map(looks_numeric, row))
    ]

    def score(position: int) -> float:
        row = rows[position]
        count = len(telling_roles(row))
        if feature_role(row[0]) == "id" or names_samples(row[0]):
            count = max(1, count)
        elif wide[0] < position < indented and not telling_roles(row[1:]):
            return 0  # Where features are columns, "m/z" and "name" start rows below the header.
        is_distinct = count > 1 and len(set(row)) == len(row)  # Samples may be numbers.
        return count + 0.5 * (count > 0 and (is_distinct or _is_wordy(row)))

    # A title can hold one such word by chance, but it does not stand below rows on the samples.
    sure = [at for at in half_filled if at > indented or len(telling_roles(rows[at])) > 1]
    return max(wide + sure, key=score)


def side_table_header(rows: Sequence[Row]) -> int:
    """Give the position of the header of any small table."""
    wide = _wide_rows(rows)
    # Remarks beside a few rows, under no header, make these wider than the header.
    usual = median_low(map(_filled, rows[len(rows) // 2 :]))
    narrow = [at for at in range(wide[0]) if _filled(rows[at]) >= max(2, usual)]
    return next((at for at in wide[:3] + narrow if _names_a_key(rows[at])), wide[0])


def _names_a_key(row: Row) -> bool:
    pattern = f"id[ab]?|featureid|study[ab]?|{SAMPLE_NAME_HEADER}"
    return any(re.fullmatch(pattern, header_key(cell)) for cell in row)
