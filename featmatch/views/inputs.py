"""How a study was read, in words: in full for `inspect` and the report, in brief for a summary."""

from collections.abc import Iterable
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.chemistry.spectra import spectra_of
from featmatch.model.reading import ReadingFacts
from featmatch.model.run import PreprocessingFacts, StudyRecord
from featmatch.model.sample_types import SAMPLE_TYPES
from featmatch.model.study import FEATURE_COLUMNS
from featmatch.model.wording import counted, joined

Lines = list[tuple[str, str]]
"""Each line's label and text. A line without a label continues the one above."""

MOST_LISTED = 6
_ANNOTATIONS = ("adduct", "formula", "inchikey", "database_id", "identification_level")


def describe_study(
    study: AnnData,
    reading: ReadingFacts,
    preprocessing: PreprocessingFacts | None,
    *,
    most: int | None = MOST_LISTED,
    names_samples: bool = False,
) -> Lines:
    """The study's files, LC methods, features, samples and values, and what was left out.

    Lists are cut after `most` items. Samples are named only on request, since reports are shared.
    """
    return [
        *_files(reading),
        *_methods(study, reading),
        *_features(study, reading),
        *_samples(study, most, names_samples),
        *(_values(study, preprocessing) if preprocessing and study.n_obs else []),
        *_rest(study, reading, most),
    ]


def size_text(study: StudyRecord) -> str:
    rows = "specimen" if len(study.methods) > 1 else "injection"
    features = f"{counted(study.n_features, 'feature')} ({study.n_named:,} named)"
    return f"{study.name}: {features}, {counted(study.n_samples, rows)}"


def reading_sentences(study: StudyRecord) -> list[str]:
    """What was inferred about a study, without its size, so that like studies share sentences."""
    reading, preprocessing = study.reading, study.preprocessing
    found = [f"Read as {reading.format}"]
    if reading.orientation:
        found.append(reading.orientation.replace("-", " "))
    if reading.rt_unit != "none":
        found.append(f"RT in {reading.rt_unit}")
    if study.n_samples:
        found += [f"{preprocessing.scale} values", f"zeros {preprocessing.zeros}"]
    if removed := ["dilution"] * preprocessing.dilution_removed + [*preprocessing.adjusted_for]:
        found.append(f"correlations adjusted for {', '.join(removed)}")
    methods = ", ".join(f"{method.name} ({method.n_features:,})" for method in study.methods)
    return ["; ".join(found) + ".", *([f"Methods: {methods}."] if methods else []), *reading.notes]


def first_few(names: Iterable[object], most: int | None) -> str:
    """The names as a list, cut after `most`.

    >>> first_few("abcd", 2)
    'a, b and 2 more'
    """
    texts = [str(name) for name in names]
    more = len(texts) - len(texts[:most])
    return ", ".join(texts[:most]) + (f" and {more:,} more" if more else "")


def range_text(values: pd.Series, digits: int, unit: str = "") -> str:
    if values.isna().all():
        return "none"
    return f"{values.min():.{digits}f} to {values.max():.{digits}f}{unit}"


def file_name(path: str) -> str:
    """The path without its folders. A Windows path splits at either kind of slash."""
    return PureWindowsPath(path).name


def _files(reading: ReadingFacts) -> Lines:
    layer = f", layer {reading.layer}" if reading.layer else ""
    orientation = f", {reading.orientation.replace('-', ' ')}" if reading.orientation else ""
    return [
        ("File", reading.path or "a table in memory"),
        *(("Read with", path) for path in reading.companions + reading.spectra_files),
        ("Format", f"{reading.format}{layer}{orientation}"),
    ]


def _methods(study: AnnData, reading: ReadingFacts) -> Lines:
    methods = study.var["method"].dropna().unique() if "method" in study.var else []
    lines = [("Methods", f"{len(methods):,}")]
    for method in methods:
        own = study.var["method"].isin([method]).to_numpy()
        text = f"{method}: {own.sum():,} features"
        if "measured" in study.layers:
            text += f" in {study.layers['measured'][:, own].any(axis=1).sum():,} samples"
        if "polarity" in study.var and (modes := set(study.var["polarity"][own].dropna())):
            text += f", {joined(sorted(modes))}"
        if method in reading.tables:
            text += f", from {file_name(reading.tables[method])}"
        lines.append(("", text))
    return lines if len(methods) > 1 else []


def _features(study: AnnData, reading: ReadingFacts) -> Lines:
    var = study.var

    def origin(role: str) -> str:
        return f", from {reading.columns[role]!r}" if reading.columns.get(role) else ""

    def span(role: str, digits: int, unit: str = "") -> str:
        text, n_missing = range_text(var[role], digits, unit), int(var[role].isna().sum())
        if n_missing == len(var):
            return text
        return text + origin(role) + (f"; missing for {n_missing:,}" if n_missing else "")

    in_seconds = "; the file has seconds" if reading.rt_unit == "seconds" else ""
    numbered = "id" not in reading.columns and var.index[:1].tolist() == ["1"]
    lines = [
        ("Features", f"{study.n_vars:,}"),
        ("Ids", "numbered from 1" if numbered else first_few(var.index, 3) + origin("id")),
        ("m/z", span("mz", 4)),
        *([("Neutral mass", span("neutral_mass", 4))] if "neutral_mass" in var else []),
        ("RT", span("rt", 2, " minutes") + in_seconds),
        *([("CCS", span("ccs", 1))] if "ccs" in var else []),
        ("Names", f"{var['name'].count():,}{origin('name')}"),
    ]
    if "polarity" in var:
        counts = var["polarity"].astype(object).fillna("unknown").value_counts()
        lines.append(("Polarity", ", ".join(f"{n:,} {mode}" for mode, n in counts.items())))
    if spectra := spectra_of(study):
        lines.append(("Spectra", f"for {spectra.present.sum():,} of the features"))
    return lines + [
        ("Annotation", f"{role} for {var[role].count():,}{origin(role)}")
        for role in _ANNOTATIONS
        if role in var and var[role].count()
    ]


def _samples(study: AnnData, most: int | None, names_samples: bool) -> Lines:
    lines = [("Samples", f"{study.n_obs:,}")]
    for kind in SAMPLE_TYPES:
        names = study.obs_names[study.obs["sample_type"] == kind]
        if len(names):
            which = f": {first_few(names, most)}" if names_samples else ""
            lines.append((f"  {kind}", f"{len(names):,}{which}"))
    if metadata := [name for name in study.obs if name != "sample_type"]:
        lines.append(("Sample data", first_few(metadata, most)))
    return lines


def _values(study: AnnData, preprocessing: PreprocessingFacts) -> Lines:
    """What the matching makes of the intensities."""
    values = np.asarray(study.X)
    if "measured" in study.layers:
        values = values[np.asarray(study.layers["measured"], bool)]
    empty, zero = (np.count_nonzero(x) / max(1, x.size) for x in (np.isnan(values), values == 0))
    usable = study.n_vars - preprocessing.unusable_features
    removed = ["dilution"] * preprocessing.dilution_removed + list(preprocessing.adjusted_for)
    return [
        ("Scale", preprocessing.scale),
        ("Missing", f"{empty:.1%} of the values are empty and {zero:.1%} are zero"),
        ("Zeros", f"count as {preprocessing.zeros}"),
        ("Correlated", f"{usable:,} features over {preprocessing.injections_used:,} injections"),
        ("Adjusted for", ", ".join(removed) or "nothing"),
    ]


def _rest(study: AnnData, reading: ReadingFacts, most: int | None) -> Lines:
    extra = [name for name in study.var if name not in FEATURE_COLUMNS]
    return [
        # All of them, so that a sample that was taken for something else shows.
        ("Other columns", first_few(extra, None) or "none"),
        ("Left out", first_few(reading.left_out, most) or "nothing"),
        *(("Note", note) for note in reading.notes),
    ]
