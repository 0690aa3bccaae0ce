"""What predicts an outcome, where each subject is a matrix of features by time points."""

from featmatch.association.bound import LowerBound, lower_bound
from featmatch.association.model import MatrixLogisticFit, fit_matrix_logistic

__all__ = ["LowerBound", "MatrixLogisticFit", "fit_matrix_logistic", "lower_bound"]
