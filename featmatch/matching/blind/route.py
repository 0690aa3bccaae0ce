"""Match two studies without m/z, and check the result against chance."""

from itertools import count

import numpy as np
from anndata import AnnData
from scipy.special import expit

from featmatch.errors import InputError
from featmatch.matching.blind.chance import Chance
from featmatch.matching.blind.decoy import decoy_problem
from featmatch.matching.blind.inputs import Inputs, gather
from featmatch.matching.blind.problem import ANCHOR_LOG_ODDS, Problem, anchor_log_ratio
from featmatch.matching.blind.reasons import TOO_LITTLE, describe_use, no_better_than_chance
from featmatch.matching.blind.resampling import RESAMPLES, Consensus, consensus
from featmatch.matching.outcome import Coupling, KnownPairs
from featmatch.progress import Progress
from featmatch.settings import MatchSettings
from featmatch.solvers.pairs import Floats, Pairs

MAX_FEATURES = 8000
# Under a half, so that no pair is likely where the studies do not beat chance.
MOST_BELIEVED_BY_CHANCE = 0.2
STAGE = "Matching without m/z"


def match_blind(
    study_a: AnnData,
    study_b: AnnData,
    known: KnownPairs,
    settings: MatchSettings,
    progress: Progress,
) -> Coupling:
    """Match two preprocessed studies in which any feature may be the partner of any other."""
    _check_size(study_a, study_b)
    inputs = gather(study_a, study_b, known, settings)
    refusal: str | None = TOO_LITTLE
    decoy_confidence: Floats = np.empty(0)
    evidence: dict[str, Floats] = {}
    rows = columns = np.empty(0, dtype=np.intp)
    confidence: Floats = np.empty(0)
    if inputs.problem:
        chance = _match_with_decoys(inputs.problem, progress)
        found, decoy_confidence = chance.real, chance.decoy_confidence()
        rows, columns = (
            inputs.positions[0][found.pairs.rows],
            inputs.positions[1][found.pairs.columns],
        )
        is_anchor = found.pairs.among(inputs.problem.known.anchors)
        if chance.is_beaten:
            confidence, evidence, refusal = chance.tempered(is_anchor), found.evidence, None
        else:
            confidence = found.confidence * np.where(is_anchor, 1, MOST_BELIEVED_BY_CHANCE)
            decoy_confidence = (MOST_BELIEVED_BY_CHANCE * decoy_confidence).astype(float)
            refusal = no_better_than_chance(chance)

    pairs = Pairs(rows, columns, (study_a.n_vars, study_b.n_vars))
    pairs, confidence = _with_unchecked_anchors(pairs, confidence, inputs)
    evidence = {kind: np.pad(v, (0, len(pairs) - len(v))) for kind, v in evidence.items()}
    if len(inputs.anchors):
        evidence["anchors"] = pairs.among(inputs.anchors) * anchor_log_ratio(pairs.shape)
    return Coupling(
        pairs.rows,
        pairs.columns,
        confidence,
        evidence,
        describe_use(inputs.tried, evidence.keys(), settings),
        iterations=RESAMPLES if inputs.problem else 0,
        converged=True,
        refusal=("cannot_tell", refusal) if refusal else None,
        decoy_confidence=decoy_confidence,
    )


def _check_size(*studies: AnnData) -> None:
    largest = max(int(study.var["usable"].sum()) for study in studies)
    if largest > MAX_FEATURES:
        raise InputError(
            f"A study has {largest:,} features to correlate, and without m/z the limit is "
            f"{MAX_FEATURES:,}. Give the m/z values (--mz-column), or filter out weak or rarely "
            "detected features first."
        )


def _match_with_decoys(problem: Problem, progress: Progress) -> Chance:
    done, total = count(1), 3 * RESAMPLES

    def match(one: Problem) -> Consensus:
        return consensus(one, lambda: progress(STAGE, next(done), total))

    progress(STAGE, 0, total)
    real = match(problem)
    # Decoys can only raise the bar.
    if not (without_decoys := Chance(real, [])).is_beaten:
        progress(STAGE, total, total)
        return without_decoys
    return Chance(real, [match(decoy_problem(study)) for study in (problem.a, problem.b)])


def _with_unchecked_anchors(
    pairs: Pairs, confidence: Floats, inputs: Inputs
) -> tuple[Pairs, Floats]:
    """Add the anchors that the data could not test, sharing what their features have left."""
    anchors = inputs.anchors
    if inputs.problem:
        rows, columns = inputs.positions
        anchors = anchors[~(np.isin(anchors[:, 0], rows) & np.isin(anchors[:, 1], columns))]
    added = Pairs(anchors[:, 0], anchors[:, 1], pairs.shape)
    claims = np.ones(len(added))
    left = np.minimum(
        (1 - pairs.row_sums(confidence))[added.rows] / added.row_sums(claims)[added.rows],
        (1 - pairs.column_sums(confidence))[added.columns]
        / added.column_sums(claims)[added.columns],
    )
    return pairs.followed_by(added), np.append(confidence, expit(ANCHOR_LOG_ODDS) * left.clip(0))
