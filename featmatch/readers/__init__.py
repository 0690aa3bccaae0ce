"""Read feature tables, in the layouts that their producers write, into studies."""

from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.errors import InputError
from featmatch.readers.options import ReadOptions
from featmatch.study import FEATURE_COLUMNS, make_study, sample_type_from_label

__all__ = ["ReadOptions", "read", "read_annotations", "read_side_table", "with_sample_metadata"]

Source = str | Path | pd.DataFrame | AnnData


def read(source: Source, **options: Any) -> AnnData:
    """Read a plain feature table or an AnnData into a study."""
    ReadOptions(**options)
    path = str(source) if isinstance(source, str | Path) else ""
    if path and not Path(path).exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.endswith(".h5ad"):
        source = anndata.read_h5ad(path)
    if isinstance(source, AnnData):
        reading = {"format": "AnnData", "path": path, "notes": []}
        return make_study(np.asarray(source.X), source.var, source.obs, reading=reading)
    if not isinstance(source, pd.DataFrame):
        source = pd.read_csv(path, sep="\t" if ".tsv" in path else ",", dtype={"id": str})
    table = source.set_index("id") if "id" in source else source
    samples = [c for c in table.select_dtypes("number") if c not in FEATURE_COLUMNS]
    return make_study(
        table[samples].to_numpy(float).T,
        table.drop(columns=samples),
        pd.DataFrame(index=samples),
        reading={"format": "feature table", "path": path, "notes": []},
    )


def read_side_table(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """Read a small table as text, with missing values where cells are empty."""
    if isinstance(source, pd.DataFrame):
        return source.astype(str).where(source.notna())
    return pd.read_csv(source, dtype=str, keep_default_na=False, na_values=[""])


def read_annotations(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """Read a table of annotations, indexed by feature id."""
    return read_side_table(source).set_index("id")


def with_sample_metadata(study: AnnData, source: str | Path | pd.DataFrame) -> AnnData:
    """Give a study with the columns of a sample sheet added to `obs`."""
    sheet = read_side_table(source)
    sheet = sheet.set_index(sheet.columns[0]).reindex(study.obs_names)
    obs = study.obs.copy()
    for name, column in sheet.items():
        numbers = pd.to_numeric(column, errors="coerce")
        if name in ("type", "sample_type"):
            obs["sample_type"] = column.map(sample_type_from_label)
        else:
            obs[name] = numbers if numbers.count() == column.count() else column
    return make_study(study.X, study.var, obs, reading=study.uns["featmatch"]["reading"])
