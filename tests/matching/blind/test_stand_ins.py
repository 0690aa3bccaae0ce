import numpy as np
import pytest

from featmatch.matching.blind.route import ScoredMatching, StandIns
from featmatch.matching.blind.search import Matching
from featmatch.solvers.partial_matching import Pairs


def found(features, steady, leads=15.0, traits=0.0):
    own = np.arange(features)
    matching = Matching(Pairs(own, own, (features, features)), np.where(own < steady, 0.99, 0.01))
    return ScoredMatching(matching, leads + np.zeros(features), traits + np.zeros(features), {})


DECOYS = [found(200, 70), found(200, 50)]


def confidence(real):
    return StandIns.of(real, DECOYS).confidence(real)


def test_matches_must_outnumber_those_of_decoys():
    assert confidence(found(400, 120)).max() < 0.2
    assert confidence(found(400, 240)).max() > 0.8


def test_stand_ins_lower_confidences_only_where_many_features_lack_a_partner():
    assert 0.8 < confidence(found(400, 240))[0] < 0.95
    assert confidence(found(400, 390))[0] == pytest.approx(0.99, abs=0.005)


def test_doubt_grows_by_degrees():
    tops = np.array([confidence(found(400, steady))[0] for steady in range(60, 400, 4)])
    assert tops[0] < 0.02 and tops[-1] > 0.98
    assert np.diff(tops).min() >= 0 and np.diff(tops).max() < 0.08


def test_pairs_that_lead_by_more_than_decoys_do_are_believed_though_few():
    assert confidence(found(400, 120, leads=45.0))[0] > 0.75


@pytest.mark.parametrize("field", ["leads", "traits"])
def test_the_weaker_pairs_are_the_likelier_stand_ins(field):
    varied = confidence(found(400, 200, **{field: np.tile([12.0, 18.0], 200)}))
    assert 1 - varied[0] > 2 * (1 - varied[1])


def test_decoys_count_as_many_as_the_unmatched_features_have_room_for():
    stand_ins = StandIns.of(found(400, 200), DECOYS)
    room = 0.5 * 0.5
    likely = (stand_ins.decoy_confidence(DECOYS, 400) > 0.5).sum()
    assert likely == pytest.approx(400 * 0.3 * room, abs=2)
