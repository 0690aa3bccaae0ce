"""What every command needs: quick imports, and printing that shows users' text as it is."""

import gc
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

# Printing that shows users' text as it is: no markup, and no control codes.

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", *, err: bool = False) -> None:
    """Print a line, on standard error if `err`."""
    typer.echo(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], text), err=err)


# Import the numerical stack without what a command never uses.

# anndata imports each of these if it is installed, only to recognise their arrays.
_OPTIONAL_FOR_ANNDATA = ("dask", "xarray", "awkward")


@contextmanager
def lean_imports() -> Iterator[None]:
    """For the imports at the start of a command. Afterwards everything can be imported as usual."""
    if "anndata" in sys.modules:
        yield
        return
    hidden = [name for name in _OPTIONAL_FOR_ANNDATA if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None means absent
    gc.disable()  # modules make many objects and no garbage
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]
