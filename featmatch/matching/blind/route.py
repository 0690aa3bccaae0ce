"""The route without m/z: the mean of several runs, lowered for the chance of stand-ins.

Two studies of one kind of sample align well even if they share no feature, since a feature's
isotopes, adducts and homologues correlate much as it does and stand in for an absent partner. How
often depends on the data. So each study is cut into two halves with no feature in common, and these
decoys are matched as well.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.special import expit

from featmatch.matching.blind import priors
from featmatch.matching.blind.problem import (
    KIND_OF_TRAIT,
    Features,
    Inputs,
    Problem,
    anchor_log_odds,
    centred_rows,
    gather,
)
from featmatch.matching.blind.search import (
    Matching,
    Search,
    correlation_scores,
    couple,
    refine,
    specimen_scores,
    to_leads,
    typical,
)
from featmatch.matching.route import Coupling
from featmatch.matching.side import Side
from featmatch.model.arrays import Array, Floats, Indices
from featmatch.model.pair import LIKELY
from featmatch.model.progress import Progress
from featmatch.model.settings import MatchSettings
from featmatch.solvers.dense_evidence import subtract_rivals
from featmatch.solvers.partial_matching import Pairs
from featmatch.solvers.sparse_gw import compress

STAGE = "Matching without m/z"
TOO_LITTLE = (
    f"Without m/z, matching needs {priors.FEWEST_FEATURES} features that vary and "
    f"{priors.FEWEST_SAMPLES} samples in each study, and either their correlations or specimens "
    "that both measured. A summary needs --correlations."
)
NO_BETTER_THAN_CHANCE = (
    "Without m/z, the features of the two studies agree little better than isotopes, adducts and "
    "homologues within one study do, so the best pairs may be relatives and not one ion."
)


@dataclass(frozen=True)
class ScoredMatching:
    matching: Matching
    leads: Floats
    """Each pair's log likelihood ratio against its rivals, from all evidence but the anchors."""
    traits: Floats
    """The part of that ratio that the traits give."""
    evidence: dict[str, Floats]

    @property
    def typical_lead(self) -> float:
        return max(typical(self.leads, self.matching.weights), 1e-3)

    @property
    def steady_share(self) -> float:
        return self.matching.steady / min(self.matching.pairs.shape)


def match_without_mz(
    a: Side, b: Side, anchors: Indices, settings: MatchSettings, progress: Progress
) -> Coupling:
    """Match two studies in which any feature may be the partner of any other."""
    anchors = getattr(anchors, "anchors", anchors)
    inputs = gather(a, b, anchors, settings)
    found = _match(inputs.problem, progress) if inputs.problem else _nothing_found()
    rows, columns = inputs.positions
    pairs = Pairs(rows[found.pairs.rows], columns[found.pairs.columns], (len(a), len(b)))
    found = replace(found, pairs=pairs, tried=inputs.tried)
    return _with_anchors(found, inputs) if "anchors" in inputs.tried else found


def _match(problem: Problem, progress: Progress) -> Coupling:
    done, total = count(), priors.RUNS + 1

    def report() -> None:
        progress(STAGE, next(done), total)

    report()
    real = match_from_nothing(problem, report)
    decoys = [
        match_decoy(study, seed)
        for study in (problem.a, problem.b)
        for seed in range(priors.DECOYS_PER_STUDY)
    ]
    progress(STAGE, total, total)
    stand_ins, matching = StandIns.of(real, decoys), real.matching
    pairs, evidence = matching.pairs, real.evidence
    names = np.zeros(len(pairs))
    if problem.named_apart is not None:
        names[problem.named_apart[pairs.rows, pairs.columns]] = priors.NAMED_APART_LOG_RATIO
        evidence = evidence | {"anchors": names}
    # An anchor is known from outside, so it is no stand-in. Its weight says if the data agree.
    is_anchor = pairs.among(problem.anchors)
    return Coupling(
        pairs=pairs,
        confidence=np.where(is_anchor, matching.weights, stand_ins.confidence(real, names)),
        evidence=evidence,
        tried=frozenset(),
        iterations=matching.rounds,
        converged=matching.converged,
        decoy_confidence=stand_ins.decoy_confidence(decoys, min(problem.shape)),
        obstacle=NO_BETTER_THAN_CHANCE if stand_ins.overlap_probability < LIKELY else None,
    )


def _nothing_found() -> Coupling:
    nowhere = np.empty(0, dtype=np.intp)
    return Coupling(
        pairs=Pairs(nowhere, nowhere, (0, 0)),
        confidence=np.empty(0),
        evidence={},
        tried=frozenset(),
        iterations=0,
        converged=True,
        obstacle=TOO_LITTLE,
    )


def _with_anchors(found: Coupling, inputs: Inputs) -> Coupling:
    """Add the anchors' evidence, and the anchors that the data could not test.

    Those are as reliable as the tested ones, and share what confidence their features have left.
    """
    pairs, anchors = found.pairs, inputs.anchors
    if inputs.problem:
        rows, columns = inputs.positions
        anchors = anchors[~(np.isin(anchors[:, 0], rows) & np.isin(anchors[:, 1], columns))]
    tested = len(inputs.anchors) - len(anchors)
    log_odds = anchor_log_odds(tested - found.confidence[pairs.among(inputs.anchors)].sum(), tested)
    added = Pairs(anchors[:, 0], anchors[:, 1], pairs.shape)
    claims = np.ones(len(added))
    left = np.minimum(
        (1 - pairs.row_sums(found.confidence))[added.rows] / added.row_sums(claims)[added.rows],
        (1 - pairs.column_sums(found.confidence))[added.columns]
        / added.column_sums(claims)[added.columns],
    )
    pairs = pairs.followed_by(added)
    evidence = {kind: np.pad(ratios, (0, len(added))) for kind, ratios in found.evidence.items()}
    bonus = pairs.among(inputs.anchors) * (np.log(max(pairs.shape)) + log_odds)
    evidence["anchors"] = bonus + evidence.get("anchors", 0)
    confidence = np.append(found.confidence, expit(log_odds) * left.clip(0))
    return replace(found, pairs=pairs, confidence=confidence, evidence=evidence)


def match_from_nothing(problem: Problem, on_run: Callable[[], None]) -> ScoredMatching:
    """The mean of several runs, in which a pair that only one of them finds counts little.

    A run that ends far less steady than the best is done again from the best.
    """
    specimens = specimen_scores(problem)
    rng = np.random.default_rng(0)
    matchings = []
    for start in _starts(problem, specimens, rng):
        matchings.append(refine(problem, specimens, start, rng))
        on_run()
    best = max(matchings, key=lambda one: one.steady)
    for place, one in enumerate(matchings):
        if one.steady < priors.STUCK_BELOW * best.steady:
            matchings[place] = refine(problem, specimens, best.dense(), rng)
    return _scored(problem, specimens, Matching.mean(matchings))


def _starts(problem: Problem, specimens: Array | None, rng: np.random.Generator) -> Iterator[Array]:
    if specimens is not None and not problem.n_samples:
        # Without correlations, no score depends on the coupling and there is nothing to search.
        yield couple(problem, specimens.copy())
        return
    search = Search(problem, specimens)
    for first_trust in np.geomspace(priors.LEAST_FIRST_TRUST, 1, priors.RUNS):
        yield search.run(rng, first_trust)


def match_from(problem: Problem, start: Array, rng: np.random.Generator) -> ScoredMatching:
    """One run, from the scores `start`."""
    specimens = specimen_scores(problem)
    return _scored(problem, specimens, refine(problem, specimens, couple(problem, start), rng))


def _scored(problem: Problem, specimens: Array | None, matching: Matching) -> ScoredMatching:
    pairs, weights = matching.pairs, matching.weights
    cells = pairs.rows, pairs.columns
    rng = np.random.default_rng(0)
    scores = correlation_scores(problem, pairs, weights, priors.FINAL_FOLDS, rng)
    evidence = {}
    if problem.n_samples:
        subtract_rivals(scores, priors.RIVALS)
        evidence["correlation"] = scores[cells].astype(float)
    if specimens is not None:
        scores += specimens
        evidence["samples"] = specimens[cells].astype(float)
    traits = np.zeros(len(pairs))
    for name, trait in to_leads(problem, scores, pairs, weights).items():
        kind, ratios = KIND_OF_TRAIT[name], trait.at(pairs)
        evidence[kind] = ratios + evidence.get(kind, 0)
        traits += ratios
    return ScoredMatching(matching, scores[cells].astype(float), traits, evidence)


def match_decoy(study: Features, seed: int) -> ScoredMatching:
    """Match a random half of a study's features with the other half."""
    rng = np.random.default_rng(seed)
    one, other = np.array_split(rng.permutation(len(study)), 2)
    decoy = Problem(
        _half(study, one, rng), _half(study, other, rng), np.empty((0, 2), dtype=np.intp)
    )
    profiles = study.profiles if decoy.n_samples else centred_rows(study.shared)
    return match_from(decoy, priors.DECOY_SHARPNESS * profiles[one] @ profiles[other].T, rng)


def _half(study: Features, chosen: Indices, rng: np.random.Generator) -> Features:
    traits = {name: trait[chosen] for name, trait in study.traits.items()}
    values = _redrawn(study.values[chosen], rng)
    factor = None if study.factor is None else compress(values, study.factor.shape[1])
    return Features(values, study.shared[chosen], traits, factor)


def _redrawn(values: Array, rng: np.random.Generator) -> Array:
    """Draw the samples with replacement, so that two halves differ as two studies would."""
    count = min(values.shape[1], priors.MOST_DECOY_SAMPLES)
    if count == 0:
        return values
    return centred_rows(values[:, rng.choice(values.shape[1], count)]) * count**0.5


@dataclass(frozen=True)
class StandIns:
    """How common stand-ins are in a matching."""

    steady: float
    """The number of steady pairs found."""
    by_chance: float
    """The steady pairs to expect if no feature were shared, as a multiple of those found."""
    free_share: float
    """The share of all pairs in which neither feature has a partner. Only they can stand in."""
    typical_lead: float
    typical_traits: float

    @classmethod
    def of(cls, real: ScoredMatching, decoys: Sequence[ScoredMatching]) -> "StandIns":
        # Stand-ins that lead by less than the real pairs do are less likely to pass for them.
        expected = np.mean(
            [one.steady_share * min(one.typical_lead / real.typical_lead, 1) for one in decoys]
        )
        shape = real.matching.pairs.shape
        # The weights overstate the overlap, as stand-ins are among them; the steady pairs
        # understate it.
        matched = (real.matching.weights.sum() + real.matching.steady) / 2
        matched = min(matched, priors.LARGEST_OVERLAP * min(shape))
        return cls(
            real.matching.steady,
            float((expected + 1e-9) / (real.steady_share + 1e-9)),
            float(np.prod(1 - matched / np.array(shape))),
            real.typical_lead,
            typical(real.traits, real.matching.weights),
        )

    @property
    def overlap_probability(self) -> float:
        """The probability that the studies share features, and not only stand-ins.

        It is logistic in `-log(by_chance)`, the excess of the steady pairs over the decoys', in
        units of that excess's error.
        """
        error = np.hypot(priors.DECOY_ERROR, priors.COUNTING_ERROR / np.sqrt(1 + self.steady))
        log_odds = -np.log(self.by_chance) / error - priors.ERRORS_FOR_EVEN_ODDS
        return max(float(expit(log_odds)), priors.LEAST_OVERLAP_PROBABILITY)

    def confidence(self, found: ScoredMatching, names: Floats | float = 0.0) -> Floats:
        """Each pair's `weight * overlap_probability / (1 + odds)`, with the odds of a stand-in.

        `odds = by_chance^k free_share (twin + relative exp(-a (lead - 1) - b traits)) / e^names`.
        The lead is a share of the typical one, `traits` is their evidence less the typical, and
        `names` the log likelihood ratio of the pair's names. The other symbols are priors.
        """
        leads = np.maximum(found.leads / self.typical_lead, priors.SHORTEST_LEAD)
        traits = found.traits - self.typical_traits
        agreement = priors.RELATIVE_SLOPE * (leads - 1) + priors.RELATIVE_TRAIT_SLOPE * traits
        either_kind = priors.TWIN_ODDS + priors.RELATIVE_ODDS * np.exp(-agreement)
        odds = self.by_chance**priors.DECOY_WEIGHT * self.free_share * either_kind / np.exp(names)
        return found.matching.weights * self.overlap_probability / (1 + odds)

    def decoy_confidence(self, decoys: Sequence[ScoredMatching], size: int) -> Floats:
        """The confidences that the decoys' pairs would get among the real ones.

        They are thinned to the stand-ins for which a problem of `size` features has room.
        """
        pooled = np.sort(np.concatenate([self.confidence(decoy) for decoy in decoys]))
        step = sum(min(decoy.matching.pairs.shape) for decoy in decoys) / size / self.free_share
        return pooled[np.arange(len(pooled) - step / 2, 0, -step).astype(int)]
