from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from featmatch.merging.members import with_earlier_family_ids


def ids_of_groups(result):
    labels = result.members["study"] + ":" + result.members["id"]
    return {
        text: name
        for name, text in labels.groupby(result.members["consensus_id"]).agg(" ".join).items()
    }


@pytest.mark.parametrize("seed", range(3))
def test_an_id_never_moves_to_another_compound_whatever_is_matched(study, planted, seed):
    rng = np.random.default_rng(seed)
    studies = {name: study(12, mz=rng.permutation(12) + 100.0) for name in "abc"}
    every = [f"{x}:f{i} {y}:f{i}" for x, y in combinations("abc", 2) for i in range(12)]
    before, after = (
        ids_of_groups(planted(studies, {link: 0.9 for link in every if rng.random() < 0.6}))
        for _ in range(2)
    )
    unchanged = before.keys() & after.keys()
    assert unchanged and all(before[group] == after[group] for group in unchanged)
    members_before = {name: set(group.split()) for group, name in before.items()}
    for group, name in after.items():
        assert name not in members_before or members_before[name] & set(group.split())


def test_a_rejected_pair_stays_listed_and_only_the_freed_feature_gets_a_new_id(study, planted):
    studies = {"a": study(), "b": study()}
    decisions = pd.DataFrame({"id_a": ["f0"], "id_b": "f0", "decision": "reject"})
    assert planted(studies).consensus.index.tolist() == ["FM000001", "FM000002", "FM000003"]
    result = planted(studies, decisions=decisions)
    assert ids_of_groups(result) == {
        "a:f0": "FM000001",
        "a:f1 b:f1": "FM000002",
        "a:f2 b:f2": "FM000003",
        "b:f0": "FM000004",
    }
    rejected = result.candidates[result.candidates["decision"] == "rejected"]
    assert rejected[["id_a", "id_b"]].to_numpy().tolist() == [["f0", "f0"]]


@pytest.fixture
def in_pieces(study, planted):
    """Three batches of 30 compounds, merged so that f0 of batch c has a row of its own."""
    rng = np.random.default_rng(0)

    def batch():
        return study(30, rt=np.linspace(1, 9, 30) + rng.normal(0, 0.01, 30))

    def merged(**options):
        links = {f"{x}:f{i} {y}:f{i}": 0.99 for x, y in combinations("abc", 2) for i in range(30)}
        links |= {"a:f0 c:f0": 0.1, "b:f0 c:f0": 0.1}
        return planted({name: batch() for name in "abc"}, links, **options)

    def with_one_more(earlier):
        ids = earlier.consensus["id_c"].dropna()
        links = {f"old:{row} d:{own}": 0.99 for row, own in ids.items() if own != "f0"}
        pieces = earlier.consensus.index[earlier.consensus["mz"] == 100]
        links |= {f"old:{row} d:f0": 0.48 for row in pieces}
        return planted({"old": earlier.merge(), "d": batch()}, links)

    return merged, with_one_more


def test_a_later_batch_heals_a_compound_in_two_rows_and_the_older_id_succeeds(in_pieces):
    merged, with_one_more = in_pieces
    earlier = merged()
    older, newer = sorted(earlier.consensus.index[earlier.consensus["mz"] == 100])
    result = with_one_more(earlier)
    assert set(result.consensus.index) == set(earlier.consensus.index) - {newer}
    assert result.consensus["former_ids"].dropna().to_dict() == {older: newer}
    assert (result.consensus["n_studies"] == 4).all()
    assert not np.isnan(result.merge()[:, older].X).any()


def test_a_later_batch_does_not_join_what_the_user_rejected(in_pieces):
    merged, with_one_more = in_pieces
    decisions = pd.DataFrame({"id_a": ["f0"], "id_c": "f0", "decision": "reject"})
    consensus = with_one_more(merged(decisions=decisions)).consensus
    apart = consensus["kept_apart_from"].dropna()
    assert len(apart) == 2 and apart.tolist() == apart.index[::-1].tolist()


def test_a_family_keeps_its_id_when_another_ion_becomes_the_main_one():
    features = pd.DataFrame(
        {"family_id": ["FM2", "FM2", "FM3", "FM5"], "former_ids": [None, None, None, "FM4"]},
        index=["FM1", "FM2", "FM3", "FM5"],
    )
    earlier = pd.Series(["FM1", "FM1", "FM1", "FM4", None])
    table = with_earlier_family_ids(features, np.array([0, 1, 2, 3, 3]), earlier)
    assert table["family_id"].tolist() == ["FM1", "FM1", "FM3", "FM4"]
