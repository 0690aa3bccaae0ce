"""The report's plots, drawn with matplotlib.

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

from matplotlib.axes import Axes

from featmatch.model.errors import InputError
from featmatch.result import MatchResult
from featmatch.result.tables import matched_pair
from featmatch.views.charts.matching import (
    CurveCharts,
    confidence_chart,
    correlation_chart,
    overlap_chart,
)
from featmatch.views.charts.pca import pca_chart
from featmatch.views.charts.to_axes import draw

__all__ = [
    "confidence",
    "correlations",
    "coverage",
    "mz_error",
    "overlap",
    "pca",
    "rt_drift",
    "rt_residuals",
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
    return draw(_curves(result, a, b, method).rt_drift(), ax)


def rt_residuals(
    result: MatchResult,
    a: str | None = None,
    b: str | None = None,
    *,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each pair's distance from the drift curve, with the curve's band."""
    return draw(_curves(result, a, b, method).rt_residuals(), ax)


def mz_error(
    result: MatchResult,
    a: str | None = None,
    b: str | None = None,
    *,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each pair's m/z error in ppm against m/z, with the calibration curve and its band."""
    return draw(_curves(result, a, b, method).mz_error(), ax)


def confidence(
    result: MatchResult, a: str | None = None, b: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the confidences of the candidates against those of decoys, which cannot be right."""
    return draw(confidence_chart(result.records, *matched_pair(result.pairs, a, b)), ax)


def correlations(
    result: MatchResult, a: str | None = None, b: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Plot the correlations among matched features in one study against those in the other."""
    return draw(correlation_chart(result.records, *matched_pair(result.pairs, a, b)), ax)


def coverage(
    result: MatchResult,
    a: str | None = None,
    b: str | None = None,
    *,
    method: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the first study's matched and unmatched features by retention time."""
    return draw(_curves(result, a, b, method).coverage(), ax)


def overlap(result: MatchResult, *, ax: Axes | None = None) -> Axes:
    """Plot how many of each study's features all, some or none of the others have."""
    return draw(overlap_chart(result.records), ax)


def pca(result: MatchResult, *, harmonised: bool = True, ax: Axes | None = None) -> Axes:
    """Plot the pooled samples on two principal components, after harmonising or before it."""
    merged = result.merge(min_studies=2)
    return draw(pca_chart(result.records, merged, harmonised=harmonised), ax)


def _curves(result: MatchResult, a: str | None, b: str | None, method: str | None) -> CurveCharts:
    a, b = matched_pair(result.pairs, a, b)
    fits = result.pairs[a, b].findings.fits
    named = [
        n for n, fit in enumerate(fits) if method is None or method in (fit.method_a, fit.method_b)
    ]
    if not named:
        methods = ", ".join(filter(None, (fit.method_a or fit.method_b for fit in fits)))
        raise InputError(f"{a} and {b} share no method {method!r}; they have {methods or 'none'}.")
    return CurveCharts(result.records, a, b, max(named, key=lambda n: fits[n].n_matches))
