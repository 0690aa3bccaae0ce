"""The common form in which every kind of evidence describes the candidates."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from featmatch.matching import priors
from featmatch.model.arrays import Floats, Indices
from featmatch.solvers.scores import bell
from featmatch.solvers.sparse_gw import Moments

# Positions in `priors.CLASSES`.
N_CLASSES, TWINS = len(priors.CLASSES), priors.CLASSES.index("twin")
MATCHES, CHANCE, ISOMERS = slice(0, TWINS), slice(TWINS, N_CLASSES), slice(TWINS, TWINS + 2)

# The bells are tabulated along asinh(residual / scale), for speed.
N_BINS, LARGEST_Z = 512, 200.0
BINS_PER_UNIT = N_BINS / np.arcsinh(LARGEST_Z)
_BELLS = bell(
    np.sinh((np.arange(N_BINS) + 0.5) / BINS_PER_UNIT),
    np.array(list(priors.BELL_WIDTHS.values()))[:, None],
).astype(np.float32)


@dataclass(frozen=True)
class Likelihoods:
    """In each class, a statistic is distributed as some blend of a few fixed shapes."""

    ratios: NDArray[np.float32]
    """Shapes x candidates: the likelihood, relative to that between unrelated features."""
    pseudo_counts: Floats
    """Classes x shapes: the blend to expect where there are few pairs to learn from."""
    tied: int = 1
    """So many classes, from the first, share one blend."""
    most_unrelated: float = 1.0
    """At most this share of the matches may be taken to look like unrelated features."""
    trust: float = 1.0
    """The likelihoods count to this power, from 0 to 1."""
    score: Floats | None = None
    """For a similarity: a score whose differences between rivals are log likelihood ratios."""


@dataclass(frozen=True)
class RtCurve:
    """How the candidates lie around the RT curve, in shares of the run. NaN without a time."""

    time_a: Floats
    time_b: Floats
    """For each feature, not each candidate. The second runs backwards if the curve falls."""
    residual: Floats
    scale: Floats
    scatter: float
    """The geometric mean of the scale over the likely pairs."""
    rises: bool
    twin_share: float
    """The share of isomers that elute close to each other."""

    @property
    def cloud_share(self) -> float:
        """How far the times are taken for a loose cloud, and not for this curve."""
        loose = priors.LOOSE_RISING if self.rises else priors.LOOSE_FALLING
        return 1 / (1 + (loose / self.scatter) ** priors.LOOSE_STEEPNESS)

    @property
    def is_drift(self) -> bool:
        """Whether it is fit to put both studies on one RT scale."""
        return self.rises and self.scatter < priors.LOOSEST_DRIFT


@dataclass(frozen=True)
class Context:
    """What a term may know besides its own statistic."""

    weights: Floats = field(default_factory=lambda: np.empty(0))
    """How far each candidate counts as a match."""
    curve: RtCurve | None = None
    specimens: tuple[Indices, Indices] | None = None
    """The samples of each study that are one specimen."""
    other_methods: list[Moments] = field(default_factory=list)
    """The couplings of the studies' other LC methods, as the correlation term needs them."""


class Term:
    """One statistic of the candidates, and its model."""

    favours_strong = False
    """Whether it learns mostly from the strong pairs."""
    pairs_vote = False
    """Whether a few pairs vote on each other. They then vote with the confidence that they have
    without this term, or a wrong group would bear itself out."""

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        """Learn from the weights and describe the candidates; None if it has nothing to say.

        `restart` forgets earlier fits.
        """
        raise NotImplementedError


def full_ratios(ratios: NDArray[np.floating], known: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Add the shape of unrelated features, and say nothing of candidates that are not `known`."""
    full = np.ones((len(ratios) + 1, len(known)), dtype=np.float32)
    full[:-1, slice(None) if ratios.shape[1] == len(known) else known] = ratios
    return full


def residual_densities(residual: Floats, scale: Floats) -> NDArray[np.float32]:
    """Bells x residuals: the density of each residual under each of `priors.BELLS`."""
    single = scale.astype(np.float32)
    bins = (np.arcsinh(np.abs(residual.astype(np.float32) / single)) * BINS_PER_UNIT).astype(int)
    return _BELLS.take(bins, axis=1, mode="clip") / single


def trust_from(agreement: float, full_at: float) -> float:
    """The power to which a trait counts, from its correlation between the studies."""
    return float(np.clip(agreement / full_at, 0, 1))
