import numpy as np
import pytest

from featmatch.solvers.dense_evidence import fitted_agreement
from featmatch.solvers.partial_matching import Pairs

OWN, ONES = np.arange(200), np.ones(200)
PARTNERS = Pairs(OWN, OWN, (200, 200))


def fit(x, y):
    return fitted_agreement(x, y, (ONES, ONES), PARTNERS, 0.9 * ONES)


def test_an_unrelated_quantity_gains_nothing():
    assert fit(*np.random.default_rng(0).normal(size=(2, 200)))[1] < 0


def test_a_quantity_counts_whatever_its_origin_and_unit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = np.where(OWN == 0, np.nan, 100 + 60 * (x + 0.05 * rng.normal(size=200)))
    table, gain = fit(x, y)
    scores = np.zeros((200, 200), dtype=np.float32)
    table.add_to(scores)
    assert gain > 400 and scores.diagonal().mean() > 2
    np.testing.assert_array_equal(table.at(PARTNERS), scores.diagonal())
    assert np.exp(scores).mean() == pytest.approx(1, abs=0.02)
    assert not scores[:, 0].any()
