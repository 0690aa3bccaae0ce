"""Polar compounds on unlike columns: no homologues, crowds of isomers, and no rising curve."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import featmatch

SIZE = 300


def polar(order, *, tie_levels=0.0):
    """Two tables in which each compound has an equally strong isomer, so that only RT can tell.

    `order` gives the second table's times from the first's and the masses, all from 0 to 1.
    """
    rng = np.random.default_rng(0)
    place, early = np.sort(rng.uniform(size=SIZE)), rng.uniform(size=SIZE)
    mz = np.rint(100 + 400 * place) * 1.0005 + rng.uniform(-0.01, 0.01, SIZE)
    level = rng.normal(size=SIZE)

    def table(ids, masses, times):
        logs = rng.normal(size=len(ids))
        logs[:SIZE] = tie_levels * level + (1 - tie_levels**2) ** 0.5 * logs[:SIZE]
        mass = masses * rng.normal(1, 1e-6, len(ids))
        return pd.DataFrame(
            {"id": ids, "mz": mass, "rt": 4 + 14 * times, "Intensity": np.exp(12 + logs)}
        )

    ids = [f"c{k}" for k in range(SIZE)]
    times = np.append(order(early, place, rng), rng.uniform(size=SIZE))
    return table(ids, mz, early), table(ids + [f"i{k}" for k in range(SIZE)], np.tile(mz, 2), times)


def share_found(result):
    """The share of the compounds whose likeliest partner is the right one. Chance gives a half."""
    best = result.candidates.drop_duplicates("id_a")
    return (best["id_a"] == best["id_b"]).sum() / SIZE


def loosely(correlation):
    def order(early, place, rng):
        noise = (1 - correlation**2) ** 0.5 * rng.normal(size=SIZE)
        return norm.cdf(correlation * norm.ppf(early) + noise)

    return order


def test_a_falling_order_tells_isomers_apart_and_gives_no_common_scale():
    result = featmatch.match(*polar(lambda x, _, rng: 1 - x**2 + rng.normal(0, 0.004, SIZE)))
    matches = result.matches
    assert (matches["id_a"] == matches["id_b"]).sum() > 0.85 * SIZE
    assert (matches["id_a"] != matches["id_b"]).mean() < 0.03
    assert result.run["pairs"][0]["rt_drift"] is None


@pytest.mark.parametrize("correlation", [0.85, -0.85])
def test_a_loose_cloud_counts_by_degrees(correlation):
    result = featmatch.match(*polar(loosely(correlation)))
    assert share_found(result) > 0.62
    likely = result.candidates.query("confidence > 0.5")
    right = likely["id_a"] == likely["id_b"]
    assert likely["confidence"].mean() == pytest.approx(right.mean(), abs=0.1)
    assert result.run["pairs"][0]["rt_drift"] is None


def test_sorts_of_compounds_may_each_have_an_order_of_their_own():
    """The light ones keep their order and the heavy ones reverse it, which cancels overall."""

    def order(early, place, rng):
        return np.where(place < 0.5, early, 1 - early) + rng.normal(0, 0.05, SIZE)

    assert share_found(featmatch.match(*polar(order))) > 0.65


def test_unrelated_orders_leave_equal_isomers_unmatched():
    result = featmatch.match(*polar(loosely(0)))
    assert len(result.matches) < 0.03 * SIZE


def test_levels_count_as_far_as_they_agree_between_the_studies():
    def weight(tie):
        candidates = featmatch.match(*polar(loosely(0.95), tie_levels=tie)).candidates
        return candidates["evidence_level"].abs().fillna(0).mean()

    assert weight(0) < 0.05
    assert weight(0.95) > 0.3
