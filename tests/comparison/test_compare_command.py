import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import featmatch
from featmatch.cli.app import app
from featmatch.comparison import compare


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A result whose outcome is only in a sheet, and whose features have hostile names."""
    folder = tmp_path_factory.mktemp("compare")
    simulation = featmatch.simulate(n_features=80, case_rate=0.5, effect=2, affected=0.15, named=0)
    sheet = pd.concat({name: s.obs.pop("outcome") for name, s in simulation.studies.items()})
    sheet.replace("case", "<i>ill").to_csv(folder / "sheet.csv", index_label=["study", "sample"])
    simulation.studies["a"].var["name"] = [f"=<script>{n}</script>" for n in range(80)]
    featmatch.match(simulation.studies).write(folder / "result", report=False)
    return folder


def test_a_result_its_folder_and_its_files_give_the_same_effects(folder):
    options = {"outcome": "outcome", "samples": folder / "sheet.csv"}
    expected = compare(featmatch.load(folder / "result"), **options).effects
    assert expected["replicates"].any()
    for name in ("", "merged.csv", "merged.h5ad"):
        pd.testing.assert_frame_equal(
            compare(folder / "result" / name, **options).effects, expected
        )


def test_the_command_writes_its_files_and_keeps_text_as_text(folder, monkeypatch):
    monkeypatch.chdir(folder)
    arguments = "compare result --outcome outcome --samples sheet.csv -o out"
    run = CliRunner().invoke(app, arguments, catch_exceptions=False)
    table, page = pd.read_csv("out/effects.csv"), (folder / "out/compare.html").read_text("utf-8")
    hits = table[table["q_value"] <= 0.05]
    assert f"{len(hits)} of " in run.stdout
    assert f"in {hits['family_id'].nunique()} ion families" in run.stdout
    assert table["name"].dropna().str.startswith("'=").all()
    assert "<i>ill" not in page and page.count("<script") == 2
    assert str(folder) not in page
    for part in ("Volcano plot", "b against a", "DerSimonian-Laird"):
        assert part in page
    with pytest.raises(featmatch.InputError, match="--force"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_the_corrections_of_the_run_are_kept_but_format_1_gets_all(folder):
    options = {"outcome": "outcome", "samples": folder / "sheet.csv"}
    merged = featmatch.load(folder / "result").merge(correct="drift")
    assert "Dilution was not corrected, as that step" in compare(merged, **options).summary()
    old = featmatch.load(Path(__file__).parents[1] / "merging" / "format_1").merge()
    old.obs["dose"] = range(old.n_obs)
    assert "switched off" not in compare(old, outcome="dose").summary()


def test_values_that_were_transformed_after_merging_are_not_logged_again(folder):
    options = {"outcome": "outcome", "samples": folder / "sheet.csv"}
    merged = featmatch.load(folder / "result").merge(join="inner")
    expected = compare(merged, **options).effects.set_index("id")["effect"]
    merged.X = np.log(merged.X)
    with pytest.raises(featmatch.InputError, match="matched as raw, but look log"):
        compare(merged, **options)
    merged.X = merged.layers["harmonised"].astype(float)
    assert compare(merged, **options).effects.set_index("id")["effect"].corr(expected) > 0.99


def test_a_folder_that_a_killed_run_left_is_not_read_as_a_study(folder, tmp_path):
    for name in ("merged.csv", "merged_samples.csv"):
        shutil.copy(folder / "result" / name, tmp_path)
    (tmp_path / "UNFINISHED-featmatch.txt").touch()
    with pytest.raises(featmatch.InputError, match="only part of a result"):
        compare(tmp_path, outcome="outcome")


def test_a_merged_table_without_its_sample_types_is_refused(folder, tmp_path):
    alone = shutil.copy(folder / "result" / "merged.csv", tmp_path)
    with pytest.warns(featmatch.FeatmatchWarning), pytest.raises(featmatch.InputError, match="QCs"):
        compare(alone, outcome="outcome", samples=folder / "sheet.csv")


def test_the_page_of_one_study_with_a_numeric_outcome_and_no_hits(cohort, tmp_path):
    compare(cohort(effect=0, age=range(60)), outcome="age").write(tmp_path)
    page = (tmp_path / "compare.html").read_text("utf-8")
    assert 'class="banner neutral"' in page and "SD per unit of age" in page


def test_edits_of_the_sample_table_count(tmp_path):
    simulation = featmatch.simulate(n_features=60, case_rate=0.5, effect=2)
    featmatch.match(simulation.studies).write(tmp_path, report=False)
    before = compare(tmp_path, outcome="outcome")
    sheet = pd.read_csv(tmp_path / "merged_samples.csv")
    sheet["outcome"] = sheet["outcome"].map({"case": "control", "control": "case"})
    sheet.to_csv(tmp_path / "merged_samples.csv", index=False)
    np.testing.assert_allclose(
        compare(tmp_path, outcome="outcome").effects["effect"], -before.effects["effect"]
    )
    emptied, deleted = sheet.index[sheet["outcome"].notna()][:2]
    sheet.loc[emptied, "outcome"] = None
    sheet.drop(index=deleted).to_csv(tmp_path / "merged_samples.csv", index=False)
    after = compare(tmp_path, outcome="outcome")
    assert after.methods.studies[0].n_samples == before.methods.studies[0].n_samples - 2


def test_the_merged_table_remembers_that_nothing_is_to_be_corrected(tmp_path):
    simulation = featmatch.simulate(n_features=60, case_rate=0.5)
    featmatch.match(simulation.studies, correct="none").write(tmp_path, report=False)
    found = compare(tmp_path / "merged.csv", outcome="outcome")
    pd.testing.assert_frame_equal(found.effects, compare(tmp_path, outcome="outcome").effects)
    assert "Dilution was not corrected, as that step" in found.summary()


def test_a_papers_list_is_carried_by_the_result_and_its_merged_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulation = featmatch.simulate(n_features=300, case_rate=0.5, effect=2, affected=0.15, named=0)
    hits = compare(simulation.studies["a"], outcome="outcome").hits
    ratios = np.exp([hits["effect"] + reach * hits["se"] for reach in (0, -1.96, 1.96)]).T
    paper = hits[["id", "mz", "rt"]].copy()
    paper["OR (95% CI)"] = ["{:.2f} ({:.2f}-{:.2f})".format(*row) for row in ratios]
    paper.to_csv("paper.csv", index=False)
    featmatch.match({"paper": "paper.csv", "b": simulation.studies["b"]}).write("out", report=False)
    CliRunner().invoke(app, "compare out --outcome outcome -o effects", catch_exceptions=False)
    found = pd.read_csv("effects/effects.csv")
    listed = found.dropna(subset=["id_paper", "id_b"])
    assert len(listed) > 15 and listed["replicates"].mean() > 0.85
    again = compare("out/merged.csv", outcome="outcome").effects
    np.testing.assert_allclose(again["effect_paper"], found["effect_paper"])


def test_names_in_conflict_are_flagged():
    simulation = featmatch.simulate(n_features=60, case_rate=0.5, named=0)
    first = featmatch.match(simulation.studies).consensus.query("n_studies == 2").iloc[0]
    for study, name in (("a", "Adipate"), ("b", "2-Methylglutaric acid")):
        var = simulation.studies[study].var
        var["name"] = pd.Series({first[f"id_{study}"]: name})
    found = compare(featmatch.match(simulation.studies), outcome="outcome").effects
    (names,) = found.loc[found["name_conflict"], "names"]
    assert sorted(names.split(" | ")) == ["a: Adipate", "b: 2-Methylglutaric acid"]


def test_the_peak_lists_for_pathway_analysis(cohort, tmp_path):
    study = cohort()
    study.var["polarity"] = ["positive", "negative"] * 20
    study.var["rt"] = np.linspace(0.5, 12, 40)
    study.X[:, -1] = 7
    result = compare(study, outcome="outcome", correct="none")
    result.write(tmp_path)
    peaks = pd.read_csv(tmp_path / "mummichog.tsv", sep="\t")
    assert list(peaks) == ["m.z", "r.t", "p.value", "t.score", "id", "mode"]
    assert len(peaks) == 39 and (peaks["t.score"][:5] > 3).all()
    np.testing.assert_allclose(peaks["r.t"], 60 * study.var["rt"][peaks["id"]], atol=0.01)
    np.testing.assert_allclose(peaks["p.value"], result.effects["p_value"].dropna())
    negative = pd.read_csv(tmp_path / "mummichog_negative.tsv", sep="\t")
    assert negative["mode"].tolist() == ["negative"] * 19
