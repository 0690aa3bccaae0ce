"""`featmatch compare`: which features differ with an outcome, and whether that replicates."""

from pathlib import Path
from typing import Annotated

import typer

from featmatch.cli.reading_options import read_one_study, with_reading_options
from featmatch.cli.terminal import lean_imports, say
from featmatch.export.output_folder import OutputFolder
from featmatch.model.errors import InputError
from featmatch.model.settings import Scale, Zeros
from featmatch.views.progress_display import shown_progress

# `summarise` takes these options too.
Case = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS,...", help="The classes that are cases. Default: the rest."),
]
Control = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS,...", help="The classes that are controls. Default: the rest."),
]
Subject = Annotated[
    str | None,
    typer.Option(metavar="COL", help="The column of subject ids, for repeated visits; or none."),
]
Covariate = Annotated[
    list[str] | None,
    typer.Option(metavar="COL,...", help="Columns to adjust for. Can be repeated."),
]
Samples = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Sample metadata, by study and sample. Can be repeated."),
]
Correct = Annotated[
    list[str] | None,
    typer.Option(
        metavar="STEP,...", help="Of dilution, batch and drift; or none. Default: as in match."
    ),
]
ScaleOption = Annotated[Scale, typer.Option(help="What the values are.")]
ZerosOption = Annotated[Zeros, typer.Option(help="What a zero means.")]


@with_reading_options
def compare(
    context: typer.Context,
    study: Annotated[
        Path,
        typer.Argument(metavar="STUDY", help="A result folder, or a merged or single study."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    outcome: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="The column of sample metadata: groups, or numbers. Default: combine the effects "
            "that the studies brought.",
        ),
    ] = None,
    case: Case = None,
    control: Control = None,
    subject: Subject = None,
    covariate: Covariate = None,
    samples: Samples = None,
    fdr: Annotated[float, typer.Option(help="The false discovery rate of the hits.")] = 0.05,
    correct: Correct = None,
    scale: ScaleOption = "auto",
    zeros: ZerosOption = "auto",
    direction: Annotated[
        list[str] | None,
        typer.Option(
            metavar="STUDY=same|reversed",
            help="Which way round a study's own effects are, if its table does not show it.",
        ),
    ] = None,
    selected: Annotated[
        list[str] | None,
        typer.Option(
            metavar="STUDY",
            help="A study that lists only significant features; or none. Default: by its p-values.",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace this command's files in a folder in use.")
    ] = False,
) -> None:
    """Test an outcome in each study, and see what replicates.

    Corrects each study's values, counts non-detects as low, fits each feature with covariates and
    repeated visits, and combines the studies. Summaries and papers' lists join with their effects.
    """
    with lean_imports():
        from featmatch import comparison
        from featmatch.comparison.result import FILES
        from featmatch.result import is_result

    folder = OutputFolder(output, force=force, inputs=[study, *(samples or ())], replaces=FILES)
    with shown_progress() as progress:
        result = comparison.compare(
            study if is_result(study) else read_one_study(study, context.params),
            outcome=outcome,
            case=case or None,
            control=control or None,
            subject=subject,
            covariates=covariate or (),
            samples=samples,
            fdr=fdr,
            correct=correct or None,
            scale=scale,
            zeros=zeros,
            direction=_directions(direction or []),
            selected=selected or None,
            progress=progress,
        )
    with folder.staging() as staged:
        written = result.write_into(staged)
    say(result.summary())
    say(f"\nWrote {', '.join(written)} in {output}.")


def _directions(given: list[str]) -> dict[str, str]:
    for text in given:
        if "=" not in text:
            raise InputError(f"--direction takes STUDY=same or STUDY=reversed; got {text!r}.")
    return {study: word for study, _, word in (text.rpartition("=") for text in given)}
