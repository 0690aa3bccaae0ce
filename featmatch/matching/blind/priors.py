"""What the matcher without m/z assumes, and why.

The numbers were chosen by their means over splits of several public cohorts and simulations, at
overlaps from none to all. docs/covariance.md names the cohorts.

A *trait* is a quantity of one feature, such as its spread. A pair's *lead* is its score less that
of its rivals. *Steady* pairs are those that two draws from a matching would have in common. A
*stand-in* is an isotope, adduct or homologue that is matched in place of an absent partner.
"""

# What can be matched.
FEWEST_FEATURES = 20
"""A pair is judged against its rivals, and fewer features leave too few of those."""
FEWEST_SAMPLES = 5
"""Correlations over fewer samples are noise."""
MAX_FEATURES = 8000
"""Every pair is scored, and a few matrices of this size squared fill 2 GB."""
MOST_SHARED_SAMPLES = 300
"""More shared specimens than this cost time and tell no further pair apart."""
PROPOSED_SHARE = 1 / 3
"""The share of the features, by their best agreement, that tests whether namesakes are one
specimen. Most of the rest would be wrong pairs where the studies overlap little."""

# The search.
RUNS = 6
"""Runs from different starts. Where they disagree, the confidences fall."""
FEATURES_PER_COMPONENT, FEWEST_COMPONENTS = 10, 48
"""The rough alignment lies in the leading components, and further ones only cost time. A large
table has more groups of correlated features, and needs more components to tell them apart."""
SEARCH_STEPS = 20
"""Half as many miss the alignment where correlations are weak, and more find little more."""
SEARCH_SHARPNESS = 1.2, 2.2
"""The first and last inverse temperature b, at which a feature's k-th choice weighs about k^-b. Up
to 1, the poor choices of a large table outweigh the good ones. Far above 2 the search sticks."""
SEARCH_RIDGE = 2.5
"""Larger than `RIDGE`, because in the search pairs are free to vote for themselves."""
LEAST_FIRST_TRUST = 0.1
"""The weight at which the pairs other than anchors start, before it rises to 1. A low one grows the
coupling from the anchors and the strongest patterns, and a high one escapes wrong anchors. So the
runs start from this to 1."""
RESEMBLANCE_QUANTILES = 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99, 1
RESEMBLANCE_WEIGHT = 1.5
"""The start pairs features whose correlations have like quantiles, which finds the alignment where
correlations are weak. Most quantiles are high ones, since close relatives mark a feature best."""
STARTING_WIDTH = 0.4
"""Traits are taken to agree to so many standard deviations until, halfway, they are learnt. Any
sooner, the coupling of a large table says too little, and a good trait would be dropped."""
STUCK_BELOW = 0.85
"""A run with less than this share of the best run's steady pairs has missed the alignment."""

# The scores.
RIVALS = 10
"""A pair is judged against so many of the best in its row and column, and so many are listed."""
RIDGE = 1.3
"""In features' worth of variance. It keeps a regression on more features than samples stable."""
FOLDS, FINAL_FOLDS = 3, 8
"""The rounds average over their folds, so few do. The final leads come from a single fit."""
POWER_PER_ROOT_SAMPLE, LARGEST_POWER = 1.35, 11.0
"""The likelihood of a match falls as a power of the distance. The power grows with the root of the
number of samples, until differences between the studies matter more than sampling noise."""
LISTED_SHARE = 0.9
"""While traits are learnt, the chance that a feature's partner is among its listed pairs."""
TRAIT_GAIN = 5.0
"""The log likelihood that a trait must gain to count. An unrelated one seldom does."""
NAMED_APART_LOG_RATIO = -4.0
"""Of a pair whose names are clearly different compounds. Nearly every wrong pair of named features
has such names, and so does about one true pair in fifty, as laboratories misname isomers."""

# The refinement.
LEAD_SLOPE, LEAD_THRESHOLD, LEAD_LOG_ODDS = 0.35, 0.65, 0.9
"""A lead over its rivals says which partner a feature has, but less surely that it has one. For
that it counts at this slope, and gives these log odds at this share of the typical lead."""
OVERLAP_WEIGHT = 0.75
"""Below 1, since doubtful pairs raise the estimated overlap, which would raise them in turn."""
LARGEST_OVERLAP = 0.9
"""Some features always lack a partner, and at an overlap of 1 the odds would be infinite."""
SWEEPS = 12
"""Of belief propagation. Many more would turn a near tie between twins into a certainty."""
AVERAGED_ROUNDS, MOST_ROUNDS = 4, 12
"""The mean of the last rounds evens out their folds. A run stops at the most, converged or not."""
NEGLIGIBLE = 1e-3
"""Pairs of less weight are left out of the fits, which they would only slow."""
TOLERANCE = 0.04
"""Over the averaged rounds the steady pairs may change by this share of the features, beyond
counting noise. Most runs get there in five rounds."""

# The stand-ins.
DECOYS_PER_STUDY = 2
"""A small study's decoys differ much from cut to cut, so their mean is used."""
MOST_DECOY_SAMPLES = 500
"""Further samples hardly change a decoy, and their cost grows with the square."""
DECOY_SHARPNESS = 12.0
"""A decoy starts from `exp(this * correlation)`, so that it never fails to find the relatives."""
DECOY_WEIGHT = 0.5
"""The odds of a stand-in follow the decoys only by half, on a log scale. True pairs align the
studies better than stand-ins can alone, and so bring in stand-ins that a decoy misses."""
TWIN_ODDS, RELATIVE_ODDS = 0.17, 0.7
"""The odds that a typical match is a stand-in of either kind, where no feature has a partner. A
twin, such as an isotope, agrees as well as a partner would, whatever the pair's lead."""
RELATIVE_SLOPE, SHORTEST_LEAD = 4.5, 0.8
"""Other relatives agree less well, so their log odds fall by this for each typical lead. A lead
shorter than this share of the typical one has lowered the pair's weight already."""
RELATIVE_TRAIT_SLOPE = 0.3
"""Relatives also share their correlations more than their traits, so these count once more."""
DECOY_ERROR, COUNTING_ERROR = 0.06, 0.6
"""The relative error of the decoys' yield, and that of a count of n steady pairs times root n."""
ERRORS_FOR_EVEN_ODDS = 2.0
"""Two studies are as likely as not to share features if their steady pairs exceed the decoys' by so
many of those errors."""
LEAST_OVERLAP_PROBABILITY = 0.01
"""Decoys only resemble the real problem, so they never rule a matching out."""
