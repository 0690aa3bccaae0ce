import gzip

import numpy as np
import pandas as pd
import pytest

from featmatch import read
from featmatch.chemistry.spectra import spectra_of
from featmatch.model.errors import FeatmatchWarning, InputError
from featmatch.model.study import make_study, reading_facts
from featmatch.readers.spectra import (
    SPECTRA_SIGNATURE,
    attach_cell_spectra,
    attach_spectra,
    attach_spectra_beside,
    read_library,
)

PEAKS = [[58.065, 20.0], [72.081, 100.0]]


@pytest.fixture
def table():
    """Features 2 and 3 are isomers."""
    var = pd.DataFrame({"mz": [90.055, 118.086, 118.086], "rt": [1.0, 2.0, 2.2]}, list("123"))
    return make_study(np.empty((0, 3)), var, pd.DataFrame())


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a.mgf", encoding="utf-8"):
        data = text.encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return save


def mgf(*fields, peaks="58.065 20\n72.081 100"):
    return "\n".join(["BEGIN IONS", *fields, peaks, "END IONS\n\n"])


def spectra_by_id(study):
    spectra = spectra_of(study)
    return {
        study.var_names[at]: np.transpose(spectra.peaks(at)).tolist()
        for at in np.flatnonzero(spectra.present)
    }


MSP = "NAME: Valine\nPRECURSORMZ: 118.086\nRETENTIONTIME: 2.0\nNum Peaks: 2\n"
FORMS = {
    "MZmine": mgf("FEATURE_ID=2", "PEPMASS=118.0862", "SCANS=2", "RTINSECONDS=120", "CHARGE=1+"),
    "scans alone": mgf("SCANS=2"),
    "empty fields": mgf("FEATURE_ID=2", "PEPMASS=", "CHARGE=", "RTINSECONDS=NA"),
    "minutes as seconds": mgf("SCANS=2", "PEPMASS=118.086 5e4", "RTINSECONDS=2.0", "CHARGE=0"),
    "scan numbers are no ids": mgf("SCANS=1", "PEPMASS=118.088", "RTINSECONDS=121"),
    "other ids": mgf("FEATURE_ID=FT002", "PEPMASS=118.086", "RTINMINUTES=2.02"),
    "SIRIUS": mgf("FEATURE_ID=2", "MSLEVEL=1", peaks="118.086 1e9") + mgf("FEATURE_ID=2"),
    "the most intense": mgf("SCANS=2", peaks="60 5") + mgf("SCANS=2") + mgf("SCANS=2", peaks="6 7"),
    "unsorted, tabs": mgf("TITLE=2", peaks="72.081\t100\t1+\n60 0\n58.065\t20"),
    "old line ends": mgf("SCANS=2").replace("\n", "\r"),
    "MS-DIAL": MSP + "58.065\t20\n72.081\t100\n",
    "decimal commas": (MSP + "58.065\t20\n72.081\t100.0\n").replace(".", ","),
    "an id as a float": mgf("FEATURE_ID=2.0"),
    "NIST": MSP + "58.065 20; 72.081 100;\n\n",
    "remarks": MSP + '58.065 20 "a: b"\n72.081 100 C4H10N+\n',
    "id in a comment": "Name: x\nComment: |PEAKID=2|\nNum peaks: 2\n58.065 20\n72.081 100",
    "MoNA": MSP.replace("RETENTIONTIME: 2.0", 'Comments: "x=y" "retention time=120 sec"')
    + "58.065 20\r\n72.081 100\r\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_spectrum_finds_its_feature(table, saved, form):
    attach_spectra(table, [saved(FORMS[form])])
    assert spectra_by_id(table) == {"2": PEAKS}


@pytest.mark.parametrize(("name", "encoding"), [("A.MGF", "utf-16"), ("a.mgf.gz", "utf-8-sig")])
def test_spectra_beside_the_table_are_linked_and_counted(table, saved, name, encoding):
    path = saved(mgf("FEATURE_ID=2") + mgf("FEATURE_ID=9"), name, encoding)
    saved(mgf("FEATURE_ID=1"), "ab.mgf")
    attach_spectra_beside(table, path.with_name("a.csv"))
    attach_spectra(table, [path])
    assert spectra_by_id(table) == {"2": PEAKS}
    assert reading_facts(table).notes == (
        f"Linked 1 of the 2 spectra in {name} to 1 of 3 features, by the id in FEATURE_ID.",
    )


def test_a_spectrum_between_two_isomers_goes_to_neither(table, saved):
    text = mgf("PEPMASS=118.086", "RTINSECONDS=126") + mgf("PEPMASS=90.055", "RTINSECONDS=61")
    attach_spectra(table, [saved(text)])
    assert list(spectra_by_id(table)) == ["1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (mgf("FEATURE_ID=F2"), "such as 'F2', are not the table's, such as '1'.*no precursor m/z"),
        (mgf("PEPMASS=118.086"), "no FEATURE_ID or SCANS, and they give no retention time"),
        (mgf("SCANS=1", "PEPMASS=300", "RTINSECONDS=60"), "another m/z.*m/z 300 to 300"),
        (mgf("SCANS=1", peaks=""), "none of its spectra has a peak"),
        (mgf("SCANS=1", "MSLEVEL=1"), "only MS1"),
        (mgf("SCANS=1") + mgf("SCANS=2")[:-12], "spectrum 2 cannot be read"),
        (mgf("SCANS=1", peaks="58,065 20"), "spectrum 1 cannot be read.*58,065"),
        (MSP + "58.065 20\n", "spectrum 1 does not have the 2 pairs"),
        ("id,mz\n1,90\n", "neither MGF"),
    ],
)
def test_a_useless_file_is_an_error_unless_it_merely_lay_beside(table, saved, text, cause):
    path = saved(text)
    with pytest.raises(InputError, match=f"a.mgf.*{cause}"):
        attach_spectra(table, [path])
    with pytest.warns(FeatmatchWarning, match=cause):
        attach_spectra_beside(table, path.with_name("a.csv"))
    assert spectra_of(table) is None


def test_links_that_chance_would_give_do_not_count(saved):
    rng = np.random.default_rng(0)
    var = pd.DataFrame({"mz": rng.uniform(100, 200, 3000), "rt": rng.uniform(1, 5, 3000)})
    study = make_study(np.empty((0, 3000)), var, pd.DataFrame())
    others = zip(rng.uniform(100, 180, 600), rng.uniform(60, 300, 600), strict=True)
    with pytest.raises(InputError, match="no better than chance"):
        attach_spectra(
            study, [saved("".join(mgf(f"PEPMASS={m}", f"RTINSECONDS={t}") for m, t in others))]
        )


def test_a_few_common_ions_do_not_link_the_spectra_of_another_run(saved):
    var = pd.DataFrame({"mz": np.arange(100.0, 400) + 0.123, "rt": 1.0})
    study = make_study(np.empty((0, 300)), var, pd.DataFrame())
    precursors = var["mz"] + np.where(var.index < 4, 0, 0.4)
    with pytest.raises(InputError, match="no better than chance"):
        attach_spectra(
            study, [saved("".join(mgf(f"PEPMASS={m}", "RTINSECONDS=60") for m in precursors))]
        )


def test_a_file_replaces_the_tables_own_spectra_only_where_it_has_one(table, saved):
    attach_cell_spectra(table, pd.Series(["44.05:7 72.04:3", "55.05:9", "55.05:9 6"]))
    attach_spectra(table, [saved(mgf("SCANS=2"))])
    assert spectra_by_id(table) == {"1": [[44.05, 7], [72.04, 3]], "2": PEAKS}
    assert "left out: 1, the first at feature '3'" in reading_facts(table).notes[1]


def test_an_msp_library_is_a_study(saved):
    valine = "Name: L-Valine\nPrecursor_type: [M+H]+\nFormula: C5H11NO2\nRT: 2.0\nNum Peaks: "
    text = valine + "1\n60 5\n\n" + valine + "2\n58.065 20\n72.081 100\n\n"
    text += "Name: Unknown|ID=7\nPrecursorMZ: 200.1\nIon_mode: N\nRetentionTime: -1\nNum Peaks: 0\n"
    assert SPECTRA_SIGNATURE.match(text.encode())
    assert SPECTRA_SIGNATURE.match(("# Our standards\n" + text).replace("\n", "\r").encode())
    assert not SPECTRA_SIGNATURE.match(b"Name: of the study\nid,mz,Num Peaks: all\n1,90,3\n")
    library = read_library(saved(text, "library.msp"))
    expected = {"mz": [118.08626, 200.1], "rt": [2, np.nan], "name": ["L-Valine", np.nan]}
    for column, values in (expected | {"polarity": ["positive", "negative"]}).items():
        assert library.var[column].tolist() == pytest.approx(values, nan_ok=True)
    assert (library.n_obs, list(library.var_names)) == (0, ["1", "3"])
    assert spectra_by_id(library) == {"1": PEAKS}


@pytest.mark.parametrize(("name", "cause"), [("gone.mgf", "no such file"), ("", "not a text file")])
def test_a_wrong_path_is_an_input_error(table, tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        attach_spectra(table, [tmp_path / name])


@pytest.mark.parametrize(
    ("start", "entry"),
    [
        (
            "COM=standards\nCHARGE=1,2\n\n",
            "BEGIN IONS\nNAME={}\nPEPMASS={}\n60 4\n85 9\nEND IONS\n",
        ),
        ("", "NAME: {}\nPRECURSORMZ: {}\n60.05 400\n85.07 1000\n\n"),
    ],
    ids=["MGF", "MSP without Num Peaks"],
)
def test_other_forms_of_a_library(start, entry, read_text):
    study = read_text(start + entry.format("Valine", 118.086) + entry.format("Leucine", 132.102))
    assert study.var[["name", "mz"]].to_numpy().tolist() == [
        ["Valine", 118.086],
        ["Leucine", 132.102],
    ]
    assert spectra_of(study).present.all()


@pytest.mark.parametrize(("charge", "polarity"), [("1-", ["negative"]), ("1+", [])])
def test_spectra_tell_the_polarity_of_their_features(charge, polarity, write):
    write(f"BEGIN IONS\nFEATURE_ID=7\nPEPMASS=116.07\nCHARGE={charge}\n60 4\nEND IONS", "study.mgf")
    var = read(write("id,mz,rt,S1\n7,116.07,1,5\n8,130.09,2,6")).var
    assert [*var.reindex(columns=["polarity"])["polarity"].dropna()] == polarity
