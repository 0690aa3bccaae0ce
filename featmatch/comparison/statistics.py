"""The statistics of a comparison: linear models within a study, and meta-analysis across them."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.linalg import splu
from scipy.special import chdtrc, log_ndtr, ndtr, ndtri

from featmatch.model.arrays import Flags, Floats

# The outcome's coefficient in many features at once, by least squares or a mixed model.
#
# Both take `design`, samples x terms, of full rank and with the outcome last. Terms that are too
# many to be its columns, such as a hundred batches, are `absorbed`: a sparse matrix of orthonormal
# columns, which the caller has already projected out of the design and the values.


_RATIOS = 0.02 * np.expm1(0.2 * np.arange(70))
"""The variances between subjects, over that within them, among which the best is interpolated."""
_REFERENCES = np.array([0.1, 1, 7, 50, 400])
"""The ratios at which absorbed terms are fitted. Each feature takes the nearest."""
_FIRST_REFERENCE = 1
_UNEQUAL_P_VALUE = 0.05
_UNEQUAL_RATIO = 1.2
"""A sandwich variance that is no more than this multiple of the model's is not worth taking."""
_MOST_LEVERAGE = 0.99
_TINY = 1e-300


@dataclass(frozen=True)
class Estimates:
    """For each feature, in the units of its values."""

    coefficient: Floats
    se: Floats
    freedom: Floats
    """Of the t-test."""
    spread: Floats
    """The standard deviation of one sample about the fitted value, subject and noise together."""


def averaging(group: NDArray[np.intp]) -> csr_array:
    """Groups x members: the matrix that gives each group's mean. Groups count from 0."""
    return csr_array((1 / np.bincount(group)[group], (group, np.arange(len(group)))))


class LeastSquares:
    """`y = X b + noise`, for independent samples."""

    def __init__(self, design: Floats, absorbed: csr_array | None = None) -> None:
        absorbed = csr_array((len(design), 0)) if absorbed is None else absorbed
        self._basis, triangle = np.linalg.qr(design)
        self._length = triangle[-1, -1]
        self._leverage = (self._basis**2).sum(axis=1) + absorbed.power(2).sum(axis=1)
        self.freedom = design.shape[0] - design.shape[1] - absorbed.shape[1]

    def fit(self, values: Floats) -> Estimates:
        along = self._basis.T @ values
        squares = (values - self._basis @ along) ** 2
        variance = _above_rounding(squares.sum(axis=0), (along**2).sum(axis=0)) / self.freedom
        share = self._basis[:, -1] ** 2
        sandwich = share / (1 - self._leverage.clip(max=_MOST_LEVERAGE)) @ squares
        factor, freedom = _unequal_variances(sandwich / variance, share[:, None], self.freedom)
        se = np.sqrt(variance * factor) / abs(self._length)
        return Estimates(along[-1] / self._length, se, freedom, np.sqrt(variance))


class RandomIntercepts:
    """`y = X b + u[subject] + noise`, fitted by restricted maximum likelihood.

    With `r = var(u) / var(noise)`, a subject's mean over its `n_s` samples has the weight
    `n_s / (1 + n_s r)`, and deviations from that mean have the weight 1. With `A` the weighted
    `X'X` and `R` the weighted residual sum of squares, each feature's `r` minimises
    `(n - p) log R + log det A + sum log(1 + n_s r)`, for `n` samples and `p` terms. Then `b` has
    the variance `inverse(A) R / (n - p)`. Absorbed terms enter `A` by their diagonal
    alone; see `AbsorbingIntercepts`.

    The test has the degrees of freedom that the subjects leave, never those of the samples.
    """

    def __init__(
        self, design: Floats, subject: NDArray[np.intp], absorbed: csr_array | None = None
    ) -> None:
        absorbed = csr_array((len(design), 0)) if absorbed is None else absorbed
        basis, triangle = np.linalg.qr(design)
        self._length = triangle[-1, -1]
        self._subject, self._sizes = subject, np.bincount(subject)[:, None]
        self._averaging = averaging(subject)
        self._means = self._averaging @ basis
        self._within = basis - self._means[subject]
        sizes = self._sizes[:, 0]
        self._weights = sizes / (1 + sizes * _RATIOS[:, None])
        self._weighted_means = self._means.T * self._weights[:, None, :]
        normal = self._within.T @ self._within + self._weighted_means @ self._means
        self._inverse = np.linalg.inv(normal)

        absorbed_means = (self._averaging @ absorbed).power(2)
        absorbed_between = sizes @ absorbed_means
        diagonal = (1 - absorbed_between).clip(0) + self._weights @ absorbed_means
        self._constant = (
            np.linalg.slogdet(normal)[1]
            + np.log(diagonal).sum(axis=1)
            + np.log(sizes / self._weights).sum(axis=1)
        )
        self._residual_freedom = design.shape[0] - design.shape[1] - absorbed.shape[1]
        between_terms = design.shape[1] - np.linalg.matrix_rank(self._within, tol=1e-8)
        between_terms += round(absorbed_between.sum())
        self.freedom = int(min(len(sizes) - between_terms, self._residual_freedom))

    def fit(self, values: Floats) -> Estimates:
        return self.fit_with_ratios(values)[0]

    def fit_with_ratios(self, values: Floats) -> tuple[Estimates, Floats]:
        """The estimates, and each feature's `r`."""
        means = self._averaging @ values
        within = values - means[self._subject]
        scores = self._within.T @ within + np.tensordot(self._weighted_means, means, axes=1)
        coefficients = self._inverse @ scores
        total = (within**2).sum(axis=0) + self._weights @ means**2
        squares = _above_rounding(total - (coefficients * scores).sum(axis=1), total)
        best = _Minimum(self._residual_freedom * np.log(squares) + self._constant[:, None])
        noise = np.log(squares / self._residual_freedom)
        variance = np.exp(best.value_of(noise + np.log(self._inverse[:, -1, -1:])))

        nearest = coefficients[best.nearest, :, np.arange(len(variance))].T
        sandwich, share = self._sandwich(within, means, nearest, best.nearest)
        factor, freedom = _unequal_variances(sandwich / variance, share, self.freedom)
        estimates = Estimates(
            coefficient=best.value_of(coefficients[:, -1]) / self._length,
            se=np.sqrt(variance * factor) / abs(self._length),
            freedom=freedom,
            spread=np.exp(best.value_of(noise + np.log1p(_RATIOS)[:, None]) / 2),
        )
        return estimates, _RATIOS[best.nearest]

    def _sandwich(
        self, within: Floats, means: Floats, coefficients: Floats, ratio: NDArray[np.intp]
    ) -> tuple[Floats, Floats]:
        """The coefficient's variance from each subject's residuals, and the subjects' shares in it.

        `ratio` is each feature's place among `_RATIOS`.
        """
        contrast, weights = self._inverse[ratio, -1].T, self._weights[ratio].T
        of_within, of_means = self._within @ contrast, self._means @ contrast
        residuals = within - self._within @ coefficients
        errors = self._sizes * (self._averaging @ (of_within * residuals))
        errors += weights * of_means * (means - self._means @ coefficients)
        share = self._sizes * (self._averaging @ of_within**2) + weights * of_means**2
        share /= share.sum(axis=0)
        return (errors**2 / (1 - share.clip(max=_MOST_LEVERAGE))).sum(axis=0), share


class AbsorbingIntercepts:
    """`RandomIntercepts` with absorbed terms, without a dense matrix of terms x terms for each `r`.

    Where subjects span batches, a batch's plain mean holds some of their intercepts, and removing
    it would pass those on to the noise. So the absorbed terms are fitted again, by generalised
    least squares at a reference ratio near the feature's own. That is exact at the reference, and
    close to it nearby.
    """

    def __init__(self, design: Floats, subject: NDArray[np.intp], absorbed: csr_array) -> None:
        self._design, self._subject, self._absorbed = design, subject, absorbed
        self._at = cache(self._prepared)
        self.freedom = self._at(_FIRST_REFERENCE)[0].freedom

    def fit(self, values: Floats) -> Estimates:
        model, without_absorbed = self._at(_FIRST_REFERENCE)
        first, ratios = model.fit_with_ratios(without_absorbed(values))
        table = np.array(astuple(first))
        nearest = np.abs(np.log1p(2 * ratios) - np.log1p(2 * _REFERENCES)[:, None]).argmin(axis=0)
        for reference in set(nearest.tolist()) - {_FIRST_REFERENCE}:
            model, without_absorbed = self._at(reference)
            own = nearest == reference
            table[:, own] = astuple(model.fit(without_absorbed(values[:, own])))
        return Estimates(*table)

    def _prepared(self, reference: int) -> tuple[RandomIntercepts, Callable[[Floats], Floats]]:
        absorbed, means = self._absorbed, averaging(self._subject)
        sizes, ratio = np.bincount(self._subject), _REFERENCES[reference]
        shrinking = diags_array(sizes**2 * ratio / (1 + sizes * ratio))
        # The absorbed terms, transposed, times the inverse of the samples' covariance.
        weighted = csr_array(absorbed.T - (means @ absorbed).T @ shrinking @ means)
        normal = splu((weighted @ absorbed + 1e-10 * eye_array(absorbed.shape[1])).tocsc())

        def without_absorbed(values: Floats) -> Floats:
            return values - absorbed @ normal.solve(weighted @ values)

        model = RandomIntercepts(without_absorbed(self._design), self._subject, absorbed)
        return model, without_absorbed


def _unequal_variances(ratio: Floats, share: Floats, freedom: int) -> tuple[Floats, Floats]:
    """The factor on each coefficient's variance, and the degrees of freedom of its test.

    A model takes all subjects to vary alike. That gives false findings if the few on whom the
    coefficient mostly rests vary more, as when a small group holds an outlier. `ratio` is the
    sandwich variance, which weights each residual by its subject's `share` in the coefficient, over
    the model's. It is used where it exceeds 1 beyond chance. The excess rests on those few
    subjects, and Satterthwaite's rule gives the degrees of freedom, much as in Welch's test.
    """
    few = np.maximum(1 / (share**2).sum(axis=0) - 1, 1)
    of_ratio = 1 / np.maximum(1 / few - 1 / freedom, 1e-6)
    is_unequal = (ratio > _UNEQUAL_RATIO) & (chdtrc(of_ratio, of_ratio * ratio) < _UNEQUAL_P_VALUE)
    factor = np.where(is_unequal, ratio, 1.0)
    return factor, np.minimum(factor**2 / (1 / freedom + (factor - 1) ** 2 / few), freedom)


class _Minimum:
    """The lowest point of each column, from the parabola through three neighbouring rows."""

    def __init__(self, curves: Floats) -> None:
        self.nearest = curves.argmin(axis=0)
        middle = self.nearest.clip(1, len(curves) - 2)
        self._rows = middle + np.array([[-1], [0], [1]])
        before, at, after = np.take_along_axis(curves, self._rows, axis=0)
        bend = before - 2 * at + after
        vertex = (before - after) / (2 * np.maximum(bend, _TINY))
        x = np.where(bend > 1e-9, vertex.clip(-1, 1), self.nearest - middle)
        self._weights = np.array([x * (x - 1) / 2, 1 - x * x, x * (x + 1) / 2])

    def value_of(self, curves: Floats) -> Floats:
        return (np.take_along_axis(curves, self._rows, axis=0) * self._weights).sum(axis=0)


def _above_rounding(residual_squares: Floats, squares: Floats) -> Floats:
    """So that a perfect fit gives a tiny p-value, and not 0 / 0."""
    return np.maximum(residual_squares, 1e-12 * squares + _TINY)


# The studies' effects combined, the false discovery rate, and what counts as replication.
#
# Arrays are studies x features, and NaN where a study did not test a feature.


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
