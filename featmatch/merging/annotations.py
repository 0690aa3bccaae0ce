"""Annotation records, which say what a feature is: their columns, checks, and place in a study."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray

from featmatch.chemistry.adducts import (
    COMMON_ADDUCTS,
    Adduct,
    formula_charge,
    formula_mass,
    ion_mz,
    parse_adducts,
)
from featmatch.chemistry.names import names_agree
from featmatch.merging.families import FAMILY_COLUMNS
from featmatch.model.columns import as_flag, as_number, as_text, joined_by_row
from featmatch.model.records import Consensus
from featmatch.model.study import matching_columns

FIELDS = ("name", "adduct", "formula", "inchikey", "database_id", "identification_level")
ORIGIN = (
    *("name_source", "name_source_id", "name_in_source"),
    *("name_confidence", "source_identification_level"),
)
CHECKS = ("mass_check", "mass_error_ppm")
ANNOTATION_COLUMNS = (
    *(*FIELDS, *ORIGIN, *CHECKS),
    *("name_transferred", "name_conflict", "name_alternatives"),
)
PUTATIVE = "putative"
_SKELETON = 14
"""Letters in the first block of an InChIKey, which some files give alone."""
_LEVEL = re.compile(r"\D*([0-5])(?!\d)")
OK, MISMATCH, UNUSUAL = "ok", "mismatch", "no common adduct"
TOLERANCE_PPM, TOLERANCE_DA = 20.0, 0.002
_USUAL_IONS = (
    *COMMON_ADDUCTS["positive"],
    *COMMON_ADDUCTS["negative"],
    *("[M]+", "[M+2H]2+", "[2M+H]+", "[M-2H]2-", "[2M-H]-"),
)
_LEADING = [
    *("mz", "rt", "name", "name_transferred", "name_source", "name_source_id"),
    *("name_confidence", "name_conflict"),
]


def annotation_table(var: pd.DataFrame, carry: Sequence[str] = ()) -> pd.DataFrame:
    """Every annotation column in its proper type, empty where `var` lacks it."""
    types = dict.fromkeys(ANNOTATION_COLUMNS, as_text)
    types |= dict.fromkeys(("name_transferred", "name_conflict"), as_flag)
    types |= dict.fromkeys(("name_confidence", "mass_error_ppm"), as_number)
    types |= dict.fromkeys(carry, lambda column: column.astype(object))
    # Most columns are absent, and converting one gap tells what they all become.
    gap, repeats = pd.Series([np.nan]), np.zeros(len(var), dtype=np.intp)
    columns = {
        name: convert(var[name]) if name in var else convert(gap).take(repeats).set_axis(var.index)
        for name, convert in types.items()
    }
    return pd.DataFrame(columns, copy=False)


def is_identified(records: pd.DataFrame) -> pd.Series:
    return records["name"].notna() | records["inchikey"].notna()


@dataclass(frozen=True, eq=False)
class Identities:
    """What some records say their compounds are. A missing name or key is empty text."""

    name: NDArray[np.object_]
    key: NDArray[np.object_]
    """The InChIKey, whole or only its first block, in lower case."""

    @classmethod
    def of(cls, records: pd.DataFrame) -> "Identities":
        name, key = (
            np.where(records[column].notna(), records[column].to_numpy(dtype=object), "")
            for column in ("name", "inchikey")
        )
        given = np.flatnonzero(key)
        key[given] = ["".join(x.split()).casefold().removeprefix("inchikey=") for x in key[given]]
        return cls(name, key)

    def take(self, positions: ArrayLike) -> "Identities":
        at = np.asarray(positions, dtype=np.intp)
        return Identities(self.name[at], self.key[at])

    def disagree(self, other: "Identities") -> NDArray[np.bool_]:
        """Compare record by record: by InChIKey where both have one, else by name."""
        differ = np.flatnonzero((self.name != other.name) | (self.key != other.key))
        columns = (x[differ] for x in (self.name, self.key, other.name, other.key))
        result = np.zeros(len(self.name), dtype=bool)
        result[differ] = [_disagree(*records) for records in zip(*columns, strict=True)]
        return result


def _disagree(name: str, key: str, other_name: str, other_key: str) -> bool:
    if key and other_key:
        both_whole = min(len(key), len(other_key)) > _SKELETON
        return key != other_key if both_whole else key[:_SKELETON] != other_key[:_SKELETON]
    return bool(name and other_name) and not names_agree(name, other_name)


def level_numbers(levels: pd.Series) -> pd.Series:
    """The number in an identification level; NaN where there is none, as in a program's own code.

    >>> level_numbers(pd.Series(["MSI 1", "2a", "putative", "430"])).tolist()
    [1.0, 2.0, nan, nan]
    """
    found = {level: _LEVEL.match(level) for level in levels.dropna().unique()}
    return as_number(levels.map({level: match and match[1] for level, match in found.items()}))


def described(records: pd.DataFrame, origins: Sequence[str] | pd.Series) -> list[str]:
    """Each record as `origin: name (InChIKey)`, or by its formula if it has neither."""
    names = records["name"].where(is_identified(records), records["formula"])
    return [
        f"{origin}: " + (key if pd.isna(name) else name if pd.isna(key) else f"{name} ({key})")
        for origin, name, key in zip(origins, names, records["inchikey"], strict=True)
    ]


def measurement_slack(features: pd.DataFrame) -> pd.Series:
    """Da to add to the tolerance, for coarse rounding and for scatter among matched features."""
    mass = features["mz"].fillna(features["neutral_mass"])
    by_row = (mass - features["shift"]).groupby(features["row"])
    scatter = (by_row.max() - by_row.min())[by_row.count() > 1]
    slack = pd.Series(scatter.quantile(0.95) if len(scatter) else 0.0, index=features.index)
    for _, masses in mass.dropna().groupby(features["study"]):
        steps = [10.0**-places for places in range(3) if (masses.round(places) == masses).all()]
        if steps and len(masses) >= 10:
            slack[masses.index] += steps[0] / 2
    return slack


def check_masses(records: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    """`mass_check` and `mass_error_ppm` for each record on the feature in the same row.

    error = 10^6 (measured / expected - 1), for the nearest mass that the record allows.
    """
    has_formula = records["formula"].notna()
    if not has_formula.any():
        return pd.DataFrame(np.nan, records.index, list(CHECKS)).astype({"mass_check": object})
    mz, neutral_mass, slack = (
        features.loc[has_formula, column].to_numpy() for column in ("mz", "neutral_mass", "slack")
    )
    claims = records.loc[has_formula, ["formula", "adduct"]].astype(object).assign(is_ion=mz > 0)
    measured = np.where(mz > 0, mz, neutral_mass)
    nearest, failure = np.full(len(mz), np.nan), np.full(len(mz), np.nan, dtype=object)
    for claim, at in claims.groupby(list(claims), dropna=False, sort=False).indices.items():
        expected, failure[at] = _expected(*claim)
        nearest[at] = expected[np.abs(measured[at, None] - expected).argmin(axis=1)]
    nearest[~(nearest > 0)] = np.nan
    fits = np.abs(measured - nearest) <= TOLERANCE_PPM * 1e-6 * nearest + TOLERANCE_DA + slack
    error = pd.Series(1e6 * (measured / nearest - 1), index=claims.index).round(1)
    verdict = pd.Series(np.where(fits, OK, failure), index=claims.index, dtype=object)
    checks = pd.DataFrame({"mass_check": verdict.where(error.notna()), "mass_error_ppm": error})
    return checks.reindex(records.index)


def _expected(formula: str, adduct: object, is_ion: bool) -> tuple[np.ndarray, str]:
    """The masses that would fit, and the verdict if none does."""
    mass = formula_mass(formula)
    stated = [ion.mz(mass) for ion in parse_adducts(adduct) if not np.isnan(ion.gained)]
    usual = [ion_mz(mass, ion) for ion in _USUAL_IONS]
    expected = stated or usual if is_ion else [mass]
    if charge := formula_charge(formula):  # An ion already, whatever adduct the software assumed.
        expected.append(Adduct(1, (), charge).mz(mass))
    return np.array(expected), UNUSUAL if is_ion and not stated else MISMATCH


def with_annotations(study: AnnData, name: str, annotations: pd.DataFrame) -> AnnData:
    """The study with its gaps filled from a table of its own annotations, indexed by feature id.

    Where the two disagree, the study's file stands, unless featmatch transferred that name. The
    other name is kept as an alternative.
    """
    given = annotations.drop(columns=["mz", "rt"], errors="ignore").reindex(study.var_names)
    own, new = annotation_table(study.var), annotation_table(given)
    clash = Identities.of(own).disagree(Identities.of(new))
    replaced = (own["name_transferred"] & is_identified(new)).to_numpy()

    var = study.var.copy()
    if clash.any():
        losers = pd.concat([own[clash & replaced], new[clash & ~replaced]])
        origins = losers["name_source"].fillna(f"{name} (annotations file)")
        texts = pd.concat(
            [own["name_alternatives"].dropna(), pd.Series(described(losers, origins), losers.index)]
        )
        alternatives = joined_by_row(var.index.get_indexer(texts.index), texts, len(var))
        var["name_alternatives"] = alternatives.to_numpy()
        var["name_conflict"] = own["name_conflict"] | clash
    if replaced.any():
        for column in var.columns.intersection([*FIELDS, *ORIGIN, *CHECKS]):
            var[column] = var[column].astype(object).where(~replaced, np.nan)
        var["name_transferred"] = own["name_transferred"] & ~replaced
    return _with_var(study, _filled(var, given[replaced | ~clash]))


def annotated_input(study: AnnData, name: str, consensus: Consensus) -> AnnData:
    """The study with what it received in its empty cells, and with its features' families."""
    members, transfers = consensus.members, consensus.transfers
    rows = consensus.features.loc[members.loc[members["study"] == name, "consensus_id"]]
    received = transfers[transfers["study"] == name].set_index("id")
    received = received.drop(columns=["study", "consensus_id"])

    own = annotation_table(study.var)
    var = study.var.drop(
        columns=["consensus_id", *FAMILY_COLUMNS, *matching_columns(study)], errors="ignore"
    )
    var = var.rename(columns={"id": "id_original"}).assign(**own[_LEADING[2:]])
    var = _filled(var, received.dropna(axis=1, how="all"))
    var["name_transferred"] |= var.index.isin(received.index[is_identified(received)])
    var["name_conflict"] |= rows["name_conflict"].to_numpy()
    var = var[_LEADING + [column for column in var if column not in _LEADING]]
    family = rows.filter(FAMILY_COLUMNS).set_axis(var.index)
    return _with_var(study, var.assign(**family, consensus_id=rows.index.to_numpy()))


def _filled(var: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """A copy of `var` with its missing columns and empty cells taken from `new`."""
    var, new = var.copy(), new.reindex(var.index)
    for column, values in new.items():
        if column not in var or var[column].isna().all():
            var[column] = values
        elif var[column].dtype.kind == values.dtype.kind == "f":
            var[column] = var[column].fillna(values)
        elif var[column].isna().any():
            var[column] = pd.Series(
                np.where(var[column].isna(), values.astype(object), var[column].astype(object)),
                index=var.index,
                dtype=object,
            )
    return var


def _with_var(study: AnnData, var: pd.DataFrame) -> AnnData:
    layers = {name: layer for name, layer in study.layers.items() if name}
    return AnnData(
        study.X,
        obs=study.obs.copy(),
        var=var,
        uns=dict(study.uns),
        varm=dict(study.varm),
        layers=layers,
    )
