import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import featmatch
from featmatch import InputError
from featmatch.association.analysis import grouped_auc
from featmatch.cli.app import app


def associate(study, **options):
    columns = {"outcome": "outcome", "subject": "subject", "time": "week"}
    return featmatch.associate(study, **columns | {"splits": 1, "permutations": 0} | options)


def left_out(result):
    return result.subjects.set_index("subject")["left_out"].dropna().to_dict()


def test_a_planted_effect_is_found_with_its_features_and_timing():
    simulation = featmatch.simulate(
        n_studies=1, n_features=60, n_samples=450, n_visits=3, case_rate=0.5, effect=2, adducts=0
    )
    study, truth = simulation.studies["a"], simulation.truth.set_index("id_a")
    before = study.copy()
    result = associate(study, permutations=19)
    assert result.auc > 0.9 and result.flattened_auc > 0.85
    assert result.p_value == 0.05
    assert result.null_auc.mean() == pytest.approx(0.5, abs=0.06)
    top = result.loadings.head(3)
    np.testing.assert_array_equal(2 * np.sign(top["loading_1"]), truth.loc[top["id"], "effect"])
    assert result.time_profiles["time_point"].tolist() == ["0 to 1", "4 to 5", "8 to 9"]
    assert result.time_profiles["profile_1"].is_monotonic_increasing
    np.testing.assert_array_equal(study.X, before.X)
    pd.testing.assert_frame_equal(study.obs, before.obs)


def test_a_small_study_is_split_several_times(visits):
    result = associate(visits(effect=0.5), splits=None, rank=1, penalty=1)
    assert len(result.split_auc) == 8 and np.ptp(result.split_auc) > 0
    assert result.auc == pytest.approx(result.split_auc.mean())


def test_the_auc_is_the_usual_one_within_a_group():
    rng = np.random.default_rng(0)
    scores, labels = rng.integers(0, 5, (1, 40)), rng.integers(0, 2, (1, 40))
    expected = roc_auc_score(labels[0], scores[0])
    assert grouped_auc(scores, labels, [np.arange(40)])[0] == pytest.approx(expected)


def test_a_held_out_subject_teaches_its_fold_nothing(visits):
    study = visits()
    first = associate(study).subjects
    study.X[(study.obs["subject"] == first["subject"][0]).to_numpy(), ::2] *= 1000
    second = associate(study).subjects
    fellows = (first["fold"] == first["fold"][0]) & (first.index > 0)
    for column in ("score", "flattened_score"):
        np.testing.assert_allclose(first[column][fellows], second[column][fellows], atol=1e-5)
        assert not np.allclose(first[column][~fellows], second[column][~fellows], atol=1e-3)


def mean_auc(studies, **options):
    return np.mean([associate(study, rank=1, penalty=1, **options).auc for study in studies])


def test_outcome_rates_that_differ_by_study_are_not_a_signal(visits):
    studies = [visits(n_studies=2, case_rate=[0.2, 0.8], effect=0, seed=seed) for seed in range(6)]
    assert mean_auc(studies) == pytest.approx(0.5, abs=0.08)
    for study in studies:
        del study.obs["study"]
    assert mean_auc(studies) > 0.7


def test_specimens_that_a_method_lacks_are_not_a_signal(visits):
    studies = [visits(effect=0, seed=seed) for seed in range(3)]
    for study in studies:
        study.var["method"] = ["pos", "neg"] * 20
        study.X[(study.obs["outcome"] == "case") & (study.obs["week"] > 1), ::2] = np.nan
    assert mean_auc(studies) < 0.65


def test_a_signal_survives_merging(visits):
    assert associate(visits(n_studies=2, case_rate=[0.2, 0.8])).auc > 0.85


@pytest.mark.parametrize(
    ("column", "adjusted", "unadjusted"),
    [("age", {"covariates": "age"}, {}), ("batch", {}, {"remove_batches": False})],
)
def test_a_confounder_is_not_a_signal(visits, column, adjusted, unadjusted):
    studies = [visits(effect=0, seed=seed) for seed in range(6)]
    for seed, study in enumerate(studies):
        person = pd.factorize(study.obs["subject"])[0]
        flipped = (np.random.default_rng(seed).random(60) < 0.15)[person]
        study.obs[column] = ((study.obs["outcome"] == "case") ^ flipped).astype(float)
        study.X[:, :10] *= np.exp(2 * study.obs[[column]].to_numpy())
    assert mean_auc(studies, **adjusted) == pytest.approx(0.5, abs=0.1)
    assert mean_auc(studies, **unadjusted) > 0.7


def test_the_order_of_samples_and_the_permutations_do_not_change_the_result(visits):
    study = visits()
    plain, other = associate(study), associate(study[::-1].copy(), permutations=2)
    np.testing.assert_allclose(plain.subjects["score"], other.subjects["score"], atol=0.02)


def test_everyone_left_out_is_listed_with_the_reason(visits):
    study = visits()
    obs = study.obs
    obs["age"] = np.arange(len(obs)) // 3 % 7.0
    obs.loc[obs["subject"] == "A_P01", "outcome"] = None
    obs.loc[obs["subject"] == "A_P02", "outcome"] = "unsure"
    obs.loc[obs["subject"] == "A_P03", "age"] = np.nan
    obs.loc[obs["subject"] == "A_P04", "week"] = [0, np.nan, np.nan]
    study.X[(obs["subject"] == "A_P05").to_numpy()] = np.nan
    # Facts recorded at the first visit only are enough, and so are two visits of three.
    obs.loc[["A_S017", "A_S018"], ["outcome", "age"]] = np.nan
    obs.loc["A_S018", "week"] = np.nan
    result = associate(study, case="case", control="control", covariates=["age"])
    assert left_out(result) == {
        "A_P01": "no outcome",
        "A_P02": "outside the contrast",
        "A_P03": "no value of age",
        "A_P04": "seen at fewer than 2 of the 3 time points",
        "A_P05": "no sample with both a time and values",
    }
    assert "Missing visits: 1 of 165" in result.summary()
    assert "'A_P04'" in result.summary()


def test_a_study_with_one_class_is_left_out(visits):
    result = associate(visits(n_studies=2, case_rate=[0.5, 1]))
    assert left_out(result) == {
        f"B_P{k:02}": "their study has only one class" for k in range(1, 61)
    }


def test_subject_ids_in_two_studies_need_a_decision(visits):
    study = visits()
    study.obs["study"] = np.where(study.obs["week"] < 2, "early", "late")
    with pytest.raises(InputError, match="--shared-subjects"):
        associate(study)
    shared = associate(study, shared_subjects=True)
    assert shared.subjects["time_points_seen"].tolist() == [3] * 60
    assert len(associate(study, shared_subjects=False).subjects) == 120


def test_a_specimen_in_two_studies_counts_once(visits):
    study = visits(n_studies=2)
    study.obs["repeated_specimen"] = study.obs_names == "B_S001"
    assert list(left_out(associate(study))) == ["B_P01"]


@pytest.mark.parametrize(
    ("labels", "options", "cases", "controls"),
    [
        (["CD", "UC", "nonIBD"], {"control": "nonIBD"}, ["CD", "UC"], ["nonIBD"]),
        (["CD", "UC", "nonIBD"], {"case": "CD, UC"}, ["CD", "UC"], ["nonIBD"]),
        (["CD", "UC", "nonIBD"], {"case": ["UC"], "control": ["CD"]}, ["UC"], ["CD"]),
        (["asthma", "Healthy "], {}, ["asthma"], ["Healthy"]),
        (["CD", "unknown", "nonIBD", "?"], {"control": "nonIBD"}, ["CD"], ["nonIBD"]),
        (["viral", "unknown"], {"case": "unknown"}, ["unknown"], ["viral"]),
        (["AA", "aa"], {"case": "aa", "control": "AA"}, ["aa"], ["AA"]),
        ([1.0, 0.0], {}, ["1"], ["0"]),
        ([1.0, 2.0], {"case": 1}, ["1"], ["2"]),
    ],
)
def test_the_contrast(visits, labels, options, cases, controls):
    study = visits(n_qc=0, n_blanks=0)
    study.obs["outcome"] = np.resize(labels, 60).repeat(3)
    result = associate(study, rank=1, penalty=1, **options)
    assert (result.cases, result.controls) == (cases, controls)


@pytest.mark.parametrize(
    ("column", "values", "options", "message"),
    [
        ("outcome", ["case"], {}, "only one class, 'case'"),
        ("outcome", ["x", "y"], {}, "changes within 60 subject.*'A_P01' has 'x', 'y'"),
        ("outcome", list("xxxyyyzzz"), {}, "3 classes.*--case"),
        ("outcome", list("xxxyyy"), {"case": "z"}, "--case names 'z'"),
        ("outcome", list("xxxyyy"), {"case": "x", "control": "x"}, "none that the other has"),
        ("outcome", ["control"] * 168 + ["y"] * 12, {}, "Too few subjects: 4 cases"),
        ("outcome", list("xxxyyyYYY"), {"control": "y"}, "both 'y' and 'Y'"),
        ("outcome", ["unknown"], {}, "No subject has a known value"),
        ("subject", ["p1", "P1", "P2"], {}, "differ only in case .'p1', 'P1'"),
        ("outcome", [None], {}, "empty for every real sample"),
        ("week", [0], {}, "needs repeated visits"),
        ("week", [0, 1, 2], {"rank": 4}, "from 1 to 3"),
        ("week", [0, 1, 2], {"bins": 1}, "--bins"),
        ("week", [0, 1, 2], {"time": "day"}, "--time names the column 'day'"),
        ("week", [0, 1, 2], {"covariates": "outcome"}, "different columns"),
        ("age", [*range(30), "#REF!"], {"covariates": "age"}, "is text.*'#REF!'"),
        ("batch", range(180), {}, "follows exactly from the batches"),
    ],
)
def test_questions_that_cannot_be_answered(visits, column, values, options, message):
    study = visits(n_qc=0, n_blanks=0)
    study.obs[column] = np.resize(list(values), 180)
    with pytest.raises(InputError, match=message):
        associate(study, **options)


def test_columns_are_found_whatever_their_case(visits):
    study = visits()
    study.obs["age"] = np.arange(study.n_obs) // 3
    expected = associate(study, covariates="age", rank=1, penalty=1)
    study.obs = study.obs.rename(columns={c: c.title() for c in ("subject", "week", "age")})
    assert associate(study, covariates="age", rank=1, penalty=1).auc == expected.auc


def test_constant_features_are_refused(visits):
    study = visits()
    study.X[:] = 1000
    with pytest.raises(InputError, match="No feature is left"):
        associate(study)


def test_fewer_features_than_time_points(visits):
    result = associate(visits(n_features=1, effect=3), permutations=2)
    assert result.rank == 1 and result.auc > 0.8


def test_the_command_writes_its_files_and_keeps_text_as_text(visits, tmp_path, monkeypatch):
    study = visits(n_features=12)
    study.var["name"] = ["=1+1", r"$\frac$", "乳酸", *[None] * 9]
    pd.concat([study.var, study.to_df().T], axis=1).to_csv(tmp_path / "a.csv", index_label="id")
    study.obs.to_csv(tmp_path / "samples.csv", index_label="sample")
    monkeypatch.chdir(tmp_path)
    arguments = (
        "associate a.csv --samples samples.csv --outcome outcome --subject subject --time week "
        "--splits 2 --permutations 19 -o out"
    )
    run = CliRunner().invoke(app, arguments, catch_exceptions=False)
    record = json.loads((tmp_path / "out/association.json").read_text())
    assert f"{record['auc']:.3f}" in run.stdout and len(record["null_auc"]) == 19
    assert "'=1+1" in set(pd.read_csv(tmp_path / "out/loadings.csv")["name"])
    assert len(pd.read_csv(tmp_path / "out/time_profiles.csv")) == 3
    assert (tmp_path / "out/association.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="--force"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_force_keeps_a_users_own_file_of_the_same_name(visits, tmp_path):
    (tmp_path / "subjects.csv").write_text("mine")
    with pytest.warns(featmatch.FeatmatchWarning, match=r"subjects\.csv"):
        associate(visits(), rank=1, penalty=1).write(tmp_path, force=True)
    assert (tmp_path / "subjects.kept-1.csv").read_text() == "mine"


def test_the_matcher_is_not_loaded():
    code = "import sys, featmatch.association; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "featmatch.association.model" in loaded
    assert not {"featmatch.matching", "featmatch.solvers", "featmatch.merging", "ot"} & set(loaded)
