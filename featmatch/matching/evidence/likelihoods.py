"""The common form of all evidence, and the likelihoods of similarities and shared traits."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.residuals import residual_densities
from featmatch.solvers.pairs import Floats, Indices, Pairs
from featmatch.solvers.scores import bell
from featmatch.solvers.sparse_gw import Moments
from featmatch.solvers.trend import Trend, blurred

# The common form in which every kind of evidence describes the candidates.

# The classes of candidates, as `priors` describes them.
N_CLASSES, TWINS = 5, 2
MATCHES, CHANCE, SAME_FORMULA = slice(0, 2), slice(2, N_CLASSES), slice(2, 4)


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
    score: Floats | None = None
    """For a similarity: a score whose differences between rivals are log likelihood ratios."""


def full_ratios(ratios: NDArray[np.floating], known: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Add the shape of unrelated features, and say nothing of candidates that are not `known`."""
    full = np.ones((len(ratios) + 1, len(known)), dtype=np.float32)
    full[:-1, slice(None) if ratios.shape[1] == len(known) else known] = ratios
    return full


@dataclass(frozen=True)
class Drift:
    """How the candidates lie around the RT curve, in shares of the run. NaN without a time."""

    time_a: Floats
    time_b: Floats
    """For each feature, not each candidate."""
    residual: Floats
    scale: Floats
    twin_share: float
    """The share of isomers that elute close to each other."""


@dataclass(frozen=True)
class Context:
    """What a term may know besides its own statistic."""

    weights: Floats = field(default_factory=lambda: np.empty(0))
    """How far each candidate counts as a match."""
    drift: Drift | None = None
    specimens: tuple[Indices, Indices] | None = None
    """The samples of each study that are one specimen."""
    other_methods: list[Moments] = field(default_factory=list)
    """The couplings of the studies' other LC methods, as the correlation term needs them."""


class Term:
    """One statistic of the candidates, and its model."""

    is_costly = False
    """Costly terms wait for the first curves, and are refitted less often."""

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        """Learn from the weights and describe the candidates; None if it has nothing to say.

        `restart` forgets earlier fits.
        """
        raise NotImplementedError


# Turn a similarity score, where higher is more alike, into likelihoods.

RANDOM_PAIRS = 2000
# The shapes are bells along the score, in standard deviations from the mean of the matches.
LOWEST, HIGHEST, STEP = -14.0, 3.0, 0.025
CENTRES = np.array([-12, -10, -8, -6.5, -5, -4, -3, -2.2, -1.4, -0.7, 0, 0.7, 1.4, 2.2])
WIDTHS = 0.9 * np.gradient(CENTRES)


def _pseudo_counts(centre: float, width: float, alike: float, unrelated: float) -> Floats:
    shares = WIDTHS / (1 + ((CENTRES - centre) / width) ** 2 / 4) ** 2.5
    return np.append(alike * shares / shares.sum(), unrelated)


def _tabulate_shapes() -> NDArray[np.float32]:
    z = np.arange(LOWEST, HIGHEST + STEP / 2, STEP)
    densities = bell(z - CENTRES[:, None], WIDTHS[:, None])
    return (densities / (densities.sum(axis=1, keepdims=True) * STEP)).astype(np.float32)


SHAPES = _tabulate_shapes()
PSEUDO_COUNTS = np.array([_pseudo_counts(*row) for row in priors.SIMILARITY_CLASSES])


def has_varying_pairs(candidates: Candidates) -> bool:
    """Whether enough candidates vary across samples for a similarity to be learnt."""
    return np.count_nonzero(candidates.usable & candidates.is_real) >= priors.FEWEST_PAIRS


def with_random_pairs(pairs: Pairs) -> Pairs:
    """Append pairs that join the first feature of one listed pair with the second of another."""
    rng = np.random.default_rng(0)
    first = rng.integers(len(pairs), size=RANDOM_PAIRS)
    second = (first + rng.integers(1, len(pairs), size=RANDOM_PAIRS)) % len(pairs)
    return pairs.followed_by(Pairs(pairs.rows[first], pairs.columns[second], pairs.shape))


def similarity_likelihoods(
    scores: Floats, weights: Floats, known: NDArray[np.bool_], sharpness: float | None = None
) -> Likelihoods | None:
    """Describe the scores of the `known` candidates, which those of the random pairs follow.

    `sharpness` turns a difference in score between two rivals into a log likelihood ratio. By
    default it is the slope between two normal distributions, of the matches and of random pairs.
    """
    score, unrelated = np.split(scores, [-RANDOM_PAIRS])
    weights = weights[known] + 1e-9
    centre = np.average(score, weights=weights)
    # The mean deviation is less moved by wrong pairs; the random pairs steady it when few match.
    deviations = weights @ np.abs(score - centre) + 3 * np.abs(unrelated - unrelated.mean()).mean()
    scale = 1.25 * deviations / (weights.sum() + 3)
    lead, standard_error = (
        centre - unrelated.mean(),
        unrelated.std() * np.linalg.norm(weights) / weights.sum(),
    )
    if not scale > 1e-9 or lead <= priors.SMALLEST_SIMILARITY_LEAD * standard_error:
        return None
    bins, chance_bins = (
        np.rint((np.clip((values - centre) / scale, LOWEST, HIGHEST) - LOWEST) / STEP).astype(int)
        for values in (score, unrelated)
    )
    counts = np.bincount(chance_bins, minlength=SHAPES.shape[1]).astype(float)
    bandwidth = max(unrelated.std() / scale * len(unrelated) ** -0.2, 0.1)
    chance = (blurred(counts, bandwidth / STEP) / STEP + 0.2) / len(unrelated)
    ratios = (SHAPES / chance.astype(np.float32)).take(bins, axis=1)
    if sharpness is None:
        sharpness = 2 * lead / (scale**2 + unrelated.var())
    between_rivals = np.zeros(len(known))
    between_rivals[known] = sharpness * (score - centre)
    return Likelihoods(full_ratios(ratios, known), PSEUDO_COUNTS, score=between_rivals)


# A trait of the features that carries over: high in one study goes with high in the other.


class Agreement(Term):
    """The difference of the two standard scores follows a smooth trend along their mean."""

    def __init__(self, a: Floats, b: Floats, noise_traits: Floats) -> None:
        self._known = np.isfinite(a + b)
        x, y = ((v - v.mean()) / v.std() for v in (a[self._known], b[self._known]))
        self._along, self._difference = (x + y) / 2, y - x
        self._traits = noise_traits[:, self._known]
        # Between unrelated features the difference of two standard scores has variance 2.
        by_chance = np.exp(-np.minimum(self._difference**2 / 4, 6)) / np.sqrt(4 * np.pi)
        self._by_chance = by_chance.astype(np.float32)
        self._trend: Trend | None = None

    def refit(self, context: Context, restart: bool) -> Likelihoods:
        weights = context.weights[self._known] + 1e-9
        if self._trend is None or restart:
            self._trend = Trend(
                self._along,
                self._difference,
                self._traits,
                weights,
                most_knots=6,
                smallest_scale=0.005,
            )
        self._trend.refit(weights)
        ratios = residual_densities(self._trend.residual, self._trend.scale) / self._by_chance
        return Likelihoods(full_ratios(ratios, self._known), priors.TRAIT_COUNTS)
