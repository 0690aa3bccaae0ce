"""One table, saved in the ways that people and programs save it, always reads the same."""

import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from featmatch import InputError, read
from featmatch.readers.cells import delimited


def as_csv(table, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def with_line(text, position, line):
    lines = text.split("\n")
    return "\n".join([*lines[:position], line, *lines[position:]])


def grouped(table, marks):
    text = table.astype(object)
    for name in table.columns[1:3].union(table.columns[4:]):
        text[name] = [f"{x:,}".translate(marks) if x == x else None for x in table[name]]
    return text


FORMS = {
    "plain": as_csv,
    "tabs": lambda t: as_csv(t, sep="\t"),
    "bars": lambda t: as_csv(t, sep="|"),
    "decimal commas": lambda t: as_csv(t, sep=";", decimal=","),
    "decimal commas and tabs": lambda t: as_csv(t, sep="\t", decimal=","),
    "quoted decimal commas": lambda t: as_csv(t, decimal=","),
    "thousands commas": lambda t: as_csv(grouped(t, {})),
    "thousands points": lambda t: as_csv(grouped(t, str.maketrans(",.", ".,")), sep=";"),
    "thousands spaces": lambda t: as_csv(grouped(t, str.maketrans(",.", "\xa0,")), sep=";"),
    "windows-1252": lambda t: as_csv(t).encode("cp1252"),
    "utf-16": lambda t: as_csv(t, sep="\t").encode("utf-16"),
    "byte-order mark": lambda t: as_csv(t).encode("utf-8-sig"),
    "decomposed accents": lambda t: as_csv(t).replace("é", "e\u0301"),
    "gzip": lambda t: gzip.compress(as_csv(t).encode()),
    "crlf": lambda t: as_csv(t, lineterminator="\r\n"),
    "bare cr": lambda t: as_csv(t, lineterminator="\r"),
    "no last line end": lambda t: as_csv(t).rstrip(),
    "all quoted": lambda t: as_csv(t, quoting=csv.QUOTE_ALL),
    "NA": lambda t: as_csv(t, na_rep="NA"),
    "None": lambda t: as_csv(t, na_rep="None"),
    "#N/A": lambda t: as_csv(t, na_rep="#N/A"),
    "title": lambda t: "Plasma, positive mode\n\nOperator:,AB\n" + as_csv(t),
    "padded title": lambda t: "Plasma;;;;;;;;;\n" + as_csv(t, sep=";", decimal=","),
    "separator line": lambda t: "sep=;\n" + as_csv(t, sep=";"),
    "empty rows": lambda t: with_line(with_line(as_csv(t), 9, ",,,,,,,,,"), 4, "  ") + "\n,,,\n",
    "units row": lambda t: with_line(as_csv(t), 1, ",Da,min,,,,,,,"),
    "footnote": lambda t: as_csv(t) + "\nExported in May\n",
    "padded footnote": lambda t: as_csv(t) + "Exported in May,,,,,,,,,\n",
    "totals row": lambda t: as_csv(t) + "Total,,,,1,2,3,4,5,6\n",
    "trailing delimiters": lambda t: as_csv(t).replace("\n", ",\n"),
    "delimiters after rows only": lambda t: as_csv(t).replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces after delimiters": lambda t: as_csv(t, sep="|", quoting=1).replace("|", ", "),
    "capitals and spaces": lambda t: as_csv(t.rename(columns=lambda c: f" {c.upper()} ")),
    "other headers": lambda t: as_csv(
        t.assign(rt=t["rt"] * 60).rename(
            columns={"id": "Feature ID", "mz": "m/z", "rt": "RT (s)", "name": "Compound name"}
        )
    ),
    "pandas index": lambda t: as_csv(t, index=True),
    "R row names": lambda t: as_csv(t.set_index("id"), index=True, index_label=False),
    "R defaults": lambda t: as_csv(
        t.set_index("id"), index=True, index_label=False, sep=" ", na_rep="NA"
    ),
    "features in columns": lambda t: as_csv(t.set_index("id").T, index=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_text(form, table, write, assert_is_table):
    content = FORMS[form](table)
    assert_is_table(read(write(content if isinstance(content, bytes) else content.encode())))


def test_the_extension_does_not_matter(table, tmp_path, assert_is_table):
    table.to_parquet(tmp_path / "parquet.csv")
    table.to_csv(tmp_path / "text.xlsx", index=False)
    assert_is_table(read(tmp_path / "parquet.csv"))
    assert_is_table(read(tmp_path / "text.xlsx"))


def test_workbook_with_notes_a_title_and_a_margin(table, tmp_path, assert_is_table):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"note": ["made in May"], "by": ["lab"]}).to_excel(book, sheet_name="About")
        table.to_excel(book, sheet_name="Pos", index=False, startrow=3, startcol=1)
        table[:5].to_excel(book, sheet_name="Neg", index=False)
        book.sheets["Pos"]["A1"] = "Plasma study"
    study = read(path)
    assert_is_table(study)
    assert "'Neg'" in study.uns["featmatch"]["reading"]["notes"][0]
    assert read(path, sheet="neg").n_vars == 5
    with pytest.raises(InputError, match="--sheet one of 'About', 'Pos', 'Neg'"):
        read(path, sheet="Urine")


def test_error_cell_in_a_workbook_is_named(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "mz", "S1"], ["a", 100.5, 7], ["b", 101.5, "#DIV/0!"]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="row 3, column 'S1': '#DIV/0!'"):
        read(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    "arrange",
    [
        lambda t: t,
        lambda t: t.set_index("id"),
        lambda t: t.set_index("id").T,
        lambda t: t.convert_dtypes(),
        lambda t: t.set_axis(range(100, 0, -1)[:40]),
    ],
)
def test_data_frames(arrange, table, assert_is_table):
    frame = arrange(table)
    before = frame.copy()
    assert_is_table(read(frame))
    pd.testing.assert_frame_equal(frame, before)


def test_samples_x_features_frame_without_masses(table):
    frame = table.iloc[:, 4:].set_axis([f"F{n}" for n in range(40)]).T
    np.testing.assert_array_equal(read(frame).X, frame.to_numpy())


def test_rows_whose_empty_ends_were_trimmed(read_text):
    study = read_text("id,mz,S1,S2\na,100.5,1\nb,101.5,3,4\nc,102.5,5")
    np.testing.assert_array_equal(study.X, [[1, 3, 5], [np.nan, 4, np.nan]])


def test_a_study_can_be_written_as_h5ad_even_without_names(table, tmp_path):
    read(table.assign(name=None, remark=None)).write_h5ad(tmp_path / "study.h5ad")
    assert read(tmp_path / "study.h5ad").var["name"].isna().all()


def test_a_stray_cell_in_the_far_corner_of_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "mz", "S1"], [7, 100.5, 0.1 + 0.25], [8, 101.5, 1e22]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "formatted.xlsx")
    study = read(tmp_path / "formatted.xlsx")
    assert (list(study.var_names), study.X.tolist()) == (["7", "8"], [[0.35, 1e22]])
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "filled.xlsx")
    with pytest.raises(InputError, match="stray cell"):
        read(tmp_path / "filled.xlsx")


@pytest.mark.parametrize("last_row", ["", "Exported in May\n"])
def test_a_file_of_several_blocks(last_row, table, write, assert_is_table, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 500)
    assert_is_table(read(write((as_csv(table) + last_row).encode())))


@pytest.mark.parametrize("note", ["first\nsecond", "first\nsecond,with as many,cells as a row"])
def test_a_block_may_end_inside_a_cell_of_several_lines(note, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 500)
    for padding in range(60):  # The first block ends at another byte each time.
        rows = ["F0,1," + "x" * padding] + [f'F{n},1,"{note}"' for n in range(1, 800)]
        body = pa.py_buffer("\n".join(rows).encode())
        cells, odd = delimited._parse_regular("a.csv", body, 3, ",", True)
        assert cells[2].to_pylist()[1:] == [note] * 799
        assert not odd
