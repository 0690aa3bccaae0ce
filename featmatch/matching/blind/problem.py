"""What two studies offer for matching without m/z, as arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.chemistry.names import clearly_different
from featmatch.matching.blind import priors
from featmatch.matching.priors import ANCHOR_COUNTS
from featmatch.matching.side import Side
from featmatch.matching.specimens import same_specimens
from featmatch.model.arrays import Array, Floats, Indices
from featmatch.model.errors import InputError
from featmatch.model.settings import MatchSettings
from featmatch.solvers.dense_evidence import ScoreTable, closeness
from featmatch.solvers.sparse_gw import compress

CERTAIN = 1000.0
"""A score that no evidence outweighs."""
KIND_OF_TRAIT = {"rt": "rt", "level": "level", "spread": "level", "gaps": "level", "skew": "level"}


@dataclass(frozen=True)
class Features:
    """The usable features of one study. An array without columns is evidence that is absent."""

    values: Array
    """Features x samples, each row of mean 0 and variance 1."""
    shared: Array
    """Features x the specimens that both studies measured, in a common order."""
    traits: dict[str, Floats]
    """Quantities such as retention time and spread, which may carry over to the other study."""
    factor: Array | None = None
    """A summary's factor of the correlations. `values` are then simulated, for the decoys."""

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def profiles(self) -> Array:
        """Rows whose inner products are the features' correlations."""
        return compress(self.values) if self.factor is None else self.factor


@dataclass(frozen=True)
class Problem:
    a: Features
    b: Features
    anchors: Indices
    """A (pairs, 2) array of positions."""
    barred: ScoreTable | None = None
    """Minus `CERTAIN` for the pairs whose polarities or LC methods differ."""
    named_apart: NDArray[np.bool_] | None = None
    """Marks the pairs whose names are clearly those of different compounds."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.a), len(self.b)

    @property
    def n_samples(self) -> int:
        return min(self.a.values.shape[1], self.b.values.shape[1])

    @property
    def n_shared(self) -> int:
        return self.a.shared.shape[1]

    def rule_out(self, scores: Array) -> None:
        """Exclude, in place, the pairs whose polarities or LC methods differ."""
        if self.barred:
            self.barred.add_to(scores)

    def add_prior_odds(self, scores: Array, overruled: float = 0) -> None:
        """Add to `scores`, in place, what the names and the anchors say of each pair.

        An anchor rises from odds of 1 in `max(shape)` to its own. That bonus is bounded, as is the
        penalty for different names, so the data can overrule a wrong anchor or name.
        """
        if self.named_apart is not None:
            np.add(scores, priors.NAMED_APART_LOG_RATIO, out=scores, where=self.named_apart)
        log_odds = anchor_log_odds(overruled, len(self.anchors))
        scores[tuple(self.anchors.T)] += np.log(max(self.shape)) + log_odds


def anchor_log_odds(overruled: float, tested: int) -> float:
    """The prior log odds of an anchor, once the data have overruled so many of those tested."""
    right, wrong = ANCHOR_COUNTS
    return float(np.log((right + tested - overruled) / (wrong + overruled)))


@dataclass(frozen=True)
class Inputs:
    problem: Problem | None
    """None where the studies have too few features or samples to compare."""
    positions: tuple[Indices, Indices]
    """Where the problem's features stand in the studies."""
    anchors: Indices
    """The anchors that the settings, polarities and methods allow, by position in the studies."""
    tried: frozenset[str]
    """The kinds of evidence that the studies have and the settings allow."""


def gather(a: Side, b: Side, anchors: Indices, settings: MatchSettings) -> Inputs:
    """Build the problem of the features that vary and that could have a partner."""
    group_a, group_b, may_match = _groups(a, b)
    anchors = np.unique(anchors if settings.allows("anchors") else anchors[:0], axis=0)
    anchors = anchors[may_match[group_a[anchors[:, 0]], group_b[anchors[:, 1]]]]
    rows = np.flatnonzero((a.column("usable") > 0) & may_match[group_a].any(axis=1))
    columns = np.flatnonzero((b.column("usable") > 0) & may_match[:, group_b].any(axis=0))
    _check_size(a.name, len(rows))
    _check_size(b.name, len(columns))
    tried = {"anchors"} if len(anchors) else set()
    if min(len(rows), len(columns)) < priors.FEWEST_FEATURES or not (
        a.has_correlations and b.has_correlations
    ):
        return Inputs(None, (rows, columns), anchors, frozenset(tried))

    x, y = _values(a, rows), _values(b, columns)
    traits_a, traits_b = _traits(a, rows), _traits(b, columns)
    traits = [
        name for name in traits_a if name in traits_b and settings.allows(KIND_OF_TRAIT[name])
    ]
    tried |= {KIND_OF_TRAIT[name] for name in traits}
    in_a, in_b = _namesakes(a, b)
    if settings.allows("samples") and len(in_a) >= 2 * priors.FEWEST_SAMPLES:
        tried.add("samples")
        same = confirmed_namesakes(x[:, in_a], y[:, in_b])
    else:
        same = in_a[:0]
    same = same if len(same) >= priors.FEWEST_SAMPLES else same[:0]
    shared_a, shared_b = x[:, in_a[same]], y[:, in_b[same]]
    if settings.allows("correlation"):
        tried.add("correlation")
    elif len(same):
        x, y = x[:, :0], y[:, :0]
    else:
        return Inputs(None, (rows, columns), anchors, frozenset(tried & {"anchors", "samples"}))

    is_tested = np.isin(anchors[:, 0], rows) & np.isin(anchors[:, 1], columns)
    tested = np.column_stack(
        [rows.searchsorted(anchors[is_tested, 0]), columns.searchsorted(anchors[is_tested, 1])]
    )
    named_apart = None
    if settings.allows("anchors") and not settings.ignore_names:
        different = clearly_different(_own_names(a).iloc[rows], _own_names(b).iloc[columns])
        different[tuple(tested.T)] = False  # The user's anchors outrank the names.
        if different.any():
            named_apart = different
            tried.add("anchors")
    bars = np.where(may_match, 0, -CERTAIN).astype(np.float32)
    problem = Problem(
        Features(x, shared_a, {name: traits_a[name] for name in traits}, _factor(a, rows)),
        Features(y, shared_b, {name: traits_b[name] for name in traits}, _factor(b, columns)),
        tested,
        None if may_match.all() else ScoreTable(group_a[rows], group_b[columns], bars),
        named_apart,
    )
    return Inputs(problem, (rows, columns), anchors, frozenset(tried))


def _check_size(name: str, n_features: int) -> None:
    if n_features > priors.MAX_FEATURES:
        raise InputError(
            f"{name} has {n_features:,} features to correlate, and without m/z the limit is "
            f"{priors.MAX_FEATURES:,}. Give the m/z values (--mz-column), or filter out weak or "
            "rarely detected features first."
        )


def _groups(a: Side, b: Side) -> tuple[Indices, Indices, NDArray[np.bool_]]:
    """Each feature's group by polarity and LC method, and which groups of a may match which of b.

    Two studies of one polarity each are meant to be matched, whatever it is. Methods count only
    where both studies have them under the same names.
    """
    signs = [side.polarity() for side in (a, b)]
    is_mixed = any({1, -1} <= set(sign.tolist()) for sign in signs)
    methods = [
        side.features.reindex(columns=["method"])["method"].astype(object) for side in (a, b)
    ]
    names = pd.Index(sorted(set(methods[0].dropna())))
    do_agree = set(names) == set(methods[1].dropna())
    (kinds_a, group_a), (kinds_b, group_b) = (
        np.unique(
            np.column_stack([sign * is_mixed, (names.get_indexer(method) + 1) * do_agree]),
            axis=0,
            return_inverse=True,
        )
        for sign, method in zip(signs, methods, strict=True)
    )
    # In both columns 0 stands for "not known", which fits anything.
    one, other = kinds_a[:, None], kinds_b[None]
    return group_a, group_b, ((one == other) | (one * other == 0)).all(axis=2)


def _own_names(side: Side) -> pd.Series:
    """The names that the study gave, without those that an earlier match transferred to it."""
    return side.features["name"].astype(object).mask(side.column("name_transferred") > 0)


def _factor(side: Side, chosen: Indices) -> Array | None:
    return None if side.study.n_obs else side.profiles[chosen]


def _values(side: Side, chosen: Indices) -> Array:
    """Features x samples. For a summary, simulated people with its correlations."""
    if (factor := _factor(side, chosen)) is None:
        return np.asarray(side.study.X, dtype=np.float32).T[side.order[chosen]]
    rng = np.random.default_rng(0)
    count = min(int(np.nanmax(side.column("n_people"))), priors.MOST_DECOY_SAMPLES)
    unexplained = np.sqrt(np.maximum(1 - np.vecdot(factor, factor), 0))[:, None]
    values = factor @ rng.standard_normal((factor.shape[1], count), dtype=np.float32)
    values += unexplained * rng.standard_normal(values.shape, dtype=np.float32)
    return centred_rows(values) * count**0.5


def _traits(side: Side, chosen: Indices) -> dict[str, Floats]:
    """The traits that vary, each on a scale that evens out its sampling error."""
    traits = {
        "rt": side.column("rt")[chosen],
        "level": side.column("level")[chosen],
        "spread": np.log(side.column("spread")[chosen]),
        "gaps": np.arcsin(np.sqrt(side.column("missing_fraction")[chosen])),
        "skew": np.arcsinh(side.column("skewness")[chosen]),
    }
    return {name: trait for name, trait in traits.items() if _varies(trait)}


def _varies(trait: Floats) -> bool:
    known = trait[np.isfinite(trait)]
    return len(known) >= priors.FEWEST_FEATURES and bool(known.std() > 1e-6)


def _namesakes(a: Side, b: Side) -> tuple[Indices, Indices]:
    """The positions of samples that have one name in both studies."""
    names = a.study.obs_names.intersection(b.study.obs_names).sort_values()
    names = names[:: len(names) // priors.MOST_SHARED_SAMPLES + 1]
    return a.study.obs_names.get_indexer(names), b.study.obs_names.get_indexer(names)


def confirmed_namesakes(a: Array, b: Array) -> Indices:
    """The columns that are one specimen in `a` and in `b`, both features x namesakes.

    The test needs paired features, and none are known yet. So half of the namesakes pair the
    features that follow each other most closely, and those pairs test the other half.
    """
    confirmed = []
    count = max(int(priors.PROPOSED_SHARE * min(len(a), len(b))), priors.FEWEST_FEATURES)
    samples = np.arange(a.shape[1])
    for pairing, tested in ((samples[::2], samples[1::2]), (samples[1::2], samples[::2])):
        scores = specimen_closeness(a[:, pairing], b[:, pairing])
        partners = scores.argmax(axis=1)
        rows = np.argsort(-scores.max(axis=1))[:count]
        x, y = (centred_rows(side[:, tested]) for side in (a[rows], b[partners[rows]]))
        scale = len(tested) ** 0.5
        in_a, in_b = same_specimens(scale * x, scale * y, tested, tested)
        confirmed.append(tested[in_a[in_a == in_b]])
    return np.sort(np.concatenate(confirmed))


def specimen_closeness(a: Array, b: Array) -> Array:
    """`-log |x_i - y_j|^2` for the features' whitened values over the same specimens.

    Whitening, by `(C + mean variance I)^(-1/2)` for the specimens' covariance C, keeps patterns
    that most features follow from drowning what is a feature's own.
    """
    both = centred_rows(np.vstack([a, b]))
    variances, axes = np.linalg.eigh(both.T @ both)
    white = unit_rows(both @ (axes / np.sqrt(np.abs(variances) + variances.mean() + 1e-9)))
    return closeness(white[: len(a)], white[len(a) :])


def unit_rows(rows: Array) -> Array:
    """Rows of length 1, or 0 where they have none."""
    lengths = np.sqrt(np.vecdot(rows, rows))[:, None]
    return np.divide(rows, lengths, out=np.zeros_like(rows), where=lengths > 1e-4)


def centred_rows(rows: Array) -> Array:
    return unit_rows(rows - rows.mean(axis=1, keepdims=True))
