from itertools import product

import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.matching.decisions import condition


def marginals(odds, allows=lambda matching: True):
    """Each pair's probability, by listing every partial matching."""
    rows, columns = odds.shape
    found, total = np.zeros(odds.shape), 0.0
    for partners in product(range(-1, columns), repeat=rows):
        matching = [(i, j) for i, j in enumerate(partners) if j >= 0]
        if len({j for _, j in matching}) == len(matching) and allows(matching):
            total += (weight := np.prod([odds[pair] for pair in matching]))
            for pair in matching:
                found[pair] += weight
    return found / total


def conditioned(confidence, forced=(), rejected=()):
    ends = list(np.indices(confidence.shape).reshape(2, -1))
    marks = [np.array([p in own for p in zip(*ends, strict=True)]) for own in (forced, rejected)]
    return condition(confidence.ravel(), ends, *marks).reshape(confidence.shape)


@pytest.mark.parametrize("seed", range(5))
def test_a_rejection_gives_its_rivals_their_exact_conditional_probability(seed):
    odds = np.random.default_rng(seed).lognormal(0, 2, (3, 3))
    found = conditioned(marginals(odds), rejected=[(0, 0)])
    exact = marginals(odds, lambda matching: (0, 0) not in matching)
    np.testing.assert_allclose([found[0], found[:, 0]], [exact[0], exact[:, 0]], atol=1e-9)


def test_decisions_come_near_the_exact_answer_and_leave_probabilities():
    rng, errors, ignoring = np.random.default_rng(0), [], []
    for _ in range(40):
        odds = rng.lognormal(0, 2.5, (3, 3)) * (rng.random((3, 3)) < 0.7)
        odds[0, 0] += 1
        before = marginals(odds)
        for word, is_right in (("forced", True), ("rejected", False)):
            found = conditioned(before, **{word: [(0, 0)]})
            exact = marginals(odds, lambda m, is_right=is_right: ((0, 0) in m) == is_right)
            assert max(found.sum(axis=0).max(), found.sum(axis=1).max()) < 1 + 1e-9
            errors.append(np.abs(found - exact)[1:, 1:].mean())
            ignoring.append(np.abs(before - exact)[1:, 1:].mean())
    assert np.mean(errors) < 0.4 * np.mean(ignoring)


def decisions(*rows):
    return pd.DataFrame([row.split() for row in rows], columns=["id_a", "id_b", "decision"])


def test_a_decision_changes_only_its_features_and_their_rivals():
    studies = featmatch.simulate(n_features=300, n_samples=20).studies
    first = featmatch.match(studies)
    sure, doubtful = (first.matches.iloc[place] for place in (0, -1))
    given = decisions(f"{sure.id_a} {sure.id_b} force", f"{doubtful.id_a} {doubtful.id_b} reject")
    second = featmatch.match(studies, decisions=given)
    before, after = (r.pairs["a", "b"].candidates for r in (first, second))
    near = before[before.id_a.isin(given.id_a) | before.id_b.isin(given.id_b)]
    far = before[~(before.id_a.isin(near.id_a) | before.id_b.isin(near.id_b))]
    columns = ["confidence", "q_value", "accepted"]
    far, after = (table.set_index(["id_a", "id_b"])[columns] for table in (far, after))
    assert len(far) > 200
    pd.testing.assert_frame_equal(after.loc[far.index], far)
    assert second.run["changes"][0] == {
        **{"study_a": "a", "id_a": doubtful.id_a, "study_b": "b", "id_b": doubtful.id_b},
        **{"before": doubtful.confidence, "after": 0, "accepted": False},
    }


def test_rejecting_one_of_two_isomers_accepts_the_other(study, planted):
    links = {"a:f0 b:f0": 0.55, "a:f0 b:f1": 0.44, "a:f2 b:f2": 0.99}
    result = planted({n: study() for n in "ab"}, links, decisions=decisions("f0 f0 reject"))
    found = result.matches.set_index(["id_a", "id_b"])["confidence"].to_dict()
    assert found == pytest.approx({("f2", "f2"): 0.99, ("f0", "f1"): 0.44 / 0.45}, abs=1e-5)


def test_a_pair_outside_the_window_can_be_forced_and_displaces_its_rivals():
    studies = featmatch.simulate(n_features=150, n_samples=20).studies
    one, other = featmatch.match(studies).matches.head(2).itertuples()
    result = featmatch.match(studies, decisions=decisions(f"{one.id_a} {other.id_b} force"))
    forced = result.matches.query("id_a == @one.id_a or id_b == @other.id_b")
    assert forced[["id_a", "id_b", "mz_a", "mz_b", "confidence"]].to_numpy().tolist() == [
        [one.id_a, other.id_b, one.mz_a, other.mz_b, 1]
    ]
    assert sorted(change["accepted"] for change in result.run["changes"]) == [False, False, True]
    assert result.run["pairs"][0]["n_matches"] == len(result.matches)
