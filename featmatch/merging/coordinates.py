"""Put every study's m/z and retention times on the scale of one of them, method by method."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.matching.curves import curves_through
from featmatch.merging.methods import Methods
from featmatch.merging.originals import Numbering
from featmatch.model.consensus import Pairs, merged_from
from featmatch.model.pair import LIKELY, MethodFit, MzCalibration, RtDrift

# The fits between studies, method by method, turned into the order of the studies' names.
#
# A curve fitted from a to b is not quite the inverse of one from b to a, and the order of the files
# must not show in the merged table.

_OWN_COLUMNS = ("id", "mz", "rt")
_SHARED_COLUMNS = ["confidence", "accepted"]


@dataclass(frozen=True)
class FittedPair:
    """One LC method of each of two studies, which have some accepted pair."""

    study_a: str
    study_b: str
    fit: MethodFit
    candidates: pd.DataFrame
    """Their ids, positions, residuals, confidences, and whether they are accepted."""


def in_name_order(pairs: Pairs, studies: Mapping[str, AnnData]) -> list[FittedPair]:
    fitted = []
    for (a, b), pair in pairs.items():
        for fit in pair.findings.fits:
            if fit.n_matches:
                one = FittedPair(
                    a, b, fit, _candidates_of(fit, pair.candidates, studies[a], studies[b])
                )
                fitted.append(one if a < b else _turned(one, pair.findings.mz_shift))
    return fitted


def _candidates_of(
    fit: MethodFit, candidates: pd.DataFrame, a: AnnData, b: AnnData
) -> pd.DataFrame:
    table = candidates[[*_own("ab"), *_SHARED_COLUMNS, "mz_residual_ppm", "rt_residual"]]
    for ids, study, method in (("id_a", a, fit.method_a), ("id_b", b, fit.method_b)):
        if method is not None:
            table = table[study.var["method"].loc[table[ids]].isin([method]).to_numpy()]
    return table


def _own(sides: str) -> list[str]:
    return [f"{kind}_{side}" for kind in _OWN_COLUMNS for side in sides]


def _turned(pair: FittedPair, mz_shift: float) -> FittedPair:
    table = pair.candidates[_own("ab") + _SHARED_COLUMNS]
    table = table.set_axis(_own("ba") + _SHARED_COLUMNS, axis=1)
    mz_a, mz_b, rt_a, rt_b = table[["mz_a", "mz_b", "rt_a", "rt_b"]].to_numpy(float).T
    confidence = table["confidence"].to_numpy(float)
    likely = confidence > LIKELY
    curves = curves_through(
        (mz_a[likely], mz_b[likely]),
        (rt_a[likely], rt_b[likely]) if pair.fit.rt_drift else None,
        confidence[likely],
        -mz_shift,
    )
    table = table.assign(
        mz_residual_ppm=curves.mz_residual_ppm(mz_a, mz_b).round(3),
        rt_residual=curves.rt_residual(rt_a, rt_b).round(5),
    )
    fit = replace(
        pair.fit,
        method_a=pair.fit.method_b,
        method_b=pair.fit.method_a,
        mz_calibration=curves.mz_calibration,
        rt_drift=curves.rt_drift,
    )
    return FittedPair(pair.study_b, pair.study_a, fit, table)


# Put every study's m/z and retention times on the scale of one of them, method by method.

Floats = NDArray[np.float64]
Curve = TypeVar("Curve")


def choose_scale_study(
    studies: Mapping[str, AnnData], reference: str | None, *, ties_by_content: bool = False
) -> str:
    """The study whose m/z and RT the consensus uses. The order of the inputs plays no part.

    A tie goes to the first name, or with `ties_by_content` to the same table under any name.
    """

    def merit(name: str) -> tuple[float, ...]:
        study = studies[name]
        has_mz, has_rt = study.var[["mz", "rt"]].notna().any()
        is_merged = bool(merged_from(study))
        content = study.var[["mz", "rt"]].sum() if ties_by_content else ()
        return has_mz, has_rt, name == reference, is_merged, study.n_obs > 0, study.n_vars, *content

    return max(sorted(studies), key=merit)


def common_scale(
    numbering: Numbering,
    methods: Methods,
    fitted: Sequence[FittedPair],
    shifts: Mapping[str, float],
) -> tuple[Floats, Floats]:
    """Each feature's m/z and RT, as its method's scale study would have measured them.

    m/z follows the calibration as far as that was learnt, and loses the given shifts. RT is NaN
    where no chain of drift curves leads to the scale study.
    """
    own_mz, own_rt, neutral_mass = map(numbering.numbers, ("mz", "rt", "neutral_mass"))
    mz, rt = own_mz.copy(), own_rt.copy()
    for number, method in enumerate(methods.each):
        target, own = method.scale_study, method.own_names
        fits = {
            (pair.study_a, pair.study_b): pair.fit
            for pair in fitted
            if pair.study_a in own and pair.fit.method_a in (None, own[pair.study_a])
            if pair.study_b in own and pair.fit.method_b in (None, own[pair.study_b])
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
