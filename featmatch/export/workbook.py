"""The merged study as an Excel workbook, with a sheet of features and a sheet of samples."""

import io
import math
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.model.errors import InputError

MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384
MAX_CELLS = 20_000_000
MAX_CHARACTERS = 32_767
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def require_workbook_size(n_samples: int, n_features: int, n_described: int = 0) -> None:
    too_wide = n_samples + n_described >= MAX_COLUMNS
    if too_wide or n_features >= MAX_ROWS or n_samples * n_features > MAX_CELLS:
        raise InputError(
            f"{n_samples:,} samples x {n_features:,} features are too many for --export xlsx: the "
            f"limits are {MAX_COLUMNS:,} columns, {MAX_ROWS:,} rows and {MAX_CELLS:,} values. "
            "Use --export parquet, or keep fewer features with --min-studies."
        )


def require_short_text(table: pd.DataFrame, owner: str) -> None:
    """Refuse text that a cell cannot hold. Excel counts in the units of UTF-16."""
    for header, column in table.select_dtypes(exclude=["number", "bool"]).items():
        for row, text in column.dropna().items():
            if isinstance(text, str) and len(text.encode("utf-16-le")) > 2 * MAX_CHARACTERS:
                raise InputError(
                    f"{owner}: {header!r} of {row!r} is too long for --export xlsx, whose cells "
                    f"hold {MAX_CHARACTERS:,} characters. Shorten it, or use --export parquet."
                )


class _Exact(float):
    """XlsxWriter formats a number with 16 digits, and a float can need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).removesuffix(".0")


def write_workbook(merged: AnnData, path: Path) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    require_workbook_size(merged.n_obs, merged.n_vars, merged.var.shape[1])
    for table in (merged.var, merged.obs):
        require_short_text(table, "The merged table")
    # A zip file left open on a full disk would print a traceback, so it is built in memory.
    content = io.BytesIO()
    with tempfile.TemporaryDirectory(dir=path.parent, ignore_cleanup_errors=True) as scratch:
        book = Workbook(content, {"constant_memory": True, "tmpdir": scratch})
        _add_sheet(book, "features", merged.var, merged.obs_names, np.asarray(merged.X).T)
        _add_sheet(book, "samples", merged.obs, [], np.empty((merged.n_obs, 0)))
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    path.write_bytes(content.getbuffer())


def _add_sheet(
    book: Any, name: str, table: pd.DataFrame, value_headers: Iterable[str], values: np.ndarray
) -> None:
    sheet = book.add_worksheet(name)
    sheet.freeze_panes(1, 1)
    for column, header in enumerate(("id", *table.columns, *value_headers)):
        _write_cell(sheet, 0, column, header)
    for row, (described, numbers) in enumerate(zip(table.itertuples(), values, strict=True), 1):
        for column, value in enumerate(described):
            _write_cell(sheet, row, column, value)
        present = np.flatnonzero(np.isfinite(numbers))
        columns = (present + len(described)).tolist()
        for column, number in zip(columns, numbers[present].tolist(), strict=True):
            sheet.write_number(row, column, _Exact(number))


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    """By its type, since XlsxWriter's own `write` takes "=..." for a formula."""
    if isinstance(value, str):
        sheet.write_string(row, column, _CONTROL_CHARACTERS.sub(" ", value))
    elif isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif math.isfinite(value):
        sheet.write_number(row, column, _Exact(value))
