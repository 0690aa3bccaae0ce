"""A summary's file, as programs save it and as people damage it."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest

import featmatch

TEXT = dict.fromkeys(["id", "name", "effect_cases", "effect_controls"], str)


@pytest.fixture
def path(study, tmp_path):
    data = study(
        12,
        samples=[f"s{k}" for k in range(40)],
        obs={"y": ["0", "1"] * 20},
        id=["007", "1-Mar", *(f"F{k}" for k in range(10))],
        name=["=1+1", 'a "b", c; d', "β-alanine", "two\nlines", *[None] * 8],
        mz=np.linspace(100.123456, 1234.654321, 12),
        charge=[1, 2, *[np.nan] * 10],
    )
    data.X[1::2, 5] *= 50  # a p-value that needs an exponent
    data.X[3:, 6] = np.nan
    featmatch.summarise(data, tmp_path / "s.csv", outcome="y", correlations=True)
    return tmp_path / "s.csv"


def table_in(path):
    return pd.read_csv(path, dtype=TEXT)


def test_the_file_reads_as_a_study_without_samples(path):
    summary = featmatch.read(path)
    assert summary.shape == (0, 12)
    assert list(summary.var_names[:2]) == ["007", "1-Mar"]
    assert summary.var["name"][:3].tolist() == ["=1+1", 'a "b", c; d', "β-alanine"]
    assert summary.var["effect_cases"].iloc[0] == "1"
    assert table_in(path)["name"][0] == "'=1+1"


def as_excel_shows(number):
    return f"{number:.2E}" if 0 < abs(number) < 1e-4 else f"{number:.10g}"


SAVINGS = {
    "pandas": lambda table, path: table.to_csv(path),
    "R": lambda table, path: table.to_csv(path, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "Excel": lambda table, path: table.to_csv(
        path, index=False, encoding="utf-8-sig", lineterminator="\r\n", float_format=as_excel_shows
    ),
    "decimal commas": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "tabs": lambda table, path: table.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "sorted": lambda table, path: (
        table.sort_values("level").iloc[:, ::-1].to_csv(path, index=False)
    ),
    "gzip": lambda table, path: path.write_bytes(gzip.compress(table.to_csv().encode())),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_saving_it_again_changes_nothing(path, saving):
    clean = featmatch.read(path).var
    SAVINGS[saving](table_in(path), path)
    saved = featmatch.read(path).var
    pd.testing.assert_frame_equal(saved.loc[clean.index, clean.columns], clean)


def test_a_workbook_of_it_reads_the_same(path):
    table = table_in(path).replace("'=1+1", "=1+1")
    options = {"options": {"strings_to_formulas": False}}
    workbook = path.with_suffix(".xlsx")
    table.to_excel(workbook, index=False, engine="xlsxwriter", engine_kwargs=options)
    pd.testing.assert_frame_equal(featmatch.read(workbook).var, featmatch.read(path).var)


def changed(column, row, value):
    def change(table):
        table = table.astype({column: object})
        table.loc[row, column] = value
        return table

    return change


DAMAGE = {
    r"row 2 \(id '7'\).*spreadsheet": changed("id", 0, "7"),
    r"id 'F9'.*checksum": changed("mz", 11, 1234.654322),
    r"id 'F5'.*checksum": changed("effect_cases", 7, "0"),
    r"id 'F3'.*checksum": changed("effect", 5, None),
    r"column 'level': 'high' is not a number": changed("level", 4, "high"),
    r"column 'spread': 'inf' is not a number": changed("spread", 4, "inf"),
    "written with 12 features and has 9": lambda table: table[:9],
    "written with 12 features and has 13": lambda table: pd.concat([table, table[:1]]),
    "duplicate feature id": lambda table: pd.concat([table[:-1], table[:1]]),
    "no row.*removed": lambda table: table.drop(columns="factor_2"),
    "no row.*renamed": lambda table: table.rename(columns={"mz": "rt", "rt": "mz"}),
    "no row.*rounded": lambda table: table.round(2),
    "lacks the column 'featmatch_summary'": lambda table: table.iloc[:, :-3],
    "lacks the column 'row_checksum'": lambda table: table.drop(columns="row_checksum"),
    "column 'comment' that featmatch did not write": lambda table: table.assign(comment="fine"),
    "format 2.*Upgrade": lambda table: table.assign(featmatch_summary=2),
    "no rows": lambda table: table[:0],
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(path, message):
    DAMAGE[message](table_in(path)).to_csv(path, index=False)
    with pytest.raises(featmatch.InputError, match=message):
        featmatch.read(path)


def test_a_file_that_is_cut_or_has_a_changed_byte_is_never_read_as_another(path):
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    clean = featmatch.read(path).var
    for place in rng.integers(whole.index(b"row_checksum"), len(whole) - 2, 40):
        for damaged in (whole[:place], whole[:place] + b"7" + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                found = featmatch.read(path).var
            except featmatch.InputError:
                continue
            pd.testing.assert_frame_equal(found, clean)
