"""A study, merged or not, as mzTab-M 2.0: one SML and one SMF row for each feature.

There is no SME section, since a feature table holds no identifications to cite as evidence.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch import __version__
from featmatch.chemistry.adducts import formula_mass, parse_adduct
from featmatch.chemistry.ions import polarities
from featmatch.export.tables import decimal_cells
from featmatch.merging.annotations import annotation_table, is_identified, level_numbers
from featmatch.model.columns import as_text, escape
from featmatch.model.errors import InputError
from featmatch.model.records import merged_from

_MEASURE = "[MS, MS:1002888, small molecule confidence measure, featmatch name confidence]"
_INPUT_PREFIX = "input"
"""For ids that the input study gave without saying of which database."""
_ADDUCT = re.compile(r"\[\d*M([+-]\w+)*\]\d*[+-]")
_TELLING_STARTS = {"hmdb": r"HMDB\d", "lipidmaps": r"LM[A-Z]{2}\d{8}"}
_RELIABILITY = "[MS, MS:1002896, compound identification confidence level, ]"
_UNIT = "[,, value as given in the input study, ]"
_POLARITIES = {
    "positive": "[MS, MS:1000130, positive scan, ]",
    "negative": "[MS, MS:1000129, negative scan, ]",
}
_UNKNOWN_POLARITY = "[MS, MS:1000465, scan polarity, ]"
_DATABASES = {
    "hmdb": "https://hmdb.ca/",
    "chebi": "https://www.ebi.ac.uk/chebi/",
    "kegg": "https://www.kegg.jp/",
    "lipidmaps": "https://www.lipidmaps.org/",
    **dict.fromkeys(("cid", "pubchem"), "https://pubchem.ncbi.nlm.nih.gov/"),
}
_MOST_COLUMNS = 100
"""jmzTab-M 1.0.6 numbers optional columns with two digits, and fails on a second one beyond."""

Fields = Iterator[tuple[str, str]]
_NEUTRAL_FORMULA = re.compile(r"([A-Z][a-z]?\d*)+")
_ISOTOPOMER = "[MS, MS:1002957, isotopomer MS peak, 13C peak]"
Rows = Iterator[Iterable[str]]


def require_mztab_content(n_samples: int, mz: pd.Series) -> None:
    if n_samples == 0 or mz.isna().any():
        raise InputError(
            "mzTab-M requires an m/z for every feature and at least one sample, and these studies "
            "lack that. Leave out --export mztab."
        )


def write_mztab(study: AnnData, path: Path, *, description: str | None = None) -> None:
    """The study variables are a merged study's sources, or a plain study's sample types."""
    require_mztab_content(study.n_obs, study.var["mz"])
    codes, names = pd.factorize(
        as_text(study.obs["study" if merged_from(study) else "sample_type"])
    )
    assays = {name: np.flatnonzero(codes == code) for code, name in enumerate(names)}
    with path.open("w", encoding="utf-8", newline="\n") as file:
        fields = _metadata(study, assays, description)
        file.writelines(f"MTD\t{key}\t{_cell(value)}\n" for key, value in fields)
        for section in (_molecule_rows(study, assays), _feature_rows(study)):
            file.write("\n")
            file.writelines("\t".join(row) + "\n" for row in section)


def _metadata(study: AnnData, assays: Mapping[str, np.ndarray], description: str | None) -> Fields:
    yield "mzTab-version", "2.0.0-M"
    yield "mzTab-ID", "featmatch"
    if description:
        yield "description", description
    yield "software[1]", f"[,, featmatch, {__version__}]"
    yield "quantification_method", "[MS, MS:1001834, LC-MS label-free quantitation analysis, ]"
    runs = zip(study.obs_names, _scan_polarities(study), strict=True)
    for run, (sample, terms) in enumerate(runs, 1):
        yield f"ms_run[{run}]-location", _location(sample)
        for number, term in enumerate(terms, 1):
            yield f"ms_run[{run}]-scan_polarity[{number}]", term
    for number, sample in enumerate(study.obs_names, 1):
        yield f"assay[{number}]", sample
        yield f"assay[{number}]-ms_run_ref", f"ms_run[{number}]"
    for number, (group, rows) in enumerate(assays.items(), 1):
        yield f"study_variable[{number}]", group
        yield f"study_variable[{number}]-assay_refs", "|".join(f"assay[{r + 1}]" for r in rows)
        yield f"study_variable[{number}]-description", f"All injections of {group}"
    yield "cv[1]-label", "MS"
    yield "cv[1]-full_name", "PSI-MS controlled vocabulary"
    yield "cv[1]-version", "4.1.11"
    yield "cv[1]-uri", "https://raw.githubusercontent.com/HUPO-PSI/psi-ms-CV/master/psi-ms.obo"
    yield from _databases(annotation_table(study.var))
    yield "small_molecule-quantification_unit", _UNIT
    yield "small_molecule_feature-quantification_unit", _UNIT
    yield "small_molecule-identification_reliability", _RELIABILITY
    yield "id_confidence_measure[1]", _MEASURE


def _location(sample: str) -> str:
    """A URI is mandatory, and the raw file is unknown. This is the sample's name, with no folder.

    >>> _location("a:D:/raw/S 1.mzML")
    'file:///a%3AS%201.mzML'
    """
    return "file:///" + quote(re.sub(r"^([^:]*:)?.*[/\\]", r"\1", sample), safe="")


def _scan_polarities(study: AnnData) -> Iterator[list[str]]:
    """For each injection, those of the features that it measured, or else of all features."""
    signs = polarities(study.var)
    having = {term: signs == polarity for polarity, term in _POLARITIES.items()}
    anywhere = [term for term, has in having.items() if has.any()] or [_UNKNOWN_POLARITY]
    for measured in study.layers.get("measured", [True] * study.n_obs):
        yield [term for term, has in having.items() if (has & measured).any()] or anywhere


def _databases(annotations: pd.DataFrame) -> Fields:
    """Only a file without any identification may have "no database", and so no address."""
    ids = filter(None, map(_identifier, annotations["database_id"]))
    prefixes = sorted({text.split(":")[0] for text in ids})
    if not prefixes and is_identified(annotations).any():
        prefixes = [_INPUT_PREFIX]
    entries = [
        (f"[,, {prefix}, ]", prefix, _DATABASES.get(prefix.lower(), f"urn:featmatch:{prefix}"))
        for prefix in prefixes
    ]
    none = ('[,, "no database", null]', "null", "null")
    for number, (database, prefix, uri) in enumerate(entries or [none], 1):
        yield f"database[{number}]", database
        yield f"database[{number}]-prefix", prefix
        yield f"database[{number}]-version", "Unknown"
        yield f"database[{number}]-uri", uri


def _molecule_rows(study: AnnData, assays: Mapping[str, np.ndarray]) -> Rows:
    yield (
        *("SMH", "SML_ID", "SMF_ID_REFS", "database_identifier", "chemical_formula", "smiles"),
        *("inchi", "chemical_name", "uri", "theoretical_neutral_mass", "adduct_ions"),
        *("reliability", "best_id_confidence_measure", "best_id_confidence_value"),
        *_numbered("abundance_assay", study.n_obs),
        *_numbered("abundance_study_variable", len(assays)),
        *_numbered("abundance_variation_study_variable", len(assays)),
        "opt_global_id",
    )
    var = annotation_table(study.var)
    var = var.assign(reliability=_reliability(var))
    for index, (feature, values) in enumerate(zip(var.itertuples(), study.X.T, strict=True), 1):
        formula = "".join(feature.formula.split()) if isinstance(feature.formula, str) else ""
        mass = formula_mass(formula) if _NEUTRAL_FORMULA.fullmatch(formula) else np.nan
        name = feature.name.replace("|", "/") if isinstance(feature.name, str) else None
        described = (
            *("SML", index, index, _identifier(feature.database_id), formula if mass > 0 else None),
            *(None, None, name, None, round(mass, 6), _adduct_ion(feature.adduct)),
            feature.reliability,
            *((_MEASURE, feature.name_confidence) if name else (None, None)),
        )
        summaries = np.array([_summary(values[rows]) for rows in assays.values()])
        numbers = decimal_cells(np.concatenate([values, summaries.T.ravel()]))
        yield (*map(_cell, described), *numbers, _cell(feature.Index))


def _reliability(var: pd.DataFrame) -> list[int]:
    """The level from 1 to 4. A transferred name, or one without a level, is at best putative."""
    stated = level_numbers(var["source_identification_level"])
    stated = stated.fillna(level_numbers(var["identification_level"])).fillna(2)
    levels = np.clip(stated, np.where(var["name_transferred"], 2, 1), 4)
    return np.where(is_identified(var), levels, 4).astype(int).tolist()


def _summary(values: np.ndarray) -> tuple[float, float]:
    """The mean and the coefficient of variation, which are the specification's defaults."""
    values = values[~np.isnan(values)]
    mean = float(values.mean()) if len(values) else np.nan
    return mean, float(values.std(ddof=1)) / abs(mean) if len(values) > 1 and mean else np.nan


def _feature_rows(study: AnnData) -> Rows:
    """The columns of `var` are optional columns; where those would be too many, one of JSON."""
    described = study.var.drop(columns="mz")
    own = ["id", *described.columns]
    mandatory = (
        *("SMF_ID", "SME_ID_REFS", "SME_ID_REF_ambiguity_code", "adduct_ion", "isotopomer"),
        *("exp_mass_to_charge", "charge", "retention_time_in_seconds"),
        *("retention_time_in_seconds_start", "retention_time_in_seconds_end"),
        *_numbered("abundance_assay", study.n_obs),
    )
    is_packed = len(mandatory) + len(own) > _MOST_COLUMNS
    yield "SFH", *mandatory, *map(_optional, ["columns"] if is_packed else own)
    ions = study.var.reindex(columns=["mz", "rt", "adduct", "family_role", "charge"])
    rows = zip(ions.itertuples(), described.itertuples(), study.X.T, strict=True)
    for index, (ion, feature, values) in enumerate(rows, 1):
        isotopomer = _ISOTOPOMER if "13C" in str(ion.family_role) else None
        fixed = (
            *("SMF", index, None, None, _adduct_ion(ion.adduct), isotopomer, ion.mz),
            *(_charge(ion.adduct, ion.family_role, ion.charge), round(60 * ion.rt, 6), None, None),
        )
        optional = [_as_json(own, feature)] if is_packed else map(_cell, feature)
        yield (*map(_cell, fixed), *decimal_cells(values), *optional)


def _as_json(headers: Iterable[str], values: Iterable[Any]) -> str:
    """An object of the cells that are not null, each as the text that its own column would hold."""
    cells = zip(headers, map(_cell, values), strict=True)
    return json.dumps({name: text for name, text in cells if text != "null"}, separators=(",", ":"))


def _charge(adduct: object, role: object, stated: object) -> int:
    """The size of the charge, which may not be null: 1 where nothing tells it."""
    ion = parse_adduct(adduct) or parse_adduct(role)
    if ion:
        return abs(ion.charge)
    return int(abs(stated)) if isinstance(stated, int | float) and abs(stated) >= 1 else 1


def _numbered(column: str, count: int) -> list[str]:
    return [f"{column}[{number}]" for number in range(1, count + 1)]


def _optional(column: str) -> str:
    """A column's name, with each character that the specification forbids as `[hex code]`.

    jmzTab-M takes any header with "abundance_" or "opt_global_cv_" for another kind of column.
    """
    forbidden = r"[^A-Za-z0-9_:-]|(?:(?<=abundance)|(?<=^cv))_"
    return "opt_global_" + re.sub(forbidden, lambda c: f"[{ord(c[0]):x}]", column)


def _cell(value: Any) -> str:
    if value is None or value != value or value == "":
        return "null"
    if isinstance(value, str):
        return escape(re.sub(r"[\t\r\n]", " ", value))
    text = repr(value).lower()
    # The specification forbids scientific notation.
    is_scientific = "e" in text and isinstance(value, float)
    return np.format_float_positional(value, trim="0") if is_scientific else text


def _adduct_ion(text: object) -> str | None:
    """The adduct in the specification's form, if it can be put so.

    >>> [_adduct_ion(text) for text in ("M+2H", "[M-H]-", "[M+?]+")]
    ['[M+2H]2+', '[M-H]1-', None]
    """
    adduct = parse_adduct(text)
    ion = f"{adduct.species}{abs(adduct.charge)}{adduct.sign}" if adduct else ""
    return ion if _ADDUCT.fullmatch(ion) else None


def _identifier(text: object) -> str | None:
    """The first database id, with the prefix that the specification demands."""
    first = re.split(r"[|;]", text)[0].strip() if isinstance(text, str) else ""
    if not first or re.match(r"[A-Za-z][\w.]*:[^/]", first):
        return first or None
    known = (prefix for prefix, start in _TELLING_STARTS.items() if re.match(start, first))
    return f"{next(known, _INPUT_PREFIX)}:{first}"
