import pytest

from featmatch import InputError
from featmatch.association import lower_bound


def failed(bound):
    return [condition for condition, holds in bound.conditions.items() if not holds]


def test_the_formula_with_its_constants_in_decimals():
    expected = (0.105639 * 0.81 * (3 * 68 + 2) - 0.256998 - 1) / (8 * 500 * 2 * 0.797885)
    bound = lower_bound(500, 50, 20, rank=3, radius=4, sigma=2)
    assert bound.value == pytest.approx(expected, rel=1e-5)
    assert bound.applies


def test_a_negative_formula_says_nothing():
    bound = lower_bound(100, 3, 3, rank=2, radius=4)
    assert bound.formula < 0 == bound.value
    assert failed(bound) == ["the formula is positive"]


def test_the_squared_radius_is_the_cap():
    bound = lower_bound(2, 10_000, 10, rank=5, radius=3)
    assert bound.value == 9 < bound.formula


def test_the_conditions_of_the_proof_are_checked():
    assert failed(lower_bound(100, 40, 20, rank=1, radius=2)) == ["rank >= 2", "radius > sqrt(8)"]


@pytest.mark.parametrize("change", [{"n": 0}, {"rank": 21}, {"radius": 0}, {"sigma": float("nan")}])
def test_impossible_dimensions_are_refused(change):
    with pytest.raises(InputError):
        lower_bound(**{"n": 100, "m1": 40, "m2": 20, "rank": 2, "radius": 3} | change)
