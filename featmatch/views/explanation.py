"""Why one feature was matched as it was, or not at all: the text of `featmatch explain`."""

import html
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from featmatch.model.columns import unescape
from featmatch.model.errors import InputError
from featmatch.model.evidence import EVIDENCE, EVIDENCE_LABELS
from featmatch.model.records import Records
from featmatch.model.run import RunRecord
from featmatch.model.wording import confidence_text, counted, joined, odds_text, threshold_text
from featmatch.views.inputs import first_few
from featmatch.views.pair_facts import SERIOUS_RIVAL, Candidate, Viewpoint, needed_confidence

_MOST_DESCRIBED = 3
_WORTH_DESCRIBING = 0.05
_MOST_NAMED = 8
_MOST_OFFERED = 8
_LINE_WIDTH = 96
_FURTHER_STUDIES = ("pair_confidence", "studies_for", "studies_against")
_CLEARLY_AGAINST = -1.0
"""A log likelihood ratio of about 3 to 1 against."""
_FACTS = {
    "mz": "m/z {:.4f}",
    "neutral_mass": "neutral mass {:.4f}",
    "rt": "RT {:.2f} min",
    "ccs": "CCS {:.1f} Å²",
    "method": "{}",
    "name": "{}",
    "adduct": "{}",
}
_KEY = (
    "Odds say how much likelier an observation is for a match than for a chance candidate. The "
    "confidence also weighs the rivals, and the share of all candidates that are matches."
)
_BLIND_KEY = (
    "Without m/z the odds run high. Go by the confidence, which also allows for the isotopes, "
    "adducts and homologues that can stand in for an absent partner."
)


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """One feature's case. Print it to read it.

    Attributes
    ----------
    study, feature
        The study's name and the feature's id.
    conclusions
        For each other study, what became of the feature and why.
    candidates
        Its candidates, best first within each `study`: their `id`, `name`, `mz` and `rt`; the
        pair's `confidence`, `q_value`, `accepted`, `decision` and `evidence_<kind>`; the residuals,
        positive where the candidate lies higher or later than expected; and the best other
        feature that competes for the candidate (`rival_id`, `rival_confidence`, `rival_decision`,
        `rival_accepted`). With further studies, also `pair_confidence`, `studies_for` and
        `studies_against`, as in candidates.csv.
    text
        All of it in words.
    """

    study: str
    feature: str
    conclusions: dict[str, str]
    candidates: pd.DataFrame
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>"


def explain(records: Records, study: str, feature: str) -> Explanation:
    study = _find_study(records.run, study)
    feature = _find_feature(records, study, feature)
    position = records.all_studies[study].var_names.get_loc(feature)
    lines = [f"{study}: {_feature_text(records.all_studies[study].var, feature)}"]
    partners: dict[str, str] = {}
    if study in records.guides:
        lines.append("Its study is a guide, which gives evidence and names but is not merged.")
    else:
        members = records.consensus.members
        row = members.loc[(members["study"] == study) & (members["id"] == feature), "row"].item()
        partners = members[members["row"] == row].set_index("study")["id"].drop(study).to_dict()
        lines += _wrapped(_merged_row(records, study, feature, row, partners))
    others, pairs = [name for name in records.all_studies if name != study], records.all_pairs
    compared = [other for other in others if (study, other) in pairs or (other, study) in pairs]
    conclusions = {other: _not_compared(records, partners.get(other)) for other in others}
    tables, is_blind = [], True
    for other in others if len(others) - len(compared) <= _MOST_NAMED else compared:
        details: list[str] = []
        if other in compared:
            viewpoint = Viewpoint(records, study, other)
            candidates = viewpoint.candidates(np.array([position]))[position]
            conclusions[other] = conclude(viewpoint, position, candidates, partners.get(other))
            if (verdict := viewpoint.pair.findings.verdict).code != "matched":
                conclusions[other] += f" Of the studies as a whole: {verdict.text}"
            details += _described(viewpoint, position, candidates)
            tables.append(_table(viewpoint, candidates))
            is_blind &= viewpoint.pair.findings.route == "blind"
        where = f"the guide {other}" if other in records.guides else other
        lines += ["", *_wrapped(f"In {where}: {conclusions[other]}"), *details]
    if (n_left := len(others) - len(compared)) > _MOST_NAMED:
        lines += ["", f"{study} was not compared directly with the other {n_left:,} studies."]
    found = [table for table in tables if len(table)]
    if found:
        lines += ["", *_wrapped(_BLIND_KEY if is_blind else _KEY)]
    as_objects = [table.astype(object) for table in found or tables[:1]]
    table = pd.concat(as_objects, ignore_index=True).infer_objects()
    return Explanation(study, feature, conclusions, table, "\n".join(lines))


def _merged_row(
    records: Records, study: str, feature: str, row: int, partners: dict[str, str]
) -> str:
    features, merged = records.studies[study].var, records.consensus.features.iloc[row]
    company = joined(f"{id_} of {other}" for other, id_ in partners.items())
    if len(partners) > _MOST_NAMED:
        company = f"features of {len(partners):,} other studies"
    text = f"Merged row {merged.name}, {f'with {company}' if company else 'alone'}."
    if pd.notna(merged["name"]) and merged["name"] != features.at[feature, "name"]:
        text += f" The row is named {merged['name']}, from {merged['name_source']}"
        original = merged.get("name_in_source")
        is_reworded = pd.notna(original) and original != merged["name"]
        text += f", which has it as {original}." if is_reworded else "."
    if merged["name_conflict"]:
        text += " The studies' names for it conflict."
    if pd.notna(inferred := merged.get("name_inferred")):
        text += f" Its ion family suggests that it is the {inferred}."
    elif pd.notna(family := merged.get("family_id")) and family != merged.name:
        role = merged["family_role"]
        text += f" It is {f'the {role}' if pd.notna(role) else 'an'} ion of the family {family}."
    if pd.notna(twins := merged.get("same_compound_with")):
        text += f" Another method or polarity has the same compound, as {twins}."
    if study in records.run.kept_out and not partners:
        text += f" Features of {study} were kept out of the groups: see the run's warnings."
    return text


def _not_compared(records: Records, partner: str | None) -> str:
    if records.run.settings.reference:
        text, link = "Not compared, because of --reference.", "The reference puts"
    else:
        text, link = "Not compared directly.", "Matches with other studies put"
    return text if partner is None else f"{text} {link} it in one row with {partner}."


def _described(
    viewpoint: Viewpoint, feature: int, candidates: Sequence[Candidate]
) -> Iterator[str]:
    described = [
        candidate
        for rank, candidate in enumerate(candidates)
        if rank < _MOST_DESCRIBED or candidate.confidence >= _WORTH_DESCRIBING or candidate.decision
    ]
    for candidate in described:
        yield ""
        yield from (f"  {line}" for line in _candidate_lines(viewpoint, feature, candidate))
    uses = viewpoint.pair.findings.evidence
    unused = [EVIDENCE_LABELS[kind] for kind, use in uses.items() if not use.used]
    notes = [f"Not used for these studies: {joined(unused)}."] if unused and candidates else []
    if n_left := len(candidates) - len(described):
        notes.append(f"Not shown: {counted(n_left, 'weaker candidate')}.")
    if notes:
        yield from ("", *(f"  {note}" for note in notes))


def _table(viewpoint: Viewpoint, candidates: Sequence[Candidate]) -> pd.DataFrame:
    """The columns of `Explanation.candidates`."""
    table = pd.DataFrame(candidates, columns=Candidate._fields)
    table = table.drop(columns=["studies_for", "studies_against"])
    rows = table.pop("row").to_numpy(dtype=int)
    pairs = viewpoint.pair.candidates.iloc[rows].reset_index(drop=True)
    side, sign = ("b", 1) if viewpoint.is_first else ("a", -1)
    described = {
        "study": viewpoint.other,
        "id": table.pop("id"),
        "name": viewpoint.theirs["name"].to_numpy()[viewpoint.their_positions[rows]],
        "mz": pairs[f"mz_{side}"],
        "rt": pairs[f"rt_{side}"],
        **{key: table.pop(key) for key in ("confidence", "q_value", "accepted", "decision")},
        **{key: sign * pairs[key] for key in ("mz_residual_ppm", "rt_residual")},
        **{f"evidence_{kind}": ratios[rows] for kind, ratios in viewpoint.evidence.items()},
        "spectral_similarity": pairs["spectral_similarity"],
        **{key: pairs[key] for key in _FURTHER_STUDIES if key in pairs},
    }
    return pd.DataFrame(described).join(table)


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


# The conclusion on a feature, which the report gives too.


def conclude(
    viewpoint: Viewpoint, feature: int, candidates: Sequence[Candidate], merged_with: str | None
) -> str:
    """`merged_with` is the other study's feature in this feature's merged row."""
    accepted = next((candidate for candidate in candidates if candidate.accepted), None)
    if accepted is None:
        text = f"Not matched. {_why_unmatched(viewpoint, feature, candidates)}"
    elif accepted.decision == "forced":
        text = f"Matched to {accepted.id}, because --decisions forces the pair."
    else:
        text = f"Matched to {accepted.id}, with confidence {confidence_text(accepted.confidence)}."
    if accepted is not None and accepted.id != merged_with and not viewpoint.has_guide:
        text += " The other studies overrule this match, so the two are not merged."
    if merged_with is not None and (accepted is None or accepted.id != merged_with):
        text += f" Matches with other studies put it in one row with {merged_with}."
    return text


def _why_unmatched(viewpoint: Viewpoint, feature: int, candidates: Sequence[Candidate]) -> str:
    if not candidates:
        return _why_no_candidate(viewpoint, feature)
    rejected = [candidate.id for candidate in candidates if candidate.decision == "rejected"]
    if not rejected:
        return _why_too_weak(viewpoint, candidates, "candidate")
    others = [candidate for candidate in candidates if candidate.decision != "rejected"]
    rest = _why_too_weak(viewpoint, others, "other candidate") if others else None
    return f"--decisions rejects {joined(rejected)}. {rest or 'It has no other candidate.'}"


def _why_no_candidate(viewpoint: Viewpoint, feature: int) -> str:
    other, fit = viewpoint.other, viewpoint.fit_of(feature)
    if fit is None:
        return f"No method of {other} was paired with its own."
    if fit.mz_window is None:
        return (
            f"No feature of {other} was ever paired with it. Without m/z, that is also the fate "
            "of a feature that is too constant or too sparse to correlate."
        )
    mass, nearest = viewpoint.own_masses[feature], viewpoint.nearest[feature]
    if np.isnan(mass):
        return "It has no m/z."
    if nearest < 0:
        return f"{other} has no m/z to compare it with."
    distance = abs(viewpoint.their_masses[nearest] - mass)
    own, theirs = viewpoint.polarities
    is_opposite = {own[feature], theirs[nearest]} == {"positive", "negative"}
    is_the_cause = is_opposite and not viewpoint.pair.findings.mz_shift
    return (
        f"{other} has no candidate within the m/z window, {fit.mz_window}. The nearest mass is "
        f"that of {viewpoint.theirs.index[nearest]}, {distance:.4f} Da "
        f"({1e6 * distance / mass:,.0f} ppm) away"
        + (", which has the other polarity." if is_the_cause else ".")
    )


def _why_too_weak(viewpoint: Viewpoint, candidates: Sequence[Candidate], which: str) -> str:
    best, study, settings = candidates[0], viewpoint.study, viewpoint.settings
    opening = f"Its best {which}, {best.id},"
    if best.rival_decision == "forced":
        return f"{opening} is forced to {best.rival_id} of {study} by --decisions."
    if best.rival_accepted:
        return (
            f"{opening} is matched to {best.rival_id} of {study} instead, with confidence "
            f"{confidence_text(best.rival_confidence)}."
        )
    confidence = confidence_text(best.confidence)
    if best.confidence >= settings.min_confidence and best.q_value > settings.fdr:
        return (
            f"{opening} has confidence {confidence}, but a q-value of {best.q_value:.3g}, above "
            f"--fdr {settings.fdr:g}."
        )
    needed = threshold_text(needed_confidence(viewpoint.pair, settings))
    close = [other for other in candidates if other.confidence >= SERIOUS_RIVAL]
    if len(close) > 1:
        options = joined(f"{other.id} ({confidence_text(other.confidence)})" for other in close)
        return f"The evidence cannot decide between {options}; a match needs {needed}."
    text = f"{opening} has confidence {confidence}, and a match needs {needed}."
    if best.rival_confidence >= SERIOUS_RIVAL:
        text += (
            f" {best.rival_id} of {study} competes for it, with confidence "
            f"{confidence_text(best.rival_confidence)}."
        )
    against = [
        EVIDENCE_LABELS[kind]
        for kind, ratios in viewpoint.evidence.items()
        if ratios[best.row] <= _CLEARLY_AGAINST
    ]
    if best.studies_against:
        against.append(
            f"the matches in {first_few(best.studies_against.split(' | '), _MOST_NAMED)}"
        )
    if best.ion_conflict:
        against.append(f"the ions ({best.ion_conflict.rstrip('.')})")
    return f"{text} Against it: {joined(against)}." if against else text


# One candidate and its evidence.


def _feature_text(features: pd.DataFrame, id_: str) -> str:
    """A feature's id, with what is known of it."""
    facts = features.loc[id_].dropna()
    known = ", ".join(form.format(facts[key]) for key, form in _FACTS.items() if key in facts)
    return f"{id_} ({known})" if known else id_


def _candidate_lines(viewpoint: Viewpoint, feature: int, candidate: Candidate) -> Iterator[str]:
    status = f"confidence {confidence_text(candidate.confidence)}"
    if candidate.decision:
        status = f"{candidate.decision} by --decisions"
    elif candidate.accepted:
        status += ", accepted"
    elif candidate.rival_accepted:
        status += f", matched to {candidate.rival_id} instead"
    yield f"{_feature_text(viewpoint.theirs, candidate.id)}: {status}"
    measured = _measured(viewpoint, feature, candidate)
    for kind in EVIDENCE:
        ratio = viewpoint.evidence[kind.name][candidate.row]
        if np.isfinite(ratio) and not (kind.name == "anchors" and ratio == 0):
            odds = odds_text(ratio)
        elif kind.name in measured:
            odds = "not used"
        else:
            continue
        detail = measured.get(kind.name, kind.compares)
        yield f"  {kind.label:<16}{odds:<15}  {detail}".rstrip()
    if candidate.ion_conflict:
        yield f"  The ions contradict each other: {candidate.ion_conflict}"
    if opinions := _opinions(candidate):
        alone = confidence_text(viewpoint.pair.candidates["pair_confidence"].iloc[candidate.row])
        text = f"These two studies alone give {alone}. {opinions}"
        yield from (f"  {line}" for line in textwrap.wrap(text, _LINE_WIDTH - 4))


def _opinions(candidate: Candidate) -> str:
    """The further studies whose own matches speak for and against the pair."""
    sides = {"For it": candidate.studies_for, "Against it": candidate.studies_against}
    return " ".join(
        f"{side}: {first_few(names.split(' | '), _MOST_NAMED)}."
        for side, names in sides.items()
        if names
    )


def _measured(viewpoint: Viewpoint, feature: int, candidate: Candidate) -> dict[str, str]:
    """What was observed for the kinds of evidence that come down to one number."""
    pair, fit = viewpoint.pair.candidates.iloc[candidate.row], viewpoint.fit_of(feature)
    sign, found = 1 if viewpoint.is_first else -1, {}
    if pd.notna(ppm := pair["mz_residual_ppm"]):
        found["mz"] = f"{abs(ppm):.1f} ppm {'lower' if sign * ppm < 0 else 'higher'} than expected"
        if fit and (line := fit.mz_calibration):
            found["mz"] += f" (SD of matches {np.interp(pair['mz_a'], line.mz_a, line.scale):.1f})"
    if pd.notna(late := pair["rt_residual"]):
        found["rt"] = (
            f"{abs(late):.3f} min {'earlier' if sign * late < 0 else 'later'} than expected"
        )
        if fit and (drift := fit.rt_drift):
            scatter = np.interp(pair["rt_a"], drift.rt_a, drift.scale)
            found["rt"] += f" (SD of matches {scatter:.3f})"
    elif pd.notna(pair["rt_a"] + pair["rt_b"]):
        found["rt"] = "its two times, beside those of the matches; no common RT scale"
    if pd.notna(similarity := pair["spectral_similarity"]):
        found["spectra"] = f"similarity {similarity:.2f}, where 1 is identical"
    own, theirs = viewpoint.own.iloc[feature], viewpoint.theirs.loc[candidate.id]
    if pd.notna(own.get("ccs")) and pd.notna(theirs.get("ccs")):
        difference = theirs["ccs"] / own["ccs"] - 1
        found["ccs"] = f"{abs(difference):.1%} {'smaller' if difference < 0 else 'larger'}"
    return found


# The study and the feature that a user names.


def _find_study(run: RunRecord, given: str) -> str:
    """The study of that name or, failing that, the only one of that file, folder or spelling."""
    names = [study.name for study in run.studies]
    if given in names:
        return given
    similar = [
        study.name
        for study in run.studies
        if study.name.casefold() == given.casefold()
        or (study.path and Path(given).name in Path(study.path).parts[-2:])
    ]
    if len(similar) != 1:
        raise InputError(f"There is no study {given!r}; there are {', '.join(names)}.")
    return similar[0]


def _find_feature(records: Records, study: str, given: str) -> str:
    """The id of the feature with that id, or else that consensus id or compound name."""
    features = records.all_studies[study].var
    wanted = unescape(given.strip())
    for exact in (given, wanted):
        if exact in features.index:
            return exact
    members = records.consensus.members[records.consensus.members["study"] == study]
    names = features["name"].dropna()
    ids = [
        *members.loc[members["consensus_id"] == wanted, "id"],
        *(id_ for id_, name in names.items() if name.casefold() == wanted.casefold()),
    ]
    if len(ids) == 1:
        return ids[0]
    if ids:
        offered = ", ".join(map(repr, ids[:_MOST_OFFERED]))
        raise InputError(
            f"{study} has {len(ids)} features named {given!r}. Give one id, such as {offered}."
        )
    if owners := records.consensus.members.loc[
        records.consensus.members["id"] == wanted, "study"
    ].tolist():
        hint = f"{owners[0]} has one."
    elif close := get_close_matches(wanted, {*features.index, *names}):
        hint = f"Did you mean {' or '.join(map(repr, close))}?"
    else:
        hint = f"Its ids look like {features.index[0]!r}."
    raise InputError(f"{study} has no feature {given!r}. {hint}")
