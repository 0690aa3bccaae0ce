"""The result of a run: its tables, its merged study, and its folder."""

from featmatch.result.match_result import MatchResult, is_result, load

__all__ = ["MatchResult", "is_result", "load"]
