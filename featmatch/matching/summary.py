"""The facts from which a reader can check a matching."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featmatch.matching.evidence.likelihoods import FEWEST_SAMPLES
from featmatch.matching.route import Answer, Coupling, KnownPairs, MethodAnswer
from featmatch.matching.side import Side
from featmatch.matching.verdict import evidence_use, verdict_of, warnings_of
from featmatch.model.pair import (
    LIKELY,
    AnchorCount,
    ConfidenceHistogram,
    CorrelationSample,
    MethodFit,
    MzCalibration,
    NameAgreement,
    Numbers,
    PairSummary,
    RtDrift,
)
from featmatch.model.settings import MatchSettings
from featmatch.solvers.pairs import Floats, Indices, Pairs
from featmatch.solvers.trend import Trend

# The m/z calibration and RT drift of a finished matching, in the user's units.

FEWEST_PAIRS = 3


@dataclass(frozen=True)
class Line:
    x: Floats
    y: Floats
    scale: Floats

    def rounded(self) -> tuple[Numbers, ...]:
        return tuple(tuple(values.round(6).tolist()) for values in (self.x, self.y, self.scale))


@dataclass(frozen=True)
class Curves:
    mz_shift: float
    calibration: Line | None
    drift: Line | None

    def mz_residual_ppm(self, mz_a: Floats, mz_b: Floats) -> Floats:
        error = _ppm(mz_a + self.mz_shift, mz_b)
        if self.calibration is None:
            return error
        return error - np.interp(mz_a, self.calibration.x, self.calibration.y)

    def rt_residual(self, rt_a: Floats, rt_b: Floats) -> Floats:
        if self.drift is None:
            return np.full(len(rt_a), np.nan)
        return rt_b - np.interp(rt_a, self.drift.x, self.drift.y)

    @property
    def mz_calibration(self) -> MzCalibration | None:
        return MzCalibration(*self.calibration.rounded()) if self.calibration else None

    @property
    def rt_drift(self) -> RtDrift | None:
        return RtDrift(*self.drift.rounded()) if self.drift else None


def fit_curves(a: Side, b: Side, coupling: Coupling, mz_shift: float) -> Curves:
    likely = coupling.confidence > LIKELY
    rows, columns = coupling.pairs.rows[likely], coupling.pairs.columns[likely]
    times = (a.column("rt")[rows], b.column("rt")[columns]) if "rt" in coupling.evidence else None
    masses = a.mass[rows], b.mass[columns]
    return curves_through(masses, times, coupling.confidence[likely], mz_shift)


def curves_through(
    masses: tuple[Floats, Floats],
    times: tuple[Floats, Floats] | None,
    weights: Floats,
    mz_shift: float,
) -> Curves:
    """The curves from the first to the second values of some likely pairs."""
    mz_a, mz_b = masses
    calibration = _fit_line(mz_a, _ppm(mz_a + mz_shift, mz_b), weights, most_knots=16)
    drift = _fit_line(*times, weights, most_knots=80) if times else None
    if drift:
        # Midway between the lowest rising curve above the fit and the highest one below it.
        above, below = np.maximum.accumulate(drift.y), np.minimum.accumulate(drift.y[::-1])[::-1]
        drift = Line(drift.x, (above + below) / 2, drift.scale)
    return Curves(mz_shift, calibration, drift)


def _ppm(expected: Floats, found: Floats) -> Floats:
    return (found / expected - 1) * 1e6


def _fit_line(x: Floats, y: Floats, weights: Floats, most_knots: int) -> Line | None:
    known = np.isfinite(x + y)
    x, y, weights = x[known], y[known], weights[known]
    if len(x) < FEWEST_PAIRS or np.ptp(x) == 0:
        return None
    # The trend's vague prior is meant for values of about unit size around zero.
    centre, unit = np.median(y), y.std() + 1e-9
    no_traits = np.empty((0, len(x)))
    trend = Trend(
        x, (y - centre) / unit, no_traits, weights, most_knots=most_knots, smallest_scale=1e-4
    )
    for _ in range(4):
        trend.refit(weights)
    knots = trend.places.knots
    scale = np.exp(np.interp(knots, trend.scale_places.knots, trend.log_scales))
    return Line(knots, centre + unit * trend.curve.heights, unit * scale)


# The facts from which a reader can check a matching.

CORRELATIONS_TO_KEEP = 1500
# The median absolute deviation of a normal distribution, in standard deviations.
NORMAL_MAD = 0.6745


def summarise(
    a: Side,
    b: Side,
    answer: Answer,
    known: KnownPairs,
    table: pd.DataFrame,
    curves: Sequence[Curves],
    settings: MatchSettings,
) -> PairSummary:
    coupling, accepted = answer.coupling, table[table["accepted"]]
    rows = a.features.index.get_indexer(accepted["id_a"])
    matches = Pairs(rows, b.features.index.get_indexer(accepted["id_b"]), answer.shape)
    fits = tuple(
        _method_fit(part, curve, accepted[part.methods.holds(matches)])
        for part, curve in zip(answer.parts, curves, strict=True)
    )
    has_masses, has_methods = fits[0].mz_window is not None, "method_a" in table
    is_plain = not (has_methods and has_masses)
    anchors = AnchorCount(len(known.anchors), int(matches.among(known.anchors).sum()))
    threshold = _threshold(table, settings)
    decoys = coupling.decoy_confidence if has_masses or len(coupling.decoy_confidence) else None
    in_a, in_b = answer.specimens
    return PairSummary(
        study_a=a.name,
        study_b=b.name,
        verdict=verdict_of(a, b, coupling, table, settings),
        warnings=warnings_of(a, b, answer, table, anchors),
        route="mz" if has_masses else "blind",
        n_features_a=len(a),
        n_features_b=len(b),
        n_candidates=len(coupling.confidence),
        n_matches=len(accepted),
        estimated_overlap=round(float(table["confidence"].sum()), 6),
        expected_false_matches=round(float((1 - accepted["confidence"]).sum()), 6),
        evidence=evidence_use(a, b, coupling, settings, has_masses=has_masses),
        anchors=anchors,
        confidence_histogram=_histogram(coupling.confidence, decoys),
        correlation_sample=_correlation_sample(a, b, matches),
        iterations=coupling.iterations,
        converged=coupling.converged,
        mz_shift=settings.mz_shift or 0.0,
        mz_window=fits[0].mz_window if is_plain else None,
        mz_calibration=fits[0].mz_calibration if is_plain else None,
        rt_drift=fits[0].rt_drift if is_plain else None,
        mz_scatter_ppm=fits[0].mz_scatter_ppm if is_plain else None,
        rt_scatter=fits[0].rt_scatter if is_plain else None,
        threshold=threshold,
        decoys_above_threshold=None if decoys is None else float((decoys >= threshold).sum()),
        shared_specimens=tuple(zip(a.study.obs_names[in_a], b.study.obs_names[in_b], strict=True)),
        methods=() if is_plain else fits,
    )


def name_agreement(a: Side, b: Side, coupling: Coupling, named: Indices) -> NameAgreement | None:
    """How the likely pairs treat pairs of one name, given a coupling that never saw the names."""
    if len(named) == 0:
        return None
    likely = coupling.pairs[coupling.confidence > LIKELY]
    agree = Pairs(named[:, 0], named[:, 1], likely.shape).among(
        np.column_stack([likely.rows, likely.columns])
    )
    matched = np.isin(named[:, 0], likely.rows) | np.isin(named[:, 1], likely.columns)
    rows, columns = named[matched & ~agree].T
    disagreeing = tuple(zip(a.features.index[rows], b.features.index[columns], strict=True))
    return NameAgreement(
        len(named), int(agree.sum()), len(disagreeing), int((~matched).sum()), disagreeing
    )


def _method_fit(part: MethodAnswer, curves: Curves, accepted: pd.DataFrame) -> MethodFit:
    def scatter(column: str) -> float | None:
        distances = accepted[column].dropna().abs()
        return float(f"{distances.median() / NORMAL_MAD:.4g}") if len(distances) else None

    return MethodFit(
        method_a=part.methods.a.name,
        method_b=part.methods.b.name,
        paired_by=part.methods.paired_by,
        n_matches=len(accepted),
        mz_window=part.mz_window,
        mz_calibration=curves.mz_calibration,
        rt_drift=curves.rt_drift,
        mz_scatter_ppm=scatter("mz_residual_ppm"),
        rt_scatter=scatter("rt_residual"),
    )


def _threshold(table: pd.DataFrame, settings: MatchSettings) -> float:
    """`min_confidence`, unless the false discovery rate turned away pairs above that."""
    confident = table[table["confidence"] >= settings.min_confidence]
    within_rate = confident.loc[confident["q_value"] <= settings.fdr, "confidence"]
    if len(within_rate) == len(confident):
        return settings.min_confidence
    return float(within_rate.min()) if len(within_rate) else 1 - settings.fdr


def _histogram(real: np.ndarray, decoys: np.ndarray | None) -> ConfidenceHistogram:
    edges = np.linspace(0, 1, 21)

    def counts(confidence: np.ndarray) -> tuple[int, ...]:
        return tuple(np.histogram(confidence.clip(0, 1), edges)[0].tolist())

    return ConfidenceHistogram(
        tuple(edges.round(2).tolist()), counts(real), None if decoys is None else counts(decoys)
    )


def _correlation_sample(a: Side, b: Side, matches: Pairs) -> CorrelationSample | None:
    usable = a.column("usable")[matches.rows] * b.column("usable")[matches.columns] > 0
    if usable.sum() < 3 or min(a.study.n_obs, b.study.n_obs) < FEWEST_SAMPLES:
        return None
    first, second = np.random.default_rng(0).choice(
        np.flatnonzero(usable), (2, CORRELATIONS_TO_KEEP)
    )
    first, second = np.unique([first[first < second], second[first < second]], axis=1)

    def correlations(side: Side, matched: Indices) -> Numbers:
        samples = np.arange(side.study.n_obs)
        x, y = (side.values(samples, matched[ends]) for ends in (first, second))
        return tuple(np.vecdot(x, y).astype(float).round(3).tolist())

    return CorrelationSample(correlations(a, matches.rows), correlations(b, matches.columns))
