"""MS/MS spectra from MGF, MSP or a table's cells: as a library, or linked to a study's features.

A spectrum finds its feature by id, or else by precursor and time.
"""

import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.chemistry.adducts import adduct_polarity, formula_mass, ion_mz
from featmatch.chemistry.spectra import Spectra, spectra_of, stack_spectra, with_spectra
from featmatch.model.arrays import Indices
from featmatch.model.columns import as_text
from featmatch.model.errors import FeatmatchWarning, InputError
from featmatch.model.reading import ReadingFacts, RtUnit
from featmatch.model.study import add_reading_facts, make_study, reading_facts
from featmatch.readers.cells import files
from featmatch.readers.cells.numbers import without_missing_words
from featmatch.readers.vocabulary.identifications import split_names

Entry = tuple[dict[str, str], NDArray[np.float64], NDArray[np.float64]]
"""The fields as written, and the m/z and the intensity of each peak."""

SPECTRA_SIGNATURE = re.compile(
    rb"(?:[^\r\n]*+\s++){0,80}?BEGIN IONS|\s*+(?>(?:#|[^\r\n:=,\t]{1,40}:)[^\r\n]*+\s++){1,80}?"
    rb"(?:Num ?Peaks ?:|[\d.]+[ \t]+[\d.]+ *[\r\n;])",
    re.I,
)
"""Fits the start of an MGF file, or that of an MSP file: fields, up to the first peak."""

_FIELD = r"\n[ \t]*[A-Za-z][^\n:]*:[^\n]*"
# An entry's fields end with the number of its peaks or, in older files, where the peaks start.
# No possessive repeats of groups, which Python 3.11.2 matches wrongly.
_MSP_ENTRY = re.compile(
    rf"(?P<fields>(?:\n(?![ \t]*(?:Num ?Peaks ?:|[\d.]+[ \t]+[\d.]+))[^\n]*)*)"
    rf"(?:\n[ \t]*Num ?Peaks ?:[ \t]*(?P<count>\d*)[^\n]*)?(?P<peaks>(?:(?!{_FIELD})\n[^\n]*)*)",
    re.I,
)
_SEPARATORS = str.maketrans(";:,()[]{}", " " * 9)

ID_FIELDS = ("featureid", "rowid", "alignmentid", "peakid", "id", "scans", "title", "name")
"""Fields that may hold a feature's id, the likeliest first."""

_NUMBERS = {
    "mz": ("pepmass", "precursormz", "precursor", "parent"),
    "rt": ("rtinminutes", "retentiontime", "rt"),
    "seconds": ("rtinseconds",),
    "ccs": ("ccs", "collisioncrosssection"),
    "level": ("mslevel", "spectrumtype"),
}
_TEXTS = {
    "name": ("name", "compoundname"),
    "adduct": ("precursortype", "adduct", "ion"),
    "formula": ("formula", "molecularformula"),
    "inchikey": ("inchikey",),
    "database_id": ("db", "spectrumid", "accession"),
    "polarity": ("ionmode", "polarity"),
}
# MoNA and MS-DIAL keep further fields in the comment: "retention time=5.1 min", |PEAKID=12|.
_IN_COMMENT = re.compile(r'(?:^|["|;])\s*(\w[\w /]{0,30})=([^"|;]*)')

_LONGEST_USUAL_RUN = 120
"""Minutes. MSP states no unit, and times that mostly lie beyond this are seconds."""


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
class SpectrumFile:
    """The MS/MS entries of a file. Each table has a row for each entry."""

    path: Path
    format: str
    spectra: Spectra
    facts: pd.DataFrame
    """`mz`, `rt` in minutes, `ccs`, and the columns of an annotation; missing where not given."""
    ids: pd.DataFrame
    """Those of `ID_FIELDS` that the file has."""
    states_rt_unit: bool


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
    parsed = [_parse_peaks(cell if isinstance(cell, str) and ":" in cell else "") for cell in cells]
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


def read_library(path: Path, rt_unit: RtUnit = "auto") -> AnnData:
    """Read spectra as a study without samples, with a feature for each compound and adduct.

    A feature's id is the number of its first entry in the file.
    """
    file = read_spectrum_file(path)
    var = file.facts.copy()
    for column in ("adduct", "formula", "inchikey", "database_id"):
        var[column] = without_missing_words(var[column].astype(object))
    names = var["name"].str.replace(r"\|ID=.*", "", regex=True)  # MS-DIAL appends id, m/z and RT.
    var["name"], suggested = split_names(names.astype(object), also_ids=False)
    var.loc[suggested.notna(), ["formula", "inchikey", "database_id"]] = np.nan

    neutral_mass = var["formula"].map(formula_mass, na_action="ignore").astype(float)
    computed = [ion_mz(*row) for row in zip(neutral_mass, var["adduct"], strict=True)]
    var["mz"] = var["mz"].fillna(pd.Series(computed, dtype=float))
    var["neutral_mass"] = neutral_mass.where(var["mz"].isna())
    if var[["mz", "neutral_mass"]].isna().all(axis=None):
        raise InputError(
            f"{path}: no entry has a precursor m/z or a formula, so there is nothing to match on. "
            f"Export the library with PRECURSORMZ or PEPMASS."
        )

    notes = []
    if rt_unit == "auto" and not file.states_rt_unit and var["rt"].mean() > _LONGEST_USUAL_RUN:
        rt_unit = "seconds"
        notes.append("Took the retention times for seconds; --rt-unit overrides that.")
    if rt_unit == "seconds" and not file.states_rt_unit:
        var["rt"] /= 60

    feature = _features_of_entries(var)
    first = np.unique(feature, return_index=True)[1]
    if len(first) < len(var):
        notes.append(
            f"The {len(var):,} spectra are of {len(first):,} ions; each keeps its most intense."
        )
    reading = ReadingFacts(
        format=f"{file.format} library",
        path=str(path),
        rt_unit="none" if var["rt"].isna().all() else rt_unit.replace("auto", "minutes"),
        notes=tuple(notes),
    )
    study = make_study(
        np.empty((0, len(first))),
        var.iloc[first].set_axis(first + 1).dropna(axis=1, how="all"),
        pd.DataFrame(),
        source=str(path),
        reading=reading.for_uns(),
    )
    with_spectra(study, file.spectra.most_intense(feature, len(first)))
    return study


def _features_of_entries(var: pd.DataFrame) -> np.ndarray:
    """Libraries repeat an ion at several collision energies. As rivals, none would be matched."""
    name = var["name"].where(var["name"].notna(), var.index.to_series())
    keys = [name.astype(str), var["adduct"], var["mz"].round(2), var["rt"].round(1)]
    return var.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()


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


def read_spectrum_file(path: Path) -> SpectrumFile:
    if path.is_dir() or files.file_kind(path) not in ("text", "gzip"):
        raise InputError(f"{path}: this is not a text file. Give the spectra as MGF or MSP.")
    text = files.read_text(path)
    entries = _entries(path, text)
    fields = pd.DataFrame([_by_key(entry[0]) for entry in entries], dtype=object)
    facts = pd.DataFrame({name: _first(fields, keys) for name, keys in _TEXTS.items()})
    numbers = pd.DataFrame({name: _number(_first(fields, k)) for name, k in _NUMBERS.items()})
    unit = _first(fields, _NUMBERS["rt"]).str.extract(r"(?i)\d\s*([sm])", expand=False).str.lower()
    minutes = numbers["rt"].where(~unit.isin(["s"]), numbers["rt"] / 60)
    facts = facts.assign(
        mz=numbers["mz"],
        rt=(numbers["seconds"] / 60).fillna(minutes),
        ccs=numbers["ccs"],
        polarity=as_text(_polarities(facts, _first(fields, ("charge",)))),
    )
    owners = np.repeat(np.arange(len(entries)), [len(entry[1]) for entry in entries])
    mz, intensity = (np.concatenate([[], *(entry[k] for entry in entries)]) for k in (1, 2))
    spectra = Spectra.from_peaks(owners, mz, intensity, facts["mz"])
    kept = np.flatnonzero(numbers["level"] != 1)
    if len(kept) == 0:
        raise InputError(f"{path}: it has no MS/MS spectra, only MS1. Export the MS/MS spectra.")
    return SpectrumFile(
        path,
        "MGF" if "BEGIN IONS" in text else "MSP",
        spectra.take(kept),
        facts.iloc[kept].reset_index(drop=True),
        fields.filter(ID_FIELDS).iloc[kept].reset_index(drop=True),
        states_rt_unit=unit.notna().any() or not {"rtinminutes", "rtinseconds"}.isdisjoint(fields),
    )


@cache
def _key(field: str) -> str:
    return re.sub(r"[\W_]", "", field).lower()


def _by_key(fields: dict[str, str]) -> dict[str, str]:
    own = {_key(field): value for field, value in fields.items() if value}
    comment = own.get("comment") or own.get("comments", "")
    return {_key(field): value.strip() for field, value in _IN_COMMENT.findall(comment)} | own


def _first(fields: pd.DataFrame, keys: tuple[str, ...]) -> pd.Series:
    """Each entry's value for the first of the keys that it has."""
    values = pd.Series(np.nan, index=fields.index, dtype=object)
    for key in keys:
        if key in fields:
            values = values.where(values.notna(), fields[key])
    return values.astype("string").fillna("")


def _number(texts: pd.Series) -> pd.Series:
    """The first number in each text. Producers write 0 or -1 for one that they do not know."""
    digits = texts.str.extract(r"(-?\d*[.,]?\d+(?:[eE][+-]?\d+)?)", expand=False)
    numbers = digits.str.replace(",", ".").astype("Float64").astype(float)
    return numbers.where(numbers > 0)


def _polarities(facts: pd.DataFrame, charge: pd.Series) -> pd.Series:
    """From the ion mode, the adduct or a negative charge. Many producers write 1+ in both modes."""
    stated = facts["polarity"].str[:1].str.lower().map({"p": "positive", "n": "negative"})
    found = stated.astype(object).where(stated.notna(), facts["adduct"].map(adduct_polarity))
    return found.mask(found.isna() & charge.str.fullmatch(r"-[1-9]|[1-9]-"), "negative")


def _entries(path: Path, text: str) -> list[Entry]:
    """Tell the format from the content, and read it."""
    text = "\n" + text.replace("\r\n", "\n").replace("\r", "\n")
    if "BEGIN IONS" in text:
        return list(_mgf_entries(path, text))
    if SPECTRA_SIGNATURE.match(text[: 2**16].encode()) or re.search("Num ?Peaks ?:", text, re.I):
        return list(_msp_entries(path, text))
    raise InputError(
        f"{path}: this is neither MGF (no line BEGIN IONS) nor MSP (no fields followed by peaks). "
        f"Export the spectra in one of these formats."
    )


def _mgf_entries(path: Path, text: str) -> Iterator[Entry]:
    from pyteomics import auxiliary, mgf

    # pyteomics refuses a whole file over one "CHARGE=" or "RTINSECONDS=NA", which producers do
    # write. Under another name, it hands these fields over as text.
    text = re.sub(r"\n(?=CHARGE|PEPMASS|RTINSECONDS)", "\n_", text, flags=re.I)
    number = 1
    try:
        for entry in mgf.MGF(io.StringIO(text), convert_arrays=0, read_charges=False):
            if entry is None or len(entry["m/z array"]) != len(entry["intensity array"]):
                raise auxiliary.PyteomicsError("It is cut short.")
            yield entry["params"], np.array(entry["m/z array"]), np.array(entry["intensity array"])
            number += 1
    except auxiliary.PyteomicsError as error:
        reason = " ".join(str(error.message).split()).replace("Error when parsing MGF file. ", "")
        raise InputError(
            f"{path}: spectrum {number:,} cannot be read ({reason[:120]}). Between BEGIN IONS and "
            f"END IONS, each line must be KEY=VALUE, or an m/z and an intensity. Export it again."
        ) from None


def _msp_entries(path: Path, text: str) -> Iterator[Entry]:
    entries = (x for x in _MSP_ENTRY.finditer(text) if x["count"] or x["peaks"].strip())
    for number, entry in enumerate(entries, 1):
        lines = (line.partition(":") for line in entry["fields"].splitlines())
        fields = {key: value.strip() for key, colon, value in lines if colon}
        peaks = _msp_peaks(entry["peaks"], int(entry["count"]) if entry["count"] else None)
        if peaks is None:
            promised = " that its line Num Peaks promises" if entry["count"] else ""
            raise InputError(
                f"{path}: spectrum {number:,} does not have the {entry['count'] or 'plain'} pairs "
                f"of m/z and intensity{promised}. Correct it, or export the file again."
            )
        yield fields, peaks[:, 0], peaks[:, 1]


def _msp_peaks(text: str, count: int | None) -> NDArray[np.float64] | None:
    """A line has several peaks, or one: perhaps with a remark, perhaps with decimal commas."""
    peaks = _parse_peaks(re.sub(r'"[^"\n]*"', "", text))
    if peaks is None or count not in (None, len(peaks)):
        cells = (cell for line in text.splitlines() for cell in line.split()[:2])
        peaks = _parse_peaks(" ".join(cells).replace(",", "."))
    return peaks if peaks is not None and count in (None, len(peaks)) else None


def _parse_peaks(text: str) -> NDArray[np.float64] | None:
    """A row of m/z and intensity for each peak, or None if the text is not such pairs.

    >>> _parse_peaks("85.03:51 179.95:7").tolist()
    [[85.03, 51.0], [179.95, 7.0]]
    """
    try:
        return np.array(text.translate(_SEPARATORS).split(), dtype=float).reshape(-1, 2)
    except ValueError:
        return None
