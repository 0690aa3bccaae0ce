"""Alternate between refitting the evidence to the coupling, and the coupling to the evidence."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence import anchors, terms_of
from featmatch.matching.evidence.likelihoods import Context, Drift, Term
from featmatch.matching.evidence.rt import Retention
from featmatch.matching.fused.mixture import Blend, Mixture
from featmatch.matching.fused.prior_odds import PriorOdds, Stock, stand_ins_per_match
from featmatch.model.progress import Progress
from featmatch.solvers.pairs import Floats
from featmatch.solvers.partial_matching import matching_marginals, propagate_beliefs

MAX_ROUNDS = 25
# The share of the coupling that may still move in the last round.
TOLERANCE = 0.01
FORCED_LOG_ODDS = 50.0
# A term that was dropped this often is not tried again, or the rounds might never settle.
MOST_EXITS = 2
CURVES = ("mz", "rt")
# These depend on what was sampled, so they are trusted as far as the studies' compounds are alike.
BIOLOGY = ("level", "correlation")


class Model:
    """A pair's score is its log prior odds plus the log likelihood ratio of its evidence."""

    def __init__(
        self,
        candidates: Candidates,
        kinds: Sequence[str],
        anchored: NDArray[np.bool_],
        forced: NDArray[np.bool_],
    ) -> None:
        """Fit the first curves. The other `kinds` of evidence join in `fit`."""
        self.candidates, self._pairs, self._kinds = candidates, candidates.rivalry, kinds
        self.terms = self._terms_of(kind for kind in kinds if kind in CURVES)
        self._mixture, self._prior = (
            Mixture(candidates.log_crowd, candidates.isomer_share),
            PriorOdds(candidates),
        )
        self.stock = Stock.of(candidates)
        self.anchored, self._forced = anchored, forced
        self.rounds, self.converged = 0, False
        self.anchor_log_ratios, self._anchor_bonus = np.empty(0), np.zeros(len(candidates))
        self._exits: Counter[Term] = Counter()
        power = candidates.n_real / (candidates.n_real + priors.FEW_MATCHES)
        start = np.log((4 * candidates.strength**power + 1e-3) * candidates.same_formula)
        self._scores = np.where(anchored, logit(anchors.reliability(np.empty(0))), start)
        self._coupling, self._messages = propagate_beliefs(self._pairs, self._scores, sweeps=10)
        self._find_curves()

    def bears_out(self, anchored: NDArray[np.bool_]) -> bool:
        """Whether most of these pairs are matched already, so that no fresh start is needed."""
        return bool(self.weights[anchored].sum() >= anchored.sum() / 2)

    def fit(self, context: Context, progress: Progress) -> Floats:
        """Run until the coupling settles, and return the confidences. It may be called again."""
        if self.rounds == 0:
            self.terms |= self._terms_of(kind for kind in self._kinds if kind not in CURVES)
        self._exits.clear()
        for _ in range(MAX_ROUNDS):
            progress("Matching", self.rounds, None)
            before = self.weights
            self._step([term for term in self.terms if self._exits[term] < MOST_EXITS], context)
            self._step([term for term in self._mixture.blends if not term.is_costly], context)
            self.rounds += 1
            size = max(self.weights.sum(), self.candidates.n_real / 10, 10)
            self.converged = bool(np.abs(self.weights - before).sum() < TOLERANCE * size)
            if self.converged:
                break
        return matching_marginals(self._pairs, self._scores - self._doubt_of_short_lists())

    def log_likelihood(self) -> float:
        """Roughly, against all pairs being strangers. It compares starts on the same pairs."""
        as_match = self._mixture.as_match(self._mixture.joint()) * self._strength()
        return float(np.log1p(self._pairs.row_sums(as_match * self.candidates.is_real)).sum())

    @property
    def weights(self) -> Floats:
        """The coupling, with nothing on the decoys."""
        return self._coupling * self.candidates.is_real

    @property
    def drift(self) -> Drift | None:
        in_use = (term for term in self._mixture.blends if isinstance(term, Retention))
        return next((term.drift() for term in in_use), None)

    def log_ratios(self) -> dict[str, Floats]:
        """What each kind of evidence alone says of each pair, match against chance."""
        mixture, ratios = self._mixture, dict[str, Floats]()
        for term, blend in mixture.blends.items():
            ratio = np.log(mixture.as_match(blend.trusted) / mixture.as_chance(blend.trusted))
            ratios[self.terms[term]] = ratios.get(self.terms[term], 0) + ratio
        if self.anchored.any():
            ratios["anchors"] = self._anchor_bonus.copy()
        return ratios

    def _terms_of(self, kinds: Iterable[str]) -> dict[Term, str]:
        return {term: kind for kind in kinds for term in terms_of(kind, self.candidates)}

    def _find_curves(self) -> None:
        """Fit m/z and RT to the strong pairs and the anchors, before the weak pairs have a say."""
        for _ in range(2):
            weights = self._strong_weights()
            anchor_weight = np.clip(
                weights.sum() / (self.anchored.sum() + 1), 1, priors.ANCHOR_WEIGHT
            )
            weights[self.anchored] = anchor_weight * self.weights[self.anchored] + 1e-9
            for term in self.terms:
                self._refit(term, Context(weights))
            self._project()
            self._learn()
            self._project()

    def _strength(self) -> Floats:
        n_matches = self.weights.sum()
        power = n_matches / (n_matches + priors.FEW_MATCHES)
        return self.candidates.strength**power

    def _strong_weights(self) -> Floats:
        strength = self._strength()
        weights = self.weights * strength + 1e-9
        # Scaled up to the number of equal pairs that would be as informative.
        return weights * np.clip(weights.sum() / (weights @ strength + 1e-9), 1, 4)

    def _step(self, terms: list[Term], context: Context) -> None:
        for term in terms:
            weights = self._strong_weights() if self.terms[term] in CURVES else self.weights + 1e-12
            self._refit(term, replace(context, weights=weights, drift=self.drift))
        self._learn()
        self._prior.refit(self._coupling)
        self._project()

    def _refit(self, term: Term, context: Context) -> None:
        """Refit one term, and let it count only if it raises the likelihood."""
        mixture, without = self._mixture, self.weights
        blend = mixture.blends.pop(term, None)
        if was_used := blend is not None:
            odds = without * mixture.as_chance(blend.by_class) / mixture.as_match(blend.by_class)
            without = odds / (odds + 1 - without + 1e-12)
        if (shapes := term.refit(context, restart=not was_used)) is not None:
            blend = blend or Blend(
                shapes, self.stock.likeness if self.terms[term] in BIOLOGY else 1
            )
            blend.apply(shapes)
            gain = np.log1p(without * (mixture.as_match(blend.by_class) - 1)).sum()
            if gain > (priors.GAIN_TO_STAY if was_used else priors.GAIN_TO_ENTER):
                mixture.blends[term] = blend
                return
        self._exits[term] += was_used

    def _learn(self) -> None:
        matched, drift = self.weights, self.drift
        unmatched = self.candidates.is_real - matched
        beaten = np.clip(self._pairs.end_sums(matched) - 2 * matched, 0, unmatched)
        self._mixture.learn(
            matched, beaten, unmatched - beaten, drift.twin_share if drift else None
        )

    def _project(self) -> None:
        joint = self._mixture.joint()
        log_match = np.log(self._mixture.as_match(joint))
        log_chance = np.log(self._mixture.as_chance(joint, self._least_twin_share()))
        scores = self._prior.log_odds + log_match - log_chance
        if self.anchored.any():
            # A wrong anchor is mostly an isomer, so its mass does not vouch for it.
            as_wrong = np.maximum(log_chance, np.log(self._mixture.as_isomer(joint)))
            self.anchor_log_ratios = (log_match - as_wrong)[self.anchored]
            bonus = anchors.log_bonus(self.anchor_log_ratios, scores[self.anchored])
            self._anchor_bonus[self.anchored] = bonus
        self._scores = (
            scores
            + priors.RIVALRY * self._among_rivals(log_chance)
            + self._anchor_bonus
            + FORCED_LOG_ODDS * self._forced
        )
        self._coupling, self._messages = propagate_beliefs(
            self._pairs, self._scores, self._messages, sweeps=8
        )

    def _least_twin_share(self) -> Floats | float:
        """The share of twins among chance pairs that gives as many stand-ins as there must be."""
        if (drift := self.drift) is None:
            return 0.0
        per_match = stand_ins_per_match(self.candidates, drift, self.weights)
        return self.stock.likeness**priors.STOCK_POWER * per_match * np.exp(self._prior.log_odds)

    def _doubt_of_short_lists(self) -> Floats:
        """What the stand-ins that the fit missed take from the scores.

        It stays out of the rounds, where fewer matches would imply more stand-ins, and so on.
        """
        n_listed = len(self.candidates.a)
        n_absent = max(n_listed - self.weights.sum(), 0)
        unseen = priors.UNSEEN_STAND_INS * n_absent / (n_absent + priors.FEW_ABSENT)
        unseen /= 1 + (n_listed / priors.SHORT_LIST) ** 2
        mixture, joint, counted = self._mixture, self._mixture.joint(), self._least_twin_share()
        with_unseen = mixture.as_chance(joint, (1 + unseen) * counted)
        return np.log(with_unseen / mixture.as_chance(joint, counted))

    def _among_rivals(self, log_chance: Floats) -> Floats:
        """The correction that judges the rivals for a feature by their likelihood as a match.

        A close resemblance is discounted because isomers show it too. But whichever rival wins,
        the loser is that isomer, so all of them should take the discount of the likely winner.
        """
        discount = log_chance
        for blend in self._mixture.blends.values():
            if blend.shapes.score is not None:
                levelled_off = np.log(self._mixture.as_match(blend.by_class))
                discount = discount + blend.shapes.score - levelled_off
        pairs, coupling, own_weight = self._pairs, self._coupling, 0.1
        total = pairs.end_sums(coupling * discount) + own_weight * discount
        return discount - total / (pairs.end_sums(coupling) + own_weight)
