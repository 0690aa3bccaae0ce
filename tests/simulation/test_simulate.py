from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr, ttest_ind

from featmatch import InputError, simulate


def real_logs(study):
    return np.log(study[study.obs["sample_type"] == "sample"].to_df())


def paired_var(simulation):
    pairs = simulation.pairs("a", "b")
    a, b = simulation.studies.values()
    return a.var.loc[pairs["id_a"]], b.var.loc[pairs["id_b"]]


@pytest.mark.parametrize("overlap", [0, 0.1, 0.5, 0.9, 1])
def test_every_two_studies_overlap_as_asked(overlap):
    simulation = simulate(n_studies=5, n_features=400, n_samples=3, overlap=overlap)
    for first, second in combinations(simulation.studies, 2):
        assert len(simulation.pairs(first, second)) == pytest.approx(400 * overlap, abs=6)
    for name, study in simulation.studies.items():
        assert sorted(simulation.truth[f"id_{name}"].dropna()) == list(study.var_names)


def test_the_seed_decides_everything():
    first, again, other = (simulate(seed=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.truth, again.truth)
    np.testing.assert_array_equal(first.studies["b"].X, again.studies["b"].X)
    assert not first.truth.equals(other.truth)


def test_ids_do_not_reveal_the_truth():
    pairs = simulate(n_features=2000, n_samples=0).pairs()
    assert abs(spearmanr(pairs["id_a"].rank(), pairs["id_b"].rank()).statistic) < 0.1


def test_masses_and_times_differ_as_designed():
    a, b = paired_var(simulate(n_features=3000, n_samples=0, mz_offset_ppm=5, mz_error_ppm=1))
    ppm = 1e6 * (b["mz"].to_numpy() / a["mz"].to_numpy() - 1)
    assert ppm.mean() == pytest.approx(5, abs=0.2)
    assert 1.3 < ppm.std() < 2
    assert spearmanr(a["rt"], b["rt"]).statistic > 0.999
    assert np.abs(a["rt"].to_numpy() - b["rt"].to_numpy()).max() > 0.3


def test_true_pairs_have_the_same_correlations():
    simulation = simulate(n_features=200, n_samples=500, missing=0, dilution=0)
    a, b = (
        np.corrcoef(real_logs(study)[simulation.pairs()[f"id_{name}"]].T) - np.eye(140)
        for name, study in simulation.studies.items()
    )
    likeness = np.corrcoef(a, b)[:140, 140:]
    assert (likeness.argmax(axis=1) == np.arange(140)).mean() > 0.8


def test_isomers_and_adducts_are_correlated():
    simulation = simulate(n_studies=1, n_samples=300, missing=0, dilution=0)
    logs = real_logs(simulation.studies["a"])

    def median_correlation(column):
        groups = simulation.truth.groupby(column)["id_a"].agg(list)
        return np.median([logs[ids[0]].corr(logs[ids[1]]) for ids in groups if len(ids) > 1])

    assert 0.3 < median_correlation("mz") < 0.8
    assert median_correlation("compound") > 0.9


def test_missing_values_are_mostly_the_weak_ones():
    logs = real_logs(simulate(n_features=2000, missing=0.2).studies["a"])
    assert logs.isna().to_numpy().mean() == pytest.approx(0.2, abs=0.02)
    assert logs.isna().mean().corr(logs.mean()) < -0.5


def test_names_are_true_and_partly_shared():
    a, b = (var["name"].reset_index(drop=True) for var in paired_var(simulate(n_features=2000)))
    both = a.notna() & b.notna()
    assert (a[both] == b[both]).all()
    assert 10 < both.sum() < (a.notna() & b.isna()).sum()


def test_the_planted_effect_is_where_the_truth_says():
    simulation = simulate(n_samples=[400, 100], case_rate=[0.5, 0.2], effect=1, missing=0)
    a, b = simulation.studies.values()
    assert b.obs["outcome"].value_counts().to_dict() == {"control": 80, "case": 20}
    truth = simulation.truth.dropna(subset="id_a")
    logs = np.log(a.to_df()[truth["id_a"]])
    t = ttest_ind(logs[a.obs["outcome"] == "case"], logs[a.obs["outcome"] == "control"]).statistic
    np.testing.assert_array_equal(np.sign(t) * (np.abs(t) > 4.5), truth["effect"])


def test_subjects_keep_their_outcome_over_visits():
    obs = simulate(n_samples=40, n_visits=4, case_rate=0.5).studies["a"].obs
    subjects = obs.groupby("subject")
    assert subjects["outcome"].nunique().tolist() == [1] * 10
    assert subjects["week"].nunique().tolist() == [4] * 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overlap": 70}, "overlap must be a number from 0 to 1"),
        ({"overlap": float("nan")}, "overlap"),
        ({"n_features": 0}, "n_features"),
        ({"n_samples": 2.5}, "whole number"),
        ({"case_rate": [0.1, 0.2, 0.3]}, "one for each of the 2 studies"),
        ({"n_features": 10**6, "n_samples": 10**4}, "the limit is"),
    ],
)
def test_impossible_designs_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        simulate(**options)


def test_there_can_be_more_studies_than_letters():
    simulation = simulate(n_studies=30, n_features=200, n_samples=2)
    assert list(simulation.studies)[24:28] == ["y", "z", "s27", "s28"]
    assert len(simulation.pairs("s29", "s30")) == pytest.approx(140, abs=3)
    assert len(simulation.pairs("a", "s30")) == pytest.approx(140, abs=15)
