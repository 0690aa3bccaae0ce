"""The file that `featmatch summarise` writes: its columns, its checksums, and reading it back.

Each row ends in a checksum of its values, not of their text. So a summary survives sorting and
being saved with another delimiter, decimal mark or file type, while a changed cell is found.
"""

import zlib

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.model.columns import as_flag, as_text
from featmatch.model.effects import EFFECT_TEXT_COLUMNS, SUMMARY_MARK, effect_columns
from featmatch.model.errors import InputError
from featmatch.model.reading import ReadingFacts
from featmatch.model.study import (
    AGGREGATES,
    FEATURE_COLUMNS,
    MARK,
    VERSION,
    factor_columns,
    make_study,
)
from featmatch.readers.cells.numbers import parse_numbers
from featmatch.readers.cells.table import Column, Table, tidy

DESCRIPTORS = (*FEATURE_COLUMNS, "ion_group", "ion_family", "isotope", "charge")
"""The columns of a study's `var` that a summary repeats. Any other may tell of single samples."""
_MEASURES = ("mz", "rt", "neutral_mass", "ccs", "isotope", "charge")
_ROW_COUNT, _CHECKSUM = "n_features", "row_checksum"
_REQUIRED = ("id", *AGGREGATES, MARK, _ROW_COUNT, _CHECKSUM)
_TELLING = {"n_people", "detection_rate", MARK, _ROW_COUNT, _CHECKSUM}
_REMEDY = (
    "Use the file as featmatch summarise wrote it. To change something, change the study and "
    "summarise it again."
)


def holds_numbers(header: str) -> bool:
    if header.startswith("effect"):
        return header not in EFFECT_TEXT_COLUMNS
    return header in (*_MEASURES, *AGGREGATES, MARK, _ROW_COUNT) or bool(factor_columns([header]))


def with_checksums(features: pd.DataFrame) -> pd.DataFrame:
    """Complete the table of a summary by its mark, its number of rows and each row's checksum."""
    table = features.assign(**{MARK: VERSION, _ROW_COUNT: len(features)})
    return table.assign(**{_CHECKSUM: _checksums(table)})


def _checksums(table: pd.DataFrame) -> list[str]:
    """CRC-32 of the headers and of each row's numbers and text, in any order of the columns."""
    headers = sorted(table.columns)
    numbers = table[[h for h in headers if holds_numbers(h)]].to_numpy(dtype=float)
    # 36 bits hold every digit that is written, and not the last bit, on which parsers differ.
    mantissas, exponents = np.frexp(np.nan_to_num(numbers, nan=np.pi))
    digits = np.hstack([np.rint(mantissas * 2**36), exponents]).astype("<i8", order="C")
    texts = zip(*(_bare_text(table[h]) for h in headers if not holds_numbers(h)), strict=True)
    start = zlib.crc32("\n".join(headers).encode())
    # The letter keeps a spreadsheet from reading a checksum such as 12e45678 as a number.
    return [
        f"x{zlib.crc32(row, zlib.crc32(chr(0).join(text).encode(), start)):08x}"
        for row, text in zip(digits, texts, strict=True)
    ]


def _bare_text(column: pd.Series) -> list[str]:
    """The cells without what programs change on saving: blanks, and R's word for no value."""
    codes, distinct = pd.factorize(as_text(column))
    bare = ["" if text == "NA" else " ".join(tidy(text).split()) for text in distinct]
    return np.array([*bare, ""], dtype=object)[codes].tolist()


def is_summary_table(table: Table) -> bool:
    """Also one that has lost columns, whose aggregates would otherwise pass for samples."""
    headers = {column.header for column in table.columns}
    return MARK in headers or len(headers & _TELLING) >= 2 or headers >= set(AGGREGATES[1:])


def read_summary(table: Table, path: str = "") -> AnnData:
    """Give the study of a summary, which has no samples, if the summary is as it was written."""
    # R and pandas save the numbers of the rows in a column without a header.
    columns = [column for column in table.columns if column.header]
    added = _added_effects(columns)
    columns = [column for column in columns if column not in added]
    _require_format(table, columns)
    cells = pd.DataFrame({column.header: _values(table, column) for column in columns})
    _require_unchanged(table, cells.drop(columns=_CHECKSUM), cells[_CHECKSUM])

    var = cells.drop(columns=[_ROW_COUNT, _CHECKSUM]).set_index("id").rename_axis(None)
    var = var.mask(var.isin(["NA"]))
    for column in added:
        numbers = parse_numbers(column, table.notation)
        var[column.header] = (
            table.text(column).to_numpy() if len(numbers.faults) else numbers.values
        )
    if "name_transferred" in var:
        var["name_transferred"] = as_flag(var["name_transferred"])
    facts = ReadingFacts(
        format="featmatch summary",
        path=path,
        orientation="features-in-rows",
        columns={name: name for name in ("id", *FEATURE_COLUMNS) if name in cells},
        rt_unit="minutes" if "rt" in var else "none",
        notes=(f"It describes {var['n_people'].max():,.0f} people, and holds no sample.",),
        level_column="level",
    )
    no_values = np.empty((0, len(var)))
    return make_study(no_values, var, pd.DataFrame(), source=table.source, reading=facts.for_uns())


def _added_effects(columns: list[Column]) -> list[Column]:
    """The columns of its own model, such as `beta` and `SE`, that a cohort may add to a summary."""
    headers = [column.header for column in columns]
    if SUMMARY_MARK in headers or len(set(headers)) < len(headers):
        return []
    added = effect_columns(header for header in headers if header not in (*_REQUIRED, *DESCRIPTORS))
    return [column for column in columns if column.header in added]


def _require_format(table: Table, columns: list[Column]) -> None:
    headers = pd.Index([column.header for column in columns])
    if len(table.rows) == 0:
        raise InputError(f"{table.source}: the summary has no rows. {_REMEDY}")
    if MARK in headers:
        versions = parse_numbers(columns[list(headers).index(MARK)], table.notation).values
        if (versions > VERSION).all():
            raise InputError(
                f"{table.source}: this summary has format {versions[0]:g}, and this featmatch "
                f"reads format {VERSION}. Upgrade featmatch."
            )
    known = [*_REQUIRED, *DESCRIPTORS, *factor_columns(headers)]
    faults = {
        "lacks the column {!r}": [header for header in _REQUIRED if header not in headers],
        "has two columns {!r}": list(headers[headers.duplicated()]),
        "has a column {!r} that featmatch did not write": [
            header for header in headers if header not in known and not header.startswith("effect")
        ],
    }
    for fault, found in faults.items():
        if found:
            raise InputError(f"{table.source}: the summary {fault.format(found[0])}. {_REMEDY}")


def _values(table: Table, column: Column) -> pd.Series:
    if not holds_numbers(column.header):
        return table.text(column)
    numbers = parse_numbers(column, table.notation)
    for position in [*numbers.faults, *np.flatnonzero(np.isinf(numbers.values))]:
        cell = str(column.cells[int(position)].as_py())[:60]
        raise InputError(f"{table.place(column, position)}: {cell!r} is not a number. {_REMEDY}")
    return pd.Series(numbers.values)


def _require_unchanged(table: Table, cells: pd.DataFrame, written: pd.Series) -> None:
    changed = np.flatnonzero(written.to_numpy() != np.array(_checksums(cells), dtype=object))
    if len(changed) == len(cells) > 1:
        raise InputError(
            f"{table.source}: no row of the summary fits its checksum, so a column was removed, "
            f"renamed, rounded or otherwise changed. {_REMEDY}"
        )
    if len(changed):
        first = changed[0]
        more = f", like {len(changed) - 1:,} more rows" if len(changed) > 1 else ""
        raise InputError(
            f"{table.source}, row {table.rows[first]} (id {cells['id'][first]!r}): the row does "
            f"not fit its checksum{more}. It was edited or cut short, or a spreadsheet rounded a "
            f"number or turned an id or a name into a number or a date. {_REMEDY}"
        )
    if (expected := cells[_ROW_COUNT][0]) != len(cells) or cells[_ROW_COUNT].nunique() > 1:
        raise InputError(
            f"{table.source}: the summary was written with {expected:,.0f} features and has "
            f"{len(cells):,}, so it was cut short, or rows were removed or added. {_REMEDY}"
        )
