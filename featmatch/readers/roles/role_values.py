"""How well the cells of a column fit each role, whatever its header says."""

import re
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from featmatch.chemistry.adducts import adduct_polarity
from featmatch.readers.cells.numbers import means_no_value, parse_numbers
from featmatch.readers.cells.table import Column, Table, looks_numeric, share, spread_over
from featmatch.readers.vocabulary.coded_ids import is_coded_id, looks_like_masses
from featmatch.readers.vocabulary.headers import has_raw_file_suffix
from featmatch.readers.vocabulary.identifications import looks_chemical, polarity_from_word
from featmatch.readers.vocabulary.sample_names import are_lc_methods, method_words

_CELLS_JUDGED, _MOST_METHODS, _FEWEST_FILLERS = 100, 12, 10
# Where the median of a column lies if it has the role. Times may be seconds, and CCS in nm^2.
_MASSES, _TIMES, _CROSS_SECTIONS = (15, 5000), (0, 20_000), (0.5, 2000)
_INCHIKEY = re.compile(r"(InChIKey=)?[A-Z]{14}-[A-Z]{10}-[A-Z]")
_FORMULA = re.compile(r"C\d* ?H\d+( ?[A-Z][a-z]?\d*)*")
_DATABASE_ID = re.compile(r"HMDB\d{5,7}|CHEBI:\d+|LM[A-Z]{2}\d{4}\w{4,6}")
_NO_NAME = re.compile(r"[A-Z]+:?\d{4,}|InChI=.*|https?:.*|true|false|yes|no", re.I)
_LEVEL = re.compile(r"\D*[0-5](\.\d)?\D*")


class Fit(IntEnum):
    NO = 0
    POSSIBLE = 1
    """Nothing rules the role out."""
    LIKELY = 2
    """The cells have the form of the role."""
    CERTAIN = 3
    """No other column has such cells."""


class Values:
    """The cells of one column. Each distinct cell counts once, so placeholders weigh little."""

    def __init__(self, table: Table, column: Column) -> None:
        self.table, self.column = table, column

    @cached_property
    def counts(self) -> dict[str, int]:
        """How often each distinct cell occurs; for a column of many, an even selection of them."""
        found = pc.value_counts(pc.fill_null(self.column.trimmed(), ""))
        chosen = found.take(np.array(spread_over(range(len(found)), _CELLS_JUDGED), dtype=int))
        return {item["values"]: item["counts"] for item in chosen.to_pylist()}

    @cached_property
    def cells(self) -> list[str]:
        return [cell for cell in self.counts if not means_no_value(cell)]

    @cached_property
    def positive(self) -> np.ndarray:
        values = parse_numbers(self.column, self.table.notation).values
        return values[np.isfinite(values) & (values > 0)]

    @cached_property
    def starts_with_numbers(self) -> bool:
        """This spares the columns of samples the tests of text. R's users fill text with 0."""
        first = map(str, filter(None, self.column.cells[:12].to_pylist()))
        return share(looks_numeric, [x for x in first if x != "0" and not means_no_value(x)]) == 1

    @cached_property
    def counts_rows(self) -> bool:
        steps = np.diff(self.positive)
        return len(steps) >= _FEWEST_FILLERS and bool((steps == 1).all())

    @cached_property
    def is_constant(self) -> bool:
        return len(self.cells) == 1 and self.counts[self.cells[0]] >= _FEWEST_FILLERS

    def share(self, test: Callable[[str], object]) -> float:
        return share(test, self.cells)

    def share_of_rows(self, test: Callable[[str], object]) -> float:
        passing = sum(self.counts[cell] for cell in self.cells if test(cell))
        return passing / max(1, sum(self.counts[cell] for cell in self.cells))

    def lies_within(self, limits: tuple[float, float]) -> bool:
        is_numeric = self.share(looks_numeric) > 0.8 and len(self.positive) > 0
        return is_numeric and bool(limits[0] <= np.median(self.positive) <= limits[1])


def _mass(values: Values) -> Fit:
    # Nominal masses may count up too, but not from 1.
    if values.counts_rows and values.positive[0] < _MASSES[0]:
        return Fit.NO
    if values.lies_within(_MASSES):
        return Fit.CERTAIN if looks_like_masses(values.positive) else Fit.LIKELY
    # Cells such as "118.09; 140.07" are sorted out, or reported, when the column is read.
    starts = (re.match(r"\d+", cell) for cell in values.cells)
    wholes = [float(start[0]) for start in starts if start]
    return Fit.POSSIBLE if wholes and _MASSES[0] <= np.median(wholes) <= _MASSES[1] else Fit.NO


def _time(values: Values) -> Fit:
    # People fill the column so for programs that demand one.
    if values.is_constant or values.counts_rows:
        return Fit.NO
    if values.lies_within(_TIMES):
        return Fit.LIKELY
    # Retention indices order the features as times do.
    return Fit.POSSIBLE if values.share(lambda cell: re.search(r"\d", cell)) else Fit.NO


def looks_like_times(values: Values) -> bool:
    """Times spread over a run of some minutes, and have more decimals than a rating."""
    times = values.positive
    if len(times) < max(10, len(values.table.rows)) or (times.round(1) == times).mean() > 0.5:
        return False
    early, late = np.quantile(times, (0.05, 0.95))
    return bool(late > 2 * max(1, early) and times.max() < min(2 * late, _TIMES[1]))


def _name(values: Values) -> Fit:
    if not values.cells or values.share(_is_adduct) > 0.7 or values.share(is_coded_id) == 1:
        return Fit.NO
    words = [cell for cell in values.cells if not (looks_numeric(cell) or is_coded_id(cell))]
    are_classes = bool(words) and np.median([values.counts[cell] for cell in words]) > 3
    if are_classes or share(_may_be_name, words) <= 0.7:
        return Fit.POSSIBLE
    is_spelt_so = sum(map(looks_chemical, words)) > 0.4 * len(values.cells)
    return Fit.CERTAIN if is_spelt_so else Fit.LIKELY


def _may_be_name(cell: str) -> bool:
    other = _NO_NAME.fullmatch(cell) or _FORMULA.fullmatch(cell) or _INCHIKEY.fullmatch(cell)
    return bool(re.search(r"[A-Za-z]{3}|\d:\d", cell)) and not (other or has_raw_file_suffix(cell))


def _is_adduct(cell: str) -> bool:
    return "M" in cell[:4] and adduct_polarity(cell) is not None


def _polarity(values: Values) -> Fit:
    cells = [cell for cell in values.counts if cell == "-" or cell in values.cells]
    told = share(polarity_from_word, cells)
    if told == 1 and all(method_words(cell) for cell in cells):
        return Fit.CERTAIN
    return Fit.LIKELY if told > 0.5 else Fit.POSSIBLE if told else Fit.NO


def _method(values: Values) -> Fit:
    if not 1 < len(values.counts) <= _MOST_METHODS or "" in values.counts:
        return Fit.NO
    return Fit.CERTAIN if are_lc_methods(values.counts) else Fit.POSSIBLE


def _level(values: Values) -> Fit:
    # MS-DIAL's codes, such as 999 and 530, stand under the same headers.
    codes = values.share(lambda cell: looks_numeric(cell) and not _LEVEL.fullmatch(cell))
    return Fit.POSSIBLE if values.cells and not codes else Fit.NO


def _text_like(test: Callable[[str], object], *, numbers: bool = False) -> Callable[[Values], Fit]:
    def fit(values: Values) -> Fit:
        if max(values.share(test), values.share_of_rows(test)) > 0.7:
            return Fit.CERTAIN
        is_allowed = values.cells and (numbers or values.share(looks_numeric) < 0.9)
        return Fit.POSSIBLE if is_allowed else Fit.NO

    return fit


FITS: dict[str, Callable[[Values], Fit]] = {
    "mz": _mass,
    "neutral_mass": _mass,
    "rt": _time,
    "ccs": lambda values: Fit.LIKELY if values.lies_within(_CROSS_SECTIONS) else Fit.NO,
    "name": _name,
    "polarity": _polarity,
    "method": _method,
    "adduct": _text_like(_is_adduct),
    "formula": _text_like(_FORMULA.fullmatch),
    "inchikey": _text_like(_INCHIKEY.fullmatch),
    "database_id": _text_like(_DATABASE_ID.fullmatch, numbers=True),
    "identification_level": _level,
    "name_transferred": lambda values: Fit.POSSIBLE if values.cells else Fit.NO,
}
"""For each role but the id, how well a column fits it. An empty column fits none."""


def charges(table: Table) -> pd.Series:
    """Give the signed charges: small whole numbers under a header such as "charge" or "z"."""
    column = table.find("charge(state|cf)?", "z")
    if column is not None and column.sample is None:
        text = table.text(column)
        parts = text.str.extract(r"^([+-]?)(\d)(?:\.0+)?([+-]?)$")
        given = sum(not means_no_value(cell) for cell in text.dropna())
        if parts[1].count() > 0.95 * given:
            signs = np.where((parts[0] == "-") | (parts[2] == "-"), -1, 1)
            return (parts[1].astype(float) * signs).replace(0, np.nan)
    return pd.Series(np.nan, index=range(len(table.rows)))
