"""`featmatch.compare`: from a merged study and an outcome to the table of effects."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from featmatch.comparison.design import FEWEST_SUBJECTS
from featmatch.comparison.effects_table import effects_table
from featmatch.comparison.from_samples import SampleEffects, estimate_effects, where_in_doubt
from featmatch.comparison.from_tables import (
    DIRECTIONS,
    as_summary,
    in_one_direction,
    read_effects,
    with_selected,
)
from featmatch.comparison.inputs import (
    Input,
    Study,
    describe_matching,
    described_features,
    open_input,
    split_studies,
)
from featmatch.comparison.records import SD_PER_UNIT, Methods, Question, StudyEffects
from featmatch.comparison.result import Comparison
from featmatch.comparison.selection import select_samples
from featmatch.comparison.text import cautions_about
from featmatch.merging.harmonising import checked_steps
from featmatch.model.columns import as_text
from featmatch.model.effects import brought_effects
from featmatch.model.errors import FeatmatchWarning, InputError
from featmatch.model.progress import Progress, silent
from featmatch.model.records import merged_from
from featmatch.model.settings import PreprocessSettings, Scale, Zeros, require_choice
from featmatch.model.wording import joined, quoted
from featmatch.outcomes import Classes, Contrast, Sheets, named_classes
from featmatch.readers import StudySource
from featmatch.result import MatchResult

_MOST_SPREAD_RATIO = 8
"""If a numeric outcome varies so many times more in one study, it is not on the same scale."""


def compare(
    study: MatchResult | StudySource,
    *,
    outcome: str | None = None,
    case: Classes = None,
    control: Classes = None,
    subject: str | None = None,
    covariates: str | Sequence[str] = (),
    samples: Sheets = None,
    fdr: float = 0.05,
    correct: Iterable[str] | str | None = None,
    scale: Scale = "auto",
    zeros: Zeros = "auto",
    direction: Mapping[str, str] | None = None,
    selected: str | Sequence[str] | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Test each feature against an outcome in each study, and combine the studies.

    Studies without samples join with the effects that they brought: summaries, the results of a
    cohort's own model, or a paper's list.

    Parameters
    ----------
    study
        A `MatchResult` or its folder, or a merged or single study that `featmatch.read` takes,
        with the values as read. It is not modified.
    outcome
        A column of the samples' metadata: two groups, or numbers. Without it, only the effects
        that the studies brought are combined.
    case, control
        The classes on each side. A side not given takes the rest. Two classes need neither if
        their names show the control.
    subject
        The column of subject ids, where subjects have several samples. "none" declares that all
        samples are independent, whatever the metadata suggest.
    covariates
        Columns to adjust for, such as age. Batches and plates are adjusted for unasked.
    samples
        A table of further metadata, or a list of them.
    fdr
        The false discovery rate at which a feature is a hit.
    correct, scale, zeros
        As for `featmatch.match`, whose values are the defaults.
    direction
        By study, "same" or "reversed": how the effects that it brought relate to the question,
        where its table does not show that.
    selected
        The studies that list only their significant features, or "none". By default, those with
        hardly any large p-value.

    Raises
    ------
    InputError
        For an outcome that is absent, constant or confounded with the study, for repeated visits
        without `subject`, and for effects whose meaning or direction is unclear.

    Examples
    --------
    >>> import featmatch
    >>> simulation = featmatch.simulate(n_features=100, case_rate=0.5)
    >>> comparison = compare(featmatch.match(simulation.studies), outcome="outcome")
    >>> list(comparison.effects.columns[:8])
    ['id', 'name', 'effect', 'se', 'p_value', 'q_value', 'i_squared', 'n_studies']
    """
    if not 0 < fdr < 1:
        raise InputError(f"--fdr must be between 0 and 1; got {fdr}.")
    source, studies = _opened(study, samples, correct, scale, zeros, progress)
    if (subject or covariates) and not (outcome and studies):
        raise InputError("--subject and --covariate need --outcome, and a study with samples.")

    tested, selection = SampleEffects(), None
    if outcome is not None and studies:
        selection = select_samples(
            source.data, studies, outcome, case, control, subject, covariates
        )
        tested = estimate_effects(studies, selection, source.data.n_vars, FEWEST_SUBJECTS, progress)
    names = merged_from(source.data) or [source.name]
    sampled = [one.name for one in studies]
    untested = [name for name in names if selection is None or name not in sampled]
    brought = _brought(source, untested, direction or {}, selected)
    by_name = {one.design.name: one for one in [*tested.studies, *brought]}
    asked = None if selection else _asked_contrast(brought, case, control)
    used = in_one_direction([by_name[n] for n in names if n in by_name], asked, direction or {})
    _require_something_to_test(used, sampled)
    used = _by_scale(used)

    features = described_features(source, studies)
    used = where_in_doubt(used, as_text(features.reindex(columns=["method"])["method"]))
    effects = effects_table(features, used, fdr)
    problems = [f"Not used: {problem}." for problem in tested.problems]
    notes = list(source.notes)
    if idle := [name for name in untested if name in sampled and name not in by_name]:
        problems.append(f"Not used: the samples of {joined(idle)}, as no --outcome was given.")
    if empty := [name for name in untested if name not in sampled and name not in by_name]:
        notes.append(
            f"Neither samples nor effects came from {joined(empty)}. Effects need an estimate and "
            "its uncertainty, under headers such as `OR` and `95% CI`, or `beta` and `SE`."
        )
    if n_untested := (effects["n_studies"] == 0).sum():
        notes.append(
            "Features not tested, being constant, rarely detected or only in a study that was not "
            f"used: {n_untested:,}."
        )
    methods = Methods(
        question=_question(used, fdr),
        studies=tuple(one.design for one in used),
        matching=describe_matching(source),
        corrections=(*tested.corrections,),
        left_out=selection.left_out if selection else {},
        exclusions=(*tested.exclusions,),
        was_checked_uncorrected="p_value_uncorrected" in effects,
        cautions=(*cautions_about(used, effects), *tested.cautions),
        notes=(*notes,),
        warnings=(*problems, *(selection.warnings if selection else ())),
    )
    for message in methods.warnings:
        warnings.warn(message, FeatmatchWarning, stacklevel=2)
    return Comparison(effects, methods)


def study_effects(
    study: StudySource,
    *,
    outcome: str,
    case: Classes = None,
    control: Classes = None,
    subject: str | None = None,
    covariates: str | Sequence[str] = (),
    samples: Sheets = None,
    correct: Iterable[str] | str | None = None,
    scale: Scale = "auto",
    zeros: Zeros = "auto",
    fewest_people: int = FEWEST_SUBJECTS,
    progress: Progress = silent,
) -> pd.DataFrame:
    """One study's effects by feature id, in the columns that `compare` takes from a summary.

    The keywords are those of `compare`. A group must hold `fewest_people`, and a feature is left
    empty unless as many show it. No column names a sample.
    """
    source, studies = _opened(study, samples, correct, scale, zeros, progress)
    if len(studies) != 1:
        raise InputError(
            f"--outcome needs one study with samples, and this table has {len(studies)}. "
            "Summarise each study from its own feature table."
        )
    selection = select_samples(source.data, studies, outcome, case, control, subject, covariates)
    tested = estimate_effects(studies, selection, source.data.n_vars, fewest_people, progress)
    for message in [*(f"Not used: {why}." for why in tested.problems), *tested.cautions]:
        warnings.warn(message, FeatmatchWarning, stacklevel=2)
    return as_summary(tested.studies[0]).set_axis(source.data.var_names)


def _opened(
    study: MatchResult | StudySource,
    samples: Sheets,
    correct: Iterable[str] | str | None,
    scale: Scale,
    zeros: Zeros,
    progress: Progress,
) -> tuple[Input, list[Study]]:
    values = PreprocessSettings(scale, zeros)
    steps = None if correct is None else checked_steps(correct)
    progress("Reading", 0, None)
    source = open_input(study, samples)
    return source, split_studies(source, steps, values.scale, values.zeros)


def _brought(
    source: Input,
    names: Sequence[str],
    directions: Mapping[str, str],
    selected: str | Sequence[str] | None,
) -> list[StudyEffects]:
    """The effects of those of these studies that brought any."""
    var, found = source.data.var, []
    for name in names:
        columns = brought_effects(source.data, name)
        if columns.shape[1]:
            ids = as_text(var.get(f"id_{name}", var.index.to_series()))
            found.append(read_effects(name, columns, ids))
    found = [one for one in found if one.table["effect"].notna().any()]

    def require_known(option: str, given: Collection[str]) -> None:
        known = [one.design.name for one in found]
        if unknown := [name for name in given if name not in known]:
            raise InputError(
                f"{option} names {quoted(unknown)}, but the studies that brought effects are: "
                f"{quoted(known) or 'none'}."
            )

    require_known("--direction", directions)
    for word in directions.values():
        require_choice("--direction", word, DIRECTIONS)
    if selected is None:
        return found
    lists = [selected] if isinstance(selected, str) else list(selected)
    require_known("--selected", [] if lists == ["none"] else lists)
    return with_selected(found, lists)


def _asked_contrast(
    studies: Sequence[StudyEffects], case: Classes, control: Classes
) -> Contrast | None:
    """What --case and --control say of the classes that the studies' tables name."""
    if case is None and control is None:
        return None
    stated = [one.design.contrast for one in studies if one.design.contrast]
    classes = sorted({label for one in stated for label in (*one.cases, *one.controls)})
    if not classes:
        raise InputError("--case and --control need --outcome, or tables that name their classes.")
    cases = named_classes(case, classes, "--case")
    controls = named_classes(control, classes, "--control")
    # A side that is not given holds whatever the studies compared the other side with.
    given = set(cases + controls)
    sides = [(one.cases, one.controls) for one in stated]
    rest = [label for two in sides for a, b in (two, two[::-1]) if given & set(a) for label in b]
    return Contrast(cases or rest, controls or rest)


def _require_something_to_test(used: Sequence[StudyEffects], sampled: Sequence[str]) -> None:
    if any(not one.design.is_selected for one in used):
        return
    remedy = (
        "Name the column of the samples' metadata to test with --outcome."
        if sampled
        else "Match a study that has samples, or a summary that was made with --outcome."
    )
    if not used:
        raise InputError(f"There is nothing to compare: no study brought effects. {remedy}")
    raise InputError(
        f"{joined(one.design.name for one in used)}: nearly all features are significant, as in a "
        f"list that was selected for it, which only other data can test. {remedy} If no feature "
        "was left out, add --selected none."
    )


def _by_scale(studies: Sequence[StudyEffects]) -> list[StudyEffects]:
    """The studies, with a kind of effect for each scale of a numeric outcome, such as m and cm.

    An effect's standard error is about 1 / (sqrt(n) x the outcome's standard deviation).
    """
    errors = {
        one.design.name: one.table["se"].median() * one.design.n_subjects**0.5
        for one in studies
        if one.design.unit.startswith(SD_PER_UNIT)
    }
    first_on_scale: dict[str, str] = {}
    for name, error in errors.items():
        alike = (
            k for k in errors if 1 / _MOST_SPREAD_RATIO < errors[k] / error < _MOST_SPREAD_RATIO
        )
        first_on_scale[name] = next(alike, name)
    if len(set(first_on_scale.values())) < 2:
        return list(studies)
    return [
        replace(one, design=replace(one.design, unit=f"{one.design.unit} on the scale of {first}"))
        if (first := first_on_scale.get(one.design.name))
        else one
        for one in studies
    ]


def _question(studies: Sequence[StudyEffects], fdr: float) -> Question:
    """The outcome and the classes of all studies, and the unit of those that count."""
    designs = sorted((one.design for one in studies), key=lambda one: one.source != "samples")
    stated = [one.contrast for one in designs if one.contrast]
    cases = list(dict.fromkeys(label for one in stated for label in one.cases))
    controls = list(dict.fromkeys(label for one in stated for label in one.controls))
    units = {one.unit for one in designs if not one.is_selected}
    return Question(
        outcome=next((one.outcome for one in designs if one.outcome), None),
        contrast=Contrast(cases, controls) if stated else None,
        fdr=fdr,
        unit=units.pop() if len(units) == 1 else "",
    )
