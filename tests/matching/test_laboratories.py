"""Lipid-like tables from two laboratories: homologous series, classes that drift, weak clutter."""

import numpy as np
import pandas as pd
import pytest

import featmatch

CH2, H2 = 14.01565, 2.01565


def lipids(seed=0, *, class_drift=0.25, clutter=1500, isomers=0.15, offset_ppm=9):
    """Two tables with one intensity column each, and the ids that are the same compound."""
    rng = np.random.default_rng(seed)
    classes, carbons, bonds = np.mgrid[:10, :6, :4].reshape(3, -1)
    core, start = rng.uniform(450, 750, 10), rng.uniform(2, 11, 10)
    mz = core[classes] + 2 * CH2 * carbons - H2 * bonds
    rt = start[classes] + 0.55 * carbons - 0.4 * bonds + rng.normal(0, 0.05, len(mz))
    level = rng.normal(14, 1, len(mz))
    shift = rng.normal(0, class_drift, 10)[classes]

    def table(side, mz, rt):
        has_isomer = np.flatnonzero(rng.random(len(mz)) < isomers)
        gap = rng.choice([-1, 1], len(has_isomer)) * rng.uniform(0.2, 0.7, len(has_isomer))
        parts = {
            "c": (mz, rt, level + rng.normal(0, 0.8, len(mz))),
            f"i{side}": (mz[has_isomer], rt[has_isomer] + gap, rng.normal(13, 1, len(gap))),
            f"x{side}": (
                rng.integers(450, 950, clutter) * 1.0007 + rng.normal(0, 0.05, clutter),
                rng.uniform(1, 17, clutter),
                rng.normal(10, 1, clutter),
            ),
        }
        return pd.concat(
            pd.DataFrame(
                {
                    "id": [f"{kind}{k}" for k in range(len(masses))],
                    "mz": masses * (1 + rng.normal(0, 2e-6, len(masses))),
                    "rt": np.abs(times),
                    "Intensity": np.exp(logs),
                }
            )
            for kind, (masses, times, logs) in parts.items()
        ).reset_index(drop=True)

    drifted = 1 + 0.7 * rt + 0.025 * rt**2 + shift + rng.normal(0, 0.03, len(mz))
    return table("a", mz, rt), table("b", mz * (1 + offset_ppm * 1e-6), drifted)


def right_and_wrong(pairs):
    right = int((pairs["id_a"] == pairs["id_b"]).sum())
    return right, len(pairs) - right


def summary(result):
    return result.pairs["a", "b"].findings


@pytest.fixture(scope="module")
def tables():
    return lipids()


@pytest.fixture(scope="module")
def matched(tables):
    return featmatch.match(*tables)


def test_strong_lipids_match_through_weak_clutter_and_isomers(matched):
    right, wrong = right_and_wrong(matched.matches)
    assert right > 0.85 * 240
    assert wrong <= 0.03 * right
    assert np.median(summary(matched).mz_calibration.ppm) == pytest.approx(9, abs=1)


def test_homologues_let_a_class_leave_the_curve_together(tables, matched):
    alone = featmatch.match(*tables, evidence=["mz", "rt", "level"])
    assert summary(matched).evidence["neighbours"].used
    assert right_and_wrong(matched.matches)[0] > right_and_wrong(alone.matches)[0] + 20


def test_a_lone_intensity_column_is_evidence_unless_left_out(tables, matched):
    assert summary(matched).evidence["level"].used
    without = featmatch.match(*tables, evidence=["mz", "rt"]).candidates
    removed = featmatch.match(*(t.drop(columns="Intensity") for t in tables), evidence=["mz", "rt"])
    columns = ["id_a", "id_b", "confidence"]
    pd.testing.assert_frame_equal(without[columns], removed.candidates[columns])


def test_the_stronger_of_two_twins_is_preferred_where_only_one_study_has_levels(tables):
    a, b = tables
    twin = a[a["id"] == "c100"].assign(id="twin", Intensity=lambda t: t["Intensity"] / 50)
    found = featmatch.match(pd.concat([a, twin]), b.drop(columns="Intensity")).candidates
    confidence = found[found["id_b"] == "c100"].set_index("id_a")["confidence"]
    assert confidence["c100"] > 5 * confidence["twin"]


def test_removing_a_few_features_changes_little(tables, matched):
    a, b = (table.sample(frac=0.97, random_state=1) for table in tables)
    both = matched.candidates.merge(featmatch.match(a, b).candidates, on=["id_a", "id_b"])
    assert (both["confidence_x"] - both["confidence_y"]).abs().mean() < 0.03


@pytest.mark.parametrize("shift", [9.007, 3 * CH2 + 0.02])
def test_a_pile_of_homologues_at_another_mass_is_no_overlap(tables, shift):
    a, b = tables
    result = featmatch.match(a, b.assign(mz=b["mz"] + shift), mz_shift=0)
    assert not (result.candidates["confidence"] > 0.5).any()
    assert summary(result).verdict.code == "unrelated"
    assert "features, m/z 4" in summary(result).verdict.text


def test_twins_of_compounds_that_only_one_study_has_cast_no_doubt_on_the_shared_ones():
    tables = []
    for table, seed, offset in zip(
        lipids(clutter=500, isomers=0.3, class_drift=0.1), (1, 2), (-350, 450), strict=True
    ):
        own = pd.concat([lipids(seed + k, clutter=0, isomers=1)[0] for k in (0, 10)])
        own = own.assign(id=[f"own{seed}-{k}" for k in range(len(own))], mz=own["mz"] + offset)
        tables.append(pd.concat([table[~table["id"].isin([f"c{k}" for k in range(72, 240)])], own]))
    right, wrong = right_and_wrong(featmatch.match(*tables).matches)
    assert right > 0.9 * 72
    assert wrong <= 0.1 * right


def test_isomers_that_stand_in_for_absent_standards_are_doubted(planted):
    right, confidence = [], []
    for seed in range(4):
        case = planted(n_features=1000, n_samples=0, isomers=0.6, rt_noise=0.1, seed=seed)
        listed = case.pairs[::8]
        case.b = case.b[:, [id_b for _, id_b in listed]].copy()
        case.a = case.a[:, ~case.a.var_names.isin([id_a for id_a, _ in listed[::2]])].copy()
        likely = case.match().candidates.query("confidence > 0.5")
        right += [pair in listed for pair in zip(likely["id_a"], likely["id_b"], strict=True)]
        confidence += likely["confidence"].tolist()
    assert np.mean(right) > 0.5
    assert np.mean(confidence) == pytest.approx(np.mean(right), abs=0.1)


@pytest.mark.parametrize("size", [5, 15, 30])
def test_a_short_list_of_standards_is_matched(planted, size):
    case = planted(n_features=1500, n_samples=6, isomers=0)
    case.pairs = case.pairs[:: len(case.pairs) // size][:size]
    case.b = case.b[:0, [id_b for _, id_b in case.pairs]].copy()
    outcome = case.match()
    assert outcome.recall >= 0.8
    assert outcome.precision == 1


def test_the_true_peak_of_mass_errors_wins_over_a_higher_alias():
    rng = np.random.default_rng(0)
    mz, rt = np.sort(rng.uniform(120, 400, 15)), rng.uniform(1, 12, 15)
    library = pd.DataFrame({"id": [f"c{k}" for k in range(15)], "mz": mz, "rt": rt})
    true = library.assign(mz=mz + rng.normal(0, 2e-4, 15), rt=rt + rng.normal(0, 0.02, 15))
    alias = library.assign(id=library["id"] + "x", mz=mz + 0.0024, rt=rng.uniform(1, 12, 15))
    study = pd.concat(
        [true.assign(Intensity=rng.uniform(1e4, 2e4, 15)), alias.assign(Intensity=3e4)]
    )
    right, wrong = right_and_wrong(featmatch.match(study, library).matches)
    assert right >= 13
    assert wrong == 0


def test_ten_anchors_bring_in_other_matches():
    """A second set of peaks mirrors every compound half a minute later, so either could be it."""
    a, b = lipids(class_drift=0, clutter=0, isomers=0)
    later = b.assign(id=b["id"] + "x", rt=b["rt"] + 0.5, Intensity=b["Intensity"] * 2)
    b = pd.concat([b, later])
    anchors = pd.DataFrame({"id_a": a["id"][::24], "id_b": a["id"][::24]})
    assert right_and_wrong(featmatch.match(a, b).matches)[0] < 100
    right, wrong = right_and_wrong(featmatch.match(a, b, anchors=anchors).matches)
    assert right > 200
    assert wrong < 0.15 * right


def test_anchors_that_nothing_can_check_count_as_expected_false_matches(planted):
    case = planted(n_samples=0, n_features=400, isomers=0.4)
    case.a.var["rt"] = np.nan
    doubtful = case.match().candidates.query("0.3 < confidence < 0.55")
    anchors = doubtful.drop_duplicates("id_a").drop_duplicates("id_b")[["id_a", "id_b"]]
    outcome = case.match(anchors=anchors.itertuples(index=False, name=None))
    kept = outcome.matches.merge(anchors)
    assert len(kept) >= 5
    assert 0.02 < 1 - kept["confidence"].mean() < 0.15
    assert outcome.summary.expected_false_matches >= (1 - kept["confidence"]).sum() - 0.01


def standards_among_isomers(seed):
    """Half of the standards are absent, and a loose curve would give each an isomer."""
    rng = np.random.default_rng(seed)
    mz, rt = rng.uniform(150, 700, 60), rng.uniform(2, 12, 60)
    library = pd.DataFrame({"id": [f"c{k}" for k in range(60)], "mz": mz, "rt": rt})
    isomers = pd.concat([library.assign(id=library["id"] + f"i{k}") for k in range(4)])
    isomers["rt"] += rng.choice([-1, 1], 240) * rng.uniform(0.15, 1.5, 240)
    study = pd.concat([library[:30], isomers], ignore_index=True)
    study["mz"] *= 1 + rng.normal(0, 1e-6, 270)
    study["rt"] += rng.normal(0, 0.015, 270)
    study["Intensity"] = np.exp(rng.normal(12, 1, 270))
    return study, library


def test_precise_times_pick_the_standards_from_crowds_of_isomers():
    """Where the precise curve is missed, nothing may be accepted in its place."""
    results = [featmatch.match(*standards_among_isomers(seed)) for seed in range(5)]
    likely = [right_and_wrong(each.candidates.query("confidence > 0.5"))[0] for each in results]
    assert np.median(likely) >= 22
    assert sum(right_and_wrong(each.matches)[1] for each in results) <= 1


def test_lipids_of_opposite_polarity_are_told_by_their_adducts():
    """[M-H]- lies 1 mDa from [M+H]+ of the next more unsaturated lipid, and elutes near it."""

    def with_adducts(table, step):
        some = table[::8]
        return pd.concat([table, some.assign(id=some["id"] + "x", mz=some["mz"] + step)])

    a, b = lipids(clutter=0, offset_ppm=0)
    sodium, formate = 21.98194, 46.00548
    negative = with_adducts(b.assign(mz=b["mz"] - 2.01455), formate)
    with pytest.raises(featmatch.InputError, match="polarit"):
        featmatch.match(with_adducts(a, sodium), negative)
    right, _ = right_and_wrong(featmatch.match(*(with_adducts(t, sodium) for t in (a, b))).matches)
    assert right > 200
