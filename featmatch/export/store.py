"""run.json and the folder `store`, from which a result is restored.

Every later release must open what this one wrote. So a change here needs a new version number and
a migration like `format_1`. docs/outputs.md describes the files.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.chemistry.spectra import Spectra, spectra_of, with_spectra
from featmatch.export import format_1
from featmatch.export.output_folder import UNFINISHED
from featmatch.export.tables import arrow_table
from featmatch.model.arrays import Array, row_blocks
from featmatch.model.columns import plain
from featmatch.model.errors import InputError
from featmatch.model.pair import PairMatch, PairSummary
from featmatch.model.records import Consensus, OnDemand, Records, mark_as_merged
from featmatch.model.run import (
    FORMAT,
    FORMAT_VERSION,
    RunRecord,
    StudyRecord,
    from_plain,
    run_from_json,
    run_to_json,
    to_plain,
)
from featmatch.model.threads import Background

RECORD = "run.json"
"""Its presence marks a complete result."""
_SUMMARIES = "summaries.json"
_TABLE_FILES = {
    "members": "members.parquet",
    "features": "consensus.parquet",
    "samples": "samples.parquet",
    "transfers": "transfers.parquet",
    "conflicts": "conflicts.parquet",
}
_METADATA_KEY = b"featmatch"
_MOST_DECIMALS = 6
_LARGEST_EXACT = 2.0**53
_MISSING = -1
_CELLS_PER_BLOCK = 250_000


def write_record(run: RunRecord, folder: Path) -> None:
    text = json.dumps(run_to_json(run), indent=2)
    (folder / RECORD).write_text(text + "\n", encoding="ascii")


def _read_content(folder: Path) -> dict[str, Any]:
    """The JSON of a result in this format or an earlier one."""
    path = folder / RECORD
    if not path.is_file() and (folder / UNFINISHED).exists():
        raise InputError(
            f"{folder} holds only part of a result: featmatch was stopped while it replaced the "
            "files. Run the command again with --force."
        )
    if not path.is_file():
        raise InputError(
            f"{folder} holds no result: there is no {RECORD} in it. "
            "Name the folder that `featmatch match -o` wrote."
        )
    with _reporting_damage(path):
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ValueError("it does not describe a result of featmatch match")
        is_newer = content["format_version"] > FORMAT_VERSION
    if is_newer:
        raise InputError(
            f"{path} is in format {content['format_version']}, and this featmatch reads formats up "
            f"to {FORMAT_VERSION}. Upgrade featmatch."
        )
    return content


def listed_files(folder: Path) -> list[str]:
    """The files of the result in a folder, by its own account. None if there is no result."""
    try:
        names = _read_content(folder).get("files")
    except (InputError, OSError):
        return []
    return [RECORD, *map(str, names if isinstance(names, list) else ())]


def write_store(folder: Path, records: Records, background: Background) -> None:
    store = folder / "store"
    store.mkdir()
    for number, study in enumerate(records.run.studies, 1):
        _write_study(records.all_studies[study.name], store / f"study-{number}", background)
    pairs = [records.all_pairs[pair.study_a, pair.study_b] for pair in records.run.pairs]
    for number, pair in enumerate(pairs, 1):
        _write_table(pair.candidates, store / f"pair-{number}.parquet")
    summaries = json.dumps(to_plain([pair.findings for pair in pairs]))
    (store / _SUMMARIES).write_text(summaries + "\n", encoding="ascii")
    for name, file in _TABLE_FILES.items():
        _write_table(getattr(records.consensus, name), store / file)


def _write_study(study: AnnData, stem: Path, background: Background) -> None:
    matrices = np.asarray(study.X), study.layers.get("measured")
    background.submit(write_values, *matrices, Path(f"{stem}-values.parquet"))
    _write_table(study.var, Path(f"{stem}-features.parquet"))
    _write_table(study.obs, Path(f"{stem}-samples.parquet"))
    spectra = spectra_of(study) or Spectra.from_peaks([], [], [], [])
    peaks = {"feature": spectra.owners, "mz": spectra.mz, "intensity": spectra.intensity}
    _write_table(pd.DataFrame(peaks), Path(f"{stem}-spectra.parquet"))


def open_store(folder: Path) -> Records:
    """The files of the studies and pairs are mapped now and parsed on use."""
    store, content = folder / "store", _read_content(folder)
    is_format_1 = content["format_version"] == 1
    with _reporting_damage(folder / RECORD):
        paths = format_1.recorded_paths(content) if is_format_1 else []
        run = run_from_json(format_1.upgraded_content(content) if is_format_1 else content)
    with _reporting_damage(store / _SUMMARIES):
        summaries = format_1.without_folders(json.loads((store / _SUMMARIES).read_bytes()), paths)
        # Before format 3, only run.json names the studies of each pair.
        named = [
            {**summary, "study_a": pair.study_a, "study_b": pair.study_b}
            for pair, summary in zip(run.pairs, summaries, strict=True)
        ]
        run = replace(run, pairs=tuple(from_plain(list[PairSummary], named)))

    open_study = _open_study_1 if is_format_1 else _open_study
    studies = OnDemand(
        {
            study.name: open_study(store / f"study-{number}", study)
            for number, study in enumerate(run.studies, 1)
        }
    )
    pairs = {
        (pair.study_a, pair.study_b): _open_pair(store / f"pair-{number}.parquet", pair)
        for number, pair in enumerate(run.pairs, 1)
    }
    tables = {name: StoredTable(store / file).read() for name, file in _TABLE_FILES.items()}
    records = Records(run, studies, OnDemand(pairs), Consensus(**tables))
    return format_1.upgraded_records(records, paths) if is_format_1 else records


def _open_pair(path: Path, summary: PairSummary) -> Callable[[], PairMatch]:
    stored = StoredTable(path)
    return lambda: PairMatch(stored.read(), summary)


def _open_study(stem: Path, record: StudyRecord) -> Callable[[], AnnData]:
    values, spectra = (StoredTable(Path(f"{stem}-{p}.parquet")) for p in ("values", "spectra"))
    around = _open_axes(stem, record)

    def study() -> AnnData:
        (matrix, measured), peaks = read_values(values), spectra.read()
        restored = around(matrix)
        if measured is not None:
            restored.layers["measured"] = measured
        if len(peaks):
            found = peaks["feature"], peaks["mz"], peaks["intensity"]
            with_spectra(restored, Spectra.from_peaks(*found, restored.var["mz"]))
        return restored

    return study


def _open_study_1(stem: Path, record: StudyRecord) -> Callable[[], AnnData]:
    with _reporting_damage(path := Path(f"{stem}-values.npy")):
        values = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    return partial(_open_axes(stem, record), values)


def _open_axes(stem: Path, record: StudyRecord) -> Callable[[np.ndarray], AnnData]:
    """Give a function that builds the study around its values."""
    var, obs = (StoredTable(Path(f"{stem}-{part}.parquet")) for part in ("features", "samples"))

    def study(values: np.ndarray) -> AnnData:
        samples, features = obs.read().rename_axis(None), var.read().rename_axis(None)
        with _reporting_damage(stem):
            restored = AnnData(values, samples, features)
        restored.uns["featmatch"] = {"reading": record.reading.for_uns()}
        mark_as_merged(restored, record.merged_from)
        return restored

    return study


class StoredTable:
    """A Parquet file as it is now. The mapping keeps it, even if a later run replaces the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _reporting_damage(path), pa.memory_map(str(path)) as file:
            self._content = file.read_buffer()

    @contextmanager
    def opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        with _reporting_damage(self.path):
            yield pyarrow.parquet.ParquetFile(self._content, page_checksum_verification=True)

    def read(self) -> pd.DataFrame:
        with self.opened() as file:
            table = plain(file.read().to_pandas())
        if "_index" not in table:
            return table
        return table.set_axis(pd.Index(table.pop("_index"), dtype=object, name="id"))


def _write_table(table: pd.DataFrame, path: Path) -> None:
    """Plain Parquet, without pandas' own metadata. A text index comes first, as `_index`."""
    columns = arrow_table(table)
    if not pd.api.types.is_integer_dtype(table.index):
        columns = columns.add_column(0, "_index", pa.array(list(table.index), pa.string()))
    texts = [field.name for field in columns.schema if pa.types.is_string(field.type)]
    pyarrow.parquet.write_table(columns, path, use_dictionary=texts, write_page_checksum=True)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is missing or damaged ({error}). Copy the whole result folder again, or "
            "rerun featmatch match."
        ) from error


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, int]
    order: Literal["C", "F"]
    """"C" if the column runs sample by sample, "F" if feature by feature."""
    decimals: int | None
    """None if the column holds the values themselves."""


def write_values(values: Array, measured: NDArray[np.bool_] | None, path: Path) -> None:
    """Write the matrix as one long column, exactly, and rounded values in a third of their size.

    Values with few decimals are kept as whole multiples of their last digit, which Parquet packs
    into as many bits as they need. `measured` is the layer that a study of several methods has.
    """
    order: Literal["C", "F"] = "F" if values.flags.f_contiguous else "C"
    decimals = _decimals(values, order)
    layout = _Layout((values.shape[0], values.shape[1]), order, decimals)
    fields = [("value", pa.from_numpy_dtype(values.dtype) if decimals is None else pa.int64())]
    fields += [] if measured is None else [("measured", pa.bool_())]
    schema = pa.schema(
        [pa.field(*field, nullable=False) for field in fields],
        metadata={_METADATA_KEY: msgspec.json.encode(layout)},
    )
    with pyarrow.parquet.ParquetWriter(
        path,
        schema,
        use_dictionary=False,
        column_encoding={"value": "PLAIN" if decimals is None else "DELTA_BINARY_PACKED"},
        compression="none",
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        matrices = [values] if measured is None else [values, measured]
        for block, *flags in zip(*(_blocks(matrix, order) for matrix in matrices), strict=True):
            cells = block if decimals is None else _as_multiples(block, decimals)
            writer.write_table(pa.table([cells, *flags], schema=schema))


def read_values(stored: StoredTable) -> tuple[Array, NDArray[np.bool_] | None]:
    with stored.opened() as file:
        layout = msgspec.json.decode(file.schema_arrow.metadata[_METADATA_KEY], type=_Layout)
        table = file.read()
        columns = {
            name: table[name].to_numpy().reshape(layout.shape, order=layout.order)
            for name in table.column_names
        }
        cells = columns["value"]
    if layout.decimals is None:
        return cells, columns.get("measured")
    values = cells / 10.0**layout.decimals
    values[cells == _MISSING] = np.nan
    return values, columns.get("measured")


def _blocks(matrix: np.ndarray, order: str) -> Iterator[np.ndarray]:
    lines = matrix if order == "C" else matrix.T
    return (
        lines[rows].ravel() for rows in row_blocks(len(lines), lines.shape[1], _CELLS_PER_BLOCK)
    )


def _decimals(values: Array, order: str) -> int | None:
    """The fewest decimals that give every value back exactly, if they are few and none is < 0."""
    if values.dtype != np.float64 or values.size == 0:
        return None
    decimals, largest = 0, 0.0
    for block in _blocks(values, order):
        if np.fmin.reduce(block) < 0:
            return None
        largest = np.fmax(largest, np.fmax.reduce(block))
        # NaN is neither below nor above, and so passes.
        while ((rounded := block.round(decimals)) < block).any() or (rounded > block).any():
            decimals += 1
            if decimals > _MOST_DECIMALS:
                return None
    # Well below this, scaling by a further power of ten rounds to the same digits.
    return decimals if largest * 10**decimals < _LARGEST_EXACT / 8 else None


def _as_multiples(block: Array, decimals: int) -> NDArray[np.int64]:
    return np.fmax(np.rint(block * 10.0**decimals), _MISSING).astype(np.int64)
