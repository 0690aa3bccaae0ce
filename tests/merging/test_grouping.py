from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.merging.grouping import Links, Positions, Rules, group_features


def grouped(study, confidences, *, limit=0.6, positions=None, forced=(), rejected=()):
    """Group features by {(first, second): confidence}. Studies with any link were matched."""
    study, ends = np.asarray(study), np.array(list(confidences), dtype=int).reshape(-1, 2)
    confidence = np.array(list(confidences.values()), dtype=float)
    limits = np.full((study.max() + 1,) * 2, np.nan)
    limits[tuple(study[ends].T)] = limits[tuple(study[ends].T[::-1])] = limit
    decided = (np.array(pairs, dtype=int).reshape(-1, 2) for pairs in (forced, rejected))
    links = Links(*ends.T, confidence, confidence >= 0.8)
    return group_features(study, np.unique(study), links, Rules(limits, 0.8, *decided), positions)


def test_the_least_confident_of_contradictory_pairs_is_overruled(study, planted, groups):
    links = {"a:f0 b:f0": 0.9999, "b:f0 c:f0": 0.999, "a:f0 c:f1": 0.85, "a:f0 c:f0": 0.15}
    for order in permutations("abc"):
        assert groups(planted({name: study() for name in order}, links)) == {"a:f0 b:f0 c:f0"}


def test_one_stray_pair_does_not_chain_two_compounds():
    links = dict.fromkeys(combinations(range(4), 2), 0.01) | {(0, 1): 1, (2, 3): 1, (1, 2): 0.9}
    labels, _ = grouped(range(4), links)
    assert labels[0] == labels[1] != labels[2] == labels[3]


@pytest.mark.parametrize(("limit", "joins"), [(0.6, True), (0.7, False)])
def test_a_member_needs_the_mean_confidence_that_keeps_the_false_discovery_rate(limit, joins):
    labels, support = grouped(range(3), {(0, 1): 1, (0, 2): 0.9, (1, 2): 0.4}, limit=limit)
    assert labels[0] == labels[1] and (labels[2] == labels[0]) == joins
    assert support == pytest.approx([0.95, 0.7, 0.65] if joins else [1, 1, np.nan], nan_ok=True)


def test_pairs_short_of_acceptance_add_a_member_only_together():
    labels, _ = grouped(range(3), {(0, 1): 1, (0, 2): 0.75, (1, 2): 0.75})
    assert labels[0] == labels[1] == labels[2]
    labels, _ = grouped(range(3), dict.fromkeys(combinations(range(3), 2), 0.79))
    assert len(set(labels)) == 3


def test_forcing_a_feature_into_a_group_drives_no_member_out():
    labels, _ = grouped(range(3), {(0, 1): 0.9, (0, 2): 1, (1, 2): 0.01}, forced=[(0, 2)])
    assert labels[0] == labels[1] == labels[2]


def test_studies_that_hardly_match_do_not_veto_each_other(study, planted):
    links = {f"hub:f{i} {name}:f{i}": 0.99 for i in range(20) for name in "abcd"}
    consensus = planted({name: study(20) for name in ("hub", *"abcd")}, links).consensus
    assert (consensus["n_studies"] == 5).all()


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


@pytest.mark.parametrize("seed", range(10))
def test_groups_obey_their_rules_on_random_links(seed):
    rng = np.random.default_rng(seed)
    study = np.repeat(np.arange(5), 6)
    links = {
        (6 * s + i, 6 * t + int(j)): rng.uniform(0.5, 1)
        for s, t in combinations(range(5), 2)
        for i, j in enumerate(rng.permutation(6) if rng.random() < 0.4 else range(6))
    }
    rejected = np.array([ends for ends, confidence in links.items() if confidence < 0.55])
    labels, support = grouped(study, links, rejected=rejected, forced=[(0, 29)])
    assert len(set(zip(labels, study, strict=True))) == len(study)
    assert labels[0] == labels[29] or [0, 29] in rejected.tolist()
    assert all(labels[i] != labels[j] for i, j in rejected if (i, j) != (0, 29))
    assert (np.isnan(support) == (np.bincount(labels)[labels] == 1)).all()


def test_a_ring_of_batches_is_grouped_although_few_pairs_were_matched():
    study, compound = np.divmod(np.arange(40 * 5), 5)
    links = {(i, (i + 5) % len(study)): 0.99 for i in range(1, len(study))}
    labels, _ = grouped(study, links | {(0, 6): 0.85})
    assert pd.factorize(labels[5:])[0].tolist() == compound[5:].tolist()


N_STUDIES, N_COMPOUNDS = 12, 40


@pytest.fixture
def batches():
    """Batches matched with the first alone, which has only the first half of the compounds.

    Compounds 0 and 1 are isomers. Gives a function of changes that returns each feature's label.
    """
    rng = np.random.default_rng(0)
    study, compound = np.divmod(np.arange(N_STUDIES * N_COMPOUNDS), N_COMPOUNDS)
    true = np.column_stack([1e5 * np.maximum(compound, 1), 0.3 * compound, np.sin(compound)])
    scatter = np.tile([2, 0.02, 0.1], (len(study), 1))
    values = true + scatter * rng.normal(size=true.shape)
    values[20:N_COMPOUNDS, 0] += 5e4
    links = {(c, i): 0.99 for i, c in enumerate(compound.tolist()) if c < 20 and study[i]}
    positions = Positions(values, scatter, np.zeros(len(study), dtype=int))

    def run(**decisions):
        labels, support = grouped(study, links, positions=positions, **decisions)
        return labels.reshape(N_STUDIES, -1), support.reshape(N_STUDIES, -1)

    run.positions, run.links = positions, links
    return run


def test_what_the_hub_lacks_is_grouped_by_position(batches):
    labels, support = batches()
    assert (labels[1:] == labels[1]).all() and len(set(labels[1])) == N_COMPOUNDS
    assert (labels[0] == labels[1]).tolist() == [True] * 20 + [False] * 20
    assert support[1:].min() > 0.9


def test_other_ions_and_rejected_pairs_stay_apart(batches):
    values, last = batches.positions.values, (N_STUDIES - 1) * N_COMPOUNDS
    values[last + 20, 0] += 50
    values[last + 21, 1] += 1.5
    values[last + 22, 1] = np.nan
    batches.positions.kind[last + 23] = 1
    labels, _ = batches(rejected=[(last + 24, N_COMPOUNDS + 24)])
    assert np.flatnonzero(labels[-1] != labels[1]).tolist() == [20, 21, 22, 23, 24]


def test_isomers_that_cannot_be_told_apart_are_not_guessed(batches):
    values = batches.positions.values.reshape(N_STUDIES, N_COMPOUNDS, 3)
    values[1:, 31] = values[1:, 30]
    labels, _ = batches()
    assert len(set(labels[1:, 30:32].ravel())) > 15


@pytest.mark.parametrize("is_forced", [False, True])
def test_many_batches_overrule_a_match_with_the_wrong_isomer_unless_it_is_forced(
    batches, is_forced
):
    stray = 5 * N_COMPOUNDS + 1
    batches.positions.values[stray - 1, 0] += 5e4
    del batches.links[0, stray - 1]
    batches.links |= {(0, stray): 0.9, (1, stray): 0.1}
    labels, _ = batches(forced=[(0, stray)] * is_forced)
    assert labels[5, 1] == labels[0, 0 if is_forced else 1]


def test_simulated_groups_are_right_in_any_order():
    three = featmatch.simulate(n_studies=3, n_features=200, n_samples=30, seed=1)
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
