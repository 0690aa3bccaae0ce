import numpy as np
import pandas as pd
import pytest

import featmatch

GLUCOSE, FRUCTOSE = "WQZGKKKJIJFFOK-GASJEMHNSA-N", "RFSUNEUAIZKAJO-ARQDHWQXSA-N"
RECORD = {
    "name": "glucose",
    "adduct": "[M+Na]+",
    "formula": "C6H12O6",
    "inchikey": GLUCOSE,
    "database_id": "HMDB0000122",
    "pathway": "glycolysis",
}


def test_a_record_travels_whole_from_a_library_and_is_putative(study, planted):
    library = study(1, samples=[], mz=[203.0526], identification_level="1", **RECORD)
    studies = {"a": study(1, mz=[203.0530]), "library": library}
    result = planted(studies, {"a:f0 library:f0": 0.9}, carry="pathway")
    expected = RECORD | {
        "name_source": "library",
        "name_source_id": "f0",
        "name_confidence": 0.9,
        "name_transferred": True,
        "identification_level": "putative",
        "source_identification_level": "1",
        "mass_check": "ok",
        "mass_error_ppm": 1.9,
    }
    for table in (result.annotated("a").var, result.merge().var):
        assert table.iloc[0][list(expected)].to_dict() == expected
    own = result.annotated("library").var.iloc[0]
    assert (own["identification_level"], own["name_transferred"]) == ("1", False)
    assert "name" not in studies["a"].var


def test_an_unaccepted_pair_carries_nothing(study, planted):
    result = planted({"a": study(1), "b": study(1, name="x")}, {"a:f0 b:f0": 0.7})
    assert result.transfers.empty
    assert result.annotated("a").var["name"].isna().all()


def test_fields_of_two_sources_are_never_mixed(study, planted):
    b = study(1, name="x", identification_level="3", database_id="B1")
    c = study(1, name="X", identification_level="MSI 1")
    row = planted({"a": study(1), "b": b, "c": c}).consensus.iloc[0]
    assert (row["name"], row["name_source"]) == ("X", "c")
    assert pd.isna(row["database_id"])


@pytest.mark.parametrize(
    ("one", "other", "conflict"),
    [
        (("L-Leucine", None), ("l-leu cine", None), False),
        (("leucine", None), ("isoleucine", None), True),
        (("glucose", GLUCOSE), ("dextrose", GLUCOSE), False),
        (("glucose", GLUCOSE), ("dextrose", GLUCOSE[:14]), False),
        (("hexose", GLUCOSE), ("hexose", FRUCTOSE), True),
        (("glucose", GLUCOSE), ("fructose", None), True),
    ],
)
def test_disagreement_is_flagged_and_nothing_overwritten(study, planted, one, other, conflict):
    given = {"a": one, "b": other}
    result = planted({s: study(1, name=name, inchikey=key) for s, (name, key) in given.items()})
    row = result.consensus.iloc[0]
    assert row["name_conflict"] == conflict
    assert len(result.conflicts) == 2 * conflict
    assert result.transfers.empty
    assert result.annotated("b").var["name"].tolist() == [other[0]]
    if conflict:
        assert row["name_alternatives"].startswith(f"b: {other[0]}")


@pytest.mark.parametrize(
    ("mz", "adduct", "verdict"),
    [
        (181.0707, "[M+H]+", "ok"),
        (179.0561, "[M-H]1-", "ok"),
        (181.0707, "[M+Na]+", "mismatch"),
        (181.1, "[M+H]+", "mismatch"),
        (203.0526, None, "ok"),
        (250.0, None, "no common adduct"),
    ],
)
def test_the_formula_is_checked_against_the_receiver(study, planted, mz, adduct, verdict):
    b = study(1, mz=[mz], name="glucose", formula="C6 H12 O6", adduct=adduct)
    result = planted({"a": study(1, mz=[mz]), "b": b})
    assert result.transfers["mass_check"].tolist() == [verdict]
    assert result.consensus["mass_check"].tolist() == [verdict]


def test_a_charged_formula_is_its_own_ion(study, planted):
    b = study(1, mz=[104.107], name="choline", formula="C5H14NO+", adduct="[M+H]+")
    assert planted({"a": study(1, mz=[104.107]), "b": b}).transfers["mass_check"].tolist() == ["ok"]


def test_an_own_formula_that_rules_out_the_name_is_a_conflict(study, planted):
    a = study(2, formula=["C6 H12 O6", "C9H8O4"])
    result = planted({"a": a, "b": study(2, name="glucose", formula="C6H12O6")})
    assert result.consensus["name_conflict"].tolist() == [False, True]
    assert result.consensus["name_alternatives"].iloc[1] == "a: C9H8O4"
    assert result.annotated("a").var["formula"].tolist() == ["C6 H12 O6", "C9H8O4"]


def test_unit_masses_pass_the_check(study, planted):
    mz = 181.0 + np.arange(12)
    b = study(12, mz=mz, name="glucose", formula="C6H12O6", adduct="[M+H]+")
    checks = planted({"a": study(12, mz=mz), "b": b}).transfers["mass_check"]
    assert checks.tolist() == ["ok"] + ["mismatch"] * 11


def test_an_adduct_does_not_cross_a_shift(study, planted):
    b = study(1, mz=[181.0707], name="glucose", formula="C6H12O6", adduct="[M+H]+")
    received = planted({"a": study(1, mz=[179.0561]), "b": b}, mz_shift=2.0146).transfers.iloc[0]
    assert pd.isna(received["adduct"])
    assert received["mass_check"] == "ok"


def test_a_name_through_the_reference_has_both_matches_doubt(study, planted):
    studies = {"a": study(1), "r": study(1), "c": study(1, name="x")}
    result = planted(studies, {"a:f0 r:f0": 0.9, "r:f0 c:f0": 0.8}, reference="r")
    assert result.transfers["name_confidence"].tolist() == pytest.approx([0.72, 0.8])


def test_a_second_hand_name_keeps_its_origin_and_yields_to_an_own_one(study, planted):
    a = planted({"a": study(2), "b": study(2, name=["x", "y"])}).annotated("a")
    result = planted({"a": a, "c": study(2, name=[None, "z"])})
    assert result.consensus["name"].tolist() == ["x", "z"]
    assert result.consensus["name_source"].tolist() == ["b", "c"]
    assert result.transfers["name_confidence"].tolist() == pytest.approx([0.99**2])


def test_an_annotations_file_fills_gaps_and_overwrites_nothing(study, planted):
    table = pd.DataFrame({"id": ["f0", "f1", "gone"], "name": ["x", "other", "z"], "note": "n"})
    studies = {"a": study(2), "b": study(2, name=[None, "own"])}
    result = planted(studies, annotations={"b": table}, carry=["note"])
    assert result.annotated("a").var["name"].tolist() == ["x", "own"]
    assert result.consensus["name_conflict"].tolist() == [False, True]
    assert result.consensus["name_alternatives"].iloc[1] == "b (annotations file): other"
    assert result.consensus["note"].iloc[0] == "n"
    assert "'gone'" in result.run["warnings"][0]
    with pytest.raises(featmatch.InputError, match="none of its ids"):
        planted(studies, annotations={"b": table[2:]})


def test_an_unknown_carried_column_is_refused(study, planted):
    with pytest.raises(featmatch.InputError, match=r"--carry names 'path'.*'pathway'"):
        planted({"a": study(), "b": study(pathway="p")}, carry="path")
