"""Alternate between refitting the evidence to the coupling, and the coupling to the evidence."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from featmatch.matching import priors
from featmatch.matching.candidates import Candidates, first_log_odds
from featmatch.matching.evidence import TERMS
from featmatch.matching.evidence.likelihoods import Context, RtCurve, Term
from featmatch.matching.evidence.retention import Retention
from featmatch.matching.fused.chance import Likeness, stand_ins_per_match, with_unseen
from featmatch.matching.fused.score import (
    LogOdds,
    Mixture,
    PriorOdds,
    TermFit,
    anchor_reliability,
    log_odds,
)
from featmatch.model.arrays import Floats
from featmatch.model.progress import Progress
from featmatch.solvers.partial_matching import matching_marginals, propagate_beliefs

CURVES, FIRST_CURVE_ROUNDS = ("mz", "rt"), 2
MAX_ROUNDS, STEPS_PER_ROUND, SWEEPS = 25, 2, 8
# The share of the coupling that may still move in the last round.
TOLERANCE = 0.01
# A term that was dropped this often is not tried again, or the rounds might never settle.
MOST_EXITS = 2
MOST_UPSCALING = 4


class Model:
    """The fit of one pair of LC methods. `score.py` states what it adds up."""

    def __init__(
        self, candidates: Candidates, kinds: Sequence[str], anchored: NDArray[np.bool_]
    ) -> None:
        """Fit the first curves. The other `kinds` of evidence join in `fit`."""
        self.candidates, self._pairs, self._kinds = candidates, candidates.rivalry, kinds
        self.terms = self._terms_of(kind for kind in kinds if kind in CURVES)
        self._mixture = Mixture(candidates.log_crowd, candidates.isomer_share)
        self._prior, self.likeness = PriorOdds(candidates), Likeness.of(candidates)
        self.anchored, self.rounds, self.converged = anchored, 0, False
        self._leading = anchored  # Unlike those added later, these anchors lead the curves.
        self._exits: Counter[Term] = Counter()
        start = first_log_odds(self._strength(candidates.n_real)) + np.log(candidates.same_formula)
        start[anchored] = logit(anchor_reliability(np.empty(0)))
        self._coupling, self._messages = propagate_beliefs(self._pairs, start, sweeps=SWEEPS)
        self._find_curves()

    @property
    def weights(self) -> Floats:
        """The coupling, with nothing on the decoys."""
        return self._coupling * self.candidates.is_real

    @property
    def curve(self) -> RtCurve | None:
        in_use = (term for term in self._mixture.fits if isinstance(term, Retention))
        return next((term.curve for term in in_use), None)

    def bears_out(self, anchored: NDArray[np.bool_]) -> bool:
        """Whether most of these pairs are matched already, so that no fresh start is needed."""
        return bool(self.weights[anchored].sum() >= anchored.sum() / 2)

    def add_anchors(self, anchored: NDArray[np.bool_]) -> None:
        """Anchors that only confirm the fit leave it settled, so that other pairs stay put."""
        before, self.anchored = self.weights, anchored
        self._project()
        self.converged = self.converged and self._has_settled(before)

    def fit(self, context: Context, progress: Progress) -> None:
        """Run until the coupling settles. It may be called again."""
        if self.rounds == 0:
            self.terms |= self._terms_of(kind for kind in self._kinds if kind not in CURVES)
        self._exits.clear()
        for _ in range(MAX_ROUNDS):
            progress("Matching", self.rounds, None)
            before = self.weights
            for term in self.terms:
                if self._exits[term] < MOST_EXITS:
                    weights = self._weights_for(term)
                    self._refit(term, replace(context, weights=weights, curve=self.curve))
            for _ in range(STEPS_PER_ROUND):
                self._learn()
                self._prior.refit(self._coupling)
                self._project()
            self.rounds += 1
            self.converged = self._has_settled(before)
            if self.converged:
                break

    def marginals(self) -> Floats:
        """Each pair's probability, given that the studies overlap.

        The stand-ins that the count misses enter only here. Within the rounds, fewer matches would
        imply more of them, and so on.
        """
        stand_ins = with_unseen(self._stand_ins(), self.candidates, self.weights)
        return matching_marginals(self._pairs, self._log_odds(stand_ins).total)

    def log_likelihood(self) -> float:
        """Roughly, against all pairs being strangers. It compares starts on the same pairs."""
        as_match = self._mixture.as_match(self._mixture.joint()) * self.candidates.is_real
        strength = self._strength(self.weights.sum())
        return float(np.log1p(self._pairs.row_sums(as_match * strength)).sum())

    def log_ratios(self) -> dict[str, Floats]:
        """What each kind of evidence alone says of each pair, match against chance."""
        ratios: dict[str, Floats] = {}
        for term, fit in self._mixture.fits.items():
            kind = self.terms[term]
            ratios[kind] = ratios.get(kind, 0) + self._mixture.log_ratio(fit)
        if self.anchored.any():
            ratios["anchors"] = self.log_odds.anchor
        return ratios

    def _terms_of(self, kinds: Iterable[str]) -> dict[Term, str]:
        return {term: kind for kind in kinds for term in TERMS[kind](self.candidates)}

    def _find_curves(self) -> None:
        """Fit m/z and RT to the strong pairs and the anchors, before the weak pairs have a say."""
        for _ in range(FIRST_CURVE_ROUNDS):
            weights = self._favouring_strong(self.weights)
            for term in self.terms:
                self._refit(term, Context(weights))
            self._project()
            self._learn()
            self._project()

    def _has_settled(self, before: Floats) -> bool:
        """Where hardly anything matches, the movement is judged against the candidates instead."""
        size = max(self.weights.sum(), self.candidates.n_real / 10, 10)
        return bool(np.abs(self.weights - before).sum() < TOLERANCE * size)

    def _strength(self, n_matches: float) -> Floats:
        """The pairs' strengths, which are flattened where there is no pair to spare."""
        return self.candidates.strength ** (n_matches / (n_matches + priors.FEW_MATCHES))

    def _favouring_strong(self, weights: Floats) -> Floats:
        """Weigh by strength, scaled up to the number of equal pairs that would say as much."""
        strength = self._strength(weights.sum())
        favoured = weights * strength + 1e-9
        favoured *= np.clip(favoured.sum() / (favoured @ strength + 1e-9), 1, MOST_UPSCALING)
        each = np.clip(favoured.sum() / (self._leading.sum() + 1), 1, priors.ANCHOR_WEIGHT)
        favoured[self._leading] = each * weights[self._leading] + 1e-9
        return favoured

    def _weights_for(self, term: Term) -> Floats:
        weights = self.weights
        if term.pairs_vote and (fit := self._mixture.fits.get(term)):
            without = self.log_odds.total - self._mixture.log_ratio(fit)
            weights = propagate_beliefs(self._pairs, without, sweeps=SWEEPS)[0]
            weights *= self.candidates.is_real
        return self._favouring_strong(weights) if term.favours_strong else weights + 1e-12

    def _refit(self, term: Term, context: Context) -> None:
        """Refit one term, and let it count only if it raises the likelihood."""
        mixture, without = self._mixture, self.weights
        fit = mixture.fits.pop(term, None)
        if was_used := fit is not None:
            odds = without * mixture.as_chance(fit.by_class) / mixture.as_match(fit.by_class)
            without = odds / (odds + 1 - without + 1e-12)
        if (shapes := term.refit(context, restart=not was_used)) is not None:
            if fit is None:
                fit = TermFit(shapes)
            else:
                fit.apply(shapes)
            gain = np.log1p(without * (mixture.as_match(fit.by_class) - 1)).sum()
            if gain > (priors.GAIN_TO_STAY if was_used else priors.GAIN_TO_ENTER):
                mixture.fits[term] = fit
                return
        self._exits[term] += was_used

    def _learn(self) -> None:
        matched, curve = self.weights, self.curve
        twin_share = curve.twin_share if curve else None
        self._mixture.learn(matched, self.candidates.is_real - matched, twin_share)

    def _project(self) -> None:
        """Score the pairs, and find the coupling in which each feature has at most one partner."""
        self.log_odds = self._log_odds(self._stand_ins())
        self._coupling, self._messages = propagate_beliefs(
            self._pairs, self.log_odds.total, self._messages, sweeps=SWEEPS
        )

    def _log_odds(self, stand_ins: float) -> LogOdds:
        prior, mixture = self._prior.log_odds, self._mixture
        return log_odds(prior, mixture, stand_ins, self._pairs, self._coupling, self.anchored)

    def _stand_ins(self) -> float:
        if (curve := self.curve) is None:
            return 0.0
        return stand_ins_per_match(self.candidates, curve, self.weights, self.likeness)
