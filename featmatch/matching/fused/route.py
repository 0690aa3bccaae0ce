"""Match two studies with masses, one pair of LC methods at a time."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence import TERMS
from featmatch.matching.evidence.likelihoods import Context
from featmatch.matching.fused.chance import Overlap, offset_density, overlap_of
from featmatch.matching.fused.model import Model
from featmatch.matching.fused.score import anchor_support
from featmatch.matching.masses import MassDifferences, Window
from featmatch.matching.methods import MethodFeatures, pair_methods
from featmatch.matching.priors import FEWEST_SAMPLES
from featmatch.matching.route import NO_SPECIMENS, Coupling, join_methods, shared_specimens
from featmatch.matching.side import Side
from featmatch.model.arrays import Indices
from featmatch.model.pair import LIKELY
from featmatch.model.progress import Progress
from featmatch.model.settings import MatchSettings, MzTolerance
from featmatch.solvers.sparse_gw import Moments

FEWEST_CANDIDATES = 3
WEIGHT_WITHOUT_DRIFT = 0.25
"""Different LC methods share compounds too, but on no drift curve. In pairing the methods, such
matches count this much."""

Methods = tuple[MethodFeatures, MethodFeatures]


class FusedRoute:
    """The first coupling knows only the user's anchors. `with_anchors` goes on from there."""

    def __init__(
        self, a: Side, b: Side, anchors: Indices, settings: MatchSettings, progress: Progress
    ) -> None:
        self._a, self._b, self._anchors = a, b, anchors
        self._settings, self._progress = settings, progress
        self._matchers: dict[Methods, MethodMatcher] = {}
        self._specimens = NO_SPECIMENS
        self._methods = pair_methods(a, b, settings.mz_shift, self._n_likely)

        self._specimens = shared_specimens(a, b, self.coupling())
        has_specimens = settings.allows("samples") and len(self._specimens[0]) >= FEWEST_SAMPLES
        if has_specimens or len(self._methods) > 1:
            self._fit_together()

    def with_anchors(self, anchors: Indices) -> Coupling:
        for pair in self._methods:
            self._matcher(pair.a, pair.b).add_anchors(_within(anchors, pair.a, pair.b))
        return self.coupling()

    def coupling(self) -> Coupling:
        parts = []
        for pair in self._methods:
            matcher = self._matcher(pair.a, pair.b)
            fitted = replace(pair, mz_window=str(matcher.window), has_drift=matcher.has_drift)
            parts.append(replace(matcher.coupling, methods=(fitted,)))
        return replace(join_methods(parts, (len(self._a), len(self._b))), specimens=self._specimens)

    def _matcher(self, x: MethodFeatures, y: MethodFeatures) -> "MethodMatcher":
        if (x, y) not in self._matchers:
            sides = self._a.part(x.positions), self._b.part(y.positions)
            self._matchers[x, y] = MethodMatcher(*sides, self._settings, self._progress)
            self._matchers[x, y].add_anchors(_within(self._anchors, x, y))
        return self._matchers[x, y]

    def _n_likely(self, x: MethodFeatures, y: MethodFeatures) -> float:
        matcher = self._matcher(x, y)
        confidence = matcher.coupling.confidence
        weight = 1.0 if matcher.has_drift else WEIGHT_WITHOUT_DRIFT
        return weight * float(confidence[confidence > LIKELY].sum())

    def _fit_together(self) -> None:
        """Refit each method with the specimens, and with the correlations of the other methods."""
        matchers = [self._matcher(pair.a, pair.b) for pair in self._methods]
        can_share = self._a.has_correlations and self._b.has_correlations and len(matchers) > 1
        moments = {matcher: matcher.moments() for matcher in matchers if can_share}
        for matcher in matchers:
            others = [each for other, each in moments.items() if other is not matcher]
            matcher.refit(Context(specimens=self._specimens, other_methods=others))


def _within(anchors: Indices, x: MethodFeatures, y: MethodFeatures) -> Indices:
    """The anchors between two methods, numbered among those methods' features."""
    inside = np.isin(anchors[:, 0], x.positions) & np.isin(anchors[:, 1], y.positions)
    rows, columns = anchors[inside].T
    return np.column_stack([x.positions.searchsorted(rows), y.positions.searchsorted(columns)])


class MethodMatcher:
    """Matches one LC method of each study on their m/z candidates.

    Each fit continues from the one before, so that further knowledge costs a round or two.
    """

    def __init__(self, a: Side, b: Side, settings: MatchSettings, progress: Progress) -> None:
        self._settings, self._progress, shift = settings, progress, settings.mz_shift or 0.0
        if not settings.allows("level"):
            a, b = a.without_intensities(), b.without_intensities()
        if settings.mz_tolerance is None:
            self.window = MassDifferences(a.mass, b.mass, shift).window()
        else:
            self.window = Window.from_tolerance(MzTolerance.parse(settings.mz_tolerance), shift)
        self._starts = Candidates.find(a, b, self.window, uses_errors=settings.allows("mz"))
        self._model = self._best_start(np.zeros(len(self._starts[0]), dtype=bool))
        self.refit(Context())

    @property
    def has_drift(self) -> bool:
        return self._model.curve is not None and self._model.curve.is_drift

    def refit(self, context: Context) -> None:
        self._context = context
        self._model.fit(context, self._progress)
        self.coupling = self._coupling()

    def add_anchors(self, anchors: Indices) -> None:
        """Start afresh from the anchors only if the fit contradicts most of the new ones."""
        anchored = self._starts[0].pairs.among(anchors) & self._starts[0].is_real
        is_new = anchored & ~self._model.anchored
        if not (is_new.any() and self._settings.allows("anchors")):
            return
        if self._model.bears_out(is_new):
            self._model.add_anchors(anchored)
        else:
            self._model = self._best_start(anchored)
        if not self._model.converged:
            self._model.fit(self._context, self._progress)
        self.coupling = self._coupling()

    def moments(self) -> Moments:
        """The coupling as the correlation term of another method needs it."""
        a, b = self._starts[0].a, self._starts[0].b
        return Moments.of(a.profiles, b.profiles, self.coupling.pairs, self.coupling.confidence)

    def _best_start(self, anchored: NDArray[np.bool_]) -> Model:
        """Of the peaks of mass errors, the one whose first curves explain the most."""
        allows, has_pairs = self._settings.allows, self._starts[0].n_real >= FEWEST_CANDIDATES
        kinds = [kind for kind in TERMS if has_pairs and allows(kind)]
        if not allows("rt"):  # Neighbours speak of retention times too.
            kinds = [kind for kind in kinds if kind != "neighbours"]
        models = [Model(candidates, kinds, anchored) for candidates in self._starts]
        return max(
            models,
            key=lambda model: model.log_likelihood() + np.log(offset_density(model.candidates)),
        )

    def _coupling(self) -> Coupling:
        model, candidates = self._model, self._model.candidates
        support = anchor_support(model.log_odds.anchor_log_ratios)
        overlap = overlap_of(candidates, model.curve, model.likeness, support)
        confidence = model.marginals()
        confidence *= np.where(model.anchored, overlap.for_anchors, overlap.probability)
        real = candidates.is_real
        return Coupling(
            pairs=candidates.pairs[real],
            confidence=confidence[real],
            evidence={kind: ratios[real] for kind, ratios in model.log_ratios().items()},
            tried=frozenset(model.terms.values()) - {"samples"},
            iterations=model.rounds,
            converged=model.converged,
            decoy_confidence=np.repeat(confidence[~real], candidates.decoy_thinning),
            obstacle=self._obstacle(overlap),
            is_unrelated=overlap.masses_correspond < LIKELY,
        )

    def _obstacle(self, overlap: Overlap) -> str | None:
        if self._starts[0].n_real == 0:
            return f"No two features of one polarity are within {self.window} of each other."
        if overlap.masses_correspond < LIKELY:
            return "Their masses coincide no more often than by chance, as they do when shifted."
        if overlap.compounds_shared < LIKELY:
            return (
                "Features of one mass are no more common between the studies than within each, so "
                "they may all be isomers, or there by chance."
            )
        return None
