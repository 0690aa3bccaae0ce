"""From a study with repeated visits to what predicts its outcome, and how well."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.stats import rankdata

from featmatch.association.descent import Likelihoods, Predictors
from featmatch.association.matrices import (
    Measurements,
    Singles,
    along,
    principal_axes,
    sample_covariates,
    subject_covariates,
)
from featmatch.association.model import (
    N_FOLDS,
    MatrixLogisticFit,
    check_rank_and_penalty,
    choose,
    deal_folds,
    fit_matrix_logistic,
)
from featmatch.association.result import Association
from featmatch.association.roster import Question, Roster, draw_up_roster
from featmatch.model.errors import InputError
from featmatch.model.progress import Progress, silent
from featmatch.model.settings import Scale, Zeros
from featmatch.outcomes import Classes, Sheets, covariate_table, with_sheets
from featmatch.preprocessing import real_samples
from featmatch.readers import StudySource, read


def associate(
    study: StudySource,
    *,
    outcome: str,
    subject: str,
    time: str,
    samples: Sheets = None,
    case: Classes = None,
    control: Classes = None,
    covariates: str | Sequence[str] = (),
    shared_subjects: bool | None = None,
    bins: int | None = None,
    rank: int | None = None,
    penalty: float | None = None,
    splits: int | None = None,
    permutations: int = 99,
    scale: Scale = "auto",
    zeros: Zeros = "auto",
    remove_dilution: bool = True,
    remove_batches: bool = True,
    seed: int = 0,
    progress: Progress = silent,
) -> Association:
    """Find the features, and the times, that predict a two-class outcome from repeated visits.

    Parameters
    ----------
    study
        A merged or single study: an AnnData with its values as read in `X`, or anything else
        that `featmatch.read` takes. Where `obs` has `study`, each is scaled on its own, and
        cases are compared only with controls of their own study.
    outcome, subject, time
        Columns of `obs`. Times are numbers, dates or labels such as "V1".
    samples
        A table of further columns, by sample name.
    case, control
        The classes on each side. A side not given takes the rest. Two classes need neither if
        their names show the control.
    covariates
        Columns to adjust for, such as age. The AUC counts only what the features add to them.
    shared_subjects
        Whether an id found in several studies is one person. Needed only if there are such ids.
    bins
        The number of time points, up to 50. By default, regular visits keep their own times, and
        irregular ones get as many bins as the median subject has visits.
    rank, penalty
        As in `fit_matrix_logistic`; chosen inside each fold where not given.
    splits
        How often the subjects are dealt into five folds; the AUC is the mean. By default from
        10 times, for 50 subjects or fewer, to once, for over 250.
    permutations
        How often the analysis is repeated with shuffled outcomes. The least p-value is
        `1 / (permutations + 1)`.
    scale, zeros, remove_dilution
        As in `featmatch.preprocess`.
    remove_batches
        Remove the effects of `obs["batch"]`, if there is one.
    seed
        Decides the folds and permutations.

    Raises
    ------
    InputError
        For one class, an outcome that changes within a subject, fewer than 5 cases or controls,
        or over 200 million values in the matrices.
    """
    data = read(study)
    if data.n_obs == 0:
        raise InputError("The study has no samples. Give a feature table with its intensities.")
    data = with_sheets(data, samples)
    real = data.obs.reset_index(drop=True)[real_samples(data)]
    adjustments = covariate_table(real, covariates, [outcome, subject, time])
    question = Question(
        outcome=outcome,
        subject=subject,
        time=time,
        case=case,
        control=control,
        covariates=tuple(map(str, adjustments)),
        shared_subjects=shared_subjects,
        bins=bins,
        rank=rank,
        penalty=penalty,
        splits=splits,
        permutations=permutations,
        scale=scale,
        zeros=zeros,
        remove_dilution=remove_dilution,
        remove_batches=remove_batches,
        seed=seed,
    )
    roster = draw_up_roster(data, adjustments, question)
    check_rank_and_penalty(rank, penalty, min(data.n_vars, len(roster.time_points.labels)))
    by_sample = sample_covariates(adjustments, roster)
    by_subject = subject_covariates(by_sample, roster)
    measurements = Measurements.gather(data, roster, by_sample, question)

    is_case = roster.members["case"].to_numpy(dtype=bool)
    strata = pd.factorize(roster.members["study"])[0]
    runs = cross_validate(Subjects(measurements, is_case, strata, by_subject), question, progress)

    progress("Fitting all subjects", 0, None)
    matrices = measurements.matrices(np.ones(len(is_case), dtype=bool))
    axes = principal_axes(matrices)
    rank = None if rank is None else min(rank, axes.shape[1])
    fit = fit_matrix_logistic(
        along(matrices, axes), is_case, rank=rank, penalty=penalty, covariates=by_subject, seed=seed
    )
    used = np.asarray(matrices.any(axis=(0, 1)))
    notes = roster.notes + measurements.notes
    if not used.all():
        notes.append(f"Features left out as constant or over 80% missing: {(~used).sum():,}.")
    held_out = runs[0].held_out.set_axis(roster.members.index).astype({"fold": "Int64"})
    return Association(
        auc=float(np.mean([run.auc for run in runs])),
        flattened_auc=float(np.mean([run.flattened_auc for run in runs])),
        split_auc=np.array([run.auc for run in runs]),
        null_auc=runs[0].null_auc,
        rank=fit.rank,
        penalty=fit.penalty,
        loadings=_loadings(data, axes @ fit.row_factors * used[:, None], fit.singular_values),
        time_profiles=_time_profiles(roster, fit),
        subjects=roster.subjects.join(held_out).reset_index(drop=True),
        cases=roster.contrast.cases,
        controls=roster.contrast.controls,
        notes=notes,
        question=question,
    )


def _loadings(study: AnnData, factors: NDArray, strengths: NDArray) -> pd.DataFrame:
    described = [name for name in ("name", "name_source", "mz", "rt") if name in study.var]
    table = study.var[described].rename_axis("id").reset_index()
    table["importance"] = np.linalg.norm(factors * strengths, axis=1)
    table[[f"loading_{k + 1}" for k in range(len(strengths))]] = factors + 0.0
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _time_profiles(roster: Roster, fit: MatrixLogisticFit) -> pd.DataFrame:
    points = roster.time_points
    table = pd.DataFrame({"time_point": points.labels})
    table["time"] = np.nan if points.times is None else points.times
    table["subjects_seen"] = roster.samples.groupby("point")["member"].nunique()
    table["subjects_seen"] = table["subjects_seen"].fillna(0).astype(int)
    table[[f"profile_{k + 1}" for k in range(fit.rank)]] = fit.column_factors * fit.singular_values
    return table


# The AUC on held-out subjects, for the true outcomes and for permuted ones.

_COEFFICIENTS_PER_BATCH = 50_000
_SMALLEST_BATCH = 8
_MOST_DEFAULT_SPLITS = 10
_HELD_OUT_SUBJECTS = 500
"""By default, splits are repeated until about this many subjects have been held out."""


@dataclass(frozen=True)
class Subjects:
    """The subjects in the analysis."""

    measurements: Measurements
    is_case: NDArray[np.bool_]
    strata: NDArray[np.intp]
    covariates: NDArray[np.float64]


@dataclass(frozen=True)
class Split:
    """The result of one random split of the subjects into folds."""

    auc: float
    flattened_auc: float
    null_auc: NDArray[np.float64]
    held_out: pd.DataFrame
    """For each subject: `fold`, and the `score` and `flattened_score` of that fold's models."""


def cross_validate(subjects: Subjects, question: Question, progress: Progress) -> list[Split]:
    """Several splits, since in a small study the luck of one moves the AUC by several hundredths.

    Only the first has permutations. Their AUCs spread wider than a mean over splits would, so a
    p-value taken from them errs on the safe side.
    """
    default = min(max(_HELD_OUT_SUBJECTS // len(subjects.is_case), 1), _MOST_DEFAULT_SPLITS)
    rngs = np.random.default_rng(question.seed).spawn(question.splits or default)
    total, done = N_FOLDS * (len(rngs) + question.permutations), 0

    def advance(steps: int) -> None:
        nonlocal done
        done += steps
        progress("Cross-validating", done, total)

    return [
        _split(subjects, question, 0 if number else question.permutations, rng, advance)
        for number, rng in enumerate(rngs)
    ]


def _split(
    subjects: Subjects,
    question: Question,
    n_permutations: int,
    rng: np.random.Generator,
    advance: Callable[[int], None],
) -> Split:
    """Repeat the whole analysis, choice of rank and penalty included, in each fold."""
    folds = deal_folds(subjects.is_case, subjects.strata, rng)
    groups = _groups(subjects, folds)
    labels = np.tile(subjects.is_case, (1 + n_permutations, 1)).astype(np.float32)
    shuffler, *fold_rngs = rng.spawn(1 + N_FOLDS)
    for group in groups:
        labels[1:, group] = shuffler.permuted(labels[1:, group], axis=1)

    scores, flattened = np.empty(labels.shape), np.empty((1, len(folds)))
    for fold, fold_rng in enumerate(fold_rngs):
        train = folds != fold
        matrices = subjects.measurements.matrices(train)
        matrices = along(matrices, principal_axes(matrices[train]))
        predictors = Predictors.build(matrices[train], subjects.covariates[train])
        known = labels[:, train]
        inner = np.array([deal_folds(row, subjects.strata[train], fold_rng) for row in known])
        # The true outcomes are a batch of their own. Rounding depends on a batch's size, and the
        # real AUC must not change with the number of permutations.
        size = max(_SMALLEST_BATCH, _COEFFICIENTS_PER_BATCH // matrices[0].size)
        starts = [0, *range(1, len(labels), size), len(labels)]
        for batch in map(slice, starts, starts[1:]):
            coef = _fit(predictors, known[batch], inner[batch], question.rank, question.penalty)
            scores[batch, ~train] = np.tensordot(coef, matrices[~train], axes=([1, 2], [1, 2]))
            advance(len(coef))
        coef = _fit(predictors, known[:1], inner[:1], matrices.shape[2], None)
        flattened[0, ~train] = np.tensordot(matrices[~train], coef[0])

    auc = grouped_auc(scores, labels, groups)
    held_out = pd.DataFrame(
        {"fold": folds + 1, "score": scores[0], "flattened_score": flattened[0]}
    )
    return Split(auc[0], grouped_auc(flattened, labels[:1], groups)[0], auc[1:], held_out)


def _groups(subjects: Subjects, folds: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """The subjects of each study in each fold. Outcomes are compared and shuffled within these.

    Differences between studies then count for nothing, and every permutation can share the
    folds' harmonised values.
    """
    groups = list(pd.Series(folds).groupby([folds, subjects.strata]).indices.values())
    if not any(0 < subjects.is_case[group].sum() < len(group) for group in groups):
        raise InputError(
            "The studies are too small to compare a case with a control of the same study."
        )
    return groups


def grouped_auc(scores: NDArray, labels: NDArray, groups: list[NDArray]) -> NDArray[np.float64]:
    """For each row, how often a case scores above a control of its own group; ties count half.

    In a group with `c` cases whose ranks sum to `R`, cases win `R - c (c + 1) / 2` of the pairs.
    """
    wins, pairs = np.zeros(len(labels)), np.zeros(len(labels))
    for group in groups:
        cases = labels[:, group].sum(axis=1, dtype=float)
        ranks = rankdata(scores[:, group], axis=1)
        wins += np.vecdot(ranks, labels[:, group]) - cases * (cases + 1) / 2
        pairs += cases * (len(group) - cases)
    return wins / pairs


def _fit(
    predictors: Predictors,
    labels: Singles,
    folds: NDArray[np.intp],
    rank: int | None,
    penalty: float | None,
) -> Singles:
    """A coefficient matrix for each row of labels, with its own best rank and penalty."""
    choice = choose(predictors, labels, folds, rank=rank, penalty=penalty)
    coef = np.empty((len(labels), *predictors.matrices.shape[1:]), dtype=np.float32)
    for chosen in set(zip(choice.rank.tolist(), choice.penalty.tolist(), strict=True)):
        rows = (choice.rank == chosen[0]) & (choice.penalty == chosen[1])
        weights = np.full_like(labels[rows], 1 / labels.shape[1])
        problems = Likelihoods(predictors, labels[rows], weights, *chosen)
        coef[rows] = problems.coefficients(problems.solve()[0])
    return coef
