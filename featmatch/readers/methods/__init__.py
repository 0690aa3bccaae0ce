"""A study of several LC methods: one table for each, all of the same specimens."""

from featmatch.readers.methods.folder import read_with_methods

__all__ = ["read_with_methods"]
