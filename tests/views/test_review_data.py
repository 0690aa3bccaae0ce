import base64
import gzip
import json
from copy import copy

import numpy as np
import pandas as pd

import featmatch
from featmatch.views.report import pairs as excerpt
from featmatch.views.report import review
from featmatch.views.report.review import review_data


def unpacked(result):
    data = json.loads(gzip.decompress(base64.b64decode(review_data(result.records).packed)))
    tables = {name: pd.DataFrame(data[name]) for name in ("features", "pairs", "groups", "reasons")}
    names = np.array(list(result.studies))
    tables["features"]["study"] = names[tables["features"]["study"]]
    tables["pairs"]["doubt"] = np.array([*data["doubts"], None])[tables["pairs"]["doubt"]]
    return tables


def test_the_page_holds_every_match_with_its_runner_up(five):
    data, matches = unpacked(five), five.matches
    features, pairs = data["features"], data["pairs"]
    accepted = pairs[pairs["accepted"] == 1]
    for side in "ab":
        listed = features.loc[accepted[side]]
        assert listed["study"].tolist() == matches[f"study_{side}"].tolist()
        assert listed["id"].tolist() == matches[f"id_{side}"].tolist()
        np.testing.assert_allclose(listed["mz"], matches[f"mz_{side}"], atol=1e-4)
    np.testing.assert_allclose(accepted["confidence"], matches["confidence"], atol=1e-4)
    assert (accepted["doubt"] == "overruled").tolist() == matches["consensus_id"].isna().tolist()
    held = set(zip(*(features.loc[pairs[side], "id"] for side in "ab"), strict=True))
    runners_up = matches[["runner_up_id_a", "runner_up_id_b"]].dropna()
    assert len(runners_up) and set(runners_up.itertuples(index=False, name=None)) <= held


def test_every_feature_is_in_its_merged_row(five):
    data = unpacked(five)
    assert data["features"]["id"].tolist() == five.members["id"].tolist()
    rows = data["groups"].loc[data["features"]["group"], "id"]
    assert rows.tolist() == five.members["consensus_id"].tolist()


def test_every_unmatched_feature_has_the_reason_that_explain_gives(planted):
    data = unpacked(planted)
    assert len(data["reasons"]) == len(planted.members) - 2 * len(planted.matches)
    for feature, other, text in data["reasons"].itertuples(index=False):
        study, id_ = data["features"].loc[feature, ["study", "id"]]
        assert text == planted.explain(study, id_).conclusions["ab"[other]]


def test_a_match_far_from_the_drift_curve_is_listed_for_review(cases):
    decisions = pd.DataFrame({"id_a": ["misplaced"], "id_b": ["far"], "decision": ["force"]})
    data = unpacked(featmatch.match(cases, decisions=decisions))
    far = data["pairs"].query("doubt == 'far from RT curve'")
    assert data["features"].loc[far["a"], "id"].tolist() == ["misplaced"]


def test_a_match_of_contradicting_ions_is_listed_for_review(cases):
    a = cases["a"].assign(adduct="[M+H]+")
    b = cases["b"].assign(adduct=np.where(cases["b"]["id"] == "prize", "[M+Na]+", "[M+H]+"))
    decisions = pd.DataFrame({"id_a": ["winner"], "id_b": ["prize"], "decision": ["force"]})
    result = featmatch.match(a, b, decisions=decisions)
    (reason,) = unpacked(result)["pairs"].query("doubt == 'ion conflict'")["ion_conflict"]
    assert "[M+Na]+" in reason and reason in result.explain("a", "winner").text


def test_an_added_batch_can_be_searched_by_the_ids_of_the_merged_studies(planted, cases):
    features = unpacked(featmatch.match({"old": planted.merge(), "c": cases["b"]}))["features"]
    assert "winner of a, prize of b" in set(features["merged_ids"])


def test_a_page_over_its_budget_keeps_named_pairs_and_says_so(planted, page_of, monkeypatch):
    monkeypatch.setattr(review, "MOST_BYTES", 6000)
    monkeypatch.setattr(excerpt, "_MOST_FEATURES", 500)
    monkeypatch.setattr(excerpt, "_MOST_GROUPS", 250)
    monkeypatch.setattr(excerpt, "_MOST_DETAILS", 600)
    page, data = page_of(copy(planted)), unpacked(planted)
    assert len(page.find(id="data").string) <= 6000
    assert "too large to show whole" in page.find(id="review").get_text()
    paired = data["features"].loc[data["pairs"]["a"], "name"]
    assert {f"compound {n}" for n in range(0, 200, 20)} <= set(paired)
