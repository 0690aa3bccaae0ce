import numpy as np
import pandas as pd
import pytest

import featmatch


@pytest.fixture(scope="module")
def gaps(tmp_path_factory):
    """The lists for studies from which shared features were removed, and where those were."""
    simulation = featmatch.simulate(n_features=400, n_samples=12)
    shared, studies, hidden = simulation.pairs(), dict(simulation.studies), {}
    for start, (name, other) in enumerate(("ab", "ba")):
        pairs, study = shared.iloc[start::5], studies[name]
        hidden[name] = study.var.loc[pairs[f"id_{name}"]].set_axis(pairs[f"id_{other}"])
        studies[name] = study[:, ~study.var_names.isin(pairs[f"id_{name}"])].copy()
        studies[name].var["polarity"] = "negative"
    result, folder = featmatch.match(studies), tmp_path_factory.mktemp("targets")
    result.write(folder, export="targets", report=False)
    return result, folder / "targets", hidden


@pytest.mark.parametrize(("name", "other"), ["ab", "ba"])
def test_the_windows_hold_the_features_that_a_study_lacks(gaps, name, other):
    result, folder, hidden = gaps
    targets = pd.read_csv(folder / f"{name}_mzmine.csv", index_col="name")
    lacking = result.consensus[result.consensus[f"id_{name}"].isna()]
    assert targets.index.tolist() == lacking.index.tolist()
    truth = hidden[name].add_suffix("_true")
    both = targets.set_axis(lacking[f"id_{other}"]).join(truth, how="inner")
    assert len(both) > 30
    assert (1e6 * (both["mz"] / both["mz_true"] - 1).abs() <= both["mz_window_ppm"]).mean() > 0.9
    assert ((both["rt"] - both["rt_true"]).abs() <= both["rt_window"]).mean() > 0.9
    assert both["rt_window"].max() < 0.05 * both["rt"].max()


def test_each_tool_gets_its_own_columns(gaps):
    mzmine, skyline = (pd.read_csv(gaps[1] / f"a_{tool}.csv") for tool in ("mzmine", "skyline"))
    assert {"neutral mass", "mz", "rt", "formula", "smiles", "comment"} <= set(mzmine)
    assert skyline["Precursor m/z"].tolist() == mzmine["mz"].tolist()
    assert set(skyline["Precursor Charge"]) == {-1}
    np.testing.assert_allclose(skyline["Explicit Retention Time Window"], 2 * mzmine["rt_window"])


def test_a_study_that_matched_nothing_gets_no_targets(planted, study, tmp_path):
    planted({"a": study(), "b": study()}, {}).write(tmp_path, export="targets", report=False)
    assert pd.read_csv(tmp_path / "targets" / "a_mzmine.csv").empty


def test_targets_beyond_skylines_default_range_are_named(planted, study, tmp_path):
    mz = [45.5, 100, 200, 300, 400, 500, 600, 1612.5]
    a = study(8, mz=mz, polarity="positive")
    result = planted({"a": a, "b": a[:, 1:7].copy()})
    with pytest.warns(featmatch.FeatmatchWarning, match="have 2 outside that.* 45 to 1613"):
        result.write(tmp_path, export="targets", report=False)
