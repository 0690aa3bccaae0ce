"""A comparison in words: its findings, what qualifies them, and its methods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from featmatch import __version__
from featmatch.comparison.design import FEWEST_SUBJECTS, LEAST_DETECTED
from featmatch.comparison.records import SD, Methods, StudyDesign, StudyEffects
from featmatch.comparison.selection import CONTROLS
from featmatch.comparison.statistics import CONFIRMING_P_VALUE
from featmatch.merging.harmonising import corrections_in_methods
from featmatch.model.wording import counted, joined, threshold_text

CORRECTED_FIRST = ("drift", "dilution")
"""The corrections that come before the model. Batches are in it."""
_MOST_STUDIES_NAMED = 6


@dataclass(frozen=True)
class Counts:
    tested: int
    shared: int
    """Tested, and with an effect in two studies or more."""
    hits: int
    single_study_hits: int
    replicated: int
    hit_families: int | None
    """None where the table has no ion families."""
    replicated_families: int | None


def ion_families(effects: pd.DataFrame) -> pd.Series:
    """Each row's family. A feature without one is its own."""
    return effects.get("family_id", effects["id"]).fillna(effects["id"])


def count_findings(effects: pd.DataFrame, fdr: float) -> Counts:
    def families(rows: pd.DataFrame) -> int | None:
        return ion_families(rows).nunique() if "family_id" in rows else None

    tested = effects[effects["p_value"].notna()]
    hits, replicated = tested[tested["q_value"] <= fdr], tested[tested["replicates"]]
    return Counts(
        tested=len(tested),
        shared=int((tested["n_studies"] > 1).sum()),
        hits=len(hits),
        single_study_hits=int(hits["single_study"].sum()),
        replicated=len(replicated),
        hit_families=families(hits),
        replicated_families=families(replicated),
    )


def findings(counts: Counts, fdr: float) -> str:
    text = (
        f"{counts.hits:,} of {counted(counts.tested, 'feature')} tested "
        f"{'is a hit' if counts.hits == 1 else 'are hits'} at a false discovery rate of "
        f"{100 * fdr:g}%{_in_families(counts.hit_families)}."
    )
    if not counts.shared:
        return f"{text} None was tested in two studies, so none can replicate."
    if counts.single_study_hits:
        text += f" Hits that only one study could test: {counts.single_study_hits:,}."
    return (
        f"{text} Of {counted(counts.shared, 'feature')} tested in several studies, "
        f"{counts.replicated:,} replicate{'s' if counts.replicated == 1 else ''}"
        f"{_in_families(counts.replicated_families)}."
    )


def _in_families(count: int | None) -> str:
    return f", in {counted(count, 'ion family', 'ion families')}" if count else ""


def cautions_about(studies: Sequence[StudyEffects], effects: pd.DataFrame) -> Iterator[str]:
    """What a reader must know to understand the findings."""
    designs = [study.design for study in studies]
    levels = [_level(study) for study in studies if study.table["level_z"].notna().any()]
    if levels:
        has_groups = any(design.contrast for design in designs)
        shown = levels[:_MOST_STUDIES_NAMED] + ["and others"] * (len(levels) > _MOST_STUDIES_NAMED)
        yield (
            f"{'The groups differ' if has_groups else 'The outcome goes with a difference'} in "
            f"overall level ({'cases over controls' if has_groups else 'ratio per unit'}: "
            f"{'; '.join(shown)}), which may be dilution or a change in most features. Hits are "
            "what holds both with and without the correction for dilution; "
            f"{counted(effects['depends_on_dilution'].sum(), 'feature')} would be a hit only one "
            "way (depends_on_dilution)."
        )
    counting = [design for design in designs if not design.is_selected]
    if len({design.unit for design in counting}) > 1:
        yield (
            f"The effects are of different kinds ({_kinds(counting)}) and were not averaged: only "
            "their direction and significance were combined."
        )
    unnamed = [one.name for one in counting if one.unit in ("coefficient", "log ratio")]
    if len(unnamed) > 1:
        yield (
            f"The tables of {joined(unnamed)} do not name their models, which were taken to be "
            "alike. If they are not, head the estimates `log OR`, `HR per SD` or the like."
        )
    for design in designs:
        if design.is_selected:
            listed = effects[effects[f"effect_{design.name}"].notna()]
            n_tested = listed["p_value"].count()
            yield (
                f"{design.name} lists only significant features, so its p-values count for "
                f"nothing here. Of its {len(listed):,}, the other studies tested {n_tested:,}, and "
                f"{listed['replicates'].sum():,} replicate; chance alone would give about "
                f"{np.ceil(n_tested * CONFIRMING_P_VALUE / 2):,.0f}."
            )
    outcomes = {design.outcome.casefold(): design.outcome for design in designs if design.outcome}
    if len(outcomes) > 1:
        yield f"The studies' outcomes, {joined(map(repr, outcomes.values()))}, were taken as one."


def _level(study: StudyEffects) -> str:
    ratios, name = study.table["level_ratio"].dropna(), study.design.name
    if ratios.empty:  # Logs of an unknown base.
        return f"{'higher' if study.table['level_z'].mean() > 0 else 'lower'} in {name}"
    low, high = f"{ratios.min():.3g}", f"{ratios.max():.3g}"
    return f"{low} in {name}" if low == high else f"{low} to {high} in {name}, by LC method"


def _kinds(studies: Sequence[StudyDesign]) -> str:
    by_unit: dict[str, list[str]] = {}
    for study in studies:
        by_unit.setdefault(study.unit, []).append(study.name)
    return "; ".join(f"{unit} in {joined(names)}" for unit, names in by_unit.items())


def describe_samples(study: StudyDesign) -> str:
    """What one study's effects rest on, and how each covariate was taken."""
    if study.source == "samples":
        parts = [_sample_counts(study)]
    else:
        parts = [
            "a summary"
            if study.source == "summary"
            else f"{'a list of significant features' if study.is_selected else 'its own model'}, "
            f"as {study.unit}"
        ]
        if study.n_subjects:
            cases = f", {study.n_cases:,} of them cases" if study.n_cases else ""
            parts.append(counted(study.n_subjects, "subject") + cases)
        if study.contrast:
            parts.append(str(study.contrast))
        if study.is_reversed:
            parts.append("turned from the opposite comparison")
    if study.adjusted_for:
        parts.append(f"adjusted for {joined(study.adjusted_for)}")
    return ", ".join(parts)


def _sample_counts(study: StudyDesign) -> str:
    text = counted(study.n_samples, "sample")
    sizes = study.samples_by_method.items()
    if fewer := [f"{n:,} on {method}" for method, n in sizes if n < study.n_samples]:
        text += f" ({joined(fewer)})"
    if study.n_injections > study.n_samples:
        text += f" in {study.n_injections:,} injections"
    if study.has_repeats:
        text += f" of {counted(study.n_subjects, 'subject')}"
    elif study.grouped_by:
        text += f" grouped by {study.grouped_by}"
    if study.n_cases is not None:
        text += (
            f", {study.n_cases:,} from cases and {study.n_samples - study.n_cases:,} from controls"
        )
    return text


def methods_paragraph(methods: Methods) -> str:
    """What was done in this run, and nothing that was not."""
    return " ".join([*_matching(methods), *_testing(methods), *_combining(methods)])


def _matching(methods: Methods) -> Iterator[str]:
    lc_methods = dict.fromkeys(name for one in methods.studies for name in one.samples_by_method)
    if (matching := methods.matching) is None:
        yield f"Features were analysed with featmatch {__version__}."
    else:
        names, least = matching.studies, matching.min_confidence
        whose = joined(names) if len(names) <= _MOST_STUDIES_NAMED else f"{len(names)} studies"
        limit = (
            f", accepting matches of confidence {threshold_text(least)} or more" if least else ""
        )
        yield (
            f"The features of {whose} were matched and analysed with featmatch {__version__}"
            f"{limit}; {matching.n_shared:,} were found in "
            f"{'both' if len(names) == 2 else 'two or more'}."
        )
    if len(lc_methods) > 1:
        yield f"Each of the LC methods ({joined(lc_methods)}) was corrected and tested separately."


def _contributions(studies: Sequence[StudyDesign]) -> str:
    if len(studies) <= _MOST_STUDIES_NAMED:
        return " ".join(f"Study {one.name} contributed {describe_samples(one)}." for one in studies)
    text = f"They came from {len(studies)} studies"
    if all(study.n_subjects for study in studies):
        text += f" with {sum(study.n_subjects for study in studies):,} subjects"
    terms = dict.fromkeys(term.rpartition(" (")[0] for one in studies for term in one.adjusted_for)
    return text + (f", adjusted for {joined(terms)} where these varied." if terms else ".")


def _testing(methods: Methods) -> Iterator[str]:
    tested = [study for study in methods.studies if study.source == "samples"]
    if tested:
        outcome, contrast = tested[0].outcome, tested[0].contrast
        asked = (
            f"compared between cases ({outcome} {' or '.join(contrast.cases)}) and controls "
            f"({' or '.join(contrast.controls)})"
            if contrast
            else f"regressed on {outcome}"
        )
        yield f"Log intensities were {asked}. {_contributions(tested)}"
        if methods.left_out:
            counts = (
                f"{count:,} {reason}"
                if reason == CONTROLS
                else f"{counted(count, 'sample')} {reason}"
                for reason, count in methods.left_out.items()
            )
            yield f"The analysis left out {joined(counts)}."
        yield from methods.exclusions
        if any(study.n_injections > study.n_samples for study in tested):
            yield "Replicate injections of a specimen were averaged."
        yield from corrections_in_methods(methods.corrections, steps=CORRECTED_FIRST)
        if any(study.has_non_detects for study in tested):
            yield (
                "Non-detects, and any constant that stood in for them, were set to their expected "
                "value below the detection limit, from a Kaplan-Meier estimate of the feature's "
                "distribution."
            )
        if any(study.has_unmeasured_batches for study in tested):
            yield "A batch that lacked a feature beyond chance was taken not to have measured it."
        yield (
            f"A feature was tested in a study if it was detected in at least {FEWEST_SUBJECTS} "
            f"subjects, and in {LEAST_DETECTED:.0%} of them"
            f"{' (or half the size of the smaller group)' if contrast else ''}."
        )
        yield _models(tested)
    if brought := [study for study in methods.studies if study.source != "samples"]:
        yield _brought(brought)
    if any(study.source != "table" for study in methods.studies):
        is_difference = any(study.unit == SD for study in methods.studies)
        yield (
            f"Effects that featmatch estimated are in residual standard deviations"
            f"{'' if is_difference else ' per unit'}, with Hedges' correction."
        )
    if methods.was_checked_uncorrected:
        yield (
            "As the samples' overall level went with the outcome, features were tested both with "
            "and without the correction for dilution, and the larger p-value was kept (1 where "
            "the directions differed). Non-detects that the difference in level could explain were "
            "not taken as low."
        )


def _brought(studies: Sequence[StudyDesign]) -> str:
    if len(studies) > _MOST_STUDIES_NAMED:
        return f"Effects were taken as each study had reported them. {_contributions(studies)}"
    return " ".join(map(_reported_effects, studies))


def _reported_effects(study: StudyDesign) -> str:
    if study.source == "summary":
        text = f"Study {study.name} shared a summary, with effects that featmatch had estimated"
    else:
        origin = "a list of significant features" if study.is_selected else "its own model"
        text = f"The effects of study {study.name} came from {origin}, as {study.unit}"
    if study.outcome or study.contrast:
        classes = f" ({study.contrast})" if study.contrast else ""
        text += f" for {study.outcome or 'the outcome'}{classes}"
    if study.n_subjects:
        cases = f" ({counted(study.n_cases, 'case')})" if study.n_cases else ""
        text += f" in {counted(study.n_subjects, 'subject')}{cases}"
    if study.adjusted_for:
        text += f", adjusted for {joined(study.adjusted_for)}"
    return text + ("; they were turned from the opposite comparison." if study.is_reversed else ".")


def _models(studies: Sequence[StudyDesign]) -> str:
    groups = joined(dict.fromkeys(study.grouped_by for study in studies if study.grouped_by))
    mixed = f"a linear mixed model (REML) with a random intercept for each {groups}"
    if all(study.grouped_by for study in studies):
        model = mixed
    else:
        model = "least squares" + (f" or, where samples were related, by {mixed}" if groups else "")
    sandwich = (
        " Where a sandwich variance clearly exceeded the model's, the t-test used that, with "
        "Satterthwaite's degrees of freedom."
    )
    return f"Each feature was fitted by {model}.{sandwich * any(s.used_sandwich for s in studies)}"


def _combining(methods: Methods) -> Iterator[str]:
    counting = [study for study in methods.studies if not study.is_selected]
    lists = [study.name for study in methods.studies if study.is_selected]
    if len(counting) > 1 and methods.question.unit:
        yield (
            "The studies were tested for a common effect by Stouffer's method, weighted by inverse "
            "standard errors. The pooled effect is the DerSimonian-Laird random-effects estimate, "
            "with heterogeneity given as I²."
        )
    elif len(counting) > 1:
        has_sizes = all(study.n_subjects for study in counting)
        yield (
            f"As the effects were of different kinds ({_kinds(counting)}), only their direction "
            "and significance were combined, by Stouffer's method with "
            f"{'the square roots of the sample sizes as' if has_sizes else 'equal'} weights."
        )
    yield "P-values were adjusted by the Benjamini-Hochberg method."
    if len(counting) > 1:
        confirmed = (
            f"both studies had p < {CONFIRMING_P_VALUE:g} in the same direction"
            if len(counting) == 2
            else f"the studies other than the strongest together had p < {CONFIRMING_P_VALUE:g} in "
            "its direction (Fisher's method), while none showed the opposite"
        )
        yield (
            f"A feature was said to replicate if it had q ≤ {methods.question.fdr:g} overall or in "
            f"one study, and {confirmed}."
        )
    if lists:
        yield (
            f"The features of {joined(lists)} had been selected for significance, so their "
            "reported effects entered no test or estimate. Such a feature was said to replicate if "
            f"the other data had p < {CONFIRMING_P_VALUE:g} in the reported direction."
        )
