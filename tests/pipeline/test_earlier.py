"""Going on from a result."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import featmatch
from featmatch.pipeline import workers

PINNED = Path(__file__).parents[1] / "merging"
PAIR = ["study_a", "id_a", "study_b", "id_b"]


@pytest.fixture(scope="module")
def studies():
    return featmatch.simulate(n_studies=3, n_features=150, n_samples=20, case_rate=0.5).studies


@pytest.fixture(scope="module")
def january(studies, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results") / "january"
    featmatch.match({n: studies[n] for n in "ab"}, min_confidence=0.9).write(folder, report=False)
    return folder


@pytest.fixture
def matched_anew(monkeypatch):
    pairs, match_pair = [], workers.match_pair

    def spy(*arguments, names, **options):
        pairs.append(names)
        return match_pair(*arguments, names=names, **options)

    monkeypatch.setattr(workers, "match_pair", spy)
    return pairs


def ids(result):
    return result.members.set_index(["study", "id"])["consensus_id"]


def pairs_of(result):
    return set(result.matches[PAIR].itertuples(index=False, name=None))


def test_adding_a_study_gives_the_matches_of_one_run_and_keeps_the_ids(
    studies, january, matched_anew
):
    later = featmatch.match(january, studies["c"])
    assert sorted(matched_anew) == [("a", "c"), ("b", "c")]
    at_once = featmatch.match(studies, min_confidence=0.9)
    assert pairs_of(later) == pairs_of(at_once)
    before = ids(featmatch.load(january))
    assert (ids(later)[before.index] == before).mean() > 0.97
    assert later.merge().n_obs == at_once.merge().n_obs


def test_a_decision_stays_until_it_is_withdrawn(studies, january, tmp_path, matched_anew):
    first = featmatch.load(january)
    unrivalled = first.matches[first.matches["runner_up_confidence"].isna()]
    one, other = (unrivalled.iloc[[place]][PAIR] for place in (-1, -2))
    featmatch.match(january, decisions=one.assign(decision="reject")).write(tmp_path, report=False)
    both = featmatch.match(tmp_path, decisions=other.assign(decision="reject"))
    assert pairs_of(first) - pairs_of(both) == {tuple(one.iloc[0]), tuple(other.iloc[0])}
    assert (ids(both) != ids(first)).sum() == 2

    restored = featmatch.match(both, decisions=pd.concat([one, other]).assign(decision="withdraw"))
    assert restored.run["decisions"] == restored.run["changes"] == []
    columns = [*PAIR, "confidence", "q_value"]
    pd.testing.assert_frame_equal(restored.matches[columns], first.matches[columns])
    assert not matched_anew


def test_forcing_a_new_partner_replaces_the_earlier_one(january):
    one, other = featmatch.load(january).matches.head(2).itertuples()

    def forcing(result, id_b):
        row = {"id_a": [one.id_a], "id_b": [id_b], "decision": "force"}
        return featmatch.match(result, decisions=pd.DataFrame(row))

    result = forcing(forcing(january, other.id_b), one.id_b)
    assert [row["id_b"] for row in result.run["decisions"]] == [one.id_b]
    assert pairs_of(result) == pairs_of(featmatch.load(january))


def test_only_options_that_bear_on_the_fit_match_a_pair_again(studies, january, matched_anew):
    looser = featmatch.match(january, min_confidence=0.6)
    assert not matched_anew
    featmatch.match(january, remove_dilution={"a": False})
    assert matched_anew == [("a", "b")]
    fresh = featmatch.match({n: studies[n] for n in "ab"}, min_confidence=0.6)
    assert pairs_of(looser) == pairs_of(fresh)


def test_anchors_survive_a_new_fit(january):
    anchors = featmatch.load(january).matches[PAIR].head(5)
    anchored = featmatch.match(january, anchors=anchors, ignore_names=True)
    again = featmatch.match(anchored, mz_tolerance="20ppm")
    assert again.run["pairs"][0]["anchors"]["given"] == 5


def test_a_new_studys_sheet_does_not_reach_earlier_samples_of_the_same_name(studies, january):
    new = studies["c"].copy()
    new.obs_names = studies["a"].obs_names
    sheet = pd.DataFrame({"sample": new.obs_names, "site": "north"})
    samples = featmatch.match(january, new, samples=sheet).samples
    assert set(samples["study"][samples["site"].notna()]) == {"c"}


def test_labels_corrected_in_the_folder_go_on_with_it(january, tmp_path, matched_anew):
    folder = shutil.copytree(january, tmp_path / "edited")
    table = pd.read_csv(folder / "merged_samples.csv")
    table[::-1].to_csv(folder / "merged_samples.csv", index=False, sep=";")
    featmatch.match(folder)
    assert not matched_anew  # saving it in another way is no edit

    first, second = table.index[table["outcome"].notna()][[0, -1]]
    table["outcome"] = table["outcome"].astype(object)
    table.loc[[first, second], "outcome"] = ["relabelled", None]
    table.assign(site="north").to_csv(folder / "merged_samples.csv", index=False)
    samples = featmatch.match(folder).samples
    assert samples["outcome"].iloc[first] == "relabelled"
    assert list(samples["outcome"].notna()) == list(table["outcome"].notna())
    assert set(samples["site"]) == {"north"}


def test_what_cannot_be_gone_on_from_is_refused(studies, january):
    with pytest.raises(featmatch.InputError, match="already holds a study named 'a'"):
        featmatch.match(january, {"a": studies["c"]})
    with pytest.raises(featmatch.InputError, match="one result only"):
        featmatch.match(january, january)
    with pytest.raises(featmatch.InputError, match="already read"):
        featmatch.match(january, read_options={"rt_unit": "seconds"})


@pytest.mark.parametrize("folder", sorted(PINNED.glob("format_*")), ids=lambda path: path.name)
def test_every_stored_format_can_be_gone_on_from(folder, tmp_path):
    stored = featmatch.load(folder)
    assert (ids(featmatch.match(folder)) == ids(stored)).mean() > 0.97
    pair = stored.matches[stored.matches["decision"].isna()].head(1)[PAIR]
    featmatch.match(folder, decisions=pair.assign(decision="reject")).write(tmp_path / "later")
    later = featmatch.load(tmp_path / "later")
    assert tuple(pair.iloc[0]) not in pairs_of(later)
    assert len(later.run["decisions"]) == len(stored.run["decisions"]) + 1

    added = stored.studies["a"][:, ::2].copy()
    added.uns = {}
    grown = featmatch.match(folder, {"new": added})
    assert grown.consensus["id_new"].count() == added.n_vars
    assert grown.merge().n_obs == stored.merge().n_obs + added.n_obs


def test_a_decision_that_format_2_stored_can_be_withdrawn():
    stored = featmatch.load(PINNED / "format_2")
    rejected = pd.DataFrame(stored.run["decisions"]).query("decision == 'rejected'")
    result = featmatch.match(stored, decisions=rejected.assign(decision="withdraw"))
    assert tuple(rejected[PAIR].iloc[0]) in pairs_of(result)
