import shutil

import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.chemistry.spectra import spectra_of
from featmatch.pipeline.sources import name_sources, study_names


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["x/a.csv", "b.v2.tsv.gz"], ["a", "b.v2"]),
        ([None, "a.csv", None], ["b", "a", "c"]),
        (["x/t.csv", "y/T.csv"], ["x_t", "y_T"]),
        (["x/out/t.csv", "y/out/t.csv"], ["x_t", "y_t"]),
        (["a:1.csv", "a.csv", "a_samples.csv"], ["a_1", "a", "a_samples_2"]),
    ],
)
def test_studies_get_distinct_names(paths, names):
    assert study_names(paths) == names


@pytest.mark.parametrize("names", [["a"], ["a", "A"], ["a", "../b"], ["a", ""], ["a", "b:c"]])
def test_unusable_names_are_refused(names):
    with pytest.raises(featmatch.InputError):
        name_sources(["x.csv", "y.csv"], None, names)


def test_the_same_file_twice_is_refused_and_a_copy_warned_of(planted, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("id,mz,rt,s1,s2\nf0,100.1,1.1,5000,6000\nf1,200.2,2.2,7000,8000\n")
    (tmp_path / "link.csv").symlink_to(path)
    with pytest.raises(featmatch.InputError, match="same file"):
        planted([path, tmp_path / "link.csv"])
    result = planted([path, shutil.copy(path, tmp_path / "copy.csv")])
    assert "identical files" in result.run["warnings"][0]
    halves = {"a": {"sample_columns": "s1"}, "a_2": {"sample_columns": "s2"}}
    assert planted([path, path], read_options=halves).merge().n_obs == 2


def test_inputs_are_shared_and_left_alone(study, planted, tmp_path):
    a = study(name=["x", None, None])
    before = a.copy()
    result = planted([a, study()])
    result.write(tmp_path, report=False)
    assert np.shares_memory(result.studies["a"].X, a.X)
    np.testing.assert_array_equal(a.X, before.X)
    pd.testing.assert_frame_equal(a.var, before.var)
    assert list(a.obs) == [] and not a.uns


def test_options_apply_to_the_study_named(study, planted):
    studies = {"a": study(), "b": study()}
    run = planted(studies, scale={"b": "log"}, zeros="measured").run
    assert [facts["preprocessing"]["scale"] for facts in run["studies"]] == ["raw", "log"]
    assert {facts["preprocessing"]["zeros"] for facts in run["studies"]} == {"measured"}
    with pytest.raises(featmatch.InputError, match="names the study 'z'"):
        planted(studies, scale={"z": "log"})
    with pytest.raises(featmatch.InputError, match="Study a: --adjust-for names 'age'"):
        planted(studies, adjust_for="age")


def test_a_shift_belongs_to_a_study(study, planted):
    studies = {name: study() for name in "abc"}

    def shifts(**options):
        return [pair["mz_shift"] for pair in planted(studies, **options).run["pairs"]]

    assert shifts(mz_shift={"b": 2}) == [2, 0, -2]
    assert shifts(mz_shift=2, reference="b") == [-2, 2]
    with pytest.raises(featmatch.InputError, match="STUDY=2"):
        shifts(mz_shift=2)


def test_a_shared_sheet_may_cover_only_one_study(study, planted):
    studies = {"a": study(samples=["x1", "x2"]), "b": study(samples=["y1", "y2"])}
    sheet = pd.DataFrame({"sample": ["y2", "y1"], "outcome": ["ill", "well"]})
    outcome = planted(studies, samples=sheet).samples["outcome"]
    assert outcome.dropna().to_dict() == {"b:y1": "well", "b:y2": "ill"}


def test_spectra_go_to_the_study_that_they_are_named_after(study, planted, tmp_path):
    for name, fragment in (("a", 50), ("b", 60)):
        entry = f"BEGIN IONS\nFEATURE_ID=f1\nPEPMASS=110.0\n{fragment} 100\nEND IONS\n"
        (tmp_path / f"{name}.mgf").write_text(entry)
    given = {"a": study(), "b": study()}
    result = planted(given, spectra=sorted(tmp_path.iterdir()))
    assert [spectra_of(each).peaks(1)[0].tolist() for each in result.studies.values()] == [
        [50],
        [60],
    ]
    assert [(file.study, file.path) for file in result.records.run.side_files] == [
        ("a", "a.mgf"),
        ("b", "b.mgf"),
    ]
    assert not given["a"].varm
