"""Printing that shows users' text as it is: no markup, and no control codes."""

import re

import typer

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", *, err: bool = False) -> None:
    """Print a line, on standard error if `err`."""
    typer.echo(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], text), err=err)
