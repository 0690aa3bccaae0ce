"""Each injection's dilution: the factor that all its features have in common."""

import numpy as np
from numpy.typing import NDArray

FEWEST_FEATURES = 20
"""With fewer, the common factor is mostly the features' own biology."""
_ENOUGH_FEATURES = 2000


def log_dilution(logs: NDArray[np.floating], mean_sample: NDArray[np.floating]) -> NDArray:
    """Probabilistic quotients: each injection's median log ratio to the mean sample.

    `logs` is injections x features, NaN where not detected. An injection without values gets 0.

    >>> log_dilution(np.array([[1, 2, 9], [np.nan, 0, 1]]), np.array([0.0, 1, 2]))
    array([ 1., -1.])
    """
    return np.nan_to_num(row_medians(logs - mean_sample))


def best_detected(detections: NDArray, level: NDArray | None = None) -> NDArray[np.intp]:
    """The positions of the features to estimate dilution from: the half detected most often.

    A feature near its detection limit is missing from dilute samples, which then seem less so.
    Of many features, an even selection is enough; `level` spreads it over all intensities.
    """
    chosen = np.flatnonzero(detections >= np.median(detections))
    if level is not None:
        chosen = chosen[np.argsort(level[chosen])]
    return chosen[:: len(chosen) // _ENOUGH_FEATURES + 1]


def row_medians(values: NDArray[np.floating]) -> NDArray:
    """Each row's median over its numbers. Unlike `numpy.nanmedian`, it is quick and silent."""
    ordered = np.sort(values, axis=1)
    count = np.count_nonzero(~np.isnan(ordered), axis=1)
    middle = np.column_stack([(count - 1) // 2, count // 2])
    return np.take_along_axis(ordered, middle, axis=1).mean(axis=1)
