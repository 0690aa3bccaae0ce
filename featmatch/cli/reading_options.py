"""The options on how studies are read, shared by every command that reads one.

Each takes `VALUE` for all studies or `STUDY=VALUE` for one, and can be repeated.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from featmatch.cli.terminal import lean_imports
from featmatch.model.errors import InputError
from featmatch.model.reading import ReadOptions

if TYPE_CHECKING:
    from anndata import AnnData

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
