"""The pairs that could be matches, followed by decoys that cannot."""

from dataclasses import dataclass

import numpy as np

from featmatch.matching.masses.shift import PROTON
from featmatch.matching.masses.window import Window
from featmatch.matching.side import Side
from featmatch.solvers.pairs import Floats, Indices, Pairs

# Whole nominal masses, with their mass defect, so that decoys meet the crowding of real masses.
DECOY_SHIFTS = 1.0005 * np.array([11, -11, 13, -13])
MOST_DECOYS = 5000


@dataclass(frozen=True)
class Candidates:
    """Decoys are scored like the real pairs, but nothing is learnt from them."""

    real: Pairs
    decoys: Pairs
    decoy_thinning: int
    """One in so many decoys was kept."""
    window: Window
    mass_errors: Floats
    """Each real pair's and each decoy's place in its window, from -1 to 1."""

    @classmethod
    def find(cls, a: Side, b: Side, window: Window, rejected: Indices) -> "Candidates":
        real = _of_one_polarity(a, b, window.pairs(a.mass, b.mass), window.shift)
        real = real[~real.among(rejected)]
        elsewhere = window.moved(DECOY_SHIFTS[0])
        thinning = elsewhere.count(a.mass, b.mass) // MOST_DECOYS + 1
        some_masses = np.where(np.rint(a.mass / 1.0005) % thinning == 0, a.mass, np.nan)
        decoys = _of_one_polarity(a, b, elsewhere.pairs(some_masses, b.mass), window.shift)
        errors = [
            each.errors(a.mass[pairs.rows], b.mass[pairs.columns])
            for each, pairs in ((window, real), (elsewhere, decoys))
        ]
        return cls(real, decoys, thinning, window, np.concatenate(errors))

    def with_decoys(self) -> Pairs:
        return self.real.followed_by(self.decoys)


def _of_one_polarity(a: Side, b: Side, pairs: Pairs, shift: float) -> Pairs:
    """Opposite polarities meet only by a given shift, or as whole studies of neutral masses."""
    sign_a, sign_b = a.polarity(), b.polarity()
    if abs(abs(shift) - 2 * PROTON) < 0.01:
        # [M-H]- meets [M+H]+, so the heavier ion must not be negative nor the lighter positive.
        return pairs[(shift * sign_a[pairs.rows] <= 0) & (shift * sign_b[pairs.columns] >= 0)]
    is_mixed = any(sign.min() < 0 < sign.max() for sign in (sign_a, sign_b))
    if is_mixed or not (shift or a.has_neutral_masses):
        return pairs[sign_a[pairs.rows] * sign_b[pairs.columns] >= 0]
    return pairs
