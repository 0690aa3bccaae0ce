"""Covariance alignment: find the permutation that turns one covariance matrix into another.

Equations and theorems are numbered as in "Covariance alignment: from maximum likelihood
estimation to Gromov-Wasserstein".
"""

from featmatch.covariance.align import Alignment, align_covariances
from featmatch.covariance.generators import (
    PlantedProblem,
    planted_problem,
    robinson_covariance,
    wishart_covariance,
)
from featmatch.covariance.losses import (
    Rate,
    frobenius_loss,
    minimax_rate,
    normalised_frobenius_loss,
    normalised_rate,
    trace_bounded_rate,
)

__all__ = [
    "Alignment",
    "PlantedProblem",
    "Rate",
    "align_covariances",
    "frobenius_loss",
    "minimax_rate",
    "normalised_frobenius_loss",
    "normalised_rate",
    "planted_problem",
    "robinson_covariance",
    "trace_bounded_rate",
    "wishart_covariance",
]
