"""Whether two names are spellings of one compound, in common words or in lipid shorthand.

A name is read as a stem, such as "carnitine" or the sum composition of a lipid, and the details
that it may or may not state, such as D or L, or the lipid's chains. Two names agree if their stems
are equal and no detail that both state differs.
"""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from featmatch.chemistry.adducts import adduct_key, parse_adduct

# Lipid shorthand in its dialects: the sum composition, and whatever more a name states.
#
# pygoslin reads the standard dialects, and the tests compare with it. It is not used here because
# it
# takes half a second to load and refuses common forms such as "C16:0 LPC" and "PE(18:2e/15:0)".

_CLASS_SYNONYMS = {
    "tg": ("tag", "triacylglycerol", "triglyceride"),
    "dg": ("dag", "diacylglycerol", "diglyceride"),
    "mg": ("mag", "monoacylglycerol", "monoglyceride"),
    "pc": ("gpcho", "gpc", "phosphatidylcholine"),
    "pe": ("gpetn", "gpe", "phosphatidylethanolamine"),
    "ps": ("gpser", "phosphatidylserine"),
    "pi": ("gpins", "phosphatidylinositol"),
    "pg": ("gpgro", "phosphatidylglycerol"),
    "pa": ("phosphatidicacid",),
    "cl": ("cardiolipin",),
    "sm": ("sphingomyelin",),
    "cer": ("ceramide",),
    "hexcer": ("hex1cer", "hexosylceramide"),
    "ce": ("che", "cholesterylester", "cholesterolester"),
    "fa": ("ffa", "fattyacid"),
    "car": ("acar", "acca", "carnitine", "acylcarnitine"),
}
_CLASSES = {word: name for name, words in _CLASS_SYNONYMS.items() for word in (name, *words)}
_HEXOSES = {"glccer": "glucose", "galcer": "galactose"}
_WITH_LYSO_FORM = ("pc", "pe", "ps", "pi", "pg", "pa")
_LONGEST_ABBREVIATION = 7
_BASE_OXYGENS = {"m": 1, "d": 2, "t": 3}
# No sphingolipid has so few carbons in all: "C16:0 SM" names the acyl chain on sphingosine.
_LONGEST_ACYL_CHAIN = 26

_CHAIN = re.compile(
    r"(?P<prefix>[op]-?|[mdt])?c?(?P<carbons>\d{1,3}):(?P<bonds>\d{1,2})(?P<ether>[ep])?"
    r"(?P<positions>\((?:\d+[ez]?,?)+\)|\(?[nw]-?\d+\)?)?(?P<oxygens>(?:;\d?oh?\d?|-oh|\(oh\)|\+\d?o)*)"
)
_CLASS_FIRST = re.compile(
    r"(?P<group>[a-z][a-z\d -]*?) ?(?P<chains>\(.*\d:\d.*\)|(?:[op]-|(?<= )[a-z])?\d+:\d.*)"
)
_CLASS_LAST = re.compile(r"(?P<chains>\S*\d\S*)[ -](?P<group>[a-z][a-z -]*)(?: \((?P<base>.+)\))?")
# What may follow the shorthand: "FA 18:1 (oleic acid)", "PC 36:4 Isomer B", "PC (36:4) B".
_REMARK = re.compile(r"(?: \(([a-z -]+(?: acid|ate|carnitine))\)|[ -](?:isomer )?([a-d]))?$")
# Other dialects, and how each is put into the shorthand.
_DIALECTS = (
    # Biocrates: "PC aa C34:1" has two esters, "PC ae C34:1" an ether; "SM C16:0" names the acyl.
    (r" aa? c(?=\d)", " "),
    (r" ae c(?=\d)", " o-"),
    (r"^sm (c\d+:\d+)$", r"\1 sm"),
    # Metabolon: "1-palmitoyl-2-oleoyl-GPC (16:0/18:1)" and "2-palmitoyl-GPC (16:0)".
    (r"^1-\S+-2-\S+-gp([cesiga]) (\(\S+/\S+\))$", r"p\1\2"),
    (r"^1-\S+-gp([cesiga]) \(([^/ ]+)\)$", r"p\1(\2/0:0)"),
    (r"^2-\S+-gp([cesiga]) \(([^/ ]+)\)$", r"p\1(0:0/\2)"),
    # LipidBlast: "plasmenyl-PC 36:2".
    (r"^plasmenyl[ -](l?p[a-z]) ", r"\1 p-"),
    (r"^plasmanyl[ -](l?p[a-z]) ", r"\1 o-"),
    (r"^([op]-)(l?p[a-z]) ", r"\2 \1"),
    (r"^([a-z]+)_(?=[a-z-]{0,2}\d+:\d)", r"\1 "),
    (r"\((c\d+)\)$", r"(\1:0)"),
)


@dataclass(frozen=True, order=True)
class _Chain:
    carbons: int
    bonds: int
    """Double bonds, with that of a plasmalogen's vinyl ether."""
    oxygens: int
    ether: str
    positions: str

    def __str__(self) -> str:
        return f"{'o-' if self.ether else ''}{self.carbons}:{self.bonds};{self.oxygens}"


def _chain(text: str) -> _Chain | None:
    found = _CHAIN.fullmatch(text)
    if found is None:
        return None
    prefix = (found["prefix"] or found["ether"] or "")[:1].replace("e", "o")
    added = re.findall(r"(\d?)oh?(\d?)", found["oxygens"])
    return _Chain(
        carbons=int(found["carbons"]),
        bonds=int(found["bonds"]) + (prefix == "p"),
        oxygens=_BASE_OXYGENS.get(prefix, 0) + sum(int(a or b or 1) for a, b in added),
        ether=prefix if prefix in ("o", "p") else "",
        positions=re.sub(r"[()-]", "", found["positions"] or "").replace("w", "n"),
    )


def _lipid_class(text: str) -> str | None:
    word = re.sub(r"[ -]", "", text)
    if word.startswith("lyso"):
        return "l" + _CLASSES.get(word[4:], word[4:])
    is_abbreviation = len(word) <= _LONGEST_ABBREVIATION and not word.endswith("ate")
    return _CLASSES.get(word, word if is_abbreviation else None)


def _is_sphingolipid(group: str) -> bool:
    return group == "sm" or "cer" in group


def _class_and_chains(name: str) -> tuple[str | None, str]:
    for dialect, shorthand in _DIALECTS:
        name = re.sub(dialect, shorthand, name)
    if found := re.fullmatch(r"(.+)\[iso\d\]", name):  # LIPID MAPS: the chains in any order
        name = found[1].replace("/", "_")
    if found := re.fullmatch(r"c(\d+):([1-9]\d?) (l?p[a-z]) plasmalogen", name):
        # This dialect counts the vinyl ether among the double bonds.
        name = f"{found[3]} p-{found[1]}:{int(found[2]) - 1}"
    if found := _CLASS_FIRST.fullmatch(name):
        group, chains = _lipid_class(found["group"]), re.sub(r"^\((.*)\)$", r"\1", found["chains"])
        if group and not re.fullmatch(r"[a-z]\d*", group):
            return group, chains.replace(" ", "")
    if not (found := _CLASS_LAST.fullmatch(name)) or not (group := _lipid_class(found["group"])):
        return None, ""
    chains = re.sub(r"^(c\d+)(?=$|-)", r"\1:0", found["chains"])
    acyl = _chain(chains)
    if _is_sphingolipid(group) and acyl and acyl.carbons <= _LONGEST_ACYL_CHAIN:
        return group, f"{found['base'] or 'd18:1'}/{chains}"
    return (None, "") if found["base"] else (group, chains)


def read_lipid(name: str) -> tuple[str, dict[str, str]] | None:
    """The sum composition of a name in lower case, and the details that it states beyond that.

    >>> read_lipid("c16:0 lpc") == read_lipid("lysopc(16:0)")
    True
    >>> read_lipid("pc 18:1_16:0")
    ('pc 34:1;0', {'chains': '16:0;0 18:1;0'})
    """
    bare, trivial, isomer = _REMARK.split(name)[:3]
    group, text = _class_and_chains(bare)
    parsed = [_chain(part) for part in re.split(r"[/_]|(?<=\d)-(?=\d+:)", text)]
    slots = [chain for chain in parsed if chain]
    chains = [chain for chain in slots if chain.carbons]
    if group is None or len(slots) < len(parsed) or not chains:
        return None
    if group in _WITH_LYSO_FORM and (len(slots), len(chains)) == (2, 1):
        group = f"l{group}"
    if hexose := _HEXOSES.get(group):
        group = "hexcer"
    oxygens = sum(chain.oxygens for chain in chains)
    if _is_sphingolipid(group) and not oxygens:
        oxygens = _BASE_OXYGENS["d"]
    ethers = "".join(sorted(chain.ether for chain in chains))
    carbons, bonds = sum(chain.carbons for chain in chains), sum(chain.bonds for chain in chains)
    details = {
        "ethers": ethers,
        "hexose": hexose,
        "trivial name": trivial,
        "isomer": isomer,
        "chains": " ".join(map(str, sorted(chains))) if len(chains) > 1 else "",
        "order": " ".join(map(str, slots)).removesuffix(" 0:0;0") if "/" in text else "",
        "double bonds": " ".join(f"{c}({c.positions})" for c in sorted(chains) if c.positions),
    }
    composition = f"{group} {'o-' * len(ethers)}{carbons}:{bonds};{oxygens}"
    return composition, {aspect: value for aspect, value in details.items() if value}


# Whether two names are spellings of one compound. There is no dictionary of synonyms.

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


def _read_one(name: str) -> tuple[str, dict[str, str]]:
    details = {}
    if found := _ION.search(name):
        ion = (found[1] or "M" + (found[2] or f"+{found[3]}")).upper()
        if parse_adduct(ion):
            name, details["ion"] = name.replace(found[0], ""), adduct_key(ion)
    stem, more = read_lipid(name) or _read_plain(name)
    return stem, details | more


@lru_cache(maxsize=2**17)
def _read(name: str) -> _Name:
    text = " ".join(unicodedata.normalize("NFKC", name).casefold().translate(_CHARACTERS).split())
    if len(text) > _LONGEST_NAME:
        return _Name(text, {})
    # Brackets around a whole name, or a star after it, say that it is tentative.
    bare = re.sub(r"^\[([^\[\]]*)\]$|^\(([^()]*)\)$", r"\1\2", text.rstrip("*;"))
    readings = [_read_one(part.strip()) for part in _ALTERNATIVES.split(bare)]
    details = defaultdict(set)
    for _, stated in readings:
        for aspect, value in stated.items():
            details[aspect].add(value)
    stem = "|".join(sorted({stem for stem, _ in readings})) or text
    return _Name(stem, {aspect: frozenset(values) for aspect, values in details.items()})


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
