"""What predicts an outcome, where each subject is a matrix of features by time points."""

from featmatch.association.analysis import associate
from featmatch.association.bound import LowerBound, lower_bound
from featmatch.association.model import MatrixLogisticFit, fit_matrix_logistic
from featmatch.association.result import Association

__all__ = [
    "Association",
    "LowerBound",
    "MatrixLogisticFit",
    "associate",
    "fit_matrix_logistic",
    "lower_bound",
]
