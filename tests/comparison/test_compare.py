import re

import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols

from featmatch import FeatmatchWarning, InputError
from featmatch.comparison import compare

PLANTED = ["f0", "f1", "f2", "f3", "f4"]


def effects(study, **options):
    return compare(study, **{"outcome": "outcome"} | options).effects.set_index("id")


def test_planted_effects_replicate_and_features_of_one_study_are_marked(cohort, merged):
    study = merged(a=cohort(), b=cohort(seed=1)[:, 1:])
    before = study.copy()
    result = compare(study, outcome="outcome")
    table = result.effects.set_index("id")
    assert sorted(result.hits["id"]) == PLANTED
    assert sorted(table.index[table["replicates"]]) == PLANTED[1:]
    assert table.index[table["single_study"]].tolist() == ["f0"]
    assert table.loc["f0", "p_value"] == pytest.approx(table.loc["f0", "p_value_a"])
    assert table.loc[PLANTED, "effect"].mean() == pytest.approx(1.5, abs=0.2)
    assert table.loc[PLANTED, "log2_fold_change_a"].mean() == pytest.approx(1.08, abs=0.2)
    assert table["p_value"].is_monotonic_increasing
    np.testing.assert_array_equal(study.X, before.X)
    pd.testing.assert_frame_equal(study.obs, before.obs)


@pytest.mark.parametrize(("outcome", "term"), [("outcome", "is_case"), ("dose", "dose")])
def test_a_study_with_covariates_and_batches_agrees_with_statsmodels(cohort, outcome, term):
    rng = np.random.default_rng(2)
    columns = {"age": rng.normal(50, 9, 60), "sex": rng.choice(["f", "m"], 60)}
    study = cohort(batch=rng.integers(0, 3, 60), dose=rng.integers(0, 9, 60), **columns)
    study.obs.loc["s0", "age"] = np.nan
    found = effects(study, outcome=outcome, covariates=["age", "sex"], correct="batch").loc["f0"]
    table = study.obs.assign(y=np.log2(study.X[:, 0]), is_case=1 * (study.obs.outcome == "case"))
    fit = ols(f"y ~ {term} + age + sex + C(batch)", table).fit()
    d, error = np.array([fit.params[term], fit.bse[term]]) / fit.scale**0.5
    g = d * (1 - 3 / (4 * fit.df_resid - 1))
    expected = [g, np.sqrt(error**2 + g**2 / (2 * fit.df_resid + 4))]
    assert found[["effect", "se"]].tolist() == pytest.approx(expected, rel=1e-4)
    assert found["p_value"] == pytest.approx(fit.pvalues[term])
    assert found["log2_fold_change_study"] == pytest.approx(fit.params[term])


def test_unequal_case_rates_and_dilution_are_not_findings(cohort, merged):
    a, b = (cohort(100, effect=0, seed=seed) for seed in (1, 2))
    for study, rate in ((a, 20), (b, 80)):
        study.obs["outcome"] = np.where(np.arange(100) < rate, "case", "control")
        study.X[:rate] *= 2
    assert compare(merged(a=a, b=b), outcome="outcome").hits.empty
    assert len(compare(merged(a=a, b=b), outcome="outcome", correct="none").hits) == 40


def test_many_changed_features_are_not_taken_for_dilution(cohort):
    study = cohort(200, n_features=200, effect=0)
    study.X[1::2, :50] *= 2
    study.X *= np.random.default_rng(5).lognormal(0, 0.4, (200, 1))
    table = effects(study).loc[study.var_names]
    assert table["log2_fold_change_study"][50:].mean() == pytest.approx(0, abs=0.03)
    assert table["log2_fold_change_study"][:50].mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("absent", [0, np.nan, -3])
def test_a_feature_that_is_off_in_controls_is_found(cohort, absent):
    study = cohort(effect=0)
    study.X[6::2, 0] = absent
    study.X[2:, 1] = absent
    table = effects(study)
    assert table.loc["f0", "p_value"] < 1e-8 and table.loc["f0", "effect"] > 0
    assert table.loc["f1", "n_studies"] == 0 and np.isnan(table.loc["f1", "q_value"])


def test_repeated_visits_keep_the_error_rate(cohort):
    study = cohort(40, n_features=1500, effect=0, visits=4)
    study = study[np.random.default_rng(0).random(160) < 0.75]
    safe, naive = (effects(study, subject=name)["p_value"] < 0.05 for name in ("subject", "none"))
    assert safe.mean() == pytest.approx(0.05, abs=0.015)
    assert naive.mean() > 0.15


@pytest.mark.parametrize("header", ["subject", "Participant ID", "who"])
def test_undeclared_visits_are_refused(cohort, merged, header):
    visits = cohort(20, visits=3)
    visits.obs = visits.obs.rename(columns={"subject": header})
    with pytest.raises(InputError, match=f"In b, 60 samples share 20 values of '{header}'"):
        effects(merged(a=cohort(), b=visits))
    designs = compare(merged(a=cohort(), b=visits), outcome="outcome", subject=header).methods
    assert [(one.n_samples, one.n_subjects) for one in designs.studies] == [(60, 60), (60, 20)]


def test_a_column_of_ids_shows_visits_even_if_the_outcome_varies_within_them(cohort):
    study = cohort(record_id=np.arange(60) // 2, plate_id=np.arange(60) // 20)
    with pytest.raises(InputError, match="share 30 values of 'record_id'"):
        effects(study)
    del study.obs["record_id"]
    assert len(effects(study)) == 40


@pytest.mark.parametrize(
    ("control", "case"),
    [
        ("-", "+"),
        ("untreated", "treated"),
        ("pre", "post"),
        ("normal", "Nonalcoholic"),
        ("Mock", "Infected"),
        ("Responder", "Patient"),
        ("nonsmoker", "Smoker"),
        (5, 10),
    ],
)
def test_the_reference_class_is_the_control(cohort, control, case):
    assert effects(cohort(outcome=[control, case] * 30)).loc["f0", "effect"] > 1


def test_classes_and_covariates_as_users_type_them(cohort):
    study = cohort(outcome=[False, True] * 30, age=np.arange(60) % 7, site=list("xyz") * 20)
    expected = effects(study, covariates=["age", "site"])
    pd.testing.assert_frame_equal(effects(study, case="TRUE", covariates="age,site"), expected)


@pytest.mark.parametrize("methods", [{}, {"method": ["pos"] * 20 + ["neg"] * 20}])
def test_the_hits_of_a_study_that_was_never_merged_are_counted_in_families(cohort, methods):
    study = cohort()
    study.var = study.var.assign(mz=100 + 7.3 * np.arange(40), rt=np.arange(40) / 4, **methods)
    study.var.loc["f1", ["mz", "rt"]] = study.var.loc["f0", ["mz", "rt"]]
    study.var.loc["f1", "mz"] += 21.9819
    study.var.loc[["f0", "f1"], ["name", "adduct"]] = [["X", "[M+H]+"], ["X", "[M+Na]+"]]
    assert "5 of 40 features tested are hits at a false discovery rate of 5%, in 4 ion" in (
        compare(study, outcome="outcome").summary()
    )


def test_a_visit_without_a_subject_is_left_out(cohort):
    study = cohort(20, visits=3)
    study.obs.loc[["s0", "s7"], "subject"] = None
    (design,) = compare(study, outcome="outcome", subject="subject").methods.studies
    assert (design.n_samples, design.n_subjects) == (58, 20)


def test_other_groupings_are_not_taken_for_subjects(cohort):
    sites = [f"site {number // 6}" for number in range(60)]
    study = cohort(site=sites, age=np.arange(60) % 20, patient=["yes", "no"] * 30)
    assert len(effects(study)) == 40


@pytest.mark.parametrize(("seed", "counted"), [(0, 1), (1, 2)])
def test_a_subject_id_in_two_studies_is_one_person_unless_the_data_disagree(
    cohort, merged, seed, counted
):
    a, b = cohort(30, visits=2)[::2].copy(), cohort(30, visits=2, seed=seed)[1::2].copy()
    b.var_names = [*b.var_names[:-1], "own"]
    table = effects(merged(a=a, b=b), subject="subject")
    assert table.loc["f0", "n_studies"] == counted and table.loc["own", "n_studies"] == 1


def test_controls_repeats_and_samples_without_an_answer_are_left_out(cohort, merged):
    a, b = cohort(), cohort(seed=1)
    a.obs.loc[["s0", "s1"], "sample_type"] = ["qc", "blank"]
    a.obs.loc[["s2", "s3", "s4"], "outcome"] = [None, "unknown", "other"]
    a.X[5] = 0
    a.obs["repeated_specimen"], b.obs["repeated_specimen"] = False, np.arange(60) < 10
    options = {"case": "case", "control": "control", "correct": "none"}
    result = compare(merged(a=a, b=b), outcome="outcome", **options)
    expected = effects(merged(a=a[6:], b=b[10:]), **options)
    pd.testing.assert_frame_equal(result.effects.set_index("id"), expected)
    assert "2 QCs, blanks and standards; 2 without a value of outcome; 1 in neither" in (
        result.summary()
    )


def test_a_study_that_cannot_answer_is_left_out_aloud(cohort, merged):
    with pytest.warns(FeatmatchWarning, match="Not used: b has 0 cases and 60 controls"):
        table = effects(merged(a=cohort(), b=cohort(outcome="control")))
    assert "effect_b" not in table and table["single_study"].all()


def test_a_covariate_that_one_study_lacks_is_said(cohort, merged):
    with pytest.warns(FeatmatchWarning, match="'age' is unknown in b"):
        table = effects(merged(a=cohort(age=np.arange(60) % 7), b=cohort()), covariates="age")
    assert (table["n_studies"] == 2).all()


def test_a_method_that_lacks_a_specimen_does_not_count_it_as_low(cohort):
    study = cohort(effect=0)
    study.var["method"] = ["pos"] * 20 + ["neg"] * 20
    study.X[:40:2, 20:] = np.nan
    assert compare(study, outcome="outcome").hits.empty


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        ({}, {}, {"outcome": "diet"}, "--outcome names the column 'diet'"),
        ({"outcome": "x"}, {"outcome": "x"}, {}, "only one class, 'x'"),
        (
            {"outcome": "x"},
            {"outcome": "y"},
            {"control": "x"},
            r"confounded with the study \(a has only controls",
        ),
        ({"outcome": list("xyz") * 20}, {}, {}, "5 classes.*--case"),
        ({"outcome": [*range(59), "<1"]}, {"outcome": range(60)}, {}, "is text.*'<1'"),
        ({"batch": [0, 1] * 30}, {"batch": [2, 3] * 30}, {}, "confounded with 'batch'"),
        ({"age": [*range(59), "old"]}, {}, {"covariates": "age"}, "mostly numbers.*'old'"),
        ({}, {}, {"covariates": "Outcome"}, "different columns"),
        ({"outcome": ["AD", "CN"] * 30}, {"outcome": "AD"}, {}, "Name it with --control"),
        ({"outcome": [1, 2] * 30}, {"outcome": 1}, {}, "Name it with --control"),
        ({}, {}, {"outcome": None}, "no study brought effects.*--outcome"),
        ({}, {}, {"fdr": 5}, "--fdr"),
        ({}, {}, {"correct": "noise"}, "--correct"),
    ],
)
def test_questions_that_cannot_be_answered(cohort, merged, a, b, options, message):
    with pytest.raises(InputError, match=message):
        effects(merged(a=cohort(**a), b=cohort(**b)), **options)


def test_subjects_may_be_known_only_in_a_study_without_the_outcome(cohort, merged):
    data = merged(a=cohort(), b=cohort(visits=2, seed=1, outcome=None))
    with pytest.warns(FeatmatchWarning, match="b has no sample to compare"):
        assert len(compare(data, outcome="outcome", subject="subject").hits) >= 5


def test_a_study_whose_methods_all_fail_is_named_once(cohort, merged):
    data = merged(a=cohort(), b=cohort(seed=1, outcome=None))
    data.var["method"] = ["hilic", "c18"] * 20
    with pytest.warns(FeatmatchWarning) as caught:
        compare(data, outcome="outcome")
    assert [str(each.message) for each in caught] == ["Not used: b has no sample to compare."]


def test_what_is_clear_in_both_studies_is_a_hit_however_the_sizes_differ(cohort, merged):
    found = effects(merged(a=cohort(effect=6), b=cohort(seed=1, effect=1.3))).loc[PLANTED]
    assert (found["q_value"] < 1e-10).all() and (found["i_squared"] > 0.9).all()
    assert (found["p_value_random_effects"] > 0.05).all()


def test_the_methods_say_what_was_done_and_nothing_else(cohort, merged):
    data = merged(a=cohort(), b=cohort(30, visits=2, seed=1, batch=np.arange(60) // 20))
    data.var["method"] = ["pos"] * 20 + ["neg"] * 20
    data.X[:8, 20:] = np.nan
    data.obs.loc["59", "sample_type"] = "blank"
    text = compare(data, outcome="outcome", subject="subject", correct="batch").methods_text()
    for said in (
        "The features of a and b were matched",
        "40 were found in both",
        "LC methods (pos and neg)",
        "Study a contributed 59 samples (51 on neg), 29 from cases and 30 from controls.",
        "60 samples of 30 subjects, 30 from cases and 30 from controls, adjusted for batch (3",
        "random intercept for each subject",
        "Stouffer",
    ):
        assert said in text
    assert not re.search("not corrected|[Dd]ilution|[Dd]rift|Non-detects|probability", text)
    alone = compare(cohort(dose=np.arange(60) % 9), outcome="dose").methods_text()
    assert "regressed on dose" in alone and not re.search("matched|Stouffer|replicat|mixed", alone)


def test_a_shift_of_most_features_that_no_single_study_shows_is_no_finding(cohort, merged):
    rng, studies = np.random.default_rng(0), {}
    for seed in range(12):
        study = studies[f"s{seed}"] = cohort(20, n_features=100, effect=0, seed=seed)
        study.X[1::2, :70] *= 1.4
        study.X *= rng.lognormal(0, 0.5, (20, 1))
    unchanged = effects(merged(**studies)).loc[study.var_names[70:]]
    assert (unchanged["q_value"] <= 0.05).sum() <= 1
    assert unchanged["depends_on_dilution"].mean() > 0.5


def test_an_outcome_in_two_units_is_not_pooled(cohort, merged):
    height = 1.6 + 0.2 * (np.arange(60) % 2) + np.linspace(0, 0.05, 60)
    studies = merged(a=cohort(height=height), b=cohort(seed=1, height=100 * height))
    result = compare(studies, outcome="height")
    top = result.effects[:5]
    assert top["effect"].isna().all() and "on the scale of b" in result.summary()
    assert (top["p_value"] < top[["p_value_a", "p_value_b"]].min(axis=1)).all()


def test_groups_that_the_studies_number_differently_are_refused(cohort, merged):
    studies = merged(a=cohort(outcome=[0, 1] * 30), b=cohort(seed=1, outcome=[2, 1] * 30))
    with pytest.raises(InputError, match="Code the groups alike"):
        compare(studies, outcome="outcome")
    assert compare(studies, outcome="outcome", case=1).effects["replicates"].sum() >= 5
