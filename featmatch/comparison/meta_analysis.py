"""The studies' effects combined, the false discovery rate, and what counts as replication.

Arrays are studies x features, and NaN where a study did not test a feature.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, log_ndtr, ndtr, ndtri

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

CONFIRMING_P_VALUE = 0.05
_SMALLEST_P_VALUE = 1e-300


def z_scores(effect: Floats, p_value: Floats) -> Floats:
    """The normal deviate that has this two-sided p-value, and the effect's sign."""
    return -np.sign(effect) * ndtri(np.maximum(p_value, _SMALLEST_P_VALUE) / 2)


def p_values(z: Floats) -> Floats:
    return np.maximum(2 * ndtr(-np.abs(z)), _SMALLEST_P_VALUE)


def q_values(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment, over the features that were tested."""
    from scipy.stats import false_discovery_control

    tested = np.isfinite(p)
    adjusted = np.full(len(p), np.nan)
    if tested.any():
        adjusted[tested] = false_discovery_control(p[tested])
    return adjusted


def combined_z(z: Floats, weight: Floats) -> Floats:
    """Stouffer's `sum w z / sqrt(sum w^2)`: the test that no study has an effect.

    With `w = 1 / se` it is the test of a common effect, but keeps each study's exact p-value. For
    studies of one direction it is at least as strong as the weakest, however their sizes differ.
    """
    weight = np.where(np.isfinite(z), weight, np.nan)
    return _total(weight * z) / np.sqrt(_total(weight**2))


def weaker(one: Floats, other: Floats) -> Floats:
    """The z-score of what holds in both of two analyses: 0 if their directions differ."""
    return np.where(np.abs(one) <= np.abs(other), one, other) * (one * other > 0)


def random_effects(effect: Floats, se: Floats) -> tuple[Floats, Floats, Floats]:
    """DerSimonian and Laird's summary, its standard error, and I-squared.

    With effects `y`, variances `v` and weights `w = 1 / v` of `k` studies, Cochran's
    `Q = sum w (y - m)^2` about the weighted mean `m`. The variance between studies is
    `t = max(0, (Q - k + 1) / (sum w - sum w^2 / sum w))`, and the summary is the mean of `y`
    under the weights `1 / (v + t)`. `I^2 = max(0, (Q - k + 1) / Q)`.
    """
    k, weight = np.isfinite(se).sum(axis=0), se**-2
    mean = _total(weight * effect) / _total(weight)
    q = _total(weight * (effect - mean) ** 2)
    excess = np.where(k > 1, np.maximum(q - k + 1, 0), np.nan)
    between = excess / np.maximum(_total(weight) - _total(weight**2) / _total(weight), 1e-300)
    weight = 1 / (se**2 + np.nan_to_num(between))
    summary = _total(weight * effect) / _total(weight)
    return summary, _total(weight) ** -0.5, excess / np.maximum(q, 1e-300)


def agree(z: Floats) -> Flags:
    """Whether the other studies confirm that the strongest one is higher, and none dissents.

    Of `k` studies' one-sided p-values, the smallest is left out and the rest are combined by
    Fisher's method: without an effect, `-2 sum log p` is at most chi-squared with `2 (k - 1)`
    degrees of freedom. So two studies must each reach `CONFIRMING_P_VALUE`, while many small ones
    can confirm together.
    """
    others = np.maximum(np.isfinite(z).sum(axis=0) - 1, 1)
    strengths = np.sort(np.nan_to_num(-2 * log_ndtr(-z)), axis=0)
    is_confirmed = chdtrc(2 * others, strengths[:-1].sum(axis=0)) < CONFIRMING_P_VALUE / 2
    return is_confirmed & ~dissents(z, others)


def dissents(z: Floats, chances: NDArray[np.intp]) -> Flags:
    """Whether any study is lower at `CONFIRMING_P_VALUE`, shared among so many chances."""
    return np.asarray((ndtr(z) < CONFIRMING_P_VALUE / 2 / np.maximum(chances, 1)).any(axis=0))


def _total(values: Floats) -> Floats:
    return np.where(np.isfinite(values).any(axis=0), np.nansum(values, axis=0), np.nan)
