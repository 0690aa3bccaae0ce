from itertools import product

import numpy as np
import pytest

from featmatch.solvers.partial_matching import (
    Pairs,
    exact_marginals,
    matching_marginals,
    propagate_beliefs,
)


def enumerated(pairs, scores):
    """Every row takes one of its pairs or none; keep the choices that use no column twice."""
    options = [[None, *np.flatnonzero(pairs.rows == row)] for row in range(pairs.shape[0])]
    total, marginals = 0.0, np.zeros(len(pairs))
    for choice in product(*options):
        chosen = [k for k in choice if k is not None]
        if len(set(pairs.columns[chosen])) == len(chosen):
            weight = np.exp(scores[chosen].sum())
            total += weight
            marginals[chosen] += weight
    return marginals / total


def random_problem(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 6, 2))
    pairs = Pairs(*np.nonzero(rng.random(shape) < 0.75), shape)
    return pairs, rng.normal(rng.uniform(-2, 12), rng.uniform(0.1, 4), len(pairs))


@pytest.mark.parametrize("seed", range(60))
def test_marginals_agree_with_enumeration(seed):
    pairs, scores = random_problem(seed)
    expected = enumerated(pairs, scores)
    np.testing.assert_allclose(exact_marginals(pairs, np.exp(scores)), expected, atol=1e-9)
    np.testing.assert_allclose(matching_marginals(pairs, scores), expected, atol=0.01)


def test_belief_propagation_is_exact_on_a_tree():
    path = Pairs(np.array([0, 1, 1, 2, 2]), np.array([0, 0, 1, 1, 2]), (3, 3))
    scores = np.array([1.0, 2.0, -1.0, 3.0, 0.5])
    np.testing.assert_allclose(propagate_beliefs(path, scores)[0], enumerated(path, scores))


def test_a_near_tie_inside_a_large_component_stays_a_near_tie():
    size = 40
    scores = np.where(np.eye(size), 12.0, -6.0)
    scores[0, 1] = scores[1, 0] = 11.8
    pairs = Pairs(*np.indices((size, size)).reshape(2, -1), (size, size))
    marginals = matching_marginals(pairs, scores.ravel()).reshape(size, size)
    assert marginals[0, 0] == pytest.approx(1 / (1 + np.exp(-0.4)), abs=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_large_problems_with_extreme_scores_stay_couplings(seed):
    rng = np.random.default_rng(seed)
    pairs = Pairs(*np.nonzero(rng.random((60, 50)) < 0.2), (60, 50))
    marginals = matching_marginals(pairs, rng.normal(0, 40, len(pairs)))
    assert marginals.min() >= 0
    assert max(pairs.row_sums(marginals).max(), pairs.column_sums(marginals).max()) < 1 + 1e-9
