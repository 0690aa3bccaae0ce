import numpy as np
import pytest

from featmatch.solvers.dense_evidence import leading_pairs, subtract_rivals


@pytest.mark.parametrize("shape", [(30, 40), (700, 300)])
def test_leading_pairs_hold_the_best_of_every_row_and_column(shape):
    scores = np.random.default_rng(0).normal(size=shape)
    pairs = leading_pairs(scores, 10)
    listed = np.zeros(shape, dtype=bool)
    listed[pairs.rows, pairs.columns] = True
    for axis in (0, 1):
        best = np.argsort(-scores, axis=axis).take(range(10), axis=axis)
        assert np.take_along_axis(listed, best, axis).all()
    assert len(pairs) <= 11 * sum(shape)


def test_a_lead_is_the_score_less_the_runners_up():
    scores = np.random.default_rng(0).gumbel(scale=3, size=(200, 250))
    of_rows = np.sort(scores, axis=1)[:, -10:-1].mean(axis=1)
    of_columns = np.sort(scores, axis=0)[-10:-1].mean(axis=0)
    expected = scores - (of_rows[:, None] + of_columns) / 2
    unit = subtract_rivals(scores, 10)
    np.testing.assert_allclose(scores, expected, atol=1e-12)
    assert unit == pytest.approx(3, rel=0.2)
