"""The location and scale that make one study's logs comparable with the others'.

In each study a feature is modelled as `location + scale * (effect . covariate + noise)`, with
noise of variance 1 and the same effect in all studies. The effect is estimated from differences
within studies only, so a difference between studies cannot leak into it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featmatch.merging.sources import Source

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class _Fit:
    """One study's regression on the covariate: the first axis of each array is the feature."""

    count: Floats
    mean: Floats
    scale: Floats
    covariate_mean: Floats
    information: Floats
    score: Floats


def locations_and_scales(
    sources: Sequence[Source], rows: Sequence[NDArray[np.intp]], designs: Sequence[Floats]
) -> list[tuple[Floats, Floats]]:
    """For each source, what to subtract from each feature's logs and what to divide them by.

    `rows` has each feature's consensus row, and `designs` each injection's protected covariate.
    """
    fits = [_fit_source(source, design) for source, design in zip(sources, designs, strict=True)]
    size, terms = 1 + max(row.max(initial=0) for row in rows), designs[0].shape[1]
    count, total, score = np.zeros((size, 1)), np.zeros((size, terms)), np.zeros((size, terms))
    information = np.zeros((size, terms, terms))
    for fit, row in zip(fits, rows, strict=True):
        count[row, 0] += fit.count
        total[row] += fit.count[:, None] * fit.covariate_mean
        information[row] += fit.information
        score[row] += fit.score / fit.scale[:, None]
    effect, overall = _solve(information, score)[0], total / np.maximum(count, 1)
    expected = [
        (effect[row] * (fit.covariate_mean - overall[row])).sum(axis=1)
        for fit, row in zip(fits, rows, strict=True)
    ]
    return [(fit.mean - fit.scale * z, fit.scale) for fit, z in zip(fits, expected, strict=True)]


def _fit_source(source: Source, design: Floats) -> _Fit:
    used = source.real & np.isfinite(design).all(axis=1)
    if not used.any():  # only controls, which have no covariate
        used, design = source.real, np.zeros_like(design)
    parts = [vars(_fit(source.logs(block)[used], design[used])) for block in source.blocks()]
    return _Fit(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _fit(logs: NDArray[np.floating], design: Floats) -> _Fit:
    seen = np.isfinite(logs).astype(float)
    count = seen.sum(axis=0)
    mean = np.nansum(logs, axis=0) / np.where(count > 0, count, np.nan)
    centred = np.nan_to_num(logs - mean)
    covariate_mean = seen.T @ design / np.maximum(count, 1)[:, None]
    products = np.tensordot(seen.T, design[:, :, None] * design[:, None, :], axes=1)
    information = products - np.einsum("f,fi,fj->fij", count, covariate_mean, covariate_mean)
    score = centred.T @ design
    slope, rank = _solve(information, score)

    squares = (centred**2).sum(axis=0)
    freedom = count - 1 - rank
    variance = np.where(
        freedom >= 2,
        (squares - (slope * score).sum(axis=1)) / np.maximum(freedom, 1),
        squares / np.maximum(count - 1, 1),
    )
    # A constant feature has no scale to remove, and its rounding errors must not be magnified.
    varies = variance > (1e-9 * mean) ** 2 + 1e-12 * squares
    scale = np.sqrt(np.where(varies, variance, 1.0))
    return _Fit(count, mean, scale, covariate_mean, information, score)


def _solve(information: Floats, score: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Least-squares slopes and ranks. Terms have unit length, so one cut-off suits all."""
    strength, axes = np.linalg.eigh(information)
    known = strength > 1e-9
    along = np.einsum("fij,fi->fj", axes, score) * known / np.where(known, strength, 1)
    return np.einsum("fij,fj->fi", axes, along), known.sum(axis=1)
