import csv
import re

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pytest
from pyteomics import mztab

import featmatch

NAMES = ["=1+1", "+-catechin", "'=quoted", '@a,"b";β', "-x"]
EXPORTS = ["harmonised", "filled", "parquet", "xlsx", "mztab", "targets"]
FILES = ["merged.csv", "merged.h5ad", "merged.parquet", "merged.xlsx", "merged.mzTab"]


@pytest.fixture
def awkward(study):
    a = study(5, id=["007", "=id", "1e5", "f3", "f4"], samples=["=s", "s:2", "01", "Blank1"])
    a.var["polarity"] = "positive"
    a.X[0, :4] = 0, np.nan, 1e-9 / 3, 1e22 / 3
    a.obs["class"] = ["+", "-ve", "+", None]
    a.obs["sample_type"] = ["sample", "sample", "qc", "blank"]
    b = study(5, id=["007", "=id", "1e5", "f3", "x"], name=NAMES, seed=1, adduct="[M+2H]2+")
    b.var["database_id"] = ["HMDB0000122", "CHEBI:17234", "C00031", None, None]
    b.var["identification_level"] = "1"
    return {"a": a, "=b ü": b}


def written(planted, studies, folder, links=None, **options):
    result = planted(studies, links, export=EXPORTS, **options)
    result.write(folder, report=False)
    return result


@pytest.mark.parametrize(("links", "join"), [(None, "outer"), ({}, "outer"), ({}, "inner")])
def test_every_export_reads_back(planted, awkward, tmp_path, links, join):
    merged = written(planted, awkward, tmp_path, links, join=join).merge()
    columns = ["mz", "rt", "name", "name_transferred", "name_source", "id_a", "id_=b ü"]
    for file in FILES:
        back = featmatch.read(tmp_path / file)
        np.testing.assert_array_equal(back.X, merged.X, err_msg=file)
        for axis, names in (("var", columns), ("obs", ["study", "sample", "sample_type", "class"])):
            found, expected = (getattr(s, axis)[names].astype(object) for s in (back, merged))
            assert found.index.tolist() == expected.index.tolist(), file
            assert found.map(str).to_dict() == expected.map(str).to_dict(), file


def test_an_annotated_study_reads_back_with_its_names_marked(planted, awkward, tmp_path):
    awkward["a"].var["score"] = np.arange(5) * 1000.5
    written(planted, awkward, tmp_path)
    back = featmatch.read(tmp_path / "annotated" / "a.csv")
    np.testing.assert_array_equal(back.X, awkward["a"].X)
    assert back.var_names.tolist() == awkward["a"].var_names.tolist()
    assert back.var["name"].tolist()[:4] == NAMES[:4]
    assert back.var["name_transferred"].tolist() == [True] * 4 + [False]
    assert back.obs["sample_type"].to_dict() == awkward["a"].obs["sample_type"].to_dict()


def test_a_merged_input_with_shuffled_samples_keeps_its_values(planted, study, tmp_path):
    first = planted({"a": study(), "b": study(seed=1)}).merge()
    result = planted(
        {"ab": first[[7, 0, 6, 1]].copy(), "c": study(4, seed=2)}, {"ab:FM000001 c:f0": 1}
    )
    result.write(tmp_path, report=False)
    merged, back = result.merge(), featmatch.read(tmp_path / "merged.csv")
    assert back.obs_names.tolist() == merged.obs_names.tolist()
    np.testing.assert_array_equal(back.X, merged.X)


def test_flags_are_written_as_r_reads_them(planted, awkward, tmp_path):
    awkward["a"].obs["smoker"] = [True, False, True, False]
    written(planted, awkward, tmp_path)

    def cells(file, column):
        table = pd.read_csv(tmp_path / file, dtype=str, keep_default_na=False)
        return set(table[column])

    assert cells("merged.csv", "name_transferred") == {"TRUE", "FALSE"}
    assert cells("matches.csv", "accepted") == {"TRUE"}
    assert cells("merged_samples.csv", "smoker") == {"TRUE", "FALSE", ""}


@pytest.mark.parametrize("layer", ["harmonised", "filled"])
def test_a_layer_reads_back(planted, awkward, tmp_path, layer):
    merged = written(planted, awkward, tmp_path).merge()
    back = featmatch.read(tmp_path / f"merged_{layer}.csv")
    np.testing.assert_array_equal(back.X, merged.layers[layer])


def test_no_cell_is_a_live_formula(planted, awkward, tmp_path):
    written(planted, awkward, tmp_path)
    for path in [*tmp_path.rglob("*.csv"), tmp_path / "merged.mzTab"]:
        with path.open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t"))
        live = [cell for row in rows for cell in row if re.match(r"[=@]|\+.|-[^\d]", cell)]
        assert not live, path.name
    book = openpyxl.load_workbook(tmp_path / "merged.xlsx")
    cells = [cell for sheet in book for row in sheet for cell in row]
    assert "=1+1" in [cell.value for cell in cells]
    assert all(cell.data_type != "f" for cell in cells)


def test_the_h5ad_file_holds_the_layers_and_any_metadata(planted, awkward, tmp_path):
    awkward["a"].obs["mg/dl"] = [1, "high", None, pd.Timestamp("2020-01-01")]
    merged = written(planted, awkward, tmp_path).merge()
    back = anndata.read_h5ad(tmp_path / "merged.h5ad")
    for layer in ("harmonised", "measured"):
        np.testing.assert_array_equal(back.layers[layer], merged.layers[layer])
    assert back.obs["mg_dl"].tolist()[:2] == ["1", "high"]


def test_mztab_follows_the_specification_and_pyteomics_reads_it(planted, awkward, tmp_path):
    merged = written(planted, awkward, tmp_path).merge()
    path = tmp_path / "merged.mzTab"
    with path.open(encoding="utf-8") as file:
        parsed = mztab.MzTab(file)
    molecules, features = parsed.small_molecule_table, parsed.small_molecule_feature_table
    assert (parsed.version, parsed.variant) == ("2.0.0-M", "M")
    np.testing.assert_array_equal(features.filter(like="abundance_assay").astype(float).T, merged.X)
    assert features["retention_time_in_seconds"].tolist() == (60 * merged.var["rt"]).tolist()
    by_id = molecules.set_index(merged.var["id_=b ü"].astype(object))
    assert by_id.loc[["007", "x"], "reliability"].tolist() == [2, 1]
    identifiers = by_id.loc[["007", "=id", "1e5"], "database_identifier"].tolist()
    assert identifiers == ["hmdb:HMDB0000122", "CHEBI:17234", "input:C00031"]
    prefixes = {value for key, value in parsed.metadata.items() if key.endswith("-prefix")}
    assert prefixes == {"hmdb", "CHEBI", "input"}
    assert set(features.loc[features["adduct_ion"].notna(), "charge"]) == {2}

    lines = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines() if line]
    assert list(dict.fromkeys(line[0] for line in lines)) == ["MTD", "SMH", "SML", "SFH", "SMF"]
    for kinds in (("MTD",), ("SMH", "SML"), ("SFH", "SMF")):
        assert len({len(line) for line in lines if line[0] in kinds}) == 1
    assert all(cell and not re.fullmatch(r"[\d.]+e[+-]\d+", cell) for row in lines for cell in row)
    headers = [cell for line in lines if line[0] in ("SMH", "SFH") for cell in line]
    assert all(re.fullmatch(r"[A-Za-z0-9_\-\[\]:]+", header) for header in headers)


def mztab_of(planted, studies, folder):
    planted(studies, export="mztab").write(folder, report=False)
    with (folder / "merged.mzTab").open(encoding="utf-8") as file:
        return mztab.MzTab(file)


def test_mztab_takes_charges_and_polarities_from_any_spelling(planted, study, tmp_path):
    a = study(4, adduct=["M+2H", "[M+2H]+2", "M+Na", "[M+?]3+"])
    b = study(id=list("xyz"), mz=[500.0, 600.0, 700.0], adduct="M-H")
    parsed = mztab_of(planted, {"a": a, "b": b}, tmp_path)
    features = parsed.small_molecule_feature_table
    assert features["charge"].tolist() == [2, 2, 1, 3, 1, 1, 1]
    assert features["adduct_ion"].tolist()[:3] == ["[M+2H]2+", "[M+2H]2+", "[M+Na]1+"]
    polarities = [str(value) for key, value in parsed.metadata.items() if "polarity" in key]
    assert polarities == ["positive scan"] * 6 + ["negative scan"] * 6


@pytest.mark.parametrize(
    ("annotations", "prefix", "uri"),
    [
        ({}, None, None),
        ({"name": "Valine"}, "input", "urn:featmatch:input"),
        ({"name": "Valine", "database_id": "HMDB0000883"}, "hmdb", "https://hmdb.ca/"),
    ],
)
def test_only_no_database_has_no_address(planted, study, tmp_path, annotations, prefix, uri):
    found = mztab_of(planted, {"a": study(**annotations), "b": study()}, tmp_path).metadata
    assert (found["database[1]-prefix"], found["database[1]-uri"]) == (prefix, uri)


def test_mztab_has_what_the_reference_parser_demands(planted, study, tmp_path):
    a = study(samples=["C:\\private\\S 1.raw", "/home/private/é"], polarity="negative")
    metadata = mztab_of(planted, {"a": a, "b": study()}, tmp_path).metadata
    assert "confidence level" in str(metadata["small_molecule-identification_reliability"])
    locations = [value for key, value in metadata.items() if key.endswith("-location")]
    assert locations[:2] == ["file:///a%3AS%201.raw", "file:///a%3A%C3%A9"]
    assert len(set(locations)) == 8


@pytest.mark.parametrize("n_samples", [20, 45, 147])
def test_mztab_has_one_optional_column_at_most_past_the_99th(planted, study, tmp_path, n_samples):
    """jmzTab-M gives all of those one number, and fails on the second."""
    a = study(values=np.ones((n_samples, 3)), polarity="positive", name=['=x"\t', "é", None])
    a.var["relative_abundance_x"] = 1.5
    result = planted({"a": a, "b": study()}, export="mztab", carry="relative_abundance_x")
    result.write(tmp_path, report=False)
    for line in (tmp_path / "merged.mzTab").read_text(encoding="utf-8").splitlines():
        headers = line.split("\t") if line.startswith(("SMH", "SFH")) else []
        assert sum(header.startswith("opt_") for header in headers[100:]) <= 1
        assert not any("abundance_" in header[1:] for header in headers)
    back, merged = featmatch.read(tmp_path / "merged.mzTab"), result.merge()
    np.testing.assert_array_equal(back.X, merged.X)
    assert back.var_names.tolist() == merged.var_names.tolist()
    assert back.var["name"].tolist()[:2] == ['=x"', "é"]
    assert back.var["id_b"].tolist() == merged.var["id_b"].tolist()


def test_markup_in_a_workbook_stays_text(planted, study, tmp_path):
    names = ["<r><t>x</t></r>", "http://example.org", "a\x01b"]
    planted({"a": study(name=names), "b": study()}).write(tmp_path, export="xlsx", report=False)
    found = pd.read_excel(tmp_path / "merged.xlsx")["name"].tolist()
    assert found == [*names[:2], "a b"]


def test_a_workbook_never_cuts_text(planted, study, tmp_path):
    longest = "x" * 32_767
    result = planted({"a": study(name=[longest, "", ""]), "b": study()}, export="xlsx")
    result.write(tmp_path / "fits", report=False)
    assert (
        openpyxl.load_workbook(tmp_path / "fits" / "merged.xlsx")["features"]["D2"].value == longest
    )
    studies = {"a": study(name=[longest + "x", "", ""]), "b": study()}
    with pytest.raises(featmatch.InputError, match="Study a: 'name' of 'f0' is too long"):
        planted(studies, export="xlsx")
    with pytest.raises(featmatch.InputError, match="32,767 characters"):
        planted(studies).write(tmp_path / "cut", export="xlsx")


def test_exports_that_cannot_hold_the_studies_are_refused_at_once(study, planted):
    with pytest.raises(featmatch.InputError, match="requires an m/z"):
        planted({"a": study(mz=np.nan), "b": study(mz=np.nan)}, export="mztab")
    with pytest.raises(featmatch.InputError, match="too many for --export xlsx"):
        planted({"a": study(values=np.ones((16_400, 1))), "b": study()}, export="xlsx")
    with pytest.raises(featmatch.InputError, match="--export must be one of"):
        planted({"a": study(), "b": study()}, export="pdf")
