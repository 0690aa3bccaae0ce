"""Test every feature within each study."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import orth

from featmatch.comparison.inputs import Study
from featmatch.comparison.linear_models import Floats, LeastSquares, RandomIntercepts
from featmatch.comparison.meta_analysis import Effects
from featmatch.comparison.records import Methods, StudyDesign
from featmatch.comparison.selection import Selection
from featmatch.merging.harmonising import Corrections
from featmatch.merging.harmonising.acquisition import Acquisition, Places, fit_groups
from featmatch.merging.harmonising.correction import Corrector
from featmatch.merging.harmonising.layers import non_detect_value
from featmatch.model.errors import InputError
from featmatch.model.progress import Progress
from featmatch.model.wording import joined
from featmatch.outcomes import indicators

FEWEST_SUBJECTS = 3
"""In each group; and of those in whom a feature is detected."""
LEAST_DETECTED = 0.1
"""The share of subjects in whom a feature must be detected, or half the smaller group if less."""


@dataclass(frozen=True)
class StudyEffects:
    """Studies x features, for the studies of `methods`."""

    effects: Effects
    log2_fold_change: Floats
    methods: Methods


@dataclass(frozen=True)
class _Model:
    solver: LeastSquares | RandomIntercepts
    rows: Places
    """Among the acquisition's injections."""
    subject: Places
    fewest_detected: float
    design: StudyDesign


class _Untestable(Exception):
    """Why a study's samples cannot answer the question."""


def estimate_effects(
    studies: Sequence[Study], selection: Selection, n_features: int, progress: Progress
) -> StudyEffects:
    """Fit each study in turn. A repeated specimen or person counts once for each feature."""
    _require_variation_within_a_study(selection)
    designs: dict[str, StudyDesign] = {}
    tables, corrections = [], []
    problems: list[str] = []
    is_tested = np.zeros(n_features, dtype=bool)
    for number, study in enumerate(studies):
        progress("Testing features", number, len(studies))
        table = np.full((4, n_features), np.nan)
        failures = {}
        for run in study.acquisitions():
            try:
                design, record = _test(run, study, selection, is_tested[run.columns], table)
            except _Untestable as reason:
                failures[run.method] = str(reason)
                continue
            corrections.append(record)
            known = designs.setdefault(study.name, design)
            designs[study.name] = max(known, design, key=lambda one: one.n_samples)
        problems += _problems(study.name, failures, is_unused=study.name not in designs)
        if study.name in designs:
            tables.append(table)
            is_tested |= np.isfinite(table[0])
    if not is_tested.any():
        raise InputError(
            f"Cannot test {selection.question.outcome!r}: {'; '.join(problems[:5])}. "
            "Check the samples' metadata, --case, --control and each --covariate."
        )

    notes = list(selection.notes)
    if not is_tested.all():
        notes.append(
            "Features not tested, being constant, rarely detected or only in a study that was not "
            f"used: {(~is_tested).sum():,}."
        )
    warnings = [*(f"Not used: {problem}." for problem in problems), *selection.warnings]
    effect, se, freedom, fold_change = np.stack(tables, axis=1)
    methods = Methods(
        selection.question, (*designs.values(),), (*corrections,), (*notes,), (*warnings,)
    )
    return StudyEffects(Effects(effect, se, freedom), fold_change, methods)


def _problems(study: str, failures: dict[str | None, str], *, is_unused: bool) -> list[str]:
    """Why each LC method could not be tested; said once where all fail for one reason."""
    if is_unused and len(reasons := set(failures.values())) == 1:
        return [f"{study} {reasons.pop()}"]
    return [" ".join(filter(None, [study, method, why])) for method, why in failures.items()]


def _require_variation_within_a_study(selection: Selection) -> None:
    by_study = selection.samples.groupby("study", sort=False)["outcome"]
    if by_study.ngroups < 2 or by_study.nunique().max() > 1 or by_study.first().nunique() < 2:
        return
    is_groups = selection.question.contrast is not None
    held = "; ".join(
        f"{name} has only {('controls', 'cases')[int(value)] if is_groups else f'{value:g}'}"
        for name, value in by_study.first().items()
    )
    raise InputError(
        f"The outcome {selection.question.outcome!r} is confounded with the study ({held}), so its "
        "effect cannot be told from the difference between the studies. It must vary within one."
    )


def _test(
    run: Acquisition,
    study: Study,
    selection: Selection,
    was_tested: NDArray[np.bool_],
    table: Floats,
) -> tuple[StudyDesign, Corrections]:
    """Write the effect, its error, the degrees of freedom and the fold change into `table`."""
    samples = selection.samples.reindex(run.rows).reset_index(drop=True)
    covariates = selection.covariates.reindex(run.rows).reset_index(drop=True)
    if "batch" in study.steps:
        # In the model, and not removed beforehand, so that the tests allow for the offsets' error.
        covariates["batch"] = run.batch.astype(str)
    has_groups = selection.question.contrast is not None
    samples = samples.dropna(subset="outcome")
    whole = _model(study.name, samples, covariates, has_groups)
    plans = [(whole, np.ones_like(was_tested))]
    if (is_repeat := samples["is_repeat"].astype(bool)).any():
        plans = [(whole, ~was_tested)]
        with suppress(_Untestable):
            plans.append(
                (_model(study.name, samples[~is_repeat], covariates, has_groups), was_tested)
            )

    outcome = np.full((len(run.rows), 1), np.nan)
    outcome[whole.rows, 0] = samples["outcome"] - samples["outcome"].mean()
    outcome /= np.sqrt(np.nansum(outcome**2))
    steps = [step for step in study.steps if step != "batch"]
    corrector = Corrector(run, steps, selection.question.outcome, outcome)
    to_log2 = 1 / np.log(2) if run.study.scale == "raw" else np.nan
    for block, logs in corrector.blocks():
        for model, features in plans:
            values, testable = _filled(logs[model.rows], model, features[block])
            fit = model.solver.fit(values)
            table[:, run.columns[block][testable]] = (
                fit.coefficient / fit.spread,
                fit.se / fit.spread,
                np.full(len(fit.se), model.solver.freedom),
                fit.coefficient * to_log2,
            )
    if np.isnan(table[0, run.columns]).all():
        raise _Untestable(
            "only repeats the samples of an earlier study"
            if is_repeat.any()
            else "has no feature that varies and is detected often enough"
        )
    return whole.design, corrector.record


def _model(name: str, samples: pd.DataFrame, covariates: pd.DataFrame, has_groups: bool) -> _Model:
    if samples.empty:
        raise _Untestable("has no sample to compare")
    outcome = samples["outcome"].to_numpy()
    codes = pd.factorize(samples["subject"])[0]
    subject = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
    n_subjects = int(subject.max()) + 1
    fewest_detected = LEAST_DETECTED * n_subjects
    if has_groups:
        cases, controls = (len(np.unique(subject[outcome == group])) for group in (1, 0))
        if min(cases, controls) < FEWEST_SUBJECTS:
            raise _Untestable(
                f"has {cases} cases and {controls} controls, and needs {FEWEST_SUBJECTS} of each"
            )
        fewest_detected = min(fewest_detected, cases / 2, controls / 2)
    elif np.ptp(outcome) == 0:
        raise _Untestable(f"has the outcome {outcome[0]:g} in every sample")

    varying = covariates.loc[samples.index].loc[:, lambda table: table.nunique() > 1]
    names = tuple(map(str, varying))
    terms = [
        ((column - column.mean()) / column.std()).to_numpy()[:, None]
        if column.dtype.kind == "f"
        else indicators(column)
        for _, column in varying.items()
    ]
    nuisance = orth(np.hstack([np.ones((len(outcome), 1)), *terms]), rcond=1e-9)
    centred = outcome - outcome.mean()
    if np.sum((nuisance.T @ centred) ** 2) > (1 - 1e-9) * np.sum(centred**2):
        raise _Untestable(
            f"has an outcome that is confounded with {joined(map(repr, names))}, so that their "
            "effects cannot be told apart"
        )
    matrix = np.column_stack([nuisance, centred])
    solver = (
        RandomIntercepts(matrix, subject) if n_subjects < len(subject) else LeastSquares(matrix)
    )
    if solver.freedom < 2:
        raise _Untestable(f"has too few subjects ({n_subjects}) for {matrix.shape[1]} model terms")
    n_cases = int(outcome.sum()) if has_groups else None
    design = StudyDesign(name, len(subject), n_subjects, n_cases, names)
    fewest_detected = max(fewest_detected, FEWEST_SUBJECTS)
    return _Model(solver, samples.index.to_numpy(), subject, fewest_detected, design)


def _filled(
    logs: Floats, model: _Model, wanted: NDArray[np.bool_]
) -> tuple[Floats, NDArray[np.bool_]]:
    """The centred logs of the features that can be tested, with non-detects filled; and which."""
    by_subject = np.argsort(model.subject, kind="stable")
    starts = np.flatnonzero(np.diff(model.subject[by_subject], prepend=-1))
    detected = np.logical_or.reduceat(np.isfinite(logs)[by_subject], starts).sum(axis=0)
    fit = fit_groups(logs, np.empty((len(logs), 0)))
    count, mean, spread = fit.count[0], fit.mean[0], np.sqrt(fit.variance)
    varies = spread > 1e-9 * np.abs(mean)
    testable = wanted & (detected >= model.fewest_detected) & (varies | (count < len(logs)))
    lowest = np.fmin.reduce(logs, axis=0)
    fill = non_detect_value(lowest, np.where(varies, spread, 1), count, len(logs))
    return (np.fmax(logs, fill) - mean)[:, testable], testable
