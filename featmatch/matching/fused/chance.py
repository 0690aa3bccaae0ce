"""The probability that two studies overlap at all, by which every confidence is multiplied.

A mixture always finds something, so two questions are asked apart from it.

Do the masses correspond? Organic masses are so regular that two lists also pile up at many shifts:
lipids differ by CH2, and one's sodium adduct lies near another's ammonium adduct. Such a pile can
fall into the window and be fitted as if it were the matches. But the true pile lies near zero, and
hardly any other shift has a larger one.

Are compounds shared, or only formulas? If no compound is in both studies, a feature's look-alikes
in the other study are mere isomers, and are like those in its own: as common, and as strong.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit, gamma, logit, rel_entr

from featmatch.chemistry.libraries import ASSUMED
from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import RtCurve
from featmatch.matching.masses import (
    HOMOLOGUE_STEPS,
    LARGEST_OFFSET,
    NOMINAL_MASS,
    REFERENCE_MZ,
    Window,
)
from featmatch.matching.side import Side
from featmatch.model.arrays import Floats, Indices
from featmatch.model.columns import as_flag
from featmatch.solvers.partial_matching import Pairs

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


# The two questions, and the probability that follows from them.

FURTHEST_SHIFT = 30
MOST_DIFFERENCES = 150_000
CELLS_PER_PILE = 4


@dataclass(frozen=True)
class Overlap:
    """The probabilities that answer the two questions."""

    masses_correspond: float
    compounds_shared: float
    """Given that the masses correspond."""

    @property
    def probability(self) -> float:
        return max(self.masses_correspond * self.compounds_shared, priors.LEAST_OVERLAP_PROBABILITY)

    @property
    def for_anchors(self) -> float:
        """A few compounds may be shared although the rest of the fit is chance."""
        return float(expit(logit(self.probability) + np.log(priors.ODDS_ANCHORS_ALONE)))


def overlap_of(
    candidates: Candidates, curve: RtCurve | None, likeness: Likeness, by_anchors: float
) -> Overlap:
    """`by_anchors` is the log Bayes factor with which known pairs bear the fit out."""
    if candidates.n_real == 0:
        return Overlap(0.0, 0.0)
    correspond = log_odds_of_correspondence(candidates)
    shared = np.log(priors.ODDS_COMPOUNDS_SHARED) + by_anchors
    shared += log_factor_of_shared_compounds(candidates, curve)
    if correspond is None:
        return Overlap(1.0, float(expit(shared)))
    # Tables of opposite polarity have piles too, but hardly any homologues in common.
    correspond += likeness.log_isomer_ratio / 2
    # Between unlike studies the count of isomers says little. Where such studies' masses
    # correspond, it is mostly because they share compounds.
    if_unlike = min(likeness.log_odds_unlike, np.log(priors.ODDS_SHARED_IF_UNLIKE))
    shared = np.logaddexp(shared, if_unlike)
    return Overlap(float(expit(correspond + by_anchors)), float(expit(shared)))


def log_odds_of_correspondence(candidates: Candidates) -> float | None:
    """log(prior odds x `offset_density` x 2 (1 + r)^-3 / p), or None for coarse masses.

    Of the decoy shifts, a number r and a share p have a pile as large as the candidates'. By chance
    r is evenly spread, while for true matches it is taken to fall off with its third power.
    """
    pile = candidates.peak_window
    if pile.half_width > LARGEST_OFFSET:  # every nominal mass is one pile, so piles say nothing
        return None
    own, decoys = _pile_sizes(candidates, pile)
    share = expit((decoys - own) / (decoys.std() / 4 + 1e-9)).mean() + 1e-12

    by_rank = 2 * (1 + share * len(decoys)) ** -3 / share
    return float(np.log(priors.ODDS_MASSES_CORRESPOND * offset_density(candidates) * by_rank))


def offset_density(candidates: Candidates) -> float:
    """How much likelier the peak's offset is for two calibrations than for a chance pile."""
    pile, scale = candidates.peak_window, priors.CALIBRATION_ERROR_PPM
    mass = np.median(candidates.mass) if len(candidates) else REFERENCE_MZ
    ppm_per_da = 1e6 * (mass / REFERENCE_MZ) ** pile.exponent / mass
    # Student's density, against a flat one.
    z, n = pile.centre * ppm_per_da / scale, priors.CALIBRATION_FREEDOM
    peak = gamma((n + 1) / 2) / (gamma(n / 2) * np.sqrt(n * np.pi) * scale)
    return float(peak * (1 + z**2 / n) ** (-(n + 1) / 2) * 2 * LARGEST_OFFSET * ppm_per_da)


def _pile_sizes(candidates: Candidates, pile: Window) -> tuple[float, Floats]:
    """The weight of the pairs in the pile, and of the fullest such pile at each decoy shift."""
    a, b = candidates.a, candidates.b
    weight_a, weight_b = map(_formula_weights, (a, b), candidates.own_isomers)
    reach = Window(FURTHEST_SHIFT + 0.5, 0, shift=pile.shift)
    n_probes = len(a) * MOST_DIFFERENCES // max(reach.count(a.mass, b.mass), 1)
    probes = np.argsort(-weight_a, kind="stable")[: max(n_probes, 1)]
    pairs = reach.pairs(a.mass[probes], b.mass)
    mass_a, mass_b = a.mass[probes][pairs.rows], b.mass[pairs.columns]
    weights = weight_a[probes][pairs.rows] * weight_b[pairs.columns]

    shift = np.rint((mass_b - mass_a - pile.shift) / NOMINAL_MASS)
    errors = pile.errors(mass_a, mass_b - shift * NOMINAL_MASS)
    own = weights[(shift == 0) & (np.abs(errors) <= 1)].sum()
    offsets = errors * pile.half_width + pile.centre
    edge, cell = LARGEST_OFFSET + pile.half_width, 2 * pile.half_width / CELLS_PER_PILE
    is_decoy = (shift != 0) & (np.abs(offsets) < edge)
    cells = np.zeros((2 * FURTHEST_SHIFT + 1, int(2 * edge / cell) + 1))
    places = (
        (shift[is_decoy] + FURTHEST_SHIFT).astype(int),
        ((offsets[is_decoy] + edge) / cell).astype(int),
    )
    np.add.at(cells, places, weights[is_decoy])
    piles = np.lib.stride_tricks.sliding_window_view(cells, CELLS_PER_PILE, axis=1).sum(axis=2)
    return float(own), np.delete(piles.max(axis=1), FURTHEST_SHIFT)


def _formula_weights(side: Side, isomers: Pairs) -> Floats:
    """Strengths, shared out among isomers so that a formula counts about as its strongest."""
    strength = side.strength
    return strength**2 / (strength + isomers.row_sums(strength[isomers.columns]))


@dataclass(frozen=True)
class LookAlikes:
    """Pairs of one formula, each with how closely it elutes, from 0 to 1."""

    pairs: Pairs
    closeness: Floats

    def transposed(self) -> "LookAlikes":
        return LookAlikes(self.pairs.transposed(), self.closeness)

    def best(self, strength: Floats) -> Floats:
        """For each feature, its strongest and closest look-alike."""
        return self.pairs.row_maxima(self.closeness * strength[self.pairs.columns])


def log_factor_of_shared_compounds(candidates: Candidates, curve: RtCurve | None) -> float:
    """The log Bayes factor of "some compounds are shared" against "the look-alikes are isomers".

    Each study in turn probes the other. The share of its strong features that have a strong
    look-alike there is compared with that share within the other study, and at a decoy shift.
    """
    across, decoys = _across(candidates, curve)
    own_a, own_b = _within(candidates, curve)
    factors = []
    # In an untargeted table the strong features tell most, and in a curated list all count alike.
    for power in (0, 1):
        weight_a, weight_b = candidates.a.strength**power, candidates.b.strength**power
        for other, decoy, others_own, weight, others_weight in (
            (across, decoys, own_b, weight_a, weight_b),
            (across.transposed(), decoys.transposed(), own_a, weight_b, weight_a),
        ):
            found = np.average(other.best(others_weight), weights=weight)
            by_decoys = float(np.average(decoy.best(others_weight), weights=weight))
            n_own = others_weight @ others_own.best(others_weight) + priors.PSEUDO_LOOK_ALIKES
            own = float(n_own / others_weight.sum())
            expected = priors.ISOMER_MARGIN * max(own, by_decoys * candidates.decoy_thinning)
            factors.append(_log_factor(found, expected, weight.sum() ** 2 / (weight @ weight)))
    return max(*factors, _log_factor_of_pairs(candidates, len(across.pairs)))


def _log_factor_of_pairs(candidates: Candidates, n_across: int) -> float:
    """The same from the number of pairs, which still tells where every feature has a look-alike.

    If the features were dealt to the studies at random, the pairs of one formula between them would
    number (r Wa + Wb / r) / 2, for W ordered pairs within each and a ratio r of their sizes. Each
    shared compound adds one.
    """
    n_a, n_b = candidates.pairs.shape
    weights = np.array([n_b / n_a, n_a / n_b]) / 2
    own = np.array([len(pairs) + 1 for pairs in candidates.own_isomers])
    variance = priors.LOOK_ALIKES_PER_COMPOUND * (n_across + 2 * weights**2 @ own)
    surplus = max(n_across - weights @ own, 0)
    # The price of not knowing how many are shared, and of this being the last of several looks.
    price = np.log1p(min(n_a, n_b) / np.sqrt(variance)) + 2
    return float(surplus**2 / (2 * variance) - price)


def _log_factor(found: float, expected: float, n_features: float) -> float:
    """The binomial log likelihood ratio of a rate that was found, against the rate expected.

    The rate under "some are shared" is a free parameter. Its price grows with the expected count,
    so that a large table with no more look-alikes than expected speaks against sharing.
    """
    count = found * n_features
    n_features /= 1 + (priors.LOOK_ALIKES_PER_COMPOUND - 1) * count / (
        count + priors.FEW_LOOK_ALIKES
    )
    price = 1.5 * np.log1p(expected * n_features / 2)
    if found <= expected:
        return -price
    return n_features * (rel_entr(found, expected) + rel_entr(1 - found, 1 - expected)) - price


def _across(candidates: Candidates, curve: RtCurve | None) -> tuple[LookAlikes, LookAlikes]:
    """The look-alikes among the real pairs, and among the decoys."""
    peak = candidates.peak
    alike = np.abs(candidates.mass_errors - peak.centre) <= peak.reach
    closeness = np.ones(len(alike)) if curve is None else _closeness(curve.residual, curve.scale)
    real, decoy = alike & candidates.is_real, alike & ~candidates.is_real
    return (
        LookAlikes(candidates.pairs[real], closeness[real]),
        LookAlikes(candidates.pairs[decoy], closeness[decoy]),
    )


def _within(candidates: Candidates, curve: RtCurve | None) -> list[LookAlikes]:
    if curve is None:
        return [LookAlikes(own, np.ones(len(own))) for own in candidates.own_isomers]

    def of_side(own: Pairs, time: Floats, ends: Indices) -> LookAlikes:
        known = np.flatnonzero(np.isfinite(curve.scale))
        known = known[np.argsort(time[ends[known]])]
        scale = np.interp(time[own.rows], time[ends[known]], curve.scale[known])
        # Between the studies, the same gap would be blurred by the scatter around the curve.
        blur = np.hypot(1, 1 / priors.LOOK_ALIKE_BAND)
        return LookAlikes(own, _closeness(time[own.rows] - time[own.columns], blur * scale) / blur)

    pairs, times = candidates.pairs, (curve.time_a, curve.time_b)
    return list(map(of_side, candidates.own_isomers, times, (pairs.rows, pairs.columns)))


def _closeness(gap: Floats, scale: Floats) -> Floats:
    return np.exp(-0.5 * np.nan_to_num(gap / (priors.LOOK_ALIKE_BAND * scale)) ** 2)
