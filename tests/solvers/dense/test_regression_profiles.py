import numpy as np
import pytest

from featmatch.solvers.dense_evidence import closeness, cross_fitted_closeness, embed
from featmatch.solvers.partial_matching import Pairs


def profiles(rng, features, samples):
    rows = rng.normal(size=(features, samples))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def test_closeness_is_minus_the_log_squared_distance():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(7, 5)), rng.normal(size=(9, 5))
    np.testing.assert_allclose(closeness(x, y), -np.log(((x[:, None] - y) ** 2).sum(axis=2)))


def test_the_embedding_is_that_of_a_direct_singular_value_decomposition():
    rng = np.random.default_rng(0)
    za, zb = profiles(rng, 30, 6), profiles(rng, 40, 9)
    coupling = rng.dirichlet(np.full(40, 0.05), 30).astype(np.float32)
    whitened = []
    for z, mass in ((za, coupling.sum(axis=1)), (zb, coupling.sum(axis=0))):
        variances, axes = np.linalg.eigh(z.T @ np.diag(mass) @ z + 1.5 * np.eye(z.shape[1]))
        whitened.append(z @ axes / np.sqrt(variances))
    u, r, vt = np.linalg.svd(whitened[0].T @ coupling @ whitened[1], full_matrices=False)
    x, y = (w / np.linalg.norm(w, axis=1, keepdims=True) for w in whitened)
    expected = closeness(x @ u * r, y @ vt.T * r)
    np.testing.assert_allclose(closeness(*embed(za, zb, coupling, 1.5)), expected, atol=1e-3)


def test_no_pair_votes_for_itself_when_cross_fitted():
    rng = np.random.default_rng(0)
    za, zb, own = profiles(rng, 90, 60), profiles(rng, 90, 60), np.arange(90)
    fitted_on_all = closeness(*embed(za, zb, np.eye(90, dtype=np.float32), 1.3))
    assert (fitted_on_all.argmax(axis=1) == own).mean() > 0.9
    pairs = Pairs(own, own, (90, 90))
    scores = cross_fitted_closeness(za, zb, pairs, np.ones(90), rng, ridge=1.3, folds=3)
    assert (scores.argmax(axis=1) == own).mean() == pytest.approx(0, abs=0.15)
