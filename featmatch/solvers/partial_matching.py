"""A list of allowed pairs, and the marginal probabilities of a random partial matching on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featmatch.model.arrays import Floats, Indices

CELLS_PER_GATHER = 100_000


def pair_keys(rows: Indices, columns: Indices) -> NDArray[np.int64]:
    """One number for each pair."""
    return rows.astype(np.int64) << 32 | columns


def is_among(keys: NDArray[np.int64], listed: NDArray[np.int64]) -> NDArray[np.bool_]:
    """As `np.isin`, which is many times slower on keys so far apart."""
    ordered = np.append(np.sort(listed), -1)
    return ordered[np.searchsorted(ordered[:-1], keys)] == keys


def rank_among_equals(keys: Indices) -> Indices:
    """How many earlier entries have the same key.

    >>> rank_among_equals(np.array([7, 3, 7, 7, 3])).tolist()
    [0, 0, 1, 2, 1]
    """
    order = np.argsort(keys, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    return rank


@dataclass(frozen=True)
class Pairs:
    rows: Indices
    columns: Indices
    shape: tuple[int, int]

    @classmethod
    def of_ranges(cls, starts: Indices, counts: Indices, n_columns: int) -> "Pairs":
        """Pair row k with `counts[k]` consecutive columns from `starts[k]`."""
        rows = np.repeat(np.arange(len(starts)), counts)
        columns = np.arange(len(rows)) + np.repeat(starts - np.cumsum(counts) + counts, counts)
        return cls(rows, columns, (len(starts), n_columns))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: NDArray | slice) -> "Pairs":
        return Pairs(self.rows[chosen], self.columns[chosen], self.shape)

    def followed_by(self, other: "Pairs") -> "Pairs":
        return Pairs(
            np.append(self.rows, other.rows), np.append(self.columns, other.columns), self.shape
        )

    def row_sums(self, values: NDArray) -> Floats:
        return np.bincount(self.rows, values, self.shape[0]).astype(float, copy=False)

    def column_sums(self, values: NDArray) -> Floats:
        return np.bincount(self.columns, values, self.shape[1]).astype(float, copy=False)

    def end_sums(self, values: NDArray) -> Floats:
        """For each pair, the sum over its row plus that over its column. It is in both itself."""
        return self.row_sums(values)[self.rows] + self.column_sums(values)[self.columns]

    def row_maxima(self, values: NDArray) -> Floats:
        """The largest value in each row, and at least 0."""
        maxima = np.zeros(self.shape[0])
        np.maximum.at(maxima, self.rows, values.astype(float, copy=False))
        return maxima

    def transposed(self) -> "Pairs":
        return Pairs(self.columns, self.rows, self.shape[::-1])

    def among(self, listed: Indices) -> NDArray[np.bool_]:
        """Mark the pairs that occur in a (pairs, 2) array."""
        return is_among(pair_keys(self.rows, self.columns), pair_keys(*listed.T))

    def components(self) -> Indices:
        """Label each pair with its connected component."""
        size = sum(self.shape)
        ends = (self.rows, self.columns + self.shape[0])
        graph = coo_array((np.ones(len(self), dtype=bool), ends), shape=(size, size))
        return connected_components(graph, directed=False)[1][self.rows].astype(np.intp)

    def dot(self, left: NDArray, right: NDArray) -> NDArray:
        """The listed entries of `left @ right.T`, gathered in pieces that fit the cache."""
        products = np.empty(len(self), dtype=left.dtype)
        step = CELLS_PER_GATHER // max(1, left.shape[1]) + 1
        for start in range(0, len(self), step):
            part = slice(start, start + step)
            np.vecdot(left[self.rows[part]], right[self.columns[part]], out=products[part])
        return products


# Exact marginals of a random partial matching, component by component.
#
# Each set of pairs that uses no row or column twice has a probability proportional to
# exp(sum of its scores). The marginals form a coupling whose rows and columns sum to at most 1.

# The work doubles with each member of a component's smaller side.
LARGEST_SMALL_SIDE = 8
LARGEST_LONG_SIDE = 64
STATES_PER_BATCH = 1_000_000


def exact_marginals(pairs: Pairs, weights: Floats) -> Floats:
    """Each pair's probability, for matchings weighted by products; NaN in large components."""
    marginals = np.full(len(pairs), np.nan)
    if len(pairs) == 0:
        return marginals
    component = np.unique(pairs.components(), return_inverse=True)[1]
    row, n_rows = _number_within(component, pairs.rows)
    column, n_columns = _number_within(component, pairs.columns)
    is_wide = (n_columns > n_rows)[component]
    long, short = np.where(is_wide, column, row), np.where(is_wide, row, column)
    n_short = np.minimum(n_rows, n_columns)
    # Padding to powers of two lets components of similar shape share one array.
    n_long = 2 ** np.ceil(np.log2(np.maximum(n_rows, n_columns))).astype(int)

    is_small = (n_short <= LARGEST_SMALL_SIDE) & (n_long <= LARGEST_LONG_SIDE)
    for height, width in set(zip(n_long[is_small], n_short[is_small], strict=True)):
        members = np.flatnonzero(((n_long == height) & (n_short == width))[component])
        block = np.unique(component[members], return_inverse=True)[1]
        dense = np.zeros((block.max() + 1, height, width))
        cells = (block, long[members], short[members])
        dense[cells] = weights[members]
        batches = np.array_split(dense, (len(dense) * height << width) // STATES_PER_BATCH + 1)
        marginals[members] = np.concatenate([_sum_over_matchings(b) for b in batches])[cells]
    return marginals


def _number_within(component: Indices, nodes: Indices) -> tuple[Indices, Indices]:
    """Number each component's nodes from 0, and count them."""
    span = nodes.max() + 1
    keys, position = np.unique(component * span + nodes, return_inverse=True)
    counts = np.bincount(keys // span)
    return position - (np.cumsum(counts) - counts)[component], counts


def _sum_over_matchings(weights: Floats) -> Floats:
    """Forward and backward sums over the rows, with the set of taken columns as the state."""
    count, height, width = weights.shape
    states = np.arange(1 << width)
    free = [states[(states >> column) & 1 == 0] for column in range(width)]

    before = np.zeros((height, len(states), count))
    before[0, 0] = 1
    for row in range(height - 1):
        before[row + 1] = before[row]
        for column, source in enumerate(free):
            before[row + 1, source | 1 << column] += before[row, source] * weights[:, row, column]

    marginals = np.empty_like(weights)
    after = np.ones((len(states), count))
    for row in reversed(range(height)):
        including_row = after.copy()
        for column, source in enumerate(free):
            taking = after[source | 1 << column] * weights[:, row, column]
            marginals[:, row, column] = (before[row, source] * taking).sum(axis=0)
            including_row[source] += taking
        after = including_row
    return marginals / after[0, :, None, None]


# Marginal probabilities of a random partial matching.

# Beyond this, "a sum less its own term" would lose the other terms to rounding.
LARGEST_SCORE = 28.0
# Pairs below a threshold stay approximate, so that what is left falls into small components.
PRUNING_THRESHOLDS = (0.002, 0.02, 0.1)


def propagate_beliefs(
    pairs: Pairs, scores: Floats, messages: Floats | None = None, sweeps: int = 100
) -> tuple[Floats, Floats]:
    """Approximate marginals, exact on trees, and the messages from which to continue."""
    weights = _weights(scores)
    column_free = np.ones(len(pairs)) if messages is None else messages
    for _ in range(sweeps):
        claims = weights * column_free
        offers = weights / (pairs.row_sums(claims)[pairs.rows] - claims + 1)
        column_free = 1 / (pairs.column_sums(offers)[pairs.columns] - offers + 1)
    claims = weights * column_free
    return claims / (1 + pairs.row_sums(claims)[pairs.rows]), column_free


def matching_marginals(pairs: Pairs, scores: Floats) -> Floats:
    """Marginals that are exact wherever the contested pairs form a small component.

    Belief propagation alone turns a near tie of two rows and two columns into a certainty.

    >>> square = Pairs(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), (2, 2))
    >>> matching_marginals(square, np.array([12.2, 12, 12, 12.2])).round(2)
    array([0.6, 0.4, 0.4, 0.6])
    """
    weights = _weights(scores)
    marginals, column_free = propagate_beliefs(pairs, scores, sweeps=60)
    claims = weights * column_free
    offers = weights / (pairs.row_sums(claims)[pairs.rows] - claims + 1)
    plausibility = np.maximum(_mean_field(pairs, weights), marginals)

    unsolved = np.ones(len(pairs), dtype=bool)
    for threshold in PRUNING_THRESHOLDS:
        kept = unsolved & (plausibility > threshold)
        # The other pairs act through their messages, as further ways to leave a row or column.
        row_slack = 1 + pairs.row_sums(claims * ~kept)
        column_slack = 1 + pairs.column_sums(offers * ~kept)
        core = pairs[kept]
        exact = exact_marginals(
            core, weights[kept] / (row_slack[core.rows] * column_slack[core.columns])
        )
        solved = np.flatnonzero(kept)[~np.isnan(exact)]
        marginals[solved] = exact[~np.isnan(exact)]
        unsolved = kept
        unsolved[solved] = False
        if not unsolved.any():
            break
    excess = np.maximum(
        pairs.row_sums(marginals)[pairs.rows], pairs.column_sums(marginals)[pairs.columns]
    )
    return marginals / np.maximum(excess, 1)


def _weights(scores: Floats) -> Floats:
    return np.exp(np.minimum(scores, LARGEST_SCORE))


def _mean_field(pairs: Pairs, weights: Floats, sweeps: int = 30) -> Floats:
    """Sinkhorn scaling with slack, which errs on the side of doubt."""
    column_scale = 1 / np.sqrt(1 + pairs.column_sums(weights))
    for _ in range(sweeps):
        row_scale = 1 / (1 + pairs.row_sums(weights * column_scale[pairs.columns]))
        column_scale = 1 / (1 + pairs.column_sums(weights * row_scale[pairs.rows]))
    return weights * row_scale[pairs.rows] * column_scale[pairs.columns]
