"""Matching and comparing from summaries, against the planted pairs and against the samples."""

import numpy as np
import pandas as pd
import pytest

import featmatch


@pytest.fixture(scope="module")
def simulation():
    return featmatch.simulate(n_studies=3, n_features=250, n_samples=120, case_rate=0.5)


@pytest.fixture(scope="module")
def summaries(simulation):
    return {
        name: featmatch.summarise(study, correlations=True, outcome="outcome")
        for name, study in simulation.studies.items()
    }


def f1(result, simulation):
    likely = result.candidates.query("study_a == 'a' and study_b == 'b' and confidence > 0.5")
    truth = simulation.pairs("a", "b")
    return 2 * len(likely.merge(truth, on=["id_a", "id_b"])) / (len(likely) + len(truth))


def test_summaries_match_as_the_samples_do(simulation):
    studies = {name: simulation.studies[name] for name in "ab"}
    result = featmatch.match({name: featmatch.summarise(s) for name, s in studies.items()})
    assert f1(result, simulation) > f1(featmatch.match(studies), simulation) - 0.02
    assert "evidence_correlation" not in result.matches.dropna(axis=1, how="all")


def test_correlations_help_where_masses_are_coarse(simulation):
    a, b = (simulation.studies[name].copy() for name in "ab")
    for study in (a, b):
        study.var = pd.DataFrame({"mz": (study.var["mz"] / 5).round() + 100})
    options = {"names": ["a", "b"], "mz_shift": 0}

    def score(*inputs):
        return f1(featmatch.match(*inputs, **options), simulation)

    plain = score(featmatch.summarise(a), featmatch.summarise(b))
    factor_a, factor_b = (featmatch.summarise(study, correlations=True) for study in (a, b))
    assert min(score(factor_a, factor_b), score(a, factor_b)) > max(
        plain + 0.03, score(a, b) - 0.05
    )


def test_correlations_match_without_mz():
    simulation = featmatch.simulate(
        n_features=80, n_samples=300, overlap=0.9, correlation=0.9, isomers=0, adducts=0
    )
    options = {"ignore_mz": True, "ignore_names": True}
    summaries = {
        n: featmatch.summarise(s, correlations=True) for n, s in simulation.studies.items()
    }
    assert f1(featmatch.match(summaries, **options), simulation) > 0.85
    plain = {name: featmatch.summarise(study) for name, study in simulation.studies.items()}
    assert "--correlations" in featmatch.match(plain, **options).run["verdict"]["text"]


def test_each_cohort_gets_its_ids_with_consensus_ids_and_names(simulation, summaries, tmp_path):
    result = featmatch.match(summaries["a"], summaries["b"])
    result.write(tmp_path / "out")
    own = pd.read_csv(tmp_path / "out/annotated/a.csv").set_index("id")
    assert list(own.index) == list(simulation.studies["a"].var_names)
    assert own["consensus_id"].is_unique and own["consensus_id"].notna().all()
    received = own.loc[own["name_transferred"], "name"]
    compound = simulation.truth.dropna(subset="id_a").set_index("id_a")["compound"]
    assert len(received) > 5 and (received == compound[received.index]).all()
    assert own.filter(regex="factor|^level|spread").empty
    assert featmatch.read(tmp_path / "out/annotated/a.csv").n_obs == 0


def test_a_stored_result_goes_on_with_its_summaries(simulation, summaries, tmp_path):
    featmatch.match(summaries["a"], simulation.studies["b"]).write(tmp_path / "out", report=False)
    featmatch.summarise(simulation.studies["c"], tmp_path / "c.csv", correlations=True)
    result = featmatch.match(tmp_path / "out", tmp_path / "c.csv")
    added = result.matches.query("study_a == 'a' and study_b == 'c'")
    truth = simulation.pairs("a", "c").set_axis(["id_a", "id_b"], axis=1)
    assert len(added.merge(truth)) > 0.9 * max(len(truth), len(added))
    assert added["evidence_correlation"].mean() > 0


def test_a_summary_guides(simulation, summaries):
    a, b = (simulation.studies[name] for name in "ab")
    result = featmatch.match(a, b, names=["a", "b"], guides={"c": summaries["c"]})
    assert f1(result, simulation) > 0.95
    assert "c" in set(result.transfers["name_source"])


def test_a_study_of_several_methods_is_one_summary(simulation, tmp_path):
    def in_two(study):
        is_early = (study.var["mz"] < 400).to_numpy()
        return {"hilic": study[:, is_early].copy(), "c18": study[10:, ~is_early].copy()}

    studies = {name: in_two(simulation.studies[name]) for name in "ab"}
    for name, study in studies.items():
        featmatch.summarise(study, tmp_path / f"{name}.csv", correlations=True)
    apart = featmatch.match(tmp_path / "a.csv", tmp_path / "b.csv")
    whole = featmatch.match(studies)
    assert set(apart.consensus["method"]) == {"hilic", "c18"}
    assert len(apart.matches.merge(whole.matches, on=["id_a", "id_b"])) > 0.97 * len(whole.matches)


def test_the_result_of_a_cohorts_batches_can_be_summarised(simulation):
    batches = featmatch.match({name: simulation.studies[name] for name in "ac"})
    summary = featmatch.summarise(batches, correlations=True)
    result = featmatch.match({"cohort": summary, "b": simulation.studies["b"]})
    found = result.matches.assign(id_a=lambda t: t["id_a"].map(batches.consensus["id_a"]))
    truth = simulation.pairs("a", "b")
    assert summary["n_people"].max() == 240
    assert len(found.merge(truth, on=["id_a", "id_b"])) > 0.9 * len(truth)


@pytest.mark.parametrize("with_samples", ["", "b"])
def test_the_findings_are_those_of_the_samples(simulation, summaries, with_samples):
    def effects(inputs, **options):
        found = featmatch.compare(featmatch.match(inputs), **options).effects
        return found.query("n_studies == 2").set_index(["id_a", "id_b"])

    whole = effects({name: simulation.studies[name] for name in "ab"}, outcome="outcome")
    inputs = {n: simulation.studies[n] if n in with_samples else summaries[n] for n in "ab"}
    apart = effects(inputs, outcome="outcome" if with_samples else None)
    both = whole.index.intersection(apart.index)
    assert len(both) > 0.97 * len(whole)
    np.testing.assert_allclose(apart.loc[both, "effect"], whole.loc[both, "effect"], atol=1e-3)
    np.testing.assert_allclose(apart.loc[both, "p_value"], whole.loc[both, "p_value"], rtol=0.02)


def test_a_cohort_may_add_the_effects_of_its_own_model(simulation, tmp_path):
    for name, beta in (("a", 0.2), ("b", 0.4)):
        summary = featmatch.summarise(simulation.studies[name])
        own = summary.assign(**{"HR": np.exp(beta), "se(coef)": 0.1, "p": "<0.05"})
        own.to_csv(tmp_path / f"{name}.csv", index=False)
    found = featmatch.compare(
        featmatch.match(tmp_path / "a.csv", tmp_path / "b.csv"), selected="none"
    )
    pooled = found.effects.query("n_studies == 2")["effect"]
    assert len(pooled) > 150
    np.testing.assert_allclose(pooled, 0.3, atol=0.01)
