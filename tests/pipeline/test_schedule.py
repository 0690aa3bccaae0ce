from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from featmatch import InputError
from featmatch.merging.methods import choose_scale_study
from featmatch.model.settings import RunSettings
from featmatch.pipeline.schedule import next_pairs
from featmatch.pipeline.user_pairs import Opinions


@pytest.fixture
def batches(study):
    """Batches b0, b1, ..., of which b0 is the largest."""
    return lambda count: {
        f"b{n}": study(1 + (n == 0), mz=100.0 + n * 7 % count) for n in range(count)
    }


def all_rounds(studies, other_column=(), *, matched=None, guides=(), hub=None, **settings):
    """The pairs that a run would match. Only batches of one column have a drift curve."""
    matched, asked = dict(matched or {}), (RunSettings(**settings), Opinions((), ()))
    while tasks := next_pairs(studies, *asked, matched, guides=guides, hub=hub):
        for task in tasks:
            a, b = (name in other_column for name in task.names)
            fit = SimpleNamespace(rt_drift=a == b, n_matches=1)
            matched[task.names] = SimpleNamespace(findings=SimpleNamespace(route="mz", fits=[fit]))
    return matched


def test_the_pairs_grow_linearly_beyond_ten_studies(batches):
    studies = list(batches(60).items())
    counts = [len(all_rounds(dict(studies[:count]))) for count in (2, 5, 10, 11, 30, 60)]
    assert counts == [1, 10, 45, 45, 45, 65]
    assert len(all_rounds(dict(studies[:12]), all_pairs=True)) == 66


def test_the_order_of_the_inputs_does_not_change_the_pairs(batches):
    studies = batches(15)
    forward, backward = all_rounds(studies), all_rounds(dict(reversed(studies.items())))
    assert set(map(frozenset, forward)) == set(map(frozenset, backward))


@pytest.mark.parametrize("odd", ["b0", "b5"])
def test_a_study_on_another_column_gets_a_few_more_partners_and_is_not_the_scale(batches, odd):
    studies = batches(24)
    matched = all_rounds(studies, [odd])
    assert len(matched) <= 50 and sum(odd in names for names in matched) >= 5
    assert choose_scale_study(studies, matched, None) != odd


def test_half_of_the_batches_on_another_column_still_take_linear_time(batches):
    studies = batches(60)
    assert len(all_rounds(studies, list(studies)[::2])) < 6 * 60


def test_a_batch_added_to_a_result_is_matched_with_its_scale_study_alone(batches):
    studies = batches(50)
    before = all_rounds(dict(list(studies.items())[:-1]))
    hub = choose_scale_study(dict(list(studies.items())[:-1]), before, None)
    assert all_rounds(studies, matched=before, hub=hub).keys() - before.keys() == {(hub, "b49")}


def test_every_guide_is_matched_with_both_studies(batches):
    studies = batches(30)
    matched = all_rounds(studies, guides=list(studies)[2:])
    assert matched.keys() >= {(own, guide) for own in ("b0", "b1") for guide in list(studies)[2:]}
    assert len(matched) < 5 * 30


def test_what_the_largest_batch_lacks_is_grouped_across_all_batches(study, planted):
    rng = np.random.default_rng(0)
    mz, rt = rng.uniform(100, 900, 120), rng.uniform(1, 9, 120)
    studies = {}
    for number in range(11):
        found = rng.choice(120, 40 + (number == 0), replace=False)
        studies[f"b{number}"] = study(
            len(found),
            id=[f"c{n}" for n in found],
            mz=mz[found] * rng.normal(1, 1e-6, len(found)),
            rt=rt[found] + rng.normal(0, 0.01, len(found)),
        )
    result = planted(studies)
    assert len(result.pairs) < 55
    with pytest.raises(InputError, match=r"not matched directly.*--all-pairs"):
        result.coupling(
            *next(pair for pair in combinations(studies, 2) if pair not in result.pairs)
        )
    pairing = pd.crosstab(result.members["id"], result.members["consensus_id"]) > 0
    assert (pairing.sum(axis=0) == 1).all() and (pairing.sum(axis=1) == 1).all()
