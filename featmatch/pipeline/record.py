"""Put together the record of a run, which is saved as run.json."""

import hashlib
import os
import platform
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy
from anndata import AnnData

from featmatch import __version__
from featmatch.model.pair import PairMatch, PairSummary, Verdict
from featmatch.model.reading import ReadingFacts
from featmatch.model.records import merged_from
from featmatch.model.run import (
    Change,
    MethodRecord,
    RunRecord,
    SideFile,
    SideRole,
    StudyRecord,
)
from featmatch.model.study import features_by_method, reading_facts
from featmatch.model.threads import in_threads
from featmatch.model.wording import counted
from featmatch.pipeline.options import Input, Job
from featmatch.pipeline.sources import is_file, path_of
from featmatch.pipeline.user_pairs import Opinions
from featmatch.preprocessing import Prepared

_MOST_PAIRS_NAMED = 5


def record_run(
    job: Job,
    studies: Mapping[str, AnnData],
    prepared: Mapping[str, Prepared],
    opinions: Opinions,
    pairs: Mapping[tuple[str, str], PairMatch],
    scale_study: str,
    *,
    warnings: Sequence[str],
    changes: tuple[Change, ...] = (),
    kept_out: tuple[str, ...] = (),
) -> RunRecord:
    matched = tuple(pair.findings for pair in pairs.values())
    side_sources = [used for used in _side_sources(job, studies) if used[2] is not None]
    paths = _paths_read(job, studies, [source for *_, source in side_sources])
    without_folders = _folder_remover(paths)
    whole_files = [
        None if each.earlier or reading_facts(studies[each.name]).tables else each.source
        for each in job.inputs
    ]
    inputs = tuple(
        _study(each, studies[each.name], prepared[each.name], without_folders, checksum)
        for each, checksum in zip(job.inputs, in_threads(_checksum, whole_files), strict=True)
    )
    # The run is judged by the studies themselves. One study alone is judged by its guides.
    judged = [
        pair for names, pair in zip(pairs, matched, strict=True) if not set(names) & set(job.guides)
    ]
    judged = judged or [pair for pair in matched if pair.study_a not in job.guides]
    warned = [pair for pair in judged if not {pair.study_a, pair.study_b} & set(kept_out)]
    warnings = (*warnings, *_study_warnings(inputs), *_pair_warnings(warned, len(matched) > 1))
    earlier = job.earlier.run if job.earlier else None
    side_files = [
        *(earlier.side_files if earlier else ()),
        *(
            SideFile(role=role, study=study, path=_file_name(source), sha256=_checksum(source))
            for role, study, source in side_sources
        ),
    ]
    libraries = {library.__name__: library.__version__ for library in (np, pd, scipy)}
    return RunRecord(
        featmatch_version=__version__,
        libraries={"python": platform.python_version(), **libraries},
        verdict=_verdict(judged),
        converged=all(pair.converged for pair in matched),
        warnings=tuple(map(without_folders, warnings)),
        scale_study=scale_study,
        settings=job.settings,
        studies=inputs,
        side_files=tuple(dict.fromkeys(side_files)),
        anchors=opinions.anchors,
        decisions=opinions.decisions,
        changes=changes,
        kept_out=kept_out,
        pairs=matched,
        input_paths=(*(earlier.input_paths if earlier else ()), *map(Path.absolute, paths)),
    )


def _study(
    given: Input,
    study: AnnData,
    prepared: Prepared,
    without_folders: Callable[[str], str],
    checksum: str | None,
) -> StudyRecord:
    reading = reading_facts(study)
    facts: dict[str, Any] = {
        "n_features": study.n_vars,
        "n_named": int(study.var["name"].count()),
        "sample_types": dict(sorted(Counter(study.obs["sample_type"]).items())),
        "reading": _public_reading(reading, without_folders),
        "preprocess_settings": given.preprocess_settings,
        "preprocessing": prepared.facts,
    }
    if given.earlier:
        return replace(given.earlier, polarity=given.polarity or given.earlier.polarity, **facts)
    files = reading.tables if is_file(given.source) else {}
    methods = tuple(_methods(study, given.source if isinstance(given.source, Mapping) else files))
    # A folder's other files, such as raw data, are no part of the study.
    of_tables = "".join(method.sha256 or "" for method in methods if files).encode()
    return StudyRecord(
        name=given.name,
        path=_file_name(given.source),
        sha256=hashlib.sha256(of_tables).hexdigest() if of_tables else checksum,
        n_samples=study.n_obs,
        merged_from=tuple(merged_from(study)),
        read_options=given.read_options,
        methods=methods,
        polarity=given.polarity,
        is_guide=given.is_guide,
        **facts,
    )


def _methods(study: AnnData, sources: Mapping[str, Any]) -> Iterator[MethodRecord]:
    for name, columns in features_by_method(study.var).items():
        if name is None:
            continue
        file, measured = sources.get(name), study.layers.get("measured")
        yield MethodRecord(
            name=name,
            path=_file_name(file),
            sha256=_checksum(file),
            n_features=len(columns),
            n_samples=study.n_obs if measured is None else int(measured[:, columns[0]].sum()),
        )


def _paths_read(job: Job, studies: Mapping[str, AnnData], side_sources: list[Any]) -> list[Path]:
    new = [given for given in job.inputs if not given.earlier]
    tables = [path for given in new for path in reading_facts(studies[given.name]).tables.values()]
    sources = [*(given.source for given in new), *tables, *side_sources]
    return list(dict.fromkeys(path for path in map(path_of, sources) if path))


def _side_sources(
    job: Job, studies: Mapping[str, AnnData]
) -> Iterator[tuple[SideRole, str | None, Any]]:
    yield "anchors", None, job.anchors
    yield "decisions", None, job.decisions
    for given in job.inputs:
        for sheet in given.sample_sheets:
            yield "samples", given.name, sheet
        yield "annotations", given.name, given.annotations
        reading = reading_facts(studies[given.name])
        for path in given.spectra if given.earlier else reading.spectra_files:
            yield "spectra", given.name, path
        for path in reading.companions if is_file(given.source) else ():
            yield "companion", given.name, path


def _verdict(pairs: Sequence[PairSummary]) -> Verdict:
    if len(pairs) == 1:
        return pairs[0].verdict
    codes = Counter(pair.verdict.code for pair in pairs)
    text = f"{codes['matched']} of {len(pairs)} pairs of studies have matches."
    if len(codes) == 1:
        return Verdict(next(iter(codes)), text)
    return Verdict("partly_matched" if codes["matched"] else "cannot_tell", text)


def _study_warnings(studies: Sequence[StudyRecord]) -> Iterator[str]:
    studies = [study for study in studies if not study.is_guide]
    seen: dict[object, str] = {}
    for study in studies:
        first = seen.setdefault((study.sha256, repr(study.read_options)), study.name)
        if study.sha256 and first != study.name:
            yield f"{first} and {study.name} have identical files, so their samples count twice."
    scales = {study.name: study.preprocessing.scale for study in studies if study.n_samples}
    if len(set(scales.values())) > 1:
        found = "; ".join(f"{name}: {scale}" for name, scale in scales.items())
        yield (
            f"The studies' values are on different scales ({found}). The merged table keeps them "
            "as they are, so pool the harmonised values."
        )


def _pair_warnings(pairs: Sequence[PairSummary], are_several: bool) -> Iterator[str]:
    """Among several pairs of studies, one sentence for each cause, with the pairs that have it."""
    if not are_several:
        yield from (text for pair in pairs for text in pair.warnings)
        return
    by_cause: dict[str, list[tuple[str, str]]] = {}
    for pair in pairs:
        failure = [] if pair.verdict.code == "matched" else [pair.verdict.text]
        names = sorted((pair.study_a, pair.study_b), key=len, reverse=True)
        particulars = rf"(?<!\w)(?:{'|'.join(map(re.escape, names))}|\d[\d,.]*)(?!\w)"
        for text in (*pair.warnings, *failure):
            # Sentences that differ only in names and numbers have one cause.
            cause = re.sub(particulars, "", text.split(". ")[0])
            by_cause.setdefault(cause, []).append((f"{pair.study_a} and {pair.study_b}", text))
    for (first, text), *others in by_cause.values():
        named = "; ".join(label for label, _ in others[:_MOST_PAIRS_NAMED])
        named += "; ..." if len(others) > _MOST_PAIRS_NAMED else ""
        likewise = f" Likewise {counted(len(others), 'other pair')} of studies ({named})."
        yield f"{first}: {text}{likewise if others else ''}"


# Files as a published record names them: by name and checksum, never by their place.


def _file_name(source: Any) -> str | None:
    path = path_of(source)
    return _name(path) if path else None


def _name(path: str | Path) -> str:
    return Path(os.path.normpath(Path(path).absolute())).name if path else ""


def _checksum(source: Any) -> str | None:
    """SHA-256 of a file, or of the checksums of a Zarr folder's files in the order of their names.

    A table in memory has none, since it may have changed after it was read.
    """
    if not is_file(source):
        return None
    path = Path(source).expanduser()
    if path.is_dir():
        parts = (_checksum(file) or "" for file in sorted(path.rglob("*")) if file.is_file())
        return hashlib.sha256("".join(parts).encode()).hexdigest()
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _public_reading(reading: ReadingFacts, without_folders: Callable[[str], str]) -> ReadingFacts:
    return replace(
        reading,
        path=_name(reading.path),
        companions=tuple(map(_name, reading.companions)),
        spectra_files=tuple(map(_name, reading.spectra_files)),
        tables={method: _name(path) for method, path in reading.tables.items()},
        notes=tuple(map(without_folders, reading.notes)),
    )


def _folder_remover(paths: Sequence[Path]) -> Callable[[str], str]:
    """A function that rewrites a message to call these files and their neighbours by name alone.

    >>> _folder_remover([Path("/home/kim/a.csv")])("/home/kim/x.csv lacks m/z.")
    'x.csv lacks m/z.'
    """
    files = {os.fspath(path) for path in paths if len(path.parts) > 1}
    folders = {f"{path.parent}{os.sep}" for path in paths if path.anchor and len(path.parts) > 2}
    pattern = re.compile("|".join(map(re.escape, sorted(files | folders, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda found: found[0].rpartition(os.sep)[2], text)
