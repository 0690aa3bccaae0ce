import numpy as np
import pandas as pd
import pytest

import featmatch


@pytest.fixture
def folder(result_in_format):
    return result_in_format(3)


def test_it_opens_with_its_guide_summary_anchors_and_decisions(folder, tmp_path):
    loaded = featmatch.load(folder)
    matches, merged = (pd.read_csv(folder / f"{n}.csv", dtype=str) for n in ("matches", "merged"))
    merged, numbers = merged.set_index("id"), ["confidence", "pair_confidence"]
    assert len(matches) > 50
    np.testing.assert_array_equal(loaded.matches[numbers], matches[numbers].astype(float))
    for column in ("id_a", "id_b", "consensus_id", "studies_for"):
        assert loaded.matches[column].dropna().to_dict() == matches[column].dropna().to_dict()

    pooled = loaded.merge()
    np.testing.assert_array_equal(pooled.X, merged[pooled.obs_names].astype(float).T)
    for column in ("name", "id_a", "id_b", "id_c", "family_id"):
        assert pooled.var[column].dropna().to_dict() == merged[column].dropna().to_dict()

    run = loaded.run
    assert [study["name"] for study in run["studies"] if study["is_guide"]] == ["d"]
    assert [row["decision"] for row in run["decisions"]] == ["forced", "rejected"]
    assert len(run["anchors"]) == 3
    assert run["changes"] != []
    assert featmatch.compare(loaded, outcome="outcome").effects["effect_c"].count() > 40

    loaded.write(tmp_path / "again")
    again = featmatch.match(tmp_path / "again", ignore_names=True)
    assert again.candidates.query("study_b == 'c'")["evidence_mz"].count() > 40
    assert again.run["anchors"] == run["anchors"]
