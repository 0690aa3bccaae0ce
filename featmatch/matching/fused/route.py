"""Match two studies with masses, method by method."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence import anchors
from featmatch.matching.evidence.likelihoods import Context
from featmatch.matching.fused.chance import Belief, belief_in_overlap, offset_density
from featmatch.matching.fused.model import Model
from featmatch.matching.masses.search import MassDifferences
from featmatch.matching.masses.window import Window
from featmatch.matching.methods import MethodFeatures, pair_methods
from featmatch.matching.priors import FEWEST_SAMPLES
from featmatch.matching.route import NO_SPECIMENS, Coupling, KnownPairs, join_methods
from featmatch.matching.shared_specimens import shared_specimens
from featmatch.matching.side import Side
from featmatch.model.evidence import EVIDENCE_KINDS
from featmatch.model.pair import LIKELY
from featmatch.model.progress import Progress
from featmatch.model.settings import MatchSettings, MzTolerance
from featmatch.solvers.sparse_gw import Moments

# Match one LC method of each study on their m/z candidates.

FEWEST_PAIRS = 3


class MethodMatcher:
    """Each fit continues from the one before, so that further knowledge costs a round or two."""

    def __init__(self, a: Side, b: Side, known: KnownPairs, settings: MatchSettings) -> None:
        self._settings, shift = settings, settings.mz_shift or 0.0
        if not settings.allows("level"):
            a, b = a.without_intensities(), b.without_intensities()
        if settings.mz_tolerance is None:
            self.window = MassDifferences(a.mass, b.mass, shift).window()
        else:
            self.window = Window.from_tolerance(MzTolerance.parse(settings.mz_tolerance), shift)
        self._starts = Candidates.find(
            a, b, self.window, known.rejected, uses_errors=settings.allows("mz")
        )
        self._model = self._best_start(known)

    def fit(self, known: KnownPairs, context: Context, progress: Progress) -> Coupling:
        anchored = self._anchored(known)
        if self._model.bears_out(anchored & ~self._model.anchored):
            self._model.anchored = anchored
        else:
            self._model = self._best_start(known)
        candidates = self._model.candidates
        model, real = self._model, candidates.is_real
        confidence = model.fit(context, progress)

        support = anchors.log_support(model.anchor_log_ratios)
        belief = belief_in_overlap(candidates, model.drift, model.stock, support)
        confidence *= np.where(anchored, belief.for_anchors, belief.probability)
        tried = set(model.terms.values()) - {"samples"}
        return Coupling(
            pairs=candidates.pairs[real],
            confidence=confidence[real],
            evidence={kind: ratios[real] for kind, ratios in model.log_ratios().items()},
            tried=frozenset(tried if model.drift else tried - {"neighbours"}),
            iterations=model.rounds,
            converged=model.converged,
            decoy_confidence=np.repeat(confidence[~real], candidates.decoy_thinning),
            obstacle=self._obstacle(belief),
            is_unrelated=belief.masses_correspond < 0.5,
        )

    @property
    def has_drift(self) -> bool:
        return self._model.drift is not None

    def moments(self, coupling: Coupling) -> Moments:
        """The coupling as the correlation term of another method needs it."""
        a, b = self._starts[0].a, self._starts[0].b
        return Moments.of(a.profiles, b.profiles, coupling.pairs, coupling.confidence)

    def _best_start(self, known: KnownPairs) -> Model:
        """Of the peaks of mass errors, the one whose first curves explain the most."""
        anchored, forced = self._anchored(known), self._starts[0].pairs.among(known.forced)
        has_pairs = self._starts[0].n_real >= FEWEST_PAIRS
        kinds = [kind for kind in EVIDENCE_KINDS if has_pairs and self._settings.allows(kind)]
        models = [Model(candidates, kinds, anchored, forced) for candidates in self._starts]
        return max(
            models,
            key=lambda model: model.log_likelihood() + np.log(offset_density(model.candidates)),
        )

    def _anchored(self, known: KnownPairs) -> NDArray[np.bool_]:
        listed = known.anchors if self._settings.allows("anchors") else known.forced
        return self._starts[0].pairs.among(listed)

    def _obstacle(self, belief: Belief) -> str | None:
        if self._starts[0].n_real == 0:
            return f"No two features of one polarity are within {self.window} of each other."
        if belief.masses_correspond < 0.5:
            return "Their masses coincide no more often than by chance, as they do when shifted."
        if belief.compounds_shared < 0.5:
            return (
                "Features of one mass are no more common between the studies than within each, so "
                "they may all be isomers, or there by chance."
            )
        return None


# Match two studies with masses, method by method.


class FusedRoute:
    """The first coupling knows only the user's pairs. `with_anchors` goes on from there."""

    def __init__(
        self, a: Side, b: Side, known: KnownPairs, settings: MatchSettings, progress: Progress
    ) -> None:
        self._a, self._b, self._known = a, b, known
        self._settings, self._progress = settings, progress
        self._matchers: dict[tuple[MethodFeatures, MethodFeatures], MethodMatcher] = {}
        self._couplings: dict[tuple[MethodFeatures, MethodFeatures], Coupling] = {}
        self._specimens = NO_SPECIMENS
        self._methods = pair_methods(a, b, settings.mz_shift, self._n_likely)
        for pair in self._methods:
            self._first_fit(pair.a, pair.b)

        whole = self.coupling()
        self._specimens = shared_specimens(a, b, whole.pairs, whole.confidence)
        has_specimens = settings.allows("samples") and len(self._specimens[0]) >= FEWEST_SAMPLES
        if has_specimens or len(self._methods) > 1:
            self._fit_together()

    def with_anchors(self, known: KnownPairs) -> Coupling:
        self._known = known
        self._fit_together()
        return self.coupling()

    def coupling(self) -> Coupling:
        parts = []
        for pair in self._methods:
            matcher = self._matchers[pair.a, pair.b]
            fitted = replace(pair, mz_window=str(matcher.window), has_drift=matcher.has_drift)
            parts.append(replace(self._couplings[pair.a, pair.b], methods=(fitted,)))
        return replace(join_methods(parts, (len(self._a), len(self._b))), specimens=self._specimens)

    def _first_fit(self, x: MethodFeatures, y: MethodFeatures) -> Coupling:
        if (x, y) not in self._couplings:
            known = self._known.within(x.positions, y.positions)
            sides = self._a.part(x.positions), self._b.part(y.positions)
            self._matchers[x, y] = matcher = MethodMatcher(*sides, known, self._settings)
            self._couplings[x, y] = matcher.fit(known, Context(), self._progress)
        return self._couplings[x, y]

    def _n_likely(self, x: MethodFeatures, y: MethodFeatures) -> float:
        """Other methods share compounds too, but on no drift curve, and so with less certainty."""
        coupling = self._first_fit(x, y)
        weight = 1.0 if self._matchers[x, y].has_drift else 0.25
        return weight * float(coupling.confidence[coupling.confidence > LIKELY].sum())

    def _fit_together(self) -> None:
        """Refit each method with the specimens, and with the correlations of the other methods."""
        keys = [(pair.a, pair.b) for pair in self._methods]
        can_correlate = self._a.has_correlations and self._b.has_correlations
        moments = {
            key: self._matchers[key].moments(self._couplings[key])
            for key in (keys if can_correlate and len(keys) > 1 else [])
        }
        for key in keys:
            others = [each for other, each in moments.items() if other != key]
            context = Context(specimens=self._specimens, other_methods=others)
            known = self._known.within(key[0].positions, key[1].positions)
            self._couplings[key] = self._matchers[key].fit(known, context, self._progress)
