"""Turn a study's values into the standardised profiles that matching correlates."""

from featmatch.preprocessing.scale import infer_scale, log_values
from featmatch.preprocessing.study import Prepared, prepare, preprocess, real_samples

__all__ = ["Prepared", "infer_scale", "log_values", "prepare", "preprocess", "real_samples"]
