"""The quirks of single producers, each as a function that gives a plainer table."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featmatch.chemistry.adducts import adduct_polarity, ion_mz
from featmatch.model.errors import InputError
from featmatch.model.sample_types import sample_type_from_label
from featmatch.readers.cells.delimited import Records, items, text_of
from featmatch.readers.cells.numbers import MISSING_WORDS, parse_numbers
from featmatch.readers.cells.table import (
    Column,
    Table,
    header_key,
    looks_numeric,
    share,
    text_column,
)
from featmatch.readers.vocabulary.headers import file_name

OPENMS_SIGNATURE = re.compile(
    rb'^"?#(?:CONSENSUS|FEATURE)"? *([\t,; ]) *"?rt(.?cf|\W+mz)', re.M | re.I
)
_MZMINE_MODULES = (
    "manualannotation",
    "preferredannotation",
    "spectraldbmatches",
    "lipidannotations",
    "compounddbidentity",
)
_MZMINE_FIELDS = {
    "name": "(compoundname|lipidannotations)",
    "formula": "molformula",
    "adduct": "(ion)?adduct",
    "inchikey": "inchikey",
}


def merged(table: Table) -> Table:
    """Samples are named `<study>:<sample>`, for studies that have an `id_<study>` column."""
    studies = {c.header[3:] for c in table.columns if c.header.lower().startswith("id_")}

    def marked(column: Column) -> Column:
        study, colon, sample = column.header.partition(":")
        if not colon or study not in studies:
            return column
        return replace(column, sample=column.header, facts={"study": study, "sample": sample})

    columns = [marked(column) for column in table.columns]
    if not any(column.sample for column in columns):
        _refuse_renamed_samples(table, studies)
    return _without_fillers(table.with_columns(columns))


def _refuse_renamed_samples(table: Table, studies: set[str]) -> None:
    """R writes `plasma.S1` for `plasma:S1`. A study's other columns end in its name."""
    starts = tuple(f"{x}{study}{mark}" for study in studies for mark in "._" for x in ("", "X"))
    ends = tuple(f"_{study}" for study in studies)
    renamed = [
        c for c in table.columns if c.header.startswith(starts) and not c.header.endswith(ends)
    ]
    numeric = [c for c in renamed if parse_numbers(c, table.notation).count]
    if len(numeric) > 1:
        raise InputError(
            f"{table.source} is a merged table, but its headers were changed: "
            f"{numeric[-1].header!r} is not of the form study:sample. Give the file as featmatch "
            "wrote it. In R, read it with check.names = FALSE."
        )


def _without_fillers(table: Table) -> Table:
    """Empty the cells that another program filled on saving, as R does with NA.

    The same word in a column of numbers shows that it is no name or id.
    """
    probes = (table.find(key) for key in ("nameconfidence", "masserrorppm"))
    found = {cell for c in probes if c and c.is_text for cell in c.cells.unique().to_pylist()}
    fillers = [
        cell.strip() for cell in found if cell and cell.strip().lower() in {"", *MISSING_WORDS}
    ]
    if not fillers:
        return table

    def emptied(column: Column) -> Column:
        cells = column.trimmed()
        is_filler = pc.is_in(cells, pa.array(fillers))
        return replace(column, cells=pc.if_else(is_filler, pa.scalar(None, pa.string()), cells))

    return table.with_columns(
        [emptied(c) if c.is_text and not c.sample else c for c in table.columns]
    )


def annotated(table: Table) -> Table:
    """Every column after `consensus_id` is a sample."""
    first = table.keys.index("consensusid") + 1
    samples = [replace(column, sample=column.header) for column in table.columns[first:]]
    return _without_fillers(table.with_columns(table.columns[:first] + samples))


def xcms(table: Table) -> Table:
    """Columns named after the sample classes count the samples in which a peak was found."""
    total = table.find("npeaks")
    if total is None:
        return table
    peaks = parse_numbers(total, table.notation).values
    columns = list(table.columns)
    for at in range(columns.index(total) + 1, len(columns)):
        counts = parse_numbers(columns[at], table.notation).values
        if not np.all((counts >= 0) & (counts <= peaks) & (counts == np.round(counts))):
            break
        columns[at] = replace(columns[at], role="extra")
    return table.with_columns(columns)


_MSDIAL_ROWS = ("class", "sample_type", "injection_order", "batch")


def msdial(table: Table) -> Table:
    """Only the row above the header tells the averages of classes from the samples."""
    headers = [column.header for column in table.columns]
    marks = [column.above[-1].title() if column.above else "" for column in table.columns]
    if "Average" not in marks:
        # With those rows deleted, the classes still show: they are listed twice at the end.
        counts = range(len(headers) // 2, 0, -1)
        if n := next((n for n in counts if headers[-2 * n : -n] == headers[-n:]), 0):
            marks[-2 * n :] = ["Average"] * n + ["Stdev"] * n
    if len(table.above) == len(_MSDIAL_ROWS) and not any(c.facts for c in table.columns):
        # The labels of those rows go when the column of spectra is deleted.
        table = table.with_columns(
            [
                replace(c, facts=dict(zip(_MSDIAL_ROWS, c.above, strict=False)))
                if all(c.above)
                else c
                for c in table.columns
            ]
        )
    types = {sample_type_from_label(column.facts.get("sample_type")) for column in table.columns}
    columns = []
    for column, mark in zip(table.columns, marks, strict=True):
        if mark in ("Average", "Stdev"):
            column = Column(f"{mark} {column.header}", column.cells, role="extra")
        elif types <= {"sample", None}:
            # MS-DIAL calls everything a sample until told otherwise, so let the names decide.
            facts = {name: fact for name, fact in column.facts.items() if name != "sample_type"}
            column = replace(column, facts=facts)
        columns.append(column)
    return _without_parent_rows(table.with_columns(columns))


def _without_parent_rows(table: Table) -> Table:
    """With ion mobility, a row with the mobility -1 sums up the rows that follow it."""
    mobility = table.find("average(mobility|drifttime)")
    if mobility is None:
        return table
    values = parse_numbers(mobility, table.notation).values
    is_parent = np.append((values[:-1] < 0) & (values[1:] > 0), False)
    if is_parent.any():
        table.notes.append(
            f"Left out {is_parent.sum():,} rows without a mobility, which sum up the rows below."
        )
    return table.keep_rows(~is_parent)


def progenesis(table: Table) -> Table:
    """The first row marks where blocks of abundances start, and the second where groups do."""
    table = _with_unaccepted_as_candidates(table)
    headers = [column.header for column in table.columns]
    no_groups = [""] * len(headers)
    for row, groups in pairwise([*table.above, no_groups]):
        starts = {
            at: "Raw" if found[1] == "raw" else "Normalised"
            for at, cell in enumerate(row)
            if (found := re.fullmatch("(normali[sz]ed|raw)abundances?", header_key(cell)))
        }
        if starts:
            return table.with_columns(_progenesis_blocks(table, starts, groups))
    # With those rows deleted, the second block starts where the names start to repeat.
    repeats = np.flatnonzero(pd.Index(headers).duplicated())
    if len(repeats) == 0:
        return table
    starts = {headers.index(headers[repeats[0]]): "Normalised", int(repeats[0]): "Raw"}
    return table.with_columns(_progenesis_blocks(table, starts, no_groups))


def _with_unaccepted_as_candidates(table: Table) -> Table:
    accepted, description = table.find("accepted"), table.find("description")
    if accepted is None or description is None:
        return table
    names = table.text(description)
    candidates = names.map("candidate: {}".format, na_action="ignore")
    names = names.where(table.text(accepted).notna(), candidates)
    return table.swap(description, text_column(description.header, names))


def _progenesis_blocks(table: Table, starts: dict[int, str], groups: list[str]) -> list[Column]:
    original = table.columns
    first, *later = starts
    ends = (
        at
        for at in range(first, len(original))
        if header_key(groups[at]) == "tags"
        or re.fullmatch("accepted.*|adducts|formula|score|compoundlink", original[at].key)
    )
    width = (later[0] if later else next(ends, len(original))) - first
    if len({tuple(table.keys[start : start + width]) for start in starts}) > 1:
        raise InputError(
            f"{table.source}: the normalised and the raw block do not list the same samples. "
            f"Export the table again, or delete one block with its heading."
        )
    used = "Normalised" if "Normalised" in starts.values() else "Raw"
    columns = list(original)
    for start, block in starts.items():
        group = ""
        for at, column in enumerate(original[start : start + width], start):
            group = groups[at] or group
            name = column.header if block == used else None
            columns[at] = Column(f"{block} abundance: {column.header}", column.cells, name)
            columns[at] = columns[at].with_fact("class", group)
    return columns


def compound_discoverer(table: Table) -> Table:
    """Rows of nested tables are those whose kinds of cell differ from the first compound's."""
    rt = table.find("rt(in)?min")
    if rt is None or len(table.rows) == 0:
        return table
    text = pd.concat([table.text(column) for column in table.columns[:60]], axis=1)
    kinds = text.map(_cell_kind).to_numpy()
    is_header = (kinds == "text").sum(axis=1) >= np.maximum(3, (kinds != "").sum(axis=1))
    if not is_header.any():
        return table
    kinds[:, [key in ("name", "tags") for key in table.keys[:60]]] = ""
    differs = ((kinds != kinds[0]) & (kinds != "") & (kinds[0] != "")).any(axis=1)
    nested = is_header | np.roll(is_header, 1) | differs | table.text(rt).isna().to_numpy()
    nested[: is_header.argmax()] = False
    table.notes.append(f"Left out {nested.sum():,} rows of tables nested under the compounds.")
    return table.keep_rows(~nested)


def _cell_kind(cell: object) -> str:
    if not isinstance(cell, str):
        return ""
    if looks_numeric(cell):
        return "number"
    return "flag" if cell.lower() in ("true", "false") else "text"


def mzmine_modular(table: Table) -> Table:
    """Each module annotates on its own. A row takes all its facts from the best that names it."""
    facts = pd.DataFrame(np.nan, range(len(table.rows)), list(_MZMINE_FIELDS), dtype=object)
    for module in () if table.find("name") else _MZMINE_MODULES:
        own = pd.DataFrame({role: text_of(table, module + x) for role, x in _MZMINE_FIELDS.items()})
        is_chosen = facts["name"].isna() & own["name"].notna()
        facts[is_chosen] = own[is_chosen]
    ions = text_of(table, "ionidentitiesionidentities")
    facts["adduct"] = facts["adduct"].where(facts["adduct"].notna(), ions)
    told = [replace(text_column(x, facts[x]), role=x) for x in facts if facts[x].count()]
    return table.with_columns([*table.columns, *told])


def maf(table: Table) -> Table:
    """Submitters put adducts, or the retention time, under `modifications`."""
    table = _without_lists(_without_lists(table, "masstocharge"), "retentiontime")
    spare, rt, ids = table.find("modifications"), table.find("retentiontime"), table.find("id")
    if ids is not None and (table.text(ids).isna().any() or not table.text(ids).is_unique):
        table = table.swap(ids, replace(ids, header="id in the file"))
    if spare is None or (text := table.text(spare).dropna()).empty:
        return table
    if text.map(adduct_polarity).count() > len(text) / 2 and not table.find("adduct"):
        return table.swap(spare, replace(spare, role="adduct"))
    if rt is not None and table.text(rt).count() == 0 and text.map(looks_numeric).all():
        table.notes.append("retention_time is empty; took the times from 'modifications'.")
        return table.swap(rt, replace(rt, cells=spare.cells))
    return table


def _without_lists(table: Table, key: str) -> Table:
    """A row that lists different values, between bars, has no one value to match on."""
    column = table.find(key)
    if column is None or not any("|" in cell for cell in table.text(column).dropna()):
        return table
    lists = [items(cell) for cell in table.text(column)]
    single = text_column(column.header, [cell[0] if len(cell) == 1 else None for cell in lists])
    if several := sum(len(cell) > 1 for cell in lists):
        table.notes.append(f"{column.header} is unused in {several:,} rows that list several.")
    kept = replace(column, header=f"listed {column.header}", role="extra")
    return table.with_columns([*table.swap(column, single).columns, kept])


def agilent(table: Table) -> Table:
    """`Mass` is neutral, but for tables made for GNPS, which number their compounds."""
    mass, formula, name = (
        table.columns[table.keys.index(k)] for k in ("mass", "formula", "compoundname")
    )
    masses = parse_numbers(mass, table.notation).values
    formulas = table.text(formula).dropna()[:200]
    agree = [abs(ion_mz(0, f"[M+{text}]+") - masses[at]) < 0.1 for at, text in formulas.items()]
    numbered = share(looks_numeric, name.some_cells()) > 0.5
    neutral = sum(agree) > len(agree) / 2 if agree else not numbered
    if table.find("mz") or neutral:
        return table.swap(mass, replace(mass, role="neutral_mass"))
    table.notes.append("Took 'Mass' for an m/z; if it is neutral, give --neutral-mass-column Mass.")
    return table.swap(mass, replace(mass, role="mz"))


def openms(source: str, data: bytes, delimiter: str) -> Table:
    """TextExporter writes consensus features, or the features of a single run."""
    records = Records(source, data, delimiter)
    table = records.table("#CONSENSUS", "CONSENSUS")
    if table is None and (run := records.table("#FEATURE", "FEATURE")):
        return run
    if table is None:
        raise InputError(f"{source}: the #CONSENSUS line is damaged. Export the table again.")
    locations = {row[0]: row[1] for row in records.rows("MAP") if len(row) > 1 and row[1]}
    counts = Counter(map(file_name, locations.values()))
    names = {
        key: file_name(place) if counts[file_name(place)] == 1 else f"{place} ({key})"
        for key, place in locations.items()
    }
    columns = [
        replace(column, sample=names.get(found[1], column.header))
        if (found := re.fullmatch(r"intensity(\d+)", column.key))
        else column
        for column in table.columns
    ]
    return table.with_columns(columns)
