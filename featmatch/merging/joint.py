"""Let every further study weigh in on the pairs of two studies.

Take features i and j of two studies, whose pair has the confidence c, and a third study whose
features k have the confidences P[i, k] and Q[j, k] with them. It casts two votes:

    for      s = sum over k of P[i, k] Q[j, k]             both have the same partner
    against  d = sum over k of (P[i, k] + Q[j, k]) - 2 s   one has a partner that the other has not

The three matchings rest partly on the same measurements, so their odds must not be multiplied.
Instead the votes of all third studies are summed to S and D, with the weights of `_weights`. They
count as far as they are more than the pair's own confidence leads one to expect:

    odds = c / (1 - c) * (1 + FOR S / c^SURPRISE) / (1 + AGAINST D / (1 - c)^SURPRISE)

A study that has neither feature changes nothing. Two rare compounds are as absent from it as one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.special import expit, logit

from featmatch.matching import with_confidences
from featmatch.merging.originals import split_input
from featmatch.model.arrays import Floats, Indices
from featmatch.model.pair import LIKELY, PairMatch
from featmatch.model.records import MIN_LISTED, Pairs, merged_from
from featmatch.model.settings import MatchSettings
from featmatch.model.study import features_by_method

# Fitted by log loss, on public studies of different laboratories and on cohorts cut into five. A
# vote against counts less, since a study can miss a true partner in many ways.
FOR, AGAINST, SURPRISE = 4.0, 1.5, 0.75
# Two studies are half one witness if the doubt between them is this share of the doubt elsewhere.
ALIKE = 0.05
# Confidences are stored to six decimals.
_LEAST = 1e-6
_LEAST_DOUBT = 1e-3


@dataclass(frozen=True)
class JointMatch:
    pairs: dict[tuple[str, str], PairMatch]
    spoilt: tuple[str, ...] = ()
    """The studies that are kept out of the groups, wholly or with one of their LC methods."""
    warnings: tuple[str, ...] = ()


def match_jointly(
    studies: Mapping[str, AnnData],
    profiles: Mapping[str, AnnData],
    pairs: Pairs,
    settings: MatchSettings,
) -> JointMatch:
    """The pairs with confidences that use all the studies. `profiles` are those, preprocessed.

    With three or more studies, the candidates gain the columns `pair_confidence`, `studies_for`
    and `studies_against`. Such tables can be given again, when more studies have been matched.
    """
    if len(studies) < 3 and not any(map(merged_from, studies.values())):
        return JointMatch(dict(pairs))
    own = {
        names: _Candidates.of(pair, *map(profiles.__getitem__, names))
        for names, pair in pairs.items()
    }
    spoilt = _find_spoilt(studies, profiles, own, settings)
    if len(studies) < 3 and not spoilt:
        return JointMatch(dict(pairs))
    for (a, b), each in own.items():
        is_out = np.zeros(len(each.rows), dtype=bool)
        for table in spoilt:
            if table.study in (a, b):
                is_out |= np.isin(each.rows if table.study == a else each.columns, table.features)
        own[a, b] = replace(each, confidence=np.where(is_out, 0, each.confidence))
    witnesses = _Witnesses(own)

    joint = {}
    for (a, b), pair in pairs.items():
        confidence, columns = witnesses.revise(a, b)
        table = pair.candidates.assign(pair_confidence=_own_confidence(pair), **columns)
        out = next((table.study for table in spoilt if table.study in (a, b)), None)
        obstacle = _KEPT_OUT.format(out) if out else None
        joint[a, b] = with_confidences(
            replace(pair, candidates=table), confidence, settings, obstacle
        )
    names = tuple(dict.fromkeys(table.study for table in spoilt))
    return JointMatch(joint, names, tuple(table.warning for table in spoilt))


def _own_confidence(pair: PairMatch) -> Floats:
    table = pair.candidates
    return table["pair_confidence" if "pair_confidence" in table else "confidence"].to_numpy(float)


@dataclass(frozen=True)
class _Candidates:
    """The listed pairs of two studies, by the features' positions, as the two alone judge them."""

    rows: Indices
    columns: Indices
    confidence: Floats
    shape: tuple[int, int]

    @classmethod
    def of(cls, pair: PairMatch, a: AnnData, b: AnnData) -> "_Candidates":
        rows = a.var_names.get_indexer(pair.candidates["id_a"])
        columns = b.var_names.get_indexer(pair.candidates["id_b"])
        return cls(rows, columns, _own_confidence(pair), (a.n_vars, b.n_vars))

    def matrix(self) -> csr_array:
        kept = self.confidence >= MIN_LISTED
        return csr_array((self.confidence[kept], (self.rows[kept], self.columns[kept])), self.shape)


class _Witnesses:
    """The pairwise confidences of all studies, from which each pair of studies takes its votes."""

    def __init__(self, candidates: Mapping[tuple[str, str], _Candidates]) -> None:
        self._candidates = candidates
        self._couplings: dict[str, dict[str, csr_array]] = defaultdict(dict)
        self._place = {name: k for k, name in enumerate(sorted(set().union(*candidates)))}
        doubts = np.zeros((len(self._place),) * 2)
        for (a, b), each in candidates.items():
            if (matrix := each.matrix()).nnz:
                self._couplings[a][b], self._couplings[b][a] = matrix, matrix.T.tocsr()
                doubt = max(1 - matrix.data @ matrix.data / matrix.data.sum(), _LEAST)
                doubts[self._place[a], self._place[b]] = doubt
                doubts[self._place[b], self._place[a]] = doubt
        # The doubt between two studies is the chance that a pair drawn by confidence is wrong.
        # Two studies that were not matched are at most as unlike as a chain of matched ones.
        self._doubts = np.where(doubts > 0, doubts, shortest_path(csr_array(doubts)))

    def revise(self, a: str, b: str) -> tuple[Floats, dict[str, NDArray[np.object_]]]:
        """The joint confidences of two studies' candidates, and who spoke for and against each."""
        own = self._candidates[a, b]
        names = sorted(self._couplings[a].keys() & self._couplings[b].keys())
        votes = np.reshape(list(self._votes(a, b, names)), (len(names), 2, len(own.rows)))
        in_favour, against = votes[:, 0], votes[:, 1]
        weights = self._weights(a, b, names, in_favour)

        confidence = own.confidence.clip(_LEAST, 1 - _LEAST)
        shift = np.log1p(FOR * (weights @ in_favour) / confidence**SURPRISE)
        shift -= np.log1p(AGAINST * (weights @ against) / (1 - confidence) ** SURPRISE)
        confidence = np.where(shift == 0, own.confidence, expit(logit(confidence) + shift))
        # A feature has at most one partner, so its confidences must not add up to more than 1.
        totals = [np.bincount(end, confidence)[end] for end in (own.rows, own.columns)]
        return confidence / np.maximum(np.maximum(*totals), 1), {
            "studies_for": _named(names, in_favour > LIKELY),
            "studies_against": _named(names, against > LIKELY),
        }

    def _votes(self, a: str, b: str, names: Sequence[str]) -> Iterator[tuple[Floats, Floats]]:
        own = self._candidates[a, b]
        for name in names:
            of_a, of_b = self._couplings[a][name], self._couplings[b][name]
            shared = of_a[own.rows].multiply(of_b[own.columns]).sum(axis=1)
            partners = of_a.sum(axis=1)[own.rows] + of_b.sum(axis=1)[own.columns]
            yield shared, np.maximum(partners - 2 * shared, 0)

    def _weights(self, a: str, b: str, names: Sequence[str], in_favour: Floats) -> Floats:
        """The weight of each third study's votes, as a product of three factors.

        1. How unlike it is to both studies. A copy of either knows nothing new.
        2. Its share among the third studies like it, so that a laboratory's batches have one vote.
        3. How sharp the matching through it is, against the direct one. A study with coarse
           retention times thus leaves two batches of one run as they are.
        """
        places = [self._place[name] for name in names]
        to_ends = self._doubts[np.ix_([self._place[a], self._place[b]], places)]
        alike = ALIKE * np.maximum(to_ends.max(axis=0), _LEAST_DOUBT)
        novelty = to_ends.min(axis=0) / (to_ends.min(axis=0) + alike)
        alike = np.minimum.outer(alike, alike)
        n_alike = (alike / (alike + self._doubts[np.ix_(places, places)])).sum(axis=1)
        sharpness = _sharpness(in_favour) / _sharpness(self._candidates[a, b].confidence)
        return novelty / n_alike * sharpness


def _sharpness(confidence: Floats) -> Floats:
    """The odds that a pair drawn in proportion to its confidence is right, along the last axis."""
    right, total = (confidence**2).sum(axis=-1), confidence.sum(axis=-1)
    return (right + 0.5) / (total - right + 0.5)


def _named(names: Sequence[str], marked: NDArray[np.bool_]) -> NDArray[np.object_]:
    """For each column of `marked`, the names of its marked rows joined by " | ", or None."""
    code, texts = np.zeros(marked.shape[1], dtype=np.intp), [""]
    for name, row in zip(names, marked, strict=True):
        code, found = pd.factorize(2 * code + row)
        texts = [texts[each // 2] + f" | {name}" * (each % 2) for each in found.tolist()]
    return np.array([text.removeprefix(" | ") or None for text in texts], dtype=object)[code]


# Find a table whose m/z values belong to other rows, as after sorting that column alone.
#
# Its masses are all real, so it matches the other studies well by m/z, and wrongly. What gives it
# away is that its matches agree in nothing else, while those of the other studies do. A study on
# another column still agrees in levels and correlations, and an unlike study shares fewer masses.

_TRAITS = {"rt": "retention times", "level": "intensities", "correlation": "correlations"}
# The other studies agree in a trait if their rank correlation in it reaches this.
_AGREEMENT = 0.5
# A spoilt table has less than this share of their agreement in every trait,
_MOST_AGREEMENT = 0.3
# although it matches at least this share of what they match.
_LEAST_OVERLAP = 0.5
_FEWEST_PAIRS, _FEWEST_SAMPLES = 20, 5
# The correlations among this many matches are enough to tell agreement from none.
_MOST_CORRELATED = 150
_MOST_INSIDE = 4
_KEPT_OUT = "The m/z values of {} seem to belong to other rows, so it is kept out of the groups."


@dataclass(frozen=True)
class _SpoiltTable:
    """A study, or one of its LC methods."""

    study: str
    features: Indices
    warning: str


def _find_spoilt(
    studies: Mapping[str, AnnData],
    profiles: Mapping[str, AnnData],
    candidates: Mapping[tuple[str, str], _Candidates],
    settings: MatchSettings,
) -> list[_SpoiltTable]:
    tables = {
        (name, method): features
        for name, study in profiles.items()
        for method, features in features_by_method(study.var).items()
    }
    numbers = {name: np.empty(study.n_vars, dtype=np.intp) for name, study in profiles.items()}
    for number, ((name, _), features) in enumerate(tables.items()):
        numbers[name][features] = number
    sizes = np.array([len(features) for features in tables.values()])
    found = pd.DataFrame(
        [*_agreements(profiles, candidates, numbers, sizes), *_within_merged(studies)],
        columns=["a", "b", "overlap", *_TRAITS],
    )
    traits = [trait for trait in _TRAITS if settings.allows(trait)]

    spoilt = []
    for number, ((name, method), features) in enumerate(tables.items()):
        is_own = (found["a"] == number) | (found["b"] == number)
        # Of two tables that disagree, either may be at fault, unless one is itself several studies.
        if (
            merged_from(studies[name])
            or is_own.all()
            or is_own.sum() < (1 if (found["a"] < 0).any() else 2)
        ):
            continue
        own, usual = found[is_own].apply(_median), found[~is_own].apply(_median)
        known = [trait for trait in traits if pd.notna(own[trait])]
        tested = [trait for trait in known if usual[trait] >= _AGREEMENT]
        if (
            set(tested) - {"rt"}
            and (own[known] < _MOST_AGREEMENT * np.fmax(usual[known], _AGREEMENT)).all()
            and own["overlap"] >= _LEAST_OVERLAP * usual["overlap"]
        ):
            spoilt.append(_SpoiltTable(name, features, _warning(name, method, tested)))
    return spoilt


def _agreements(
    profiles: Mapping[str, AnnData],
    candidates: Mapping[tuple[str, str], _Candidates],
    numbers: Mapping[str, Indices],
    sizes: Indices,
) -> Iterator[tuple[float, ...]]:
    """For two tables with matches: their numbers, the share matched, and each trait's agreement."""
    for (a, b), each in candidates.items():
        rows, columns = each.rows[each.confidence > LIKELY], each.columns[each.confidence > LIKELY]
        ends = pd.DataFrame({"a": numbers[a][rows], "b": numbers[b][columns]})
        for (one, other), own in ends.groupby(["a", "b"]).indices.items():
            if len(own) >= _FEWEST_PAIRS:
                # By mass, so that the sample of correlations does not depend on any order.
                mass = profiles[a].var["mz"].to_numpy()[rows[own]]
                own = own[np.argsort(mass + profiles[b].var["mz"].to_numpy()[columns[own]])]
                traits = _traits(profiles[a], rows[own]), _traits(profiles[b], columns[own])
                rt, level, correlation = map(_rank_correlation, *traits)
                overlap = len(own) / np.sqrt(sizes[one] * sizes[other])
                yield one, other, overlap, abs(rt), level, correlation


def _within_merged(studies: Mapping[str, AnnData]) -> Iterator[tuple[float, ...]]:
    """As `_agreements`, for a few of the studies inside each merged input, numbered -1."""
    for name, study in studies.items():
        for one, other in pairwise(split_input(name, study)[:_MOST_INSIDE]):
            _, rows, columns = np.intersect1d(one.columns, other.columns, return_indices=True)
            times = one.features["rt"].to_numpy()[rows], other.features["rt"].to_numpy()[columns]
            level = _rank_correlation(one.levels()[rows], other.levels()[columns])
            overlap = len(rows) / np.sqrt(max(len(one.columns) * len(other.columns), 1))
            yield -1, -1, overlap, abs(_rank_correlation(*times)), level, np.nan


def _traits(study: AnnData, features: Indices) -> tuple[Floats, Floats, Floats]:
    """The features' retention times and levels, and the correlations among some of them."""
    rt, level = study.var.reindex(columns=["rt", "level"]).to_numpy(float)[features].T
    some = features[:: len(features) // _MOST_CORRELATED + 1]
    values = np.asarray(study.X)[:, some]
    correlations = (values.T @ values)[np.triu_indices(len(some), 1)]
    return rt, level, correlations * (1 if study.n_obs >= _FEWEST_SAMPLES else np.nan)


def _rank_correlation(x: Floats, y: Floats) -> float:
    """NaN where there are too few values, or they do not vary."""
    known = np.isfinite(x + y)
    if known.sum() < _FEWEST_PAIRS or not (np.ptp(x[known]) and np.ptp(y[known])):
        return np.nan
    return float(np.corrcoef(*(pd.Series(v[known]).rank() for v in (x, y)))[0, 1])


def _median(values: pd.Series) -> float:
    return float(values.median()) if values.notna().any() else np.nan


def _warning(study: str, method: str | None, traits: list[str]) -> str:
    *first, last = (_TRAITS[trait] for trait in traits)
    listed = f"{', '.join(first)} and {last}" if first else last
    return (
        f"{f'Method {method} of {study}' if method else study} is kept out of the groups: its "
        f"masses match the other studies', but the {listed} "
        "of those features agree with none of them, while the others agree among themselves. Its "
        "m/z column was probably sorted or shifted on its own. Export the table again."
    )
