"""Judge how often pairs recur against how often they do in decoys, where none is right."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from featmatch.matching.blind.resampling import Consensus
from featmatch.solvers.pairs import Floats

STEADY = 0.8
# Decoys only resemble the real problem, so their yield may be too low by this share.
DECOY_ERROR = 0.5
STANDARD_ERRORS = 2.0
BANDS = np.array([0.5, 0.7, 0.9, 1.001])


@dataclass(frozen=True)
class Chance:
    real: Consensus
    decoys: list[Consensus]

    @property
    def found(self) -> int:
        return int(np.sum(self.real.confidence > STEADY))

    @property
    def expected(self) -> float:
        """The steady pairs to expect if the studies shared no feature."""
        rates = [np.sum(d.confidence > STEADY) / min(d.pairs.shape) for d in self.decoys]
        return float(max(rates, default=0) * min(self.real.pairs.shape))

    @property
    def is_beaten(self) -> bool:
        room = min(self.expected, min(self.real.pairs.shape) - self.expected)
        margin = DECOY_ERROR * room + STANDARD_ERRORS * np.sqrt(room + 4)
        return bool(self.found > self.expected + margin)

    def decoy_confidence(self) -> Floats:
        """The decoys' confidences, thinned or repeated to the size of the real problem."""
        if not self.decoys:
            return np.empty(0)
        pooled = np.sort(np.concatenate([decoy.confidence for decoy in self.decoys]))
        ratio = min(self.real.pairs.shape) / sum(min(d.pairs.shape) for d in self.decoys)
        return pooled[np.arange(0, len(pooled) - 1, 1 / ratio).astype(int)]

    def tempered(self) -> Floats:
        """Lower the confidences until each band has room for the stand-ins expected in it.

        A stand-in takes a feature without a partner from each study, so stand-ins grow with the
        product of the two unmatched shares.
        """
        confidence = self.real.confidence
        counts = np.histogram(confidence, BANDS)[0]
        means = np.histogram(confidence, BANDS, weights=confidence)[0] / np.maximum(counts, 1)
        in_decoys = np.histogram(self.decoy_confidence(), BANDS)[0]
        precision = means
        for _ in range(20):
            unmatched = 1 - counts @ precision / np.array(self.real.pairs.shape)
            precision = np.clip(1 - in_decoys * unmatched.prod() / np.maximum(counts, 1), 0, means)
        filled = counts > 0
        means = means[filled]
        precision = isotonic_regression(precision[filled], weights=counts[filled]).x
        kept = np.minimum(precision / means, 1)
        return np.interp(confidence, [0, *means, 1.001], [0, *(kept * means), 1.001 * kept[-1]])
