"""Where other compounds leave the drift curve, as a class that feels the pH does."""

import numpy as np

from featmatch.matching.evidence.residuals import LARGEST_Z, bell
from featmatch.solvers.pairs import Floats

TIME_CELLS, RESIDUAL_CELLS = 192, 80
CELL_HEIGHT = 2 * np.arcsinh(LARGEST_Z) / RESIDUAL_CELLS
PSEUDO_NEIGHBOURS = 3.0


def _kernel(cells: int, width: float, nearest: int) -> np.ndarray:
    apart = np.abs(np.subtract.outer(np.arange(cells), np.arange(cells)))
    weights = np.exp(-0.5 * np.minimum(apart / width, 6) ** 2)
    return np.where(apart >= nearest, weights, 0).astype(np.float32)


# Co-eluting pairs are ions of one compound, and must not vouch for each other.
ALONG_TIME = _kernel(TIME_CELLS, 0.03 * TIME_CELLS, nearest=2)
ACROSS = _kernel(RESIDUAL_CELLS, 0.2 / CELL_HEIGHT, nearest=0)
ACROSS /= ACROSS.sum(axis=1, keepdims=True)


def local_density(time: Floats, residual: Floats, scale: Floats, weights: Floats) -> Floats:
    """The density of each residual among the matches that elute nearby. `time` spans 0 to 1."""
    z = np.clip(residual / scale, 1 - LARGEST_Z, LARGEST_Z - 1)
    row = (np.clip(time, 0, 1) * (TIME_CELLS - 1)).astype(np.intp)
    cell = row * RESIDUAL_CELLS + (np.arcsinh(z) / CELL_HEIGHT + RESIDUAL_CELLS / 2).astype(np.intp)
    votes = np.bincount(cell, weights, TIME_CELLS * RESIDUAL_CELLS).astype(np.float32)
    votes = ALONG_TIME @ votes.reshape(TIME_CELLS, RESIDUAL_CELLS) @ ACROSS
    nearby = votes.ravel()[cell] / (CELL_HEIGHT * np.sqrt(1 + z * z))
    total = votes.sum(axis=1)[row] + PSEUDO_NEIGHBOURS
    return (nearby + PSEUDO_NEIGHBOURS * bell(z, 1.5)) / (total * scale)
