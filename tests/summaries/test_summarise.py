"""What a summary holds, and what it must not."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import featmatch
from featmatch.cli.app import app

AGGREGATES = ["detection_rate", "level", "spread", "skewness"]


def cohort(study, n_samples=20, n_features=30, **obs):
    return study(n_features, samples=[f"person{k}" for k in range(n_samples)], obs=obs or None)


def test_the_aggregates_are_those_of_the_logs(study):
    data = cohort(study, 400, n_features=10)  # too few features to estimate dilution from
    data.X[:100, 0] = np.nan
    summary = featmatch.summarise(data)
    logs = np.log(data.X)
    np.testing.assert_allclose(summary["level"], np.nanmean(logs, axis=0), atol=0.01)
    np.testing.assert_allclose(summary["spread"], np.nanstd(logs, axis=0), rtol=0.05)
    assert summary["detection_rate"].tolist() == [0.75] + [1] * 9
    assert (summary["n_people"] == 400).all()


def test_nothing_of_single_samples_is_written(study, tmp_path):
    data = cohort(study, village=["Ambridge", "Borchester"] * 10, y=["case", "control"] * 10)
    data.var["largest_area"], data.var["best_sample"] = 987654.0, "person3"
    featmatch.summarise(data, tmp_path / "s.csv", outcome="y", correlations=True)
    text = (tmp_path / "s.csv").read_text()
    assert not any(word in text for word in ("person", "Ambridge", "987654", "largest"))


@pytest.mark.parametrize("gap", [np.nan, 0.0, 50.0, 22026.0], ids=["empty", "0", "low", "mean"])
@pytest.mark.parametrize("n_samples", [12, 60])
def test_a_feature_of_four_people_is_withheld_however_its_gaps_are_filled(study, gap, n_samples):
    data = cohort(study, n_samples, y=["case", "control"] * (n_samples // 2))
    data.X[4:, 0] = data.X[5:, 1] = gap
    summary = featmatch.summarise(data, outcome="y", correlations=True)
    numbers = summary.filter(regex="^(factor|effect$|effect_(se|p_|log2))").columns
    assert summary.loc[0, [*AGGREGATES, *numbers]].isna().all()
    assert summary.loc[0, "mz"] == 100
    assert summary.loc[1, "detection_rate"] > 0


def test_a_feature_that_most_samples_lack_has_only_its_detection_rate(study):
    data = cohort(study, 100)
    data.X[10:, 0] = np.nan
    row = featmatch.summarise(data).loc[0]
    assert row["detection_rate"] == 0.1
    assert row[AGGREGATES[1:]].isna().all()


@pytest.mark.parametrize(("header", "given"), [("Patient ID", None), ("who", "who")])
def test_repeated_samples_count_once(study, header, given):
    data = cohort(study, 24, **{header: np.repeat(list("abcdef"), 4)})
    data.X[16:, 0] = data.X[17:, 1] = np.nan
    summary = featmatch.summarise(data, subject=given)
    assert summary["level"][:2].notna().tolist() == [False, True]
    assert (summary["n_people"] == 6).all()
    assert featmatch.summarise(data, subject="none")["level"].notna().all()
    with pytest.raises(featmatch.InputError, match=f"5 people.*has 4 by its column '{header}'"):
        featmatch.summarise(data[:16], subject=given)


def test_controls_and_samples_of_unknown_people_are_no_further_people(study):
    data = study(30, samples=[*"abcd", "QC_1", "QC_2", "blank_1"])
    with pytest.raises(featmatch.InputError, match="has 4"):
        featmatch.summarise(data)
    data = cohort(study, 12, subject=[*"aabbccdde", None, None, None])
    data.X[8, 0] = np.nan
    with pytest.warns(featmatch.FeatmatchWarning, match="empty for 3 samples"):
        summary = featmatch.summarise(data)
    assert summary["level"][:2].notna().tolist() == [False, True]


def test_a_method_that_few_people_had_is_withheld(study):
    data = cohort(study)
    summary = featmatch.summarise({"c18": data, "hilic": data[:4].copy()})
    by_method = summary.groupby("method")[["n_people", *AGGREGATES]].count()
    assert by_method.loc["c18"].min() == 30 and by_method.loc["hilic"].max() == 0


def test_a_group_of_four_people_is_refused(study):
    data = cohort(study, y=["case"] * 4 + ["control"] * 16)
    with pytest.raises(featmatch.InputError, match="4 cases"):
        featmatch.summarise(data, outcome="y")


def structured(study, n_samples, **obs):
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(n_samples, 3)) @ rng.normal(size=(3, 200)) / 3
    logs += 0.2 * rng.normal(size=logs.shape)
    return study(values=np.exp(10 + logs), obs=obs or None)


def test_the_factor_gives_the_correlations(study):
    data = structured(study, 120)
    factor = featmatch.summarise(data, correlations=True).filter(like="factor_").to_numpy()
    errors = factor @ factor.T - np.corrcoef(featmatch.preprocess(data).X.T)
    assert factor.shape[1] == 20
    assert np.abs(errors).mean() < 0.05
    assert featmatch.summarise(data).filter(like="factor_").empty


@pytest.mark.parametrize("visits", [1, 6])
def test_an_unusual_person_gets_no_component_of_their_own(study, visits):
    data = structured(study, 60, subject=["odd"] * visits + list(map(str, range(60 - visits))))
    oddity = np.random.default_rng(1).normal(size=200)
    data.X[:visits] *= np.exp(1.5 * oddity)
    profiles = featmatch.preprocess(data)
    own = profiles["s0"].X[0]

    def share_within(factor):
        return np.sum((np.linalg.qr(factor)[0].T @ own) ** 2) / (own @ own)

    factor = featmatch.summarise(data, correlations=True).filter(like="factor_").to_numpy()
    components = np.linalg.svd(profiles.X, full_matrices=False)[2][: factor.shape[1]].T
    assert share_within(components) > 0.95
    assert share_within(factor) < 0.6


def test_the_order_of_the_samples_changes_nothing(study):
    data = cohort(study, y=["case", "control"] * 10)
    one, other = (
        featmatch.summarise(each, outcome="y", correlations=True)
        for each in (data, data[::-1].copy())
    )
    pd.testing.assert_frame_equal(one, other)


@pytest.mark.parametrize(
    ("n_samples", "options", "message"),
    [
        (0, {}, "no samples"),
        (5, {"correlations": True}, "6 people"),
        (20, {"covariates": "age"}, "need an --outcome"),
    ],
)
def test_what_cannot_be_summarised_is_refused(study, n_samples, options, message):
    with pytest.raises(featmatch.InputError, match=message):
        featmatch.summarise(cohort(study, n_samples), **options)


def test_the_command_replaces_no_input_and_no_other_file_unasked(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = cohort(study)
    data.var.join(data.to_df().T).to_csv("a.csv", index_label="id")
    before = (tmp_path / "a.csv").read_bytes()

    def run(*words):
        return CliRunner().invoke(app, ["summarise", "a.csv", "-o", *words])

    assert "30 features of 20 people" in run("sent/s.csv").output
    assert "exists" in str(run("sent/s.csv").exception)
    assert run("sent/s.csv", "--force").exit_code == 0
    assert "is an input" in str(run("./a.csv", "--force").exception)
    assert "is a folder" in str(run("sent", "--force").exception)
    assert (tmp_path / "a.csv").read_bytes() == before
    assert [path.name for path in (tmp_path / "sent").iterdir()] == ["s.csv"]
