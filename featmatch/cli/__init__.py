"""The command line. Command modules import the numerical stack only when they run."""

import sys

from featmatch.errors import InputError


def main() -> None:
    from featmatch.cli.app import app

    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
