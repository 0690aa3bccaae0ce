import io
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import featmatch
from featmatch import plots
from featmatch.views.match_charts import CurveCharts


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("name", sorted(set(plots.__all__) - {"forest", "volcano"}))
@pytest.mark.parametrize("run", ["simulated", "planted", "unrelated"])
def test_a_plot_takes_and_returns_axes(name, run, ax, request):
    assert getattr(plots, name)(request.getfixturevalue(run), ax=ax) is ax
    assert ax.get_title() and (ax.has_data() or ax.texts)


def test_without_axes_a_figure_is_made(simulated):
    matplotlib.use("agg")
    figure = plots.confidence(simulated).figure
    assert pyplot.fignum_exists(figure.number)
    pyplot.close(figure)


def test_the_curves_are_the_planted_drift_and_calibration(planted):
    drift, error = Figure().subplots(2)
    rt, shift = plots.rt_drift(planted, ax=drift).lines[0].get_data()
    np.testing.assert_allclose(shift, 0.1 * rt, atol=0.05)
    np.testing.assert_allclose(plots.mz_error(planted, ax=error).lines[0].get_ydata(), 3, atol=0.5)
    assert len(drift.collections[-1].get_offsets()) == len(planted.matches)


def test_each_method_has_its_own_drift(two_methods):
    for method, slope in (("hilic", 0.1), ("c18", 0.65)):
        ax = plots.rt_drift(two_methods, method=method, ax=Figure().subplots())
        rt, shift = ax.lines[0].get_data()
        np.testing.assert_allclose(shift, slope * rt, atol=0.1)
        assert ax.get_title() == f"RT drift: {method}"
    with pytest.raises(featmatch.InputError, match="no method 'c8'; they have"):
        plots.coverage(two_methods, method="c8")


def test_thinning_keeps_the_worst_match(simulated):
    chart = CurveCharts(simulated.records, "a", "b", most_points=50).rt_residuals()
    (points,) = (layer for layer in chart.layers if layer.label == "Matches")
    assert len(points.y) == 50
    assert np.abs(points.y).max() == simulated.matches["rt_residual"].abs().max()


def test_the_overlap_bars_count_the_members(five, ax):
    widths = np.reshape([bar.get_width() for bar in plots.overlap(five, ax=ax).patches], (3, 5))
    assert (widths[0] == (five.consensus["n_studies"] == 5).sum()).all()
    assert widths.sum(axis=0).tolist() == [study.n_vars for study in five.studies.values()]


def test_the_pca_is_that_of_the_harmonised_samples_and_shows_the_qcs(simulated, ax):
    merged = simulated.merge(join="inner")
    values, kinds = merged.layers["harmonised"].astype(float), merged.obs["sample_type"]
    centred = np.nan_to_num(values - np.nanmean(values[kinds == "sample"], axis=0))
    axes = np.linalg.svd(centred[kinds == "sample"])[2][:2].T
    drawn = np.vstack([points.get_offsets() for points in plots.pca(simulated, ax=ax).collections])
    expected = np.vstack([centred[kinds == kind] @ axes for kind in ("sample", "qc")])
    np.testing.assert_allclose(np.abs(drawn), np.abs(expected), atol=1e-6)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b", "QCs"]


def test_before_harmonising_the_first_component_splits_the_studies(simulated, ax):
    plots.pca(simulated, harmonised=False, ax=ax)
    a, b, qcs_of_a, _ = (np.sign(points.get_offsets()[:, 0]) for points in ax.collections[:4])
    assert set(a) == set(-b) == set(qcs_of_a) and len(set(a)) == 1


def test_a_forced_pair_does_not_stretch_an_axis(cases, ax):
    decisions = pd.DataFrame({"id_a": ["A0"], "id_b": ["B199"], "decision": ["force"]})
    assert plots.mz_error(featmatch.match(cases, decisions=decisions), ax=ax).get_ylim()[1] < 10


def test_the_volcano_has_every_hit_and_labels_the_strongest(comparison, ax):
    plots.volcano(comparison, ax=ax)
    drawn = np.vstack([points.get_offsets() for points in ax.collections])
    for effect, p_value in comparison.hits[["effect", "p_value"]].to_numpy():
        assert np.isclose(drawn, [effect, -np.log10(p_value)]).all(axis=1).any()
    assert {"Urobilin", "Creatine", "Taurine"} <= {text.get_text() for text in ax.texts}
    assert "Butyrate" not in {text.get_text() for text in ax.texts}


def test_a_crowded_volcano_keeps_its_outliers(comparison, ax):
    rng = np.random.default_rng(0)
    crowd = comparison.effects.iloc[np.full(20_000, -1)].reset_index(drop=True)
    crowd["effect"], crowd["p_value"] = rng.normal(0, 0.1, 20_000), rng.uniform(0.1, 1, 20_000)
    crowd.loc[12_345, "effect"] = 3
    (points,) = plots.volcano(replace(comparison, effects=crowd), ax=ax).collections
    assert len(points.get_offsets()) < 10_000 and points.get_offsets()[:, 0].max() == 3


def test_the_forest_has_each_study_and_their_combination(comparison, ax):
    plots.forest(comparison, "butyrate", ax=ax)
    row = comparison.effects.set_index("name").loc["Butyrate"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "Combined"]
    effect, se = (row[[f"{c}_a", f"{c}_b", c]].to_numpy(float) for c in ("effect", "se"))
    ends = ax.lines[1].get_xdata().reshape(3, 3)[:, :2]
    np.testing.assert_allclose(ends, np.c_[effect - 1.96 * se, effect + 1.96 * se], atol=1e-3)
    with pytest.raises(featmatch.InputError, match="no feature with the id or name 'x'"):
        plots.forest(comparison, "x")


def test_a_pair_with_a_guide_is_plotted_when_it_is_named(guided):
    own, other = Figure().subplots(2)
    assert plots.rt_drift(guided, ax=own).get_ylabel() == "RT shift in b (min)"
    assert plots.rt_drift(guided, "a", "atlas", ax=other).get_ylabel() == "RT shift in atlas (min)"


def test_many_studies_need_two_names_in_any_order(five, ax):
    with pytest.raises(featmatch.InputError, match="Name two studies"):
        plots.rt_drift(five, ax=ax)
    _, b, _, d, _ = five.studies
    assert plots.rt_drift(five, d, b, ax=ax).get_xlabel() == "RT in …site_b… (min)"


def test_study_names_are_not_read_as_mathematics_or_hidden(simulated, ax):
    result = featmatch.match(*simulated.studies.values(), names=["_a", "$b^^$"])
    plots.pca(result, ax=ax).figure.savefig(io.BytesIO())
    assert len(ax.get_legend().get_texts()) == 3
