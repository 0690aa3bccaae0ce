"""`featmatch compare`, and `featmatch summarise` for a cohort that may not send its samples."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from featmatch.cli.options import read_one_study, with_reading_options
from featmatch.cli.terminal import lean_imports, say
from featmatch.export.output_folder import OutputFolder
from featmatch.model.errors import InputError
from featmatch.model.settings import Scale, Zeros
from featmatch.model.wording import counted
from featmatch.views.progress_display import shown_progress

if TYPE_CHECKING:
    import pandas as pd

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


# `featmatch summarise`: one CSV of aggregates, for a cohort that may not send its samples.


@with_reading_options
def summarise(
    context: typer.Context,
    study: Annotated[
        Path, typer.Argument(metavar="STUDY", help="A study, or the result of its batches.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The CSV file.")],
    correlations: Annotated[
        bool,
        typer.Option(
            "--correlations",
            help="Add a factor of the correlations. It helps with coarse masses, and makes it "
            "easier to test whether a known person took part.",
        ),
    ] = False,
    outcome: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Add each feature's effect of this column of metadata."),
    ] = None,
    case: Case = None,
    control: Control = None,
    subject: Subject = None,
    covariate: Covariate = None,
    samples: Samples = None,
    correct: Correct = None,
    scale: ScaleOption = "auto",
    zeros: ZerosOption = "auto",
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Describe a study without its samples, for match and compare.

    Writes each feature's m/z, RT, annotation and aggregates of at least 5 people. With --outcome it
    also writes the feature's effect, as compare would find it.
    """
    with lean_imports():
        from featmatch import summaries
        from featmatch.result import is_result

    summaries.require_writable(output, [study, *(samples or ())], force=force)
    with shown_progress() as progress:
        table = summaries.summarise(
            study if is_result(study) else read_one_study(study, context.params),
            output,
            correlations=correlations,
            outcome=outcome,
            case=case or None,
            control=control or None,
            subject=subject,
            covariates=covariate or (),
            samples=samples,
            correct=correct or None,
            scale=scale,
            zeros=zeros,
            force=force,
            progress=progress,
        )
    say(_description(table, knows_subjects=subject is not None))
    say(f"\nWrote {output}. Read it before you send it: a summary is not anonymous.")


def _description(table: "pd.DataFrame", *, knows_subjects: bool) -> str:
    from featmatch.model.study import FEWEST_PEOPLE, factor_columns

    lines = [f"{counted(len(table), 'feature')} of {table['n_people'].max():,.0f} people."]
    if not knows_subjects:
        lines.append(
            "If that counts pooled QCs or repeated samples, mark them with --samples and --subject."
        )
    if withheld := int(table["detection_rate"].isna().sum()):
        lines.append(
            f"Withheld: the aggregates of {counted(withheld, 'feature')} measured in fewer than "
            f"{FEWEST_PEOPLE} people."
        )
    if "effect" in table:
        outcome, cases, controls, terms = (
            table[f"effect_{name}"].dropna().max() if f"effect_{name}" in table else None
            for name in ("outcome", "cases", "controls", "adjusted_for")
        )
        lines.append(
            f"Effects of {outcome} for {counted(int(table['effect'].count()), 'feature')}"
            + (f": {cases} against {controls}" if isinstance(cases, str) else "")
            + (f", adjusted for {terms}." if isinstance(terms, str) else ".")
        )
    if rank := len(factor_columns(table)):
        lines.append(f"Correlations: {counted(rank, 'component')}.")
    return "\n".join(lines)
