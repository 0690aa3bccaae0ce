import numpy as np
import pytest

import featmatch

DRIFTS = {
    "seconds": lambda rt: 60 * rt,
    "convex": lambda rt: rt**2.5,
    "concave": lambda rt: np.log1p(3 * rt),
    "step": lambda rt: rt + 6 / (1 + np.exp(-3 * (rt - 7))),
    "plateau": lambda rt: np.interp(rt, [0, 5, 10, 40], [0, 8, 8.6, 40]),
}


@pytest.mark.parametrize("drift", DRIFTS)
def test_any_rising_drift_is_learnt(planted, drift):
    case = planted()
    case.round_masses()
    case.b.var["rt"] = DRIFTS[drift](case.b.var["rt"])
    outcome = case.match(evidence=("rt",))
    assert outcome.used == {"rt"}
    assert outcome.recall > 0.85
    assert outcome.precision > 0.97
    assert np.all(np.diff(outcome.summary.rt_drift.rt_b) >= 0)


@pytest.mark.parametrize("n_features", [40, 400])
def test_unrelated_retention_times_are_found_out(planted, n_features):
    case = planted(n_features=n_features)
    case.b.var["rt"] = np.random.default_rng(0).permutation(case.b.var["rt"])
    outcome = case.match()
    assert "rt" not in outcome.used
    assert "unrelated" in outcome.summary.evidence["rt"].reason
    assert outcome.summary.rt_drift is None
    assert outcome.recall > 0.8
    assert outcome.precision > 0.95


def test_unrelated_intensities_are_found_out(planted):
    case = planted()
    case.b.X = case.b.X[:, np.random.default_rng(0).permutation(case.b.n_vars)]
    outcome = case.match()
    assert outcome.used == {"mz", "rt"}
    assert outcome.recall > 0.9


@pytest.mark.parametrize(
    ("n_samples", "used"),
    [
        (0, {"mz", "rt"}),
        ((0, 60), {"mz", "rt"}),
        (1, {"mz", "rt", "level"}),
        (3, {"mz", "rt", "level"}),
    ],
)
def test_few_samples_fall_back_on_what_is_left(planted, n_samples, used):
    outcome = planted(n_samples=n_samples).match()
    assert outcome.used == used
    assert outcome.recall > 0.9
    assert outcome.precision > 0.98


def test_qc_injections_alone_do_no_harm(planted):
    case = planted(n_qc=10)
    case.a, case.b = (study[study.obs["sample_type"] == "qc"].copy() for study in (case.a, case.b))
    outcome = case.match()
    assert outcome.recall > 0.9
    assert outcome.precision > 0.98


def test_correlations_alone_choose_among_candidates(planted):
    case = planted(n_samples=150)
    case.round_masses()
    outcome = case.match(evidence=("correlation",))
    assert outcome.used == {"correlation"}
    assert outcome.summary.evidence["rt"].reason == "Left out by --evidence."
    assert outcome.recall > 0.75
    assert outcome.precision > 0.95


def test_constant_and_sparse_features_match_on_mass_and_time(planted):
    case = planted(isomers=0)
    (constant, _), (sparse, _) = case.pairs[:2]
    values = case.a.to_df()
    values[constant] = values[constant].median()
    values.loc[values.index[2:], sparse] = np.nan
    case.a.X = values.to_numpy()
    assert set(case.pairs[:2]) <= case.match().found


def remeasure(case):
    """Make b a second measurement of a's specimens."""
    values = case.b.to_df()
    ids_a, ids_b = map(list, zip(*case.pairs, strict=True))
    noise = np.random.default_rng(0).lognormal(0, 0.2, (case.a.n_obs, len(ids_a)))
    values[ids_b] = (case.a.to_df()[ids_a].to_numpy() * noise).astype(values.dtypes.iloc[0])
    case.b.X, case.b.obs_names = values.to_numpy(), case.a.obs_names


def test_shared_specimens_are_evidence(planted):
    case = planted(n_samples=30, correlation=0)
    remeasure(case)
    case.round_masses()
    outcome = case.match(evidence=("samples",))
    assert outcome.used == {"samples"}
    assert outcome.recall > 0.9
    assert outcome.precision > 0.98
    assert featmatch.match(case.a, case.b).merge().obs["repeated_specimen"].sum() == 30


@pytest.mark.parametrize("seed", range(3))
def test_shared_names_of_different_people_change_nothing(planted, seed):
    case = planted(seed=seed)
    before = case.match()
    case.b.obs_names = case.a.obs_names
    after = case.match()
    assert "samples" not in after.used
    assert after.found == before.found
    assert not featmatch.match(case.a, case.b).merge().obs["repeated_specimen"].any()


def test_removing_batches_restores_the_correlations(planted):
    case = planted(n_samples=120)
    case.round_masses()
    rng = np.random.default_rng(0)
    batch = rng.integers(12, size=case.b.n_obs)
    case.b.X = case.b.X * rng.lognormal(0, 2, (12, case.b.n_vars))[batch]
    sheet = case.b.obs[[]].assign(plate=[f"p{k}" for k in batch]).reset_index(names="sample")

    def right(**options):
        found = featmatch.match(case.a, case.b, evidence="correlation", **options).matches
        return len(set(zip(found["id_a"], found["id_b"], strict=True)) & set(case.pairs))

    assert right(samples={"b": sheet}, adjust_for={"b": "plate"}) > right() + 20
