"""Covariance alignment: find the permutation that turns one covariance matrix into another."""

from featmatch.covariance.rates import Rate, minimax_rate, normalised_rate, trace_bounded_rate

__all__ = ["Rate", "minimax_rate", "normalised_rate", "trace_bounded_rate"]
