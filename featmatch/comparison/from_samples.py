"""Each feature's effect within each study that has samples."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import structured_to_unstructured
from scipy.special import gammaln, stdtr

from featmatch.comparison.design import BEYOND_CHANCE, Design, Model, UntestableError
from featmatch.comparison.inputs import Study
from featmatch.comparison.records import (
    ON_DILUTION,
    SD,
    SD_PER_UNIT,
    STUDY_COLUMNS,
    StudyDesign,
    StudyEffects,
)
from featmatch.comparison.selection import Selection
from featmatch.comparison.statistics import Estimates, combined_z, p_values, z_scores
from featmatch.merging.harmonising import Corrections
from featmatch.merging.harmonising.acquisition import Acquisition
from featmatch.merging.harmonising.correction import CorrectedBlock, Corrector
from featmatch.model.arrays import Flags, Floats, Indices
from featmatch.model.errors import InputError
from featmatch.model.progress import Progress
from featmatch.model.wording import counted, quoted
from featmatch.preprocessing.profiles import row_medians

_FAILED_FACTOR = 3
"""An injection has failed if it shows so many times fewer features, or is so many times as far."""
_FEWEST_TO_JUDGE = 30
_MODELS_KEPT = 16
_LARGEST_LOG = 100
_ROW = np.dtype([(name, float) for name in STUDY_COLUMNS])


@dataclass
class SampleEffects:
    """The studies' effects, and what there is to say about how they were found."""

    studies: list[StudyEffects] = field(default_factory=list)
    corrections: list[Corrections] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    exclusions: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Why a study, or one of its LC methods, could not be tested."""


def estimate_effects(
    studies: Sequence[Study],
    selection: Selection,
    n_features: int,
    fewest_subjects: int,
    progress: Progress,
) -> SampleEffects:
    """Fit each study in turn. A repeated specimen or person counts once for each feature."""
    _require_variation_within_a_study(selection)
    found, is_tested = SampleEffects(), np.zeros(n_features, dtype=bool)
    for number, study in enumerate(studies):
        progress("Testing features", number, len(studies))
        table = np.full((n_features, len(STUDY_COLUMNS)), np.nan)
        designs, failures = {}, {}
        for run in study.acquisitions():
            try:
                test = _Test(run, study, selection, is_tested[run.columns], fewest_subjects)
                table[run.columns] = test.effects()
            except UntestableError as reason:
                failures[run.method] = str(reason)
                continue
            designs[run.method] = test.described()
            found.corrections.append(test.corrector.record)
            found.cautions += test.cautions()
            found.exclusions += test.exclusions()
        found.problems += _problems(study.name, failures, is_unused=not designs)
        if designs:
            effects = pd.DataFrame(table, columns=STUDY_COLUMNS)
            found.studies.append(StudyEffects(_over_methods(designs), effects))
            is_tested |= effects["effect"].notna().to_numpy()
    if not found.studies:
        raise InputError(
            f"Cannot test {selection.outcome!r}: {'; '.join(found.problems[:5])}. "
            "Check the samples' metadata, --case, --control and each --covariate."
        )
    if n_repeats := selection.samples["is_repeat"].sum():
        found.exclusions.append(
            f"{n_repeats:,} samples repeat a specimen or subject of an earlier study, and were "
            "used only for features that no earlier study tested."
        )
    return found


def _over_methods(designs: dict[str | None, StudyDesign]) -> StudyDesign:
    """A study's design: the counts of its largest LC method, and all that any method needed."""
    each = designs.values()
    terms = {term.rpartition(" (")[0]: term for one in each for term in one.adjusted_for}
    return replace(
        max(each, key=lambda one: one.n_samples),
        samples_by_method={method: one.n_samples for method, one in designs.items() if method},
        adjusted_for=(*terms.values(),),
        has_non_detects=any(one.has_non_detects for one in each),
        has_unmeasured_batches=any(one.has_unmeasured_batches for one in each),
        used_sandwich=any(one.used_sandwich for one in each),
    )


def _problems(study: str, failures: dict[str | None, str], *, is_unused: bool) -> list[str]:
    """Why each LC method could not be tested; said once where all fail for one reason."""
    if is_unused and len(reasons := set(failures.values())) == 1:
        return [f"{study} {reasons.pop()}"]
    return [" ".join(filter(None, [study, method, why])) for method, why in failures.items()]


def _require_variation_within_a_study(selection: Selection) -> None:
    by_study = selection.samples.groupby("study", sort=False)["outcome"]
    if by_study.ngroups < 2 or by_study.nunique().max() > 1 or by_study.first().nunique() < 2:
        return
    held = "; ".join(
        f"{name} has only "
        f"{('controls', 'cases')[int(value)] if selection.contrast else f'{value:g}'}"
        for name, value in by_study.first().items()
    )
    raise InputError(
        f"The outcome {selection.outcome!r} is confounded with the study ({held}), so its "
        "effect cannot be told from the difference between the studies. It must vary within one."
    )


class _Test:
    """The outcome against every feature of one study's LC method."""

    def __init__(
        self,
        run: Acquisition,
        study: Study,
        selection: Selection,
        was_tested: Flags,
        fewest_subjects: int,
    ) -> None:
        self._run, self._selection = run, selection
        self._label = " ".join(filter(None, [study.name, run.method]))
        self._study = study.name
        samples = selection.samples.reindex(run.rows).reset_index(drop=True)
        covariates = selection.covariates.reindex(run.rows).reset_index(drop=True)
        samples = samples.dropna(subset="outcome")
        has_failed = _failed(run, samples, has_groups=selection.contrast is not None)
        self._failed = list(run.samples["sample"].iloc[samples.index[has_failed]])
        samples = samples[~has_failed]

        def fitter(chosen: pd.DataFrame) -> _Fitter:
            has_groups = selection.contrast is not None
            return _Fitter(
                Design(
                    run,
                    chosen,
                    covariates,
                    study.steps,
                    has_groups,
                    fewest_subjects,
                    selection.outcome,
                )
            )

        self._whole = fitter(samples)
        self._plans = [(self._whole, np.ones_like(was_tested))]
        is_repeat = samples["is_repeat"].astype(bool)
        self._has_repeats = bool(is_repeat.any())
        if self._has_repeats:
            self._plans = [(self._whole, ~was_tested)]
            with suppress(UntestableError):
                self._plans.append((fitter(samples[~is_repeat]), was_tested))

        outcome = np.full((len(run.rows), 1), np.nan)
        outcome[samples.index, 0] = samples["outcome"] - samples["outcome"].mean()
        outcome /= np.sqrt(np.nansum(outcome**2))
        steps = [step for step in study.steps if step != "batch"]
        self.corrector = Corrector(run, steps, selection.outcome, outcome)

    def effects(self) -> Floats:
        """The run's features x `STUDY_COLUMNS`."""
        table = np.full(len(self._run.columns), np.nan, dtype=_ROW)
        for block in map(self.corrector.corrected, self._run.blocks()):
            for fitter, features in self._plans:
                if (wanted := features[block.features]).any():
                    fitter.fit(block, wanted, table[block.features])
        if np.isnan(table["effect"]).all():
            raise UntestableError(
                "only repeats the samples of an earlier study"
                if self._has_repeats
                else "has no feature that varies and is detected often enough"
            )
        if self._run.study.scale != "raw":  # The base of the logs is unknown.
            table["log2_fold_change"] = table["level_ratio"] = np.nan
        return structured_to_unstructured(table)

    def described(self) -> StudyDesign:
        design, selection = self._whole.design, self._selection
        specimens = design.samples.drop_duplicates("specimen")
        is_grouped = specimens["cluster"].duplicated().any()
        return StudyDesign(
            name=self._study,
            source="samples",
            unit=SD if selection.contrast else f"{SD_PER_UNIT} of {selection.outcome}",
            outcome=selection.outcome,
            contrast=selection.contrast,
            n_samples=len(specimens),
            n_subjects=self._whole.model.n_subjects,
            n_cases=int(specimens["outcome"].sum()) if selection.contrast else None,
            n_injections=len(design.rows),
            grouped_by=specimens["grouped_by"].iloc[0] if is_grouped else None,
            adjusted_for=tuple(map(str, design.terms)),
            has_non_detects=any(fitter.met_non_detects for fitter, _ in self._plans),
            has_unmeasured_batches=any(fitter.met_unmeasured for fitter, _ in self._plans),
            used_sandwich=any(fitter.used_sandwich for fitter, _ in self._plans),
        )

    def cautions(self) -> list[str]:
        if not self._whole.design.follows_order:
            return []
        return [
            f"In {self._label} the outcome follows the injection order, so drift along the run "
            "could pass for an effect. The model allows for the order, which costs power."
        ]

    def exclusions(self) -> list[str]:
        if not self._failed:
            return []
        n_failed = len(self._failed)
        return [
            f"In {self._label}, {counted(n_failed, 'injection')} that lacked most of the usual "
            f"features or lay far from all others {'was' if n_failed == 1 else 'were'} left out "
            f"({quoted(self._failed, 3)})."
        ]


def _failed(run: Acquisition, samples: pd.DataFrame, *, has_groups: bool) -> pd.Series:
    """Mark the injections that show far fewer features than their peers, or far stranger values.

    An injection must stand out from both its batch and its class. Its distance is the median size
    of its robust z-scores, after its dilution.
    """
    logs = run.probe_logs[samples.index]
    if logs.shape[1] < _FEWEST_TO_JUDGE or samples.empty:
        return pd.Series(False, index=samples.index)
    ratios = logs - row_medians(logs.T)
    deviations = np.abs(ratios - row_medians(ratios)[:, None])
    distance = row_medians(deviations / np.maximum(row_medians(deviations.T), 1e-9))
    facts = pd.DataFrame({"shown": np.isfinite(logs).sum(axis=1), "distance": distance})
    in_batch, in_class = (
        facts.groupby(np.asarray(peers)).transform("median")
        for peers in (run.batch[samples.index], samples["outcome"] * has_groups)
    )
    is_empty = _FAILED_FACTOR * facts["shown"] < np.fmin(in_batch, in_class)["shown"]
    is_far = distance > _FAILED_FACTOR * np.fmax(in_batch, in_class)["distance"].clip(lower=1)
    return (is_empty | is_far).set_axis(samples.index)


class _Fitter:
    """Fits a design to blocks of features, each on the batches that measured it."""

    def __init__(self, design: Design) -> None:
        self.design, self.model = design, Model(design)
        self._model_of = lru_cache(_MODELS_KEPT)(self._partial_model)
        self.met_non_detects = self.met_unmeasured = self.used_sandwich = False
        self._level: Estimates | None = None

    def fit(self, block: CorrectedBlock, wanted: Flags, table: np.ndarray) -> None:
        """Write the rows of the wanted features that vary and are detected often enough."""
        rows = self.design.rows
        filled, measured = block.filled(rows), block.measured[rows]
        seen = np.isfinite(block.logs[rows])
        for model, kept, features in self._by_batches(measured, wanted):
            values, detected = filled[:, features][kept], seen[:, features][kept]
            n_detected = np.count_nonzero(model.subjects @ detected, axis=0)
            varies = np.ptp(values, axis=0) > 1e-9 * np.abs(values[0])
            testable = varies & (n_detected >= model.fewest_detected)
            if not testable.all():
                values, detected = values[:, testable], detected[:, testable]
            if testable.any():
                found = self._estimates(model, values, detected)
                if block.dilution is not None:
                    self._add_dilution(model, values, detected, block.dilution[rows], kept, found)
                table[features[testable]] = found

    def _by_batches(
        self, measured: Flags, wanted: Flags
    ) -> Iterator[tuple[Model, Flags | slice, Indices]]:
        """Each model that is needed, with its injections and its features."""
        is_whole = measured.all(axis=0)
        yield self.model, slice(None), np.flatnonzero(wanted & is_whole)
        by_pattern: dict[bytes, list[int]] = {}
        for feature in np.flatnonzero(wanted & ~is_whole):
            by_pattern.setdefault(measured[:, feature].tobytes(), []).append(int(feature))
        for pattern, features in by_pattern.items():
            if model := self._model_of(pattern):
                self.met_unmeasured = True
                yield model, measured[:, features[0]], np.array(features)

    def _partial_model(self, measured: bytes) -> Model | None:
        with suppress(UntestableError):
            return Model(self.design, np.frombuffer(measured, dtype=bool))
        return None

    def _estimates(self, model: Model, values: Floats, detected: Flags) -> np.ndarray:
        fit, found = model.fit(values), np.full(values.shape[1], np.nan, dtype=_ROW)
        self.met_non_detects |= not detected.all()
        self.used_sandwich |= bool((fit.freedom < model.solver.freedom - 1e-6).any())
        found["effect"], found["se"] = hedges_g(fit, model.solver.freedom)
        found["p_value"], found["log2_fold_change"] = _p_values(fit), fit.coefficient / np.log(2)
        found["n_subjects"] = model.n_subjects
        found["n_cases"] = model.n_case_subjects if self.design.has_groups else np.nan
        return found

    def _add_dilution(
        self,
        model: Model,
        values: Floats,
        detected: Flags,
        dilution: Floats,
        kept: Flags | slice,
        found: np.ndarray,
    ) -> None:
        """Add the columns `ON_DILUTION`."""
        if self._level is None:
            self._level = self.model.fit(dilution[:, None])
        difference = self._level.coefficient[0]
        found["level_ratio"] = np.exp(difference.clip(-_LARGEST_LOG, _LARGEST_LOG))
        found["level_z"] = z_scores(self._level.coefficient, _p_values(self._level))
        fit = model.fit(values + dilution[kept, None])
        found["uncorrected"], found["uncorrected_se"] = hedges_g(fit, model.solver.freedom)
        found["uncorrected_p_value"] = _p_values(fit)

        # Only an effect that goes with the level can come from the dilute samples' non-detects.
        found["cautious_p_value"] = found["p_value"]
        at_risk = ~detected.all(axis=0) & (found["effect"] * difference > 0)
        if at_risk.any():
            raised = without_lost_peaks(model, values[:, at_risk], detected[:, at_risk], difference)
            fit = model.fit(raised)
            p_value = np.where(fit.coefficient * difference > 0, _p_values(fit), 1)
            found["cautious_p_value"][at_risk] = np.maximum(p_value, found["p_value"][at_risk])


def hedges_g(fit: Estimates, freedom: int) -> tuple[Floats, Floats]:
    """The coefficient in standard deviations, without the bias of small studies; and its error.

    `g = J b / s`, where `J = gamma(m / 2) / (sqrt(m / 2) gamma((m - 1) / 2))` for `m` degrees of
    freedom. Its variance is `(se / s)^2 + g^2 / (2 (m + 2))`, of which the second term is the error
    of `s`. For two groups and no covariate, these are metafor's `escalc(measure="SMD")`.
    """
    unbiasing = np.exp(gammaln(freedom / 2) - gammaln((freedom - 1) / 2)) / np.sqrt(freedom / 2)
    g = unbiasing * fit.coefficient / fit.spread
    return g, np.sqrt((fit.se / fit.spread) ** 2 + g**2 / (2 * (freedom + 2)))


def _p_values(fit: Estimates) -> Floats:
    return 2 * stdtr(fit.freedom, -np.abs(fit.coefficient / fit.se))


# What can be told where the samples' overall level goes with the outcome.
#
# A shift of most features cannot be told from dilution. If it is dilution, leaving it in moves
# every feature. If it is biology, removing it makes the unchanged features seem to move the other
# way. So each study is tested both ways, and where there is doubt, a finding must hold in both.

_MOVED_P_VALUE = 0.05
_LOPSIDED_SHARE = 0.12
"""With so many features moved one way, the estimate of dilution may have moved with them."""
_TREND_P_VALUE = 0.3


def where_in_doubt(studies: Sequence[StudyEffects], method: pd.Series) -> list[StudyEffects]:
    """The studies, with their tests on dilution kept only for the features that are in doubt.

    The studies are judged singly and together: a shift that each is too small to show still adds
    up to false findings. `method` is each feature's LC method.
    """
    effect, p_value, level, size = np.array(
        [study.table[["effect", "p_value", "level_z", "n_subjects"]] for study in studies]
    ).transpose(2, 0, 1)
    z = np.where(np.isnan(level), np.nan, z_scores(effect, p_value))
    groups = pd.factorize(method)[0]
    in_all = _is_doubtful(combined_z(level, np.sqrt(size)), combined_z(z, np.sqrt(size)), groups)
    settled = []
    for study, own_level, own_z in zip(studies, level, z, strict=True):
        table, is_doubtful = study.table.copy(), in_all | _is_doubtful(own_level, own_z, groups)
        table.loc[~is_doubtful, list(ON_DILUTION)] = np.nan
        table["p_value"] = table["cautious_p_value"].fillna(table["p_value"])
        settled.append(StudyEffects(study.design, table))
    return settled


def _is_doubtful(level_z: Floats, z: Floats, method: np.ndarray) -> Flags:
    """Whether the level follows the outcome beyond chance, or many features go against its trend.

    The second catches a shift that noisy dilution hides.
    """
    goes_against = pd.Series((p_values(z) < _MOVED_P_VALUE) & (z * level_z < 0), dtype=float)
    share = goes_against.where(np.isfinite(z)).groupby(method).transform("mean").to_numpy()
    return p_values(level_z) < np.where(share > _LOPSIDED_SHARE, _TREND_P_VALUE, BEYOND_CHANCE)


def without_lost_peaks(
    model: Model, filled: Floats, detected: Flags, level_difference: float
) -> Floats:
    """The values with non-detects raised towards the mean, as far as dilution can explain them.

    Detection fades gradually, so dilute samples also lose peaks that lie above the lowest one seen.
    Filling those as low invents a difference, with the correction and without. However detection
    fades, a shift of `d` in the logs changes the share of non-detects by at most `d` times the
    highest density of the logs.
    """
    mean = filled.mean(axis=0, where=detected)
    spread = np.maximum(filled.std(axis=0, where=detected), 1e-9)
    most = abs(level_difference) / (np.sqrt(2 * np.pi) * spread)
    observed = np.abs(model.fit(detected.astype(float)).coefficient)
    return filled + ~detected * (mean - filled) * most / np.maximum(observed, most + 1e-300)
