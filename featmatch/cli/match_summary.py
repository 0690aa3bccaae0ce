"""What `featmatch match` says when it has finished."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import comb
from pathlib import Path

from featmatch.cli.terminal import say
from featmatch.model.pair import PairSummary
from featmatch.model.run import RunRecord, StudyRecord
from featmatch.model.settings import RunSettings
from featmatch.model.wording import counted, joined
from featmatch.views.inputs import reading_sentences, size_text

_MOST_STUDIES_IN_FULL = 4
_MOST_STUDIES_LISTED = 20
_MOST_PAIRS_SHOWN = 6
_MOST_WARNINGS_SHOWN = 12
_MOST_CHANGES_SHOWN = 10
_PAIRED_BY = {"name": "by name", "polarity": "by polarity", "matches": "by what matches"}
_TO_REVIEW = {
    "n_name_conflicts": "features whose names conflict (annotation_conflicts.csv)",
    "n_mass_mismatches": "transferred formulas that miss the m/z (column mass_check)",
    "n_overruled_matches": "matches overruled by other studies (no consensus_id in matches.csv)",
    "n_split_peaks": "features in a peak that one study splits (column split_peak)",
    "n_high_in_blanks": "features as high in the blanks (column high_in_blanks)",
    "n_repeated_specimens": "samples that repeat a specimen (merged_samples.csv)",
}


def print_summary(run: RunRecord, folder: Path, *, quiet: bool) -> None:
    if not quiet:
        say("\n".join([*_studies(run.studies), "", *_matching(run), "", *_outcome(run, folder)]))
    for warning in run.warnings[:_MOST_WARNINGS_SHOWN]:
        say(f"Warning: {warning}", err=True)
    if (more := len(run.warnings) - _MOST_WARNINGS_SHOWN) > 0:
        say(f"Warning: {more} more are in {folder / 'run.json'}.", err=True)


def _studies(studies: Sequence[StudyRecord]) -> Iterator[str]:
    """Each study's size and how it was read. Among many, what they share is said once."""
    if len(studies) <= _MOST_STUDIES_IN_FULL:
        for study in studies:
            yield size_text(study)
            yield from (
                f"  {text}" for text in (*reading_sentences(study), *study.preprocessing.notes)
            )
        return
    if len(studies) <= _MOST_STUDIES_LISTED:
        yield from map(size_text, studies)
    else:
        sizes = [study.n_features for study in studies]
        yield (
            f"{len(studies)} studies of {min(sizes):,} to {max(sizes):,} features, with "
            f"{sum(study.n_samples for study in studies):,} injections"
        )
    names_by_remark: dict[str, list[str]] = {}
    for study in studies:
        for text in reading_sentences(study):
            names_by_remark.setdefault(text, []).append(study.name)
    for text, names in names_by_remark.items():
        yield f"  {'All' if len(names) == len(studies) else ', '.join(names)}: {text}"


def _matching(run: RunRecord) -> Iterator[str]:
    yield run.verdict.text
    pairs = run.own_pairs or tuple(p for p in run.pairs if p.study_a not in run.guides)
    if len(run.pairs) == 1:
        yield from (f"  {text}" for text in _one_pair(run.pairs[0], run.settings))
    elif len(pairs) <= _MOST_PAIRS_SHOWN:
        for pair in pairs:
            yield f"  {pair.study_a} and {pair.study_b}: {pair.n_matches:,} matches"
            yield from (f"    {text}" for text in _paired_methods(pair))
    else:
        counts = [pair.n_matches for pair in pairs]
        yield f"  Each pair has {min(counts):,} to {max(counts):,} matches."
        ways = Counter(fit.paired_by for pair in pairs for fit in pair.methods)
        if told := [f"{_PAIRED_BY[way]} ({n:,})" for way, n in ways.items() if way]:
            yield f"  Methods were paired {', '.join(told)}."
    unmatched = comb(len(run.studies) - len(run.guides), 2) - len(run.own_pairs)
    if run.settings.reference is None and unmatched:
        yield f"  The other {unmatched:,} pairs are linked through these."
    if run.guides:
        yield f"  Guides, for evidence and names only: {joined(run.guides)}."
    if run.decisions:
        yield from _changes(run)


def _changes(run: RunRecord) -> Iterator[str]:
    decided, changed = counted(len(run.decisions), "decision"), len(run.changes)
    yield f"Your {decided} made or undid {counted(changed, 'match', 'matches')}."
    for change in run.changes[:_MOST_CHANGES_SHOWN]:
        yield (
            f"  {change.study_a} {change.id_a} and {change.study_b} {change.id_b}: "
            f"{'now' if change.accepted else 'no longer'} a match "
            f"(confidence {change.before:.3f} to {change.after:.3f})"
        )
    if changed > _MOST_CHANGES_SHOWN:
        yield "  The others are under `changes` in run.json."


def _one_pair(pair: PairSummary, settings: RunSettings) -> Iterator[str]:
    if pair.route == "blind":
        yield "Matched without m/z, from the correlations."
    yield from _paired_methods(pair)
    if pair.mz_window and not pair.methods:
        yield f"m/z window: {pair.mz_window}."
    used = [kind for kind, use in pair.evidence.items() if use.used]
    if not used:  # The verdict has given the cause.
        return
    yield f"Evidence used: {', '.join(used)}."
    if "rt" in used and not any(fit.rt_drift for fit in pair.fits):
        yield pair.evidence["rt"].reason
    for kind in settings.matching.evidence or ("rt", "level", "correlation"):
        if kind in pair.evidence and kind not in used:
            yield f"Not used, {kind}: {pair.evidence[kind].reason}"
    if names := pair.name_agreement:
        yield (
            f"Of {names.shared:,} names in both studies, matched with the names hidden, "
            f"{names.agree:,} agree and {names.disagree:,} disagree."
        )


def _paired_methods(pair: PairSummary) -> Iterator[str]:
    for fit in pair.methods:
        methods = " and ".join(name or "the one table" for name in (fit.method_a, fit.method_b))
        how = f", paired {_PAIRED_BY[fit.paired_by]}" if fit.paired_by else ""
        window = f"; m/z window {fit.mz_window}" if fit.mz_window else ""
        yield f"{methods}{how}: {fit.n_matches:,} matches{window}."


def _outcome(run: RunRecord, folder: Path) -> Iterator[str]:
    if (outcome := run.outcome) is None:
        return
    fits = [fit for pair in run.own_pairs for fit in pair.fits if fit.n_matches]
    scaled = ["m/z"] * any(f.mz_calibration for f in fits) + ["RT"] * any(f.rt_drift for f in fits)
    scale = f", with {joined(scaled)} on the scale of {run.scale_study}" if scaled else ""
    rows = "specimens" if any(len(study.methods) > 1 for study in run.studies) else "injections"
    yield (
        f"Merged {outcome.n_merged_features:,} features x {outcome.n_merged_samples:,} "
        f"{rows}{scale}."
    )
    yield f"  Features in more than one study: {outcome.n_shared_features:,}"
    yield f"  Names transferred, as putative: {outcome.n_names_transferred:,}"
    yield from (f"  {sentence}" for sentence in outcome.corrections)
    for key, text in _TO_REVIEW.items():
        if count := getattr(outcome, key):
            yield f"  To review, {text}: {count:,}"
    start = "report.html" if "report.html" in run.files else "matches.csv and merged.csv"
    yield f"Results are in {folder}; start with {start}."
