"""The penalised likelihood of low-rank matrix logistic models, and L-BFGS on many of them at once.

Cross-validation and permutations need thousands of small fits to one design. Stepping them
together turns their matrix-vector products into matrix products, which SciPy's optimisers, one
problem at a time, cannot do.
"""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.linalg import orth
from scipy.special import expit

from featmatch.model.arrays import Array

_TYPICAL_CURVATURE = 0.2
"""A typical second derivative of the logistic loss, `p (1 - p)`, which is at most 1/4."""

_Pair = tuple[Array, Array, Array]
"""A step, the change of gradient along it, and their inverse inner product (0 to ignore them)."""

_MEMORY = 6
_SUFFICIENT_DECREASE = 1e-4


@dataclass(frozen=True)
class Predictors:
    """Subjects' centred matrices, with no more columns than rows, and their covariates."""

    matrices: Array
    basis: Array
    """Orthogonal columns of mean square 1 that span the intercept and the covariates."""
    row_variance: Array
    """The mean variance, over subjects, of the entries in each row of the matrices."""

    @classmethod
    def build(cls, matrices: Array, covariates: Array, dtype: DTypeLike = np.float32) -> Self:
        """Centre the matrices, so that single precision, which is twice as fast, is enough."""
        n, _, n_columns = matrices.shape
        centred = np.empty(matrices.shape, dtype=dtype)
        np.subtract(matrices, matrices.mean(axis=0), out=centred)
        flat = centred.reshape(n, -1)
        variance = np.einsum("ij,ij->j", flat, flat).reshape(-1, n_columns).mean(axis=1) / n
        basis = orth(np.column_stack([np.ones(n), unit_range(covariates)[0]]), rcond=1e-9)
        return cls(centred, (basis * n**0.5).astype(dtype), variance)

    @property
    def flat(self) -> Array:
        return self.matrices.reshape(len(self.matrices), -1)

    def residual(self, values: Array) -> Array:
        """What the intercept and covariates leave of rows of per-subject values."""
        return values - (values @ self.basis / len(self.basis)) @ self.basis.T


@dataclass(frozen=True)
class Likelihoods:
    """Weighted mean log loss plus `penalty / 2` times the coefficients' squared Frobenius norm.

    The objective is `sum_i w_i (log(1 + exp(t_i)) - y_i t_i) + penalty / 2 * ||B||^2`, with log
    odds `t_i = <B, X_i> + basis_i . c` and coefficients `B = L'R` of the given rank.

    Each row of `labels` (y) and `weights` (w) is one problem, with the parameters L, R and c. What
    the basis explains of `<B, X_i>` is moved into c: the model is the same, and the descent faster.
    """

    predictors: Predictors
    labels: Array
    weights: Array
    rank: int
    penalty: float

    def select(self, rows: NDArray[np.bool_]) -> Self:
        return replace(self, labels=self.labels[rows], weights=self.weights[rows])

    def solve(self, start: Array | None = None, *, precise: bool = False) -> tuple[Array, bool]:
        """The parameters at the minima, and whether all were reached.

        Unless `precise`, a fit ends when a step promises its log likelihood, summed over the
        subjects, less than 0.02. That is far below the sampling error.
        """
        tolerance = 1e-13 if precise else min(0.02 / self.labels.shape[1], 1e-4)
        start = self.spectral_start() if start is None else start
        return minimise(self, start, tolerance=tolerance, max_steps=5000 if precise else 500)

    def spectral_start(self) -> Array:
        """The leading right singular vectors of the gradient at zero, and zeros for the rest.

        The first step of descent from here is the gradient's best approximation of this rank.
        """
        k = len(self.labels)
        share = np.vecdot(self.labels, self.weights)[:, None]
        gradient = self._pull_back(self.weights * (self.labels - share))
        gram = _transposed(gradient / self._row_curvature[:, None]) @ gradient
        right = _transposed(np.linalg.eigh(gram).eigenvectors[:, :, -self.rank :])
        left = np.zeros((k, self.rank, gradient.shape[1]), dtype=gradient.dtype)
        return _pack(left, right, np.log(share / (1 - share)) * self.predictors.basis.mean(axis=0))

    def coefficients(self, parameters: Array) -> Array:
        left, right, _ = self._unpack(parameters)
        return _transposed(left) @ right

    def log_odds(self, parameters: Array) -> Array:
        scores = self.coefficients(parameters).reshape(len(parameters), -1) @ self.predictors.flat.T
        offsets = self._unpack(parameters)[2] @ self.predictors.basis.T
        return self.predictors.residual(scores) + offsets

    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        left, right, _ = self._unpack(parameters)
        log_odds = self.log_odds(parameters)
        errors = self.weights * (expit(log_odds) - self.labels)
        gradient = self._pull_back(errors)
        left_gram, right_gram = left @ _transposed(left), right @ _transposed(right)
        value = np.vecdot(self.weights, log_loss(log_odds, self.labels))
        value += self.penalty / 2 * (left_gram * right_gram).sum(axis=(1, 2))
        # At full rank the right factor stays a rotation, which leaves a convex problem.
        right_moves = self.rank < right.shape[2]
        return value, _pack(
            right @ _transposed(gradient) + self.penalty * right_gram @ left,
            (left @ gradient + self.penalty * left_gram @ right) * right_moves,
            errors @ self.predictors.basis,
        )

    def precondition(self, parameters: Array, gradient: Array) -> Array:
        left, _, _ = self._unpack(parameters)
        by_left, by_right, by_basis = self._unpack(gradient)
        right_curvature = np.vecdot(left * self._row_curvature, left)[:, :, None] + 1e-4
        return _pack(
            by_left / self._row_curvature, by_right / right_curvature, by_basis / _TYPICAL_CURVATURE
        )

    @property
    def _row_curvature(self) -> Array:
        curvature = _TYPICAL_CURVATURE * self.predictors.row_variance + self.penalty
        return np.where(curvature > 0, curvature, np.inf)

    def _pull_back(self, errors: Array) -> Array:
        """From a gradient in the log odds to the gradient in the coefficient matrix."""
        gradient = self.predictors.residual(errors) @ self.predictors.flat
        return gradient.reshape(len(errors), *self.predictors.matrices.shape[1:])

    def _unpack(self, parameters: Array) -> tuple[Array, Array, Array]:
        _, n_rows, n_columns = self.predictors.matrices.shape
        first, second = self.rank * n_rows, self.rank * (n_rows + n_columns)
        return (
            parameters[:, :first].reshape(-1, self.rank, n_rows),
            parameters[:, first:second].reshape(-1, self.rank, n_columns),
            parameters[:, second:],
        )


def log_loss(log_odds: Array, labels: Array) -> Array:
    return np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(log_odds, 0) - labels * log_odds


def unit_range(covariates: Array) -> tuple[Array, Array]:
    """Columns centred and scaled to a range of 1, and the divisors: infinite for constant ones."""
    divisor = np.ptp(covariates, axis=0)
    divisor[divisor == 0] = np.inf
    return (covariates - covariates.mean(axis=0)) / divisor, divisor


def _pack(*parts: Array) -> Array:
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def _transposed(stack: Array) -> Array:
    return stack.swapaxes(1, 2)


class Problems(Protocol):
    """Smooth objectives, one for each row of parameters."""

    def evaluate(self, parameters: Array) -> tuple[Array, Array]:
        """The objectives and their gradients."""

    def precondition(self, parameters: Array, gradient: Array) -> Array:
        """The gradients times a rough inverse Hessian."""

    def select(self, rows: NDArray[np.bool_]) -> Self: ...


# Where covariates separate the classes, a trial step can overflow. It then fails like any other.
@np.errstate(over="ignore", invalid="ignore")
def minimise(
    problems: Problems, start: Array, *, tolerance: float, max_steps: int
) -> tuple[Array, bool]:
    """The minimisers, and whether all came to expect less than `tolerance` from a further step."""
    solution, point, unfinished = start.copy(), start, np.arange(len(start))
    value, gradient = problems.evaluate(point)
    history: list[_Pair] = []
    length = np.ones(len(start), dtype=start.dtype)
    scale = np.ones_like(length)
    for _ in range(max_steps):
        step = _direction(problems, point, gradient, history, scale) * length[:, None]
        slope = np.vecdot(step, gradient)
        # The first step is taken however little it gains. Under a heavy penalty the coefficients
        # stay tiny, but an AUC still needs their direction.
        going = -slope > (tolerance if history else 0)
        if not going.all():
            solution[unfinished] = point
            if not going.any():
                return solution, True
            problems = problems.select(going)
            unfinished, point, value, gradient, step, slope, length, scale = (
                rows[going]
                for rows in (unfinished, point, value, gradient, step, slope, length, scale)
            )
            history = [(s[going], y[going], rho[going]) for s, y, rho in history]

        trial = point + step
        new_value, new_gradient = problems.evaluate(trial)
        change = new_gradient - gradient
        failed = ~(new_value <= value + _SUFFICIENT_DECREASE * slope)
        curvature = np.vecdot(step, change)
        rho = _ratio(np.ones_like(curvature), curvature, ~failed & (curvature > 0), 0)
        step[failed] = change[failed] = 0
        history = [*history[1 - _MEMORY :], (step, change, rho)]
        stiffness = np.vecdot(change, problems.precondition(trial, change))
        scale = _ratio(curvature, stiffness, rho > 0, scale)
        # A failed step is tried again, shortened to the minimum of the parabola through it.
        shortening = _ratio(-slope / 2, new_value - value - slope, failed, 1)
        length = np.where(failed, length * np.fmax(shortening, 0.02), 1)
        for new, old in ((trial, point), (new_value, value), (new_gradient, gradient)):
            new[failed] = old[failed]
        point, value, gradient = trial, new_value, new_gradient
    solution[unfinished] = point
    return solution, False


def _direction(
    problems: Problems, point: Array, gradient: Array, history: list[_Pair], scale: Array
) -> Array:
    """`-H g`, for the gradient `g` and the inverse Hessian `H` of L-BFGS's two-loop recursion.

    `H` starts as `scale` times the preconditioner. Each remembered step `s`, with its change of
    gradient `y` and `rho = 1 / (s . y)`, updates it to
    `(I - rho s y') H (I - rho y s') + rho s s'`.
    """
    direction = -gradient
    weights = []
    for step, change, rho in reversed(history):
        weights.append(rho * np.vecdot(step, direction))
        direction -= weights[-1][:, None] * change
    direction = problems.precondition(point, direction) * scale[:, None]
    for (step, change, rho), weight in zip(history, reversed(weights), strict=True):
        direction += (weight - rho * np.vecdot(change, direction))[:, None] * step
    return direction


def _ratio(top: Array, bottom: Array, where: NDArray[np.bool_], otherwise: Array | int) -> Array:
    return np.divide(top, bottom, out=np.full_like(top, otherwise), where=where)
