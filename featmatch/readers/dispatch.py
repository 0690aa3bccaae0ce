"""`read`: tell what a source is from its content, and hand it to its reader."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
from anndata import AnnData

from featmatch.model.errors import InputError
from featmatch.model.reading import Orientation, ReadOptions, RtUnit
from featmatch.model.study import reading_facts
from featmatch.model.wording import quoted
from featmatch.readers import annotated_data
from featmatch.readers.assembly import arrange, table_to_study
from featmatch.readers.cells import files
from featmatch.readers.cells.delimited import read_delimited
from featmatch.readers.cells.files import sheet_names, table_from_frame
from featmatch.readers.cells.table import Table
from featmatch.readers.layout.opening import open_table
from featmatch.readers.methods import read_with_methods
from featmatch.readers.producers import catalogue, mztab, quirks, workbench
from featmatch.readers.producers.catalogue import Producer
from featmatch.readers.roles.feature_columns import feature_ids
from featmatch.readers.small_tables import open_side_table
from featmatch.readers.spectra import SPECTRA_SIGNATURE, attach_spectra_beside, read_library
from featmatch.readers.summary import is_summary_table, read_summary

_W4M = replace(
    catalogue.XCMS, name="Workflow4Metabolomics", signature=(), prepare=None, marks_samples=True
)
_MATRIX = re.compile(r"data[\W_]?matrix", re.I)

_OneTable: TypeAlias = str | os.PathLike[str] | pd.DataFrame | AnnData
StudySource: TypeAlias = _OneTable | Mapping[str, _OneTable]

_SIGNATURE_BYTES = 2**16


def read(
    source: StudySource,
    *,
    id_column: str | None = None,
    mz_column: str | None = None,
    neutral_mass_column: str | None = None,
    rt_column: str | None = None,
    name_column: str | None = None,
    sample_columns: str | Sequence[str] | None = None,
    rt_unit: RtUnit = "auto",
    orientation: Orientation = "auto",
    sheet: str | None = None,
    layer: str | None = None,
) -> AnnData:
    """Read a study. The format and its producer are recognised from the content.

    Parameters
    ----------
    source
        A path (CSV, TSV, xlsx, Parquet, mzTab, mwTab, MSP, MGF, h5ad or zarr; text may be gzipped),
        a DataFrame or an AnnData. For a study of several LC methods, a folder or a dict of these.
        It is never modified. The limits for a table are 4 GiB and 500 million cells.
    id_column, mz_column, neutral_mass_column, rt_column, name_column
        The headers of these columns, where they are not the usual ones. ``mz_column="none"``
        says that the table has no masses.
    sample_columns
        The sample columns: headers, patterns such as ``"QC*"``, or ranges ``"FIRST..LAST"``.
        ``"none"`` says that the table has no samples.
    rt_unit
        The unit of the retention times in the source.
    orientation
        Whether features are the rows or the columns of the source.
    sheet
        The sheet of a workbook. By default, the first that looks like a feature table.
    layer
        The layer of an AnnData to use in place of `X`.

    Returns
    -------
    anndata.AnnData
        Samples x features. `X` holds the values as read, NaN where missing. `var` has `mz`, `rt`
        in minutes, `name` and every other feature column; `obs` has `sample_type` and whatever
        else the source says of the samples. `uns["featmatch"]["reading"]` says how it was read.

    Raises
    ------
    featmatch.InputError
        If the source is damaged, or its meaning is ambiguous.

    Examples
    --------
    >>> table = pd.DataFrame({"id": ["F1"], "m/z": [118.086], "RT (s)": [90], "QC_1": [5e4]})
    >>> study = read(table)
    >>> float(study.var.loc["F1", "rt"]), study.obs.loc["QC_1", "sample_type"]
    (1.5, 'qc')
    """
    if isinstance(sample_columns, str):
        sample_columns = [sample_columns]
    options = ReadOptions(
        id_column=id_column,
        mz_column=mz_column,
        neutral_mass_column=neutral_mass_column,
        rt_column=rt_column,
        name_column=name_column,
        sample_columns=None if sample_columns is None else tuple(map(str, sample_columns)),
        rt_unit=rt_unit,
        orientation=orientation,
        sheet=sheet,
        layer=layer,
    )
    study = read_with_methods(source, partial(_read_table, options=options))
    pa.default_memory_pool().release_unused()  # Arrow would keep the room that the cells took.
    return study


def _read_table(source: _OneTable, options: ReadOptions) -> AnnData:
    if isinstance(source, AnnData):
        return annotated_data.read_in_memory(source, options)
    if isinstance(source, pd.DataFrame):
        table = table_from_frame(source, "the DataFrame").without_blanks()
        if is_summary_table(table):
            return read_summary(table)
        return table_to_study(*arrange(table, options), options)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A study must be a path, a DataFrame or an AnnData; got {type(source).__name__}."
        )
    path = Path(source).expanduser()
    kind = files.file_kind(path)
    if kind in ("h5ad", "zarr"):
        study = annotated_data.read_stored(path, kind, options)
    elif kind in ("text", "gzip"):
        data = files.read_utf8(path)
        if SPECTRA_SIGNATURE.match(data[:_SIGNATURE_BYTES]):
            return read_library(path, options.rt_unit)
        table, producer = _open_text(str(path), data)
        del data  # As large as the matrix that is about to be made.
        study = _read_with_companions(path, table, producer, options)
    else:
        table = open_table(path, catalogue.find_header, options.sheet)
        study = _read_with_companions(path, table, None, options)
    attach_spectra_beside(study, path)
    return study


def _open_text(source: str, data: bytes) -> tuple[Table, Producer | None]:
    """Give the table, and its producer if the format tells it."""
    start = data[:_SIGNATURE_BYTES].replace(b"\r", b"\n")
    if workbench.SIGNATURE.match(start):
        return workbench.read_mwtab(source, data)
    if found := mztab.SIGNATURE.search(start):
        return mztab.read_mztab(source, data, found[1].decode())
    if found := quirks.OPENMS_SIGNATURE.search(start):
        return quirks.openms(source, data, found[1].decode()), catalogue.OPENMS
    return read_delimited(source, data, catalogue.find_header), None


def _read_with_companions(
    path: Path, table: Table, producer: Producer | None, options: ReadOptions
) -> AnnData:
    """Make a study of a file's table, with the files that belong to it and lie beside it."""
    if producer is None and is_summary_table(table):
        return read_summary(table, str(path))
    if producer is None:
        table, producer = arrange(table, options)
    used: list[Path | None] = []
    sheet = None
    if producer.own_export:
        sheet_path, sheet = _own_sample_sheet(path) or (None, None)
        used = [sheet_path]
    elif _is_w4m_matrix(path, table):
        used = [_w4m_companion(path, kind) for kind in ("variable", "sample")]
        variables, samples = used
        sheet = open_side_table(samples) if samples else None
        if variables:
            table, producer = _join_w4m(table, variables), _W4M
        else:
            table.notes.append("No variableMetadata table, with m/z and RT, lies beside this one.")
    elif table.keys[0] == "variablemetadata":
        producer = _W4M
        table.notes.append("This table has no samples; give the dataMatrix to read them too.")
    elif producer is catalogue.UNKNOWN and (mwtab := workbench.results_companion(path)):
        table, producer = workbench.describe_results(table, mwtab)
        used = [mwtab]
    others = [file for file in used if file and file != path]
    return table_to_study(
        table, producer, options, path=str(path), sample_sheet=sheet, companions=others
    )


def _is_w4m_matrix(path: Path, table: Table) -> bool:
    named = table.keys[0] == "datamatrix" or bool(_MATRIX.search(path.name))
    return named and table.find("mz|mzmed") is None


def _w4m_companion(path: Path, kind: str) -> Path | None:
    """Find the table whose name has `kind` ("variable" or "sample") in place of dataMatrix."""
    word = re.compile(rf"{kind}[\W_]?metadata", re.I)

    def outline(file: Path, pattern: re.Pattern[str]) -> str:
        # Galaxy numbers its downloads: Galaxy12-[x.dataMatrix.tsv].tabular.
        name = re.sub(r"^Galaxy\d+-", "", file.name)
        return re.sub(
            r"(\W+(tsv|csv|txt|tabular|xlsx|gz))+\W*$", "", pattern.sub("*", name), flags=re.I
        )

    found = [
        file
        for file in sorted(path.parent.iterdir())
        if word.search(file.name) and outline(file, word) in (outline(path, _MATRIX), "*")
    ]
    # A bare "variableMetadata.tsv" serves only where none is named like the matrix.
    found.sort(
        key=lambda file: (outline(file, word) != outline(path, _MATRIX), file.suffix != path.suffix)
    )
    return found[0] if found else None


def _join_w4m(matrix: Table, variables_path: Path) -> Table:
    """Put the columns of a variableMetadata table before the samples of its dataMatrix."""
    variables = open_table(variables_path, catalogue.find_header)
    ids = feature_ids(matrix, matrix.columns[0])
    positions = pd.Index(feature_ids(variables, variables.columns[0])).get_indexer(ids)
    if (positions < 0).any():
        raise InputError(
            f"{variables.source}: it has no row for {quoted(list(ids[positions < 0]), 3)} of "
            f"{matrix.source}. Put the tables of one analysis together, in a folder of their own."
        )
    described = [replace(c, cells=c.cells.take(positions)) for c in variables.columns[1:]]
    samples = [replace(column, sample=column.header) for column in matrix.columns[1:]]
    return matrix.with_columns([replace(matrix.columns[0], role="id"), *described, *samples])


def _own_sample_sheet(path: Path) -> tuple[Path, Table] | None:
    """Find the table of samples that featmatch wrote with one of its exports."""
    if files.file_kind(path) == "xlsx" and "samples" in sheet_names(path):
        return path, open_side_table(path, "samples")
    beside = path.with_name(f"{Path(path.name.removesuffix('.gz')).stem}_samples.csv")
    return (beside, open_side_table(beside)) if beside.is_file() else None


def require_sample_types(study: AnnData) -> None:
    """Refuse an export of featmatch in which blanks and QCs may now pass for samples."""
    facts = reading_facts(study)
    if facts.sample_types_lost:
        stem = Path(facts.path.removesuffix(".gz")).stem or "merged"
        raise InputError(
            f"{facts.path or 'The merged table'}: only {stem}_samples.csv says which of its "
            f"injections are blanks and QCs, and it is not beside it. Put it there, give it with "
            f"--samples, or use the .h5ad file."
        )
