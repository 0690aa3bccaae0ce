"""Feature ids that spell out a mass and a retention time, such as `118.0863_0.52`.

One pattern is learnt for a whole column. A few of its ids suggest the places where a mass and a
time could stand, and each pattern is then judged by the numbers that it finds in all the others.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from featmatch.model.errors import InputError
from featmatch.readers.cells.table import header_key, looks_numeric, spread_over
from featmatch.readers.vocabulary.headers import names_samples, stated_unit

LONGEST_USUAL_RUN_IN_MINUTES = 100
ROUNDED_ID = re.compile(r"M\d+T(\d+)(?:_\d+)?")
"""As XCMS writes them, with a whole m/z and whole seconds."""

_LIGHTEST, _HEAVIEST, _HEAVIEST_USUAL_ADDUCT = 20, 3000, 60
_DEFECTS_PER_DALTON = (0.0003, 0.0005, 0.00075)
"""The usual mass defect of polar compounds, of mixed ones and of lipids."""
_IDS_JUDGED, _IDS_IMITATED = 200, 4
_DECIMAL_MARKS = ("[.,]", "_", "p")

_MZ = r"(?i:m[/.]?z)"
_LABEL = rf"(?:{_MZ}|Da|min|sec|s|ri|n)(?![A-Za-z])"
_JOINT = r"\D{1,8}"
_PRECISE, _NUMBER = r"\d{2,4}[.,]\d{3,}", r"\d+(?:[.,]\d+)?"
_CODED_ID = re.compile(
    rf"(\d+/.+/|m/z |RT |[^\s(]*?)({_PRECISE}{_JOINT}\d|{_NUMBER}{_JOINT}{_PRECISE}).*"
    rf"|[MX]?{_NUMBER}({_LABEL})?(__|_?T|_R| ?[_/@] ?){_NUMBER}({_LABEL})?([_:./@-]\S+)?"
)
_NAME_IN_ID = re.compile(rf"^\d+/(.+)/{_NUMBER}mz|\S \((.+)\)$")


def is_coded_id(text: str) -> bool:
    """Tell whether one text on its own looks like a mass joined to a time."""
    return bool(_CODED_ID.fullmatch(text)) and not looks_numeric(text)


def looks_like_masses(values: np.ndarray) -> bool:
    """Tell masses by their decimals: organic ions lie a little above whole numbers.

    The cosine is 1 for a number with just the usual defect, and 0 on average for other numbers.
    Its mean must lie well beyond what chance gives for so many.
    """
    masses = np.unique(values[values > 0])
    if len(masses) < 6 or masses[0] < _LIGHTEST or np.quantile(masses, 0.9) > _HEAVIEST:
        return False
    if np.ptp(masses) < _LIGHTEST or np.mean(masses.round(1) == masses) > 0.5:
        return False
    fit = max(np.cos(2 * np.pi * masses / (1 + x)).mean() for x in _DEFECTS_PER_DALTON)
    return bool(fit > max(0.35, 2.3 / np.sqrt(len(masses))))


@dataclass(frozen=True)
class _Pattern:
    """Where a mass and a time stand in an id."""

    numbers_before: int | None
    """How many runs of digits precede them, or None if that varies."""
    mark: str
    has_decimals: bool
    joint: str
    """The text between the two numbers, less a label. Empty if the mass stands alone."""
    mass_first: bool

    @property
    def is_customary(self) -> bool:
        """Whether the two are joined as programs join them, as in `118.08__30` or `M118.08T30`."""
        return self.mass_first and bool(re.search("__|[A-Za-z]", self.joint))

    @cached_property
    def regex(self) -> re.Pattern[str]:
        decimals = rf"(?:{self.mark}\d+)"
        mass = rf"(?P<mass>\d{{2,4}}{decimals}{'' if self.has_decimals else '?'})(?!\d)"
        parts = [rf"{mass}(?: ?(?P<mass_label>{_LABEL}))?"]
        if self.joint:
            parts.append(rf"(?P<time>\d+{decimals}?)(?: ?(?P<time_label>{_LABEL}))?")
        before = "" if self.numbers_before is None else rf"^(?:\D*+\d++){{{self.numbers_before}}}"
        joined = re.escape(self.joint).join(parts if self.mass_first else parts[::-1])
        return re.compile(rf"{before}(?P<lead>\D*+)(?<!\d){joined}")


def _patterns_like(example: str) -> Iterator[_Pattern]:
    for mark, run in product(_DECIMAL_MARKS, re.finditer(r"(?<!\d)\d{2,4}(?!\d)", example)):
        head, tail = example[: run.start()], example[run.end() :]
        decimals = re.match(rf"{mark}\d+", tail)
        if not decimals and mark != _DECIMAL_MARKS[0]:
            continue
        places = [(head, "", True)]
        if after := re.match(rf"(?>(?:{mark}\d+)?)(?: ?{_LABEL})?({_JOINT})\d", tail):
            places.append((head, after[1], True))
        if before := re.search(rf"\d+(?:{mark}\d+)?(?: ?{_LABEL})?({_JOINT})$", head):
            places.append((head[: before.start()], before[1], False))
        for start, joint, mass_first in places:
            for count in (len(re.findall(r"\d+", start)), None):
                yield _Pattern(count, mark, bool(decimals), joint, mass_first)


class _Reading:
    """The numbers that one pattern finds in ids. They are NaN where it does not fit."""

    def __init__(self, pattern: _Pattern, ids: pd.Series) -> None:
        self.pattern = pattern
        groups = ["lead", "mass", "mass_label", "time", "time_label"]
        self.text = ids.str.extract(pattern.regex).reindex(columns=groups).astype("string")
        self.mass, self.time = (self._numbers(side) for side in ("mass", "time"))
        self.fits = float(self.mass.notna().mean())

    def _numbers(self, side: str) -> pd.Series:
        return (
            self.text[side].fillna("nan").str.replace(r"(?<=\d)\D", ".", regex=True).astype(float)
        )

    def decimals(self, side: str) -> int:
        """Programs drop trailing zeros, so the upper quartile counts."""
        counts = [len("".join(re.split(r"\D", x)[1:])) for x in self.text[side].dropna()]
        return int(np.quantile(counts or [0], 0.75, method="higher"))

    def usual(self, group: str) -> str:
        return "".join(self.text[group].mode()[:1])

    @cached_property
    def is_labelled(self) -> bool:
        before = self.usual("lead") if self.pattern.mass_first else self.pattern.joint
        is_agilent = self.pattern.joint.strip() == "@" and self.pattern.mass_first
        label = re.fullmatch(f"{_MZ}|Da|n", self.usual("mass_label"))
        return bool(label or is_agilent or re.search(rf"{_MZ}[\W_]*$", before))

    @cached_property
    def has_mass_defects(self) -> bool:
        return looks_like_masses(self.mass.to_numpy())

    @cached_property
    def has_false_times(self) -> bool:
        """The other number may also be the end of a range of masses, or count the ids."""
        times = self.time.dropna()
        if ((self.time - self.mass).abs() < 1).mean() > 0.5:
            return True
        is_bare = self.decimals("time") == 0 and not self.usual("time_label")
        return (
            is_bare and len(times) >= 10 and (times.nunique() < 5 or (times.diff()[1:] > 0).all())
        )

    def may_be_masses(self, *, is_stated: bool) -> bool:
        decimals, joint = self.decimals("mass"), self.pattern.joint.strip()
        if self.mass.quantile(0.02) < _LIGHTEST:
            return False
        if self.pattern.mark != _DECIMAL_MARKS[0]:
            return self.has_mass_defects and decimals >= 3
        if is_stated or self.has_mass_defects or (self.is_labelled and decimals > 0):
            return True
        return bool(joint) and decimals >= (2 if joint == "/" or self.pattern.is_customary else 3)


def _readings(ids: pd.Series) -> list[_Reading]:
    """Try on some ids each pattern that the longest of them suggest."""
    some = pd.Series(spread_over(ids.dropna().tolist(), _IDS_JUDGED), dtype=object)
    by_length = sorted((x for x in some if len(x) < 200), key=len)
    examples = spread_over(by_length[len(by_length) // 2 :], _IDS_IMITATED)
    tried = dict.fromkeys(pattern for x in examples for pattern in _patterns_like(x))
    patterns = [p for p in tried if sum(map(bool, map(p.regex.search, some))) >= len(some) / 2]
    readings = (_Reading(pattern, some) for pattern in patterns)
    return [reading for reading in readings if not reading.has_false_times]


def _merit_of_times(reading: _Reading) -> tuple[float, ...]:
    pattern = reading.pattern
    is_told = reading.decimals("time") > 0 or bool(reading.usual("time_label"))
    is_anchored = pattern.numbers_before is not None
    return bool(pattern.joint), is_told, pattern.mass_first, reading.fits, is_anchored


@dataclass(frozen=True)
class CodedIds:
    mass: pd.Series
    is_neutral: pd.Series
    rt: pd.Series
    rt_unit: str | None
    """The unit that this style of id usually has."""
    name: pd.Series


def decode_ids(ids: pd.Series, header: str, source: str, stated: str | None) -> CodedIds | None:
    """Give the masses and times in the ids, or None if they hold none precise enough to match.

    `stated` is "mz" or "neutral_mass" if the user said that the ids hold those.
    """
    key = header_key(header)
    mass_first = re.fullmatch("(mz|moverz|(neutral)?mass)(rt|ret).*", key)
    time_first = re.fullmatch("(rt|ret).*(mz|mass)", key)

    def is_as_headed(reading: _Reading) -> bool:
        order = mass_first if reading.pattern.mass_first else time_first
        return bool(order and reading.pattern.joint)

    def merit_of_masses(reading: _Reading) -> tuple[float, ...]:
        is_told = reading.is_labelled or is_as_headed(reading)
        is_customary = reading.pattern.is_customary
        return is_told, reading.has_mass_defects, reading.decimals("mass"), is_customary

    readings = [
        x for x in _readings(ids) if x.may_be_masses(is_stated=bool(stated) or is_as_headed(x))
    ]
    if not readings:
        return None
    most = max(map(merit_of_masses, readings))
    likeliest = [x for x in readings if merit_of_masses(x) == most]
    best = max(likeliest, key=_merit_of_times)
    masses = best.mass
    if not stated and any((x.time == masses).mean() > 0.5 for x in likeliest):
        raise InputError(
            f"{source}: in ids such as {ids.dropna().iloc[0]!r} either number could be the m/z. If "
            f"it is the first, give --mz-column {header!r}; if the second, head the column 'rt_mz'."
        )
    same = [
        x
        for x in readings
        if x.pattern.has_decimals == best.pattern.has_decimals
        if (x.mass == masses).sum() > masses.count() / 2
    ]
    reading = _Reading(max(same, key=_merit_of_times).pattern, ids)
    joint = reading.pattern.joint.strip()
    if stated:
        is_neutral = pd.Series(stated == "neutral_mass", ids.index)
    else:
        is_neutral = _are_neutral(reading, header, f"{source}: ids such as {ids.iloc[0]!r}")
    names = ids.str.extract(_NAME_IN_ID).astype(object)
    unit = stated_unit(reading.usual("time_label"))
    return CodedIds(
        mass=reading.mass,
        is_neutral=is_neutral,
        rt=reading.time,
        rt_unit=unit or ("seconds" if joint in ("__", "T", "_R") else None),
        name=names[0].where(names[0].notna(), names[1]),
    )


def _are_neutral(reading: _Reading, header: str, ids_in_words: str) -> pd.Series:
    labels, key = reading.text["mass_label"], header_key(header)
    all_neutral = bool(re.search("neutral|^mass(rt|ret|$)|^(rt|ret).*mass$", key))
    # Agilent writes mass@minutes with a neutral mass, and MetaboAnalyst's users with an m/z.
    if reading.pattern.joint.strip() == "@" and not (labels.count() or re.search("mz|mass", key)):
        all_neutral = reading.time.max() <= LONGEST_USUAL_RUN_IN_MINUTES
        if all_neutral and names_samples(header):
            raise InputError(
                f"{ids_in_words} may hold an m/z or a neutral mass. Give --mz-column {header!r} "
                f"or --neutral-mass-column {header!r}."
            )
    return labels.fillna("").isin(["n", "Da"]) | all_neutral


def times_beside_masses(ids: pd.Series, masses: pd.Series) -> pd.Series | None:
    """Give the other number of ids in which one number is the known mass, or that of its ion."""
    known = pd.Series(spread_over(masses[ids.notna()].tolist(), _IDS_JUDGED))
    readings = [
        reading
        for reading in _readings(ids)
        if reading.pattern.mark == _DECIMAL_MARKS[0] and reading.decimals("time") > 0
        if ((reading.mass - known).abs() < _HEAVIEST_USUAL_ADDUCT).mean() > 0.7
    ]
    return _Reading(max(readings, key=_merit_of_times).pattern, ids).time if readings else None
