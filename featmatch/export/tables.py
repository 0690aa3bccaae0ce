"""Tables and studies as CSV and Parquet, with every number exact and every text kept as text."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from anndata import AnnData
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from featmatch.merging.annotation.records import annotated_input
from featmatch.merging.members import rows_by_study
from featmatch.merging.originals import split_input
from featmatch.model.cell_text import escape
from featmatch.model.columns import plain
from featmatch.model.progress import Progress
from featmatch.model.records import Records

# Arrays of numbers as text that reads back exactly, at the speed of a JSON encoder.

# Small enough that a block's text stays in the processor's cache while it is edited.
_CELLS_PER_BLOCK = 16_000
_LARGEST_INTEGER = 2.0**63
_UNWANTED = 0x80
_DELETED = b"[nul" + bytes(range(_UNWANTED, 256))


def csv_cells(values: NDArray[np.floating]) -> Iterator[bytes]:
    """For each column of samples x features, its cells, each after a comma. NaN is empty.

    >>> list(csv_cells(np.array([[1.0, np.nan], [0.05, 20.01]])))
    [b',1,0.05', b',,20.01']
    """
    n_samples, n_features = values.shape
    if n_samples == 0:
        yield from [b""] * n_features
        return
    step = max(16, _CELLS_PER_BLOCK // n_samples)
    for start in range(0, n_features, step):
        block = np.ascontiguousarray(values[:, start : start + step].T, dtype=np.float64)
        yield from _lines(block)


def _lines(block: NDArray[np.float64]) -> Iterator[bytes]:
    """Turn the block's JSON, such as b"[[1.0,null],[2.5,3.0]]", into b",1," and b",2.5,3"."""
    text = _marked_json(block).translate(None, _DELETED)
    start = 0
    for number in range(len(block)):
        end = text.index(b"]", start)  # `split` looks at each byte, and takes ten times as long.
        yield text[start:end] if number else b"," + text[:end]
        start = end + 1


def _marked_json(block: NDArray[np.float64]) -> bytes:
    """JSON in which the characters to drop have their highest bit set, for one pass to remove."""
    has_fraction = np.floor(block) < block
    if not has_fraction.any() and not ((block < 0) | (block >= _LARGEST_INTEGER)).any():
        # Integers are encoded twice as fast. Among them, -1 stands for NaN.
        codes = np.frombuffer(_json(np.fmax(block, -1).astype(np.int64)), dtype=np.uint8)
        return _with_pairs_marked(codes, codes[:-2] == ord("-"))
    if (has_fraction | np.isnan(block)).all():
        return _json(block)
    codes = np.frombuffer(_json(block), dtype=np.uint8)
    ends_cell = (codes[2:] == ord(",")) | (codes[2:] == ord("]"))
    is_point_zero = (codes[:-2] == ord(".")) & (codes[1:-1] == ord("0")) & ends_cell
    return _with_pairs_marked(codes, is_point_zero)


def _with_pairs_marked(codes: NDArray[np.uint8], starts_pair: NDArray[np.bool_]) -> bytes:
    marked, marks = codes.copy(), starts_pair.view(np.uint8) * np.uint8(_UNWANTED)
    marked[:-2] |= marks
    marked[1:-1] |= marks
    return marked.tobytes()


def _json(numbers: NDArray[np.float64 | np.int64]) -> bytes:
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)


def decimal_cells(values: NDArray[np.floating]) -> list[str]:
    """Numbers without scientific notation, and "null" for NaN.

    >>> decimal_cells(np.array([1e-7, np.nan, 2.5]))
    ['0.0000001', 'null', '2.5']
    """
    text = _json(np.ascontiguousarray(values, dtype=np.float64))[1:-1].decode()
    cells = text.split(",") if text else []
    if "e" not in text:
        return cells
    return [np.format_float_positional(float(c), trim="0") if "e" in c else c for c in cells]


# Tables as CSV and Parquet, with every number exact and, in CSV, every text inert.

_CELLS_PER_BATCH = 8_000_000
BYTES_PER_WRITE = 1 << 16
"""Linux caches larger writes in larger pages, which can cost a virtual machine five times more."""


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


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write the columns of a table, without its index."""
    write_csv_parts([table], path, list(table.columns))


def write_csv_parts(tables: Iterable[pd.DataFrame], path: Path, header: Sequence[str]) -> None:
    """Write tables one below the other. A column that one of them lacks is empty there."""
    parts = (t if list(t.columns) == list(header) else t.reindex(columns=header) for t in tables)
    _write_lines([header], (line + b"\n" for part in parts for line in _csv_lines(part)), path)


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
    _write_lines(headers, _feature_lines(features, [csv_cells(values)]), path)


def write_formatted_csv(
    features: pd.DataFrame, samples: Sequence[str], parts: Sequence[Iterable[bytes]], path: Path
) -> None:
    """As `write_feature_csv`, from the `csv_cells` of one group of samples after another."""
    _write_lines([[*features.columns, *samples]], _feature_lines(features, parts), path)


def _feature_lines(features: pd.DataFrame, parts: Sequence[Iterable[bytes]]) -> Iterator[bytes]:
    return chain.from_iterable(
        zip(_csv_lines(features), *parts, repeat(b"\n", len(features)), strict=True)
    )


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


def _csv_lines(table: pd.DataFrame) -> Iterator[bytes]:
    """Each row as CSV, with no line break."""
    step = max(1, _CELLS_PER_BATCH // max(1, table.shape[1]))
    for start in range(0, len(table), step):
        cells = map(_csv_column, arrow_table(table.iloc[start : start + step]).columns)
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


def _write_lines(headers: Iterable[Sequence[str]], content: Iterable[bytes], path: Path) -> None:
    with path.open("wb", buffering=BYTES_PER_WRITE) as file:
        for header in headers:
            line = io.StringIO()
            csv.writer(line).writerow(escape(str(name)) for name in header)
            file.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")
        file.writelines(content)


# Studies as CSV: features and values in one file, and the samples in `<stem>_samples.csv`.


def write_study(study: AnnData, path: Path, *, layer: str | None = None) -> None:
    values = study.X if layer is None else study.layers[layer]
    _write(study.var, study.obs, [csv_cells(values)], path)


def write_studies(
    records: Records, var: pd.DataFrame, obs: pd.DataFrame, folder: Path, progress: Progress
) -> None:
    """Write each annotated input, and merged.csv with the features `var` and the samples `obs`.

    Turning values into text is the slow part, so merged.csv is put together from the inputs' text.
    """
    consensus, names = records.consensus, [study.name for study in records.run.studies]
    rows, exported = (
        rows_by_study(consensus.members),
        consensus.features.index.get_indexer(var.index),
    )
    (folder / "annotated").mkdir()
    parts = []
    for done, name in enumerate(names):
        progress("Writing the annotated studies", done, len(names))
        study = annotated_input(records.studies[name], name, consensus)
        cells = list(csv_cells(study.X))
        _write(study.var, study.obs, [cells], folder / "annotated" / f"{name}.csv")

        # The samples of a merged input are regrouped by their studies.
        order = np.concatenate([part.rows for part in split_input(name, records.studies[name])])
        if not np.array_equal(order, np.arange(study.n_obs)):
            cells = list(csv_cells(study.X[order]))
        by_row = np.array([b"," * study.n_obs] * len(consensus.features), dtype=object)
        by_row[rows[name]] = np.array(cells, dtype=object)
        parts.append(by_row[exported])
    progress("Writing merged.csv", 0, None)
    _write(var, obs, parts, folder / "merged.csv")


def _write(
    var: pd.DataFrame, obs: pd.DataFrame, parts: Sequence[Iterable[bytes]], path: Path
) -> None:
    write_formatted_csv(var.reset_index(names="id"), list(obs.index), parts, path)
    samples = obs.rename(columns={"id": "id_original"}).reset_index(names="id")
    write_csv(samples, path.with_name(f"{path.stem}_samples.csv"))
