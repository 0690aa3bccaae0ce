"""A table that would lose its masses or samples stops, and the advice gives the right reading."""

import re

import numpy as np
import pandas as pd
import pytest

from featmatch import FeatmatchWarning, InputError, read


def advice(source, option):
    """The value that a refusal gives for an option."""
    with pytest.raises(InputError) as refusal:
        read(source)
    return re.search(rf"{option} '([^']*)'", str(refusal.value))[1]


@pytest.mark.parametrize("rows", [8, 30])
@pytest.mark.parametrize("header", ["Masse", "Observed mass (u)"])
def test_masses_under_another_header(header, rows, plants):
    table = plants[:rows].rename(columns={"mz": header})
    study = read(table, mz_column=advice(table, "--mz-column"))
    assert (list(study.var["mz"]), study.n_obs) == (list(table[header]), 6)


def test_masses_of_lipids_are_known_too(plants):
    masses = (np.arange(700, 880, 6) * 1.00075).round(4)
    assert advice(plants.drop(columns="mz").assign(Q=masses), "--mz-column") == "Q"


def test_a_table_may_be_said_to_have_no_masses(plants):
    with pytest.warns(FeatmatchWarning, match="'Masse'.*holds masses"):
        study = read(plants.rename(columns={"mz": "Masse"}), mz_column="none")
    assert (study.var["mz"].count(), study.n_obs) == (0, 6)


def test_ids_in_which_either_number_could_be_the_mass(plants):
    ids = [f"{100 + at * 7.137:.3f}/{400 - at * 3.291:.3f}" for at in range(30)]
    table = plants.drop(columns=["mz", "rt"]).assign(id=ids)
    assert read(table, mz_column=advice(table, "--mz-column")).var["mz"].iloc[1] == 107.137
    assert read(table.rename(columns={"id": "rt_mz"})).var["mz"].iloc[1] == 396.709


def test_rounded_masses_in_ids_are_used_on_request(plants):
    ids = [f"M{row.mz:.0f}T{60 * row.rt:.0f}" for row in plants.itertuples()]
    table = plants.drop(columns=["mz", "rt"]).assign(id=ids)
    assert "--mz-column 'id'" in " ".join(read(table).uns["featmatch"]["reading"]["notes"])
    var = read(table, mz_column="id").var
    np.testing.assert_allclose(var[["mz", "rt"]], plants[["mz", "rt"]], atol=0.5)


def test_samples_that_a_producer_does_not_expect(plants, assert_is_plants):
    table = plants.rename(columns={"mz": "mz_cf", "rt": "rt_cf"})
    assert_is_plants(read(table, sample_columns=advice(table, "--sample-columns")), "mz")
    assert read(table, sample_columns="none").n_obs == 0


def test_samples_without_headers(plants, read_text):
    with pytest.raises(InputError, match="Give each a header"):
        read_text("id,mz,rt,name,,,,,,\n" + plants.to_csv(index=False, header=False))


def test_a_long_table_that_cannot_be_widened_is_no_list(plants):
    long = plants.melt(["mz", "rt"], plants.columns[4:], "Replicate Name", "Area")
    long = pd.concat([long, long[:7]], ignore_index=True)
    with pytest.raises(InputError, match=r"one feature in one sample.*'Replicate Name'"):
        read(long)
    assert read(long, sample_columns="none").shape == (0, 187)


def test_lists_of_peaks_side_by_side(plants, read_text):
    lists = pd.concat(
        [
            plants[["mz", x]].sample(frac=1, random_state=len(x) + at, ignore_index=True)
            for at, x in enumerate(plants.columns[4:7])
        ],
        axis=1,
    )
    text = ",a,,b,,c,\n" + lists.set_axis(["m/z", "I"] * 3, axis=1).to_csv()
    with pytest.raises(InputError, match="align them first"):
        read_text(text)


def test_masses_and_samples_on_different_sheets(plants, tmp_path):
    values = pd.concat([plants.iloc[:, 4:].add_suffix(x) for x in "123"], axis=1)
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        plants.iloc[:, :4].to_excel(book, sheet_name="Peaks", index=False)
        values.set_axis(plants["id"]).to_excel(book, sheet_name="Data")
    with pytest.raises(InputError, match="'Peaks' has the masses, but 'Data'"):
        read(tmp_path / "book.xlsx")


def test_ids_of_two_decimals_without_a_mass_defect(plants):
    masses = (200 + np.arange(30) * 37.37).round(2)
    ids = [f"M{mass}T{10 + at * 7.3 % 50:.2f}" for at, mass in enumerate(masses)]
    assert list(read(plants.drop(columns=["mz", "rt"]).assign(id=ids)).var["mz"]) == list(masses)


def test_ids_of_one_decimal_stop_the_run(plants):
    ids = [f"M{200 + at * 37.3:.1f}T{10 + at * 73 % 500}" for at in range(30)]
    table = plants.drop(columns=["mz", "rt"]).assign(id=ids)
    assert read(table, mz_column=advice(table, "--mz-column")).var["mz"].iloc[1] == 237.3


def test_leading_numbers_that_are_no_sample_are_the_ids(plants):
    table = plants.drop(columns="id")
    table.insert(0, "ids", np.arange(30) * 7 % 31 + 1)
    assert list(read(table).var_names[:3]) == ["1", "8", "15"]


def test_times_of_single_samples_give_their_median(plants):
    table = plants[["id", "mz"]].copy()
    for sample, shift in (("S1", -0.01), ("S2", 0), ("S3", 0.02)):
        table[f"{sample} Retention Time"] = plants["rt"] + shift
        table[f"{sample} Area"] = plants.iloc[:, -int(sample[1])]
    study = read(table)
    assert (list(study.var["rt"]), list(study.obs_names)) == (
        list(plants["rt"]),
        ["S1", "S2", "S3"],
    )


def test_a_lone_column_of_small_numbers_is_no_sample(plants):
    table = plants[["id", "mz", "rt"]][:8].assign(halfbreadth=np.linspace(0.03, 0.09, 8))
    with pytest.warns(FeatmatchWarning, match="no other column is like it"):
        assert read(table).n_obs == 0


def test_msdial_rows_that_lost_their_labels(tmp_path):
    path = tmp_path / "aligned.csv"
    path.write_text(
        ",,,wt,wt,ko\n,,,Sample,Blank,Sample\n,,,3,1,2\n,,,1,1,2\n"
        "Alignment ID,Average Rt(min),Average Mz,x1,x2,x3\n"
        "0,1.5,118.0863,900,10,800\n1,2.5,132.0768,5000,20,4000\n"
    )
    obs = read(path).obs
    assert list(obs["sample_type"]) == ["sample", "blank", "sample"]
    assert list(obs["injection_order"]) == [3, 1, 2]
