"""The main job: read, preprocess and match any number of studies."""

from featmatch.pipeline.run import match

__all__ = ["match"]
