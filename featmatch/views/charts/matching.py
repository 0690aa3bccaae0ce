"""The charts that check a matching: its m/z and RT curves, its confidences and its overlap."""

import numpy as np
import pandas as pd

from featmatch.model.pair import Numbers
from featmatch.model.records import Records
from featmatch.model.wording import counted, short_labels, threshold_text
from featmatch.views.charts.chart import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    SKY,
    Axis,
    Band,
    Bars,
    Chart,
    Floats,
    Layer,
    Line,
    NoChart,
    Points,
    evenly,
)
from featmatch.views.pair_facts import fit_numbers, method_label, needed_confidence

# The charts that check the m/z and RT curves of two paired LC methods.

MOST_POINTS = 3000
_BAND_WIDTH = 2
_COVERAGE_BINS = 30


class CurveCharts:
    """The charts of the studies `a` and `b`, for one of their `fits`."""

    def __init__(
        self, records: Records, a: str, b: str, fit: int = 0, most_points: int = MOST_POINTS
    ) -> None:
        pair, features = records.pairs[a, b], records.studies[a].var
        self._summary, self._fit = pair.findings, pair.findings.fits[fit]
        self._table = pair.candidates[fit_numbers(pair) == fit]
        self._accepted = self._table["accepted"].to_numpy(dtype=bool)
        method = self._fit.method_a
        self._features = features if method is None else features[features["method"] == method]
        labels = short_labels(records.studies)
        self._a, self._b = labels[a], labels[b]
        self._most_points = most_points

    def all(self) -> list[Chart | NoChart]:
        return [self.rt_drift(), self.rt_residuals(), self.mz_error(), self.coverage()]

    def rt_drift(self) -> Chart | NoChart:
        title, table, drift = self._titled("RT drift"), self._table, self._fit.rt_drift
        points, note = self._scatter(table["rt_a"], table["rt_b"] - table["rt_a"], "rt_residual")
        if not points:
            return NoChart(title, "No candidate pair has two retention times.")
        layers: list[Layer] = [*points]
        caption = "No drift curve was fitted."
        if drift:
            caption = "Matches should follow one smooth curve."
            shift = np.subtract(drift.rt_b, drift.rt_a)
            layers = _around_curve(points, drift.rt_a, shift, drift.scale)
        x = Axis.around(f"RT in {self._a} (min)", points[-1].x)
        y = Axis.around(f"RT shift in {self._b} (min)", points[-1].y)
        return Chart(title, caption + note, x, y, layers)

    def rt_residuals(self) -> Chart | NoChart:
        title, table, drift = self._titled("RT around the drift"), self._table, self._fit.rt_drift
        points, note = self._scatter(table["rt_a"], table["rt_residual"], "rt_residual")
        if not drift or not points:
            return NoChart(title, "No drift curve was fitted.")
        layers = _around_curve(points, drift.rt_a, np.zeros(len(drift.rt_a)), drift.scale)
        # A few far pairs would flatten the band; the drift chart shows them.
        distances = table.loc[self._accepted, "rt_residual"].abs()
        reach = np.nanmax([1.5 * distances.quantile(0.98), 4 * np.median(drift.scale)])
        x = Axis.around(f"RT in {self._a} (min)", points[-1].x)
        y = Axis.around("RT minus the curve (min)", [-reach, reach])
        caption = "Most matches should lie in the band."
        if beyond := int((distances > y.high).sum()):
            caption += f" Off this scale: {counted(beyond, 'match', 'matches')}."
        return Chart(title, caption + note, x, y, layers)

    def mz_error(self) -> Chart | NoChart:
        title, table, summary = self._titled("m/z error"), self._table, self._summary
        ppm = (table["mz_b"] / (table["mz_a"] + summary.mz_shift) - 1) * 1e6
        points, note = self._scatter(table["mz_a"], ppm, "mz_residual_ppm")
        if summary.route == "blind":
            return NoChart(title, "These studies were matched without m/z.")
        if not points:
            return NoChart(title, f"No two features are within {self._fit.mz_window}.")
        layers: list[Layer] = [*points]
        caption = f"The window was {self._fit.mz_window}."
        if line := self._fit.mz_calibration:
            caption = f"Matches should crowd one curve. {caption}"
            layers = _around_curve(points, line.mz_a, line.ppm, line.scale)
        mass = "Neutral mass" if summary.mass_column == "neutral_mass" else "m/z"
        x = Axis.around(f"{mass} in {self._a}", points[-1].x)
        y = Axis.around(f"Error in {self._b} (ppm)", points[-1].y)
        return Chart(title, caption + note, x, y, layers)

    def coverage(self) -> Chart | NoChart:
        title, rt = self._titled("Matches along the gradient"), self._features["rt"].dropna()
        if rt.nunique() < 2:
            return NoChart(title, f"{self._a} has no retention times.")
        total, edges = np.histogram(rt, _COVERAGE_BINS)
        matched = np.histogram(self._table.loc[self._accepted, "rt_a"].dropna(), edges)[0]
        left, right, none = edges[:-1], edges[1:], np.zeros(_COVERAGE_BINS)
        layers: list[Layer] = [
            Bars(left, right, none, none + matched, BLUE, "Matched"),
            Bars(left, right, none + matched, none + total, GREY, "Not matched"),
        ]
        x, y = Axis.around(f"RT in {self._a} (min)", edges), Axis("Features", 0, 1.05 * total.max())
        caption = "A stretch without matches may be missing from the other study's gradient."
        return Chart(title, caption, x, y, layers)

    def _titled(self, title: str) -> str:
        return f"{title}: {label}" if (label := method_label(self._fit)) else title

    def _scatter(self, x: pd.Series, y: pd.Series, residual: str) -> tuple[list[Points], str]:
        """The other candidates, then the matches, and a note where those were thinned."""
        xs, ys = x.to_numpy(dtype=float), y.to_numpy(dtype=float)
        known = np.isfinite(xs + ys)
        matches, others = (np.flatnonzero(known & (self._accepted == is_)) for is_ in (True, False))
        others, note = others[evenly(len(others), self._most_points // 2)], ""
        if len(matches) > self._most_points:
            distance = self._table[residual].abs().fillna(0).to_numpy()
            matches, n_far = matches[np.argsort(-distance[matches])], self._most_points // 50
            rest = matches[n_far:][evenly(len(matches) - n_far, self._most_points - n_far)]
            note = f" Shown: {self._most_points:,} of {len(matches):,}, outliers included."
            matches = np.append(matches[:n_far], rest)
        points = [
            Points(xs[others], ys[others], GREY, "Not accepted"),
            Points(xs[matches], ys[matches], BLUE, "Matches"),
        ]
        return [group for group in points if len(group.x)], note


def _around_curve(
    points: list[Points], x: Numbers, y: Numbers | Floats, scale: Numbers
) -> list[Layer]:
    xs, ys, reach = np.array(x), np.array(y), _BAND_WIDTH * np.array(scale)
    band = Band(xs, ys - reach, ys + reach, ORANGE, f"±{_BAND_WIDTH} SD")
    return [band, *points, Line(xs, ys, ORANGE, "Fit")]


# The charts that check a pair of studies as a whole: its confidences and its correlations.

_LOG_FLOOR = 0.6
"""Where bars start on a log axis, so that a count of one shows."""
_MOST_CORRELATIONS = 1000


def confidence_chart(records: Records, a: str, b: str) -> Chart | NoChart:
    pair, settings = records.pairs[a, b], records.run.settings.matching
    title, histogram = "Confidence against decoys", pair.findings.confidence_histogram
    if histogram is None or not any(histogram.real):
        return NoChart(title, "There are no candidate pairs.")
    edges, real = np.array(histogram.edges), np.array(histogram.real, dtype=float)
    floor = np.full(len(real), _LOG_FLOOR)
    layers: list[Layer] = [
        Bars(edges[:-1], edges[1:], floor, np.maximum(real, floor), BLUE, "Candidates")
    ]
    caption, top = "This run had no decoys.", 2 * real.max()
    if histogram.decoy is not None:
        decoy = np.maximum(histogram.decoy, floor)
        layers.append(Line(edges.repeat(2)[1:-1], decoy.repeat(2), ORANGE, "Decoys"))
        caption, top = "Decoys are pairs that cannot be right.", max(top, 2 * decoy.max())
        if (passing := pair.findings.decoys_above_threshold) is not None:
            caption += (
                f" Above the threshold: {round(passing, 1):,g}, against "
                f"{counted(pair.findings.n_matches, 'match', 'matches')}. No true partner "
                "competes with a decoy, so it passes more easily than a false match."
            )
    y = Axis("Pairs", _LOG_FLOOR, max(top, 12), is_log=True)
    needed = needed_confidence(pair, settings)
    label = f"Threshold {threshold_text(needed)}"
    if needed > settings.min_confidence:
        label += ", from --fdr"
    layers.append(Line(np.full(2, needed), np.array([y.low, y.high]), INK, label, is_dashed=True))
    return Chart(title, caption, Axis("Confidence", 0, 1.01), y, layers)


def correlation_chart(
    records: Records, a: str, b: str, most_points: int = _MOST_CORRELATIONS
) -> Chart | NoChart:
    title, sample = "Correlations in both studies", records.pairs[a, b].findings.correlation_sample
    if sample is None or len(sample.a) < 3:
        return NoChart(title, "There are too few matches or samples to compare correlations.")
    in_a, in_b = np.array(sample.a, dtype=float), np.array(sample.b, dtype=float)
    caption = "Each point is two matches: how their features correlate in each study."
    if min(in_a.std(), in_b.std()) > 1e-6:
        caption += f" The studies agree with r = {np.corrcoef(in_a, in_b)[0, 1]:.2f}."
    shown, ends = evenly(len(in_a), most_points), np.array([-1.0, 1.0])
    layers: list[Layer] = [
        Points(in_a[shown], in_b[shown], BLUE, "Two matches"),
        Line(ends, ends, INK, "Equal", is_dashed=True),
    ]
    labels = short_labels(records.studies)
    x, y = (Axis.around(f"Correlation in {labels[name]}", ends) for name in (a, b))
    return Chart(title, caption, x, y, layers)


# The chart of how many features the studies share.


def overlap_chart(records: Records) -> Chart:
    names, members = list(records.studies), records.consensus.members
    rows = members["row"].to_numpy()
    n_holding = np.bincount(rows)[rows]
    kinds = [("In both", BLUE, n_holding == 2)]
    if len(names) > 2:
        kinds = [
            (f"In all {len(names)}", BLUE, n_holding == len(names)),
            ("In some", SKY, (n_holding > 1) & (n_holding < len(names))),
        ]
    places, ends = np.arange(len(names), dtype=float), np.zeros(len(names))
    layers: list[Layer] = []
    for label, colour, is_kind in [*kinds, ("In this study only", GREY, n_holding == 1)]:
        counts = members.loc[is_kind, "study"].value_counts().reindex(names, fill_value=0)
        starts, ends = ends, ends + counts.to_numpy()
        layers.append(Bars(starts, ends, places - 0.32, places + 0.32, colour, label))
    labels = tuple(map(short_labels(names).__getitem__, names))
    return Chart(
        "Overlap among studies",
        "Each study's features, by the number of studies that share their merged row.",
        Axis("Features", 0, 1.03 * ends.max()),
        Axis("", len(names) - 0.4, -0.6, categories=labels),
        layers,
    )
