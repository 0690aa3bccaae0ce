"""`featmatch summarise`: one CSV of aggregates, for a cohort that may not send its samples."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from featmatch.cli import compare as shared
from featmatch.cli.reading_options import read_one_study, with_reading_options
from featmatch.cli.terminal import lean_imports, say
from featmatch.model.wording import counted
from featmatch.views.progress_display import shown_progress

if TYPE_CHECKING:
    import pandas as pd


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
    case: shared.Case = None,
    control: shared.Control = None,
    subject: shared.Subject = None,
    covariate: shared.Covariate = None,
    samples: shared.Samples = None,
    correct: shared.Correct = None,
    scale: shared.ScaleOption = "auto",
    zeros: shared.ZerosOption = "auto",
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
    from featmatch.model.summary import FEWEST_PEOPLE, factor_columns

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
