"""Each subject's matrix of features by time points, scaled on the training subjects alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse

from featmatch.association.descent import unit_range
from featmatch.association.roster import Question, Roster, visit_weights
from featmatch.model.errors import InputError
from featmatch.model.study import features_by_method
from featmatch.model.wording import quoted
from featmatch.outcomes import as_labels, indicators, names_groups, words_first
from featmatch.preprocessing import infer_scale, log_values
from featmatch.preprocessing.profiles import FEWEST_FEATURES, best_detected, log_dilution

MAX_VALUES = 200_000_000
_LEAST_DETECTED = 0.2
_FEWEST_DETECTIONS = 3
_OUTLIER_LIMIT = 4.0
_SUBJECTS_PER_COLUMN = 4

Singles = NDArray[np.float32]


@dataclass(frozen=True)
class _StudyLogs:
    """One study's samples on one LC method: logs, subjects, effects to remove, visit weights."""

    logs: Singles
    member: NDArray[np.intp]
    nuisance: NDArray[np.float64]
    weights: sparse.csr_array


@dataclass(frozen=True)
class Measurements:
    """The logs as read. Every correction is fitted inside a fold, by `matrices`."""

    studies: list[_StudyLogs]
    n_time_points: int
    remove_dilution: bool
    notes: list[str]

    @classmethod
    def gather(
        cls, study: AnnData, roster: Roster, covariates: NDArray[np.float64], question: Question
    ) -> Self:
        samples, n_points = roster.samples, len(roster.time_points.labels)
        n_values = max(len(samples), len(roster.members) * n_points) * study.n_vars
        if n_values > MAX_VALUES:
            raise InputError(
                f"The subjects' matrices would hold {n_values:,} values; the limit is "
                f"{MAX_VALUES:,}. Use fewer features or fewer --bins."
            )
        member = samples["member"].to_numpy()
        weights = visit_weights(member, samples["point"].to_numpy(), roster.time_points)
        batch = pd.Series("", index=samples.index)
        if question.remove_batches and "batch" in study.obs:
            batch = as_labels(study.obs["batch"].iloc[samples.index])

        studies, scales = [], []
        for name, rows in samples.groupby("study").indices.items():
            values = np.asarray(study.X)[samples.index[rows]]
            scale = infer_scale(values) if question.scale == "auto" else question.scale
            scales.append(f"{scale} in {name}" if name else scale)
            logs = log_values(values, scale, question.zeros).astype(np.float32, copy=False)
            factors = [indicators(column.iloc[rows]) for column in (samples["point"], batch)]
            nuisance = np.hstack([*factors, covariates[rows]])
            studies += [
                _StudyLogs(own, member[rows[run]], nuisance[run], weights[:, rows[run]])
                for own, run in _by_method(logs, values, study.var)
            ]
        is_case = roster.members["case"].to_numpy(dtype=float)
        if all(_explains(part.nuisance, is_case[part.member]) for part in studies):
            raise InputError(
                "The outcome follows exactly from the batches, time points or covariates, so its "
                "effects cannot be told from theirs. Leave out the --covariate that repeats it; "
                "if cases and controls were run in separate batches, no analysis can part the two."
            )
        notes = [f"Values were taken as {', '.join(scales)}."]
        removed = {
            "dilution": question.remove_dilution and study.n_vars >= FEWEST_FEATURES,
            "study": len(studies) > 1,
            "batch": batch.nunique() > 1,
            "time point": True,
        } | dict.fromkeys(question.covariates, True)
        effects = ", ".join(effect for effect, applies in removed.items() if applies)
        notes.append(f"Effects removed from the features inside each fold: {effects}.")
        return cls(studies, n_points, question.remove_dilution, notes)

    def matrices(self, training: NDArray[np.bool_]) -> Singles:
        """Subjects x time points x features, for everyone; 0 where a study lacks the feature."""
        shape = (len(training) * self.n_time_points, self.studies[0].logs.shape[1])
        total, weight = np.zeros(shape, dtype=np.float32), np.zeros(shape, dtype=np.float32)
        for part in self.studies:
            scores, kept = _standardise(part, training[part.member], self.remove_dilution)
            total[:, kept] += part.weights @ scores
            np.add(weight, part.weights.sum(axis=1)[:, None], out=weight, where=kept)
        if not total.any():
            raise InputError(
                "No feature is left to analyse: each is constant, mostly missing, or wholly "
                "explained by the batches and covariates."
            )
        np.divide(total, weight, out=total, where=weight > 0)
        return total.reshape(len(training), self.n_time_points, -1)


def _by_method(
    logs: Singles, values: NDArray[np.floating], features: pd.DataFrame
) -> Iterator[tuple[Singles, NDArray[np.intp]]]:
    """Each LC method's logs and samples, so that a specimen which it lacks is no non-detect."""
    if "method" not in features:
        yield logs, np.arange(len(logs))
        return
    for columns in features_by_method(features).values():
        own = np.isin(np.arange(len(features)), columns)
        run = np.flatnonzero(np.isfinite(values[:, own]).any(axis=1))
        if len(run):
            yield np.where(own, logs[run], np.float32(np.nan)), run


def _explains(columns: NDArray[np.float64], values: NDArray[np.float64]) -> bool:
    scaled, centred = unit_range(columns)[0], values - values.mean()
    return np.allclose(scaled @ np.linalg.lstsq(scaled, centred, rcond=1e-9)[0], centred, atol=1e-6)


def _standardise(
    part: _StudyLogs, training: NDArray[np.bool_], remove_dilution: bool
) -> tuple[Singles, NDArray[np.bool_]]:
    """Z-scores of all of a study's samples, and which features they are for.

    `z = (log - dilution - nuisance @ effects) / sd`, where the effects and `sd` are fitted to the
    training samples, so that nothing of a held-out subject enters the model.
    """
    seen = part.logs[training]
    detections = np.count_nonzero(~np.isnan(seen), axis=0)
    kept = detections >= max(_FEWEST_DETECTIONS, _LEAST_DETECTED * len(seen))
    kept &= np.fmax.reduce(seen, initial=np.nan) > np.fmin.reduce(seen, initial=np.nan)
    values = part.logs[:, kept]
    if not kept.any():
        return values, kept
    if remove_dilution and kept.sum() >= FEWEST_FEATURES:
        best = values[:, best_detected(detections[kept])]
        values -= log_dilution(best, np.nanmean(best[training], axis=0))[:, None]
    # Most gaps are peaks below the detection limit.
    np.copyto(values, np.fmin.reduce(values[training]), where=np.isnan(values))
    values -= values[training].mean(axis=0)
    before = values[training].std(axis=0)

    known = part.nuisance[training]
    nuisance = (part.nuisance - known.mean(axis=0)) / unit_range(known)[1]
    effects = np.linalg.pinv(nuisance[training], rcond=1e-9).astype(np.float32) @ values[training]
    values -= nuisance.astype(np.float32) @ effects
    spread = values[training].std(axis=0)
    values /= np.where(spread > 1e-3 * before, spread, np.inf)
    return np.clip(values, -_OUTLIER_LIMIT, _OUTLIER_LIMIT, out=values), kept


def principal_axes(matrices: Singles) -> Singles:
    """Features x axes: orthonormal directions that span the subjects' columns.

    A ridge fit lies in their span, so fitting along them changes nothing but the cost: there
    are no more axes than columns, and the entries along them are uncorrelated.
    """
    columns = matrices.reshape(-1, matrices.shape[2])
    is_wide = columns.shape[0] < columns.shape[1]
    gram = columns @ columns.T if is_wide else columns.T @ columns
    variances, axes = np.linalg.eigh(gram)
    kept = variances > 1e-6 * variances[-1]
    return columns.T @ (axes[:, kept] / np.sqrt(variances[kept])) if is_wide else axes[:, kept]


def along(matrices: Singles, axes: Singles) -> Singles:
    """Subjects x axes x time points, as the model takes them."""
    rotated = matrices.reshape(-1, matrices.shape[2]) @ axes
    return rotated.reshape(*matrices.shape[:2], -1).swapaxes(1, 2)


def sample_covariates(covariates: pd.DataFrame, roster: Roster) -> NDArray[np.float64]:
    """A row for each sample used. Numbers stay numbers; groups become one indicator each.

    A visit without a value takes it from the subject's other visits.
    """
    columns = [np.empty((len(roster.samples), 0))]
    for name, given in covariates.loc[roster.samples.index].items():
        has_too_many = given.nunique() - 1 > len(roster.members) / _SUBJECTS_PER_COLUMN
        is_number = given.dtype.kind == "f" and (has_too_many or not names_groups(given))
        own = given.groupby(roster.samples["member"])
        values = given.where(given.notna(), own.transform("mean" if is_number else "first"))
        if is_number:
            columns.append(values.fillna(values.mean()).to_numpy()[:, None])
        elif has_too_many:
            raise InputError(
                f"--covariate {name!r} is text with {values.nunique()} values "
                f"({quoted(words_first(values.dropna().unique()), 5)}), too many for "
                f"{len(roster.members)} subjects. If it is a number, empty the cells that are not."
            )
        else:
            columns.append(indicators(values))
    return np.hstack(columns)


def subject_covariates(by_sample: NDArray[np.float64], roster: Roster) -> NDArray[np.float64]:
    """The model's unpenalised columns: the study, and each covariate's mean over the visits."""
    means = pd.DataFrame(by_sample).groupby(roster.samples["member"].to_numpy()).mean()
    return np.hstack([indicators(roster.members["study"]), means.to_numpy(dtype=float)])
