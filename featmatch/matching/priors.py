"""What the matcher with m/z assumes before it has seen the data, and why.

Most of these are pseudo-counts or the centres of priors, which a large table overrules and a short
list leans on. Each was chosen by its mean over many pairs of studies, never by one.

Tables have a row for each class of candidates: clean matches, poorly measured matches, twins
(isomers that elute close by, and split peaks), other isomers, and strangers of another formula.
Their last column is the shape "as between unrelated features".
"""

import numpy as np

# The classes

MATCH_COUNTS, CHANCE_PSEUDO_PAIRS = (15.0, 5.0), 5.0
"""Most matches are clean. Chance pairs are expected to be isomers as often as within a study."""
CROWD_KNOTS, CROWD_PSEUDO_PAIRS = np.array([0.0, 0.7, 1.4, 2.1]), 10.0
"""Isomers come in groups, so the chance classes' shares are learnt along the log size of the
group, drawn toward the overall shares by so many pairs."""
UNRIVALLED_WEIGHT = 0.1
"""A pair that lost to a rival is surely no match. One without a rival may be a match that the
model doubts, and would teach the isomer classes to look like matches, so it counts this little."""
RIVALRY = 0.55
"""How far rivals for one feature are judged by their likelihood as a match alone. Not wholly,
since the classes of chance pairs are only estimates."""
GAIN_TO_ENTER, GAIN_TO_STAY = 4.0, 1.5
"""Evidence counts once it raises the log likelihood by the first, until below the second."""

# A pair's log odds before its evidence: the centre and standard deviation of each coefficient

ODDS_LONE_PAIR = 1.0, 1.0
"""Two features of one mass, with no rivals, are more often one ion than not."""
ODDS_STRENGTH = 0.3, 0.3
"""Per standard deviation of level. Strong features are mostly real compounds, and shared."""
ODDS_CROWD = -0.7, 0.3
"""Per log size of the group: of n isomers, each is the partner in about one case of n."""
ODDS_DOMINANCE = 0.2, 0.3
"""Per log share of its mass's intensity. One study's main isomer is mostly the other's too."""
ODDS_ONE_IS_ISOTOPE, ODDS_HAS_ISOTOPE, COELUTION = (-0.5, 0.5), (0.2, 0.3), 0.0025
"""A peak with a 13C peak beside it, within this share of the run, is a real compound. A 13C peak
hardly matches one that is none, though tables often lack the lighter peak."""
ODDS_ION_CONFLICT = -4.0, 1.0
"""Adducts, charges or isotopes that differ. Some producers only guess them, so it is no veto."""
ODDS_MOST_PAIRS = 300
"""The odds are learnt as if from at most so many pairs. Matches and twins look so alike that small
faults of the model, summed over thousands of pairs, would otherwise decide how many match."""

# Strength

STRENGTH_POWER = 2
"""A feature's strength is its intensity rank to this power. The curves and the tests against chance
weigh by it, since the many weak features without a partner would outvote the strong ones."""
FEW_MATCHES = 100
"""With fewer matches than about this, the curves weigh all alike: there is no pair to spare."""
ANCHOR_WEIGHT = 20.0
"""On the first curves the anchors weigh as all other pairs together, up to this many each."""
ANCHOR_COUNTS = 19, 1
"""So many anchors right, and so many wrong, before seeing how they fare."""

# Residuals from a curve, in units of their fitted scale

BELL_WIDTHS = np.array([0.6, 1.2, 2.4, 4.8, 9.6, 22])
CLEAN = np.array([0.22, 0.6, 0.14, 0.028, 0.008, 0.004])
POOR = np.array([0.08, 0.36, 0.36, 0.13, 0.05, 0.02])
"""The blends of bells to expect of the two classes of matches. The first is about Student's t."""
MZ_COUNTS = np.array([[*20 * CLEAN, 0.3]] * 4 + [[0, 0, 0, 0.3, 0.5, 0.5, 10]])
"""Twins and isomers have the formula of a match, so they share its errors."""
TRAIT_COUNTS = np.array(
    [[*20 * CLEAN, 0.3], [*10 * POOR, 4], [*7 * POOR, 3], [*2 * POOR, 8], [*0.7 * POOR, 10]]
)
"""Level, spread and cross section agree the less, the less alike two compounds are."""

# Retention time, in shares of the run

RT_COUNTS = np.array(
    [
        [*20 * CLEAN, 1.2, 0.6, 0, 0.1],
        [*20 * POOR, 2.4, 1.5, 0, 0.3],
        [*0 * CLEAN, 1e7, 0, 0, 0],
        [*0 * CLEAN, 0, 0, 1e7, 0],
        [*0 * CLEAN, 0.5, 0, 2, 6],
    ]
)
"""The bells, then the gaps of twins, of near isomers and of all isomers. The classes of isomers are
held to those gaps, and a match may feel another column as differently as a near isomer would."""
FURTHEST_MATCH, MOST_RT_STRAYS = 0.15, 0.001
"""The data cannot tell a match further off the curve from an isomer, so all but this share of them
are taken for isomers."""
SMALLEST_RT_RISE = 3.0
"""In standard errors. A curve can thread a few clumps of ions even where the order is unrelated."""
ISOMER_GAP, ISOMER_GAP_PSEUDO_PAIRS = (0.05, 1.4), 6.0
"""Isomers elute about this far apart, give or take so much in the logarithm."""
TWIN_GAP, TWIN_PSEUDO_MATCHES = 0.027, 20
"""Isomers closer than this are twins. How many a match has is drawn toward the whole study's rate,
by so many matches."""

NEIGHBOUR_STEPS = (2.01565, 4.0313, 14.01565, 24.0, 26.01565, 28.0313, 30.04695)
"""H2, H4, CH2, and C2 with none to six H: how the commonest members of a lipid class differ."""
NEIGHBOUR_REACH = 0.125
"""Homologues that elute further apart than this have little in common."""
NEIGHBOUR_WIDTHS = np.array([0.3, 0.8])
"""How closely neighbours' residuals may agree, relative to the scatter around the common curve."""
PSEUDO_NEIGHBOURS = 1.0
"""A neighbour in mass may be of another class, so the common curve keeps this many votes."""
NEIGHBOUR_COUNTS = np.array([[5, 5, 20.0]] * 2 + [[0, 0, 1.0]] * 3)
"""Only matches follow their neighbours."""

# Similarities: of correlations, shapes, spectra and shared specimens

FEWEST_SAMPLES, FEWEST_PAIRS = 5, 10
"""Below these, a correlation or the distribution of a similarity is mere noise."""
SIMILARITY_CLASSES = np.array(
    [[0.1, 0.6, 20, 0.2], [-1, 1, 10, 2], [-1.5, 1.2, 8, 2], [-3, 1.5, 4, 6], [-4, 1.5, 1, 10]]
)
"""Where a class's scores lie and how widely, in standard deviations of the matches; the
pseudo-count for that; and the one for looking unrelated."""
SMALLEST_SIMILARITY_LEAD = 6.0
"""In standard errors, of matches over random pairs. A score fitted to noise leads by about 3."""
CORRELATION_CENTRES = np.array([0.5, 5, 0, 0, 0, 0, 0, 0, 0, 0, 0])
CORRELATION_WIDTHS = np.array([3, 5, 2, 2, 2, 2, 1, 1, 1, 1, 30])
"""Where few pairs are coupled, the correlation score stays near the whitened cosine."""
CORRELATION_SHARPNESS, SHAPE_SHARPNESS = 1.5, 0.25
"""The log odds between rivals for each unit of score. Isomers have similar shapes anyway."""
SHAPE_PSEUDO_PAIRS = 30
"""The covariance of ten traits needs about this many pairs to leave independence."""

# Chance

CALIBRATION_ERROR_PPM = 6.0
"""The scale of two instruments' difference in calibration, which has heavy tails."""
ODDS_MASSES_CORRESPOND = 1500.0
ODDS_COMPOUNDS_SHARED, ODDS_SHARED_IF_UNLIKE = 10.0, 200.0
"""People match tables that they have reason to think comparable. Sharing formulas and no compound
is plausible for two parts of one table, and hardly for two laboratories."""
ISOMER_MARGIN = 1.2
"""Two studies' own isomers predict those between them only to within about this factor."""
LOOK_ALIKES_PER_COMPOUND = 2.0
"""Isotopes and adducts repeat a coincidence, so counts carry less information than they seem to."""
STOCK_NOISE, LOG_ODDS_UNLIKE = 0.07, -4.0
"""Two parts of one table differ by this much in the log count of homologues. It takes a clear
difference to set their own isomers aside."""
STOCK_POWER = 7
"""Having the same formula asks far more of two studies than having a homologue, so its chance falls
with this power of their likeness."""
SHORT_LIST = 250
"""A list shorter than about this was picked by hand, and its homologues say nothing of the rest."""
UNSEEN_STAND_INS, FEW_ABSENT = 1.0, 2
"""A short list's curve bends toward its stand-ins, which then pass for matches and make the list
look more complete than it is. So for each one counted there is about one more, unless hardly any
standard seems absent."""
ODDS_ANCHORS_ALONE = 100.0
"""Known pairs are so much likelier to be real than the matches that the fit finds by itself."""
LEAST_BELIEF = 0.02
"""The tests against chance can be wrong themselves, so the candidates keep their ranking."""
