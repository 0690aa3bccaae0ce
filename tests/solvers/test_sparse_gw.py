import numpy as np
import ot
import pytest
from scipy.stats import zscore

from featmatch.solvers.partial_matching import Pairs
from featmatch.solvers.sparse_gw import (
    CrossFit,
    Moments,
    compress,
    gw_gradient,
    profile_agreement,
)


def standardised(rng, n_features, n_samples):
    return zscore(rng.normal(size=(n_features, n_samples)), axis=1).astype(np.float32)


@pytest.fixture(params=range(3))
def problem(request):
    rng = np.random.default_rng(request.param)
    a, b = standardised(rng, 14, 9), standardised(rng, 11, 20)
    pairs = Pairs(*np.indices((14, 11)).reshape(2, -1), (14, 11))
    return compress(a), compress(b), np.corrcoef(a), np.corrcoef(b), pairs, rng.random((14, 11))


@pytest.mark.parametrize("shape", [(30, 10), (10, 30), (10, 300)])
def test_compression_keeps_the_correlations(shape):
    values = standardised(np.random.default_rng(0), *shape)
    profiles = compress(values)
    np.testing.assert_allclose(profiles @ profiles.T, np.corrcoef(values), atol=1e-5)


def test_compression_past_the_rank_is_the_best_approximation():
    values = standardised(np.random.default_rng(0), 40, 30)
    variances, axes = np.linalg.eigh(np.corrcoef(values))
    best = axes[:, -5:] * variances[-5:] @ axes[:, -5:].T
    profiles = compress(values, rank=5)
    np.testing.assert_allclose(profiles @ profiles.T, best, atol=1e-4)


def test_the_term_agrees_with_pot(problem):
    za, zb, ra, rb, pairs, plan = problem
    constant, *factors = ot.gromov.init_matrix(ra, rb, plan.sum(axis=1), plan.sum(axis=0))
    ours = gw_gradient(za, zb, Moments.of(za, zb, pairs, plan.ravel()).cross, pairs)
    # POT's square loss is -2 times the inner product, plus terms in the marginals alone.
    np.testing.assert_allclose(
        constant - 2 * ours.reshape(plan.shape),
        ot.gromov.tensor_product(constant, *factors, plan),
        rtol=1e-4,
    )


def test_the_cosine_is_that_of_the_dense_profiles(problem):
    za, zb, ra, rb, pairs, plan = problem
    norms = np.sqrt(np.outer(ra**2 @ plan.sum(axis=1), rb**2 @ plan.sum(axis=0)))
    cosines = profile_agreement(za, zb, Moments.of(za, zb, pairs, plan.ravel()), pairs)[0, 0]
    np.testing.assert_allclose(cosines, (ra @ plan @ rb / norms).ravel(), atol=1e-4)


def test_a_fold_does_not_vote_for_itself(problem):
    za, zb, _, _, pairs, plan = problem
    folds, coupling = pairs.rows % 3, plan.ravel()
    others = Moments.of(za, zb, pairs, coupling * (folds != 0))
    np.testing.assert_allclose(
        CrossFit(za, zb, pairs, folds).agreement(coupling)[:, :, folds == 0],
        profile_agreement(za, zb, others, pairs[folds == 0]),
        atol=1e-3,
    )
