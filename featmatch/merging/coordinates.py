"""Put every study's m/z and retention times on the scale of one of them, method by method."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.matching.curves import curves_through
from featmatch.merging.methods import Methods
from featmatch.merging.originals import Numbering
from featmatch.model.consensus import Pairs, merged_from
from featmatch.model.pair import LIKELY, MethodFit, MzCalibration, PairMatch, RtDrift
from featmatch.solvers.pairs import Floats
from featmatch.solvers.pairs import Pairs as IndexPairs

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
