"""The best MS/MS spectrum of each consensus feature as MGF, and the tables that GNPS needs too.

The rules for GNPS are those of the scripts of its feature-based molecular networking, for the
format of MZmine.
"""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.chemistry.adducts import Adduct, parse_adduct
from featmatch.chemistry.ions import polarities
from featmatch.chemistry.spectra import spectra_of
from featmatch.export.tables import write_feature_csv
from featmatch.merging.pooled import best_members
from featmatch.model.columns import as_text, escape
from featmatch.model.errors import FeatmatchWarning, InputError

GIVE_POLARITY = "Give --polarity positive or --polarity negative, or STUDY=MODE for one study."
_MOST_GROUPS = 12
"""GNPS makes a group of each value. A column with more counts only if it is text that repeats."""

Modes = Mapping[str, np.ndarray]
"""By study, each feature's polarity or NaN."""


def require_spectra(studies: Mapping[str, AnnData], export: str) -> None:
    if not any(spectra_of(study) for study in studies.values()):
        raise InputError(
            f"--export {export} needs MS/MS spectra, and no study has any. Put a.mgf or a.msp "
            f"beside a.csv, name the file with --spectra STUDY=FILE, or leave out the export."
        )


def require_polarity(studies: Mapping[str, AnnData]) -> None:
    if all(pd.isna(polarities(study.var)).all() for study in studies.values()):
        raise InputError(
            "--export mgf needs the polarity, since SIRIUS reads no spectrum without a charge, and "
            f"neither the spectra nor the adducts tell it. {GIVE_POLARITY}"
        )


def write_mgf(
    features: pd.DataFrame,
    members: pd.DataFrame,
    studies: Mapping[str, AnnData],
    modes: Modes,
    path: Path,
    *,
    numbered: bool = False,
) -> None:
    """SCANS is the row in `features`, from 1, and TITLE the consensus id.

    FEATURE_ID is the id too, or if `numbered` the row.
    """
    from pyteomics import mgf

    best = best_members(studies, members)
    best = best.assign(row=features.index.get_indexer(best["consensus_id"])).query("row >= 0")
    with path.open("w", encoding="utf-8", newline="\n") as file:
        mgf.write(
            _entries(features, best, studies, modes, numbered),
            file,
            key_order=[],
            param_formatters={},
            fragment_format="{} {}",
            write_charges=False,
            use_numpy=False,
        )
    if n_unknown := sum(pd.isna(modes[m.study][m.position]) for m in best.itertuples()):
        warnings.warn(
            f"{n_unknown:,} of the {len(best):,} spectra in {path.name} have no known polarity, so "
            f"they have no CHARGE and SIRIUS skips them. {GIVE_POLARITY}",
            FeatmatchWarning,
            stacklevel=2,
        )


def _entries(
    features: pd.DataFrame,
    best: pd.DataFrame,
    studies: Mapping[str, AnnData],
    modes: Modes,
    numbered: bool,
) -> Iterator[dict[str, object]]:
    spectra = {name: own for name in set(best["study"]) if (own := spectra_of(studies[name]))}
    ions = {
        name: studies[name].var.reindex(columns=["mz", "adduct", "charge"]).to_numpy()
        for name in spectra
    }
    described = features.reindex(columns=["rt", "name"]).to_numpy()
    for member in best.itertuples():
        rt, name = described[member.row]
        precursor, text, charge = ions[member.study][member.position]
        adduct = parse_adduct(text)
        fields = {
            "TITLE": member.consensus_id,
            "FEATURE_ID": member.row + 1 if numbered else member.consensus_id,
            "SCANS": member.row + 1,
            "PEPMASS": precursor,
            "RTINSECONDS": round(60 * rt, 3),
            "CHARGE": _charge(adduct, modes[member.study][member.position], charge),
            # SIRIUS gives up on an ion that it cannot read, such as [M+?]+.
            "ION": adduct if adduct and np.isfinite(adduct.gained) else None,
            "MSLEVEL": 2,
            "NAME": name,
            "SOURCE_FEATURE": f"{member.study}:{member.id}",
        }
        mz, intensity = spectra[member.study].peaks(member.position)
        yield {
            # A line break in a name would start a field of its own.
            "params": {k: " ".join(str(v).split()) for k, v in fields.items() if pd.notna(v)},
            "m/z array": mz.tolist(),
            "intensity array": intensity.tolist(),
        }


def _charge(adduct: Adduct | None, polarity: str | float, size: object) -> str | None:
    """Such as "1+". Nothing is written where the polarity is unknown."""
    if adduct:
        return f"{abs(adduct.charge)}{adduct.sign}"
    sign = {"positive": "+", "negative": "-"}.get(str(polarity))
    return sign and f"{size if size in range(1, 10) else 1:.0f}{sign}"


def write_gnps_tables(merged: AnnData, quantities: Path, metadata: Path) -> None:
    """A `row ID` is the feature's row, from 1. An empty cell is 0, since GNPS sums each row."""
    files = _file_names(merged.obs_names)
    features = pd.DataFrame(
        {
            "row ID": np.arange(1, merged.n_vars + 1),
            "row m/z": merged.var["mz"],
            "row retention time": merged.var["rt"],
            "consensus_id": merged.var_names,
        }
    )
    headers = [f"{file} Peak area" for file in files]
    write_feature_csv(features, headers, np.nan_to_num(merged.X), quantities)
    samples = pd.DataFrame({"filename": files, **_attributes(merged.obs)})
    samples.map(escape).to_csv(metadata, sep="\t", index=False, lineterminator="\n")


def _file_names(samples: Iterable[str]) -> list[str]:
    """Distinct names that GNPS leaves alone. It cuts at a slash, and deletes the word "filtered".

    >>> _file_names(["a:S 1", "a:S/1", "a:unfiltered"])
    ['a:S_1', 'a:S_1_', 'a:unFiltered']
    """
    names: dict[str, None] = {}
    for sample in samples:
        name = re.sub(r"[^\w.:+-]", "_", sample).replace("filtered", "Filtered")
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _attributes(obs: pd.DataFrame) -> dict[str, list[str]]:
    """The columns of the metadata. Those that divide the samples into groups are attributes.

    GNPS pools the groups of one name, so a value that an earlier column has gets its own column's
    name in front.
    """
    columns: dict[str, list[str]] = {}
    groups: set[str] = set()
    for header, column in obs.items():
        name = re.sub(r"\W", "_", str(header))
        cells = [" ".join(x.split()) if pd.notna(x) else "not specified" for x in as_text(column)]
        n_values = column.nunique()
        repeats = column.dtype.kind not in "iuf" and 2 * n_values <= len(column)
        if name not in ("sample", "specimen") and (n_values <= _MOST_GROUPS or repeats):
            cells = cells if groups.isdisjoint(cells) else [f"{name}_{cell}" for cell in cells]
            groups.update(cells)
            name = f"ATTRIBUTE_{name}"
        while name in ("filename", *columns):
            name += "_"
        columns[name] = cells
    return columns
