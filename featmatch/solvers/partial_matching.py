"""Marginal probabilities of a random partial matching.

Each set of pairs that uses no row or column twice has a probability proportional to
exp(sum of its scores). The marginals form a coupling whose rows and columns sum to at most 1.
"""

import numpy as np

from featmatch.solvers.exact_matching import exact_marginals
from featmatch.solvers.pairs import Floats, Pairs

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
