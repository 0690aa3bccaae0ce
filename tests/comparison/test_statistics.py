import math
import warnings
from dataclasses import astuple

import numpy as np
import pytest
from scipy.sparse import csr_array
from statsmodels.regression.linear_model import OLS
from statsmodels.regression.mixed_linear_model import MixedLM
from statsmodels.stats.meta_analysis import combine_effects
from statsmodels.stats.multitest import multipletests

from featmatch.comparison.from_samples import hedges_g
from featmatch.comparison.statistics import (
    LeastSquares,
    RandomIntercepts,
    agree,
    combined_z,
    q_values,
    random_effects,
)


def test_least_squares_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(30), rng.normal(size=30), rng.random(30) < 0.4])
    values = rng.normal(size=(30, 3)) + design[:, 1:].sum(axis=1, keepdims=True)
    model = LeastSquares(design)
    fit = model.fit(values)
    for column, y in enumerate(values.T):
        other = OLS(y, design).fit()
        found = fit.coefficient[column], fit.se[column], fit.spread[column] ** 2, model.freedom
        assert found == pytest.approx(
            (other.params[-1], other.bse[-1], other.scale, other.df_resid)
        )


@pytest.mark.parametrize("changes_within_subjects", [False, True])
def test_the_mixed_model_agrees_with_statsmodels(changes_within_subjects):
    rng = np.random.default_rng(1)
    subject = np.arange(40).repeat(rng.integers(1, 7, 40))
    n = len(subject)
    outcome = rng.normal(size=n) if changes_within_subjects else subject % 2
    design = np.column_stack([np.ones(n), rng.normal(size=n), outcome])
    values = rng.normal(size=(n, 3)) + rng.normal(size=(40, 3))[subject] * [0.6, 1, 4]
    values += outcome[:, None]
    model = RandomIntercepts(design, subject)
    fit = model.fit(values)
    assert model.freedom == (39 if changes_within_subjects else 38)
    for column, y in enumerate(values.T):
        with warnings.catch_warnings(action="ignore"):
            other = MixedLM(y, design, subject).fit()
        assert fit.coefficient[column] == pytest.approx(other.fe_params[-1], abs=2e-3)
        assert fit.se[column] == pytest.approx(other.bse_fe[-1], rel=0.01)
        assert fit.spread[column] ** 2 == pytest.approx(other.scale + other.cov_re[0, 0], rel=0.01)


def test_subjects_who_do_not_differ_leave_the_least_squares_estimate():
    subject = np.arange(10).repeat(2)
    design = np.column_stack([np.ones(20), subject % 2])
    values = (np.tile([1.0, -1.0], 10) + 0.5 * design[:, 1])[:, None]
    mixed, plain = RandomIntercepts(design, subject).fit(values), LeastSquares(design).fit(values)
    np.testing.assert_allclose([mixed.coefficient, mixed.se], [plain.coefficient, plain.se])


def test_hedges_g_is_that_of_metafor():
    """The formulas of `escalc(measure="SMD")`, written out."""
    is_case = np.arange(20) < 10
    values = np.random.default_rng(0).normal(size=20) + 2 * is_case
    model = LeastSquares(np.column_stack([np.ones(20), is_case]))
    cases, controls = values[:10], values[10:]
    d = (cases.mean() - controls.mean()) / np.sqrt((cases.var(ddof=1) + controls.var(ddof=1)) / 2)
    g = d * math.gamma(9) / (3 * math.gamma(8.5))
    found = np.ravel(hedges_g(model.fit(values[:, None]), model.freedom))
    assert found == pytest.approx([g, np.sqrt(1 / 10 + 1 / 10 + g**2 / 40)])


def test_a_small_group_that_varies_more_gets_welchs_error():
    rng = np.random.default_rng(0)
    cases, controls = rng.normal(0, 5, 8), rng.normal(0, 1, 80)
    design = np.column_stack([np.ones(88), np.arange(88) < 8])
    fit = LeastSquares(design).fit(np.r_[cases, controls][:, None])
    assert fit.se[0] == pytest.approx(np.sqrt(cases.var(ddof=1) / 8 + controls.var(ddof=1) / 80))
    assert fit.freedom[0] < 20


def test_absorbed_batches_give_the_fit_of_their_columns():
    rng = np.random.default_rng(0)
    batches = np.eye(6).repeat(5, axis=0) / 5**0.5
    outcome, values = rng.normal(size=(30, 1)), rng.normal(size=(30, 20))
    expected = LeastSquares(np.hstack([batches, outcome])).fit(values)
    rest = np.eye(30) - batches @ batches.T
    found = LeastSquares(rest @ outcome, csr_array(batches)).fit(rest @ values)
    np.testing.assert_allclose(astuple(found), astuple(expected))


def test_random_effects_agree_with_statsmodels():
    effect, se = np.array([0.1, 0.9, 0.5, -0.2]), np.array([0.1, 0.2, 0.15, 0.3])
    other = combine_effects(effect, se**2, method_re="dl")
    found = np.ravel(random_effects(effect[:, None], se[:, None]))
    assert found == pytest.approx((other.mean_effect_re, other.sd_eff_w_re, other.i2))


def test_studies_that_agree_that_lack_a_feature_or_that_all_lack_it():
    effect = np.array([[0.5, 0.3, np.nan], [0.5, np.nan, np.nan]])
    _, se, i_squared = random_effects(effect, 0.2 + 0 * effect)
    np.testing.assert_allclose(se, [0.2 / 2**0.5, 0.2, np.nan])
    np.testing.assert_array_equal(i_squared, [0, np.nan, np.nan])


def test_studies_of_one_direction_are_together_no_weaker_than_the_weakest():
    z, weight = np.random.default_rng(0).lognormal(0, 2, (2, 3, 1000))
    assert (combined_z(z, weight) >= z.min(axis=0)).all()


def test_q_values_count_only_what_was_tested():
    p_values = np.random.default_rng(0).random(50) ** 3
    expected = multipletests(p_values, method="fdr_bh")[1]
    np.testing.assert_allclose(q_values(np.append(p_values, np.nan)), [*expected, np.nan])


@pytest.mark.parametrize(
    ("effects", "expected"),
    [
        ([5, 2.1], True),
        ([-5, -2.1], True),
        ([5, 1.5], False),
        ([5, -5], False),
        ([5, np.nan], False),
        ([5, 5, 0], True),
        ([5, 5, -5], False),
        ([5, 2.1, 0, 0], False),
        ([5, 5, *[0] * 4], True),
        ([50, *[0] * 11], False),
        ([1.5] * 12, True),
        ([np.nan, np.nan], False),
    ],
)
def test_agreement_needs_two_studies_and_no_dissent(effects, expected):
    z = np.array(effects)[:, None]
    assert (agree(z) | agree(-z))[0] == expected


@pytest.mark.parametrize("n_studies", [2, 3, 12])
def test_an_effect_in_one_study_alone_seldom_replicates(n_studies):
    effects = np.random.default_rng(0).normal(size=(n_studies, 4000))
    effects[0] += 10
    assert agree(effects).mean() == pytest.approx(0.025, abs=0.008)
