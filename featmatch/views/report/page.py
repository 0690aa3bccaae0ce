"""Assemble report.html, and its short form for notebooks."""

import base64
import hashlib
import re
import shlex
from collections.abc import Sequence
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from pathlib import Path

from anndata import AnnData
from markupsafe import Markup

from featmatch.model.records import Records
from featmatch.model.run import Outcome, PairSummary
from featmatch.model.wording import short_labels
from featmatch.views.charts.chart import Chart, NoChart
from featmatch.views.charts.matching import (
    MOST_POINTS,
    CurveCharts,
    confidence_chart,
    correlation_chart,
    overlap_chart,
)
from featmatch.views.charts.pca import pca_chart
from featmatch.views.rendering import render
from featmatch.views.report.findings import (
    doubts,
    flagged_in_files,
    headline,
    matched_share,
    study_overviews,
)
from featmatch.views.report.inputs import coverage, describe_input
from featmatch.views.report.methods import methods_paragraph
from featmatch.views.report.review import review_data

# Join the page's script modules into one inline script, since the page can load no file.

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:const|function) (\w+))", re.MULTILINE)


@cache
def page_script() -> str:
    """Each module keeps its own scope, and runs after those that it imports.

    The modules use only `import { a, b } from "./name.js";`, `export const` and `export function`.
    """
    paths = sorted((files("featmatch.views.report") / "scripts").iterdir(), key=str)
    sources = {
        path.name.removesuffix(".js"): path.read_text(encoding="utf-8")
        for path in paths
        if path.name.endswith(".js")
    }
    imports = {name: [used for _, used in _IMPORT.findall(text)] for name, text in sources.items()}
    parts = ["const modules = {};"]
    for name in TopologicalSorter(imports).static_order():
        body = _EXPORT.sub("", _IMPORT.sub(r"const \1 = modules.\2;", sources[name]))
        exported = ", ".join(_EXPORT.findall(sources[name]))
        parts.append(
            f"modules.{name} = await (async () => {{\n{body}return {{ {exported} }};\n}})();"
        )
    return "\n\n".join(parts)


# Assemble report.html, and its short form for notebooks.

_TEMPLATES = "featmatch.views.report"
_DECISIONS_FILE = "decisions.csv"
# Together with the review data's own budget, these keep the page under 10 MB.
_MOST_PAIRS_LISTED, _MOST_PAIRS_PLOTTED, _POINTS_FOR_ALL_PAIRS = 300, 28, 15_000
_FEW_STUDIES = 12
"""Up to this many get a column each in the overview, and a bar each in a chart."""


def pooled_charts(records: Records, merged: AnnData) -> list[Chart | NoChart]:
    """All that the report needs of the merged table, which can then be freed."""
    return [pca_chart(records, merged, harmonised=harmonised) for harmonised in (False, True)]


def write_report(
    records: Records, pooled: Sequence[Chart | NoChart], outcome: Outcome, path: Path
) -> None:
    run, totals, script = records.run, headline(records), page_script()
    plotted = _weakest(run.pairs, _MOST_PAIRS_PLOTTED)
    n_fits = sum(len(pair.fits) for pair in plotted)
    points = min(MOST_POINTS, _POINTS_FOR_ALL_PAIRS // n_fits)
    overviews = study_overviews(records) if len(run.studies) > 2 else []
    are_few = len(run.studies) <= _FEW_STUDIES
    rerun = run.command and [*run.command.words, "--force", "--decisions", _DECISIONS_FILE]
    page = render(
        "report.html",
        package=_TEMPLATES,
        run=run,
        outcome=outcome,
        are_few=are_few,
        labels=short_labels(records.studies),
        headline=totals,
        doubts=doubts(records, overviews),
        flagged=flagged_in_files(outcome),
        coverages={name: coverage(study.var) for name, study in records.studies.items()},
        overviews=overviews,
        listed_pairs=_weakest(run.pairs, _MOST_PAIRS_LISTED),
        plotted_pairs=[(pair, _pair_charts(records, pair, points)) for pair in plotted],
        pooled_charts=[
            *([overlap_chart(records)] if are_few else []),
            *pooled,
        ],
        review=review_data(records),
        decisions_file=_DECISIONS_FILE,
        command=rerun and shlex.join(rerun),
        inputs={name: describe_input(records, name) for name in records.studies},
        methods=methods_paragraph(records, totals, outcome),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def notebook_summary(records: Records) -> str:
    return render("notebook.html", package=_TEMPLATES, run=records.run, doubts=doubts(records))


def _pair_charts(records: Records, pair: PairSummary, points: int) -> list[Chart | NoChart]:
    a, b = pair.study_a, pair.study_b
    fits = range(len(pair.fits))
    curves = [chart for fit in fits for chart in CurveCharts(records, a, b, fit, points).all()]
    return [*curves, confidence_chart(records, a, b), correlation_chart(records, a, b, points)]


def _weakest(pairs: Sequence[PairSummary], most: int) -> list[PairSummary]:
    """The pairs in their order; of too many, those that matched least, the weakest first."""
    if len(pairs) <= most:
        return list(pairs)
    return sorted(pairs, key=lambda pair: matched_share(pair))[:most]
