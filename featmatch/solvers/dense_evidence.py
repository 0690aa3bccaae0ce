"""Evidence for every pair of two sets of features, given their current coupling."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from featmatch.model.arrays import Array, Floats, Indices
from featmatch.solvers.partial_matching import Pairs

# Compare the features of two studies by how the coupled features predict them.
#
# Regress each feature on its study's coupled features, with a ridge. If two features are one
# compound, their coefficients differ only by noise. The inner product of the two sets of
# coefficients is the Gromov-Wasserstein gradient `Za (Za' P Zb) Zb'` with whitened profiles Z and
# the coupling P, so no features x features correlation matrix is needed.


def embed(za: Array, zb: Array, coupling: Array | csr_array, ridge: float) -> tuple[Array, Array]:
    """Place both studies' features in one space, as `Wa U R` and `Wb V R`.

    The rows of `za` and `zb` have correlations as inner products, and are shorter than 1 where
    components were dropped. W are those rows whitened over the coupled features, and
    `U R V' = Wa' P Wb` is a singular value decomposition. R thus holds the canonical correlations,
    and a direction counts as far as the studies agree on it. Each feature's place is divided by
    its noise. Everything is in single precision.
    """
    white_a, noise_a = _whiten(za, coupling.sum(axis=1), ridge)
    white_b, noise_b = _whiten(zb, coupling.sum(axis=0), ridge)
    cross = white_a.T @ (coupling @ white_b)
    squares, axes = np.linalg.eigh(cross @ cross.T)
    correlations = np.sqrt(squares.clip(0))
    return white_a @ (axes * correlations) / noise_a, white_b @ (cross.T @ axes) / noise_b


def closeness(x: Array, y: Array) -> Array:
    """`-log |x_i - y_j|^2` for every row i of x and j of y."""
    squares_x, squares_y = np.vecdot(x, x), np.vecdot(y, y)
    # With the squares as two more coordinates, one product gives the distances.
    distances = (
        np.column_stack([x, squares_x, np.ones_like(squares_x)])
        @ np.column_stack([-2 * y, np.ones_like(squares_y), squares_y]).T
    )
    if distances.size:
        # Smaller distances are rounding error.
        np.maximum(distances, 1e-5 * squares_x.mean() + 1e-30, out=distances)
    return np.negative(np.log(distances, out=distances), out=distances)


def cross_fitted_closeness(
    za: Array,
    zb: Array,
    pairs: Pairs,
    weights: Floats,
    rng: np.random.Generator,
    *,
    ridge: float,
    folds: int,
) -> Array:
    """Closeness with each feature's own pairs left out of the fit, so that none votes for itself.

    The entry ij is the mean of two: from the fit without the fold of i, and without that of j.
    """
    fold_a = rng.permutation(len(za)) % folds
    # A feature of b shares the fold of its likeliest partner.
    by_weight = np.argsort(-weights, kind="stable")
    columns, heaviest = np.unique(pairs.columns[by_weight], return_index=True)
    fold_b = np.arange(len(zb)) % folds
    fold_b[columns] = fold_a[pairs.rows[by_weight[heaviest]]]
    both = np.zeros(pairs.shape, dtype=np.float32)
    by_column = np.empty(pairs.shape[::-1], dtype=np.float32)
    for fold in range(folds):
        held_a, held_b = fold_a == fold, fold_b == fold
        kept = ~(held_a[pairs.rows] | held_b[pairs.columns])
        cells = pairs.rows[kept], pairs.columns[kept]
        coupling = csr_array((weights[kept].astype(np.float32), cells), pairs.shape)
        x, y = embed(za, zb, coupling, ridge)
        both[held_a] = closeness(x[held_a], y)
        by_column[held_b] = closeness(y[held_b], x)
    both += by_column.T
    both /= 2
    return both


def _whiten(z: Array, mass: Array, ridge: float) -> tuple[Array, Array]:
    """The rows `inv(L) z_i` for `L L' = Z' diag(mass) Z + ridge I`, and each row's noise.

    The noise is the row's length, with the components that were dropped counted in.
    """
    weighted = z * np.sqrt(mass)[:, None]
    gram = weighted.T @ weighted + np.float32(ridge) * np.eye(z.shape[1], dtype=np.float32)
    white = z @ lapack.strtri(np.linalg.cholesky(gram), lower=True)[0].T
    dropped = np.maximum(1 - np.vecdot(z, z), 0)
    return white, np.sqrt(np.vecdot(white, white) + dropped / ridge + 1e-6)[:, None]


# Judge the entries of a matrix of scores against the other entries of their row and column.

# A column's best entries are sought among the maxima of this many groups of rows. That reads the
# matrix once, and two of the best seldom fall in one group.
GROUPS = 256


def leading_pairs(scores: Array, count: int) -> Pairs:
    """The pairs that are among the best `count` of their row or of their column.

    Ties for the last place are left out, so that a flat row lists nothing instead of everything.
    """
    count = min(count + 1, *scores.shape)
    row_bar, column_bar = (_leaders(view, count)[:, 0] for view in (scores.T, scores))
    leading = scores > row_bar[:, None]
    leading |= scores > column_bar
    height, width = scores.shape
    rows, columns = np.divmod(np.flatnonzero(leading), width)
    return Pairs(rows, columns, (height, width))


def subtract_rivals(scores: Array, count: int) -> float:
    """Replace each score s_ij, in place, by its lead `s_ij - (r_i + c_j) / 2`.

    r and c are the means of the best `count` scores of the row and of the column, without the very
    best. A feature in a tight cluster is close to many others, and its closeness then says less.
    Returns how much those scores fall as their rank grows e-fold, which is a natural unit for them.
    """
    count = min(count, *scores.shape)
    of_rows, of_columns = (_leaders(view, count)[:, :-1] for view in (scores.T, scores))
    scores -= of_rows.mean(axis=1, keepdims=True) / 2
    scores -= of_columns.mean(axis=1) / 2
    typical = np.vstack([of_rows, of_columns]).mean(axis=0)
    return max(float(-np.polyfit(np.log(np.arange(count, 1, -1)), typical, 1)[0]), 1e-3)


def _leaders(scores: Array, count: int) -> Array:
    """A row for each column: its largest scores in rising order, at most one from each group."""
    maxima = scores[:GROUPS].copy(order="K")
    for start in range(GROUPS, len(scores), GROUPS):
        block = scores[start : start + GROUPS]
        np.maximum(maxima[: len(block)], block, out=maxima[: len(block)])
    return np.sort(maxima.T.copy(), axis=1)[:, -count:]


# Evidence from a quantity that carries over between two sets, up to its origin and unit.
#
# Each set's values are standardised among its matched items. Partners then lie about the diagonal,
# and only the width of their scatter is left to learn.

# The standard scores z are binned evenly in arcsinh(z), up to 4.5 standard deviations.
BINS = 96
REACH = 2.2
# The widths that are tried, in standard deviations.
WIDTHS = (0.02, 0.035, 0.06, 0.1, 0.16, 0.25, 0.4, 0.6, 0.9, 1.4)
# Few enough to stay in the processor's cache.
ROWS_PER_BLOCK = 32


@dataclass(frozen=True)
class ScoreTable:
    """Scores that depend only on the items' bins: `table[bins_x[i], bins_y[j]]` for the pair ij."""

    bins_x: Indices
    bins_y: Indices
    table: Array

    def at(self, pairs: Pairs) -> Floats:
        return self.table[self.bins_x[pairs.rows], self.bins_y[pairs.columns]].astype(float)

    def add_to(self, scores: Array) -> None:
        by_bin = self.table.take(self.bins_y, axis=1)
        for start in range(0, len(scores), ROWS_PER_BLOCK):
            block = slice(start, start + ROWS_PER_BLOCK)
            scores[block] += by_bin[self.bins_x[block]]


def assumed_agreement(x: Floats, y: Floats, width: float) -> ScoreTable:
    """Log likelihood ratios for partners that differ by about `width` standard deviations."""
    bins_x, bins_y = _bins(x, np.ones(len(x))), _bins(y, np.ones(len(y)))
    return ScoreTable(bins_x, bins_y, np.log(_ratios(bins_x, bins_y, (width,))[0]))


def fitted_agreement(
    x: Floats, y: Floats, matched: tuple[Array, Array], pairs: Pairs, shares: Floats
) -> tuple[ScoreTable, float]:
    """Log likelihood ratios at the best width, and the log likelihood that they gain.

    With L the ratios, the gain is `sum_i m_i log(1 + sum_j s_ij (L_ij - 1))`. m is `matched`, each
    item's chance of having a partner, and s is `shares`, the chance that it is j. These must not
    have been informed by x and y, or any width would confirm itself.
    """
    bins_x, bins_y = _bins(x, matched[0]), _bins(y, matched[1])
    tables = _ratios(bins_x, bins_y, WIDTHS)
    ratios = tables[:, bins_x[pairs.rows], bins_y[pairs.columns]]
    gains = [matched[0] @ np.log1p(pairs.row_sums(shares * (ratio - 1))) for ratio in ratios]
    return ScoreTable(bins_x, bins_y, np.log(tables[np.argmax(gains)])), float(max(gains))


def weighted_ranks(values: Floats, weights: Array) -> Floats:
    """The weight that lies below each value, and half of that tied with it. NaN stays NaN.

    >>> weighted_ranks(np.array([7, 1, np.nan, 7]), np.array([1.0, 2, 5, 1]))
    array([ 3.,  1., nan,  3.])
    """
    known = np.isfinite(values)
    tie = np.unique(values[known], return_inverse=True)[1]
    tied = np.bincount(tie, weights[known])
    ranks = np.full(len(values), np.nan)
    ranks[known] = (np.cumsum(tied) - tied / 2)[tie]
    return ranks


def _bins(values: Floats, weights: Array) -> Indices:
    """Bins of the weighted standard scores, and one more for NaN."""
    known = np.isfinite(values)
    shares = weights[known] + 1e-9
    shares /= shares.sum()
    centred = values[known] - shares @ values[known]
    scores = centred / (np.sqrt(shares @ centred**2) + 1e-9)
    bins = np.full(len(values), BINS)
    bins[known] = (BINS / 2 * (1 + np.arcsinh(scores) / REACH)).clip(0, BINS - 1)
    return bins


def _ratios(bins_x: Indices, bins_y: Indices, widths: tuple[float, ...]) -> Array:
    """For each width, its kernel scaled to average 1 over the items of either set.

    A value that most items share then says little, and the bin of NaN says nothing.
    """
    kernel = _kernels(widths)
    counts_x, counts_y = (
        np.bincount(bins, minlength=BINS)[:BINS].astype(np.float32) for bins in (bins_x, bins_y)
    )
    ratios = np.ones((len(widths), BINS + 1, BINS + 1), dtype=np.float32)
    if not (counts_x.any() and counts_y.any()):
        return ratios
    columns = np.ones((len(widths), 1, BINS), dtype=np.float32)
    for _ in range(4):
        rows = counts_y.sum() / (kernel @ (columns * counts_y).mT)
        columns = counts_x.sum() / ((rows.mT * counts_x) @ kernel)
    ratios[:, :BINS, :BINS] = kernel * rows * columns
    return ratios


@cache
def _kernels(widths: tuple[float, ...]) -> Array:
    """Student's `(1 + d^2 / 3)^-2`, for bins that lie d widths apart, with a floor for outliers."""
    centres = np.sinh(REACH * ((np.arange(BINS) + 0.5) / (BINS / 2) - 1))
    gaps = (centres[:, None] - centres) / np.array(widths)[:, None, None]
    return (1 / (1 + gaps**2 / 3) ** 2 + 1e-4).astype(np.float32)
