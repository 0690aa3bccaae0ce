"""For each study, where to look in its raw files for the features that only others found.

The lists serve MZmine's targeted feature detection and Skyline's transition lists.
"""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtri

from featmatch.chemistry.adducts import parse_adduct
from featmatch.chemistry.ions import polarities
from featmatch.export.mgf import GIVE_POLARITY, Modes
from featmatch.export.tables import write_csv
from featmatch.model.arrays import Floats
from featmatch.model.errors import FeatmatchWarning
from featmatch.model.records import Consensus
from featmatch.model.study import features_by_method

TARGETS_FOLDER = "targets"
_FEWEST_SHARED = 5
_COVERAGE, _DEVIATIONS = 0.99, 3
# Tables that agree to the last digit still have peaks of some width.
_LEAST_PPM, _LEAST_MINUTES = 3.0, 0.05
_SKYLINE_MZ = (50, 1500)
"""The range that a new Skyline document accepts."""


def write_targets(
    studies: Mapping[str, AnnData], consensus: Consensus, modes: Modes, folder: Path
) -> None:
    """Write two files for each study that has samples, or for each of its methods."""
    (folder / TARGETS_FOLDER).mkdir()
    stems: set[str] = set()
    lists = list(_target_lists(studies, consensus, modes))
    for name, targets in lists:
        stem = re.sub(r'[/\\:*?"<>|\s]', "_", name)
        while stem.lower() in stems:
            stem += "_"
        stems.add(stem.lower())
        write_csv(_for_mzmine(targets), folder / TARGETS_FOLDER / f"{stem}_mzmine.csv")
        write_csv(_for_skyline(targets, name), folder / TARGETS_FOLDER / f"{stem}_skyline.csv")
    for message in _skyline_obstacles(lists):
        warnings.warn(message, FeatmatchWarning, stacklevel=2)


def _skyline_obstacles(lists: Sequence[tuple[str, pd.DataFrame]]) -> Iterator[str]:
    """What the user must do before Skyline takes the lists."""
    outside = [mz for _, own in lists for mz in own["mz"][~own["mz"].between(*_SKYLINE_MZ)]]
    if outside:
        low, high = min(*outside, _SKYLINE_MZ[0]), max(*outside, _SKYLINE_MZ[1])
        yield (
            f"Skyline accepts m/z {_SKYLINE_MZ[0]} to {_SKYLINE_MZ[1]:,} by default, and the "
            f"target lists have {len(outside):,} outside that. Before importing, set the range "
            f"in Settings > Transition Settings > Instrument to {np.floor(low):.0f} to "
            f"{np.ceil(high):.0f}."
        )
    if unsigned := [name for name, own in lists if own["charge"].isna().any()]:
        yield (
            f"The polarity is unknown for {len(unsigned)} of the {len(lists)} target lists, so "
            f"the charge, which Skyline needs, is left empty there. {GIVE_POLARITY}"
        )


def _target_lists(
    studies: Mapping[str, AnnData], consensus: Consensus, modes: Modes
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each list's name, and its targets by consensus id, on the scale of the study that lacks them.

    `mz_window_ppm` and `rt_window` are half-widths.
    """
    features, members = consensus.features, consensus.members
    by_row = members.groupby("row")[["mz", "rt"]]
    total, count = by_row.sum().to_numpy(), by_row.count().to_numpy()
    methods = features_by_method(features)
    for name, own in members.groupby("study"):
        study = studies[str(name)]
        has = {method: np.isin(own["row"], rows) for method, rows in methods.items()}
        own_methods = [method for method, is_own in has.items() if is_own.any() and study.n_obs]
        for method in own_methods:
            is_own = has[method]
            rows = own["row"].to_numpy()[is_own]
            common = own[["mz", "rt"]].to_numpy()[is_own]
            # Where the other studies put each consensus feature, on the common scale.
            others, n_others = total.copy(), count.copy()
            others[rows] -= np.nan_to_num(common)
            n_others[rows] -= np.isfinite(common)
            others /= np.where(n_others > 0, n_others, np.nan)
            lacking = np.setdiff1d(methods[method], rows)
            targets = _predicted(study.var[is_own], common, others[rows], others[lacking])
            targets = targets.set_axis(features.index[lacking]).dropna(subset="mz")
            described = features.loc[targets.index]
            charges = _charges(described, modes[str(name)][is_own])
            label = str(name) if len(own_methods) == 1 else f"{name}_{method or ''}"
            yield label, targets.assign(name=described["name"], charge=charges)


def _predicted(var: pd.DataFrame, common: Floats, partners: Floats, wanted: Floats) -> pd.DataFrame:
    """Carry m/z and RT back from the common scale, through the study's own features.

    `common` has those features on the common scale, `partners` where other studies put them, and
    `wanted` the targets. The windows come from predicting each feature from its partners.
    """
    mz, rt = var["mz"].to_numpy(), var["rt"].to_numpy()

    def own_mz(places: Floats) -> Floats:
        return _carried_back(places[:, 0], common[:, 0], mz, slope=1.0)

    def own_rt(places: Floats) -> Floats:
        return _carried_back(places[:, 1], common[:, 1], rt, slope=None)

    ppm = _half_width(1e6 * (own_mz(partners) / mz - 1), _LEAST_PPM)
    minutes = _half_width(own_rt(partners) - rt, _LEAST_MINUTES)
    return pd.DataFrame(
        {
            "mz": np.where(np.isnan(ppm), np.nan, own_mz(wanted).round(5)),
            "rt": np.where(np.isnan(minutes), np.nan, own_rt(wanted).clip(0).round(3)),
            "mz_window_ppm": round(ppm, 1),
            "rt_window": round(minutes, 3),
        }
    )


def _carried_back(wanted: Floats, common: Floats, own: Floats, slope: float | None) -> Floats:
    """Interpolate `own` against `common`; beyond the ends, go on at `slope` or the mean one."""
    known = np.isfinite(common) & np.isfinite(own)
    common, first = np.unique(common[known], return_index=True)
    own = own[known][first]
    if len(common) < 2:
        return np.full(len(wanted), np.nan)
    beyond = wanted - wanted.clip(common[0], common[-1])
    return np.interp(wanted, common, own) + (slope or np.ptp(own) / np.ptp(common)) * beyond


def _half_width(errors: Floats, least: float) -> float:
    """max(3 s, q, least), for the robust deviation s and the 99th percentile q of |errors|."""
    sizes = np.abs(errors[np.isfinite(errors)])
    if len(sizes) < _FEWEST_SHARED:
        return np.nan
    deviation = np.median(sizes) / ndtri(0.75)
    return float(max(_DEVIATIONS * deviation, np.quantile(sizes, _COVERAGE), least))


def _charges(targets: pd.DataFrame, own_modes: np.ndarray) -> Floats:
    """Signed by the study's polarity if it has just one, else by the target's. NaN in doubt."""
    modes = pd.unique(own_modes[pd.notna(own_modes)])
    polarity = [modes[0]] * len(targets) if len(modes) == 1 else polarities(targets)
    signs = [{"positive": 1, "negative": -1}.get(mode, np.nan) for mode in polarity]
    adducts = map(parse_adduct, targets.reindex(columns=["adduct"])["adduct"])
    return np.multiply(signs, [abs(adduct.charge) if adduct else 1.0 for adduct in adducts])


def _for_mzmine(targets: pd.DataFrame) -> pd.DataFrame:
    """MZmine stops unless each column that it imports by default is there, if only empty."""
    table = targets[["mz", "rt", "mz_window_ppm", "rt_window"]].reset_index(drop=True)
    table.insert(2, "name", targets.index)
    table.insert(3, "comment", targets["name"].to_numpy())
    return table.reindex(columns=[*table, "neutral mass", "formula", "smiles"])


def _for_skyline(targets: pd.DataFrame, name: str) -> pd.DataFrame:
    """A product equal to its precursor stands for the MS1 trace. The window is the whole width."""
    return pd.DataFrame(
        {
            "Molecule List Name": name,
            "Precursor Name": targets.index,
            "Precursor m/z": targets["mz"],
            "Precursor Charge": targets["charge"],
            "Product m/z": targets["mz"],
            "Product Charge": targets["charge"],
            "Explicit Retention Time": targets["rt"],
            "Explicit Retention Time Window": 2 * targets["rt_window"].where(targets["rt"].notna()),
            "Note": targets["name"],
        },
        index=targets.index,
    )
