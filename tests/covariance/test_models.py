from math import log, sqrt

import numpy as np
import pytest
from scipy.linalg import sqrtm

from featmatch import InputError
from featmatch.covariance import (
    frobenius_loss,
    minimax_rate,
    normalised_frobenius_loss,
    normalised_rate,
    planted_problem,
    robinson_covariance,
    trace_bounded_rate,
    wishart_covariance,
)


def test_losses_follow_their_definitions():
    covariance, rng = wishart_covariance(6), np.random.default_rng(1)
    p, q = rng.permutation(6), rng.permutation(6)
    difference = covariance[p][:, p] - covariance[q][:, q]
    whitener = np.linalg.inv(sqrtm(covariance[q][:, q]))
    assert frobenius_loss(covariance, p, q) == pytest.approx(np.sqrt(np.sum(difference**2)))
    assert normalised_frobenius_loss(covariance, p, q) == pytest.approx(
        np.linalg.norm(whitener @ difference @ whitener)
    )


def test_reversing_a_robinson_matrix_costs_nothing():
    covariance, order = robinson_covariance(9), np.arange(9)
    assert covariance[2, 5] == pytest.approx(4**-0.1)
    assert frobenius_loss(covariance, order[::-1], order) == 0
    assert frobenius_loss(covariance, np.roll(order, 1), order) > 0


def test_wishart_covariances_have_the_stated_scale():
    assert np.linalg.norm(wishart_covariance(20), 2) == pytest.approx(1)
    assert wishart_covariance(200, unit_norm=False).diagonal().mean() == pytest.approx(
        200, rel=0.03
    )


@pytest.mark.parametrize("samples", [2, 50])
def test_sample_covariances_have_wisharts_moments(samples):
    covariance, rng = robinson_covariance(4, gamma=1), np.random.default_rng(0)
    draws = np.array([planted_problem(covariance, samples, 1, seed=rng).cov_x for _ in range(3000)])
    np.testing.assert_allclose(draws.mean(axis=0), covariance, atol=0.1 / sqrt(samples))
    np.testing.assert_allclose(draws.var(axis=0), (1 + covariance**2) / samples, rtol=0.2)
    assert np.linalg.matrix_rank(draws[0]) == min(samples, 4)


def test_the_planted_permutation_turns_x_into_y():
    problem = planted_problem(wishart_covariance(8), 10**9, 10**9)
    p = problem.permutation
    np.testing.assert_allclose(problem.cov_x[p][:, p], problem.cov_y, atol=1e-3)


def test_rates_follow_the_theorems():
    expected = 50 * log(50) / 300 + sqrt(50**3 * log(50) / (300 * 900))
    assert minimax_rate(50, 900, 300).value == pytest.approx(expected)
    assert normalised_rate(50, 300, 900).value == pytest.approx(expected)
    assert trace_bounded_rate(50, 900, 300, trace=6).value == pytest.approx(36 / 300)


def test_rates_say_which_condition_fails():
    assert minimax_rate(50, 40, 40).conditions == {
        "min(m, n) >= log d": True,
        "max(m, n) >= d": False,
    }
    assert minimax_rate(50, 100, 100).applies
    assert not normalised_rate(50, 100, 100).applies
    assert normalised_rate(50, 200, 200).applies


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: frobenius_loss(np.eye(2), [0, 0], [0, 1]), "estimate must hold"),
        (lambda: normalised_frobenius_loss(np.ones((2, 2)), [0, 1], [0, 1]), "positive definite"),
        (lambda: robinson_covariance(5, gamma=0), "gamma"),
        (lambda: wishart_covariance(0), "d must be"),
        (lambda: planted_problem([[1, 2], [2, 1]], 5, 5), "negative eigenvalue"),
        (lambda: minimax_rate(1, 5, 5), "d must be at least 2"),
        (lambda: trace_bounded_rate(5, 5, 5, trace=-1), "trace"),
    ],
)
def test_faulty_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
