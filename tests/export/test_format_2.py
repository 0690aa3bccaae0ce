import numpy as np
import pandas as pd
import pytest
from pyteomics import mgf

import featmatch

# The stored studies state no polarity, which some exports warn of.
pytestmark = pytest.mark.filterwarnings("ignore:.*--polarity")


@pytest.fixture
def folder(result_in_format):
    return result_in_format(2)


def spectra_in(folder):
    with mgf.MGF(str(folder / "merged.mgf")) as spectra:
        return [
            (each["params"]["feature_id"], *each["m/z array"], *each["intensity array"])
            for each in spectra
        ]


def test_it_opens_with_its_matches_methods_spectra_and_decisions(folder, tmp_path):
    loaded = featmatch.load(folder)
    matches, merged = (pd.read_csv(folder / f"{n}.csv", dtype=str) for n in ("matches", "merged"))
    matches, merged = matches.astype({"confidence": float}), merged.set_index("id")
    columns = ["id_a", "id_b", "confidence", "consensus_id"]
    assert len(matches) > 20
    assert loaded.matches[columns].to_dict() == matches[columns].to_dict()

    pooled = loaded.merge()
    np.testing.assert_array_equal(pooled.X, merged[pooled.obs_names].astype(float).T)
    for column in ("name", "id_a", "id_b", "method", "family_id"):
        assert pooled.var[column].dropna().to_dict() == merged[column].dropna().to_dict()
    first_specimen = pooled.obs["sample"] == "A_S1"
    assert set(pooled.var["method"][pooled.layers["measured"][first_specimen][0]]) == {"c18"}

    assert [row.decision for row in loaded.records.run.decisions] == ["forced", "rejected", "name"]
    assert set(loaded.candidates["decision"].dropna()) == {"forced", "rejected"}
    assert matches["id_b"][0] in str(loaded.explain("a", matches["id_a"][0]))

    loaded.write(tmp_path / "again", export=["mgf", "targets"])
    assert spectra_in(tmp_path / "again") == spectra_in(folder) != []
    assert (tmp_path / "again" / "targets" / "a_hilic_mzmine.csv").exists()
