"""Cells into numbers, with decimal points or commas and the usual words for a missing value."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featmatch.model.arrays import row_blocks
from featmatch.model.errors import InputError
from featmatch.model.threads import in_threads
from featmatch.readers.cells.table import (
    SPACES,
    Column,
    Notation,
    Table,
    grouped_pattern,
    looks_numeric,
    share,
)

LARGEST_LOG = 64
"""Logged intensities stay below this, in any base."""

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "-", "--", "---", "."}
)
_NO_VALUE = "|".join(
    (
        *map(re.escape, sorted(MISSING_WORDS)),
        "[\u2012\u2013\u2014\u2212]+|missing|filtered",
        # Not detected, found or quantified; below a limit.
        r"n[./ ]{0,2}[adfq]\.?|not? (detected|found|quantified|available|peak|data)",
        "[<\u2264].*|below .*|b?l?lo[dq]|bl[dq]|b[dq]l",
        # The #N/A of spreadsheets in other languages.
        "#(n[./]?[advb][.]?|i/t|saknas|puuttuu|yok|hi\u00e1nyzik|\u043d/\u0434)!?",
    )
)
_NO_VALUE_CELL = re.compile(_NO_VALUE, re.I)
_USUAL_GAPS = pa.array(["NA", "null", "None", "N/A"])
_CELLS_PER_THREAD = 500_000

_NUMBER = r"^[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)$"


def means_no_value(cell: str) -> bool:
    """Tell whether a cell in a column of numbers says that there is no number.

    >>> [means_no_value(cell) for cell in ("n.d", "<LLOQ", "BLQ", "#NV", "#REF!", "high")]
    [True, True, True, True, False, False]
    """
    return bool(_NO_VALUE_CELL.fullmatch(cell.strip()))


def without_missing_words(text: pd.Series) -> pd.Series:
    gaps = [not isinstance(cell, str) or cell.lower() in MISSING_WORDS for cell in text]
    return text.where(~np.array(gaps, dtype=bool))


def holds_numbers(column: Column) -> bool:
    """Tell whether most of the cells that hold anything are numbers."""
    return share(looks_numeric, [x for x in column.some_cells(20) if not means_no_value(x)]) > 0.5


@dataclass(frozen=True, eq=False)
class Numbers:
    """One column, read as numbers."""

    values: np.ndarray
    """NaN where the cell is missing or is not a number."""
    faults: np.ndarray
    """The positions of the cells that are neither."""

    @property
    def count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))


def parse_numbers(column: Column, notation: Notation) -> Numbers:
    no_faults = np.empty(0, dtype=int)
    if not column.is_text:
        return Numbers(_floats(column.cells), no_faults)
    # Most columns need only a cast. One that fails is slow, so look for letters first.
    cells = column.cells
    start = cells.chunk(0).buffers()[2] if cells.num_chunks else None
    if np.frombuffer(start or b"", np.uint8).max(initial=0) > ord("9"):
        cells = pc.if_else(pc.is_in(cells, _USUAL_GAPS), None, cells)
    with suppress(pa.ArrowInvalid):
        if notation.decimal == ".":
            return Numbers(_floats(cells), no_faults)
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return Numbers(_floats(pc.replace_substring(cells, ",", ".")), no_faults)
    cells = pc.utf8_lower(column.trimmed())
    cells = pc.if_else(pc.match_substring_regex(cells, f"^({_NO_VALUE})$"), None, cells)
    cells = _in_plain_notation(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"), notation)
    valid = pc.match_substring_regex(cells, _NUMBER)
    faults = np.flatnonzero(~pc.fill_null(valid, True).to_numpy())
    return Numbers(_floats(pc.if_else(valid, cells, None)), faults)


def parse_columns(table: Table, columns: Sequence[Column]) -> tuple[np.ndarray, list[Numbers]]:
    """Give the numbers of many columns as the rows of one matrix, and each column's faults."""
    values, notation = np.empty((len(columns), len(table.rows))), table.notation

    def parse(at: int) -> Numbers:
        numbers = parse_numbers(columns[at], notation)
        values[at] = numbers.values
        return Numbers(values[at], numbers.faults)

    blocks = row_blocks(len(columns), len(table.rows), _CELLS_PER_THREAD)
    parts = in_threads(lambda block: [*map(parse, range(len(columns))[block])], blocks)
    return values, list(chain(*parts))


def _floats(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.cast(cells, pa.float64(), safe=False).to_numpy()


def _in_plain_notation(cells: pa.ChunkedArray, notation: Notation) -> pa.ChunkedArray:
    """Write the numbers with a decimal point and no thousands marks; "?" if that is a guess."""
    other = "," if notation.decimal == "." else "."
    spaced = pc.match_substring_regex(cells, grouped_pattern(SPACES, notation.decimal))
    if pc.any(spaced).as_py():
        cells = pc.if_else(spaced, pc.replace_substring_regex(cells, SPACES, ""), cells)
    marked = pc.match_substring_regex(cells, f"^[0-9e.,+-]*[{other}][0-9e.,+-]*$")
    if not pc.any(marked).as_py():
        return pc.replace_substring(cells, ",", ".")
    grouped = pc.match_substring_regex(cells, grouped_pattern(f"[{other}]", notation.decimal))
    if pc.all(pc.equal(grouped, marked)).as_py():
        plain = pc.replace_substring(cells, other, "") if notation.groups_thousands else "?"
        cells = pc.if_else(grouped, plain, cells)
    elif other == "," and pc.any(pc.match_substring(cells, ".")).as_py():
        return cells
    # Otherwise the column differs from its table: 1,2345 can be read in one way only.
    return pc.replace_substring(cells, ",", ".")


def require_numbers(table: Table, column: Column, numbers: Numbers, advice: str = "") -> np.ndarray:
    """Give the values of a column that must be numeric, or say which cell is not."""
    wrong = numbers.faults if len(numbers.faults) else np.flatnonzero(np.isinf(numbers.values))
    if len(wrong) == 0:
        return numbers.values
    cell = str(column.cells[int(wrong[0])].as_py()).strip()
    if looks_numeric(cell) and len(numbers.faults):
        problem = (
            "could be read in more than one way. Save the table with one decimal mark and no "
            "thousands separators."
        )
    else:
        problem = "is not a finite number. Correct it, or leave the cell empty if it is missing."
    raise InputError(f"{table.place(column, wrong[0])}: {cell[:60]!r} {problem}{advice}")


def typed(text: pd.Series, notation: Notation) -> pd.Series:
    """Give a column of text as numbers or booleans if all of it is such, and nothing is lost."""
    present = text[text.notna() & ~text.str.lower().isin(MISSING_WORDS)] if text.count() else text
    if present.count() == 0:
        return pd.Series(np.nan, index=text.index, dtype=object)
    if len(present) == len(text) and present.str.lower().isin(("true", "false")).all():
        return text.str.lower() == "true"
    cells = pa.chunked_array([pa.array(text, pa.string(), from_pandas=True)])
    numbers = parse_numbers(Column("", cells), notation)
    lists = r"|\d+,\d+" if notation.decimal == "." else ""
    is_code = present.str.fullmatch(rf"0\d+|\d{{16,}}{lists}").any()
    if is_code or numbers.count < len(present):
        return text.where(text.index.isin(present.index))
    whole = len(present) == len(text) and present.str.fullmatch(r"[+-]?\d{1,15}").all()
    return pd.Series(numbers.values, index=text.index).astype(np.int64 if whole else np.float64)
