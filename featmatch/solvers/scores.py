"""Small robust statistics."""

import numpy as np

from featmatch.solvers.pairs import Floats


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def standard_scores(values: Floats) -> Floats:
    """Within ±3, and 0 where a value is not known."""
    known = values[np.isfinite(values)]
    if len(known) == 0 or known.std() < 1e-6:
        return np.zeros(len(values))
    return np.clip(np.nan_to_num((values - known.mean()) / known.std()), -3, 3)
