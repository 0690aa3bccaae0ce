"""Metabolomics Workbench: mwTab files, and the tables of untargeted results that they describe."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from featmatch.model.errors import InputError
from featmatch.readers.cells import files
from featmatch.readers.cells.delimited import Records, block_table, cells_of, text_of
from featmatch.readers.cells.numbers import parse_numbers
from featmatch.readers.cells.table import Column, Notation, Table, header_key, text_column
from featmatch.readers.producers.catalogue import Producer
from featmatch.readers.vocabulary.headers import FEATURE_HEADERS, stated_unit
from featmatch.readers.vocabulary.identifications import polarity_from_word

SIGNATURE = re.compile(rb'\s*"?#METABOLOMICS WORKBENCH', re.I)
_RI = "ri|ret(ention)?index"
_LONGEST_RUN_IN_SECONDS = 20_000
WORKBENCH = Producer(
    "Metabolomics Workbench",
    columns={
        "mz": (*FEATURE_HEADERS["mz"], "quanti(fi|tat)edmz"),
        "rt": (*FEATURE_HEADERS["rt"], "retentiontimes", _RI),
    },
    marks_samples=True,
)


def _block(source: str, data: bytes, name: str) -> Table | None:
    lines = data.splitlines()
    marks = [line.strip(b'\t "').upper() for line in (line[:200] for line in lines)]
    if (start := f"{name}_START".encode()) not in marks:
        return None
    first = marks.index(start) + 1
    if (end := f"{name}_END".encode()) not in marks[first + 1 :]:
        raise InputError(
            f"{source}, row {first}: the block is empty or has no {name}_END, so the file may be "
            f"truncated. Download it again."
        )
    body = {at + 1: lines[at] for at in range(first + 1, marks.index(end, first + 1))}
    header = cells_of(source, first + 1, lines[first])
    return block_table(source, header, body, short_rows_allowed=True)


def read_mwtab(source: str, data: bytes) -> tuple[Table, Producer]:
    records = Records(source, data, "\t")
    table = _block(source, data, "MS_METABOLITE_DATA")
    if table is None or len(table.rows) == 0:
        results = records.rows("MS:MS_RESULTS_FILE")
        remedy = (
            f"Give {results[0][0]}, with this file beside it." if results else "Give an MS study."
        )
        raise InputError(f"{source}: this mwTab file holds no features. {remedy}")
    if len(table.columns) == 1:
        raise InputError(f"{source}: mwTab needs tabs between cells. Download it again.")
    names = table.text(table.columns[0]).fillna("")
    table = table.keep_rows((names.str.lower() != "factors").to_numpy())
    names = table.text(table.columns[0]).fillna("")
    # The same compound can be listed more than once.
    repeat = names.groupby(names).cumcount()
    ids = names.where(repeat == 0, names + " (" + (repeat + 1).astype(str) + ")")
    columns = [text_column("id", ids), text_column("name", names)]
    metabolites = _block(source, data, "METABOLITES")
    if metabolites is not None and len(metabolites.rows):
        columns += _aligned(_with_ri_explained(metabolites), names)
    samples = [replace(column, sample=column.header) for column in table.columns[1:]]
    return _described(table.with_columns(columns + samples), records), WORKBENCH


def _with_ri_explained(metabolites: Table) -> Table:
    """`ri` holds times or retention indices; `ri_type` may say which, and in what unit."""
    ri = metabolites.find(_RI)
    if ri is None:
        return metabolites
    kind = next(iter(text_of(metabolites, "ritype").dropna()), "")
    too_late = (parse_numbers(ri, Notation()).values > _LONGEST_RUN_IN_SECONDS).any()
    if too_late or re.search(r"index|kovats|fiehn|\bri\b", kind, re.I):
        return metabolites.swap(ri, replace(ri, header=f"{ri.header} (not a time)"))
    return metabolites.swap(ri, ri.with_fact("unit", stated_unit(kind) or ""))


def _aligned(metabolites: Table, names: pd.Series) -> list[Column]:
    """Put the METABOLITES block in the order of the data, whose names may be punctuated anew."""
    own = metabolites.text(metabolites.columns[0]).fillna("")
    positions = np.full(len(names), -1)
    for spelling in (header_key, str):
        ours, theirs = (text.map(spelling) for text in (names, own))
        labels = [pd.MultiIndex.from_arrays([x, x.groupby(x).cumcount()]) for x in (ours, theirs)]
        found = labels[1].get_indexer(labels[0])
        positions = np.where(found >= 0, found, positions)
    rows = pa.array(positions, mask=positions < 0)
    return [replace(column, cells=column.cells.take(rows)) for column in metabolites.columns[1:]]


def _described(table: Table, records: Records) -> Table:
    """Add the ion mode and the samples' factors."""
    factors = {row[1]: row[2] for row in records.rows("SUBJECT_SAMPLE_FACTORS") if len(row) > 2}
    columns = [_with_factors(c, factors.get(c.sample or "", "")) for c in table.columns]
    modes = records.rows("MS:ION_MODE")
    if modes and (polarity := polarity_from_word(modes[0][0])) and not table.find("polarity"):
        columns.append(text_column("polarity", [polarity] * len(table.rows)))
    return table.with_columns(columns)


def _with_factors(column: Column, factors: str) -> Column:
    column = column.with_fact("class", factors)
    for factor in factors.split("|"):
        name, _, level = factor.partition(":")
        column = column.with_fact(name.strip(), level.strip())
    return column


def results_companion(path: Path) -> Path | None:
    """Find the mwTab file that describes a table of results."""
    analysis = re.search(r"AN\d{6}", path.name, re.I)
    if analysis is None or "results" not in path.name.lower():
        return None
    for file in sorted(path.parent.iterdir()):
        if analysis[0].lower() in file.name.lower() and file != path and file.is_file():
            with file.open("rb") as opened:
                if b"#METABOLOMICS WORKBENCH" in opened.read(100):
                    return file
    return None


def describe_results(table: Table, companion: Path) -> tuple[Table, Producer]:
    """Apply what an mwTab file says about the masses, times and samples of its results."""
    records = Records(str(companion), files.read_utf8(companion), "\t")
    line = " ".join(cell for row in records.rows("MS:MS_RESULTS_FILE") for cell in row)
    ids, *others = table.columns
    if masses := re.search(r"Has m/z: *(yes|neutral)", line, re.I):
        ids = replace(ids, header="mz_rt" if masses[1].lower() == "yes" else "mass_rt", role="id")
    unit = re.search(r"RT units: *(\w+)", line, re.I)
    samples = [replace(column, sample=column.header) for column in others]
    producer = replace(WORKBENCH, rt_unit=stated_unit(unit[1]) if unit else None)
    return _described(table.with_columns([ids, *samples]), records), producer
