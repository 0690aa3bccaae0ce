import pandas as pd
import pytest

from featmatch import InputError, read
from featmatch.readers import read_annotations, read_side_table, with_sample_metadata


def test_side_tables_are_text(write):
    text = "My anchors\n\nid_a;id_b\n007;1,5\n'=x;\n".encode("utf-16")
    assert read_side_table(write(text)).fillna("?").to_dict("index") == {
        4: {"id_a": "007", "id_b": "1,5"},
        5: {"id_a": "=x", "id_b": "?"},
    }
    assert read_side_table(pd.DataFrame({"id_a": [7.0, None], "b": 1}))["id_a"].iloc[0] == "7"
    assert read_side_table(write("id_a,id_b")).shape == (0, 2)


def test_annotations(write):
    text = (
        "Feature ID,Compound name,Molecular formula,Pathway\n007,Valine,C5H11NO2,BCAA\n8,Unknown,,"
    )
    annotations = read_annotations(write(text))
    assert annotations.loc["007"].to_dict() == {
        "name": "Valine",
        "formula": "C5H11NO2",
        "Pathway": "BCAA",
    }
    assert annotations.loc["8"].isna().all()
    with pytest.raises(InputError, match="need a column 'id'"):
        read_annotations(write("name,formula\nValine,C5H11NO2"))


def test_sample_sheet(table, write):
    study = read(table)
    sheet = write(
        """Age;File;Type;Batch;subject
           41,5;s1.mzML;Blank;1;007
           ;QC1;Sample;2;7
           30;S2;plasma;2;8
           99;elsewhere;Sample;3;9"""
    )
    described = with_sample_metadata(study, sheet)
    obs = described.obs
    assert obs["sample_type"].tolist() == ["blank", "sample", "sample", "sample", "sample", "blank"]
    assert obs.loc["S1", ["Age", "batch", "subject"]].tolist() == [41.5, 1, "007"]
    assert "no row for 3 of 6 samples" in described.uns["featmatch"]["reading"]["notes"][-1]
    assert list(study.obs) == ["sample_type"]


def test_one_sheet_for_several_studies(table, write):
    sheet = write("study,sample,age\na,S1,30\nb,S1,40")
    assert with_sample_metadata(read(table), sheet, name="b").obs.loc["S1", "age"] == 40
    with pytest.raises(InputError, match="'S1' has several rows"):
        with_sample_metadata(read(table), sheet, name="c")
    with pytest.raises(InputError, match="no column holds the names of the samples"):
        with_sample_metadata(read(table), write("sample,age\nX,1", "other.csv"))


def test_sheet_for_a_merged_table(write):
    header = "id,mz,rt,name,name_source,name_conflict,n_studies,id_a,id_b,a:S1,b:S1"
    merged = read(write(f"{header}\nM1,100.5,1,,,false,2,007,8,5,6", "merged.csv"))
    for text in ("study,sample,age\nb,S1,40\na,S1,30", "id,age\nb:S1,40\na:S1,30"):
        obs = with_sample_metadata(merged, write(text)).obs
        assert obs[["study", "sample", "age"]].to_numpy().tolist() == [
            ["a", "S1", 30],
            ["b", "S1", 40],
        ]


def test_subjects_that_are_equal_as_numbers_stay_apart(read_text, write):
    study = read_text("mz,A,B\n100.5,1,2")
    sheet = write("sample,subject,dose\nA,1.1,0.50\nB,1.10,1.0", "sheet.csv")
    obs = with_sample_metadata(study, sheet).obs
    assert obs["subject"].tolist() == ["1.1", "1.10"]
    assert obs["dose"].tolist() == [0.5, 1]
