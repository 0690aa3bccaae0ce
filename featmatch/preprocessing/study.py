"""Preprocess a whole study, and record what was inferred."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.chemistry.libraries import ASSUMED
from featmatch.model.arrays import Indices
from featmatch.model.records import has_only_borrowed_name, mark_as_merged, merged_from
from featmatch.model.run import PreprocessingFacts, to_plain
from featmatch.model.settings import PreprocessSettings, Scale, Zeros
from featmatch.model.study import (
    FACTOR,
    factor_columns,
    features_by_method,
    is_summary,
    reading_facts,
)
from featmatch.preprocessing.profiles import (
    BlockStatistics,
    Nuisance,
    choose_covariates,
    fill_profiles,
    skewness_and_kurtosis,
)
from featmatch.preprocessing.scale import log_values
from featmatch.readers import read

# The columns of `var` that matching uses.
DESCRIPTORS = (
    *("mz", "rt", "name", "adduct", "neutral_mass", "polarity", "name_transferred", "method"),
    *("ccs", "ion_group", "ion_family", "isotope", "charge", "name_inferred", ASSUMED),
)


@dataclass(frozen=True)
class Prepared:
    profiles: AnnData
    """As `preprocess` describes them."""
    facts: PreprocessingFacts


@dataclass(frozen=True)
class MethodBlocks:
    """The features of one LC method, and the injections to correlate them over."""

    name: str | None
    columns: Indices
    blocks: list[Indices]
    """Rows sorted by name: one block, or in a merged study one for each original study."""

    @property
    def rows(self) -> Indices:
        return np.concatenate([np.empty(0, dtype=np.intp), *self.blocks])


def preprocess(
    study: Any,
    *,
    scale: Scale = "auto",
    zeros: Zeros = "auto",
    remove_dilution: bool = True,
    use_all_injections: bool = False,
    adjust_for: tuple[str, ...] | None = None,
) -> AnnData:
    """Return the logged, standardised copy of a study that matching uses.

    Parameters
    ----------
    study
        Anything that `featmatch.read` takes. It is not modified.
    scale
        Whether the values are "raw" intensities, "log" values or "standardised" already.
    zeros
        Whether a zero is "missing" or "measured". By default it is missing among raw values.
    remove_dilution
        Subtract each sample's median log ratio to the mean sample.
    use_all_injections
        Keep blanks, standards and QCs even where there are real samples.
    adjust_for
        Columns of `obs` whose linear effects are removed; by default `batch`, if present.

    Returns
    -------
    The injections used, by all features. In `X` each feature has mean 0 and variance 1, or is
    all zero where `var["usable"]` is false (constant, or over 80% missing). `var` gains `level`
    and `spread` (winsorised mean and standard deviation of the logs), `missing_fraction`, and the
    `skewness` and `kurtosis` of `X`. Each LC method is treated on its own, and is 0 in the
    specimens that it lacks.
    `uns["featmatch"]["preprocessing"]` says what was inferred.
    """
    if adjust_for is not None:
        adjust_for = (adjust_for,) if isinstance(adjust_for, str) else tuple(adjust_for)
    settings = PreprocessSettings(scale, zeros, remove_dilution, use_all_injections, adjust_for)
    prepared = prepare(read(study), settings)
    prepared.profiles.uns.setdefault("featmatch", {})["preprocessing"] = to_plain(prepared.facts)
    return prepared.profiles


def prepare(study: AnnData, settings: PreprocessSettings) -> Prepared:
    """Preprocess a study that has been read."""
    if is_summary(study):
        return _prepare_summary(study)
    methods = split_by_method(study, use_all_injections=settings.use_all_injections)
    used = np.concatenate(in_fixed_order(study))
    used = used[np.isin(used, [row for method in methods for row in method.rows])]
    profiles = np.zeros((study.n_vars, len(used)), dtype=np.float32)

    statistics, covariates, columns = [], [], []
    for method in methods:
        samples = _samples_as_run_by(method.name, study.obs)
        chosen = list(choose_covariates(samples.iloc[method.rows], settings.adjust_for))
        found = [
            _fill_block(profiles, used, study, method, rows, settings, samples[chosen].iloc[rows])
            for rows in method.blocks
        ]
        columns.append(_feature_columns(found, method, study))
        statistics += found
        covariates += chosen
    if len(statistics) > 1:  # the zeros of blocks that lack a feature have lowered its variance
        variance = np.einsum("ij,ij->i", profiles, profiles) / len(used)
        profiles /= np.sqrt(np.where(variance > 0, variance, 1))[:, None]

    features = study.var.filter(DESCRIPTORS)
    if columns:
        features = features.join(pd.concat(columns))
    features["skewness"], features["kurtosis"] = skewness_and_kurtosis(profiles)
    prepared = AnnData(profiles.T, study.obs.iloc[used].copy(), features, varm=dict(study.varm))
    if merged_from(study):
        mark_as_merged(prepared, merged_from(study))
        prepared.var["name_transferred"] = np.asarray(has_only_borrowed_name(study))
    unusable = study.n_vars - sum(int(part["usable"].sum()) for part in columns)
    facts = PreprocessingFacts(
        scale=", ".join(dict.fromkeys(block.scale for block in statistics)) or "none",
        zeros=", ".join(dict.fromkeys(block.zeros for block in statistics)) or "missing",
        injections_used=len(used),
        injections_left_out=study.n_obs - len(used),
        dilution_removed=any(block.dilution_removed for block in statistics),
        adjusted_for=tuple(dict.fromkeys(covariates)),
        unusable_features=unusable,
        notes=tuple(_notes(study, used, unusable)),
    )
    return Prepared(prepared, facts)


def _prepare_summary(study: AnnData) -> Prepared:
    """Take from a summary what `prepare` gave when the summary was made."""
    var = study.var
    features = var.filter([*DESCRIPTORS, "n_people", "level", "spread", "skewness"]).assign(
        missing_fraction=1 - var["detection_rate"].fillna(0),
        usable=var["skewness"].notna(),
        kurtosis=np.nan,
    )
    varm = dict(study.varm)
    note = "It was summarised without --correlations, so matching does without them."
    if columns := factor_columns(var):
        varm[FACTOR] = np.ascontiguousarray(var[columns].fillna(0), dtype=np.float32)
        note = f"Its correlations have rank {len(columns)}."
    facts = PreprocessingFacts(
        scale="none",
        zeros="missing",
        injections_used=0,
        injections_left_out=0,
        dilution_removed=False,
        adjusted_for=(),
        unusable_features=int((~features["usable"]).sum()),
        notes=(note,),
    )
    no_profiles = np.empty(study.shape, dtype=np.float32)
    return Prepared(AnnData(no_profiles, study.obs.copy(), features, varm=varm), facts)


def real_samples(study: AnnData) -> NDArray[np.bool_]:
    """Mark the real samples; where there are none, the QCs; failing those, every injection."""
    if "sample_type" not in study.obs:
        return np.ones(study.n_obs, dtype=bool)
    return _most_real(study.obs["sample_type"])


def _most_real(kinds: pd.Series) -> NDArray[np.bool_]:
    for kind in ("sample", "qc"):
        if (chosen := kinds.isin([kind]).to_numpy()).any():
            return chosen
    return np.ones(len(kinds), dtype=bool)


def in_fixed_order(study: AnnData) -> list[Indices]:
    """The rows of each original study, in an order that does not depend on the file's."""
    rows = np.argsort(study.obs_names.to_numpy(dtype=str), kind="stable")
    if not merged_from(study) or not len(rows):
        return [rows]
    origins = study.obs["study"].astype(str).to_numpy()[rows]
    return [part.to_numpy() for _, part in pd.Series(rows).groupby(origins)]


def split_by_method(study: AnnData, *, use_all_injections: bool) -> list[MethodBlocks]:
    values, kinds, originals = np.asarray(study.X), study.obs["sample_type"], in_fixed_order(study)
    methods = []
    for name, columns in features_by_method(study.var).items() if study.n_vars else ():
        has_values = np.array([_any_value(row, columns) for row in values], dtype=bool)
        blocks = [rows[has_values[rows]] for rows in originals if has_values[rows].any()]
        if not use_all_injections:
            blocks = [rows[_most_real(kinds.iloc[rows])] for rows in blocks]
        methods.append(MethodBlocks(name, columns, blocks))
    return methods


def _any_value(row: NDArray[np.floating], columns: Indices) -> bool:
    # The first few cells nearly always settle it.
    return bool((np.abs(row[columns[:200]]) > 0).any() or (np.abs(row[columns]) > 0).any())


def _samples_as_run_by(method: str | None, samples: pd.DataFrame) -> pd.DataFrame:
    """Where the methods differ in a column such as `batch`, each has `<column>_<method>`."""
    ending = f"_{method}"
    own = {c.removesuffix(ending): samples[c] for c in map(str, samples) if c.endswith(ending)}
    return samples.assign(**own) if method else samples


def _fill_block(
    profiles: NDArray[np.float32],
    used: Indices,
    study: AnnData,
    method: MethodBlocks,
    rows: Indices,
    settings: PreprocessSettings,
    covariates: pd.DataFrame,
) -> BlockStatistics:
    """Standardise one method's values in these rows. `used` has the row of each profile column."""
    values, nuisance = np.asarray(study.X), Nuisance.of(covariates)
    if (len(method.columns), len(rows)) == profiles.shape:  # the usual case needs no copies
        return fill_profiles(profiles, values, rows, settings, nuisance)
    block = np.empty((len(method.columns), len(rows)), dtype=np.float32)
    values = values[np.ix_(rows, method.columns)]
    statistics = fill_profiles(block, values, np.arange(len(rows)), settings, nuisance)
    profiles[np.ix_(method.columns, pd.Index(used).get_indexer(rows))] = block
    return statistics


def _feature_columns(
    statistics: list[BlockStatistics], method: MethodBlocks, study: AnnData
) -> pd.DataFrame:
    """Combine the statistics of a method's blocks, each over the features that it measured."""
    shape = len(statistics), len(method.columns)
    levels = pd.DataFrame(np.reshape([block.level for block in statistics], shape).T)
    spreads = pd.DataFrame(np.reshape([block.spread for block in statistics], shape).T)
    observed = np.reshape([block.observed for block in statistics], shape)
    if len(statistics) > 1:  # take out each block's offset, such as an instrument's response
        levels -= levels.sub(levels.mean(axis=1), axis=0).mean()
    if not statistics and (level_column := reading_facts(study).level_column) in study.var:
        intensities = study.var[level_column].to_numpy(dtype=float)[None, method.columns]
        levels = pd.DataFrame(log_values(intensities, "auto").T)
    measured = np.array([len(rows) for rows in method.blocks]) @ (observed > 0)
    columns = {
        "level": levels.mean(axis=1).to_numpy(dtype=float),
        "spread": spreads.mean(axis=1).to_numpy(dtype=float),
        "missing_fraction": 1 - observed.sum(axis=0) / np.maximum(measured, 1),
        "usable": np.reshape([block.usable for block in statistics], shape).any(axis=0),
    }
    return pd.DataFrame(columns, index=study.var_names[method.columns])


def _notes(study: AnnData, used: Indices, unusable: int) -> list[str]:
    if len(used) == 0:
        what = "samples to correlate" if reading_facts(study).level_column else "intensities"
        return [f"There are no {what}, so matching rests mainly on m/z and retention time."]
    notes, kinds = [], study.obs["sample_type"]
    left_out = kinds.drop(kinds.index[used]).astype(str).replace({"sample": "empty", "qc": "QC"})
    if len(left_out):
        counts = ", ".join(f"{n} {kind}" for kind, n in sorted(left_out.value_counts().items()))
        notes.append(f"Injections left out of the correlations: {counts}.")
    if not (kinds.iloc[used] == "sample").any():
        notes.append("There are no real samples, so the control injections were used.")
    if unusable:
        notes.append(f"Features too constant or too sparse to correlate: {unusable:,}.")
    return notes
