"""The m/z window: how it is found from the data, and which pairs lie inside it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featmatch.model.arrays import Floats, Indices
from featmatch.model.errors import InputError
from featmatch.model.settings import MatchSettings, MzTolerance
from featmatch.solvers.partial_matching import Pairs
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


# Find the m/z window from the data: true pairs pile up at one mass difference.

# All in Da at m/z 400. Wider piles than these are the nominal masses themselves.
PILE_WIDTHS = 1e-4 * np.sqrt(2) ** np.arange(19)
LARGEST_OFFSET = 0.025
LOW_RESOLUTION_WIDTHS = (0.1, 0.2, 0.35)
UNIT_MASS = 0.55
PAIRS_TO_INSPECT = 300_000
MOST_SPARE_PAIRS = 20_000
# Standard deviations that the best of many piles seldom reaches by chance.
CONVINCING = 3.5


@dataclass(frozen=True)
class Pile:
    centre: float
    half_width: float
    excess: float
    """Pairs beyond the background, scaled up to the whole of both lists."""
    significance: float


class MassDifferences:
    """The differences between two sorted lists of masses, near one shift."""

    def __init__(self, mz_a: Floats, mz_b: Floats, shift: float) -> None:
        self._masses, self._shift, self._step = (mz_a, mz_b), shift, rounding_step(mz_a, mz_b)
        reach = Window(3 * PILE_WIDTHS[-1] + LARGEST_OFFSET, 0.5, shift=shift)
        self._thinning = reach.count(mz_a, mz_b) // PAIRS_TO_INSPECT + 1
        some_a = mz_a[:: self._thinning]
        pairs = reach.pairs(some_a, mz_b)
        errors = reach.errors(some_a[pairs.rows], mz_b[pairs.columns])
        self._counted: dict[Window, Floats] = {}
        self._sorted = np.sort(errors) * reach.half_width

    def _within(self, centre: Floats | float, half_width: float) -> Floats:
        edges = np.array([centre - half_width, centre + half_width])
        below, above = np.searchsorted(self._sorted, edges)
        return above - below

    def pile(self) -> Pile | None:
        """The narrowest pile that is about as significant as any, short of a nominal mass."""
        piles = [self.pile_of(width) for width in PILE_WIDTHS if width >= self._step]
        # A pile that doubling its width still enlarges is part of something wider.
        whole = [
            pile
            for pile, doubled in zip(piles, piles[2:], strict=False)
            if pile.significance > 0 and doubled.excess < 1.25 * pile.excess
        ]
        best = max((pile.significance for pile in whole), default=0)
        return next((pile for pile in whole if pile.significance >= 0.9 * best), None)

    def pile_of(self, width: float) -> Pile:
        """The most significant pile of this half-width."""
        steps = int(2 * LARGEST_OFFSET / width)
        centres = np.arange(-steps, steps + 1) * width / 2
        inside = self._within(centres, width)
        flanks = self._within(centres, 3 * width) - inside
        excess = inside - flanks / 2
        # Far from zero a pile is more likely a difference between two formulas than a drift.
        significance = excess / np.sqrt(inside + flanks / 4 + 1) - np.abs(centres) / LARGEST_OFFSET
        best = np.argmax(significance)
        return Pile(centres[best], width, excess[best] * self._thinning, significance[best])

    def window(self) -> Window:
        """Generous, since a wide window costs only time and a narrow one loses matches."""
        pile, unit_mass = self.pile(), Window(UNIT_MASS, 0, shift=self._shift)
        if pile is not None and self._is_convincing(pile):
            narrow, excess = self._window_around(pile), pile.excess
        else:  # short lists show no pile, however accurate their masses
            narrow, excess = Window(LARGEST_OFFSET, 0.5, shift=self._shift), 0.0
        wider = [Window(width, 0, shift=self._shift) for width in LOW_RESOLUTION_WIDTHS]

        def holds_all(window: Window, but: float) -> bool:
            beyond = (
                outer for outer in (*wider, unit_mass) if outer.half_width > window.half_width
            )
            return window.half_width > self._step and all(
                self._excess_outside(window, outer) <= but for outer in beyond
            )

        # Among poorly measured masses, a narrow pile is only a ripple on a wide one.
        if holds_all(narrow, but=0.2 * excess):
            return narrow
        return next((window for window in wider if holds_all(window.scaled(0.5), 0)), unit_mass)

    def _excess_outside(self, inner: Window, outer: Window) -> float:
        """Pairs between the two windows, surely beyond the background.

        That is what the better list has with itself, or what both have at neighbouring masses.
        """
        *own, across, below, above = self._counts(outer) - self._counts(inner)
        return across - max(min(own), (below + above) / 2) - 3 * np.sqrt(max(across, 0) + 1)

    def _counts(self, window: Window) -> Floats:
        """Pairs within each list, scaled to the other; then across, 2 Da below and 2 Da above."""
        if window not in self._counted:
            a, b = self._masses
            own = [window.at_zero().count(x, x) * len(y) / len(x) for x, y in ((a, b), (b, a))]
            across = [window.moved(step * NOMINAL_MASS).count(a, b) for step in (0, -2, 2)]
            self._counted[window] = np.array([*own, *across])
        return self._counted[window]

    def _window_around(self, pile: Pile) -> Window:
        half_width = max(4 * pile.half_width, 4 * self._step)
        needed = self._within(pile.centre, half_width)
        affordable = needed + np.minimum(0.6 * needed + 100, MOST_SPARE_PAIRS / self._thinning)
        widest = min(0.025, max(40 * pile.half_width, 0.01))
        while half_width < widest and self._within(pile.centre, 1.2 * half_width) < affordable:
            half_width *= 1.2
        return Window(float(f"{half_width:.2g}"), 0.5, float(pile.centre), self._shift)

    def _is_convincing(self, pile: Pile) -> bool:
        """Significant, or in short lists, most of what there is."""
        return (
            pile.significance > CONVINCING or pile.excess / self._thinning > len(self._sorted) / 2
        )
