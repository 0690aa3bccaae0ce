"""Match the features of two preprocessed studies."""

from featmatch.matching.outcome import PairMatch, UserPairs
from featmatch.matching.pair import match_pair

__all__ = ["PairMatch", "UserPairs", "match_pair"]
