"""The samples of all studies in one table, with repeated specimens flagged."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featmatch.matching.specimens import (
    FEWEST_SAMPLES,
    MOST_FEATURES,
    same_declared_specimens,
    same_specimens,
)
from featmatch.merging.members import rows_by_study
from featmatch.merging.methods import ConsensusMethod, Methods
from featmatch.merging.originals import OriginalStudy
from featmatch.model.columns import as_text, plain
from featmatch.model.records import Pairs

_OWN_COLUMNS = ("id", "study", "sample", "name_shared", "specimen", "repeated_specimen")
# Where a study's methods differ in these, it has a column `<fact>_<method>` for each.
_FACTS_OF_A_METHOD = ("batch", "injection_order", "sample")
_SPECIMEN_HEADER = re.compile(r"(bio)?specimen[\W_]*(id|no|nr|number|name)?(_original)?", re.I)
# Besides those that it was matched with, a study is set against at most this many others.
_FURTHER_PARTNERS = 3

Rows = Mapping[str, NDArray[np.intp]]
Ends = NDArray[np.intp]
"""2 x pairs: positions in the table of all samples."""


def build_samples(
    originals: Sequence[OriginalStudy], pairs: Pairs, members: pd.DataFrame, methods: Methods
) -> pd.DataFrame:
    """`sample_metadata`, plus `name_shared`, `specimen` and `repeated_specimen`."""
    table = sample_metadata(originals, methods.each)
    specimen = first_of_specimen(table, originals, pairs, rows_by_study(members))
    table.insert(3, "name_shared", table["sample"].duplicated(keep=False))
    table.insert(4, "specimen", specimen)
    table.insert(5, "repeated_specimen", specimen != table.index)
    return plain(table)


def sample_metadata(
    originals: Sequence[OriginalStudy], methods: Sequence[ConsensusMethod] = ()
) -> pd.DataFrame:
    """Every injection, indexed by `<study>:<sample>`, with its study, name and metadata."""
    tables = []
    for original in originals:
        obs = original.study.obs.iloc[original.rows]
        obs = obs.rename(columns=_by_consensus_method(original.input_name, methods))
        if original.is_whole_input:
            if "study" in obs and (as_text(obs["study"]) == original.name).all():
                obs = obs.drop(columns="study")
            obs = obs.rename(columns={name: f"{name}_original" for name in _OWN_COLUMNS})
        ids = pd.Index([f"{original.name}:{name}" for name in original.sample_names], dtype=object)
        own = pd.DataFrame({"study": original.name, "sample": original.sample_names}, index=ids)
        metadata = obs.drop(columns=list(_OWN_COLUMNS), errors="ignore").set_axis(ids)
        tables.append(own.join(metadata).astype(object))
    table = plain(pd.concat(tables))
    leading = ["study", "sample", "sample_type"]
    table.index = pd.Index(table.index, dtype=object, name="id")
    return table[leading + [name for name in table if name not in leading]]


def _by_consensus_method(study: str, methods: Sequence[ConsensusMethod]) -> dict[str, str]:
    return {
        f"{fact}_{own}": f"{fact}_{method.name}"
        for method in methods
        if (own := method.own_names.get(study))
        for fact in _FACTS_OF_A_METHOD
    }


def first_of_specimen(
    samples: pd.DataFrame, originals: Sequence[OriginalStudy], pairs: Pairs, rows: Rows
) -> pd.Index:
    """For each row of `sample_metadata(originals)`, the id of its specimen's first sample."""
    starts = np.cumsum([0, *(len(original.rows) for original in originals)])[:-1].tolist()
    found = [
        _flagged_earlier(samples, originals, starts),
        *_found_by_matching(originals, starts, pairs),
        *_declared(samples, originals, starts, rows),
    ]
    names = [original.sample_names[original.real] for original in originals]
    for one, other in _with_namesakes(
        originals, names, lambda a, b: (a, b) in pairs or (b, a) in pairs
    ):
        i, j = _compare(originals[one], originals[other], rows)
        found.append(np.stack([starts[one] + i, starts[other] + j]))
    first, second = np.hstack(found)
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(samples),) * 2)
    labels = connected_components(graph, directed=False)[1]
    return samples.index[np.unique(labels, return_index=True)[1][labels]]


def _flagged_earlier(
    samples: pd.DataFrame, originals: Sequence[OriginalStudy], starts: Sequence[int]
) -> Ends:
    """The repeats on record in merged inputs. A first sample may have been removed since."""
    specimen = np.full(len(samples), np.nan, dtype=object)
    for original, start in zip(originals, starts, strict=True):
        if not original.is_whole_input and "specimen" in original.study.obs:
            earlier = as_text(original.study.obs["specimen"].iloc[original.rows])
            specimen[start : start + len(earlier)] = earlier
    known = np.flatnonzero(pd.notna(specimen))
    return np.stack([known, pd.Series(known).groupby(specimen[known]).transform("first")])


def _found_by_matching(
    originals: Sequence[OriginalStudy], starts: Sequence[int], pairs: Pairs
) -> Iterator[Ends]:
    places: dict[str, dict[str, int]] = {original.input_name: {} for original in originals}
    for original, start in zip(originals, starts, strict=True):
        real = np.flatnonzero(original.real)
        names = original.study.obs_names[original.rows[real]]
        places[original.input_name].update(zip(names, (start + real).tolist(), strict=True))
    for (a, b), pair in pairs.items():
        ends = [
            (places[a][in_a], places[b][in_b])
            for in_a, in_b in pair.findings.shared_specimens
            if in_a in places[a] and in_b in places[b]
        ]
        yield np.array(ends, dtype=np.intp).reshape(-1, 2).T


def _declared(
    samples: pd.DataFrame, originals: Sequence[OriginalStudy], starts: Sequence[int], rows: Rows
) -> Iterator[Ends]:
    """The injections that a column such as `specimen` says are one.

    Within a study the column is believed. Two studies can use the same ids for different
    specimens, so between them the values must agree too.
    """
    columns = samples[list(filter(_SPECIMEN_HEADER.fullmatch, samples.columns))]
    if columns.empty:
        return
    ids = []
    for original, start in zip(originals, starts, strict=True):
        ids.append(own := _specimen_ids(columns.iloc[start + np.flatnonzero(original.real)]))
        places = pd.Series(start + np.flatnonzero(original.real)[own.index], own.index)
        yield np.stack([places, places.groupby(own).transform("first")]).astype(np.intp)

    for one, other in _with_namesakes(originals, [own.unique() for own in ids], lambda *_: False):
        shared = _shared_features(originals[one], originals[other], rows)
        a, b = (
            _mean_profiles(originals[k], ids[k], f)
            for k, f in zip((one, other), shared, strict=True)
        )
        same = same_declared_specimens(a.to_numpy().T, b.to_numpy().T, a.index, b.index)
        yield np.stack(
            [
                starts[k] + np.flatnonzero(originals[k].real)[ids[k].drop_duplicates().index[found]]
                for k, found in zip((one, other), same, strict=True)
            ]
        )


def _specimen_ids(columns: pd.DataFrame) -> pd.Series:
    """The first column that holds ids, by position and without gaps; empty if there is none.

    Such a header can also stand over kinds, such as `plasma` or `liver`, which have no digits.
    """
    for _, column in columns.items():
        ids = as_text(column).reset_index(drop=True).dropna()
        is_numbered = ids.drop_duplicates().str.contains(r"\d").mean() >= 0.5
        if ids.nunique() >= FEWEST_SAMPLES and (ids.is_unique or is_numbered):
            return ids
    return pd.Series([], pd.Index([], dtype=np.intp), dtype=object)


def _mean_profiles(
    original: OriginalStudy, ids: pd.Series, features: NDArray[np.intp]
) -> pd.DataFrame:
    """Specimens x features, standardised. A non-detect stands at the feature's lowest value."""
    logs = pd.DataFrame(original.logs(features)[original.real][ids.index])
    means = logs.fillna(logs.min()).groupby(ids.to_numpy(), sort=False).mean()
    return ((means - means.mean()) / means.std().clip(lower=1e-9)).fillna(0).astype(np.float32)


def _with_namesakes(
    originals: Sequence[OriginalStudy],
    names: Sequence[NDArray[np.object_]],
    is_done: Callable[[str, str], bool],
) -> list[tuple[int, int]]:
    """For each study, the few others of another input that share most of its `names`.

    A name that all batches use, such as S1, says little, so each counts by its rarity. `is_done`
    says whether two inputs have been compared already.
    """
    holder = np.repeat(np.arange(len(names)), list(map(len, names)))
    codes, distinct = pd.factorize(np.concatenate(names))
    rarity = 1 / np.bincount(codes)[codes]
    has = coo_array((rarity, (holder, codes)), shape=(len(names), len(distinct))).tocsr()
    shared = (has @ has.T).toarray().round(9)
    labels = np.array([original.name for original in originals])
    chosen = set()
    for one, original in enumerate(originals):
        own = original.input_name
        others = (
            other
            for other in np.lexsort((labels, -shared[one]))[
                : np.count_nonzero(shared[one])
            ].tolist()
            if (name := originals[other].input_name) != own and not is_done(own, name)
        )
        chosen |= {(min(one, k), max(one, k)) for k in islice(others, _FURTHER_PARTNERS)}
    return sorted(chosen)


def _shared_features(
    one: OriginalStudy, other: OriginalStudy, rows: Rows
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Enough of the consensus features that both studies have, counted among each one's own."""
    placed = [rows[original.input_name][original.columns] for original in (one, other)]
    _, in_one, in_other = np.intersect1d(placed[0], placed[1], return_indices=True)
    step = len(in_one) // MOST_FEATURES + 1
    return in_one[::step], in_other[::step]


def _compare(one: OriginalStudy, other: OriginalStudy, rows: Rows) -> Ends:
    """The rows of each study that are one specimen, judged by the consensus features in both."""
    in_one, in_other = _shared_features(one, other, rows)
    i, j = same_specimens(
        one.scores(in_one).T,
        other.scores(in_other).T,
        one.sample_names[one.real],
        other.sample_names[other.real],
    )
    return np.stack([np.flatnonzero(one.real)[i], np.flatnonzero(other.real)[j]])
