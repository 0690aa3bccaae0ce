"""The consensus features that are one compound: as ions of a family, or in two LC methods.

Ion families are found in each study, and joined by a vote.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.chemistry.adducts import adduct_polarity, parse_adducts
from featmatch.chemistry.ion_links import MAX_SAMPLES, STATED
from featmatch.chemistry.ions import MONOISOTOPIC, Families, assemble, find_links
from featmatch.chemistry.names import name_stem, names_agree
from featmatch.merging.members import rows_by_study
from featmatch.merging.methods import implied_polarities, within_reach
from featmatch.merging.originals import OriginalStudy
from featmatch.model.arrays import Floats, Indices
from featmatch.model.columns import as_number, as_text, joined_by_row
from featmatch.model.study import reading_facts
from featmatch.preprocessing.profiles import log_dilution

FAMILY_COLUMNS = ("family_id", "family_role", "family_main", "name_inferred")

_MIN_VOTE = 1 / 3
"""One of two studies may miss a link, but among many batches a single one does not decide."""
_FEWEST_FOR_DILUTION = 50
"""Among fewer features, a sample's median may be that of one family."""
_DESCRIPTORS = ("method", "polarity", "name", "adduct", "ion_group", "ion_family", "isotope")


def with_families(
    features: pd.DataFrame, originals: Sequence[OriginalStudy], members: pd.DataFrame
) -> pd.DataFrame:
    """The consensus features with `FAMILY_COLUMNS`."""
    rows = rows_by_study(members)
    links, seen, can_tell = [], [], []
    for number, original in enumerate(sorted(originals, key=lambda original: original.name)):
        row = rows[original.input_name][original.columns]
        var, profiles = _own_view(original)
        own = find_links(var, profiles)
        links.append(own.assign(anchor=row[own["anchor"]], member=row[own["member"]], study=number))
        can_tell.append(len(profiles) > 0 and var["rt"].notna().any())
        strength = var["level"].rank(pct=True)
        isotope = as_number(var["isotope"])
        seen.append(pd.DataFrame({"strength": strength, "isotope": isotope}).set_axis(row))

    is_in = np.zeros((len(features), len(seen)), dtype=bool)
    for number, table in enumerate(seen):
        is_in[table.index, number] = True
    known = pd.concat(seen).groupby(level=0).median().reindex(range(len(features)))
    # The main ion is the one that most studies have, and of those the strongest.
    level = is_in.sum(axis=1) + known["strength"].fillna(0).to_numpy()
    families = assemble(
        _voted(pd.concat(links), is_in, np.flatnonzero(can_tell)),
        features.assign(level=level, isotope=known["isotope"].to_numpy()),
    )
    ids = features.index.to_numpy(dtype=object)
    columns = ids[families.family], families.role, families.main, _inferred(families, features)
    added = pd.DataFrame(dict(zip(FAMILY_COLUMNS, columns, strict=True)), index=features.index)
    return pd.concat([features, added], axis=1)


def _own_view(original: OriginalStudy) -> tuple[pd.DataFrame, np.ndarray]:
    """One study's features on its own scales, and the profiles of some of its samples."""
    study = original.study
    given = study.var.iloc[original.columns].reset_index(drop=True)
    logs = original.profiles(MAX_SAMPLES)
    level = pd.DataFrame(logs, copy=False).mean()
    centred = logs - level.to_numpy()
    if len(level) >= _FEWEST_FOR_DILUTION:
        centred -= log_dilution(logs, level.to_numpy())[:, None]
    if (column := reading_facts(study).level_column) in given:
        level = as_number(given[column])
    elif original.scale == "standardised":
        level = np.nan
    var = original.features[["mz", "rt"]].join(given.reindex(columns=list(_DESCRIPTORS)))
    return var.assign(level=level), np.where(np.isnan(centred), 0, centred)


def _voted(links: pd.DataFrame, is_in: np.ndarray, measured: np.ndarray) -> pd.DataFrame:
    """Average each link's probability over the studies that could have found it.

    Those have both features, and some link of the kind: stated, or inferred. The studies that are
    `measured`, with samples and times, always have a say on inferred links.
    """
    parts = [links[:0]]
    for is_stated, kind in links.groupby(links["relation"] == STATED):
        votes = kind.groupby(["anchor", "member", "relation"], as_index=False)["probability"].sum()
        studies = np.union1d(kind["study"], measured[:0] if is_stated else measured)
        has = np.packbits(is_in[:, studies], axis=1)
        voters = np.bitwise_count(has[votes["anchor"]] & has[votes["member"]]).sum(axis=1)
        votes["probability"] /= voters
        parts.append(votes[votes["probability"] >= _MIN_VOTE])
    return pd.concat(parts, ignore_index=True)


def _inferred(families: Families, features: pd.DataFrame) -> np.ndarray:
    """For each unnamed ion, whose it is, if the names in its family leave no doubt."""
    names = as_text(features["name"]).to_numpy()
    is_named = pd.notna(names)
    is_open = ~is_named & features["inchikey"].isna().to_numpy()
    in_question = is_named & np.isin(families.family, families.family[is_open])
    by_family: dict[int, list[str]] = {}
    for row in np.flatnonzero(in_question):
        by_family.setdefault(families.family[row], []).append(names[row])
    disputed = set(families.family[features["name_conflict"].to_numpy(dtype=bool)])
    inferred = np.full(len(names), np.nan, dtype=object)
    for row in np.flatnonzero(
        is_open & np.isin(families.family, list(by_family.keys() - disputed))
    ):
        first, *others = by_family[families.family[row]]
        if all(names_agree(first, other) for other in others):
            role = families.role[row]
            inferred[row] = f"{'ion' if role in (None, MONOISOTOPIC) else role} of {first}"
    return inferred


# The consensus features that are one compound, seen in two LC methods or polarities.
#
# Retention times say nothing across methods. Two features are one compound if their names agree, or
# if they give one neutral mass and rise and fall together across the specimens.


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
    logs = study.profiles(_MOST_SAMPLES)
    for features in pd.Series(kind).groupby(kind).indices.values():
        mean = pd.DataFrame(logs[:, features]).mean().to_numpy()
        logs[:, features] -= mean + log_dilution(logs[:, features], mean)[:, None]
    return logs.T.astype(np.float32, order="C")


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
