"""Facts about a matched pair of studies that the report, the charts and `explain` all need."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from featmatch.model.arrays import Indices
from featmatch.model.evidence import EVIDENCE_KINDS
from featmatch.model.pair import MethodFit, PairMatch
from featmatch.model.records import Records
from featmatch.model.settings import MatchSettings
from featmatch.model.study import features_by_method

SERIOUS_RIVAL = 0.1
"""The confidence from which a rival pair is worth a look."""


def needed_confidence(pair: PairMatch, settings: MatchSettings) -> float:
    """The confidence that a pair needed to be accepted, by whichever limit was stricter."""
    threshold = pair.findings.threshold
    return settings.min_confidence if threshold is None else threshold


def rounded_down(confidence: ArrayLike) -> NDArray[np.float64]:
    """To four decimals, so that no pair seems to reach a threshold that it missed."""
    return np.floor(np.asarray(confidence, dtype=float) * 10_000 + 1e-6) / 10_000


def best_other_row(features: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each row of candidates, the first other row with the same feature, or -1.

    >>> best_other_row(np.array([4, 2, 4, 4])).tolist()
    [2, -1, 0, 0]
    """
    rows = np.arange(len(features))
    first, second = np.full((2, features.max(initial=0) + 1), -1)
    found, places = np.unique(features, return_index=True)
    first[found] = places
    later = rows[first[features] != rows]
    found, places = np.unique(features[later], return_index=True)
    second[found] = later[places]
    return np.where(first[features] == rows, second[features], first[features])


def fit_numbers(pair: PairMatch) -> NDArray[np.intp]:
    """For each candidate, the place of its methods in `fits`; -1 if they were not paired."""
    table, fits = pair.candidates, pair.findings.methods
    numbers = np.full(len(table), -1 if fits else 0)
    for number, fit in enumerate(fits):
        is_of_fit = np.ones(len(table), dtype=bool)
        for column, method in (("method_a", fit.method_a), ("method_b", fit.method_b)):
            if method is not None:
                is_of_fit &= table[column].isin([method]).to_numpy()
        numbers[is_of_fit] = number
    return numbers


def method_label(fit: MethodFit) -> str:
    """The names of two paired methods; empty where the studies name none."""
    return " with ".join(dict.fromkeys(filter(None, (fit.method_a, fit.method_b))))


def pairs_with_guides(records: Records) -> dict[tuple[str, str], PairMatch]:
    """The pairs of a study and a guide."""
    guides = set(records.guides)
    return {
        names: records.all_pairs[names]
        for names in records.all_pairs
        if len(guides.intersection(names)) == 1
    }


def main_pairs(records: Records) -> Mapping[tuple[str, str], PairMatch]:
    """The pairs by which a run is judged: those of its studies or, of one study, its guides'."""
    return records.pairs or pairs_with_guides(records)


def unpaired_methods(records: Records, study: str) -> list[str]:
    """The study's LC methods that have no counterpart in some study that it was matched with."""
    methods = [name for name in features_by_method(records.all_studies[study].var) if name]
    unpaired: set[str] = set()
    for names, pair in records.pairs.items() if len(methods) > 1 else ():
        if study in names and pair.findings.methods:
            paired = {
                (fit.method_a, fit.method_b)[names.index(study)] for fit in pair.findings.fits
            }
            unpaired |= set() if None in paired else set(methods) - paired
    return [name for name in methods if name in unpaired]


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
    studies_for: str | None
    studies_against: str | None
    rival_id: str | None
    """The best other feature that competes for the candidate."""
    rival_confidence: float
    rival_decision: str | None
    rival_accepted: bool


class Viewpoint:
    """One study against another, seen from the first. Features are given by their positions."""

    def __init__(self, records: Records, study: str, other: str) -> None:
        self.study, self.other = study, other
        self.is_first = (study, other) in records.all_pairs
        self.pair = records.all_pairs[(study, other) if self.is_first else (other, study)]
        self.has_guide = study in records.guides or other in records.guides
        self.settings = records.run.settings.matching
        self.own, self.theirs = records.all_studies[study].var, records.all_studies[other].var
        own, theirs = ("id_a", "id_b") if self.is_first else ("id_b", "id_a")
        self._own_positions = self.own.index.get_indexer(self.pair.candidates[own])
        self.their_positions = self.theirs.index.get_indexer(self.pair.candidates[theirs])

    def candidates(self, features: Indices) -> dict[int, list[Candidate]]:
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
            *(_texts(table, c)[rows] for c in ("ion_conflict", "studies_for", "studies_against")),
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
    def nearest(self) -> Indices:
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
