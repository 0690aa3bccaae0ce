import itertools

import numpy as np
import pytest
from ot.gromov import entropic_gromov_wasserstein

from featmatch import InputError, align_covariances
from featmatch.covariance import (
    frobenius_loss,
    planted_problem,
    robinson_covariance,
    wishart_covariance,
)
from featmatch.solvers.permutations import InnerProduct, LogDeterminant, align_by_annealing, descend

SIZES = (30, 90)
METHODS = ["annealed", "sinkhorn", "gw", "qmle", "mle", "fiedler"]


def wishart_problem(d, m, n=None, seed=0):
    rng = np.random.default_rng(seed)
    return planted_problem(wishart_covariance(d, seed=rng), m, n or m, seed=rng)


def papers_cost(method, x, y, p):
    """Equations 10, 9 and 7, as the paper writes them."""
    p = np.array(p)
    if method == "qmle":
        return np.sum(y * np.linalg.inv(x[p][:, p]))
    if method == "mle":
        back, (m, n) = np.argsort(p), SIZES
        return np.log(np.linalg.det((m * x + n * y[back][:, back]) / (m + n)))
    return np.sum((x[p][:, p] - y) ** 2)


def brute_force(method, x, y):
    return min(itertools.permutations(range(len(x))), key=lambda p: papers_cost(method, x, y, p))


@pytest.mark.parametrize("method", ["annealed", "gw", "qmle", "mle"])
@pytest.mark.parametrize("d", [2, 4, 6, 7])
def test_small_problems_are_solved_exactly(method, d):
    problem = wishart_problem(d, *SIZES, seed=d)
    x, y = problem.cov_x, problem.cov_y
    best = brute_force(method, x, y)
    found = align_covariances(x, y, method=method, sample_sizes=SIZES)
    assert tuple(found.permutation) == best
    assert found.objective == pytest.approx(papers_cost(method, x, y, best))
    assert found.converged


@pytest.mark.parametrize("seed", range(5))
def test_the_heuristics_reach_the_brute_force_optimum(seed):
    problem = wishart_problem(6, 3000, seed=seed)
    x, y = problem.cov_x, problem.cov_y
    best = brute_force("gw", x, y)
    assert tuple(align_by_annealing(x, y, np.random.default_rng(0)).permutation) == best
    assert tuple(align_covariances(x, y, method="sinkhorn", epsilon=3e-3).permutation) == best


def test_fiedler_reaches_the_brute_force_optimum_on_a_robinson_matrix():
    problem = planted_problem(robinson_covariance(7, gamma=0.5), 10**6, 10**6)
    x, y = problem.cov_x, problem.cov_y
    assert tuple(align_covariances(x, y, method="fiedler").permutation) == brute_force("gw", x, y)


@pytest.mark.parametrize("method", ["gw", "qmle", "mle"])
def test_no_swap_improves_on_a_local_search(method):
    problem = wishart_problem(14, *SIZES)
    x, y = problem.cov_x, problem.cov_y
    found = align_covariances(x, y, method=method, sample_sizes=SIZES, warm_start=False, restarts=2)
    assert found.objective == pytest.approx(papers_cost(method, x, y, found.permutation))
    for i, j in itertools.combinations(range(14), 2):
        swapped = found.permutation.copy()
        swapped[[i, j]] = swapped[[j, i]]
        assert papers_cost(method, x, y, swapped) > found.objective - 1e-9


@pytest.mark.parametrize("kind", [InnerProduct, LogDeterminant])
def test_descent_undoes_a_few_swaps(kind):
    problem = wishart_problem(40, 10**5)
    start = problem.permutation.copy()
    start[:6] = start[:6][::-1]
    found = descend(kind(problem.cov_x, problem.cov_y), start)
    assert found.permutation.tolist() == problem.permutation.tolist()


@pytest.mark.parametrize("method", ["annealed", "sinkhorn", "gw", "qmle", "mle"])
def test_a_planted_permutation_is_recovered(method):
    problem = wishart_problem(40, 20_000)
    found = align_covariances(problem.cov_x, problem.cov_y, method=method, sample_sizes=(9, 9))
    assert found.permutation.tolist() == problem.permutation.tolist()
    assert found.coupling.argmax(axis=1).tolist() == problem.permutation.tolist()
    for axis in (0, 1):
        assert found.coupling.sum(axis=axis) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_annealing_recovers_100_features_from_1500_samples(seed):
    problem = wishart_problem(100, 1500, seed=seed)
    found = align_covariances(problem.cov_x, problem.cov_y)
    assert np.mean(found.permutation == problem.permutation) >= 0.9


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_annealing_ignores_units(scale):
    problem = wishart_problem(30, 3000)
    found = align_covariances(scale * problem.cov_x, scale * problem.cov_y)
    assert found.permutation.tolist() == problem.permutation.tolist()


def test_annealing_breaks_the_symmetry_of_a_robinson_matrix():
    covariance = robinson_covariance(50)
    p = np.random.default_rng(0).permutation(50)
    found = align_covariances(covariance, covariance[p][:, p])
    assert frobenius_loss(covariance, found.permutation, p) == pytest.approx(0)


def test_sinkhorn_is_pots_solver_with_pots_epsilon():
    problem = wishart_problem(20, 2000)
    plan = entropic_gromov_wasserstein(problem.cov_y, problem.cov_x, epsilon=0.01, max_iter=200)
    found = align_covariances(problem.cov_x, problem.cov_y, method="sinkhorn", epsilon=0.01)
    np.testing.assert_allclose(found.coupling, 20 * plan, atol=1e-6)


def test_an_underflowed_plan_is_an_error():
    problem = wishart_problem(20, 2000)
    with pytest.raises(InputError, match="too small"):
        align_covariances(problem.cov_x, problem.cov_y, method="sinkhorn", epsilon=1e-9)


@pytest.mark.parametrize("method", ["qmle", "mle"])
def test_only_singular_covariances_are_shrunk(method):
    singular, regular = wishart_problem(12, 5), wishart_problem(12, 50)
    options = {"method": method, "sample_sizes": (5, 5)}
    found = align_covariances(singular.cov_x, singular.cov_y, **options)
    assert found.shrinkage > 0 and np.isfinite(found.objective)
    assert align_covariances(regular.cov_x, regular.cov_y, **options).shrinkage == 0
    with pytest.raises(InputError, match="not positive definite"):
        align_covariances(singular.cov_x, singular.cov_y, shrinkage=0, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("matrix", [np.eye(1), np.eye(2), np.eye(12), np.ones((12, 12))])
def test_featureless_matrices_give_some_permutation(method, matrix):
    found = align_covariances(matrix, matrix, method=method, sample_sizes=SIZES)
    assert sorted(found.permutation) == list(range(len(matrix)))


def test_equal_arguments_give_equal_results_and_stay_unchanged():
    problem = wishart_problem(30, 40)
    x = problem.cov_x.copy()
    first, second = (align_covariances(x, problem.cov_y).permutation for _ in range(2))
    assert first.tolist() == second.tolist()
    assert (x == problem.cov_x).all()


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((2, 3)), "square"),
        (np.ones(2), "square"),
        (np.empty((0, 0)), "square"),
        ([[1, 2], [3]], "real numbers"),
        ([["a", "b"], ["b", "a"]], "real numbers"),
        (1j * np.eye(2), "complex"),
        ([[1, 0.5], [0.2, 1]], "symmetric"),
        ([[1, np.nan], [np.nan, 1]], r"finite, but entry \(0, 1\)"),
        ([[np.inf, 0], [0, 1]], "finite"),
        (np.eye(3), "equal numbers"),
        (np.broadcast_to(1.0, (10_001, 10_001)), "limit is 10,000"),
    ],
)
def test_faulty_matrices_are_refused(matrix, message):
    for matrices in ((matrix, np.eye(2)), (np.eye(2), matrix)):
        with pytest.raises(InputError, match=message):
            align_covariances(*matrices)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "method must be one of"),
        ({"epsilon": 0.1}, "needs none"),
        ({"method": "sinkhorn", "epsilon": 0}, "positive"),
        ({"method": "mle"}, "sample_sizes"),
        ({"method": "mle", "sample_sizes": 5}, "a pair"),
        ({"method": "mle", "sample_sizes": (5, 0)}, "at least 1"),
        ({"method": "qmle", "shrinkage": 1}, "below 1"),
        ({"shrinkage": 0.1}, "qmle"),
        ({"method": "gw", "restarts": 0, "warm_start": False}, "restarts"),
    ],
)
def test_faulty_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        align_covariances(np.eye(2), np.eye(2), **options)
