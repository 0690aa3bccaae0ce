"""The charts that check a matching: its curves, confidences, overlap and pooled samples."""

from collections.abc import Callable
from itertools import cycle

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.linalg import eigh

from featmatch.merging.harmonising import corrections_of
from featmatch.merging.members import rows_by_study
from featmatch.merging.originals import OriginalStudy, original_studies
from featmatch.model.arrays import Floats
from featmatch.model.pair import Numbers
from featmatch.model.records import Records
from featmatch.model.wording import counted, short_labels, threshold_text
from featmatch.views.charts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    SKY,
    STUDY_COLOURS,
    Axis,
    Band,
    Bars,
    Chart,
    Layer,
    Line,
    NoChart,
    Points,
    evenly,
)
from featmatch.views.pair_facts import fit_numbers, method_label, needed_confidence

MOST_POINTS = 3000
_NO_DRIFT = "No rising curve ties the two retention times."
_BAND_WIDTH = 2
_COVERAGE_BINS = 30
_LOG_FLOOR = 0.6
"""Where bars start on a log axis, so that a count of one shows."""
_MOST_CORRELATIONS = 1000
_MOST_PCA_FEATURES, _MOST_PCA_SAMPLES, _MOST_PCA_QCS = 500, 2000, 300
_ENOUGH_PCA_FEATURES, _FEWEST_PCA_FEATURES = 20, 3


class CurveCharts:
    """The m/z and RT charts of the studies `a` and `b`, for one of their paired LC methods."""

    def __init__(
        self, records: Records, a: str, b: str, fit: int = 0, most_points: int = MOST_POINTS
    ) -> None:
        pair, features = records.all_pairs[a, b], records.all_studies[a].var
        self._summary, self._fit = pair.findings, pair.findings.fits[fit]
        self._table = pair.candidates[fit_numbers(pair) == fit]
        self._accepted = self._table["accepted"].to_numpy(dtype=bool)
        # A forced pair may lie so far out that it would flatten all the others.
        self._drawn = self._table["decision"].isna().to_numpy()
        method = self._fit.method_a
        self._features = features if method is None else features[features["method"] == method]
        labels = short_labels(records.all_studies)
        self._a, self._b = labels[a], labels[b]
        self._most_points = most_points

    def all(self) -> list[Chart | NoChart]:
        return [self.rt_drift(), self.rt_residuals(), self.mz_error(), self.coverage()]

    def rt_drift(self) -> Chart | NoChart:
        """The shift in RT around its curve or, without a curve, one RT against the other."""
        table, drift = self._table, self._fit.rt_drift
        title = self._titled("RT drift" if drift else "RT in both studies")
        heights = table["rt_b"] - table["rt_a"] if drift else table["rt_b"]
        points, note = self._scatter(table["rt_a"], heights, "rt_residual")
        if not points:
            return NoChart(title, "No candidate pair has two retention times.")
        x = Axis.around(f"RT in {self._a} (min)", points[-1].x)
        y = Axis.around(f"RT{' shift' if drift else ''} in {self._b} (min)", points[-1].y)
        if not drift:
            return Chart(title, _NO_DRIFT + note, x, y, [*points])
        layers = _around_curve(points, drift.rt_a, np.subtract(drift.rt_b, drift.rt_a), drift.scale)
        return Chart(title, "Matches should follow one smooth curve." + note, x, y, layers)

    def rt_residuals(self) -> Chart | NoChart:
        title, table, drift = self._titled("RT around the drift"), self._table, self._fit.rt_drift
        points, note = self._scatter(table["rt_a"], table["rt_residual"], "rt_residual")
        if not drift or not points:
            return NoChart(title, _NO_DRIFT)
        layers = _around_curve(points, drift.rt_a, np.zeros(len(drift.rt_a)), drift.scale)
        # A few far pairs would flatten the band; the drift chart shows them.
        distances = table.loc[self._accepted & self._drawn, "rt_residual"].abs()
        reach = np.nanmax([1.5 * distances.quantile(0.98), 4 * np.median(drift.scale)])
        x = Axis.around(f"RT in {self._a} (min)", points[-1].x)
        y = Axis.around("RT residual (min)", [-reach, reach])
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
        known = np.isfinite(xs + ys) & self._drawn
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


def confidence_chart(records: Records, a: str, b: str) -> Chart | NoChart:
    pair, settings = records.all_pairs[a, b], records.run.settings.matching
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
    findings = records.all_pairs[a, b].findings
    title, sample = "Correlations in both studies", findings.correlation_sample
    if sample is None or len(sample.a) < 3:
        return NoChart(title, "There are too few matches or samples to compare correlations.")
    in_a, in_b = np.array(sample.a, dtype=float), np.array(sample.b, dtype=float)
    caption = "Each point is two matches: how their features correlate in each study."
    if min(in_a.std(), in_b.std()) > 1e-6:
        caption += f" The studies agree with r = {np.corrcoef(in_a, in_b)[0, 1]:.2f}."
    if objective := findings.objective:
        caption += (
            f" The Gromov-Wasserstein distortion is {objective.final:.2g}, against "
            f"{objective.shuffled:.2g} with the partners shuffled."
        )
    shown, ends = evenly(len(in_a), most_points), np.array([-1.0, 1.0])
    layers: list[Layer] = [
        Points(in_a[shown], in_b[shown], BLUE, "Two matches"),
        Line(ends, ends, INK, "Equal", is_dashed=True),
    ]
    labels = short_labels(records.all_studies)
    x, y = (Axis.around(f"Correlation in {labels[name]}", ends) for name in (a, b))
    return Chart(title, caption, x, y, layers)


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


def pca_chart(records: Records, merged: AnnData, *, harmonised: bool) -> Chart | NoChart:
    """The samples on their first two principal components, with the QCs projected onto those."""
    title = f"Samples {'after' if harmonised else 'before'} harmonising"
    sources = [each for each in original_studies(records.studies, records.run) if len(each.rows)]
    if len(sources) < 2:
        return NoChart(title, "Fewer than two studies have intensities.")
    studies = merged.obs["study"].to_numpy()
    rows = [np.flatnonzero(studies == source.name) for source in sources]
    # A specimen can lack a method, so it takes several to tell which features a study has.
    cells = np.asarray(merged.layers["measured"])
    measured = np.array([cells[own[evenly(len(own), 20)]].any(axis=0) for own in rows])
    columns = _most_shared(measured.sum(axis=0))
    if len(columns) < _FEWEST_PCA_FEATURES:
        return NoChart(title, "The studies share too few features for a PCA.")

    features = records.consensus.features.index.get_indexer(merged.var_names[columns])
    consensus_rows = rows_by_study(records.consensus.members)

    def values(source: OriginalStudy, own: NDArray[np.intp], chosen: NDArray[np.intp]) -> Floats:
        if harmonised:
            layer = np.asarray(merged.layers["harmonised"])
            return layer[np.ix_(own[chosen], columns)].astype(float)
        at = pd.Index(consensus_rows[source.input_name][source.columns]).get_indexer(features)
        return np.where(at >= 0, source.with_rows(chosen).logs(at), np.nan)

    is_qc = (merged.obs["sample_type"] == "qc").to_numpy()
    sample_step = sum(source.real.sum() for source in sources) // _MOST_PCA_SAMPLES + 1
    qc_step = is_qc.sum() // _MOST_PCA_QCS + 1
    samples, qcs = {}, {}
    for source, own, has in zip(sources, rows, measured, strict=True):
        if has[columns].any():
            own_qcs = np.flatnonzero(is_qc[own] & ~source.real)
            samples[source.name] = values(source, own, np.flatnonzero(source.real)[::sample_step])
            qcs[source.name] = values(source, own, own_qcs[::qc_step])
    project, shares = _two_components(np.vstack(list(samples.values())))
    if not shares.any():
        return NoChart(title, "The shared features do not vary.")

    labels = short_labels(samples) if len(samples) <= len(STUDY_COLOURS) else {}
    colours = dict(zip(samples, cycle(STUDY_COLOURS), strict=False))
    layers = [Points(*project(samples[s]), colours[s], labels.get(s)) for s in samples]
    qcs = {name: block[np.isfinite(block).any(axis=1)] for name, block in qcs.items()}
    if qc_layers := [
        Points(*project(block), colours[name], is_diamond=True)
        for name, block in qcs.items()
        if len(block)
    ]:
        legend_entry = Points(np.empty(0), np.empty(0), GREY, "QCs", is_diamond=True)
        layers += [*qc_layers, legend_entry]
    n_samples = sum(map(len, samples.values()))
    caption = _pca_caption(merged, len(columns), n_samples, harmonised, bool(qc_layers))
    x = Axis.around(f"PC1 ({shares[0]:.0%})", *(layer.x for layer in layers))
    y = Axis.around(f"PC2 ({shares[1]:.0%})", *(layer.y for layer in layers))
    return Chart(title, caption, x, y, [*layers])


def _pca_caption(
    merged: AnnData, n_features: int, n_samples: int, harmonised: bool, has_qcs: bool
) -> str:
    if not harmonised:
        return (
            f"PCA of the logs of {counted(n_features, 'shared feature')} in "
            f"{counted(n_samples, 'sample')}, coloured by study. A gap between studies is the "
            "batch effect, plus any true difference between the cohorts."
        )
    if any(done.pool for done in corrections_of(merged)):
        return (
            "Files with one QC pool were levelled by it, so its QCs should gather in one spot. "
            "The samples keep their true differences."
        )
    return (
        "Each study is centred and scaled, so the studies must now overlap. That does not show "
        "that the matches are right." + " A study's QCs should lie close together." * has_qcs
    )


def _most_shared(n_studies: NDArray[np.intp]) -> NDArray[np.intp]:
    """The features that all studies measured or, if those are few, that most did."""
    shared = np.sort(n_studies[n_studies > 1])[::-1][:_ENOUGH_PCA_FEATURES]
    columns = np.flatnonzero(n_studies >= shared.min(initial=n_studies.max(initial=0) + 1))
    return columns[evenly(len(columns), _MOST_PCA_FEATURES)]


def _two_components(values: Floats) -> tuple[Callable[[Floats], tuple[Floats, Floats]], Floats]:
    """A function from rows to their scores on the two components, and their shares of variance.

    A missing value stands at its feature's mean.
    """
    seen = np.isfinite(values)
    means = np.where(seen, values, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)

    def centred(rows: Floats) -> Floats:
        return np.where(np.isfinite(rows) & seen.any(axis=0), rows - means, 0)

    products = centred(values).T @ centred(values)
    total, size = np.trace(products), len(products)
    variances, axes = np.zeros(2), np.zeros((size, 2))
    if 1e-12 < total < np.inf:
        variances, axes = eigh(products / total, subset_by_index=[size - 2, size - 1])
    return lambda rows: (centred(rows) @ axes[:, 1], centred(rows) @ axes[:, 0]), variances[
        ::-1
    ].clip(0)
