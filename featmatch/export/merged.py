"""The files of a result folder: which there are, which a new run may replace, and their writing."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.chemistry.ions import polarities
from featmatch.export.corrected import write_corrected
from featmatch.export.metaboanalyst import write_metaboanalyst
from featmatch.export.mgf import require_polarity, require_spectra, write_gnps_tables, write_mgf
from featmatch.export.mztab import require_mztab_content, write_mztab
from featmatch.export.output_folder import OutputFolder, read_checksums
from featmatch.export.store import RECORD, listed_files
from featmatch.export.tables import (
    BYTES_PER_WRITE,
    csv_cells,
    csv_lines,
    header_line,
    require_short_text,
    require_workbook_size,
    write_feature_lines,
    write_feature_parquet,
    write_samples,
    write_study,
    write_workbook,
)
from featmatch.export.targets import write_targets
from featmatch.merging.members import rows_by_study
from featmatch.merging.originals import OriginalStudy
from featmatch.merging.pooled import MergedValues
from featmatch.model.arrays import row_blocks
from featmatch.model.errors import InputError
from featmatch.model.records import Records
from featmatch.model.run import RunRecord, SideFile, StudyRecord
from featmatch.model.settings import require_choice
from featmatch.model.study import TEXT_COLUMNS
from featmatch.model.threads import Background

EXPORTS = {
    "csv": ("merged.csv", "merged_samples.csv"),
    "h5ad": ("merged.h5ad",),
    "harmonised": ("merged_harmonised.csv", "merged_harmonised_samples.csv"),
    "filled": ("merged_filled.csv", "merged_filled_samples.csv"),
    "corrected": (
        "merged_corrected.csv",
        "merged_corrected_samples.csv",
        "merged_corrected_methods.txt",
    ),
    "parquet": ("merged.parquet",),
    "xlsx": ("merged.xlsx",),
    "metaboanalyst": (
        "merged_metaboanalyst.csv",
        "merged_metaboanalyst_key.csv",
        "merged_metaboanalyst_sample_key.csv",
    ),
    "mztab": ("merged.mzTab",),
    "mgf": ("merged.mgf",),
    "gnps": ("gnps/quant.csv", "gnps/spectra.mgf", "gnps/metadata.tsv"),
    "targets": (),  # Its files are named after the studies and their methods.
}
REPORT = "report.html"
_OTHER_FILES = ("matches.csv", "candidates.csv", "annotation_conflicts.csv", RECORD)
_STUDY_FILE = re.compile(r"(annotated|targets)/[^/\\:]+\.csv")
_STORE_FILE = re.compile(r"store/[a-z]+(-[0-9]+)?(-[a-z]+)?\.(parquet|npy|json)")
_CELLS_PER_JOB, _FEWEST_LINES_PER_JOB = 200_000, 100


def merged_files(exports: Collection[str]) -> list[str]:
    for export in exports:
        require_choice("--export", export, tuple(EXPORTS))
    return [name for export in dict.fromkeys(["csv", "h5ad", *exports]) for name in EXPORTS[export]]


def result_folder(
    path: str | os.PathLike[str],
    *,
    force: bool,
    inputs: Iterable[str | os.PathLike[str]],
    studies: Iterable[str],
    exports: Collection[str],
    report: bool,
) -> OutputFolder:
    """Check that a result can go to `path`."""
    annotated = [f"annotated/{name}{end}.csv" for name in studies for end in ("", "_samples")]
    files = [*_OTHER_FILES, *merged_files(exports), *annotated, *([REPORT] if report else [])]
    folder = Path(path).expanduser()
    checked = read_checksums(folder)
    earlier = _result_files([*checked, *listed_files(folder)])
    # Format 1 has no checksums. Its tables may have been edited, but hardly its store.
    internal = {n for n in earlier - checked.keys() if n == RECORD or _STORE_FILE.fullmatch(n)}
    return OutputFolder(
        path, force=force, inputs=inputs, replaces=[*files, *earlier], internal=internal
    )


def _result_files(names: Iterable[str]) -> set[str]:
    """Only names that a run can write count, whatever a folder's lists say."""
    fixed = {*_OTHER_FILES, *merged_files(EXPORTS), REPORT}
    return {n for n in names if n in fixed or _STORE_FILE.fullmatch(n) or _STUDY_FILE.fullmatch(n)}


def inputs_in(path: str | os.PathLike[str], run: RunRecord) -> Iterator[Path]:
    """The inputs that lie in a folder, known by name and checksum, since no path is stored."""
    folder = Path(path).expanduser()
    files: list[StudyRecord | SideFile] = [*run.studies, *run.side_files]
    for file in files:
        for place in (folder, folder / "annotated") if file.path else ():
            candidate = place / str(file.path)
            if candidate.is_file() and os.access(candidate, os.R_OK):
                with candidate.open("rb") as content:
                    if hashlib.file_digest(content, "sha256").hexdigest() == file.sha256:
                        yield candidate


def require_exportable(
    studies: Mapping[str, AnnData], exports: Collection[str], fewest_features: int
) -> None:
    """Refuse before matching what can already be seen not to fit an export."""
    n_samples = sum(study.n_obs for study in studies.values())
    if "xlsx" in exports:
        require_workbook_size(n_samples, fewest_features)
        for name, study in studies.items():
            for table in (study.obs, study.var.filter(TEXT_COLUMNS)):
                require_short_text(table, f"Study {name}")
    for export in exports:
        if export in ("corrected", "metaboanalyst", "gnps") and n_samples == 0:
            raise InputError(f"--export {export} needs samples, and these studies have none.")
        if export in ("mgf", "gnps"):
            require_spectra(studies, export)
    if "mgf" in exports:
        require_polarity(studies)
    if "mztab" in exports and fewest_features:
        require_mztab_content(n_samples, pd.concat([s.var["mz"] for s in studies.values()]))


def write_exports(
    records: Records, merged: AnnData, values: MergedValues, folder: Path, exports: Collection[str]
) -> None:
    """Write the formats of `--export`. Those that can refuse a table go first."""
    paths = {export: [folder / name for name in EXPORTS[export]] for export in exports}
    run, studies, consensus = records.run, records.studies, records.consensus
    for export in sorted(paths.keys() & {"mgf", "gnps"}):
        require_spectra(studies, export)
    modes = _polarities(records) if paths.keys() & {"mgf", "gnps", "targets"} else {}
    if "corrected" in paths:
        table, _, methods = paths["corrected"]
        write_corrected(merged, table, methods)
    if "metaboanalyst" in paths:
        write_metaboanalyst(merged, *paths["metaboanalyst"], protect=run.settings.merging.protect)
    if paths.keys() & {"xlsx", "mztab", "parquet", "gnps"}:  # These go through values by feature.
        merged.X = values.whole()
    if "xlsx" in paths:
        write_workbook(merged, *paths["xlsx"])
    if "mztab" in paths:
        description = f"Merged studies, with m/z and RT on the scale of {run.scale_study}"
        write_mztab(merged, *paths["mztab"], description=description)
    if "parquet" in paths:
        features = merged.var.reset_index(names="id")
        write_feature_parquet(features, list(merged.obs_names), merged.X, *paths["parquet"])
    if "mgf" in paths:
        write_mgf(merged.var, consensus.members, studies, modes, *paths["mgf"])
    if "gnps" in paths:
        quantities, spectra, metadata = paths["gnps"]
        spectra.parent.mkdir()
        write_mgf(merged.var, consensus.members, studies, modes, spectra, numbered=True)
        write_gnps_tables(merged, quantities, metadata)
    if "targets" in paths:
        write_targets(studies, consensus, modes, folder)
    for layer in paths.keys() & {"harmonised", "filled"}:
        write_study(merged, paths[layer][0], layer=layer)


def _polarities(records: Records) -> dict[str, np.ndarray]:
    """By study, each feature's polarity: its own, or else that of the features matched with it."""
    own = {name: polarities(study.var) for name, study in records.studies.items()}
    if any(records.run.settings.mz_shift.values()):  # Then opposite polarities may have matched.
        return own
    rows, features = rows_by_study(records.consensus.members), records.consensus.features
    of_row = np.full(len(features), None)
    for name, modes in own.items():
        of_row[rows[name][pd.notna(modes)]] = modes[pd.notna(modes)]
    shared = polarities(features.filter(["method"]).assign(polarity=of_row))
    return {name: np.where(pd.isna(own[name]), shared[rows[name]], own[name]) for name in own}


class ValueWriter:
    """Writes annotated/<study>.csv and merged.csv in the background.

    Turning values into text is the slow part, so it is done once: merged.csv copies that text from
    the annotated files.
    """

    def __init__(self, folder: Path, background: Background) -> None:
        self._folder, self._submit = folder, background.submit
        self._spans: dict[str, Future[np.ndarray]] = {}
        """By study, the offset and size of each feature's values in its annotated file."""

    def write_annotated(self, name: str, study: AnnData) -> None:
        path = self._annotated(name)
        path.parent.mkdir(exist_ok=True)
        write_samples(study.obs, path)
        header, lines = _described(study)
        self._spans[name] = self._submit(write_feature_lines, header, lines, study.X, path)

    def write_merged(self, merged: AnnData, values: MergedValues) -> None:
        """Call this after `write_annotated` for every input."""
        path = self._folder / "merged.csv"
        write_samples(merged.obs, path)
        header, lines = _described(merged)
        path.write_bytes(header)
        sources = []
        for original in values.originals:
            # For each merged feature, the input's feature, or -1. The spare place takes column -1.
            features = np.full(merged.n_vars + 1, -1)
            features[values.columns[original.input_name][original.columns]] = original.columns
            sources.append((original, features[:-1]))
        for rows in row_blocks(merged.n_vars, merged.n_obs, _CELLS_PER_JOB, _FEWEST_LINES_PER_JOB):
            parts = [(original, features[rows]) for original, features in sources]
            self._submit(self._append, path, lines[rows], parts)

    def _append(
        self, path: Path, lines: list[bytes], parts: Sequence[tuple[OriginalStudy, np.ndarray]]
    ) -> None:
        cells = [self._cells(original, features) for original, features in parts]
        with path.open("ab", buffering=BYTES_PER_WRITE) as file:
            file.writelines(chain(*zip(lines, *cells, [b"\n"] * len(lines), strict=True)))

    def _cells(self, original: OriginalStudy, features: np.ndarray) -> list[bytes]:
        """One study's values of some of its input's features, as text. Those of -1 are empty."""
        present = features[features >= 0]
        if original.is_whole_input:
            spans = self._spans[original.name].result()[present].tolist()
            with self._annotated(original.name).open("rb", buffering=0) as file:
                texts = iter([_read(file, offset, size) for offset, size in spans])
        else:  # The annotated file of a merged input has the samples of all its studies together.
            texts = csv_cells(np.asarray(original.study.X)[np.ix_(original.rows, present)])
        empty = b"," * len(original.rows)
        return [next(texts) if feature >= 0 else empty for feature in features.tolist()]

    def _annotated(self, study: str) -> Path:
        return self._folder / "annotated" / f"{study}.csv"


def _described(study: AnnData) -> tuple[bytes, list[bytes]]:
    """The header, and each feature's line up to its values."""
    features = study.var.reset_index(names="id")
    return header_line([*features.columns, *study.obs_names]), list(csv_lines(features))


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)
