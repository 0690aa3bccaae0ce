import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.matching.known_pairs import pairs_by_name


def features(*rows, transferred=False):
    return pd.DataFrame(rows, columns=["name", "adduct"]).assign(name_transferred=transferred)


def test_a_name_counts_where_it_is_unique_or_the_adduct_agrees():
    a = features(
        ("Serine", None), ("Urate", "[M+H]+"), ("Urate", "[M+Na]+"), ("Hexose", None),
        ("Hexose", None), ("Taurine", "[M+H]+"), (None, None),
    )  # fmt: skip
    b = features(
        (None, None), ("Taurine", "[M+Na]+"), ("Hexose", None), ("urate", "M+Na"),
        (" serine", "[M+H]+"),
    )  # fmt: skip
    assert pairs_by_name(a, b).tolist() == [[0, 4], [2, 3]]


def test_a_transferred_name_never_counts():
    named = ("Serine", None)
    assert len(pairs_by_name(features(named), features(named, transferred=True))) == 0


def name(case, pairs):
    for study, ids in zip((case.a, case.b), zip(*pairs, strict=True), strict=True):
        names = pd.Series([f"compound {k}" for k in range(len(ids))], index=ids)
        study.var["name"] = names.reindex(study.var_names)


@pytest.fixture
def ambiguous(planted):
    return planted(isomers=0.6, rt_noise=0.5, n_samples=3)


def test_shared_names_settle_doubtful_pairs_unless_ignored(ambiguous):
    plain = ambiguous.match()
    doubtful = [pair for pair in ambiguous.pairs if 0.3 < plain.confidence(*pair) < 0.7]
    assert len(doubtful) > 15
    name(ambiguous, doubtful)
    named, hidden = ambiguous.match(), ambiguous.match(ignore_names=True)
    assert len(named.found & set(doubtful)) > 0.9 * len(doubtful)
    assert hidden.found == plain.found
    agreeing = sum(plain.confidence(*pair) > 0.5 for pair in doubtful)
    assert named.summary.name_agreement == hidden.summary.name_agreement
    assert named.summary.name_agreement.agree == agreeing


def test_a_shared_name_at_another_mass_is_no_anchor(planted):
    case = planted()
    wrong = (case.pairs[0][0], case.pairs[1][1])
    name(case, [wrong])
    outcome = case.match()
    assert outcome.confidence(*wrong) == 0
    assert outcome.summary.anchors.given == 0


def test_wrong_anchors_lose_to_the_data(planted):
    case = planted(isomers=0.5)
    plain = case.match()
    poor = plain.candidates.query("confidence < 1e-4").drop_duplicates("id_a")
    wrong = list(poor.drop_duplicates("id_b")[["id_a", "id_b"]].itertuples(index=False, name=None))
    outcome = case.match(anchors=wrong[:8] + case.pairs[:20])
    assert not outcome.found & set(wrong[:8])
    assert outcome.recall > plain.recall - 0.01
    assert "of the 28 known pairs" in outcome.summary.warnings[0]


def test_an_unknown_anchor_is_named(planted):
    with pytest.raises(featmatch.InputError, match="b has no feature 'nothing'"):
        planted().match(anchors=[("A001", "nothing")])


def test_spellings_of_one_compound_are_anchors_and_isomers_are_not():
    a = features(("Palmitic acid", None), ("PC 34:1", None), ("D-Serine", None))
    b = features(("L-serine", None), ("PC(16:0/18:1)", None), ("palmitate", None))
    assert pairs_by_name(a, b).tolist() == [[0, 2], [1, 1]]


def test_the_very_same_name_comes_before_one_that_only_agrees():
    a = features(("PC 16:0_18:1", None), ("PC 34:1", None))
    assert pairs_by_name(a, features(("PC 16:0_18:1", None))).tolist() == [[0, 0]]


def test_among_the_ions_of_one_name_the_mass_decides():
    a, b = features(("Betaine", "[M+H]+"), ("Betaine", "[M+Na]+")), features(("betaine", None))
    assert len(pairs_by_name(a, b)) == 0
    assert pairs_by_name(a, b, (np.array([118.09, 140.07]), np.array([140.07]))).tolist() == [
        [1, 0]
    ]
