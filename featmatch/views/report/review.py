"""The tables behind the report's lists and panels, which scripts/run.js reads.

Tables refer to each other's rows by their places.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from featmatch.chemistry.spectra import spectra_of
from featmatch.merging.originals import Numbering
from featmatch.model.arrays import Indices
from featmatch.model.evidence import EVIDENCE_LABELS
from featmatch.model.pair import MethodFit
from featmatch.model.records import Records
from featmatch.model.wording import short_labels
from featmatch.views.charts import evenly
from featmatch.views.explanation import conclude
from featmatch.views.pair_facts import Viewpoint, needed_confidence, rounded_down, unpaired_methods
from featmatch.views.rendering import pack
from featmatch.views.report.pairs import (
    DOUBTS,
    Excerpt,
    choose_excerpt,
    merged_rows,
    pair_values,
    pairs_to_show,
    shown_study_pairs,
)

KNOWN_PAIRS_WARNING = "known pairs."
"""Words of the matcher's warning that the data bear out too few of them."""

MOST_BYTES = 8_000_000
_BYTES_PER_ROW = 22
"""Packed, with ids and names of ordinary length."""
_CURVE_POINTS = 80
_DIGITS = {"mz": 4, "neutral_mass": 4, "rt": 3, "ccs": 1}
_FEATURE_TEXTS = ["name", "adduct", "formula", "inchikey", "identification_level", "method"]
_GROUP_COLUMNS = [
    *("mz", "rt", "confidence", "n_studies", "method", "adduct", "formula", "mass_check"),
    *("name", "name_source", "name_source_id", "name_in_source", "name_alternatives"),
    *("name_inferred", "name_conflict", "family_id", "family_role", "former_ids"),
    *("same_compound_with", "split_peak_with", "high_in_blanks_of"),
]
_PAIR_COLUMNS = ["a", "b", "fit", "doubt", "is_split_name", "confidence_before"]


@dataclass(frozen=True)
class ReviewData:
    packed: str
    n_ambiguous: int
    n_split_names: int
    """Shared names that disagree with the matching, as far as the result knows their pairs."""
    n_groups: int
    n_groups_with_members: int
    n_groups_with_pairs: int


def review_data(records: Records) -> ReviewData:
    """Packing takes the time, so an excerpt is packed only once its rows suggest that it fits."""
    pairs, share = pairs_to_show(records), 1.0
    while True:
        excerpt = choose_excerpt(records, pairs, share)
        size = _BYTES_PER_ROW * excerpt.n_rows
        if size <= MOST_BYTES:
            packed = pack(_content(records, excerpt))
            size = len(packed)
            if size <= MOST_BYTES or not excerpt.n_rows:
                break
        share *= 0.95 * MOST_BYTES / size
    return ReviewData(
        packed,
        n_ambiguous=int((pairs["doubt"] >= 0).sum()),
        n_split_names=int(pairs["is_split_name"].sum()),
        n_groups=len(excerpt.groups),
        n_groups_with_members=int((excerpt.depth >= 1).sum()),
        n_groups_with_pairs=int((excerpt.depth == 2).sum()),
    )


def _content(records: Records, excerpt: Excerpt) -> dict[str, Any]:
    def placed(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        return table.assign(**{c: np.searchsorted(excerpt.features, table[c]) for c in columns})

    rows = merged_rows(records)[excerpt.features]
    group = pd.array(np.searchsorted(excerpt.groups, rows), dtype="Int64")
    group[rows < 0] = pd.NA
    pairs = placed(excerpt.pairs[_PAIR_COLUMNS].reset_index(drop=True), "a", "b")
    labels, settings = short_labels(records.all_studies), records.run.settings.matching
    return {
        "fingerprint": _fingerprint(records),
        "studies": [
            {"name": name, "label": label, "is_guide": name in records.guides}
            for name, label in labels.items()
        ],
        "evidence": EVIDENCE_LABELS,
        "doubts": DOUBTS,
        "decisions": records.run.decisions,
        "fits": [
            _curves(fit) | {"threshold": needed_confidence(pair, settings)}
            for pair in shown_study_pairs(records).values()
            for fit in pair.findings.fits
        ],
        "groups": _groups(records, excerpt),
        "features": _feature_facts(records, excerpt.features).assign(group=group),
        "pairs": pairs.join(pair_values(records, excerpt.pairs)),
        "reasons": placed(_unmatched_reasons(records, excerpt.explained), "feature"),
        "peaks": placed(_fragments(records, excerpt.with_spectrum), "feature"),
    }


def _groups(records: Records, excerpt: Excerpt) -> pd.DataFrame:
    table = records.consensus.features.filter(_GROUP_COLUMNS).iloc[excerpt.groups].round(_DIGITS)
    confidence = rounded_down(table["confidence"])
    return table.assign(id=table.index, confidence=confidence, depth=excerpt.depth)


def _curves(fit: MethodFit) -> dict[str, Any]:
    def thinned(*curves: tuple[float, ...]) -> list[list[float]]:
        return np.array(curves)[:, evenly(len(curves[0]), _CURVE_POINTS)].round(4).tolist()

    drift, line = fit.rt_drift, fit.mz_calibration
    return {
        "drift": drift and thinned(drift.rt_a, drift.rt_b, drift.scale),
        "calibration": line and thinned(line.mz_a, line.scale),
    }


def _fingerprint(records: Records) -> str:
    """The same for every run on these features. The browser keeps the decisions under it."""
    digest = hashlib.sha256()
    for name in sorted(records.studies):
        features = records.studies[name].var
        digest.update(msgspec.json.encode([name, features.index.tolist()]))
        digest.update(np.nan_to_num(features[["mz", "rt"]].to_numpy(dtype=float)).tobytes())
    return digest.hexdigest()[:20]


# Single features: their facts, their spectra and why they are unmatched.


def _feature_facts(records: Records, features: Indices) -> pd.DataFrame:
    """A row for each of the features, which are in rising order."""
    order, parts = list(records.all_studies), []
    supports = dict(list(records.consensus.members.groupby("study", observed=True)["support"]))
    for name, positions in _by_study(records, features):
        table = records.all_studies[name].var.iloc[positions]
        facts = table.reindex(columns=[*_DIGITS, *_FEATURE_TEXTS])
        facts = facts.astype(dict.fromkeys(_DIGITS, float) | dict.fromkeys(_FEATURE_TEXTS, object))
        originals = records.run.study(name).merged_from
        facts["merged_ids"] = pd.Series(_original_ids(table, originals), table.index, dtype=object)
        if name in supports:
            facts["support"] = rounded_down(supports[name].to_numpy()[positions])
        if unpaired := unpaired_methods(records, name):
            facts["is_unpaired"] = np.where(facts["method"].isin(unpaired), 1, np.nan)
        if partners := _unconfirmed_partners(records, name):
            facts["known_partner"] = table.index.map(partners)
        parts.append(facts.assign(study=order.index(name), id=table.index))
    return pd.concat(parts, ignore_index=True).round(_DIGITS)


def _unconfirmed_partners(records: Records, study: str) -> dict[str, str]:
    """Where the matcher warns of its known pairs: by id, the partner that a feature did not get.

    A pair is known if the user gave it, or if it is a candidate whose features have one name.
    """
    partners: dict[str, str] = {}
    for (a, b), pair in records.pairs.items():
        if a == study and any(KNOWN_PAIRS_WARNING in text for text in pair.findings.warnings):
            table = pair.candidates
            names = table[["name_a", "name_b"]].astype("string").apply(lambda c: c.str.casefold())
            is_known = names["name_a"].eq(names["name_b"]) | (table["evidence_anchors"] > 0)
            known = [*table.loc[is_known.fillna(False), ["id_a", "id_b"]].itertuples(index=False)]
            known += [(row[1], row[3]) for row in records.run.anchors if row[::2] == (a, b)]
            matched = dict(table.loc[table["accepted"], ["id_a", "id_b"]].to_numpy())
            kept = {own for own, other in known if matched.get(own) == other}
            partners |= {own: f"{other} of {b}" for own, other in known if own not in kept}
    return partners


def _unmatched_reasons(records: Records, features: Indices) -> pd.DataFrame:
    """What `explain` concludes, for each `feature` and each `study` where it has no plain match."""
    numbering, order = Numbering(records.all_studies), list(records.all_studies)
    groups, ids = merged_rows(records), numbering.ids()
    positions = dict(_by_study(records, features))
    found = []
    for (a, b), pair in records.pairs.items():
        accepted = pair.candidates.loc[pair.candidates["accepted"], ["id_a", "id_b"]]
        ends = numbering.of(a, accepted["id_a"]), numbering.of(b, accepted["id_b"])
        is_plain = groups[ends[0]] == groups[ends[1]]
        for study, other, matched in ((a, b, ends[0]), (b, a, ends[1])):
            start, theirs = numbering.span(study).start, numbering.span(other)
            unmatched = np.setdiff1d(positions[study], matched[is_plain] - start)
            if not len(unmatched):
                continue
            viewpoint = Viewpoint(records, study, other)
            candidates = viewpoint.candidates(unmatched)
            partners = dict(zip(groups[theirs].tolist(), ids[theirs], strict=True))
            for position in unmatched.tolist():
                partner = partners.get(groups[start + position])
                text = conclude(viewpoint, position, candidates[position], partner)
                found.append((start + position, order.index(other), text))
    return pd.DataFrame(found, columns=["feature", "study", "text"]).astype({"feature": int})


def _fragments(records: Records, features: Indices) -> pd.DataFrame:
    """The peaks that the similarity compares: `feature`, `mz`, and `height` in % of the highest."""
    numbering = Numbering(records.all_studies)
    parts = [pd.DataFrame({"feature": features[:0], "mz": 0.0, "height": 0.0})]
    for name, positions in _by_study(records, features):
        if len(positions) and (spectra := spectra_of(records.all_studies[name])):
            peaks = spectra.take(positions).fragments
            owners = numbering.span(name).start + positions[peaks.owners]
            parts.append(
                pd.DataFrame({"feature": owners, "mz": peaks.mz, "height": peaks.intensity})
            )
    table = pd.concat(parts, ignore_index=True)
    height = 100 * table["height"] / table.groupby("feature")["height"].transform("max")
    return table.assign(mz=table["mz"].round(3), height=np.ceil(height).astype(int))


def _by_study(records: Records, features: Indices) -> Iterator[tuple[str, Indices]]:
    """Each study's name, and the positions in it of those features that are its own."""
    numbering = Numbering(records.all_studies)
    for name in numbering.names:
        span = numbering.span(name)
        yield name, features[(features >= span.start) & (features < span.stop)] - span.start


def _original_ids(features: pd.DataFrame, originals: tuple[str, ...]) -> list[str] | None:
    """For an input that was itself merged, the ids that each feature has in its studies."""
    if not originals:
        return None
    ids = features[[f"id_{name}" for name in originals]].to_numpy(dtype=object, na_value=None)
    return [
        ", ".join(f"{id_} of {name}" for name, id_ in zip(originals, row, strict=True) if id_)
        for row in ids
    ]
