"""One study, laid out as people lay out their tables."""

import numpy as np
import pandas as pd
import pytest

from featmatch import FeatmatchWarning, InputError, read

GROUPS = ["leaf"] * 3 + ["root"] * 3


def lines(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def body(table):
    return table.to_csv(index=False, header=False)


def in_rows(plants, headers, **metadata):
    """A row for each sample, with these columns before the features."""
    values = pd.DataFrame(plants.iloc[:, 4:].to_numpy().T, columns=list(headers))
    return pd.concat([pd.DataFrame(metadata), values], axis=1)


@pytest.mark.parametrize("saved", [True, False])
@pytest.mark.parametrize("headers", ["name", "id", "coded", "opaque"])
def test_samples_in_rows_with_metadata(headers, saved, plants, write, assert_is_plants):
    labels = {
        "coded": plants["mz"].astype(str) + "/" + plants["rt"].astype(str),
        "opaque": [f"k{number}z" for number in range(30)],
    }
    labels = labels[headers] if headers in labels else plants[headers]
    metadata = {
        "Nr": range(7001, 7007),
        "Specimen": plants.columns[4:],
        "Mass of tissue": [1.5, 2.5, 1.2, 3.1, 0.9, 2.0],
        "Organ": GROUPS,
        "Diseased": [0, 1, 0, 1, 1, 0],
    }
    table = in_rows(plants, labels, **metadata).assign(Remark="fine")
    study = read(write(table.to_csv(index=False)) if saved else table)
    assert_is_plants(study, *{"name": ["name"], "coded": ["mz", "rt"]}.get(headers, []))
    assert list(study.var_names) == list(labels)
    assert list(study.obs["Diseased"]) == metadata["Diseased"]
    assert set(study.obs) == {*metadata, "Remark", "sample_type"} - {"Specimen"}


def test_a_column_of_time_points_is_no_retention_time(plants, assert_is_plants):
    table = in_rows(plants, plants["name"], Sample=plants.columns[4:], Time=[0, 2, 8] * 2)
    assert_is_plants(read(table), "name")


def test_subjects_with_a_row_for_each_organ(plants, assert_is_plants):
    table = in_rows(plants, plants["name"], Subject=list("abcabc"), Organ=GROUPS)
    names = [f"{plant} {organ}" for organ in ("leaf", "root") for plant in "abc"]
    assert_is_plants(read(table), samples=names)


def test_a_compound_that_heads_two_columns(plants, write):
    names = [*plants["name"][:-1], "valine"]
    table = in_rows(plants, names, Sample=plants.columns[4:])
    assert list(read(write(table.to_csv(index=False))).var["name"]) == names


def test_masses_above_the_header_of_samples_in_rows(plants, read_text, assert_is_plants):
    table = in_rows(plants, plants["id"], Sample=plants.columns[4:], Group=GROUPS)
    above = lines(["", "m/z", *plants["mz"]], ["", "RT", *plants["rt"]])
    assert_is_plants(read_text(above + table.to_csv(index=False)), "id", "mz", "rt")


def test_the_values_tell_the_orientation_of_many_samples(read_text):
    rng = np.random.default_rng(0)
    values = rng.lognormal(rng.normal(10, 2, 15), 0.3, (60, 15)).round()
    table = pd.DataFrame(values, [f"p{n}x" for n in range(60)], [f"k{n}z" for n in range(15)])
    for layout in (table, table.T):
        np.testing.assert_array_equal(read_text(layout.to_csv(index_label="ID")).X, values)


@pytest.mark.parametrize("position", range(4))
def test_rows_on_the_samples_in_any_order(position, plants, read_text, assert_is_plants):
    rows = [
        ["", "", "", "Age", 31, 45, 52, 38, 60, 27],
        ["", "", "", "Organ", *GROUPS],
        ["", "", "", "Injection order", 6, 5, 4, 3, 2, 1],
    ]
    rows.insert(position, plants.columns)
    study = read_text(lines(*rows) + body(plants))
    assert_is_plants(study, "id", "mz", "rt", "name")
    assert list(study.obs["injection_order"]) == [6, 5, 4, 3, 2, 1]
    assert (study.obs["Age"].iloc[0], study.obs.isin(["root"]).any(axis=1).sum()) == (31, 3)


@pytest.mark.parametrize("above_samples", ["", "Peak Height"])
def test_names_in_another_row_than_the_header(above_samples, plants, read_text, assert_is_plants):
    text = lines(
        ["", "", "", "label", *plants.columns[4:]],
        ["", "", "", "organ", *GROUPS],
        [*plants.columns[:4], *[above_samples] * 6],
    )
    study = read_text(text + body(plants))
    assert_is_plants(study, "id", "mz", "name")
    assert list(study.obs["organ"]) == GROUPS


MERGED = ["leaf", "", "", "root", "", ""]
NUMBERED = [f"{organ} {number}" for organ in ("leaf", "root") for number in (1, 2, 3)]


@pytest.mark.parametrize(
    "rows",
    [
        [["", "", "", "", *MERGED], ["id", "mz", "rt", "name", 1, 2, 3, 1, 2, 3]],
        [["id", "mz", "rt", "name", *MERGED], ["", "", "", "", 1, 2, 3, 1, 2, 3]],
        [["id", "mz", "rt", "name", *GROUPS]],
    ],
)
def test_groups_in_merged_or_repeated_cells(rows, plants, read_text, assert_is_plants):
    assert_is_plants(read_text(lines(*rows) + body(plants)), "id", "mz", samples=NUMBERED)


def test_merged_cells_above_names_are_classes(plants, read_text):
    study = read_text(lines(["", "", "", "", *MERGED]) + plants.to_csv(index=False))
    assert list(study.obs["class"]) == GROUPS


def test_two_measures_under_each_merged_name(plants, read_text, assert_is_plants):
    names = plants.columns[4:]
    both = pd.concat([x for name in names for x in (plants["rt"], plants[name])], axis=1)
    text = lines(
        ["", "", *(cell for name in names for cell in (name, ""))],
        ["name", "mz", *["RT", "Area"] * 6],
    )
    study = read_text(text + body(pd.concat([plants[["name", "mz"]], both], axis=1)))
    assert_is_plants(study, "mz", "rt")


def test_quality_controls_that_share_a_name(plants, read_text, assert_is_plants):
    names = ["QC", "a1", "a2", "QC", "a3", "QC"]
    study = read_text(lines([*plants.columns[:4], *names]) + body(plants))
    assert_is_plants(study, samples=["QC 1", "a1", "a2", "QC 2", "a3", "QC 3"])


def test_subheadings_and_a_repeated_header(plants, read_text, assert_is_plants):
    first, second = (part.to_csv(index=False) for part in (plants[:12], plants[12:]))
    assert_is_plants(read_text(f"{first}Sugars,,,,,,,,,\n{second}"), "id", "mz")


@pytest.mark.parametrize(
    "headers",
    [
        {"sample": "Sample", "area": "Area"},
        {"sample": "Data Set", "area": "Area of PI", "name": "Analyte Name"},
        {"sample": "Replicate", "area": "Total Area", "name": "Molecule", "mz": "Precursor Mz"},
        {"sample": "variable", "area": "value"},
        {"sample": "Plant", "area": "Intensity"},
    ],
)
def test_long_tables(headers, plants, write, assert_is_plants):
    long = plants.drop(columns="id").melt(
        ["mz", "rt", "name"], var_name="sample", value_name="area"
    )
    long["rt"] += np.repeat([-0.02, -0.01, 0, 0, 0.01, 0.02], 30)
    long = long.assign(height=long["area"] / 4, organ=long["sample"].str[:4])
    study = read(write(long.rename(columns=headers).to_csv()))
    assert_is_plants(study, "mz", "rt", "name")
    assert list(study.obs["organ"]) == GROUPS
    assert "Left out 'height'" in study.uns["featmatch"]["reading"]["notes"][0]


def test_a_long_table_lacks_the_peaks_that_were_not_found(plants):
    long = plants.melt(plants.columns[:4], var_name="sample", value_name="area").drop(index=31)
    assert np.argwhere(np.isnan(read(long).X)).tolist() == [[1, 1]]
    with pytest.raises(InputError, match="each row is a peak in one sample"):
        read(pd.concat([long, long[:1]]))


def test_a_library_of_several_ions_is_no_long_table(plants):
    ions = pd.concat([plants.assign(form="H"), plants.assign(form="Na", mz=plants["mz"] + 22)])
    study = read(ions[["name", "form", "mz", "rt", "leaf_a"]].rename(columns={"leaf_a": "Height"}))
    assert study.shape == (0, 60)


def test_the_sheet_with_the_measurements_is_chosen(plants, tmp_path, assert_is_plants):
    sheet = pd.DataFrame({"Sample": plants.columns[4:], "Name": GROUPS, "Weight": 1.25, "Age": 3})
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        sheet.to_excel(book, sheet_name="Samples", index=False)
        plants.set_index("name").iloc[:, 3:].rename_axis(None).to_excel(book, sheet_name="Areas")
    assert_is_plants(read(tmp_path / "book.xlsx"), "name")


def test_titles_among_compounds_without_masses(plants, read_text):
    text = plants.iloc[:, 3:].to_csv(index=False) + "Sugar alcohols,,,,,,\nATP,,,,,,\n"
    assert list(read_text(text).var_names) == [*plants["name"], "ATP"]


@pytest.mark.parametrize("turned", [False, True])
def test_standardised_features_show_which_way_a_table_lies(turned, plants):
    logs = np.log(plants.iloc[:, 4:]).rename(index="V{}".format)
    scores = logs.sub(logs.mean(axis=1), axis=0).div(logs.std(axis=1), axis=0)
    study = read(scores.T if turned else scores)
    assert list(study.var_names) == list(scores.index)
    assert "took 'V29' and its like for the features" in str(study.uns["featmatch"]["reading"])


def test_compounds_in_a_later_column_make_the_rows_features(plants, assert_is_plants):
    table = plants.drop(columns="id").rename(columns={"mz": "CalcMz", "rt": "BaseRt"})
    blocks = plants.iloc[:, 4:].mul(0).add(plants["rt"], axis=0).add_prefix("RT ")
    table = table.join(blocks).rename(columns={"name": "LipidIon"})
    table.insert(0, "Rej.", 0)
    assert_is_plants(read(table), "mz", "name")


def test_a_weight_before_named_features(plants, assert_is_plants):
    table = plants.set_index("name").iloc[:, 3:].T
    table.insert(0, "Gewicht", [61.5, 80.2, 75.1, 92.4, 58.9, 70.3])
    study = read(table)
    assert_is_plants(study)
    assert study.obs["Gewicht"].iloc[0] == 61.5


def test_samples_in_rows_below_rows_of_masses_and_times(plants, read_text, assert_is_plants):
    rows = [["", "m/z", *plants["mz"]], ["", "RT", *plants["rt"]], ["Name", "Group", *plants["id"]]]
    rows += [[name, name[:4], *plants[name]] for name in plants.columns[4:]]
    study = read_text("\n".join(",".join(map(str, row)) for row in rows))
    assert_is_plants(study, "id", "mz", "rt")


def test_features_headed_by_number_mass_and_time(plants, assert_is_plants):
    ids = [f"{at}_{row.mz:.4f}_{row.rt:.2f}" for at, row in plants.iterrows()]
    assert_is_plants(read(plants.iloc[:, 4:].set_axis(ids).T), "mz", "rt")


@pytest.mark.parametrize(("sample", "amount"), [("name", "value"), ("Probe", "Fläche")])
def test_long_tables_under_other_headers(sample, amount, plants, assert_is_plants):
    wide = plants.drop(columns=["id", "name"])
    long = wide.melt(["mz", "rt"], var_name=sample, value_name=amount)
    assert_is_plants(read(long), "mz", "rt")


def test_a_row_of_sums_in_another_language(plants, assert_is_plants):
    sums = pd.DataFrame([{"id": "Summe", **plants.iloc[:, 4:].sum()}])
    assert_is_plants(read(pd.concat([plants, sums], ignore_index=True)), "id")


def melted(plants, feature="name"):
    """A row for each feature in each sample, with no masses."""
    wide = plants[[feature, *plants.columns[4:]]]
    return wide.melt(feature, var_name="sample", value_name="value")


@pytest.mark.parametrize(
    "headers",
    [
        {"sample": "ID", "name": "Metabolite"},
        {"sample": "code", "name": "variable"},
        {"sample": "X2", "name": "X1"},
        {"sample": "plant", "name": "lipid", "value": "nmol"},
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_keys_of_a_long_table_are_told_by_their_cells(headers, order, plants, assert_is_plants):
    long = melted(plants).assign(weight=np.repeat([2.5, 3.1, 2.2, 1.9, 2.8, 3.3], 30))
    study = read(long.rename(columns=headers).iloc[:, ::order])
    assert_is_plants(study, "name")
    assert study.obs["weight"].iloc[1] == 3.1


def test_the_levels_tell_the_features_of_a_long_table(plants, assert_is_plants):
    long = melted(plants.assign(id=[f"k{n}z" for n in range(30)]), "id")
    assert_is_plants(read(long.set_axis(["a", "b", "value"], axis=1)[["b", "a", "value"]]))


def test_two_columns_of_a_long_table_name_a_sample(plants, assert_is_plants):
    long = melted(plants)
    long[["organ", "plant"]] = long.pop("sample").str.split("_", expand=True)
    assert_is_plants(read(long), "name", samples=plants.columns[4:].str.replace("_", " "))


def test_isomers_of_one_name_in_a_long_table(plants, assert_is_plants):
    plants.loc[[7, 20], "name"] = "valine"
    assert_is_plants(read(melted(plants)), "name")


def test_a_long_table_is_named_by_words_rather_than_numbers(plants, assert_is_plants):
    long = melted(plants)
    long.insert(0, "Sample Index", np.repeat(range(1, 7), 30))
    assert_is_plants(read(long), "name")


def test_isotopologues_in_a_wide_table_make_no_long_table(plants):
    labelled = pd.concat([plants.assign(tracer=kind) for kind in ("parent", "heavy")])
    assert read(labelled.iloc[:, 3:]).shape == (6, 60)


def test_groups_as_headers_in_the_order_of_the_run(plants, read_text, assert_is_plants):
    def under(*names):
        return lines(["mz", *names]) + body(plants.drop(columns=["id", "rt", "name"]))

    study = read_text(under(*"abbaab"))
    assert_is_plants(study, samples=["a 1", "b 1", "b 2", "a 2", "a 3", "b 3"])
    with pytest.raises(InputError, match="duplicate sample name 'a'"):
        read_text(under(*"abcabc"))


def test_a_row_of_weights_is_no_feature(plants, read_text, assert_is_plants):
    weights = ["Gewicht (mg)", "", "", "", 20.5, 22.1, 19.8, 25.2, 21.7, 23.4]
    study = read_text(lines(plants.columns, weights) + body(plants))
    assert_is_plants(study, "id")
    assert study.obs["Gewicht (mg)"].iloc[1] == 22.1
    assert read_text(lines(plants.columns, ["F99", *weights[1:]]) + body(plants)).n_vars == 31


def test_a_plate_layout_and_limits_around_samples_in_rows(plants, read_text, assert_is_plants):
    metadata = {
        "Sample": plants.columns[4:],
        "Clone": ["Tk A1", "Tk B1", "EV 2", "25.1", "25.2", "25.3"],
        "Protein (ug/mL)": [9597.4, 11702.5, 9791.6, 9004.6, 9392.1, 8804.8],
        "Trypsin": 2.5,
        "Measured": "2021.03.04",
    }
    table = in_rows(plants, plants["name"], **metadata)
    study = read_text(lines(table.columns, [""] * 4 + ["LOD 1/1", *plants["rt"]]) + body(table))
    assert_is_plants(study, "name")
    assert set(study.obs) == {*metadata, "sample_type"} - {"Sample"}
    assert list(study.var["LOD 1/1"]) == list(plants["rt"])


def test_two_measures_under_each_compound(plants, read_text, assert_is_plants):
    rows = [["Sample", "", *(x for name in plants["name"] for x in (name, ""))]]
    rows += [["Name", "Type", *["RT", "Area"] * 30]]
    rows += [[x, "Sample", *plants[["rt", x]].to_numpy().ravel()] for x in plants.columns[4:]]
    assert_is_plants(read_text(lines(*rows)), "name")


@pytest.mark.parametrize("style", ["mz{0}_rt{1}", "RT{1}_MZ{0}", "{0}:{1}", "X{1}_{0}m.z"])
def test_ids_as_people_and_r_write_them(style, plants, assert_is_plants):
    ids = [style.format(f"{row.mz:.4f}", row.rt) for row in plants.itertuples()]
    assert_is_plants(read(plants.iloc[:, 4:].set_axis(ids)), "mz", "rt")


def test_a_long_table_of_numbered_features_and_a_design(plants, assert_is_plants):
    long = melted(plants.assign(id=range(35, 95, 2)), "id").drop(columns="sample")
    design = [(organ, day, rep) for organ in "LR" for day, rep in ((0, 1), (0, 2), (7, 1))]
    long[["organ", "Time", "rep"]] = np.repeat(design, 30, axis=0)
    assert_is_plants(
        read(long.rename(columns={"id": "chem"})),
        samples=[" ".join(map(str, sample)) for sample in design],
    )


def test_a_library_at_two_energies_is_no_long_table(plants):
    library = pd.concat([plants.iloc[:, 1:4].assign(CE=x, Height=plants["leaf_a"]) for x in (2, 4)])
    with pytest.warns(FeatmatchWarning, match="'CE' is not taken for a sample"):
        assert read(library).shape == (0, 60)


def test_a_row_without_a_name_is_still_a_sample(plants, assert_is_plants):
    table = in_rows(plants, plants["name"], Sample=["a", None, *"cdef"])
    assert_is_plants(read(table), samples=["a", "row 2", *"cdef"])


def test_a_few_repeats_make_no_long_table(read_text):
    study = read_text("id,mz,name,S1\na,50,x,0\nb,50,y,0\nc,51,x,0")
    assert (list(study.var_names), list(study.obs_names)) == (["a", "b", "c"], ["S1"])


def test_a_long_table_with_two_unfamiliar_amounts(plants):
    values = np.tile(plants.iloc[:, 4:].to_numpy(), 2) + np.arange(12)
    wide = pd.DataFrame(values, plants["name"], [f"vine {x}" for x in "abcdefghijkl"])
    long = wide.rename_axis(columns="Hyd").stack().rename("raw").reset_index()
    study = read(long.assign(norm=long["raw"] / 7))
    np.testing.assert_array_equal(study.X, values.T)


def test_a_low_feature_takes_no_others_with_it(plants):
    table = in_rows(plants, ["ATP", "ADP", "DOPA", *plants["name"][3:]], Sample=list("abcdef"))
    study = read(table.assign(DOPA=np.linspace(0.5, 3, 6)))
    assert list(study.var_names[:4]) == ["ATP", "ADP", "DOPA", plants["name"][3]]


@pytest.mark.parametrize(
    ("trait", "level", "features"),
    [("OD600", 1, None), ("fresh_weight_mg", 9e4, None), ("HbA1c", 9e4, "V{}")],
)
def test_a_trait_before_the_features(trait, level, features, plants, assert_is_plants):
    names = [features.format(at) for at in range(30)] if features else plants["name"]
    traits = {trait: np.linspace(0.5, 3, 6) * level}
    study = read(in_rows(plants, names, Sample=plants.columns[4:], **traits))
    assert_is_plants(study)
    assert trait in study.obs


@pytest.mark.parametrize(
    "rows",
    [
        [["NA"] * 10] * 3,
        [[""] * 4 + [0] * 6] * 2,
        [["TIC", "", "", "", *range(6)], ["factor", "", "", "", *range(6)]],
        [["", "", "", "Mean", *range(6)], ["", "", "", "SD", *range(6)]],
    ],
)
def test_last_rows_without_a_mass_or_an_id(rows, plants, read_text, assert_is_plants):
    assert_is_plants(read_text(lines(plants.columns) + body(plants) + lines(*rows)), "id")


def test_last_features_without_a_mass_stay(plants, assert_is_plants):
    plants.loc[28:, ["mz", "rt"]] = np.nan
    assert_is_plants(read(plants.assign(id=[*plants["id"][:-1], "ATP"])))


@pytest.mark.parametrize("is_last", [True, False])
def test_groups_in_the_last_row_or_beside_zeros(is_last, plants, read_text, assert_is_plants):
    groups = lines(["Group", *(["", "", ""] if is_last else [0, 0, 0]), *GROUPS])
    rows = body(plants) + groups if is_last else groups + body(plants)
    study = read_text(lines(plants.columns) + rows)
    assert_is_plants(study, "id")
    assert list(study.obs["class"]) == GROUPS


def test_a_feature_of_a_long_table_may_take_several_columns(plants):
    ions = plants.assign(
        name=np.repeat(plants["name"][:10].to_numpy(), 3),
        mz=np.repeat(plants["mz"][:10].to_numpy(), 3) + [0, 0, 4] * 10,
        label=["light", "light", "heavy"] * 10,
        product=[91.05, 65.04, 91.05] * 10,
    ).rename(columns={"label": "Isotope Label Type", "product": "Product Mz"})
    keys = ["name", "mz", "Isotope Label Type", "Product Mz"]
    long = ions.melt(keys, plants.columns[4:], "Replicate Name", "Area").drop(index=[31, 64])
    expected = plants.iloc[:, 4:].to_numpy().T.copy()
    expected[[1, 2], [1, 4]] = np.nan
    np.testing.assert_array_equal(read(long).X, expected)


def test_blocks_of_a_compound_give_its_mass_and_time(plants, read_text, assert_is_plants):
    titles = (x for name in plants["name"] for x in (f"{name} Method", f"{name} Results", "", ""))
    rows = [["Sample", *titles], ["Name", *["Precursor Ion", "RT", "Height", "Area"] * 30]]
    rows += [[x, *plants[["mz", "rt", "rt", x]].to_numpy().ravel()] for x in plants.columns[4:]]
    assert_is_plants(read_text(lines(*rows)), "name", "mz", "rt")


def test_a_sheet_of_one_row_is_not_the_data(plants, tmp_path, assert_is_plants):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        plants[:1].to_excel(book, sheet_name="Example", index=False)
        plants.to_excel(book, sheet_name="Data", index=False)
    assert_is_plants(read(tmp_path / "book.xlsx"), "mz")
