"""A methods paragraph for a paper. It states the steps that this run took, and no others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from featmatch.model.evidence import EVIDENCE
from featmatch.model.pair import PairSummary
from featmatch.model.records import Records
from featmatch.model.run import Outcome, PreprocessingFacts, RunRecord, StudyRecord
from featmatch.model.study import is_summary
from featmatch.model.wording import counted, joined
from featmatch.views.pair_facts import fit_numbers, main_pairs, method_label
from featmatch.views.report.findings import Headline

Summaries = Sequence[PairSummary]

_MOST_NAMED = 8
_MOST_METHODS_APART = 4
_FEWEST_FOR_SCATTER = 10
_INJECTIONS = {"qc": "QC injection", "blank": "blank", "standard": "standard"}
_PAIRED_BY = {"name": "name", "polarity": "polarity", "matches": "the features that they share"}


def methods_paragraph(records: Records, totals: Headline, outcome: Outcome) -> str:
    run, pairs = records.run, [pair.findings for pair in main_pairs(records).values()]
    return " ".join(
        [
            *_studies(run, pairs),
            *_without_samples(records),
            *_preprocessing(run),
            *_candidates(run, pairs),
            *_confidence(run, pairs),
            *_without_drift(pairs),
            *_further_studies(records),
            *_acceptance(run, pairs, totals),
            *_scatter(records),
            *(_merging(records, outcome) if totals.n_matches else ()),
        ]
    )


def _studies(run: RunRecord, pairs: Summaries) -> Iterator[str]:
    studies = [study for study in run.studies if not study.is_guide]
    guides = [study for study in run.studies if study.is_guide]
    software, n_studies = f"featmatch {run.featmatch_version}", len(studies)
    if n_studies == 1:
        yield (
            f"Features of {_named(studies)} were matched to those of {_named(guides)} with "
            f"{software}."
        )
    else:
        yield f"Features of {_named(studies)} were matched with {software}."
    n_possible = n_studies * (n_studies - 1) // 2
    if n_studies > 2 and (run.settings.reference or len(pairs) == n_possible):
        yield f"Each study was matched with {run.settings.reference or 'every other'}."
    elif n_studies > 2:
        yield (
            f"Of the {n_possible:,} pairs of studies, {len(pairs):,} were matched, and the others "
            "were linked through those."
        )
    if guides and n_studies > 1:
        yield f"Further evidence and names came from {_named(guides)}, without being merged."
    if fits := [fit for pair in pairs for fit in pair.methods]:
        labels = list(dict.fromkeys(map(method_label, fits)))
        named = f" ({', '.join(labels)})" if len(labels) <= _MOST_NAMED else ""
        ways = dict.fromkeys(_PAIRED_BY[fit.paired_by] for fit in fits if fit.paired_by)
        by = f" by {' or '.join(ways)}" if ways else ""
        yield f"LC methods were paired{by}{named}{', and matched separately' * (len(labels) > 1)}."


def _named(studies: Sequence[StudyRecord]) -> str:
    if len(studies) <= _MOST_NAMED:
        return joined(map(_described, studies))
    sizes = [study.n_features for study in studies]
    span = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
    return f"{len(studies)} studies ({span} features each)"


def _described(study: StudyRecord) -> str:
    sizes = [counted(study.n_features, "feature")]
    if len(study.methods) > 1:
        sizes[0] += f" from {len(study.methods)} LC methods"
    fewest = min((method.n_samples for method in study.methods), default=study.n_samples)
    if study.n_samples:
        sizes.append(counted(study.n_samples, "specimen" if study.methods else "injection"))
    if 0 < fewest < study.n_samples:
        sizes.append(f"at least {fewest:,} on each method")
    return f"{study.name} ({', '.join(sizes)})"


def _without_samples(records: Records) -> Iterator[str]:
    studies = records.all_studies
    if names := [name for name in studies if is_summary(studies[name])]:
        which = joined(names) if len(names) <= _MOST_NAMED else f"{len(names)} studies"
        yield f"Of {which}, only summary statistics of each feature were used."


def _preprocessing(run: RunRecord) -> Iterator[str]:
    if not any(map(run.settings.matching.allows, ("level", "correlation", "samples"))):
        return
    measured = [study for study in run.studies if study.n_samples]

    def step(text: str, applies: Callable[[PreprocessingFacts], bool]) -> list[str]:
        names = [study.name for study in measured if applies(study.preprocessing)]
        if 0 < len(names) < len(measured):
            text += (
                f" (in {joined(names) if len(names) <= _MOST_NAMED else f'{len(names)} studies'})"
            )
        return [text] if names else []

    covariates = dict.fromkeys(name for s in measured for name in s.preprocessing.adjusted_for)
    steps = [
        *step("log-transformed", lambda facts: "raw" in facts.scale),
        *step("normalised to each sample's overall level", lambda facts: facts.dilution_removed),
        *step(f"adjusted for {joined(covariates)}", lambda facts: bool(facts.adjusted_for)),
        "standardised within each study",
    ]
    if measured:
        yield f"For the purpose of matching, intensities were {joined(steps)}."
    if left_out := _left_out(measured):
        yield f"The matching left out {left_out}."


def _left_out(studies: Sequence[StudyRecord]) -> str:
    """The injections by their kinds, as far as the kinds account for them."""
    kinds: Counter[str] = Counter()
    for study in studies:
        typed = {_INJECTIONS[k]: n for k, n in study.sample_types.items() if k in _INJECTIONS}
        n_left_out = study.preprocessing.injections_left_out
        if sum(typed.values()) <= n_left_out:
            kinds.update(typed)
            n_left_out -= sum(typed.values())
        kinds["other injection"] += n_left_out
    if list(kinds := +kinds) == ["other injection"]:
        return counted(kinds.total(), "injection")
    return joined(counted(n, kind) for kind, n in sorted(kinds.items(), key=lambda item: -item[1]))


def _candidates(run: RunRecord, pairs: Summaries) -> Iterator[str]:
    if windows := [*dict.fromkeys(f.mz_window for pair in pairs for f in pair.fits if f.mz_window)]:
        mass = "m/z" if any(pair.mass_column == "mz" for pair in pairs) else "neutral mass"
        origin = (
            "set by the user" if run.settings.matching.mz_tolerance else "estimated from the data"
        )
        width = f"{windows[0]}, a window {origin}"
        if len(windows) > 1:
            each = "methods" if any(pair.methods for pair in pairs) else "studies"
            width = f"a window estimated for each pair of {each}"
        yield f"Candidate pairs had to agree in {mass} within {width}."
    if shifts := [f"{da:+g} Da in {name}" for name, da in run.settings.mz_shift.items() if da]:
        yield f"A mass shift of {joined(shifts)} was allowed for."


def _confidence(run: RunRecord, pairs: Summaries) -> Iterator[str]:
    matched = [pair for pair in pairs if pair.n_matches] or pairs
    used = Counter(kind for pair in matched for kind, use in pair.evidence.items() if use.used)
    if kinds := [k.in_methods + _in_some(used[k.name], matched) for k in EVIDENCE if used[k.name]]:
        yield (
            "Each candidate's confidence, its estimated probability of being the same ion, came "
            f"from a partial one-to-one coupling of the features that weighed {joined(kinds)}."
        )
    # Results of format 1 have no count of decoys: their matcher did not weigh chance this way.
    if kinds and any(
        pair.route == "mz" and pair.decoys_above_threshold is not None for pair in pairs
    ):
        yield (
            "Confidences were multiplied by the probability that the studies overlap beyond "
            "chance, judged against decoy mass shifts and against the isomers within each study."
        )
    if n_blind := sum(pair.route == "blind" for pair in pairs):
        yield (
            f"No m/z values were used{_in_some(n_blind, pairs)}; the confidence is then a mean "
            "over repeated matchings, lowered by how often related features pass for partners in "
            "decoys."
        )
    has_names = any(pair.name_agreement for pair in pairs)
    sources = {
        "features with the same name": has_names and not run.settings.matching.ignore_names,
        "those of a supplied list": any(file.role == "anchors" for file in run.side_files),
    }
    if used["anchors"] and any(sources.values()):
        yield f"The known pairs were {joined(text for text, holds in sources.items() if holds)}."
    if len(pairs) == 1 and used["samples"] and (specimens := pairs[0].shared_specimens):
        yield f"The studies shared {counted(len(specimens), 'specimen')}."


def _without_drift(pairs: Summaries) -> Iterator[str]:
    """Retention times also count where they fall together, or are only loosely related."""
    fits = [f for p in pairs if p.evidence["rt"].used for f in p.fits if f.n_matches]
    if n_loose := sum(not fit.rt_drift for fit in fits):
        what = "LC methods" if any(pair.methods for pair in pairs) else "studies"
        where = f" in {n_loose} of {len(fits)} pairs of {what}" * (n_loose < len(fits))
        yield (
            f"Retention times followed no close, rising curve{where}, and were not put on one "
            "scale; their falling or loose relation was learnt from the likely pairs."
        )


def _further_studies(records: Records) -> Iterator[str]:
    if any("studies_for" in pair.candidates for pair in main_pairs(records).values()):
        yield (
            "The confidence of each pair was then revised by how its two features matched in the "
            "other studies."
        )
    # A study of several LC methods may have only one of them kept out.
    if kept_out := [
        f"at least one LC method of {name}" if len(records.run.study(name).methods) > 1 else name
        for name in records.run.kept_out
    ]:
        yield (
            f"The features of {joined(kept_out)} disagreed with those of the other studies, and "
            "were kept apart from them."
        )


def _acceptance(run: RunRecord, pairs: Summaries, totals: Headline) -> Iterator[str]:
    settings = run.settings.matching
    yield (
        f"Pairs were accepted at a confidence of at least {settings.min_confidence:g} and an "
        f"estimated false discovery rate of at most {100 * settings.fdr:g}%"
        + (f", which took a confidence of {totals.threshold}." if totals.is_limited_by_fdr else ".")
    )
    decisions = Counter(row.decision for row in run.decisions)
    if made := [
        f"{counted(decisions[k], 'pair')} {k}" for k in ("forced", "rejected") if decisions[k]
    ]:
        yield f"On review, the matching was overruled, with {joined(made)}."
    if not totals.n_matches:
        yield "No pair was accepted."
        return
    yield (
        f"This gave {counted(totals.n_matches, 'match', 'matches')}, with "
        f"{totals.expected_false_matches:,.1f} expected to be false."
    )
    if n_empty := sum(not pair.n_matches for pair in pairs):
        yield f"Of the {len(pairs)} pairs of studies, {n_empty} had none."
    fits = [fit for pair in pairs for fit in pair.methods]
    matched = {method_label(fit) for fit in fits if fit.n_matches}
    if empty := [name for name in dict.fromkeys(map(method_label, fits)) if name not in matched]:
        yield f"No match was found on {joined(empty)}."


def _scatter(records: Records) -> Iterator[str]:
    """How far the matches lie from each kind of curve, for the LC methods that have one.

    Forced pairs are left out, since they may lie anywhere.
    """
    curves = {
        "mz": ("mz_residual_ppm", "ppm", "an m/z calibration curve"),
        "rt": ("rt_residual", "min", "a rising retention-time curve"),
    }
    pairs = [pair for pair in main_pairs(records).values() if pair.findings.n_matches]
    fits = [fit for pair in pairs for fit in pair.findings.fits if fit.n_matches]
    are_apart = 1 < len(set(map(method_label, fits))) <= _MOST_METHODS_APART
    for kind, (column, unit, curve) in curves.items():
        distances: dict[str, list[float]] = defaultdict(list)
        n_fitted = 0
        for pair in pairs:
            table, numbers = pair.candidates, fit_numbers(pair)
            is_counted = table["accepted"] & table["decision"].isna() & table[column].notna()
            for number, fit in enumerate(pair.findings.fits):
                has_curve = fit.mz_calibration if kind == "mz" else fit.rt_drift
                if has_curve and fit.n_matches and pair.findings.evidence[kind].used:
                    own = table.loc[is_counted & (numbers == number), column].abs()
                    distances[method_label(fit) if are_apart else ""] += own.tolist()
                    n_fitted += 1
        medians = [
            f"{_rounded(np.median(own))} {unit}{f' for {label}' * bool(label)} "
            f"(95th percentile {_rounded(np.quantile(own, 0.95))})"
            for label, own in distances.items()
            if len(own) >= _FEWEST_FOR_SCATTER
        ]
        if medians:
            where = "Where one could be fitted, the" if n_fitted < len(fits) else "The"
            yield f"{where} median distance of the matches from {curve} was {joined(medians)}."


def _rounded(value: float) -> str:
    """To two significant digits, without an exponent."""
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def _merging(records: Records, outcome: Outcome) -> Iterator[str]:
    settings, features = records.run.settings.merging, records.consensus.features
    kept = "all" if settings.join == "outer" else "those in every study"
    if (settings.min_studies or 1) > 1:
        kept = f"those in at least {settings.min_studies} studies"
    if len(records.studies) > 1:
        yield (
            f"Of {counted(outcome.n_consensus_features, 'consensus feature')}, "
            f"{outcome.n_shared_features:,} occurred in more than one study; the merged table "
            f"kept {kept}."
        )
    if "family_id" in features and (n_families := features["family_id"].nunique()) < len(features):
        yield (
            "Grouping the isotopes, adducts and in-source fragments of one compound gave "
            f"{counted(n_families, 'ion family', 'ion families')}, lone ions included."
        )
    if n_names := outcome.n_names_transferred:
        yield f"Matches gave a putative name to {counted(n_names, 'feature')}."
    if n_chosen := len(records.run.chosen_names):
        yield f"For {counted(n_chosen, 'consensus feature')}, the name was chosen manually."
    if outcome.corrections_in_methods:
        yield "The intensities were then harmonised for pooling."
        yield from outcome.corrections_in_methods


def _in_some(count: int, pairs: Summaries) -> str:
    return "" if count == len(pairs) else f" (in {count} of {len(pairs)} pairs of studies)"
