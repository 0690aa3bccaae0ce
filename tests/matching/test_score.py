"""Each term of a pair's log odds, on features that differ in nothing else."""

import anndata
import numpy as np
import ot
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import zscore

import featmatch
from featmatch.matching import priors
from featmatch.solvers.partial_matching import Pairs
from featmatch.solvers.sparse_gw import compress, distortion

MASS, STRONG, WEAK = 700.3, 15.0, 12.0
"""No compound of the background has this mass. Levels are natural logs, about 12 on average."""


def log_odds(in_a, in_b, *, sizes=(1000, 1000)):
    """The log odds by the two ids, of features (id, m/z, RT, level) beside a shared background.

    The background's times are unrelated, so that the planted ones say nothing. Every other feature
    of it is shared, and those are the stronger ones.
    """
    rng = np.random.default_rng(0)
    masses = rng.uniform(100, 500, max(sizes))

    def table(planted, size):
        mz = np.where(np.arange(size) % 2, rng.uniform(100, 500, size), masses[:size])
        background = {
            "id": [f"F{k}" for k in range(size)],
            "mz": mz * rng.normal(1, 1e-6, size),
            "rt": rng.uniform(1, 15, size),
            "Intensity": rng.normal(12.5 - np.arange(size) % 2, 1.4),
        }
        found = pd.concat([pd.DataFrame(background), pd.DataFrame(planted, columns=[*background])])
        return found.assign(Intensity=np.exp(found["Intensity"]))

    tables = table(in_a, sizes[0]), table(in_b, sizes[1])
    found = featmatch.match(*tables, evidence=["mz", "level"]).candidates
    return logit(found.set_index(["id_a", "id_b"])["confidence"])


def lead_over(*company):
    """How far a plain rival leads one that elutes at 9 minutes, with this company."""
    rivals = [("plain", MASS, 4, WEAK), ("other", MASS, 9, WEAK)]
    odds = log_odds([("x", MASS, 6, WEAK)], [*rivals, *company])
    return odds["x", "plain"] - odds["x", "other"]


def test_rivals_that_differ_in_nothing_tie():
    assert lead_over() == pytest.approx(0, abs=0.2)


def test_the_main_isomer_leads_even_among_weak_features():
    rivals = [("main", MASS, 4, 10), ("minor", MASS, 9, 7)]
    odds = log_odds([("x", MASS, 6, WEAK)], rivals)
    assert odds["x", "main"] - odds["x", "minor"] > 0.3


@pytest.mark.parametrize("step", [-1.003355, -21.98194, 18.01056], ids=["13C", "sodium", "water"])
def test_an_ion_that_comes_from_a_parent_pairs_only_where_the_other_has_one(step):
    parent = ("parent", MASS + step, 9, STRONG)
    assert lead_over(parent) > lead_over() + 0.5
    rivals = [("plain", MASS, 4, WEAK), ("other", MASS, 9, WEAK), parent]
    odds = log_odds([("x", MASS, 6, WEAK), ("its parent", MASS + step, 6, STRONG)], rivals)
    assert odds["x", "other"] > odds["x", "plain"] + 0.5


def pairs_at_levels(*levels, **options):
    a, b = (
        [(f"x{k}", MASS + 7 * k, 6, each[side]) for k, each in enumerate(levels)] for side in (0, 1)
    )
    odds = log_odds(a, b, **options)
    return [odds[f"x{k}", f"x{k}"] for k in range(len(levels))]


def test_strong_features_are_likelier_shared():
    neither, first, second, both = pairs_at_levels((12, 12), (16, 12), (12, 16), (16, 16))
    assert both > max(first, second) and min(first, second) > neither + 0.4


def test_mass_and_strength_alone_never_make_a_pair_certain():
    """Where half of the features lack a partner, an isomer may always stand in."""
    assert pairs_at_levels((17, 17))[0] < logit(0.9995)


def test_among_weak_features_the_level_says_nothing():
    weak, faint = pairs_at_levels((10.5, 10.5), (6, 6))
    assert faint == pytest.approx(weak, abs=0.15)


def test_a_weak_compound_of_a_panel_counts_as_a_strong_one():
    plain, weak_in_panel, strong_in_panel = pairs_at_levels(
        (12, 12), (9, 16), (15, 16), sizes=(100, 2000)
    )
    assert weak_in_panel == pytest.approx(strong_in_panel, abs=0.15)
    assert weak_in_panel > plain + 0.3


def test_a_crowd_of_isomers_is_not_surer_of_a_partner_than_a_lone_feature():
    crowd = [(f"isomer{k}", MASS, 2 + k, WEAK) for k in range(8)]
    lone = ("lone", MASS + 7, 6, WEAK)
    odds = log_odds([("x", MASS, 6, WEAK), lone], [*crowd, lone])
    assert logit(expit(odds["x"]).sum()) < odds["lone", "lone"] + 0.7


def test_correlations_rank_rivals_that_both_resemble_the_feature(planted):
    case = planted(n_samples=100, isomers=0, adducts=0)
    id_a, id_b = map(list, zip(*case.pairs[::4], strict=True))
    twins = case.b[:, id_b].copy()
    spread = np.nanstd(np.log(np.where(twins.X > 0, twins.X, np.nan)), axis=0)
    twins.X = twins.X * np.exp(0.7 * spread * np.random.default_rng(0).normal(size=twins.shape))
    twins.var_names = "twin of " + twins.var_names
    case.b = anndata.concat([case.b, twins], axis=1, merge="same")
    outcome = case.match(evidence=("mz", "correlation"))
    assert np.mean([outcome.confidence(*pair) for pair in zip(id_a, id_b, strict=True)]) > 0.56


def test_correlations_count_as_far_as_they_agree_between_the_studies(planted):
    def weight(own_factors):
        case, rng = planted(n_samples=100), np.random.default_rng(0)
        spread = np.ma.log(np.ma.masked_invalid(case.b.X)).std(axis=0).filled(0)
        factors = rng.normal(size=(100, 5)) @ rng.normal(size=(5, case.b.n_vars)) / 5**0.5
        case.b.X = case.b.X * np.exp(own_factors * spread * factors)
        return case.match().candidates["evidence_correlation"].abs().mean()

    assert 0 < weight(1.5) < weight(0) / 2


def lead_of_agreeing(trait, share):
    """How far true pairs that agree in a trait lead those that do not, if only this share does."""
    rng, n = np.random.default_rng(0), 2000
    mz, agrees = rng.uniform(100, 900, n), rng.random(n) < share
    a, b = ({name: rng.normal(size=n) for name in ("level", "spread", "shape")} for _ in "ab")
    b[trait] = np.where(agrees, a[trait] + rng.normal(0, 0.1, n), b[trait])

    def table(level, spread, shape):
        noise = rng.normal(size=(150, n))
        noise += 0.25 * np.tanh(shape) * noise**2
        logs = 12 + 1.5 * level + np.exp(0.4 * spread - 0.7) * zscore(noise)
        masses = np.where(np.arange(n) % 3, mz, rng.uniform(100, 900, n)) * rng.normal(1, 2e-6, n)
        return pd.DataFrame(np.exp(logs.T)).add_prefix("S").assign(mz=masses)

    found = featmatch.match(table(**a), table(**b), evidence=["mz", "level"]).candidates
    true = found[found["id_a"] == found["id_b"]]
    gaps = abs(a[trait] - b[trait])[true["id_a"].astype(int) - 1]
    return true["evidence_level"][gaps < 0.2].mean() - true["evidence_level"][gaps > 1.5].mean()


@pytest.mark.parametrize(("trait", "share"), [("level", 0.3), ("spread", 0.3), ("shape", 0.4)])
def test_a_trait_that_agrees_in_few_pairs_counts_in_part(trait, share, monkeypatch):
    lead = lead_of_agreeing(trait, share)
    monkeypatch.setattr(priors, f"FULL_TRUST_{trait.upper()}", 1e-3)
    assert 0 < lead < 0.9 * lead_of_agreeing(trait, share)


def test_the_objective_is_that_of_pot():
    rng = np.random.default_rng(0)
    profiles = [rng.normal(size=(n, 3)) @ rng.normal(size=(3, 40)) for n in (12, 9)]
    za, zb = (compress((x - x.mean(1)[:, None]) / x.std(1)[:, None]) for x in profiles)
    coupling = rng.random((12, 9)) * (rng.random((12, 9)) < 0.4)
    pairs = Pairs(*np.nonzero(coupling), coupling.shape)
    plan = coupling / coupling.sum()
    terms = ot.gromov.init_matrix(*map(np.corrcoef, profiles), plan.sum(1), plan.sum(0))
    found = distortion(za, zb, pairs, coupling[coupling > 0])
    assert found == pytest.approx(ot.gromov.gwloss(*terms, plan), rel=1e-4)


def test_the_run_records_the_objective_of_its_coupling_and_of_a_shuffled_one():
    studies = featmatch.simulate(n_features=80, n_samples=60, n_qc=0, n_blanks=0).studies
    result = featmatch.match(studies)
    plan = result.coupling().toarray()
    a, b = (featmatch.preprocess(study) for study in studies.values())
    plan *= np.outer(a.var["usable"], b.var["usable"])
    plan /= plan.sum()
    correlations = (x.T @ x / len(x) for x in (a.X.astype(float), b.X.astype(float)))
    terms = ot.gromov.init_matrix(*correlations, plan.sum(1), plan.sum(0))
    final, shuffled = result.run["pairs"][0]["objective"].values()
    assert final == pytest.approx(ot.gromov.gwloss(*terms, plan), rel=0.01)
    assert shuffled > 1.5 * final
