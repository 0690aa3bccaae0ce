"""Each feature's effect within each study that has samples."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import gammaln, stdtr

from featmatch.comparison.design import BEYOND_CHANCE, Design, Model, UntestableError
from featmatch.comparison.inputs import Study
from featmatch.comparison.linear_models import Estimates
from featmatch.comparison.records import (
    ESTIMATES,
    SD,
    SD_PER_UNIT,
    STUDY_COLUMNS,
    UNCORRECTED,
    StudyDesign,
    StudyEffects,
)
from featmatch.comparison.selection import Selection
from featmatch.merging.harmonising import Corrections
from featmatch.merging.harmonising.acquisition import Acquisition, Flags, Floats
from featmatch.merging.harmonising.correction import CorrectedBlock, Corrector
from featmatch.model.errors import InputError
from featmatch.model.progress import Progress
from featmatch.model.wording import counted, quoted
from featmatch.preprocessing.dilution import row_medians

_FAILED_FACTOR = 3
"""An injection has failed if it shows so many times fewer features, or lies so many times further."""
_FEWEST_TO_JUDGE = 30
_LOPSIDED_SHARE = 0.12
"""With so many features moved one way, the estimate of dilution may have moved with them."""
_MOVED_P_VALUE = 0.05
_HINT_P_VALUE = 0.3
_MODELS_KEPT = 64
_FITTED = [*ESTIMATES, "log2_fold_change", "n_subjects", "n_cases"]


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
                Design(run, chosen, covariates, study.steps, has_groups, fewest_subjects)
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

    def effects(self) -> pd.DataFrame:
        """`STUDY_COLUMNS` for the run's features."""
        table = self._fit_all().reindex(columns=STUDY_COLUMNS)
        if table["effect"].isna().all():
            raise UntestableError(
                "only repeats the samples of an earlier study"
                if self._has_repeats
                else "has no feature that varies and is detected often enough"
            )
        if (difference := self._difference_in_level(table)) is not None:
            uncorrected = self._fit_all(keeping_dilution=True)[list(ESTIMATES)]
            table[list(UNCORRECTED)] = uncorrected.where(table["effect"].notna())
            table.loc[table["effect"].notna(), "level_ratio"] = np.exp(difference)
            # The uncorrected test guards against effects that oppose the difference in level.
            # Those that go with it may come from the non-detects of the dilute samples.
            cautious = self._fit_all(level_difference=difference)
            p_value = cautious["p_value"].where(cautious["effect"] * table["effect"] > 0, 1)
            goes_along = table["effect"] * difference > 0
            table.loc[goes_along, "p_value"] = np.maximum(table["p_value"], p_value)
        if self._run.study.scale != "raw":  # The base of the logs is unknown.
            table["log2_fold_change"] = np.nan
        return table

    def _fit_all(
        self, *, keeping_dilution: bool = False, level_difference: float = 0
    ) -> pd.DataFrame:
        table = np.full((len(self._run.columns), len(_FITTED)), np.nan)
        for block in self.corrector.corrected():
            values = block.with_dilution() if keeping_dilution else block
            for fitter, features in self._plans:
                if (wanted := features[block.features]).any():
                    table[block.features][wanted] = fitter.fit(values, wanted, level_difference)[
                        wanted
                    ]
        return pd.DataFrame(table, columns=_FITTED)

    def _difference_in_level(self, effects: pd.DataFrame) -> float | None:
        """The outcome's effect on the samples' overall log level, where it casts doubt.

        A shift of most features cannot be told from dilution, and removing it makes the unchanged
        features seem to move the other way. That is to be feared if the level follows the outcome
        beyond chance; or, where noisy dilution hides this, if many features go against its trend.
        """
        if self.corrector.dilution is None:
            return None
        level = self._whole.model.fit(self.corrector.dilution[self._whole.design.rows, None])
        difference, p_value = level.coefficient[0], _p_values(level)[0]
        tested = effects.dropna(subset="effect")
        against = (tested["p_value"] < _MOVED_P_VALUE) & (tested["effect"] * difference < 0)
        limit = _HINT_P_VALUE if against.mean() > _LOPSIDED_SHARE else BEYOND_CHANCE
        return float(difference) if p_value < limit else None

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
        return [
            f"In {self._label}, {counted(len(self._failed), 'injection')} that lacked most of the "
            f"usual features or lay far from all others {'was' if len(self._failed) == 1 else 'were'} "
            f"left out ({quoted(self._failed, 3)})."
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

    def fit(self, block: CorrectedBlock, wanted: Flags, level_difference: float) -> Floats:
        """The block's features x `_FITTED`. For `level_difference`, see `_without_lost_peaks`."""
        rows = self.design.rows
        values, measured = block.filled(rows), block.measured[rows]
        detected = np.isfinite(block.logs[rows])
        table = np.full((len(wanted), len(_FITTED)), np.nan)
        is_whole = measured.all(axis=0)
        self._fit(self.model, values, detected, wanted & is_whole, level_difference, table)

        by_pattern: dict[bytes, list[int]] = {}
        for feature in np.flatnonzero(wanted & ~is_whole):
            by_pattern.setdefault(measured[:, feature].tobytes(), []).append(int(feature))
        self.met_unmeasured |= bool(by_pattern)
        for pattern, features in by_pattern.items():
            if model := self._model_of(pattern):
                cells = np.ix_(np.flatnonzero(measured[:, features[0]]), features)
                own = table[features]
                self._fit(
                    model, values[cells], detected[cells], wanted[features], level_difference, own
                )
                table[features] = own
        return table

    def _partial_model(self, measured: bytes) -> Model | None:
        with suppress(UntestableError):
            return Model(self.design, np.frombuffer(measured, dtype=bool))
        return None

    def _fit(
        self,
        model: Model,
        values: Floats,
        detected: Flags,
        wanted: Flags,
        level_difference: float,
        table: Floats,
    ) -> None:
        """Write the rows of the features that vary and are detected often enough."""
        n_detected = np.count_nonzero(model.subjects @ detected, axis=0)
        varies = np.ptp(values, axis=0) > 1e-9 * np.abs(values[0])
        testable = wanted & varies & (n_detected >= model.fewest_detected)
        if not testable.any():
            return
        if not testable.all():
            values, detected = values[:, testable], detected[:, testable]
        if level_difference:
            values = _without_lost_peaks(model, values, detected, level_difference)
        fit = model.fit(values)
        self.met_non_detects |= not detected.all()
        self.used_sandwich |= bool((fit.freedom < model.solver.freedom - 1e-6).any())
        effect, se = hedges_g(fit, model.solver.freedom)
        table[testable, :-2] = np.array([effect, se, _p_values(fit), fit.coefficient / np.log(2)]).T
        cases = model.n_case_subjects if self.design.has_groups else np.nan
        table[testable, -2:] = model.n_subjects, cases


def _without_lost_peaks(
    model: Model, filled: Floats, detected: Flags, level_difference: float
) -> Floats:
    """The values with non-detects raised towards the mean, as far as dilution can explain them.

    Detection fades gradually, so dilute samples also lose peaks that lie above the lowest one seen,
    and filling those as low invents a difference. However it fades, a shift of `d` in the logs can
    change the share of non-detects by no more than `d` times the highest density of the logs.
    """
    gaps = np.flatnonzero(~detected.all(axis=0))
    if not len(gaps):
        return filled
    values, seen = filled[:, gaps], detected[:, gaps]
    mean = values.mean(axis=0, where=seen)
    spread = np.maximum(values.std(axis=0, where=seen), 1e-9)
    most = abs(level_difference) / (np.sqrt(2 * np.pi) * spread)
    observed = np.abs(model.fit(seen.astype(float)).coefficient)
    raised = filled.copy()
    raised[:, gaps] += ~seen * (mean - values) * most / np.maximum(observed, most)
    return raised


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
