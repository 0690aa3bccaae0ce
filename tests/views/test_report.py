import json
import re
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.cli.match_summary import print_summary
from featmatch.model.pair import PairMatch
from featmatch.views import report as report_page
from featmatch.views.match_charts import confidence_chart
from featmatch.views.report.findings import doubts

SCATTER = r"was ([\d.]+) (ppm|min) \(95th percentile ([\d.]+)\)"


def words(element):
    return " ".join(element.get_text(" ").split())


def test_the_verdict_comes_first_and_has_the_figures_of_the_run(simulated, page_of):
    page = page_of(simulated)
    verdict, (pair,) = words(page.find("section")), simulated.run["pairs"]
    assert pair["verdict"]["text"] in verdict
    assert f"{len(simulated.matches)} matches confidence at least 0.8" in verdict
    assert "{agree} of {shared} shared names agree".format(**pair["name_agreement"]) in verdict
    assert all(use["reason"] in verdict for use in pair["evidence"].values())
    assert len(page.select("[data-chart]")) == 9


def test_a_run_without_matches_claims_nothing(unrelated, page_of):
    page = page_of(unrelated)
    assert "If you expected matches" in words(page.find(id="verdict"))
    assert "false matches expected" not in words(page)
    assert "No pair was accepted." in words(page.blockquote)
    assert unrelated.run["verdict"]["text"].partition(". ")[2] in words(page.find(class_="banner"))
    assert "curve" not in words(page.blockquote) and "calibration" not in words(page.blockquote)


def test_of_too_many_pairs_the_weakest_are_plotted(five, page_of, monkeypatch):
    assert len(page_of(five).select("#plots > details")) == 10
    monkeypatch.setattr(report_page, "_MOST_PAIRS_PLOTTED", 1)
    (shown,) = page_of(copy(five)).select("#plots > details > summary")
    weakest = min(five.run["pairs"], key=lambda pair: pair["n_matches"])
    assert words(shown).startswith(f"{weakest['study_a']} and {weakest['study_b']}")


def test_the_overview_points_out_the_one_study_that_matches_poorly(five, page_of):
    page, poor = page_of(five), list(five.studies)[3]
    assert [words(row.bdi) for row in page.select("tr.poor")] == [poor]
    assert f"{poor} matches poorly" in words(page.find(id="doubts"))
    first = page.select(".studies tr")[1].select("td")
    assert words(first[-4]) == f"{five.run['pairs'][0]['n_matches'] / 120:.0%}"


@pytest.mark.parametrize("correct", ["none", "drift,dilution,batch"])
def test_the_methods_mention_only_the_steps_taken(simulated, page_of, correct):
    methods = words(page_of(featmatch.match(simulated.studies, correct=correct)).blockquote)
    assert " not " not in methods
    assert ("dilution" in methods.lower()) == (correct != "none")
    assert methods.lower().count("drift") == methods.lower().count("signal drift")


def test_the_methods_describe_no_curve_where_none_was_fitted(cases, page_of):
    b = cases["b"].assign(rt=np.random.default_rng(0).permutation(cases["b"]["rt"]))
    methods = words(page_of(featmatch.match(cases["a"], b)).blockquote)
    assert "m/z calibration" in methods and "time curve" not in methods and " min " not in methods


def test_times_that_fall_together_are_put_on_no_scale(cases, page_of, tmp_path, capsys):
    result = featmatch.match(cases["a"], cases["b"].assign(rt=30 - cases["b"]["rt"]))
    methods = words(page_of(result).blockquote)
    assert "were not put on one scale" in methods and "time curve" not in methods
    assert "no common RT scale" in str(result.explain("a", result.matches["id_a"][0]))
    result.write(tmp_path / "result", report=False)
    print_summary(featmatch.load(tmp_path / "result").records.run, tmp_path, quiet=False)
    printed = " ".join(capsys.readouterr().out.split())
    assert "no common RT scale" in printed and "with m/z on the scale of" in printed


def test_the_methods_give_the_tail_of_the_scatter_and_leave_out_forced_pairs(cases, page_of):
    b = cases["b"].copy()
    b.loc[:199:7, "rt"] += 0.7 * (-1) ** np.arange(29)
    decisions = pd.DataFrame({"id_a": ["lonely"], "id_b": ["far"], "decision": ["force"]})
    result = featmatch.match(cases["a"], b, decisions=decisions, min_confidence=0.6, fdr=0.1)
    methods = words(page_of(result).blockquote)
    stated = {unit: (float(half), float(most)) for half, unit, most in re.findall(SCATTER, methods)}
    # Planted: a standard deviation of 0.7 ppm and 0.03 minutes, and 0.7 minutes for a seventh.
    assert stated["ppm"] == pytest.approx((0.67 * 0.7, 1.96 * 0.7), rel=0.3)
    assert stated["min"] == pytest.approx((0.025, 0.7), rel=0.3)


def test_of_many_studies_the_poorest_come_first(cases, page_of):
    batches = {f"batch{n}": cases["ab"[n % 2]][:30] for n in range(13)}
    batches["batch7"] = batches["batch7"].assign(mz=lambda table: table["mz"] + 700)
    page = page_of(featmatch.match(batches, reference="batch0"))
    assert words(page.select(".studies tr")[1]).startswith("batch7 matches poorly")
    assert len(page.select("#studies > .scrolls tr")) == 9
    assert len(page.select("tr.poor")) == 1


@pytest.mark.parametrize("limit", [{"min_confidence": 0.99}, {"min_confidence": 0.2, "fdr": 0.002}])
def test_the_threshold_is_the_one_that_bound(simulated, limit, page_of):
    result = featmatch.match(simulated.studies, **limit)
    chart = confidence_chart(result.records, "a", "b")
    line, candidates = chart.layers[-1], result.candidates
    assert ((candidates["confidence"] >= line.x[0]) == candidates["accepted"]).all()
    assert ("--fdr" in line.label) == ("fdr" in limit)
    decoys = result.run["pairs"][0]["decoys_above_threshold"]
    assert f"Above the threshold: {round(decoys, 1):g}, against" in chart.caption
    assert f"confidence at least {line.x[0]:.3g}" in words(page_of(result).find(id="verdict"))


def test_the_methods_give_the_injections_left_out(simulated, page_of):
    methods = words(page_of(simulated).blockquote)
    n_qc = (simulated.samples["sample_type"] == "qc").sum()
    assert re.search(rf"The matching left out {n_qc} QC injections and \d+ blanks", methods)


def test_the_methods_state_the_settings_of_this_run(cases, page_of):
    decisions = pd.DataFrame({"id_a": ["torn"], "id_b": ["late"], "decision": ["force"]})
    result = featmatch.match(
        cases, min_confidence=0.9, fdr=0.01, mz_tolerance="12ppm", join="inner", decisions=decisions
    )
    methods = words(page_of(result).blockquote)
    stated = ["at least 0.9", "at most 1%", "±12 ppm", "1 pair forced", "those in every study"]
    stated.append("judged against decoy mass shifts")
    assert all(text in methods for text in stated), methods
    assert "log-transformed" not in methods and "Gromov" not in methods


def test_the_pairing_of_methods_and_the_new_evidence_are_stated(two_methods, page_of):
    page = page_of(two_methods)
    rows = sorted(words(row) for row in page.select(".methods tr")[1:])
    assert [row.split()[:5] for row in rows] == [
        ["c18", "120", "c18", "120", "name"],
        ["hilic", "207", "hilic", "206", "name"],
    ]
    titles = {json.loads(chart["data-chart"])["title"] for chart in page.select("[data-chart]")}
    assert {"RT drift: c18", "RT drift: hilic"} <= titles
    methods = words(page.blockquote)
    assert "LC methods were paired by name" in methods and "MS/MS spectra" in methods
    assert "min for c18" in methods and "min for hilic" in methods


def test_a_result_of_format_1_gets_a_whole_report(page_of):
    result = featmatch.load(Path(__file__).parents[1] / "merging" / "format_1")
    page = page_of(result)
    assert f"{len(result.matches)} matches confidence at least 0.8" in words(page)
    assert "retention-time curve" in words(page.blockquote)


def test_a_run_without_mz_claims_no_window(simulated, page_of):
    studies = {name: study[:, :60] for name, study in simulated.studies.items()}
    result = featmatch.match(studies, ignore_mz=True)
    page = page_of(result)
    assert "No m/z values were used" in words(page.blockquote)
    assert "window" not in words(page.blockquote) and "mass shifts" not in words(page.blockquote)
    assert "These studies were matched without m/z." in words(page.find(id="plots"))
    assert "window" not in result.explain("a", studies["a"].var_names[0]).text


def test_inputs_are_described_without_their_folders(cases, page_of, tmp_path):
    (tmp_path / "private").mkdir()
    for name, table in cases.items():
        seconds = table.assign(rt=60 * table["rt"]).rename(columns={"rt": "RT (s)"})
        seconds.to_csv(tmp_path / "private" / f"{name}.csv", index=False)
    page = page_of(featmatch.match(*sorted((tmp_path / "private").iterdir())))
    inputs = words(page.find(id="inputs"))
    assert all(text in inputs for text in ("File a.csv", "from 'RT (s)'", "the file has seconds"))
    assert "private" not in str(page)


def test_names_that_contradict_the_matches_raise_a_doubt(planted):
    records, pair = planted.records, planted.pairs["a", "b"]
    names = replace(pair.findings.name_agreement, agree=6, disagree=4)
    pair = PairMatch(pair.candidates, replace(pair.findings, name_agreement=names))
    doubted = replace(records, all_pairs={("a", "b"): pair})
    assert len(doubts(doubted)) == len(doubts(records)) + 1
    assert "4 of the 10 names" in report_page.notebook_summary(doubted)


def test_a_loaded_result_writes_the_same_report(simulated, report_of, tmp_path):
    first = report_of(simulated)
    featmatch.load(first.parent).write(tmp_path / "again")
    assert (tmp_path / "again" / "report.html").read_bytes() == first.read_bytes()


@pytest.mark.parametrize("flaw", ["no rt", "constant", "empty", "one sample", "one feature"])
def test_degenerate_studies_get_a_report_without_holes(flaw, page_of):
    sizes = {"one sample": {"n_samples": 1}, "one feature": {"n_features": 1}}.get(flaw, {})
    studies = featmatch.simulate(**{"n_features": 60, "n_samples": 8} | sizes).studies
    for study in studies.values():
        if flaw == "no rt":
            study.var["rt"] = np.nan
        elif flaw in ("constant", "empty"):
            study.X[:] = 5.0 if flaw == "constant" else np.nan
    page = page_of(featmatch.match(studies))
    assert page.select("[data-chart]")
    for script in page.find_all("script"):
        script.clear()
    assert not re.findall(r"\b(?:nan|inf|None)\b", str(page))


def test_a_check_that_many_pairs_fail_is_one_doubt(five):
    noisy = {
        names: PairMatch(pair.candidates, replace(pair.findings, decoys_above_threshold=50))
        for names, pair in five.pairs.items()
    }
    texts = [doubt.text for doubt in doubts(replace(five.records, all_pairs=noisy))]
    n_matched = sum(pair.findings.n_matches > 0 for pair in noisy.values())
    (text,) = (text for text in texts if "decoy pairs" in text)
    assert text.startswith(f"In {n_matched} pairs of studies: {50 * n_matched} decoy pairs")


def test_a_guide_is_shown_apart_from_the_studies(guided, page_of):
    page = page_of(guided)
    assert page.title.string == "featmatch: a and b, with 1 guide"
    assert f"{len(guided.matches)} matches confidence" in words(page.find(id="verdict"))
    n_matches = sum(pair["n_matches"] for pair in guided.run["pairs"]) - len(guided.matches)
    assert words(page.select("#guides tr")[1]).startswith(f"atlas 150 {n_matches} ")
    assert "Further evidence and names came from atlas (150 features" in words(page.blockquote)
    assert "atlas (guide)" in words(page.find(id="inputs"))


def test_a_batch_that_was_kept_out_is_marked(spoilt, page_of):
    page = page_of(spoilt)
    assert spoilt.run["kept_out"] == ["d"]
    assert [words(tag.parent) for tag in page.select("#studies .tag")] == ["4 d kept out"]
    assert [link["href"] for link in page.select("#doubts a")] == ["#studies"]
    assert "The features of d disagreed" in words(page.blockquote)


def test_a_summary_is_called_one(simulated, page_of):
    a, b = simulated.studies.values()
    page = page_of(featmatch.match({"a": featmatch.summarise(a), "b": b}))
    assert "Of a, only summary statistics of each feature were used" in words(page.blockquote)
