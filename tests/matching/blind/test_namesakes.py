import numpy as np

from featmatch.matching.blind.problem import confirmed_namesakes


def cases_before_controls(rng):
    design = np.outer(2 * rng.normal(size=200), np.arange(40) < 20)
    return (design + rng.normal(size=(200, 40)) for _ in range(2))


def test_a_shared_design_does_not_pass_for_shared_specimens():
    a, b = cases_before_controls(np.random.default_rng(0))
    assert len(confirmed_namesakes(a, b)) == 0


def test_only_the_namesakes_that_are_one_specimen_are_confirmed():
    rng = np.random.default_rng(0)
    a, strangers = cases_before_controls(rng)
    b = a + 0.5 * rng.normal(size=a.shape)
    assert confirmed_namesakes(a, rng.permutation(b)).tolist() == list(range(40))
    b[:, 34:] = strangers[:, 34:]
    assert confirmed_namesakes(a, rng.permutation(b)).tolist() == list(range(34))
