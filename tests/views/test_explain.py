import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import featmatch
from featmatch.cli.app import app


def decided(cases, *rows, **options):
    decisions = pd.DataFrame(rows, columns=["id_a", "id_b", "decision"])
    return featmatch.match(cases, decisions=decisions, **options)


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        ("winner", ["Matched to prize, with confidence"]),
        ("torn", ["Not matched.", "cannot decide between", "early (0.", "late (0."]),
        ("loser", ["Not matched.", "prize, is matched to winner of a instead"]),
        ("lonely", ["no candidate within the m/z window", "nearest, 0.5000 Da (893 ppm) away"]),
        ("misplaced", ["Its best candidate, far,", "needs 0.8. Against it: retention time"]),
        ("massless", ["It has no m/z."]),
    ],
)
def test_each_fate_is_given_its_cause(planted, feature, expected):
    conclusion = planted.explain("a", feature).conclusions["b"]
    assert all(part in conclusion for part in expected), conclusion


def test_a_candidate_of_the_other_polarity_is_named(cases):
    a = cases["a"].assign(polarity="positive")
    b = cases["b"].assign(polarity=np.where(cases["b"]["id"] == "prize", "negative", "positive"))
    conclusion = featmatch.match(a, b).explain("a", "winner").conclusions["b"]
    assert "prize, 0.0016 Da (3 ppm) away, which has the other polarity" in conclusion


def test_a_feature_of_the_second_study_learns_who_competes(planted):
    conclusion = planted.explain("b", "early").conclusions["a"]
    assert "late of b competes for it" in conclusion


def test_the_evidence_is_that_of_the_candidate_table(simulated):
    pair = simulated.matches.iloc[-1]
    own, mirrored = (
        simulated.explain(study, pair[f"id_{study}"]).candidates.iloc[0] for study in "ab"
    )
    assert (own["id"], mirrored["id"]) == (pair["id_b"], pair["id_a"])
    for column in ("confidence", "evidence_rt", "evidence_correlation"):
        assert own[column] == mirrored[column] == pair[column]
    assert own["rt_residual"] == -mirrored["rt_residual"] == pair["rt_residual"]


def test_residuals_are_told_from_the_side_of_the_feature(planted):
    assert "min later than expected" in planted.explain("a", "misplaced").text
    assert "min earlier than expected" in planted.explain("b", "far").text


def test_spectra_and_cross_sections_are_set_beside_their_odds(two_methods):
    explanation = two_methods.explain("a", "hilic:torn")
    assert explanation.candidates["spectral_similarity"].round().tolist() == [1, 0]
    assert re.search(r"spectra .* for +similarity 1.00", explanation.text)
    assert re.search(r"cross section .* 0.0% larger", explanation.text)


def test_the_nearest_mass_is_sought_in_the_paired_method(two_methods):
    conclusion = two_methods.explain("a", "hilic:lonely").conclusions["b"]
    assert "that of hilic:nearest, 0.5000 Da" in conclusion


def test_the_fdr_is_named_where_it_alone_stops_a_pair(cases):
    result = featmatch.match(cases, min_confidence=0.3, fdr=1e-9)
    assert "above --fdr 1e-09" in result.explain("a", "torn").conclusions["b"]


def test_rejecting_one_of_two_rivals_hands_the_match_to_the_other(cases):
    result = decided(cases, ("torn", "early", "reject"))
    assert result.explain("a", "torn").conclusions["b"].startswith("Matched to late")
    assert "--decisions rejects torn. It has no other" in result.explain("b", "early").text


def test_a_forced_pair_stands_even_outside_the_window(cases):
    result = decided(cases, ("lonely", "prize", "force"))
    assert "Matched to prize, because --decisions forces" in result.explain("a", "lonely").text
    assert "prize, is forced to lonely" in result.explain("a", "winner").conclusions["b"]


def test_the_nearest_mass_allows_for_a_shift(cases):
    shifted = cases | {"b": cases["b"].assign(mz=cases["b"]["mz"] - 2)}
    result = featmatch.match(shifted, mz_shift=-2)
    assert "nearest, 0.5000 Da" in result.explain("a", "lonely").conclusions["b"]
    assert "lonely, 0.5000 Da" in result.explain("b", "nearest").conclusions["a"]


def test_unrelated_studies_are_named_as_such(unrelated):
    explanation = unrelated.explain("a", unrelated.studies["a"].var_names[0])
    assert unrelated.run["verdict"]["text"] in explanation.conclusions["b"]
    assert explanation.candidates.empty


def test_studies_joined_through_a_reference(cases):
    result = featmatch.match(cases | {"c": cases["b"]}, reference="a")
    conclusions = result.explain("b", "prize").conclusions
    assert conclusions["a"].startswith("Matched to winner")
    assert "Not compared" in conclusions["c"] and "one row with prize" in conclusions["c"]


def test_a_match_that_other_studies_overrule_says_so(cases):
    decisions = pd.DataFrame(
        [("a", "winner", "b", "prize", "force"), ("b", "prize", "c", "prize", "reject")],
        columns=["study_a", "id_a", "study_b", "id_b", "decision"],
    )
    result = featmatch.match(cases | {"c": cases["b"]}, decisions=decisions)
    assert "overrule this match" in result.explain("a", "winner").conclusions["c"]


def test_a_feature_is_found_by_id_name_or_consensus_id(planted):
    consensus_id = planted.matches.set_index("id_a").loc["A20", "consensus_id"]
    for given in ("A20", " A20 ", "Compound 20", consensus_id):
        assert planted.explain("A", given).feature == "A20"


def test_a_number_finds_a_numeric_id(cases):
    numbered = {name: table.assign(id=np.arange(len(table))) for name, table in cases.items()}
    assert featmatch.match(numbered).explain("a", 7).conclusions["b"].startswith("Matched to 7,")


@pytest.mark.parametrize(
    ("study", "feature", "message"),
    [
        ("c", "A1", "no study 'c'; there are a, b"),
        ("a", "prize", "b has one"),
        ("a", "winer", "Did you mean 'winner'"),
        ("a", "???", "ids look like 'A0'"),
    ],
)
def test_a_wrong_name_gets_a_hint(planted, study, feature, message):
    with pytest.raises(featmatch.InputError, match=message):
        planted.explain(study, feature)


def test_the_command_prints_what_the_api_gives(planted, tmp_path):
    planted.write(tmp_path, report=False)
    printed = CliRunner().invoke(app, ["explain", str(tmp_path), "a", "torn"])
    assert printed.output == f"{planted.explain('a', 'torn')}\n"


def test_a_row_of_matches_csv_saved_by_a_spreadsheet_is_rejected(cases, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in cases.items():
        table.replace("winner", "-winner").to_csv(f"{name}.csv", index=False)
    command = ["match", "a.csv", "b.csv", "-o", "results", "--force", "--no-report"]
    CliRunner().invoke(app, command, catch_exceptions=False)
    table = pd.read_csv("results/matches.csv").astype({"decision": object})
    table.loc[table["id_b"] == "prize", "decision"] = "Reject "
    table.to_csv("results/mine.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    CliRunner().invoke(app, [*command, "--decisions", "results/mine.csv"], catch_exceptions=False)
    printed = CliRunner().invoke(app, ["explain", "results", "a.csv", "'-winner"])
    assert "Not matched. --decisions rejects prize." in printed.output
    assert not (tmp_path / "results" / "report.html").exists()


def test_the_studies_for_and_against_a_pair_are_named(guided):
    for side in ("for", "against"):
        pair = guided.candidates.query(f"studies_{side} == 'atlas'").iloc[0]
        explanation = guided.explain("a", pair["id_a"])
        assert f"{side.capitalize()} it: atlas." in " ".join(explanation.text.split())
        own = explanation.candidates.query("study == 'b'").set_index("id").loc[pair["id_b"]]
        assert own["pair_confidence"] == pair["pair_confidence"]


def test_a_match_with_a_guide_is_not_called_overruled(guided):
    pair = guided.records.all_pairs["a", "atlas"].candidates.iloc[0]
    for study, id_, other in (("a", pair["id_a"], "atlas"), ("atlas", pair["id_b"], "a")):
        conclusion = guided.explain(study, id_).conclusions[other]
        assert conclusion.startswith("Matched to") and "overrule" not in conclusion
