import numpy as np
import pandas as pd
import pytest

import featmatch

NAMES = [*(f"s{n}" for n in range(20)), *(f"QC{n}" for n in range(6)), "Blank1", "Blank2"]
SAMPLES, QCS, BLANKS = slice(20), slice(20, 26), slice(26, None)


def batch_file(study, seed):
    """Features 0 to 4 each have one fault, and the other 55 none."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(0, 0.05, (28, 60))
    logs[SAMPLES, 2:] += rng.normal(0, 0.5, (20, 58))
    logs[SAMPLES, 0] += rng.normal(0, 2, 20)
    logs[QCS, 0] += np.resize([0.5, -0.5], 6)
    logs[BLANKS, np.arange(60) != 2] -= 4
    logs[1:20, 3] = logs[20:24, 4] = np.nan
    logs += np.random.default_rng(0).normal(12, 1, 60) + rng.normal(0, 0.2, 60)
    return study(values=np.exp(logs), samples=NAMES)


@pytest.fixture
def folder(planted, study, tmp_path):
    files = {"a": batch_file(study, 1), "b": batch_file(study, 2)}
    planted(files, export="corrected").write(tmp_path, report=False)
    return tmp_path


def test_it_is_laid_out_as_the_merged_table_with_the_same_gaps(folder):
    raw, table = (pd.read_csv(folder / name) for name in ("merged.csv", "merged_corrected.csv"))
    assert [column for column in table if column in raw] == list(raw)
    before, after = (t.filter(regex="^[ab]:") for t in (raw, table))
    assert before.isna().equals(after.isna())
    assert np.log(after / before).abs().max(axis=None) < 1.2
    assert "behave as one pool" in (folder / "merged_corrected_methods.txt").read_text()
    again = featmatch.read(folder / "merged_corrected.csv")
    assert again.obs_names.tolist() == list(after)


def test_the_measures_are_those_of_the_values_written(folder):
    table = pd.read_csv(folder / "merged_corrected.csv")
    samples, qcs, blanks = (table.filter(regex=f"^[ab]:{kind}") for kind in ("s", "QC", "Blank"))
    expected = {
        "qc_cv": qcs.std(axis=1) / qcs.mean(axis=1),
        "d_ratio": qcs.std(axis=1) / samples.std(axis=1),
        "blank_ratio": samples.fillna(0).mean(axis=1) / blanks.fillna(0).mean(axis=1),
        "detection_rate": samples.notna().mean(axis=1),
        "qc_detection_rate": qcs.notna().mean(axis=1),
    }
    np.testing.assert_allclose(table[list(expected)], pd.DataFrame(expected), rtol=1e-4, atol=1e-4)


def test_each_fault_is_named_and_nothing_is_dropped(folder):
    table = pd.read_csv(folder / "merged_corrected.csv", index_col="id_a")
    assert len(table) == 60 and table["passes_qc"].equals(table["qc_reason"].isna())
    faults = ["QC variation", "D-ratio", "high in blanks", "in samples", "in QCs"]
    assert sorted(table.index[~table["passes_qc"]]) == [f"f{n}" for n in range(5)]
    assert all(fault in table["qc_reason"][f"f{n}"] for n, fault in enumerate(faults))


def test_without_qcs_no_feature_is_said_to_pass(planted, study, tmp_path):
    planted({"a": study(), "b": study(seed=1)}, export="corrected").write(tmp_path, report=False)
    table = pd.read_csv(tmp_path / "merged_corrected.csv")
    assert set(table["qc_reason"]) == {"too few QCs to judge"} and not table["passes_qc"].any()


def test_a_feature_that_one_file_lacks_is_unmeasured_there(planted, study, tmp_path):
    files = {"a": batch_file(study, 1), "b": batch_file(study, 2)[:, :59].copy()}
    planted(files, export="corrected").write(tmp_path, report=False)
    row = pd.read_csv(tmp_path / "merged_corrected.csv", index_col="id_a").loc["f59"]
    assert (row["measured_rate"], row["detection_rate"]) == (0.5, 1)
    assert row["qc_reason"] == "missing from whole batches"


def test_logs_are_refused(planted, study, tmp_path):
    result = planted({"a": study(), "b": study(values=np.log2(study().X))})
    with pytest.raises(featmatch.InputError, match="but b holds logs"):
        result.write(tmp_path, export=["corrected"], report=False)
