import io

import numpy as np
import pytest

from featmatch import InputError, read

MZTAB_M = """
    COM
    MTD¦mzTab-version¦2.1.0-M
    MTD¦title¦
    MTD¦software[1]¦[MS, MS:1001582, xcms, 4.8.0]
    MTD¦assay[1]¦20190402_023
    MTD¦assay[1]-ms_run_ref¦ms_run[1]
    MTD¦assay[2]-ms_run_ref¦ms_run[2]
    MTD¦ms_run[1]-scan_polarity[1]¦[MS, MS:1000130, positive scan, ]
    MTD¦ms_run[2]-scan_polarity[1]¦[MS, MS:1000130, positive scan, ]
    MTD¦ms_run[2]-location¦file:///D:/My%20Data/run%202.mzML
    MTD¦study_variable_group[1]¦sample_type
    MTD¦study_variable[1]¦QC
    MTD¦study_variable[1]-group_refs¦study_variable_group[1]
    MTD¦study_variable[1]-assay_refs¦assay[2]

    SMH¦SML_ID¦SMF_ID_REFS¦chemical_name¦chemical_formula¦abundance_assay[1]¦abundance_assay[2]
    SML¦1¦007 | 181.07_3¦[1,2,3,4-13C4]alanine¦C3H7NO2¦4¦6
    SML¦2¦9¦Betaine|Valine¦C5H11NO2|C5H11NO2¦5¦6

    SFH¦SMF_ID¦SME_ID_REFS¦adduct_ion¦exp_mass_to_charge¦charge¦retention_time_in_seconds¦abundance_assay[1]¦abundance_assay[2]¦opt_global_width¦¦
    SMF¦007¦null¦[M+H]1+¦94.0684¦1¦60¦1¦2¦3.5¦¦
    SMF¦181.07_3¦null¦[M+Na]+¦116.0503¦0¦60¦3¦null¦3.6
    SMF¦9¦null¦null¦118.0863¦null¦120¦5¦6¦3.7
    SMF¦12¦1¦null¦205.0972¦1¦180¦7¦8¦3.8

    SEH¦SME_ID¦chemical_name
    SME¦1¦Tryptophan
"""

MZTAB_1 = """
    MTD¦mzTab-version¦1.0.0
    MTD¦colunit-small_molecule¦retention_time=[UO, UO:0000031, minute, ]
    MTD¦colunit-small_molecule¦opt_global_x=[UO, UO:0000010, second, ]
    SMH¦identifier¦description¦exp_mass_to_charge¦retention_time¦smallmolecule_abundance_assay[1]¦smallmolecule_abundance_study_variable[1]
    SML¦TG28:0¦null¦544.4582¦13.6|13.9|13.7¦10¦10
    SML¦CID6287¦"5" acid¦118.0863¦2¦¦
"""


def test_features_are_linked_to_their_summaries(read_text):
    study = read_text(MZTAB_M)
    var = study.var
    assert list(study.var_names) == ["007", "181.07_3", "9", "12"]
    assert list(study.obs_names) == ["20190402_023", "run 2.mzML"]
    assert list(study.obs["sample_type"]) == ["sample", "qc"]
    np.testing.assert_array_equal(study.X, [[1, 3, 5, 7], [2, np.nan, 6, 8]])
    assert var["rt"].tolist() == [1, 1, 2, 3]
    assert var["name"].dropna().tolist() == ["[1,2,3,4-13C4]alanine"] * 2
    assert var["formula"].dropna().tolist() == ["C3H7NO2"] * 2
    assert var["suggested_name"].dropna().tolist() == [
        "candidates: Betaine|Valine",
        "candidates: Tryptophan",
    ]
    assert set(var["polarity"]) == {"positive"}
    assert var["opt_global_width"].tolist() == [3.5, 3.6, 3.7, 3.8]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_a_spreadsheet_saves_it(encoding, write):
    text = write(MZTAB_M).read_text().replace("[1,2,3,4-13C4]alanine", '"[1,2,3,4-13C4]alanine"')
    study = read(write(text.replace("\n", "\t\r\n").encode(encoding)))
    assert study.shape == (2, 4)
    assert study.var["name"].iloc[0] == "[1,2,3,4-13C4]alanine"


def test_rows_overrule_the_declared_polarity(read_text):
    var = read_text(MZTAB_M.replace("[M+Na]+", "[M-H]-")).var
    assert var["polarity"].fillna("?").tolist() == ["positive", "negative", "?", "?"]


def test_ms_dial_5_writes_minutes(read_text):
    text = MZTAB_M.replace("xcms, 4.8.0", "MS-DIAL, 5.5.251021")
    assert read_text(text).var["rt"].max() == 3
    assert read_text(text.replace("¦120¦", "¦12¦").replace("¦180¦", "¦18¦")).var["rt"].max() == 60


def test_version_1(read_text):
    study = read_text(MZTAB_1)
    assert study.var["name"].tolist() == ["TG28:0", '"5" acid']
    assert study.var["rt"].tolist() == [13.7, 2]
    np.testing.assert_array_equal(study.X, [[10, np.nan]])


def test_numbers_agree_with_pyteomics(write):
    from pyteomics import mztab

    path = write(MZTAB_M.replace("COM\n", "").replace("MTD¦title¦\n", "").replace("¦¦\n", "\n"))
    theirs = mztab.MzTab(io.StringIO(path.read_text())).small_molecule_feature_table
    study = read(path)
    np.testing.assert_array_equal(study.var["mz"], theirs["exp_mass_to_charge"])
    np.testing.assert_array_equal(study.X.T, theirs.filter(like="abundance_assay").astype(float))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MZTAB_M.split("SFH")[0], "only summary"),
        (MZTAB_M.split("SMF¦9")[0], "row 22: the features end here.*truncated"),
        (MZTAB_M.split("¦7¦8")[0], "row 24: the row has 6 cells"),
        (MZTAB_M.replace("205.0972", "x"), "row 24, column 'exp_mass_to_charge'"),
        (MZTAB_M.replace("SMF¦9", "SM¦9"), "row 23: 'SM' is not a kind of row"),
        (MZTAB_M.replace("¦", " "), "needs tabs"),
        ("MTD¦mzTab-version¦1.0.0\nPRH¦accession\nPRT¦P63017", "proteomics"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, message, read_text):
    with pytest.raises(InputError, match=message):
        read_text(text)


@pytest.mark.parametrize("text", [MZTAB_M, MZTAB_1], ids=["mzTab-M", "mzTab 1.0"])
def test_damage_gives_an_input_error_and_nothing_else(text, write, read_damaged):
    read_damaged(write(text), times=30)


def test_each_group_of_study_variables_is_a_column(read_text):
    groups = """
        MTD¦study_variable_group[2]¦[,,sex,]
        MTD¦study_variable_group[2]-study_variable_refs¦study_variable[2]|study_variable[3]
        MTD¦study_variable_group[3]¦time point
        MTD¦study_variable_group[3]-study_variable_refs¦study_variable[4]"""
    for number, level, assays in ((2, "f", [1]), (3, "m", [2]), (4, "day 0", [1, 2])):
        groups += f"\nMTD¦study_variable[{number}]¦{level}"
        references = "|".join(f"assay[{assay}]" for assay in assays)
        groups += f"\nMTD¦study_variable[{number}]-assay_refs¦{references}"
    obs = read_text(MZTAB_M.replace("MTD¦title¦", groups.strip())).obs
    assert obs[["sex", "time point"]].to_numpy().tolist() == [["f", "day 0"], ["m", "day 0"]]
