"""The estimators of covariance alignment behind one function."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from featmatch.covariance.checks import is_positive_definite, require_count, symmetric_matrix
from featmatch.model.arrays import Array, Indices
from featmatch.model.errors import InputError
from featmatch.model.settings import require_choice
from featmatch.solvers.permutations import (
    LARGEST_ENUMERATED,
    DegeneratePlanError,
    InnerProduct,
    LogDeterminant,
    Objective,
    Solution,
    align_by_annealing,
    align_by_fiedler,
    best_of,
    descend,
    entropic_coupling,
    enumerate_best,
    nearest_permutation,
    squared_distance,
)

# The quasi-likelihood and the profile likelihood as costs, shrunk where they would not exist.

SHRINKAGE_WHEN_SINGULAR = 0.1


def quasi_likelihood(x: Array, y: Array, shrinkage: float | None) -> tuple[InnerProduct, float]:
    """The cost `<inv(x)[p][:, p], y>` of a permutation p (eq. 9), and the shrinkage used.

    Only x is inverted, so only x is shrunk.
    """
    (x,), shrinkage = _invertible({"cov_x": x}, shrinkage)
    precision = np.linalg.inv(x)
    return InnerProduct(-(precision + precision.T) / 2, y), shrinkage


def profile_likelihood(
    x: Array, y: Array, sample_sizes: tuple[int, int], shrinkage: float | None
) -> tuple[LogDeterminant, float]:
    """The cost `log det((m x[p][:, p] + n y) / (m + n))` (eq. 7), and the shrinkage used.

    p is the permutation, and m and n are the sample sizes.
    """
    (x, y), shrinkage = _invertible({"cov_x": x, "cov_y": y}, shrinkage)
    share_x = sample_sizes[0] / sum(sample_sizes)
    return LogDeterminant(share_x * x, (1 - share_x) * y), shrinkage


def _invertible(matrices: dict[str, Array], shrinkage: float | None) -> tuple[list[Array], float]:
    """Each matrix C as `(1 - s) C + s mean(diag C) I`, and the shrinkage s."""
    if shrinkage is None:
        if all(is_positive_definite(matrix) for matrix in matrices.values()):
            return list(matrices.values()), 0.0
        shrinkage = SHRINKAGE_WHEN_SINGULAR
    shrunk = []
    for name, matrix in matrices.items():
        target = matrix.diagonal().mean() * np.eye(len(matrix))
        shrunk.append((1 - shrinkage) * matrix + shrinkage * target)
        if not is_positive_definite(shrunk[-1]):
            raise InputError(
                f"{name} is not positive definite at shrinkage {shrinkage:g}. "
                "Raise shrinkage, or use method='annealed', which inverts nothing."
            )
    return shrunk, shrinkage


# The estimators of covariance alignment behind one function.

Method = Literal["annealed", "sinkhorn", "gw", "qmle", "mle", "fiedler"]


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """The result of `align_covariances`.

    Attributes
    ----------
    permutation
        `p`, with `cov_y ~ cov_x[p][:, p]`: feature `i` of y is feature `p[i]` of x.
    coupling
        Features of y by features of x, with rows and columns that sum to 1. It is the entropic
        plan for "sinkhorn" and otherwise the matrix of `p`. Its entries are not confidences.
    objective
        The method's cost at `p`; lower is better.
    converged
        Whether the solver met its stopping rule. Beyond 8 features this does not mean that the
        optimum is global.
    method
        The estimator used.
    shrinkage
        The weight that was given to a multiple of the identity.
    """

    permutation: Indices
    coupling: Array
    objective: float
    converged: bool
    method: Method
    shrinkage: float = 0.0

    def __repr__(self) -> str:
        return (
            f"Alignment({len(self.permutation)} features, method={self.method!r}, "
            f"objective={self.objective:.6g}, converged={self.converged})"
        )


def align_covariances(
    cov_x: ArrayLike,
    cov_y: ArrayLike,
    *,
    method: Method = "annealed",
    epsilon: float | None = None,
    sample_sizes: tuple[int, int] | None = None,
    shrinkage: float | None = None,
    restarts: int = 10,
    warm_start: bool = True,
    seed: int = 0,
) -> Alignment:
    """Find the permutation of features that turns one covariance matrix into another.

    Every feature gets a partner, right or not. For studies that overlap only in part, and for
    confidences, use `featmatch.match`.

    Parameters
    ----------
    cov_x, cov_y
        Finite symmetric matrices of one size, up to 10,000 features.
    method
        - "annealed": Gromov-Wasserstein (GW) by annealing, with nothing to tune.
        - "sinkhorn": entropic GW at `epsilon`, rounded by linear assignment.
        - "gw", "qmle", "mle": local search on the GW cost `|cov_x[p][:, p] - cov_y|^2`, the
          quasi-likelihood `<inv(cov_x)[p][:, p], cov_y>`, or the log determinant of the pooled
          covariance. These and "annealed" are exact up to 8 features.
        - "fiedler": sort both Fiedler vectors; only for covariances that decay along one order.

        "annealed", "sinkhorn" and "fiedler" report the GW cost.
    epsilon
        For "sinkhorn": the entropic penalty in POT's convention, in squared units of the
        matrices. The default, `1 / d^2`, suits Wishart covariances of operator norm 1.
    sample_sizes
        The numbers of samples behind `cov_x` and `cov_y`, which "mle" needs.
    shrinkage
        For "qmle" and "mle": the weight, from 0 to 1, of the mean variance times the identity.
        By default 0.1 where a covariance is singular and 0 otherwise.
    restarts
        Random starts of the local searches.
    warm_start
        Whether the local searches also start from the annealed solution.
    seed
        Seeds the random starts. Equal arguments give equal results.

    Raises
    ------
    InputError
        For a faulty matrix or option, or an `epsilon` so small that the plan underflows.

    Examples
    --------
    >>> cov_x = np.array([[3.0, 1.0, 0.0], [1.0, 2.0, 0.5], [0.0, 0.5, 1.0]])
    >>> p = [2, 0, 1]
    >>> align_covariances(cov_x, cov_x[p][:, p]).permutation.tolist()
    [2, 0, 1]
    """
    _check_options(method, epsilon, sample_sizes, shrinkage)
    require_count("restarts", restarts, least=0 if warm_start else 1)
    require_count("seed", seed, least=0)
    x, y = symmetric_matrix("cov_x", cov_x), symmetric_matrix("cov_y", cov_y)
    if x.shape != y.shape:
        raise InputError(
            f"cov_x has {len(x)} features and cov_y has {len(y)}; a permutation needs equal "
            "numbers. featmatch.match handles studies that overlap in part."
        )
    if method == "sinkhorn":
        return _align_by_sinkhorn(x, y, epsilon or 1 / len(x) ** 2)

    likelihood, shrinkage_used = _likelihood(method, x, y, sample_sizes, shrinkage)
    objective = likelihood or InnerProduct(x, y)
    rng = np.random.default_rng(seed)
    if method == "fiedler" and len(x) > 1:
        found = Solution(align_by_fiedler(x, y), True)
    elif len(x) <= LARGEST_ENUMERATED:
        found = enumerate_best(objective, len(x))
    elif method == "annealed":
        found = align_by_annealing(x, y, rng)
    else:
        starts = [rng.permutation(len(x)) for _ in range(restarts)]
        if warm_start:
            starts.insert(0, align_by_annealing(x, y, rng).permutation)
        found = best_of(objective, [descend(objective, start) for start in starts])

    p = found.permutation
    cost = float(likelihood.costs(p[None])[0]) if likelihood else squared_distance(x, y, p)
    coupling = np.zeros(x.shape)
    coupling[np.arange(len(p)), p] = 1
    return Alignment(p, coupling, cost, found.converged, method, shrinkage_used)


def _likelihood(
    method: Method,
    x: Array,
    y: Array,
    sample_sizes: tuple[int, int] | None,
    shrinkage: float | None,
) -> tuple[Objective | None, float]:
    if method == "qmle":
        return quasi_likelihood(x, y, shrinkage)
    if method != "mle":
        return None, 0.0
    if sample_sizes is None:
        raise InputError("method='mle' weighs the studies by size: give sample_sizes=(m, n).")
    return profile_likelihood(x, y, sample_sizes, shrinkage)


def _align_by_sinkhorn(x: Array, y: Array, epsilon: float) -> Alignment:
    try:
        coupling, converged = entropic_coupling(x, y, epsilon)
    except DegeneratePlanError:
        raise InputError(
            f"epsilon={epsilon:g} is too small for these matrices: the Sinkhorn plan underflowed. "
            "Raise epsilon, or use method='annealed', which needs none."
        ) from None
    p = nearest_permutation(coupling)
    return Alignment(p, coupling, squared_distance(x, y, p), converged, "sinkhorn")


def _check_options(
    method: Method,
    epsilon: float | None,
    sample_sizes: tuple[int, int] | None,
    shrinkage: float | None,
) -> None:
    require_choice("method", method, get_args(Method))
    if epsilon is not None:
        if method != "sinkhorn":
            raise InputError(f"epsilon is for method='sinkhorn'; {method!r} needs none.")
        if not 0 < epsilon < math.inf:
            raise InputError(f"epsilon must be a positive number; got {epsilon}.")
    if shrinkage is not None:
        if method not in ("qmle", "mle"):
            raise InputError(f"shrinkage is for methods 'qmle' and 'mle', not {method!r}.")
        if not 0 <= shrinkage < 1:
            raise InputError(f"shrinkage must be at least 0 and below 1; got {shrinkage}.")
    if sample_sizes is not None:
        if np.shape(sample_sizes) != (2,):
            raise InputError(f"sample_sizes must be a pair (m, n); got {sample_sizes!r}.")
        for size in sample_sizes:
            require_count("Each of sample_sizes", size)
