"""What a matching comes to, in a chemist's words. It describes the confidences as they are."""

import numpy as np
import pandas as pd

from featmatch.matching.evidence.likelihoods import FEWEST_SAMPLES
from featmatch.matching.methods import unpaired_methods
from featmatch.matching.route import Answer, Coupling
from featmatch.matching.side import Side
from featmatch.model.evidence import EVIDENCE, EvidenceKind
from featmatch.model.pair import LIKELY, AnchorCount, EvidenceUse, Verdict
from featmatch.model.settings import MatchSettings
from featmatch.model.wording import counted

_GIVE_ANCHORS = "Known pairs would help: give --anchors FILE, or compound names in both studies."
_CHECK_INPUTS = (
    "Check that both are in the same polarity, cover the same m/z range and list m/z rather than "
    "neutral masses."
)


def verdict_of(
    a: Side, b: Side, coupling: Coupling, table: pd.DataFrame, settings: MatchSettings
) -> Verdict:
    accepted, overlap = table[table["accepted"]], table["confidence"].sum()
    is_own_finding = accepted["decision"].isna() & ~(accepted["evidence_anchors"] > 0)
    if len(accepted) and (is_own_finding.any() or coupling.obstacle is None):
        return Verdict(
            "matched",
            f"{len(accepted):,} matches, of about {overlap:,.0f} shared features; "
            f"{(1 - accepted['confidence']).sum():,.1f} of the matches are expected to be false.",
        )
    reason = coupling.obstacle or (
        f"The studies share about {counted(round(overlap), 'feature')}, but no pair reaches a "
        f"confidence of {settings.min_confidence:g} at a false discovery rate of {settings.fdr:g}. "
        "candidates.csv ranks the possible pairs."
    )
    kept = [f"Only {len(accepted):,} pairs known beforehand were accepted."] * bool(len(accepted))
    facts = " ".join([reason, *kept, _describe(a), _describe(b)])
    if coupling.is_unrelated:
        return Verdict("unrelated", f"The studies look unrelated. {facts} {_CHECK_INPUTS}")
    advice = "" if "--anchors" in reason else f" {_GIVE_ANCHORS}"
    return Verdict("cannot_tell", f"Cannot tell. {facts}{advice}")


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
    modes = [mode for sign, mode in ((1, "positive"), (-1, "negative")) if sign in side.polarity()]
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
            return EvidenceUse(
                True, kind.if_used, round(float(ratios.sum() / max(len(ratios), 1)), 2)
            )
        if not settings.allows(kind.name):
            return EvidenceUse(False, "Left out by --evidence.")
        if kind.needs_mz and not has_masses:
            return EvidenceUse(False, "The studies were matched without m/z.")
        return EvidenceUse(False, kind.if_ignored if kind.name in tried else kind.if_absent)

    return {kind.name: use_of(kind) for kind in EVIDENCE}


def warnings_of(
    a: Side, b: Side, answer: Answer, table: pd.DataFrame, anchors: AnchorCount
) -> tuple[str, ...]:
    coupling, accepted, warnings = answer.coupling, table[table["accepted"]], []
    if not coupling.converged and len(accepted):
        warnings.append(f"The confidences were still moving after {coupling.iterations} rounds.")
    if anchors.given >= 5 and anchors.kept < 0.8 * anchors.given:
        warnings.append(
            f"The data bear out only {anchors.kept:,} of the {anchors.given:,} known pairs."
        )
    if n_conflicts := accepted["ion_conflict"].count():
        warnings.append(
            f"Matches that seem to differ in adduct, charge or isotope: {n_conflicts:,}. "
            "See the column ion_conflict."
        )
    if answer.parts[0].mz_window is None:
        return tuple(warnings)
    pairs = [part.methods for part in answer.parts]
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
