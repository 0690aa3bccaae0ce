"""The original studies inside the inputs: one in a plain input, several in a merged one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.model.arrays import row_blocks
from featmatch.model.columns import as_number, as_text
from featmatch.model.records import merged_from
from featmatch.model.run import RunRecord
from featmatch.model.settings import Scale, Zeros
from featmatch.model.study import features_by_method, reading_facts
from featmatch.preprocessing import infer_scale, log_values, real_samples
from featmatch.preprocessing.scale import infer_zeros

_CELLS_PER_BLOCK = 1_000_000
_SAMPLES_FOR_LEVELS = 20


@dataclass(frozen=True)
class OriginalStudy:
    """One original study, as some rows and columns of the input that holds it."""

    name: str
    input_name: str
    study: AnnData
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    sample_names: NDArray[np.object_]
    features: pd.DataFrame
    """The study's own `id`, `mz` and `rt`, a row for each of `columns`."""
    given_scale: str
    given_zeros: str
    method: str | None = None
    """Set where `columns` are those of one LC method."""

    @property
    def is_whole_input(self) -> bool:
        return self.name == self.input_name

    @cached_property
    def measured(self) -> NDArray[np.bool_]:
        """Mark the rows that were injected. One LC method of several may lack some."""
        if self.method is None:
            return np.ones(len(self.rows), dtype=bool)
        if "measured" in self.study.layers:
            layer = np.asarray(self.study.layers["measured"])
            return np.asarray(layer[_as_slice(self.rows)][:, _as_slice(self.columns)].any(axis=1))
        # A table on disk has no layers. There, a specimen without any value was not injected.
        return np.isfinite(self.shared_values()).any(axis=1)

    @cached_property
    def real(self) -> NDArray[np.bool_]:
        real = self.measured.copy()
        kinds = self.study.obs[["sample_type"]].iloc[self.rows[real]]
        real[self.measured] = real_samples(AnnData(obs=kinds))
        return real

    @cached_property
    def scale(self) -> Scale:
        if self.given_scale in ("raw", "log", "standardised"):
            return cast(Scale, self.given_scale)
        return infer_scale(self._glimpse())

    @cached_property
    def zeros(self) -> Zeros:
        if self.given_zeros in ("missing", "measured"):
            return cast(Zeros, self.given_zeros)
        return infer_zeros(self._glimpse(), self.scale)

    def with_rows(self, chosen: NDArray[np.intp]) -> "OriginalStudy":
        """Some of the samples, on the scale that was found for them all."""
        rows, names = self.rows[chosen], self.sample_names[chosen]
        return replace(
            self, rows=rows, sample_names=names, given_scale=self.scale, given_zeros=self.zeros
        )

    def by_method(self, var: pd.DataFrame | None = None) -> list["OriginalStudy"]:
        """A part for each LC method, named by the input's own `var` or by another of its size."""
        if "method" not in self.study.var:
            return [self]
        methods = (self.study.var if var is None else var)[["method"]].iloc[self.columns]
        return [
            replace(
                self,
                columns=self.columns[own],
                features=self.features.iloc[own].reset_index(drop=True),
                method=method,
            )
            for method, own in features_by_method(methods).items()
        ]

    def values(self, features: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        """A copy of the values of some features, counted among this study's own."""
        return np.asarray(self.study.X)[np.ix_(self.rows, self.columns[features])].astype(float)

    def shared_values(self) -> NDArray[np.floating]:
        """All values, not to be modified: a view of the input where they lie together."""
        return np.asarray(self.study.X)[_as_slice(self.rows)][:, _as_slice(self.columns)]

    def logs(self, features: slice | NDArray[np.intp]) -> NDArray[np.floating]:
        return log_values(self.values(features), self.scale, self.zeros)

    def profiles(self, most_samples: int) -> NDArray[np.floating]:
        """The logs of at most so many real samples, spread evenly over their names."""
        rows = self.rows[self.real][np.argsort(self.sample_names[self.real].astype(str))]
        rows = rows[:: len(rows) // (most_samples + 1) + 1]
        values = np.asarray(self.study.X)[np.ix_(rows, self.columns)]
        return log_values(values.astype(float, copy=False), self.scale, self.zeros)

    def levels(self) -> NDArray[np.float64]:
        """Each feature's typical log intensity; NaN where the values do not show it."""
        if (column := reading_facts(self.study).level_column) in self.study.var:
            given = as_number(self.study.var[column]).to_numpy()[None, self.columns]
            return log_values(given, "auto")[0]
        if not self.real.any() or self.scale == "standardised":
            return np.full(len(self.columns), np.nan)
        return pd.DataFrame(self.profiles(_SAMPLES_FOR_LEVELS)).mean().to_numpy()

    def scores(self, features: NDArray[np.intp]) -> NDArray[np.float32]:
        """The real samples' logs with mean 0 and variance 1 in each feature; 0 where missing."""
        logs = self.logs(features)[self.real]
        count = np.maximum(np.isfinite(logs).sum(axis=0), 1)
        centred = np.nan_to_num(logs - np.nansum(logs, axis=0) / count)
        spread = np.sqrt((centred**2).sum(axis=0) / count)
        return (centred / np.maximum(spread, 1e-9)).astype(np.float32)

    def blocks(self) -> Iterator[slice]:
        """Slices of the features that are small enough to copy; none without samples."""
        if len(self.rows):
            yield from row_blocks(len(self.columns), len(self.rows), _CELLS_PER_BLOCK)

    def _glimpse(self) -> NDArray[np.float64]:
        step = len(self.rows) * len(self.columns) // _CELLS_PER_BLOCK + 1
        return self.values(slice(None, None, step))[self.real]


def _as_slice(places: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """The positions as a slice, if each follows the last."""
    is_run = len(places) > 0 and (np.diff(places) == 1).all()
    return slice(places[0], places[-1] + 1) if is_run else places


def original_studies(studies: Mapping[str, AnnData], record: RunRecord) -> list[OriginalStudy]:
    """The original studies of a run, without the guides, in the order of its inputs."""
    return [
        original
        for facts in record.studies
        if not facts.is_guide
        for original in split_input(
            facts.name, studies[facts.name], facts.preprocessing.scale, facts.preprocessing.zeros
        )
    ]


def split_input(
    name: str, study: AnnData, scale: str = "auto", zeros: str = "auto"
) -> list[OriginalStudy]:
    """The studies that were merged into `study`, or itself if it is no merged study.

    Unless `scale` and `zeros` name one rule for the whole input, each study's is inferred.
    """
    if originals := merged_from(study):
        return [_inside(original, name, study, scale, zeros) for original in originals]
    features = study.var[["mz", "rt"]].assign(id=study.var_names).reset_index(drop=True)
    rows, columns = np.arange(study.n_obs), np.arange(study.n_vars)
    samples = study.obs_names.to_numpy(dtype=object)
    return [OriginalStudy(name, name, study, rows, columns, samples, features, scale, zeros)]


def split_by_method(
    originals: Sequence[OriginalStudy], members: pd.DataFrame
) -> list[OriginalStudy]:
    """A part for each LC method of each study, named as in the consensus; or the whole study."""
    if "method" not in members:
        return list(originals)
    by_input = dict(list(members[["method"]].groupby(members["study"])))
    return [part for each in originals for part in each.by_method(by_input[each.input_name])]


def _inside(name: str, input_name: str, study: AnnData, scale: str, zeros: str) -> OriginalStudy:
    var = study.var.reindex(columns=[f"id_{name}", f"mz_{name}", f"rt_{name}"])
    ids, mz, rt = (column for _, column in var.items())
    features = pd.DataFrame({"id": as_text(ids), "mz": as_number(mz), "rt": as_number(rt)})
    obs = study.obs.reindex(columns=["study", "sample"])
    rows, columns = np.flatnonzero(as_text(obs["study"]) == name), np.flatnonzero(ids.notna())
    samples = as_text(obs["sample"]).to_numpy()[rows]
    features = features.iloc[columns].reset_index(drop=True)
    return OriginalStudy(name, input_name, study, rows, columns, samples, features, scale, zeros)


class Numbering:
    """Numbers the features of all inputs in one run, in the order of the inputs' names.

    Merging works on arrays that are indexed by these numbers.
    """

    def __init__(self, studies: Mapping[str, AnnData]) -> None:
        self.names = sorted(studies)
        self._tables = {name: studies[name].var for name in self.names}
        self.sizes = [len(var) for var in self._tables.values()]
        self._starts = dict(zip(self.names, np.cumsum([0, *self.sizes]).tolist(), strict=False))
        self.study = np.repeat(np.arange(len(self.names)), self.sizes)
        """For each feature, the position of its study in `names`."""

    def of(self, study: str, ids: pd.Series | list[str]) -> NDArray[np.intp]:
        return self._starts[study] + self._tables[study].index.get_indexer(ids)

    def span(self, study: str) -> slice:
        return slice(self._starts[study], self._starts[study] + len(self._tables[study]))

    def ids(self) -> NDArray[np.object_]:
        return np.concatenate([var.index.to_numpy(dtype=object) for var in self._tables.values()])

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A numeric column of all studies' features, NaN in a study that lacks it."""
        return np.concatenate([as_number(part) for part in self._parts(column)])

    def texts(self, column: str) -> NDArray[np.object_]:
        return np.concatenate([as_text(part) for part in self._parts(column)])

    def _parts(self, column: str) -> list[pd.Series]:
        return [var.reindex(columns=[column])[column] for var in self._tables.values()]


def listed_rows(
    studies: Mapping[str, AnnData], numbering: Numbering, column: str
) -> NDArray[np.intp]:
    """The numbers of each row of a merged input and of each other row that its `column` lists."""
    found = [np.empty((0, 2), dtype=np.intp)]
    for name, study in studies.items():
        if merged_from(study) and column in study.var:
            texts = as_text(study.var[column]).dropna()
            others = texts.map(lambda text: text.split(" | ")).explode()
            others = others[others.isin(study.var_names)]
            found.append(
                np.column_stack([numbering.of(name, ids) for ids in (others.index, others)])
            )
    return np.vstack(found)
