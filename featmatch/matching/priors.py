"""What the matcher with m/z assumes before it has seen the data, and why.

Most of these are pseudo-counts or the centres of priors, which a large table overrules and a short
list leans on. Each was chosen by its mean over many pairs of studies, never by one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The classes of candidates

CLASSES = ("clean_match", "poor_match", "twin", "isomer", "stranger")
"""A poor match is poorly measured. A twin is an isomer that elutes close by, or a split peak, and
`isomer` is any other. A stranger has another formula."""
MATCH_COUNTS = (15.0, 5.0)
"""Pseudo-counts of clean and of poor matches."""
CHANCE_PSEUDO_PAIRS, TWINS_AMONG_ISOMERS = 5.0, 1 / 3
"""Chance pairs are expected to be isomers as often as within a study, and these to be twins."""
PSEUDO_ISOMERS, PSEUDO_STRANGERS = 3, 2
"""Added to the features in each other's windows within a study, of which a short list has none."""
CROWD_KNOTS, CROWD_PSEUDO_PAIRS = np.array([0.0, 0.7, 1.4, 2.1]), 10.0
"""Isomers come in groups, so the chance classes' shares are learnt along the log size of the
group, drawn toward the overall shares by so many pairs."""
RIVALRY = 0.7
"""How far rivals for one feature are judged by their likelihood as a match alone. Not wholly,
since the classes of chance pairs are only estimates."""
GAIN_TO_ENTER, GAIN_TO_STAY = 4.0, 1.5
"""Evidence counts once it raises the log likelihood by the first, until below the second."""


def _by_class(shapes: Sequence[str], **rows: dict[str, float]) -> NDArray[np.float64]:
    """Pseudo-counts as classes x shapes. The last shape is that between unrelated features."""
    return np.array(
        [[rows[name].get(shape, 0.0) for shape in (*shapes, "unrelated")] for name in CLASSES]
    )


class Normal(NamedTuple):
    mean: float
    deviation: float


# A pair's log odds before its evidence: the prior of each trait's coefficient

ODDS_LONE_PAIR = Normal(1.5, 0.8)
"""Two features of one mass, with no rivals, are more often one ion than not."""
ODDS_STRENGTH, WEAKEST_LEVEL = Normal(0.3, 0.3), -0.5
"""Per standard deviation of each level. Strong features are mostly real compounds, and shared.
Among the weak ones the level says little, since tables are cut off at very different depths."""
ODDS_BOTH_STRONG = Normal(0.2, 0.15)
"""Per product of the two levels above their means. A compound that stands out in one study does so
in the other, so a weak feature of its mass is more likely something else."""
PANEL_SIZE, PANEL_STEEPNESS, PANEL_LEVEL = 500, 4, 2.5
"""A table of fewer features is taken for a panel of chosen compounds, with odds that rise with this
power of its smallness. Whatever its level there, each counts as so many deviations strong."""
ODDS_CROWD = Normal(-1.3, 0.3)
"""Per log size of the group: of n isomers, each is the partner in about one case of n."""
ODDS_DOMINANCE, LEAST_DOMINANCE = Normal(0.6, 0.25), -5.0
"""Per log share of the intensity at a feature's mass, beyond an equal share. One study's main
isomer is mostly the other's too."""
ODDS_ONE_IS_ISOTOPE, ODDS_ONE_IS_BY_PRODUCT = Normal(-0.5, 0.5), Normal(-0.9, 0.3)
"""An isotope, adduct or in-source fragment pairs only where its parent does. So it speaks against
a pair if one feature elutes with such a parent and the other does not. That is no veto, since
tables often lack the parent."""
COELUTION = 0.0025
"""Ions of one compound elute within this share of the run."""
CARBON_13 = 1.003355
PARENT_STEPS = {
    "sodium for a proton": -21.98194,
    "potassium for a proton": -37.95588,
    "ammonium for a proton": -17.02655,
    "chloride adduct": -35.97668,
    "formate adduct": -46.00548,
    "acetate adduct": -60.02113,
    "loss of ammonia": 17.02655,
    "loss of water": 18.01056,
    "loss of carbon dioxide": 43.98983,
    "loss of formic acid": 46.00548,
    "loss of a pentose": 132.04226,
    "loss of a hexose": 162.05282,
}
"""The parent's mass minus that of the ion that comes from it."""
ODDS_ION_CONFLICT = Normal(-4.0, 1.0)
"""Adducts, charges or isotopes that differ. Some producers only guess them, so it is no veto."""
ODDS_MOST_PAIRS = 300
"""The odds are learnt as if from at most so many pairs. Matches and twins look so alike that small
faults of the model, summed over thousands of pairs, would otherwise decide how many match."""

# Strength and known pairs

STRENGTH_POWER = 2
"""A feature's strength is its intensity rank to this power. The curves and the tests against chance
weigh by it, since the many weak features without a partner would outvote the strong ones."""
FIRST_ODDS_STRONGEST, FIRST_ODDS_WEAKEST = 4.0, 1e-3
"""Before any fit, the odds of a pair of one formula rise with its strength between these."""
FEW_MATCHES = 100
"""With fewer matches than about this, the curves weigh all alike: there is no pair to spare."""
SHORT_LIST = 250
"""A list shorter than about this was picked by hand. Its weak features are real compounds too, and
its homologues say nothing of the rest."""
ANCHOR_WEIGHT = 20.0
"""Where a fit starts afresh from anchors, they weigh on the curves as all other pairs together, up
to this many each."""
ANCHOR_COUNTS = 19, 1
"""So many anchors right, and so many wrong, before seeing how they fare."""

# Residuals from a curve are blends of normal densities, or bells

BELL_WIDTHS = {"x0.6": 0.6, "x1.2": 1.2, "x2.4": 2.4, "x4.8": 4.8, "x9.6": 9.6, "x22": 22.0}
"""In units of the fitted scale."""
BELLS = tuple(BELL_WIDTHS)


def _tight(count: float) -> dict[str, float]:
    """About Student's distribution with 3 degrees of freedom."""
    shares = {"x0.6": 0.22, "x1.2": 0.6, "x2.4": 0.14, "x4.8": 0.028, "x9.6": 0.008, "x22": 0.004}
    return {bell: count * share for bell, share in shares.items()}


def _loose(count: float) -> dict[str, float]:
    """Nearly twice as wide."""
    shares = {"x0.6": 0.08, "x1.2": 0.36, "x2.4": 0.36, "x4.8": 0.13, "x9.6": 0.05, "x22": 0.02}
    return {bell: count * share for bell, share in shares.items()}


_ONE_FORMULA = _tight(20) | {"unrelated": 0.3}
MZ_COUNTS = _by_class(
    BELLS,
    clean_match=_ONE_FORMULA,
    poor_match=_ONE_FORMULA,
    twin=_ONE_FORMULA,
    isomer=_ONE_FORMULA,
    stranger={"x4.8": 0.3, "x9.6": 0.5, "x22": 0.5, "unrelated": 10},
)
"""Twins and isomers have the formula of a match, so they share its errors."""
TRAIT_COUNTS = _by_class(
    BELLS,
    clean_match=_tight(20) | {"unrelated": 0.3},
    poor_match=_loose(10) | {"unrelated": 4},
    twin=_loose(7) | {"unrelated": 3},
    isomer=_loose(2) | {"unrelated": 8},
    stranger=_loose(0.7) | {"unrelated": 10},
)
"""Level, spread and cross section agree the less, the less alike two compounds are."""

# Retention time, in shares of the run

_FIXED = 1e7
RT_COUNTS = _by_class(
    (*BELLS, "twin_gap", "near_isomer_gap", "isomer_gap"),
    clean_match=_tight(20) | {"twin_gap": 1.2, "near_isomer_gap": 0.6, "unrelated": 0.1},
    poor_match=_loose(20) | {"twin_gap": 2.4, "near_isomer_gap": 1.5, "unrelated": 0.3},
    twin={"twin_gap": _FIXED},
    isomer={"isomer_gap": _FIXED},
    stranger={"twin_gap": 0.5, "isomer_gap": 2, "unrelated": 6},
)
"""The classes of isomers are held to the gaps seen within each study. A match may feel another
column as differently as a near isomer would."""
FURTHEST_MATCH, MOST_RT_STRAYS = 0.15, 0.001
"""The data cannot tell a match further off the curve from an isomer, so all but this share of them
are taken for isomers."""
SMALLEST_RT_SLOPE = 3.0
"""In standard errors. A curve can thread a few clumps of ions even where the order is unrelated."""
LOOSE_RISING, LOOSE_FALLING, LOOSE_STEEPNESS = 0.035, 0.015, 4
"""At this scatter around the curve, the cloud counts as much as the curve. Its odds rise with this
power of the scatter, so that a tight curve keeps its precision. Real columns of opposite order
never follow a curve closely, so a falling one must be tighter to be believed."""
LOOSEST_DRIFT = 0.05
"""A curve with more scatter is too loose to put both studies on one RT scale."""
CLOUD_BANDWIDTH, CLOUD_PSEUDO_PAIRS = 0.08, 3.0
"""The kernel of the cloud, in shares of the ranks, and the pairs that draw each place toward what
the rank correlation alone would give."""
CLOUD_FOLLOWED_BY_MATCHES, CLOUD_FOLLOWED_BY_ISOMERS = 0.9, 0.3
"""An isomer is about as polar as the compound, so it follows the cloud in part."""
ISOMER_GAP, ISOMER_GAP_LOG_DEVIATION, ISOMER_GAP_PSEUDO_PAIRS = 0.05, 1.4, 6.0
"""Isomers elute about this far apart, until a study's own say otherwise."""
TWIN_GAP, TWIN_PSEUDO_MATCHES = 0.027, 20
"""Isomers closer than this are twins. How many a match has is drawn toward the whole study's rate,
by so many matches."""

# Neighbours in mass

HOMOLOGUE_STEPS = {
    "H2": 2.01565,
    "H4": 4.0313,
    "CH2": 14.01565,
    "C2": 24.0,
    "C2H2": 26.01565,
    "C2H4": 28.0313,
    "C2H6": 30.04695,
}
"""How the commonest members of a lipid class differ."""
HOMOLOGUE_REACH = 0.125
"""Homologues that elute further apart than this have little in common."""
HOMOLOGUE_WIDTHS = {"close": 0.3, "near": 0.8}
"""How closely homologues' residuals may agree, relative to the scatter around the common curve."""
PSEUDO_HOMOLOGUES = 1.0
"""A seeming homologue may be of another class, so the common curve keeps this many votes."""
_FOLLOWS, _UNRELATED = {"close": 5.0, "near": 5.0, "unrelated": 20.0}, {"unrelated": 1.0}
HOMOLOGUE_COUNTS = _by_class(
    tuple(HOMOLOGUE_WIDTHS),
    clean_match=_FOLLOWS,
    poor_match=_FOLLOWS,
    twin=_UNRELATED,
    isomer=_UNRELATED,
    stranger=_UNRELATED,
)
"""Only matches follow their homologues."""
ANALOGUE_LOG_MASS, ANALOGUE_DEFECT = 0.2, 80.0
"""Compounds of one sort lie about so close in log mass, and in mass defect in ppm."""
ANALOGUE_BANDWIDTH, ANALOGUE_PSEUDO_PAIRS = 0.06, 0.8
"""As for the cloud of all pairs."""
ANALOGUE_COUNTS = _by_class(
    ("follows",),
    clean_match={"follows": 50, "unrelated": 1},
    poor_match={"follows": 50, "unrelated": 1},
    twin={"follows": 50, "unrelated": 1},
    isomer={"unrelated": 1},
    stranger={"unrelated": 1},
)

# Similarities: of correlations, shapes, spectra and shared specimens


class ClassScores(NamedTuple):
    """Where a class's scores lie, in standard deviations from the mean of the matches."""

    centre: float
    width: float
    pseudo_count: float
    unrelated_pseudo_count: float


SIMILARITY_CLASSES = {
    "clean_match": ClassScores(centre=0.1, width=0.6, pseudo_count=20, unrelated_pseudo_count=0.2),
    "poor_match": ClassScores(centre=-1, width=1, pseudo_count=10, unrelated_pseudo_count=2),
    "twin": ClassScores(centre=-1.5, width=1.2, pseudo_count=8, unrelated_pseudo_count=2),
    "isomer": ClassScores(centre=-3, width=1.5, pseudo_count=4, unrelated_pseudo_count=6),
    "stranger": ClassScores(centre=-4, width=1.5, pseudo_count=1, unrelated_pseudo_count=10),
}
FEWEST_SAMPLES, FEWEST_PAIRS = 5, 10
"""Below these, a correlation or the distribution of a similarity is mere noise."""
SMALLEST_SIMILARITY_LEAD = 6.0
"""In standard errors, of matches over random pairs. A score fitted to noise leads by about 3."""
CORRELATION_COEFFICIENTS = {
    "raw_cosine": Normal(0.5, 3),
    "whitened_cosine": Normal(5, 5),
    "raw_norms": Normal(0, 2),
    "whitened_norms": Normal(0, 2),
    "raw_norm_gap": Normal(0, 2),
    "whitened_norm_gap": Normal(0, 2),
    "whitened_cosine_x_raw_norms": Normal(0, 1),
    "whitened_cosine_x_whitened_norms": Normal(0, 1),
    "raw_cosine_x_raw_norms": Normal(0, 1),
    "raw_cosine_x_whitened_norms": Normal(0, 1),
    "intercept": Normal(0, 30),
}
"""Where few pairs are coupled, the correlation score stays near the whitened cosine."""
CORRELATION_SHARPNESS, SHAPE_SHARPNESS = 1.5, 0.25
"""The log odds between rivals for each unit of score. Isomers have similar shapes anyway."""
SHAPE_PSEUDO_PAIRS = 30
"""The covariance of ten traits needs about this many pairs to leave independence."""

# Trust in what depends on the samples

FULL_TRUST_LEVEL, FULL_TRUST_SPREAD, FULL_TRUST_SHAPE, FULL_TRUST_CORRELATION = 0.5, 0.7, 0.5, 0.9
"""A trait counts in full once it correlates so well between the studies, over the likely pairs, and
in proportion below that. Where it agrees less, the pairs that were chosen for agreeing make up much
of what is seen."""
LEAST_RELIABILITY = 0.3
"""Correlations from few samples agree less for noise alone. That is allowed for, down to this share
of signal in each study, and so are wrong pairs."""
APART_IN_TIME, APART_IN_MASS = 0.01, 3.0
"""Trust in correlations comes from features this far apart, in shares of the run and in Da. The
ions of one compound correlate in any samples, and bear out a wrong pair as well as a right one."""

# Chance

CALIBRATION_ERROR_PPM, CALIBRATION_FREEDOM = 6.0, 5
"""Two instruments' calibrations differ by Student's distribution, of this scale and freedom."""
ODDS_MASSES_CORRESPOND = 1500.0
ODDS_COMPOUNDS_SHARED, ODDS_SHARED_IF_UNLIKE = 10.0, 200.0
"""People match tables that they have reason to think comparable. Sharing formulas and no compound
is plausible for two parts of one table, and hardly for two laboratories."""
LOOK_ALIKE_BAND = 1.5
"""Features look alike within about this many scales of the scatter around the RT curve."""
ISOMER_MARGIN, PSEUDO_LOOK_ALIKES = 1.2, 0.3
"""Two studies' own isomers predict those between them only to within about this factor, and a short
list may lack them by luck."""
LOOK_ALIKES_PER_COMPOUND, FEW_LOOK_ALIKES = 2.0, 10
"""Isotopes and adducts repeat a coincidence, so counts carry less information than they seem to.
That holds less for few, since a short list has one ion of each compound."""
LIKENESS_NOISE, LOG_ODDS_UNLIKE = 0.07, -4.0
"""Two parts of one table differ by this much in the log count of homologues. It takes a clear
difference to set their own isomers aside."""
LIKENESS_POWER = 7
"""Having the same formula asks far more of two studies than having a homologue, so its chance falls
with this power of their likeness."""
UNSEEN_STAND_INS, BENDABLE_LIST, FEW_ABSENT = 3.0, 100, 2
"""The curve of a list under about 100 features bends toward its stand-ins, which then pass for
matches and make it look more complete than it is. So for each one counted there are three more,
unless hardly any standard seems absent."""
LEAST_STAND_INS = 0.015
"""For each match, between studies that share few of their features, however unlike they are."""
ODDS_ANCHORS_ALONE = 100.0
"""Known pairs are so much likelier to be real than the matches that the fit finds by itself."""
LEAST_OVERLAP_PROBABILITY = 0.02
"""The tests against chance can be wrong themselves, so the candidates keep their ranking."""
