import numpy as np
import pytest


def test_positions_are_on_the_scale_of_the_largest_study(study, planted):
    a = study(3)
    b = study(2, id=["f0", "own"], mz=[100.001, 500.005], rt=[2.0, 24.0])
    curves = {
        "mz_calibration": {"mz_a": [50, 1000], "ppm": [10, 10], "scale": [2, 2]},
        "rt_drift": {"rt_a": [0, 10], "rt_b": [0, 20], "scale": [0.02, 0.02]},
    }
    consensus = planted({"a": a, "b": b}, summary=curves).consensus.set_index("id_b")
    assert consensus.loc["f0", ["mz", "rt", "mz_b", "rt_b"]].tolist() == [100, 1, 100.001, 2]
    assert consensus.loc["own", ["mz", "rt"]].tolist() == pytest.approx([500, 12], abs=1e-6)

    unrelated = planted({"a": a, "b": b}, summary={"rt_drift": None}).consensus.set_index("id_b")
    assert np.isnan(unrelated.loc["own", "rt"])
    assert unrelated.loc["own", "rt_b"] == 24


def test_the_merged_table_keeps_the_collision_cross_sections(study, planted):
    studies = {"a": study(2, ccs=[150, np.nan]), "b": study(2, ccs=[152, 180])}
    assert planted(studies).consensus["ccs"].tolist() == [150, 180]
