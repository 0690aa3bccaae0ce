import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from featmatch import InputError, plan, planning, simulate
from featmatch.cli.app import app
from featmatch.planning import Plan, split


def study(**options):
    return simulate(**{"n_studies": 1, "n_features": 60, "n_samples": 40} | options).studies["a"]


def test_recovery_needs_samples_without_mz_but_not_with_it():
    result = plan(study(n_samples=600, adducts=0), sizes=[8, 300], repeats=1)
    recovery = result.recovery.set_index(["evidence", "n_samples"])["recovery"]
    assert recovery["m/z and RT"].min() > 0.9
    assert recovery["no m/z", 8] < 0.3 and recovery["no m/z", 300] > 0.8
    assert "best case" in result.summary()


@pytest.mark.parametrize(("overlap", "shared"), [(1, 60), (0.5, 20)])
def test_halves_share_no_sample_and_give_nothing_away(overlap, shared):
    whole = study(named=1)
    halves = split(
        whole, np.arange(40), np.arange(60), overlap=overlap, rng=np.random.default_rng(0)
    )
    assert halves.n_shared == shared
    assert halves.studies[0].obs_names.intersection(halves.studies[1].obs_names).empty
    assert np.mean(halves.origins[0] == halves.origins[1]) < 0.1
    for half, origin in zip(halves.studies, halves.origins, strict=True):
        source = whole[half.obs_names, origin.to_numpy()]
        np.testing.assert_array_equal(half.X, source.X)
        assert list(half.var) == ["mz", "rt"]
        ppm = 1e6 * (half.var["mz"].to_numpy() / source.var["mz"].to_numpy() - 1)
        assert 1 < ppm.std() < 3


@pytest.mark.parametrize("column", ["subject", "Patient ID"])
def test_no_person_is_drawn_twice(monkeypatch, column):
    drawn = []

    def record(halves, *_):
        drawn.append(pd.concat([half.obs[column] for half in halves.studies]))
        return 1, 1, 0

    monkeypatch.setattr(planning, "_match", record)
    visits = study(n_samples=120, n_visits=3)
    visits.obs = visits.obs.rename(columns={"subject": column})
    result = plan(visits)
    assert result.recovery["n_samples"].unique().tolist() == [5, 7, 10, 14, 20]
    assert len(drawn) == 45
    assert all(people.is_unique and people.notna().all() for people in drawn)


def test_the_answer_is_the_size_from_which_recovery_stays_high():
    trials = pd.DataFrame({"n_samples": [5, 10, 20, 40], "right": [95, 80, 91, 99]})
    trials = trials.assign(evidence="no m/z", shared=100, wrong=1, repeat=1)
    assert "90% recovered from 20 samples" in Plan(trials, []).summary()
    assert "80.0% recovered at 10 samples, the most tried" in Plan(trials[:2], []).summary()


def test_the_command_on_a_pilot_without_mz(tmp_path):
    study(n_features=30).to_df().T.to_csv(tmp_path / "pilot.csv", index_label="id")
    options = [str(tmp_path / "pilot.csv"), "-o", str(tmp_path / "out"), "--size=20", "--repeats=1"]
    run = CliRunner().invoke(app, ["plan", *options], catch_exceptions=False)
    assert "The pilot has no m/z" in run.stdout
    assert pd.read_csv(tmp_path / "out/recovery.csv")["evidence"].tolist() == ["no m/z"]
    assert (tmp_path / "out/recovery.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ({"n_samples": 11}, {}, "from 11 people"),
        ({"n_samples": 0}, {}, "from 0 people"),
        ({"n_features": 10}, {}, "at least 20"),
        ({}, {"sizes": [21]}, "from 5 to 20"),
        ({}, {"repeats": 0}, "--repeats"),
        ({}, {"overlap": 70}, "--overlap"),
        ({}, {"subject": "person"}, "--subject names the column 'person'"),
    ],
)
def test_pilots_that_cannot_answer_are_refused(design, options, message):
    with pytest.raises(InputError, match=message):
        plan(study(**design), **options)


def test_a_plan_is_written_as_table_plot_and_text_and_replaces_files_only_when_forced(tmp_path):
    counts = {"shared": 50, "right": [20, 30, 45, 50], "wrong": [5, 5, 0, 0]}
    trials = {"evidence": "no m/z", "n_samples": [10, 10, 40, 40], "repeat": [1, 2, 1, 2]}
    result = Plan(pd.DataFrame(trials | counts), ["A note."])
    result.write(tmp_path)
    table = pd.read_csv(tmp_path / "recovery.csv").drop(columns="evidence")
    np.testing.assert_allclose(table, [[10, 0.5, 0.4, 0.6, 1 / 6], [40, 0.95, 0.9, 1, 0]])
    assert (tmp_path / "recovery.png").read_bytes().startswith(b"\x89PNG")
    text = (tmp_path / "recovery.txt").read_text()
    assert "at least 90% recovered from 40 samples" in text and text.endswith("A note.\n")

    with pytest.raises(InputError, match="--force"):
        Plan(result.trials, []).write(tmp_path)
    Plan(result.trials, []).write(tmp_path, force=True)
    assert "A note." not in (tmp_path / "recovery.txt").read_text()
