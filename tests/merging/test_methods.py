import numpy as np
import pandas as pd
import pytest

import featmatch


def fit(method_a, method_b, stretch):
    return {
        "method_a": method_a,
        "method_b": method_b,
        "n_matches": 1,
        "mz_window": "10 ppm",
        "mz_calibration": None,
        "rt_drift": {"rt_a": [0, 10], "rt_b": [0, 10 * stretch], "scale": [0.02, 0.02]},
    }


@pytest.mark.parametrize(
    ("own_a", "own_b", "common"),
    [
        (["pos", "neg"], ["pos", "neg"], ["pos", "neg"]),
        (["a_pos", "a_neg"], ["pos-B", "b_neg"], ["pos", "neg"]),
        (["hilic", "c18"], ["x", "y"], ["hilic", "c18"]),
    ],
)
def test_each_method_has_one_name_and_a_scale_of_its_own(study, planted, own_a, own_b, common):
    a = study(5, method=np.repeat(own_a, [1, 4]))
    b = study(4, id=["f0", "own0", "f1", "own1"], rt=[2, 6, 6, 6], method=np.repeat(own_b, 2))
    fits = [fit(own_a[0], own_b[0], 2), fit(own_a[1], own_b[1], 3)]
    consensus = planted({"a": a, "b": b}, summary={"methods": fits}).consensus.set_index("id_b")
    assert consensus.loc[["own0", "own1"], "method"].tolist() == common
    assert consensus.loc[["f0", "f1"], "method"].tolist() == common
    assert consensus.loc[["own0", "own1"], "rt"].tolist() == [3, 2]


def test_a_method_that_the_scale_study_lacks_keeps_its_own_times(study, planted):
    a = study(4, method=["pos", "pos", "neg", "neg"])
    b = study(2, id=["f0", "own"], rt=[1, 7], method=["pos", "lipids"])
    result = planted({"a": a, "b": b}, summary={"methods": [fit("pos", "pos", 1)]})
    assert result.consensus.set_index("id_b").loc["own", ["method", "rt"]].tolist() == ["lipids", 7]


def test_a_study_that_names_no_method_takes_that_of_its_matches(study, planted):
    a, b = study(4, method=["pos", "pos", "neg", "neg"]), study(2, id=["f2", "own"])
    consensus = planted({"a": a, "b": b}).consensus.set_index("id_b")
    assert consensus.loc["own", "method"] == "neg"

    stacked = study(3, id=["f0", "f2", "own"], rt=[5, 5, 5])
    consensus = planted({"a": a, "b": stacked}).consensus.set_index("id_b")
    assert consensus.loc[["f0", "f2"], ["method", "rt"]].to_numpy().tolist() == [
        ["pos", 1],
        ["neg", 3],
    ]
    assert pd.isna(consensus.loc["own", "method"])


def test_a_specimen_that_a_method_lacks_is_not_measured_and_stays_so(study, planted, tmp_path):
    methods = ["pos", "pos", "neg", "neg"]
    a, b = study(4, method=methods), study(4, method=methods, seed=1)
    a.X[0, 2:] = a.X[1, 2] = np.nan
    first = planted({"a": a, "b": b})
    first.write(tmp_path, report=False)
    again = planted({"merged": tmp_path / "merged.csv", "c": study(4, method=methods)})
    for merged in (first.merge(), featmatch.load(tmp_path).merge(), again.merge()):
        own = merged[["a:s0", "a:s1"], merged.var["id_a"].notna()]
        assert own.layers["measured"].tolist() == [[True, True, False, False], [True] * 4]
        assert (np.isfinite(own.layers["filled"]) == own.layers["measured"]).all()
        assert own.var["method"].tolist() == methods


def test_each_method_is_read_on_its_own_scale(study, planted):
    a = study(4, method=["pos", "pos", "neg", "neg"])
    logged = a.copy()
    logged.X[:, 2:] = np.log2(a.X[:, 2:])
    merged = planted({"a": a, "b": logged}).merge(correct=())
    np.testing.assert_allclose(*np.split(merged.layers["harmonised"], 2), atol=1e-5)


def test_a_merged_table_cut_down_to_one_method_keeps_it(study, planted, tmp_path):
    a = study(4, method=["pos", "pos", "neg", "neg"])
    planted({"a": a, "b": study(2)}, join="inner").write(tmp_path, report=False)
    c = study(4, id=["FM000001", "x", "y", "z"], method=["pos", "pos", "neg", "neg"])
    again = planted({"merged": tmp_path / "merged.csv", "c": c})
    assert again.records.run.settings.carry == ()
    assert again.consensus.loc["FM000002", "method"] == "pos"
