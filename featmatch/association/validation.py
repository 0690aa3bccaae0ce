"""The AUC on held-out subjects, for the true outcomes and for permuted ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from featmatch.association.matrices import Measurements, Singles, along, principal_axes
from featmatch.association.objective import Likelihoods, Predictors
from featmatch.association.question import Question
from featmatch.association.selection import N_FOLDS, choose, deal_folds
from featmatch.errors import InputError
from featmatch.progress import Progress

_COEFFICIENTS_PER_BATCH = 50_000
_SMALLEST_BATCH = 8


@dataclass(frozen=True)
class Validation:
    auc: float
    flattened_auc: float
    null_auc: NDArray[np.float64]
    held_out: pd.DataFrame
    """For each subject: `fold`, and the `score` and `flattened_score` of that fold's models."""


def cross_validate(
    measurements: Measurements,
    is_case: NDArray[np.bool_],
    strata: NDArray[np.intp],
    covariates: NDArray[np.float64],
    question: Question,
    progress: Progress,
) -> Validation:
    """Repeat the whole analysis, choice of rank and penalty included, in each fold."""
    rng = np.random.default_rng(question.seed)
    folds = deal_folds(is_case, strata, rng)
    # Outcomes are compared, and shuffled, only within a study and a fold. Differences between
    # studies then count for nothing, and every permutation shares the folds' harmonised values.
    groups = list(pd.Series(folds).groupby([folds, strata]).indices.values())
    if not any(np.ptp(is_case[group].astype(int)) for group in groups):
        raise InputError(
            "The studies are too small to compare a case with a control of the same study."
        )
    labels = np.tile(is_case, (1 + question.permutations, 1)).astype(np.float32)
    shuffler, dealer = rng.spawn(2)
    for group in groups:
        labels[1:, group] = shuffler.permuted(labels[1:, group], axis=1)

    scores, flattened = np.empty(labels.shape), np.empty((1, len(is_case)))
    for fold, fold_rng in enumerate(dealer.spawn(N_FOLDS)):
        train = folds != fold
        matrices = measurements.matrices(train)
        matrices = along(matrices, principal_axes(matrices[train]))
        predictors = Predictors.build(matrices[train], covariates[train])
        inner = np.array([deal_folds(row[train], strata[train], fold_rng) for row in labels])
        # The true outcomes go alone, so that not even rounding depends on the permutations.
        size = max(_SMALLEST_BATCH, _COEFFICIENTS_PER_BATCH // matrices[0].size)
        starts = [0, *range(1, len(labels), size), len(labels)]
        for batch in map(slice, starts, starts[1:]):
            progress("Cross-validating", fold * len(labels) + batch.start, N_FOLDS * len(labels))
            coef = _fit(
                predictors, labels[batch, train], inner[batch], question.rank, question.penalty
            )
            scores[batch, ~train] = np.tensordot(coef, matrices[~train], axes=([1, 2], [1, 2]))
        coef = _fit(predictors, labels[:1, train], inner[:1], matrices.shape[2], None)
        flattened[0, ~train] = np.tensordot(matrices[~train], coef[0])

    auc = grouped_auc(scores, labels, groups)
    return Validation(
        auc=float(auc[0]),
        flattened_auc=float(grouped_auc(flattened, labels[:1], groups)[0]),
        null_auc=auc[1:],
        held_out=pd.DataFrame(
            {"fold": folds + 1, "score": scores[0], "flattened_score": flattened[0]}
        ),
    )


def grouped_auc(scores: NDArray, labels: NDArray, groups: list[NDArray]) -> NDArray[np.float64]:
    """For each row, how often a case scores above a control of its own group; ties count half."""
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
