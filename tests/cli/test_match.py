import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import featmatch
from featmatch.cli import main

EXAMPLES = Path(__file__).parents[2] / "example_data"
A, B = EXAMPLES / "a.csv", EXAMPLES / "b.csv"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run `featmatch match ... -o out` in this process; give its status and all it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["featmatch", "match", *map(str, words), "-o", "out"])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_the_plain_command_does_the_whole_job(command):
    status, printed = command(A, B)
    assert status == 0
    assert "raw values" in printed and "Results are in out" in printed
    matches, truth = pd.read_csv("out/matches.csv"), pd.read_csv(EXAMPLES / "truth.csv")
    assert list(matches)[:6] == ["study_a", "id_a", "study_b", "id_b", "confidence", "q_value"]
    assert list(pd.read_csv("out/candidates.csv")) == list(matches)
    assert len(matches.merge(truth, on=["id_a", "id_b"])) > 0.95 * len(matches) > 150
    assert Path("out/merged.csv").read_text().startswith("id,mz,rt,name,")
    run = json.loads(Path("out/run.json").read_text())
    assert run["studies"][0]["sha256"] == hashlib.sha256(A.read_bytes()).hexdigest()
    assert all(Path("out", name).is_file() for name in run["files"])


@pytest.fixture
def batches(tmp_path):
    """Write simulated studies as a.h5ad, b.h5ad, ... and give their files."""

    def write(count):
        studies = featmatch.simulate(n_studies=count, n_features=100, n_samples=12).studies
        for name, study in studies.items():
            study.write_h5ad(tmp_path / f"{name}.h5ad")
        return [f"{name}.h5ad" for name in studies]

    return write


def test_the_summary_of_many_studies_says_what_they_share_once(command, batches):
    status, printed = command(*batches(5), "--no-report")
    counts = pd.read_csv("out/matches.csv").groupby(["study_a", "study_b"]).size()
    assert status == 0 and "e: 100 features" in printed
    assert printed.count("Read as") == 1 and "  All: Read as" in printed
    assert "10 of 10 pairs of studies have matches" in printed
    assert f"Each pair has {counts.min()} to {counts.max()} matches" in printed


def test_a_result_is_corrected_in_place_and_says_what_changed(command):
    command(A, B, "--no-report", "--export", "parquet")
    pair = pd.read_csv("out/matches.csv")[["id_a", "id_b"]].head(1)
    pair.assign(decision="reject").to_csv("decisions.csv", index=False)
    status, printed = command("out", "--decisions", "decisions.csv", "--force", "--no-report")
    assert status == 0 and "Warning" not in printed
    assert f"a {pair.id_a[0]} and b {pair.id_b[0]}: no longer a match" in printed
    assert pair.merge(pd.read_csv("out/matches.csv")).empty
    assert Path("out/merged.parquet").exists()
    status, printed = command("out", "new.csv", "--scale", "a=log", "--force")
    assert status == 2 and "a study of the earlier result" in printed


@pytest.mark.parametrize("n_merged", [1, 2])
def test_guides_give_names_and_stay_out(command, batches, n_merged):
    files = batches(3)
    guides = [word for file in files[n_merged:] for word in ("--guide", file)]
    status, printed = command(*files[:n_merged], *guides)
    assert status == 0, printed
    merged, own = pd.read_csv("out/merged.csv"), set("ab"[:n_merged])
    assert set(pd.read_csv("out/merged_samples.csv")["study"]) == own
    assert "id_c" not in merged and "c" in set(merged["name_source"])
    assert set(pd.read_csv("out/matches.csv")["study_b"]) == own - {"a"}
    assert set(featmatch.load("out").studies) == own


def test_a_polarity_fills_in_what_a_table_does_not_state(command):
    pd.read_csv(B).assign(polarity="positive").to_csv("stated.csv", index=False)
    status, printed = command(A, "stated.csv", "--polarity", "negative")
    assert status == 2 and "stated is negative, but" in printed
    assert command(A, "stated.csv", "--polarity", "a=Pos", "--no-report")[0] == 0
    assert set(featmatch.load("out").studies["a"].var["polarity"]) == {"positive"}


def test_every_option_reaches_the_record(command):
    Path("names.csv").write_text("id,name,pathway\nB001,[bold]x\x1b[2J,p\n")
    truth = pd.read_csv(EXAMPLES / "truth.csv")[["id_a", "id_b"]].dropna()
    truth[:5].to_csv("anchors.csv", index=False)
    truth[5:6].assign(decision="reject").to_csv("decisions.csv", index=False)
    status, printed = command(
        *(A, B, "--samples", EXAMPLES / "samples.csv"),
        *"""--study-name x --study-name [y] --min-confidence 0.9 --fdr 0.01 --mz-tolerance 20ppm
        --mz-shift [y]=0 --evidence mz,rt --evidence anchors --ignore-names --anchors anchors.csv
        --decisions decisions.csv --reference [y] --annotations [y]=names.csv --carry pathway
        --min-studies 2 --export parquet,mztab --scale x=raw --zeros [y]=measured --no-report
        --remove-dilution x=no --use-all-injections yes --adjust-for none --rt-unit [y]=seconds
        """.split(),  # noqa: SIM905
    )
    assert status == 0, printed
    assert "[y]: 300 features" in printed
    run = json.loads(Path("out/run.json").read_text())
    assert run["settings"] == {
        **{"min_confidence": 0.9, "fdr": 0.01, "mz_tolerance": "20ppm", "mz_shift": {"[y]": 0}},
        **{"evidence": ["mz", "rt", "anchors"], "ignore_names": True, "ignore_mz": False},
        **{"reference": "[y]", "carry": ["pathway"], "export": ["parquet", "mztab"]},
        **{"join": "outer", "min_studies": 2, "protect": None, "all_pairs": False},
        "correct": ["dilution", "batch", "drift"],
    }
    x, y = (list(study["preprocess_settings"].values()) for study in run["studies"])
    assert (x, y) == (["raw", "auto", False, True, []], ["auto", "measured", True, True, []])
    assert run["studies"][1]["reading"]["rt_unit"] == "seconds"
    assert run["pairs"][0]["anchors"]["given"] == 5
    roles = {file["role"] for file in run["side_files"]}
    assert roles == {"anchors", "decisions", "samples", "annotations"}
    assert "report.html" not in run["files"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([A], "at least two"),
        ([A, A], "same file"),
        ([A, "gone\x1b[2J.csv"], r"gone\x1b[2J.csv"),
        ([A, B, "--fdr", "5"], "--fdr must be between 0 and 1"),
        ([A, B, "--mz-shift", "two"], "--mz-shift needs a number"),
        ([A, B, "--mz-shift", "z=2"], "STUDY is one of a, b"),
        ([A, B, "--annotations", "names.csv"], "STUDY=FILE"),
        ([A, B, "--remove-dilution", "maybe"], "yes, no"),
        ([A, B, "--reference", "z"], "--reference names the study 'z'"),
        ([A, B, "--anchors", "gone.csv"], "gone.csv"),
        ([A, B, "--jobs", "0"], "--jobs"),
        ([A, B, "--polarity", "z=negative"], "positive or negative"),
    ],
)
def test_faults_get_status_2_and_write_nothing(command, words, message):
    status, printed = command(*words)
    assert (status, list(Path().iterdir())) == (2, [])
    assert message in printed


def test_a_used_folder_is_refused_before_any_reading(command):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    status, printed = command(A, "gone.csv")
    assert status == 2 and "--force" in printed


@pytest.mark.filterwarnings("always::featmatch.model.errors.FeatmatchWarning")
def test_force_keeps_a_users_own_merged_csv(command):
    Path("out").mkdir()
    Path("out/merged.csv").write_text("mine")
    status, printed = command(A, B, "--force", "--no-report")
    assert status == 0 and "Warning: " in printed and "merged.kept-1.csv" in printed
    assert command(A, B, "--force", "--no-report", "--export", "csv,h5ad")[0] == 0
    assert [file.read_text() for file in Path("out").rglob("*.kept-*")] == ["mine"]


def test_an_interrupted_run_leaves_the_earlier_result(command, monkeypatch):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def interrupt(*_):
        raise KeyboardInterrupt

    assert command(A, B, "--no-report", "--quiet") == (0, "")
    before = contents()
    monkeypatch.setattr("featmatch.result.write_store", interrupt)
    status, printed = command(A, B, "--force", "--min-confidence", "0.99")
    assert status != 0 and "Traceback" not in printed
    assert contents() == before


def test_help_and_version_load_no_numerical_library():
    script = """
import atexit, sys
atexit.register(lambda: print({"numpy", "pandas", "scipy"} & set(sys.modules)))
from featmatch.cli import main
main()
"""
    for words, shown in ((["match", "--help"], "--fdr"), (["--version"], featmatch.__version__)):
        printed = subprocess.check_output([sys.executable, "-c", script, *words], text=True)
        assert shown in printed and printed.endswith("set()\n")


def test_no_published_file_tells_where_the_inputs_lay(command, tmp_path):
    home = tmp_path / "kim_lee"
    (home / "first").mkdir(parents=True)
    shutil.copy(A, home / "first" / "hilic.csv")
    shutil.copy(B, home)
    (home / "names.csv").write_text("id,name\nB001,Valine\ngone,Leucine\n")
    pd.read_csv(EXAMPLES / "samples.csv")[1:].drop(columns="study").to_csv(
        home / "sheet.csv", index=False
    )
    status, printed = command(
        home / "first",
        home / "b.csv",
        "--samples",
        home / "sheet.csv",
        "--annotations",
        f"b={home}/names.csv",
    )
    assert status == 0 and "names.csv: 1 of 2 ids" in printed
    run = json.loads(Path("out/run.json").read_text())
    assert [study["path"] for study in run["studies"]] == ["first", "b.csv"]
    assert run["studies"][0]["methods"][0]["sha256"] == hashlib.sha256(A.read_bytes()).hexdigest()
    del run["command"]  # which holds paths from the working folder
    assert "kim_lee" not in json.dumps(run)
    files = [file for file in Path("out").rglob("*") if file.is_file()]
    assert [file for file in files if bytes(tmp_path) in file.read_bytes()] == []
