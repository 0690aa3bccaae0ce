"""Numerical methods on plain arrays. Nothing here knows about files, m/z or AnnData."""
