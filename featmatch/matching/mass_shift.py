"""Stop where the masses of two studies lie, or may lie, one or two protons apart.

Neutral masses lie one proton from their ions, and [M-H]- lies two protons below [M+H]+. Two protons
weigh only 1.1 mDa less than the two hydrogens of a double bond. So lipids of opposite polarity also
fit without a shift, each with its more unsaturated neighbour, and every such pair is wrong.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from featmatch.chemistry import ion_links
from featmatch.chemistry.names import name_stem
from featmatch.matching.masses import (
    CONVINCING,
    LARGEST_OFFSET,
    NEAREST_FORMULA,
    NOMINAL_MASS,
    PROTON,
    UNIT_MASS,
    MassDifferences,
    Window,
)
from featmatch.matching.side import Side
from featmatch.model.arrays import Floats
from featmatch.model.errors import InputError
from featmatch.solvers.partial_matching import Pairs

PROTON_COUNTS = (-2, -1, 0, 1, 2)
OTHER_SHIFTS = tuple(n for n in range(-15, 16) if n not in PROTON_COUNTS)
"""In nominal masses. They show how well two lists fit at a shift that means nothing."""
ISOMER_WINDOW = Window(0.002, 0.5)
"""Masses this close count once, since a few masses with many isomers would fit at any shift."""
MOST_PROBES, MOST_PARTNERS = 4000, 50

CLEAR_RATIO = 1.5
"""A shift is clear if it fits so many times better than none, and by more than chance."""
PLAUSIBLE_RATIO = 0.9
"""Where two protons fit this well beside none, the studies' polarities are looked at. Between
lipid tables of one polarity the ratio is typically 0.8, and between opposite ones 1.2."""
SERIES_SHARE = 0.5
"""Where this share of the masses that fit also fit two protons away, they form series of double
bonds, and a wrong reading would look as good as the right one."""
FEWEST_NAMES = 3
"""So many more shared names at one shift than at the other settle it."""


def refuse_proton_shift(a: Side, b: Side) -> None:
    """Raise `InputError` if b fits some protons from a, better than it does as it stands.

    Studies of several methods are passed, since they hold both polarities by design.
    """
    if any("method" in side.features and side.features["method"].nunique() > 1 for side in (a, b)):
        return
    fit = _Fit.of(a, b)
    stated = _stated_polarity(a), _stated_polarity(b)
    protons = fit.clear_shift()
    is_possible = abs(protons) == 1 or (protons and stated[0] * stated[1] <= 0)
    if is_possible and _more_names(a, b, protons) > -FEWEST_NAMES:
        raise _shift_error(protons, a, b)
    if a.has_neutral_masses or stated[0] * stated[1] > 0 or _is_mixed(a) or _is_mixed(b):
        return
    ratios = {protons: fit.ratio(protons) for protons in (-2, 2)}
    if max(ratios.values()) < PLAUSIBLE_RATIO:
        return

    sign_a, sign_b = stated[0] or apparent_polarity(a), stated[1] or apparent_polarity(b)
    for protons in sorted(ratios, key=lambda protons: -ratios[protons]):
        # The heavier ions must be the positive ones.
        if ratios[protons] < PLAUSIBLE_RATIO or protons * sign_a > 0 or protons * sign_b < 0:
            continue
        more_names = _more_names(a, b, protons)
        if more_names <= -FEWEST_NAMES:
            continue
        if sign_a * sign_b or more_names >= FEWEST_NAMES:
            raise _shift_error(protons, a, b)
        if fit.is_ambiguous(protons):
            raise _polarity_error(protons, a, b)


@dataclass(frozen=True)
class _Fit:
    """How well two lists of masses fit at each of `PROTON_COUNTS`."""

    a: Side
    b: Side
    distinct: tuple[pd.DataFrame, pd.DataFrame]
    excess: dict[int, float]
    """The pairs beyond the background."""
    noise: float
    """The standard error of an excess."""
    windows: dict[int, Window]
    """Around each shift's pile of pairs. Empty where only the nominal masses can be compared."""

    @classmethod
    def of(cls, a: Side, b: Side) -> "_Fit":
        x, y = _distinct_masses(a), _distinct_masses(b)
        x = x[:: len(x) // MOST_PROBES + 1]
        masses = x["mass"].to_numpy(), y["mass"].to_numpy()
        differences = {n: MassDifferences(*masses, n * PROTON) for n in PROTON_COUNTS}
        found = [each.pile() for each in differences.values()]
        clear = [pile for pile in found if pile and pile.significance > CONVINCING]
        if not clear:
            return cls(a, b, (x, y), *_nominal_excess(a.mass, b.mass), {})
        # All piles are taken at one width, since a wider one is the larger for that alone.
        largest = max(clear, key=lambda pile: pile.excess)
        piles = {n: each.pile_of(largest.half_width) for n, each in differences.items()}
        return cls(
            a,
            b,
            (x, y),
            {n: pile.excess for n, pile in piles.items()},
            largest.excess / largest.significance,
            {n: Window(p.half_width, 0.5, p.centre, n * PROTON) for n, p in piles.items()},
        )

    def clear_shift(self) -> int:
        """The protons by which b lies above a, where that fits best and far better than none."""
        best = max(self.excess, key=lambda n: self.excess[n])
        # Among nominal masses, isotopes and double bonds put as many pairs up as down.
        rival = max(self.excess[0], 0 if self.windows else self.excess[-best], 0)
        if self.excess[best] <= max(CLEAR_RATIO * rival, rival + CONVINCING * self.noise):
            return 0
        # A badly calibrated list can hide the true pile, but not the nominal masses in common.
        masses = self.a.mass, self.b.mass
        if _nominal_count(*masses, best) <= _nominal_count(*masses, 0):
            return 0
        return best if not self.windows or self.excess[best] > self._largest_elsewhere() else 0

    def is_ambiguous(self, protons: int) -> bool:
        """Whether the masses form series that fit at this shift as well as they do at none."""
        if not self.windows:
            return False
        shifted, plain = self._pairs(protons), self._pairs(0)
        in_both = np.isin(plain.rows, shifted.rows), np.isin(plain.columns, shifted.columns)
        is_coarse = 2 * self.windows[0].half_width > NEAREST_FORMULA
        return bool(
            self.ratio(protons) >= (1 / PLAUSIBLE_RATIO if is_coarse else 1)
            and np.count_nonzero(in_both) > SERIES_SHARE * np.size(in_both)
            and self.excess[protons] + self.noise > self._largest_elsewhere()
        )

    def ratio(self, protons: int) -> float:
        """The pairs at this shift over those at none. Strong ions count up to twice."""
        if self.excess[protons] < CONVINCING * self.noise:
            return 0.0
        if not self.windows:
            return self.excess[protons] / max(self.excess[0], 1)
        x, y = (1 + table["strength"].to_numpy() for table in self.distinct)
        shifted, plain = (x[p.rows] @ y[p.columns] for p in map(self._pairs, (protons, 0)))
        return float(shifted / max(plain, 1))

    def _largest_elsewhere(self) -> float:
        """Unrelated lists pile up at many shifts, and one of them may happen to be a proton."""
        x, y = (table["mass"].to_numpy() for table in self.distinct)
        differences = (MassDifferences(x, y, n * NOMINAL_MASS) for n in OTHER_SHIFTS)
        return max(each.pile_of(self.windows[0].half_width).excess for each in differences)

    def _pairs(self, protons: int) -> Pairs:
        x, y = (table["mass"].to_numpy() for table in self.distinct)
        return self.windows[protons].pairs(x, y, MOST_PARTNERS)


def _distinct_masses(side: Side) -> pd.DataFrame:
    """The `mass` and `strength` of the strongest feature at each mass, by rising mass."""
    ranks = pd.Series(side.strength).rank(method="first").to_numpy()
    isomers = ISOMER_WINDOW.pairs(side.mass, side.mass, MOST_PARTNERS)
    keep = np.isfinite(side.mass) & (ranks >= isomers.row_maxima(ranks[isomers.columns]))
    return pd.DataFrame({"mass": side.mass[keep], "strength": side.strength[keep]})


def _nominal_count(mz_a: Floats, mz_b: Floats, shift: int) -> int:
    return Window(UNIT_MASS, 0, shift=shift * NOMINAL_MASS).count(mz_a, mz_b)


def _nominal_excess(mz_a: Floats, mz_b: Floats) -> tuple[dict[int, float], float]:
    """Each shift's pairs of one nominal mass beyond the background, and their standard error.

    The background is that of the other odd shifts or the other even ones, as masses favour parity.
    """
    others = [
        [_nominal_count(mz_a, mz_b, n) for n in OTHER_SHIFTS if n % 2 == odd] for odd in (0, 1)
    ]
    excess = {
        n: _nominal_count(mz_a, mz_b, n) - float(np.mean(others[n % 2])) for n in PROTON_COUNTS
    }
    by_counting = np.sqrt(np.mean(others[0] + others[1]) + 1)
    return excess, float(max(*map(np.std, others), by_counting))


def _is_mixed(side: Side) -> bool:
    return bool(side.polarity().min() < 0 < side.polarity().max())


def _stated_polarity(side: Side) -> int:
    """1 for positive, -1 for negative, and 0 for neither or both."""
    return int(np.unique(side.polarity()).sum())


def apparent_polarity(side: Side) -> int:
    """1 or -1 where the adducts among a study's ions show its polarity, and otherwise 0."""
    polarity = ion_links.apparent_polarity(side.mass, side.column("rt"))
    return {"positive": 1, "negative": -1, None: 0}[polarity]


def _more_names(a: Side, b: Side, protons: int) -> int:
    """How many more names the studies share at this shift than at none."""
    x, y = (side.part(np.flatnonzero(side.features["name"].notna())) for side in (a, b))

    def shared(shift: float) -> int:
        pairs = Window(LARGEST_OFFSET, 0.5, shift=shift).pairs(x.mass, y.mass, MOST_PARTNERS)
        stems_a = map(name_stem, x.features["name"].iloc[pairs.rows])
        stems_b = map(name_stem, y.features["name"].iloc[pairs.columns])
        return len({one for one, other in zip(stems_a, stems_b, strict=True) if one == other})

    return shared(protons * PROTON) - shared(0)


def _shift_error(protons: int, a: Side, b: Side) -> InputError:
    heavy, light = (b, a) if protons > 0 else (a, b)
    shift = f"--mz-shift {protons * PROTON:.6f}"
    cause = (
        "two protons: the studies were probably measured in opposite polarities. To match them so, "
        f"pass {shift}"
        if abs(protons) == 2
        # Among lipids a proton up and a proton down fit alike, so the user must check the sign.
        else "one proton: one study probably lists neutral masses and the other ions. If "
        f"{heavy.name} has [M+H]+ or {light.name} has [M-H]-, pass {shift}, and if it is the other "
        "way round, the opposite sign"
    )
    return InputError(
        f"The masses of {b.name} seem to lie {abs(protons) * PROTON:.4f} Da "
        f"{'above' if protons > 0 else 'below'} those of {a.name}. That is {cause}. To match them "
        "as they stand, pass --mz-shift 0. If they are two LC methods of one study, put its tables "
        "in one folder and give that."
    )


def _polarity_error(protons: int, a: Side, b: Side) -> InputError:
    positive, negative = (b, a) if protons > 0 else (a, b)
    return InputError(
        f"The masses of {a.name} and {b.name} fit as well two protons apart as they do as they "
        "stand, and the tables do not both state their polarity. If it differs, each lipid would "
        "be matched with one that has another double bond. If it is the same, pass --polarity "
        f"positive or --polarity negative. If {positive.name} is positive and {negative.name} "
        f"negative, pass --mz-shift {protons * PROTON:.6f}."
    )
