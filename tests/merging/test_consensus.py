from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.merging.grouping import Links, group_features


def test_the_least_confident_of_contradictory_pairs_is_overruled(study, planted, groups):
    links = {"a:f0 b:f0": 0.99, "b:f0 c:f0": 0.95, "a:f0 c:f1": 0.85}
    for order in permutations("abc"):
        result = planted({name: study() for name in order}, links)
        assert groups(result) == {"a:f0 b:f0 c:f0"}
        overruled = result.matches[result.matches["consensus_id"].isna()]
        assert overruled["confidence"].tolist() == [0.85]


def test_one_stray_pair_does_not_chain_two_compounds(study, planted, groups):
    links = {"a:f0 b:f0": 0.99, "c:f0 d:f0": 0.99, "b:f0 c:f0": 0.9}
    links |= {f"{x}:f{i} {y}:f{i}": 0.99 for x, y in combinations("abcd", 2) for i in range(1, 9)}
    assert groups(planted({name: study(9) for name in "abcd"}, links)) > {"a:f0 b:f0", "c:f0 d:f0"}


def test_studies_that_hardly_match_do_not_veto_each_other(study, planted):
    links = {f"hub:f{i} {name}:f{i}": 0.99 for i in range(20) for name in "abcd"}
    links |= {f"{x}:f0 {y}:f0": 0.9 for x, y in combinations("abcd", 2)}
    consensus = planted({name: study(20) for name in ("hub", *"abcd")}, links).consensus
    assert (consensus["n_studies"] == 5).all()
    assert consensus["confidence"].min() > 0.85


def test_a_group_is_as_confident_as_its_weakest_member(study, planted):
    links = {"a:f0 b:f0": 1.0, "a:f0 c:f0": 0.9, "b:f0 c:f0": 0.7, "a:f1 b:f1": 0.85}
    links |= {f"{x}:f2 {y}:f2": 0.99 for x, y in combinations("abc", 2)}
    consensus = planted({name: study() for name in "abc"}, links).consensus.set_index("id_a")
    # b and c match directly in one of their two groups, so their pairs count half.
    expected = [(0.9 + 0.7 / 2) / 1.5, 0.85]
    assert consensus.loc[["f0", "f1"], "confidence"].tolist() == pytest.approx(expected)
    assert consensus.loc[consensus["n_studies"] == 1, "confidence"].isna().all()


def test_a_rejected_pair_is_not_joined_through_a_third_study(study, planted, groups):
    decisions = pd.DataFrame(
        {"study_a": ["c"], "id_a": "f0", "study_b": "a", "id_b": "f0", "decision": "reject"}
    )
    for reference in (None, "b"):
        result = planted({n: study(1) for n in "abc"}, decisions=decisions, reference=reference)
        assert groups(result) == {"a:f0 b:f0"}


def test_a_forced_pair_beats_every_other(study, planted, groups):
    links = {"a:f0 b:f0": 1.0, "b:f0 c:f0": 1.0}
    decisions = pd.DataFrame({"id_a": ["f0"], "id_c": "f1", "decision": "force"})
    result = planted({name: study() for name in "abc"}, links, decisions=decisions)
    assert any("a:f0" in group and "c:f1" in group for group in groups(result))


def test_a_reference_is_the_only_partner_and_sets_the_scale(study, planted, groups):
    result = planted({"a": study(2), "b": study(1), "c": study(2)}, reference="b")
    assert list(result.pairs) == [("a", "b"), ("b", "c")]
    assert groups(result) == {"a:f0 b:f0 c:f0"}
    assert result.run["scale_study"] == "b"


@pytest.mark.parametrize("seed", range(20))
def test_groups_obey_their_rules_on_random_links(seed):
    rng = np.random.default_rng(seed)
    study = np.repeat(np.arange(5), 6)
    ends = [
        (6 * s + i, 6 * t + j)
        for s, t in combinations(range(5), 2)
        for i, j in enumerate(rng.permutation(6) if rng.random() < 0.4 else range(6))
    ]
    first, second = np.array(ends).T
    confidence = rng.uniform(0.5, 1, len(ends))
    links = Links(first, second, confidence, confidence > 0.7, np.zeros(len(ends), dtype=bool))
    rejected = np.array(ends)[confidence < 0.53]
    labels, _ = group_features(study, links, rejected)
    assert len(set(zip(labels, study, strict=True))) == len(study)
    assert (labels[rejected[:, 0]] != labels[rejected[:, 1]]).all()
    joined = links.accepted & (labels[first] == labels[second])
    in_a_group = np.flatnonzero(np.bincount(labels)[labels] > 1)
    assert set(in_a_group) == {*first[joined], *second[joined]}


def test_positions_are_on_the_scale_of_the_largest_study(study, planted):
    a = study(3)
    b = study(2, id=["f0", "own"], mz=[100.001, 500.005], rt=[2.0, 24.0])
    curves = {
        "mz_calibration": {"mz_a": [50, 1000], "ppm": [10, 10], "scale": [2, 2]},
        "rt_drift": {"rt_a": [0, 10], "rt_b": [0, 20], "scale": [0.02, 0.02]},
    }
    consensus = planted({"a": a, "b": b}, summary=curves).consensus.set_index("id_b")
    assert consensus.loc["f0", ["mz", "rt", "mz_b", "rt_b"]].tolist() == [100, 1, 100.001, 2]
    assert consensus.loc["own", ["mz", "rt"]].tolist() == pytest.approx([500, 12], abs=1e-6)

    unrelated = planted({"a": a, "b": b}, summary={"rt_drift": None}).consensus.set_index("id_b")
    assert np.isnan(unrelated.loc["own", "rt"])
    assert unrelated.loc["own", "rt_b"] == 24


def test_a_peak_that_one_study_splits_is_flagged(study, planted):
    a = study(3, mz=[100, 200, 200], rt=[1, 5, 5.05])
    b = study(4, mz=[100, 100, 200, 200], rt=[1.03, 0.97, 5, 5.05])
    links = {"a:f0 b:f0": 0.9, "a:f0 b:f1": 0.1}
    links |= {f"a:{i} b:{j}": 0.5 for i in ("f1", "f2") for j in ("f2", "f3")}
    consensus = planted({"a": a, "b": b}, links).consensus
    flagged = consensus[consensus["split_peak"]]
    assert set(flagged["id_b"]) == {"f0", "f1"}
    assert flagged["split_peak_with"].tolist() == flagged.index[::-1].tolist()


def test_a_spare_peak_between_two_matches_goes_with_the_nearer(study, planted):
    a, b = study(2, mz=100, rt=[1, 1.08]), study(3, mz=100, rt=[1, 1.08, 1.02])
    links = {"a:f0 b:f0": 0.9, "a:f1 b:f1": 0.9, "a:f0 b:f2": 0.08, "a:f1 b:f2": 0.02}
    consensus = planted({"a": a, "b": b}, links).consensus
    assert set(consensus.loc[consensus["split_peak"], "id_b"]) == {"f0", "f2"}


@pytest.mark.parametrize("transform", [np.asarray, np.log2])
def test_a_feature_as_high_in_the_blanks_is_flagged(study, planted, transform):
    values = [[1e4, 1e4, 1e4], [2e4, 2e4, np.nan], [1.5e4, 1e3, np.nan], [1.2e4, np.nan, np.nan]]
    b = study(values=transform(values), samples=["s1", "s2", "Blank1", "Blank2"])
    consensus = planted({"a": study(), "b": b}).consensus
    assert consensus["high_in_blanks"].tolist() == [True, False, False]
    assert consensus["high_in_blanks_of"].iloc[0] == "b"


@pytest.fixture(scope="module")
def three():
    return featmatch.simulate(n_studies=3, n_features=200, n_samples=30, seed=1)


def test_simulated_groups_are_right_in_any_order(three):
    result = featmatch.match(three.studies)
    turned = featmatch.match(dict(reversed(three.studies.items())))
    columns = ["id_a", "id_b", "id_c"]
    pd.testing.assert_frame_equal(result.consensus, turned.consensus, check_like=True, rtol=1e-4)
    for pair in map(list, combinations(columns, 2)):
        found, true = (
            set(table[pair].dropna().itertuples(index=False))
            for table in (result.consensus, three.truth)
        )
        assert 2 * len(found & true) / (len(found) + len(true)) > 0.95


@pytest.mark.parametrize("file", ["merged.csv", "merged.h5ad"])
def test_a_batch_added_later_keeps_all_ids_and_values(three, tmp_path, file):
    a, b, c = three.studies.values()
    first = featmatch.match(a, b)
    first.write(tmp_path, report=False)
    before, after = (
        first.merge(),
        featmatch.match(tmp_path / file, c, names=["merged", "c"]).merge(),
    )

    kept = ["mz", "rt", "id_a", "id_b", "mz_a", "rt_b"]
    placed = before.var_names[before.var["rt"].notna()]
    pd.testing.assert_frame_equal(
        *(merged.var.loc[placed, kept].astype(object) for merged in (before, after))
    )
    np.testing.assert_array_equal(after[before.obs_names, before.var_names].X, before.X)
    assert list(after.obs["study"].cat.categories) == ["a", "b", "c"]
    assert "id_merged" not in after.var
    assert set(after.var["name_source"].dropna()) <= {"a", "b", "c"}
    found = set(after.var[["id_a", "id_c"]].dropna().itertuples(index=False, name=None))
    true = set(three.pairs("a", "c").itertuples(index=False, name=None))
    assert 2 * len(found & true) / (len(found) + len(true)) > 0.93


def test_an_input_named_like_a_merged_study_is_kept_apart(study, planted):
    merged = planted({"a": study(), "b": study()}).merge()
    result = planted({"merged": merged, "a": study()}, {"merged:FM000002 a_2:f0": 0.9})
    assert result.consensus.loc["FM000002", ["id_a", "id_a_2"]].tolist() == ["f1", "f0"]
    assert result.consensus.index[3:].tolist() == ["FM000004", "FM000005"]
    assert "count twice" in result.run["warnings"][0]
    with pytest.raises(featmatch.InputError, match="both hold a study named 'a'"):
        planted({"x": merged, "y": merged})


def test_a_merged_input_without_its_sample_table_is_warned_of(study, planted, tmp_path):
    planted({"a": study(), "b": study()}).write(tmp_path, report=False)
    inputs = {"merged": tmp_path / "merged.csv", "c": study()}
    assert planted(inputs).run["warnings"] == []
    (tmp_path / "merged_samples.csv").unlink()
    assert "without its sample table" in planted(inputs).run["warnings"][0]


def test_a_merged_file_saved_again_gives_the_same_result(study, planted, tmp_path):
    a = study(name=["alanine", None, None])
    planted({"a": a, "b": study(2, id=["f0", "own"])}).write(tmp_path, report=False)
    inputs = {"merged": tmp_path / "merged.csv", "c": study(id=["FM000001", "FM000002", "new"])}
    expected, table = planted(inputs).consensus, pd.read_csv(inputs["merged"])
    moved = table[["id", "id_b", *table.columns.drop(["id", "id_b"])]]
    for edited, filler in ((table, "NA"), (moved, "")):
        edited.to_csv(inputs["merged"], index=False, na_rep=filler)
        pd.testing.assert_frame_equal(planted(inputs).consensus, expected, check_like=True)

    table.rename(columns=lambda header: header.replace(":", ".")).to_csv(inputs["merged"])
    with pytest.raises(featmatch.InputError, match="study:sample"):
        planted(inputs)


def test_an_imputed_merged_input_is_refused_rather_than_thinned(study, planted):
    merged = planted({"a": study(), "b": study(2)}).merge()
    merged.X = np.nan_to_num(merged.X, nan=5000)
    with pytest.raises(featmatch.InputError, match="features that b did not measure"):
        planted({"merged": merged, "c": study()})
