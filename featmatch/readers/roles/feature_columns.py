"""Decide which columns hold the id, m/z, retention time and annotations.

A column's values decide its role, and its header says how much they must show. Under a usual
header the role must be possible, under a header that hints at it likely, and under any other
certain. `role_values` judges the values.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from featmatch.chemistry.adducts import formula_mass, has_open_bond
from featmatch.model.errors import InputError
from featmatch.model.reading import NO_COLUMN, ReadOptions
from featmatch.model.wording import quoted
from featmatch.readers.cells.numbers import parse_numbers
from featmatch.readers.cells.table import (
    Column,
    Table,
    at_both_ends,
    find_key,
    header_key,
    looks_numeric,
    share,
)
from featmatch.readers.producers.catalogue import Producer
from featmatch.readers.roles.role_values import FITS, Fit, Values, looks_like_times
from featmatch.readers.vocabulary.coded_ids import is_coded_id
from featmatch.readers.vocabulary.headers import (
    FEATURE_HEADERS,
    PLACE_ROLES,
    ROW_NUMBER_HEADER,
    WEAK_ID_HEADER,
    Suggests,
    feature_role,
    header_words,
    name_family,
    names_an_amount,
    stated_unit,
    suggestions,
)

Roles = dict[str, Column]


@dataclass(frozen=True)
class _Words:
    """Patterns for the words of a header that is none of a role's usual ones."""

    hint: str = "(?!)"
    allow: str = ""
    """Where values alone may give the role; by default, under any header."""
    veto: str = "(?!)"


_OF_A_VALUE = (
    r"diff\w*|delta|errors?|dev|ppm|mda|width|window|start|end|max|left|right|sd|std\w*|cv|rsd|score"
    r"|shift|tol\w*|drift|range|match\w*|index|ri|product|fragments?"
)
_UNSURE = r"guess|candidates?|putative|possible|suggested|tentative|predicted"
_MZ = r"(\b|calc|theo|quant)m ?z(\b|\d)|^mz(?!min|max|ml|xml|cloud|vault)"
_WORDS = {
    # A hint has no digit, since "MZ1" may be a twin, and "RT1" a sample kept at room temperature.
    "mz": _Words(
        hint=rf"^(?!.*\d).*({_MZ})|^ms ?1 m ?z",
        allow=rf"{_MZ}|\b(ion|precursor)\b|^m (h|na)$",
        veto=f"min|{_OF_A_VALUE}",
    ),
    "rt": _Words(
        hint=r"^(?!.*\d).*(\b(rt|t ?r|ret|time|t(mean|med))\b|retention|^rt[a-z]+(?<!max|min)\b)",
        veto=_OF_A_VALUE,
    ),
    "polarity": _Words(
        hint=r"\b(esi|mode|pol\w*|ioni[sz]ation|method|platform|assay)\b",
        veto=r"direction|sign|association|correlation|effect|trend|regulation|change",
    ),
    "method": _Words(veto="class|category"),
    "adduct": _Words(veto=rf"{_UNSURE}|partners?|match\w*"),
    "formula": _Words(allow="formula", veto=f"{_UNSURE}|ion|adduct"),
    "inchikey": _Words(veto=_UNSURE),
    "database_id": _Words(veto=_UNSURE),
    "name": _Words(
        hint=r"\b(names?|match|identity|annotations?|analytes?|molecules?|lipids?( ion| molec)?)$",
        veto=f"{_UNSURE}|file|sample|class|group|pathway|adduct|method|type|library|database"
        r"|shared|istd|standard|comments?|notes?|descriptions?",
    ),
}
_MAY_SHARE = ({"name", "id"}, {"polarity", "method"})
_THEORETICAL = re.compile(r"\b(calc\w*|theo\w*|ref\w*|lib\w*|expected|predicted|exact)\b")
_IN_WORDS = {"mz": "m/z", "rt": "retention time"}

_WEAK_ID_HEADER = re.compile(f"name|x|{WEAK_ID_HEADER}")
_ID_WORD = re.compile(r"\b(id|identifier|features?|peaks?|key|code|compound)$")
_FOREIGN_ID = re.compile(r"hmdb|kegg|chebi|pubchem|\bcas\b|inchi|smiles|database|lipid ?maps")


def flag(role: str) -> str:
    return f"--{role.replace('_', '-')}-column"


def find_roles(table: Table, producer: Producer, options: ReadOptions) -> Roles:
    """Options come first, then the layout, the usual headers, the hints, and values alone."""
    roles = _stated_roles(table, options)
    named_samples = {name for names in options.sample_columns or () for name in names.split(",")}
    usable = [c for c in table.columns if c.sample is None and c.header not in named_samples]
    unwanted = {"mz", "neutral_mass"} if options.mz_column == NO_COLUMN else set()
    values_of = cache(partial(Values, table))

    def free_for(role: str) -> list[Values]:
        taken = {column for other, column in roles.items() if {role, other} not in _MAY_SHARE}
        return [values_of(column) for column in usable if column not in taken]

    for role in (role for role in FEATURE_HEADERS if role not in {*roles, *unwanted}):
        if column := _by_usual_header(table, role, free_for(role), producer):
            roles[role] = column
    if producer.own_export:
        return roles
    if "id" not in roles and (ids := _likeliest_ids(table, free_for("id"), roles, producer)):
        roles["id"] = ids
    if producer.usual_headers_only or producer.marks_samples:
        return roles
    unwanted |= {role for role, headers in producer.columns.items() if not headers}
    for least in (Fit.LIKELY, Fit.CERTAIN):
        for role in (role for role in _WORDS if role not in {*roles, *unwanted}):
            if column := _by_other_header(table, role, at_both_ends(free_for(role)), least):
                roles[role] = column
    if "formula" in roles and "mz" not in {*roles, *unwanted} and not options.neutral_mass_column:
        headed = roles.get("neutral_mass")
        others = [values.column for values in free_for("mz") if "mass" in values.column.key]
        if found := _mass_by_formulas(table, roles["formula"], [headed] if headed else others):
            roles.pop("neutral_mass", None)
            roles |= found
    return roles


def _stated_roles(table: Table, options: ReadOptions) -> Roles:
    roles = {
        role: named_column(table, role, str(header))
        for role in ("id", "mz", "neutral_mass", "rt", "name")
        if (header := getattr(options, f"{role}_column")) is not None
        if (role, header) != ("mz", NO_COLUMN)
    }
    for role in ("mz", "neutral_mass"):
        # Masses that are part of a text are read with the ids.
        if role in roles and share(looks_numeric, Values(table, roles[role]).cells) < 0.5:
            del roles[role]
    for column in table.columns:
        if column.role in FEATURE_HEADERS and column not in roles.values():
            roles.setdefault(str(column.role), column)
    return roles


def named_column(table: Table, role: str, header: str) -> Column:
    found = [c for c in table.columns if c.header == header.strip()] or [
        c for c in table.columns if c.key == header_key(header)
    ]
    if not found:
        raise InputError(
            f"{table.source}: {flag(role)} names {header!r}, but the columns are "
            f"{table.listed_headers()}. Give one of them."
        )
    return found[0]


def _by_usual_header(
    table: Table, role: str, free: list[Values], producer: Producer
) -> Column | None:
    """Give the column under the best of the role's headers. Likely values beat possible ones."""
    keys = [values.column.key for values in free]
    patterns = producer.columns.get(role, FEATURE_HEADERS[role])
    if role == "name" and patterns and not producer.own_export:
        patterns += FEATURE_HEADERS[role][1:-1]  # Users add their own names to any export.
    by_header = [[free[at] for at in find_key(keys, [pattern])] for pattern in patterns]
    if producer.own_export:
        return next((values.column for found in by_header for values in found), None)
    fit = cache(FITS.get(role, _id_fit))
    for least in (Fit.LIKELY, Fit.POSSIBLE):
        for found in by_header:
            if columns := [values.column for values in found if fit(values) >= least]:
                return _only_one(table, role, columns)
    return None


def _by_other_header(table: Table, role: str, free: list[Values], least: Fit) -> Column | None:
    rule = _WORDS[role]
    needed, veto = rule.hint if least is Fit.LIKELY else rule.allow, rf"\b({rule.veto})\b"
    found = [
        values.column
        for values in free
        if re.search(needed, words := header_words(values.column.header))
        if not re.search(veto, words) and (role in _IN_WORDS or not values.starts_with_numbers)
        if (role, least) != ("rt", Fit.CERTAIN) and FITS[role](values) >= least
    ]
    found = [c for c in found if not _THEORETICAL.search(header_words(c.header))] or found
    try:
        return _only_one(table, role, found) if found else None
    except InputError:
        if role == "mz":
            raise
        return None  # Several hints at times, such as one for each sample, prove none of them.


def _only_one(table: Table, role: str, found: list[Column]) -> Column:
    """Of several masses or times that agree, as after a join, the first full one serves."""
    units = {stated_unit(column.header) for column in found} - {None}
    if role not in _IN_WORDS or len(found) == 1 or (role == "rt" and len(units) == len(found)):
        return found[0]
    values = np.array([parse_numbers(column, table.notation).values for column in found])
    counts = (values > 0).sum(axis=1)
    best = int((counts >= 0.98 * counts.max()).argmax())
    factors, tolerance = ((1, 60, 1 / 60), 0.1) if role == "rt" else ((1,), 1e-3)
    agree = np.any([np.isclose(values * x, values[best], tolerance) for x in factors], axis=0)
    headers = quoted([column.header for column in found])
    if agree.sum() < 0.9 * ((values > 0) & (values[best] > 0)).sum():
        remedy = f"Name one with {flag(role)}."
        if len({column.header for column in found}) == 1:
            remedy = (
                "Rename all but one. If they are lists of peaks side by side, align them first."
            )
        raise InputError(f"{table.source}: {headers} could each be the {_IN_WORDS[role]}. {remedy}")
    number = table.columns.index(found[best]) + 1
    table.notes.append(f"{headers} agree on the {_IN_WORDS[role]}; took column {number}.")
    return found[best]


def _mass_by_formulas(table: Table, formulas: Column, masses: list[Column]) -> Roles:
    """Tell what a column of masses holds. "Exact mass" may head an m/z, and "MW" an average."""
    text = table.text(formulas).dropna()
    molecules = text[:200][lambda some: ~some.map(has_open_bond).astype(bool)]
    exact = molecules.map(formula_mass).astype(float).dropna()
    for column in masses if len(exact) else ():
        gaps = np.abs(parse_numbers(column, table.notation).values[exact.index] - exact)
        for role, what, gap in (("neutral_mass", "neutral mass", 0), ("mz", "m/z", 1.007)):
            if (np.abs(gaps - gap) < 0.02).mean() > 0.5:
                if role != feature_role(column.header):
                    table.notes.append(f"By the formulas, {column.header!r} is the {what}.")
                return {role: column}
        if (gaps < 0.002 * exact).mean() > 0.5 and len(text) > len(table.rows) / 2:
            table.notes.append(
                f"{column.header!r} holds average or rounded masses; took those of the formulas."
            )
            computed = pa.array(
                table.text(formulas).map(formula_mass, na_action="ignore"), "double"
            )
            return {"neutral_mass": Column(formulas.header, pa.chunked_array([computed]))}
    return {}


def roles_left_over(table: Table, roles: Roles, others: list[Column]) -> Roles:
    """Find ids and times that look like samples, among the `others` that proved to be none."""
    found = {}
    first = table.columns[0]
    is_numbered = first in others and all(map(str.isdigit, first.some_cells(50)))
    if (
        "id" not in roles
        and is_numbered
        and table.is_key(first)
        and not names_an_amount(first.header)
    ):
        found["id"] = first
    if "rt" not in roles:
        others = [column for column in others if column not in found.values()]
        found |= _times_of_samples(table, others) or _times_beside_masses(table, roles, others)
    return found


def _times_of_samples(table: Table, others: list[Column]) -> Roles:
    """Give the median of the times that each sample has of its own, as in Skyline's reports."""
    found = [
        column
        for column in others
        if re.search(r"\b(rt|retention time)\b", words := header_words(column.header))
        if not re.search(rf"\b({_OF_A_VALUE})\b", words)
    ]
    times = pd.DataFrame([parse_numbers(column, table.notation).values for column in found])
    times = times.where(times > 0)
    median = times.median()
    if len(found) < 2 or not ((times / median - 1).abs().median()).median() < 0.05:
        return {}
    table.notes.append(f"The retention times are the medians of {found[0].header!r} and its like.")
    return {"rt": Column(found[0].header, pa.chunked_array([pa.array(median)]))}


def _times_beside_masses(table: Table, roles: Roles, others: list[Column]) -> Roles:
    """Find the times under a header in another language, by their place."""
    mass = roles.get("mz") or roles.get("neutral_mass")
    if mass is None or mass not in table.columns:
        return {}
    at = table.columns.index(mass)
    found = [
        column
        for column in table.columns[max(0, at - 1) : at + 2]
        if column in others and looks_like_times(Values(table, column))
        if suggestions([re.sub(r"[(\[].*", "", column.header)]) == [Suggests.NOTHING]
    ]
    if len(found) != 1:
        return {}
    table.notes.append(
        f"Took {found[0].header!r} for the retention time, by its place and its values; "
        f"--rt-column names another."
    )
    return {"rt": found[0]}


def _id_fit(values: Values) -> Fit:
    """Under a header such as "id", a few repeats or gaps are faults to report; many are not."""
    table, column = values.table, values.column
    if not values.cells:
        return Fit.NO
    if table.is_key(column):
        return Fit.LIKELY
    if _WEAK_ID_HEADER.fullmatch(column.key) or FITS["name"](values) is Fit.CERTAIN:
        return Fit.NO
    if len(table.rows) < 10:
        return Fit.LIKELY
    ids = table.text(column)
    # Two methods that each number their features from 1 still leave half of the ids distinct.
    least = len(ids) / (5 if table.find("(lc)?method") else 2.5)
    return Fit.LIKELY if ids.count() >= 0.8 * len(ids) and ids.nunique() > least else Fit.NO


def _likeliest_ids(
    table: Table, free: list[Values], roles: Roles, producer: Producer
) -> Column | None:
    """Give the column most like ids, in a table that has none under a usual header."""
    first, name = table.columns[0], roles.get("name")
    is_free = bool(free) and free[0].column is first
    unlabelled = first if is_free and ROW_NUMBER_HEADER.fullmatch(first.header) else None
    if "id" in producer.columns:
        return first if first is unlabelled and not first.header and free[0].cells else None
    has_place = bool(PLACE_ROLES & set(roles))
    front = next((column for column in table.columns if column is not unlabelled), first)

    def merit(column: Column) -> int:
        """Rank text (4 to 6) above numbers (2 and 3), and the front above the rest; 0 is no id."""
        cells, words = column.some_cells(50), header_words(column.header)
        if not cells or max(map(len, cells)) > 200 or _FOREIGN_ID.search(words):
            return 0
        is_coded = share(is_coded_id, cells[:10]) > 0.5
        if column is name and column is not first and has_place:
            return 0
        if share(looks_numeric, cells) < 0.5:
            is_serial = len({name_family(cell) for cell in cells}) == 1 < len(cells)
            if column is first:
                return 6
            return 5 if is_coded or _ID_WORD.search(words) else 4 * (column is front or is_serial)
        if column is unlabelled:
            return 3
        counts = column is first and not has_place and column.key.isalpha()
        return 2 * bool(all(map(str.isdigit, cells)) and (counts or _ID_WORD.search(words)))

    merits = {values.column: merit(values.column) for values in at_both_ends(free, 40)}
    if name in merits and (name is first or not has_place):
        merits[name] = max(merits[name], 1)
    if keys := [column for column in merits if merits[column] and table.is_key(column)]:
        return max(keys, key=merits.__getitem__)
    # With nothing else to go by, repeated ids are a fault to report, not a reason to number them.
    is_alone = not has_place and name is None and merits.get(first) == 6
    return first if is_alone and _id_fit(free[0]) else None


def feature_ids(
    table: Table, column: Column | None, *, verbatim: bool = False, parts: Iterable[pd.Series] = ()
) -> pd.Series:
    """Give the ids, which are 1, 2, 3... in a table that has none.

    Ids that repeat become `part:id` with the first of `parts`, such as each row's method, that
    tells them apart.
    """
    if column is None:
        return pd.Series([str(number + 1) for number in range(len(table.rows))], dtype=object)
    ids = table.text(column, verbatim=verbatim)
    advice = "or name another column with --id-column."
    if ids.isna().any():
        place = table.place(column, ids.isna().argmax())
        raise InputError(f"{place}: the feature has no id. Give it one, remove it, {advice}")
    if ids.is_unique:
        return ids
    for part in parts:
        if (labelled := ids.where(part.isna(), part.fillna("") + ":" + ids)).is_unique:
            return labelled
    second = int(ids.duplicated().argmax())
    first = table.rows[(ids == ids[second]).argmax()]
    raise InputError(
        f"{table.place(column, second)}: duplicate feature id {ids[second]!r}, first seen in "
        f"{'column' if table.turned else 'row'} {first}. Make the ids unique, {advice}"
    )
