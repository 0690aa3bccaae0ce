import numpy as np
import pandas as pd
import pytest
from pyteomics import mgf

import featmatch
from featmatch.chemistry.ions import polarities
from featmatch.chemistry.spectra import Spectra, with_spectra


@pytest.mark.parametrize(
    ("columns", "last"),
    [
        ({"adduct": ["M-H", None]}, "negative"),
        ({"adduct": ["M-H", "M+H", None]}, None),
        ({"polarity": ["negative", None], "method": ["x", "y"]}, None),
    ],
)
def test_a_feature_takes_the_ion_mode_of_its_method(columns, last):
    found = polarities(pd.DataFrame(columns))[-1]
    assert (None if pd.isna(found) else found) == last


def test_exports_of_tables_that_show_negative_mode_only_by_their_masses(tmp_path):
    """Each compound is there as [M-H]- and as [M+Cl]-, and b lacks the last ten."""
    rng = np.random.default_rng(0)
    mz = (rng.uniform(150, 700, (60, 1)) + np.array([0, 35.97668])).ravel()
    rt = rng.uniform(1, 12, 60).repeat(2)
    values = np.exp(rng.normal(10, 1, (60, 8)).repeat(2, axis=0) + rng.normal(0, 0.1, (120, 8)))
    table = pd.DataFrame(values).add_prefix("S").assign(id=range(120), mz=mz, rt=rt)
    a = featmatch.read(table)
    with_spectra(a, Spectra.from_peaks([0], [60], [1], mz))
    result = featmatch.match(a, table[:100])
    result.write(tmp_path, export=["mgf", "mztab", "targets"], report=False)
    with mgf.MGF(str(tmp_path / "merged.mgf")) as file:
        assert [spectrum["params"]["charge"] for spectrum in file] == [[-1]]
    assert "negative scan" in (tmp_path / "merged.mzTab").read_text()
    skyline = pd.read_csv(tmp_path / "targets" / "b_skyline.csv")
    assert skyline["Precursor Charge"].tolist() == [-1] * 20


@pytest.fixture
def unsigned(study):
    a = study(8)
    with_spectra(a, Spectra.from_peaks([0], [60], [1], a.var["mz"]))
    return {"a": a, "b": study(6)}


def test_an_unknown_polarity_is_asked_for_and_never_guessed(planted, unsigned, tmp_path):
    with pytest.raises(featmatch.InputError, match="--polarity"):
        planted(unsigned, export="mgf")
    with pytest.warns(featmatch.FeatmatchWarning, match="--polarity") as caught:
        planted(unsigned).write(tmp_path, export=["gnps", "mgf", "targets"], report=False)
    assert len(caught) == 3
    skyline = pd.read_csv(tmp_path / "targets" / "b_skyline.csv")
    assert skyline["Precursor Charge"].isna().tolist() == [True] * 2
    assert "CHARGE" not in (tmp_path / "gnps" / "spectra.mgf").read_text()


@pytest.mark.parametrize("polarity", ["negative", {"a": "negative"}, {"b": "negative"}])
def test_one_studys_given_polarity_serves_every_export(planted, unsigned, tmp_path, polarity):
    result = planted(unsigned, polarity=polarity, export=["mgf", "mztab", "targets"])
    result.write(tmp_path, report=False)
    assert "CHARGE=1-" in (tmp_path / "merged.mgf").read_text()
    assert "negative scan" in (tmp_path / "merged.mzTab").read_text()
    skyline = pd.read_csv(tmp_path / "targets" / "b_skyline.csv", dtype=str)
    assert skyline["Precursor Charge"].tolist() == ["-1"] * 2
