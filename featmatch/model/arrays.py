"""Short names for the types of array that every layer uses, and their division into blocks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating[Any]]
"""Floats of single or double precision."""
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]


def row_blocks(n_rows: int, width: int, cells: int, fewest: int = 1) -> Iterator[slice]:
    """Slices of the rows of a table, each of about so many cells, but of at least `fewest` rows.

    >>> [list(range(5)[rows]) for rows in row_blocks(5, 10, 20)]
    [[0, 1], [2, 3], [4]]
    """
    step = max(fewest, cells // max(1, width))
    return (slice(start, start + step) for start in range(0, n_rows, step))
