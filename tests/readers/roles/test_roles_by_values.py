"""Where headers say nothing, or mislead, the values decide."""

import numpy as np
import pandas as pd
import pytest

from featmatch import FeatmatchWarning, InputError, read
from featmatch.model.sample_types import sample_types_from_names

pytestmark = pytest.mark.filterwarnings("ignore:.*is not taken for a sample")


def notes(study):
    return " ".join(study.uns["featmatch"]["reading"]["notes"])


def renamed(plants, names):
    return plants.set_axis([*plants.columns[:4], *names], axis=1)


NON_SAMPLES = {
    "rating": lambda t, rng: rng.uniform(3, 10, 30).round(1),
    "count": lambda t, rng: (t.iloc[:, 4:] > 30_000).sum(axis=1),
    "limit": lambda t, rng: t.iloc[:, 4:].min(axis=1) / 3,
    "mean": lambda t, rng: t.iloc[:, 4:].mean(axis=1),
    "row numbers": lambda t, rng: np.sort(rng.choice(90_000, 30, replace=False)),
    "long ids": lambda t, rng: rng.integers(10**17, 10**18, 30),
    "retention index": lambda t, rng: rng.integers(250_000, 900_000, 30),
    "seconds": lambda t, rng: t["rt"] * 60,
    "score with a list": lambda t, rng: ["7.5|8", *rng.uniform(5, 30, 29).round(2)],
    "names filled with 0": lambda t, rng: ["PE 34:1", *[0] * 29],
}


@pytest.mark.parametrize("kind", NON_SAMPLES)
def test_other_numbers_are_no_samples_whatever_their_header(kind, plants, assert_is_plants):
    study = read(plants.assign(Wert=NON_SAMPLES[kind](plants, np.random.default_rng(0))))
    assert_is_plants(study)
    assert "Wert" in study.var
    assert "Wert" in notes(study) or kind == "names filled with 0"


def test_the_mean_of_a_group_under_its_name(plants, assert_is_plants):
    assert_is_plants(read(plants.assign(leaf=plants.filter(like="leaf").mean(axis=1))))


def test_a_block_of_ratings_as_large_as_that_of_the_samples(plants, assert_is_plants):
    ratings = pd.DataFrame(np.random.default_rng(0).uniform(0, 10, (30, 6))).add_prefix("PR-")
    with pytest.warns(FeatmatchWarning, match="'PR-0' .* likewise 'PR-1'"):
        assert_is_plants(read(plants.join(ratings)))


def test_a_normalised_copy_of_the_samples(plants, assert_is_plants):
    assert_is_plants(read(plants.join((plants.iloc[:, 4:] * 1.3).add_suffix("_norm"))))


@pytest.mark.parametrize("scale", [np.asarray, np.log2], ids=["raw", "log"])
@pytest.mark.parametrize(
    "names",
    [
        ["PC_a", "PC_b", "PC_c", "NC_a", "NC_b", "NC_c"],
        ["Weight_loss_A", "Weight_loss_B", "Weight_loss_C", "Lean_A", "Lean_B", "Lean_C"],
        ["SD_a", "SD_b", "SD_c", "Wistar_a", "Wistar_b", "Wistar_c"],
        ["CV", "FC", "StdMix", "AB", "CD", "EF"],
    ],
)
def test_samples_named_like_properties(names, scale, plants):
    plants[plants.columns[4:]] = scale(plants.iloc[:, 4:])
    assert list(read(renamed(plants, names)).obs_names) == names


@pytest.mark.parametrize(
    "names",
    [["MW", "RT", "Mode", "CCS", "AB", "CD"], [f"PC_{letter}" for letter in "abcdef"]],
)
def test_samples_named_like_roles(names, plants, assert_is_plants):
    assert_is_plants(read(renamed(plants, names)), "mz", "rt", samples=names)


def test_a_dilute_a_sparse_and_an_empty_sample_stay(plants):
    plants["leaf_a"] /= 40
    plants["leaf_c"] = np.nan
    plants["root_c"] = ["BLQ"] * 25 + list(plants["root_c"][25:])
    assert read(plants).n_obs == 6


@pytest.mark.parametrize(
    "headers",
    [
        {"id": "AlignID", "mz": "CalcMz", "rt": "ret", "name": "LipidIon"},
        {"id": "group", "mz": "ObsMz", "rt": "BaseRt", "name": "BinBase name"},
        {"id": "Kennung", "mz": "m/z (pos)", "rt": "tR (min)", "name": "Stoff"},
    ],
)
def test_roles_under_unfamiliar_headers(headers, plants, assert_is_plants):
    table = plants.assign(**{"mz error": 1.5, "RT shift": 0.1}).rename(columns=headers)
    assert_is_plants(read(table), "id", "mz", "rt", "name")


def test_adducts_and_inchikeys_are_known_by_their_values(plants):
    key = "KZSNJWFQEVHDMF-BYPYZUCNSA-N"
    var = read(plants.assign(Species="[M+H]+", Structure=key)).var
    assert var.loc["F0", ["adduct", "inchikey", "polarity"]].tolist() == ["[M+H]+", key, "positive"]


def test_masses_under_an_unknown_header_are_not_passed_over(plants):
    with pytest.raises(InputError, match="--mz-column 'Masse'"):
        read(plants.rename(columns={"mz": "Masse"}))


def test_an_mz_that_lost_its_decimal_mark_is_refused(plants):
    with pytest.raises(InputError, match="'mz' holds values such as"):
        read(plants.assign(mz=(plants["mz"] * 1e4).round()))


@pytest.mark.parametrize("header", ["", "X", "...1"])
def test_ids_come_before_row_numbers_and_groups(header, plants, read_text, assert_is_plants):
    table = plants.rename(columns={"id": "Kennung"})
    table.insert(0, "Family", ["A", *[None] * 14, "B", *[None] * 14])
    assert_is_plants(read_text(table.to_csv(index_label=header)), "id")


def test_ids_that_two_methods_share(plants):
    both = pd.concat([plants.assign(Method=name) for name in ("C18", "HILIC")], ignore_index=True)
    var = read(both).var
    assert (var.index[0], var.index[30], var["method"].iloc[30]) == ("C18:F0", "HILIC:F0", "HILIC")


def test_times_from_ids_beside_a_column_of_masses(plants, assert_is_plants):
    ids = plants["rt"].astype(str) + "_" + plants["mz"].astype(str) + "_RP"
    assert_is_plants(read(plants.assign(id=ids).drop(columns="rt")), "mz", "rt")


def test_ids_with_an_at_sign(plants):
    def with_ids(header, seconds):
        ids = plants["mz"].astype(str) + "@" + (plants["rt"] * seconds).round(2).astype(str)
        return plants.iloc[:, 4:].set_axis(ids).rename_axis(header)

    assert read(with_ids("Compound", 1)).var["neutral_mass"].notna().all()
    assert read(with_ids("Sample", 60)).var["mz"].notna().all()
    with pytest.raises(InputError, match="m/z or a neutral mass"):
        read(with_ids("Sample", 1))


def test_two_adducts_in_one_row(plants, assert_is_plants):
    table = plants.astype({"mz": str}).assign(adduct="[M+H]+")
    table.loc[1, ["mz", "adduct"]] = [f"{plants['mz'][1]}_456.5125", "[M+H]+_[M+Na]+"]
    study = read(table)
    assert_is_plants(study, "mz")
    assert set(study.var["adduct"]) == {"[M+H]+"}


@pytest.mark.parametrize(
    "style",
    [
        *("Area: {}", "Area: {} (F1)", "Area..{}..F1.", "Norm. Area: {}", "Area[{}]", "{} (raw)"),
        *("{} Peak area", "{}.Peak.area", "{}_Peak_height", "{} filtered Peak area"),
        *("datafile:{}:area", "datafile.{}.area", "{} Total Area", "C:\\runs\\{}"),
    ],
)
def test_decorations_come_off(style, plants, assert_is_plants):
    names = [f"{name}.raw" for name in plants.columns[4:]]
    assert_is_plants(read(renamed(plants, map(style.format, names))), samples=names)


def test_words_that_only_may_name_a_control():
    samples = [f"leaf_{number}" for number in range(5)]
    types = sample_types_from_names([*samples, "1_Poo_All", "leaf_pool_neg", "1_Std_2uM", "Blanc3"])
    assert types[5:] == ["qc", "qc", "standard", "blank"]
    assert set(sample_types_from_names([*samples, *(f"Blanc_{n}" for n in range(5))])) == {"sample"}


def test_one_odd_time_does_not_set_the_unit(plants):
    plants.loc[7, "rt"] = 999
    study = read(plants)
    assert list(study.var["rt"]) == list(plants["rt"])
    assert "999 in row 8" in notes(study)


def test_a_long_gradient_and_a_short_run_cannot_be_told_apart(plants):
    table = plants.assign(rt=plants["rt"] * 110 / plants["rt"].max())
    with pytest.raises(InputError, match="--rt-unit minutes or --rt-unit seconds"):
        read(table)
    for width, end in ((0.2, 110), (6, 110 / 60)):
        with_widths = table.assign(rtmin=table["rt"], rtmax=table["rt"] + width)
        assert read(with_widths).var["rt"].max() == pytest.approx(end)


def test_negative_intensities_are_kept_and_reported(plants):
    plants.loc[:2, "leaf_b"] = -150
    study = read(plants)
    assert study.X[1, :3].tolist() == [-150] * 3
    assert "3 intensities are negative" in notes(study)


def test_a_lone_intensity_is_the_level(plants):
    study = read(plants.iloc[:, :5].rename(columns={"leaf_a": "Mean area"}))
    assert (study.n_obs, study.uns["featmatch"]["reading"]["level_column"]) == (0, "Mean area")


def test_a_library_of_formulas(read_text):
    var = read_text("name,formula,adduct,RT\nValine,C5H11NO2,[M+H]+,1.2\nGlucose,C6H12O6,,2").var
    np.testing.assert_allclose(var["neutral_mass"], [117.07898, 180.06339], atol=1e-5)
    np.testing.assert_allclose(var["mz"], [118.08626, np.nan], atol=1e-5)


def test_ccs_and_levels_but_not_codes(read_text):
    var = read_text("mz,CCS (Å2),MSI level\n100.5,121.5,2a\n200.5,-1,1").var
    np.testing.assert_array_equal(var["ccs"], [121.5, np.nan])
    assert list(var["identification_level"]) == ["2a", "1"]
    assert "identification_level" not in read_text("mz,MSI level\n100.5,430\n200.5,999").var


def test_the_order_of_injections_follows_from_their_times(plants):
    table = plants.set_index("name").iloc[:, 3:].T
    table.insert(
        0, "Acquired time", [f"2024-03-01 {hour:02}:00" for hour in (9, 8, 14, 13, 12, 11)]
    )
    assert list(read(table).obs["injection_order"]) == [2, 1, 6, 5, 4, 3]


def test_centred_samples_are_no_sums_of_each_other(plants):
    logs = np.log(plants.iloc[:, 4:])
    assert read(plants.iloc[:, :4].join(logs.sub(logs.mean(axis=1), axis=0))).n_obs == 6


def test_a_second_block_that_r_has_numbered(plants, assert_is_plants):
    weighed = (plants.iloc[:, 4:] / [3, 4, 5, 6, 7, 8]).add_suffix(".1")
    assert_is_plants(read(plants.join(weighed)))


def test_a_block_for_each_measure_as_lipidsearch_writes(plants, assert_is_plants):
    areas = plants.iloc[:, 4:]
    blocks = {"MainArea": areas, "Height": areas / 3, "Rt": areas * 0 + plants[["rt"]].to_numpy()}
    blocks = [block.add_prefix(f"{name}[").add_suffix("]") for name, block in blocks.items()]
    assert_is_plants(read(plants[["name", "mz"]].join(blocks)), "rt")


@pytest.mark.parametrize(("cell", "minutes"), [("2.5 min", 2.5), ("150s", 2.5), ("2:30", 2.5)])
def test_times_typed_with_their_unit(cell, minutes, read_text):
    var = read_text(f"mz,rt\n100.5,{cell}\n101.5,").var
    np.testing.assert_array_equal(var["rt"], [minutes, np.nan])


@pytest.mark.parametrize("style", ["{mz}", "C18_neg_{mz}_{rt}"])
def test_more_ids_that_hold_the_mz(style, plants, assert_is_plants):
    ids = [style.format(mz=f"{mz:.4f}", rt=rt) for mz, rt in plants[["mz", "rt"]].to_numpy()]
    assert_is_plants(read(plants.iloc[:, 4:].set_axis(ids)), "mz")


def test_identifications_under_the_header_id(plants):
    names = plants["name"].where(plants.index % 3 > 0, "Unknown")
    assert read(plants.drop(columns="name").assign(id=names)).var["name"].count() == 20


def test_polarities_that_share_their_ids(plants):
    both = pd.concat([plants.assign(mode=mode) for mode in ("pos", "neg")], ignore_index=True)
    assert list(read(both).var_names[[0, 30]]) == ["pos:F0", "neg:F0"]


def standardised(values):
    logs = np.log2(values)
    return logs.sub(logs.mean(axis=1), axis=0).div(logs.std(axis=1), axis=0)


@pytest.mark.parametrize("scale", [np.log10, standardised], ids=["log", "standardised"])
@pytest.mark.parametrize("kind", ["stars", "shares", "ratings"])
def test_ratings_among_logged_and_standardised_values(kind, scale, plants):
    draws = np.random.default_rng(1).random(30)
    extra = {"stars": np.ceil(6 * draws), "shares": draws, "ratings": (10 * draws).round(1)}[kind]
    table = plants.iloc[:, :4].join(scale(plants.iloc[:, 4:]))
    assert list(read(table.assign(Wert=extra)).obs_names) == list(plants.columns[4:])


@pytest.mark.parametrize("rows", [6, 30])
def test_several_summaries_under_unknown_headers(rows, plants):
    values = plants.iloc[:rows, 4:]
    table = plants[:rows].assign(Suma=values.sum(axis=1), Mediana=values.median(axis=1))
    table.insert(4, "Promedio", values.mean(axis=1))
    assert list(read(table).obs_names) == list(values)


def test_a_sample_that_is_odd_in_one_way_stays(plants):
    plants["root_c"] = plants["root_c"].sample(frac=1, random_state=0).to_numpy()
    assert read(plants).n_obs == 6


def test_a_small_group_named_like_a_property_among_standardised_values(plants):
    names = ["PC_a", "PC_b", "NC_a", "NC_b", "NC_c", "NC_d"]
    table = renamed(plants.iloc[:, :4].join(standardised(plants.iloc[:, 4:])), names)
    assert list(read(table).obs_names) == names


def test_empty_and_unused_columns_are_no_samples(plants):
    plants.insert(0, "Rej.", 0)
    plants.insert(0, "MS2 hit", np.nan)
    study = read(plants)
    assert list(study.obs_names) == list(plants.columns[6:])


@pytest.mark.parametrize("header", ["Tiempo de retención", "保留时间(min)"])
def test_times_next_to_the_masses_in_another_language(header, plants, assert_is_plants):
    study = read(plants.rename(columns={"rt": header}))
    assert_is_plants(study, "rt")
    assert f"Took {header!r} for the retention time" in notes(study)


@pytest.mark.parametrize(("start", "minutes"), [(0.8, 110), (25, 110 / 60)])
def test_the_start_of_a_run_tells_its_unit(start, minutes, plants):
    study = read(plants.assign(rt=np.geomspace(start, 110, 30).round(2)))
    assert study.var["rt"].max() == pytest.approx(minutes)


def test_compound_discoverer_with_names_cleaned_in_r(plants, assert_is_plants):
    areas = plants.iloc[:, 4:]
    front = plants[["name", "mz", "rt"]].set_axis(["name", "m_z", "rt_min"], axis=1)
    blocks = {"area": areas, "peak_rating": areas % 10}
    blocks = [block.add_prefix(f"{name}_").add_suffix("_f1") for name, block in blocks.items()]
    assert_is_plants(read(front.join(blocks)), "mz", "rt")


def test_any_other_measure_beside_each_area_is_no_sample(plants, assert_is_plants):
    values = plants.iloc[:, 4:]
    blocks = [values.add_suffix(".Area"), (values[::-1] / 9).add_suffix(".Background")]
    table = pd.concat([plants.iloc[:, :4], *(x.reset_index(drop=True) for x in blocks)], axis=1)
    assert_is_plants(read(table))


def test_a_series_of_text_columns_may_end_in_empty_ones(plants, assert_is_plants):
    assert_is_plants(read(plants.assign(FA1="(16:0)", FA2="(18:1)", FA3=None, FA4=None)))


def test_means_under_the_names_of_their_groups(plants, assert_is_plants):
    table = plants.assign(**{"Day 7": plants.iloc[:, 7:].mean(axis=1)})
    table.insert(7, "WT", plants.iloc[:, 4:7].mean(axis=1).round(1))
    with pytest.warns(FeatmatchWarning, match="'WT'.*computed from the samples.*likewise 'Day 7'"):
        assert_is_plants(read(table))


def test_further_masses_are_no_samples(plants, assert_is_plants):
    with pytest.warns(FeatmatchWarning, match="'Q1'.*it holds masses"):
        assert_is_plants(read(plants.assign(Q1=plants["mz"], Q3=plants["mz"] - 18.0106)))


@pytest.mark.parametrize("header", ["Quant Ion", "[M+H]+"])
def test_the_masses_of_ions_are_mz(header, plants, assert_is_plants):
    assert_is_plants(read(plants.rename(columns={"mz": header})), "mz")


def test_adducts_under_a_header_of_names(plants):
    var = read(plants.drop(columns="name").assign(annotation="[M+H]+")).var
    assert (var["name"].count(), set(var["adduct"])) == (0, {"[M+H]+"})


def test_unknowns_that_are_named_by_numbers(plants):
    plants.loc[20:, "name"] = [str(4100 + 7 * n) for n in range(10)]
    assert read(plants).var["name"].count() == 20


def test_a_block_of_ratings_takes_those_of_the_blanks_with_it(table, assert_is_table):
    ratings = np.random.default_rng(0).uniform(2, 10, (40, 6)).round(1)
    assert_is_table(read(table.join(pd.DataFrame(ratings, columns="PR_" + table.columns[4:]))))


def test_copies_of_a_sample_are_no_means(table):
    assert read(table.assign(S4=table["S3"], S5=table["S3"], S6=table["S3"])).n_obs == 9


@pytest.mark.parametrize(
    "style",
    [
        "{mz}|{rt}",
        "{mz}-{rt}",
        "X{mz}.{rt}",
        "X7.{mz}mz.{rt}min",
        "{mz}_{rt}min",
        "{mz}_ {rt}",
        "{rt}min : {mz}m/z",
        "m/z {mz} RT {rt}",
        "{mz}/{rt} (12)",
        "HILIC-pos_{mz}_{rt}",
        "M{mz}_T{rt}min",
    ],
)
def test_a_precise_mass_may_be_joined_to_its_time_in_any_way(style, plants, assert_is_plants):
    ids = [style.format(mz=f"{x.mz:.4f}", rt=f"{x.rt:.2f}") for x in plants.itertuples()]
    study = read(plants.drop(columns=["mz", "rt", "name"]).assign(id=ids))
    assert_is_plants(study, "mz", "rt")
    assert study.var["name"].count() == 0


@pytest.mark.parametrize("style", ["{mz:.4f} / {rt:.4f}", "{rt:.4f}_{mz:.4f}"])
def test_the_mass_defect_tells_the_mz_from_seconds(style, plants, assert_is_plants):
    plants["rt"] += 0.0037
    ids = [style.format(mz=x.mz, rt=60 * x.rt) for x in plants.itertuples()]
    assert_is_plants(read(plants.drop(columns=["mz", "rt"]).assign(id=ids)), "mz", "rt")


@pytest.mark.parametrize("headers", [["CE"], ["DBE", "logD"], ["nC", "pKa", "TPSA"]])
def test_the_numbers_of_a_library_are_no_samples(headers, plants):
    rng = np.random.default_rng(0)
    numbers = {x: rng.uniform(10 * at, 14 * at + 5, 30).round(2) for at, x in enumerate(headers)}
    study = read(plants.iloc[:, :4].assign(**numbers))
    assert study.n_obs == 0
    assert set(headers) <= set(study.var)


@pytest.mark.parametrize("header", ["%CV_QC1", "n_QC", "QC%", "Blank_pct", "MS2_scan"])
def test_a_property_of_the_controls_is_no_control(header, plants, assert_is_plants):
    assert_is_plants(read(plants.assign(**{header: np.arange(30) * 7 % 11})))


def test_a_failed_injection_in_a_series_stays(plants):
    names = [f"Run2_{x}" for x in ("S1", "S2", "S3", "S4", "S5", "ERROR")]
    assert (
        list(read(renamed(plants, names).assign(Run2_ERROR=plants["root_c"] / 40)).obs_names)
        == names
    )


def test_the_first_of_the_columns_that_r_has_numbered(plants, assert_is_plants):
    names = ["Area", *(f"Area.{number}" for number in range(1, 6))]
    assert_is_plants(read(renamed(plants, names)), samples=names)


def test_a_rounded_mean_of_logs(plants):
    logs = np.log2(plants.iloc[:, 4:])
    study = read(plants.iloc[:, :4].join(logs).assign(Mittelwert=logs.mean(axis=1).round(1)))
    assert list(study.obs_names) == list(logs)


@pytest.mark.parametrize(
    "headers", [{"mz": "MS1 m/z"}, {"rt": "RTs"}, {"rt": "times"}, {"rt": "Mean Best RT"}]
)
def test_more_headers_of_masses_and_times(headers, plants, assert_is_plants):
    table = plants.assign(**{"Stdev Best RT": 0.01}).rename(columns=headers)
    assert_is_plants(read(table), "mz", "rt")


def test_a_time_that_is_numbered_for_coming_twice(plants, assert_is_plants):
    times = [f"{plants['rt'][0]}:1", *plants["rt"][1:]]
    assert_is_plants(read(plants.assign(rt=times)), "rt")


@pytest.mark.parametrize("prefix", ["X", "mz_"])
def test_ids_that_are_a_mass_behind_a_prefix(prefix, plants, assert_is_plants):
    plants["mz"] += np.arange(30) / 1e4
    ids = [f"{prefix}{mz:.4f}" for mz in plants["mz"]]
    assert_is_plants(read(plants.drop(columns="mz").assign(id=ids)), "mz")


def test_a_range_of_masses_holds_no_time(plants):
    plants["mz"] += np.arange(30) / 1e4
    ranges = [f"{mz - 0.001:.4f}-{mz + 0.001:.4f}" for mz in plants["mz"]]
    assert read(plants.drop(columns="rt").assign(id=ranges)).var["rt"].count() == 0


@pytest.mark.parametrize(("mass", "role"), [(117.079, "neutral_mass"), (118.0863, "mz")])
def test_formulas_tell_which_mass_a_column_holds(mass, role, plants):
    study = read(plants.drop(columns="mz").assign(formula="C5H11NO2", Mass=mass))
    assert list(study.var.filter(["mz", "neutral_mass"]).dropna(axis=1)) == [role]
    assert study.var[role].iloc[0] == mass


def test_ratios_of_the_samples_and_unused_columns(plants, assert_is_plants):
    names = ["c", *(f"s{number}" for number in range(5))]
    table = renamed(plants, [f"MainArea[{name}]" for name in names])
    ratios = {f"ARatio[{x}/c]": table[f"MainArea[{x}]"] / table["MainArea[c]"] for x in names[1:]}
    assert_is_plants(read(table.assign(**ratios, Column1=np.nan, Column2=np.nan)), samples=names)


def test_a_lone_column_of_intensities_is_a_sample(plants):
    study = read(plants.iloc[:, :3].assign(n_glc=plants["leaf_a"]))
    assert list(study.obs_names) == ["n_glc"]


def _saved(table, write):
    return write(table.to_csv(index=False))


@pytest.mark.parametrize("name", ["Max", "Min", "Mean", "SD"])
def test_a_sample_with_the_name_of_a_summary(name, plants, write, assert_is_plants):
    table = plants.rename(columns={"root_c": name})
    assert_is_plants(read(_saved(table, write)), samples=table.columns[4:])


@pytest.mark.parametrize("name", ["Max", "Min", "Mean", "Std"])
def test_a_summary_of_other_values_than_these_is_no_sample(name, plants, write, assert_is_plants):
    noise = np.random.default_rng(0).lognormal(0, 0.05, 30)
    summary = plants.iloc[:, 4:].agg(name.lower(), axis=1) * noise
    assert_is_plants(read(_saved(plants.assign(**{name: summary}), write)))


def test_quartiles_and_geometric_means_side_by_side(plants, write, assert_is_plants):
    values = plants.iloc[:, 4:]
    low, high = values.quantile([0.25, 0.75], axis=1).to_numpy()
    table = plants.assign(
        GM=np.exp(np.log(values).mean(axis=1)),
        Q1=low,
        Q3=high,
        IQR=high - low,
        Span=np.ptp(values.to_numpy(), axis=1),
    )
    with pytest.warns(FeatmatchWarning, match="computed from the samples"):
        assert_is_plants(read(_saved(table, write)))


def test_registry_numbers_of_a_library_are_no_samples(plants, write):
    numbers = np.random.default_rng(0).lognormal(10, 2, (2, 30)).astype(int)
    table = plants.iloc[:, :4].assign(Metlin=numbers[0], ChemSpider=numbers[1])
    with pytest.warns(FeatmatchWarning, match="Metlin"):
        study = read(_saved(table, write))
    assert study.n_obs == 0
    assert list(study.var["Metlin"]) == list(numbers[0])


def test_a_table_of_statistics_has_no_samples(plants, write):
    rng = np.random.default_rng(0)
    table = plants.iloc[:, :3].assign(
        pvalue=rng.random(30), log2FC=rng.normal(size=30), deviance=rng.lognormal(8, 2, 30)
    )
    with pytest.warns(FeatmatchWarning, match="deviance"):
        assert read(_saved(table, write)).n_obs == 0


def test_ranks_in_two_joined_tables_are_no_samples(plants, write):
    rng = np.random.default_rng(0)
    ranks = {f"rank.area.{side}": rng.integers(1, 5000, 30) for side in (1, 2)}
    table = plants.iloc[:, :3].assign(**ranks, **{"mz.2": plants["mz"]})
    assert read(_saved(table, write)).n_obs == 0


def test_a_few_words_among_the_masses_are_missing(plants, write, assert_is_plants):
    table = plants.astype({"mz": object})
    table.loc[[4, 9], "mz"] = "unclear"
    study = read(_saved(table, write))
    assert_is_plants(study, "rt")
    assert list(np.flatnonzero(study.var["mz"].isna())) == [4, 9]


@pytest.mark.parametrize("factor", [1.01, 60])
def test_of_two_times_that_agree_the_first_serves(factor, plants, write, assert_is_plants):
    table = plants.assign(again=plants["rt"] * factor).rename(columns={"again": "rt"})
    assert_is_plants(read(_saved(table, write)), "rt")


def test_two_times_that_disagree_are_refused(plants, write):
    table = plants.assign(RT=plants["rt"].to_numpy()[::-1])
    with pytest.raises(InputError, match="could each be the retention time"):
        read(_saved(table, write))


def test_numbered_samples_above_a_row_that_repeats_the_headers(plants, write, assert_is_plants):
    names = ["7", "12", "3", "40", "25", "9"]
    header, rows = renamed(plants, names).to_csv(index=False).split("\n", 1)
    study = read(write(f"{header}\n1,mz,rt,,wet,wet,wet,dry,dry,dry\n{rows}"))
    assert_is_plants(study, "mz", samples=names)
    assert list(study.obs["class"]) == ["wet"] * 3 + ["dry"] * 3


def test_copied_columns_do_not_make_a_library_a_study(plants, write):
    first, second = np.random.default_rng(0).lognormal(10, 2, (2, 30)).astype(int)
    table = plants.iloc[:, :4].assign(Hits=first, Files=second, OldHits=first, OldFiles=second)
    assert read(_saved(table, write)).n_obs == 0


def test_a_long_table_keeps_the_names_of_samples_beside_their_run_order(plants, write):
    names = ["pool", "a", "b", "c", "d", "pool"]
    rows = [
        (row[3], run + 1, name, row[4 + run])
        for row in plants.to_numpy()
        for run, name in enumerate(names)
    ]
    table = pd.DataFrame(rows, columns=["Compound", "Run order", "Sample", "Area"])
    study = read(_saved(table, write))
    assert list(study.obs_names) == ["pool 1", "a", "b", "c", "d", "pool 6"]
    assert list(study.obs["injection_order"]) == [1, 2, 3, 4, 5, 6]
    np.testing.assert_array_equal(study.X, plants.iloc[:, 4:].to_numpy().T)


def test_replicates_that_are_mostly_filled_in_stay_samples(plants, write):
    filled = plants.iloc[:, 4:].min(axis=1) / 5
    table = plants.assign(medium_1=filled, medium_2=filled.mask(filled.index == 3, 9e4), M3=filled)
    assert list(read(_saved(table, write)).obs_names) == list(table.columns[4:])


@pytest.mark.parametrize("header", ["Z", "charge"])
def test_a_charge_is_small_whole_numbers(header, plants):
    assert "polarity" not in read(plants.assign(**{header: np.linspace(-3, 3, 30)})).var
    var = read(plants.assign(**{header: [-1, 2] * 15})).var
    assert list(var["polarity"][:2]) == ["negative", "positive"]


def test_polarity_and_method_under_any_header(plants):
    table = plants.assign(A=["pos", "neg"] * 15, mode=["HILIC"] * 10 + ["RP"] * 20)
    var = read(table).var
    assert list(var["polarity"][:2]) == ["positive", "negative"]
    assert list(var["method"]) == list(table["mode"])


@pytest.mark.parametrize("other", [{"Direction": "positive"}, {"Status": "HIV pos"}])
def test_other_things_that_are_positive(other, plants):
    assert "polarity" not in read(plants.assign(**other)).var


def test_an_empty_column_has_no_role(plants, assert_is_plants):
    table = plants.rename(columns={"rt": "Time", "name": "Metabolite"})
    for header in ("blank", "rtmed", "name", "mzmed"):
        table.insert(4, header, np.nan)
    assert_is_plants(read(table), "mz", "rt", "name")


@pytest.mark.parametrize("header", ["QCMeanIntensity", "G1_meanintensity", "WT1MeanArea"])
def test_a_summary_whose_words_run_together(header, plants, assert_is_plants):
    assert_is_plants(read(plants.assign(**{header: plants["leaf_a"] * np.linspace(0.5, 2, 30)})))


def test_counts_under_the_names_of_classes(plants, assert_is_plants):
    counts = np.random.default_rng(0).integers(0, 4, (3, 30))
    assert_is_plants(read(plants.assign(QC=counts[0], blank=counts[1], leaf=counts[2])))


@pytest.mark.parametrize(
    "write_id",
    [
        lambda at, mz, rt: f"{at}_{mz:g}_{rt:g}",
        lambda at, mz, rt: f"{at}_{rt:g}_{mz:g}",
        lambda at, mz, rt: f"{('c18neg', 'hilicpos')[at % 2]}_{mz:g}_{rt:g}",
        lambda at, mz, rt: f"HILIC_pos_{mz:.3f}a{rt:.2f}".replace(".", "_"),
    ],
)
def test_one_pattern_serves_a_whole_column_of_ids(write_id, plants, assert_is_plants):
    plants["mz"] = plants["mz"].round(3)
    plants.loc[[0, 9], ["mz", "rt"]] = [[123.08, 7], [157.1, 12.5]]
    ids = [write_id(at + 40, row.mz, row.rt) for at, row in plants.iterrows()]
    assert_is_plants(read(plants.iloc[:, 4:].set_axis(ids)), "mz", "rt")


def test_a_running_number_beside_a_mass_is_no_time(plants, assert_is_plants):
    ids = [f"{at}_{mz:.4f}" for at, mz in enumerate(plants["mz"])]
    study = read(plants.iloc[:, 4:].set_axis(ids))
    assert_is_plants(study, "mz")
    assert study.var["rt"].count() == 0


def test_adducts_tell_apart_the_ids_of_two_polarities(plants):
    both = pd.concat([plants.assign(adduct=x) for x in ("[M+H]+", "[M-H]-")], ignore_index=True)
    both.loc[[0, 5, 35], "adduct"] = None
    assert list(read(both).var_names[[0, 5, 30, 35]]) == ["pos:F0", "pos:F5", "neg:F0", "neg:F5"]


@pytest.mark.parametrize(
    "headers",
    [
        ["OR", "Lower CI", "Upper CI"],
        ["estimate", "conf.low", "conf.high"],
        ["Haz. Ratio", "[95% Conf.", "Interval]"],
        ["exp(coef)", "lower .95", "upper .95"],
        ["OR_model1", "LCI_model1", "UCI_model1"],
    ],
)
def test_a_list_of_effects_has_no_samples(headers, plants):
    effects = np.random.default_rng(0).lognormal(0, 0.4, (30, 1)) * [1, 0.8, 1.25]
    table = plants.iloc[:, :3].join(pd.DataFrame(effects, columns=headers))
    study = read(table.assign(P=["<0.001", *["0.03"] * 29]))
    assert study.n_obs == 0
    np.testing.assert_array_equal(study.var[headers], effects)
    assert study.var["P"].iloc[0] == "<0.001"


def test_ratios_to_the_median_under_names_that_are_words(plants):
    values = plants.iloc[:, 4:]
    assert read(plants.iloc[:, :4].join(values.div(values.median(axis=1), axis=0))).n_obs == 6


@pytest.mark.parametrize("filler", [0, 1, -1, range(30), range(1, 31)], ids=str)
def test_times_that_only_fill_the_column_are_none(filler, plants, assert_is_plants):
    filled = plants.assign(rt=filler)
    assert_is_plants(study := read(filled), "mz")
    assert study.var["rt"].isna().all()
    assert_is_plants(read(filled.assign(RT_apex=plants["rt"])), "mz", "rt")
    ids = plants["mz"].map("{:.4f}_".format) + plants["rt"].astype(str)
    assert_is_plants(read(filled.assign(id=ids)), "mz", "rt")


def test_row_numbers_are_no_masses_but_nominal_masses_are(plants):
    with pytest.raises(InputError, match="they count the rows"):
        read(plants.assign(mz=range(1, 31)))
    assert list(read(plants.assign(mz=range(50, 80))).var["mz"]) == list(range(50, 80))


@pytest.mark.parametrize(
    ("headers", "factor"),
    [(("row ID", "row m/z", "row retention time"), 60), (("id_number", "mz", "rtime"), 1)],
    ids=["MZmine in seconds", "asari in minutes"],
)
def test_times_converted_from_the_unit_of_their_format(headers, factor, plants, assert_is_plants):
    converted = plants.assign(rt=plants["rt"] * factor)
    study = read(converted.rename(columns=dict(zip(("id", "mz", "rt"), headers, strict=True))))
    assert_is_plants(study, "rt")
    assert "--rt-unit" in notes(study)


def test_ids_that_many_features_lack_are_a_property(plants, assert_is_plants):
    study = read(plants.assign(id=plants["id"].where(plants.index % 3 > 0)))
    assert_is_plants(study, "mz", "rt", "name")
    assert study.var_names.is_unique


ACIDS = pd.DataFrame({"carbons": range(4, 24)}).assign(
    formula=lambda t: [f"C{n}H{2 * n}O2" for n in t["carbons"]],
    exact=lambda t: t["carbons"] * 14.01565006 + 31.98982924,
    average=lambda t: (t["carbons"] * 14.027 + 31.998).round(2),
)


@pytest.mark.parametrize(
    ("header", "masses", "role", "shift"),
    [
        ("Exact mass", ACIDS["exact"], "neutral_mass", 0),
        ("Exact mass", ACIDS["exact"] - 1.00728, "mz", -1.00728),
        ("Molecular weight", ACIDS["average"], "neutral_mass", 0),
        ("MW", ACIDS["exact"].round(), "neutral_mass", 0),
    ],
    ids=["neutral", "ion", "average", "nominal"],
)
def test_the_formulas_tell_what_a_column_of_masses_holds(header, masses, role, shift):
    var = read(pd.DataFrame({"formula": ACIDS["formula"], header: masses})).var
    assert var.filter(["mz", "neutral_mass"]).count().sum() == len(ACIDS)
    np.testing.assert_allclose(var[role], ACIDS["exact"] + shift, atol=1e-4)


def test_a_neutral_mass_stays_neutral_beside_the_formula_of_its_ion():
    ions = [f"C{n}H{2 * n - 1}O2" for n in ACIDS["carbons"]]
    var = read(pd.DataFrame({"formula": ions, "Exact mass": ACIDS["exact"]})).var
    np.testing.assert_array_equal(var["neutral_mass"], ACIDS["exact"])


def test_a_capital_starts_the_word_of_a_blank_or_a_qc():
    samples = ["Liverpool", "Blankenship", "AQC7", "nonQC", "S1", "S2"]
    types = sample_types_from_names(["MtdBlank001", "BlankMeOH", "plasmaQC1", "QCMix", *samples])
    assert types == ["blank", "blank", "qc", "qc", *["sample"] * 6]
    assert set(sample_types_from_names(["S1_postQC", "S2_postQC"])) == {"sample"}


@pytest.mark.parametrize(
    ("labels", "are_methods"),
    [
        (["HILICPos", "CyanoAq"], True),
        (["C18", "C8"], True),
        (["C18", "C16"], False),
        (["Lipids", "Amino acids"], False),
    ],
    ids=str,
)
def test_one_unmistakable_method_makes_its_neighbours_methods(labels, are_methods, plants):
    var = read(plants.assign(Fraction=labels * 15)).var
    assert list(var.get("method", [])) == labels * 15 * are_methods


@pytest.mark.parametrize(
    ("starts", "are_methods"),
    [
        (["HILIC", "C18"], True),
        (["HILIC-neg", "C8-pos"], True),
        (["HILIC", "HILIC"], False),
        (["HILIC", "Cluster"], False),
        (["pos", "neg"], False),
    ],
    ids=str,
)
def test_ids_that_all_begin_with_a_method_give_it(starts, are_methods, plants):
    ids = pd.Series(starts * 15) + "_" + plants["id"]
    study = read(plants.assign(id=ids))
    assert list(study.var.get("method", [])) == starts * 15 * are_methods
    assert list(study.var_names) == list(ids)
    np.testing.assert_array_equal(study.X.T, plants.iloc[:, 4:])
