import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

import featmatch
from featmatch.model.run import FORMAT_VERSION

# The stored studies state no polarity, which some exports warn of.
pytestmark = pytest.mark.filterwarnings("ignore:.*--polarity")

# Synthetic studies, as the first release stored them. Never regenerate the folder.
FORMAT_1 = Path(__file__).parents[1] / "merging" / "format_1"


def assert_is_the_stored_result(result):
    matches, merged = (pd.read_csv(FORMAT_1 / f"{n}.csv", dtype=str) for n in ("matches", "merged"))
    matches, merged = matches.astype({"confidence": float}), merged.set_index("id")
    columns = ["id_a", "id_b", "confidence", "consensus_id"]
    assert len(matches) == 43
    assert result.matches[columns].to_dict() == matches[columns].to_dict()
    pooled = result.merge()
    np.testing.assert_array_equal(pooled.X, merged[pooled.obs_names].astype(float).T)
    for column in ("name", "id_a", "id_b"):
        assert pooled.var[column].dropna().to_dict() == merged[column].dropna().to_dict()


def test_it_opens_and_is_written_again_in_the_current_format(tmp_path):
    loaded = featmatch.load(FORMAT_1)
    assert_is_the_stored_result(loaded)
    loaded.write(tmp_path, export=["xlsx", "mztab", "metaboanalyst", "targets"])
    again = featmatch.load(tmp_path)
    assert_is_the_stored_result(again)
    assert again.run["format_version"] == FORMAT_VERSION
    assert (tmp_path / "report.html").stat().st_size > 10_000
    # As in that release, the harmonised values are the logs' z-scores, with nothing corrected.
    merged = again.merge()
    real = merged[(merged.obs["study"] == "a") & (merged.obs["sample_type"] == "sample")]
    whole = real[:, (real.X > 0).all(axis=0)]
    expected = zscore(np.log(whole.X), ddof=1)
    np.testing.assert_allclose(whole.layers["harmonised"], expected, atol=1e-4)


def test_its_pairs_get_their_names_and_can_be_explained():
    loaded = featmatch.load(FORMAT_1)
    names = loaded.studies["b"].var["name"].dropna()
    named = loaded.matches[loaded.matches["id_b"].isin(names.index)]
    assert named["name_b"].tolist() == names[named["id_b"]].tolist() != []
    summary = loaded.records.run.pairs[0]
    assert summary.threshold == 0.8
    assert summary.rt_scatter == pytest.approx(
        1.4826 * loaded.matches["rt_residual"].abs().median(), rel=1e-4
    )
    first = named.iloc[0]
    assert first["id_b"] in str(loaded.explain("a", first["id_a"]))


@pytest.mark.parametrize("home", ["/home/alice smith/", "C:\\Users\\alice\\"])
def test_its_absolute_paths_are_not_written_again(tmp_path, home):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    run = json.loads((folder / "run.json").read_text())
    study = run["studies"][0]
    study["path"] = study["reading"]["path"] = f"{home}a.csv"
    study["reading"]["companions"] = [f"{home}a_samples.csv"]
    study["reading"]["notes"] = [f"{home}sheet.csv has no row for 1 of 10 samples."]
    run["side_files"] = [
        {"role": "samples", "study": "a", "path": f"{home}sheet.csv", "sha256": ""}
    ]
    run["warnings"] = ["../alice/sheet.csv: m/z is odd."]
    (folder / "run.json").write_text(json.dumps(run))

    featmatch.load(folder).write(tmp_path / "new")
    for file in (tmp_path / "new").rglob("*"):
        assert file.is_dir() or b"alice" not in file.read_bytes(), file.name
    new = featmatch.load(tmp_path / "new").run
    assert (new["studies"][0]["path"], new["warnings"]) == ("a.csv", ["sheet.csv: m/z is odd."])


def test_replacing_it_keeps_the_tables_that_may_have_been_edited(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "old")
    with pytest.warns(featmatch.FeatmatchWarning, match=r"merged\.csv is kept"):
        featmatch.load(folder).write(folder, force=True, report=False)
    kept = {file.name: file.read_bytes() for file in folder.rglob("*kept*")}
    names = ("matches", "merged")
    assert kept == {f"{n}.kept-1.csv": (FORMAT_1 / f"{n}.csv").read_bytes() for n in names}
    assert not list(folder.rglob("*.npy"))
    assert_is_the_stored_result(featmatch.load(folder))
