import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import featmatch


def exported(planted, studies, folder, links=None):
    result = planted(studies, links, export="metaboanalyst")
    result.write(folder, report=False)
    table = pd.read_csv(folder / "merged_metaboanalyst.csv", index_col=0, dtype=str)
    key = pd.read_csv(folder / "merged_metaboanalyst_sample_key.csv", index_col="id")
    return result, table.loc["Label"], table.drop("Label").astype(float), key


def test_a_difference_between_the_studies_is_no_finding(planted, study, tmp_path):
    a = study(
        60, samples=[f"a{n}" for n in range(20)], obs={"class": ["case"] * 16 + ["control"] * 4}
    )
    b = study(
        60,
        samples=[f"b{n}" for n in range(20)],
        obs={"class": ["case"] * 4 + ["control"] * 16},
        seed=1,
    )
    b.X *= 50
    b.X[0, 0] = 0
    _, labels, values, _ = exported(planted, {"a": a, "b": b}, tmp_path)
    assert (values > 0).all(axis=None)
    groups = (np.log(values.loc[:, labels == group]) for group in ("case", "control"))
    assert (ttest_ind(*groups, axis=1).pvalue < 0.05).mean() < 0.1


def test_names_and_groups_are_those_that_it_accepts(planted, study, tmp_path):
    classes = ["HIV+"] * 3 + ["HIV-"] * 3 + ["rare", None, None, None]
    names = ["=s", "s:2", "s/2", "Müller", "β", "γ", "r", "none", "Blank1", "QC1"]  # noqa: RUF001
    a = study(4, samples=names, obs={"class": classes})
    b = study(
        id=["f0", "f1", "x"], samples=["QC1", "QC2", "t"], obs={"class": [None, None, "HIV+"]}
    )
    result, labels, values, key = exported(planted, {"a": a, "b": b}, tmp_path)
    assert all(re.fullmatch(r"\w+", name, re.ASCII) for name in [*labels.index, *labels])
    assert labels.value_counts().to_dict() == {"HIV_plus": 4, "HIV_minus": 3, "QC": 3}
    assert key.loc[key["left_out"].isna(), "column"].tolist() == labels.index.tolist()
    assert key["left_out"].dropna().index.tolist() == ["a:r", "a:none", "a:Blank1"]

    shared = result.consensus[result.consensus["n_studies"] == 2]
    peaks = pd.read_csv(tmp_path / "merged_metaboanalyst_key.csv")
    assert peaks["id"].tolist() == shared.index.tolist()
    back = featmatch.read(tmp_path / "merged_metaboanalyst.csv")
    assert back.var_names.tolist() == peaks["peak"].tolist()
    np.testing.assert_allclose(back.var[["mz", "rt"]], shared[["mz", "rt"]], atol=2e-4)
    np.testing.assert_allclose(back.X, values.T)
    assert back.obs["class"].tolist() == labels.tolist()


def test_studies_that_share_nothing_give_an_empty_table_and_a_warning(planted, study, tmp_path):
    with pytest.warns(featmatch.FeatmatchWarning, match="no feature was measured in every study"):
        _, labels, values, _ = exported(planted, {"a": study(), "b": study()}, tmp_path, {})
    assert set(labels) == {"Sample"}
    assert values.empty


def uneven_studies(study, n_cases):
    """Two studies of 40, each with its own response and QC pool, and 2 blanks."""
    rng, studies = np.random.default_rng(0), {}
    for name, count in zip("ab", (n_cases, 40 - n_cases), strict=True):
        is_case = np.arange(40) < count
        logs = np.vstack(
            [
                rng.normal(0, 0.5, (40, 30)) + np.outer(is_case, np.arange(30) < 3),
                rng.normal(0, 1, 30) + rng.normal(0, 0.05, (5, 30)),
                np.full((2, 30), -5.0),
            ]
        )
        names = [f"{kind}{n}" for n, kind in enumerate([name] * 40 + ["QC"] * 5 + ["Blank"] * 2)]
        outcome = [*np.where(is_case, "case", "control"), *[None] * 7]
        values = np.exp(logs + rng.normal(12, 2, 30))
        studies[name] = study(values=values, samples=names, obs={"outcome": outcome})
    return studies


def test_a_plain_t_test_on_it_is_the_model_with_the_study(planted, study, tmp_path):
    result = planted(uneven_studies(study, 6), export="metaboanalyst", correct="none")
    result.write(tmp_path, report=False)
    table = featmatch.read(tmp_path / "merged_metaboanalyst.csv")
    logs, label = np.log(table.X), table.obs["class"].to_numpy()
    cases, controls = logs[label == "case"], logs[label == "control"]

    merged = result.merge()
    people = merged[merged.obs["sample_type"] == "sample"]
    design = np.column_stack([people.obs["outcome"] == "case", pd.get_dummies(people.obs["study"])])
    slopes, squares, *_ = np.linalg.lstsq(design := design.astype(float), np.log(people.X))
    errors = np.sqrt(squares / 77 * np.linalg.inv(design.T @ design)[0, 0])
    np.testing.assert_allclose(cases.mean(axis=0) - controls.mean(axis=0), slopes[0], atol=1e-4)
    np.testing.assert_allclose(ttest_ind(cases, controls).statistic, slopes[0] / errors, atol=1e-3)
    assert (table.X.max(axis=0) <= 1.001 * merged.X.max(axis=0)).all()
    assert logs[label == "QC"].std(axis=0).max() < 0.1
    assert (controls.mean(axis=0) - logs[label == "Blank"]).min() > 4


def test_groups_that_nearly_follow_the_studies_are_refused(planted, study, tmp_path):
    with pytest.raises(featmatch.InputError, match=r"only 19% .* Use featmatch compare"):
        exported(planted, uneven_studies(study, 2), tmp_path)


def test_groups_that_were_injected_in_turn_are_refused(planted, study, tmp_path):
    studies = uneven_studies(study, 20)
    for order in (np.random.default_rng(0).permutation(47), np.arange(47)):
        exported(planted, studies, tmp_path / str(order[0]))
        for each in studies.values():
            each.obs["injection_order"] = order
    with pytest.raises(featmatch.InputError, match=r"injection order\. Use featmatch compare"):
        exported(planted, studies, tmp_path / "refused")


def test_a_change_in_most_features_is_not_exported_as_a_fall_in_the_rest(planted, study, tmp_path):
    studies = uneven_studies(study, 20)
    for each in studies.values():
        each.X[:20, :20] *= 2
    with pytest.raises(featmatch.InputError, match="'outcome' differ in overall level"):
        exported(planted, studies, tmp_path / "refused")
    planted(studies).write(tmp_path / "plain", report=False)
    assert "removed as dilution" in (tmp_path / "plain" / "run.json").read_text()


def test_a_batch_under_another_header_is_no_finding(planted, study, tmp_path):
    rng, day = np.random.default_rng(0), np.arange(60) // 30
    classes = np.where((np.arange(60) % 6 == 0) ^ (day == 1), "case", "control")
    obs = {"class": classes, "extraction day": day}
    studies = {name: study(60, samples=[f"{name}{n}" for n in range(60)], obs=obs) for name in "ab"}
    offsets = rng.normal(0, 0.5, (2, 60))[day]
    for one in studies.values():
        one.X = rng.lognormal(12 + offsets, 0.5)
    _, labels, values, _ = exported(planted, studies, tmp_path)
    groups = (np.log(values.loc[:, labels == group]) for group in ("case", "control"))
    assert (ttest_ind(*groups, axis=1).pvalue < 0.05).mean() < 0.15
