"""What a reader should know first: the totals, the reasons for doubt, and what to review."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from featmatch.model.pair import NameAgreement, PairSummary
from featmatch.model.records import Records
from featmatch.model.run import Outcome
from featmatch.model.wording import counted, joined, threshold_text
from featmatch.views.pair_facts import needed_confidence

# How well each study matched the others.

_POOR = 0.6
"""A study matches poorly if its best share is below this much of the median study's."""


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
    ]


# What a reader should know first: the totals, the reasons for doubt, and what to review.

_FEWEST_TO_DOUBT = 3
_SHARE_TO_DOUBT = 0.1
_MOST_NAMED = 5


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
    summaries, settings = (
        [p.findings for p in records.pairs.values()],
        records.run.settings.matching,
    )
    names = [summary.name_agreement for summary in summaries if summary.name_agreement]
    needed = [needed_confidence(pair, settings) for pair in records.pairs.values()]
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


def doubts(records: Records, overviews: Sequence[StudyOverview] = ()) -> list[str]:
    """The studies that match poorly, the run's warnings, and each check that the matches fail."""
    found = list(records.run.warnings)
    if poor := [study.name for study in overviews if study.is_poor]:
        which = joined(poor) if len(poor) <= _MOST_NAMED else f"{len(poor)} studies"
        found.insert(
            0,
            f"{which} {'matches' if len(poor) == 1 else 'match'} poorly, compared with the other "
            "studies. Check the ion mode, the chromatography and how the file was read.",
        )
    for (a, b), pair in records.pairs.items():
        prefix = f"{a} and {b}: " if len(records.pairs) > 1 else ""
        found += [prefix + text for text in _failed_checks(pair.findings)]
    return found


def flagged_in_files(outcome: Outcome) -> list[tuple[str, int, str]]:
    """What the page has no list for, how often it was flagged, and where to look."""
    flags = [
        (
            "Transferred formulas that miss the m/z",
            outcome.n_mass_mismatches,
            "mass_check in merged.csv",
        ),
        ("Samples that repeat a specimen", outcome.n_repeated_specimens, "merged_samples.csv"),
    ]
    return [(what, count, place) for what, count, place in flags if count]


def _failed_checks(summary: PairSummary) -> Iterator[str]:
    n_matches, names = summary.n_matches, summary.name_agreement
    if not n_matches:
        return
    if names and _is_many(names.disagree, names.agree + names.disagree):
        yield (
            f"With the names hidden, {names.disagree:,} of the {names.shared:,} names in "
            "both studies were matched to another feature. Either names or matches are wrong."
        )
    passing = round(summary.decoys_above_threshold or 0)
    if _is_many(passing, n_matches):
        yield (
            f"{passing:,} decoy pairs reach the threshold, against "
            f"{counted(n_matches, 'match', 'matches')}. More matches than expected may be false."
        )


def _is_many(count: int, total: int) -> bool:
    return count >= _FEWEST_TO_DOUBT and count > _SHARE_TO_DOUBT * total
