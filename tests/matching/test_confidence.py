import anndata
import numpy as np
import pandas as pd
import pytest

from featmatch.matching import with_confidences
from featmatch.model.pair import PairMatch
from featmatch.model.settings import MatchSettings


def test_confidences_are_borne_out(planted):
    confidence, right = [], []
    for seed in range(4):
        hard = {"isomers": 0.6, "rt_noise": 0.2, "n_samples": 12, "overlap": 0.6}
        outcome = planted(n_features=1000, seed=seed, **hard).match()
        listed = outcome.candidates
        confidence += listed["confidence"].tolist()
        right += [p in outcome.truth for p in zip(listed["id_a"], listed["id_b"], strict=True)]
    table = pd.DataFrame({"confidence": confidence, "right": right})
    bins = table.groupby(pd.cut(table["confidence"], [0.05, 0.3, 0.7, 0.95, 1]), observed=True)
    assert bins.size().min() > 50
    overconfidence = bins["confidence"].mean() - bins["right"].mean()
    assert overconfidence.between(-0.08, 0.03).all()


def test_a_coupling_and_its_accepted_pairs_are_one_to_one(planted):
    outcome = planted(isomers=0.6, rt_noise=0.5, n_samples=3).match(min_confidence=0.1, fdr=1)
    for side in ("id_a", "id_b"):
        assert outcome.candidates.groupby(side)["confidence"].sum().max() < 1 + 1e-5
        assert outcome.matches[side].is_unique


def test_both_thresholds_apply(planted):
    case = planted(isomers=0.6, rt_noise=0.5, n_samples=3)
    loose = case.match(min_confidence=0.5, fdr=1)
    assert loose.matches["confidence"].min() < 0.6
    assert case.match(min_confidence=0.9, fdr=1).matches["confidence"].min() >= 0.9
    strict = case.match(min_confidence=0.5, fdr=0.12).matches
    assert len(strict) < len(loose.matches)
    assert 1 - strict["confidence"].mean() == pytest.approx(0.12, abs=0.002)


def with_twin(study, feature, rng):
    twin = study[:, [feature]].copy()
    twin.var_names = ["twin"]
    twin.X = twin.X * rng.lognormal(0, 0.01, twin.shape)
    return anndata.concat([study, twin], axis=1, merge="same")


@pytest.mark.parametrize("in_both", [True, False])
def test_indistinguishable_isomers_get_a_half_and_stay_unmatched(planted, in_both):
    case = planted(isomers=0)
    id_a, id_b = case.pairs[0]
    rng = np.random.default_rng(0)
    case.a = with_twin(case.a, id_a, rng)
    if in_both:
        case.b = with_twin(case.b, id_b, rng)
    outcome = case.match()
    assert outcome.confidence(id_a, id_b) == pytest.approx(0.5, abs=0.1)
    assert outcome.confidence("twin", id_b) == pytest.approx(0.5, abs=0.1)
    assert not outcome.matches["id_a"].isin([id_a, "twin"]).any()


@pytest.mark.parametrize("overlap", [0.15, 0.5, 1])
def test_the_overlap_is_estimated(planted, overlap):
    outcome = planted(n_features=1000, overlap=overlap).match()
    assert outcome.summary.estimated_overlap == pytest.approx(1000 * overlap, rel=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_studies_give_nothing_and_say_why(planted, seed):
    case = planted(n_features=1000, seed=seed)
    case.b.var["mz"] += 17.31
    outcome = case.match()
    assert outcome.verdict == "unrelated"
    assert "chance" in outcome.summary.verdict.text
    assert outcome.candidates["confidence"].max() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_studies_that_share_only_isomers_give_nothing(planted, seed):
    outcome = planted(n_features=1000, overlap=0, isomers=0.6, seed=seed).match()
    assert outcome.verdict != "matched"
    assert outcome.candidates["confidence"].max() < 0.5


def test_order_changes_nothing(planted):
    case = planted(isomers=0.5, rt_noise=0.2)
    plain = case.match().candidates.set_index(["id_a", "id_b"])["confidence"].sort_index()
    rng = np.random.default_rng(0)
    case.b, case.a = (
        study[rng.permutation(study.n_obs), rng.permutation(study.n_vars)].copy()
        for study in (case.a, case.b)
    )
    swapped = case.match().candidates.set_index(["id_b", "id_a"])["confidence"].sort_index()
    assert list(swapped.index) == list(plain.index)
    np.testing.assert_allclose(swapped, plain, atol=1e-4)


@pytest.mark.parametrize("n_samples", [0, 1, 2, 6, 30])
@pytest.mark.parametrize("n_features", [1, 2, 3, 5, 12, 25])
def test_tiny_tables_give_no_wrong_match(planted, n_features, n_samples):
    outcome = planted(n_features=n_features, n_samples=n_samples, isomers=0).match()
    assert outcome.found <= outcome.truth
    assert outcome.candidates["confidence"].between(0, 1).all()
    if n_features >= 12:
        assert outcome.recall > 0.7


def test_tables_of_one_repeated_mass_and_time_cannot_be_told(planted):
    case = planted(n_features=40, n_samples=0)
    for study in (case.a, case.b):
        study.var[["mz", "rt"]] = 200.1234, 3.0
    outcome = case.match()
    assert outcome.verdict == "cannot_tell"
    assert not outcome.found


@pytest.mark.parametrize("n_isomers", [1, 5, 20])
def test_a_lone_isomer_far_off_the_drift_curve_is_no_match(planted, n_isomers):
    case = planted(n_features=200, n_samples=0, overlap=1, isomers=0, adducts=0)
    moved = case.pairs[:n_isomers]
    ids = [id_b for _, id_b in moved]
    run = case.b.var["rt"].max()
    case.b.var.loc[ids, "rt"] = (case.b.var.loc[ids, "rt"] + run / 2) % run
    outcome = case.match()
    assert not outcome.found & set(moved)
    assert len(outcome.found) > 0.98 * (200 - n_isomers)


def test_new_confidences_redo_the_ranking_and_the_findings(planted):
    outcome = planted(isomers=0.6, rt_noise=0.5, n_samples=3).match()
    pair, settings = PairMatch(outcome.candidates, outcome.summary), MatchSettings()
    confidence = pair.candidates["confidence"].to_numpy()

    same = with_confidences(pair, confidence, settings)
    pd.testing.assert_frame_equal(same.candidates, pair.candidates)
    assert same.findings == pair.findings

    demoted = with_confidences(pair, np.append(0.01, confidence[1:]), settings)
    assert demoted.candidates["confidence"].is_monotonic_decreasing
    assert demoted.findings.n_matches == demoted.candidates["accepted"].sum()
    assert pair.candidates["id_a"][0] not in set(demoted.candidates.query("accepted")["id_a"])

    halved = with_confidences(pair, confidence / 2, settings)
    assert (halved.findings.n_matches, halved.findings.verdict.code) == (0, "cannot_tell")
    assert with_confidences(halved, confidence, settings).findings.verdict == pair.findings.verdict
