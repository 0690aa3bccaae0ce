"""Matching without m/z, on small planted studies."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import featmatch
from featmatch.cli.app import app
from featmatch.matching import match_pair
from featmatch.matching.blind import match_without_mz, priors
from featmatch.matching.side import Side
from featmatch.model.progress import silent
from featmatch.model.settings import MatchSettings

FEATURES, SAMPLES = 60, 60
NONE = np.empty((0, 2), dtype=np.intp)


def table(logs, prefix):
    """A features x samples table as a user would give it."""
    frame = pd.DataFrame(np.exp(12 + logs)).add_prefix(prefix)
    frame.insert(0, "id", [f"F{k}" for k in range(len(frame))])
    return frame


def population(features=FEATURES, seed=0):
    """A function that draws people; feature k is the same compound in every draw."""
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(features, 8)) / 4
    level = rng.normal(size=(features, 1))

    def draw(samples=SAMPLES):
        noise = 0.15 * rng.normal(size=(features, samples))
        return level + loadings @ rng.normal(size=(8, samples)) + noise

    return draw


def studies(x, y, prefixes="ab"):
    return [featmatch.preprocess(table(*pair)) for pair in zip((x, y), prefixes, strict=True)]


def run(a, b, anchors=NONE, **settings):
    """The route's answer, and its confidences as a matrix in the studies' own order."""
    a, b = Side.of("a", a, None), Side.of("b", b, None)
    known = np.column_stack(
        [np.argsort(a.order)[anchors[:, 0]], np.argsort(b.order)[anchors[:, 1]]]
    )
    coupling = match_without_mz(a, b, known, MatchSettings(**settings), silent)
    confidence = np.zeros((len(a), len(b)))
    cells = a.order[coupling.pairs.rows], b.order[coupling.pairs.columns]
    np.add.at(confidence, cells, coupling.confidence)
    assert confidence.min() >= 0
    assert max(confidence.sum(axis=0).max(), confidence.sum(axis=1).max()) < 1 + 1e-6
    assert all(len(ratios) == len(coupling.confidence) for ratios in coupling.evidence.values())
    return coupling, confidence


def right_and_wrong(confidence):
    right = np.sum(confidence.diagonal() > 0.8)
    return right, np.sum(confidence > 0.8) - right


def same(features):
    return np.column_stack([features, features])


def test_the_command_matches_unequal_studies_that_overlap_in_part(tmp_path):
    simulation = featmatch.simulate(
        n_features=100, n_samples=(300, 400), overlap=0.9, correlation=0.9, isomers=0, adducts=0
    )
    for (name, study), size in zip(simulation.studies.items(), (80, 100), strict=True):
        values = study[study.obs["sample_type"] == "sample", :size].to_df().T
        values.to_csv(tmp_path / f"{name}.csv", index_label="id")
    paths = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    done = CliRunner().invoke(app, ["match", *paths, "-o", str(tmp_path / "out")])
    assert done.exit_code == 0
    assert "without m/z" in done.output
    matches = pd.read_csv(tmp_path / "out/matches.csv")
    right = len(matches.merge(simulation.pairs(), on=["id_a", "id_b"]))
    assert right >= 45 and len(matches) - right <= 2
    for name in ("candidates.csv", "merged.csv", "merged.h5ad", "report.html", "run.json"):
        assert (tmp_path / "out" / name).exists()


def test_mz_in_one_study_only_is_taken_for_a_missed_column():
    draw = population()
    with_mz = table(draw(), "a").assign(mz=np.linspace(100, 900, FEATURES))
    with pytest.raises(featmatch.InputError, match=r"--mz-column.*--ignore-mz"):
        featmatch.match(with_mz, table(draw(), "b"))


def test_unrelated_studies_match_nothing():
    coupling, confidence = run(*studies(population(seed=1)(), population(seed=2)()))
    assert confidence.max() < 0.5
    assert "relatives" in coupling.obstacle


def test_wrong_anchors_do_not_make_unrelated_studies_match():
    a, b = studies(population(seed=1)(), population(seed=2)())
    _, confidence = run(a, b, anchors=same(range(20)))
    assert confidence[20:].max() < 0.5


def test_isotopes_do_not_stand_in_for_absent_partners():
    compounds, rng = population(40), np.random.default_rng(0)
    ions = rng.permutation(np.repeat(np.arange(40), 4))
    x, y = (compounds()[half] + 0.05 * rng.normal(size=(80, SAMPLES)) for half in np.split(ions, 2))
    coupling, confidence = run(*studies(x, y))
    assert confidence.max() < 0.5
    assert coupling.obstacle


def test_results_repeat_and_namesakes_change_nothing():
    draw = population(40)
    x, y = draw(), draw()
    _, apart = run(*studies(x, y))
    coupling, namesakes = run(*studies(x, y, prefixes="ss"))
    assert right_and_wrong(apart)[0] >= 30
    np.testing.assert_array_equal(namesakes, apart)
    assert "samples" in coupling.tried and "samples" not in coupling.evidence


def test_shared_specimens_match_features_that_correlate_with_nothing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(FEATURES, 30))
    a, b = studies(x, x + 0.3 * rng.normal(size=x.shape), prefixes="ss")
    coupling, confidence = run(a, b, evidence=("samples",))
    assert right_and_wrong(confidence) == (FEATURES, 0)
    assert set(coupling.evidence) == {"samples"}
    assert coupling.tried == {"samples"}


def test_low_overlap_is_estimated():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 30))
    y = np.vstack([x[:30] + 0.2 * rng.normal(size=(30, 30)), x[60:]])
    coupling, confidence = run(*studies(x[:60], y, prefixes="ss"), evidence=("samples",))
    assert right_and_wrong(confidence) == (30, 0)
    assert coupling.confidence.sum() == pytest.approx(30, abs=4)


def test_wrong_anchors_are_overruled():
    draw = population()
    wrong = np.array([[10, 11], [12, 13], [14, 15]])
    _, confidence = run(
        *studies(draw(), draw()),
        anchors=np.vstack([same(range(20, 26)), wrong]),
    )
    assert confidence[tuple(wrong.T)].max() < 0.8
    assert right_and_wrong(confidence)[0] >= 45


def test_anchors_that_are_all_wrong_do_not_lead_the_search_astray():
    draw = population()
    wrong = np.column_stack([range(6), range(6, 12)])
    _, confidence = run(*studies(draw(), draw()), anchors=wrong)
    assert right_and_wrong(confidence)[0] >= 40


def test_features_that_are_all_alike_match_nothing():
    study, _ = studies(*[population(30)()] * 2)
    study.X = np.repeat(study.X[:, :1], 30, axis=1)
    coupling, confidence = run(study, study, evidence=("correlation",))
    assert coupling.obstacle and confidence.max() < 0.5


def test_retention_order_separates_twins():
    draw, rng = population(30), np.random.default_rng(0)
    x, y = (np.tile(draw(), (2, 1)) + 0.1 * rng.normal(size=(60, SAMPLES)) for _ in range(2))
    a, b = studies(x, y)
    rt = rng.uniform(1, 15, 60)
    a.var["rt"], b.var["rt"] = rt, 2 * np.sqrt(rt) + 0.01 * rng.normal(size=60)
    coupling, confidence = run(a, b)
    right, wrong = right_and_wrong(confidence)
    assert right >= 45 and wrong == 0
    assert "rt" in coupling.evidence


def test_opposite_polarities_never_match_where_a_study_mixes_them():
    draw = population()
    a, b = studies(draw(), draw())
    modes = np.repeat(["positive", "negative"], FEATURES // 2)
    a.var["polarity"], b.var["polarity"] = modes, np.roll(modes, 4)
    _, confidence = run(a, b, anchors=same([0]))
    assert confidence[modes[:, None] != np.roll(modes, 4)].max() == 0
    assert right_and_wrong(confidence)[0] >= 40


@pytest.mark.parametrize(
    ("features", "samples", "evidence"), [(8, 40, None), (40, 4, None), (40, 40, ("anchors",))]
)
def test_with_too_little_to_compare_only_anchors_remain(features, samples, evidence):
    draw = population(features)
    anchors = np.array([[0, 0], [1, 1], [1, 2]])
    coupling, confidence = run(*studies(draw(samples), draw(samples)), anchors, evidence=evidence)
    assert "20 features" in coupling.obstacle
    assert np.argwhere(confidence > 0.5).tolist() == [[0, 0]]


def test_evidence_can_leave_out_anchors():
    draw = population(8)
    _, confidence = run(*studies(draw(), draw()), same([0]), evidence=("correlation",))
    assert confidence.max() == 0


def test_too_many_features_are_refused():
    draw = population(8001)
    with pytest.raises(featmatch.InputError, match=r"8,001 features.*limit is 8,000"):
        run(*studies(draw(6), draw(6)))


def test_features_of_different_methods_never_match():
    draw = population()
    a, b = studies(draw(), draw())
    methods = np.repeat(["c18", "hilic"], FEATURES // 2)
    a.var["method"], b.var["method"] = methods, np.roll(methods, 4)
    _, confidence = run(a, b)
    assert confidence[methods[:, None] != np.roll(methods, 4)].max() == 0
    assert right_and_wrong(confidence)[0] >= 40
    b.var["method"] = np.char.upper(np.roll(methods, 4))
    assert right_and_wrong(run(a, b)[1])[0] >= 55


def test_confidences_allow_for_isotopes_at_partial_overlap():
    rng = np.random.default_rng(0)
    compounds, ions = population(200), rng.permutation(np.r_[:200, :100])
    own_level, own_noise = rng.normal(size=(300, 1)), rng.uniform(0.05, 0.3, (300, 1))
    x, y = (
        compounds(100)[ions] + own_level + own_noise * rng.normal(size=(300, 100)) for _ in "ab"
    )
    _, confidence = run(*studies(x[:220], np.vstack([y[:140], y[220:]])))
    is_true = np.diag(np.arange(220) < 140)
    assert is_true[confidence > 0.5].sum() >= 100
    sure = confidence > 0.8
    assert sure.sum() >= 70
    assert (~is_true[sure]).sum() <= (1 - confidence[sure]).sum() + 3


def test_wrong_anchors_make_the_untestable_ones_doubtful():
    draw = population()
    x, y = draw(), draw()
    x[0] = y[0] = 0
    a, b = studies(x, y)
    a.var.loc["F0", "usable"] = False
    right, wrong = same(range(1, 21)), np.column_stack([range(1, 21), range(21, 41)])
    trusted, doubted = (run(a, b, np.vstack([same([0]), known]))[1] for known in (right, wrong))
    assert trusted[0, 0] > 0.95 and doubted[0, 0] < 0.6
    assert doubted[tuple(wrong.T)].sum() < 1


def test_converged_says_whether_the_rounds_came_to_rest(monkeypatch):
    draw = population(30)
    a, b = studies(draw(), draw())
    coupling, _ = run(a, b)
    assert coupling.converged and coupling.iterations < priors.MOST_ROUNDS
    monkeypatch.setattr(priors, "TOLERANCE", -1)
    coupling, _ = run(a, b)
    assert not coupling.converged and coupling.iterations == priors.MOST_ROUNDS


def test_shared_names_cost_no_second_matching():
    draw, steps = population(30), []
    a, b = (
        table(draw(), prefix).assign(name=[f"compound {k}" for k in range(30)]) for prefix in "ab"
    )
    pair = match_pair(
        featmatch.preprocess(a),
        featmatch.preprocess(b),
        MatchSettings(),
        names=("a", "b"),
        progress=lambda stage, done, total: steps.append(done),
    )
    assert steps.count(0) == 1
    assert pair.findings.anchors.kept == 30 and pair.findings.name_agreement is None


def test_different_names_count_against_a_pair_and_another_spelling_does_not():
    draw = population()
    a, b = studies(draw(), draw())
    _, unnamed = run(a, b)
    first = np.flatnonzero(unnamed.diagonal() > 0.9)[:3]
    a.var["name"] = b.var["name"] = None
    a.var.loc[a.var_names[first], "name"] = ["asparagine", "C58:7 TAG", "glucose"]
    b.var.loc[b.var_names[first], "name"] = ["histidine", "TG 56:7", "dextrose"]

    coupling, named = run(a, b)
    assert ((1 - named) > 10 * (1 - unnamed)).diagonal()[first[:2]].all()
    assert named.diagonal()[first[2]] > 0.9
    assert np.count_nonzero(coupling.evidence["anchors"] < 0) >= 2
    assert run(a, b, anchors=same(first))[1].diagonal()[first].min() > 0.9
    np.testing.assert_array_equal(run(a, b, ignore_names=True)[1], unnamed)
    b.var["name_transferred"] = True
    np.testing.assert_array_equal(run(a, b)[1], unnamed)
