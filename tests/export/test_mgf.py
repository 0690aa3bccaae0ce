import numpy as np
import pandas as pd
import pytest
from pyteomics import mgf

from featmatch import InputError
from featmatch.chemistry.ions import polarities
from featmatch.chemistry.spectra import Spectra, with_spectra
from featmatch.export.mgf import require_spectra, write_mgf
from featmatch.merging.pooled import best_spectra


@pytest.fixture
def parts(study):
    """Row 0 has a spectrum in both studies, row 1 in neither, and row 2 in one."""
    a, b = study(3, polarity="negative"), study(2, adduct=["M+2H", None])
    with_spectra(a, Spectra.from_peaks([0, 0, 2], [50, 60, 70.12345], [1e9, 5, 3], a.var["mz"]))
    with_spectra(b, Spectra.from_peaks([0, 0], [51, 61], [2, 1], b.var["mz"]))
    members = pd.DataFrame({"study": list("aaabb"), "row": [0, 1, 2, 0, 1]})
    members = members.assign(id="f" + members["row"].astype(str))
    return {"a": a, "b": b}, members.assign(consensus_id="C" + members["row"].astype(str))


def test_each_row_gets_the_spectrum_with_most_peaks_above_the_noise(parts):
    spectra = best_spectra(*parts)
    assert [spectra.peaks(row)[0].tolist() for row in range(3)] == [[51, 61], [], [70.12345]]


def test_the_file_reads_back_under_the_consensus_ids(parts, tmp_path):
    studies, members = parts
    names = ["x\nEND IONS", None, None]
    features = pd.DataFrame({"rt": [1.5, 2, np.nan], "name": names}, index=["C0", "C1", "C2"])
    modes = {name: polarities(one.var) for name, one in studies.items()}
    write_mgf(features, members, studies, modes, tmp_path / "merged.mgf")
    with mgf.read(str(tmp_path / "merged.mgf")) as file:
        first, second = file
    assert first["params"] == {
        "title": "C0",
        "feature_id": "C0",
        "scans": "1",
        "pepmass": (100.0, None),
        "rtinseconds": 90.0,
        "charge": [2],
        "ion": "[M+2H]2+",
        "mslevel": "2",
        "name": "x END IONS",
        "source_feature": "b:f0",
    }
    assert [second["params"][key] for key in ("feature_id", "scans", "charge")] == ["C2", "3", [-1]]
    assert (second["m/z array"].tolist(), second["intensity array"].tolist()) == ([70.12345], [3])


def test_the_export_needs_spectra(parts, study):
    require_spectra(parts[0], "mgf")
    with pytest.raises(InputError, match="no study has any"):
        require_spectra({"a": study()}, "mgf")


def test_gnps_gets_a_table_spectra_and_metadata_that_fit_each_other(planted, study, tmp_path):
    a = study(3, samples=["x/1.mzML", "x 1.mzML", "unfiltered"], polarity="negative")
    a.obs["smoker"], a.obs["drinks tea"] = ["yes", "no", None], ["no", "no", "=yes"]
    with_spectra(a, Spectra.from_peaks([0, 2], [50, 70], [1, 3], a.var["mz"]))
    result = planted({"a": a, "b": study(2)}, export="gnps")
    result.write(tmp_path, report=False)
    merged, folder = result.merge(), tmp_path / "gnps"

    assert (folder / "quant.csv").read_text().startswith("row ID,row m/z,row retention time,")
    table = pd.read_csv(folder / "quant.csv", index_col="row ID", float_precision="round_trip")
    areas = table.filter(like=" Peak area")
    np.testing.assert_array_equal(areas.T, np.nan_to_num(merged.X))
    with mgf.read(str(folder / "spectra.mgf")) as file:
        spectra = [spectrum["params"] for spectrum in file]
    assert [(one["scans"], one["feature_id"]) for one in spectra] == [("1", "1"), ("3", "3")]
    assert table.loc[[1, 3], "consensus_id"].tolist() == [one["title"] for one in spectra]

    metadata = pd.read_csv(folder / "metadata.tsv", sep="\t")
    assert [f"{name} Peak area" for name in metadata["filename"]] == list(areas)
    assert not metadata["filename"].str.contains("[/ ]|filtered").any()
    assert metadata["ATTRIBUTE_smoker"].tolist()[:3] == ["yes", "no", "not specified"]
    assert metadata["ATTRIBUTE_drinks_tea"].tolist()[1:3] == ["drinks_tea_no", "drinks_tea_=yes"]
