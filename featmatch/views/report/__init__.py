"""report.html, and the summary that a notebook shows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from anndata import AnnData

from featmatch.model.pair import PairSummary
from featmatch.model.records import Records
from featmatch.model.run import Outcome, StudyRecord
from featmatch.model.study import features_by_method
from featmatch.model.wording import short_labels
from featmatch.views.charts import Chart, NoChart
from featmatch.views.inputs import describe_study, file_name
from featmatch.views.match_charts import (
    MOST_POINTS,
    CurveCharts,
    confidence_chart,
    correlation_chart,
    overlap_chart,
    pca_chart,
)
from featmatch.views.pair_facts import main_pairs
from featmatch.views.rendering import render, render_page
from featmatch.views.report.findings import (
    doubts,
    guide_overviews,
    headline,
    matched_share,
    study_overviews,
    to_review,
)
from featmatch.views.report.methods import methods_paragraph
from featmatch.views.report.pairs import shown_study_pairs
from featmatch.views.report.review import review_data

# Together with the review data's own budget, these keep the page under 10 MB.
_MOST_PAIRS_LISTED, _MOST_PAIRS_PLOTTED, _POINTS_FOR_ALL_PAIRS = 300, 28, 15_000
_MOST_INPUT_LINES, _MOST_INPUT_ITEMS = 80, 40
_FEW_STUDIES = 12
"""Up to this many get a column each in the overview, and a bar each in a chart."""


def pooled_charts(records: Records, merged: AnnData) -> list[Chart | NoChart]:
    """All that the report needs of the merged table, which can then be freed."""
    return [pca_chart(records, merged, harmonised=harmonised) for harmonised in (False, True)]


def write_report(
    records: Records, pooled: Sequence[Chart | NoChart], outcome: Outcome, path: Path
) -> None:
    run, totals, review = records.run, headline(records), review_data(records)
    pairs = [pair.findings for pair in shown_study_pairs(records).values()]
    plotted = _weakest(pairs, _MOST_PAIRS_PLOTTED)
    points = min(MOST_POINTS, _POINTS_FOR_ALL_PAIRS // sum(len(pair.fits) for pair in plotted))
    overviews = study_overviews(records) if len(records.studies) > 2 else []
    are_few = len(records.studies) <= _FEW_STUDIES
    if len(records.studies) == 1:
        pooled = []
    elif are_few:
        pooled = [overlap_chart(records), *pooled]
    page = render_page(
        "report",
        packed=review.packed,
        run=run,
        studies=[study for study in run.studies if not study.is_guide],
        main_pairs=[pair.findings for pair in main_pairs(records).values()],
        n_pairs=len(pairs),
        outcome=outcome,
        are_few=are_few,
        labels=short_labels(records.all_studies),
        headline=totals,
        doubts=doubts(records, overviews),
        to_review=to_review(records, outcome, review),
        method_sizes={name: _method_sizes(study) for name, study in records.all_studies.items()},
        overviews=overviews,
        guides=guide_overviews(records),
        listed_pairs=_weakest(run.own_pairs, _MOST_PAIRS_LISTED),
        plotted_pairs=[(pair, _pair_charts(records, pair, points)) for pair in plotted],
        pooled_charts=pooled,
        review=review,
        inputs=[(study, _input_lines(records, study)) for study in run.studies],
        methods=methods_paragraph(records, totals, outcome),
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def notebook_summary(records: Records) -> str:
    return render("notebook.html", run=records.run, doubts=doubts(records))


def _method_sizes(study: AnnData) -> dict[str | None, int]:
    """The number of features of each LC method, and under None that of the whole study."""
    sizes = {name: len(features) for name, features in features_by_method(study.var).items()}
    return sizes | {None: study.n_vars}


def _input_lines(records: Records, study: StudyRecord) -> list[tuple[str, str]]:
    """How a study was read. Results of format 1 stored the folders of files, which stay out."""
    path = file_name(study.path or "")
    reading = replace(study.reading, path=path, companions=(), spectra_files=())
    data = records.all_studies[study.name]
    first, *rest = describe_study(data, reading, study.preprocessing, most=_MOST_INPUT_ITEMS)
    side_files = [file for file in records.run.side_files if file.study == study.name]
    lines = [
        first,
        ("SHA-256", study.sha256 or ""),
        *(("Read with", f"{file_name(f.path or 'a table')} ({f.role})") for f in side_files),
        ("Merged from", ", ".join(study.merged_from)),
        *rest[:_MOST_INPUT_LINES],
        *(("Note", note) for note in study.preprocessing.notes),
    ]
    return [(label, text) for label, text in lines if text]


def _pair_charts(records: Records, pair: PairSummary, points: int) -> list[Chart | NoChart]:
    a, b = pair.study_a, pair.study_b
    fits = range(len(pair.fits))
    curves = [chart for fit in fits for chart in CurveCharts(records, a, b, fit, points).all()]
    return [*curves, confidence_chart(records, a, b), correlation_chart(records, a, b, points)]


def _weakest(pairs: Sequence[PairSummary], most: int) -> list[PairSummary]:
    """The pairs in their order; of too many, those that matched least, the weakest first."""
    if len(pairs) <= most:
        return list(pairs)
    return sorted(pairs, key=matched_share)[:most]
