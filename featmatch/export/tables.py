"""Tables as CSV, Parquet and Excel, with every number exact and every text kept as text."""

import csv
import io
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from anndata import AnnData
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from featmatch.model.arrays import row_blocks
from featmatch.model.columns import escape, plain
from featmatch.model.errors import InputError

BYTES_PER_WRITE = 1 << 16
"""Linux caches larger writes in larger pages, which can cost a virtual machine five times more."""
_CELLS_PER_BATCH = 8_000_000
_CELLS_PER_BLOCK = 32_000
"""So few that a block stays in the processor's cache."""
_LARGEST_INTEGER = 2.0**63


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the columns of a table, without its index."""
    write_csv_parts([table], path, list(table.columns))


def write_csv_parts(tables: Iterable[pd.DataFrame], path: Path, header: Sequence[str]) -> None:
    """Write tables one below the other. A column that one of them lacks is empty there."""
    with path.open("wb", buffering=BYTES_PER_WRITE) as file:
        file.write(header_line(header))
        for table in tables:
            part = table if list(table.columns) == list(header) else table.reindex(columns=header)
            file.writelines(line + b"\n" for line in csv_lines(part))


def write_feature_csv(
    features: pd.DataFrame,
    samples: Sequence[str],
    values: NDArray[np.floating],
    path: Path,
    *,
    second_header: Sequence[str] | None = None,
) -> None:
    """Write a row for each feature: its columns, then its values (samples x features)."""
    headers = [[*features.columns, *samples], *([second_header] if second_header else [])]
    write_feature_lines(b"".join(map(header_line, headers)), csv_lines(features), values, path)


def write_feature_lines(
    header: bytes, described: Iterable[bytes], values: NDArray[np.floating], path: Path
) -> NDArray[np.int64]:
    """Write each feature's line with its values after it. Give their offset and size in bytes."""
    spans = []
    with path.open("wb", buffering=BYTES_PER_WRITE) as file:
        offset = file.write(header)
        for line, cells in zip(described, csv_cells(values), strict=True):
            spans.append((offset + len(line), len(cells)))
            offset += file.write(line) + file.write(cells) + file.write(b"\n")
    return np.array(spans, dtype=np.int64).reshape(-1, 2)


def write_study(study: AnnData, path: Path, *, layer: str | None = None) -> None:
    """Write the features with their values, and beside them the samples."""
    values = study.X if layer is None else study.layers[layer]
    write_feature_csv(study.var.reset_index(names="id"), list(study.obs_names), values, path)
    write_samples(study.obs, path)


def write_samples(obs: pd.DataFrame, study_path: Path) -> None:
    """Write `<stem>_samples.csv`, where `featmatch.read` looks for a table's samples."""
    samples = obs.rename(columns={"id": "id_original"}).reset_index(names="id")
    write_csv(samples, study_path.with_name(f"{study_path.stem}_samples.csv"))


def write_feature_parquet(
    features: pd.DataFrame, samples: Sequence[str], values: NDArray[np.floating], path: Path
) -> None:
    """The layout of `write_feature_csv` as Parquet, where text needs no escaping."""
    described = arrow_table(features)
    schema = pa.schema([*described.schema, *((name, pa.float64()) for name in samples)])
    step = max(1, _CELLS_PER_BATCH // max(1, len(samples)))
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for start in range(0, len(described), step):
            block = np.ascontiguousarray(values[:, start : start + step], dtype=np.float64)
            columns = [pa.array(sample, from_pandas=True) for sample in block]
            writer.write_table(
                pa.table(described.slice(start, step).columns + columns, schema=schema)
            )


def arrow_table(table: pd.DataFrame) -> pa.Table:
    """The columns, without the index, as booleans, numbers and strings."""
    return pa.table({str(name): _arrow_column(column) for name, column in table.items()})


def _arrow_column(column: pd.Series) -> pa.Array:
    """As `plain` would have it. Most columns are numbers or text already, and need no copy."""
    values = column.to_numpy()
    if values.dtype.kind not in "biuf" and infer_dtype(values, skipna=True) != "string":
        values = plain(column.to_frame()).iloc[:, 0].to_numpy()
    kind = None if values.dtype.kind in "biuf" else pa.string()
    return pa.array(values, kind, from_pandas=True)


def header_line(names: Iterable[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(escape(str(name)) for name in names)
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def csv_lines(table: pd.DataFrame) -> Iterator[bytes]:
    """Each row as CSV, with no line break."""
    for rows in row_blocks(len(table), table.shape[1], _CELLS_PER_BATCH):
        cells = map(_csv_column, arrow_table(table.iloc[rows]).columns)
        lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
        yield from lines.cast(pa.binary()).to_pylist()


def _csv_column(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_string(cells.type):
        is_flag = pa.types.is_boolean(cells.type)
        return pc.if_else(cells, "TRUE", "FALSE") if is_flag else cells.cast(pa.string())
    if cells.null_count == len(cells):
        return cells
    # Flags are text in a column with gaps. R would take "True" for text too.
    if pc.all(pc.is_in(cells.drop_null(), pa.array(["True", "False"]))).as_py():
        return pc.utf8_upper(cells)
    if not pc.all(pc.ascii_is_alnum(pc.utf8_slice_codeunits(cells, 0, 1))).as_py():
        texts = cells.unique()
        escaped = pa.array([text and escape(text) for text in texts.to_pylist()], pa.string())
        cells = pc.take(escaped, pc.index_in(cells, texts))
    return pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")


def csv_cells(values: NDArray[np.floating]) -> Iterator[bytes]:
    """For each column of samples x features, its cells, each after a comma. NaN is empty.

    A JSON array is a line of CSV in brackets, and orjson writes the shortest exact text of a number
    three times as fast as Arrow's CSV writer.

    >>> list(csv_cells(np.array([[1.0, np.nan, 0.0], [0.05, 20.01, np.nan]])))
    [b',1,0.05', b',,20.01', b',0,']
    """
    n_samples, n_features = values.shape
    if n_samples == 0:
        yield from [b""] * n_features
        return
    for features in row_blocks(n_features, n_samples, _CELLS_PER_BLOCK, 16):
        block = np.ascontiguousarray(values[:, features].T, dtype=np.float64)
        is_whole, is_missing = np.floor(block) == block, ~np.isfinite(block)
        if (is_whole | is_missing).all() and not ((block < 0) | (block >= _LARGEST_INTEGER)).any():
            integers = np.where(is_missing, -1, block).astype(np.int64)
            yield from (b"," + _json_items(row).replace(b"-1", b"") for row in integers)
            continue
        gaps, wholes = (np.asarray(flags.any(axis=1)) for flags in (is_missing, is_whole))
        for row, has_gap, has_whole in zip(block, gaps, wholes, strict=True):
            cells = b"," + _json_items(row)
            cells = cells.translate(None, b"nul") if has_gap else cells
            yield cells.replace(b".0,", b",").removesuffix(b".0") if has_whole else cells


def decimal_cells(values: NDArray[np.floating]) -> list[str]:
    """Numbers without scientific notation, and "null" for NaN.

    >>> decimal_cells(np.array([1e-7, np.nan, 2.5]))
    ['0.0000001', 'null', '2.5']
    """
    text = _json_items(np.ascontiguousarray(values, dtype=np.float64)).decode()
    cells = text.split(",") if text else []
    if "e" not in text:
        return cells
    return [np.format_float_positional(float(c), trim="0") if "e" in c else c for c in cells]


def _json_items(numbers: NDArray[np.float64 | np.int64]) -> bytes:
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


# The merged study as an Excel workbook, with a sheet of features and a sheet of samples.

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
