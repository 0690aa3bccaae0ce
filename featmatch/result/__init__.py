"""The result of a run: its tables, its merged study, and its folder."""

from featmatch.result.match_result import MatchResult, load

__all__ = ["MatchResult", "load"]
