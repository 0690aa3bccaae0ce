"""Which samples of two studies are one specimen, judged from features that the studies share.

Two samples' likeness is Fisher's z of their correlation over the features. Samples of one group,
or of one place in a design, are alike too. So the strongest patterns are damped first, and a pair
must then be more alike than each is to the other's nearest neighbour.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.special import ndtri, stdtr

from featmatch.model.arrays import Array, Indices

Profiles = NDArray[np.float32]

FEWEST_FEATURES, MOST_FEATURES = 20, 1000
FEWEST_SAMPLES = 5
PANEL = 100
"""Each sample is compared with this many of each study, which keeps the work linear."""
MOST_COMPARISONS = 4_000_000
"""Samples of different names are searched only where there are no more pairs than this."""

_CHANCE = 1e-3
_CHANCE_GIVEN_DESIGN = 1e-2
"""The p-value at which namesakes count as more alike than their nearest neighbours."""
_LARGEST_SCORE = 4.0
# No pattern keeps more variance than this many times the median pattern's.
_STRONGEST_PATTERN = 2.0
# Along a time course or a run, namesakes are a little more alike than their neighbours.
_LEAST_LEAD = 0.1
# Two visits of one person stay below this correlation; their median is about 0.7 in stool.
_REMEASURED = 0.9
# Where half of the pairs reach that, the rest are remeasured too, if they reach this.
_REMEASURED_WITH_OTHERS = 0.75
# Even groups of two would have half of their ids confirmed by chance.
_FOUND_BY_VALUES = 0.75


def same_specimens(
    a: Profiles,
    b: Profiles,
    names_a: ArrayLike,
    names_b: ArrayLike,
    parts_a: ArrayLike | None = None,
    parts_b: ArrayLike | None = None,
) -> tuple[Indices, Indices]:
    """The positions in `a` and in `b` of the samples that are one specimen.

    These are samples of one name whose values agree, and any others whose values agree as closely
    as two measurements of one tube.

    Parameters
    ----------
    a, b
        Features x samples, standardised, and 0 where unknown. Row k of `a` is believed to be row k
        of `b`, though many may be wrong.
    names_a, names_b
        The samples' names, unique within each part.
    parts_a, parts_b
        For a merged study, each sample's original study. Parts are compared one by one, so a
        sample can have a partner in several.
    """
    names_a, names_b = np.asarray(names_a, dtype=object), np.asarray(names_b, dtype=object)
    found = [np.empty((2, 0), dtype=np.intp)]
    for in_a, in_b in product(_parts(parts_a, a.shape[1]), _parts(parts_b, b.shape[1])):
        i, j = _in_two_studies(a[:, in_a], b[:, in_b], names_a[in_a], names_b[in_b])
        found.append(np.stack([in_a[i], in_b[j]]))
    first, second = np.unique(np.hstack(found), axis=1)
    return first, second


def same_declared_specimens(
    a: Profiles, b: Profiles, ids_a: ArrayLike, ids_b: ArrayLike
) -> tuple[Indices, Indices]:
    """As `same_specimens`, for samples whose `ids` say which specimen they are.

    Mixtures of a few materials differ only along the strong patterns that `same_specimens` damps.
    So all equal ids also count if the best one-to-one pairing of their undamped values mostly
    agrees with them. Where samples share only an id and a group, it pairs them at random within
    the group.
    """
    partner = pd.Index(np.asarray(ids_b)).get_indexer(pd.Index(np.asarray(ids_a)))
    named = np.flatnonzero(partner >= 0)
    if len(named) >= FEWEST_SAMPLES and len(a) >= FEWEST_FEATURES:
        tried = named[:: len(named) // PANEL + 1]
        correlation = _unit_rows(a.T[tried]) @ _unit_rows(b.T[partner[tried]]).T
        distance = csr_array(np.rint(1e6 * (2 - correlation)))  # Whole numbers, and none of them 0.
        n_found = np.sum(np.equal(*min_weight_full_bipartite_matching(distance)))
        if n_found >= max(FEWEST_SAMPLES, _FOUND_BY_VALUES * len(tried)):
            return named, partner[named]
    return same_specimens(a, b, ids_a, ids_b)


def _unit_rows(vectors: Profiles) -> Profiles:
    centred = vectors - vectors.mean(axis=1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)


def _parts(labels: ArrayLike | None, size: int) -> list[Indices]:
    codes = np.zeros(size) if labels is None else pd.factorize(np.asarray(labels))[0]
    parts = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    return [part for part in parts if len(part) >= FEWEST_SAMPLES]


def _in_two_studies(
    a: Profiles, b: Profiles, names_a: NDArray[np.object_], names_b: NDArray[np.object_]
) -> tuple[Indices, Indices]:
    rows = np.flatnonzero(a.any(axis=1) & b.any(axis=1))
    if len(rows) < FEWEST_FEATURES:
        return rows[:0], rows[:0]
    rows = rows[:: -(-len(rows) // MOST_FEATURES)]
    one, other = _Samples.of(a[rows]), _Samples.of(b[rows])
    partner = pd.Index(names_b).get_indexer(pd.Index(names_a))
    strangers = _strangers(one, other, partner)
    scatter = max(float(strangers.std()), len(rows) ** -0.5)

    named = np.flatnonzero(partner >= 0)
    is_same = _confirmed_namesakes(one, other, named, partner[named], strangers, scatter)
    partner[named[~is_same]] = -1
    if len(names_a) * len(names_b) <= MOST_COMPARISONS:
        i, j = _remeasured(one, other, scatter)
        partner[np.isin(partner, j)] = -1
        partner[i] = j
    return np.flatnonzero(partner >= 0), partner[partner >= 0]


@dataclass(frozen=True)
class _Samples:
    vectors: Profiles
    """Samples x features, each row of length 1."""
    panel: Indices
    neighbour: Indices
    """For each sample, the most similar other one in the panel, before any damping."""

    @classmethod
    def of(cls, profiles: Profiles) -> "_Samples":
        """Damp the patterns: x - sum_k (1 - sqrt(c / v_k)) (x . u_k) u_k, over all v_k > c.

        u_k are the panel's principal axes, v_k their variances, and c the largest variance kept.
        """
        vectors = profiles.T.astype(np.float32).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        vectors -= vectors.mean(axis=1, keepdims=True)
        panel = np.random.default_rng(0).permutation(len(vectors))[:PANEL]
        similarity = vectors @ vectors[panel].T
        similarity /= np.maximum(np.linalg.norm(vectors[panel], axis=1), 1e-12)
        similarity[panel, np.arange(len(panel))] = -np.inf

        known = vectors[panel].astype(float)
        variances, weights = np.linalg.eigh(known @ known.T)
        typical = np.median(variances[-min(known.shape) :])
        cap = _STRONGEST_PATTERN * max(typical, 1e-6 * variances[-1])
        strong = variances > cap
        axes = (weights[:, strong] / np.sqrt(variances[strong])).T @ known
        damped = axes * (1 - np.sqrt(cap / variances[strong]))[:, None]
        vectors -= (vectors @ axes.T.astype(np.float32)) @ damped.astype(np.float32)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return cls(vectors, panel, panel[similarity.argmax(axis=1)])


def _fisher(correlation: Array) -> Array:
    return np.arctanh(correlation.clip(-0.999, 0.999))


def _likeness(one: _Samples, other: _Samples, i: Indices, j: Indices) -> Array:
    return _fisher(np.einsum("ij,ij->i", one.vectors[i], other.vectors[j]))


def _strangers(one: _Samples, other: _Samples, partner: Indices) -> Array:
    """The likenesses between the panels, without namesakes and mutually best matches."""
    likeness = _fisher(one.vectors[one.panel] @ other.vectors[other.panel].T)
    is_best = (likeness.argmax(axis=0) == np.arange(len(likeness))[:, None]) & (
        likeness.argmax(axis=1)[:, None] == np.arange(likeness.shape[1])
    )
    return likeness[~is_best & (partner[one.panel, None] != other.panel)]


def _beyond_chance(n_tries: int) -> float:
    """The z-score that the largest of so many normal values exceeds with probability `_CHANCE`."""
    return -float(ndtri(_CHANCE / max(n_tries, 1)))


def _confirmed_namesakes(
    one: _Samples, other: _Samples, i: Indices, j: Indices, strangers: Array, scatter: float
) -> NDArray[np.bool_]:
    """Mark the namesakes (i, j) that are one specimen."""
    own = _likeness(one, other, i, j)
    rivals = np.stack(
        [_likeness(one, other, one.neighbour[i], j), _likeness(one, other, i, other.neighbour[j])]
    )
    is_striking = own - rivals.max(axis=0).clip(min=0) > _beyond_chance(len(i)) * scatter
    if len(i) < FEWEST_SAMPLES:
        return is_striking
    # Many namesakes that are more alike than strangers cannot be chance, however modest each
    # likeness. That they lead their rivals too shows that no shared design is the cause.
    lead, is_likely = own - rivals.mean(axis=0), _likelier_same(own, strangers)
    if not (
        _p_value(own - strangers.mean(), scatter) < _CHANCE
        and _p_value(lead, scatter) < _CHANCE_GIVEN_DESIGN
        and is_likely.sum() > 2
        and np.median(lead[is_likely]) > _LEAST_LEAD
    ):
        return is_striking
    # An unrelated pair can pass the cut by chance, but then lies far below the true pairs.
    low, middle, high = np.quantile(own[is_likely], [0.16, 0.5, 0.84])
    is_typical = own > middle - _beyond_chance(1) * max((high - low) / 2, scatter)
    return is_striking | (is_likely & is_typical)


def _p_value(differences: Array, least_spread: float) -> float:
    """Student's one-sided test that the differences' mean is above 0."""
    n = len(differences)
    t = differences.mean() * np.sqrt(n) / max(differences.std(ddof=1), least_spread)
    return float(stdtr(n - 1, -t))


def _likelier_same(namesakes: Array, strangers: Array) -> NDArray[np.bool_]:
    """Mark the namesakes at a likeness where those of one specimen outnumber the coincidences.

    The cut c, on the share of strangers that are more alike, maximises the right ones less the
    wrong ones: (namesakes below c) - 2 c (coincidences).
    """
    chance = 1 - np.searchsorted(np.sort(strangers), namesakes) / len(strangers)
    # Half of the coincidences, and hardly any true namesake, look less alike than the median.
    coincidences = 2 * ((chance > 0.5).sum() + 1)
    cuts = np.sort(chance)
    surplus = np.arange(1, len(cuts) + 1) - 2 * coincidences * cuts
    return chance <= min(cuts[surplus.argmax()], 0.5)


def _remeasured(one: _Samples, other: _Samples, scatter: float) -> tuple[Indices, Indices]:
    """The pairs, whatever their names, that have no rival and agree as two measurements do."""
    correlation = one.vectors @ other.vectors.T
    i, j = np.arange(len(correlation)), correlation.argmax(axis=1)
    own = _fisher(correlation[i, j])
    is_striking = own > _beyond_chance(correlation.size) * scatter
    i, j, own = i[is_striking], j[is_striking], own[is_striking]
    across, down = correlation[i], correlation[:, j].T
    across[np.arange(len(i)), j] = down[np.arange(len(i)), i] = -1
    rival = _fisher(np.maximum(across.max(axis=1), down.max(axis=1)))
    leads = own - rival > _beyond_chance(1) * scatter
    i, j = i[leads], j[leads]
    agreement = _robust_correlation(one.vectors[i], other.vectors[j])
    are_many = (agreement > _REMEASURED).sum() >= max(FEWEST_SAMPLES, len(i) / 2)
    is_sure = agreement > (_REMEASURED_WITH_OTHERS if are_many else _REMEASURED)
    return i[is_sure], j[is_sure]


def _robust_correlation(x: Profiles, y: Profiles) -> Array:
    """Row by row (s^2 - d^2) / (s^2 + d^2), with s and d the medians of |x + y| and |x - y|.

    Unlike Pearson's, it is hardly lowered by a minority of wrongly paired features.
    """
    s, d = np.median(np.abs(x + y), axis=1), np.median(np.abs(x - y), axis=1)
    return (s**2 - d**2) / np.maximum(s**2 + d**2, 1e-12)
