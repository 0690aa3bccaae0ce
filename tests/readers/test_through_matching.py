"""What the readers find out about a file reaches the matches."""

from pathlib import Path

import pandas as pd
import pytest

import featmatch

EXAMPLES = Path(__file__).parents[2] / "example_data"


def pairs(a, b):
    matches = featmatch.match(a, b, names=["a", "b"]).matches
    return set(zip(matches["id_a"], matches["id_b"], strict=True))


@pytest.fixture(scope="module")
def tables():
    return [pd.read_csv(EXAMPLES / name) for name in ("a.csv", "b.csv")]


@pytest.fixture(scope="module")
def clean():
    found = pairs(EXAMPLES / "a.csv", EXAMPLES / "b.csv")
    assert len(found) > 50
    return found


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_the_example_as_a_spreadsheet_saves_it(encoding, tables, clean, write):
    table = tables[0].rename(columns={"id": " ID", "mz": "M/Z ", "rt": "Rt", "name": "NAME"})
    lines = table.to_csv(index=False, sep=";", decimal=",").splitlines()
    text = "\r\n".join(["Étude A;;", "", *lines[:9], ";;;", "", *lines[9:], ""])
    assert pairs(write(text.encode(encoding)), EXAMPLES / "b.csv") == clean


def test_neutral_masses_match_each_other(tables, clean):
    neutral = [table.rename(columns={"mz": "neutral mass"}) for table in tables]
    assert pairs(*neutral) == clean


def test_polarities_never_match_across(tables, clean):
    a, b = (
        table.assign(polarity=["positive" if row % 4 else "negative" for row in table.index])
        for table in tables
    )
    mode_a, mode_b = (table.set_index("id")["polarity"] for table in (a, b))
    found = pairs(a, b)
    assert len(found & clean) > len(clean) / 3
    assert all(mode_a[one] == mode_b[other] for one, other in found)
