"""Find the pairs of features that are probably two ions of one compound, and a table's polarity.

Two ions of one compound have related m/z and elute together. Unrelated features with the same mass
difference are spread evenly over nearby times. So the pairs that miss each other narrowly show how
often each relation holds by chance, and a study calibrates itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from featmatch.chemistry.adducts import CARBON_13_STEP, COMMON_ADDUCTS, adduct_key, parse_adducts
from featmatch.chemistry.names import name_key
from featmatch.model.arrays import Floats, Indices
from featmatch.model.columns import as_number, as_text
from featmatch.model.study import features_by_method

# The ions that one compound may give. The list is generous, since each study shows which occur in
# it. Every family has one of the anchors, and its other ions are found from that one.
_ANCHORS = {"positive": "M+H, M+NH4, M+Na", "negative": "M-H, M+HCOO, M+CH3COO"}
_OTHER_IONS = {
    "positive": (
        "M+K, M+2Na-H, M+2K-H, M+Na+K-H, M+Ca-H, M+Fe-H",
        "M+H+ACN, M+Na+ACN, M+H+CH3OH, M+H+HCOONa, M+Na+HCOONa, M+Na+2HCOONa, M+K+HCOONa",
        "M+K+HCOOH, M+Na+NaCl, M+Ca+HCOO, M+Fe+HCOO",
        "M+H-H2O, M+H-2H2O, M+Na-H2O, M+H-NH3, M+H-NH3-H2O, M+H-CO2, M+H-HCOOH, M+H-HCOOH-H2O",
        "M+H-HCOOH-NH3, M+H-SO3, M+H-C6H10O5, M+H-C6H8O6",
        "M+2H, M+H+NH4, M+H+Na, M+H+K, M+2Na, M+Mg, M+Ca, M+Fe, M+3H",
        "2M+H, 2M+NH4, 2M+Na, 2M+K, 2M+2Na-H, 2M+Ca-H, 2M+H+Na, 2M+H+K, 2M+Ca",
        "3M+H, 3M+Na, 3M+H+K, 3M+Ca",
    ),
    "negative": (
        "M+Cl, M+Br, M+NO3, M+CF3COO, M+Na-2H, M+K-2H, M+Na-H+Cl",
        "M-H+HCOONa, M-H+2HCOONa, M-H+HCOOK, M-H+CH3COONa, M+HCOO+HCOONa, M+CH3COO+CH3COONa",
        "M-H-H2O, M-H-CO2, M-H-CO2-H2O, M-H-NH3, [M-CH3]-, M-H-SO3, M-H-C6H10O5, M-H-C6H8O6",
        "M-2H, M-3H",
        "2M-H, 2M+Na-2H, 2M+K-2H, 2M+Cl, 2M+HCOO, 2M+CH3COO, 3M-H, 3M+Na-2H, 3M+2Na-3H",
    ),
}
# The step in m/z, the mass numbers that it adds, and the charge that it shows.
_ISOTOPES = (
    *(("13C", CARBON_13_STEP / charge, 1, charge) for charge in (1, 2, 3)),
    ("M+2", 1.9964, 2, 1),  # 34S or 37Cl, which most tables cannot tell apart.
)

MAX_SAMPLES = 100
"""More would cost time and hardly change a correlation."""
_MIN_SAMPLES = 5
_TOLERANCE_DA, _TOLERANCE_PPM = 0.003, 7.0
_WINDOW_OF_RUN, _SHORTEST_WINDOW = 0.012, 0.15
"""The window in time: a part of the run, and at least so many minutes. A few peak widths."""
_ROUNDED_STEPS = 4
"""Where times are rounded, the window spans so many steps, or there would be no near misses."""
_MAX_HITS = 8
"""For one feature and relation. It bounds the work where a table repeats one m/z and time."""
_N_CELLS, _CELL_WIDTH = 2**22, 0.02
"""The size of the hash table of masses, and the Da in each of its cells."""
_PAIRS_PER_BLOCK = 500
"""So few that their profiles stay in the processor's cache."""
_HEAVIEST_FALLING_PATTERN = 1200.0
"""Da. In lighter ions, each isotope peak is weaker than the one before."""
_PROBABLE = 0.7
"""The least probability of a link. A wrong one hides a compound, which is worse than a miss."""
_MULTIMER_VOTES = 4
"""A mass difference often fits an adduct of either polarity. A multimer or a doubly charged ion
shows the sign itself: [2M+H]+ lies one proton below twice [M+H]+, and [2M-H]- one above."""
_CLEAR_RATIO, _CLEAR_DEVIATIONS = 1.4, 3.0
"""How far one polarity's votes must lead: as a ratio, and in standard deviations of a count."""
_CO_ELUTING = 1 / 3
"""The part of the searched window within which two ions may be one compound. The rest is chance."""
_LEAST_SCATTER, _USUAL_SCATTER = 0.01, 0.04
"""The median gap in time between two ions of one compound, as a part of the window: the least that
is believed, and the one assumed before any is seen."""
_PRIOR_PAIRS = 20
"""The weight of a clue's usual shares against those in the study, as a number of pairs."""
_UNRELATED_PER_PAIR = 0.05
"""The odds that a pair which fits perfectly in time and mass is still two compounds."""
_ROUNDS = 12


@dataclass(frozen=True)
class Relation:
    """If the anchor, at m/z x, is `anchor_role`, then `role` lies at m/z slope * x + offset."""

    kind: Literal["stated", "isotope", "adduct"]
    role: str = ""
    anchor_role: str = ""
    polarity: str | None = None
    slope: float = 1.0
    offset: float = 0.0
    heavier_by: int = 0
    charge: int = 1


STATED = 0
"""The number of the relation between features that the input itself calls one compound."""


@cache
def relations() -> tuple[Relation, ...]:
    """Every relation. A link names one by its position here."""
    found = [Relation("stated")]
    for role, step, heavier_by, charge in _ISOTOPES:
        found.append(Relation("isotope", role, offset=step, heavier_by=heavier_by, charge=charge))
    for polarity, anchors in _ANCHORS.items():
        ions = parse_adducts(", ".join([anchors, *_OTHER_IONS[polarity]]))
        found += [
            Relation(
                "adduct",
                role=str(ion),
                anchor_role=str(anchor),
                polarity=polarity,
                slope=ion.molecules / abs(ion.charge),
                offset=ion.mz(-anchor.gained),
                charge=abs(ion.charge),
            )
            for anchor in parse_adducts(anchors)
            for ion in ions
            if ion != anchor
        ]
    return tuple(found)


@dataclass(frozen=True)
class _Run:
    """Features of one LC method and polarity, with what is known of each."""

    mz: Floats
    rt: Floats
    strength: Floats
    """The rank by intensity, from 0 to 1."""
    group: Floats
    profiles: NDArray[np.float32]
    """Features x samples, of length 1, or NaN."""
    window: float
    resolution: float


@dataclass(frozen=True)
class _Lookup:
    """A run, arranged so that one binary search finds all partners of a feature.

    The run is cut into slices one window long. A key is an m/z plus the start of a slice, and each
    feature is listed in its own slice and both neighbours.
    """

    keys: Floats
    """Sorted, and padded with infinity."""
    listed: Indices
    """The feature of each key."""
    is_occupied: NDArray[np.bool_]
    """A coarse hash table of the keys. It spares the many searches that would find nothing."""
    anchors: Indices
    """The features, in the order of their own keys."""
    start: Floats
    """Of each anchor's slice."""

    @classmethod
    def of(cls, run: _Run) -> "_Lookup":
        stride = 4 * run.mz.max() + 1000  # More than any relation reaches.
        start = (run.rt // run.window) * stride
        keys = np.concatenate([start + step * stride + run.mz for step in (-1, 0, 1)])
        is_occupied, tolerance = np.zeros(_N_CELLS, dtype=bool), np.tile(_tolerance(run.mz), 3)
        for part in (-1, -0.5, 0, 0.5, 1):
            is_occupied[_cells(keys + part * tolerance)] = True
        order, anchors = np.argsort(keys), np.argsort(start + run.mz)
        keys = np.append(keys[order], [np.inf] * _MAX_HITS)
        return cls(keys, order % len(start), is_occupied, anchors, start[anchors])


def find_links(var: pd.DataFrame, profiles: np.ndarray) -> pd.DataFrame:
    """A row for each probable link: `anchor`, `member`, `relation` and `probability`.

    Parameters
    ----------
    var
        The features, with `mz` and `rt`. Also used, where present: `level` (mean log intensity),
        `method`, `polarity`, `name`, `adduct`, and the producer's `ion_group` and `ion_family`.
        Links refer to features by position.
    profiles
        Samples x features: log intensities, centred, with 0 where missing.
    """
    numbers = var.reindex(columns=["mz", "rt", "level"]).apply(as_number)
    texts = ["method", "polarity", "name", "adduct", "ion_group", "ion_family"]
    table = numbers.join(var.reindex(columns=texts).apply(as_text)).reset_index(drop=True)
    profiles = _unit_profiles(profiles)
    found = [_links([], [], [], [])]
    for positions in features_by_method(table).values():
        method = table.iloc[positions]
        found.append(_stated_links(method, method["ion_family"]))
        known = method["polarity"].dropna().unique()
        polarities = method["polarity"].fillna(known[0] if len(known) == 1 else "")
        for polarity, features in method.dropna(subset=["mz", "rt"]).groupby(polarities):
            run = _run(features, profiles[features.index])
            found.append(_stated_links(features, _namesakes(features, run.window)))
            if _shows_differences(run.mz):
                links = _inferred_links(run, str(polarity))
                ends = {end: features.index[links[end]] for end in ("anchor", "member")}
                found.append(links.assign(**ends))
    return pd.concat(found, ignore_index=True)


def apparent_polarity(mz: ArrayLike, rt: ArrayLike) -> str | None:
    """Give "positive" or "negative" for one LC method's features, if their adducts clearly tell."""
    features = pd.DataFrame({"mz": np.asarray(mz, float), "rt": np.asarray(rt, float)}).dropna()
    if not _shows_differences(features["mz"].to_numpy()):
        return None
    no_profiles = _unit_profiles(np.empty((0, len(features))))
    run = _run(features.assign(level=np.nan, ion_group=np.nan), no_profiles)
    votes = _polarity_votes(run, _Lookup.of(run))[1]
    (fewer, _), (more, polarity) = sorted((count, mode) for mode, count in votes.items())
    by_chance = _CLEAR_DEVIATIONS * np.sqrt(more + fewer)
    return polarity if more > max(_CLEAR_RATIO * fewer, fewer + by_chance) else None


def _links(anchor: object, member: object, relation: object, probability: object) -> pd.DataFrame:
    numbers = {"anchor": anchor, "member": member, "relation": relation}
    columns = {name: np.asarray(values, dtype=np.intp) for name, values in numbers.items()}
    return pd.DataFrame({**columns, "probability": np.asarray(probability, dtype=float)})


def _unit_profiles(profiles: np.ndarray) -> NDArray[np.float32]:
    rows = np.linspace(0, len(profiles) - 1, min(len(profiles), MAX_SAMPLES)).astype(int)
    values = np.asarray(profiles[rows].T, dtype=np.float32, order="C")
    length = np.linalg.norm(values, axis=1)
    length[np.count_nonzero(values, axis=1) < _MIN_SAMPLES] = np.nan
    return values / length[:, None] if len(rows) else length[:, None]


def _run(features: pd.DataFrame, profiles: NDArray[np.float32]) -> _Run:
    rt = features["rt"].to_numpy()
    steps = (10.0**-places for places in range(4) if np.allclose(rt.round(places), rt, 0, 1e-9))
    rounding = next(steps, 0.0)
    window = max(_WINDOW_OF_RUN * np.ptp(rt), _SHORTEST_WINDOW, _ROUNDED_STEPS * rounding)
    groups = pd.factorize(features["ion_group"])[0]
    return _Run(
        mz=features["mz"].to_numpy(),
        rt=rt,
        strength=features["level"].rank(pct=True).to_numpy(),
        group=np.where(groups < 0, np.nan, groups),
        profiles=profiles,
        window=window,
        resolution=rounding / window,
    )


def _stated_links(features: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """Link the features of each label to the lightest of them."""
    if labels.isna().all():
        return _links([], [], [], [])
    labels = labels[features.sort_values("mz", kind="stable").index].dropna()
    first = labels.index.to_series().groupby(labels).transform("first")
    first = first[first != first.index]
    return _links(first.to_numpy(), first.index, STATED, 1.0)


def _namesakes(features: pd.DataFrame, window: float) -> pd.Series:
    """A label that features share if they bear one name, elute together and differ in adduct."""
    named = features.dropna(subset=["name", "adduct"])
    if named.empty:
        return named["name"]
    named = named.assign(name=named["name"].map(name_key)).sort_values(["name", "rt"])
    is_new = named["rt"].diff() > _CO_ELUTING * window
    peak = (is_new | (named["name"] != named["name"].shift())).cumsum()
    ions = pd.DataFrame({"peak": peak, "adduct": named["adduct"].map(adduct_key)})
    is_isomer = ions.duplicated(keep=False)
    return peak[~is_isomer].reindex(features.index)


def _inferred_links(run: _Run, polarity: str) -> pd.DataFrame:
    """The isotopes, and the adducts of the stated polarity or else of the one with more votes."""
    lookup = _Lookup.of(run)
    if polarity in COMMON_ADDUCTS:
        adducts = _adduct_links(run, lookup, polarity)
    else:
        links, votes = _polarity_votes(run, lookup)
        adducts = links[max(votes, key=lambda mode: votes[mode])]
    isotopes = [number for number, rule in enumerate(relations()) if rule.kind == "isotope"]
    return pd.concat([_weighed_links(run, lookup, isotopes), adducts])


def _adduct_links(run: _Run, lookup: _Lookup, polarity: str) -> pd.DataFrame:
    numbers = [number for number, rule in enumerate(relations()) if rule.polarity == polarity]
    return _weighed_links(run, lookup, numbers)


def _polarity_votes(run: _Run, lookup: _Lookup) -> tuple[dict[str, pd.DataFrame], dict[str, int]]:
    """Each polarity's adduct links, and its votes: the linked pairs that the other lacks."""
    links = {mode: _adduct_links(run, lookup, mode) for mode in COMMON_ADDUCTS}
    weights = np.array([1 if rule.slope == 1 else _MULTIMER_VOTES for rule in relations()])
    pairs = {}
    for mode, found in links.items():
        ends = np.sort(found[["anchor", "member"]].to_numpy(), axis=1)
        pairs[mode] = pd.Series(weights[found["relation"]]).groupby(ends @ [len(run.mz), 1]).max()
    in_both = pairs["positive"].index.intersection(pairs["negative"].index)
    return links, {mode: int(own.drop(in_both).sum()) for mode, own in pairs.items()}


def _shows_differences(mz: Floats) -> bool:
    """Masses with fewer than two decimals are too coarse to tell one difference from another."""
    return bool((mz.round(1) != mz).any())


def _weighed_links(run: _Run, lookup: _Lookup, numbers: list[int]) -> pd.DataFrame:
    """The probable links of the relations with these numbers."""
    anchor, member, relation, error = _search(run, lookup, numbers)
    if len(anchor) == 0:
        return _links([], [], [], [])
    is_stronger = run.strength[member] > run.strength[anchor]
    charge = np.array([rule.charge * (rule.kind == "isotope") for rule in relations()])[relation]
    impossible = is_stronger & (charge > 0) & (charge * run.mz[anchor] < _HEAVIEST_FALLING_PATTERN)
    anchor, member, relation, error = (x[~impossible] for x in (anchor, member, relation, error))
    correlation = np.empty(len(anchor))
    for start in range(0, len(anchor), _PAIRS_PER_BLOCK):
        part = slice(start, start + _PAIRS_PER_BLOCK)
        correlation[part] = np.vecdot(run.profiles[anchor[part]], run.profiles[member[part]])
    clues = [
        (_MASS_ERROR, error),
        (_ANCHOR_STRENGTH, run.strength[anchor]),
        (_SAME_GROUP, 1 - np.sign(np.abs(run.group[anchor] - run.group[member]))),
    ]
    gap = np.abs(run.rt[anchor] - run.rt[member]) / run.window
    probability = _link_probabilities(relation, gap, run.resolution, correlation, clues)
    return _links(anchor, member, relation, probability)[probability > _PROBABLE]


def _tolerance(mz: Floats) -> Floats:
    return _TOLERANCE_DA + _TOLERANCE_PPM * 1e-6 * mz


def _cells(keys: Floats) -> Indices:
    return (keys / _CELL_WIDTH).astype(np.intp) & (_N_CELLS - 1)


def _search(
    run: _Run, lookup: _Lookup, numbers: list[int]
) -> tuple[Indices, Indices, Indices, Floats]:
    """Every pair within the window that fits a relation, with its error in tolerances."""
    keys, listed, anchors, start = lookup.keys, lookup.listed, lookup.anchors, lookup.start
    mz = run.mz[anchors]
    hits = [(anchors[:0], anchors[:0], anchors[:0], mz[:0])]
    for number in numbers:
        rule = relations()[number]
        wanted = start + (rule.slope * mz + rule.offset)
        asking = np.flatnonzero(lookup.is_occupied[_cells(wanted)])
        asking = asking[wanted[asking] > start[asking]]  # A loss may exceed a light ion's mass.
        wanted = wanted[asking]
        tolerance = _tolerance(wanted - start[asking])
        at = np.searchsorted(keys, wanted - tolerance)
        for _ in range(_MAX_HITS):
            error = np.abs(keys[at] - wanted) / tolerance
            fits = np.flatnonzero(error <= 1)
            if len(fits) == 0:
                break
            asking, wanted, tolerance, at = asking[fits], wanted[fits], tolerance[fits], at[fits]
            hits.append((anchors[asking], listed[at], np.full(len(at), number), error[fits]))
            at = at + 1
    anchor, member, relation, error = map(np.concatenate, zip(*hits, strict=True))
    kept = (np.abs(run.rt[anchor] - run.rt[member]) <= run.window) & (anchor != member)
    return anchor[kept], member[kept], relation[kept], error[kept]


@dataclass(frozen=True)
class _Clue:
    """A number that is known of a pair, and the usual shares of its bins."""

    edges: tuple[float, ...]
    if_related: tuple[float, ...]
    by_chance: tuple[float, ...]


_CORRELATION = _Clue(
    edges=(0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95),
    if_related=(0.01, 0.02, 0.05, 0.12, 0.13, 0.2, 0.2, 0.27),
    by_chance=(0.42, 0.33, 0.12, 0.07, 0.03, 0.015, 0.01, 0.005),
)
_MASS_ERROR = _Clue(
    edges=(0.1, 0.25, 0.5), if_related=(0.5, 0.28, 0.15, 0.07), by_chance=(0.2, 0.2, 0.25, 0.35)
)
"""As a part of the tolerance."""
_ANCHOR_STRENGTH = _Clue(
    edges=(0.4, 0.7, 0.9), if_related=(0.15, 0.25, 0.3, 0.3), by_chance=(0.4, 0.3, 0.2, 0.1)
)
"""The anchor's rank by intensity, from 0 to 1. Weak compounds show a single ion."""
_SAME_GROUP = _Clue(edges=(0.5,), if_related=(0.1, 0.9), by_chance=(0.9, 0.1))
"""1 if the producer put both in one group by their peak shapes, else 0."""


def _link_probabilities(
    relation: NDArray[np.intp],
    gap: Floats,
    resolution: float,
    correlation: Floats,
    clues: Sequence[tuple[_Clue, Floats]],
) -> Floats:
    """Fit a mixture of related and chance pairs by expectation maximisation.

    For a pair of relation r, odds = L(correlation) / (1 / o + `_UNRELATED_PER_PAIR`), with
    o = (n_r / c_r) f(t) prod_k L(clue k).

    - t is the pair's `gap` in time, as a part of the window.
    - f(t) = s / (s + t)^2 is its density among related pairs, whose median gap is s. That is at
      least the `resolution` of the times.
    - n_r is the number of related pairs, and c_r that of chance pairs in the whole window, judged
      from those that do not co-elute.
    - L is the share of a value's bin among related pairs, over its share among chance pairs.
    """
    near = gap <= _CO_ELUTING
    n_relations = relation.max(initial=0) + 1
    n_chance = (np.bincount(relation[~near], minlength=n_relations) + 1) / (1 - _CO_ELUTING)
    n_near = np.bincount(relation[near], minlength=n_relations)
    n_related = np.maximum(n_near - _CO_ELUTING * n_chance, 0.1 * n_near)
    binned = []
    for clue, values in [(_CORRELATION, correlation), *clues]:
        bins = np.where(np.isnan(values), len(clue.edges) + 1, np.digitize(values, clue.edges))
        binned.append((clue, bins[near], _shares(bins, (~near).astype(float), clue.by_chance)))
    relation, gap = relation[near], np.maximum(gap[near], resolution / 2)
    gaps = np.append(gap, _USUAL_SCATTER)
    order = np.argsort(gaps)
    probability = np.zeros(len(gap))
    for _ in range(_ROUNDS):
        weight = np.cumsum(np.append(probability, _PRIOR_PAIRS / 4)[order])
        median = gaps[order[np.searchsorted(weight, weight[-1] / 2)]]
        scatter = max(median, resolution, _LEAST_SCATTER)
        by_correlation, *by_clues = (
            (_shares(bins, probability, clue.if_related) / by_chance)[bins]
            for clue, bins, by_chance in binned
        )
        odds = (n_related / n_chance)[relation] * scatter / (scatter + gap) ** 2
        odds *= np.prod(by_clues, axis=0)
        odds *= by_correlation / (1 + _UNRELATED_PER_PAIR * odds)
        probability = odds / (1 + odds)
        n_related = np.bincount(relation, probability, n_relations)
    result = np.zeros(len(near))
    result[near] = probability
    return result


def _shares(bins: NDArray[np.intp], weights: Floats, usual: tuple[float, ...]) -> Floats:
    counts = np.bincount(bins, weights, len(usual) + 1)[:-1] + _PRIOR_PAIRS * np.array(usual)
    return np.append(counts / counts.sum(), 1)  # The last bin is that of unknown values.
