"""The plots of the report and of the comparison page, drawn with matplotlib.

Each function draws on `ax`, or on a new figure, and returns the Axes. `a` and `b` name a pair of
studies, and can be left out where only one pair was matched. The study given first to
`featmatch.match` is on the x axis. Where a run has nothing to plot, the Axes says why.
Each LC method has its own curves: `method` chooses one, by default that with the most matches.

>>> import featmatch
>>> from matplotlib.figure import Figure
>>> result = featmatch.match(featmatch.simulate(n_features=200).studies)
>>> featmatch.plots.rt_drift(result, ax=Figure().subplots()).get_xlabel()
'RT in a (min)'
"""

import textwrap

from matplotlib.axes import Axes

from featmatch.comparison import Comparison
from featmatch.comparison.page import forest_chart, volcano_chart
from featmatch.model.errors import InputError
from featmatch.model.wording import quoted
from featmatch.result import MatchResult, matched_pair
from featmatch.views.charts import INK, Band, Bars, Chart, Labels, Layer, Line, NoChart, Points
from featmatch.views.match_charts import (
    CurveCharts,
    confidence_chart,
    correlation_chart,
    overlap_chart,
    pca_chart,
)
from featmatch.views.pair_facts import main_pairs

__all__ = [
    "confidence",
    "correlations",
    "coverage",
    "forest",
    "mz_error",
    "overlap",
    "pca",
    "rt_drift",
    "rt_residuals",
    "volcano",
]


def rt_drift(
    result: MatchResult,
    a: str | None = None,
    b: str | None = None,
    *,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each pair's shift in retention time, with the drift curve and its band."""
    return _draw(_curves(result, a, b, method).rt_drift(), ax)


def rt_residuals(
    result: MatchResult,
    a: str | None = None,
    b: str | None = None,
    *,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each pair's distance from the drift curve, with the curve's band."""
    return _draw(_curves(result, a, b, method).rt_residuals(), ax)


def mz_error(
    result: MatchResult,
    a: str | None = None,
    b: str | None = None,
    *,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each pair's m/z error in ppm against m/z, with the calibration curve and its band."""
    return _draw(_curves(result, a, b, method).mz_error(), ax)


def confidence(
    result: MatchResult, a: str | None = None, b: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the confidences of the candidates against those of decoys, which cannot be right."""
    return _draw(confidence_chart(result.records, *_pair(result, a, b)), ax)


def correlations(
    result: MatchResult, a: str | None = None, b: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the correlations among matched features in one study against those in the other."""
    return _draw(correlation_chart(result.records, *_pair(result, a, b)), ax)


def coverage(
    result: MatchResult,
    a: str | None = None,
    b: str | None = None,
    *,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the first study's matched and unmatched features by retention time."""
    return _draw(_curves(result, a, b, method).coverage(), ax)


def overlap(result: MatchResult, *, ax: Axes | None = None) -> Axes:
    """Plot how many of each study's features all, some or none of the others have."""
    return _draw(overlap_chart(result.records), ax)


def pca(result: MatchResult, *, harmonised: bool = True, ax: Axes | None = None) -> Axes:
    """Plot the samples and QCs on two principal components, after harmonising or before it."""
    merged = result.merge(min_studies=2)
    return _draw(pca_chart(result.records, merged, harmonised=harmonised), ax)


def volcano(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot each tested feature's effect against its p-value, and label the strongest hits."""
    return _draw(volcano_chart(comparison.effects, comparison.methods), ax)


def forest(comparison: Comparison, feature: str, *, ax: Axes | None = None) -> Axes:
    """Plot one feature's effect and 95% interval in each study, and over all of them.

    `feature` is an `id` of `comparison.effects`, or a name that only one feature has.
    """
    effects = comparison.effects
    rows = effects[effects["id"] == feature]
    if rows.empty:
        rows = effects[effects["name"].astype("string").str.casefold().isin([feature.casefold()])]
    if rows.empty:
        raise InputError(f"The comparison has no feature with the id or name {feature!r}.")
    if len(rows) > 1:
        raise InputError(
            f"{len(rows)} features are named {feature!r}. Give one id: {quoted(rows['id'])}."
        )
    return _draw(forest_chart(rows.iloc[0], comparison.methods), ax)


def _pair(result: MatchResult, a: str | None, b: str | None) -> tuple[str, str]:
    """A pair with a guide has to be named, unless there is no other."""
    records = result.records
    return matched_pair(records.all_pairs if a or b else main_pairs(records), a, b)


def _curves(result: MatchResult, a: str | None, b: str | None, method: str | None) -> CurveCharts:
    a, b = _pair(result, a, b)
    fits = result.records.all_pairs[a, b].findings.fits
    named = [
        n for n, fit in enumerate(fits) if method is None or method in (fit.method_a, fit.method_b)
    ]
    if not named:
        methods = ", ".join(filter(None, (fit.method_a or fit.method_b for fit in fits)))
        raise InputError(f"{a} and {b} share no method {method!r}; they have {methods or 'none'}.")
    return CurveCharts(result.records, a, b, max(named, key=lambda n: fits[n].n_matches))


def _draw(chart: Chart | NoChart, ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.set_title(_literal(chart.title), wrap=True)
    if isinstance(chart, NoChart):
        reason = _literal(textwrap.fill(chart.reason, 40))
        ax.text(0.5, 0.5, reason, ha="center", va="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return ax
    artists = [(_draw_layer(layer, ax, chart.dot_size), layer.label) for layer in chart.layers]
    if chart.y.is_log:
        ax.set_yscale("log")
    if chart.y.categories:
        ax.set_yticks(range(len(chart.y.categories)), map(_literal, chart.y.categories))
    ax.set(xlabel=_literal(chart.x.label), xlim=(chart.x.low, chart.x.high))
    ax.set(ylabel=_literal(chart.y.label), ylim=(chart.y.low, chart.y.high))
    if labelled := [(artist, _literal(label)) for artist, label in artists if label]:
        ax.legend(*zip(*labelled, strict=True), fontsize="small")
    return ax


def _draw_layer(layer: Layer, ax: Axes, dot_size: float) -> object:
    match layer:
        case Points(x, y, colour, is_diamond=True):
            return ax.scatter(x, y, 36, colour, marker="D", edgecolors=INK, lw=0.6, zorder=3)
        case Points(x, y, colour):
            return ax.scatter(x, y, (0.9 * dot_size) ** 2, colour, alpha=0.7, linewidths=0)
        case Line(x, y, colour):
            return ax.plot(x, y, "--" if layer.is_dashed else "-", color=colour, linewidth=1.3)[0]
        case Band(x, low, high, colour):
            return ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        case Bars(left, right, bottom, top, colour):
            return ax.bar(left, top - bottom, right - left, bottom, align="edge", color=colour)
        case Labels(x, y, texts, anchor):
            side = "left" if anchor == "start" else "right"
            return [
                ax.text(left, top, _literal(text), ha=side, va="center", fontsize="x-small")
                for left, top, text in zip(x, y, texts, strict=True)
            ]


def _literal(text: str) -> str:
    """A study's name may hold dollar signs, between which matplotlib would read mathematics."""
    return text.replace("$", r"\$")
