"""A study of several LC methods: one table for each, all of the same specimens.

The methods are the files of a folder, the values of a dict, or a column of one table. Their tables
are put side by side, with one row for each specimen. Only the samples' names say which is which.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain, combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.chemistry.spectra import spectra_of, stack_spectra, with_spectra
from featmatch.model.columns import as_text
from featmatch.model.errors import InputError
from featmatch.model.reading import ReadingFacts
from featmatch.model.records import merged_from
from featmatch.model.study import is_summary, make_study, reading_facts
from featmatch.readers.cells.files import file_kind, read_text
from featmatch.readers.small_tables import read_side_table
from featmatch.readers.spectra import SPECTRA_ENDING
from featmatch.readers.vocabulary.sample_names import (
    SHORT_MARKS,
    loosely,
    mark_pattern,
    polarity_in,
)

TableReader = Callable[[Any], AnnData]

_TABLE_ENDING = re.compile(
    r"(\.(csv|tsv|txt|tab|tabular|xlsx|xls|parquet|mztab|mwtab|h5ad|zarr))+(\.gz)?$", re.I
)
# A table of measurements is mostly digits, and a README hardly at all.
_MOST_DIGITS_IN_PROSE = 0.25
# Two LC methods share few ions at one retention time, and two runs of one method most.
_SAME_PPM, _SAME_SHARE_OF_RUN, _FEWEST_TO_COMPARE = 10, 0.02, 20


Names = Mapping[str, pd.Index]
"""The sample names of each method."""

_REMEDY = (
    "Give each specimen the same name in every method, or names that differ only by the method's "
    "mark, as S01_pos and S01_neg do."
)

Tables = Mapping[str, AnnData]
"""The table of each method."""


def read_with_methods(source: Any, read_table: TableReader) -> AnnData:
    """Read a study, of one method or several, with a function that reads one table.

    Several methods give a row for each specimen and `var["method"]`. Where a method lacks a
    specimen, `X` is NaN and `layers["measured"]` is false.
    """
    if isinstance(source, Mapping):
        tables = _one_method_each(_read_dict(source, read_table))
        return _join_methods(tables, _joined_facts(tables), "The dict of tables")
    if isinstance(source, str | os.PathLike) and _is_study_folder(
        path := Path(source).expanduser()
    ):
        tables, notes = _read_folder(path, read_table)
        tables = _one_method_each(tables)
        facts = _joined_facts(tables)
        facts = replace(facts, path=str(path), notes=(*facts.notes, *notes))
        return _join_methods(tables, facts, str(path))
    study = read_table(source)
    if not _has_methods(study):
        return study
    facts = reading_facts(study)
    joined = _join_methods(_split(study), facts, facts.path or "The table")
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
    if not _has_marks({method: study.obs_names[own] for method, own in samples.items()}):
        samples = {m: ~np.isnan(values[:, own]).all(axis=1) for m, own in features.items()}
    is_empty = ~np.any(list(samples.values()), axis=0)
    samples[next(iter(samples))] |= is_empty
    return {str(method): study[samples[method], features[method]] for method in features}


def _is_study_folder(path: Path) -> bool:
    """A Zarr store is a folder too, but holds one table."""
    return path.is_dir() and not any((path / mark).exists() for mark in (".zgroup", "zarr.json"))


def _read_folder(folder: Path, read_table: TableReader) -> tuple[dict[str, AnnData], list[str]]:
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
        entry for entry in named if not _is_study_folder(entry)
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


def _join_methods(tables: Tables, facts: ReadingFacts, source: str) -> AnnData:
    for method, table in tables.items():
        if is_summary(table):
            raise InputError(
                f"{source}: {method} is a summary, which cannot be one method of a study. Give "
                "it as a study of its own, or summarise the whole folder as one study."
            )
        if merged_from(table):
            raise InputError(
                f"{source}: {method} is a merged table, which cannot be one method of a study. "
                "Give that file as a study of its own."
            )
    names = {method: table.obs_names for method, table in tables.items()}
    is_real = {m: (table.obs["sample_type"] == "sample").to_numpy() for m, table in tables.items()}
    specimens = _specimen_names(names, is_real, source)
    obs = _samples(tables, specimens)
    var = _features(tables, facts.level_column)

    values = np.full((len(obs), len(var)), np.nan)
    measured = np.zeros(values.shape, dtype=bool)
    sizes = [table.n_vars for table in tables.values()]
    for (method, table), end in zip(tables.items(), np.cumsum(sizes), strict=True):
        cells = obs.index.get_indexer(specimens[method]), slice(end - table.n_vars, end)
        values[cells], measured[cells] = table.X, True

    notes = [*facts.notes, *_renaming_note(names, specimens), *_lacking_specimens(specimens)]
    reading = replace(facts, notes=tuple(notes)).for_uns()
    study = make_study(values, var, obs, source=source, reading=reading)
    study.layers["measured"] = measured
    with_spectra(study, stack_spectra([spectra_of(table) for table in tables.values()], sizes))
    return study


def _joined_facts(tables: Tables) -> ReadingFacts:
    """How the tables were read, as one record. A note that is not true of all names its method."""
    each = {method: reading_facts(table) for method, table in tables.items()}
    parts = each.values()
    notes = [
        note if all(note in other.notes for other in parts) else f"{method}: {note}"
        for method, facts in each.items()
        for note in facts.notes
    ]
    return ReadingFacts(
        format=" and ".join(dict.fromkeys(facts.format for facts in parts)),
        orientation=" and ".join(dict.fromkeys(facts.orientation for facts in parts)),
        rt_unit=" and ".join(dict.fromkeys(facts.rt_unit for facts in parts)),
        left_out=tuple(dict.fromkeys(chain(*(facts.left_out for facts in parts)))),
        notes=tuple(dict.fromkeys(notes)),
        companions=tuple(chain(*(facts.companions for facts in parts))),
        spectra_files=tuple(chain(*(facts.spectra_files for facts in parts))),
        level_column=next(filter(None, (facts.level_column for facts in parts)), None),
        sample_types_lost=any(facts.sample_types_lost for facts in parts),
        tables={method: facts.path for method, facts in each.items() if facts.path},
    )


def _features(tables: Tables, level_column: str | None) -> pd.DataFrame:
    """All features. Where ids repeat between the methods, each gets its method in front."""
    ids = [feature for table in tables.values() for feature in table.var_names]
    if len(set(ids)) < len(ids):
        ids = [f"{m}:{feature}" for m, table in tables.items() for feature in table.var_names]
    parts = []
    for method, table in tables.items():
        var = table.var.assign(method=method)
        if own_level := reading_facts(table).level_column:
            var[level_column] = var[own_level]
        if (polarity := polarity_in(method)) and not var.get("polarity", pd.Series()).count():
            var["polarity"] = polarity
        parts.append(var.astype(object))
    var = pd.concat(parts).set_axis(pd.Index(ids, dtype=object))
    if "name_transferred" in var:
        var["name_transferred"] = var["name_transferred"].isin([True])
    return var.infer_objects()


def _samples(tables: Tables, specimens: Names) -> pd.DataFrame:
    """A column on which the methods disagree, such as `batch`, becomes `<column>_<method>`."""
    everyone = pd.Index(list(chain(*specimens.values())), dtype=object).unique()
    by_column: dict[str, dict[str, pd.Series]] = {}
    for method, table in tables.items():
        for column, values in table.obs.set_axis(specimens[method]).items():
            by_column.setdefault(column, {})[method] = values.astype(object).reindex(everyone)
    # "sample" is only what is assumed where a table says nothing else.
    kinds = pd.concat(by_column.pop("sample_type").values()).dropna()
    controls = kinds[kinds != "sample"].groupby(level=0).first()
    columns = {"sample_type": controls.reindex(everyone, fill_value="sample")}
    for column, by_method in by_column.items():
        stated = pd.concat(by_method.values())
        if as_text(stated).groupby(level=0).nunique().max() > 1:
            columns |= {f"{column}_{method}": values for method, values in by_method.items()}
        else:
            columns[column] = stated.groupby(level=0).first()
    obs = pd.DataFrame(columns, index=everyone).infer_objects()
    for method, table in tables.items():
        if not table.obs_names.equals(specimens[method]):
            obs[f"sample_{method}"] = pd.Series(table.obs_names, index=specimens[method])
    return obs


def _renaming_note(names: Names, specimens: Names) -> list[str]:
    examples = [
        f"Sample names lost their method's mark: {name!r} is the specimen {specimen!r}."
        for method in names
        for name, specimen in zip(names[method], specimens[method], strict=True)
        if name != specimen
    ]
    return examples[:1]


def _specimen_names(
    names: Names, is_real: Mapping[str, NDArray[np.bool_]], source: str
) -> dict[str, pd.Index]:
    """The specimen of each sample. Names that leave it unclear raise an InputError."""
    specimens = _bare_names(names)
    real = {method: specimens[method][is_real[method]] for method in names}
    _refuse_near_misses(real, source)
    if unlinked := _unlinked({method: found for method, found in real.items() if len(found)}):
        one, other = (
            f"{method} ({', '.join(map(repr, names[method][is_real[method]][:3]))})"
            for method in unlinked
        )
        raise InputError(
            f"{source}: the methods {one} and {other} have no sample in common. {_REMEDY} If they "
            "are batches of different specimens, give each table as a study of its own."
        )
    return specimens


def _has_marks(names: Names) -> bool:
    """Whether samples of different names are one specimen."""
    return _count(_bare_names(names)) < _count(names)


def _lacking_specimens(specimens: Names) -> Iterator[str]:
    """A note for each method that did not measure all specimens."""
    everyone = pd.Index(list(chain(*specimens.values())), dtype=object).unique()
    for method, own in specimens.items():
        if len(own) and len(lacking := everyone.difference(own, sort=False)):
            yield (
                f"{method} lacks {len(lacking):,} of the {len(everyone):,} specimens, such as "
                f"{lacking[0]!r}; they count as not measured there."
            )


def _count(names: Names) -> int:
    return len(set(chain(*names.values())))


def _bare_names(names: Names) -> dict[str, pd.Index]:
    """Take off the least that brings most names together, and none within one method.

    >>> bare = _bare_names({"a": pd.Index(["P1_HILIC_pos"]), "b": pd.Index(["P1_C18-N"])})
    >>> list(bare["a"]), list(bare["b"])
    (['P1'], ['P1'])
    """
    best = dict(names)
    for short, own in product((None, *SHORT_MARKS), (False, True)):
        if _count(best) == max(map(len, names.values())):
            break
        patterns = {m: mark_pattern(_own_words(m, names) if own else (), short) for m in names}
        bare = _without_marks(names, patterns)
        if _count(bare) < _count(best) and all(b.is_unique and all(b) for b in bare.values()):
            best = bare
    return best


def _without_marks(names: Names, patterns: Mapping[str, re.Pattern[str]]) -> dict[str, pd.Index]:
    """A mark is a method word that most names of one method have, but not those of all methods."""
    usual = {m: _usual_words(own, patterns[m]) for m, own in names.items() if len(own)}
    bare = dict(names)
    for method, words in usual.items():
        marks = {
            word: n - min(other[word] for other in usual.values()) for word, n in words.items()
        }
        unmarked = [_unmarked(name, patterns[method], Counter(marks)) for name in names[method]]
        bare[method] = pd.Index(unmarked, dtype=object)
    return bare


def _own_words(method: str, methods: Collection[str]) -> set[str]:
    """The words of a method's name that tell it from the others. A number alone is none."""
    words = [set(re.findall(r"[^\W_]+", name.lower())) for name in (method, *methods)]
    return {word for word in words[0] - set.intersection(*words) if not word.isdigit()}


def _usual_words(names: pd.Index, pattern: re.Pattern[str]) -> Counter[str]:
    """How often the median name has each word."""
    counts = pd.DataFrame([Counter(map(str.lower, pattern.findall(name))) for name in names])
    return Counter({word: int(np.median(column.fillna(0))) for word, column in counts.items()})


def _unmarked(name: str, pattern: re.Pattern[str], marks: Counter[str]) -> str:
    for found in reversed(list(pattern.finditer(name))):
        if marks[found[0].lower()] > 0:
            marks[found[0].lower()] -= 1
            before, after = name[: found.start()], name[found.end() :]
            name = re.sub(r"[ _.-]+$", "", before) + after if before else after.lstrip(" _.-")
    return name


def _refuse_near_misses(specimens: Names, source: str) -> None:
    """Stop at names that could be one specimen: s1 and S01, or a mark on only a few names."""
    spellings: dict[tuple[str, ...], dict[str, set[str]]] = {}
    for method, names in specimens.items():
        for name in names:
            spellings.setdefault(loosely(name), {}).setdefault(name, set()).add(method)
    doubts = [
        f"{one!r} in {min(found[one])} and {other!r} in {min(found[other])}"
        for found in spellings.values()
        for one, *others in [found]
        for other in others
        if found[one].isdisjoint(found[other])
    ]
    if doubts:
        raise InputError(
            f"{source}: it is unclear whether these samples are one specimen: "
            f"{'; '.join(doubts[:3])}. {_REMEDY} Give different specimens clearly different names."
        )


def _unlinked(specimens: Names) -> tuple[str, str] | None:
    """Two methods between which no chain of shared specimens leads, if there are any."""
    linked = list(specimens)[:1]
    for method in linked:
        others = [other for other in specimens if other not in linked]
        linked += [other for other in others if specimens[other].isin(specimens[method]).any()]
    return next(((linked[0], method) for method in specimens if method not in linked), None)
