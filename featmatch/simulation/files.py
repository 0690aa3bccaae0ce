"""Simulated studies and their truth as files. It is apart, so that `simulate` loads no writer."""

import json
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from anndata import AnnData

from featmatch import __version__
from featmatch.export.h5ad import write_h5ad
from featmatch.export.mztab import write_mztab
from featmatch.export.output_folder import OutputFolder
from featmatch.export.tables import write_csv, write_feature_csv
from featmatch.model.errors import InputError
from featmatch.model.settings import require_choice
from featmatch.simulation.population import Design
from featmatch.simulation.studies import Simulation

_RECORD = "simulation.json"
_FORMAT_VERSION = 1
_SUFFIXES = {"csv": ".csv", "mztab": ".mzTab", "h5ad": ".h5ad"}


def file_names(design: Design, formats: Collection[str]) -> list[str]:
    for kind in formats:
        require_choice("--format", kind, tuple(_SUFFIXES))
    if "mztab" in formats and 0 in design.per_study("n_samples"):
        raise InputError("mzTab-M needs at least one sample. Leave out --format mztab.")
    studies = [name + _SUFFIXES[kind] for kind in formats for name in design.study_names]
    return [*studies, "samples.csv", "truth.csv", _RECORD]


def prepare_folder(path: Path, names: list[str], *, force: bool) -> OutputFolder:
    """An earlier simulation's other studies and formats go too, as the new truth is not theirs."""
    return OutputFolder(path, force=force, replaces={*names, *_earlier_files(path.expanduser())})


def write_simulation(simulation: Simulation, folder: Path, formats: Collection[str]) -> None:
    for name, study in simulation.studies.items():
        for kind in formats:
            _write_study(study, kind, folder / (name + _SUFFIXES[kind]))
    samples = pd.concat({name: study.obs for name, study in simulation.studies.items()})
    write_csv(samples.swaplevel().reset_index(names=["sample", "study"]), folder / "samples.csv")
    write_csv(simulation.truth, folder / "truth.csv")
    record = {
        "format_version": _FORMAT_VERSION,
        "featmatch_version": __version__,
        "description": "Synthetic data: nothing here was measured.",
        "design": asdict(simulation.design),
        "files": file_names(simulation.design, formats),
    }
    (folder / _RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _write_study(study: AnnData, kind: str, path: Path) -> None:
    if kind == "csv":
        write_feature_csv(study.var.reset_index(names="id"), list(study.obs_names), study.X, path)
    elif kind == "mztab":
        write_mztab(study, path)
    else:
        write_h5ad(study, path, compression="gzip")


def _earlier_files(folder: Path) -> list[str]:
    try:
        listed = json.loads((folder / _RECORD).read_text(encoding="utf-8"))["files"]
        return [entry.name for entry in folder.iterdir() if entry.name in listed]
    except (OSError, ValueError, KeyError, TypeError):
        return []
