"""What goes into, and comes out of, the matching of one pair of studies."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from featmatch.model.evidence import EVIDENCE_KINDS

IdPairs = tuple[tuple[str, str], ...]
Numbers = tuple[float, ...]
VerdictCode = Literal["matched", "partly_matched", "unrelated", "cannot_tell"]

LIKELY = 0.5
"""A pair above this confidence is more probably right than wrong, and has no equal rival."""

CANDIDATE_COLUMNS = (
    *("id_a", "id_b", "confidence", "q_value", "name_a", "name_b"),
    *("mz_a", "mz_b", "rt_a", "rt_b", "mz_residual_ppm", "rt_residual"),
    *(f"evidence_{kind}" for kind in EVIDENCE_KINDS),
    *("spectral_similarity", "ion_conflict"),
    *("runner_up_id_a", "runner_up_id_b", "runner_up_confidence", "decision", "accepted"),
)


@dataclass(frozen=True)
class UserPairs:
    """Pairs of feature ids (first study, second study) that the user takes to be right."""

    anchors: IdPairs = ()


@dataclass(frozen=True)
class Verdict:
    code: VerdictCode
    text: str


@dataclass(frozen=True)
class EvidenceUse:
    """Whether a kind of evidence counted, and why, in a sentence for the user."""

    used: bool
    reason: str
    weight: float = 0.0
    """The mean log likelihood ratio of the likely pairs."""


@dataclass(frozen=True)
class MzCalibration:
    """At `mz_a`, the second study's masses lie `ppm` higher, give or take `scale`."""

    mz_a: Numbers
    ppm: Numbers
    scale: Numbers


@dataclass(frozen=True)
class RtDrift:
    """What elutes at `rt_a` does so at `rt_b`, give or take `scale`. Neither time ever falls."""

    rt_a: Numbers
    rt_b: Numbers
    scale: Numbers


@dataclass(frozen=True)
class AnchorCount:
    given: int
    kept: int


@dataclass(frozen=True)
class NameAgreement:
    """What became of the pairs that share a name, in a matching with the names hidden."""

    shared: int
    agree: int
    disagree: int
    unmatched: int
    disagreeing: IdPairs = ()


@dataclass(frozen=True)
class ConfidenceHistogram:
    edges: Numbers
    real: tuple[int, ...]
    decoy: tuple[int, ...] | None
    """Counts for pairs that cannot be right, from a decoy problem of the same size."""


@dataclass(frozen=True)
class CorrelationSample:
    """The correlation of two matched features in one study, and of their partners in the other."""

    a: Numbers
    b: Numbers


@dataclass(frozen=True)
class Objective:
    """The Gromov-Wasserstein distortion under a coupling.

    It is the mean squared difference between the correlation of two features in one study and that
    of their partners in the other, with each pair weighted by its confidence.
    """

    final: float
    shuffled: float
    """With the same features and weights, and the partners dealt out at random."""


@dataclass(frozen=True, kw_only=True)
class MethodFit:
    """One LC method of each study, and how their masses and times relate."""

    method_a: str | None = None
    method_b: str | None = None
    """None for a study that names no method."""
    paired_by: Literal["name", "polarity", "matches"] | None = None
    n_matches: int
    mz_window: str | None
    mz_calibration: MzCalibration | None
    rt_drift: RtDrift | None
    mz_scatter_ppm: float | None = None
    rt_scatter: float | None = None
    """Robust standard deviations of the accepted pairs' residuals; RT in the second's minutes."""


@dataclass(frozen=True, kw_only=True)
class PairSummary:
    """The verdict on one pair of studies, and the facts from which a reader can check it.

    Where a study has several methods, the window, curves and scatters are in `methods` instead.
    `fits` gives them in either case.
    """

    study_a: str
    study_b: str
    verdict: Verdict
    warnings: tuple[str, ...]
    route: Literal["mz", "blind"]
    n_features_a: int
    n_features_b: int
    n_candidates: int
    n_matches: int
    estimated_overlap: float
    expected_false_matches: float
    evidence: dict[str, EvidenceUse]
    mz_window: str | None
    anchors: AnchorCount
    confidence_histogram: ConfidenceHistogram | None = None
    correlation_sample: CorrelationSample | None = None
    objective: Objective | None = None
    """None where a study has no correlations, or nothing is coupled."""
    iterations: int
    converged: bool
    mass_column: str | None = None
    name_agreement: NameAgreement | None = None
    mz_shift: float
    mz_calibration: MzCalibration | None
    rt_drift: RtDrift | None
    mz_scatter_ppm: float | None = None
    rt_scatter: float | None = None
    threshold: float | None = None
    """The confidence that a pair needed: `min_confidence`, or more where `fdr` was the limit."""
    decoys_above_threshold: float | None = None
    shared_specimens: IdPairs = ()
    """The names, in each study, of the samples that were found to be one specimen."""
    methods: tuple[MethodFit, ...] = ()

    @property
    def fits(self) -> tuple[MethodFit, ...]:
        return self.methods or (
            MethodFit(
                n_matches=self.n_matches,
                mz_window=self.mz_window,
                mz_calibration=self.mz_calibration,
                rt_drift=self.rt_drift,
                mz_scatter_ppm=self.mz_scatter_ppm,
                rt_scatter=self.rt_scatter,
            ),
        )


@dataclass(frozen=True)
class PairMatch:
    """The matching of two studies.

    `candidates` has every pair of confidence 0.001 or more, each feature's best few pairs below
    that, and every rejected pair, most confident first. Its columns:

    - `id_a`, `id_b`, `confidence`, `q_value`, `name_a`, `name_b`, `mz_a`, `mz_b`, `rt_a`, `rt_b`
    - `mz_residual_ppm`, `rt_residual` (second study's minutes): b minus its expected value
    - `evidence_<kind>` for each of `EVIDENCE_KINDS`: a natural log likelihood ratio, or NaN
      where the kind did not count
    - `spectral_similarity`; `ion_conflict`: why the two cannot be one ion, as their files state it
    - `runner_up_id_a`, `runner_up_id_b`, `runner_up_confidence`: the best other pair that has
      one of the two features
    - `decision` ("forced", "rejected" or missing) and `accepted` (one-to-one)
    - `method_a`, `method_b`, only where either study names its methods
    """

    candidates: pd.DataFrame
    findings: PairSummary
