"""What each feature's ion is: its family, charge and polarity, and what rules out a pair.

A family holds the isotopes, adducts, multimers and in-source losses of one compound. It is built
from the probable links of `ion_links`, which may first be pooled across studies.
"""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featmatch.chemistry.adducts import (
    COMMON_ADDUCTS,
    Adduct,
    adduct_key,
    adduct_polarity,
    parse_adduct,
    parse_adducts,
)
from featmatch.chemistry.ion_links import STATED, Relation, apparent_polarity, find_links, relations
from featmatch.chemistry.names import name_stem
from featmatch.model.arrays import Floats, Indices
from featmatch.model.columns import as_number, as_text
from featmatch.model.study import features_by_method

_Link = tuple[int, int, Relation]
"""The anchor, the member, and what they are to each other."""

MONOISOTOPIC = "monoisotopic"
"""The role of a feature that is known only to have isotopes."""


@dataclass(frozen=True, eq=False)
class Families:
    """An entry for each feature."""

    family: Indices
    """The position of its family's main ion. A lone ion is its own family."""
    role: NDArray[np.object_]
    """Such as "[M+Na]+", "13C" or "[M+Na]+ 13C2". None where nothing tells."""
    isotope: Floats
    """0 for a monoisotopic peak that has isotopes, 1 for the next peak, and so on; else NaN."""
    charge: Floats
    """What the spacing of its isotopes shows, or NaN."""

    @property
    def main(self) -> NDArray[np.bool_]:
        return self.family == np.arange(len(self.family))


def find_families(var: pd.DataFrame, profiles: np.ndarray) -> Families:
    """The families of one study. The arguments are those of `find_links`."""
    return assemble(find_links(var, profiles), var)


def assemble(links: pd.DataFrame, var: pd.DataFrame) -> Families:
    """The main ion of a family is its monoisotopic feature of the highest `level` in `var`.

    Where `var` has them, `name`, `adduct` and `isotope` overrule the links that they contradict,
    and give the roles that the links leave open.
    """
    var = var.reindex(columns=["mz", "level", "name", "adduct", "isotope"])
    level = as_number(var["level"]).fillna(-np.inf).to_numpy()
    mz = as_number(var["mz"]).to_numpy()
    links = links[(links["relation"] == STATED) | ~_contradicted(links, var)]
    links = links.assign(mz=mz[links["member"]]).sort_values(
        ["probability", "relation", "mz"], ascending=[False, True, True]
    )
    kind = np.array([rule.kind for rule in relations()])[links["relation"]]
    isotopes = _isotope_links(links[kind == "isotope"])
    isotope, charge = _isotope_numbers(isotopes, len(var))
    adducts = _adduct_links(_allowed_by_isotopes(links[kind == "adduct"], isotope, charge), level)

    ends = [link[:2] for link in (*isotopes, *adducts)]
    ends += links.loc[kind == "stated", ["anchor", "member"]].to_numpy().tolist()
    one, other = np.array(ends, dtype=np.intp).reshape(-1, 2).T
    graph = coo_array((np.ones(len(one)), (one, other)), shape=(len(var), len(var)))
    labels = connected_components(graph, directed=False)[1]
    stated_isotope = as_number(var["isotope"]).to_numpy()
    by_merit = np.lexsort((mz, -level, np.fmax(isotope, stated_isotope) > 0, labels))
    family = by_merit[np.searchsorted(labels[by_merit], labels)]

    role = _adduct_roles(adducts, var["adduct"])
    for heavy in np.flatnonzero(stated_isotope > 0):
        role[heavy] = _isotope_role(stated_isotope[heavy], stated_isotope[heavy] == 1)
    _add_isotope_roles(role, isotopes, family, isotope)
    return Families(family, role, isotope, charge)


def _contradicted(links: pd.DataFrame, var: pd.DataFrame) -> NDArray[np.bool_]:
    """Links between features that the input calls two compounds, or other ions than the link."""
    names = as_text(var["name"]).to_numpy()
    one, other = names[links["anchor"]], names[links["member"]]
    wrong = pd.notna(one) & pd.notna(other)
    wrong[wrong] = [
        name_stem(x) != name_stem(y) for x, y in zip(one[wrong], other[wrong], strict=True)
    ]

    # Some programs call every feature [M+H]+ or [M-H]- that they know nothing about.
    defaults = {adduct_key(adducts[0]) for adducts in COMMON_ADDUCTS.values()}
    codes, cells = pd.factorize(var["adduct"], use_na_sentinel=False)
    keys = [adduct_key(cell) if parse_adduct(cell) else "" for cell in cells]
    stated = np.array(keys, dtype=object)[codes]
    stated[np.isin(stated, list(defaults)) & pd.isna(names)] = ""
    for end, roles in (
        ("anchor", [rule.anchor_role for rule in relations()]),
        ("member", [rule.role if rule.kind == "adduct" else "" for rule in relations()]),
    ):
        role = np.array([adduct_key(role) for role in roles], dtype=object)[links["relation"]]
        own = stated[links[end]]
        wrong |= (own != role) & (own != "") & (role != "")
    return wrong


def _rows(links: pd.DataFrame) -> list[tuple[int, int, Relation, float]]:
    rules = relations()
    columns = (links[name].tolist() for name in ("anchor", "member", "relation", "probability"))
    return [(a, m, rules[number], p) for a, m, number, p in zip(*columns, strict=True)]


def _isotope_links(links: pd.DataFrame) -> list[_Link]:
    """Give each isotope peak one lighter peak, and each peak one heavier peak of a kind.

    The links come back by rising m/z, so that a chain of them can be followed in one pass.
    """
    # A doubly charged ion's third peak is also one whole step above its first: short steps win.
    rows = sorted(_rows(links), key=lambda row: (row[2].heavier_by, -row[2].charge))
    chosen, placed, continued = [], set(), set()
    for anchor, member, rule, _ in rows:
        if member not in placed and (anchor, rule.role) not in continued:
            chosen.append((anchor, member, rule))
            placed.add(member)
            continued.add((anchor, rule.role))
    mz = dict(zip(links["member"].tolist(), links["mz"].tolist(), strict=True))
    return sorted(chosen, key=lambda link: mz[link[1]])


def _isotope_numbers(links: list[_Link], size: int) -> tuple[Floats, Floats]:
    """Each feature's `isotope` and `charge`."""
    isotope, charge = np.full((2, size), np.nan)
    for lighter, heavier, rule in links:
        isotope[lighter] = np.fmax(isotope[lighter], 0)
        isotope[heavier] = isotope[lighter] + rule.heavier_by
        charge[[lighter, heavier]] = rule.charge
    return isotope, charge


def _allowed_by_isotopes(links: pd.DataFrame, isotope: Floats, charge: Floats) -> pd.DataFrame:
    """An adduct is a monoisotopic peak, with the charge that its isotopes show."""
    anchor, member = links["anchor"].to_numpy(), links["member"].to_numpy()
    needed = np.array([rule.charge for rule in relations()])[links["relation"]]
    is_heavy = np.fmax(isotope[anchor], isotope[member]) > 0
    return links[~(is_heavy | (charge[anchor] > 1) | (np.abs(charge[member] - needed) > 0))]


def _adduct_links(links: pd.DataFrame, level: Floats) -> list[_Link]:
    """Accept the reading of an anchor that explains most features, then the next, and so on.

    Of two readings that explain the same, as a loss of ammonia and an ammonium adduct do, the one
    with the stronger anchor wins.
    """
    readings = defaultdict(list)
    for anchor, member, rule, probability in _rows(links):
        readings[anchor, rule.anchor_role].append((member, rule, probability))
    claimed: set[int] = set()

    def open_links(reading: tuple[int, str]) -> list[tuple[int, Relation, float]]:
        members, roles, found = set(), set(), []
        for member, rule, probability in readings[reading]:
            if member not in claimed and member not in members and rule.role not in roles:
                members.add(member)
                roles.add(rule.role)
                found.append((member, rule, probability))
        return found

    def rank(reading: tuple[int, str]) -> tuple[int, float, float]:
        found = open_links(reading)
        return -len(found), -level[reading[0]], -sum(probability for *_, probability in found)

    queue = [(rank(reading), order, reading) for order, reading in enumerate(readings)]
    heapq.heapify(queue)
    chosen: list[_Link] = []
    while queue:
        queued, order, reading = heapq.heappop(queue)
        if reading[0] in claimed or not (found := open_links(reading)):
            continue
        if len(found) < -queued[0]:
            heapq.heappush(queue, (rank(reading), order, reading))
            continue
        chosen += [(reading[0], member, rule) for member, rule, _ in found]
        claimed |= {reading[0], *(member for member, *_ in found)}
    return chosen


def _adduct_roles(links: list[_Link], stated: pd.Series) -> NDArray[np.object_]:
    codes, cells = pd.factorize(stated, use_na_sentinel=False)
    adducts = [parse_adduct(cell) for cell in cells]
    role = np.array([adduct and str(adduct) for adduct in adducts], dtype=object)[codes]
    for anchor, member, rule in links:
        role[anchor], role[member] = rule.anchor_role, rule.role
    return role


def _add_isotope_roles(
    role: NDArray[np.object_], links: list[_Link], family: Indices, isotope: Floats
) -> None:
    """An isotope peak is "13C", "13C2", ... or "M+2", after its ion unless that is the main one."""
    lineage: dict[int, tuple[int, bool]] = {}
    for lighter, heavier, rule in links:
        lightest, only_carbon = lineage.get(lighter, (lighter, True))
        only_carbon &= rule.role == "13C"
        lineage[heavier] = lightest, only_carbon
        role[lightest] = role[lightest] or MONOISOTOPIC
        is_plain = family[lightest] == lightest or role[lightest] == MONOISOTOPIC
        peak = _isotope_role(isotope[heavier], only_carbon)
        role[heavier] = peak if is_plain else f"{role[lightest]} {peak}"


def _isotope_role(number: float, only_carbon: bool) -> str:
    if not only_carbon:
        return f"M+{number:g}"
    return "13C" if number == 1 else f"13C{number:g}"


def polarities(features: pd.DataFrame) -> NDArray[np.object_]:
    """Give "positive", "negative" or NaN for each feature.

    It is the feature's own polarity or adduct, else the only one that its LC method states. In a
    method that states none, it is the one that the co-eluting ions show.

    >>> polarities(pd.DataFrame({"adduct": ["M-H", None, None], "method": ["x", "x", "y"]}))
    array(['negative', 'negative', nan], dtype=object)
    """
    table = features.reindex(columns=["polarity", "adduct", "mz", "rt"])
    stated = as_text(table["polarity"]).to_numpy()
    modes = np.where(pd.notna(stated), stated, as_text(table["adduct"]).map(adduct_polarity))
    for rows in features_by_method(features).values():
        is_open = pd.isna(modes[rows])
        known = {*modes[rows[~is_open]]} or {
            apparent_polarity(*table[["mz", "rt"]].to_numpy(float)[rows].T)
        }
        modes[rows[is_open]] = (known.pop() if len(known) == 1 else None) or np.nan
    return modes


@dataclass(frozen=True, eq=False)
class Ions:
    """An entry for each feature of a study."""

    adduct: NDArray[np.intp]
    """The position in `choices`."""
    choices: tuple[tuple[Adduct, ...], ...]
    """The study's distinct cells of adducts. A cell may list several, or none."""
    charge: NDArray[np.float64]
    """Without its sign. NaN where unknown."""
    isotope: NDArray[np.float64]
    """0 for the monoisotopic peak, 1 for the next, and so on. NaN where unknown."""


def _only(values: set[int]) -> float:
    return values.pop() if len(values) == 1 else math.nan


def ions_of(var: pd.DataFrame, families: Families | None = None) -> Ions:
    """Read the columns `adduct`, `charge` and `isotope`, any of which may be absent.

    Where they are silent, the isotope peaks among the `families` tell charge and isotope.
    """
    table = var.reindex(columns=["adduct", "charge", "isotope"])
    codes, cells = pd.factorize(as_text(table["adduct"]), use_na_sentinel=False)
    choices = tuple(parse_adducts(cell) for cell in cells)
    charge = np.array([_only({abs(ion.charge) for ion in cell}) for cell in choices])[codes]
    heavy = np.array([_only({ion.isotope for ion in cell} - {0}) for cell in choices])[codes]
    stated = as_number(table["charge"]).abs().to_numpy()
    isotope = as_number(table["isotope"]).to_numpy()
    charge = np.where(np.isnan(charge) & (stated > 0), stated, charge)
    isotope = np.where(np.isnan(isotope), heavy, isotope)
    if families is not None:
        charge = np.where(np.isnan(charge), families.charge, charge)
        isotope = np.where(np.isnan(isotope), families.isotope, isotope)
    return Ions(
        adduct=codes,
        choices=tuple(tuple(ion for ion in cell if not math.isnan(ion.gained)) for cell in choices),
        charge=charge,
        isotope=isotope,
    )


def _adducts_conflict(one: tuple[Adduct, ...], other: tuple[Adduct, ...]) -> str | None:
    keys = [{adduct_key(str(ion)) for ion in cell} for cell in (one, other)]
    if not (one and other) or keys[0] & keys[1]:
        return None
    return "adduct " + " against ".join(" or ".join(map(str, cell)) for cell in (one, other))


def ion_conflicts(a: Ions, b: Ions, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.object_]:
    """Why feature rows[k] of `a` and columns[k] of `b` cannot be one ion, or None, for every k.

    >>> a, b = (ions_of(pd.DataFrame({"adduct": x})) for x in (["M+H"], ["[M+H]1+", "M+Na", None]))
    >>> ion_conflicts(a, b, [0, 0, 0], [0, 1, 2]).tolist()
    [None, 'adduct [M+H]+ against [M+Na]+', None]
    """
    in_a, in_b = np.asarray(rows, dtype=np.intp), np.asarray(columns, dtype=np.intp)
    codes, couples = pd.factorize(a.adduct[in_a] * len(b.choices) + b.adduct[in_b])
    verdicts = [
        _adducts_conflict(a.choices[couple // len(b.choices)], b.choices[couple % len(b.choices)])
        for couple in couples
    ]
    reasons = np.array(verdicts, dtype=object)[codes]
    for wording, one, other in (
        ("charge {:g} against {:g}", a.charge[in_a], b.charge[in_b]),
        ("isotope M+{:g} against M+{:g}", a.isotope[in_a], b.isotope[in_b]),
    ):
        at = np.flatnonzero((np.abs(one - other) > 0) & pd.isna(reasons))
        reasons[at] = [wording.format(*values) for values in zip(one[at], other[at], strict=True)]
    return reasons
