from zlib import crc32

import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.matching import side
from featmatch.matching.masses import NOMINAL_MASS, PROTON


@pytest.mark.parametrize(
    ("error_ppm", "offset_ppm"), [(0.3, 0), (2, 5), (8, -15), (30, 0), (150, 0), (1, 50)]
)
def test_the_window_is_found_at_any_accuracy(planted, error_ppm, offset_ppm):
    outcome = planted(mz_error_ppm=error_ppm, mz_offset_ppm=offset_ppm).match()
    assert outcome.recall > 0.93
    assert outcome.precision > 0.98


@pytest.mark.parametrize("decimals", [0, 1, 2, 3])
@pytest.mark.parametrize("rounded", ["a", "ab"])
def test_rounded_masses_match(planted, decimals, rounded):
    case = planted()
    for name in rounded:
        table = getattr(case, name).var
        table["mz"] = table["mz"].round(decimals)
    outcome = case.match()
    assert outcome.recall > 0.93
    assert outcome.precision > 0.98


def test_the_calibration_is_learnt(planted):
    calibration = planted(mz_offset_ppm=12).match().summary.mz_calibration
    assert np.median(calibration.ppm) == pytest.approx(12, abs=2)


@pytest.mark.parametrize(("tolerance", "ppm", "daltons"), [("3ppm", 3, 0), ("0.001Da", 0, 0.001)])
def test_a_given_tolerance_is_obeyed(planted, tolerance, ppm, daltons):
    listed = planted().match(mz_tolerance=tolerance).candidates
    gap = (listed["mz_b"] - listed["mz_a"]).abs() / (daltons + ppm * 1e-6 * listed["mz_a"])
    assert 0.9 < gap.max() < 1.0001


@pytest.mark.parametrize("protons", [-2, -1, 1, 2])
def test_a_shift_of_protons_stops_the_run_until_it_is_given(planted, protons):
    case = planted()
    case.b.var["mz"] += protons * PROTON
    with pytest.raises(featmatch.InputError, match=f"--mz-shift {protons * PROTON:.6f}"):
        case.match()
    assert case.match(mz_shift=protons * PROTON).recall > 0.93


def test_neutral_masses_match_each_other_but_not_ions(planted):
    case = planted()
    case.a.var = case.a.var.assign(neutral_mass=case.a.var["mz"] - PROTON, mz=np.nan)
    with pytest.raises(featmatch.InputError, match="only neutral masses"):
        case.match()
    assert case.match(mz_shift=PROTON).recall > 0.93
    case.b.var = case.b.var.assign(neutral_mass=case.b.var["mz"] - PROTON, mz=np.nan)
    assert case.match().recall > 0.93


def test_one_study_without_masses_is_a_missed_column(planted):
    case = planted()
    case.b.var["mz"] = np.nan
    with pytest.raises(featmatch.InputError, match=r"--mz-column b=COLUMN.*--ignore-mz"):
        case.match()


def test_features_without_a_mass_are_left_and_counted(planted):
    case = planted()
    blank = case.a.var_names[:20]
    case.a.var.loc[blank, "mz"] = np.nan
    outcome = case.match()
    assert not outcome.candidates["id_a"].isin(blank).any()
    assert outcome.recall > 0.88
    assert "for lack of an m/z: 20" in outcome.summary.warnings[0]


def test_polarities_never_cross(planted):
    case = planted()
    rng = np.random.default_rng(0)
    sign = rng.choice(["positive", "negative"], len(case.pairs))
    ids_a, ids_b = map(list, zip(*case.pairs, strict=True))
    case.a.var["polarity"] = case.b.var["polarity"] = "positive"
    case.a.var.loc[ids_a, "polarity"] = case.b.var.loc[ids_b, "polarity"] = sign
    crossed = np.flatnonzero(sign == "positive")[:10]
    case.b.var.loc[np.array(ids_b)[crossed], "polarity"] = "negative"
    outcome = case.match()
    assert outcome.recall > 0.9
    assert all(outcome.confidence(*case.pairs[k]) == 0 for k in crossed)


def test_a_shift_of_two_protons_pairs_negative_ions_with_positive(planted):
    case = planted()
    case.a.var["polarity"] = np.where(np.arange(400) < 100, "positive", "negative")
    case.b.var = case.b.var.assign(polarity="positive", mz=case.b.var["mz"] + 2 * PROTON)
    matched = case.match(mz_shift=2 * PROTON).matches["id_a"]
    assert len(matched) > 180
    assert set(case.a.var.loc[matched, "polarity"]) == {"negative"}


def test_limits_are_refused(planted, monkeypatch):
    monkeypatch.setattr("featmatch.matching.masses.MAX_CANDIDATES", 1000)
    with pytest.raises(featmatch.InputError, match="candidate pairs, and the limit is 1,000"):
        planted().match(mz_tolerance="20Da")
    monkeypatch.setattr(side, "MAX_FEATURES", 399)
    with pytest.raises(featmatch.InputError, match="400 features, and the limit is 399"):
        planted().match()


@pytest.mark.parametrize(("offset", "scatter"), [(0.06, 0), (0, 0.02), (0, 0.06), (0.1, 0.1)])
def test_poorly_measured_masses_match(planted, offset, scatter):
    case = planted(n_features=1000, isomers=0.4)
    case.b.var["mz"] += np.random.default_rng(0).normal(offset, scatter, 1000)
    outcome = case.match()
    assert outcome.recall > 0.9
    assert outcome.precision > 0.97


def test_a_pile_one_proton_away_is_no_cause_to_stop_if_another_is_larger(planted):
    case = planted()
    case.b.var["mz"] += np.where(np.arange(400) % 3, 9 * NOMINAL_MASS, PROTON)
    assert case.match().matches.empty


def test_the_isomers_of_a_few_standards_two_protons_away_are_no_cause_to_stop():
    rng = np.random.default_rng(0)
    library = pd.DataFrame({"mz": rng.uniform(150, 700, 20), "rt": rng.uniform(1, 12, 20)})
    crowd = library.loc[np.repeat(range(4), 25)] + np.array([2 * PROTON, 0])
    study = pd.concat([library, crowd.assign(rt=rng.uniform(1, 12, 100))], ignore_index=True)
    study += rng.normal(0, [2e-4, 0.01], study.shape)
    assert len(featmatch.match(library, study).matches) >= 18


def phospholipids(rng, protons, *, named=False):
    """Series of chain lengths and double bonds, as neutral masses (0) or as ions (1, -1)."""
    classes = {"PE": (719.5465, 9), "PS": (763.5363, 8), "PG": (750.5411, 7.7), "PI": (838.5571, 7)}
    rows = [
        (
            f"{head} {carbons}:{bonds}",
            mass + (carbons - 34) * 14.01565 - bonds * 2.01565 + protons * PROTON,
            time + 0.45 * (carbons - 34) - 0.5 * bonds,
        )
        for head, (mass, time) in classes.items()
        for carbons in range(30, 44, 2)
        for bonds in range(7)
        if rng.random() < 0.75
    ]
    table = pd.DataFrame(rows, columns=["id", "mz", "rt"])
    table["mz"] *= rng.normal(1, 2e-6, len(table))
    table["rt"] += rng.normal(0, 0.02, len(table))
    # Ids that spell a lipid would be read as its name.
    table = table.assign(name=table["id"], id=[f"F{crc32(n.encode())}" for n in table["id"]])
    return table if named else table.drop(columns="name")


@pytest.mark.parametrize("seed", range(4))
def test_lipids_that_fit_as_well_in_opposite_polarities_ask_for_the_polarity(seed):
    rng = np.random.default_rng(seed)
    a, b = phospholipids(rng, 1), phospholipids(rng, -1)
    with pytest.raises(featmatch.InputError, match=r"--polarity.*If a is positive.*shift -2\.014"):
        featmatch.match(a, b)
    with pytest.raises(featmatch.InputError, match=r"opposite polarities.*--mz-shift -2\.014"):
        featmatch.match(a, b, polarity={"a": "positive", "b": "negative"})
    matches = featmatch.match(a, b, mz_shift=-2 * PROTON).matches
    assert len(matches) > 50
    assert (matches["id_a"] == matches["id_b"]).all()


@pytest.mark.parametrize("seed", range(4))
def test_lipids_of_one_polarity_are_matched_unasked(seed):
    rng = np.random.default_rng(seed)
    matches = featmatch.match(phospholipids(rng, 1), phospholipids(rng, 1)).matches
    assert len(matches) > 50
    assert (matches["id_a"] == matches["id_b"]).all()


def test_a_stated_polarity_or_shared_names_settle_the_question():
    rng = np.random.default_rng(0)
    a, b = phospholipids(rng, 1, named=True), phospholipids(rng, -1, named=True)
    with pytest.raises(featmatch.InputError, match="probably measured in opposite polarities"):
        featmatch.match(a, b)

    # By their masses alone these fit best two protons apart.
    b = a.assign(mz=a["mz"] - 2.01565)
    b["name"] = a["name"].shift(-1).where(a["mz"].diff(-1).abs() < 2.1)
    assert featmatch.match(a, b).matches.eval("name_a == name_b").sum() > 50
    a, b = a.drop(columns="name"), b.drop(columns="name")
    with pytest.raises(featmatch.InputError, match="two protons"):
        featmatch.match(a, b)
    assert len(featmatch.match(a, b, polarity="positive").candidates) > 50


def test_neutral_lipids_are_told_from_ions_although_a_proton_fits_both_ways():
    rng = np.random.default_rng(0)
    with pytest.raises(featmatch.InputError, match=r"one proton.*--mz-shift 1\.007276"):
        featmatch.match(phospholipids(rng, 0), phospholipids(rng, 1))


def test_lists_with_no_mass_in_common_are_not_taken_for_opposite_polarities():
    rng = np.random.default_rng(0)
    a, b = phospholipids(rng, 1), phospholipids(rng, 1)
    b["mz"] += 7.3
    assert featmatch.match(a, b, polarity={"a": "positive", "b": "negative"}).matches.empty
