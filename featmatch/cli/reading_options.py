"""The options on how studies are read, shared by every command that reads one.

Each takes `VALUE` for all studies or `STUDY=VALUE` for one, and can be repeated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from featmatch.cli.terminal import lean_imports
from featmatch.model.errors import InputError

# The options on how studies are read, shared by every command that reads one.

if TYPE_CHECKING:
    from featmatch.readers import ReadOptions

Values = list[str] | None


def _option(flag: str, value: str, text: str) -> Any:
    return typer.Option(flag, metavar=f"[STUDY=]{value}", help=text, rich_help_panel="Reading")


IdColumn = Annotated[Values, _option("--id-column", "NAME", "The column of feature ids.")]
MzColumn = Annotated[Values, _option("--mz-column", "NAME", "The column of m/z values.")]
NeutralMassColumn = Annotated[
    Values, _option("--neutral-mass-column", "NAME", "The column of neutral masses.")
]
RtColumn = Annotated[Values, _option("--rt-column", "NAME", "The column of retention times.")]
NameColumn = Annotated[Values, _option("--name-column", "NAME", "The column of compound names.")]
SampleColumns = Annotated[
    Values,
    _option("--sample-columns", "PATTERN", "Sample columns: a name, 'QC*' or 'FIRST..LAST'."),
]
RtUnit = Annotated[Values, _option("--rt-unit", "UNIT", "The file's unit: minutes or seconds.")]
Orientation = Annotated[
    Values, _option("--orientation", "LAYOUT", "features-in-rows or features-in-columns.")
]
Sheet = Annotated[Values, _option("--sheet", "NAME", "The sheet of a workbook.")]
Layer = Annotated[Values, _option("--layer", "NAME", "The AnnData layer to use in place of X.")]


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


def read_options(
    studies: Sequence[str], *, sample_columns: Values = None, **single: Values
) -> dict[str, "ReadOptions"]:
    """Turn the options, passed under the names of the fields of ReadOptions, into one per study."""
    from featmatch.readers import ReadOptions

    keywords: dict[str, dict[str, Any]] = {
        study: {"sample_columns": tuple(patterns) or None}
        for study, patterns in values_by_study(sample_columns, studies).items()
    }
    for field, values in single.items():
        flag = "--" + field.replace("_", "-")
        for study, value in value_by_study(flag, values, studies).items():
            keywords[study][field] = value
    return {study: ReadOptions(**given) for study, given in keywords.items()}


# Reading the single study of `inspect`, `compare`, `associate` and `plan`.

if TYPE_CHECKING:
    from anndata import AnnData


def study_name(path: Path) -> str:
    """What `STUDY=` calls it in an option."""
    if path.is_dir() and path.suffix != ".zarr":
        return path.resolve().name
    return Path(path.name.removesuffix(".gz")).stem


def read_one_study(path: Path, parameters: Mapping[str, Any]) -> "AnnData":
    """Read it with the reading options that are among a command's parameters."""
    with lean_imports():
        from featmatch.readers import ReadOptions, read

    name = study_name(path)
    given = {field.name: parameters[field.name] for field in fields(ReadOptions)}
    return read(path, **asdict(read_options([name], **given)[name]))
