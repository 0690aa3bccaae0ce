"""The route for studies with masses: sparse, partial, fused Gromov-Wasserstein matching."""

from featmatch.matching.fused.route import FusedRoute

__all__ = ["FusedRoute"]
