import pandas as pd
import pytest

import featmatch


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a f0 b nope force"], "b has no feature 'nope'"),
        (["a f0 z f0 force"], "no study is named 'z'"),
        (["a f0 a f1 force"], "from different studies"),
        (["a f0 b f0 name"], "about one feature"),
        (["a f0   name"], "has no name"),
        (["a f0   reject"], "a pair needs two"),
        (["a f0 b f0 maybe"], "Write force or reject"),
        (["a f0 b f0 force", "b f0 a f0 reject"], "other rows force"),
        (["a f0 b f0 force", "a f0 b f1 force"], "two features of b"),
        (["a f0 b f0 force", "b f0 c f0 force", "c f0 a f1 force"], "two features of a"),
        (["a f0 b f0 force", "b f0 c f0 force", "a f0 c f0 reject"], "other rows force"),
    ],
)
def test_faulty_decisions_are_refused_with_their_row(study, planted, tmp_path, rows, message):
    path = tmp_path / "decisions.csv"
    path.write_text("\n".join(["study_a id_a study_b id_b decision", *rows]).replace(" ", ","))
    with pytest.raises(
        featmatch.InputError, match=f"decisions.csv, row {len(rows) + 1}.*{message}"
    ):
        planted({name: study() for name in "abc"}, decisions=path)


def test_rows_of_matches_csv_serve_as_decisions(tmp_path):
    studies = featmatch.simulate(n_features=150, n_samples=20).studies
    first = featmatch.match(studies)
    first.write(tmp_path, report=False)
    table = pd.read_csv(tmp_path / "matches.csv", dtype=str)
    table.loc[1, "id_b"] = table.loc[2, "id_b"]
    table.loc[:1, "decision"] = ["Reject", "force"]
    table.to_csv(tmp_path / "decisions.csv", index=False)
    second = featmatch.match(studies, decisions=tmp_path / "decisions.csv")
    partner = second.consensus.dropna(subset="id_a").set_index("id_a")["id_b"]
    assert partner[table.loc[0, "id_a"]] != table.loc[0, "id_b"]
    assert partner[table.loc[1, "id_a"]] == table.loc[2, "id_b"]


@pytest.mark.parametrize(
    "text",
    [
        "study_a,id_a,study_b,id_b,decision\nb,f0,,,name\n",
        "Study A;ID A;Decision\r\nB ; f0 ;Name\r\n;;\r\n",
        "id_a,id_b,decision\n,f0,name\nf1,f1,\n",
    ],
)
def test_a_chosen_name_wins(study, planted, tmp_path, text):
    studies = {"a": study(1, name=["Leucine"]), "b": study(1, name=["Isoleucine"])}
    (tmp_path / "decisions.csv").write_text(text, encoding="utf-8-sig", newline="")
    result = planted(studies, decisions=tmp_path / "decisions.csv")
    assert result.records.run.chosen_names == [("b", "f0")]
    assert list(result.consensus["name"]) == ["Isoleucine"]
