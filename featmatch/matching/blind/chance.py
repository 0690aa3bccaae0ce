"""Judge how often pairs recur against how often they do in decoys, where none is right."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from featmatch.matching.blind.resampling import Consensus
from featmatch.solvers.pairs import Floats

STEADY = 0.8
# Decoys only resemble the real problem, so their yield may be too low by this share.
DECOY_ERROR = 0.5
STANDARD_ERRORS = 2.0
BANDS = np.array([0.5, 0.7, 0.9, 0.98, 1.001])
# True pairs set a standard that fewer stand-ins reach than in a decoy.
SHARE_OF_DECOYS = 0.5
# Yet the halves of a study may fail to align at all, and then show no stand-ins. These least rates,
# per feature and band, are what cohorts gave when split into studies of low overlap.
LEAST_STAND_INS = np.array([0.08, 0.06, 0.04, 0.04])
GUIDED_SHARE = 0.6


@dataclass(frozen=True)
class Chance:
    real: Consensus
    decoys: list[Consensus]

    @property
    def least_stand_ins(self) -> Floats:
        """Shared specimens align a decoy for certain, so then its count needs no floor."""
        size = 0 if "samples" in self.real.evidence else min(self.real.pairs.shape)
        return size * LEAST_STAND_INS

    @property
    def found(self) -> int:
        return int(np.sum(self.real.confidence > STEADY))

    @property
    def expected(self) -> float:
        """The steady pairs to expect if the studies shared no feature."""
        rates = [np.sum(d.confidence > STEADY) / min(d.pairs.shape) for d in self.decoys]
        in_decoys = max(rates, default=0) * min(self.real.pairs.shape)
        return float(max(in_decoys, self.least_stand_ins[-1]))

    @property
    def needed(self) -> int:
        """The fewest steady pairs that chance does not explain."""
        room = min(self.expected, min(self.real.pairs.shape) - self.expected)
        margin = DECOY_ERROR * room + STANDARD_ERRORS * np.sqrt(room + 4)
        return int(self.expected + margin) + 1

    @property
    def is_beaten(self) -> bool:
        return self.found >= self.needed

    def decoy_confidence(self) -> Floats:
        """The decoys' confidences, thinned or repeated to the size of the real problem."""
        if not self.decoys:
            return np.empty(0)
        pooled = np.sort(np.concatenate([decoy.confidence for decoy in self.decoys]))
        ratio = min(self.real.pairs.shape) / sum(min(d.pairs.shape) for d in self.decoys)
        return pooled[np.arange(0, len(pooled) - 1, 1 / ratio).astype(int)]

    def tempered(self, is_anchor: NDArray[np.bool_]) -> Floats:
        """Lower the confidences until each band has room for the stand-ins expected in it.

        A stand-in takes a feature without a partner from each study, so stand-ins grow with the
        product of the two unmatched shares.
        """
        confidence = self.real.confidence
        unaided = confidence[~is_anchor]
        counts = np.histogram(unaided, BANDS)[0]
        if not counts.any():
            return confidence
        means = np.histogram(unaided, BANDS, weights=unaided)[0] / np.maximum(counts, 1)
        in_decoys = np.histogram(self.decoy_confidence(), BANDS)[0]
        stand_ins = np.maximum(SHARE_OF_DECOYS * in_decoys, self.least_stand_ins)
        unmatched = np.prod(1 - confidence.sum() / np.array(self.real.pairs.shape)).clip(0)
        # True pairs guide the search as no decoy can, so some of the rest always find a stand-in.
        guided = GUIDED_SHARE * self.least_stand_ins[-1] * np.sqrt(unmatched)
        stand_ins = np.maximum(stand_ins * unmatched, guided)
        precision = np.clip(1 - stand_ins / np.maximum(counts, 1), 0, means)
        filled = counts > 0
        means = means[filled]
        precision = isotonic_regression(precision[filled], weights=counts[filled]).x
        kept = np.minimum(precision / means, 1)
        lowered = np.interp(confidence, [0, *means, 1.001], [0, *(kept * means), 1.001 * kept[-1]])
        return np.where(is_anchor, confidence, lowered)
