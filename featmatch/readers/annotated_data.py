"""AnnData, in memory or stored as .h5ad or .zarr."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from featmatch.chemistry.spectra import INTENSITY_KEY, MZ_KEY
from featmatch.model.errors import InputError
from featmatch.model.reading import NO_COLUMN, ReadingFacts, ReadOptions
from featmatch.model.run import from_plain
from featmatch.model.study import FEATURE_COLUMNS, make_study
from featmatch.model.wording import quoted
from featmatch.readers.cells import files
from featmatch.readers.cells.files import table_from_frame
from featmatch.readers.cells.table import text_column
from featmatch.readers.producers.catalogue import Producer
from featmatch.readers.roles.feature_columns import find_roles
from featmatch.readers.roles.features import level_column, read_features
from featmatch.readers.roles.measurements import has_masses, refuse_overlooked_masses
from featmatch.readers.roles.sample_columns import select_names, standard_facts
from featmatch.readers.vocabulary.headers import feature_role

_FOREIGN = Producer("AnnData", columns={"id": ()})
_IN_MEMORY = "the AnnData"
_SPECTRA_KEYS = (MZ_KEY, INTENSITY_KEY)


def read_in_memory(data: AnnData, options: ReadOptions) -> AnnData:
    layers = [name for name in data.layers if name is not None]
    layer = _chosen_layer(_IN_MEMORY, layers, data.X is not None, options.layer)
    matrix = data.X if layer is None else data.layers[layer]
    own = data.uns.get("featmatch")
    spectra = {key: data.varm[key] for key in _SPECTRA_KEYS if key in data.varm}
    return _study("", matrix, data.obs, data.var, spectra, own, options)


def read_stored(path: Path, kind: str, options: ReadOptions) -> AnnData:
    """Read only the parts that a study needs, and the matrix only once its size is known."""
    with files.damage_reported(path, f"AnnData ({kind})"), _store(path, kind) as store:
        if "obs" not in store or "var" not in store:
            raise InputError(f"{path}: this {kind} store is not AnnData. Write it with anndata.")
        layers = list(store["layers"]) if "layers" in store else []
        layer = _chosen_layer(str(path), layers, "X" in store, options.layer)
        stored = store.get("X") if layer is None else store["layers"][layer]
        if stored is not None:
            rows, columns = stored.attrs.get("shape", getattr(stored, "shape", (0, 0)))
            files.require_cells_within_limit(path, int(rows) * int(columns))
        matrix = None if stored is None else anndata.io.read_elem(stored)
        obs, var = (anndata.io.read_elem(store[name]) for name in ("obs", "var"))
        own = anndata.io.read_elem(store["uns/featmatch"]) if "uns/featmatch" in store else None
        keys = (key for key in _SPECTRA_KEYS if f"varm/{key}" in store)
        spectra = {key: anndata.io.read_elem(store[f"varm/{key}"]) for key in keys}
        if matrix is not None and matrix.shape != (len(obs), len(var)):
            raise ValueError("the matrix does not fit obs and var")
    return _study(str(path), matrix, obs, var, spectra, own, options)


@contextmanager
def _store(path: Path, kind: str) -> Iterator[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", anndata.OldFormatWarning)
        if kind == "zarr":
            import zarr

            yield zarr.open_group(str(path), mode="r")
        else:
            import h5py

            with h5py.File(path, "r") as file:
                yield file


def _chosen_layer(source: str, layers: list[str], has_x: bool, wanted: str | None) -> str | None:
    if wanted in layers:
        return wanted
    if wanted in (None, "X") and (has_x or not layers):
        return None
    problem = "X is empty" if wanted in (None, "X") else f"there is no layer {wanted!r}"
    remedy = f"Give --layer one of {quoted(layers)}" if layers else "Leave out --layer"
    raise InputError(f"{source}: {problem}. {remedy}.")


def _dense(source: str, matrix: Any, shape: tuple[int, int]) -> np.ndarray:
    files.require_cells_within_limit(source, shape[0] * shape[1])
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    values = np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
    if values.dtype.kind not in "fiub":
        try:
            return values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{source}: the matrix must hold only numbers ({error}).") from None
    return values


def _study(
    path: str, matrix: Any, obs: Any, var: Any, spectra: Any, stored: Any, options: ReadOptions
) -> AnnData:
    """Make a study of an AnnData's parts. `stored` is its `uns["featmatch"]`, if it has one."""
    source = path or _IN_MEMORY
    values = None if matrix is None else _dense(source, matrix, (len(obs), len(var)))
    turned = options.orientation == "features-in-rows" or (
        options.orientation == "auto" and _has_mz(obs) and not _has_mz(var)
    )
    if turned:
        obs, var, values = var, obs, None if values is None else values.T
    if values is None:
        obs, values = obs.iloc[:0], np.empty((0, len(var)))
    if options.sample_columns is not None:
        chosen = select_names(source, list(map(str, obs.index)), options.sample_columns)
        obs, values = obs.iloc[chosen], values[chosen]
    if path:
        values = values.astype(np.float64, copy=False)
    own = dict(stored) if isinstance(stored, dict) else {}
    is_study = bool(own) and _is_standard(var)
    facts = ReadingFacts(
        path=path,
        orientation="features-in-rows" if turned else "features-in-columns",
        columns={name: name for name in FEATURE_COLUMNS if name in var},
        rt_unit="minutes",
    )
    names_columns = replace(options, layer=None, sample_columns=None, sheet=None) != ReadOptions()
    if not is_study or names_columns:
        var, facts = _features(
            source, var, options, facts, is_study=is_study, has_samples=len(obs) > 0
        )
    elif not path:
        facts = from_plain(ReadingFacts, facts.for_uns() | own.get("reading", {}))
    facts = replace(
        facts,
        layer=options.layer or facts.layer,
        level_column=None if len(obs) else level_column(var),
    )
    study = make_study(
        values,
        var,
        standard_facts(obs),
        source=source,
        reading=facts.for_uns(),
        allow_empty="merging" in own,
    )
    study.varm.update({} if turned else spectra)
    study.uns["featmatch"] = own | study.uns["featmatch"]
    return study


def _has_mz(frame: pd.DataFrame) -> bool:
    return any(feature_role(str(name)) == "mz" for name in frame.columns)


def _is_standard(var: pd.DataFrame) -> bool:
    return "name" in var and all(
        name in var and var[name].dtype.kind == "f" for name in ("mz", "rt")
    )


def _features(
    source: str,
    var: pd.DataFrame,
    options: ReadOptions,
    facts: ReadingFacts,
    *,
    is_study: bool,
    has_samples: bool,
) -> tuple[pd.DataFrame, ReadingFacts]:
    """Give `var` its standard columns, found as in any table; the others stay as they are."""
    table = table_from_frame(var.reset_index(drop=True), f"{source}, var")
    originals = dict(zip(table.columns, var.columns, strict=True))
    ids = text_column(str(var.index.name or ""), list(map(str, var.index)))
    table = table.with_columns([replace(ids, role="id"), *table.columns])
    producer = replace(_FOREIGN, rt_unit="minutes") if is_study else _FOREIGN
    roles = find_roles(table, producer, options)
    features, rt_unit = read_features(table, roles, producer, options, has_samples=has_samples)
    if not has_masses(features) and options.mz_column != NO_COLUMN:
        refuse_overlooked_masses(table, [c for c in table.columns if c not in roles.values()])
    columns = {role: column.header for role, column in roles.items()}
    facts = replace(facts, columns=columns, rt_unit=rt_unit or "none", notes=tuple(table.notes))
    extra = var[[name for column, name in originals.items() if column not in roles.values()]]
    extra = extra.rename(
        columns=lambda x: f"{x} (file)" if x in FEATURE_COLUMNS or x in features else str(x)
    )
    return pd.concat([features, extra.set_axis(features.index)], axis=1), facts
