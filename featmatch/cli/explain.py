"""`featmatch explain`."""

from pathlib import Path
from typing import Annotated

import typer

from featmatch.cli.terminal import say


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
