"""Lipid shorthand in its dialects: the sum composition, and whatever more a name states.

pygoslin reads the standard dialects, and the tests compare with it. It is not used here because it
takes half a second to load and refuses common forms such as "C16:0 LPC" and "PE(18:2e/15:0)".
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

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
    "hex2cer": ("laccer", "lactosylceramide"),
    "ce": ("che", "cholesterylester", "cholesterolester"),
    "fa": ("ffa", "fattyacid"),
    "car": ("acar", "acca", "carnitine", "acylcarnitine"),
}
_CLASSES = {word: name for name, words in _CLASS_SYNONYMS.items() for word in (name, *words)}
_HEXOSES = {"glccer": "glucose", "galcer": "galactose"}
_WITH_LYSO_FORM = ("pc", "pe", "ps", "pi", "pg", "pa")
_DISTINCT_CLASSES = {*_CLASS_SYNONYMS, *(f"l{group}" for group in _WITH_LYSO_FORM)}
"""Any other abbreviation may be a program's own word for one of these."""
_LONGEST_ABBREVIATION = 7
_BASE_OXYGENS = {"m": 1, "d": 2, "t": 3}
# No sphingolipid has so few carbons in all: "C16:0 SM" names the acyl chain on sphingosine.
_LONGEST_ACYL_CHAIN = 26

_CHAIN = re.compile(
    r"(?P<prefix>[op]-?|[mdt])?c?(?P<carbons>\d{1,3}):(?P<bonds>\d{1,2})(?P<ether>[ep])?"
    r"(?P<positions>\(\d[\dez,]*\)|\([nw]-?\d+\)|[nw]-?\d+)?"
    r"(?P<oxygens>(?:;\d?oh?\d?|-oh|\(oh\)|\+\d?o)*)"
)
_BETWEEN_CHAINS = r"[/_]|(?<=\d)-(?=\d+:)"
_ANY_CHAIN = re.sub(r"\?P<\w+>", "?:", _CHAIN.pattern)
_CHAIN_LIST = re.compile(
    rf"(?:(?<![a-z\d])(?!pc\d)|(?<=[a-z])(?=\d)){_ANY_CHAIN}(?:(?:{_BETWEEN_CHAINS}){_ANY_CHAIN})+",
    re.I,
)
_HINT_OF_CHAIN = re.compile(r"\d:\d|c\d")
_CARBONS_AND_BONDS = re.compile(r"[1-9]\d*:\d+")
# A triglyceride's sum, followed by the one chain whose loss was measured: "TAG54:7-FA18:2".
_LOST_CHAIN = re.compile(r"(?<=[3-9]\d:\d)(\d?\)?)[ _-]*[\[(]?(?:FA|NL)[ -]?\d+:\d+[\])]?$")
_ACYL_WORD = re.compile(r"[a-z]{3}oyl|enyl\)", re.I)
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
    (r"^1(?:-\S+-2-|,2-di)\S+-gp([cesiga]) (\(\S+/\S+\))$", r"p\1\2"),
    (r"^1-\S+-gp([cesiga]) \(([^/ ]+)\)$", r"p\1(\2/0:0)"),
    (r"^2-\S+-gp([cesiga]) \(([^/ ]+)\)$", r"p\1(0:0/\2)"),
    (r"^glycosyl-n-\S+-sphing\w+ (\(\S+/\S+\))$", r"hexcer\1"),
    (r"^lactosyl-n-\S+-sphing\w+ (\(\S+/\S+\))$", r"hex2cer\1"),
    (r"^n-\S+-sphing\w+ (\(\S+/\S+\))$", r"cer\1"),
    (r"^\S+oyl (?:dihydro)?sphingomyelin (\(\S+/\S+\))$", r"sm\1"),
    (r"^\S+oyl-\S+oyl-glycerol (\(\S+/\S+\))(?: \[\d\])?$", r"dg\1"),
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
        return f"{'o-' * len(self.ether)}{self.carbons}:{self.bonds};{self.oxygens}"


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


@dataclass(frozen=True)
class Lipid:
    """What a lipid's name states."""

    group: str
    """The lipid class, in lower case."""
    total: _Chain
    """The sum of its chains."""
    details: dict[str, str]
    """What the name states beyond the sum composition, by aspect."""

    @property
    def composition(self) -> str:
        """A text that is equal for all names of one sum composition."""
        return f"{self.group} {self.total}"

    @property
    def is_complex(self) -> bool:
        """Whether it is of a known class that has no trivial names, as acids and carnitines do."""
        return self.group in _DISTINCT_CLASSES - {"fa", "car"}

    def differs_from(self, other: "Lipid") -> bool:
        """Whether no dialect could make the two names one sum composition."""
        if self.group != other.group:
            return {self.group, other.group} <= _DISTINCT_CLASSES
        one, two = self.total, other.total
        # "SM 16:0" may name the acyl chain alone, and a plasmalogen's vinyl bond may be uncounted.
        if _is_sphingolipid(self.group) and min(one.carbons, two.carbons) <= _LONGEST_ACYL_CHAIN:
            return False
        slack = 1 if "p" in one.ether + two.ether else 0
        return one.carbons != two.carbons or abs(one.bonds - two.bonds) > slack


def read_lipid(name: str) -> Lipid | None:
    """Read a name in lower case. None if it is no lipid shorthand.

    >>> read_lipid("c16:0 lpc") == read_lipid("lysopc(16:0)")
    True
    >>> lipid = read_lipid("pc 18:1_16:0")
    >>> lipid.composition, lipid.details
    ('pc 34:1;0', {'chains': '16:0;0 18:1;0'})
    """
    if not _HINT_OF_CHAIN.search(name):
        return None
    bare, trivial, isomer = _REMARK.split(name)[:3]
    group, text = _class_and_chains(bare)
    parsed = [_chain(part) for part in re.split(_BETWEEN_CHAINS, text)]
    slots = [chain for chain in parsed if chain]
    chains = [chain for chain in slots if chain.carbons]
    if group is None or len(slots) < len(parsed) or not chains:
        return None
    if group in _WITH_LYSO_FORM and (len(slots), len(chains)) == (2, 1):
        group = f"l{group}"
    if hexose := _HEXOSES.get(group):
        group = "hexcer"
    total = _total(chains)
    if _is_sphingolipid(group) and not total.oxygens:
        total = replace(total, oxygens=_BASE_OXYGENS["d"])
    details = {
        "ethers": total.ether,
        "hexose": hexose,
        "trivial name": trivial,
        "isomer": isomer,
        "chains": " ".join(map(str, sorted(chains))) if len(chains) > 1 else "",
        "order": " ".join(map(str, slots)).removesuffix(" 0:0;0") if "/" in text else "",
        "double bonds": " ".join(f"{c}({c.positions})" for c in sorted(chains) if c.positions),
    }
    return Lipid(group, total, {aspect: value for aspect, value in details.items() if value})


def _total(chains: Sequence[_Chain]) -> _Chain:
    return _Chain(
        carbons=sum(chain.carbons for chain in chains),
        bonds=sum(chain.bonds for chain in chains),
        oxygens=sum(chain.oxygens for chain in chains),
        ether="".join(sorted(chain.ether for chain in chains)),
        positions="",
    )


def sum_composition(name: str) -> str:
    """A lipid's name with its chains added up. Any other name comes back as it is.

    The rest of the name keeps its spelling. Chains that cannot be added up leave the class alone.

    >>> [sum_composition(x) for x in ("TG 18:2_18:2_18:3", "Cer(d18:1/16:0)+H", "C16:0 SM")]
    ['TG 54:7', 'Cer(d34:1)+H', 'SM 34:1;O2']
    """
    name = _LOST_CHAIN.sub(r"\1", name)
    has_several = len(_CARBONS_AND_BONDS.findall(name)) > 1
    if has_several and not _ACYL_WORD.search(name):
        summed = _CHAIN_LIST.sub(_added_up, name)
        if len(_CARBONS_AND_BONDS.findall(summed)) == 1:
            return re.sub(r"\[iso\d\]$", "", summed)
    lipid = read_lipid(name.lower().rstrip("*"))
    if lipid and "chains" in lipid.details:
        group = lipid.group.upper().replace("CER", "Cer").replace("HEX", "Hex")
        return f"{group} {_shorthand(lipid.total)}"
    before = re.match(r"[A-Za-z][\w-]*(?=[ (]+[A-Za-z -]{0,3}\d+:\d)", name)
    return before[0] if has_several and before else name


def _added_up(listed: re.Match[str]) -> str:
    """The sum of a list of chains. A sphingoid base written as "d18:1" keeps its letter."""
    texts = re.split(_BETWEEN_CHAINS, listed[0].lower())
    chains = [chain for chain in map(_chain, texts) if chain]
    if any(2 * chain.bonds > chain.carbons for chain in chains):
        return listed[0]  # No such chain exists, so the text means something else.
    total = _total(chains)
    letters = {oxygens: letter for letter, oxygens in _BASE_OXYGENS.items()}
    if texts[0][0] in _BASE_OXYGENS and total.oxygens in letters:
        return letters[total.oxygens] + _shorthand(replace(total, oxygens=0))
    return _shorthand(total)


def _shorthand(chain: _Chain) -> str:
    """A chain or a sum as LIPID MAPS writes it."""
    ether = {"": "", "o": "O-", "p": "P-"}.get(chain.ether, "dO-")
    oxygens = {0: "", 1: ";O"}.get(chain.oxygens, f";O{chain.oxygens}")
    return f"{ether}{chain.carbons}:{chain.bonds - (chain.ether == 'p')}{oxygens}"
