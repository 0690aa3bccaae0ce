"""Choose one record for each consensus feature, hand it on, and keep the disagreements."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.chemistry.adducts import (
    COMMON_ADDUCTS,
    Adduct,
    adduct_key,
    formula_charge,
    formula_mass,
    ion_mz,
    parse_adducts,
)
from featmatch.chemistry.names import name_key, name_stem
from featmatch.merging.annotation.records import (
    CHECKS,
    FIELDS,
    ORIGIN,
    PUTATIVE,
    Identities,
    annotation_table,
    described,
    is_identified,
    level_numbers,
)
from featmatch.model.columns import joined_by_row, plain
from featmatch.model.errors import InputError

# Where the records of one consensus feature disagree.


def compare_claims(records: pd.DataFrame, best: pd.DataFrame, flagged: pd.Series) -> pd.DataFrame:
    """The records that say what their feature is, each compared with the best of its row.

    The result has these further columns:

    - `contradicts`: the record disagrees with the best one
    - `conflicted`: some records of its row disagree, or the row was `flagged` by an earlier run
    - `settled`: the user chose the row's record
    - `is_alternative`: it is worth listing beside the best one
    """
    _refuse_rival_choices(records[records["chosen"]])
    rows = records["row"]
    winners = best.loc[rows].set_axis(records.index)
    masses = [
        table["formula"][~is_identified(records)].dropna().map(formula_mass).astype(float)
        for table in (records, winners)
    ]
    # A bare formula claims little, but it can rule out the record that its feature receives.
    other_formula = (masses[0] - masses[1]).reindex(records.index).abs() > 1e-4
    contradicts = Identities.of(records).disagree(Identities.of(winners)) | other_formula
    conflicted = rows.isin([*_rows_in_conflict(records), *rows[contradicts], *flagged])
    differs = records["name"].notna() & (records["name"] != winners["name"])
    keys = [table["name"][differs].map(name_key).astype(object) for table in (records, winners)]
    says_more = (keys[0] != keys[1]).reindex(records.index, fill_value=False)
    is_best = records["feature"] == winners["feature"]
    claims = records.assign(
        contradicts=contradicts,
        conflicted=conflicted,
        settled=winners["chosen"] & is_identified(winners),
        is_alternative=(conflicted | says_more) & ~is_best,
    )
    return claims[is_identified(records) | other_formula | is_best]


def alternatives(claims: pd.DataFrame, features: pd.DataFrame, size: int) -> pd.Series:
    """Each row's other names, with those that its members had on record before."""
    others, earlier = claims[claims["is_alternative"]], features.dropna(subset="name_alternatives")
    texts = [*described(others, others["name_source"]), *earlier["name_alternatives"]]
    return joined_by_row([*others["row"], *earlier["row"]], texts, size)


def _rows_in_conflict(records: pd.DataFrame) -> np.ndarray:
    """Two records can disagree although each agrees with the best, so all couples are tried."""
    distinct = records.drop_duplicates(["row", "name", "inchikey"])
    numbered = pd.DataFrame({"row": distinct["row"].to_numpy(), "number": range(len(distinct))})
    couples = numbered.merge(numbered, on="row")
    couples = couples[couples["number_x"] < couples["number_y"]]
    identities = Identities.of(distinct)
    clash = identities.take(couples["number_x"]).disagree(identities.take(couples["number_y"]))
    return couples["row"].to_numpy()[clash]


def _refuse_rival_choices(chosen: pd.DataFrame) -> None:
    for row in _rows_in_conflict(chosen):
        rivals = chosen[chosen["row"] == row]
        features = " and ".join(f"{s} {i!r}" for s, i in rivals[["study", "id"]].to_numpy())
        raise InputError(
            f"--decisions picks the names of both {features}, which are one consensus feature and "
            f"disagree. Keep one of these rows, or reject the pair."
        )


# Whether a record's formula and adduct give the mass of the feature that bears it.

OK, MISMATCH, UNUSUAL = "ok", "mismatch", "no common adduct"
TOLERANCE_PPM, TOLERANCE_DA = 20.0, 0.002
_USUAL_IONS = (
    *COMMON_ADDUCTS["positive"],
    *COMMON_ADDUCTS["negative"],
    *("[M]+", "[M+2H]2+", "[2M+H]+", "[M-2H]2-", "[2M-H]-"),
)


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


# Choose one record for each consensus feature, hand it on, and keep the disagreements.

# A record that states no level ranks after the confident ones and before the tentative ones.
_UNSTATED_LEVEL = 2.5


@dataclass(frozen=True)
class Annotations:
    consensus: pd.DataFrame
    """The annotation columns of the consensus table."""
    transfers: pd.DataFrame
    """A row for each feature that received a record."""
    conflicts: pd.DataFrame
    """Every record of each consensus feature on which the studies disagree."""


def transfer_annotations(
    studies: Mapping[str, AnnData],
    members: pd.DataFrame,
    matches: pd.DataFrame,
    *,
    merged_inputs: Collection[str],
    carry: Sequence[str],
    shifts: Mapping[str, float],
    chosen: Collection[tuple[str, str]] = (),
) -> Annotations:
    """Annotate the consensus.

    `members` lists every feature, study by study in name order. `chosen` has the study and id of
    each feature whose record the user picked for its consensus feature.
    """
    features = _features(studies, members, carry, shifts)
    features["chosen"] = pd.MultiIndex.from_frame(members[["study", "id"]]).isin(list(chosen))
    records = _ranked_records(features, merged_inputs, carry)
    best = records.drop_duplicates("row").set_index("row")
    transfers = _transfers(features, best, matches, carry)
    claims = compare_claims(records, best, flagged=features["row"][features["name_conflict"]])
    conflicts = claims[claims["conflicted"]]

    size = members["row"].max() + 1
    consensus = _consensus(best, transfers, claims["row"][claims["contradicts"]], carry, size)
    consensus["adduct"] = consensus["adduct"].where(pd.notna, _own_adducts(features, size))
    consensus["name_conflict"] = consensus.index.isin(conflicts["row"][~conflicts["settled"]])
    consensus["name_alternatives"] = alternatives(claims, features, size)
    place = ["consensus_id", "study", "id"]
    conflicts = conflicts.rename(columns={"support": "confidence"})[
        [*place, *FIELDS, "name_alternatives", "mz", "rt", "confidence", "settled", "chosen"]
    ]
    return Annotations(
        plain(consensus),
        plain(transfers[[*place, *FIELDS, *carry, *ORIGIN, *CHECKS]].reset_index(drop=True)),
        plain(conflicts.reset_index(drop=True)),
    )


def _features(
    studies: Mapping[str, AnnData],
    members: pd.DataFrame,
    carry: Sequence[str],
    shifts: Mapping[str, float],
) -> pd.DataFrame:
    """The members with their own annotations, masses and times."""
    tables = [studies[name].var for name in sorted(studies)]
    annotations = pd.concat([annotation_table(var, carry) for var in tables], ignore_index=True)
    mz, rt, neutral_mass = np.concatenate(
        [var.reindex(columns=["mz", "rt", "neutral_mass"]).to_numpy(dtype=float) for var in tables]
    ).T
    shift = np.repeat([shifts.get(name, 0.0) for name in sorted(studies)], list(map(len, tables)))
    features = (
        members[["study", "id", "consensus_id", "row", "support"]]
        .join(annotations)
        .assign(feature=members.index, mz=mz, rt=rt, neutral_mass=neutral_mass, shift=shift)
    )
    return features.assign(slack=measurement_slack(features))


def _ranked_records(
    features: pd.DataFrame, merged_inputs: Collection[str], carry: Sequence[str]
) -> pd.DataFrame:
    """The features that have something to give, with their origin; best first in each row."""
    content = ["name", "formula", "inchikey", "database_id", *carry]
    records = features[features[content].notna().any(axis=1)].copy()
    has_origin = records["name_source"].notna()
    records["name_source"] = records["name_source"].where(has_origin, records["study"])
    records["name_source_id"] = records["name_source_id"].where(has_origin, records["id"])
    records["name_confidence"] = records["name_confidence"].fillna(1.0)
    level = records["source_identification_level"].where(
        records["name_transferred"], records["identification_level"]
    )
    records["source_identification_level"] = level
    has_rival = records["row"].duplicated(keep=False)
    name = records["name"].where(has_rival).map(name_stem).astype(object)
    # Records are sorted by these columns in turn, and the lower value is the better.
    merit = pd.DataFrame(
        {
            "row": records["row"],
            "unidentified": ~is_identified(records),
            "not_chosen": ~records["chosen"],
            "unnamed": records["name"].isna(),
            "second_hand": records["name_transferred"] & ~records["study"].isin(merged_inputs),
            "wrong_mass": check_masses(records, records)["mass_check"] == MISMATCH,
            "level": level_numbers(level).fillna(_UNSTATED_LEVEL),
            "votes": -records.groupby([records["row"], name])["id"].transform("size"),
            "gaps": records[[*FIELDS, *carry]].isna().sum(axis=1),
            "support": -records["support"].round(3),
            "feature": records["feature"],
        }
    )
    return records.loc[merit.sort_values(list(merit)).index]


def _transfers(
    features: pd.DataFrame, best: pd.DataFrame, matches: pd.DataFrame, carry: Sequence[str]
) -> pd.DataFrame:
    """The best record of its row, for each feature that has no identification of its own."""
    is_open = ~is_identified(features) & ~features.index.isin(best["feature"])
    receivers = features[is_open & features["row"].isin(best.index)]
    records = best.loc[receivers["row"]].set_axis(receivers.index)
    # Across a shift the two features are different ions, so the adduct does not carry over.
    records["adduct"] = records["adduct"].where(records["shift"] == receivers["shift"], np.nan)
    ions = records.assign(adduct=records["adduct"].combine_first(receivers["adduct"]))
    table = records[[*FIELDS, *carry, *ORIGIN]].assign(
        name_confidence=records["name_confidence"] * _link_confidence(records, receivers, matches),
        identification_level=PUTATIVE,
    )
    return receivers[["consensus_id", "study", "id", "row"]].join(
        [table, check_masses(ions, receivers)]
    )


def _link_confidence(
    givers: pd.DataFrame, takers: pd.DataFrame, matches: pd.DataFrame
) -> pd.Series:
    """The match's confidence; for two features joined through others, their supports' product."""
    direct = np.full(len(givers), np.nan)
    keys = ["study_a", "id_a", "study_b", "id_b"]
    for one, other in ((givers, takers), (takers, givers)):
        ends = np.column_stack([one[["study", "id"]], other[["study", "id"]]])
        wanted = pd.DataFrame(ends, columns=keys).astype(matches[keys].dtypes)
        direct = np.fmax(
            direct, wanted.merge(matches, how="left", on=keys)["confidence"].to_numpy()
        )
    return pd.Series(direct, index=takers.index).fillna(givers["support"] * takers["support"])


def _own_adducts(features: pd.DataFrame, size: int) -> pd.Series:
    """For each row, the adduct that most members state. It belongs to the ion, named or not."""
    own = features.dropna(subset="adduct")
    keys = own["adduct"].map({text: adduct_key(text) for text in own["adduct"].unique()})
    votes = own.groupby([own["row"], keys])["id"].transform("size")
    ranked = own.iloc[np.lexsort((-votes, own["shift"] != 0))].drop_duplicates("row")
    return ranked.set_index("row")["adduct"].reindex(range(size))


def _consensus(
    best: pd.DataFrame,
    transfers: pd.DataFrame,
    contradicted: pd.Series,
    carry: Sequence[str],
    size: int,
) -> pd.DataFrame:
    """Each row's best record, with the lowest confidence and worst mass check of its transfers."""
    table = best[[*FIELDS, *carry, *ORIGIN]].astype({"adduct": object}).reindex(range(size))
    weakest = transfers.groupby("row")["name_confidence"].min().reindex(table.index)
    table["name_confidence"] = np.fmin(table["name_confidence"], weakest)
    marked = [transfers["row"], contradicted, best.index[best["name_transferred"]]]
    transferred = table.index.isin(np.concatenate(marked)) & is_identified(table)
    table["identification_level"] = table["identification_level"].astype(object)
    table.loc[transferred, "identification_level"] = PUTATIVE

    checks = pd.concat([transfers.set_index("row")[list(CHECKS)], best[list(CHECKS)]])
    checks = checks.dropna(subset="mass_check")
    severity = np.lexsort((checks["mass_error_ppm"].abs(), checks["mass_check"] != OK))
    worst = checks.iloc[severity[::-1]]
    return table.assign(name_transferred=transferred).join(worst[~worst.index.duplicated()])
