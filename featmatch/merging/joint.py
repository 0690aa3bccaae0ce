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

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.special import expit, logit

from featmatch.matching import with_confidences
from featmatch.merging.spoilt import find_spoilt
from featmatch.model.consensus import MIN_LISTED, Pairs
from featmatch.model.pair import LIKELY, PairMatch
from featmatch.model.settings import MatchSettings
from featmatch.solvers.pairs import Floats, Indices

# Fitted by log loss, on public studies of different laboratories and on cohorts cut into five. A
# vote against counts less, since a study can miss a true partner in many ways.
FOR, AGAINST, SURPRISE, SHARPNESS_POWER = 4.5, 1.5, 0.75, 1.5
# Two studies are half one witness if the doubt between them is this share of the doubt elsewhere.
ALIKE = 0.1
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
    profiles: Mapping[str, AnnData], pairs: Pairs, settings: MatchSettings
) -> JointMatch:
    """The pairs with confidences that use all the preprocessed studies.

    With three or more studies, the candidates gain the columns `pair_confidence`, `studies_for`
    and `studies_against`. Such tables can be given again, when more studies have been matched.
    """
    if len(profiles) < 3:
        return JointMatch(dict(pairs))
    own = {
        names: _Candidates.of(pair, *map(profiles.__getitem__, names))
        for names, pair in pairs.items()
    }
    spoilt = find_spoilt(profiles, {names: each.likely() for names, each in own.items()}, settings)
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
        joint[a, b] = with_confidences(replace(pair, candidates=table), confidence, settings)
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

    def likely(self) -> tuple[Indices, Indices]:
        return self.rows[self.confidence > LIKELY], self.columns[self.confidence > LIKELY]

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
        return novelty / n_alike * sharpness**SHARPNESS_POWER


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
