"""Column types and cell text that every file format can hold safely."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd


def as_text(column: pd.Series) -> pd.Series:
    """Python strings, with NaN where a value is missing.

    >>> as_text(pd.Series([1.0, None, 2.5])).tolist()
    ['1', nan, '2.5']
    """
    present = column.notna().to_numpy()
    cells = column[present].to_numpy(dtype=object)
    is_text = pd.api.types.infer_dtype(cells) == "string"
    values = np.empty(len(column), dtype=object)
    values.fill(np.nan)  # `np.full` would make a new object for each cell.
    values[present] = cells if is_text else [_text(cell) for cell in cells]
    return pd.Series(values, index=column.index, name=column.name, dtype=object)


def _text(value: object) -> str:
    # A column of whole numbers turns to floats as soon as it has a gap.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def as_flag(column: pd.Series) -> pd.Series:
    """Booleans from booleans or their text. A missing value is false."""
    if column.dtype == bool:
        return column.copy()
    return as_text(column).isin(["True", "true", "TRUE", "1"])


def as_number(column: pd.Series) -> pd.Series:
    """Floats from numbers or their text."""
    if not _is_numpy_numeric(column):
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return column.astype(float)


def _is_numpy_numeric(column: pd.Series) -> bool:
    return isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"


def plain(table: pd.DataFrame) -> pd.DataFrame:
    """The table with text for headers, and each column as booleans, numbers or text."""
    columns = {str(name): _plain(column) for name, column in table.items()}
    return pd.DataFrame(columns, index=table.index)


def _plain(column: pd.Series) -> pd.Series:
    if _is_numpy_numeric(column):
        return column
    values = column.to_numpy(dtype=object)
    kind = pd.api.types.infer_dtype(values[pd.notna(values)])
    if kind in ("integer", "floating", "mixed-integer-float"):
        return as_number(column)
    return column.astype(bool) if kind == "boolean" and column.notna().all() else as_text(column)


def joined_by_row(rows: Iterable[int], labels: Iterable[str], size: int) -> pd.Series:
    """A column of `size` rows, each with its labels joined by " | ", or missing."""
    by_row: dict[int, dict[str, None]] = {}
    for row, label in zip(rows, labels, strict=True):
        by_row.setdefault(int(row), {})[label] = None
    joined = {row: " | ".join(found) for row, found in by_row.items()}
    return pd.Series(joined, dtype=object).reindex(range(size))


# Text in CSV and other delimited files, kept from running as a spreadsheet formula.
#
# Text that a spreadsheet would evaluate gets a leading apostrophe. So does such text that already
# has apostrophes in front, which makes `unescape` the exact inverse of `escape`.

_FORMULA_START = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_HARMLESS = re.compile(r"[+\-/]+|-[0-9]+(\.[0-9]+)?")
"""Signs alone, as in test results and genotypes, and negative numbers. Neither can run anything."""


def escape(text: str) -> str:
    """Make text inert in a spreadsheet.

    >>> escape("+-catechin"), escape("5'-AMP"), escape("+/-")
    ("'+-catechin", "5'-AMP", '+/-')
    """
    return f"'{text}" if _FORMULA_START.match(text) and not _HARMLESS.fullmatch(text) else text


def unescape(text: str) -> str:
    """Undo `escape`.

    >>> unescape("'=1+1"), unescape("'quoted'")
    ('=1+1', "'quoted'")
    """
    return text[1:] if text.startswith("'") and _FORMULA_START.match(text) else text
