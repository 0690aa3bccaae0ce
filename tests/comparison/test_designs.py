"""Study designs with a planted answer. The features are correlated and have heavy tails."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from featmatch import InputError
from featmatch.comparison import compare

SIZE = 400
PLANTED = np.arange(SIZE) < 20


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def biology(rng, n):
    """Logs with a standard deviation of about 0.5, and a dilution of 0.2."""
    loadings = np.random.default_rng(1).normal(0, 0.25, (4, SIZE))
    noise = rng.normal(size=(n, 4)) @ loadings + 0.75 * rng.standard_t(8, (n, SIZE))
    return np.random.default_rng(2).normal(12, 1, SIZE) + 0.5 * noise + rng.normal(0, 0.2, (n, 1))


def compared(logs, y, options=None, **obs):
    y = np.where(y, "case", "control") if y.dtype == bool else y
    study = AnnData(
        np.exp(logs),
        obs=pd.DataFrame({"y": y, **obs}, index=[f"s{row}" for row in range(len(y))]),
        var=pd.DataFrame({"mz": 100.0 + np.arange(SIZE)}, index=list(map(str, range(SIZE)))),
    )
    return compare(study, outcome="y", **options or {})


def by_feature(result):
    return result.effects.set_axis(result.effects["id"].astype(int)).sort_index()


def assert_only_planted(result, found=18):
    is_hit = by_feature(result)["q_value"] <= 0.05
    assert is_hit[PLANTED].sum() >= found and is_hit[~PLANTED].sum() <= 5


@pytest.fixture(params=["groups", "numbers"])
def outcome(request, rng):
    """From who is a case: the outcome as two groups, or as a number that is higher in cases."""
    if request.param == "groups":
        return lambda is_case: is_case
    return lambda is_case: is_case + rng.normal(0, 0.2, len(is_case))


def halves(n):
    return np.arange(n) >= n // 2


@pytest.mark.parametrize(("factor", "dilution"), [(1.5, 0), (3, 0), (1.3, 0.7)])
def test_where_most_features_rise_the_rest_are_not_called_lower(rng, outcome, factor, dilution):
    y, raised = outcome(halves(200)), np.arange(SIZE) < 0.65 * SIZE
    logs = biology(rng, 200) + np.log(factor) * np.outer(y, raised)
    result = compared(logs + rng.normal(0, dilution, (200, 1)), y)
    table = by_feature(result)
    assert (table["q_value"][~raised] <= 0.05).sum() <= 4
    assert table["depends_on_dilution"][~raised].mean() > 0.5
    assert "in overall level" in result.summary() and "both with and" in result.methods_text()


@pytest.mark.parametrize(("factor", "softness"), [(2, 0), (5, 0), (2, 0.4)])
def test_cases_that_are_more_dilute_near_a_detection_limit(rng, outcome, factor, softness):
    y = outcome(halves(300))
    logs = biology(rng, 300) - np.outer(y, np.log(factor) + 0.6 * PLANTED)
    logs[logs < rng.normal(10.5, softness, logs.shape)] = np.nan
    assert_only_planted(compared(logs, y), found=24 // factor)


@pytest.mark.parametrize(("header", "n_sites"), [("site", 3), ("x", 3), ("site", 20), ("x", 20)])
def test_sites_coded_as_numbers_are_groups(rng, outcome, header, n_sites):
    site = rng.integers(1, n_sites + 1, 200)
    y = outcome(rng.random(200) < np.where(site % 2, 0.2, 0.8))
    logs = biology(rng, 200) + rng.normal(0, 0.5, (n_sites + 1, SIZE))[site] + np.outer(y, PLANTED)
    coded, lettered = (
        compared(logs, y, {"covariates": header}, **{header: values})
        for values in (site, [chr(64 + code) for code in site])
    )
    pd.testing.assert_frame_equal(coded.effects, lettered.effects)
    assert f"{header} ({n_sites} groups)" in coded.summary()
    assert_only_planted(coded)


def test_a_confounder_with_gaps(rng, outcome):
    age = rng.integers(20, 80, 200).astype(float)
    y = outcome(age + rng.normal(0, 20, 200) > 50)
    logs = biology(rng, 200) + np.outer(age, rng.normal(0, 0.02, SIZE)) + np.outer(y, PLANTED)
    age[rng.random(200) < 0.3 * (y > 0.5)] = np.nan
    result = compared(logs, y, {"covariates": "age"}, age=age)
    assert_only_planted(result)
    assert "age (linear)" in result.summary() and "without a value of age" in result.summary()


@pytest.mark.parametrize("layout", ["last", "middle", "opposite", "blocks"])
def test_cases_that_were_not_randomised_along_a_drifting_run(rng, outcome, layout):
    place, batch = np.tile(np.linspace(0, 1, 150), 2), np.arange(300) // 150
    is_case = {
        "last": place > 0.5,
        "middle": abs(place - 0.5) < 0.25,
        "opposite": (place > 0.5) == batch,
        "blocks": np.arange(300) // 25 % 2 == 1,
    }[layout]
    y, waves = outcome(is_case), np.cos(np.pi * np.outer(place, np.arange(1, 6))) / np.arange(1, 6)
    drift = np.vstack([waves[:150] @ rng.normal(0, 0.4, (5, SIZE)) for _ in range(2)])
    logs = biology(rng, 300) + drift + 1.5 * np.outer(y, PLANTED)
    result = compared(logs, y, batch=batch, injection_order=np.arange(300))
    assert_only_planted(result)
    assert "follows the injection order" in result.summary()


def test_a_randomised_order_costs_nothing(rng):
    logs, y = biology(rng, 60), rng.permutation(halves(60))
    with_order = compared(logs, y, injection_order=np.arange(60))
    pd.testing.assert_frame_equal(with_order.effects, compared(logs, y).effects)


@pytest.mark.parametrize("header", ["batch", "Plate ID"])
def test_cases_that_crowd_some_plates(rng, outcome, header):
    plate = np.arange(200) // 25
    y = outcome(rng.random(200) < np.where(plate % 2, 0.85, 0.15))
    logs = biology(rng, 200) + rng.normal(0, 0.5, (8, SIZE))[plate] + np.outer(y, PLANTED)
    assert_only_planted(compared(logs, y, **{header: plate}))
    with pytest.raises(InputError, match=r"confounded with '(batch|plate)'"):
        compared(logs, plate % 2 == 1, **{header: plate})


@pytest.mark.parametrize("visits", [1, 2])
def test_a_batch_without_a_feature_did_not_measure_it(rng, outcome, visits):
    subject = np.arange(150).repeat(visits)
    y = outcome(np.isin(np.arange(150), [*range(25), 60, 110]))[subject]
    logs = (biology(rng, 150)[subject] + biology(rng, len(y))) / 2 + 0.7 * np.outer(y, PLANTED)
    options, batch = {"subject": "subject", "correct": "batch"}, subject // 50
    first = batch == 0
    alone = compared(logs[first], y[first], options, subject=subject[first])
    logs[~first, ::2] = np.nan
    found = by_feature(compared(logs, y, options, subject=subject, batch=batch))
    np.testing.assert_allclose(found[["effect", "z"]][::2], by_feature(alone)[["effect", "z"]][::2])


def test_replicate_injections_count_once(rng, outcome):
    specimen = np.arange(24).repeat(3)
    y = outcome(halves(24))[specimen]
    logs = biology(rng, 24)[specimen] + rng.normal(0, 0.1, (72, SIZE)) + 1.5 * np.outer(y, PLANTED)
    result = compared(logs, y, specimen=specimen)
    assert_only_planted(result)
    assert "24 samples in 72 injections" in result.summary()
    with pytest.raises(InputError, match="share 24 values of 'extract'"):
        compared(logs, y, extract=specimen)


def test_three_cultures_against_three_in_triplicate_are_refused(rng):
    culture = np.arange(6).repeat(3)
    logs = biology(rng, 6)[culture] + rng.normal(0, 0.1, (18, SIZE))
    with pytest.raises(InputError, match="--subject 'culture'"):
        compared(logs, culture > 2, culture=culture)


def test_a_column_specimen_that_names_the_material_is_no_id(rng):
    result = compared(biology(rng, 30), halves(30), specimen=["plasma", "serum", "urine"] * 10)
    assert result.methods.studies[0].n_samples == 30


@pytest.mark.parametrize("replicates", [1, 3])
def test_paired_samples_gain_power_also_in_replicate(rng, outcome, replicates):
    specimen = np.arange(40).repeat(replicates)
    y = outcome(np.arange(40) % 2 == 1)[specimen]
    logs = biology(rng, 20)[specimen // 2] + rng.normal(0, 0.15, (40, SIZE))[specimen]
    logs += rng.normal(0, 0.03, logs.shape) + 0.3 * np.outer(y, PLANTED)
    assert_only_planted(compared(logs, y, {"subject": "who"}, who=specimen // 2, specimen=specimen))


def test_matched_sets_are_modelled_or_refused(rng):
    sets, y = np.arange(60) // 3, np.arange(60) % 3 == 0
    logs = biology(rng, 20)[sets] + rng.normal(0, 0.15, (60, SIZE)) + 0.3 * np.outer(y, PLANTED)
    result = compared(logs, y, matched_set=sets)
    assert_only_planted(result)
    assert "60 samples grouped by matched_set" in result.summary()
    assert_only_planted(compared(logs, y, {"covariates": "matched_set"}, matched_set=sets))
    assert compared(logs, y, {"subject": "none"}, matched_set=sets).hits.empty
    with pytest.raises(InputError, match="--subject 'trio'"):
        compared(logs, y, trio=sets)


def test_animals_of_one_cage_are_not_independent(rng):
    cage = np.arange(48) // 4
    logs = biology(rng, 48) + rng.normal(0, 0.5, (12, SIZE))[cage]
    assert len(compared(logs, cage > 5, cage=cage).hits) <= 2
    assert len(compared(logs, cage > 5).hits) > 20


@pytest.mark.parametrize("visits", [1, 2])
def test_an_outlier_among_few_cases_is_no_finding(rng, outcome, visits):
    subject = np.arange(105).repeat(visits)
    y = outcome(np.arange(105) < 5)[subject]
    logs = biology(rng, 105)[subject] + rng.normal(0, 0.2, (len(y), SIZE))
    logs[:visits] += rng.normal(0, 3, SIZE)
    assert len(compared(logs, y, {"subject": "subject"}, subject=subject).hits) <= 2


def test_few_cases_against_many_controls_with_sparse_features(rng):
    y, logs = np.arange(156) < 6, biology(rng, 156)
    logs[:, 200:][logs[:, 200:] < np.quantile(logs[:, 200:], 0.93, axis=0)] = np.nan
    assert_only_planted(compared(logs + 1.5 * np.outer(y, PLANTED), y))


def test_three_against_three_finds_large_effects(rng):
    y = halves(6)
    assert_only_planted(compared(biology(rng, 6) + 6 * np.outer(y, PLANTED), y))


def test_a_compound_that_slightly_dilute_cases_lack_is_still_found(rng):
    y, logs = halves(200), biology(rng, 200)
    logs[:, 0] = np.where(rng.random(200) < 0.1 + 0.7 * y, np.nan, rng.normal(12, 1.5, 200))
    result = compared(logs - 0.25 * y[:, None], y)
    assert result.methods.was_checked_uncorrected and by_feature(result)["z"][0] < -5


def test_failed_injections_are_left_out(rng, outcome):
    y = outcome(halves(60))
    logs = biology(rng, 60) + np.outer(y, PLANTED)
    logs[-8:][rng.random((8, SIZE)) < 0.9] = np.nan
    result = compared(logs, y)
    assert_only_planted(result)
    assert "8 injections that lacked most" in result.methods_text()


@pytest.mark.parametrize("layout", ["nested", "crossed", "paired"])
def test_repeated_visits_over_many_batches_keep_the_error_rate(rng, layout):
    subject = np.arange(200).repeat(2)
    batch = np.arange(400) // 10 if layout == "nested" else rng.permutation(400) // 10
    y = np.arange(400) % 2 == 1 if layout == "paired" else (rng.random(200) < 0.5)[subject]
    logs = rng.normal(12, 0.5, (200, SIZE))[subject] + rng.normal(0, 0.25, (400, SIZE))
    logs += rng.normal(0, 1, (40, SIZE))[batch] + 0.5 * np.outer(y, PLANTED)
    result = compared(logs, y, {"subject": "subject"}, subject=subject, batch=batch)
    assert_only_planted(result)
    assert by_feature(result)["z"][~PLANTED].std() == pytest.approx(1, abs=0.12)


def test_intervals_cover_large_effects(rng):
    y = halves(20)
    logs = rng.normal(12, 0.5, (20, SIZE)) + 1.5 * y[:, None]
    table = compared(logs, y, {"correct": "none"}).effects
    assert table["effect"].mean() == pytest.approx(3, abs=0.08)
    assert (abs(table["effect"] - 3) < 1.96 * table["se"]).mean() > 0.92


@pytest.mark.parametrize("fill", ["one", "half the minimum"])
def test_dilute_cases_in_a_table_whose_gaps_were_filled(rng, fill):
    y = halves(300)
    logs = biology(rng, 300) - np.outer(y, np.log(2) + 0.6 * PLANTED)
    is_gap = logs < rng.normal(10.5, 0.3, logs.shape)
    lowest = logs.min(axis=0, where=~is_gap, initial=12) - np.log(2)
    assert_only_planted(compared(np.where(is_gap, lowest * (fill != "one"), logs), y), found=12)


@pytest.mark.parametrize("header", ["extraction_batch", "Run day", "AnalyticalBatch"])
def test_batches_under_other_headers(rng, outcome, header):
    batch = rng.integers(4, size=200)
    y = outcome(rng.random(200) < np.where(batch % 2, 0.2, 0.8))
    logs = biology(rng, 200) + rng.normal(0, 0.5, (4, SIZE))[batch] + np.outer(y, PLANTED)
    result = compared(logs, y, **{header: batch})
    assert_only_planted(result)
    assert f"{header} (4 groups)" in result.summary()


@pytest.mark.parametrize(
    ("header", "options"), [("acquired", {}), ("drawn", {"covariates": "drawn"})]
)
def test_dates_are_an_order_or_a_number(rng, header, options):
    place = rng.permutation(200)
    y = rng.random(200) < 0.1 + 0.004 * place
    logs = biology(rng, 200) + np.outer(place, rng.normal(0, 0.003, SIZE)) + np.outer(y, PLANTED)
    times = (pd.Timestamp("2020-01-01") + pd.to_timedelta(place, "h")).astype(str).to_numpy()
    assert_only_planted(compared(logs, y, options, **{header: times}))


def test_treated_cages_of_mice_with_several_visits(rng):
    mouse, cage = np.arange(120) // 3, np.arange(120) // 12
    logs = biology(rng, 120) + rng.normal(0, 0.3, (40, SIZE))[mouse]
    logs += rng.normal(0, 0.3, (10, SIZE))[cage] + np.outer(cage % 2, 2 * PLANTED)
    assert_only_planted(compared(logs, cage % 2 == 1, {"subject": "m"}, m=mouse, cage=cage))


@pytest.mark.parametrize(
    ("y", "obs", "message"),
    [
        (halves(60), {"x": np.r_[-999, np.linspace(20, 80, 59)]}, "has -999, which looks like"),
        (np.r_[9, 9, halves(58)], {"x": np.linspace(20, 80, 60)}, "has 9, which looks like"),
        (halves(60), {"x": [f"{k % 28}.{k % 12}.20" for k in range(60)]}, "nothing to test"),
        (halves(60), {"x": 1, "Technical replicate": [1, 2, 3] * 20}, "column `specimen`"),
    ],
)
def test_metadata_that_would_mislead(rng, y, obs, message):
    with pytest.raises(InputError, match=message):
        compared(biology(rng, 60), y, {"covariates": "x"}, **obs)
