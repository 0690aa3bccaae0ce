"""Whether two names mean one compound or clearly two. There is no dictionary of synonyms.

A name is read as a stem, such as "carnitine" or the sum composition of a lipid, and the details
that it may or may not state, such as D or L, or the lipid's chains. Two names agree if their stems
are equal and no detail that both state differs.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.chemistry.adducts import adduct_key, parse_adduct
from featmatch.chemistry.lipids import Lipid, read_lipid, sum_composition

_CHARACTERS = str.maketrans(
    {
        unicodedata.lookup(f"GREEK SMALL LETTER {letter}"): letter
        for letter in ("alpha", "beta", "gamma", "delta", "epsilon", "omega")
    }
    | dict.fromkeys("\N{HYPHEN}\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}", "-")
    | dict.fromkeys("\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}`", "'")
)
_LONGEST_NAME = 2000
"""Longer text is compared as it stands, because the patterns would take long on it."""
_ALTERNATIVES = re.compile(r"\|| or ")
_NUMBER = re.compile(r"(\d+)(?:_|[.)] +)(?=.*[^\W\d_])")
# A short number may be a position, as in "3_hydroxybutyrate". One with a leading zero or three
# digits is none, and nor is one before a lipid's shorthand or an internal standard.
_CERTAIN_NUMBER = re.compile(r"0\d|\d{3}|\d+_(?:[A-Za-z]+[ (]+[A-Za-z-]{0,2}\d+:\d|.* iSTD)")
_NUMBERED_SHARE, _FEWEST_NUMBERED = 0.8, 5
_PLACEHOLDER = re.compile(r"un(?:known|identified|named)|^(?:unk|feature|peak|compound|var)\d")
"""Stems that stand in for a name. So do those without a word, such as that of "M132T45"."""
# Some tables put the ion into the name: "PIPES [M-H]-", "PC(34:1)+Na", "NH4_C52:2 TAG".
_ION = re.compile(
    r"[;_ ]+(\[\d?m[+-][^\]]*\]\d?[+-]?)$|(?<=\))((?:[+-][a-z][a-z\d]*)+)$|^(nh4|na|k)_"
)
_DETAILS = {
    "hand": re.compile(
        r"(?<![a-z\d])(dl|d,l|d/l|[dl])(?=-\d*[,\d']*-?[a-z(]|\([+-]\))|^(dl|[dl])(?=[ _][a-z]{3})"
        r"|\(((?:\d*[rs],?)+)\)(?=-)"
    ),
    "rotation": re.compile(r"\(([+±-]|\+/?-)\)"),
    "geometry": re.compile(r"(?<![a-z])(cis|trans)(?=[ -])|\(((?:\d*[ez],?)+)\)(?=-)"),
    "chain": re.compile(r" \((?:c(\d+)|c?(\d+:\d+(?:n-?\d+)?))\)$|(?<!\bcarnitine) \(c(\d+)-dc\)$"),
}
_RACEMIC = ("dl", "d,l", "d/l", "±", "+/-", "+-")
_ANIONS = {
    "sulph": "sulf",
    "desoxy": "deoxy",
    "sulfuric ?acid": "sulfate",
    "phosphoric ?acid": "phosphate",
    "tartaric ?acid": "tartrate",
    "azelaic ?acid|azelaate": "azelate",
    "ic[ _-]?acid": "ate",
    "ous acid": "ite",
}
# "Phenyl acetate" is an ester, and an isomer of phenylacetate: here the space matters.
_ESTER = re.compile(
    r"^((?:mono|di|tri|iso)?(?:meth|eth|prop|but|pent|hex|hept|oct|dodec|phen|benz)yl) "
    r"(?!\w*(?:sulf|sulph|phosph)ate$)(?=\S+ate$)"
)


@dataclass(frozen=True)
class _Name:
    stem: str
    details: dict[str, frozenset[str]]
    """For each aspect that the name speaks of, the values that it allows."""
    lipids: tuple[Lipid, ...] = ()
    """Its alternatives, if all of them are lipid shorthand."""


def _read_plain(name: str) -> tuple[str, dict[str, str]]:
    name = re.sub(r"(.+), (dl|[dl])-$", r"\2-\1", name)  # An index's order: "carnitine, L-".
    name = re.sub(r"^o-(?=.*yl.*carnitine)", "", name)  # Carnitine has no other place for an acyl.
    details = {}
    for aspect, pattern in _DETAILS.items():
        stated = ["".join(found.groups("")) for found in pattern.finditer(name)]
        name = pattern.sub("", name)
        if stated := [value for value in stated if value not in _RACEMIC]:
            details[aspect] = " ".join(stated).removesuffix(":0")
    if rotation := details.pop("rotation", None):
        details.setdefault("hand", rotation)
    name = _ESTER.sub(r"\1=", name)
    for acid, anion in _ANIONS.items():
        name = re.sub(acid, anion, name)
    # Punctuation goes, except that "1,2-" must not become "12-".
    name = re.sub(r"[\s,.;_()\[\]{}-]+", " ", name).strip(" +*")
    return re.sub(r"(?<!\d) | (?!\d)", "", name), details


def _read_one(name: str) -> tuple[str, dict[str, str], Lipid | None]:
    """The stem and the details of a name without alternatives, and the lipid if it is one."""
    details = {}
    if found := _ION.search(name):
        ion = (found[1] or "M" + (found[2] or f"+{found[3]}")).upper()
        if parse_adduct(ion):
            name, details["ion"] = name.replace(found[0], ""), adduct_key(ion)
    lipid = read_lipid(name)
    stem, more = (lipid.composition, lipid.details) if lipid else _read_plain(name)
    return stem, details | more, lipid


@lru_cache(maxsize=2**17)
def _read(name: str) -> _Name:
    text = unicodedata.normalize("NFKC", _without_number(name)).casefold()
    text = " ".join(text.translate(_CHARACTERS).split())
    if len(text) > _LONGEST_NAME:
        return _Name(text, {})
    # Brackets around a whole name, or a star after it, say that it is tentative.
    bare = re.sub(r"^\[([^\[\]]*)\]$|^\(([^()]*)\)$", r"\1\2", text.rstrip("*;"))
    readings = [_read_one(part.strip()) for part in _ALTERNATIVES.split(bare)]
    details = defaultdict(set)
    for _, stated, _ in readings:
        for aspect, value in stated.items():
            details[aspect].add(value)
    stem = "|".join(sorted({stem for stem, _, _ in readings})) or text
    lipids = tuple(lipid for _, _, lipid in readings if lipid)
    return _Name(
        stem,
        {aspect: frozenset(values) for aspect, values in details.items()},
        lipids if len(lipids) == len(readings) else (),
    )


def _without_number(name: str, *, in_numbered_list: bool = False) -> str:
    found = _NUMBER.match(name)
    is_numbering = found and (in_numbered_list or _CERTAIN_NUMBER.match(name))
    return name[found.end() :] if found and is_numbering else name


def without_numbering(names: pd.Series) -> pd.Series:
    """One study's names without the running numbers before them.

    A short number counts as one only where most names start with a number of their own.

    >>> without_numbering(pd.Series(["035_C34:1 PC", "3_Hydroxybutyrate", None])).tolist()
    ['C34:1 PC', '3_Hydroxybutyrate', None]
    """
    distinct = names.dropna().unique()
    numbers = {found[1] for found in map(_NUMBER.match, distinct) if found}
    if not numbers:
        return names
    is_list = len(numbers) >= max(_NUMBERED_SHARE * len(distinct), _FEWEST_NUMBERED)
    bare = {name: _without_number(name, in_numbered_list=is_list) for name in distinct}
    return names.astype(object).mask(names.notna(), names.map(bare))


@lru_cache(maxsize=2**17)
def without_chains(name: str) -> str:
    """The name with each lipid among its alternatives cut to the sum composition.

    >>> without_chains("PE 42:5|PE 18:0_24:5"), without_chains("Leucine or isoleucine")
    ('PE 42:5', 'Leucine or isoleucine')
    """
    if len(name) > _LONGEST_NAME:
        return name
    parts = [part.strip() for part in _ALTERNATIVES.split(name)]
    sums = [sum_composition(part) for part in parts]
    if sums == parts:
        return name
    # MS-DIAL lists a lipid's sum and then its chains, and one sum is enough.
    kept: list[str] = []
    for text in sums:
        start = re.sub(r"(:\d+).*", r"\1", text)
        if not any(re.match(rf"{re.escape(start)}\b", earlier) for earlier in kept):
            kept.append(text)
    return "|".join(kept)


def name_stem(name: object) -> str:
    """A text that is equal for any two names that agree, and empty for a missing name.

    >>> name_stem("L-Glutamic acid"), name_stem("PC(16:0/18:1)") == name_stem("C34:1 PC")
    ('glutamate', True)
    """
    return _read(name).stem if isinstance(name, str) else ""


def name_key(name: object) -> str:
    """A text that is equal for names that state the very same, however they spell it."""
    if not isinstance(name, str):
        return ""
    read = _read(name)
    details = sorted(f"{aspect}={sorted(values)}" for aspect, values in read.details.items())
    return "; ".join([read.stem, *details])


def names_agree(one: object, other: object) -> bool:
    """Whether both names can mean one compound. A missing name agrees with none.

    >>> names_agree("L-Carnitine", "carnitine"), names_agree("L-Carnitine", "D-carnitine")
    (True, False)
    """
    if not (isinstance(one, str) and isinstance(other, str)):
        return False
    a, b = _read(one), _read(other)
    both_state = a.details.keys() & b.details.keys()
    return a.stem == b.stem and all(a.details[aspect] & b.details[aspect] for aspect in both_state)


def clearly_different(names_a: Iterable[object], names_b: Iterable[object]) -> NDArray[np.bool_]:
    """For all names of two studies, a x b, whether the two surely mean different compounds.

    Names that disagree may still be synonyms. They are surely different if one of the studies has
    a feature under each of the two, if they are lipids of different sum compositions, or if both
    are among the common metabolites.

    >>> clearly_different(["asparagine", "glucose"], ["histidine", "dextrose"]).tolist()
    [[True, False], [True, False]]
    """
    (codes_a, a), (codes_b, b) = _distinct_compounds(names_a), _distinct_compounds(names_b)
    different = np.zeros((len(a) + 1, len(b) + 1), dtype=bool)  # Code -1 takes the spare place.
    different[:-1, :-1] = np.array([stem in b for stem in a], dtype=bool)[:, None]
    different[:-1, :-1] |= np.array([stem in a for stem in b], dtype=bool)
    # "Leucine/isoleucine" may be either, also in a study that has each of them apart.
    choices_a, choices_b = ([set(re.split("[|/]", stem)) for stem in own] for own in (a, b))
    for row, one in enumerate(a.values()):
        for column, other in enumerate(b.values()):
            if not choices_a[row].isdisjoint(choices_b[column]):
                different[row, column] = False
            elif not different[row, column]:
                different[row, column] = _known_to_differ(one, other)
    return different[np.ix_(codes_a, codes_b)]


def _known_to_differ(one: _Name, other: _Name) -> bool:
    """For two names of different stems."""
    if one.lipids and other.lipids:
        return all(x.differs_from(y) for x, y in product(one.lipids, other.lipids))
    return all(
        all(lipid.is_complex for lipid in name.lipids) if name.lipids else name.stem in _common()
        for name in (one, other)
    )


@cache
def _common() -> frozenset[str]:
    """The stems of the common metabolites."""
    lines = files(__package__).joinpath("common_metabolites.txt").read_text("ascii").splitlines()
    names = (name for line in lines if line[:1].isalpha() for name in line.split(", "))
    return frozenset(map(name_stem, names))


def _distinct_compounds(names: Iterable[object]) -> tuple[NDArray[np.intp], dict[str, _Name]]:
    """The names by stem, and each name's position among them: -1 where it names no compound."""
    read = [_read(name) if isinstance(name, str) else _Name("", {}) for name in names]
    by_stem = {name.stem: name for name in read if name.lipids or _names_compound(name.stem)}
    positions = {stem: position for position, stem in enumerate(by_stem)}
    return np.array([positions.get(name.stem, -1) for name in read], dtype=np.intp), by_stem


def _names_compound(stem: str) -> bool:
    return bool(re.search(r"[^\W\d_]{3}", stem)) and not _PLACEHOLDER.search(stem)
