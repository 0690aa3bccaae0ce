"""Adducts as producers write them: their polarity, and the m/z that they give a neutral mass."""

import math
import re
from functools import lru_cache

_ELECTRON_MASS = 0.000548579909
_ADDUCT = re.compile(
    r"(?:ION=)?\[?(?P<molecules>\d?)M(?P<changes>(?:[+-]\d*[A-Za-z][A-Za-z0-9]*)*)"
    r"(?:\]?(?P<charge>\d?[+-]|[+-]\d)|\])?[.*•]?"
)
_CHANGE = re.compile(r"([+-])(\d*)([A-Za-z][A-Za-z0-9]*)")
_ABBREVIATIONS = {
    "ACN": "C2H3N",
    "AcOH": "C2H4O2",
    "DMSO": "C2H6OS",
    "FA": "CH2O2",
    "HAc": "C2H4O2",
    "Hac": "C2H4O2",
    "IsoProp": "C3H8O",
    "MeOH": "CH4O",
    "OAc": "C2H3O2",
    "TFA": "C2HF3O2",
}
_CARRIED_CHARGE = dict.fromkeys(("H", "Li", "Na", "K", "NH4"), 1) | dict.fromkeys(
    ("Cl", "Br", "HCOO", "CHO2", "CH3COO", "OAc"), -1
)


def _respelled(adduct: str) -> str:
    """Write "(M+2H)++" and "M+2H[2+]" as most producers do."""
    adduct = re.sub(r"\s", "", adduct).translate(str.maketrans("()\N{MINUS SIGN}", "[]-"))
    adduct = re.sub(r"\[(\d[+-])\]$", r"]\1", adduct)
    return re.sub(r"(?<=\])(\+{2,}|-{2,})$", lambda signs: f"{len(signs[0])}{signs[0][0]}", adduct)


def _parse(adduct: str) -> tuple[int, list[tuple[int, str]], int] | None:
    """Give the number of molecules, what is gained or lost, and the signed charge."""
    found = _ADDUCT.fullmatch(_respelled(adduct))
    if not found:
        return None
    changes = [
        (int(sign + (count or "1")), group)
        for sign, count, group in _CHANGE.findall(found["changes"])
    ]
    if written := found["charge"]:
        charge = int(written.strip("+-") or 1) * (-1 if "-" in written else 1)
    else:
        charge = sum(count * _CARRIED_CHARGE.get(group, 0) for count, group in changes)
    return (int(found["molecules"] or 1), changes, charge) if charge else None


@lru_cache(maxsize=4096)
def adduct_polarity(adduct: str) -> str | None:
    """Give "positive" or "negative", or None if the text does not tell.

    >>> [adduct_polarity(text) for text in ("[M-H]-1", "M+Na", "[M+K]+ 180.06", "unknown")]
    ['negative', 'positive', 'positive', None]
    """
    signs = {"+" if x[2] > 0 else "-" for x in map(_parse, re.split("[,;|]", adduct)) if x}
    signs |= set(re.findall(r"\[\d?M[^\]]*\]\d?([+-])", adduct))
    return {"+": "positive", "-": "negative"}[signs.pop()] if len(signs) == 1 else None


@lru_cache(maxsize=4096)
def _slope_and_offset(adduct: str) -> tuple[float, float]:
    from pyteomics import auxiliary, mass

    parsed = _parse(adduct)
    if parsed is None:
        return math.nan, math.nan
    molecules, changes, charge = parsed
    try:
        gained = sum(
            count * mass.calculate_mass(formula=_ABBREVIATIONS.get(group, group))
            for count, group in changes
        )
    except (auxiliary.PyteomicsError, KeyError):
        return math.nan, math.nan
    return molecules / abs(charge), (gained - charge * _ELECTRON_MASS) / abs(charge)


def ion_mz(neutral_mass: float, adduct: str) -> float:
    """Give the m/z of an adduct of a monoisotopic mass in Da, or NaN if the adduct is unknown.

    >>> round(ion_mz(180.06339, "[M+Na]+"), 4), round(ion_mz(180.06339, "ION=[M+H+H]2+"), 4)
    (203.0526, 91.039)
    """
    slope, offset = _slope_and_offset(adduct)
    return slope * neutral_mass + offset
