"""Evidence from a similarity of two features: of correlations, shapes, specimens or spectra.

Each term scores the candidates and some random pairs. `similarity_likelihoods` then describes a
candidate's score by where it lies between those of the matches and those of the random pairs.
"""

import numpy as np
from numpy.typing import NDArray

from featmatch.chemistry.spectra import similarity
from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import (
    Context,
    Likelihoods,
    Term,
    full_ratios,
    trust_from,
)
from featmatch.matching.masses import NOMINAL_MASS
from featmatch.matching.side import Side, profiles_of_both
from featmatch.model.arrays import Floats, Indices
from featmatch.solvers.partial_matching import Pairs
from featmatch.solvers.scores import bell, fit_logistic, standard_scores, weighted_correlation
from featmatch.solvers.sparse_gw import CrossFit
from featmatch.solvers.trend import blurred

RANDOM_PAIRS, N_FOLDS = 2000, 5
MOST_SPECIMENS, PAIRS_FOR_TRUST = 300, 250
# Correlations are shrunk by this before Fisher's z, which would be infinite at 1.
NEARLY_ONE = 0.995
# A pair that agrees poorly still has this weight as a yardstick for the others.
LEAST_QUALITY = 0.05

# The shapes are bells along the score, in standard deviations from the mean of the matches.
LOWEST, HIGHEST, STEP = -14.0, 3.0, 0.025
CENTRES = np.array([-12, -10, -8, -6.5, -5, -4, -3, -2.2, -1.4, -0.7, 0, 0.7, 1.4, 2.2])
WIDTHS = 0.9 * np.gradient(CENTRES)


def _tabulate_shapes() -> NDArray[np.float32]:
    z = np.arange(LOWEST, HIGHEST + STEP / 2, STEP)
    densities = bell(z - CENTRES[:, None], WIDTHS[:, None])
    return (densities / (densities.sum(axis=1, keepdims=True) * STEP)).astype(np.float32)


def _pseudo_counts(scores: priors.ClassScores) -> Floats:
    """Spread a class's pseudo-count over the bells as Student's distribution of freedom 4."""
    shares = WIDTHS / (1 + ((CENTRES - scores.centre) / scores.width) ** 2 / 4) ** 2.5
    return np.append(scores.pseudo_count * shares / shares.sum(), scores.unrelated_pseudo_count)


SHAPES = _tabulate_shapes()
PSEUDO_COUNTS = np.array([_pseudo_counts(priors.SIMILARITY_CLASSES[c]) for c in priors.CLASSES])


def similarity_likelihoods(
    scores: Floats,
    weights: Floats,
    known: NDArray[np.bool_],
    *,
    sharpness: float | None = None,
    trust: float = 1.0,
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
    scale = np.sqrt(np.pi / 2) * deviations / (weights.sum() + 3)
    lead = centre - unrelated.mean()
    standard_error = unrelated.std() * np.linalg.norm(weights) / weights.sum()
    if not scale > 1e-9 or lead <= priors.SMALLEST_SIMILARITY_LEAD * standard_error:
        return None
    bins, chance_bins = (
        np.rint((np.clip((values - centre) / scale, LOWEST, HIGHEST) - LOWEST) / STEP).astype(int)
        for values in (score, unrelated)
    )
    # A kernel density of the random pairs by Scott's rule, which is nowhere zero.
    counts = np.bincount(chance_bins, minlength=SHAPES.shape[1]).astype(float)
    bandwidth = max(unrelated.std() / scale * len(unrelated) ** -0.2, 0.1)
    chance = (blurred(counts, bandwidth / STEP) / STEP + 0.2) / len(unrelated)
    ratios = (SHAPES / chance.astype(np.float32)).take(bins, axis=1)
    if sharpness is None:
        sharpness = 2 * lead / (scale**2 + unrelated.var())
    between_rivals = np.zeros(len(known))
    between_rivals[known] = sharpness * (score - centre)
    return Likelihoods(full_ratios(ratios, known), PSEUDO_COUNTS, trust=trust, score=between_rivals)


def _random_partners(
    candidates: Candidates, known: NDArray[np.bool_], folds: Indices | None = None
) -> tuple[Indices, Indices]:
    """The positions, among the `known` candidates, of random pairs of them that share a fold.

    They are drawn by the features' own lots, so that a feature more or less changes few of them.
    """
    pairs = candidates.pairs[known]
    drawn = np.argsort((candidates.a.lots[pairs.rows] + candidates.b.lots[pairs.columns]) % 1)
    drawn = drawn[:RANDOM_PAIRS]
    fold = np.zeros(len(drawn), dtype=np.intp) if folds is None else folds[drawn]
    drawn, fold = drawn[np.argsort(fold, kind="stable")], np.sort(fold)
    # Each is paired with the next of its fold, and where there are few, with further ones too.
    further, place = np.divmod(np.arange(RANDOM_PAIRS), len(drawn))
    start, size = np.searchsorted(fold, fold[place]), np.bincount(fold)[fold[place]]
    ahead = 1 + further % np.maximum(size - 1, 1)
    return drawn[place], drawn[start + (place - start + ahead) % size]


def _with_random_pairs(candidates: Candidates, known: NDArray[np.bool_]) -> Pairs:
    return _followed_by_crossed(candidates.pairs[known], *_random_partners(candidates, known))


def _followed_by_crossed(pairs: Pairs, first: Indices, second: Indices) -> Pairs:
    return pairs.followed_by(Pairs(pairs.rows[first], pairs.columns[second], pairs.shape))


def _has_enough(candidates: Candidates, known: NDArray[np.bool_]) -> bool:
    return int(np.count_nonzero(known & candidates.is_real)) >= priors.FEWEST_PAIRS


def correlation_terms(candidates: Candidates) -> list[Term]:
    can_correlate = candidates.a.has_correlations and candidates.b.has_correlations
    is_possible = can_correlate and _has_enough(candidates, candidates.usable)
    return [Correlation(candidates)] if is_possible else []


class Correlation(Term):
    """Do the two features correlate with the same others?

    The gradient of the Gromov-Wasserstein objective, scaled to a cosine, says how well they do. The
    score is a logistic regression of the coupling on such cosines.
    """

    def __init__(self, candidates: Candidates) -> None:
        self._candidates, self._known = candidates, candidates.usable
        # Rivals share a nominal mass and so a fold; a compound's isotopes fall in other folds.
        folds = np.rint(candidates.mass[self._known] / NOMINAL_MASS).astype(np.intp) % N_FOLDS
        first, second = _random_partners(candidates, self._known, folds)
        scored = _followed_by_crossed(candidates.pairs[self._known], first, second)
        profiles = profiles_of_both(candidates.a, candidates.b)
        self._cross_fit = CrossFit(*profiles, scored, np.concatenate([folds, folds[first]]))
        self._prior, self._widths = np.transpose(list(priors.CORRELATION_COEFFICIENTS.values()))
        self._coefficients = self._prior
        self._quality = np.ones(len(scored))

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        weights = np.append(context.weights[self._known], np.zeros(RANDOM_PAIRS))
        agreement = self._cross_fit.agreement(weights * self._quality, context.other_methods)
        self._quality = np.clip(agreement[1, 0], LEAST_QUALITY, 1)
        predictors = _predictors(agreement, weights)
        self._coefficients = fit_logistic(
            predictors, weights, start=self._coefficients, prior=self._prior, widths=self._widths
        )
        return similarity_likelihoods(
            self._coefficients @ predictors,
            context.weights,
            self._known,
            sharpness=priors.CORRELATION_SHARPNESS,
            trust=trust_from(self._agreement(context.weights), priors.FULL_TRUST_CORRELATION),
        )

    def _agreement(self, weights: Floats) -> float:
        """How well the correlations of different compounds agree between the studies.

        It is taken over the strongest likely pairs, and corrected for the noise of few samples and
        for the expected share of wrong pairs. With coarse masses most are wrong at first.
        """
        candidates = self._candidates
        best = np.argsort(-weights * self._known * candidates.strength)[:PAIRS_FOR_TRUST]
        pairs, weights = candidates.pairs[best], (weights * self._known)[best]
        first, second = np.triu_indices(len(best), 1)
        mass, times = candidates.mass[best], candidates.a.column("rt")
        time = times[pairs.rows] / (np.nanmax(times, initial=0) or 1)
        is_near = np.abs(mass[first] - mass[second]) < priors.APART_IN_MASS
        is_near |= np.abs(time[first] - time[second]) < priors.APART_IN_TIME
        weights = weights[first] * weights[second] * ~is_near + 1e-12
        both_right = max(weights @ weights / weights.sum(), priors.LEAST_RELIABILITY)
        correlations, reliability = [], 1.0
        for side, features in ((candidates.a, pairs.rows), (candidates.b, pairs.columns)):
            profiles = side.profiles[features]
            correlations.append(found := (profiles @ profiles.T)[first, second].astype(float))
            noise = 1 / side.study.n_obs if side.study.n_obs else 0
            variance = float(np.cov(found, aweights=weights, ddof=0)) + 1e-9
            reliability *= max(1 - noise / variance, priors.LEAST_RELIABILITY)
        agreement = weighted_correlation(correlations[0], correlations[1], weights)
        return agreement / (both_right * reliability**0.5)


def _predictors(agreement: Floats, weights: Floats) -> Floats:
    """The rows of `priors.CORRELATION_COEFFICIENTS`.

    The norms let a cosine be judged against what the pair could reach: 0.8 is good for a noisy
    feature and bad for a strong one.
    """
    cosines = np.arctanh(NEARLY_ONE * np.clip(agreement[:, 0], -1, 1))
    norms, gaps = agreement[:, 1] + agreement[:, 2], agreement[:, 1] - agreement[:, 2]
    for values in (cosines, norms, gaps):
        values -= (values @ weights / (weights.sum() + 1e-9))[:, None]
    raw, whitened = cosines
    return np.vstack(
        [cosines, norms, np.abs(gaps), whitened * norms, raw * norms, np.ones(len(weights))]
    )


def shape_terms(candidates: Candidates) -> list[Term]:
    # A summary has no samples, and brings its shapes.
    sizes = candidates.a.study.n_obs, candidates.b.study.n_obs
    has_shapes = not any(0 < n_samples < priors.FEWEST_SAMPLES for n_samples in sizes)
    return [Shape(candidates)] if has_shapes and _has_enough(candidates, candidates.usable) else []


class Shape(Term):
    """Are the two features' values alike in how skewed, heavy-tailed and patchy they are?

    The score is what all five traits say together under a normal distribution, beyond what level
    and spread say by themselves.
    """

    N_TRAITS, LEVEL, SPREAD, SKEWNESS = 5, 0, 1, 3

    def __init__(self, candidates: Candidates) -> None:
        self._known = candidates.usable
        scored = _with_random_pairs(candidates, self._known)
        a, b = self._traits_of(candidates.a), self._traits_of(candidates.b)
        self._traits = np.vstack([a[:, scored.rows], b[:, scored.columns]])

    @staticmethod
    def _traits_of(side: Side) -> Floats:
        traits = (
            side.column("level"),
            np.log(side.column("spread")),
            np.arcsin(np.sqrt(side.column("missing_fraction"))),
            np.arcsinh(side.column("skewness")),
            np.log(side.column("kurtosis") + 0.1),
        )
        return np.array([standard_scores(values) for values in traits])

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        n, pseudo_pairs = self.N_TRAITS, priors.SHAPE_PSEUDO_PAIRS
        weights = np.append(context.weights[self._known], np.zeros(RANDOM_PAIRS)) + 1e-9
        centred = self._traits - (self._traits @ weights / weights.sum())[:, None]
        covariance = (centred * weights) @ centred.T + pseudo_pairs * np.eye(2 * n)
        covariance /= weights.sum() + pseudo_pairs

        def dependence(in_a: list[int]) -> Floats:
            """The quadratic form of log(joint density / product of each study's own)."""
            in_b, form = [trait + n for trait in in_a], np.zeros((2 * n, 2 * n))
            for rows, sign in ((in_a + in_b, -1), (in_a, 1), (in_b, 1)):
                form[np.ix_(rows, rows)] += sign * np.linalg.inv(covariance[np.ix_(rows, rows)]) / 2
            return form

        form = dependence(list(range(n))) - dependence([self.LEVEL]) - dependence([self.SPREAD])
        agreement = weighted_correlation(
            centred[self.SKEWNESS], centred[self.SKEWNESS + n], weights
        )
        return similarity_likelihoods(
            np.einsum("ij,ij->j", form @ centred, centred),
            context.weights,
            self._known,
            sharpness=priors.SHAPE_SHARPNESS,
            trust=trust_from(agreement, priors.FULL_TRUST_SHAPE),
        )


def specimen_terms(candidates: Candidates) -> list[Term]:
    return [SharedSpecimens(candidates)] if _has_enough(candidates, candidates.usable) else []


class SharedSpecimens(Term):
    """The score is Fisher's z of the two features' correlation over the shared specimens."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._scores: Floats | None = None

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        if context.specimens is None or len(context.specimens[0]) < priors.FEWEST_SAMPLES:
            return None
        candidates = self._candidates
        if self._scores is None:
            in_a, in_b = (s[:: len(s) // MOST_SPECIMENS + 1] for s in context.specimens)
            scored = _with_random_pairs(candidates, candidates.usable)
            correlations = scored.dot(candidates.a.values(in_a), candidates.b.values(in_b))
            self._scores = np.arctanh(NEARLY_ONE * correlations.astype(float))
        return similarity_likelihoods(self._scores, context.weights, candidates.usable)


def spectra_terms(candidates: Candidates) -> list[Term]:
    a, b = candidates.a, candidates.b
    cosines = spectral_similarity(a, b, candidates.pairs)
    known = np.isfinite(cosines)
    if not _has_enough(candidates, known):
        return []
    random = _with_random_pairs(candidates, known)[-RANDOM_PAIRS:]
    return [SpectralMatch(np.append(cosines[known], spectral_similarity(a, b, random)), known)]


def spectral_similarity(a: Side, b: Side, pairs: Pairs) -> Floats:
    """The cosine of each pair's spectra, or NaN where either feature has none."""
    if a.spectra is None or b.spectra is None:
        return np.full(len(pairs), np.nan)
    return similarity(a.spectra, b.spectra, a.order[pairs.rows], b.order[pairs.columns])


class SpectralMatch(Term):
    """The score is the cosine of the two MS/MS spectra."""

    def __init__(self, cosines: Floats, known: NDArray[np.bool_]) -> None:
        self._cosines, self._known = cosines, known

    def refit(self, context: Context, restart: bool) -> Likelihoods | None:
        return similarity_likelihoods(self._cosines, context.weights, self._known)
