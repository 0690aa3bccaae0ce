"""`featmatch inspect` and `featmatch explain`: how a file was read, and a feature matched."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from featmatch.cli import options
from featmatch.cli.options import read_one_study, study_name, with_reading_options
from featmatch.cli.terminal import say
from featmatch.model.errors import FeatmatchWarning

if TYPE_CHECKING:
    from anndata import AnnData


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
    from featmatch.model.settings import PreprocessSettings
    from featmatch.model.study import reading_facts
    from featmatch.preprocessing import prepare
    from featmatch.views.inputs import MOST_LISTED, describe_study

    as_read, study = study, _with_side_files(study, study_name(file), samples, spectra)
    most = None if full else MOST_LISTED
    prepared = prepare(study, PreprocessSettings()).facts if study.n_obs and study.n_vars else None
    lines = describe_study(study, reading_facts(study), prepared, most=most, names_samples=True)
    for label, text in lines + (_sheet_lines(as_read, study, most) if samples else []):
        say(f"{label:<15}{text}")


def _with_side_files(
    study: "AnnData", name: str, sheets: options.Values, spectra: options.Values
) -> "AnnData":
    from featmatch.readers import with_sample_metadata
    from featmatch.readers.spectra import attach_spectra

    if files := options.values_by_study(spectra, [name])[name]:
        attach_spectra(study, list(map(Path, files)))
    for sheet in options.values_by_study(sheets, [name])[name]:
        study = with_sample_metadata(study, sheet, name=name)
    return study


def _sheet_lines(as_read: "AnnData", study: "AnnData", most: int | None) -> list[tuple[str, str]]:
    """Show what the sheets gave to single samples, so that it can be checked against them."""
    from featmatch.model.columns import as_text
    from featmatch.views.inputs import first_few

    after = study.obs.apply(as_text).fillna("")
    before = as_read.obs.reindex(columns=after.columns).apply(as_text).fillna("")
    given = after.loc[:, (after != before).any()]
    rows = []
    for name, row in given[:most].iterrows():
        cells = (f"{header} {cell}" for header, cell in row.items() if cell)
        rows.append(f"{name}: {first_few(cells, most) or 'nothing'}")
    rows += [f"and {len(given) - len(rows):,} more"] * (len(rows) < len(given))
    return [("" if at else "From the sheet", text) for at, text in enumerate(rows)]


def explain(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `match` wrote.")],
    study: Annotated[str, typer.Argument(metavar="STUDY", help="The study of the feature.")],
    feature: Annotated[
        str, typer.Argument(metavar="FEATURE", help="Its id, its name, or its id in merged.csv.")
    ],
) -> None:
    """Say why one feature is matched, or is not.

    Lists its candidates in each other study, with what each kind of evidence says for or against.
    """
    from featmatch.result import load

    say(load(folder).explain(study, feature).text)
