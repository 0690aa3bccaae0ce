"""Ion families of the consensus features: found in each study, and joined by a vote."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from featmatch.chemistry.ion_links import MAX_SAMPLES, STATED
from featmatch.chemistry.ions import MONOISOTOPIC, Families, assemble, find_links
from featmatch.chemistry.names import names_agree
from featmatch.merging.members import rows_by_study
from featmatch.merging.originals import OriginalStudy
from featmatch.model.columns import as_number, as_text
from featmatch.model.study import reading_facts
from featmatch.preprocessing.dilution import log_dilution

FAMILY_COLUMNS = ("family_id", "family_role", "family_main", "name_inferred")

_MIN_VOTE = 1 / 3
"""One of two studies may miss a link, but among many batches a single one does not decide."""
_FEWEST_FOR_DILUTION = 50
"""Among fewer features, a sample's median may be that of one family."""
_DESCRIPTORS = ("method", "polarity", "name", "adduct", "ion_group", "ion_family", "isotope")


def with_families(
    features: pd.DataFrame, originals: Sequence[OriginalStudy], members: pd.DataFrame
) -> pd.DataFrame:
    """The consensus features with `FAMILY_COLUMNS`."""
    rows = rows_by_study(members)
    links, seen, can_tell = [], [], []
    for number, original in enumerate(sorted(originals, key=lambda original: original.name)):
        row = rows[original.input_name][original.columns]
        var, profiles = _own_view(original)
        own = find_links(var, profiles)
        links.append(own.assign(anchor=row[own["anchor"]], member=row[own["member"]], study=number))
        can_tell.append(len(profiles) > 0 and var["rt"].notna().any())
        strength = var["level"].rank(pct=True)
        isotope = as_number(var["isotope"])
        seen.append(pd.DataFrame({"strength": strength, "isotope": isotope}).set_axis(row))

    is_in = np.zeros((len(features), len(seen)), dtype=bool)
    for number, table in enumerate(seen):
        is_in[table.index, number] = True
    known = pd.concat(seen).groupby(level=0).median().reindex(range(len(features)))
    # The main ion is the one that most studies have, and of those the strongest.
    level = is_in.sum(axis=1) + known["strength"].fillna(0).to_numpy()
    families = assemble(
        _voted(pd.concat(links), is_in, np.flatnonzero(can_tell)),
        features.assign(level=level, isotope=known["isotope"].to_numpy()),
    )
    ids = features.index.to_numpy(dtype=object)
    columns = ids[families.family], families.role, families.main, _inferred(families, features)
    added = pd.DataFrame(dict(zip(FAMILY_COLUMNS, columns, strict=True)), index=features.index)
    return pd.concat([features, added], axis=1)


def _own_view(original: OriginalStudy) -> tuple[pd.DataFrame, np.ndarray]:
    """One study's features on its own scales, and the profiles of some of its samples."""
    study = original.study
    given = study.var.iloc[original.columns].reset_index(drop=True)
    logs = original.profiles(MAX_SAMPLES)
    level = pd.DataFrame(logs, copy=False).mean()
    centred = logs - level.to_numpy()
    if len(level) >= _FEWEST_FOR_DILUTION:
        centred -= log_dilution(logs, level.to_numpy())[:, None]
    if (column := reading_facts(study).level_column) in given:
        level = as_number(given[column])
    elif original.scale == "standardised":
        level = np.nan
    var = original.features[["mz", "rt"]].join(given.reindex(columns=list(_DESCRIPTORS)))
    return var.assign(level=level), np.where(np.isnan(centred), 0, centred)


def _voted(links: pd.DataFrame, is_in: np.ndarray, measured: np.ndarray) -> pd.DataFrame:
    """Average each link's probability over the studies that could have found it.

    Those have both features, and some link of the kind: stated, or inferred. The studies that are
    `measured`, with samples and times, always have a say on inferred links.
    """
    parts = [links[:0]]
    for is_stated, kind in links.groupby(links["relation"] == STATED):
        votes = kind.groupby(["anchor", "member", "relation"], as_index=False)["probability"].sum()
        studies = np.union1d(kind["study"], measured[:0] if is_stated else measured)
        has = np.packbits(is_in[:, studies], axis=1)
        voters = np.bitwise_count(has[votes["anchor"]] & has[votes["member"]]).sum(axis=1)
        votes["probability"] /= voters
        parts.append(votes[votes["probability"] >= _MIN_VOTE])
    return pd.concat(parts, ignore_index=True)


def _inferred(families: Families, features: pd.DataFrame) -> np.ndarray:
    """For each unnamed ion, whose it is, if the names in its family leave no doubt."""
    names = as_text(features["name"]).to_numpy()
    is_named = pd.notna(names)
    is_open = ~is_named & features["inchikey"].isna().to_numpy()
    in_question = is_named & np.isin(families.family, families.family[is_open])
    by_family: dict[int, list[str]] = {}
    for row in np.flatnonzero(in_question):
        by_family.setdefault(families.family[row], []).append(names[row])
    disputed = set(families.family[features["name_conflict"].to_numpy(dtype=bool)])
    inferred = np.full(len(names), np.nan, dtype=object)
    for row in np.flatnonzero(
        is_open & np.isin(families.family, list(by_family.keys() - disputed))
    ):
        first, *others = by_family[families.family[row]]
        if all(names_agree(first, other) for other in others):
            role = families.role[row]
            inferred[row] = f"{'ion' if role in (None, MONOISOTOPIC) else role} of {first}"
    return inferred
