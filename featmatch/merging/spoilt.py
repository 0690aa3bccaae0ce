"""Find a table whose m/z values belong to other rows, as after sorting that column alone.

Its masses are all real, so it matches the other studies well by m/z, and wrongly. What gives it
away is that its matches agree in nothing else, while those of the other studies do. A study on
another column still agrees in levels and correlations, and an unlike study shares fewer masses.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.model.settings import MatchSettings
from featmatch.model.study import features_by_method
from featmatch.solvers.pairs import Floats, Indices

_TRAITS = {"rt": "retention times", "level": "intensities", "correlation": "correlations"}
# The other studies agree in a trait if their rank correlation in it reaches this.
_AGREEMENT = 0.5
# A spoilt table has less than this share of their agreement in every such trait,
_MOST_AGREEMENT = 0.3
# although it matches at least this share of what they match.
_LEAST_OVERLAP = 0.5
_FEWEST_PAIRS, _FEWEST_SAMPLES = 20, 5
# The correlations among this many matches are enough to tell agreement from none.
_MOST_CORRELATED = 150


@dataclass(frozen=True)
class SpoiltTable:
    """A study, or one of its LC methods."""

    study: str
    features: Indices
    warning: str


def find_spoilt(
    profiles: Mapping[str, AnnData],
    likely: Mapping[tuple[str, str], tuple[Indices, Indices]],
    settings: MatchSettings,
) -> list[SpoiltTable]:
    """`likely` has the positions of the likely pairs' features, for each pair of studies."""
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
        _agreements(profiles, likely, numbers, sizes), columns=["a", "b", "overlap", *_TRAITS]
    )
    traits = [trait for trait in _TRAITS if settings.allows(trait)]

    spoilt = []
    for number, ((name, method), features) in enumerate(tables.items()):
        is_own = (found["a"] == number) | (found["b"] == number)
        if is_own.sum() < 2 or is_own.all():
            continue
        own, others = found[is_own], found[~is_own]
        usual = {t: _median(others[t]) for t in traits if own[t].notna().any()}
        tested = [trait for trait, value in usual.items() if value >= _AGREEMENT]
        if (
            set(tested) - {"rt"}
            and all(_median(own[trait]) < _MOST_AGREEMENT * usual[trait] for trait in tested)
            and _median(own["overlap"]) >= _LEAST_OVERLAP * _median(others["overlap"])
        ):
            spoilt.append(SpoiltTable(name, features, _warning(name, method, tested)))
    return spoilt


def _agreements(
    profiles: Mapping[str, AnnData],
    likely: Mapping[tuple[str, str], tuple[Indices, Indices]],
    numbers: Mapping[str, Indices],
    sizes: Indices,
) -> Iterator[tuple[float, ...]]:
    """For two tables with matches: their numbers, the share matched, and each trait's agreement."""
    for (a, b), (rows, columns) in likely.items():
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
