"""Write a run's records to the store, and restore them."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.chemistry.spectra import Spectra, spectra_of, with_spectra
from featmatch.export.store import format_1
from featmatch.export.store.files import (
    RECORD,
    StoredTable,
    read_content,
    read_values,
    reporting_damage,
    write_table,
    write_values,
)
from featmatch.model.consensus import Consensus, mark_as_merged
from featmatch.model.pair import PairMatch, PairSummary
from featmatch.model.records import OnDemand, Records
from featmatch.model.run import StudyRecord, from_plain, run_from_json, to_plain

_SUMMARIES = "summaries.json"
_TABLE_FILES = {
    "members": "members.parquet",
    "features": "consensus.parquet",
    "samples": "samples.parquet",
    "transfers": "transfers.parquet",
    "conflicts": "conflicts.parquet",
}


def write_store(folder: Path, records: Records) -> None:
    store = folder / "store"
    store.mkdir()
    for number, study in enumerate(records.run.studies, 1):
        _write_study(records.all_studies[study.name], store / f"study-{number}")
    pairs = [records.all_pairs[pair.study_a, pair.study_b] for pair in records.run.pairs]
    for number, pair in enumerate(pairs, 1):
        write_table(pair.candidates, store / f"pair-{number}.parquet")
    summaries = json.dumps(to_plain([pair.findings for pair in pairs]))
    (store / _SUMMARIES).write_text(summaries + "\n", encoding="ascii")
    for name, file in _TABLE_FILES.items():
        write_table(getattr(records.consensus, name), store / file)


def _write_study(study: AnnData, stem: Path) -> None:
    write_values(np.asarray(study.X), study.layers.get("measured"), Path(f"{stem}-values.parquet"))
    write_table(study.var, Path(f"{stem}-features.parquet"))
    write_table(study.obs, Path(f"{stem}-samples.parquet"))
    spectra = spectra_of(study) or Spectra.from_peaks([], [], [], [])
    peaks = {"feature": spectra.owners, "mz": spectra.mz, "intensity": spectra.intensity}
    write_table(pd.DataFrame(peaks), Path(f"{stem}-spectra.parquet"))


def open_store(folder: Path) -> Records:
    """The files of the studies and pairs are mapped now and parsed on use."""
    store, content = folder / "store", read_content(folder)
    is_format_1 = content["format_version"] == 1
    with reporting_damage(folder / RECORD):
        paths = format_1.recorded_paths(content) if is_format_1 else []
        run = run_from_json(format_1.upgraded_content(content) if is_format_1 else content)
    with reporting_damage(store / _SUMMARIES):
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
    return partial(_open_axes(stem, record), format_1.mapped_values(Path(f"{stem}-values.npy")))


def _open_axes(stem: Path, record: StudyRecord) -> Callable[[np.ndarray], AnnData]:
    """Give a function that builds the study around its values."""
    var, obs = (StoredTable(Path(f"{stem}-{part}.parquet")) for part in ("features", "samples"))

    def study(values: np.ndarray) -> AnnData:
        samples, features = obs.read().rename_axis(None), var.read().rename_axis(None)
        with reporting_damage(stem):
            restored = AnnData(values, samples, features)
        restored.uns["featmatch"] = {"reading": record.reading.for_uns()}
        mark_as_merged(restored, record.merged_from)
        return restored

    return study
