"""What became of a feature in another study, and why. `explain` and the report both say this."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.model.evidence import EVIDENCE_KINDS, EVIDENCE_LABELS
from featmatch.model.pair import MethodFit
from featmatch.model.records import Records
from featmatch.model.wording import confidence_text, joined, threshold_text
from featmatch.views.pair_facts import SERIOUS_RIVAL, best_other_row, needed_confidence

# One study against another, seen from the first one's side.

Positions = NDArray[np.intp]


class Candidate(NamedTuple):
    """A feature of the other study that may be the partner."""

    row: int
    """Its place in the pair's table of candidates."""
    id: str
    confidence: float
    q_value: float
    accepted: bool
    decision: str | None
    ion_conflict: str | None
    rival_id: str | None
    """The best other feature that competes for the candidate."""
    rival_confidence: float
    rival_decision: str | None
    rival_accepted: bool


class Viewpoint:
    """Features are given by their positions in their studies."""

    def __init__(self, records: Records, study: str, other: str) -> None:
        self.study, self.other = study, other
        self.is_first = (study, other) in records.pairs
        self.pair = records.pairs[(study, other) if self.is_first else (other, study)]
        self.settings = records.run.settings.matching
        self.own, self.theirs = records.studies[study].var, records.studies[other].var
        own, theirs = ("id_a", "id_b") if self.is_first else ("id_b", "id_a")
        self._own_positions = self.own.index.get_indexer(self.pair.candidates[own])
        self.their_positions = self.theirs.index.get_indexer(self.pair.candidates[theirs])

    def candidates(self, features: Positions) -> dict[int, list[Candidate]]:
        """Each feature's candidates, best first."""
        table = self.pair.candidates
        rows = np.flatnonzero(np.isin(self._own_positions, features))
        rivals = best_other_row(self.their_positions)[rows]
        confidence, accepted = table["confidence"].to_numpy(), table["accepted"].to_numpy(bool)
        decision, own_ids = _texts(table, "decision"), self.own.index.to_numpy()
        nothing = np.array([None])  # what the rival -1 reads
        columns = (
            rows,
            self.theirs.index.to_numpy()[self.their_positions[rows]],
            confidence[rows],
            table["q_value"].to_numpy()[rows],
            accepted[rows],
            decision[rows],
            _texts(table, "ion_conflict")[rows],
            np.append(own_ids[self._own_positions], nothing)[rivals],
            np.append(confidence, np.nan)[rivals],
            np.append(decision, nothing)[rivals],
            np.append(accepted, False)[rivals],
        )
        found = defaultdict(list)
        values = zip(*(column.tolist() for column in columns), strict=True)
        for feature, candidate in zip(self._own_positions[rows].tolist(), values, strict=True):
            found[feature].append(Candidate(*candidate))
        return found

    @cached_property
    def evidence(self) -> dict[str, NDArray[np.float64]]:
        """Each kind's log likelihood ratio for each row of the candidates."""
        table = self.pair.candidates
        return {kind: table[f"evidence_{kind}"].to_numpy(dtype=float) for kind in EVIDENCE_KINDS}

    @cached_property
    def paired_methods(self) -> list[tuple[MethodFit, NDArray[np.bool_], NDArray[np.bool_]]]:
        """Each fit, and which features of this study and of the other belong to it."""
        found = []
        for fit in self.pair.findings.fits:
            own, theirs = (fit.method_a, fit.method_b)[:: 1 if self.is_first else -1]
            found.append((fit, _in_method(self.own, own), _in_method(self.theirs, theirs)))
        return found

    def fit_of(self, feature: int) -> MethodFit | None:
        return next((fit for fit, own, _ in self.paired_methods if own[feature]), None)

    @cached_property
    def own_masses(self) -> NDArray[np.float64]:
        return self._masses(self.own, is_second=not self.is_first)

    @cached_property
    def their_masses(self) -> NDArray[np.float64]:
        return self._masses(self.theirs, is_second=self.is_first)

    @cached_property
    def nearest(self) -> Positions:
        """For each feature, the other study's nearest in mass, within its method; else -1."""
        nearest = np.full(len(self.own), -1)
        for _, own, theirs in self.paired_methods:
            others = np.flatnonzero(theirs & np.isfinite(self.their_masses))
            if len(others):
                others = others[np.argsort(self.their_masses[others], kind="stable")]
                masses = self.their_masses[others]
                midpoints = (masses[1:] + masses[:-1]) / 2
                nearest[own] = others[np.searchsorted(midpoints, self.own_masses[own])]
        return nearest

    @cached_property
    def polarities(self) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
        return _texts(self.own, "polarity"), _texts(self.theirs, "polarity")

    def _masses(self, features: pd.DataFrame, *, is_second: bool) -> NDArray[np.float64]:
        """A study's masses as they were compared, without the shift between the two."""
        column = self.pair.findings.mass_column
        if column not in features or features[column].isna().all():
            column = "neutral_mass" if column == "mz" else "mz"
        masses = features.reindex(columns=[column]).to_numpy(dtype=float)[:, 0]
        return masses - (self.pair.findings.mz_shift if is_second else 0)


def _texts(table: pd.DataFrame, column: str) -> NDArray[np.object_]:
    """A column with None for what is missing, also where the table lacks the whole of it."""
    if column not in table:
        return np.full(len(table), None)
    return table[column].to_numpy(dtype=object, na_value=None)


def _in_method(features: pd.DataFrame, method: str | None) -> NDArray[np.bool_]:
    if method is None:
        return np.ones(len(features), dtype=bool)
    return features["method"].isin([method]).to_numpy()


# What became of a feature in another study, and why. `explain` and the report both say this.

_CLEARLY_AGAINST = -1.0
"""A log likelihood ratio of about 3 to 1 against."""


def conclude(
    viewpoint: Viewpoint, feature: int, candidates: Sequence[Candidate], merged_with: str | None
) -> str:
    """`merged_with` is the other study's feature in this feature's merged row."""
    accepted = next((candidate for candidate in candidates if candidate.accepted), None)
    if accepted is None:
        text = f"Not matched. {_why_unmatched(viewpoint, feature, candidates)}"
    elif accepted.decision == "forced":
        text = f"Matched to {accepted.id}, because --decisions forces the pair."
    else:
        text = f"Matched to {accepted.id}, with confidence {confidence_text(accepted.confidence)}."
    if accepted is not None and accepted.id != merged_with:
        text += " The other studies overrule this match, so the two are not merged."
    if merged_with is not None and (accepted is None or accepted.id != merged_with):
        text += f" Matches with other studies put it in one row with {merged_with}."
    return text


def _why_unmatched(viewpoint: Viewpoint, feature: int, candidates: Sequence[Candidate]) -> str:
    if not candidates:
        return _why_no_candidate(viewpoint, feature)
    rejected = [candidate.id for candidate in candidates if candidate.decision == "rejected"]
    if not rejected:
        return _why_too_weak(viewpoint, candidates, "candidate")
    others = [candidate for candidate in candidates if candidate.decision != "rejected"]
    rest = _why_too_weak(viewpoint, others, "other candidate") if others else None
    return f"--decisions rejects {joined(rejected)}. {rest or 'It has no other candidate.'}"


def _why_no_candidate(viewpoint: Viewpoint, feature: int) -> str:
    other, fit = viewpoint.other, viewpoint.fit_of(feature)
    if fit is None:
        return f"No method of {other} was paired with its own."
    if fit.mz_window is None:
        return (
            f"No feature of {other} was ever paired with it. Without m/z, that is also the fate "
            "of a feature that is too constant or too sparse to correlate."
        )
    mass, nearest = viewpoint.own_masses[feature], viewpoint.nearest[feature]
    if np.isnan(mass):
        return "It has no m/z."
    if nearest < 0:
        return f"{other} has no m/z to compare it with."
    distance = abs(viewpoint.their_masses[nearest] - mass)
    own, theirs = viewpoint.polarities
    is_opposite = {own[feature], theirs[nearest]} == {"positive", "negative"}
    is_the_cause = is_opposite and not viewpoint.pair.findings.mz_shift
    return (
        f"{other} has no candidate within the m/z window, {fit.mz_window}. The nearest mass is "
        f"that of {viewpoint.theirs.index[nearest]}, {distance:.4f} Da "
        f"({1e6 * distance / mass:,.0f} ppm) away"
        + (", which has the other polarity." if is_the_cause else ".")
    )


def _why_too_weak(viewpoint: Viewpoint, candidates: Sequence[Candidate], which: str) -> str:
    best, study, settings = candidates[0], viewpoint.study, viewpoint.settings
    opening = f"Its best {which}, {best.id},"
    if best.rival_decision == "forced":
        return f"{opening} is forced to {best.rival_id} of {study} by --decisions."
    if best.rival_accepted:
        return (
            f"{opening} is matched to {best.rival_id} of {study} instead, with confidence "
            f"{confidence_text(best.rival_confidence)}."
        )
    confidence = confidence_text(best.confidence)
    if best.confidence >= settings.min_confidence and best.q_value > settings.fdr:
        return (
            f"{opening} has confidence {confidence}, but a q-value of {best.q_value:.3g}, above "
            f"--fdr {settings.fdr:g}."
        )
    needed = threshold_text(needed_confidence(viewpoint.pair, settings))
    close = [other for other in candidates if other.confidence >= SERIOUS_RIVAL]
    if len(close) > 1:
        options = joined(f"{other.id} ({confidence_text(other.confidence)})" for other in close)
        return f"The evidence cannot decide between {options}; a match needs {needed}."
    text = f"{opening} has confidence {confidence}, and a match needs {needed}."
    if best.rival_confidence >= SERIOUS_RIVAL:
        text += (
            f" {best.rival_id} of {study} competes for it, with confidence "
            f"{confidence_text(best.rival_confidence)}."
        )
    against = [
        EVIDENCE_LABELS[kind]
        for kind, ratios in viewpoint.evidence.items()
        if ratios[best.row] <= _CLEARLY_AGAINST
    ]
    if best.ion_conflict:
        against.append(f"the ions ({best.ion_conflict.rstrip('.')})")
    return f"{text} Against it: {joined(against)}." if against else text
