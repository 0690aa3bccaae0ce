"""The user's own pairs: anchors that guide the matching, and decisions that overrule it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, NamedTuple

import pandas as pd
from anndata import AnnData

from featmatch.model.errors import InputError
from featmatch.model.pair import UserPairs
from featmatch.model.run import Decision
from featmatch.pipeline.options import Job, label_of
from featmatch.readers import read_side_table

# Read a table whose rows name features, as the anchors and the decisions do.

Feature = tuple[str, str]
"""A study's name and a feature's id."""


class Row(NamedTuple):
    """The features that a row names, and where it stands."""

    features: list[Feature]
    place: str


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """The column of that name; failing that, whatever its case and punctuation."""

    def bare(header: str) -> str:
        return re.sub(r"[\W_]", "", header).casefold()

    fitting = (column for column in table if bare(str(column)) == bare(name))
    return name if name in table else next(fitting, None)


def feature_rows(table: pd.DataFrame, label: str, studies: Mapping[str, AnnData]) -> Iterator[Row]:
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
        find_column(table, c) for c in ("id_a", "id_b", "study_a", "study_b")
    )
    wide = {name: column for name in studies if (column := find_column(table, f"id_{name}"))}
    if id_a and id_b and study_a and study_b:
        sides = [(table[study_a], table[id_a]), (table[study_b], table[id_b])]
    elif len(wide) >= 2:
        sides = [([name] * len(table), table[column]) for name, column in wide.items()]
    elif id_a and id_b and len(studies) == 2:
        sides = [([studies[0]] * len(table), table[id_a]), ([studies[1]] * len(table), table[id_b])]
    elif id_a and study_a and not id_b and find_column(table, "decision"):  # only names are chosen
        sides = [(table[study_a], table[id_a])]
    else:
        needed = "id_a and id_b" if len(studies) == 2 else "study_a, id_a, study_b and id_b"
        raise InputError(
            f"{label}: it needs the columns {needed}, as in matches.csv, but has "
            f"{', '.join(map(repr, table.columns))}."
        )
    return zip(*(zip(*side, strict=True) for side in sides), strict=True)


# The user's own pairs: anchors that guide the matching, and decisions that overrule it.

_Kind = Literal["forced", "rejected", "name"]
_DECISIONS: dict[str, _Kind] = {
    **dict.fromkeys(("force", "forced", "accept", "accepted"), "forced"),
    **dict.fromkeys(("reject", "rejected"), "rejected"),
    "name": "name",
}


@dataclass(frozen=True)
class Opinions:
    by_studies: dict[tuple[str, str], UserPairs]
    decisions: tuple[Decision, ...]


class _Pair(NamedTuple):
    """Two features, in the order of their studies."""

    first: Feature
    second: Feature
    place: str


def read_opinions(job: Job, studies: Mapping[str, AnnData]) -> Opinions:
    """Read the anchors and decisions, and check them against the studies and each other."""
    anchors: list[Row] = []
    if job.anchors is not None:
        # A table of anchors may have gaps, as one with a column for each study must.
        rows = feature_rows(read_side_table(job.anchors), label_of(job.anchors, "anchors"), studies)
        anchors = [row for row in rows if len(row.features) > 1]
    decided = _read_decisions(job.decisions, studies)
    forced, rejected = _pairs(decided["forced"], studies), _pairs(decided["rejected"], studies)
    _refuse_contradictions(forced, rejected, job.settings.reference)
    decisions = [
        *(Decision(*pair.first, *pair.second, "forced") for pair in forced),
        *(Decision(*pair.first, *pair.second, "rejected") for pair in rejected),
        *(Decision(*_named_feature(row, studies), None, None, "name") for row in decided["name"]),
    ]
    by_studies = _by_studies(_pairs(anchors, studies), forced, rejected)
    return Opinions(by_studies, tuple(dict.fromkeys(decisions)))


def _read_decisions(source: Any, studies: Mapping[str, AnnData]) -> dict[_Kind, list[Row]]:
    decided: dict[_Kind, list[Row]] = {"forced": [], "rejected": [], "name": []}
    if source is None:
        return decided
    table, label = read_side_table(source), label_of(source, "decisions")
    column = find_column(table, "decision")
    if column is None:
        raise InputError(f"{label}: there is no column 'decision'. Add one, with force or reject.")
    table = table[table[column].fillna("").str.strip() != ""]
    for row, text in zip(feature_rows(table, label, studies), table[column], strict=True):
        kind = _DECISIONS.get(text.strip().lower())
        if kind is None:
            raise InputError(
                f"{row.place}: the decision is {text!r}. Write force or reject for a pair, name "
                "for the feature whose name should win, or leave it empty."
            )
        decided[kind].append(row)
    return decided


def _pairs(rows: Iterable[Row], studies: Mapping[str, AnnData]) -> list[_Pair]:
    order = {name: place for place, name in enumerate(studies)}
    pairs = []
    for features, place in rows:
        if not 2 <= len(features) == len(dict(features)):
            raise InputError(f"{place}: a pair needs two features, from different studies.")
        in_order = sorted(features, key=lambda feature: order[feature[0]])
        pairs += [_Pair(*pair, place) for pair in combinations(in_order, 2)]
    return pairs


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


def _by_studies(
    anchors: list[_Pair], forced: list[_Pair], rejected: list[_Pair]
) -> dict[tuple[str, str], UserPairs]:
    """Deal the pairs out to the pairs of studies. A rejection overrules an anchor."""
    refused = {(pair.first, pair.second) for pair in rejected}
    anchors = [pair for pair in anchors if (pair.first, pair.second) not in refused]
    found: dict[tuple[str, str], list[list[tuple[str, str]]]] = {}
    for kind, pairs in enumerate((anchors, forced, rejected)):
        for (a, id_a), (b, id_b), _ in pairs:
            found.setdefault((a, b), [[], [], []])[kind].append((id_a, id_b))
    return {
        studies: UserPairs(*(tuple(dict.fromkeys(ids)) for ids in kinds))
        for studies, kinds in found.items()
    }


def _refuse_contradictions(
    forced: list[_Pair], rejected: list[_Pair], reference: str | None
) -> None:
    """Follow the forced pairs through all studies."""
    groups: dict[Feature, dict[str, str]] = {}
    for first, second, place in forced:
        one, other = groups.get(first, dict([first])), groups.get(second, dict([second]))
        if reference not in (None, first[0], second[0]):
            raise InputError(
                f"{place}: with --reference, {first[0]} and {second[0]} are not matched with each "
                "other. Force each feature to its partner in the reference instead."
            )
        for study in one.keys() & other.keys() if one is not other else ():
            raise InputError(
                f"{place}: with the rows above, it forces two features of {study} together, "
                f"{one[study]!r} and {other[study]!r}. Remove one of the decisions."
            )
        groups |= dict.fromkeys((joined := one | other).items(), joined)
    for first, second, place in rejected:
        if first in groups and groups[first] is groups.get(second):
            raise InputError(
                f"{place}: it rejects {first[1]!r} with {second[1]!r}, which other rows force "
                "together. Remove one of the decisions."
            )
