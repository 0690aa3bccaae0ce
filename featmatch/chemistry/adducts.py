"""Molecular formulas and adducts: their masses, their charge, and the m/z that they give."""

import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

ELECTRON_MASS = 0.000548579909
CARBON_13_STEP = 1.003354835
"""The mass of 13C less that of 12C, in Da."""

_CHARGED = re.compile(r"\[(?P<atoms>.+)\](?P<size>\d?)(?P<sign>[+-]?)|(?P<bare>.+?)(?P<end>[+-]?)")
_ATOMS = re.compile(r"(?:[A-Z][a-z]?(?:\[\d+\])?[0-9]*)+")
_GROUP = re.compile(r"\(([^()]+)\)([0-9]{0,2})")
_ODD_VALENCE = re.compile(r"(?:H|N|P|B|F|Cl|Br|I|Li|Na|K|As)(?![a-z])(?:\[\d+\])?([0-9]*)")


def _parsed(formula: str) -> tuple[str, int]:
    """The atoms as pyteomics takes them, and the stated charge."""
    text = "".join(formula.split())
    # pyteomics writes a labelled atom as C[13], where chemists write [13C] or D.
    text = re.sub(r"[\[(](\d+)([A-Z][a-z]?)[\])]", r"\2[\1]", text)
    text = re.sub(r"D(?![a-z])", "H[2]", text)
    found = _CHARGED.fullmatch(text)
    if found is None:
        return "", 0
    sign = {"+": 1, "-": -1, "": 0}[found["sign"] or found["end"] or ""]
    atoms = _GROUP.sub(lambda group: group[1] * int(group[2] or 1), found["atoms"] or found["bare"])
    return atoms, sign * int(found["size"] or 1)


def formula_charge(formula: str) -> int:
    """The charge that a formula states, or 0.

    >>> formula_charge("C5H14NO+"), formula_charge("[C4H4O4]2-"), formula_charge("C6H12O6")
    (1, -2, 0)
    """
    return _parsed(formula)[1]


def has_open_bond(formula: str) -> bool:
    """Whether the valences do not pair up, as in an ion that is written without its sign.

    >>> has_open_bond("C5H14NO"), has_open_bond("C5H11NO2")
    (True, False)
    """
    return sum(int(count or 1) for count in _ODD_VALENCE.findall(_parsed(formula)[0])) % 2 == 1


@lru_cache(maxsize=65536)
def formula_mass(formula: str) -> float:
    """The monoisotopic mass in Da, or NaN if the text is no formula. A charge is ignored.

    >>> round(formula_mass("C6 H12 O6"), 5), formula_mass("glucose")
    (180.06339, nan)
    >>> round(formula_mass("[13C]6H12O6"), 5), round(formula_mass("CD3(CH2)2COOH"), 5)
    (186.08352, 91.07126)
    """
    from pyteomics import auxiliary, mass

    atoms = _parsed(formula)[0]
    try:
        return float(mass.calculate_mass(formula=atoms)) if _ATOMS.fullmatch(atoms) else math.nan
    except (auxiliary.PyteomicsError, KeyError):
        return math.nan


COMMON_ADDUCTS = {
    "positive": ("[M+H]+", "[M+Na]+", "[M+NH4]+", "[M+K]+", "[M+H-H2O]+"),
    "negative": ("[M-H]-", "[M+HCOO]-", "[M+CH3COO]-", "[M+Cl]-", "[M-H-H2O]-"),
}
"""What electrospray usually makes of one neutral molecule, the likeliest first."""

_ADDUCT = re.compile(
    r"(?:ION=)?\[?(?P<molecules>[1-9]?)(?:[Mm]|Cat)(?P<changes>(?:[+-][A-Za-z0-9?()]+)*?)"
    r"\]?(?P<charge>(?<=\])[1-9][+-]|[+-][1-9]?)?[.*•]?"
)
_CHANGE = re.compile(r"([+-])(\(?13C\)?|\d*)([^+-]*)")
# Between the adducts of a list. CAMERA follows each with the neutral mass that it implies.
_SEPARATOR = re.compile(r"[,;|/]|\s\d+\.\d+|\sor\s|(?<=[+-])\s+(?=\[)")

# Keys are in lower case, because people also type "[M+NA]+" and "m+h".
_NEUTRAL_GROUPS = {
    **dict.fromkeys(("h2o", "h20"), "H2O"),  # CAMERA's rules spell water with a zero.
    **dict.fromkeys(("acn", "mecn"), "C2H3N"),
    **dict.fromkeys(("hac", "hoac", "acoh"), "CH3COOH"),
    **dict.fromkeys(("isoprop", "ipa"), "C3H8O"),
    **{"hfa": "HCOOH", "meoh": "CH3OH", "etoh": "C2H6O", "dmso": "C2H6OS", "nh3": "NH3"},
    **{"nafa": "HCOONa", "naac": "CH3COONa", "naoac": "CH3COONa"},
}
_CHARGE_CARRIERS = {
    **{ion.lower(): (ion, 1) for ion in ("H", "Li", "Na", "K", "Cs", "Ag", "NH4", "H4N")},
    **{ion.lower(): (ion, 2) for ion in ("Mg", "Ca", "Fe", "Zn")},
    **{ion.lower(): (ion, -1) for ion in ("F", "Cl", "Br", "OH", "NO3", "HCO3", "CF3COO")},
    **dict.fromkeys(("hcoo", "hco2", "cho2", "cooh", "formate"), ("HCOO", -1)),
    **dict.fromkeys(("ch3coo", "ch3co2", "c2h3o2", "acetate"), ("CH3COO", -1)),
}
# These stand for the acid in "[M+FA-H]-" and for its anion in "[M+FA]-". The charge tells which.
_ACID_OR_ANION = {
    "fa": "HCOO",
    "tfa": "CF3COO",
    **dict.fromkeys(("ac", "oac", "aco"), "CH3COO"),
}
# A word such as "UNK" spells elements too, but none that an adduct is made of.
_PLAUSIBLE_FORMULA = re.compile(r"(?:(?:Na|Li|Mg|Ca|Fe|Zn|Cu|Al|Cl|Br|Si|[CHNOPSKFID()])\d*)+")


@dataclass(frozen=True)
class Adduct:
    """An ion made of `molecules` copies of a compound, with groups gained or lost."""

    molecules: int
    changes: tuple[tuple[int, str], ...]
    """Each group as written, with how many are gained (above 0) or lost. "13C" is an isotope."""
    charge: int

    def __str__(self) -> str:
        size = abs(self.charge)
        return f"{self.species}{size if size > 1 else ''}{self.sign}"

    @property
    def species(self) -> str:
        """The text without the charge, such as "[2M+Na]"."""
        changes = "".join(
            f"{count:+d}" if group == "13C" else f"{count:+d}{group}"
            for count, group in self.changes
        )
        return "[" + re.sub(r"(^|[+-])1(?=[^\d+-])", r"\1", f"{self.molecules}M{changes}") + "]"

    @property
    def sign(self) -> str:
        return "+" if self.charge > 0 else "-"

    @property
    def polarity(self) -> str:
        return "positive" if self.charge > 0 else "negative"

    @property
    def isotope(self) -> int:
        """How many heavy atoms the text states, as in "[M+H+1]+"."""
        return sum(count for count, group in self.changes if group == "13C")

    @cached_property
    def gained(self) -> float:
        """The ion's mass less that of its molecules, in Da. NaN if a group is unknown."""
        as_acids = _carried_charge(self.changes)
        n_either = sum(count for count, group in self.changes if group.lower() in _ACID_OR_ANION)
        n_protons = 0 if as_acids - n_either == self.charge else n_either
        groups = sum(count * _group_mass(group) for count, group in self.changes)
        return groups + n_protons * formula_mass("H") - self.charge * ELECTRON_MASS

    def mz(self, neutral_mass: float) -> float:
        """m/z = (n M + g) / |z|, for n molecules of mass M, the mass g gained, and charge z."""
        return (self.molecules * neutral_mass + self.gained) / abs(self.charge)


def _carried_charge(changes: tuple[tuple[int, str], ...]) -> int:
    return sum(count * _CHARGE_CARRIERS.get(group.lower(), ("", 0))[1] for count, group in changes)


def _group_mass(group: str) -> float:
    if group == "13C":
        return CARBON_13_STEP
    if group == "e":
        return 0.0  # The charge accounts for the electrons.
    word = re.sub(r"^\((\w+)\)$", r"\1", group).lower()
    if word in _CHARGE_CARRIERS:
        return formula_mass(_CHARGE_CARRIERS[word][0])
    formula = _ACID_OR_ANION.get(word) or _NEUTRAL_GROUPS.get(word, group)
    return formula_mass(formula) if _PLAUSIBLE_FORMULA.fullmatch(formula) else math.nan


def _respelled(text: str) -> str:
    """Write "(M+2H)++" and "M+2H[2+]" as most producers do."""
    text = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", "".join(text.split()))
    text = re.sub(r"^\((.*)\)(?=[\d+-]*$)", r"[\1]", text)
    text = re.sub(r"\]?[\[(](\d?[+-])[\])]$", r"]\1", text)
    return re.sub(r"\]?(\+{2,}|-{2,})$", lambda signs: f"]{len(signs[1])}{signs[1][0]}", text)


def _change(sign: str, count: str, group: str) -> tuple[int, str]:
    if "13C" in count and not group:
        return int(f"{sign}1"), "13C"
    return int(sign + (count.strip("()C") or "1")), "13C" if group in ("", "i") else group


def _parse_one(text: str) -> Adduct | None:
    found = _ADDUCT.fullmatch(_respelled(text))
    if found is None:
        return None
    changes = tuple(_change(*parts) for parts in _CHANGE.findall(found["changes"]))
    written = found["charge"]
    is_isotope_alone = {group for _, group in changes} == {"13C"}
    if is_isotope_alone or re.fullmatch(r"\W*M\+\d", text.strip()):
        return None  # "M+1" and "[M+1]+" name an isotope, and say nothing of the adduct.
    if written:
        charge = int(written.strip("+-") or 1) * (-1 if "-" in written else 1)
    else:
        anions = sum(count for count, group in changes if group.lower() in _ACID_OR_ANION)
        charge = _carried_charge(changes) or -anions
    return Adduct(int(found["molecules"] or 1), changes, charge) if charge else None


@lru_cache(maxsize=4096)
def _parse_list(text: str) -> tuple[Adduct, ...]:
    return tuple(filter(None, map(_parse_one, _SEPARATOR.split(text))))


def parse_adducts(text: object) -> tuple[Adduct, ...]:
    """Every adduct that a cell lists. A cell that is not text lists none.

    >>> [str(adduct) for adduct in parse_adducts("M+H-H2O, M+2H")]
    ['[M+H-H2O]+', '[M+2H]2+']
    """
    return _parse_list(text) if isinstance(text, str) else ()


def parse_adduct(text: object) -> Adduct | None:
    """The adduct of a cell, or None if it names none or several."""
    adducts = parse_adducts(text)
    return adducts[0] if len(adducts) == 1 else None


def adduct_polarity(text: object) -> str | None:
    """Give "positive" or "negative", or None if the text does not tell.

    >>> [adduct_polarity(text) for text in ("[M-H]-1", "M+Na", "[M+K]+ 180.06", "unknown")]
    ['negative', 'positive', 'positive', None]
    """
    polarities = {adduct.polarity for adduct in parse_adducts(text)}
    return polarities.pop() if len(polarities) == 1 else None


def adduct_key(text: object) -> str:
    """A text that is equal for all spellings of one ion, and empty for a missing cell.

    >>> adduct_key("M+FA-H") == adduct_key("[M+HCOO]1-")
    True
    """
    adducts = parse_adducts(text)
    if not adducts:
        return "".join(text.split()) if isinstance(text, str) else ""
    keys = {
        str(ion) if math.isnan(ion.gained) else f"{ion.molecules}M{ion.gained:+.4f}/{ion.charge}"
        for ion in adducts
    }
    return ",".join(sorted(keys))


def ion_mz(neutral_mass: float, text: object) -> float:
    """Give the m/z of an adduct of a monoisotopic mass in Da, or NaN if the adduct is unknown.

    >>> round(ion_mz(180.06339, "[M+Na]+"), 4), round(ion_mz(180.06339, "ION=[M+H+H]2+"), 4)
    (203.0526, 91.039)
    """
    adduct = parse_adduct(text)
    return adduct.mz(neutral_mass) if adduct else math.nan
