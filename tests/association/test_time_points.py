import numpy as np
import pandas as pd
import pytest

from featmatch import InputError
from featmatch.association.roster import TimePoints, place_visits, visit_weights


def place(times, visits_each, bins=None):
    times = pd.Series(times, name="time")
    return place_visits(times, pd.Series(times.index // visits_each), bins)


@pytest.mark.parametrize(
    ("times", "labels"),
    [
        ([10, 0, 2.5], ["0", "2.5", "10"]),
        (["V10", "V1", "V2"], ["V1", "V2", "V10"]),
        (["day 3", "day -7", "day 0"], ["day -7", "day 0", "day 3"]),
        (pd.to_timedelta([2, 0, 1], unit="W"), ["0", "7", "14"]),
        (["T-10", "T-1", "T-2"], ["T-1", "T-2", "T-10"]),
        (["2021-03-01", "2021-01-01", "2021-01-11"], ["0", "10", "59"]),
        ([20210301, 20210101, 20210111], ["0", "10", "59"]),
        ([44256, 44197, 44207], ["0", "10", "59"]),
        (["1 Mar 2021", "01-Jan-2021", "January 11, 2021"], ["0", "10", "59"]),
        (["2021/3/1", "2021/1/1", "2021/1/11"], ["0", "10", "59"]),
        (["01.03.2021", "01.01.2021", "21.01.2021"], ["0", "20", "59"]),
        (["3/1/2021 0:00", "1/1/2021 0:00", "1/21/2021 12:00"], ["0", "20.5", "59"]),
        (pd.to_datetime(["2021-03-01", "2021-01-01", "2021-01-11"]), ["0", "10", "59"]),
        (
            pd.Categorical(["post", "pre", "mid"], ["pre", "mid", "post"], True),
            ["pre", "mid", "post"],
        ),
    ],
)
def test_times_are_put_in_order(times, labels):
    point, points = place(times, 3)
    assert (point.tolist(), points.labels) == ([2, 0, 1], labels)


def test_labels_without_an_order_stay_as_they_are():
    _, points = place(["before", "after"] * 3, 2)
    assert (points.labels, points.times) == (["before", "after"], None)


def test_uneven_clusters_of_visits_stay_whole():
    nominal = np.tile([0, 7, 28, 180], 50)
    point, _ = place(nominal + np.random.default_rng(0).uniform(-1, 1, 200) * nominal**0.5, 4)
    assert point.tolist() == [0, 1, 2, 3] * 50


def test_a_stray_time_does_not_take_a_bin():
    point, _ = place([*[0, 4, 8] * 30, 0, 4, 4000], 3)
    assert point.tolist() == [0, 1, 2] * 31


def test_the_number_of_bins_can_be_set():
    point, points = place(np.arange(90) % 9, 9, bins=3)
    assert points.labels == ["0 to 2", "3 to 5", "6 to 8"]
    assert np.bincount(point).tolist() == [30] * 3


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([f"{day}/03/2021" for day in range(1, 13)], "'1/03/2021', the day or the month"),
        (["13/01/2021", "01/13/2021"], "'01/13/2021' is not a date"),
        ([*map(str, range(11)), "n.d."], "'n.d.'"),
        (["2021-01-01", "2021-13-01"], "'2021-13-01' is not a date"),
    ],
)
def test_times_that_cannot_be_ordered_are_refused(times, message):
    with pytest.raises(InputError, match=message):
        place(times, 2)


@pytest.mark.parametrize(
    ("times", "expected"),
    [(np.array([0.0, 1, 4, 9]), [[10, 15, 30, 30], [7] * 4]), (None, [[10, 20, 30, 20], [7] * 4])],
)
def test_gaps_are_filled_from_the_subjects_own_visits(times, expected):
    subject, point, values = np.array([[0, 2, 20], [1, 1, 7], [0, 0, 10], [0, 2, 40]]).T
    weights = visit_weights(subject, point, TimePoints(list("abcd"), times, ""))
    np.testing.assert_allclose((weights @ values).reshape(2, 4), expected)
