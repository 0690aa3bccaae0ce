import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats

from featmatch import InputError
from featmatch.merging.harmonising import (
    StudyValues,
    checked_steps,
    corrected_logs,
    correction_warnings,
    corrections_of,
    describe_corrections,
    harmonise,
)
from featmatch.merging.harmonising.quality_controls import smooth
from featmatch.model.settings import CORRECTIONS

N, N_FEATURES = 121, 60
ORDER = np.arange(N)
EVERY_SIXTH = ORDER % 6 == 0
NO_QCS = np.zeros(N, dtype=bool)


def biology(is_qc=NO_QCS, seed=0):
    """Logs without any nuisance. The QCs differ only by the noise of measurement."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(0, 0.4, (N, N_FEATURES)) * ~is_qc[:, None]
    return logs + rng.normal(12, 1, N_FEATURES) + rng.normal(0, 0.04, logs.shape)


def drift(seed=1):
    rng = np.random.default_rng(seed)
    return 0.7 * np.sin(ORDER[:, None] / 30 + rng.uniform(0, 6, N_FEATURES))


def batch_offsets(batch):
    return np.random.default_rng(2).normal(0, 0.8, (batch.max() + 1, N_FEATURES))[batch]


def harmonised(logs, is_qc=NO_QCS, *, steps=CORRECTIONS, protect=None, methods=None, **obs):
    types = np.where(is_qc, "qc", "sample")
    names = [f"{kind}{row}" for row, kind in enumerate(types)]
    obs = pd.DataFrame({"study": "a", "sample": names, "sample_type": types} | obs, index=names)
    merged = AnnData(np.exp(logs), obs=obs)
    studies = []
    for method, columns in (methods or {None: np.arange(merged.n_vars)}).items():
        values = merged.X[:, columns]
        injected = np.isfinite(values).any(axis=1) if method else None
        studies.append(StudyValues("a", values, columns, "raw", "missing", True, method, injected))
    harmonise(merged, studies, steps=steps, protect=protect)
    np.testing.assert_array_equal(merged.X, np.exp(logs))
    return merged


def fidelity(merged, truth):
    """The mean correlation of the real samples' harmonised values with the truth."""
    real = (merged.obs["sample_type"] == "sample").to_numpy()
    return (
        pd.DataFrame(merged.layers["harmonised"][real]).corrwith(pd.DataFrame(truth[real])).mean()
    )


def record(merged, step):
    return next(done for done in corrections_of(merged)[0].steps if done.step == step)


@pytest.mark.parametrize("step", CORRECTIONS)
def test_each_step_removes_its_nuisance_and_can_be_switched_off(step):
    truth, batch = biology(EVERY_SIXTH), ORDER // 61
    nuisance = {
        "drift": drift(),
        "dilution": np.random.default_rng(3).normal(0, 0.5, (N, 1)) * ~EVERY_SIXTH[:, None],
        "batch": batch_offsets(batch),
    }[step]
    facts = {"injection_order": ORDER, "batch": batch}
    corrected = harmonised(truth + nuisance, EVERY_SIXTH, **facts)
    left = harmonised(truth + nuisance, EVERY_SIXTH, steps=set(CORRECTIONS) - {step}, **facts)
    assert fidelity(corrected, truth) > 0.97 and fidelity(left, truth) < 0.88
    assert record(corrected, step).n_features > 50
    assert sum("switched off" in s for s in describe_corrections(corrections_of(left))) == 1


def test_values_without_any_nuisance_are_left_as_good_as_they_were():
    truth = biology(EVERY_SIXTH)
    merged = harmonised(truth, EVERY_SIXTH, injection_order=ORDER, batch=ORDER // 61)
    assert fidelity(merged, truth) > 0.998
    assert "hardly differ" in record(merged, "dilution").skipped
    assert record(merged, "drift").n_features < N_FEATURES / 4


def test_the_smoother_is_generalised_least_squares_and_leaves_each_value_out_exactly():
    rng = np.random.default_rng(0)
    values, gaps = rng.normal(size=(8, 1)), rng.uniform(0.2, 3, 7)
    values[3] = np.nan
    steps = np.diff(np.eye(8), axis=0)
    penalty = steps.T @ (steps / (0.5 * gaps[:, None]))

    def direct(seen):
        return np.linalg.solve(np.diag(1.0 * seen) + penalty, np.where(seen, values[:, 0], 0))

    seen, (curve, left_out) = np.isfinite(values[:, 0]), smooth(values, gaps, 0.5)
    np.testing.assert_allclose(curve[:, 0], direct(seen))
    expected = [direct(seen & (np.arange(8) != row))[row] for row in range(8)]
    np.testing.assert_allclose(left_out[:, 0], expected)


def test_the_declared_order_counts_and_not_the_order_of_the_table():
    truth, rows = biology(EVERY_SIXTH), np.random.default_rng(0).permutation(N)
    merged = harmonised((truth + drift())[rows], EVERY_SIXTH[rows], injection_order=rows)
    assert fidelity(merged, truth[rows]) > 0.97


@pytest.mark.parametrize("layout", ["as injected", "QCs first", "samples sorted"])
def test_the_order_of_the_columns_is_used_only_where_it_helps(layout):
    rows = ORDER.copy()
    if layout == "QCs first":
        rows = np.argsort(~EVERY_SIXTH, kind="stable")
    if layout == "samples sorted":
        rows[~EVERY_SIXTH] = np.random.default_rng(0).permutation(rows[~EVERY_SIXTH])
    merged = harmonised((biology(EVERY_SIXTH) + drift())[rows], EVERY_SIXTH[rows])
    assert (record(merged, "drift").skipped is None) == (layout == "as injected")


def test_an_outcome_that_follows_the_order_of_injection_survives():
    truth = biology(EVERY_SIXTH)
    truth[(ORDER > 60) & ~EVERY_SIXTH, :10] += 1
    merged = harmonised(truth + drift(), EVERY_SIXTH, injection_order=ORDER)
    assert fidelity(merged[:, :10], truth[:, :10]) > 0.97


def test_failed_qcs_and_those_of_another_pool_are_set_aside():
    is_qc, other = ORDER % 6 < 2, (ORDER % 12 == 1)
    truth = biology(is_qc)
    logs = truth + drift() / 3
    logs[other] += np.random.default_rng(4).normal(0, 1, N_FEATURES)
    logs[60] -= 4
    names = [f"{'Reference' if flag else 'QC'}_{row}" for row, flag in enumerate(other)]
    merged = harmonised(logs, is_qc, injection_order=ORDER, sample=names)
    assert set(corrections_of(merged)[0].qcs_set_aside) == {*np.array(names)[other], "QC_60"}
    assert fidelity(merged, truth) > 0.99 and merged.var["qc_cv_a"].median() < 0.06


def test_batches_without_qcs_are_levelled_by_their_samples():
    truth, batch = biology(), ORDER % 3
    assert fidelity(harmonised(truth + batch_offsets(batch), batch=batch), truth) > 0.97
    small = harmonised(truth, batch=ORDER // 2, steps=["batch"])
    assert fidelity(small, truth) > 0.98


def case_effect(merged, is_case):
    logs = corrected_logs(merged, "filled", ORDER, np.arange(10))
    real = (merged.obs["sample_type"] == "sample").to_numpy()
    return np.mean(logs[real & is_case].mean(axis=0) - logs[real & ~is_case].mean(axis=0))


@pytest.mark.parametrize("protect", [None, "dose"])
def test_an_outcome_that_is_uneven_over_the_batches_is_kept(protect):
    batch = ORDER // 61
    is_case = (batch == 1) ^ (ORDER % 7 == 0)
    logs = biology() + batch_offsets(batch)
    logs[is_case, :10] += 1
    facts = {"dose": is_case + ORDER / 1e4} if protect else {"group": np.where(is_case, "x", "y")}
    merged = harmonised(logs, batch=batch, protect=protect, steps=["batch"], **facts)
    assert case_effect(merged, is_case) == pytest.approx(1, abs=0.1)
    assert f"keeping the effects of {protect or 'group'!r}" in record(merged, "batch").basis


@pytest.mark.parametrize("is_qc", [NO_QCS, EVERY_SIXTH])
def test_an_outcome_confounded_with_the_batches_is_never_erased(is_qc):
    batch = ORDER // 61
    logs = biology(is_qc) + batch_offsets(batch) * is_qc.any()
    logs[(batch == 1) & ~is_qc, :10] += 1
    merged = harmonised(logs, is_qc, batch=batch, group=batch, PlateID=batch, steps=["batch"])
    assert case_effect(merged, batch == 1) == pytest.approx(1, abs=0.1)
    said = correction_warnings(corrections_of(merged))
    assert ["'group' cannot be told from the batch" in text for text in said] == [True] * (
        not is_qc.any()
    )


def test_each_method_has_its_own_order_and_lacking_specimens_are_not_filled():
    truth, other = biology(EVERY_SIXTH), ORDER[::-1]
    logs = truth + np.hstack([drift()[:, :30], drift()[other, 30:]])
    logs[1, 30:] = logs[2, 0] = np.nan
    methods = {"pos": np.arange(30), "neg": np.arange(30, 60)}
    orders = {"injection_order_pos": ORDER, "injection_order_neg": other}
    merged = harmonised(logs, EVERY_SIXTH, methods=methods, **orders)
    assert [done.label for done in corrections_of(merged)] == ["a pos", "a neg"]
    assert "corrected in a, from the pooled QCs" in describe_corrections(corrections_of(merged))[0]
    assert fidelity(merged, truth) > 0.97
    assert np.argwhere(np.isnan(merged.layers["filled"])).tolist() == [
        [1, column] for column in range(30, 60)
    ]


def test_non_detects_are_filled_with_the_mean_of_what_was_censored():
    truth = 12 + stats.norm.ppf((ORDER[:, None] + 0.5) / N) * np.ones(3)
    logs = np.where(ORDER[:, None] < [12, 60, N], np.nan, truth)
    merged = harmonised(logs, steps=())
    filled = merged.layers["filled"]
    np.testing.assert_array_equal(np.isnan(merged.layers["harmonised"]), np.isnan(logs))
    for column, hidden in enumerate((12, 60)):
        expected = np.where(hidden > ORDER, truth[:hidden, column].mean(), truth[:, column])
        np.testing.assert_allclose(filled[:, column], stats.zscore(expected, ddof=1), atol=0.05)
    np.testing.assert_allclose(filled[:, 2], 0, atol=1e-9)
    assert merged.var["detection_rate_a"].tolist() == pytest.approx([109 / N, 61 / N, 0], abs=1e-4)


def test_qc_variation_is_the_coefficient_of_variation():
    logs = biology(EVERY_SIXTH)
    logs[12:, 0] = np.nan
    found = harmonised(logs, EVERY_SIXTH, steps=()).var["qc_cv_a"]
    expected = stats.variation(np.exp(logs[EVERY_SIXTH]), ddof=1)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_blank_is_not_scaled_up_as_if_it_were_diluted():
    logs = biology() + np.random.default_rng(3).normal(0, 0.5, (N, 1))
    logs[0] -= 4
    merged = harmonised(logs, sample_type=["blank"] + ["sample"] * (N - 1))
    assert merged.layers["harmonised"][0].mean() < -5


@pytest.mark.parametrize("n", [1, 2, 7])
def test_tiny_constant_and_empty_tables_are_harmonised_without_warnings(n):
    rows = np.arange(n)
    for logs in (np.full((n, 12), 9.0), np.full((n, 12), np.nan), biology()[:n, :1]):
        for is_qc in (rows < 0, rows != 3):
            merged = harmonised(logs, is_qc, injection_order=rows, batch=rows // 6)
            assert np.isfinite(merged.layers["filled"]).all()


def test_unknown_steps_are_refused():
    with pytest.raises(InputError, match="--correct takes any of"):
        checked_steps("drift,none")
