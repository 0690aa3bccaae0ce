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
