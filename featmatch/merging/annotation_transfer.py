"""Choose one record for each consensus feature, hand it on, and keep the disagreements."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.chemistry.adducts import adduct_key, formula_mass
from featmatch.chemistry.names import name_key, name_stem, without_chains, without_numbering
from featmatch.chemistry.spectra import Spectra, show_same_chains, spectra_of, stack_spectra
from featmatch.merging.annotations import (
    CHECKS,
    FIELDS,
    MISMATCH,
    OK,
    ORIGIN,
    PUTATIVE,
    Identities,
    annotation_table,
    check_masses,
    described,
    is_identified,
    level_numbers,
    measurement_slack,
)
from featmatch.model.columns import joined_by_row, plain
from featmatch.model.errors import InputError
from featmatch.model.records import has_only_borrowed_name
from featmatch.model.study import is_summary

# A record that states no level ranks after the confident ones and before the tentative ones.
_UNSTATED_LEVEL = 2.5
_PLACE = ["consensus_id", "study", "id"]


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
    carry: Sequence[str],
    shifts: Mapping[str, float],
    min_confidence: float,
    chosen: Collection[tuple[str, str]] = (),
    guides: Mapping[str, AnnData] | None = None,
    guide_matches: pd.DataFrame | None = None,
) -> Annotations:
    """Annotate the consensus.

    Parameters
    ----------
    members, matches
        Every feature of `studies`, and the accepted pairs among them.
    min_confidence
        No feature receives a record with less confidence than this.
    chosen
        The study and id of each feature whose record the user picked for its consensus feature.
    guides, guide_matches
        Studies that give records and receive none, and their accepted pairs with `studies`:
        `study`, `id`, `guide`, `guide_id` and `confidence`.
    """
    sources = {**studies, **(guides or {})}
    listed, links = _members_and_links(members, matches, guide_matches)
    features = _features(sources, listed, carry, shifts)
    features["chosen"] = pd.MultiIndex.from_frame(listed[["study", "id"]]).isin(list(chosen))
    records = _ranked_records(features, carry, min_confidence)
    best = records.drop_duplicates("row").set_index("row")
    claims = _compare_claims(records, best, flagged=features["row"][features["name_conflict"]])
    features, conflicts = features[~features["is_guide"]], claims[claims["conflicted"]]

    # A feature with no identification of its own takes the row's record, or one that agrees.
    has_source = features["row"].isin(best.index) & ~features.index.isin(best["feature"])
    others = features[has_source]
    agreeing = records.drop(claims.index[claims["contradicts"]])
    offers = _offers(others[~is_identified(others)], agreeing, links)
    offers = offers[offers["confidence"] >= min_confidence].drop_duplicates("taker")
    transfers = _transfers(offers.sort_values("taker"), records, features, sources, carry)

    # The row's name stands for every member's samples, so each must bear out its chains.
    measured = others[~is_identified(others) | others["has_samples"]]
    has_chains = _chains_hold(best.loc[measured["row"]], measured, sources)
    best = _without_chains(best, best.index.isin(measured["row"][~has_chains]))
    contradicting = claims["row"][claims["contradicts"] & ~claims["is_guide"]]
    borrowed = pd.concat([others["row"][~is_identified(others)], contradicting])

    size = members["row"].max() + 1
    consensus = _consensus(best, transfers, borrowed, carry, size)
    consensus["adduct"] = consensus["adduct"].where(pd.notna, _own_adducts(features, size))
    consensus["name_conflict"] = consensus.index.isin(conflicts["row"][~conflicts["settled"]])
    consensus["name_alternatives"] = _alternatives(claims, features, size)
    conflicts = conflicts.rename(columns={"support": "confidence"})[
        [*_PLACE, *FIELDS, "name_alternatives", "mz", "rt", "confidence", "settled", "chosen"]
    ]
    return Annotations(
        plain(consensus),
        plain(transfers[[*_PLACE, *FIELDS, *carry, *ORIGIN, *CHECKS]].reset_index(drop=True)),
        plain(conflicts.reset_index(drop=True)),
    )


def _members_and_links(
    members: pd.DataFrame, matches: pd.DataFrame, guide_matches: pd.DataFrame | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The members and then the guides' features, and the accepted pairs within their rows.

    A guide's feature is listed in the row of each feature that it matches, with its best match as
    its `support`. A pair is listed in both directions, by position: `giver`, `taker`, `confidence`.
    """
    listed = members[[*_PLACE, "row", "support"]].assign(is_guide=False).reset_index(drop=True)
    find = pd.MultiIndex.from_frame(listed[["study", "id"]]).get_indexer
    one, other = (
        find(pd.MultiIndex.from_frame(matches[[f"study_{side}", f"id_{side}"]])) for side in "ab"
    )
    confidence = matches["confidence"].to_numpy(dtype=float)
    links = [(one, other, confidence), (other, one, confidence)]
    if guide_matches is not None and len(guide_matches):
        takers = find(pd.MultiIndex.from_frame(guide_matches[["study", "id"]]))
        confidence = guide_matches["confidence"].to_numpy(dtype=float)
        offered = listed.iloc[takers].assign(
            study=guide_matches["guide"].to_numpy(),
            id=guide_matches["guide_id"].to_numpy(),
            support=confidence,
            is_guide=True,
        )
        by_feature = offered.groupby([*_PLACE, "row"], as_index=False)
        links.append((len(listed) + by_feature.ngroup().to_numpy(), takers, confidence))
        listed = pd.concat([listed, by_feature.max()], ignore_index=True)
    giver, taker, confidence = map(np.concatenate, zip(*links, strict=True))
    rows = listed["row"].to_numpy()
    table = pd.DataFrame({"giver": giver, "taker": taker, "confidence": confidence})
    return listed, table[rows[giver] == rows[taker]]


def _features(
    sources: Mapping[str, AnnData],
    listed: pd.DataFrame,
    carry: Sequence[str],
    shifts: Mapping[str, float],
) -> pd.DataFrame:
    """The listed features with their own annotations, masses and times."""
    parts = []
    for name, own in listed.groupby("study"):
        study = sources[str(name)]
        table = annotation_table(study.var, carry)
        numbers = study.var.reindex(columns=["mz", "rt", "neutral_mass"]).astype(float)
        table = table.assign(
            **numbers,
            name=without_numbering(table["name"]),
            name_in_source=table["name_in_source"].where(pd.notna, table["name"].to_numpy()),
            is_second_hand=has_only_borrowed_name(study),
            has_samples=study.n_obs > 0 or is_summary(study),
            shift=shifts.get(str(name), 0.0),
            position=range(study.n_vars),
        )
        parts.append(table.iloc[study.var_names.get_indexer(own["id"])].set_axis(own.index))
    features = listed.join(pd.concat(parts)).assign(feature=listed.index)
    return features.assign(slack=measurement_slack(features))


def _ranked_records(
    features: pd.DataFrame, carry: Sequence[str], min_confidence: float
) -> pd.DataFrame:
    """The features that have something to give, with their origin; best first in each row.

    `own_confidence` is the confidence that a record belongs to the feature that bears it.
    """
    content = ["name", "formula", "inchikey", "database_id", *carry]
    records = features[features[content].notna().any(axis=1)].copy()
    has_origin = records["name_source"].notna()
    records["name_source"] = records["name_source"].where(has_origin, records["study"])
    records["name_source_id"] = records["name_source_id"].where(has_origin, records["id"])
    records["name_confidence"] = records["name_confidence"].fillna(1.0)
    # A merged study still holds the source of its own names, however many batches were added.
    records["own_confidence"] = records["name_confidence"].where(records["is_second_hand"], 1.0)
    level = records["source_identification_level"].where(
        records["name_transferred"], records["identification_level"]
    )
    records["source_identification_level"] = level
    is_too_weak = records["own_confidence"] * records["support"] < min_confidence
    records = records[~(records["is_guide"] & is_too_weak)]
    has_rival = records["row"].duplicated(keep=False)
    name = records["name"].where(has_rival).map(name_stem).astype(object)
    # Records are sorted by these columns in turn, and the lower value is the better.
    merit = pd.DataFrame(
        {
            "row": records["row"],
            "unidentified": ~is_identified(records),
            "not_chosen": ~records["chosen"],
            "unnamed": records["name"].isna(),
            "from_guide": records["is_guide"],
            "second_hand": records["is_second_hand"],
            "wrong_mass": check_masses(records, records)["mass_check"] == MISMATCH,
            "level": level_numbers(records["source_identification_level"]).fillna(_UNSTATED_LEVEL),
            "votes": -records.groupby([records["row"], name])["id"].transform("size"),
            "gaps": records[[*FIELDS, *carry]].isna().sum(axis=1),
            "support": -records["support"].round(3),
            "feature": records["feature"],
        }
    )
    return records.loc[merit.sort_values(list(merit)).index]


def _offers(takers: pd.DataFrame, records: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """The records that could reach each taker, best first: `giver`, `taker` and `confidence`.

    A record comes through a match, at that match's confidence. The best of a row also reaches the
    members that were not matched with it, at the product of the two features' supports.
    """
    direct = links[links["giver"].isin(records.index) & links["taker"].isin(takers.index)]
    best = records.drop_duplicates("row").set_index("row").loc[takers["row"]]
    through_others = pd.DataFrame(
        {
            "giver": best["feature"].to_numpy(),
            "taker": takers.index,
            "confidence": best["support"].to_numpy() * takers["support"].to_numpy(),
        }
    )
    offers = pd.concat([direct, through_others]).drop_duplicates(["giver", "taker"])
    rank = records.index.get_indexer(offers["giver"])
    offers["confidence"] *= records["own_confidence"].to_numpy()[rank]
    return offers.iloc[np.argsort(rank, kind="stable")]


def _transfers(
    offers: pd.DataFrame,
    records: pd.DataFrame,
    features: pd.DataFrame,
    sources: Mapping[str, AnnData],
    carry: Sequence[str],
) -> pd.DataFrame:
    """Each taker with its giver's record, as far as that holds for the taker."""
    takers = features.loc[offers["taker"]]
    given = records.loc[offers["giver"]].set_axis(takers.index)
    given = _without_chains(given, ~_chains_hold(given, takers, sources))
    # Across a shift the two features are different ions, so the adduct does not carry over.
    given["adduct"] = given["adduct"].where(given["shift"] == takers["shift"], np.nan)
    ions = given.assign(adduct=given["adduct"].combine_first(takers["adduct"]))
    table = given[[*FIELDS, *carry, *ORIGIN]].assign(
        name_confidence=offers["confidence"].to_numpy(), identification_level=PUTATIVE
    )
    return takers[[*_PLACE, "row"]].join([table, check_masses(ions, takers)])


def _chains_hold(
    records: pd.DataFrame, features: pd.DataFrame, sources: Mapping[str, AnnData]
) -> np.ndarray:
    """Whether each record's acyl chains, if it names any, hold for the feature at its position.

    Isomers of a lipid share their mass and elute together, so a match supports only the sum
    composition. The chains need the feature's own name, both spectra, or the user's decision.
    """
    holds = ~_names_chains(records) | records["chosen"].to_numpy()
    is_same = holds.copy()
    is_same[~holds] = ~Identities.of(records[~holds]).disagree(Identities.of(features[~holds]))
    holds |= _names_chains(features) & is_same
    is_open = ~holds & is_same
    a, b = (_spectra(table[is_open], sources) for table in (records, features))
    if a is not None and b is not None:
        holds[is_open] = show_same_chains(a, b)
    return holds


def _names_chains(records: pd.DataFrame) -> np.ndarray:
    names = records["name"].dropna().unique()
    return records["name"].isin([x for x in names if without_chains(x) != x]).to_numpy()


def _spectra(features: pd.DataFrame, sources: Mapping[str, AnnData]) -> Spectra | None:
    """The spectra of these features, in their order. None if their studies have none."""
    groups = features.groupby("study").indices
    positions = features["position"].to_numpy()
    whole = {name: spectra_of(sources[str(name)]) for name in groups}
    parts = [own and own.take(positions[groups[name]]) for name, own in whole.items()]
    stacked = stack_spectra(parts, [len(rows) for rows in groups.values()])
    return stacked and stacked.take(np.argsort(np.concatenate(list(groups.values()))))


def _without_chains(records: pd.DataFrame, where: np.ndarray) -> pd.DataFrame:
    """The records, cut to the sum composition where asked. Keys and ids name one isomer too."""
    records = records.astype(dict.fromkeys(["name", "inchikey", "database_id"], object))
    records.loc[where, "name"] = records["name"][where].map(without_chains).to_numpy(dtype=object)
    records.loc[where, ["inchikey", "database_id"]] = np.nan
    return records


def _consensus(
    best: pd.DataFrame,
    transfers: pd.DataFrame,
    borrowed: pd.Series,
    carry: Sequence[str],
    size: int,
) -> pd.DataFrame:
    """Each row's best record, with the lowest confidence and worst mass check of its transfers.

    `borrowed` has the rows with a member that does not bear the record's name by itself.
    """
    table = best[[*FIELDS, *carry, *ORIGIN]].astype({"adduct": object}).reindex(range(size))
    weakest = transfers.groupby("row")["name_confidence"].min().reindex(table.index)
    table["name_confidence"] = np.fmin(table["name_confidence"], weakest)
    marked = [borrowed, best.index[best["name_transferred"]]]
    transferred = table.index.isin(np.concatenate(marked)) & is_identified(table)
    table["identification_level"] = table["identification_level"].astype(object)
    table.loc[transferred, "identification_level"] = PUTATIVE

    checks = pd.concat([transfers.set_index("row")[list(CHECKS)], best[list(CHECKS)]])
    checks = checks.dropna(subset="mass_check")
    severity = np.lexsort((checks["mass_error_ppm"].abs(), checks["mass_check"] != OK))
    worst = checks.iloc[severity[::-1]]
    return table.assign(name_transferred=transferred).join(worst[~worst.index.duplicated()])


def _own_adducts(features: pd.DataFrame, size: int) -> pd.Series:
    """For each row, the adduct that most members state. It belongs to the ion, named or not."""
    own = features.dropna(subset="adduct")
    keys = own["adduct"].map({text: adduct_key(text) for text in own["adduct"].unique()})
    votes = own.groupby([own["row"], keys])["id"].transform("size")
    ranked = own.iloc[np.lexsort((-votes, own["shift"] != 0))].drop_duplicates("row")
    return ranked.set_index("row")["adduct"].reindex(range(size))


def _compare_claims(records: pd.DataFrame, best: pd.DataFrame, flagged: pd.Series) -> pd.DataFrame:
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


def _alternatives(claims: pd.DataFrame, features: pd.DataFrame, size: int) -> pd.Series:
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
