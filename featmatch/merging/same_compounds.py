"""The consensus features that are one compound, seen in two LC methods or polarities.

Retention times say nothing across methods. Two features are one compound if their names agree, or
if they give one neutral mass and rise and fall together across the specimens.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.chemistry.adducts import adduct_polarity, parse_adducts
from featmatch.chemistry.names import name_stem, names_agree
from featmatch.merging.coordinates import within_reach
from featmatch.merging.members import rows_by_study
from featmatch.merging.methods import implied_polarities
from featmatch.merging.originals import OriginalStudy
from featmatch.model.columns import as_text, joined_by_row
from featmatch.preprocessing.dilution import log_dilution

Indices = NDArray[np.intp]
Floats = NDArray[np.float64]

_TOLERANCE_PPM, _TOLERANCE_DA = 10.0, 0.001
# Tried where neither a study nor the family says what ion a feature is. Na and NH4 are not: they
# mimic the differences between related compounds (C2, NH3), which correlate as well.
_ASSUMED_IONS = {"positive": "[M+H]+", "negative": "[M-H]-, [M+HCOO]-"}
# The correlation must reach this even at its lower 99% limit, so that few samples prove little.
_LEAST_CORRELATION, _STANDARD_ERRORS = 0.6, 2.33
_FEWEST_SAMPLES, _MOST_SAMPLES = 6, 300
# Related compounds correlate too. Pairs at a mass difference that no ions have show how often.
_DECOY_SHIFT, _MOST_FALSE = 11.0, 0.05
_PAIRS_PER_BLOCK = 5000


def with_same_compounds(
    features: pd.DataFrame, originals: Sequence[OriginalStudy], members: pd.DataFrame
) -> pd.DataFrame:
    """Flag such features, and make their families one, with one main ion.

    The table is returned as it is where all features have one method and polarity.
    """
    described = features.reindex(columns=["method", "polarity", "adduct", "family_role", "name"])
    described = described.apply(as_text).reset_index(drop=True)
    method = pd.factorize(described["method"])[0]
    stated = described["polarity"].fillna(described["adduct"].map(adduct_polarity))
    described["polarity"] = implied_polarities(stated.to_numpy(dtype=object), method)
    kind = _kinds(described)
    if kind.max() < 1:
        return features

    names = described["name"].to_numpy()
    correlated = _correlated(_neutral_masses(described), kind, originals, members)
    agreeing = set(_named_alike(names, kind))
    links = [link for link in correlated if link in agreeing]
    links += [link for link in correlated if pd.isna(names[list(link)]).any()]
    links += sorted(agreeing.difference(correlated))
    return _joined(features, links, kind)


def _kinds(described: pd.DataFrame) -> Indices:
    """Number each method's polarities. A feature that could be of several numbers gets -1."""
    method, polarity = described["method"].fillna(""), described["polarity"]
    is_unclear = polarity.isna() & polarity.notna().groupby(method).transform("any")
    is_unclear |= (method == "") & (method != "").any()
    return pd.factorize((method + "\n" + polarity.fillna("")).mask(is_unclear))[0]


def _neutral_masses(described: pd.DataFrame) -> pd.DataFrame:
    """The ways to read each row's m/z as a neutral mass: `slope` * m/z - `offset`."""
    keys = described[["adduct", "family_role", "polarity"]].fillna("")
    ways = []
    for (adduct, role, polarity), rows in keys.groupby(list(keys)).indices.items():
        assumed = _ASSUMED_IONS.get(polarity, ", ".join(_ASSUMED_IONS.values()))
        for ion in parse_adducts(adduct) or parse_adducts(role) or parse_adducts(assumed):
            slope, offset = abs(ion.charge) / ion.molecules, ion.gained / ion.molecules
            ways.append(pd.DataFrame({"row": rows, "slope": slope, "offset": offset}))
    return pd.concat(ways, ignore_index=True)


def _correlated(
    ways: pd.DataFrame, kind: Indices, originals: Sequence[OriginalStudy], members: pd.DataFrame
) -> list[tuple[int, int]]:
    """The pairs of rows of one neutral mass that correlate beyond doubt, the strongest first.

    Over the studies s with n_s specimens in both methods, z = sum (n_s - 3) atanh(r_s) / W with
    W = sum (n_s - 3). Its standard error is 1 / sqrt(W).
    """
    rows = rows_by_study(members)
    found = [
        table
        for study in originals
        if study.real.sum() >= _FEWEST_SAMPLES
        for table in _in_one_study(study, rows[study.input_name][study.columns], ways, kind)
    ]
    if not found:
        return []
    pairs = pd.concat(found).groupby(["first", "second", "is_decoy"]).sum().reset_index()
    pairs["limit"] = (pairs["z"] - _STANDARD_ERRORS * np.sqrt(pairs["weight"])) / pairs["weight"]
    pairs = pairs[pairs["limit"].round(9) >= np.arctanh(_LEAST_CORRELATION)]
    pairs = pairs.sort_values("limit", ascending=False, kind="stable")
    is_decoy = pairs["is_decoy"].to_numpy()
    holds = np.flatnonzero(is_decoy.cumsum() <= _MOST_FALSE * (~is_decoy).cumsum())
    pairs = pairs.iloc[: holds.max(initial=-1) + 1].query("~is_decoy")
    return list(zip(pairs["first"].tolist(), pairs["second"].tolist(), strict=True))


def _in_one_study(
    study: OriginalStudy, rows: Indices, ways: pd.DataFrame, kind: Indices
) -> Iterator[pd.DataFrame]:
    own = pd.DataFrame({"row": rows, "mz": study.features["mz"].to_numpy()}).reset_index()
    own = own[kind[rows] >= 0].merge(ways, on="row")
    own = own.assign(mass=own["slope"] * own["mz"] - own["offset"]).dropna().sort_values("mass")
    by_kind = [table for _, table in own.groupby(kind[own["row"]])]
    if len(by_kind) < 2:
        return
    logs = _centred_logs(study, kind[rows])
    for one, other in combinations(by_kind, 2):
        for shift in (0.0, _DECOY_SHIFT):
            mass = one["mass"].to_numpy() + shift
            reach = _TOLERANCE_DA + 1e-6 * _TOLERANCE_PPM * mass
            i, j = within_reach(mass, other["mass"].to_numpy(), reach)
            ends = one["index"].to_numpy()[i] * len(rows) + other["index"].to_numpy()[j]
            i, j = np.divmod(np.unique(ends), len(rows))
            for start in range(0, len(i), _PAIRS_PER_BLOCK):
                a, b = i[start : start + _PAIRS_PER_BLOCK], j[start : start + _PAIRS_PER_BLOCK]
                z, weight = fisher_z(logs[a], logs[b])
                ends_by_row = {
                    "first": np.minimum(rows[a], rows[b]),
                    "second": np.maximum(rows[a], rows[b]),
                }
                table = pd.DataFrame(ends_by_row).assign(
                    is_decoy=shift > 0, z=weight * z, weight=weight
                )
                yield table[weight > 0]


def _centred_logs(study: OriginalStudy, kind: Indices) -> NDArray[np.float32]:
    """Features x some real samples, less each feature's mean and each injection's dilution."""
    real = np.flatnonzero(study.real)
    real = real[np.argsort(study.sample_names[real].astype(str))]
    some = study.with_rows(real[:: len(real) // (_MOST_SAMPLES + 1) + 1])
    logs = np.empty((len(kind), len(some.rows)), dtype=np.float32)
    for features in pd.Series(kind).groupby(kind).indices.values():
        table = pd.DataFrame(some.logs(features))
        values, mean = table.to_numpy(), table.mean().to_numpy()
        logs[features] = (values - mean - log_dilution(values, mean)[:, None]).T
    return logs


def fisher_z(x: NDArray[np.floating], y: NDArray[np.floating]) -> tuple[Floats, Indices]:
    """Row by row, atanh of the correlation over the n samples that have both, and n - 3."""
    both = np.isfinite(x + y)
    n = both.sum(axis=1)
    x, y = np.where(both, x, 0), np.where(both, y, 0)
    mean_x, mean_y = (v.sum(axis=1) / np.maximum(n, 1) for v in (x, y))
    xy = np.einsum("ij,ij->i", x, y) - n * mean_x * mean_y
    xx = np.einsum("ij,ij->i", x, x) - n * mean_x**2
    yy = np.einsum("ij,ij->i", y, y) - n * mean_y**2
    r = xy / np.sqrt(np.maximum(xx * yy, 1e-12))
    return np.arctanh(r.clip(-0.999, 0.999)), np.where(n >= _FEWEST_SAMPLES, n - 3, 0)


def _named_alike(names: NDArray[np.object_], kind: Indices) -> Iterator[tuple[int, int]]:
    """The pairs of rows of different kinds whose names agree."""
    named = np.flatnonzero(pd.notna(names) & (kind >= 0))
    stems = pd.Series(map(name_stem, names[named]), index=named, dtype=object)
    for rows in stems.groupby(stems).groups.values():
        for first, second in combinations(rows.tolist(), 2):
            if kind[first] != kind[second] and names_agree(names[first], names[second]):
                yield first, second


def _joined(
    features: pd.DataFrame, links: Sequence[tuple[int, int]], kind: Indices
) -> pd.DataFrame:
    """Follow the links in order, while no compound gets two families of one kind."""
    family = features["family_id"].to_numpy(dtype=object)
    compound = {name: {name} for link in links for name in family[list(link)]}
    kinds_of = {family[row]: {kind[row]} for link in links for row in link}
    kept = []
    for first, second in links:
        one, other = compound[family[first]], compound[family[second]]
        kinds = [set().union(*(kinds_of[name] for name in side)) for side in (one, other)]
        if one is not other and kinds[0].isdisjoint(kinds[1]):
            one |= other
            compound |= dict.fromkeys(other, one)
        if compound[family[first]] is compound[family[second]]:
            kept += [(first, second), (second, first)]

    # Of the families' main ions, the named one that most studies have stands for the compound.
    mains = features[features["family_main"] & features["family_id"].isin(list(compound))]
    mains = mains.assign(is_named=mains["name"].notna())
    mains = mains.sort_values(["is_named", "n_studies"], ascending=False, kind="stable")
    leader: dict[str, str] = {}
    for name in mains["family_id"]:
        if name not in leader:
            leader |= dict.fromkeys(compound[name], name)
    led_by = features["family_id"].map(lambda name: leader.get(name, name))

    kept.sort()
    others = joined_by_row(
        (row for row, _ in kept), features.index[[o for _, o in kept]], len(features)
    )
    return features.assign(
        family_id=as_text(led_by),
        family_main=features["family_main"] & (led_by == family),
        same_compound=others.notna().to_numpy(),
        same_compound_with=as_text(others.set_axis(features.index)),
    )
