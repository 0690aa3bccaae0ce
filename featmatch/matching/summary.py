"""The facts from which a reader can check a matching."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from featmatch.matching.curves import Curves
from featmatch.matching.route import Coupling
from featmatch.matching.side import Side
from featmatch.matching.table import SMALLEST_LISTED, reranked
from featmatch.matching.verdict import (
    evidence_use,
    fit_warnings,
    revised_verdict,
    revised_warnings,
    verdict_of,
)
from featmatch.model.pair import (
    LIKELY,
    AnchorCount,
    ConfidenceHistogram,
    CorrelationSample,
    MethodFit,
    NameAgreement,
    Numbers,
    Objective,
    PairMatch,
    PairSummary,
)
from featmatch.model.settings import MatchSettings
from featmatch.solvers.pairs import Floats, Indices, Pairs
from featmatch.solvers.sparse_gw import distortion

CORRELATIONS_TO_KEEP = 1500
# The median absolute deviation of a normal distribution, in standard deviations.
NORMAL_MAD = 0.6745
HISTOGRAM_EDGES = np.linspace(0, 1, 21)


def summarise(
    a: Side,
    b: Side,
    coupling: Coupling,
    known: Indices,
    table: pd.DataFrame,
    curves: Sequence[Curves],
    settings: MatchSettings,
) -> PairSummary:
    accepted = table[table["accepted"]]
    rows = a.features.index.get_indexer(accepted["id_a"])
    matches = Pairs(rows, b.features.index.get_indexer(accepted["id_b"]), coupling.pairs.shape)
    fits = tuple(
        MethodFit(
            method_a=methods.a.name,
            method_b=methods.b.name,
            paired_by=methods.paired_by,
            n_matches=int(own.sum()),
            mz_window=methods.mz_window,
            mz_calibration=curve.mz_calibration,
            rt_drift=curve.rt_drift,
            mz_scatter_ppm=_scatter(accepted["mz_residual_ppm"][own]),
            rt_scatter=_scatter(accepted["rt_residual"][own]),
        )
        for methods, curve in zip(coupling.methods, curves, strict=True)
        for own in [methods.holds(matches)]
    )
    has_masses, has_methods = fits[0].mz_window is not None, "method_a" in table
    is_plain = not (has_methods and has_masses)
    anchors = AnchorCount(len(known), int(matches.among(known).sum()))
    threshold = _threshold(table, settings)
    decoys = coupling.decoy_confidence if has_masses or len(coupling.decoy_confidence) else None
    in_a, in_b = coupling.specimens
    return PairSummary(
        study_a=a.name,
        study_b=b.name,
        verdict=verdict_of(a, b, coupling, table, settings),
        warnings=revised_warnings(
            fit_warnings(a, b, coupling, anchors, len(accepted)), table, fits
        ),
        route="mz" if has_masses else "blind",
        n_features_a=len(a),
        n_features_b=len(b),
        n_candidates=len(coupling.confidence),
        n_matches=len(accepted),
        estimated_overlap=_total(table["confidence"]),
        expected_false_matches=_total(1 - accepted["confidence"]),
        evidence=evidence_use(a, b, coupling, settings, has_masses=has_masses),
        anchors=anchors,
        confidence_histogram=ConfidenceHistogram(
            tuple(HISTOGRAM_EDGES.round(2).tolist()),
            _histogram(coupling.confidence),
            None if decoys is None else _histogram(decoys),
        ),
        correlation_sample=_correlation_sample(a, b, matches),
        objective=_objective(a, b, coupling),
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


def with_confidences(pair: PairMatch, confidence: Floats, settings: MatchSettings) -> PairMatch:
    """The matching with new confidences for its candidates, and all that follows from them.

    That is the order, q-values, runners-up and `accepted`, and the counts, threshold and verdict.
    """
    table = reranked(pair.candidates.assign(confidence=np.round(confidence, 6) + 0.0), settings)
    findings = replace(pair.findings, threshold=_threshold(table, settings))
    return PairMatch(table, _recounted(findings, table, settings))


def with_table(pair: PairMatch, table: pd.DataFrame, settings: MatchSettings) -> PairMatch:
    """As `with_confidences`, but the table's q-values and `accepted`, and the threshold, stand."""
    table = reranked(table)
    return PairMatch(table, _recounted(pair.findings, table, settings))


def _recounted(findings: PairSummary, table: pd.DataFrame, settings: MatchSettings) -> PairSummary:
    """The curves and scatters stay, since they describe the fit."""
    accepted = table[table["accepted"]]

    def is_of(method: str | None, column: str) -> "pd.Series[bool]":
        return accepted[column].isna() if method is None else accepted[column].isin([method])

    methods = findings.methods
    # Two parts of a study that names no methods differ in the other study's method.
    methods = tuple(
        replace(
            fit,
            n_matches=int((is_of(fit.method_a, "method_a") & is_of(fit.method_b, "method_b")).sum())
            if len(methods) > 1
            else len(accepted),
        )
        for fit in methods
    )
    if histogram := findings.confidence_histogram:
        above = _histogram(table["confidence"].to_numpy())[1:]
        histogram = replace(histogram, real=(max(findings.n_candidates - sum(above), 0), *above))
    return replace(
        findings,
        verdict=revised_verdict(findings.verdict, table, settings),
        warnings=revised_warnings(findings.warnings, table, methods),
        n_matches=len(accepted),
        estimated_overlap=_total(table["confidence"]),
        expected_false_matches=_total(1 - accepted["confidence"]),
        confidence_histogram=histogram,
        methods=methods,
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


def _total(values: "pd.Series[float]") -> float:
    return round(float(values.sum()), 6)


def _scatter(residuals: "pd.Series[float]") -> float | None:
    """A robust standard deviation around zero."""
    distances = residuals.dropna().abs()
    return float(f"{distances.median() / NORMAL_MAD:.4g}") if len(distances) else None


def _threshold(table: pd.DataFrame, settings: MatchSettings) -> float:
    """`min_confidence`, unless the false discovery rate turned away pairs above that."""
    confident = table[table["confidence"] >= settings.min_confidence]
    within_rate = confident.loc[confident["q_value"] <= settings.fdr, "confidence"]
    if len(within_rate) == len(confident):
        return settings.min_confidence
    return float(within_rate.min()) if len(within_rate) else 1 - settings.fdr


def _histogram(confidence: Floats) -> tuple[int, ...]:
    return tuple(np.histogram(confidence.clip(0, 1), HISTOGRAM_EDGES)[0].tolist())


def _objective(a: Side, b: Side, coupling: Coupling) -> Objective | None:
    """The Gromov-Wasserstein distortion of the coupling, and that with its partners shuffled."""
    pairs = coupling.pairs
    usable = a.column("usable")[pairs.rows] * b.column("usable")[pairs.columns] > 0
    kept = usable & (coupling.confidence >= SMALLEST_LISTED)
    if kept.sum() < 2 or not (a.has_correlations and b.has_correlations):
        return None
    pairs, weights = pairs[kept], coupling.confidence[kept]
    if b.precedence() < a.precedence():  # The shuffle must not depend on which study came first.
        a, b, pairs = b, a, pairs.transposed()
    shuffled = replace(pairs, columns=np.random.default_rng(0).permutation(pairs.columns))
    return Objective(
        *(round(distortion(a.profiles, b.profiles, each, weights), 5) for each in (pairs, shuffled))
    )


def _correlation_sample(a: Side, b: Side, matches: Pairs) -> CorrelationSample | None:
    usable = a.column("usable")[matches.rows] * b.column("usable")[matches.columns] > 0
    if usable.sum() < 3 or not (a.has_correlations and b.has_correlations):
        return None
    first, second = np.random.default_rng(0).choice(
        np.flatnonzero(usable), (2, CORRELATIONS_TO_KEEP)
    )
    first, second = np.unique([first[first < second], second[first < second]], axis=1)

    def correlations(side: Side, matched: Indices) -> Numbers:
        samples = np.arange(side.study.n_obs)
        x, y = (
            side.values(samples, matched[ends]) if len(samples) else side.profiles[matched[ends]]
            for ends in (first, second)
        )
        return tuple(np.vecdot(x, y).astype(float).round(3).tolist())

    return CorrelationSample(correlations(a, matches.rows), correlations(b, matches.columns))
