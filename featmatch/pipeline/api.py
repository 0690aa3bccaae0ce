"""`featmatch.match`: from the user's sources and options to a result."""

import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from threadpoolctl import threadpool_limits

from featmatch.export.merged import merged_files
from featmatch.merging.harmonising import checked_steps
from featmatch.model.errors import InputError
from featmatch.model.progress import Progress, silent
from featmatch.model.reading import ReadOptions
from featmatch.model.settings import (
    CORRECTIONS,
    Join,
    MatchSettings,
    MergeSettings,
    RunSettings,
    Scale,
    Zeros,
)
from featmatch.pipeline import stages
from featmatch.pipeline.options import (
    Input,
    Job,
    PerStudy,
    Words,
    annotations_by_study,
    as_list,
    by_study,
    mz_shifts,
    name_meant,
    preprocess_settings,
    read_options_by_study,
    require_study,
    spectra_by_study,
    study_names,
    words,
)
from featmatch.pipeline.workers import Workers
from featmatch.result import MatchResult
from featmatch.views.progress_display import shown_progress


def match(
    *studies: Any,
    names: Sequence[str] | None = None,
    reference: str | None = None,
    all_pairs: bool = False,
    min_confidence: float = MatchSettings.min_confidence,
    fdr: float = MatchSettings.fdr,
    mz_tolerance: str | None = None,
    mz_shift: PerStudy[float] | None = None,
    evidence: Words | None = None,
    ignore_names: bool = False,
    ignore_mz: bool = False,
    anchors: Any = None,
    decisions: Any = None,
    read_options: Mapping[str, Any] | ReadOptions | None = None,
    samples: Any = None,
    spectra: Any = None,
    scale: PerStudy[Scale] = "auto",
    zeros: PerStudy[Zeros] = "auto",
    remove_dilution: PerStudy[bool] = True,
    use_all_injections: PerStudy[bool] = False,
    adjust_for: PerStudy[Words | None] = None,
    annotations: Mapping[str, Any] | None = None,
    carry: Words = (),
    join: Join = "outer",
    min_studies: int | None = None,
    protect: str | None = None,
    correct: Words = CORRECTIONS,
    export: Words = (),
    jobs: int = 1,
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
    names
        The studies' names. By default their files' stems, and a, b, ... for tables in memory.
    reference
        Match each study with this one only, given by its name or its file.
    all_pairs
        Match every pair of studies, even among more than ten. The time grows with their square.
    min_confidence, fdr
        A pair is accepted if its confidence is at least the first and its q-value at most the
        second.
    mz_tolerance
        The half-width of the m/z window, such as "10ppm" or "0.01Da". By default it is learnt.
    mz_shift
        Da by which the second study's masses lie above the first's. With more studies, a dict of
        how far the named studies lie above the rest.
    evidence
        The kinds to use, named as in the `evidence_<kind>` columns: "mz", "rt", "correlation", ...
        By default, all that turn out to carry signal.
    ignore_names, ignore_mz
        Use no shared names as anchors; match without m/z.
    anchors, decisions
        Tables (paths or DataFrames) with the columns `id_a` and `id_b`, and with more than two
        studies `study_a` and `study_b`. Anchors are pairs that are probably right. Decisions have
        a column `decision`, "force" or "reject", and are obeyed. The decision "name", with only
        the first feature, gives that feature's annotation to its consensus feature.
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
        The merged table keeps every feature ("outer"), those in all studies ("inner"), or those
        in at least `min_studies`.
    protect
        A column of sample metadata whose effect the harmonised values keep.
    correct
        What harmonising corrects within each study: any of "dilution", "batch" and "drift", or
        "none".
    export
        Further formats for `MatchResult.write`, such as "harmonised", "parquet" or "mztab".
    jobs, scheduler, executor
        Run the pairs of studies in this many local processes, on the Dask cluster at this address,
        or on this executor. The result is the same.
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
    sources, names = _sources_and_names(studies, names)
    if reference is not None:
        reference = name_meant(reference, sources, names)
        require_study("--reference", reference, names)
        if all_pairs:
            raise InputError("Give only one of --reference and --all-pairs.")
    reading = read_options_by_study(read_options, names)
    preprocessing = preprocess_settings(
        names,
        scale=scale,
        zeros=zeros,
        remove_dilution=remove_dilution,
        use_all_injections=use_all_injections,
        adjust_for=adjust_for,
    )
    sheets: dict[str, Any] = by_study("--samples", samples, names)
    spectra_files = spectra_by_study(spectra, names)
    tables = annotations_by_study(annotations, names)
    inputs = tuple(
        Input(
            name=name,
            source=source,
            read_options=reading[name],
            preprocess_settings=preprocessing[name],
            sample_sheets=tuple(as_list(sheets.get(name))),
            annotations=tables.get(name),
            spectra=spectra_files.get(name, ()),
        )
        for name, source in zip(names, sources, strict=True)
    )
    settings = RunSettings(
        matching=MatchSettings(
            min_confidence=min_confidence,
            fdr=fdr,
            mz_tolerance=mz_tolerance,
            evidence=None if evidence is None else words(evidence),
            ignore_names=ignore_names,
            ignore_mz=ignore_mz,
        ),
        mz_shift=mz_shifts(mz_shift, names, reference),
        reference=reference,
        all_pairs=all_pairs,
        carry=words(carry),
        export=words(export),
        merging=MergeSettings(join, min_studies, protect, checked_steps(correct)),
    )
    merged_files(settings.export)  # refuses an unknown format
    job = Job(inputs=inputs, settings=settings, anchors=anchors, decisions=decisions)
    workers = Workers(jobs, scheduler, executor)
    # The matrices are small, so one thread is faster than several, and sums in one order.
    with _listener(progress) as listener, threadpool_limits(1):
        return stages.run(job, workers, listener)


def _sources_and_names(
    studies: Sequence[Any], names: Sequence[str] | None
) -> tuple[Sequence[Any], list[str]]:
    if len(studies) == 1 and isinstance(studies[0], Mapping):
        studies, names = list(studies[0].values()), names or list(studies[0])
    elif len(studies) == 1:
        studies = as_list(studies[0])
    return studies, study_names(studies, names)


def _listener(progress: Progress | bool | None) -> AbstractContextManager[Progress]:
    if callable(progress):
        return nullcontext(progress)
    is_shown = "ipykernel" in sys.modules if progress is None else progress
    return shown_progress() if is_shown else nullcontext(silent)
