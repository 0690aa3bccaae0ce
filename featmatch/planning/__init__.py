"""Are there enough samples? Measured on a pilot study, or from theory given only dimensions."""

from featmatch.planning.pilot import plan
from featmatch.planning.result import Plan, describe_rates

__all__ = ["Plan", "describe_rates", "plan"]
