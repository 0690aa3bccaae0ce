"""Match two studies that have no m/z, from their correlations and whatever else they share."""

from featmatch.matching.blind.route import match_blind

__all__ = ["match_blind"]
