"""Build `var` from the columns of a table, once their roles are known."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from featmatch.chemistry.adducts import adduct_polarity
from featmatch.model.columns import as_flag
from featmatch.model.reading import ReadOptions
from featmatch.model.study import FEATURE_COLUMNS, TEXT_COLUMNS
from featmatch.readers.cells.delimited import text_of
from featmatch.readers.cells.numbers import typed, without_missing_words
from featmatch.readers.cells.table import Column, Table, header_key
from featmatch.readers.producers.catalogue import Producer
from featmatch.readers.roles.feature_columns import Roles, feature_ids
from featmatch.readers.roles.measurements import (
    add_measurements,
    complete_from_chemistry,
    complete_from_ids,
    unstated_unit,
    with_plain_times,
)
from featmatch.readers.roles.role_values import Values, charges
from featmatch.readers.vocabulary import identifications
from featmatch.readers.vocabulary.coded_ids import is_coded_id
from featmatch.readers.vocabulary.headers import AMOUNTS, feature_role, stated_unit
from featmatch.readers.vocabulary.sample_names import are_lc_methods, leading_marks

_SUMMARY = "(mean|average|avg|median|max|maximum|sum|total)?"
_LEVEL_HEADER = f"{_SUMMARY}(peak)?({'|'.join(AMOUNTS)}){_SUMMARY}|into|maxo|maxint"
_OWN_TEXT_COLUMNS = ("id_", "name_source", "name_in_source", "name_alt", "consensus_id")
_OF_THE_COMPOUND = ("formula", "inchikey", "database_id", "identification_level")

_GROUP, _ISOTOPES = "pcgroup|correlationgroupid|featuregroup", "isotopes?"
_NETWORK = "annotationnetworknumber|ionidentitiesiinid"
_LINKS, _PARENT = "postcurationresult", "isotopetrackingparentid"

_CAMERA_ISOTOPE = re.compile(r"\[(\d+)\]\[M(?:\+(\d))?\](\d?)[+-]")
_CAMERA_ADDUCT = re.compile(r"\[[^\]]+\]\d?[+-] (\d+\.?\d*)")
_MSDIAL_LINK = re.compile(r"(?:adduct linked to|isotope of) (\d+)")


def read_features(
    table: Table, roles: Roles, producer: Producer, options: ReadOptions, *, has_samples: bool
) -> tuple[pd.DataFrame, str | None]:
    """Give the standard columns of `var`, and the unit that the file's times have."""
    own = producer.own_export
    features = annotation_columns(table, roles, verbatim=own)
    charge = charges(table)
    stated = features.get("polarity", pd.Series(np.nan, features.index, dtype=object))
    polarity = stated if own else _polarity(features, charge)
    parts = _parts(features.get("method"), stated, polarity)
    ids = feature_ids(table, roles.get("id"), verbatim=own, parts=parts)
    if "rt" in roles:
        roles = roles | {"rt": with_plain_times(table, roles["rt"])}
    add_measurements(table, features, roles)
    unit = None
    if not own:
        unit = complete_from_ids(table, features, roles, options)
        complete_from_chemistry(table, features, roles, has_samples=has_samples)
    if "rt" in features and features["rt"].count():
        rt = features["rt"].to_numpy()
        stated = (c.facts.get("unit") or stated_unit(c.header)) if (c := roles.get("rt")) else None
        given = stated if options.rt_unit == "auto" else options.rt_unit
        usual = producer.rt_unit or unit
        unit = given or (usual if own else None) or unstated_unit(table, rt, ids, usual)
        features["rt"] = rt / 60 if unit == "seconds" else rt
    else:
        unit = None
    if not own:
        features = features.join(_ion_columns(table, ids, charge))
        if all(re.search("pos|neg", text, re.I) for text in ids):
            by_id = ids.map(identifications.polarity_from_word)
            polarity = polarity.where(polarity.notna() | (by_id.nunique() < 2), by_id)
        if polarity.count() or "polarity" in features:
            features["polarity"] = polarity
        if (
            "method" not in features
            and all(marks := leading_marks(ids))
            and are_lc_methods(set(marks))
        ):
            features["method"] = marks
            table.notes.append(f"Took the LC methods from the ids, such as {ids.iloc[0]!r}.")
    return features.set_axis(pd.Index(ids)), unit


def annotation_columns(table: Table, roles: Roles, *, verbatim: bool = False) -> pd.DataFrame:
    """Give the name and the other text columns of `var` that the table has."""
    features = pd.DataFrame(index=range(len(table.rows)))
    for role in (role for role in TEXT_COLUMNS if role in roles):
        text = table.text(roles[role], verbatim=verbatim)
        keep = verbatim or role in ("polarity", "method")
        features[role] = text if keep else without_missing_words(text)
    if "name_transferred" in roles:
        flags = table.text(roles["name_transferred"])
        features["name_transferred"] = as_flag(flags)
    if verbatim:
        return features
    if "adduct" in features:
        adducts = features["adduct"].map(lambda x: x.removeprefix("ION="), na_action="ignore")
        features["adduct"] = adducts.astype(object)
    if "database_id" in features:
        coded = features["database_id"].map(is_coded_id, na_action="ignore").eq(True)
        features["database_id"] = features["database_id"].where(~coded)
    if "name" in features:
        also_ids = "id" in roles and roles["name"].cells.equals(roles["id"].cells)
        features["name"], weak = identifications.split_names(features["name"], also_ids=also_ids)
        if weak.count():
            features["suggested_name"] = weak
            for role in features.columns.intersection(_OF_THE_COMPOUND):
                features[f"suggested_{role}"] = features[role].where(weak.notna())
                features[role] = features[role].where(weak.isna())
            table.notes.append(
                f"{weak.count():,} weak suggestions are kept as suggested_name, not as names."
            )
    return features


def with_extra_columns(
    features: pd.DataFrame, table: Table, extra: list[Column], *, own: bool
) -> pd.DataFrame:
    """Add columns under their headers, as numbers where they are all numbers."""
    added: dict[str, np.ndarray] = {}
    for column in extra:
        if not own and feature_role(column.header) and not Values(table, column).cells:
            continue  # An empty "name" would only stand in the way of the real one.
        name = column.header or f"column {table.columns.index(column) + 1}"
        while name in added or name in features or name in FEATURE_COLUMNS:
            name += " (file)"
        if not column.is_text:
            values = column.cells.to_numpy()
        elif own and name.startswith(_OWN_TEXT_COLUMNS):
            values = table.text(column, verbatim=True).to_numpy()
        else:
            values = typed(table.text(column, verbatim=own), table.notation).to_numpy()
        added[name] = values
    return pd.concat([features, pd.DataFrame(added, index=features.index)], axis=1)


def _polarity(features: pd.DataFrame, charge: pd.Series) -> pd.Series:
    """Take each feature's polarity from its column, or else its adduct, or else its charge."""
    text = features.reindex(columns=["polarity", "adduct"]).astype(object)
    clues = [
        text["polarity"].map(identifications.polarity_from_word, na_action="ignore"),
        text["adduct"].map(adduct_polarity, na_action="ignore"),
    ]
    if (charge < 0).any():  # Many producers write a positive charge in both polarities.
        clues.append(np.sign(charge).map({1: "positive", -1: "negative"}))
    polarity = pd.Series(np.nan, index=features.index, dtype=object)
    for clue in clues:
        polarity = polarity.where(polarity.notna(), clue.astype(object))
    return polarity


def _parts(method: pd.Series | None, stated: pd.Series, polarity: pd.Series) -> Iterator[pd.Series]:
    """Yield the labels that may tell repeated ids apart: the method, the polarity, and both."""
    short = polarity.dropna().map(lambda mode: mode[:3])
    # Where one polarity's rows follow the other's, a row without an adduct is of those around it.
    before, after = (short.reindex(polarity.index, method=way) for way in ("ffill", "bfill"))
    is_clear = (before == after) | before.isna() | after.isna()
    short = before.where(before.notna(), after).where(is_clear).astype(object)
    yield from ([] if method is None else [method])
    yield from (stated, short)
    yield from ([] if method is None else [method + "-" + short])


def level_column(var: pd.DataFrame) -> str | None:
    """Give the column that sums up each feature's intensity, for a table that has no samples."""
    amounts = [
        str(name)
        for name, column in var.select_dtypes("number").items()
        if re.fullmatch(_LEVEL_HEADER, header_key(str(name))) and (column > 0).mean() > 0.5
    ]
    return next(iter(amounts), None)


def _ion_columns(table: Table, ids: pd.Series, charge: pd.Series) -> pd.DataFrame:
    """Give in one form what CAMERA, MZmine and MS-DIAL say of the ions that belong together.

    `ion_group` holds features that co-elute and correlate, `ion_family` those that the program
    takes for one compound, and `isotope` is 0 for a monoisotopic peak, 1 for M+1 and so on.
    """
    if not (charge.count() or table.find(_GROUP, _ISOTOPES, _NETWORK, _LINKS, _PARENT)):
        return pd.DataFrame(index=ids.index)
    groups = text_of(table, _GROUP)
    camera = text_of(table, _ISOTOPES).str.extract(_CAMERA_ISOTOPE)
    tracked = _number(text_of(table, "isotopetrackingweightnumber"))
    isotope = _number(camera[1].fillna("0").where(camera[0].notna())).fillna(tracked[tracked >= 0])
    charge = charge.abs().fillna(_number(camera[2]))
    columns = pd.DataFrame(
        {
            "ion_group": "group " + groups,
            "ion_family": _families(len(ids), list(_memberships(table, ids, groups, camera[0]))),
            "isotope": isotope,
            "charge": charge.where(charge.isin(range(1, 10))),
        }
    )
    told = [name for name in columns if columns[name].count()]
    # A column that has the name already stays as the file gives it.
    return columns[
        [x for x in told if x != "charge" or "charge" not in (c.header for c in table.columns)]
    ]


def _number(text: pd.Series) -> pd.Series:
    return pd.to_numeric(text, errors="coerce").astype(float)


def _memberships(
    table: Table, ids: pd.Series, groups: pd.Series, clusters: pd.Series
) -> Iterator[tuple[int, str]]:
    """Yield a row and a label for each tie. Rows with a label in common are one family."""
    networks = text_of(table, _NETWORK)
    yield from ((row, f"network {cell}") for row, cell in networks.dropna().items())
    yield from ((row, f"isotopes {cell}") for row, cell in clusters.dropna().items())
    for row, cell in text_of(table, "adduct")[groups.notna()].dropna().items():
        # With several explanations of one ion, CAMERA has not decided.
        if found := _CAMERA_ADDUCT.fullmatch(cell):
            yield row, f"mass {found[1]} in {groups[row]}"
    links = text_of(table, _LINKS).dropna().map(_MSDIAL_LINK.findall)
    parents = text_of(table, _PARENT).dropna()
    parents = parents[parents.isin(ids)]
    if len(links) or len(parents):
        yield from ((row, f"id {cell}") for row, cell in enumerate(ids))
        yield from ((row, f"id {cell}") for row, cell in parents.items())
        yield from ((row, f"id {cell}") for row, cells in links.items() for cell in cells)


def _families(size: int, memberships: list[tuple[int, str]]) -> pd.Series:
    """Name the sets of rows that labels connect, leaving lone rows without a name."""
    if not memberships:
        return pd.Series([None] * size, dtype=object)
    from scipy import sparse

    rows, labels = zip(*memberships, strict=True)
    nodes = size + pd.factorize(np.array(labels))[0]
    graph = sparse.coo_array((np.ones(len(rows)), (rows, nodes)), shape=(nodes.max() + 1,) * 2)
    family = pd.Series(sparse.csgraph.connected_components(graph, directed=False)[1][:size])
    return family.map("family {}".format).where(family.duplicated(keep=False)).astype(object)
