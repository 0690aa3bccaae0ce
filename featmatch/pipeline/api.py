"""`featmatch.match`: from the user's sources and options to a result."""

import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from featmatch.export.merged import merged_files
from featmatch.merging.harmonising import checked_steps
from featmatch.model.errors import InputError
from featmatch.model.progress import Progress, silent
from featmatch.model.reading import ReadOptions
from featmatch.model.settings import Join, RunSettings, Scale, Zeros
from featmatch.pipeline import stages
from featmatch.pipeline.options import (
    Job,
    PerStudy,
    Words,
    build_inputs,
    mz_shifts,
    require_study,
    updated,
    words,
)
from featmatch.pipeline.sources import name_meant, name_sources
from featmatch.pipeline.workers import Workers
from featmatch.result import MatchResult
from featmatch.views.progress_display import shown_progress


def match(
    *studies: Any,
    guides: Any = None,
    names: Sequence[str] | None = None,
    reference: str | None = None,
    all_pairs: bool = False,
    min_confidence: float | None = None,
    fdr: float | None = None,
    mz_tolerance: str | None = None,
    mz_shift: PerStudy[float] | None = None,
    polarity: PerStudy[str] | None = None,
    evidence: Words | None = None,
    ignore_names: bool = False,
    ignore_mz: bool = False,
    anchors: Any = None,
    decisions: Any = None,
    read_options: Mapping[str, Any] | ReadOptions | None = None,
    samples: Any = None,
    spectra: Any = None,
    scale: PerStudy[Scale] | None = None,
    zeros: PerStudy[Zeros] | None = None,
    remove_dilution: PerStudy[bool] | None = None,
    use_all_injections: PerStudy[bool] | None = None,
    adjust_for: PerStudy[Words | None] = None,
    annotations: Mapping[str, Any] | None = None,
    carry: Words = (),
    join: Join | None = None,
    min_studies: int | None = None,
    protect: str | None = None,
    correct: Words | None = None,
    export: Words = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    progress: Progress | bool | None = None,
) -> MatchResult:
    """Find which features of two or more LC-MS studies are the same compound.

    Parameters
    ----------
    *studies
        Paths, DataFrames or AnnData objects; or one list of them, or one dict of them by name.
        A study of several LC methods is a folder of tables, a dict of tables by method, or a table
        with a column `method`. None is modified.

        The first may be a `MatchResult` or its folder. The run then goes on from it, with its
        studies, ids, decisions and settings; an option that is given replaces the earlier one.
    guides
        Further studies, in a list or a dict by name, that serve as evidence and as a source of
        names. Their samples and features stay out of the merged table.
    names
        The studies' names. By default their files' stems, and a, b, ... for tables in memory.
    reference
        Match each study with this one only, given by its name or its file.
    all_pairs
        Match every pair of studies, even among more than ten. The time grows with their square.
    min_confidence, fdr
        A pair is accepted if its confidence is at least the first (0.8 by default) and its q-value
        at most the second (0.05).
    mz_tolerance
        The half-width of the m/z window, such as "10ppm" or "0.01Da". By default it is learnt.
    mz_shift
        Da by which the second study's masses lie above the first's. With more studies, a dict of
        how far the named studies lie above the rest.
    polarity
        "positive" or "negative": the ion mode of the features whose table does not state it. One
        value, or a dict by study.
    evidence
        The kinds to use, named as in the `evidence_<kind>` columns: "mz", "rt", "correlation", ...
        By default, all that turn out to carry signal.
    ignore_names, ignore_mz
        Use no shared names as anchors; match without m/z.
    anchors, decisions
        Tables (paths or DataFrames) with the columns `id_a` and `id_b`, and with more than two
        studies `study_a` and `study_b`. Anchors are pairs that are probably right. Decisions have
        a column `decision`, "force" or "reject", and are obeyed. The decision "name", with only
        the first feature, gives that feature's annotation to its consensus feature, and
        "withdraw" takes back a decision of the result that the run goes on from.
    read_options
        Keywords of `featmatch.read` for all studies, or a dict of them by study.
    samples
        A table of sample metadata, a list of such tables, or a dict of them by study.
    spectra
        An MGF or MSP file of MS/MS spectra, a list of them, or a dict of them by study. One that
        lies beside a table and has its stem is read without this.
    scale, zeros, remove_dilution, use_all_injections, adjust_for
        As for `featmatch.preprocess`: one value, or a dict of values by study.
    annotations
        A table of annotations for each study that has one, by study.
    carry
        Further feature columns that travel with a name.
    join, min_studies
        The merged table keeps every feature ("outer", the default), those in all studies ("inner"),
        or those in at least `min_studies`.
    protect
        A column of sample metadata whose effect the harmonised values keep.
    correct
        What harmonising corrects within each study: any of "dilution", "batch" and "drift" (by
        default all), or "none".
    export
        Further formats for `MatchResult.write`, such as "harmonised", "parquet" or "mztab".
    jobs, scheduler, executor
        Run the pairs of studies in this many local processes, on the Dask cluster at this address,
        or on this executor. By default a long run uses the machine's cores. The result is the same.
    progress
        Whether to show progress (by default only in a notebook), or a function to call with a
        stage, the steps done and the total.

    Examples
    --------
    >>> import featmatch
    >>> result = featmatch.match(featmatch.simulate(n_features=200).studies)
    >>> list(result.matches.columns[:5])
    ['study_a', 'id_a', 'study_b', 'id_b', 'confidence']
    >>> result.merge().n_obs
    132
    """
    sources = name_sources(studies, guides, names)
    base = sources.earlier.run.settings if sources.earlier else RunSettings()
    if reference is not None:
        reference = name_meant(reference, sources.new)
        require_study("--reference", reference, sources.names)
        if all_pairs:
            raise InputError("Give only one of --reference and --all-pairs.")
    if reference is not None or all_pairs:
        base = replace(base, reference=reference, all_pairs=all_pairs)
    merging = updated(
        base.merging, protect=protect, correct=None if correct is None else checked_steps(correct)
    )
    if join is not None or min_studies is not None:
        merging = replace(merging, join=join or "outer", min_studies=min_studies)
    settings = replace(
        base,
        matching=updated(
            base.matching,
            min_confidence=min_confidence,
            fdr=fdr,
            mz_tolerance=mz_tolerance,
            evidence=None if evidence is None else words(evidence),
            ignore_names=ignore_names or None,
            ignore_mz=ignore_mz or None,
        ),
        mz_shift=base.mz_shift | mz_shifts(mz_shift, sources.names, base.reference),
        carry=words([*base.carry, *words(carry)]),
        export=words(export) or base.export,
        merging=merging,
    )
    merged_files(settings.export)  # refuses an unknown format
    inputs = build_inputs(
        sources,
        read_options=read_options,
        samples=samples,
        spectra=spectra,
        annotations=annotations,
        polarity=polarity,
        preprocessing={
            "scale": scale,
            "zeros": zeros,
            "remove_dilution": remove_dilution,
            "use_all_injections": use_all_injections,
            "adjust_for": adjust_for,
        },
    )
    job = Job(
        inputs=inputs,
        settings=settings,
        anchors=anchors,
        decisions=decisions,
        earlier=sources.earlier,
    )
    workers = Workers(jobs, scheduler, executor)
    # The matrices are small, so one thread is faster than several, and sums in one order.
    with _listener(progress) as listener, threadpool_limits(1):
        return stages.run(job, workers, listener)


def _listener(progress: Progress | bool | None) -> AbstractContextManager[Progress]:
    if callable(progress):
        return nullcontext(progress)
    is_shown = "ipykernel" in sys.modules if progress is None else progress
    return shown_progress() if is_shown else nullcontext(silent)
