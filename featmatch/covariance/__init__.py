"""Covariance alignment: find the permutation that turns one covariance matrix into another.

Equations and theorems are numbered as in "Covariance alignment: from maximum likelihood
estimation to Gromov-Wasserstein".
"""

from featmatch.covariance.align import Alignment, align_covariances
from featmatch.covariance.problems import (
    PlantedProblem,
    Rate,
    frobenius_loss,
    minimax_rate,
    normalised_frobenius_loss,
    normalised_rate,
    planted_problem,
    robinson_covariance,
    trace_bounded_rate,
    wishart_covariance,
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
