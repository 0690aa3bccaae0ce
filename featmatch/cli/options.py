"""The options on reading and matching studies, and the reading of their text."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from featmatch.cli.terminal import lean_imports
from featmatch.model.errors import InputError
from featmatch.model.evidence import EVIDENCE_KINDS
from featmatch.model.reading import ReadOptions
from featmatch.model.settings import CORRECTIONS, MatchSettings, require_choice

if TYPE_CHECKING:
    from anndata import AnnData

# The options on how studies are read, shared by every command that reads one.
#
# Each takes `VALUE` for all studies or `STUDY=VALUE` for one, and can be repeated.

Values = list[str] | None

# For each field of `ReadOptions`: what the help calls its value, and the help.
_OPTIONS = {
    "id_column": ("NAME", "The column of feature ids."),
    "mz_column": ("NAME", "The column of m/z values, or none."),
    "neutral_mass_column": ("NAME", "The column of neutral masses."),
    "rt_column": ("NAME", "The column of retention times."),
    "name_column": ("NAME", "The column of compound names."),
    "sample_columns": ("PATTERN", "Sample columns: a name, 'QC*', 'FIRST..LAST' or none."),
    "rt_unit": ("UNIT", "The file's unit: minutes or seconds."),
    "orientation": ("LAYOUT", "features-in-rows or features-in-columns."),
    "sheet": ("NAME", "The sheet of a workbook."),
    "layer": ("NAME", "The AnnData layer to use in place of X."),
}


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reading options to a command, which finds their values in `context.params`.

    Typer builds a command's options from its signature, so they are appended to that.
    """

    @functools.wraps(command)
    def extended(**values: Any) -> None:
        command(**{name: value for name, value in values.items() if name not in _OPTIONS})

    added = []
    for name, (value, text) in _OPTIONS.items():
        option = typer.Option(_flag(name), metavar=f"[STUDY=]{value}", help=text)
        kind = inspect.Parameter.KEYWORD_ONLY
        added.append(
            inspect.Parameter(name, kind, default=None, annotation=Annotated[Values, option])
        )
    own = inspect.signature(command)
    extended.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
    return extended


def _flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def values_by_study(values: Values, studies: Sequence[str]) -> dict[str, list[str]]:
    """Deal the values of an option out to the studies. A study's own replace the common ones.

    >>> values_by_study(["minutes", "b=seconds"], ["a", "b"])
    {'a': ['minutes'], 'b': ['seconds']}
    """
    common: list[str] = []
    own: dict[str, list[str]] = {study: [] for study in studies}
    for value in values or ():
        owners = [study for study in studies if value.startswith(f"{study}=")]
        if owners:
            owner = max(owners, key=len)
            own[owner].append(value[len(owner) + 1 :])
        else:
            common.append(value)
    return {study: own[study] or common for study in studies}


def value_by_study(flag: str, values: Values, studies: Sequence[str]) -> dict[str, str]:
    """Give the one value of an option for each study that has one."""
    chosen = values_by_study(values, studies)
    for study, given in chosen.items():
        if len(set(given)) > 1:
            raise InputError(
                f"{flag} has several values for {study}: {', '.join(given)}. Give one, or write "
                f"STUDY=VALUE; the studies are {', '.join(studies)}."
            )
    return {study: given[0] for study, given in chosen.items() if given}


def read_options(studies: Sequence[str], parameters: Mapping[str, Any]) -> dict[str, ReadOptions]:
    """Each study's reading options, from the parameters of a command."""
    keywords: dict[str, dict[str, Any]] = {
        study: {"sample_columns": tuple(patterns) or None}
        for study, patterns in values_by_study(parameters.get("sample_columns"), studies).items()
    }
    for field in (name for name in _OPTIONS if name != "sample_columns"):
        for study, value in value_by_study(_flag(field), parameters.get(field), studies).items():
            keywords[study][field] = value
    return {study: ReadOptions(**given) for study, given in keywords.items()}


def study_name(path: Path) -> str:
    """What `STUDY=` calls it in an option."""
    if path.is_dir() and path.suffix != ".zarr":
        return path.resolve().name
    return Path(path.name.removesuffix(".gz")).stem


def read_one_study(path: Path, parameters: Mapping[str, Any]) -> "AnnData":
    """Read it with the reading options that are among a command's parameters."""
    with lean_imports():
        from featmatch.readers import read

    name = study_name(path)
    return read(path, **asdict(read_options([name], parameters)[name]))


# The options of `featmatch match`, and the reading of their text.


def _option(flag: str, value: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=value, help=text)


Studies = Annotated[
    list[Path],
    typer.Argument(
        metavar="STUDY",
        help="Two or more feature tables, mzTab-M or AnnData files, earlier merged files, or "
        "folders with a table for each LC method. Or a result folder, and any studies to add.",
    ),
]
Output = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The result folder.")]
Force = Annotated[bool, _option("--force", None, "Replace featmatch's own files in DIR.")]
Quiet = Annotated[bool, _option("--quiet", None, "Print only warnings and errors.")]
NoReport = Annotated[bool, _option("--no-report", None, "Do not write report.html.")]
Guides = Annotated[
    list[Path] | None,
    _option("--guide", "FILE", "A further study, as evidence and for its names. It is not merged."),
]
Names = Annotated[
    Values, _option("--study-name", "NAME", "A name for each study in turn, in place of its stem.")
]

MinConfidence = Annotated[
    float | None,
    _option(
        "--min-confidence",
        "P",
        f"The least confidence to accept (default {MatchSettings.min_confidence}).",
    ),
]
Fdr = Annotated[
    float | None,
    _option(
        "--fdr", "Q", f"The largest expected share of wrong matches (default {MatchSettings.fdr})."
    ),
]
Tolerance = Annotated[
    str | None, _option("--mz-tolerance", "WIDTH", "Such as 10ppm or 0.01Da. Learnt by default.")
]
Shift = Annotated[
    Values,
    _option(
        "--mz-shift", "[STUDY=]DA", "How far the second study's masses, or STUDY's, lie higher."
    ),
]
Polarity = Annotated[
    Values,
    _option("--polarity", "[STUDY=]MODE", "positive or negative, for tables that do not say."),
]
Evidence = Annotated[
    Values, _option("--evidence", "KIND,...", f"Use only these of {', '.join(EVIDENCE_KINDS)}.")
]
IgnoreNames = Annotated[bool, _option("--ignore-names", None, "Use no shared names as anchors.")]
IgnoreMz = Annotated[bool, _option("--ignore-mz", None, "Match without m/z.")]
Anchors = Annotated[
    Path | None, _option("--anchors", "FILE", "Pairs that are probably right: id_a, id_b.")
]
Decisions = Annotated[
    Path | None, _option("--decisions", "FILE", "Pairs to force or reject, and names to choose.")
]

Reference = Annotated[
    str | None, _option("--reference", "STUDY", "Match each study with this one only.")
]
AllPairs = Annotated[
    bool, _option("--all-pairs", None, "Match every pair of studies, even of over ten.")
]
Jobs = Annotated[
    int | None, _option("--jobs", "N", "Local processes. By default a long run uses up to 8 cores.")
]
Scheduler = Annotated[
    str | None, _option("--scheduler", "ADDRESS", "A Dask cluster for the pairs of studies.")
]

Samples = Annotated[Values, _option("--samples", "[STUDY=]FILE", "A table of sample metadata.")]
Spectra = Annotated[Values, _option("--spectra", "[STUDY=]FILE", "MS/MS spectra, as MGF or MSP.")]
Scale = Annotated[
    Values, _option("--scale", "[STUDY=]SCALE", "raw, log or standardised. Inferred by default.")
]
Zeros = Annotated[
    Values, _option("--zeros", "[STUDY=]MEANING", "missing or measured. Inferred by default.")
]
RemoveDilution = Annotated[
    Values,
    _option("--remove-dilution", "[STUDY=]yes|no", "Correct each sample's dilution (default yes)."),
]
UseAllInjections = Annotated[
    Values,
    _option("--use-all-injections", "[STUDY=]yes|no", "Correlate blanks and QCs too (default no)."),
]
AdjustFor = Annotated[
    Values,
    _option(
        "--adjust-for",
        "[STUDY=]COLUMN",
        "Sample metadata to remove before correlating, or none. By default batch, if given.",
    ),
]

Annotations = Annotated[
    Values, _option("--annotations", "STUDY=FILE", "A table of a study's annotations, by id.")
]
Carry = Annotated[Values, _option("--carry", "COLUMN", "A further column to transfer with names.")]
Join = Annotated[
    str | None,
    _option("--join", "outer|inner", "Merge all features (default), or those in every study."),
]
MinStudies = Annotated[
    int | None, _option("--min-studies", "N", "Merge only features in this many studies.")
]
Protect = Annotated[
    str | None, _option("--protect", "COLUMN", "Sample metadata whose effect harmonising keeps.")
]
Correct = Annotated[
    Values,
    _option(
        "--correct",
        "STEP,...",
        f"What harmonising corrects: {', '.join(CORRECTIONS)} (the default is all), or none.",
    ),
]
Export = Annotated[
    Values,
    _option(
        "--export",
        "FORMAT,...",
        "Also: corrected, harmonised, filled, parquet, xlsx, metaboanalyst, mztab, mgf, gnps, "
        "targets.",
    ),
]


def comma_separated(values: Values) -> list[str]:
    """The words of an option that can be repeated or hold a list.

    >>> comma_separated(["mz, RT", "level"])
    ['mz', 'rt', 'level']
    """
    words = (word.strip().lower() for value in values or () for word in value.split(","))
    return [word for word in words if word]


def refuse_for_earlier(context: typer.Context, earlier: Sequence[str]) -> None:
    """While studies are added to a result, only some options can name one that it holds."""
    prefixes = tuple(f"{study}=" for study in earlier)
    for option in context.command.params:
        is_per_study = (option.metavar or "").startswith("[STUDY=]")
        if is_per_study and option.name not in ("polarity", "mz_shift"):
            for value in context.params[str(option.name)] or ():
                if value.startswith(prefixes):
                    raise InputError(
                        f"{option.opts[0]} {value} names a study of the earlier result. Change "
                        "those in a run of its own, which adds no study."
                    )


def switches(flag: str, values: Values, studies: Sequence[str]) -> dict[str, bool]:
    chosen = value_by_study(flag, values, studies)
    for value in chosen.values():
        require_choice(flag, value.lower(), ("yes", "no"))
    return {study: value.lower() == "yes" for study, value in chosen.items()}


def covariates(values: Values, studies: Sequence[str]) -> dict[str, list[str]]:
    chosen = values_by_study(values, studies)
    return {study: [] if given == ["none"] else given for study, given in chosen.items() if given}


def shifts(values: Values, studies: Sequence[str]) -> float | dict[str, float] | None:
    if not values:
        return None
    try:
        if len(values) == 1 and "=" not in values[0]:
            return float(values[0])
        return {
            study: float(da) for study, da in owned("--mz-shift", "DA", values, studies).items()
        }
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"--mz-shift needs a number of Da ({error}).") from None


def owned(flag: str, what: str, values: Values, studies: Sequence[str]) -> dict[str, str]:
    """The values of an option that must name its study."""
    for value in values or ():
        if not value.startswith(tuple(f"{study}=" for study in studies)):
            raise InputError(
                f"{flag} needs STUDY={what}, where STUDY is one of {', '.join(studies)}; "
                f"got {value!r}."
            )
    return value_by_study(flag, values, studies)
