"""Exact marginals of a random partial matching, component by component."""

import numpy as np

from featmatch.solvers.pairs import Floats, Indices, Pairs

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
