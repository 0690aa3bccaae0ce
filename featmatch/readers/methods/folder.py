"""The ways to give a study's methods: a folder of files, a dict, and a column of one table."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from featmatch.model.consensus import merged_from
from featmatch.model.errors import InputError
from featmatch.model.study import reading_facts
from featmatch.model.summary import is_summary
from featmatch.readers.cells.files import file_kind, read_text
from featmatch.readers.methods.joining import has_marks, join_methods, joined_facts
from featmatch.readers.small_tables import read_side_table
from featmatch.readers.spectra.linking import SPECTRA_ENDING
from featmatch.readers.vocabulary.sample_names import loosely, mark_pattern

TableReader = Callable[[Any], AnnData]

_TABLE_ENDING = re.compile(
    r"(\.(csv|tsv|txt|tab|tabular|xlsx|xls|parquet|mztab|mwtab|h5ad|zarr))+(\.gz)?$", re.I
)
# A table of measurements is mostly digits, and a README hardly at all.
_MOST_DIGITS_IN_PROSE = 0.25
# Two LC methods share few ions at one retention time, and two runs of one method most.
_SAME_PPM, _SAME_SHARE_OF_RUN, _FEWEST_TO_COMPARE = 10, 0.02, 20


def read_with_methods(source: Any, read_table: TableReader) -> AnnData:
    """Read a study, of one method or several, with a function that reads one table.

    Several methods give a row for each specimen and `var["method"]`. Where a method lacks a
    specimen, `X` is NaN and `layers["measured"]` is false.
    """
    if isinstance(source, Mapping):
        tables = _one_method_each(_read_dict(source, read_table))
        return join_methods(tables, joined_facts(tables), "The dict of tables")
    if isinstance(source, str | os.PathLike) and is_study_folder(path := Path(source).expanduser()):
        tables, notes = read_folder(path, read_table)
        tables = _one_method_each(tables)
        facts = joined_facts(tables)
        facts = replace(facts, path=str(path), notes=(*facts.notes, *notes))
        return join_methods(tables, facts, str(path))
    study = read_table(source)
    if not _has_methods(study):
        return study
    facts = reading_facts(study)
    joined = join_methods(_split(study), facts, facts.path or "The table")
    same_names = study.obs_names.isin(joined.obs_names).all()
    return joined[study.obs_names if same_names else slice(None), study.var_names].copy()


def _read_dict(sources: Mapping[Any, Any], read_table: TableReader) -> dict[str, AnnData]:
    if not sources:
        raise InputError("The dict of a study's methods is empty. Give a table for each method.")
    tables = {}
    for method, source in sources.items():
        if not isinstance(method, str) or not method.strip() or "/" in method:
            raise InputError(f"{method!r} cannot name a method. Use text without a slash.")
        try:
            tables[method] = read_table(source)
        except InputError as error:
            raise InputError(f"Method {method}: {error}") from None
    return tables


def _has_methods(study: AnnData) -> bool:
    is_joined = merged_from(study) or is_summary(study)
    return "method" in study.var and study.var["method"].nunique() > 1 and not is_joined


def _one_method_each(tables: Mapping[str, AnnData]) -> dict[str, AnnData]:
    """Split any of a study's tables that has a method column of its own."""
    split: dict[str, AnnData] = {}
    for name, table in tables.items():
        prefix = f"{name}_" if len(tables) > 1 else ""
        parts = _split(table) if _has_methods(table) else {}
        split |= {prefix + m.replace("/", "_"): part for m, part in parts.items()} or {name: table}
    return split


def _split(study: AnnData) -> dict[str, AnnData]:
    """The methods share the table's sample columns, or each has columns of its own."""
    values = np.asarray(study.X)
    features = {m: (study.var["method"] == m).to_numpy() for m in study.var["method"].unique()}
    samples = {m: (np.abs(values[:, own]) > 0).any(axis=1) for m, own in features.items()}
    # Zeros are measurements, unless they only fill the columns of another method.
    if not has_marks({method: study.obs_names[own] for method, own in samples.items()}):
        samples = {m: ~np.isnan(values[:, own]).all(axis=1) for m, own in features.items()}
    is_empty = ~np.any(list(samples.values()), axis=0)
    samples[next(iter(samples))] |= is_empty
    return {str(method): study[samples[method], features[method]] for method in features}


def is_study_folder(path: Path) -> bool:
    """A Zarr store is a folder too, but holds one table."""
    return path.is_dir() and not any((path / mark).exists() for mark in (".zgroup", "zarr.json"))


def read_folder(folder: Path, read_table: TableReader) -> tuple[dict[str, AnnData], list[str]]:
    """Each method's table under its file's stem, and notes on the files that are not used."""
    files = _table_files(folder)
    tables, errors = {}, {}
    for file in files:
        try:
            tables[file] = read_table(file)
        except InputError as error:
            errors[file] = error
    companions = {Path(path) for t in tables.values() for path in reading_facts(t).companions}
    methods = _most_complete({f: table for f, table in tables.items() if f not in companions})
    others = [file for file in files if file not in methods and file not in companions]
    for file in others:
        if file in errors and not _is_prose(file) and not _is_sheet(file, methods):
            raise InputError(f"{errors[file]} If it is no feature table, move it out of {folder}.")
    if not methods:
        raise InputError(
            f"{folder}: this folder holds no feature table. Give a table, or a folder with one "
            "table for each LC method."
        )
    _refuse_repeats(methods)
    notes = []
    if others:
        notes.append(
            f"Not taken for methods: {', '.join(file.name for file in others)}. "
            "A sample sheet is used if it is given with --samples."
        )
    linked = {Path(path) for t in methods.values() for path in reading_facts(t).spectra_files}
    spectra = (file for file in sorted(folder.iterdir()) if SPECTRA_ENDING.search(file.name))
    if unused := [file.name for file in spectra if file not in linked and file.name[0] != "."]:
        notes.append(
            f"Spectra not used: {', '.join(unused)}. Name such a file like its table, or give it "
            "with --spectra."
        )
    return {_stem(file): table for file, table in methods.items()}, notes


def _stem(file: Path) -> str:
    return _TABLE_ENDING.sub("", file.name)


def _table_files(folder: Path) -> list[Path]:
    if (folder / "run.json").is_file() and (folder / "store").is_dir():
        raise InputError(
            f"{folder} is a result of featmatch. To add to it, give {folder / 'merged.h5ad'}."
        )
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be opened ({error.strerror}). Check the path."
        ) from None
    # Editors and operating systems leave hidden files and lock files.
    named = [e for e in entries if _TABLE_ENDING.search(e.name) and e.name[0] not in ".~"]
    return [entry for entry in named if not entry.is_dir()] or [
        entry for entry in named if not is_study_folder(entry)
    ]


def _most_complete(tables: dict[Path, AnnData]) -> dict[Path, AnnData]:
    """Beside tables with masses and samples, one without is a sheet or a list of annotations."""

    def completeness(table: AnnData) -> tuple[bool, bool]:
        return table.var.filter(["mz", "neutral_mass"]).count().any(), table.n_obs > 0

    best = max(map(completeness, tables.values()), default=(False, False))
    kept = {file: table for file, table in tables.items() if completeness(table) == best}
    if best[0] or not kept:
        return kept
    # Without masses, a sheet's few numeric columns can pass for features.
    widest = max(kept, key=lambda file: kept[file].n_vars)
    return {
        file: table
        for file, table in kept.items()
        if table.n_vars >= min(_FEWEST_TO_COMPARE, kept[widest].n_vars)
        or not _is_sheet(file, {widest: kept[widest]})
    }


def _is_prose(file: Path) -> bool:
    if file.suffix.lower() != ".txt":
        return False
    if file.exists() and file.stat().st_size == 0:
        return True
    start = read_text(file)[:20_000] if file_kind(file) == "text" else "0"
    return sum(map(str.isdigit, start)) < _MOST_DIGITS_IN_PROSE * len(start)


def _is_sheet(file: Path, methods: Mapping[Path, AnnData]) -> bool:
    """Whether a column of the file names samples of these tables, with or without their marks."""
    samples = {loosely(name) for table in methods.values() for name in table.obs_names}
    try:
        columns = [
            set(map(loosely, column.dropna())) for _, column in read_side_table(file).items()
        ]
    except InputError:
        return False
    return any(len(names & samples) > min(len(names), len(samples)) / 2 for names in columns)


def _refuse_repeats(methods: Mapping[Path, AnnData]) -> None:
    """Copies of one table, or batches, would count each compound several times."""
    for one, other in combinations(methods, 2):
        marks = [[m.lower() for m in mark_pattern().findall(_stem(f))] for f in (one, other)]
        are_named_apart = all(marks) and marks[0] != marks[1]
        if _stem(one).casefold() == _stem(other).casefold() or (
            not are_named_apart and _have_same_features(methods[one], methods[other])
        ):
            raise InputError(
                f"{one} and {other.name} look like tables of the same LC method, but a study's "
                "folder holds one table for each method. If they are versions of one table, keep "
                "one in the folder. If they are batches, give each file as a study of its own."
            )


def _have_same_features(one: AnnData, other: AnnData) -> bool:
    few, many = sorted((t.var[["mz", "rt"]].dropna().to_numpy() for t in (one, other)), key=len)
    if len(few) < _FEWEST_TO_COMPARE:
        return False
    from scipy.spatial import KDTree

    unit = [1e-6 * _SAME_PPM, _SAME_SHARE_OF_RUN * max(many[:, 1].max(), 1e-9)]
    few, many = (np.column_stack([np.log(p[:, 0]), p[:, 1]]) / unit for p in (few, many))
    return bool(np.median(KDTree(many).query(few, p=np.inf)[0]) < 1)
