"""Match two studies on their m/z candidates, and check the result against chance."""

import numpy as np

from featmatch.matching.fused.chance import Yield, count_look_alikes
from featmatch.matching.fused.model import Model
from featmatch.matching.fused.sources import build_sources, describe_use, kind_of
from featmatch.matching.masses.search import MassDifferences
from featmatch.matching.masses.window import Window
from featmatch.matching.outcome import Coupling, KnownPairs, VerdictCode
from featmatch.matching.side import Side
from featmatch.progress import Progress, silent
from featmatch.settings import MatchSettings, MzTolerance
from featmatch.solvers.pairs import Floats, Indices, Pairs

# Whole nominal masses keep the crowding of real masses; no common formula difference lies here.
DECOY_SHIFT = 11.0055
DECOY_ROUNDS = 3
DECOY_PAIRS = 20_000
SIGNIFICANT, DECISIVE = 3.3, 10.0


class FusedRoute:
    """Each call continues from the one before, so adding anchors costs only a few rounds."""

    def __init__(self, a: Side, b: Side, settings: MatchSettings, rejected: Indices) -> None:
        self._a, self._b, self._settings = a, b, settings
        shift = settings.mz_shift or 0.0
        if settings.mz_tolerance is None:
            self._window = MassDifferences(a.mass, b.mass, shift).window()
        else:
            self._window = Window.from_tolerance(MzTolerance.parse(settings.mz_tolerance), shift)
        pairs = self._candidates(self._window)
        self._model = self._new_model(pairs[~pairs.among(rejected)], self._window)
        self._decoy: tuple[Model, Floats] | None = None

    def __call__(self, known: KnownPairs, progress: Progress) -> Coupling:
        model, pairs = self._model, self._model.pairs
        forced = pairs.among(known.forced)
        anchored = pairs.among(known.anchors) if self._settings.allows("anchors") else forced
        model.anchor(anchored, forced)
        confidence = model.fit(progress)

        progress("Checking against chance", 0, None)
        self._decoy = self._decoy or self._fit_decoy()
        refusal, tally = None, self._tally()
        if tally.significance() < SIGNIFICANT:
            # Under a half, so that no pair is likely; the user's word still stands.
            believed = 0.45 * min(1.0, tally.true_pairs() / max(confidence.sum(), 1))
            confidence = np.where(anchored, confidence, believed * confidence)
            refusal = self._refusal(tally)

        evidence: dict[str, Floats] = {}
        for name, ratios in model.log_ratios().items():
            evidence[kind_of(name)] = evidence.get(kind_of(name), 0) + ratios
        tried = {kind_of(name) for name in model.sources}
        return Coupling(
            pairs.rows,
            pairs.columns,
            confidence,
            evidence,
            describe_use(tried, set(evidence), self._settings),
            model.rounds,
            model.converged,
            refusal,
            str(self._window),
            self._decoy[1],
        )

    def _candidates(self, window: Window) -> Pairs:
        pairs = window.pairs(self._a.mass, self._b.mass)
        sign_a, sign_b = (side.polarity() for side in (self._a, self._b))
        is_mixed = any(sign.min() < 0 < sign.max() for sign in (sign_a, sign_b))
        if is_mixed or not (self._settings.mz_shift or self._a.has_neutral_masses):
            return pairs[sign_a[pairs.rows] * sign_b[pairs.columns] >= 0]
        return pairs

    def _new_model(self, pairs: Pairs, window: Window) -> Model:
        return Model(pairs, build_sources(self._a, self._b, pairs, window, self._settings))

    def _fit_decoy(self) -> tuple[Model, Floats]:
        """The same fit at a mass shift where no pair is true."""
        window = self._window.moved(DECOY_SHIFT)
        pairs = self._candidates(window)
        thinning = len(pairs) // DECOY_PAIRS + 1
        nominal = np.rint(self._a.mass[pairs.rows] / 1.0005)
        pairs = pairs[nominal // 5 % thinning == 0]
        model = self._new_model(pairs, window)
        return model, np.repeat(model.fit(silent, DECOY_ROUNDS), thinning)

    def _tally(self) -> Yield:
        a, b, window, model = self._a, self._b, self._window, self._model
        tally = count_look_alikes(a, b, window, model, by_correlation=False)
        if tally.significance() < DECISIVE and "correlation" in model.mixture.blends:
            stricter = count_look_alikes(a, b, window, model, by_correlation=True)
            tally = max(tally, stricter, key=Yield.significance)
        return tally

    def _refusal(self, tally: Yield) -> tuple[VerdictCode, str]:
        if len(self._model.pairs) == 0:
            return "unrelated", f"No two features of one polarity are within {self._window}."
        counts = (
            f"{tally.found:.0f} features have a look-alike in the other study, where isomers and "
            f"chance alone would give about {tally.expected:.0f}."
        )
        if tally.expected > tally.features / 2 or tally.features < 10:
            return "cannot_tell", f"{counts} Known pairs (--anchors FILE) would help."
        return "unrelated", counts
