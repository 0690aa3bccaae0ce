"""The files that hold the merged study, and the formats that `--export` adds."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd
from anndata import AnnData

from featmatch.export.h5ad import write_merged_h5ad
from featmatch.export.metaboanalyst import write_metaboanalyst
from featmatch.export.mgf import require_spectra, write_mgf
from featmatch.export.mztab import require_mztab_content, write_mztab
from featmatch.export.tables import write_feature_parquet, write_study
from featmatch.export.targets import write_targets
from featmatch.export.workbook import require_short_text, require_workbook_size, write_workbook
from featmatch.merging.pooled import MergedValues
from featmatch.model.errors import InputError
from featmatch.model.records import Records
from featmatch.model.settings import require_choice
from featmatch.model.study import TEXT_COLUMNS

ALWAYS = ("csv", "h5ad")
EXPORTS = {
    "csv": ("merged.csv", "merged_samples.csv"),
    "h5ad": ("merged.h5ad",),
    "harmonised": ("merged_harmonised.csv", "merged_harmonised_samples.csv"),
    "filled": ("merged_filled.csv", "merged_filled_samples.csv"),
    "parquet": ("merged.parquet",),
    "xlsx": ("merged.xlsx",),
    "metaboanalyst": (
        "merged_metaboanalyst.csv",
        "merged_metaboanalyst_key.csv",
        "merged_metaboanalyst_sample_key.csv",
    ),
    "mztab": ("merged.mzTab",),
    "mgf": ("merged.mgf",),
    "targets": (),  # Its files are named after the studies and their methods.
}


def merged_files(exports: Collection[str]) -> list[str]:
    for export in exports:
        require_choice("--export", export, tuple(EXPORTS))
    return [name for export in dict.fromkeys([*ALWAYS, *exports]) for name in EXPORTS[export]]


def require_exportable(
    studies: Mapping[str, AnnData], exports: Collection[str], fewest_features: int
) -> None:
    """Refuse before matching what can already be seen not to fit an export."""
    n_samples = sum(study.n_obs for study in studies.values())
    if "xlsx" in exports:
        require_workbook_size(n_samples, fewest_features)
        for name, study in studies.items():
            for table in (study.obs, study.var.filter(TEXT_COLUMNS)):
                require_short_text(table, f"Study {name}")
    if "metaboanalyst" in exports and n_samples == 0:
        raise InputError("--export metaboanalyst needs samples, and these studies have none.")
    if "mgf" in exports:
        require_spectra(studies)
    if "mztab" in exports and fewest_features:
        require_mztab_content(n_samples, pd.concat([s.var["mz"] for s in studies.values()]))


def write_merged(
    records: Records, merged: AnnData, values: MergedValues, folder: Path, exports: Collection[str]
) -> None:
    """Write all but merged.csv, which `write_studies` writes along with the inputs."""
    paths = {export: [folder / name for name in EXPORTS[export]] for export in exports}
    run = records.run
    if paths.keys() & {"xlsx", "mztab", "parquet"}:  # These go through the values by feature.
        merged.X = values.whole()
    # The two formats that can refuse a table go first.
    if "xlsx" in paths:
        write_workbook(merged, *paths["xlsx"])
    if "mztab" in paths:
        description = f"Merged studies, with m/z and RT on the scale of {run.scale_study}"
        write_mztab(merged, *paths["mztab"], description=description)
    if "metaboanalyst" in paths:
        write_metaboanalyst(merged, *paths["metaboanalyst"], protect=run.settings.merging.protect)
    if "parquet" in paths:
        features = merged.var.reset_index(names="id")
        write_feature_parquet(features, list(merged.obs_names), merged.X, *paths["parquet"])
    if "mgf" in paths:
        require_spectra(records.studies)
        features = records.consensus.features.loc[merged.var_names]
        write_mgf(features, records.consensus.members, records.studies, *paths["mgf"])
    if "targets" in paths:
        write_targets(records.studies, records.consensus, folder)
    for layer in paths.keys() & {"harmonised", "filled"}:
        write_study(merged, paths[layer][0], layer=layer)
    write_merged_h5ad(merged, values, folder / "merged.h5ad")
