import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.preprocessing.profiles import Nuisance


@pytest.fixture
def study(simulated):
    return simulated.copy()


@pytest.fixture(scope="module")
def simulated():
    return featmatch.simulate(n_features=200, n_qc=5, n_blanks=2).studies["a"]


def facts(profiles):
    return profiles.uns["featmatch"]["preprocessing"]


def with_values(study, values):
    changed = study.copy()
    changed.X = values
    return changed


def test_profiles_are_standardised_and_the_input_is_untouched(study):
    before = study.copy()
    profiles = featmatch.preprocess(study)
    usable = profiles.X[:, profiles.var["usable"]]
    np.testing.assert_allclose(usable.mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(usable.std(axis=0), 1, atol=1e-4)
    np.testing.assert_array_equal(study.X, before.X)
    assert study.var.equals(before.var)
    assert study.obs.equals(before.obs)


@pytest.mark.parametrize("log", [np.log, np.log2, np.log10])
@pytest.mark.parametrize("gap", [np.nan, 0.0])
def test_logged_values_give_the_same_profiles_as_raw(study, log, gap):
    logged = featmatch.preprocess(with_values(study, np.nan_to_num(log(study.X), nan=gap)))
    assert facts(logged)["scale"] == "log"
    np.testing.assert_allclose(logged.X, featmatch.preprocess(study).X, atol=2e-3)


@pytest.mark.parametrize("unit", [1, 1e-4, 1e-9])
def test_raw_values_in_any_unit_with_zeros_for_gaps_give_the_same_profiles(study, unit):
    scaled = featmatch.preprocess(with_values(study, np.nan_to_num(study.X) * unit))
    assert (facts(scaled)["scale"], facts(scaled)["zeros"]) == ("raw", "missing")
    np.testing.assert_allclose(scaled.X, featmatch.preprocess(study).X, atol=2e-3)


def test_standardised_values_have_no_level(study):
    logs = np.log(study.X)
    profiles = featmatch.preprocess(with_values(study, logs - np.nanmean(logs, axis=0)))
    assert facts(profiles)["scale"] == "standardised"
    assert profiles.var["level"].isna().all()


def test_dilution_is_removed_unless_declined(study):
    diluted = with_values(study, study.X * np.random.default_rng(0).lognormal(0, 1, (67, 1)))

    def likeness(**options):
        one, other = (featmatch.preprocess(each, **options).X for each in (study, diluted))
        return np.mean(one * other)

    assert likeness() > 0.97
    assert likeness(remove_dilution=False) < 0.7


def test_controls_stay_out_where_there_are_real_samples(study):
    assert set(featmatch.preprocess(study).obs["sample_type"]) == {"sample"}
    assert featmatch.preprocess(study, use_all_injections=True).n_obs == study.n_obs
    controls = study[study.obs["sample_type"] != "sample"].copy()
    assert list(featmatch.preprocess(controls).obs["sample_type"]) == ["qc"] * 5


def test_one_wild_value_barely_moves_a_feature(study):
    spiked = study.copy()
    spiked.X[np.flatnonzero(study.obs["sample_type"] == "sample")[0], :20] *= 1000
    ratio = featmatch.preprocess(spiked).var["spread"] / featmatch.preprocess(study).var["spread"]
    assert ratio[:20].median() < 1.15


def test_constant_and_empty_features_are_kept_but_not_correlated(study):
    study.X[:, 0], study.X[:, 1] = 1000.0, np.nan
    profiles = featmatch.preprocess(study)
    assert profiles.n_vars == study.n_vars
    assert not profiles.var["usable"][:2].any()
    assert not profiles.X[:, :2].any()


def test_batches_and_named_covariates_are_removed(study):
    rng = np.random.default_rng(0)
    study.obs["batch"], study.obs["age"] = rng.integers(3, size=67).astype(str), rng.random(67)
    study.X *= np.exp(np.outer(study.obs["age"], rng.normal(size=200)))
    assert facts(featmatch.preprocess(study))["adjusted_for"] == ["batch"]
    profiles = featmatch.preprocess(study, adjust_for=("batch", "age"))
    for covariate in (profiles.obs["age"], profiles.obs["batch"] == "1"):
        np.testing.assert_allclose(covariate.to_numpy(float) @ profiles.X, 0, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust_for": "height"}, "names 'height'"),
        ({"adjust_for": "vial"}, "use up all"),
        ({"scale": "cubic"}, "--scale must be one of"),
    ],
)
def test_impossible_options_are_refused(study, options, message):
    study.obs["vial"] = study.obs_names
    with pytest.raises(featmatch.InputError, match=message):
        featmatch.preprocess(study, **options)


def test_columns_named_study_and_sample_do_not_make_a_merged_study(study):
    plain = featmatch.preprocess(study)
    study.obs["study"], study.obs["sample"] = np.arange(study.n_obs) // 3, study.obs_names
    np.testing.assert_array_equal(featmatch.preprocess(study).X, plain.X)


def test_each_method_is_prepared_as_if_alone(study):
    one, other = study[:, :100].copy(), study[10:, 100:].copy()
    other.X = np.log2(other.X)
    other.obs["batch"], one.obs["batch"] = np.arange(57) % 2, np.arange(67) % 3
    both = featmatch.preprocess({"one": one, "other": other})
    assert facts(both)["scale"] == "raw, log"
    for alone in map(featmatch.preprocess, (one, other)):
        part = both[alone.obs_names, alone.var_names]
        np.testing.assert_allclose(part.X * np.sqrt(alone.n_obs / both.n_obs), alone.X, atol=1e-4)
        np.testing.assert_allclose(part.var["level"], alone.var["level"])
    assert not both[~both.obs_names.isin(other.obs_names), other.var_names].X.any()


def test_a_lone_intensity_column_gives_the_level():
    table = pd.DataFrame({"mz": [100.1, 200.2], "rt": [1.5, 2.5], "Intensity": [1e3, 1e6]})
    np.testing.assert_allclose(featmatch.preprocess(table).var["level"], np.log([1e3, 1e6]))


def test_covariates_are_removed_as_by_least_squares():
    rng = np.random.default_rng(0)
    subject = np.arange(60) // 3
    covariates = pd.DataFrame(
        {"subject": subject.astype(str), "batch": rng.integers(4, size=60), "age": rng.random(60)}
    ).assign(sex=(subject % 2).astype(str))
    design = pd.get_dummies(covariates, columns=["subject", "batch", "sex"]).to_numpy(float)
    profiles = rng.normal(size=(5, 60)).astype(np.float32)
    expected = profiles - (design @ np.linalg.lstsq(design, profiles.T)[0]).T
    nuisance = Nuisance.of(covariates)
    nuisance.remove_from(profiles)
    np.testing.assert_allclose(profiles, expected, atol=1e-5)
    assert nuisance.rank == np.linalg.matrix_rank(design)
