"""Solvers whose coupling is a full matrix.

A permutation `p` always aligns the first matrix to the second: `b ~ a[p][:, p]`.
"""
