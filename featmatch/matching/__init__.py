"""Match the features of two preprocessed studies."""

from featmatch.matching.pair import match_pair
from featmatch.matching.summary import with_confidences, with_table

__all__ = ["match_pair", "with_confidences", "with_table"]
