"""Logistic regression on matrices with coefficients of low rank, and the choice of that rank."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from featmatch.association.descent import Likelihoods, Predictors, log_loss, unit_range
from featmatch.model.arrays import Array
from featmatch.model.errors import FeatmatchWarning, InputError

_SMALL_PROBLEM_VALUES = 500_000
_FEWEST_TO_CROSS_VALIDATE = 3
_LARGEST_PENALTY = 1e30

N_FOLDS = 5

_PRIOR_VARIANCES = np.logspace(-1.5, 4, 12)
"""Each penalty tried is a Gaussian prior under which the log odds have one of these variances."""
_PAST_THE_BEST = 0.02
"""Weaker penalties are not tried once the held-out loss has risen this far above its lowest."""
_LEAST_GAIN = 0.5
"""A further component must raise the held-out log likelihood of all subjects by this much."""

_LARGEST_VALUE = 1e15
"""Sums of squares of larger values would overflow single precision."""


@dataclass(frozen=True, repr=False)
class MatrixLogisticFit:
    """A fitted model: `P(y = 1) = expit(<coef, X> + covariates @ covariate_coef + intercept)`.

    Attributes
    ----------
    coef
        (m1, m2), equal to `(row_factors * singular_values) @ column_factors.T`.
    row_factors, singular_values, column_factors
        (m1, rank), (rank,) and (m2, rank). The factors have orthonormal columns, strongest
        first; the largest entry of each column factor is positive.
    probabilities
        (n,), for the subjects fitted. They flatter the model: judge it on other subjects.
    rank, penalty
        As given, or as cross-validation chose them.
    """

    coef: NDArray[np.float64]
    row_factors: NDArray[np.float64]
    singular_values: NDArray[np.float64]
    column_factors: NDArray[np.float64]
    intercept: float
    covariate_coef: NDArray[np.float64]
    probabilities: NDArray[np.float64]
    rank: int
    penalty: float
    converged: bool

    def predict_proba(
        self, X: ArrayLike, *, covariates: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """P(y = 1) for each of the (n, m1, m2) matrices, as an (n,) array."""
        matrices = _checked_matrices(X)
        known = _checked_covariates(covariates, len(matrices))
        if matrices.shape[1:] != self.coef.shape or known.shape[1] != len(self.covariate_coef):
            raise InputError(
                f"The model takes matrices of shape {self.coef.shape} and "
                f"{len(self.covariate_coef)} covariates; got {matrices.shape[1:]} and "
                f"{known.shape[1]}."
            )
        return expit(
            np.tensordot(matrices, self.coef) + known @ self.covariate_coef + self.intercept
        )

    def __repr__(self) -> str:
        return (
            f"MatrixLogisticFit({self.coef.shape[0]} x {self.coef.shape[1]}, rank={self.rank}, "
            f"penalty={self.penalty:.3g}, converged={self.converged})"
        )


def fit_matrix_logistic(
    X: ArrayLike,
    y: ArrayLike,
    *,
    rank: int | None = None,
    penalty: float | None = None,
    covariates: ArrayLike | None = None,
    seed: int = 0,
) -> MatrixLogisticFit:
    """Fit logistic regression whose predictors are matrices and whose coefficients have low rank.

    Minimises the mean log loss plus `penalty / 2 * ||coef||_F^2` from a spectral start. Below
    full rank the problem is not convex, so the minimum may be a local one. At full rank this is
    ordinary logistic regression, with scikit-learn's `C = 1 / (n * penalty)`.

    Parameters
    ----------
    X
        (n, m1, m2) finite numbers, such as subjects x features x time points. They are not
        rescaled, so put the entries on one scale first.
    y
        (n,) zeros and ones, or booleans.
    rank, penalty
        Chosen by 5-fold cross-validation where not given. The penalty may be 0.
    covariates
        (n,) or (n, k) numbers, such as age or indicators of study. Like the intercept, they are
        not penalised.
    seed
        Decides the folds.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(600, 8, 5))
    >>> y = X[:, :3, :2].sum(axis=(1, 2)) > rng.logistic(size=600)
    >>> fit = fit_matrix_logistic(X, y)
    >>> fit.rank, fit.coef.shape
    (1, (8, 5))
    """
    matrices = _checked_matrices(X)
    n, m1, m2 = matrices.shape
    labels, known = _checked_labels(y, n), _checked_covariates(covariates, n)
    check_rank_and_penalty(rank, penalty, min(m1, m2))
    tall = matrices if m1 >= m2 else matrices.swapaxes(1, 2)
    if rank is None or penalty is None:
        rank, penalty = _cross_validate(Predictors.build(tall, known), labels, rank, penalty, seed)

    # Solve to full precision where the problem is convex (full rank), or small enough to be quick.
    precise = rank == min(m1, m2) or matrices.size <= _SMALL_PROBLEM_VALUES
    predictors = Predictors.build(tall, known, np.float64 if precise else np.float32)
    row = labels[None].astype(predictors.matrices.dtype)
    problem = Likelihoods(predictors, row, np.full_like(row, 1 / n), rank, float(penalty))
    parameters, converged = problem.solve(precise=precise)
    coef = problem.coefficients(parameters)[0].astype(float)
    log_odds = problem.log_odds(parameters)[0].astype(float)
    if penalty == 0 and np.array_equal(log_odds > 0, labels == 1):
        converged = False
        _warn("The classes can be separated, so no finite fit exists without a penalty.")
    elif not converged:
        _warn("The fit did not converge. Standardise the entries of X, or raise the penalty.")

    left, strengths, right = _factorise(coef if m1 >= m2 else coef.T, rank)
    coef = (left * strengths) @ right.T
    scores = np.tensordot(matrices, coef)
    intercept, covariate_coef = _split_offsets(log_odds - scores, known)
    return MatrixLogisticFit(
        coef=coef,
        row_factors=left,
        singular_values=strengths,
        column_factors=right,
        intercept=intercept,
        covariate_coef=covariate_coef,
        probabilities=expit(scores + known @ covariate_coef + intercept),
        rank=int(rank),
        penalty=float(penalty),
        converged=converged,
    )


def check_rank_and_penalty(rank: int | None, penalty: float | None, full_rank: int) -> None:
    if rank is not None and not (isinstance(rank, int | np.integer) and 1 <= rank <= full_rank):
        raise InputError(
            f"The rank must be a whole number from 1 to {full_rank}, the shorter side of the "
            f"matrices; got {rank}."
        )
    if penalty is not None and not 0 <= penalty <= _LARGEST_PENALTY:
        raise InputError(f"The penalty must be from 0 to {_LARGEST_PENALTY:g}; got {penalty}.")


def _cross_validate(
    predictors: Predictors, labels: NDArray, rank: int | None, penalty: float | None, seed: int
) -> tuple[int, float]:
    if min(labels.sum(), (1 - labels).sum()) < _FEWEST_TO_CROSS_VALIDATE:
        raise InputError(
            f"Cross-validation needs at least {_FEWEST_TO_CROSS_VALIDATE} subjects in each class. "
            f"With fewer, give both the rank and the penalty."
        )
    folds = deal_folds(labels, np.zeros(len(labels), dtype=np.intp), np.random.default_rng(seed))
    penalty = None if penalty is None else float(penalty)
    choice = choose(
        predictors, labels[None].astype(np.float32), folds[None], rank=rank, penalty=penalty
    )
    return int(choice.rank[0]), float(choice.penalty[0])


def _factorise(coef: NDArray, rank: int) -> tuple[NDArray, NDArray, NDArray]:
    left, strengths, right = np.linalg.svd(coef, full_matrices=False)
    left, right = left[:, :rank], right[:rank].T
    signs = np.sign(right[np.abs(right).argmax(axis=0), np.arange(rank)])
    return left * signs, strengths[:rank], right * signs


def _split_offsets(offsets: NDArray, covariates: NDArray) -> tuple[float, NDArray]:
    """The intercept and covariate coefficients that add up to each subject's offset."""
    scaled, divisor = unit_range(covariates)
    slopes = np.linalg.lstsq(scaled, offsets - offsets.mean(), rcond=1e-9)[0] / divisor
    return float(np.mean(offsets - covariates @ slopes)), slopes


def _warn(message: str) -> None:
    warnings.warn(message, FeatmatchWarning, stacklevel=3)


@dataclass(frozen=True)
class Choice:
    """For each set of labels, the best rank and penalty."""

    rank: NDArray[np.intp]
    penalty: NDArray[np.float64]


def deal_folds(
    labels: NDArray, strata: NDArray[np.intp], rng: np.random.Generator
) -> NDArray[np.intp]:
    """A random fold for each subject, with every class of every stratum spread evenly."""
    order = np.lexsort((rng.random(len(labels)), strata, labels))
    return np.argsort(order) % N_FOLDS


def choose(
    predictors: Predictors,
    labels: Array,
    folds: NDArray[np.intp],
    *,
    rank: int | None = None,
    penalty: float | None = None,
) -> Choice:
    """Minimise the held-out log loss over what is not given. Ranks rise for as long as it falls.

    `labels` and `folds` have a row for each set of labels.
    """
    n, _, full_rank = predictors.matrices.shape
    total_variance = float(predictors.row_variance.sum()) * full_rank or 1.0
    penalties = (total_variance / n / _PRIOR_VARIANCES).tolist() if penalty is None else [penalty]
    choice = Choice(np.zeros(len(labels), dtype=np.intp), np.zeros(len(labels)))
    lowest = np.full(len(labels), np.inf)
    rising = np.arange(len(labels))
    for tried in range(1, full_rank + 1) if rank is None else [rank]:
        losses = _held_out_losses(predictors, labels[rising], folds[rising], tried, penalties)
        better = losses.min(axis=1) < lowest[rising] - _LEAST_GAIN / n
        rising, losses = rising[better], losses[better]
        if len(rising) == 0:
            break
        lowest[rising] = losses.min(axis=1)
        choice.rank[rising] = tried
        choice.penalty[rising] = np.take(penalties, losses.argmin(axis=1))
    return choice


def _held_out_losses(
    predictors: Predictors,
    labels: Array,
    folds: NDArray[np.intp],
    rank: int,
    penalties: Sequence[float],
) -> NDArray[np.float64]:
    """Sets of labels x penalties; infinite where not tried. Each fit starts from the one before."""
    n_sets, n = labels.shape
    held_out = (folds[:, None, :] == np.arange(N_FOLDS)[:, None]).reshape(-1, n)
    weights = (~held_out / (~held_out).sum(axis=1, keepdims=True)).astype(labels.dtype)
    labels = np.repeat(labels, N_FOLDS, axis=0)
    losses = np.full((n_sets, len(penalties)), np.inf)
    falling = np.ones(n_sets, dtype=bool)
    parameters = None
    for column, penalty in enumerate(penalties):
        rows = np.repeat(falling, N_FOLDS)
        problems = Likelihoods(predictors, labels[rows], weights[rows], rank, penalty)
        parameters, _ = problems.solve(parameters)
        loss = log_loss(problems.log_odds(parameters), problems.labels) * held_out[rows]
        losses[falling, column] = loss.reshape(-1, N_FOLDS * n).sum(axis=1) / n
        still = losses[falling, column] < losses[falling].min(axis=1) + _PAST_THE_BEST
        parameters = parameters[np.repeat(still, N_FOLDS)]
        falling[falling] = still
        if not falling.any():
            break
    return losses


def _checked_matrices(X: ArrayLike) -> NDArray[np.floating]:
    matrices = _numbers(X, "X")
    if matrices.ndim != 3 or matrices.size == 0:
        raise InputError(
            f"X must hold one matrix per subject, with shape (n, m1, m2); got {matrices.shape}."
        )
    return matrices


def _checked_labels(y: ArrayLike, n: int) -> NDArray[np.float64]:
    labels = _numbers(y, "y").astype(float)
    if labels.shape != (n,):
        raise InputError(f"y must have one value for each of the {n} matrices; got {labels.shape}.")
    if not np.isin(labels, (0, 1)).all():
        raise InputError("y must hold only 0 and 1. Compare it with the class to predict.")
    if np.ptp(labels) == 0:
        raise InputError(f"y has only one class ({labels[0]:g}); the model needs both 0 and 1.")
    return labels


def _checked_covariates(covariates: ArrayLike | None, n: int) -> NDArray[np.float64]:
    if covariates is None:
        return np.empty((n, 0))
    columns = _numbers(covariates, "covariates").astype(float)
    if columns.ndim not in (1, 2) or len(columns) != n:
        raise InputError(
            f"covariates must have one row for each of the {n} matrices; got {columns.shape}."
        )
    return columns if columns.ndim == 2 else columns[:, None]


def _numbers(values: ArrayLike, name: str) -> NDArray[np.floating]:
    is_single = getattr(values, "dtype", None) == np.float32
    try:
        numbers: NDArray = np.asarray(values, dtype=np.float32 if is_single else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a regular array of numbers ({error}). Turn categories into columns of "
            f"0 and 1, as pandas.get_dummies does."
        ) from None
    if not max(numbers.max(initial=0), -numbers.min(initial=0)) < _LARGEST_VALUE:
        place = np.argwhere(np.atleast_1d(~(np.abs(numbers) < _LARGEST_VALUE)))[0].tolist()
        raise InputError(
            f"{name}{place} is missing, infinite or beyond {_LARGEST_VALUE:g}. Fill it in, "
            f"rescale it, or leave that subject out."
        )
    return numbers
