"""Decide which columns hold the id, m/z, retention time and annotations."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from featmatch.chemistry.adducts import formula_mass
from featmatch.model.errors import InputError
from featmatch.model.reading import ReadOptions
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
from featmatch.readers.roles import role_values
from featmatch.readers.roles.role_values import spelt_like_names
from featmatch.readers.vocabulary.coded_ids import is_coded_id
from featmatch.readers.vocabulary.headers import (
    FEATURE_HEADERS,
    PLACE_ROLES,
    ROW_NUMBER_HEADER,
    WEAK_ID_HEADER,
    Suggests,
    header_words,
    name_family,
    stated_unit,
    suggestions,
)

# Choose the column of feature ids by its values, and read it.

_WEAK_HEADER = re.compile(f"name|x|{WEAK_ID_HEADER}")
_ID_WORD = re.compile(r"\b(id|identifier|features?|peaks?|key|code|compound)$")
_FOREIGN_ID = re.compile(r"hmdb|kegg|chebi|pubchem|\bcas\b|inchi|smiles|database|lipid ?maps")


def holds_coded_ids(column: Column) -> bool:
    return share(is_coded_id, column.some_cells(10)) > 0.5


def may_hold_ids(table: Table, column: Column) -> bool:
    """Under a header such as "id", a few repeats or gaps are faults to report; many are not."""
    if table.is_key(column):
        return True
    doubtful = _WEAK_HEADER.fullmatch(column.key) or spelt_like_names(column)
    return not doubtful and _is_nearly_key(table, column)


def _is_nearly_key(table: Table, column: Column) -> bool:
    # Two methods that each number their features from 1 still leave half of the ids distinct.
    least = len(table.rows) / (5 if table.find("(lc)?method") else 2.5)
    return len(table.rows) < 10 or table.text(column).nunique() > least


def find_ids(
    table: Table, free: list[Column], roles: Mapping[str, Column], producer: Producer
) -> Column | None:
    """Give the column most like ids, in a table that has none under a usual header."""
    first, name = table.columns[0], roles.get("name")
    unlabelled = first if ROW_NUMBER_HEADER.fullmatch(first.header) and first in free else None
    if "id" in producer.columns:
        return first if first is unlabelled and not first.header and first.some_cells(1) else None
    has_place = bool(PLACE_ROLES & set(roles))
    front = next((column for column in table.columns if column is not unlabelled), first)

    def merit(column: Column) -> int:
        """Rank text (4 to 6) above numbers (2 and 3), and the front above the rest; 0 is no id."""
        cells, words = column.some_cells(50), header_words(column.header)
        if not cells or max(map(len, cells)) > 200 or _FOREIGN_ID.search(words):
            return 0
        if share(looks_numeric, cells) < 0.5:
            serial = len({name_family(cell) for cell in cells}) == 1 < len(cells)
            if column is unlabelled or column is first:
                return 6
            if holds_coded_ids(column) or _ID_WORD.search(words):
                return 5
            return 4 * (column is front or serial)
        if not all(map(str.isdigit, cells)):
            return 3 * (column is unlabelled)
        counts = column is first and not has_place and column.key.isalpha()
        return 3 * (column is unlabelled) or 2 * bool(counts or _ID_WORD.search(words))

    ends = at_both_ends(free, 40)
    candidates = [*ends, name] if name is first or (name and not has_place) else ends
    merits = {column: merit(column) for column in candidates}
    if name in merits:
        merits[name] = max(merits[name], 1)
    keys = [column for column in candidates if merits[column] and table.is_key(column)]
    if keys:
        return max(keys, key=merits.__getitem__)
    # With nothing else to go by, repeated ids are a fault to report, not a reason to number them.
    alone = not has_place and name is None and merits.get(first, 0) == 6
    alone = alone and not spelt_like_names(first)
    return first if alone and _is_nearly_key(table, first) else None


def feature_ids(
    table: Table, column: Column | None, *, verbatim: bool = False, parts: pd.Series | None = None
) -> pd.Series:
    """Give the ids, which are 1, 2, 3... in a table that has none.

    Where `parts` of the table, such as its methods, use the same ids, they become `part:id`.
    """
    if column is None:
        return pd.Series([str(number + 1) for number in range(len(table.rows))], dtype=object)
    ids = table.text(column, verbatim=verbatim)
    advice = "or name another column with --id-column."
    if ids.isna().any():
        place = table.place(column, ids.isna().argmax())
        raise InputError(f"{place}: the feature has no id. Give it one, remove it, {advice}")
    if not ids.is_unique and parts is not None and parts.nunique() > 1 and parts.notna().all():
        ids = parts + ":" + ids
    if not ids.is_unique:
        second = int(ids.duplicated().argmax())
        first = table.rows[(ids == ids[second]).argmax()]
        raise InputError(
            f"{table.place(column, second)}: duplicate feature id {ids[second]!r}, first seen in "
            f"{'column' if table.turned else 'row'} {first}. Make the ids unique, {advice}"
        )
    return ids


# Decide which columns hold the id, m/z, retention time and annotations.

Roles = dict[str, Column]

_OPTION_ROLES = ("id", "mz", "neutral_mass", "rt", "name")
_WORDS = {"mz": "m/z", "rt": "retention time"}
_THEORETICAL = re.compile(r"\b(calc\w*|theo\w*|ref\w*|lib\w*|expected|predicted|exact)\b")
_ION = re.compile(r"^(?!.*(product|fragment)).*\b(ion|precursor)\b|^m (h|na)$")


def flag(role: str) -> str:
    return f"--{role.replace('_', '-')}-column"


def find_roles(table: Table, producer: Producer, options: ReadOptions) -> Roles:
    """Options come first, then the layout, the usual headers, and at last the values."""
    roles = _stated_roles(table, options)
    named_samples = {name for names in options.sample_columns or () for name in names.split(",")}
    usable = [c for c in table.columns if c.sample is None and c.header not in named_samples]

    def free_for(role: str) -> list[Column]:
        # The column of names may serve as the ids too.
        taken = {column for other, column in roles.items() if (role, other) != ("name", "id")}
        return [column for column in usable if column not in taken]

    for role in (role for role in FEATURE_HEADERS if role not in roles):
        if column := _by_header(table, role, free_for(role), producer):
            roles[role] = column
    if producer.own_export:
        return roles
    if "id" not in roles and (ids := find_ids(table, free_for("id"), roles, producer)):
        roles["id"] = ids
    codes = roles["name"].some_cells() if "name" in roles and not options.name_column else []
    if share(is_coded_id, codes) == 1:
        del roles["name"]
    for role in (role for role in FEATURE_HEADERS if role not in roles):
        described = role in producer.columns and (role != "name" or not producer.columns[role])
        free = [] if described or producer.marks_samples else free_for("id")
        if column := _by_values(table, role, free):
            roles[role] = column
    if not {"mz", "neutral_mass"} & set(roles):
        roles |= _unheaded_masses(table, roles, free_for("id"))
    if "name" not in roles and "name" not in producer.columns:
        names = [c for c in at_both_ends(free_for("name")) if _holds_names(c, roles)]
        roles |= {"name": names[0]} if names else {}
    return roles


def _unheaded_masses(table: Table, roles: Roles, free: list[Column]) -> Roles:
    """Masses are m/z values where they label the features, or their header speaks of an ion.

    Otherwise the formulas may tell.
    """
    labels = roles.get("id") or (None if table.columns[0].header else table.columns[0])
    ions = [c for c in at_both_ends(free) if _ION.search(header_words(c.header))]
    for column in filter(None, [labels, *ions]):
        if role_values.looks_like_masses(role_values.numbers_of(column, table.notation)):
            what = "the labels" if column is labels else repr(column.header)
            table.notes.append(f"Took {what}, such as {column.some_cells()[0]}, for m/z values.")
            return {"mz": column}
    for column in (c for c in free if "formula" in roles and "mass" in c.key):
        exact = table.text(roles["formula"]).dropna()[:200].map(formula_mass).astype(float).dropna()
        gaps = np.abs(parse_numbers(column, table.notation).values[exact.index] - exact)
        for role, what, gap in (("neutral_mass", "neutral mass", 0), ("mz", "m/z", 1.007)):
            if (np.abs(gaps - gap) < 0.02).mean() > 0.5:
                table.notes.append(f"By the formulas, {column.header!r} is the {what}.")
                return {role: column}
    return {}


def _stated_roles(table: Table, options: ReadOptions) -> Roles:
    roles = {
        role: _named_column(table, role, str(header))
        for role in _OPTION_ROLES
        if (header := getattr(options, f"{role}_column")) is not None
    }
    for role in ("mz", "neutral_mass"):
        if role in roles and holds_coded_ids(roles[role]):
            roles["id"] = roles.pop(role)
    for column in table.columns:
        if column.role in FEATURE_HEADERS and column not in roles.values():
            roles.setdefault(str(column.role), column)
    return roles


def _named_column(table: Table, role: str, header: str) -> Column:
    found = [c for c in table.columns if c.header == header.strip()] or [
        c for c in table.columns if c.key == header_key(header)
    ]
    if not found:
        raise InputError(
            f"{table.source}: {flag(role)} names {header!r}, but the columns are "
            f"{table.listed_headers()}. Give one of them."
        )
    return found[0]


def _by_header(table: Table, role: str, free: list[Column], producer: Producer) -> Column | None:
    """Give the column with the best of the role's headers whose values do not contradict it."""
    keys, contradicted = [column.key for column in free], []
    patterns = producer.columns.get(role, FEATURE_HEADERS[role])
    if role == "name" and patterns and not producer.own_export:
        patterns += FEATURE_HEADERS[role][1:-1]  # Users add their own names to any export.
    for pattern in patterns:
        found = [free[at] for at in find_key(keys, [pattern])]
        if found and producer.own_export:
            return found[0]
        if role == "id":
            allowed = [column for column in found if may_hold_ids(table, column)]
        else:
            allowed = [
                column for column in found if role_values.allows(role, column, table.notation)
            ]
        if allowed:
            return _only_one(table, role, allowed)
        contradicted += found
    if role == "mz" and contradicted:
        raise InputError(
            f"{table.source}: the column {contradicted[0].header!r} holds values such as "
            f"{contradicted[0].some_cells()[0]}, which are no m/z; a spreadsheet may have lost "
            f"their decimal marks. Correct them, or name the right column with --mz-column."
        )
    # Retention indices order the features as times do.
    return contradicted[0] if role == "rt" and contradicted else None


def _only_one(table: Table, role: str, found: list[Column]) -> Column:
    """Of several masses or times that agree, as after a join, the first full one serves."""
    if role in _WORDS:
        found = [column for column in found if column.some_cells(1)] or found
    units = {stated_unit(column.header) for column in found} - {None}
    if role not in _WORDS or len(found) == 1 or (role == "rt" and len(units) == len(found)):
        return found[0]
    values = np.array([parse_numbers(column, table.notation).values for column in found])
    counts = (values > 0).sum(axis=1)
    best = int((counts >= 0.98 * counts.max()).argmax())
    factors, tolerance = ((1, 60, 1 / 60), 0.1) if role == "rt" else ((1,), 1e-3)
    agree = np.any([np.isclose(values * x, values[best], tolerance) for x in factors], axis=0)
    headers = quoted([column.header for column in found])
    if agree.sum() < 0.9 * ((values > 0) & (values[best] > 0)).sum():
        problem = f"{headers} could each be the {_WORDS[role]}"
        raise InputError(f"{table.source}: {problem}. Name one with {flag(role)}.")
    number = table.columns.index(found[best]) + 1
    table.notes.append(f"{headers} agree on the {_WORDS[role]}; took column {number}.")
    return found[best]


def _by_values(table: Table, role: str, free: list[Column]) -> Column | None:
    """Give a column whose header only hints at the role, and whose values prove it."""
    hinted = [column for column in at_both_ends(free) if role_values.hints_at(role, column.header)]
    if role not in _WORDS:
        hinted = [column for column in hinted if not role_values.starts_with_numbers(column)]
    found = [column for column in hinted if role_values.proves(role, column, table.notation)]
    if role not in _WORDS or not found:
        return next(iter(found), None)
    found = [c for c in found if not _THEORETICAL.search(header_words(c.header))] or found
    if len(found) == 1:
        # "MZ1" may be a twin, and "RT1" a sample kept at room temperature.
        is_sure = role_values.looks_like_masses(role_values.numbers_of(found[0], table.notation))
        return found[0] if is_sure or not re.search(r"\d", found[0].header) else None
    try:
        return _only_one(table, role, found)
    except InputError:
        if role == "mz":
            raise
        return None


def _holds_names(column: Column, roles: Roles) -> bool:
    """Names of compounds show by their spelling, under no header or an unfamiliar one."""
    called_ids = column is roles.get("id") and re.search(r"\bid\b", header_words(column.header))
    if called_ids or role_values.rules_out_names(column.header):
        return False
    return role_values.spelt_like_names(column)


def times_beside(table: Table, roles: Roles, others: list[Column]) -> Roles:
    """Find the times under a header in another language: next to the masses, and no sample."""
    mass = roles.get("mz") or roles.get("neutral_mass")
    if mass is None or "rt" in roles:
        return {}
    at = table.columns.index(mass)
    found = [
        column
        for column in table.columns[max(0, at - 1) : at + 2]
        if column in others and role_values.looks_like_times(column, table.notation)
        if suggestions([re.sub(r"[(\[].*", "", column.header)]) == [Suggests.NOTHING]
    ]
    if len(found) != 1:
        return {}
    table.notes.append(
        f"Took {found[0].header!r} for the retention time, by its place and its values; "
        f"--rt-column names another."
    )
    return {"rt": found[0]}


def refuse_unclear_masses(table: Table, others: list[Column]) -> None:
    """Without its masses a table is matched far less well, so do not pass over any in silence."""
    for column in others:
        bare = re.fullmatch("(average|mean|measured|accurate|calc.*|obs.*)?mass(da)?", column.key)
        if bare or role_values.looks_like_masses(role_values.numbers_of(column, table.notation)):
            raise InputError(
                f"{table.source}: the column {column.header!r} may hold m/z values or neutral "
                f"masses. Give --mz-column {column.header!r} or --neutral-mass-column "
                f"{column.header!r}."
            )
