"""The LC methods of the consensus: which methods of the studies are one, and what it is called."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.merging.originals import Numbering
from featmatch.model.consensus import merged_from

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
