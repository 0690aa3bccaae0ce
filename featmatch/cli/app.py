"""The `featmatch` program and its commands."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from featmatch import __version__
from featmatch.cli.associate import associate, plan
from featmatch.cli.compare import compare, summarise
from featmatch.cli.inspect import explain, inspect
from featmatch.cli.match import match
from featmatch.cli.simulate import simulate

_SPECIALISED = ("associate", "plan")


class _Commands(TyperGroup):
    """Lists the specialised commands apart from the main ones."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, is_specialised in (("Commands", False), ("Specialised analyses", True)):
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (name, command.get_short_help_str(formatter.width))
                        for name, command in self.commands.items()
                        if (name in _SPECIALISED) == is_specialised
                    ]
                )


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"featmatch {__version__}")
        raise typer.Exit


@app.callback()
def featmatch(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Match features between untargeted LC-MS studies, with a confidence for every match."""


app.command()(match)
app.command()(compare)
app.command()(summarise)
app.command()(inspect)
app.command()(explain)
app.command()(simulate)
app.command()(associate)
app.command()(plan)
