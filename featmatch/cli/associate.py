"""`featmatch associate`: what predicts an outcome, from repeated visits."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from featmatch.cli.reading_options import read_one_study, with_reading_options
from featmatch.cli.terminal import lean_imports, say
from featmatch.export.output_folder import OutputFolder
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
