import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from featmatch import FeatmatchWarning, InputError, fit_matrix_logistic


def planted(n, m1, m2, rank, norm=3.0, seed=0):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(m, rank))).Q for m in (m1, m2))
    coef = left @ right.T * norm / rank**0.5
    X = rng.normal(size=(n, m1, m2))
    return X, rng.random(n) < expit(np.tensordot(X, coef)), coef


@pytest.mark.parametrize("shape", [(6, 3), (3, 6), (5, 1)])
@pytest.mark.parametrize("penalty", [0, 0.05])
def test_full_rank_is_ordinary_logistic_regression(shape, penalty):
    X, y, _ = planted(400, *shape, rank=1)
    X += 7
    fit = fit_matrix_logistic(X, y, rank=min(shape), penalty=penalty)
    flat = X.reshape(400, -1)
    C = 1 / (400 * penalty) if penalty else 1e12
    ordinary = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10).fit(flat, y)
    np.testing.assert_allclose(fit.coef.ravel(), ordinary.coef_[0], atol=1e-5)
    assert fit.intercept == pytest.approx(ordinary.intercept_[0], abs=1e-3)
    np.testing.assert_allclose(fit.probabilities, ordinary.predict_proba(flat)[:, 1], atol=1e-5)


def test_low_rank_reaches_the_minimum_that_scipy_finds():
    X, y, _ = planted(150, 6, 4, rank=2)

    def objective(coef, intercept):
        log_odds = np.tensordot(X, coef) + intercept
        return np.mean(np.logaddexp(0, log_odds) - y * log_odds) + 0.01 * np.sum(coef**2)

    found = minimize(
        lambda p: objective(p[:12].reshape(6, 2) @ p[12:20].reshape(2, 4), p[20]),
        np.random.default_rng(1).normal(size=21),
    )
    fit = fit_matrix_logistic(X, y, rank=2, penalty=0.02)
    assert objective(fit.coef, fit.intercept) == pytest.approx(found.fun, abs=1e-7)


def test_error_is_under_a_quarter_of_cross_validated_ridge():
    X, y, coef = planted(2000, 40, 20, rank=2)
    search = GridSearchCV(
        LogisticRegression(), {"C": np.logspace(-3, -1, 5)}, scoring="neg_log_loss"
    )
    ridge = search.fit(X.reshape(2000, -1), y).best_estimator_.coef_.reshape(40, 20)
    fit = fit_matrix_logistic(X, y)
    assert fit.rank == 2
    assert np.sum((fit.coef - coef) ** 2) <= np.sum((ridge - coef) ** 2) / 4


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_cross_validation_finds_the_rank(rank):
    X, y, _ = planted(1200, 6, 10, rank=rank, seed=rank)
    assert fit_matrix_logistic(X, y).rank == rank
    assert fit_matrix_logistic(X, y, penalty=0.001).rank == rank


def test_the_factors_are_the_singular_value_decomposition():
    X, y, _ = planted(300, 5, 8, rank=2)
    fit = fit_matrix_logistic(X, y, rank=2)
    np.testing.assert_allclose(fit.row_factors.T @ fit.row_factors, np.eye(2), atol=1e-12)
    np.testing.assert_allclose(fit.column_factors.T @ fit.column_factors, np.eye(2), atol=1e-12)
    np.testing.assert_allclose(
        np.linalg.svdvals(fit.coef), [*fit.singular_values, 0, 0, 0], atol=1e-12
    )
    np.testing.assert_allclose(fit.predict_proba(X), fit.probabilities)


def test_covariates_escape_the_penalty():
    rng = np.random.default_rng(0)
    age, site = rng.normal(50, 10, 500), rng.integers(0, 2, 500)
    y = rng.random(500) < expit(0.1 * (age - 50) + site)
    X = rng.normal(size=(500, 6, 3))
    redundant = pd.DataFrame({"age": age, "one": site == 1, "other": site == 0, "constant": 3})
    fit = fit_matrix_logistic(X, y, rank=1, penalty=1e6, covariates=redundant)
    needed = np.column_stack([age, site])
    alone = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10).fit(needed, y)
    assert fit.covariate_coef[0] == pytest.approx(alone.coef_[0, 0], abs=1e-4)
    np.testing.assert_allclose(
        fit.predict_proba(X, covariates=redundant), alone.predict_proba(needed)[:, 1], atol=1e-4
    )
    with pytest.raises(InputError, match="4 covariates"):
        fit.predict_proba(X)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_the_unit_and_origin_of_the_entries_do_not_matter(unit):
    X, y, _ = planted(300, 8, 4, rank=1)
    fit, moved = fit_matrix_logistic(X, y), fit_matrix_logistic((X + 100) * unit, y)
    np.testing.assert_allclose(moved.probabilities, fit.probabilities, atol=1e-4)


def test_a_covariate_that_separates_the_classes_leaves_a_finite_fit():
    X, y, _ = planted(30, 25, 3, rank=1)
    fit = fit_matrix_logistic(X, y, covariates=y)
    np.testing.assert_allclose(fit.probabilities, y, atol=1e-3)


def test_constant_matrices_predict_the_base_rate():
    fit = fit_matrix_logistic(np.ones((40, 3, 2)), np.arange(40) < 10)
    np.testing.assert_allclose(fit.probabilities, 0.25, atol=1e-6)


def test_separable_classes_without_a_penalty_are_flagged():
    X, y, _ = planted(20, 10, 4, rank=1)
    with pytest.warns(FeatmatchWarning, match="separated"):
        assert not fit_matrix_logistic(X, y, rank=2, penalty=0).converged


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones((20, 6))}, "one matrix per subject"),
        ({"X": np.full((20, 3, 2), np.nan)}, r"X\[0, 0, 0\] is missing"),
        ({"y": np.ones(20)}, "only one class"),
        ({"y": np.arange(20)}, "only 0 and 1"),
        ({"y": np.arange(19) % 2}, "each of the 20"),
        ({"y": np.arange(20) < 2}, "at least 3 subjects in each class"),
        ({"rank": 3}, "from 1 to 2"),
        ({"penalty": -1}, "penalty must be from 0"),
        ({"covariates": ["a", "b"] * 10}, "get_dummies"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"X": np.zeros((20, 3, 2)), "y": np.arange(20) % 2} | change
    with pytest.raises(InputError, match=message):
        fit_matrix_logistic(**arguments)
