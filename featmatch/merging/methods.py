"""The LC methods of the consensus, each with one m/z and RT scale for all studies."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.matching.curves import curves_through
from featmatch.merging.originals import Numbering
from featmatch.model.arrays import Floats
from featmatch.model.pair import LIKELY, MethodFit, MzCalibration, PairMatch, RtDrift
from featmatch.model.records import Pairs, merged_from
from featmatch.solvers.partial_matching import Pairs as IndexPairs

# Two methods of different names are one if each has this share of its matches in the other. A
# table that stacks several methods without saying so is thereby taken for none of them.
_MOST_MATCHES = 0.8

OwnNames = dict[str, str | None]
"""By study, its name for a method; None where it names no method."""


@dataclass(frozen=True)
class ConsensusMethod:
    name: str | None
    own_names: OwnNames
    scale_study: str
    """Whose m/z and retention times are this method's common scale."""


@dataclass(frozen=True)
class Methods:
    """Where no study names a method, there is one, without a name."""

    each: tuple[ConsensusMethod, ...]
    of_feature: NDArray[np.intp]
    """For each feature of the `Numbering`, its method's position in `each`."""

    @property
    def are_named(self) -> bool:
        return any(method.name for method in self.each)

    def names(self) -> NDArray[np.object_]:
        """For each feature, its method's name or NaN."""
        return np.array([m.name or np.nan for m in self.each], dtype=object)[self.of_feature]

    def scale_studies(self) -> NDArray[np.object_]:
        return np.array([m.scale_study for m in self.each], dtype=object)[self.of_feature]


def join_methods(
    studies: Mapping[str, AnnData],
    numbering: Numbering,
    accepted: NDArray[np.intp],
    scale_study: str,
) -> Methods:
    """Join methods of one name, and then those that match, with at most one from each study.

    `accepted` has the numbers of the two features of each match, as a (matches, 2) array.
    """
    if not any("method" in study.var for study in studies.values()):
        only = ConsensusMethod(None, dict.fromkeys(numbering.names), scale_study)
        return Methods((only,), np.zeros(len(numbering.study), dtype=np.intp))

    own = pd.DataFrame({"study": numbering.study, "method": numbering.texts("method")}).fillna("")
    by_table = own.groupby(["study", "method"])
    table, sizes = by_table.ngroup().to_numpy(), by_table.size()
    tables = [(numbering.names[study], method or None) for study, method in sizes.index]
    labels = _joined(tables, *table[accepted].T)

    def merit(k: int) -> tuple[bool, bool, bool, int]:
        study = tables[k][0]
        var = studies[study].var
        has_rt = bool(var["rt"].notna().any())
        return study == scale_study, has_rt, studies[study].n_obs > 0, int(sizes.iloc[k])

    methods: list[ConsensusMethod] = []
    merged = [name for name in numbering.names if merged_from(studies[name])]
    for label in np.unique(labels):
        inside = np.flatnonzero(labels == label).tolist()
        own_names, scale = dict(tables[k] for k in inside), tables[max(inside, key=merit)][0]
        name = _common_name(own_names, scale, merged)
        while name and name in [method.name for method in methods]:
            name = f"{name}_{scale}"
        methods.append(ConsensusMethod(name, own_names, scale))
    return Methods(tuple(methods), np.unique(labels, return_inverse=True)[1][table])


def implied_polarities(
    polarity: NDArray[np.object_], method: NDArray[np.intp]
) -> NDArray[np.object_]:
    """Where a method has only one polarity, give it to the features that state none."""
    stated = pd.Series(polarity, dtype=object)
    by_method = stated.groupby(method)
    implied = by_method.transform("first").where(by_method.transform("nunique") == 1)
    return np.where(stated.isna(), implied, polarity)


def _joined(
    tables: Sequence[tuple[str, str | None]], first: NDArray[np.intp], second: NDArray[np.intp]
) -> NDArray[np.intp]:
    """A label for each table, given the two tables of every accepted pair."""
    study = pd.factorize(np.array([name for name, _ in tables], dtype=object))[0]
    first_of_name: dict[str | int, int] = {}
    labels = np.array([first_of_name.setdefault(m or k, k) for k, (_, m) in enumerate(tables)])

    ends = pd.DataFrame({"a": np.minimum(first, second), "b": np.maximum(first, second)})
    ties = ends.groupby(["a", "b"]).size().rename("n").reset_index()
    of_a = ties.groupby([ties["a"], study[ties["b"]]])["n"].transform("sum")
    of_b = ties.groupby([ties["b"], study[ties["a"]]])["n"].transform("sum")
    ties = ties[ties["n"] >= _MOST_MATCHES * np.maximum(of_a, of_b)]
    for a, b in ties.sort_values("n", ascending=False, kind="stable")[["a", "b"]].to_numpy():
        in_a, in_b = labels == labels[a], labels == labels[b]
        if not np.isin(study[in_a], study[in_b]).any():
            labels[in_a | in_b] = min(labels[a], labels[b])
    return labels


def _common_name(own_names: OwnNames, scale_study: str, merged: Sequence[str]) -> str | None:
    """A merged input's name for the method, else the studies' if they agree, else the scale's.

    >>> _common_name({"ihmp": "ihmp_hilic", "prism": "hilic-PRISM"}, "ihmp", [])
    'hilic'
    """
    named = {study: name for study, name in own_names.items() if name}
    if earlier := [named[study] for study in merged if study in named]:
        return earlier[0]
    bare = {
        re.sub(rf"^{re.escape(study)}[\W_]+|[\W_]+{re.escape(study)}$", "", name, flags=re.I)
        for study, name in named.items()
    }
    if len(set(named.values())) > 1 and len(bare) == 1 and all(bare):
        return bare.pop()
    return named.get(scale_study) or next(iter(named.values()), None)


# Put every study's m/z and retention times on the scale of one of them, method by method.

Curve = TypeVar("Curve")


def choose_scale_study(
    studies: Mapping[str, AnnData],
    pairs: Pairs,
    reference: str | None,
    *,
    keeps_order: bool = False,
) -> str:
    """The study whose m/z and RT the consensus uses. The order of the inputs plays no part.

    It is the largest of those that drift curves connect with the most others. Among the many
    studies of which only some pairs are matched, it is the one that was matched with all.
    A tie goes to the first name, or with `keeps_order` to the first study.
    """
    neighbours = drift_neighbours(pairs)

    def merit(name: str) -> tuple[float, ...]:
        study = studies[name]
        has_mz, has_rt = study.var[["mz", "rt"]].notna().any()
        is_merged = bool(merged_from(study))
        reach = len(on_one_scale(neighbours, name) & studies.keys())
        n_matched = sum(name in names and set(names) <= studies.keys() for names in pairs)
        is_hub = len(studies) > 2 and n_matched == len(studies) - 1
        given = has_mz, has_rt, name == reference, is_merged
        return *given, reach, is_hub, study.n_obs > 0, study.n_vars

    return max(studies if keeps_order else sorted(studies), key=merit)


def drift_neighbours(pairs: Pairs) -> dict[str, set[str]]:
    """For each study, those with which it has matches along a drift curve."""
    neighbours = defaultdict(set)
    for (a, b), pair in pairs.items():
        fits = pair.findings.fits if pair.findings.route == "mz" else ()
        if any(fit.rt_drift and fit.n_matches for fit in fits):
            neighbours[a].add(b)
            neighbours[b].add(a)
    return neighbours


def on_one_scale(neighbours: Mapping[str, set[str]], start: str) -> set[str]:
    """The studies that a chain of drift curves connects with `start`, and itself."""
    placed, reached = {start}, {start}
    while reached := set().union(*(neighbours.get(name, ()) for name in reached)) - placed:
        placed |= reached
    return placed


def common_scale(
    numbering: Numbering,
    methods: Methods,
    pairs: Pairs,
    shifts: Mapping[str, float],
) -> tuple[Floats, Floats]:
    """Each feature's m/z and RT, as its method's scale study would have measured them.

    m/z follows the calibration as far as that was learnt, and loses the given shifts. RT is NaN
    where no chain of drift curves leads to the scale study.
    """
    own_mz, own_rt, neutral_mass = map(numbering.numbers, ("mz", "rt", "neutral_mass"))
    mz, rt, fitted = own_mz.copy(), own_rt.copy(), list(_fits_in_name_order(pairs))
    for number, method in enumerate(methods.each):
        target, own = method.scale_study, method.own_names
        fits = {
            (a, b): fit
            for a, b, fit in fitted
            if a in own and fit.method_a in (None, own[a])
            if b in own and fit.method_b in (None, own[b])
        }
        calibrations = _routes(
            {k: f.mz_calibration for k, f in fits.items() if f.mz_calibration}, target
        )
        drifts = _routes({key: fit.rt_drift for key, fit in fits.items() if fit.rt_drift}, target)
        has_mz = np.isfinite(own_mz[numbering.span(target)]).any()
        for name in own.keys() - {target}:
            span = numbering.span(name)
            at = span.start + np.flatnonzero(methods.of_feature[span] == number)
            shift = shifts.get(target, 0.0) - shifts.get(name, 0.0)
            is_ionised_by_shift = shift and has_mz and np.isnan(own_mz[at]).all()
            masses = neutral_mass[at] if is_ionised_by_shift else own_mz[at]
            mz[at] = (_calibrated(masses, calibrations.get(name, ())) + shift).round(6)
            rt[at] = _drifted(own_rt[at], drifts[name]) if name in drifts else np.nan
    return mz, rt


def _routes(
    curves: Mapping[tuple[str, str], Curve], target: str
) -> dict[str, list[tuple[Curve, bool]]]:
    """The shortest chain of curves from each study to the target, and which run forward."""
    into: dict[str, dict[str, tuple[Curve, bool]]] = defaultdict(dict)
    for (a, b), curve in curves.items():
        into[b][a], into[a][b] = (curve, True), (curve, False)
    routes: dict[str, list[tuple[Curve, bool]]] = {target: []}
    reached = [target]
    for known in reached:
        for start in sorted(into[known].keys() - routes.keys()):
            routes[start] = [into[known][start], *routes[known]]
            reached.append(start)
    return routes


def _calibrated(mz: Floats, route: Sequence[tuple[MzCalibration, bool]]) -> Floats:
    for curve, forward in route:
        factor = 1 + 1e-6 * np.interp(mz, curve.mz_a, curve.ppm)
        mz = mz * factor if forward else mz / factor
    return mz


def _drifted(rt: Floats, route: Sequence[tuple[RtDrift, bool]]) -> Floats:
    """Interpolate along each curve, and carry on beyond its ends at its overall slope."""
    for curve, forward in route:
        start, end = (curve.rt_a, curve.rt_b) if forward else (curve.rt_b, curve.rt_a)
        slope = np.ptp(end) / np.ptp(start) if np.ptp(start) else 1.0
        beyond = rt - np.clip(rt, start[0], start[-1])
        rt = np.maximum(np.interp(rt, start, end) + slope * beyond, 0).round(4)
    return rt


def _fits_in_name_order(pairs: Pairs) -> Iterator[tuple[str, str, MethodFit]]:
    """Each pair of LC methods that has matches, with curves that run in the order of the names.

    A curve fitted from a to b is not quite the inverse of one from b to a, and the order of the
    files must not show in the merged table.
    """
    for (a, b), pair in pairs.items():
        for fit in pair.findings.fits:
            if fit.n_matches:
                yield (a, b, fit) if a < b else (b, a, _turned(fit, pair))


def _turned(fit: MethodFit, pair: PairMatch) -> MethodFit:
    """The fit from the second study to the first, through the pairs that gave the first fit."""
    table = pair.candidates
    confidence = table.get("pair_confidence", table["confidence"]).to_numpy(float)
    is_used = confidence > LIKELY
    for column, method in (("method_a", fit.method_a), ("method_b", fit.method_b)):
        if method is not None and column in table:
            is_used &= table[column].isin([method]).to_numpy()
    mz_a, mz_b, rt_a, rt_b = table[["mz_a", "mz_b", "rt_a", "rt_b"]].to_numpy(float)[is_used].T
    times = (rt_b, rt_a) if fit.rt_drift else None
    curves = curves_through((mz_b, mz_a), times, confidence[is_used], -pair.findings.mz_shift)
    return replace(
        fit,
        method_a=fit.method_b,
        method_b=fit.method_a,
        mz_calibration=curves.mz_calibration,
        rt_drift=curves.rt_drift,
    )


def within_reach(
    wanted: Floats, ascending: Floats, reach: Floats
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every (i, j) for which ascending[j] is within reach[i] of wanted[i].

    >>> within_reach(np.array([2.0, 9.0]), np.array([1.0, 1.8, 2.1]), np.array([0.5, 0.5]))
    (array([0, 0]), array([1, 2]))
    """
    low = np.searchsorted(ascending, wanted - reach)
    near = IndexPairs.of_ranges(
        low, np.searchsorted(ascending, wanted + reach) - low, len(ascending)
    )
    return near.rows, near.columns
