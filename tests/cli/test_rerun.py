import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from featmatch.cli.app import app
from featmatch.cli.match import rerun_command

MATCH = get_command(app).commands["match"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "jdoe"
    (home / "project").mkdir(parents=True)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    monkeypatch.chdir(home / "project")
    return home


def parsed(*words):
    return MATCH.make_context("match", [str(word) for word in words])


def test_the_command_parses_to_the_options_that_were_given():
    given = parsed(
        *shlex.split(
            "a.csv '../my data/b.csv' -o out --fdr 0.01 --ignore-names --mz-shift b=-2.01 "
            "--samples a=s.csv --samples t.csv --reference a --sample-columns 'QC*' --join inner"
        )
    )
    words = rerun_command(given).words
    assert words[:2] == ("featmatch", "match") and "--min-confidence" not in words
    assert parsed(*words[2:]).params == given.params


def test_a_private_address_is_left_out():
    extra = ["--decisions", "old.csv", "--force", "--scheduler", "tcp://cluster.invalid:8786"]
    command = rerun_command(parsed("a.csv", "b.csv", "-o", "out", *extra))
    assert shlex.join(command.words) == "featmatch match a.csv b.csv -o out --decisions old.csv"


def test_no_absolute_path_or_user_name_is_kept(home):
    elsewhere = home.parent / "scratch" / "c.csv"
    studies = [Path("a.csv").absolute(), home / "data/b.csv", elsewhere, "../../jdoe/d.csv"]
    command = rerun_command(parsed(*studies, "-o", "out", "--annotations", f"a={home}/n.csv"))
    assert command.words[2:6] == ("a.csv", "~/data/b.csv", "c.csv", "~/d.csv")
    assert command.words[-1] == "a=~/n.csv" and command.without_folder == ("c.csv",)


def test_a_reference_given_by_its_file_loses_its_folder_too(home):
    elsewhere = home.parent / "scratch" / "c.csv"
    for given, shown in ((elsewhere, "c.csv"), ("c", "c")):
        command = rerun_command(parsed("a.csv", elsewhere, "-o", "out", "--reference", given))
        assert command.words[-2:] == ("--reference", shown)
        assert command.without_folder == ("c.csv",)


def test_files_of_one_name_keep_the_folder_that_tells_them_apart(home):
    studies = [home.parent / "share" / name / "table.csv" for name in ("north", "south")]
    command = rerun_command(parsed(*studies, "-o", "out"))
    assert command.words[2:4] == command.without_folder == ("north/table.csv", "south/table.csv")
