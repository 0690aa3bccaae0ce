"""The options of `featmatch match`, and the reading of their text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from featmatch.cli.reading_options import Values, value_by_study, values_by_study
from featmatch.model.errors import InputError
from featmatch.model.evidence import EVIDENCE_KINDS
from featmatch.model.settings import CORRECTIONS, MatchSettings, require_choice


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
    int | None, _option("--jobs", "N", "Local processes. By default a long run uses all cores.")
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
