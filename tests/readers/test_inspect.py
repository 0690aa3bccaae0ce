import pytest
from typer.testing import CliRunner

from featmatch import InputError
from featmatch.cli.app import app
from featmatch.cli.options import read_options
from featmatch.readers import ReadOptions


def inspect(*arguments):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False)
    return [" ".join(line.split()) for line in result.output.splitlines()]


def test_inspect_says_what_was_understood(table, tmp_path):
    table.assign(pvalue=0.5).to_csv(tmp_path / "a.csv", index=False)
    lines = inspect(tmp_path / "a.csv", "--rt-unit", "a=seconds")
    assert {
        "Format feature table, features in rows",
        "Features 40",
        "Names 2, from 'name'",
        "sample 4: S1, S2, S3, 20190402_023",
        "qc 1: QC1",
        "Scale raw",
        "Missing 0.4% of the values are empty and 0.4% are zero",
        "Zeros count as missing",
        "Correlated 38 features over 4 injections",
        "Adjusted for dilution",
        "Other columns pvalue",
    } <= set(lines)
    assert any(line.endswith("the file has seconds") for line in lines)


def test_inspect_lists_what_was_left_out_and_prints_text_as_it_is(write):
    text = "row ID,row m/z,[red]\x1b Peak area,x Peak height\n1,100.5,5,6"
    assert {"Left out x Peak height", r"sample 1: [red]\x1b"} <= set(inspect(write(text)))


def test_inspect_a_library(write):
    assert {"Samples 0", "Ids numbered from 1", "RT none"} <= set(inspect(write("mz\n100.5\n99.5")))


def test_options_for_all_studies_or_one():
    options = read_options(
        ["a", "b"],
        {"rt_unit": ["minutes", "b=seconds"], "mz_column": ["x=y"], "sample_columns": ["a=S*"]},
    )
    assert options == {
        "a": ReadOptions(rt_unit="minutes", mz_column="x=y", sample_columns=("S*",)),
        "b": ReadOptions(rt_unit="seconds", mz_column="x=y"),
    }
    with pytest.raises(InputError, match="the studies are a, b"):
        read_options(["a", "b"], {"id_column": ["id", "c=key"]})


def test_inspect_shows_the_join_of_a_sample_sheet(table, write):
    sheet = write("sample,diet\nS2,fat\nS1,lean", "sheet.csv")
    lines = inspect(write(table.to_csv(index=False)), "--samples", sheet)
    assert {"From the sheet S1: diet lean", "S2: diet fat", "S3: nothing"} <= set(lines)
    assert any("joined on its column 'sample'" in line for line in lines)


def test_inspect_a_folder_of_methods_with_spectra(plants, write, tmp_path):
    write(plants[:20].to_csv(index=False), "pos.csv")
    write(plants[20:].iloc[:, :-1].to_csv(index=False), "neg.csv")
    write(f"BEGIN IONS\nFEATURE_ID=F0\nPEPMASS={plants['mz'][0]}\n55.05 9\nEND IONS", "pos.mgf")
    assert {
        "Methods 2",
        "neg: 10 features in 5 samples, negative, from neg.csv",
        "pos: 20 features in 6 samples, positive, from pos.csv",
        "Spectra for 1 of the features",
    } <= set(inspect(tmp_path))
