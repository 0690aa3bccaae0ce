import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.merging.joint import match_jointly
from featmatch.model.settings import MatchSettings

N = 12


@pytest.fixture
def tie(study, planted):
    """a:f0 could be b:f0 or b:f1. Each guide matches both features f0, and all other features.

    `alike` names the pairs of studies that match without any doubt, as a copy or a batch does.
    """

    def run(guides="", alike=(), changes=None):
        links = {"a:f0 b:f0": 0.55, "a:f0 b:f1": 0.4}
        names = ["a", "b", *guides]
        for k, x in enumerate(names):
            for y in names[k + 1 :]:
                confidence = 0.9999 if x + y in alike else 0.9
                own = range(2 if x + y == "ab" else 0, N)
                links |= {f"{x}:f{i} {y}:f{i}": confidence for i in own}
        result = planted({name: study(N) for name in names}, links | (changes or {}))
        return result.candidates.set_index(["study_a", "study_b", "id_a", "id_b"]).sort_index()

    return run


def of_tie(table, column="confidence"):
    return table.loc[("a", "b", "f0"), column].loc[["f0", "f1"]].to_numpy()


def test_a_third_study_settles_what_two_cannot_and_is_named(tie):
    alone, guided = tie(), tie("g")
    assert "pair_confidence" not in alone
    assert of_tie(guided)[0] > 0.75 and of_tie(guided).sum() <= 1
    assert of_tie(guided, "pair_confidence").tolist() == [0.55, 0.4]
    assert of_tie(guided, "studies_for")[0] == of_tie(guided, "studies_against")[1] == "g"
    assert pd.isna(of_tie(guided, "studies_for")[1])


def test_batches_of_one_laboratory_count_as_one_witness(tie):
    one, independent = of_tie(tie("g"))[0], of_tie(tie("ghi"))[0]
    batches = of_tie(tie("ghi", alike=("gh", "gi", "hi")))[0]
    assert batches == pytest.approx(one, abs=0.003) and independent > one + 0.02


def test_a_copy_of_a_study_is_no_witness(tie):
    copy = {"b:f0 g:f0": 0.55, "b:f1 g:f0": 0.4, "b:f1 g:f1": 0}
    assert of_tie(tie("g", ["ag"], copy)) == pytest.approx([0.55, 0.4], abs=0.01)


def test_a_study_that_matches_neither_feature_changes_nothing(tie):
    unrelated = {f"{x}:f{i} g:f{i}": 0.0 for x in "ab" for i in range(N)}
    assert of_tie(tie("g", changes=unrelated)).tolist() == [0.55, 0.4]


@pytest.fixture(scope="module")
def four():
    return featmatch.simulate(
        n_studies=4, n_features=150, n_samples=20, overlap=0.8, seed=2
    ).studies


def with_column(study, column, values):
    study = study.copy()
    study.var[column] = values
    return study


def test_a_batch_with_its_masses_sorted_is_kept_out_and_named_once(four):
    shuffled = np.random.default_rng(0).permutation(four["c"].var["mz"])
    result = featmatch.match(four | {"c": with_column(four["c"], "mz", shuffled)}, jobs=1)
    consensus = result.consensus
    assert (consensus.loc[consensus["id_c"].notna(), "n_studies"] == 1).all()
    assert (consensus["n_studies"] == 3).sum() > 50
    (warning,) = result.run["warnings"]
    assert warning.startswith("c is kept out") and result.run["verdict"]["code"] != "matched"
    assert "kept out" in result.pairs["a", "c"].findings.verdict.text

    profiles = {name: featmatch.preprocess(study) for name, study in result.studies.items()}
    again = match_jointly(result.studies, profiles, result.pairs, MatchSettings())
    assert again.spoilt == ("c",)
    pd.testing.assert_frame_equal(
        again.pairs["a", "b"].candidates, result.pairs["a", "b"].candidates
    )


def test_such_a_batch_is_kept_out_of_a_merged_table_too(four):
    shuffled = np.random.default_rng(0).permutation(four["c"].var["mz"])
    merged = featmatch.match(four["a"], four["b"]).merge()
    result = featmatch.match({"old": merged, "c": with_column(four["c"], "mz", shuffled)})
    assert result.matches.empty and result.run["warnings"][0].startswith("c is kept out")


def test_a_batch_on_another_column_still_matches(four):
    shuffled = np.random.default_rng(0).permutation(four["c"].var["rt"])
    result = featmatch.match(four | {"c": with_column(four["c"], "rt", shuffled)}, jobs=1)
    assert (result.consensus["n_studies"] == 4).sum() > 40 and result.run["scale_study"] != "c"
