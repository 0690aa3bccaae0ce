"""The m/z window: which masses are compared, the peak of their errors, and the pairs inside it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featmatch.model.errors import InputError
from featmatch.model.settings import MatchSettings, MzTolerance
from featmatch.solvers.pairs import Floats, Indices, Pairs
from featmatch.solvers.scores import FREEDOM, student
from featmatch.solvers.trend import blurred

# An m/z window, and the pairs that fall in it.

MAX_CANDIDATES = 5_000_000
REFERENCE_MZ = 400.0
PROTON = 1.007276
NOMINAL_MASS = 1.0005
"""The step between the clusters of organic masses: 1 Da and the usual mass defect."""
NEAREST_FORMULA = 0.036
"""CH4 against O, in Da. A wider pile mixes formulas, and its count of pairs is less sure."""
HOMOLOGUE_STEPS = (2.01565, 14.01565, 26.01565, 28.0313)
"""H2, CH2, C2H2 and C2H4: a double bond less, or a longer chain."""
MOST_OWN_PAIRS = 2_000_000


@dataclass(frozen=True)
class Window:
    """The second mass minus the first may be `shift + (centre ± half_width) * growth`, in Da."""

    half_width: float
    exponent: float
    """`growth` is (m/z / 400) to this power: 0 for Da, 1 for ppm, and a half suits either."""
    centre: float = 0.0
    shift: float = 0.0

    @classmethod
    def from_tolerance(cls, tolerance: MzTolerance, shift: float) -> "Window":
        if tolerance.unit == "Da":
            return cls(tolerance.value, 0, shift=shift)
        return cls(tolerance.value * 1e-6 * REFERENCE_MZ, 1, shift=shift)

    def __str__(self) -> str:
        ppm = f"{self.half_width / REFERENCE_MZ * 1e6:.3g} ppm"
        daltons = f"{self.half_width:.3g} Da"
        if self.exponent in (0, 1):
            return f"±{ppm if self.exponent else daltons}"
        return f"±{daltons} ({ppm}) at m/z 400"

    def moved(self, distance: float) -> "Window":
        return replace(self, shift=self.shift + distance)

    def at_zero(self) -> "Window":
        """The same width with no offset, for comparing a list with itself."""
        return replace(self, centre=0.0, shift=0.0)

    def scaled(self, factor: float) -> "Window":
        return replace(self, half_width=factor * self.half_width)

    def growth(self, mz: Floats) -> Floats:
        return (np.abs(mz) / REFERENCE_MZ) ** self.exponent

    def errors(self, mz_a: Floats, mz_b: Floats) -> Floats:
        """Each pair's place in the window, from -1 to 1."""
        return ((mz_b - mz_a - self.shift) / self.growth(mz_a) - self.centre) / self.half_width

    def count(self, mz_a: Floats, mz_b: Floats) -> int:
        return int(self._ranges(mz_a, mz_b)[1].sum())

    def pairs(self, mz_a: Floats, mz_b: Floats, most_each: int | None = None) -> Pairs:
        """Every pair in the window, or the middle `most_each` for each mass of `mz_a`.

        `mz_b` is sorted, and NaN pairs with nothing.
        """
        starts, counts = self._ranges(mz_a, mz_b)
        if most_each is not None:
            surplus = np.maximum(counts - most_each, 0)
            starts, counts = starts + surplus // 2, counts - surplus
        if counts.sum() > MAX_CANDIDATES:
            raise InputError(
                f"An m/z window of {self} holds {counts.sum():,} candidate pairs, and the limit "
                f"is {MAX_CANDIDATES:,}. Narrow it with --mz-tolerance, or drop weak features."
            )
        return Pairs.of_ranges(starts, counts, len(mz_b))

    def own_pairs(self, mz: Floats) -> Pairs:
        """The ordered pairs of different entries of one list; of a vast crowd, only a part."""
        is_vast = self.count(mz, mz) > MOST_OWN_PAIRS
        pairs = self.pairs(mz, mz, MOST_OWN_PAIRS // len(mz) if is_vast else None)
        return pairs[pairs.rows != pairs.columns]

    def _ranges(self, mz_a: Floats, mz_b: Floats) -> tuple[Indices, Indices]:
        growth = self.growth(mz_a)
        middle, reach = mz_a + self.shift + self.centre * growth, self.half_width * growth + 1e-9
        starts = np.searchsorted(mz_b, middle - reach, "left")
        stops = np.searchsorted(mz_b, middle + reach, "right")
        return starts, np.where(np.isnan(mz_a), 0, stops - starts)


def rounding_step(*mass_lists: Floats) -> float:
    """The coarsest decimal place to which any of the lists was rounded, or 0."""
    for step in (1, 0.1, 0.01, 1e-3, 1e-4):
        for masses in mass_lists:
            steps = masses[np.isfinite(masses)] / step
            if np.all(np.abs(steps - np.rint(steps)) < 1e-3):
                return step
    return 0.0


# The peak of mass errors that pairs of one formula make, above the flat floor of the others.

_CELLS, _EM_STEPS, _MOST_PEAKS = 200, 10, 3
_MIDDLES = (np.arange(_CELLS) + 0.5) * 2 / _CELLS - 1


@dataclass(frozen=True)
class ErrorPeak:
    """Errors e from -1 to 1 have the density share * t((e - centre) / scale) + (1 - share) / 2."""

    centre: float = 0.0
    scale: float = 1.0
    share: float = 1.0

    @classmethod
    def all_in(cls, errors: Floats, weights: Floats, shares: Floats) -> list["ErrorPeak"]:
        """The peaks that may be the matches'. Without weights, the whole window is one formula.

        A second one is an alias, such as one compound's sodium adduct 2.4 mDa from the proton
        adduct of another, and can be the stronger of the two. So while `weights` favour the strong
        pairs, further peaks are sought by `shares`, which only divide each feature among its pairs.
        """
        if not weights.any():
            return [cls()]
        counts = np.histogram(errors, _CELLS, (-1, 1), weights=weights)[0]
        single = cls(_MIDDLES[blurred(counts, 4).argmax()], 0.15, 0.5)._fitted(errors, weights)
        # Silverman's rule, so that the ripples on a wide peak are no peaks of their own.
        n_pairs = weights.sum() ** 2 / (weights @ weights)
        counts = np.histogram(errors, _CELLS, (-1, 1), weights=shares)[0]
        heights = blurred(counts, max(single.scale * _CELLS / 2 * n_pairs**-0.2, 2))
        padded = np.pad(heights, 1)
        tops = np.flatnonzero((heights > padded[:-2]) & (heights >= padded[2:]))
        tops = tops[np.argsort(-heights[tops], kind="stable")]
        apart = [
            top
            for top in tops[1:]
            if heights[top] > heights[tops[0]] / 3
            and heights[min(top, tops[0]) : max(top, tops[0])].min() < heights[top] / 2
        ]
        if not apart:
            return [single]
        centres = _MIDDLES[[tops[0], *apart[: _MOST_PEAKS - 1]]]
        nearest = np.abs(errors - centres[:, None]).argmin(axis=0)
        peaks = []
        for place, centre in enumerate(centres):
            own = shares * (nearest == place)
            peak = cls(centre, 0.05, 0.5)._fitted(errors, own)
            peaks.append(replace(peak, share=peak.share * own.sum() / shares.sum()))
        return peaks

    def _fitted(self, errors: Floats, weights: Floats) -> "ErrorPeak":
        """Improve the peak by EM."""
        peak = self
        for _ in range(_EM_STEPS):
            inside = weights * peak.membership(errors)
            pull = inside * (FREEDOM + 1) / (FREEDOM + ((errors - peak.centre) / peak.scale) ** 2)
            centre = pull @ errors / pull.sum()
            scale = np.sqrt(pull @ (errors - centre) ** 2 / inside.sum())
            peak = ErrorPeak(centre, max(scale, 2 / _CELLS), min(inside.sum() / weights.sum(), 0.9))
        return peak

    @property
    def reach(self) -> float:
        """The half-width that holds nearly all of the peak."""
        return min(3 * self.scale, 1.0)

    def membership(self, errors: Floats) -> Floats:
        inside = self.share * student(errors - self.centre, self.scale)
        return inside / (inside + (1 - self.share) / 2)


# Which column of masses two studies have in common.

MASS_COLUMNS = ("mz", "neutral_mass")


def choose_mass_columns(
    a: pd.DataFrame, b: pd.DataFrame, settings: MatchSettings, names: tuple[str, str]
) -> tuple[str, str] | None:
    """Each study's column to match on, or None where the correlations must do without."""
    filled_a, filled_b = (
        {column: table[column].notna().mean() for column in MASS_COLUMNS if column in table}
        for table in (a, b)
    )
    if settings.ignore_mz or not any([*filled_a.values(), *filled_b.values()]):
        return None
    for name, filled, other in zip(names, (filled_a, filled_b), reversed(names), strict=True):
        if not any(filled.values()):
            raise InputError(
                f"{name} has no m/z, though {other} has, so its column was probably missed. Name "
                f"it with --mz-column {name}=COLUMN, or pass --ignore-mz to match without m/z."
            )
    shared = {column: filled_a.get(column, 0) * filled_b.get(column, 0) for column in MASS_COLUMNS}
    if any(shared.values()):
        column = "mz" if 2 * shared["mz"] >= shared["neutral_mass"] else "neutral_mass"
        return column, column
    if settings.mz_shift is not None:
        return ("mz", "neutral_mass") if filled_a["mz"] else ("neutral_mass", "mz")
    ions, neutrals = names if filled_a["mz"] else names[::-1]
    sign = -1 if filled_a["mz"] else 1
    raise InputError(
        f"{neutrals} has only neutral masses and {ions} only m/z. If the ions of {ions} are "
        f"[M+H]+, pass --mz-shift {sign * 1.007276}; if they are [M-H]-, "
        f"--mz-shift {-sign * 1.007276}."
    )
