"""`featmatch inspect`: say how a file is understood."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from featmatch.cli import match_options as options
from featmatch.cli import reading_options as reading
from featmatch.cli.reading_options import read_one_study, study_name, with_reading_options
from featmatch.cli.terminal import say
from featmatch.model.errors import FeatmatchWarning

if TYPE_CHECKING:
    from anndata import AnnData

    from featmatch.model.reading import ReadingFacts

Lines = list[tuple[str, str]]

_SHOWN = 6


@with_reading_options
def inspect(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A study: a table, or a folder of LC methods.")],
    samples: options.Samples = None,
    spectra: options.Spectra = None,
    full: Annotated[bool, typer.Option("--full", help="List every sample and column.")] = False,
) -> None:
    """Say how a file is understood: format, columns, units, scale, samples, missing values."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FeatmatchWarning)  # The notes say the same.
        study = read_one_study(file, context.params)
    from featmatch.model.study import reading_facts

    as_read, study = study, _with_side_files(study, study_name(file), samples, spectra)
    facts, most = reading_facts(study), None if full else _SHOWN
    lines = _file(facts) + _methods(study, facts) + _features(study, facts) + _samples(study, most)
    lines += _join(as_read, study, most) if samples else []
    for label, text in lines + _values(study) + _rest(study, facts, most):
        say(f"{label:<15}{text}")


def _with_side_files(
    study: "AnnData", name: str, sheets: reading.Values, spectra: reading.Values
) -> "AnnData":
    from featmatch.readers import with_sample_metadata
    from featmatch.readers.spectra import attach_spectra

    if files := reading.values_by_study(spectra, [name])[name]:
        attach_spectra(study, list(map(Path, files)))
    for sheet in reading.values_by_study(sheets, [name])[name]:
        study = with_sample_metadata(study, sheet, name=name)
    return study


def _some(names: Iterable[object], most: int | None) -> str:
    texts = [str(name) for name in names]
    more = len(texts) - len(texts[:most])
    return ", ".join(texts[:most]) + (f" and {more:,} more" if more else "")


def _file(facts: "ReadingFacts") -> Lines:
    layer = f", layer {facts.layer}" if facts.layer else ""
    orientation = f", {facts.orientation.replace('-', ' ')}" if facts.orientation else ""
    return [
        ("File", facts.path),
        *(("Read with", path) for path in facts.companions + facts.spectra_files),
        ("Format", f"{facts.format}{layer}{orientation}"),
    ]


def _methods(study: "AnnData", facts: "ReadingFacts") -> Lines:
    methods = study.var["method"].dropna().unique() if "method" in study.var else []
    lines = [("Methods", f"{len(methods):,}")]
    for method in methods:
        own = (study.var["method"] == method).to_numpy()
        text = f"{method}: {own.sum():,} features"
        if "measured" in study.layers:
            text += f" in {study.layers['measured'][:, own].any(axis=1).sum():,} samples"
        if "polarity" in study.var and (modes := set(study.var["polarity"][own].dropna())):
            text += f", {' and '.join(sorted(modes))}"
        if method in facts.tables:
            text += f", from {Path(facts.tables[method]).name}"
        lines.append(("", text))
    return lines if len(methods) > 1 else []


def _features(study: "AnnData", facts: "ReadingFacts") -> Lines:
    from featmatch.chemistry.spectra import spectra_of

    var = study.var

    def origin(role: str) -> str:
        return f", from {facts.columns[role]!r}" if facts.columns.get(role) else ""

    def span(role: str, digits: int, unit: str = "") -> str:
        values = var[role].dropna()
        if values.empty:
            return "none"
        gaps = f"; missing for {len(var) - len(values):,}" if len(values) < len(var) else ""
        return f"{values.min():.{digits}f} to {values.max():.{digits}f}{unit}{origin(role)}{gaps}"

    in_seconds = "; the file has seconds" if facts.rt_unit == "seconds" else ""
    numbered = "id" not in facts.columns and var.index[:1].tolist() == ["1"]
    lines = [
        ("Features", f"{study.n_vars:,}"),
        ("Ids", "numbered from 1" if numbered else _some(var.index, 3) + origin("id")),
        ("m/z", span("mz", 4)),
        *([("Neutral mass", span("neutral_mass", 4))] if "neutral_mass" in var else []),
        ("RT", span("rt", 2, " minutes") + in_seconds),
        *([("CCS", span("ccs", 1))] if "ccs" in var else []),
        ("Names", f"{var['name'].count():,}{origin('name')}"),
    ]
    if "polarity" in var:
        counts = var["polarity"].fillna("unknown").value_counts()
        lines.append(("Polarity", ", ".join(f"{n:,} {mode}" for mode, n in counts.items())))
    if spectra := spectra_of(study):
        lines.append(("Spectra", f"for {spectra.present.sum():,} of the features"))
    roles = ("adduct", "formula", "inchikey", "database_id", "identification_level")
    return lines + [
        ("Annotation", f"{role} for {var[role].count():,}{origin(role)}")
        for role in roles
        if role in var and var[role].count()
    ]


def _samples(study: "AnnData", most: int | None) -> Lines:
    from featmatch.model.sample_types import SAMPLE_TYPES

    lines = [("Samples", f"{study.n_obs:,}")]
    for kind in SAMPLE_TYPES:
        names = study.obs_names[study.obs["sample_type"] == kind]
        if len(names):
            lines.append((f"  {kind}", f"{len(names):,}: {_some(names, most)}"))
    if metadata := [name for name in study.obs if name != "sample_type"]:
        lines.append(("Sample data", _some(metadata, most)))
    return lines


def _join(as_read: "AnnData", study: "AnnData", most: int | None) -> Lines:
    """Show what the sheets gave to single samples, so that it can be checked against them."""
    from featmatch.model.columns import as_text

    after = study.obs.apply(as_text).fillna("")
    before = as_read.obs.reindex(columns=after.columns).apply(as_text).fillna("")
    given = after.loc[:, (after != before).any()]
    rows = []
    for name, row in given[:most].iterrows():
        cells = (f"{header} {cell}" for header, cell in row.items() if cell)
        rows.append(f"{name}: {_some(cells, most) or 'nothing'}")
    rows += [f"and {len(given) - len(rows):,} more"] * (len(rows) < len(given))
    return [("" if at else "From the sheet", text) for at, text in enumerate(rows)]


def _values(study: "AnnData") -> Lines:
    """Say what matching, with its default options, makes of the values."""
    import numpy as np

    from featmatch.model.settings import PreprocessSettings
    from featmatch.preprocessing import prepare

    values = np.asarray(study.X)
    if values.size == 0:
        return []
    facts = prepare(study, PreprocessSettings()).facts
    if "measured" in study.layers:
        values = values[study.layers["measured"]]
    empty, zero = np.isnan(values).mean(), (values == 0).mean()
    usable = study.n_vars - facts.unusable_features
    removed = ["dilution"] * facts.dilution_removed + list(facts.adjusted_for)
    return [
        ("Scale", facts.scale),
        ("Missing", f"{empty:.1%} of the values are empty and {zero:.1%} are zero"),
        ("Zeros", f"count as {facts.zeros}"),
        ("Correlated", f"{usable:,} features over {facts.injections_used:,} injections"),
        ("Corrected for", ", ".join(removed) or "nothing"),
    ]


def _rest(study: "AnnData", facts: "ReadingFacts", most: int | None) -> Lines:
    from featmatch.model.study import FEATURE_COLUMNS

    extra = [name for name in study.var if name not in FEATURE_COLUMNS]
    return [
        # All of them, so that a sample that was taken for something else shows.
        ("Other columns", _some(extra, None) or "none"),
        ("Left out", _some(facts.left_out, most) or "nothing"),
        *(("Note", note) for note in facts.notes),
    ]
