import math

import pytest
from typer.testing import CliRunner

from featmatch import InputError
from featmatch.cli.app import app
from featmatch.planning import describe_rates


def run(*options):
    return CliRunner().invoke(app, ["plan", *options], catch_exceptions=False).stdout


def test_both_rates_are_printed_with_their_caveats():
    text = run("--n-features=100", "--n-samples=1500", "--n-samples=500", "--n-time-points=20")
    matching = 100 * math.log(100) / 500 + math.sqrt(100**3 * math.log(100) / 1500 / 500)
    assert f"= {matching:.2f}\n" in text
    assert "r (m1 + m2) / n = 0.12," in text
    assert "up to constants" in text and "None is a sufficient sample size" in text
    assert "Fails" not in text


def test_a_single_visit_needs_no_rank():
    assert "rank r = 1" in run("--n-features=100", "--n-samples=50", "--n-time-points=1")


def test_failed_conditions_are_named():
    assert "Fails: max(m, n) >= d." in describe_rates(2000, 100)
    assert "Fails: rank >= 2." in describe_rates(2000, 100, rank=1)
    assert "so it says nothing" in describe_rates(3, 100, n_time_points=2)
    assert "9 (capped at the squared radius)" in describe_rates(100_000, 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give a pilot study"),
        (["--n-features=100"], "--n-samples"),
        (["--n-features=1", "--n-samples=10"], "--n-features must be from 2"),
        (["--n-features=10", "--n-samples=0"], "--n-samples must be from 1"),
        (["--n-features=10", "--n-samples=10", "--rank=6"], "cannot have rank 6"),
        (["--n-features=10", "--n-samples=10", "--overlap=0.5"], "Give a pilot study"),
        (["pilot.csv"], "give -o DIR"),
        (["pilot.csv", "-o", "out", "--rank=3"], "for planning without one"),
    ],
)
def test_incomplete_questions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        run(*options)
