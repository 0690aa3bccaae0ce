"""What the matching of a pair comes to: its figures, and its verdict in a chemist's words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from featmatch.matching.curves import Curves
from featmatch.matching.mass_shift import apparent_polarity
from featmatch.matching.masses import PROTON
from featmatch.matching.methods import unpaired_methods
from featmatch.matching.priors import FEWEST_SAMPLES
from featmatch.matching.route import Coupling
from featmatch.matching.side import Side
from featmatch.matching.table import SMALLEST_LISTED, reranked
from featmatch.model.arrays import Floats, Indices
from featmatch.model.evidence import EVIDENCE, EvidenceKind
from featmatch.model.pair import (
    LIKELY,
    AnchorCount,
    ConfidenceHistogram,
    CorrelationSample,
    EvidenceUse,
    MethodFit,
    NameAgreement,
    Numbers,
    Objective,
    PairMatch,
    PairSummary,
    Verdict,
)
from featmatch.model.settings import MatchSettings
from featmatch.model.wording import counted
from featmatch.solvers.partial_matching import Pairs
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


def with_confidences(
    pair: PairMatch, confidence: Floats, settings: MatchSettings, obstacle: str | None = None
) -> PairMatch:
    """The matching with new confidences for its candidates, and all that follows from them.

    That is the order, q-values, runners-up and `accepted`, and the counts, threshold and verdict.
    `obstacle` is the verdict's reason if all the confidences are zero.
    """
    table = reranked(pair.candidates.assign(confidence=np.round(confidence, 6) + 0.0), settings)
    findings = replace(pair.findings, threshold=_threshold(table, settings))
    if obstacle and not confidence.any():
        findings = replace(findings, verdict=Verdict("cannot_tell", f"Cannot tell. {obstacle}"))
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


# What a matching comes to, in a chemist's words. It describes the confidences as they are.

_GIVE_ANCHORS = "Known pairs would help: give --anchors FILE, or compound names in both studies."
_CHECK_INPUTS = (
    "Check that both are in the same polarity, cover the same m/z range and list m/z rather than "
    "neutral masses."
)
_NO_DRIFT = (
    "Retention times are related, but loosely or in reverse order, as with two column "
    "chemistries. So the studies have no common RT scale."
)
_MODES = {1: "positive", -1: "negative"}
# The warnings that begin so depend on which pairs are accepted, and are redone when those change.
_ION_CONFLICTS, _ONE_METHOD = "Matches that seem to differ in adduct", "The LC method "
SUSPECT_SCATTER = 100
"""An LC method whose matches scatter so many times more than the others' gets a warning."""
LEAST_COMMON_RANGE = 0.05
"""The m/z ranges hardly overlap if less than this share of each study lies in the other's."""


def verdict_of(
    a: Side, b: Side, coupling: Coupling, table: pd.DataFrame, settings: MatchSettings
) -> Verdict:
    n_accepted = int(table["accepted"].sum())
    if _has_own_matches(table) or (n_accepted and coupling.obstacle is None):
        return _matched(table)
    cause = _plain_cause(a, b, settings) if coupling.obstacle else None
    reason = cause or coupling.obstacle or _none_sure_enough(table, settings)
    kept = [f"Only {n_accepted:,} pairs known beforehand were accepted."] * bool(n_accepted)
    facts = " ".join([reason, *kept, _describe(a), _describe(b)])
    if cause:
        return Verdict("unrelated", facts)
    if coupling.is_unrelated:
        return Verdict("unrelated", f"The studies look unrelated. {facts} {_CHECK_INPUTS}")
    advice = "" if "--anchors" in reason else f" {_GIVE_ANCHORS}"
    return Verdict("cannot_tell", f"Cannot tell. {facts}{advice}")


def revised_verdict(before: Verdict, table: pd.DataFrame, settings: MatchSettings) -> Verdict:
    """The verdict after the confidences changed. A reason why nothing matched is kept."""
    if _has_own_matches(table) or (before.code == "matched" and table["accepted"].any()):
        return _matched(table)
    if before.code == "matched":
        return Verdict("cannot_tell", f"Cannot tell. {_none_sure_enough(table, settings)}")
    return before


def _has_own_matches(table: pd.DataFrame) -> bool:
    """Whether a pair is accepted that was not known beforehand."""
    is_known = table["decision"].notna() | (table["evidence_anchors"] > 0)
    return bool((table["accepted"] & ~is_known).any())


def _matched(table: pd.DataFrame) -> Verdict:
    accepted = table["confidence"][table["accepted"]]
    return Verdict(
        "matched",
        f"{len(accepted):,} matches, of about {table['confidence'].sum():,.0f} shared features; "
        f"{(1 - accepted).sum():,.1f} of the matches are expected to be false.",
    )


def _none_sure_enough(table: pd.DataFrame, settings: MatchSettings) -> str:
    return (
        f"The studies share about {counted(round(table['confidence'].sum()), 'feature')}, but no "
        f"pair reaches a confidence of {settings.min_confidence:g} at a false discovery rate of "
        f"{settings.fdr:g}. candidates.csv ranks the possible pairs."
    )


def _plain_cause(a: Side, b: Side, settings: MatchSettings) -> str | None:
    """Why the masses cannot correspond, where the tables themselves show it."""
    mass_a, mass_b = (side.mass[np.isfinite(side.mass)] for side in (a, b))
    if len(mass_a) == 0 or len(mass_b) == 0:
        return None
    mass_a = mass_a + (settings.mz_shift or 0)
    inside = [np.mean((x >= y[0]) & (x <= y[-1])) for x, y in ((mass_a, mass_b), (mass_b, mass_a))]
    if max(inside) < LEAST_COMMON_RANGE:
        overlap = "hardly overlap" if max(inside) else "do not overlap"
        return f"The m/z ranges of the studies {overlap}."
    if settings.mz_shift or a.has_neutral_masses or b.has_neutral_masses:
        return None
    stated = [np.unique(side.polarity()) for side in (a, b)]
    if any(len(signs) > 1 for signs in stated):
        return None
    sign_a, sign_b = (
        int(signs[0]) or apparent_polarity(side) for signs, side in zip(stated, (a, b), strict=True)
    )
    if sign_a * sign_b >= 0:
        return None
    basis = "" if stated[0][0] * stated[1][0] else " by the adducts that elute together,"
    return (
        f"The studies have opposite polarities:{basis} {a.name} is in "
        f"{_MODES[sign_a]} mode and {b.name} in {_MODES[sign_b]} mode, so they share no ion. To "
        f"match [M+H]+ with [M-H]-, pass --mz-shift {2 * sign_b * PROTON:.6f}."
    )


def _describe(side: Side) -> str:
    """Such as "a has 300 features, m/z 80-950, RT 0.4-14.0 min, positive mode."."""
    facts = [f"{side.name} has {counted(len(side), 'feature')}"]
    masses = "neutral masses" if side.has_neutral_masses else "m/z"
    for values, wording in (
        (side.mass, masses + " {:.0f} to {:.0f}"),
        (side.column("rt"), "RT {:.1f} to {:.1f} min"),
    ):
        if np.isfinite(values).any():
            facts.append(wording.format(np.nanmin(values), np.nanmax(values)))
    modes = [mode for sign, mode in _MODES.items() if sign in side.polarity()]
    return (
        ", ".join([*facts, " and ".join(modes) + " mode" if modes else "polarity not stated"]) + "."
    )


def evidence_use(
    a: Side, b: Side, coupling: Coupling, settings: MatchSettings, *, has_masses: bool
) -> dict[str, EvidenceUse]:
    likely = coupling.confidence > LIKELY
    n_namesakes = len(a.study.obs_names.intersection(b.study.obs_names))
    tried = coupling.tried
    if has_masses and n_namesakes >= FEWEST_SAMPLES:
        tried |= {"samples"}

    def use_of(kind: EvidenceKind) -> EvidenceUse:
        if kind.name in coupling.evidence:
            ratios = coupling.evidence[kind.name][likely]
            ratios = ratios[np.isfinite(ratios)]
            weight = round(float(ratios.sum() / max(len(ratios), 1)), 2)
            lacks_drift = kind.name == "rt" and not any(m.has_drift for m in coupling.methods)
            return EvidenceUse(True, _NO_DRIFT if lacks_drift else kind.if_used, weight)
        if not settings.allows(kind.name):
            return EvidenceUse(False, "Left out by --evidence.")
        if kind.needs_mz and not has_masses:
            return EvidenceUse(False, "The studies were matched without m/z.")
        return EvidenceUse(False, kind.if_ignored if kind.name in tried else kind.if_absent)

    return {kind.name: use_of(kind) for kind in EVIDENCE}


def fit_warnings(
    a: Side, b: Side, coupling: Coupling, anchors: AnchorCount, n_matches: int
) -> tuple[str, ...]:
    warnings = []
    if not coupling.converged and n_matches:
        warnings.append(f"The confidences were still moving after {coupling.iterations} rounds.")
    if anchors.given >= 5 and anchors.kept < 0.8 * anchors.given:
        warnings.append(
            f"The data bear out only {anchors.kept:,} of the {anchors.given:,} known pairs."
        )
    pairs = coupling.methods
    if pairs[0].mz_window is None:
        return tuple(warnings)
    for side, paired in ((a, [pair.a for pair in pairs]), (b, [pair.b for pair in pairs])):
        if without := int(np.isnan(side.mass).sum()):
            warnings.append(
                f"Features of {side.name} that cannot match for lack of an m/z: {without:,}."
            )
        if left := unpaired_methods(side, paired):
            warnings.append(
                f"Methods of {side.name} with no counterpart in the other study, so that their "
                f"features stay unmatched: {', '.join(left)}."
            )
    return tuple(warnings)


def revised_warnings(
    before: Sequence[str], table: pd.DataFrame, fits: Sequence[MethodFit]
) -> tuple[str, ...]:
    """The earlier warnings, with those about the accepted pairs brought up to date."""
    warnings = [text for text in before if not text.startswith((_ION_CONFLICTS, _ONE_METHOD))]
    if n_conflicts := table["ion_conflict"][table["accepted"]].count():
        warnings.append(
            f"{_ION_CONFLICTS}, charge or isotope: {n_conflicts:,}. See the column ion_conflict."
        )
    for fit in fits:
        others = [other for other in fits if other is not fit and other.n_matches]
        if others and (fault := _fault_of(fit, others)):
            name = " / ".join(dict.fromkeys(filter(None, (fit.method_a, fit.method_b))))
            warnings.append(f"{_ONE_METHOD}{name} {fault}. Check its m/z and RT in both studies.")
    return tuple(warnings)


def _fault_of(fit: MethodFit, others: Sequence[MethodFit]) -> str | None:
    """What sets one LC method apart from the others, which did match."""
    if fit.n_matches == 0:
        return "matched nothing"
    for what, unit, own, usual in (
        ("m/z", "ppm", fit.mz_scatter_ppm, [other.mz_scatter_ppm for other in others]),
        ("RT", "min", fit.rt_scatter, [other.rt_scatter for other in others]),
    ):
        known = [scatter for scatter in usual if scatter]
        if own and known and own > SUSPECT_SCATTER * (median := np.median(known)):
            return f"scatters by {own:.3g} {unit} in {what}, and the others by {median:.2g} {unit}"
    return None
