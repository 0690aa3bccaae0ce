"""Untidy study designs with a planted answer, through the layers and the corrected table."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats

from featmatch import InputError
from featmatch.export.corrected import corrected_study
from featmatch.merging.harmonising import (
    StudyValues,
    corrected_logs,
    correction_warnings,
    corrections_in_methods,
    corrections_of,
    describe_corrections,
    harmonise,
)
from featmatch.merging.harmonising.correction import fill_non_detects

N_FEATURES, N_CHANGED, SPREAD = 300, 30, 0.5
CHANGED = np.arange(N_FEATURES) < N_CHANGED
EFFECT = SPREAD * CHANGED * np.resize([1, -1], N_FEATURES)


@pytest.fixture(params=[0, 1])
def rng(request):
    return np.random.default_rng(request.param)


def people(rng, exposure):
    """Logs in which the first features move by one standard deviation for each unit of exposure."""
    mean = np.random.default_rng(99).normal(12, 1, N_FEATURES)
    return mean + np.outer(exposure, EFFECT) + rng.normal(0, SPREAD, (len(exposure), N_FEATURES))


def offsets(rng, group):
    return rng.normal(0, 0.4, (group.max() + 1, N_FEATURES))[group]


def merged_from(logs, obs, var=None, **options):
    obs = pd.DataFrame(obs, index=range(len(logs))).reset_index(drop=True)
    obs = obs.assign(
        **{k: v for k, v in {"study": "a", "sample_type": "sample"}.items() if k not in obs}
    )
    obs = obs.assign(sample=obs["sample_type"] + obs.index.astype(str)).rename(index=str)
    merged = AnnData(np.exp(logs), obs, var, layers={"measured": np.ones(logs.shape, dtype=bool)})
    studies = [
        StudyValues(name, merged.X[rows], np.arange(merged.n_vars), "raw", "missing")
        for name, rows in obs.groupby("study", sort=False).indices.items()
    ]
    harmonise(merged, studies, **options)
    return merged


def filled_logs(merged):
    return corrected_logs(merged, "filled", np.arange(merged.n_obs), np.arange(merged.n_vars))


def kept(logs, exposure):
    """The share of the planted effect that a regression on the exposure finds."""
    slopes = np.polyfit(exposure, logs[:, CHANGED], 1)[0]
    return np.mean(slopes / EFFECT[CHANGED])


def n_hits(values, is_case):
    p_values = stats.pearsonr(values.astype(float), 1.0 * is_case[:, None], axis=0).pvalue
    return np.sum(stats.false_discovery_control(p_values) < 0.05)


@pytest.mark.parametrize("unknown", [0, 0.3])
def test_a_number_that_is_uneven_over_the_batches_keeps_its_effect(rng, unknown):
    batch = np.arange(120) // 60
    exposure = 3 * batch + rng.normal(size=120)
    age = np.where(rng.random(120) < unknown, np.nan, 40 + 8 * exposure)
    logs = people(rng, exposure) + offsets(rng, batch)
    found = filled_logs(merged_from(logs, {"batch": batch, "age": age}))
    assert kept(found, exposure) == pytest.approx(1, abs=0.08)
    assert kept(filled_logs(merged_from(logs, {"batch": batch})), exposure) < 0.5
    left = found[batch == 1].mean(axis=0) - found[batch == 0].mean(axis=0)
    assert left[~CHANGED].std() < 0.25


@pytest.mark.parametrize("header", ["Sample number", "seq", "subjectID"])
def test_running_numbers_are_no_covariate(rng, header):
    batch = np.arange(120) // 20
    numbers = np.arange(120) // (2 if header == "subjectID" else 1)
    logs = people(rng, np.zeros(120)) + offsets(rng, batch)
    merged = merged_from(logs, {"batch": batch, header: numbers})
    assert not correction_warnings(corrections_of(merged))
    assert n_hits(merged.layers["filled"], batch == 0) == 0


@pytest.mark.parametrize("has_batches", [False, True])
def test_plates_are_levelled_and_an_uneven_outcome_is_kept(rng, has_batches):
    plate = np.arange(160) // 40
    is_case = rng.random(160) < np.where(plate % 2, 0.8, 0.2)
    logs = people(rng, is_case) + offsets(rng, plate)
    obs = {"Plate ID": plate, "y": is_case}
    if has_batches:  # Each batch numbers its plates afresh.
        obs |= {"Plate ID": plate % 2, "batch": plate // 2}
    found = filled_logs(merged_from(logs, obs))
    assert kept(found, is_case) == pytest.approx(1, abs=0.12)
    assert pd.DataFrame(found[:, ~CHANGED]).groupby(plate).mean().std().mean() < 0.07


@pytest.mark.parametrize("factor", [2, 5])
def test_dilute_cases_under_a_detection_limit_do_not_differ(rng, factor):
    is_case = np.arange(200) < 100
    logs = people(rng, np.zeros(200)) - np.log(factor) * is_case[:, None]
    logs[logs < 10.3] = np.nan
    merged = merged_from(logs, {})
    assert n_hits(merged.layers["filled"][:, np.isfinite(logs).sum(axis=0) > 20], is_case) <= 2


def test_peaks_that_dilute_cases_lose_gradually_are_no_finding(rng):
    is_case = np.arange(200) < 100
    logs = people(rng, np.zeros(200)) - np.log(2) * is_case[:, None]
    logs[logs < rng.normal(10.6, 0.5, logs.shape)] = np.nan
    logs[:, :10] = np.where(is_case[:, None], np.nan, rng.normal(14, SPREAD, (200, 10)))
    filled = merged_from(logs, {"y": is_case}).layers["filled"]
    assert n_hits(filled[:, :10], is_case) == 10
    assert n_hits(filled[:, 10:][:, np.isfinite(logs[:, 10:]).sum(axis=0) > 20], is_case) <= 2


def test_a_weak_batch_under_a_detection_limit_is_level_once_filled(rng):
    batch = np.arange(200) // 100
    logs = people(rng, np.zeros(200)) + 2 * offsets(rng, batch)
    logs[logs < 11] = np.nan
    filled = merged_from(logs, {"batch": batch}).layers["filled"]
    in_both = np.isfinite(filled).all(axis=0) & (filled.std(axis=0) > 0)
    assert n_hits(filled[:, in_both], batch == 0) == 0


def test_filled_values_have_the_kaplan_meier_mean(rng):
    values, limits = rng.lognormal(size=(60, 1)), rng.uniform(0.2, 1.5, (60, 1))
    limits[values.argmin()] = 0
    is_low = values < limits
    mirrored = stats.CensoredData(uncensored=-values[~is_low], right=-limits[is_low])
    curve = stats.ecdf(mirrored).cdf
    mean = -curve.quantiles @ np.diff(curve.probabilities, prepend=0)
    filled = fill_non_detects(np.where(is_low, np.nan, values), limits)
    assert filled.mean() == pytest.approx(mean)
    assert (filled[is_low] < limits[is_low]).all()


def test_a_batch_that_lacks_a_common_feature_did_not_measure_it(rng):
    batch = np.arange(90) // 30
    logs = people(rng, np.zeros(90))
    logs[batch == 2, 0] = logs[2:, 1] = np.nan
    merged = merged_from(logs, {"batch": batch})
    unmeasured = np.outer(batch == 2, np.arange(N_FEATURES) == 0)
    np.testing.assert_array_equal(merged.layers["measured"], ~unmeasured)
    np.testing.assert_array_equal(np.isnan(merged.layers["filled"]), unmeasured)
    assert merged.var["detection_rate_a"][:2].tolist() == pytest.approx([1, 2 / 90], abs=1e-4)


def test_failed_injections_change_nothing_for_the_other_samples(rng):
    logs = people(rng, np.zeros(60)) + rng.normal(0, 0.4, (60, 1))
    spoilt = logs.copy()
    spoilt[0] = np.nan
    spoilt[1] = np.where(logs[1] - 4 < 9, np.nan, logs[1] - 4)
    spoilt[2, rng.random(N_FEATURES) < 0.5] = np.nan
    before, after = (np.log(corrected_study(merged_from(x, {}))[0].X) for x in (logs, spoilt))
    change = np.nanmean((after - before)[2:], axis=1)
    assert np.abs(change - change.mean()).max() < 0.08


def batch_files(rng, case_rates=(0.2, 0.8), pools="one", n_qcs=(8, 8, 8), n=50):
    """Files whose QCs are `one` pool, each file's `own` samples, or `other` materials."""
    parts, sheets, common = [], [], people(rng, np.full(200, 0.5)).mean(axis=0)
    for number, (rate, n_qc) in enumerate(zip(case_rates, n_qcs, strict=False)):
        is_case = np.arange(n) < rate * n
        samples = people(rng, is_case)
        pool = {
            "one": common,
            "own": np.log(np.exp(samples).mean(axis=0)),
            "other": people(rng, [0]),
        }
        qcs = pool[pools] + rng.normal(0, 0.06, (n_qc, N_FEATURES))
        parts.append(np.vstack([samples, qcs]) + rng.normal(0.3 * number, 0.3, N_FEATURES))
        kinds = np.repeat(["sample", "qc"], [n, n_qc])
        y = np.append(is_case, np.full(n_qc, np.nan))
        sheets.append(pd.DataFrame({"study": f"b{number}", "sample_type": kinds, "y": y}))
    return np.vstack(parts), pd.concat(sheets, ignore_index=True)


def outcome(merged, y):
    """The share of the effect in the corrected table, and the RMS of the false differences."""
    logs, y = np.log(corrected_study(merged)[0].X)[y.notna()], y.dropna().to_numpy()
    return kept(logs, y), np.sqrt(np.mean(np.polyfit(y, logs[:, ~CHANGED], 1)[0] ** 2))


def pools_of(merged):
    return [done.pool for done in corrections_of(merged)]


@pytest.mark.parametrize("case_rates", [(0.2, 0.8), (0, 1)])
@pytest.mark.parametrize("has_sheet", [False, True])
def test_one_pool_levels_the_files_and_keeps_their_difference(rng, case_rates, has_sheet):
    logs, obs = batch_files(rng, case_rates)
    merged = merged_from(logs, obs if has_sheet else obs.drop(columns="y"))
    assert pools_of(merged) == ["b0", "b0"]
    assert outcome(merged, obs["y"]) == pytest.approx((1, 0.1), abs=0.12)
    is_sample = obs["y"].notna()
    assert kept(SPREAD * merged.layers["filled"][is_sample], obs["y"][is_sample]) > 0.8
    said = " ".join(corrections_in_methods(corrections_of(merged)))
    assert "QCs of b0 and b1 behave as one pool" in said and "not corrected" not in said


@pytest.mark.parametrize("pools", ["own", "other"])
@pytest.mark.parametrize("as_batches", [False, True])
def test_different_pools_level_nothing_and_the_samples_are_used(rng, pools, as_batches):
    logs, obs = batch_files(rng, pools=pools)
    merged = merged_from(logs, obs.rename(columns={"study": "batch"}) if as_batches else obs)
    assert not any(pools_of(merged))
    assert outcome(merged, obs["y"]) == pytest.approx((1, 0.1), abs=0.15)
    table, said = corrected_study(merged)
    assert "samples" in " ".join(said) and "keeping the effects of 'y'" in " ".join(said)
    assert table.var["qc_cv"].median() == pytest.approx(0.06, abs=0.01)


def test_files_that_differ_in_their_groups_and_share_no_pool_are_refused(rng):
    logs, obs = batch_files(rng, (0, 1), "other")
    with pytest.raises(InputError, match="they differ in 'y', and no common QC pool"):
        corrected_study(merged_from(logs, obs))
    corrected_study(merged_from(logs, obs.rename(columns={"y": "cohort"})))
    table, said = corrected_study(merged_from(logs, obs, steps=()))
    np.testing.assert_allclose(table.X, np.exp(logs), rtol=1e-5)
    assert "Offsets between the studies were left" in " ".join(said)


def test_a_declared_pool_decides(rng):
    logs, obs = batch_files(rng)
    assert not any(pools_of(merged_from(logs, obs.assign(qc_pool=obs["study"]))))
    logs, obs = batch_files(rng, pools="other")
    assert all(pools_of(merged_from(logs, obs.assign(qc_pool="plasma"))))


def test_files_of_different_lc_methods_are_not_levelled_by_qcs(rng):
    rt = rng.uniform(1, 15, N_FEATURES)
    var = pd.DataFrame({"rt_b0": rt, "rt_b1": 1.5 * rt}).rename(index=str)
    assert not any(pools_of(merged_from(*batch_files(rng), var)))
    assert all(pools_of(merged_from(*batch_files(rng), var.assign(rt_b1=rt + 0.3))))


@pytest.mark.parametrize("as_batches", [False, True])
def test_a_file_without_qcs_is_levelled_with_the_pool_by_its_samples(rng, as_batches):
    logs, obs = batch_files(rng, (0.1, 0.5, 0.9), n_qcs=(8, 8, 0))
    merged = merged_from(logs, obs.rename(columns={"study": "batch"}) if as_batches else obs)
    assert outcome(merged, obs["y"]) == pytest.approx((1, 0.1), abs=0.12)
    said = " ".join(describe_corrections(corrections_of(merged)))
    assert ("QCs of 2 of the 3 batches" if as_batches else "separately in b2") in said


@pytest.mark.parametrize("fault", ["weak", "another sample"])
def test_one_spoilt_qc_is_set_aside(rng, fault):
    logs, obs = batch_files(rng, n_qcs=(4, 4))
    logs[51] = logs[51] - 2 if fault == "weak" else logs[0]
    merged = merged_from(logs, obs)
    assert [done.qcs_set_aside for done in corrections_of(merged)] == [("qc51",), ()]
    assert outcome(merged, obs["y"]) == pytest.approx((1, 0.1), abs=0.12)
    assert corrected_study(merged)[0].var["passes_qc"].mean() > 0.95


def test_a_file_of_more_dilute_samples_is_no_finding(rng):
    logs, obs = batch_files(rng, (0, 1))
    logs[obs["y"] == 1] -= 0.5
    merged = merged_from(logs, obs)
    assert outcome(merged, obs["y"]) == pytest.approx((1, 0.1), abs=0.12)
    assert "samples' mean ratio to the QCs" in " ".join(
        describe_corrections(corrections_of(merged))
    )
