import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from featmatch.solvers.scores import fit_logistic
from featmatch.solvers.trend import Positions, likeliest_track, on_monotone_path


def test_logistic_steps_reach_the_fit_of_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, 500))
    labels = rng.random(500) < expit([2, -1, 0] @ features)
    fitted = np.zeros(3)
    for _ in range(5):
        fitted = fit_logistic(features, labels, start=fitted, prior=np.zeros(3), widths=np.ones(3))
    expected = LogisticRegression(fit_intercept=False, tol=1e-8).fit(features.T, labels).coef_[0]
    np.testing.assert_allclose(fitted, expected, atol=1e-4)


def test_a_curve_bends_only_as_far_as_the_data_ask():
    rng = np.random.default_rng(0)
    x, knots = rng.random(600), np.linspace(0, 1, 40)
    for truth, tolerance in ((lambda v: 2 * v - 1, 0.02), (lambda v: np.sin(12 * v), 0.05)):
        noisy = truth(x) + rng.normal(0, 0.2, len(x))
        curve = Positions.place(x, knots).fit(noisy, np.full(len(x), 25.0), order=2, ridge=0.01)
        assert np.sqrt(np.mean((curve.heights - truth(knots)) ** 2)) < tolerance


def test_a_rising_path_is_found_among_four_times_as_many_strays():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 2500))
    y[:500] = x[:500] ** 3
    on_path = on_monotone_path(x, y, np.ones(len(x)), 30)
    assert on_path[:500].mean() > 0.9
    assert on_path[500:].mean() < 0.1


def test_a_bent_track_is_followed_where_half_the_groups_have_no_point_on_it():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 5)
    x = rng.random(60)[groups]
    is_true = np.arange(300) % 10 == 0
    y = x + 0.1 * np.sin(5 * x) + rng.normal(0, np.where(is_true, 0.002, 0.1))
    track = likeliest_track(x, y, np.full(300, 0.2), groups)
    assert is_true[track].sum() >= 24
    assert is_true[track].mean() > 0.65
    assert len(set(groups[track])) == len(track)
