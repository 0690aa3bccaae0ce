"""What each study's own isomers say of the isomers that pass for matches between the studies."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featmatch.chemistry.libraries import ASSUMED
from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import RtCurve
from featmatch.matching.masses.window import HOMOLOGUE_STEPS, Window
from featmatch.matching.side import Side
from featmatch.model.columns import as_flag
from featmatch.solvers.pairs import Floats

MOST_HOMOLOGUES = 10


@dataclass(frozen=True)
class Likeness:
    """How alike two studies' compounds are in kind, whichever of them are shared.

    A study's own isomers predict those in the other study only if both are drawn from the same
    compounds. Then a feature also has a homologue as often in the other study as in its own.
    """

    log_ratio: float
    """log(X / sqrt(Wa Wb)), for X homologues between the studies and W within each. At most 0."""
    variance: float
    shortness: float
    """Of the smaller study. A short list's own homologues say little."""

    @classmethod
    def of(cls, candidates: Candidates) -> "Likeness":
        a, b, window = candidates.a, candidates.b, candidates.formula_window
        across = replace(candidates.peak_window, half_width=window.half_width)
        between = (_n_homologues(a, b, across, 1) + _n_homologues(a, b, across, -1)) / 2
        own = np.array([_n_homologues(side, side, window, 1) for side in (a, b)])
        variance = (1 / between + (1 / own).sum() / 4) + priors.LIKENESS_NOISE**2
        log_ratio = min(float(np.log(between) - np.log(own).mean()), 0)
        return cls(log_ratio, float(variance), max(a.shortness, b.shortness))

    @property
    def log_odds_unlike(self) -> float:
        """That the studies hold different sorts of compounds."""
        return self.log_ratio**2 / (2 * self.variance) + priors.LOG_ODDS_UNLIKE

    @property
    def log_isomer_ratio(self) -> float:
        """How much rarer isomers are between the studies than within each."""
        return priors.LIKENESS_POWER * self.log_ratio * (1 - self.shortness)


def _n_homologues(a: Side, b: Side, window: Window, sign: int) -> float:
    """The features that have a homologue one step up or down, weighed by strength, plus a half."""
    total = 0.5
    for step in HOMOLOGUE_STEPS:
        pairs = window.moved(sign * step).pairs(a.mass, b.mass, most_each=MOST_HOMOLOGUES)
        weights = a.strength[pairs.rows] * b.strength[pairs.columns]
        total += np.sqrt(
            pairs.row_maxima(weights).sum() * pairs.transposed().row_maxima(weights).sum()
        )
    return total


def stand_ins_per_match(
    candidates: Candidates, curve: RtCurve, weights: Floats, likeness: Likeness
) -> float:
    """How often a twin stands in for a compound that is absent from one study.

    Such a pair has no rival and lies near the RT curve, so the mixture cannot tell how many there
    are. But they can be counted from the outside. If a share p of one study's features and q of the
    other's have a partner, and a feature has n twins in its own study, then for each match there
    are n (1 - p) (1 - q) / p pairs of twins that both lack their partner. That is scaled down where
    the studies hold different sorts of compounds. The twins are counted in the larger study.
    """
    pairs, own, time = candidates.pairs, candidates.own_isomers[1], curve.time_b
    twins = own.row_sums(np.abs(time[own.rows] - time[own.columns]) < priors.TWIN_GAP)
    strength = candidates.b.strength
    counts = pairs.column_sums(weights) + priors.TWIN_PSEUDO_MATCHES * strength / strength.sum()
    # Robbins's estimate of the rate for features that have none; some formulas have very many.
    n_twins = counts @ (twins == 1) / (counts @ (twins == 0) + 1)
    p, q = _matched_shares(candidates, weights)
    return float(n_twins * (1 - p) * (1 - q) / p * np.exp(likeness.log_isomer_ratio))


def with_unseen(stand_ins: float, candidates: Candidates, weights: Floats) -> float:
    """The stand-ins for each match, with those that the count misses.

    It misses most in a short list, and all between unlike studies or without an RT curve.
    """
    p, q = _matched_shares(candidates, weights)
    n_absent = max(len(candidates.a) - weights.sum(), 0)
    is_incomplete = n_absent / (n_absent + priors.FEW_ABSENT)
    is_bendable = 1 / (1 + (len(candidates.a) / priors.BENDABLE_LIST) ** 4)
    unseen = priors.UNSEEN_STAND_INS * is_incomplete * is_bendable
    return float(stand_ins * (1 + unseen) + priors.LEAST_STAND_INS * (1 - p) * (1 - q))


def _matched_shares(candidates: Candidates, weights: Floats) -> tuple[float, float]:
    a, b, pairs = candidates.a, candidates.b, candidates.pairs
    return (
        _matched_share(a, b, pairs.row_sums(weights)),
        _matched_share(b, a, pairs.column_sums(weights)),
    )


def _matched_share(side: Side, other: Side, matched: Floats) -> float:
    """Among the strong features within the other study's range of masses."""
    if ASSUMED in side.features:  # A standard is present if any of the ions tried for it is.
        compounds = [side.column("neutral_mass"), side.column("rt")]
        of_compound = pd.Series(matched).groupby(compounds, dropna=False).transform("max")
        matched = np.where(as_flag(side.features[ASSUMED]), of_compound, matched)
    strength = side.strength * ((side.mass >= other.mass[0]) & (side.mass <= np.nanmax(other.mass)))
    return float((strength @ matched + 0.25) / (strength.sum() + 0.5))
