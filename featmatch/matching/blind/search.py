"""One run without m/z: `Search` finds a rough coupling, and `refine` turns it into probabilities.

Both score each pair as a log likelihood ratio, given the coupling of the other features.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array

from featmatch.matching.blind import priors
from featmatch.matching.blind.problem import Features, Problem, specimen_closeness
from featmatch.model.arrays import Array, Floats
from featmatch.solvers.dense_evidence import (
    ScoreTable,
    assumed_agreement,
    closeness,
    cross_fitted_closeness,
    embed,
    fitted_agreement,
    leading_pairs,
    subtract_rivals,
    weighted_ranks,
)
from featmatch.solvers.partial_matching import Pairs, propagate_beliefs
from featmatch.solvers.scores import standard_scores
from featmatch.solvers.sparse_gw import compress

Traits = dict[str, ScoreTable]

# Smaller entries change nothing, and their products would be slow subnormal numbers.
LOWEST_EXPONENT = -30.0


class Search:
    """Annealing for one problem. What its runs have in common is computed once."""

    def __init__(self, problem: Problem, specimens: Array | None) -> None:
        self._problem, self._specimens = problem, specimens
        self._profiles = _leading_components(problem.a), _leading_components(problem.b)
        self._quantiles = [
            _correlation_quantiles(study.profiles) for study in (problem.a, problem.b)
        ]
        everyone = np.ones(len(problem.a)), np.ones(len(problem.b))
        self._traits = {
            name: assumed_agreement(*trait_values(problem, name, everyone), priors.STARTING_WIDTH)
            for name in problem.a.traits
        }

    def run(self, rng: np.random.Generator, first_trust: float) -> Array:
        """Repeat `P = couple(beta G(P) + F)` from a random start, with beta rising.

        G is the closeness that the coupling P gives, in its natural unit, and F holds the scores
        that do not depend on P. In G, pairs other than anchors weigh from `first_trust` up to 1.
        """
        problem = self._problem
        fixed = self._fixed_scores(self._traits)
        scores = self._resemblance()
        scores += fixed
        scores += rng.standard_normal(problem.shape, dtype=np.float32)
        coupling = couple(problem, scores)
        trusts = np.geomspace(first_trust, 1, priors.SEARCH_STEPS).tolist()
        betas = np.linspace(*priors.SEARCH_SHARPNESS, priors.SEARCH_STEPS).tolist()
        for step, (trust, beta) in enumerate(zip(trusts, betas, strict=True)):
            scores = closeness(*self._places(coupling, trust))
            scores *= beta / subtract_rivals(scores, priors.RIVALS)
            if step == priors.SEARCH_STEPS // 2:
                others = scores if self._specimens is None else scores + self._specimens
                traits = fit_traits(problem, others, (coupling.sum(axis=1), coupling.sum(axis=0)))
                fixed = self._fixed_scores(traits)
            scores += fixed
            coupling = couple(problem, scores)
        return coupling

    def _places(self, coupling: Array, trust: float) -> tuple[Array, Array]:
        anchors = tuple(self._problem.anchors.T)
        trusted = trust * coupling
        trusted[anchors] = coupling[anchors]
        return embed(*self._profiles, trusted, priors.SEARCH_RIDGE)

    def _fixed_scores(self, traits: Traits) -> Array:
        scores = np.zeros(self._problem.shape, dtype=np.float32)
        if self._specimens is not None:
            scores += self._specimens
        for trait in traits.values():
            trait.add_to(scores)
        return scores

    def _resemblance(self) -> Array:
        """Score pairs by the quantiles of their correlations, which need no coupling."""
        x, y = self._quantiles
        # An extra coordinate keeps any two features at least 1 apart, so that none is too sure.
        extra = [(0, 0), (0, 1)]
        scores = closeness(np.pad(x, extra, constant_values=1), np.pad(y, extra))
        scores *= priors.RESEMBLANCE_WEIGHT
        return scores


def _leading_components(study: Features) -> Array:
    count = max(len(study) // priors.FEATURES_PER_COMPONENT, priors.FEWEST_COMPONENTS)
    return compress(study.profiles * study.profiles.shape[1] ** 0.5, count)


def _correlation_quantiles(profiles: Array) -> Array:
    correlations = profiles @ profiles.T
    np.fill_diagonal(correlations, 0)
    correlations.sort(axis=1)
    places = np.multiply(priors.RESEMBLANCE_QUANTILES, len(profiles) - 1).astype(int)
    fisher = np.arctanh(correlations[:, places].clip(-0.99, 0.99))
    return np.column_stack([standard_scores(column) for column in fisher.T]).astype(np.float32)


def couple(problem: Problem, scores: Array) -> Array:
    """Turn `scores`, in place, into `diag(u) exp(scores) diag(v)` by one step of Sinkhorn scaling.

    Each feature of the smaller study gets a mass of about 1, and no feature more.
    """
    problem.rule_out(scores)
    problem.add_prior_odds(scores)
    kernel = scores if len(problem.a) <= len(problem.b) else scores.T
    kernel -= kernel.max(axis=1, keepdims=True)
    np.exp(np.maximum(kernel, LOWEST_EXPONENT, out=kernel), out=kernel)
    columns = 1 / ((1 / kernel.sum(axis=1)) @ kernel)
    rows = 1 / (kernel @ columns)
    kernel *= columns / np.maximum(columns * (rows @ kernel), 1)
    kernel *= rows[:, None]
    return scores


@dataclass(frozen=True)
class Matching:
    """Probabilities that pairs are alike enough to match. Stand-ins are still among them."""

    pairs: Pairs
    weights: Floats
    rounds: int = 0
    converged: bool = True

    @property
    def steady(self) -> float:
        """The pairs that two draws from these probabilities would have in common."""
        return float(self.weights @ self.weights)

    def dense(self) -> Array:
        matrix = np.zeros(self.pairs.shape, dtype=np.float32)
        matrix[self.pairs.rows, self.pairs.columns] = self.weights
        return matrix

    @classmethod
    def mean(cls, matchings: Sequence["Matching"]) -> "Matching":
        shape = matchings[0].pairs.shape
        rows = np.concatenate([one.pairs.rows for one in matchings])
        columns = np.concatenate([one.pairs.columns for one in matchings])
        weights = np.concatenate([one.weights for one in matchings]) / len(matchings)
        total = coo_array((weights, (rows, columns)), shape).tocsr().tocoo()
        return cls(
            Pairs(total.row.astype(np.intp), total.col.astype(np.intp), shape),
            total.data,
            max(one.rounds for one in matchings),
            all(one.converged for one in matchings),
        )


def refine(
    problem: Problem, specimens: Array | None, start: Array, rng: np.random.Generator
) -> Matching:
    """Alternate between scoring pairs and matching them, and average the last rounds.

    Each round draws new folds, so single pairs never come to rest. The rounds end when the number
    of steady pairs does.
    """
    pairs = leading_pairs(start, priors.RIVALS)
    history = [Matching(pairs, start[pairs.rows, pairs.columns].astype(float))]
    # A count of up to n pairs varies by at most half the root of n by chance.
    tolerance = priors.TOLERANCE * min(problem.shape) + min(problem.shape) ** 0.5 / 2
    for rounds in range(1, priors.MOST_ROUNDS + 1):
        history.append(_rematch(problem, specimens, history[-1], rng))
        recent = history[-priors.AVERAGED_ROUNDS :]
        converged = (
            rounds > priors.AVERAGED_ROUNDS
            and abs(recent[-1].steady - recent[0].steady) < tolerance
        )
        if converged:
            break
    mean = Matching.mean(recent)
    return Matching(mean.pairs, mean.weights, rounds, converged)


def _rematch(
    problem: Problem, specimens: Array | None, last: Matching, rng: np.random.Generator
) -> Matching:
    counts = last.weights > priors.NEGLIGIBLE
    pairs, weights = last.pairs[counts], last.weights[counts]
    scores = correlation_scores(problem, pairs, weights, priors.FOLDS, rng)
    if specimens is not None:
        scores += specimens
    to_leads(problem, scores, pairs, weights)
    typical_lead = typical(scores[pairs.rows, pairs.columns], weights)
    problem.rule_out(scores)
    _to_log_odds(scores, typical_lead, weights.sum())
    anchors = problem.anchors
    problem.add_prior_odds(scores, len(anchors) - weights[pairs.among(anchors)].sum())
    pairs = leading_pairs(scores, priors.RIVALS)
    log_odds = scores[pairs.rows, pairs.columns].astype(float)
    weights = propagate_beliefs(pairs, log_odds, sweeps=priors.SWEEPS)[0]
    # After so few sweeps a column can still hold a little more than 1.
    return Matching(pairs, weights / np.maximum(pairs.column_sums(weights), 1)[pairs.columns])


def _to_log_odds(leads: Array, typical_lead: float, matched: float) -> None:
    """Turn the leads s, in place, into log odds against leaving both features unmatched.

    They are `(s_ij - b_ij) + slope (b_ij - threshold typical) + prior`, where b_ij is the mean of
    the best lead in the row and the best in the column. The first term says which partner a feature
    has, and the second whether it has one. The prior grows with the shares p and q of the two
    studies that are matched, as `log(sqrt(p q) / ((1 - p) (1 - q)))`.
    """
    shares = np.clip(matched, 1, priors.LARGEST_OVERLAP * min(leads.shape)) / np.array(leads.shape)
    prior = priors.LEAD_LOG_ODDS + priors.OVERLAP_WEIGHT * np.log(shares**0.5 / (1 - shares)).sum()
    offset = float(prior - priors.LEAD_SLOPE * priors.LEAD_THRESHOLD * typical_lead)
    best_in_row, best_in_column = leads.max(axis=1, keepdims=True), leads.max(axis=0)
    leads -= (1 - priors.LEAD_SLOPE) / 2 * best_in_row - offset
    leads -= (1 - priors.LEAD_SLOPE) / 2 * best_in_column


def correlation_scores(
    problem: Problem, pairs: Pairs, weights: Floats, folds: int, rng: np.random.Generator
) -> Array:
    """How alike the coupled pairs predict two features, up to a constant for each feature."""
    if not problem.n_samples:
        return np.zeros(problem.shape, dtype=np.float32)
    profiles = problem.a.profiles, problem.b.profiles
    scores = cross_fitted_closeness(*profiles, pairs, weights, rng, ridge=priors.RIDGE, folds=folds)
    scores *= _power(min(problem.n_samples, *problem.shape))
    return scores


def specimen_scores(problem: Problem) -> Array | None:
    """How closely two features follow each other over the specimens that both studies measured."""
    if not problem.n_shared:
        return None
    scores = specimen_closeness(problem.a.shared, problem.b.shared)
    scores *= _power(problem.n_shared)
    subtract_rivals(scores, priors.RIVALS)
    return scores


def _power(dimensions: int) -> float:
    """The k with which the likelihood of a match falls as `(squared distance)^-k`."""
    return float(min(priors.POWER_PER_ROOT_SAMPLE * dimensions**0.5, priors.LARGEST_POWER))


def trait_values(
    problem: Problem, name: str, matched: tuple[Array, Array]
) -> tuple[Floats, Floats]:
    """A trait in both studies. Retention times become ranks, as gradients differ in shape."""
    x, y = problem.a.traits[name], problem.b.traits[name]
    if name == "rt":
        return weighted_ranks(x, matched[0]), weighted_ranks(y, matched[1])
    return x, y


def fit_traits(problem: Problem, scores: Array, matched: tuple[Array, Array]) -> Traits:
    """Learn the traits from `scores`, which hold the other evidence, and drop those unrelated."""
    if not problem.a.traits:
        return {}
    scores = scores.copy()
    problem.rule_out(scores)
    problem.add_prior_odds(scores)
    pairs = leading_pairs(scores, priors.RIVALS)
    shares = np.exp(scores[pairs.rows, pairs.columns] - scores.max(axis=1)[pairs.rows], dtype=float)
    shares *= priors.LISTED_SHARE / (pairs.row_sums(shares)[pairs.rows] + 1e-300)
    counts = shares > priors.NEGLIGIBLE
    pairs, shares = pairs[counts], shares[counts]
    traits = {}
    for name in problem.a.traits:
        x, y = trait_values(problem, name, matched)
        table, gain = fitted_agreement(x, y, matched, pairs, shares)
        if gain > priors.TRAIT_GAIN:
            traits[name] = table
    return traits


def to_leads(problem: Problem, scores: Array, pairs: Pairs, weights: Floats) -> Traits:
    """Add the traits to `scores`, in place, and make each pair's total relative to its rivals'."""
    traits = fit_traits(problem, scores, (pairs.row_sums(weights), pairs.column_sums(weights)))
    for trait in traits.values():
        trait.add_to(scores)
    subtract_rivals(scores, priors.RIVALS)
    return traits


def typical(values: Array, weights: Floats) -> float:
    """The mean over the matches. Cubing the weights leaves out the doubtful ones."""
    return float(values @ weights**3 / (np.sum(weights**3) + 1e-30))
