"""The AUC on held-out subjects, for the true outcomes and for permuted ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from featmatch.association.descent import Likelihoods, Predictors
from featmatch.association.matrices import Measurements, Singles, along, principal_axes
from featmatch.association.model import N_FOLDS, choose, deal_folds
from featmatch.association.roster import Question
from featmatch.model.errors import InputError
from featmatch.model.progress import Progress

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
