"""What a reader should know first: the totals, the reasons for doubt, and each study's part."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from featmatch.model.pair import NameAgreement, PairSummary
from featmatch.model.records import Records
from featmatch.model.run import Outcome
from featmatch.model.wording import counted, joined, threshold_text
from featmatch.views.pair_facts import (
    SERIOUS_RIVAL,
    main_pairs,
    needed_confidence,
    pairs_with_guides,
)
from featmatch.views.report.review import KNOWN_PAIRS_WARNING, ReviewData

_FEWEST_TO_DOUBT = 3
_SHARE_TO_DOUBT = 0.1
_MOST_NAMED = 5
_POOR = 0.6
"""A study matches poorly if its best share is below this much of the median study's."""


@dataclass(frozen=True)
class Target:
    """Where a link leads: a section of the page, or a list and filter of scripts/report.js."""

    section: str = "review"
    list: str = ""
    filter: str = ""


# Stored results hold their warnings only as sentences, so each is known by some of its words.
_TARGETS = {
    "ion_conflict": Target(list="accepted", filter="ion conflict"),
    "lack of an m/z": Target(list="unmatched", filter="no m/z"),
    "no counterpart": Target(list="unmatched", filter="method not paired"),
    KNOWN_PAIRS_WARNING: Target(list="unconfirmed"),
    "is kept out": Target("studies"),
    "The LC method ": Target("plots"),
    "The guide ": Target("inputs"),
    "look unrelated": Target("inputs"),
    "identical files": Target("inputs"),
    "different scales": Target("inputs"),
}


@dataclass(frozen=True)
class Doubt:
    text: str
    target: Target | None = None


@dataclass(frozen=True)
class Headline:
    """Totals over the pairs of studies."""

    n_matches: int
    n_forced: int
    estimated_overlap: float
    expected_false_matches: float
    names: NameAgreement
    threshold: str
    """The confidence that a match needed, or its range over the pairs of studies."""
    is_limited_by_fdr: bool


def headline(records: Records) -> Headline:
    pairs, settings = main_pairs(records).values(), records.run.settings.matching
    summaries = [pair.findings for pair in pairs]
    names = [summary.name_agreement for summary in summaries if summary.name_agreement]
    needed = [needed_confidence(pair, settings) for pair in pairs]
    return Headline(
        n_matches=sum(summary.n_matches for summary in summaries),
        n_forced=sum(row.decision == "forced" for row in records.run.decisions),
        estimated_overlap=sum(summary.estimated_overlap for summary in summaries),
        expected_false_matches=sum(summary.expected_false_matches for summary in summaries),
        names=NameAgreement(
            shared=sum(each.shared for each in names),
            agree=sum(each.agree for each in names),
            disagree=sum(each.disagree for each in names),
            unmatched=sum(each.unmatched for each in names),
        ),
        threshold=" to ".join(dict.fromkeys(map(threshold_text, (min(needed), max(needed))))),
        is_limited_by_fdr=max(needed) > settings.min_confidence,
    )


def doubts(records: Records, overviews: Sequence["StudyOverview"] = ()) -> list[Doubt]:
    """The studies that match poorly, the run's warnings, and the checks that the matches fail."""
    found, kept_out = [], records.run.kept_out
    if poor := [study.name for study in overviews if study.is_poor and study.name not in kept_out]:
        which = joined(poor) if len(poor) <= _MOST_NAMED else f"{len(poor)} studies"
        text = (
            f"{which} {'matches' if len(poor) == 1 else 'match'} poorly, compared with the other "
            "studies. Check the ion mode, the chromatography and how the file was read."
        )
        found.append(Doubt(text, Target("studies")))
    for text in records.run.warnings:
        target = next((target for words, target in _TARGETS.items() if words in text), None)
        found.append(Doubt(text, target))
    return [*found, *_failed_checks(records)]


def _failed_checks(records: Records) -> Iterator[Doubt]:
    """One doubt for each check, with the counts of all pairs of studies that fail it."""
    pairs = [pair.findings for pair in main_pairs(records).values()]

    def where(failing: Sequence[PairSummary]) -> str:
        if len(failing) > 1:
            return f"In {len(failing):,} pairs of studies: "
        return f"{failing[0].study_a} and {failing[0].study_b}: " if len(pairs) > 1 else ""

    misnamed = [
        (pair, names)
        for pair in pairs
        if pair.n_matches
        and (names := pair.name_agreement)
        and _is_many(names.disagree, names.agree + names.disagree)
    ]
    if misnamed:
        n_disagree = sum(names.disagree for _, names in misnamed)
        n_shared = sum(names.shared for _, names in misnamed)
        text = (
            f"With the names hidden, {n_disagree:,} of the {n_shared:,} names in both studies were "
            "matched to another feature. Either names or matches are wrong."
        )
        yield Doubt(where([pair for pair, _ in misnamed]) + text, Target(list="split"))

    def n_decoys(pair: PairSummary) -> int:
        return round(pair.decoys_above_threshold or 0)

    if noisy := [p for p in pairs if p.n_matches and _is_many(n_decoys(p), p.n_matches)]:
        matches = counted(sum(pair.n_matches for pair in noisy), "match", "matches")
        text = (
            f"{sum(map(n_decoys, noisy)):,} decoy pairs reach the threshold, against {matches}. "
            "More matches than expected may be false."
        )
        yield Doubt(where(noisy) + text, Target("plots"))


def _is_many(count: int, total: int) -> bool:
    return count >= _FEWEST_TO_DOUBT and count > _SHARE_TO_DOUBT * total


def to_review(
    records: Records, outcome: Outcome, review: ReviewData
) -> list[tuple[str, int, Target]]:
    """Each kind of flagged row that the run has, their number, and where they are listed."""
    run, groups = records.run, records.consensus.features
    tables = [pair.candidates for pair in records.pairs.values()]
    n_ion_conflicts = sum(table.loc[table["accepted"], "ion_conflict"].count() for table in tables)
    n_same = groups["same_compound_with"].count() if "same_compound_with" in groups else 0
    n_mismatches = groups["mass_check"].isin(["mismatch"]).sum()
    flags = [
        ("Ambiguous pairs", review.n_ambiguous, "ambiguous", ""),
        (
            "Matches that other studies overrule",
            outcome.n_overruled_matches,
            "ambiguous",
            "overruled",
        ),
        ("Matches whose ions conflict", n_ion_conflicts, "accepted", "ion conflict"),
        ("Features whose names conflict", outcome.n_name_conflicts, "conflicts", ""),
        ("Shared names that disagree with the matching", review.n_split_names, "split", ""),
        ("Transferred formulas that miss the m/z", n_mismatches, "consensus", "mass mismatch"),
        (
            "Features in a peak that one study splits",
            outcome.n_split_peaks,
            "consensus",
            "split peak",
        ),
        ("Features as high in the blanks", outcome.n_high_in_blanks, "consensus", "high in blanks"),
        ("Features that another method has too", n_same, "consensus", "same compound"),
        ("Decisions that this run applied", len(run.decisions), "decided", ""),
        ("Matches gained or lost through them", len(run.changes), "changed", ""),
    ]
    return [
        (text, int(count), Target(list=name, filter=flag))
        for text, count, name, flag in flags
        if count
    ]


# How well each study matched the others, and what each guide gave.


@dataclass(frozen=True)
class StudyOverview:
    name: str
    n_features: int
    shared: float
    """The part of its features that share a merged row with another study."""
    matched: dict[str, float]
    """`matched_share` with each study that it was compared with."""
    n_matches: int
    expected_false_matches: float
    is_poor: bool

    @property
    def best(self) -> float:
        return max(self.matched.values(), default=0)

    @property
    def worst(self) -> float:
        return min(self.matched.values(), default=0)


def matched_share(summary: PairSummary) -> float:
    """The matches, as a part of the smaller study."""
    return summary.n_matches / max(1, min(summary.n_features_a, summary.n_features_b))


def study_overviews(records: Records) -> list[StudyOverview]:
    """A study is judged by its best partner, so that a poor study does not drag others down."""
    summaries: dict[str, dict[str, PairSummary]] = defaultdict(dict)
    for (a, b), pair in records.pairs.items():
        summaries[a][b] = summaries[b][a] = pair.findings
    matched = {
        name: {other: matched_share(summary) for other, summary in summaries[name].items()}
        for name in records.studies
    }
    best = {name: max(shares.values(), default=0) for name, shares in matched.items()}
    typical = median(best.values())
    members = records.consensus.members
    rows = members["row"].to_numpy()
    shared = members.assign(shared=np.bincount(rows)[rows] > 1).groupby("study")["shared"].mean()
    return [
        StudyOverview(
            study.name,
            study.n_features,
            shared[study.name],
            matched[study.name],
            sum(summary.n_matches for summary in summaries[study.name].values()),
            sum(summary.expected_false_matches for summary in summaries[study.name].values()),
            is_poor=best[study.name] < _POOR * typical
            or best[study.name] == 0 < max(best.values()),
        )
        for study in records.run.studies
        if not study.is_guide
    ]


@dataclass(frozen=True)
class GuideOverview:
    name: str
    n_features: int
    n_matches: int
    """With the studies, not with other guides."""
    n_names: int
    """The merged rows that took their name from it."""
    n_for: int
    n_against: int
    """The studies' plausible pairs that it spoke for, and against."""


def guide_overviews(records: Records) -> list[GuideOverview]:
    opinions = {"studies_for": Counter[str](), "studies_against": Counter[str]()}
    for pair in records.pairs.values() if records.guides else ():
        table = pair.candidates.reindex(columns=["confidence", "pair_confidence", *opinions])
        table = table[table[["confidence", "pair_confidence"]].max(axis=1) >= SERIOUS_RIVAL]
        for column, counts in opinions.items():
            counts.update(name for names in table[column].dropna() for name in names.split(" | "))
    groups, pairs = records.consensus.features, pairs_with_guides(records)
    sources = Counter(groups.loc[groups["name"].notna(), "name_source"])
    return [
        GuideOverview(
            name,
            records.run.study(name).n_features,
            sum(pair.findings.n_matches for names, pair in pairs.items() if name in names),
            sources[name],
            opinions["studies_for"][name],
            opinions["studies_against"][name],
        )
        for name in records.guides
    ]
