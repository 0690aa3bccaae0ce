from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.chemistry.spectra import Spectra, spectra_of, with_spectra
from featmatch.model.records import has_only_borrowed_name, merged_from


@pytest.fixture(scope="module")
def three():
    return featmatch.simulate(n_studies=3, n_features=200, n_samples=30, seed=1)


@pytest.fixture(scope="module")
def written(three, tmp_path_factory):
    """The result folder of the first two studies."""
    folder = tmp_path_factory.mktemp("result")
    result = featmatch.match(three.studies["a"], three.studies["b"])
    result.write(folder, report=False, export=["parquet", "xlsx", "mztab"])
    return folder


@pytest.mark.parametrize("file", ["merged.csv", "merged.h5ad"])
def test_a_batch_added_later_keeps_all_ids_and_values(three, written, file):
    before = featmatch.load(written).merge()
    after = featmatch.match(written / file, three.studies["c"], names=["merged", "c"]).merge()

    kept = ["mz", "rt", "id_a", "id_b", "mz_a", "rt_b"]
    placed = before.var_names[before.var["rt"].notna()]
    pd.testing.assert_frame_equal(
        *(merged.var.loc[placed, kept].astype(object) for merged in (before, after))
    )
    np.testing.assert_array_equal(after[before.obs_names, before.var_names].X, before.X)
    assert list(after.obs["study"].cat.categories) == ["a", "b", "c"]
    assert "id_merged" not in after.var
    assert set(after.var["name_source"].dropna()) <= {"a", "b", "c"}
    found = set(after.var[["id_a", "id_c"]].dropna().itertuples(index=False, name=None))
    true = set(three.pairs("a", "c").itertuples(index=False, name=None))
    assert 2 * len(found & true) / (len(found) + len(true)) > 0.93


def test_an_input_named_like_a_merged_study_is_kept_apart(study, planted):
    merged = planted({"a": study(), "b": study()}).merge()
    result = planted({"merged": merged, "a": study()}, {"merged:FM000002 a_2:f0": 0.9})
    assert result.consensus.loc["FM000002", ["id_a", "id_a_2"]].tolist() == ["f1", "f0"]
    assert result.consensus.index[3:].tolist() == ["FM000005", "FM000006"]
    assert "count twice" in result.run["warnings"][0]
    with pytest.raises(featmatch.InputError, match="both hold a study named 'a'"):
        planted({"x": merged, "y": merged})


@pytest.mark.filterwarnings("ignore:.*table of samples")
def test_a_merged_input_without_its_sample_table_is_refused(study, planted, tmp_path):
    planted({"a": study(), "b": study()}).write(tmp_path, report=False)
    inputs = {"merged": tmp_path / "merged.csv", "c": study()}
    assert planted(inputs).run["warnings"] == []
    (tmp_path / "merged_samples.csv").unlink()
    with pytest.raises(featmatch.InputError, match=r"merged_samples\.csv"):
        planted(inputs)


def test_a_merged_file_saved_again_gives_the_same_result(study, planted, tmp_path):
    a = study(name=["alanine", None, None])
    planted({"a": a, "b": study(2, id=["f0", "own"])}).write(tmp_path, report=False)
    inputs = {"merged": tmp_path / "merged.csv", "c": study(id=["FM000001", "FM000002", "new"])}
    expected, table = planted(inputs).consensus, pd.read_csv(inputs["merged"])
    moved = table[["id", "id_b", *table.columns.drop(["id", "id_b"])]]
    for edited, filler in ((table, "NA"), (moved, "")):
        edited.to_csv(inputs["merged"], index=False, na_rep=filler)
        pd.testing.assert_frame_equal(planted(inputs).consensus, expected, check_like=True)

    table.rename(columns=lambda header: header.replace(":", ".")).to_csv(inputs["merged"])
    with pytest.raises(featmatch.InputError, match="study:sample"):
        planted(inputs)


def test_an_imputed_merged_input_is_refused_rather_than_thinned(study, planted):
    merged = planted({"a": study(), "b": study(2)}).merge()
    merged.X = np.nan_to_num(merged.X, nan=5000)
    with pytest.raises(featmatch.InputError, match="features that b did not measure"):
        planted({"merged": merged, "c": study()})


@pytest.mark.parametrize(
    "file", ["merged.csv", "merged.h5ad", "merged.parquet", "merged.xlsx", "merged.mzTab"]
)
def test_every_merged_file_is_known_again(written, file):
    assert merged_from(featmatch.read(written / file)) == ["a", "b"]


@pytest.mark.filterwarnings("ignore:.*table of samples")
def test_a_merged_file_of_format_1_is_known_again():
    folder = Path(__file__).parent / "format_1"
    names = list(featmatch.load(folder).studies)
    assert merged_from(featmatch.read(folder / "merged.csv")) == names


def test_columns_alone_do_not_make_a_merged_study(study, planted):
    obs = {"study": list("xxxyyy"), "sample": list("123123")}
    lookalike = study(obs=obs, n_studies=2, id_x=list("klm"), id_y=list("pqr"))
    assert merged_from(featmatch.read(lookalike)) == []
    merged = planted({"a": lookalike, "b": study()}).merge()
    assert merged_from(merged) == ["a", "b"]
    assert merged.obs["study_original"].tolist()[:6] == obs["study"]


def test_a_name_that_one_of_its_studies_gave_is_the_merged_studys_own(study, planted):
    # The second name came to `a` from an earlier match, with a study that was also called b.
    origin = {"name_source": [None, "b", None], "name_source_id": [None, "other", None]}
    a = study(name=["alanine", "serine", None], name_transferred=[False, True, False], **origin)
    merged = planted({"a": a, "b": study()}).merge()
    assert merged.var["name_transferred"].tolist() == [True, True, False]
    assert has_only_borrowed_name(merged).tolist() == [False, True, False]
    assert has_only_borrowed_name(a).tolist() == [False, True, False]


def test_merging_again_does_not_carry_the_columns_that_are_made_anew(study, planted):
    first = planted({"a": study(), "b": study()})
    again = planted({"merged": first.merge(), "c": study()})
    new = {f"{kind}_c" for kind in ("id", "mz", "rt", "detection_rate", "qc_cv")}
    assert again.records.run.settings.carry == ()
    assert set(again.merge().var) == set(first.merge().var) | new


def test_the_merged_study_keeps_a_spectrum_for_each_feature_that_the_join_keeps(study, planted):
    a, b = study(), study(2, id=["own", "f2"], mz=[90, 120])
    with_spectra(b, Spectra.from_peaks([0, 1, 1], [50, 60, 70], [1, 2, 3], b.var["mz"]))
    spectra = spectra_of(planted({"a": a, "b": b}).merge(join="inner"))
    assert len(spectra) == 1 and spectra.peaks(0)[0].tolist() == [60, 70]
