"""`featmatch associate`: what predicts an outcome; `featmatch plan`: how many subjects it takes."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from featmatch.cli.options import read_one_study, with_reading_options
from featmatch.cli.terminal import lean_imports, say
from featmatch.export.output_folder import OutputFolder
from featmatch.model.errors import InputError
from featmatch.model.settings import Scale, Zeros
from featmatch.views.progress_display import shown_progress

YesNo = Literal["yes", "no"]


@with_reading_options
def associate(
    context: typer.Context,
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A merged or a single study.")],
    outcome: Annotated[
        str, typer.Option(metavar="COL", help="The column of each subject's class.")
    ],
    subject: Annotated[str, typer.Option(metavar="COL", help="The column of subject ids.")],
    time: Annotated[
        str,
        typer.Option(metavar="COL", help="The column of visit times: numbers, dates or labels."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    samples: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of these columns, by sample name.")
    ] = None,
    case: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLASS", help="The classes that are cases, as in CD,UC. Default: the rest."
        ),
    ] = None,
    control: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS", help="The classes that are controls. Default: the rest."),
    ] = None,
    covariate: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A column to adjust for, such as age. Can be repeated."),
    ] = None,
    shared_subjects: Annotated[
        bool | None,
        typer.Option(
            "--shared-subjects/--separate-subjects",
            help="Whether a subject id found in several studies is one person.",
        ),
    ] = None,
    bins: Annotated[
        int | None, typer.Option(help="Time points. Default: from the schedule of visits.")
    ] = None,
    rank: Annotated[int | None, typer.Option(help="Default: by cross-validation.")] = None,
    penalty: Annotated[float | None, typer.Option(help="Default: by cross-validation.")] = None,
    splits: Annotated[
        int | None,
        typer.Option(help="Deals into folds to average over. Default: 1 to 10, by size."),
    ] = None,
    permutations: Annotated[int, typer.Option(help="Repeats with shuffled outcomes.")] = 99,
    scale: Annotated[Scale, typer.Option(help="What the values are.")] = "auto",
    zeros: Annotated[Zeros, typer.Option(help="What a zero means.")] = "auto",
    remove_dilution: Annotated[YesNo, typer.Option(help="Correct each sample's dilution.")] = "yes",
    remove_batches: Annotated[
        YesNo, typer.Option(help="Correct for a batch column, if any.")
    ] = "yes",
    seed: Annotated[int, typer.Option(help="Decides the folds and permutations.")] = 0,
    force: Annotated[
        bool, typer.Option("--force", help="Replace this command's files in a folder in use.")
    ] = False,
) -> None:
    """Find what predicts an outcome, from repeated visits.

    Fits low-rank logistic regression to each subject's matrix of features by time points, and
    tests it on held-out subjects, beside a flattened baseline and permuted outcomes.
    """
    with lean_imports():
        from featmatch import association
        from featmatch.association.result import FILES

    inputs = [study, samples] if samples else [study]
    folder = OutputFolder(output, force=force, inputs=inputs, replaces=FILES)
    with shown_progress() as progress:
        result = association.associate(
            read_one_study(study, context.params),
            outcome=outcome,
            subject=subject,
            time=time,
            samples=samples,
            case=case,
            control=control,
            covariates=covariate or (),
            shared_subjects=shared_subjects,
            bins=bins,
            rank=rank,
            penalty=penalty,
            splits=splits,
            permutations=permutations,
            scale=scale,
            zeros=zeros,
            remove_dilution=remove_dilution == "yes",
            remove_batches=remove_batches == "yes",
            seed=seed,
            progress=progress,
        )
    with folder.staging() as staged:
        result.write_into(staged)
    say(result.summary())
    say(f"\nWrote {', '.join(FILES)} in {output}.")


# `featmatch plan`: are there enough samples?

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
