"""The samples of all studies in one table, with repeated specimens flagged."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featmatch.matching.specimens import MOST_FEATURES, same_specimens
from featmatch.merging.members import rows_by_study
from featmatch.merging.methods import ConsensusMethod, Methods
from featmatch.merging.originals import OriginalStudy
from featmatch.model.columns import as_text, plain
from featmatch.model.consensus import Pairs

# Which samples of different studies are one specimen, so that nobody counts twice.

# Besides those that it was matched with, a study is set against at most this many others.
_FURTHER_PARTNERS = 3

Rows = Mapping[str, NDArray[np.intp]]
Ends = NDArray[np.intp]
"""2 x pairs: positions in the table of all samples."""


def first_of_specimen(
    samples: pd.DataFrame, originals: Sequence[OriginalStudy], pairs: Pairs, rows: Rows
) -> pd.Index:
    """For each row of `sample_metadata(originals)`, the id of its specimen's first sample."""
    starts = np.cumsum([0, *(len(original.rows) for original in originals)])[:-1].tolist()
    found = [
        _flagged_earlier(samples, originals, starts),
        *_found_by_matching(originals, starts, pairs),
    ]
    for one, other in _unmatched_with_namesakes(originals, pairs):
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


def _unmatched_with_namesakes(
    originals: Sequence[OriginalStudy], pairs: Pairs
) -> list[tuple[int, int]]:
    """For each study, the few others that the matcher did not set it against, by shared names.

    A name that all batches use, such as S1, says little, so each counts by its rarity.
    """
    names = [original.sample_names[original.real] for original in originals]
    holder = np.repeat(np.arange(len(names)), list(map(len, names)))
    codes, distinct = pd.factorize(np.concatenate(names))
    rarity = 1 / np.bincount(codes)[codes]
    has = coo_array((rarity, (holder, codes)), shape=(len(names), len(distinct))).tocsr()
    shared = (has @ has.T).toarray().round(9)
    labels = np.array([original.name for original in originals])
    chosen = set()
    for one, original in enumerate(originals):
        own = original.input_name
        others = [
            other
            for other in np.lexsort((labels, -shared[one])).tolist()
            if shared[one, other] and (name := originals[other].input_name) != own
            if (own, name) not in pairs and (name, own) not in pairs
        ]
        chosen |= {(min(one, other), max(one, other)) for other in others[:_FURTHER_PARTNERS]}
    return sorted(chosen)


def _compare(one: OriginalStudy, other: OriginalStudy, rows: Rows) -> Ends:
    """The rows of each study that are one specimen, judged by the consensus features in both."""
    placed = [rows[original.input_name][original.columns] for original in (one, other)]
    _, in_one, in_other = np.intersect1d(placed[0], placed[1], return_indices=True)
    step = len(in_one) // MOST_FEATURES + 1
    i, j = same_specimens(
        one.scores(in_one[::step]).T,
        other.scores(in_other[::step]).T,
        one.sample_names[one.real],
        other.sample_names[other.real],
    )
    return np.stack([np.flatnonzero(one.real)[i], np.flatnonzero(other.real)[j]])


# The samples of all studies in one table, with repeated specimens flagged.

_OWN_COLUMNS = ("id", "study", "sample", "name_shared", "specimen", "repeated_specimen")
# Where a study's methods differ in these, it has a column `<fact>_<method>` for each.
_FACTS_OF_A_METHOD = ("batch", "injection_order", "sample")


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
