"""Turn a similarity score, where higher is more alike, into a reading."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from featmatch.matching.evidence.reading import Reading, full_ratios
from featmatch.matching.evidence.residuals import bell
from featmatch.solvers.pairs import Floats, Pairs

RANDOM_PAIRS = 2000
# In standard errors, of matches over random pairs. A score fitted to noise leads by about three.
SMALLEST_LEAD = 5.0
# Scores are measured in standard deviations from the mean of the matches.
LOWEST, HIGHEST, STEP = -14.0, 3.0, 0.025
CENTRES = np.array([-12, -10, -8, -6.5, -5, -4, -3, -2.2, -1.4, -0.7, 0, 0.7, 1.4, 2.2])
WIDTHS = 0.9 * np.gradient(CENTRES)


def _around(centre: float, width: float, total: float) -> Floats:
    shares = WIDTHS / (1 + ((CENTRES - centre) / width) ** 2 / 4) ** 2.5
    return total * shares / shares.sum()


def _tabulate_shapes() -> NDArray[np.float32]:
    z = np.arange(LOWEST, HIGHEST + STEP / 2, STEP)
    densities = bell(z - CENTRES[:, None], WIDTHS[:, None])
    return (densities / (densities.sum(axis=1, keepdims=True) * STEP)).astype(np.float32)


SHAPES = _tabulate_shapes()
PSEUDO_COUNTS = np.array(
    [
        [*_around(0.1, 0.6, 20), 0.2],
        [*_around(-1, 1, 10), 2],
        [*_around(-1.5, 1.2, 8), 2],
        [*_around(-3, 1.5, 4), 6],
        [*_around(-4, 1.5, 1), 10],
    ]
)


def random_pairs(pairs: Pairs) -> Pairs:
    """Each joins the first feature of one listed pair with the second of another."""
    rng = np.random.default_rng(0)
    first = rng.integers(len(pairs), size=RANDOM_PAIRS)
    second = (first + rng.integers(1, len(pairs), size=RANDOM_PAIRS)) % len(pairs)
    return Pairs(pairs.rows[first], pairs.columns[second], pairs.shape)


def read_similarity(
    scores: Floats, coupling: Floats, known: np.ndarray, sharpness: float
) -> Reading | None:
    """Read the scores of the `known` candidates, which those of the random pairs follow.

    `sharpness` turns a difference in score between two rivals into a log likelihood ratio.
    """
    score, unrelated = np.split(scores, [-RANDOM_PAIRS])
    weights = coupling[known] + 1e-9
    centre = np.average(score, weights=weights)
    # The mean deviation is less moved by wrong pairs; the random pairs steady it when few match.
    deviations = weights @ np.abs(score - centre) + 3 * np.abs(unrelated - unrelated.mean()).mean()
    scale = 1.25 * deviations / (weights.sum() + 3)
    standard_error = unrelated.std() * np.linalg.norm(weights) / weights.sum()
    if not scale > 1e-9 or centre <= unrelated.mean() + SMALLEST_LEAD * standard_error:
        return None
    size = SHAPES.shape[1]
    bins, chance_bins = (
        np.rint((np.clip((values - centre) / scale, LOWEST, HIGHEST) - LOWEST) / STEP).astype(
            np.intp
        )
        for values in (score, unrelated)
    )
    counts = np.bincount(chance_bins, minlength=size).astype(float)
    bandwidth = max(unrelated.std() / scale * len(unrelated) ** -0.2, 0.1)
    chance = (gaussian_filter1d(counts, bandwidth / STEP) / STEP + 0.2) / len(unrelated)
    ratios = (SHAPES / chance.astype(np.float32)).take(bins, axis=1)
    between_rivals = np.zeros(len(known))
    between_rivals[known] = sharpness * (score - centre)
    return Reading(full_ratios(ratios, known), PSEUDO_COUNTS, score=between_rivals)
