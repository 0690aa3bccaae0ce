"""`featmatch simulate`: synthetic studies with their true matches."""

from pathlib import Path
from typing import Annotated

import typer

from featmatch.cli.terminal import lean_imports, say
from featmatch.views.progress_display import shown_progress


def simulate(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    n_studies: Annotated[
        int, typer.Option(help="Up to 1,000, named a to z, then s27, s28, ...")
    ] = 2,
    n_features: Annotated[int, typer.Option(help="In each study.")] = 500,
    n_samples: Annotated[int, typer.Option(help="In each study, besides QCs and blanks.")] = 60,
    overlap: Annotated[
        float, typer.Option(help="The share of a study's features that another also has.")
    ] = 0.7,
    case_rate: Annotated[
        list[float] | None,
        typer.Option(help="Add an outcome with this share of cases. Give one, or one per study."),
    ] = None,
    n_visits: Annotated[int, typer.Option(help="Samples per subject.")] = 1,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help="csv (the default), mztab or h5ad. Can be repeated."),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same studies.")] = 0,
    force: Annotated[
        bool, typer.Option("--force", help="Use a folder that holds files; replace a simulation.")
    ] = False,
) -> None:
    """Make synthetic studies with their true matches.

    They have correlated compounds, isomers, adducts, drifting retention times, missing values and
    a few names. featmatch.simulate in Python can adjust each of these.
    """
    with lean_imports():
        from featmatch import simulation
        from featmatch.simulation.files import file_names, prepare_folder, write_simulation

    design = simulation.Design(
        n_studies=n_studies,
        n_features=n_features,
        n_samples=n_samples,
        overlap=overlap,
        case_rate=case_rate[0] if case_rate and len(case_rate) == 1 else case_rate or None,
        n_visits=n_visits,
        seed=seed,
    )
    kinds = list(dict.fromkeys(kind.lower() for kind in formats or ["csv"]))
    names = file_names(design, kinds)
    folder = prepare_folder(output, names, force=force)
    with shown_progress() as progress, folder.staging() as staged:
        progress("Simulating", 0, None)
        made = simulation.simulate(**vars(design))
        progress("Writing", 0, None)
        write_simulation(made, staged, kinds)
    shared = f"; a and b share {len(made.pairs()):,}" if n_studies > 1 else ""
    say(f"Synthetic studies of {n_samples:,} samples and {n_features:,} features{shared}.")
    say(f"Wrote {', '.join(names)} in {output}.")
