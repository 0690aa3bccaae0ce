"""The merged study as MetaboAnalyst's peak intensity table, with samples in columns.

The rules are those of `Read.TextData` and `SanityCheckData` in MetaboAnalystR: names are plain
ASCII, every group has three samples, values are positive and not logged, and an empty cell is
filled as a low value. A cell that was not measured must therefore never be empty.
"""

import re
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.export.tables import write_csv, write_feature_csv
from featmatch.merging.harmonising import corrected_logs, corrections_of
from featmatch.merging.harmonising.acquisition import fit_groups, further_batches
from featmatch.merging.harmonising.batches import (
    MAX_LEVELS,
    described_columns,
    group_terms,
    share_within,
    unevenness,
)
from featmatch.merging.harmonising.layers import study_numbers
from featmatch.model.arrays import Flags, Floats, Indices
from featmatch.model.columns import as_number, as_text
from featmatch.model.errors import FeatmatchWarning, InputError

_CONTROL_LABELS = {"qc": "QC", "blank": "Blank"}
_NO_GROUP = "Sample"
_FEWEST_IN_GROUP = 3
_LEAST_SHARE_WITHIN = 0.25
"""Of the labels' variance, within studies and batches. At this share the scatter is doubled."""
_BATCH = re.compile("batch(_.+)?")
_SAMPLES_PER_STRETCH, _NOT_RANDOM_P_VALUE = 8, 0.01
_BELOW_LOWEST = np.log(5)
_SIGNS = {"+": "_plus_", "<": "_below_", ">": "_above_", "\N{GREEK SMALL LETTER MU}": "u"}


def write_metaboanalyst(
    merged: AnnData, path: Path, peak_key: Path, sample_key: Path, *, protect: str | None
) -> None:
    """Write the table, and keys from its names to the consensus ids and the samples."""
    column = _label_column(merged.obs, protect)
    if any(column in done.differ_overall for done in corrections_of(merged)):
        raise _refusal(
            f"the groups of {column!r} differ in overall level, which may be dilution or a change "
            "in most features",
            "give --correct drift,batch and choose the normalisation in MetaboAnalyst",
        )
    samples = _samples(merged, column)
    measured = np.asarray(merged.layers["measured"])
    columns = _measured_in_every_study(measured, samples)
    _leave_out_incomplete(samples, measured[:, columns], merged.var.iloc[columns])
    _leave_out_small_groups(samples)
    rows = np.flatnonzero(samples["left_out"].isna())
    is_sample = samples["group"].notna().to_numpy()[rows]
    columns = columns[measured[np.ix_(rows, columns)].all(axis=0)]  # A batch can lack some.

    var, kept = merged.var.iloc[columns], samples.iloc[rows]
    logs = _levelled_logs(merged, rows, columns, kept["label"].where(is_sample), column)
    if len(columns) == 0:
        message = f"{path.name} is empty, because no feature was measured in every study."
        warnings.warn(message, FeatmatchWarning, stacklevel=2)
    peaks = pd.DataFrame({"Sample": _peak_names(var)}, dtype=object)
    labels = ["Label", *kept["label"]]
    write_feature_csv(peaks, list(kept["column"]), np.exp(logs), path, second_header=labels)
    key = var[["name", "identification_level"]].reset_index(names="id")
    write_csv(peaks.set_axis(["peak"], axis=1).join(key), peak_key)
    write_csv(samples.drop(columns="study"), sample_key)


def _levelled_logs(
    merged: AnnData, rows: Indices, columns: Indices, groups: pd.Series, name: str | None
) -> Floats:
    """Logs on which a plain t-test gives the result of a model with the study and the batch.

    MetaboAnalyst has no term for these. So the groups' differences are estimated within them, and
    the table holds `overall + difference + widening * residual`. Where the groups are uneven over
    the studies, their difference is less certain than their sizes suggest, and the widening of
    the scatter tells the test so. `groups` is missing for QCs and blanks.
    """
    is_sample, study = groups.notna().to_numpy(), study_numbers(merged)[rows]
    logs, is_raw = _filled_logs(merged, rows, columns)
    if not is_sample.any():
        return logs
    terms = group_terms(groups[is_sample])
    stratum = _strata(merged, rows[is_sample], terms, name)
    share = share_within(terms, stratum) if terms.shape[1] else 1.0
    if share < _LEAST_SHARE_WITHIN:
        raise _refusal(
            f"only {share:.0%} of the variation in {name!r} lies within studies, batches and "
            "stretches of the injection order",
            "--export corrected for the values alone",
        )
    samples = logs[is_sample]
    fit = fit_groups(samples, terms, stratum)
    differences = terms @ fit.slope.T
    residuals = samples - differences
    residuals -= fit_groups(residuals, group=stratum).mean[stratum]
    freedom = len(terms) - terms.shape[1] - 1
    widening = np.sqrt(freedom / max(freedom - stratum.max(), 1) / share)
    on_scale = is_raw[is_sample] if is_raw[is_sample].any() else slice(None)
    levelled = samples[on_scale].mean(axis=0) + differences + widening * residuals

    # Blanks and QCs move with their study's samples.
    moved = fit_groups(levelled - samples, None, study[is_sample], int(study.max()) + 1).mean
    result = logs + moved[study]
    result[is_sample] = levelled
    # MetaboAnalyst takes all QCs for one pool, and would count the pools' differences as noise.
    pools = np.asarray(merged.obsm["qc_pool"])[rows]
    if (is_qc := (pools >= 0).any(axis=1) & ~is_sample).any():
        pool = np.unique(pools[is_qc], axis=0, return_inverse=True)[1].ravel()
        centred = logs[is_qc] - fit_groups(logs[is_qc], group=pool).mean[pool]
        result[is_qc] = centred + fit_groups(result[is_qc]).mean
    # One factor on a feature changes no test, and keeps it within the intensities that were read.
    highest = np.fmax.reduce(logs[is_raw if is_raw.any() else slice(None)], axis=0)
    return result - (np.fmax.reduce(result, axis=0) - highest).clip(0)


def _filled_logs(merged: AnnData, rows: Indices, columns: Indices) -> tuple[Floats, Flags]:
    """The corrected logs, and the rows that were read as intensities.

    Logs of an unknown base, and standardised values, get the spread of the other studies.
    """
    not_raw = {done.study for done in corrections_of(merged) if done.scale != "raw"}
    is_raw = ~merged.obs["study"].isin(not_raw).to_numpy()[rows]
    logs = corrected_logs(merged, "filled", rows, columns)
    # Raised to the samples' lowest value, a clean blank would fail MetaboAnalyst's blank filter.
    is_blank = (merged.obs["sample_type"] == "blank").to_numpy()[rows]
    blanks = corrected_logs(merged, "harmonised", rows[is_blank], columns)
    low = np.fmin.reduce(np.vstack([logs, blanks]), axis=0, initial=np.nan) - _BELOW_LOWEST
    logs[is_blank] = np.where(np.isnan(blanks), low, blanks)
    if not is_raw.all():
        known = study_numbers(merged)[rows[is_raw] if is_raw.any() else rows]
        location, scale = (
            fit_groups(np.asarray(merged.varm[f"filled_{part}"])[columns].T[known]).mean
            for part in ("location", "scale")
        )
        scores = np.asarray(merged.layers["filled"])[np.ix_(rows[~is_raw], columns)]
        logs[~is_raw] = location + scale * scores
    return logs, is_raw


def _strata(merged: AnnData, rows: Indices, terms: Floats, label: str | None) -> Indices:
    """Number these samples by their study and, unless that step is off, their batch and plate.

    If the groups of `terms` were not injected in random order, short stretches of the run are
    strata too, since QCs never remove all signal drift.
    """
    obs = merged.obs.iloc[rows]
    keys = ["study"]
    if any(done.has("batch") for done in corrections_of(merged)):
        further = further_batches(obs, study_numbers(merged)[rows])
        keys += [
            name for name in obs if _BATCH.fullmatch(name) or (name in further and name != label)
        ]
    stratum = obs[keys].astype(str).groupby(keys, dropna=False).ngroup().to_numpy()
    for _, order in obs.filter(regex="^injection_order").items():
        stretch = as_number(order).groupby(stratum).rank().sub(1).fillna(-1) // _SAMPLES_PER_STRETCH
        finer = stretch.groupby([stratum, stretch]).ngroup().to_numpy()
        if unevenness(terms, finer, stratum) < _NOT_RANDOM_P_VALUE:
            stratum = finer
    return stratum


def _refusal(cause: str, remedy: str) -> InputError:
    return InputError(
        f"--export metaboanalyst cannot give a table that is safe to test: {cause}. Use featmatch "
        f"compare, or {remedy}."
    )


def _label_column(obs: pd.DataFrame, protect: str | None) -> str | None:
    """The protected column if it has groups, else `class`, else the only column of groups."""
    samples = obs[obs["sample_type"] == "sample"]
    for name in (protect, "class"):
        if name in samples and 0 < samples[name].nunique() <= MAX_LEVELS:
            return name
    found = [
        name
        for name, values in described_columns(samples)
        if values.nunique() <= MAX_LEVELS
        and values.groupby(samples["study"], observed=True).nunique().min() > 1
    ]
    return found[0] if len(found) == 1 else None


def _samples(merged: AnnData, column: str | None) -> pd.DataFrame:
    """Each injection's `column` and `label` in the table, or why it is `left_out`."""
    obs = merged.obs
    kinds = as_text(obs["sample_type"])
    groups = as_text(obs[column]) if column else pd.Series(_NO_GROUP, obs.index, dtype=object)
    groups = groups.where(kinds == "sample")
    names = groups.dropna().unique()
    spelt = dict(zip(names, _plain_names(names, taken=_CONTROL_LABELS.values()), strict=True))
    labels = [_CONTROL_LABELS.get(k, spelt.get(g)) for k, g in zip(kinds, groups, strict=True)]
    samples = pd.DataFrame(
        {
            "column": _plain_names(obs.index, taken=["Sample"]),
            "id": obs.index,
            "study": as_text(obs["study"]).to_numpy(),
            "group": groups.to_numpy(),
            "label": labels,
            "left_out": None,
        },
        dtype=object,
    )
    samples.loc[samples["label"].isna(), "left_out"] = "no group"
    # A second injection would count as a second person.
    is_repeat = (obs["repeated_specimen"] & (kinds == "sample")).to_numpy()
    samples.loc[is_repeat, "left_out"] = "repeated specimen"
    aside = [f"{c.study}:{name}" for c in corrections_of(merged) for name in c.qcs_set_aside]
    samples.loc[samples["id"].isin(aside), "left_out"] = "QC that failed or is of another pool"
    return samples


def _measured_in_every_study(measured: Flags, samples: pd.DataFrame) -> Indices:
    is_common = np.ones(measured.shape[1], dtype=bool)
    has_group = samples["left_out"].isna() & samples["group"].notna()
    for rows in samples[has_group].groupby("study").groups.values():
        is_common &= measured[rows].any(axis=0)
    return np.flatnonzero(is_common)


def _leave_out_incomplete(samples: pd.DataFrame, measured: Flags, var: pd.DataFrame) -> None:
    """Leave out the specimens that an LC method lacks, and the controls that lack any feature."""
    method = pd.factorize(var.reindex(columns=["method"])["method"], use_na_sentinel=False)[0]
    is_complete = np.ones(len(samples), dtype=bool)
    for code in np.unique(method):
        is_complete &= measured[:, method == code].any(axis=1)
    is_sample = (samples["group"].notna() & samples["left_out"].isna()).to_numpy()
    in_all = measured[is_sample & is_complete].all(axis=0)
    is_complete &= measured[:, in_all].all(axis=1)
    lacks_some = samples["left_out"].isna() & ~is_complete
    samples.loc[lacks_some, "left_out"] = "not measured by every method"


def _leave_out_small_groups(samples: pd.DataFrame) -> None:
    kept = samples[samples["left_out"].isna()]
    sizes = kept["label"].map(kept["label"].value_counts())
    small = sizes.index[sizes < _FEWEST_IN_GROUP]
    samples.loc[small, "left_out"] = f"fewer than {_FEWEST_IN_GROUP} in its group"


def _plain_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Names of English letters, digits and underscores, as distinct as those given.

    >>> _plain_names(["HIV+", "HIV-", "Crohn's (é)", "a:1", "a/1", "qc"], taken=["QC"])
    ['HIV_plus', 'HIV_minus', 'Crohn_s_e', 'a_1', 'a_1_2', 'qc_2']
    """
    used, plain = {name.lower() for name in (*taken, "NA")}, []
    repeats: dict[str, int] = {}
    for name in names:
        text = re.sub(r"^-|-$", "_minus_", unicodedata.normalize("NFKD", name))
        text = "".join(_SIGNS.get(c, c) for c in text if not unicodedata.combining(c))
        text = stem = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_") or "X"
        while text.lower() in used:
            repeats[stem] = repeats.get(stem, 1) + 1
            text = f"{stem}_{repeats[stem]}"
        used.add(text.lower())
        plain.append(text)
    return plain


def _peak_names(var: pd.DataFrame) -> list[str]:
    """`mz__rt` with RT in seconds, or the consensus ids if any feature lacks either."""
    if var[["mz", "rt"]].isna().any(axis=None):
        return list(var.index)
    names: dict[str, None] = {}
    for mz, seconds in zip(var["mz"], 60 * var["rt"], strict=True):
        while (name := f"{np.format_float_positional(mz, min_digits=5)}__{seconds:.2f}") in names:
            seconds += 0.01
        names[name] = None
    return list(names)
