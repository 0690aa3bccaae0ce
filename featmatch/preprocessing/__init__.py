"""Turn a study's values into the standardised profiles that matching correlates."""

from featmatch.preprocessing.injections import real_samples
from featmatch.preprocessing.scale import infer_scale, log_values
from featmatch.preprocessing.study import preprocess

__all__ = ["infer_scale", "log_values", "preprocess", "real_samples"]
