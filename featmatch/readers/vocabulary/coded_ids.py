"""Feature ids that spell out a mass and a retention time."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featmatch.model.errors import InputError
from featmatch.readers.cells.table import header_key, looks_numeric
from featmatch.readers.vocabulary.headers import names_samples, stated_unit

_NUMBER = r"(?>\d+(?:[.,]\d+)?)"
_DECIMAL = r"\d+[.,]\d+"
_MZ = r"(?i:m[/.]?z)"
_LABEL = rf"(?:{_MZ}|Da|min|sec|s|ri|n)(?![A-Za-z])"
_CODED_ID = re.compile(
    # Two numbers may be joined in any way if one is as precise as a mass, and else in a few ways.
    rf"(?P<precise>(?=.*\d\d[.,]\d{{3}}|.*\d ?(?:{_MZ}|Da)))?"
    rf"(?(precise)(?:\d+/(?P<name>.+)/(?={_DECIMAL}mz)|[\w|/.:#+-]*?)|[MX]?)"
    rf"(?:(?P<first_word>(?i:rt)|{_MZ})[_ =:]*)?(?<!\d)"
    rf"(?(precise)(?={_DECIMAL}))(?P<first>{_NUMBER}) ?(?P<first_label>{_LABEL})?"
    rf"(?P<joint>__|[\W_]{{0,2}}(?:(?i:rt)|{_MZ})[\W_]{{0,2}}|_?T|_R| ?[_/@] ?"
    rf"|(?<=\.\d{{4}}):|(?(precise)[\W_]{{1,3}}(?={_DECIMAL})|(?!)))"
    rf"(?P<second>{_NUMBER}) ?(?P<second_label>{_LABEL})?(?![._]{_DECIMAL})"
    r"(?:\)|[_:./-][\w.,;-]+|@.*| ?\((?P<late_name>.+)\))?"
)
_LEAST_MASS, _LEAST_DECIMALS = 20, 3
_HEAVIEST_USUAL_ADDUCT = 60
LONGEST_USUAL_RUN_IN_MINUTES = 100


@dataclass(frozen=True)
class CodedIds:
    mass: pd.Series
    is_neutral: pd.Series
    rt: pd.Series
    rt_unit: str | None
    """The unit that this style of id usually has."""
    name: pd.Series


def is_coded_id(text: str) -> bool:
    return bool(_CODED_ID.fullmatch(text)) and not looks_numeric(text)


def mass_likeness(values: np.ndarray) -> float:
    """Organic ions lie a little above whole numbers, by up to a thousandth of their mass."""
    return float(np.mean((values + 0.08) % 1 < 0.1 + values / 1000))


def _parts(ids: pd.Series) -> pd.DataFrame | None:
    if not any(map(is_coded_id, ids.iloc[:: max(1, len(ids) // 20)])):
        return None
    parts = ids.str.extract(f"^{_CODED_ID.pattern}$").astype(object)
    return parts if parts["first"].count() >= len(ids) / 2 else None


def _numbers(text: pd.Series) -> pd.Series:
    return text.str.replace(",", ".").astype(float)


def _decimals(text: pd.Series) -> float:
    return float(text.dropna().str.replace(r"^\d+[.,]?", "", regex=True).str.len().median())


def times_in_ids(ids: pd.Series) -> np.ndarray | None:
    """Give the rounded times of XCMS ids such as M151T34."""
    parts = _parts(ids)
    if parts is None or not (parts["joint"].dropna() == "T").all():
        return None
    return _numbers(parts["second"]).to_numpy()


def times_beside_masses(ids: pd.Series, masses: pd.Series) -> pd.Series | None:
    """Give the other number of ids in which one number is the mass, or that of its ion."""
    parts = _parts(ids)
    if parts is None:
        return None
    for mass, time in (("first", "second"), ("second", "first")):
        gap, other = ((_numbers(parts[side]) - masses).abs() for side in (mass, time))
        if ((gap < _HEAVIEST_USUAL_ADDUCT) & (other > 1)).mean() > 0.7 and _decimals(
            parts[time]
        ) > 0:
            return _numbers(parts[time])
    return None


def decode_ids(ids: pd.Series, header: str, source: str, stated: str | None) -> CodedIds | None:
    """Give the masses and times in the ids, or None if they hold none precise enough to match.

    `stated` is "mz" or "neutral_mass" if the user said that the ids hold those.
    """
    parts = _parts(ids)
    if parts is None:
        return None
    joint, key = parts["joint"].mode()[0].strip(), header_key(header)
    sides = _mass_sides(parts, joint, key)
    if stated and len(sides) != 1:
        sides = ["first"]
    if not sides:
        return None
    if len(sides) == 2:
        raise InputError(
            f"{source}: in ids such as {ids.iloc[0]!r} either number could be the m/z. If it is "
            f"the first, give --mz-column {header!r}; if the second, rename the column 'rt_mz'."
        )
    time = "second" if sides == ["first"] else "first"
    rt, labels = _numbers(parts[time]), parts[f"{sides[0]}_label"]
    all_neutral = "mz" not in key and "mass" in key and "charge" not in key
    # Agilent writes mass@minutes with a neutral mass, and MetaboAnalyst's users with an m/z.
    if joint == "@" and not (stated or labels.count()) and not re.search("mz|mass", key):
        all_neutral = rt.max() <= LONGEST_USUAL_RUN_IN_MINUTES
        if all_neutral and names_samples(header):
            raise InputError(
                f"{source}: ids such as {ids.iloc[0]!r} may hold an m/z or a neutral mass. Give "
                f"--mz-column {header!r} or --neutral-mass-column {header!r}."
            )
    is_neutral = labels.isin(["n", "Da"]) | all_neutral
    if stated:
        is_neutral[:] = stated == "neutral_mass"
    unit = stated_unit("".join(parts[f"{time}_label"].mode()[:1]))
    return CodedIds(
        mass=_numbers(parts[sides[0]]),
        is_neutral=is_neutral,
        rt=rt,
        rt_unit=unit or ("seconds" if joint in ("__", "T", "_R") else None),
        name=parts["name"].where(parts["name"].notna(), parts["late_name"]),
    )


def _mass_sides(parts: pd.DataFrame, joint: str, key: str) -> list[str]:
    """Give the sides of the ids that can be the mass."""
    for side in ("first", "second"):
        if parts[f"{side}_label"].dropna().str.fullmatch(f"{_MZ}|Da|n").any():
            return [side]
    if re.fullmatch("(mz|moverz|(neutral)?mass)(rt|ret).*", key) or joint == "@":
        return ["first"]
    if re.fullmatch("(rt|ret).*(mz|mass)", key):
        return ["second"]
    # A time in seconds can exceed the m/z, but a mass is never small and has more decimals.
    words = "".join(parts["first_word"].mode()[:1]).lower()
    sides = ["first"] if re.search("[a-zA-Z]", words + joint) else ["first", "second"]
    numbers = {x: _numbers(parts[x]).dropna() for x in (["second"] if words == "rt" else sides)}
    decimals = {x: _decimals(parts[x]) for x in numbers if numbers[x].min() >= _LEAST_MASS}
    least = _LEAST_DECIMALS - (joint in ("__", "/"))
    best = [side for side, count in decimals.items() if count == max(least, *decimals.values())]
    fits = {side: mass_likeness(numbers[side].to_numpy()) for side in best}
    if len(best) == 2 and len(parts) > 4 and (most := max(fits.values())) >= 0.8:
        best = [side for side in best if fits[side] > most - 0.1]
    return best[:1] if joint == "__" else best
