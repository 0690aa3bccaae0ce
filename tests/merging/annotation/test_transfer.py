import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.chemistry.spectra import Spectra, with_spectra
from featmatch.merging.annotation_transfer import transfer_annotations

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


def transferred(studies, pairs, supports=0.95, min_confidence=0.8, **options):
    """Annotate one row that holds f0 of every study. `pairs` maps text such as "ab" to a match."""
    members = pd.DataFrame({"study": list(studies), "id": "f0", "consensus_id": "FM1", "row": 0})
    matches = pd.DataFrame(
        [(a, "f0", b, "f0", confidence) for (a, b), confidence in pairs.items()],
        columns=["study_a", "id_a", "study_b", "id_b", "confidence"],
    )
    members["support"] = supports
    return transfer_annotations(
        studies, members, matches, carry=(), shifts={}, min_confidence=min_confidence, **options
    )


@pytest.mark.parametrize(("least", "confidences"), [(0.7, [0.72, 0.8]), (0.8, [0.8])])
def test_a_name_through_a_third_study_must_reach_the_threshold_too(study, least, confidences):
    studies = {"a": study(1), "b": study(1), "c": study(1, name="x")}
    found = transferred(studies, {"ab": 0.9, "bc": 0.8}, [0.9, 0.85, 0.8], min_confidence=least)
    assert found.transfers["name_confidence"].tolist() == pytest.approx(confidences)
    assert found.consensus["identification_level"].tolist() == ["putative"]


@pytest.mark.parametrize(("name", "sources"), [("Urate", ["b"]), ("xanthine", [])])
def test_a_matched_record_stands_in_for_the_best_if_it_agrees(study, name, sources):
    best = study(1, name="uric acid", identification_level="1")
    studies = {"a": study(1), "b": study(1, name=name), "c": best}
    found = transferred(studies, {"ab": 0.9, "bc": 0.8}, [0.9, 0.85, 0.8])
    assert found.transfers["name_source"].tolist() == sources


def test_a_merged_studys_names_do_not_fade_as_batches_are_added(study, planted):
    merged = planted({"a": study(1, name="x"), "b": study(1)}, {"a:f0 b:f0": 0.85}).merge()
    merged.var_names = ["f0"]
    found = transferred({"c": study(1), "m": merged}, {"cm": 0.9})
    assert found.transfers["name_confidence"].tolist() == [0.9]
    assert found.consensus["name_confidence"].tolist() == [0.85]


def test_guides_give_names_and_receive_none(study):
    guides = {"g": study(1, name="x"), "h": study(1, name="y"), "i": study(1)}
    matches = pd.DataFrame({"guide": list(guides), "confidence": [0.9, 0.95, 0.99]})
    guided = {"guides": guides, "guide_matches": matches.assign(study="a", id="f0", guide_id="f0")}
    found = transferred({"a": study(1)}, {}, np.nan, **guided)
    columns = ["study", "name", "name_source", "name_confidence"]
    assert found.transfers[columns].to_numpy().tolist() == [["a", "y", "h", 0.95]]
    assert found.conflicts["study"].tolist() == ["h", "g"]

    own = study(1, name="x", identification_level="2")
    row = transferred({"a": own}, {}, np.nan, **guided).consensus.iloc[0]
    assert (row["name"], row["identification_level"]) == ("x", "2")
    assert row["name_alternatives"] == "g: x | h: y"


CHAINS = "TG 18:2_18:2_18:3"
LOSSES, OTHER_LOSSES = {597.5: 2, 599.5: 1}, {573.5: 1, 621.5: 1}


@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [
        (LOSSES, LOSSES, CHAINS),
        (OTHER_LOSSES, LOSSES, "TG 54:7"),
        ({}, LOSSES, "TG 54:7"),
        ({}, {}, "TG 54:7"),
        ({184.07: 50} | OTHER_LOSSES, {184.07: 50} | LOSSES, "TG 54:7"),
    ],
)
def test_chains_travel_only_between_agreeing_spectra(study, planted, ours, theirs, name):
    a = study(1, mz=[894.75])
    b = study(1, mz=[894.75], name=f"035_{CHAINS}", inchikey=GLUCOSE, formula="C57H96O6")
    for one, peaks in ((a, ours), (b, theirs)):
        with_spectra(one, Spectra.from_peaks([0] * len(peaks), [*peaks], [*peaks.values()], [895]))
    result = planted({"a": a, "b": b})
    for table in (result.transfers, result.consensus, result.annotated("a").var):
        row = table.iloc[0]
        assert (row["name"], row["name_in_source"]) == (name, f"035_{CHAINS}")
        assert (row["formula"], pd.notna(row.get("inchikey"))) == ("C57H96O6", name == CHAINS)
    assert result.annotated("b").var["name"].tolist() == [f"035_{CHAINS}"]


@pytest.mark.parametrize(
    ("other", "samples", "name"),
    [
        ("TG(18:3/18:2/18:2)", ["s"], CHAINS),
        ("TG 54:7", ["s"], "TG 54:7"),
        ("TG 18:1_18:3_18:3", ["s"], "TG 54:7"),
        ("TG 54:7", [], CHAINS),
    ],
)
def test_a_row_has_the_chains_that_all_its_samples_bear_out(study, other, samples, name):
    studies = {"a": study(1, name=CHAINS), "b": study(1, samples=samples, name=other)}
    assert transferred(studies, {"ab": 0.9}).consensus["name"].tolist() == [name]


def test_chosen_chains_stand(study):
    studies = {"a": study(1, name=CHAINS), "b": study(1)}
    found = transferred(studies, {"ab": 0.9}, chosen=[("a", "f0")])
    assert [*found.transfers["name"], *found.consensus["name"]] == [CHAINS] * 2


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


def test_spellings_of_one_compound_are_no_conflict(study, planted):
    ours, theirs = ["Palmitic acid", "PC 34:1"], ["palmitate", "PC(16:0/18:1)"]
    a = study(2, name=ours, identification_level="1")
    result = planted({"a": a, "b": study(2, name=theirs)})
    assert result.conflicts.empty
    assert result.consensus["identification_level"].tolist() == ["1", "1"]
    assert result.consensus["name_alternatives"].fillna("").tolist() == ["", "b: PC(16:0/18:1)"]
    assert [result.annotated(name).var["name"].tolist() for name in "ab"] == [ours, theirs]


def test_two_isomers_conflict_although_each_agrees_with_the_plain_name(study, planted):
    names = {"a": "alanine", "b": "D-alanine", "c": "L-alanine"}
    assert len(planted({s: study(1, name=name) for s, name in names.items()}).conflicts) == 3


def test_an_adduct_is_kept_without_a_name(study, planted):
    a = study(3, adduct=["[M+Na]+", None, "[M+K]+"])
    result = planted({"a": a, "b": study(2, name=[None, "x"], adduct=[None, "[M+H]+"])})
    assert result.consensus["adduct"].tolist() == ["[M+Na]+", "[M+H]+", "[M+K]+"]


@pytest.mark.parametrize(("mz", "adduct"), [(225.0616, "[M+FA]-"), (239.0772, "[M+Ac]-")])
def test_formate_and_acetate_adducts_pass_the_check(study, planted, mz, adduct):
    b = study(1, mz=[mz], name="glucose", formula="C6H12O6", adduct=adduct)
    assert planted({"a": study(1, mz=[mz]), "b": b}).transfers["mass_check"].tolist() == ["ok"]


def test_a_programs_own_code_is_no_level(study, planted):
    a, b = (study(1, name="x", identification_level=level) for level in ("130", "2"))
    assert planted({"a": a, "b": b}).consensus["name_source"].tolist() == ["b"]


def test_a_conflict_shows_where_each_record_was_measured(study, planted):
    studies = {"a": study(1, name="x"), "b": study(1, name="y", mz=[100.001], rt=[1.5])}
    conflicts = planted(studies, {"a:f0 b:f0": 0.9}).conflicts
    assert conflicts[["mz", "rt", "confidence"]].to_numpy().tolist() == [
        [100, 1, 0.9],
        [100.001, 1.5, 0.9],
    ]


def test_a_decision_settles_a_conflict(study, planted):
    a, b = study(2, name="x", identification_level="1"), study(2, name="y")
    studies = {"a": a, "b": b, "c": study(2)}
    choice = pd.DataFrame({"study_a": ["b"], "id_a": "f0", "study_b": None, "id_b": None})
    result = planted(studies, decisions=choice.assign(decision="name"))
    assert result.consensus["name"].tolist() == ["y", "x"]
    assert result.consensus["name_conflict"].tolist() == [False, True]
    assert result.consensus["name_alternatives"].tolist() == ["a: x", "b: y"]
    assert result.annotated("c").var["name"].tolist() == ["y", "x"]
    assert result.conflicts["settled"].tolist() == [True, True, False, False]
    assert result.conflicts["chosen"].tolist() == [True, False, False, False]
    both = pd.concat([choice, choice.assign(study_a="a")]).assign(decision="name")
    with pytest.raises(featmatch.InputError, match="picks the names of both a 'f0' and b 'f0'"):
        planted(studies, decisions=both).consensus  # noqa: B018
