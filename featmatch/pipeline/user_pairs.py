"""The user's own pairs: anchors that guide the matching, and decisions that overrule it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, NamedTuple

import pandas as pd
from anndata import AnnData

from featmatch.model.errors import InputError
from featmatch.model.pair import UserPairs
from featmatch.model.run import Decision
from featmatch.pipeline.options import Job
from featmatch.pipeline.sources import label_of
from featmatch.readers import read_side_table

Feature = tuple[str, str]
"""A study's name and a feature's id."""

_WORDS: dict[str, Literal["forced", "rejected", "name", "withdrawn"]] = {
    **dict.fromkeys(("force", "forced", "accept", "accepted"), "forced"),
    **dict.fromkeys(("reject", "rejected"), "rejected"),
    **dict.fromkeys(("withdraw", "withdrawn"), "withdrawn"),
    "name": "name",
}


@dataclass(frozen=True)
class Opinions:
    anchors: tuple[tuple[str, str, str, str], ...]
    decisions: tuple[Decision, ...]

    @cached_property
    def by_studies(self) -> dict[tuple[str, str], UserPairs]:
        """The anchors of each pair of studies."""
        found: dict[tuple[str, str], list[tuple[str, str]]] = {}
        for a, id_a, b, id_b in self.anchors:
            found.setdefault((a, b), []).append((id_a, id_b))
        return {names: UserPairs(tuple(ids)) for names, ids in found.items()}


class Row(NamedTuple):
    """The features that a row of a table names, and where it stands."""

    features: list[Feature]
    place: str


def read_opinions(job: Job, studies: Mapping[str, AnnData]) -> Opinions:
    """Read the anchors and decisions, and check them against the studies and each other."""
    earlier = job.earlier.run if job.earlier else None
    anchors = list(earlier.anchors if earlier else ())
    if job.anchors is not None:
        table, label = read_side_table(job.anchors), label_of(job.anchors, "anchors")
        # A table of anchors may have gaps, as one with a column for each study must.
        rows = (row for row in _feature_rows(table, label, studies) if len(row.features) > 1)
        anchors += [(*first, *second) for row in rows for first, second in _pairs(row, studies)]
    decisions = _read_decisions(job.decisions, earlier.decisions if earlier else (), studies)
    return Opinions(tuple(dict.fromkeys(anchors)), decisions)


def _read_decisions(
    source: Any, earlier: Sequence[Decision], studies: Mapping[str, AnnData]
) -> tuple[Decision, ...]:
    """The decisions that stand: the earlier ones that the table leaves alone, then its own."""
    if source is None:
        return tuple(earlier)
    table, label = read_side_table(source), label_of(source, "decisions")
    column = _find_column(table, "decision")
    if column is None:
        raise InputError(f"{label}: there is no column 'decision'. Add one, with force or reject.")
    table = table[table[column].fillna("").str.strip() != ""]
    places: dict[Decision, str] = {}
    mentioned: set[tuple[str | None, ...]] = set()
    for row, text in zip(_feature_rows(table, label, studies), table[column], strict=True):
        kind = _WORDS.get(text.strip().lower())
        if kind is None:
            raise InputError(
                f"{row.place}: the decision is {text!r}. Write force or reject for a pair, name "
                "for the feature whose name should win, withdraw to take back an earlier "
                "decision, or leave it empty."
            )
        subjects: list[tuple[str, str, str | None, str | None]]
        if kind == "name":
            subjects = [(*_named_feature(row, studies), None, None)]
        elif kind == "withdrawn" and len(row.features) == 1:
            subjects = [(*row.features[0], None, None)]
        else:
            subjects = [(*first, *second) for first, second in _pairs(row, studies)]
        mentioned.update(subjects)
        for subject in subjects if kind != "withdrawn" else ():
            places.setdefault(Decision(*subject, kind), row.place)  # type: ignore[arg-type]
    # Forcing a feature to a new partner takes back its earlier partner in that study.
    claimed = {end for decision in places for end in _claims(decision)}
    kept = [d for d in earlier if astuple(d)[:4] not in mentioned and not claimed & _claims(d)]
    places = dict.fromkeys(kept, f"{label}, with the result's own decisions") | places
    _refuse_contradictions(places)
    return tuple(sorted(places, key=lambda d: ("forced", "rejected", "name").index(d.decision)))


def _claims(row: Decision) -> set[tuple[str | None, ...]]:
    """Each feature of a forced pair, with the study in which it then has its partner."""
    if row.decision != "forced":
        return set()
    return {(row.study_a, row.id_a, row.study_b), (row.study_b, row.id_b, row.study_a)}


def _pairs(row: Row, studies: Mapping[str, AnnData]) -> Iterator[tuple[Feature, Feature]]:
    """Every two of a row's features, in the order of their studies."""
    if not 2 <= len(row.features) == len(dict(row.features)):
        raise InputError(f"{row.place}: a pair needs two features, from different studies.")
    order = list(studies)
    return combinations(sorted(row.features, key=lambda feature: order.index(feature[0])), 2)


def _named_feature(row: Row, studies: Mapping[str, AnnData]) -> Feature:
    if len(row.features) != 1:
        raise InputError(
            f"{row.place}: the decision 'name' is about one feature. Give the one whose name "
            "should win as study_a and id_a, and leave study_b and id_b empty."
        )
    study, feature = row.features[0]
    if pd.isna(studies[study].var.at[feature, "name"]):
        raise InputError(
            f"{row.place}: {feature!r} has no name in {study}. Choose a feature that has one, or "
            "name it with --annotations."
        )
    return study, feature


def _refuse_contradictions(places: Mapping[Decision, str]) -> None:
    """Follow the forced pairs through all studies."""
    groups: dict[Feature, dict[str, str]] = {}
    for kind in ("forced", "rejected"):
        for row, place in places.items():
            if row.decision != kind:
                continue
            first, second = (row.study_a, row.id_a), (str(row.study_b), str(row.id_b))
            one, other = groups.get(first, dict([first])), groups.get(second, dict([second]))
            if kind == "rejected" and one is other:
                raise InputError(
                    f"{place}: it rejects {first[1]!r} with {second[1]!r}, which other rows force "
                    "together. Remove or withdraw one of the decisions."
                )
            if kind == "rejected" or one is other:
                continue
            for study in one.keys() & other.keys():
                raise InputError(
                    f"{place}: with the decisions before it, it forces two features of {study} "
                    f"together, {one[study]!r} and {other[study]!r}. Remove or withdraw one."
                )
            groups |= dict.fromkeys((joined := one | other).items(), joined)


# Reading a table whose rows name features.


def _find_column(table: pd.DataFrame, name: str) -> str | None:
    """The column of that name; failing that, whatever its case and punctuation."""

    def bare(header: str) -> str:
        return re.sub(r"[\W_]", "", header).casefold()

    fitting = (column for column in table if bare(str(column)) == bare(name))
    return name if name in table else next(fitting, None)


def _feature_rows(table: pd.DataFrame, label: str, studies: Mapping[str, AnnData]) -> Iterator[Row]:
    # No two studies' names differ only in case.
    names = {name.casefold(): name for name in studies}
    for row, cells in zip(table.index, _features_by_row(table, label, list(studies)), strict=True):
        place, features = f"{label}, row {row}", []
        for given, feature in cells:
            if pd.isna(feature):
                continue
            if (study := names.get(str(given).casefold())) is None:
                raise InputError(f"{place}: no study is named {given!r}: {', '.join(studies)} are.")
            if (found := _id_meant(feature, studies[study].var_names)) is None:
                raise InputError(
                    f"{place}: {study} has no feature {feature!r}; its ids look like "
                    f"{studies[study].var_names[0]!r}. Check the id and the order of the columns."
                )
            features.append((study, found))
        yield Row(features, place)


def _id_meant(text: str, ids: pd.Index) -> str | None:
    """The id itself, or the one that a spreadsheet or pandas took for a number and rewrote.

    >>> [_id_meant(text, pd.Index(["007", "12"])) for text in ("7", "12.0", "12.000")]
    ['007', '12', None]
    """
    if text in ids:
        return text
    if not (number := re.fullmatch(r"([0-9]+)(\.0)?", text)):
        return None
    fitting = [padded for n in range(10) if (padded := "0" * n + number[1]) in ids]
    return fitting[0] if len(fitting) == 1 else None


def _features_by_row(
    table: pd.DataFrame, label: str, studies: list[str]
) -> Iterator[tuple[Feature, ...]]:
    """Read `study_a, id_a, study_b, id_b`; or `id_<study>` columns; or `id_a, id_b` alone."""
    id_a, id_b, study_a, study_b = (
        _find_column(table, c) for c in ("id_a", "id_b", "study_a", "study_b")
    )
    wide = {name: column for name in studies if (column := _find_column(table, f"id_{name}"))}
    if id_a and id_b and study_a and study_b:
        sides = [(table[study_a], table[id_a]), (table[study_b], table[id_b])]
    elif len(wide) >= 2:
        sides = [([name] * len(table), table[column]) for name, column in wide.items()]
    elif id_a and id_b and len(studies) == 2:
        sides = [([studies[0]] * len(table), table[id_a]), ([studies[1]] * len(table), table[id_b])]
    elif id_a and study_a and not id_b and _find_column(table, "decision"):  # only names are chosen
        sides = [(table[study_a], table[id_a])]
    else:
        needed = "id_a and id_b" if len(studies) == 2 else "study_a, id_a, study_b and id_b"
        raise InputError(
            f"{label}: it needs the columns {needed}, as in matches.csv, but has "
            f"{', '.join(map(repr, table.columns))}."
        )
    return zip(*(zip(*side, strict=True) for side in sides), strict=True)
