"""Notice when two lists of masses differ by one or two protons."""

import numpy as np

from featmatch.chemistry.adducts import ion_mz
from featmatch.matching.masses.search import CONVINCING, LARGEST_OFFSET, UNIT_MASS, MassDifferences
from featmatch.matching.masses.window import NOMINAL_MASS, PROTON, Window
from featmatch.matching.priors import COELUTION
from featmatch.matching.side import Side
from featmatch.model.errors import InputError
from featmatch.solvers.pairs import Floats

# What the ions that elute together in one table tell: its isotopes and its polarity.

_ADDUCT_PAIRS = {
    1: [("M+H", "M+NH4"), ("M+H", "M+Na"), ("M+H", "M+K"), ("M+NH4", "M+Na"), ("M+Na", "M+K")],
    -1: [("M-H", "M+Cl"), ("M-H", "M+HCOO"), ("M+Cl", "M+CH3COO")],
}
_LEAD = {1: 4.0, -1: 1.5}
"""Sodium also replaces a proton in negative ions, so the positive pairs need the larger lead."""
_TOLERANCE = Window(0.003, 0)


def has_coeluting(side: Side, window: Window) -> Floats:
    """1 for the features that elute with another, as much heavier as the window says."""
    time, pairs = side.column("rt"), window.pairs(side.mass, side.mass, most_each=50)
    reach = COELUTION * np.nanmax(time, initial=0)
    return pairs.row_maxima(np.abs(time[pairs.rows] - time[pairs.columns]) < reach)


def apparent_polarity(side: Side) -> int:
    """1 for positive, -1 for negative, and 0 where the adducts do not tell."""
    counts = dict.fromkeys(_ADDUCT_PAIRS, 0.0)
    for sign, pairs in _ADDUCT_PAIRS.items():
        for light, heavy in pairs:
            window = _TOLERANCE.moved(ion_mz(0, heavy) - ion_mz(0, light))
            counts[sign] += has_coeluting(side, window).sum()
    return next((sign for sign in counts if counts[sign] > _LEAD[sign] * (counts[-sign] + 2)), 0)


# Notice when two lists of masses differ by one or two protons.

PROTON_COUNTS = (-2, -1, 0, 1, 2)
MOST_PROBES = 4000
PLAUSIBLE_SHARE = 0.9
"""Of the pile at no shift. A pile this large at two protons has the adducts looked at."""


def protons_apart(a: Side, b: Side) -> int:
    """The number of protons by which b lies above a, where that fits far better than none.

    Isotopes and double bonds also put many pairs one or two Da apart, but as many up as down.
    """
    probes = a.mass[:: len(a) // MOST_PROBES + 1]
    excess, margin, width = _excess(probes, b.mass)
    best = max(excess, key=lambda n: excess[n])
    rival = max(excess[0], excess[-best], 0)
    stands_out = (
        excess[best] > max(1.5 * rival, rival + margin)
        # A badly calibrated list can hide the true pile, but not the nominal masses in common.
        and _nominal_count(a.mass, b.mass, best) > _nominal_count(a.mass, b.mass, 0)
    )
    if stands_out and width is not None:
        shifted, unshifted = (_n_with_partner(probes, b.mass, n, width) for n in (best, 0))
        stands_out = shifted > unshifted and excess[best] > _largest_elsewhere(
            probes, b.mass, width
        )
    if stands_out:
        return best
    # Two protons weigh nearly what a double bond does, so among lipids the adducts must decide.
    plausible = [n for n in (-2, 2) if excess[n] > PLAUSIBLE_SHARE * excess[0]]
    if not plausible or a.has_neutral_masses:
        return 0
    by_adducts = apparent_polarity(b) - apparent_polarity(a)
    return by_adducts if by_adducts in plausible else 0


def _excess(mz_a: Floats, mz_b: Floats) -> tuple[dict[int, float], float, float | None]:
    """Each shift's pairs beyond the background, the lead that chance cannot give, and the width.

    The piles are taken at one width, since a wider one is the larger for that alone. It is None
    where only the nominal masses tell.
    """
    differences = {n: MassDifferences(mz_a, mz_b, n * PROTON) for n in PROTON_COUNTS}
    piles = [each.pile() for each in differences.values()]
    clear = [pile for pile in piles if pile and pile.significance > CONVINCING]
    if not clear:
        excess, noise = _nominal_excess(mz_a, mz_b)
        return excess, 4 * noise, None
    largest = max(clear, key=lambda pile: pile.excess)
    excess = {n: each.pile_of(largest.half_width).excess for n, each in differences.items()}
    return excess, 3 * largest.excess / largest.significance, largest.half_width


def _n_with_partner(mz_a: Floats, mz_b: Floats, protons: int, width: float) -> int:
    """Masses rather than pairs, since a few masses with many isomers pile up at any shift."""
    pairs = Window(max(width, LARGEST_OFFSET), 0.5, shift=protons * PROTON).pairs(mz_a, mz_b, 50)
    return min(len(np.unique(ends)) for ends in (pairs.rows, pairs.columns))


def _largest_elsewhere(mz_a: Floats, mz_b: Floats, width: float) -> float:
    """Unrelated lists pile up at many shifts, and one of them may happen to be a proton."""
    shifts = [n * NOMINAL_MASS for n in range(-15, 16) if n not in PROTON_COUNTS]
    return max(MassDifferences(mz_a, mz_b, shift).pile_of(width).excess for shift in shifts)


def _nominal_count(mz_a: Floats, mz_b: Floats, shift: int) -> int:
    return Window(UNIT_MASS, 0, shift=shift * NOMINAL_MASS).count(mz_a, mz_b)


def _nominal_excess(mz_a: Floats, mz_b: Floats) -> tuple[dict[int, float], float]:
    """At unit mass the background comes from other shifts, odd or even as masses favour parity."""
    counts = {n: _nominal_count(mz_a, mz_b, n) for n in range(-10, 11)}
    others = [[counts[n] for n in counts if abs(n) > 2 and n % 2 == odd] for odd in (0, 1)]
    excess = {n: float(counts[n] - np.mean(others[n % 2])) for n in PROTON_COUNTS}
    return excess, max(*np.std(others, axis=1), np.sqrt(np.mean(others) + 1))


def refuse_proton_shift(a: Side, b: Side) -> None:
    """Stop where two tables fit far better some protons apart.

    Studies of several methods hold both polarities, which lie two protons apart by nature.
    """
    if any("method" in side.features and side.features["method"].nunique() > 1 for side in (a, b)):
        return
    if protons := protons_apart(a, b):
        raise InputError(_describe_shift(protons, (a.name, b.name)))


def _describe_shift(protons: int, names: tuple[str, str]) -> str:
    cause = {
        1: "one proton: one study probably lists neutral masses and the other ions",
        2: "two protons: the studies were probably measured in opposite polarities",
    }[abs(protons)]
    side = "above" if protons > 0 else "below"
    return (
        f"The masses of {names[1]} seem to lie {abs(protons) * PROTON:.4f} Da {side} those of "
        f"{names[0]}. That is {cause}. "
        f"To match them so, pass --mz-shift {protons * PROTON:.6f}; to match them as they "
        "stand, --mz-shift 0. If they are two LC methods of one study, put its tables in one "
        "folder and give that."
    )
