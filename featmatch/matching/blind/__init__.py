"""Match two studies that have no m/z, from their correlations and whatever else they share.

`problem` turns the studies into arrays, `search` matches those once, and `route` turns the mean of
several such runs into confidences. `priors` has the assumptions.
"""

from featmatch.matching.blind.route import match_without_mz

__all__ = ["match_without_mz"]
