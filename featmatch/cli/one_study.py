"""Reading the single study of `inspect`, `associate` and `plan`."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featmatch.cli.reading_options import read_options

if TYPE_CHECKING:
    from anndata import AnnData


def read_one_study(path: Path, parameters: Mapping[str, Any]) -> "AnnData":
    """Read it with the reading options that are among a command's parameters."""
    from featmatch.readers import ReadOptions, read

    name = Path(path.name.removesuffix(".gz")).stem
    given = {field.name: parameters[field.name] for field in fields(ReadOptions)}
    return read(path, **asdict(read_options([name], **given)[name]))
