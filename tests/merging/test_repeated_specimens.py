import numpy as np
import pytest

NAMES = [f"s{number}" for number in range(30)]


def repeats(result):
    samples = result.samples
    return samples.loc[samples["repeated_specimen"], "specimen"].to_dict()


def unmatched(planted, a, b):
    """Run `a` and `b` against a reference, so that the matcher never sees them together."""
    return planted({"a": a, "b": b, "hub": a[:0].copy()}, reference="hub")


def test_the_specimens_that_the_matcher_found_are_flagged_under_any_name(study, planted):
    b = study(samples=["x", "y", "QC1"])
    found = {"shared_specimens": [["s2", "y"], ["s3", "QC1"]]}
    assert repeats(planted({"a": study(), "b": b}, summary=found)) == {"b:y": "a:s2"}


def test_repeats_inside_a_merged_input_are_kept_and_extended(study, planted):
    found = {"shared_specimens": [["s0", "s0"], ["s1", "s1"]]}
    merged = planted({"a": study(), "b": study()}, summary=found).merge()
    found = {"shared_specimens": [["b:s0", "s5"]]}
    result = planted({"merged": merged, "c": study()}, summary=found)
    assert repeats(result) == {"b:s0": "a:s0", "b:s1": "a:s1", "c:s5": "a:s0"}


@pytest.mark.parametrize("n_same", [0, 1, 12])
def test_namesakes_of_unmatched_studies_are_one_specimen_if_the_data_agree(study, planted, n_same):
    a, b = (study(200, samples=NAMES, seed=seed) for seed in (1, 2))
    b.X[:n_same] = a.X[:n_same] * np.random.default_rng(3).lognormal(0, 0.3, (n_same, 200))
    assert repeats(unmatched(planted, a, b)) == {f"b:{n}": f"a:{n}" for n in NAMES[:n_same]}


def test_a_cohort_measured_twice_is_flagged_although_few_features_tell(study, planted):
    a = study(25, samples=[f"s{number}" for number in range(300)])
    b = a.copy()
    b.X *= np.random.default_rng(1).lognormal(0, 0.6, b.shape)
    b.X[0] = np.exp(20) / a.X[0]  # a mislabelled tube
    found = repeats(unmatched(planted, a, b))
    assert len(found) >= 295 and "b:s0" not in found


def test_a_rare_name_is_followed_up_among_batches_that_share_all_the_others(study, planted):
    batches = {f"b{k}": study(100, samples=NAMES[:8], seed=k) for k in range(7)}
    for name in ("b5", "b6"):
        batches[name].obs_names = [*NAMES[:7], "bridge"]
    batches["b6"].X[7] = batches["b5"].X[7]
    assert repeats(planted(batches, reference="b0")) == {"b6:bridge": "b5:bridge"}


def mixtures(study, shares, seed, ids):
    """Triplicate injections of mixtures of four materials, on an instrument of their own."""
    materials, rng = (
        np.random.default_rng(0).lognormal(10, 1, (4, 200)),
        np.random.default_rng(seed),
    )
    values = np.repeat(shares @ materials, 3, axis=0) * rng.lognormal(0, 0.5, 200)
    names = [f"run{seed}_{number}" for number in range(len(values))]
    values *= rng.lognormal(0, 0.15, values.shape)
    return study(values=values, samples=names, obs={"specimen": np.repeat(ids, 3)})


def test_replicate_injections_of_declared_specimens_are_one_across_studies(study, planted):
    shares = np.random.default_rng(1).dirichlet(np.ones(4), 20)
    a, b = mixtures(study, shares, 1, NAMES[:20]), mixtures(study, shares[::-1], 2, NAMES[19::-1])
    samples = planted({"a": a, "b": b}).samples
    assert (
        samples.groupby("specimen")["specimen_original"]
        .agg(["size", "nunique"])
        .eq([6, 1])
        .all(axis=None)
    )
    assert samples.loc[~samples["repeated_specimen"], "study"].tolist() == ["a"] * 20


@pytest.mark.parametrize("n_groups", [2, 5, 20])
def test_equal_ids_of_different_specimens_join_no_studies(study, planted, n_groups):
    shares = np.repeat(np.random.default_rng(1).dirichlet(np.ones(4), n_groups), 20 // n_groups, 0)
    others = shares if n_groups < 20 else np.roll(shares, 1, axis=0)
    a, b = mixtures(study, shares, 1, NAMES[:20]), mixtures(study, others, 2, NAMES[:20])
    samples = planted({"a": a, "b": b}).samples
    assert samples["specimen"].value_counts().tolist() == [3] * 40


def test_a_column_of_tissues_names_no_specimens(study, planted):
    tissues = ["liver", "kidney", "heart", "brain", "lung", "muscle"]
    shares = np.random.default_rng(1).dirichlet(np.ones(4), 6)
    assert (
        repeats(planted({s: mixtures(study, shares, k, tissues) for k, s in enumerate("ab")})) == {}
    )
