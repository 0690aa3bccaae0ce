"""Which feature each spectrum of a file belongs to: by id, or else by precursor and time."""

import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.chemistry.spectra import Spectra, spectra_of, stack_spectra, with_spectra
from featmatch.model.columns import as_text
from featmatch.model.errors import FeatmatchWarning, InputError
from featmatch.model.study import add_reading_facts, reading_facts
from featmatch.readers.spectra.spectrum_file import SpectrumFile, parse_peaks, read_spectrum_file

Indices = NDArray[np.intp]

MZ_TOLERANCE, RT_TOLERANCE = 0.01, 0.2
"""Da and minutes, between a spectrum without an id and its feature."""
_LOOSER_FOR_IDS = 5
"""An id needs only to be plausible: a precursor may be the centre of the isolation window."""
_MIN_PLAUSIBLE = 0.8
"""Below this share, a field only happens to hold numbers like the ids, as scan numbers do."""
_MIN_SHARE_BY_POSITION = 0.03
"""Of the spectra or the features, whichever are fewer. Any two runs share a few ions."""
_DECOY_SHIFT = 11.005
"""Da. No ion of a compound lies this far from another, so what links after it is chance."""

SPECTRA_ENDING = re.compile(r"\.(mgf|msp)(\.gz)?$", re.I)


@dataclass(frozen=True, eq=False)
class Linking:
    feature: Indices
    """For each spectrum, the position of its feature, or -1."""
    basis: str


def attach_spectra(study: AnnData, paths: Iterable[str | os.PathLike[str]]) -> None:
    """Link MGF or MSP files. Of several spectra for one feature, the most intense is kept."""
    already = {Path(path).resolve() for path in reading_facts(study).spectra_files}
    files = [Path(path).expanduser() for path in paths]
    parts, features, notes = [], [], []
    for path in (files := [path for path in files if path.resolve() not in already]):
        file = read_spectrum_file(path)
        linking = _link(file, study.var)
        linked = linking.feature[(linking.feature >= 0) & file.spectra.present]
        _add_polarity(study, linking.feature, file.facts["polarity"])
        parts.append(file.spectra)
        features.append(linking.feature)
        notes.append(
            f"Linked {len(linked):,} of the {len(file.spectra):,} spectra in {path.name} to "
            f"{len(set(linked)):,} of {study.n_vars:,} features, {linking.basis}."
        )
    if spectra := stack_spectra(parts, list(map(len, parts))):
        _keep(study, spectra.most_intense(np.concatenate(features), study.n_vars))
        add_reading_facts(study, notes=notes, spectra_files=list(map(str, files)))


def attach_spectra_beside(study: AnnData, table: Path) -> None:
    """Link a.mgf or a.msp beside a.csv. Nobody asked for them, so a fault is only a warning."""
    stem = Path(table.name.removesuffix(".gz")).stem
    # MZmine writes x_quant.csv beside x.mgf.
    stems = "|".join(map(re.escape, (stem, stem.removesuffix("_quant"))))
    name = re.compile(f"({stems}){SPECTRA_ENDING.pattern}", re.I)
    for path in sorted(table.parent.glob("*.*")):
        if name.fullmatch(path.name) and path.name != table.name:
            try:
                attach_spectra(study, [path])
            except InputError as error:
                note = f"The spectra beside the table are not used. {error}"
                add_reading_facts(study, notes=[note.replace(str(path), path.name)])
                warnings.warn(note, FeatmatchWarning, stacklevel=3)


def attach_cell_spectra(study: AnnData, cells: pd.Series) -> None:
    """Take each feature's spectrum from a cell such as "85.03:51 179.95:7", as MS-DIAL writes."""
    parsed = [parse_peaks(cell if isinstance(cell, str) and ":" in cell else "") for cell in cells]
    peaks = [np.empty((0, 2)) if rows is None else rows for rows in parsed]
    owners = np.repeat(np.arange(len(peaks)), list(map(len, peaks)))
    mz, intensity = np.concatenate(peaks).T
    spectra = Spectra.from_peaks(owners, mz, intensity, study.var["mz"])
    notes = []
    if spectra.present.any():
        _keep(study, spectra)
        notes.append(f"The table has spectra for {spectra.present.sum():,} of its features.")
    if unreadable := [name for name, p in zip(study.var_names, parsed, strict=True) if p is None]:
        notes.append(
            f"Spectra that are not pairs of m/z and intensity were left out: {len(unreadable):,}, "
            f"the first at feature {unreadable[0]!r}."
        )
    add_reading_facts(study, notes=notes)


def _keep(study: AnnData, new: Spectra) -> None:
    """A feature keeps the spectrum that it had only where it gets no new one."""
    both = stack_spectra([new, spectra_of(study)], [study.n_vars] * 2)
    with_spectra(study, both and both.take(np.arange(study.n_vars) + study.n_vars * ~new.present))


def _add_polarity(study: AnnData, feature: Indices, polarity: pd.Series) -> None:
    """Give features of unknown polarity that of their spectra."""
    told = polarity[feature >= 0].groupby(study.var_names[feature[feature >= 0]]).first().dropna()
    if len(told):
        own = as_text(study.var.reindex(columns=["polarity"])["polarity"])
        study.var = study.var.assign(polarity=own.where(own.notna(), told))


def _link(file: SpectrumFile, var: pd.DataFrame) -> Linking:
    """Raises an InputError that names the cause if nothing links."""
    if not file.spectra.present.any():
        raise InputError(f"{file.path}: none of its spectra has a peak. Export it again.")
    by_field = {field: _by_id(file, field, var) for field in file.ids}
    counts = {field: (feature >= 0).sum() for field, feature in by_field.items()}
    field = max(counts, key=lambda field: counts[field], default=None)
    by_position, by_chance = (_by_position(file, var, shift) for shift in (0, _DECOY_SHIFT))
    # A few spectra that are named like features do not make that the way to link the file.
    if field and counts[field] > (by_position >= 0).sum() / 2:
        return Linking(by_field[field], f"by the id in {field.upper().replace('EID', 'E_ID')}")
    fewest = _MIN_SHARE_BY_POSITION * min(len(by_position), len(var))
    if (by_position >= 0).sum() > max(2 * (by_chance >= 0).sum(), fewest):
        return Linking(by_position, "by precursor m/z and retention time")
    raise InputError(
        f"{file.path}: none of its {len(file.spectra):,} spectra can be linked to a feature. "
        f"{_why_not_by_id(file, var)}, and {_why_not_by_position(file, var)}. Export the spectra "
        f"together with the table, so that each has its feature's id as FEATURE_ID."
    )


def _mz_tolerance(file: SpectrumFile, var: pd.DataFrame) -> float:
    """Wider by half a digit where either side is rounded."""
    sides = [table["mz"].dropna() for table in (file.facts, var)]
    rounding = [
        0.5 * 10.0**-places
        for places in range(3)
        for mz in sides
        if len(mz) >= 10 and (mz.round(places) == mz).all()
    ]
    return MZ_TOLERANCE + max(rounding, default=0)


def _by_id(file: SpectrumFile, field: str, var: pd.DataFrame) -> Indices:
    # A script that once held the ids as numbers may write 12 as 12.0.
    whole = file.ids[field].astype("string").str.removesuffix(".0").fillna("")
    feature = var.index.get_indexer(file.ids[field])
    feature = np.where(feature < 0, var.index.get_indexer(whole.astype(object)), feature)
    mz, rt = (var[name].to_numpy()[feature] for name in ("mz", "rt"))
    own_mz, own_rt = (file.facts[name].to_numpy() for name in ("mz", "rt"))
    # Some exports put minutes under RTINSECONDS, and others seconds under RETENTIONTIME.
    rt_gap = np.min([np.abs(rt - own_rt * factor) for factor in (1, 60, 1 / 60)], axis=0)
    mz_tolerance = _mz_tolerance(file, var) + (_LOOSER_FOR_IDS - 1) * MZ_TOLERANCE
    elsewhere = (np.abs(mz - own_mz) > mz_tolerance) | (rt_gap > _LOOSER_FOR_IDS * RT_TOLERANCE)
    plausible = (feature >= 0) & ~elsewhere
    is_id = plausible.sum() >= _MIN_PLAUSIBLE * (feature >= 0).sum()
    return np.where(plausible & is_id, feature, -1)


def _by_position(file: SpectrumFile, var: pd.DataFrame, shift: float) -> Indices:
    """The nearest feature within both tolerances, unless another is less than twice as far."""
    from scipy.spatial import KDTree

    tolerances = np.array([_mz_tolerance(file, var), RT_TOLERANCE])
    features = var[["mz", "rt"]].to_numpy(dtype=float) / tolerances
    spectra = (file.facts[["mz", "rt"]].to_numpy(dtype=float) + np.array([shift, 0])) / tolerances
    placed, asking = (np.flatnonzero(np.isfinite(x).all(axis=1)) for x in (features, spectra))
    feature = np.full(len(spectra), -1)
    if len(placed) and len(asking):
        distance, nearest = KDTree(features[placed]).query(spectra[asking], k=2, p=np.inf)
        is_clear = (distance[:, 0] <= 1) & (distance[:, 1] > 2 * distance[:, 0])
        feature[asking[is_clear]] = placed[nearest[is_clear, 0]]
    if "polarity" in var:
        modes = file.facts["polarity"].to_numpy(), as_text(var["polarity"]).to_numpy()[feature]
        feature[(modes[0] != modes[1]) & pd.notna(modes[0]) & pd.notna(modes[1])] = -1
    return feature


def _why_not_by_id(file: SpectrumFile, var: pd.DataFrame) -> str:
    if file.ids.columns.empty:
        return "They have no FEATURE_ID or SCANS"
    ids = file.ids.iloc[:, 0].dropna()
    if ids.isin(var.index).any():
        return "Their ids occur in the table, but for features of another m/z or retention time"
    examples = [repr(str(labels[0])[:40]) for labels in (ids.tolist() or [""], var.index)]
    return f"Their ids, such as {examples[0]}, are not the table's, such as {examples[1]}"


def _why_not_by_position(file: SpectrumFile, var: pd.DataFrame) -> str:
    for column, words in (("mz", "m/z"), ("rt", "retention time")):
        if file.facts[column].isna().all():
            return f"they give no {'precursor ' * (column == 'mz')}{words}"
        if var[column].isna().all():
            return f"the table gives no {words}"
    own, table = (
        "m/z {:.0f} to {:.0f} at {:.1f} to {:.1f} min".format(
            *side[["mz", "rt"]].agg(["min", "max"]).to_numpy().T.ravel()
        )
        for side in (file.facts, var)
    )
    return (
        f"their precursors ({own}) fit the table's features ({table}) no better than chance, "
        f"within {MZ_TOLERANCE} Da and {RT_TOLERANCE} min"
    )
