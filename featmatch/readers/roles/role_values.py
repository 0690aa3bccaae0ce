"""Whether the cells of a column bear out a role, and which unusual headers hint at one."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from featmatch.chemistry.adducts import adduct_polarity
from featmatch.readers.cells.numbers import means_no_value, parse_numbers
from featmatch.readers.cells.table import Column, Notation, looks_numeric, share
from featmatch.readers.vocabulary.coded_ids import is_coded_id, mass_likeness
from featmatch.readers.vocabulary.headers import has_raw_file_suffix, header_words
from featmatch.readers.vocabulary.identifications import (
    is_level,
    looks_chemical,
    polarity_from_word,
)

# Where the median of a column lies if it has this role. Times may be seconds, and CCS in nm^2.
_RANGES = {"mz": (15, 5000), "neutral_mass": (15, 5000), "rt": (0, 20_000), "ccs": (0.5, 2000)}
_MOST_METHODS = 12
_INCHIKEY = re.compile(r"(InChIKey=)?[A-Z]{14}-[A-Z]{10}-[A-Z]")
_FORMULA = re.compile(r"C\d* ?H\d+( ?[A-Z][a-z]?\d*)*")
_NO_NAME = re.compile(r"[A-Z]+:?\d{4,}|InChI=.*|https?:.*|true|false|yes|no", re.I)
_NOT_THE_VALUE = (
    r"diff\w*|delta|errors?|dev|ppm|mda|width|window|start|end|max|left|right|sd|std\w*|cv|rsd|score"
    r"|shift|tol\w*|drift|range|match\w*|index|ri|product|fragments?"
)
# For each role, the words that hint at it and those that take the hint back.
_HINTS = {
    "mz": (
        r"(\b|calc|theo|quant)m ?z\b|^mz(?!min|max|ml|xml|cloud|vault)",
        f"min|{_NOT_THE_VALUE}",
    ),
    "rt": (r"\b(rt|t ?r|ret|time|t(mean|med))\b|retention|^rt[a-z]+(?<!max|min)$", _NOT_THE_VALUE),
    "name": (
        r"\b(names?|match|identity|annotations?|analytes?|molecules?|lipids?( ion| molec)?)$",
        r"file|sample|class|group|pathway|adduct|method|type|library|database|shared"
        r"|guess|candidates?|putative|possible|suggested|tentative|istd|standard",
    ),
    "formula": (r"formula", r"ion|adduct|candidates?|predicted|possible"),
    "adduct": ("", r"candidates?|possible|partners?|match\w*"),
    "inchikey": ("", r"candidates?|possible"),
}


def hints_at(role: str, header: str) -> bool:
    """Tell whether a header allows a role, which the values must then prove.

    >>> hints_at("mz", "CalcMz"), hints_at("mz", "mz error"), hints_at("name", "BinBase name")
    (True, False, True)
    """
    (hint, unless), words = _HINTS.get(role, ("(?!)", "")), header_words(header)
    return bool(re.search(hint, words)) and not re.search(rf"\b({unless})\b", words)


def starts_with_numbers(column: Column) -> bool:
    first = [str(cell) for cell in column.cells[:8].to_pylist() if cell and cell != "0"]
    return share(looks_numeric, first) == 1


def rules_out_names(header: str) -> bool:
    words = f"{_HINTS['name'][1]}|comments?|notes?|descriptions?"
    return bool(re.search(rf"\b({words})\b", header_words(header)))


def spelt_like_names(column: Column) -> bool:
    cells = column.some_cells(50) if column.is_text and not starts_with_numbers(column) else []
    names = {cell for cell in cells if looks_chemical(cell) and not is_coded_id(cell)}
    return len(names) > 0.4 * len(cells)


def numbers_of(column: Column, notation: Notation) -> np.ndarray:
    values = parse_numbers(column, notation).values
    return values[np.isfinite(values) & (values > 0)]


def allows(role: str, column: Column, notation: Notation) -> bool:
    """Tell whether a column with a usual header may have its role. An empty one may."""
    cells = _given(column)
    if role in _RANGES:
        numbers = numbers_of(column, notation)
        low, high = _RANGES[role]
        return bool(low <= np.median(numbers) <= high) if len(numbers) else role != "ccs"
    if role == "polarity":
        return any(map(polarity_from_word, cells))
    if role == "method":
        levels = set(column.trimmed().unique().to_pylist())
        return 1 < len(levels) <= _MOST_METHODS and not levels & {None, ""}
    if role == "identification_level":
        # MS-DIAL's codes, such as 999 and 530, stand under the same headers.
        return share(lambda cell: looks_numeric(cell) and not is_level(cell), cells) == 0
    if role == "name":
        return share(_is_adduct, cells) < 0.7
    return role in ("id", "database_id", "name_transferred") or share(looks_numeric, cells) < 0.9


def proves(role: str, column: Column, notation: Notation) -> bool:
    """Tell whether the values of a column are so typical of a role that a hint is enough."""
    cells = _given(column)
    if role in _RANGES:
        return share(looks_numeric, cells) > 0.8 and allows(role, column, notation)
    tests: dict[str, Callable[[str], object]] = {
        "name": _may_be_name,
        "formula": _FORMULA.fullmatch,
        "adduct": _is_adduct,
        "inchikey": _INCHIKEY.fullmatch,
    }
    if role == "name":
        # R's users fill gaps with 0, and a column of classes repeats itself.
        cells = [cell for cell in cells if not looks_numeric(cell) and not is_coded_id(cell)]
        if len(set(cells)) < 0.3 * len(cells):
            return False
    return share(tests[role], cells) > 0.7


def _given(column: Column) -> Sequence[str]:
    return [cell for cell in column.some_cells() if not means_no_value(cell)]


def _is_adduct(cell: str) -> bool:
    return "M" in cell[:4] and adduct_polarity(cell) is not None


def _may_be_name(cell: str) -> bool:
    other = _NO_NAME.fullmatch(cell) or _FORMULA.fullmatch(cell) or _INCHIKEY.fullmatch(cell)
    return bool(re.search(r"[A-Za-z]{3}|\d:\d", cell)) and not (other or has_raw_file_suffix(cell))


def looks_like_times(column: Column, notation: Notation) -> bool:
    """Times spread over a run of some minutes, and have more decimals than a rating."""
    times = parse_numbers(column, notation).values
    if len(times) < 10 or not (times > 0).all() or (times.round(1) == times).mean() > 0.5:
        return False
    early, late = np.quantile(times, (0.05, 0.95))
    return bool(late > 2 * max(1, early) and times.max() < min(2 * late, _RANGES["rt"][1]))


def looks_like_masses(values: np.ndarray) -> bool:
    masses = values[values > 0]
    small = masses[masses < 500]
    if len(masses) < 20 or len(small) < 15 or masses.min() < 30 or masses.max() > 3000:
        return False
    return bool((masses % 1 == 0).mean() <= 0.1) and mass_likeness(small) > 0.85
