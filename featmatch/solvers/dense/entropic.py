"""Entropic Gromov-Wasserstein at a fixed epsilon, solved by POT."""

import warnings

import numpy as np

from featmatch.solvers.dense.arrays import Array

MAX_ITERATIONS = 200
TOLERANCE = 1e-9
# A Sinkhorn loop that is merely slow misses the marginals by far less than one that broke down.
CONVERGED_MARGINAL_ERROR = 1e-3
BROKEN_MARGINAL_ERROR = 0.5


class DegeneratePlanError(ArithmeticError):
    """The Sinkhorn iterations underflowed, and what they left is not a coupling."""


def entropic_coupling(a: Array, b: Array, epsilon: float) -> tuple[Array, bool]:
    """The coupling of b's features (rows) to a's, with unit sums, and whether it converged.

    `epsilon` is POT's: it weighs the entropy of a plan of total mass 1 against the square loss.
    """
    from ot.gromov import entropic_gromov_wasserstein

    # POT reports failure only by warnings; the plan itself is checked instead.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        plan, log = entropic_gromov_wasserstein(
            b, a, epsilon=epsilon, symmetric=True, max_iter=MAX_ITERATIONS, tol=TOLERANCE, log=True
        )
        coupling = plan * len(a)
        error = np.abs(np.concatenate([coupling.sum(axis=0), coupling.sum(axis=1)]) - 1).max()
    if not error < BROKEN_MARGINAL_ERROR:
        raise DegeneratePlanError
    return coupling, bool(log["err"][-1] <= TOLERANCE and error < CONVERGED_MARGINAL_ERROR)
