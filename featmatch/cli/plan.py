"""`featmatch plan`: are there enough samples?"""

from pathlib import Path
from typing import Annotated, Any

import typer

from featmatch.cli.reading_options import read_one_study, with_reading_options
from featmatch.cli.terminal import lean_imports, say
from featmatch.export.output_folder import OutputFolder
from featmatch.model.errors import InputError
from featmatch.model.settings import Scale, Zeros
from featmatch.views.progress_display import shown_progress

_WITHOUT_PILOT = {"n_features", "n_samples", "n_time_points", "rank", "radius"}


def _with_pilot(text: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, metavar=metavar, help=f"With a pilot: {text}")


def _without(text: str) -> Any:
    return typer.Option(help=f"Without a pilot: {text}")


@with_reading_options
def plan(
    context: typer.Context,
    pilot: Annotated[Path | None, typer.Argument(metavar="[PILOT]", help="A pilot study.")] = None,
    output: Annotated[
        Path | None, _with_pilot("where to write.", "--output", "-o", metavar="DIR")
    ] = None,
    samples: Annotated[Path | None, _with_pilot("sample metadata.", metavar="FILE")] = None,
    subject: Annotated[
        str | None, _with_pilot("the column of subject ids, for repeated visits.", metavar="COL")
    ] = None,
    size: Annotated[list[int] | None, _with_pilot("samples in each half. Can be repeated.")] = None,
    repeats: Annotated[int, _with_pilot("random splits at each size.")] = 3,
    overlap: Annotated[float, _with_pilot("the share of features that the halves share.")] = 1.0,
    blind_features: Annotated[int, _with_pilot("the most features to match without m/z.")] = 500,
    scale: Annotated[Scale, _with_pilot("what its values are.")] = "auto",
    zeros: Annotated[Zeros, _with_pilot("what a zero means.")] = "auto",
    seed: Annotated[int, _with_pilot("decides the splits.")] = 0,
    force: Annotated[bool, _with_pilot("replace an earlier plan's files.", "--force")] = False,
    n_features: Annotated[int | None, _without("features in each study.")] = None,
    n_samples: Annotated[
        list[int] | None, _without("people in each study. Give it twice if the two differ.")
    ] = None,
    n_time_points: Annotated[int, _without("visits per person, for the outcome model.")] = 5,
    rank: Annotated[int | None, _without("the rank of the outcome model. Default: 2.")] = None,
    radius: Annotated[float, _without("the greatest norm of its coefficients.")] = 3.0,
) -> None:
    """Say whether there are enough samples.

    Given a pilot study, splits it at several sample sizes, matches the halves, and plots how many
    true pairs are recovered with and without m/z: a best case. Given only --n-features and
    --n-samples, prints the theoretical rates.
    """
    with lean_imports():
        from featmatch import planning

    given = {
        option.name
        for option in context.command.params
        if context.params[str(option.name)] not in (option.default, (), [])
    }
    if pilot is None:
        if n_features is None or not n_samples or len(n_samples) > 2 or given - _WITHOUT_PILOT:
            raise InputError(
                "Give a pilot study and -o DIR; or, to print the rates, only --n-features and "
                "--n-samples (once, or once for each of two studies)."
            )
        people = (n_samples[0], n_samples[-1])
        say(
            planning.describe_rates(
                n_features, people, n_time_points=n_time_points, rank=rank, radius=radius
            )
        )
        return
    if output is None or given & _WITHOUT_PILOT:
        raise InputError(
            "With a pilot study, give -o DIR for the plot, and choose sample sizes with --size. "
            "--n-features, --n-samples, --n-time-points, --rank and --radius are for planning "
            "without one."
        )
    inputs = [pilot, samples] if samples else [pilot]
    folder = OutputFolder(output, force=force, inputs=inputs, replaces=planning.FILES)
    with shown_progress() as progress:
        result = planning.plan(
            read_one_study(pilot, context.params),
            samples=samples,
            subject=subject,
            sizes=size,
            repeats=repeats,
            overlap=overlap,
            blind_features=blind_features,
            scale=scale,
            zeros=zeros,
            seed=seed,
            progress=progress,
        )
    with folder.staging() as staged:
        result.write_into(staged)
    say(result.summary())
    say(f"\nWrote {', '.join(planning.FILES)} in {output}.")
