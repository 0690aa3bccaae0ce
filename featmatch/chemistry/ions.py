"""What is known of each feature's ion: its polarity, and whatever rules out a pair."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from featmatch.chemistry.adducts import Adduct, adduct_key, adduct_polarity, parse_adducts
from featmatch.chemistry.families import Families
from featmatch.chemistry.ion_links import apparent_polarity
from featmatch.model.columns import as_number, as_text
from featmatch.model.study import features_by_method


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
