"""The annealed solver beside POT's entropic GW, on Wishart covariances of operator norm 1."""

import time
import warnings

import numpy as np
from ot.gromov import entropic_gromov_wasserstein
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits

from featmatch import align_covariances
from featmatch.covariance import planted_problem, wishart_covariance

# Features, samples and draws.
CASES = [(100, 1500, 10), (1000, 300_000, 3), (1000, 10_000, 1)]


def by_annealing(x, y):
    return align_covariances(x, y).permutation


def by_pot(x, y):
    with warnings.catch_warnings(action="ignore"):
        plan = entropic_gromov_wasserstein(y, x, epsilon=1 / len(x) ** 2, max_iter=200, tol=1e-9)
    return linear_sum_assignment(plan, maximize=True)[1]


def measure(solve, problem):
    start = time.process_time()
    permutation = solve(problem.cov_x, problem.cov_y)
    return time.process_time() - start, np.mean(permutation == problem.permutation)


def main():
    for d, n, draws in CASES:
        generators = np.random.default_rng(0).spawn(draws)
        problems = [
            planted_problem(wishart_covariance(d, seed=g), n, n, seed=g) for g in generators
        ]
        print(f"d = {d:,}, n = {n:,}, {draws} draws")
        for name, solve in (("annealed", by_annealing), ("POT", by_pot)):
            seconds, right = np.transpose([measure(solve, problem) for problem in problems])
            print(
                f"  {name}: {seconds.mean():.3f} s of CPU, {right.mean():.1%} right "
                f"(worst draw {right.min():.1%})",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
