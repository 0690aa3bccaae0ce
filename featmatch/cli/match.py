"""`featmatch match`."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import typer

from featmatch.cli import options
from featmatch.cli.options import with_reading_options
from featmatch.cli.terminal import lean_imports
from featmatch.model.progress import silent
from featmatch.model.settings import Command
from featmatch.views.progress_display import shown_progress


@with_reading_options
def match(
    context: typer.Context,
    studies: options.Studies,
    output: options.Output,
    force: options.Force = False,
    no_report: options.NoReport = False,
    quiet: options.Quiet = False,
    guide: options.Guides = None,
    study_name: options.Names = None,
    min_confidence: options.MinConfidence = None,
    fdr: options.Fdr = None,
    mz_tolerance: options.Tolerance = None,
    mz_shift: options.Shift = None,
    polarity: options.Polarity = None,
    evidence: options.Evidence = None,
    ignore_names: options.IgnoreNames = False,
    ignore_mz: options.IgnoreMz = False,
    anchors: options.Anchors = None,
    decisions: options.Decisions = None,
    reference: options.Reference = None,
    all_pairs: options.AllPairs = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    annotations: options.Annotations = None,
    carry: options.Carry = None,
    join: options.Join = None,
    min_studies: options.MinStudies = None,
    protect: options.Protect = None,
    correct: options.Correct = None,
    export: options.Export = None,
    samples: options.Samples = None,
    spectra: options.Spectra = None,
    scale: options.Scale = None,
    zeros: options.Zeros = None,
    remove_dilution: options.RemoveDilution = None,
    use_all_injections: options.UseAllInjections = None,
    adjust_for: options.AdjustFor = None,
) -> None:
    """Match two or more studies, transfer names, and merge.

    Only -o is needed. An option shown with [STUDY=] applies to all studies, or to the one named,
    and can be repeated. A study is named after its file's stem, or its folder.

    If the first STUDY is a result folder, the run goes on from it: with its studies, ids,
    decisions and settings, and with any further studies, guides or decisions that are given.
    """
    # The run gives BLAS one thread. Any others that it starts on import would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with lean_imports():
        from featmatch.cli.match_summary import print_summary
        from featmatch.export.merged import result_folder
        from featmatch.pipeline import api
        from featmatch.pipeline.sources import name_sources
        from featmatch.result import write_result

    sources = name_sources(studies, guide, study_name or None)
    names, all_names = sources.addressed, sources.names
    options.refuse_for_earlier(context, [name for name in all_names if name not in names])
    sheets = options.values_by_study(samples, names)
    tables = options.owned("--annotations", "FILE", annotations, all_names)
    exports = options.comma_separated(export)
    keywords: dict[str, Any] = {
        "guides": guide,
        "names": study_name or None,
        "reference": reference,
        "all_pairs": all_pairs,
        "min_confidence": min_confidence,
        "fdr": fdr,
        "mz_tolerance": mz_tolerance,
        "mz_shift": options.shifts(mz_shift, all_names),
        "polarity": options.value_by_study("--polarity", polarity, all_names),
        "evidence": options.comma_separated(evidence) if evidence else None,
        "ignore_names": ignore_names,
        "ignore_mz": ignore_mz,
        "anchors": anchors,
        "decisions": decisions,
        "samples": sheets,
        "spectra": options.values_by_study(spectra, names),
        "scale": options.value_by_study("--scale", scale, names),
        "zeros": options.value_by_study("--zeros", zeros, names),
        "remove_dilution": options.switches("--remove-dilution", remove_dilution, names),
        "use_all_injections": options.switches("--use-all-injections", use_all_injections, names),
        "adjust_for": options.covariates(adjust_for, names),
        "annotations": tables,
        "carry": carry or (),
        "join": join,
        "min_studies": min_studies,
        "protect": protect,
        "correct": options.comma_separated(correct) or None,
        "export": exports,
        "jobs": jobs,
        "scheduler": scheduler,
        "read_options": options.read_options(names, context.params),
    }
    side_files = [anchors, decisions, *tables.values(), *(f for fs in sheets.values() for f in fs)]
    inputs = [*sources.new.values(), *filter(None, side_files)]
    # A folder that cannot be used is refused before the work, not after it.
    result_folder(
        output, force=force, inputs=inputs, studies=all_names, exports=exports, report=not no_report
    )
    with nullcontext(silent) if quiet else shown_progress() as progress:
        result = api.match(*studies, **keywords, progress=progress)
        progress("Grouping the features", 0, None)
        run = replace(result.records.run, command=rerun_command(context))
        record = write_result(
            replace(result.records, run=run),
            output,
            force=force,
            exports=run.settings.export,
            report=not no_report,
            progress=progress,
        )
    print_summary(record, output, quiet=quiet)


# The command line that repeats a run. People publish run.json, so it holds no absolute path and no
# user name.

_NOT_REPEATED = ("force", "quiet", "scheduler")
"""These change no result, and a cluster's address is private."""


class _FileWord(NamedTuple):
    """An argument or option value that is a path, after `STUDY=` if it has that."""

    owner: str
    path: Path


def rerun_command(context: typer.Context) -> Command:
    """The arguments and options that were given to the running command."""
    given = list(_given_words(context))
    paths = {word.path for word in given if isinstance(word, _FileWord)}
    words, without_folder = ["featmatch", str(context.info_name)], []
    for word in given:
        if isinstance(word, str):
            words.append(word)
            continue
        shown = _public_path(word.path)
        if shown is None:
            # Files of one name keep the folder that tells them apart, as their studies' names do.
            has_namesake = sum(path.name == word.path.name for path in paths) > 1
            shown = _as_shown(Path(*word.path.parts[-2:])) if has_namesake else None
            without_folder.append(shown := shown or word.path.name)
        words.append(word.owner + shown)
    return Command(tuple(words), tuple(dict.fromkeys(without_folder)))


def _given_words(context: typer.Context) -> Iterator[str | _FileWord]:
    for parameter in context.command.params:
        name, is_option = str(parameter.name), parameter.param_type_name == "option"
        given = context.params.get(name)
        if name in _NOT_REPEATED or given in (None, (), [], parameter.default):
            continue
        metavar = parameter.metavar or ""
        # A study can be given by its file. A mere name passes through as a path unchanged.
        is_path = metavar.endswith(("FILE", "DIR")) or metavar == "STUDY" or not is_option
        for value in given if isinstance(given, list | tuple) else [given]:
            if is_option:
                yield parameter.opts[0]
            if is_path:
                owner, path = _split_owner(str(value)) if "=" in metavar else ("", str(value))
                yield _FileWord(owner, Path(path))
            elif not isinstance(value, bool):
                yield str(value)


def _split_owner(value: str) -> tuple[str, str]:
    """`STUDY=` and the path after it. The first is empty where the value is a path as a whole."""
    owner, sign, path = value.partition("=")
    return (owner + sign, path) if sign and not Path(value).expanduser().exists() else ("", value)


def _public_path(path: Path) -> str | None:
    """The path as typed, from the working folder or from `~`; None if no such form is safe."""
    home, whole = Path.home(), Path(os.path.normpath(path.expanduser().absolute()))
    forms = [path]
    for start, sign in ((Path.cwd(), ""), (home, "~")):
        if whole.is_relative_to(start) and start.name:
            forms.append(sign / whole.relative_to(start))
    return next(filter(None, map(_as_shown, forms)), None)


def _as_shown(path: Path) -> str | None:
    """The text of a path, unless it is absolute or a folder in it is named after the user."""
    user = Path.home().name
    if path.anchor or {user, f"~{user}"} & set(path.parts[:-1]):
        return None
    text = path.as_posix()
    return f"./{text}" if text.startswith("-") else text
