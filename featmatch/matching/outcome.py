"""What goes into, and comes out of, the matching of one pair of studies."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.solvers.pairs import is_among, pair_keys

IdPairs = tuple[tuple[str, str], ...]
VerdictCode = Literal["matched", "unrelated", "cannot_tell"]


@dataclass(frozen=True)
class UserPairs:
    """Pairs of feature ids (first study, second study) that the user has an opinion on."""

    anchors: IdPairs = ()
    forced: IdPairs = ()
    rejected: IdPairs = ()


@dataclass(frozen=True)
class KnownPairs:
    """What a route knows beforehand, as (pairs, 2) arrays of feature positions."""

    anchors: NDArray[np.intp]
    """Probably right: from shared names and from the user. Includes the forced pairs."""
    forced: NDArray[np.intp]
    rejected: NDArray[np.intp]

    def transposed(self) -> "KnownPairs":
        return KnownPairs(self.anchors[:, ::-1], self.forced[:, ::-1], self.rejected[:, ::-1])


@dataclass(frozen=True)
class EvidenceUse:
    """Whether a kind of evidence counted, and why, in a sentence for the user."""

    used: bool
    reason: str


@dataclass(frozen=True)
class Coupling:
    """A route's answer: confidences on listed pairs, summing to at most 1 for each feature."""

    index_a: NDArray[np.intp]
    index_b: NDArray[np.intp]
    confidence: NDArray[np.float64]
    evidence: dict[str, NDArray[np.float64]]
    """For each kind that counted, every pair's log likelihood ratio of match against chance."""
    evidence_use: dict[str, EvidenceUse]
    iterations: int
    converged: bool
    refusal: tuple[VerdictCode, str] | None = None
    """Set where the route knows why it found nothing: a verdict code and the reason."""
    mz_window: str | None = None
    decoy_confidence: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    """Confidences of pairs that cannot be right, from one decoy problem of the same size."""
    warnings: tuple[str, ...] = ()

    def lists(self, pairs: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Mark the rows of a (pairs, 2) array that the coupling has."""
        return is_among(pair_keys(*pairs.T), pair_keys(self.index_a, self.index_b))

    def transposed(self) -> "Coupling":
        return replace(self, index_a=self.index_b, index_b=self.index_a)


@dataclass(frozen=True)
class PairMatch:
    """The matching of two studies.

    `candidates` has every pair of confidence 0.001 or more and each feature's best few pairs
    below that, most confident first. Its columns:

    - `id_a`, `id_b`, `confidence`, `q_value`, `mz_a`, `mz_b`, `rt_a`, `rt_b`
    - `mz_residual_ppm`, `rt_residual` (second study's minutes): b minus its expected value
    - `evidence_<kind>` for each of `EVIDENCE_KINDS`: a natural log likelihood ratio, or NaN
      where the kind did not count
    - `runner_up_id_a`, `runner_up_id_b`, `runner_up_confidence`: the best other pair that has
      one of the two features
    - `decision` ("forced", "rejected" or missing) and `accepted` (one-to-one)

    `summary` holds only what JSON can:

    - `route`: "mz" or "blind"; `mass_column`: "mz", "neutral_mass" or None
    - `verdict`: {`code`, `text`}; `warnings`: sentences about anything suspicious
    - `n_features_a`, `n_features_b`, `n_candidates`, `n_matches`
    - `estimated_overlap`, `expected_false_matches`: numbers of pairs
    - `evidence`: {kind: {`used`, `reason`, `weight`}}; `weight` is the mean log likelihood ratio
      of the likely pairs
    - `mz_window`: text or None; `mz_shift`: Da
    - `mz_calibration`: None or lists {`mz_a`, `ppm`, `scale`}; b is `ppm` above a
    - `rt_drift`: None or lists {`rt_a`, `rt_b`, `scale`}; both never decrease; `scale` is a robust
      standard deviation in the second study's minutes
    - `anchors`: {`given`, `kept`}; `name_agreement`: None or {`shared`, `agree`, `disagree`,
      `unmatched`}, from a matching with the names hidden
    - `confidence_histogram`: {`edges`, `real`, `decoy`}; `decoy` is None without decoys
    - `correlation_sample`: None or lists {`a`, `b`}: the correlation of two matched features in
      one study and in the other
    - `iterations`, `converged`
    """

    candidates: pd.DataFrame
    summary: dict[str, Any]
