"""mzTab-M 2.0 and 2.1, its 1.1 draft, and the small molecules of mzTab 1.0.

The reader of pyteomics guesses a type for each cell, which turns the id 007 into 7 and breaks
names in brackets, and it fails on some valid files. So the tables are read here, as text.
"""

import re
from collections import Counter
from dataclasses import replace
from statistics import median
from urllib.parse import unquote

import pandas as pd

from featmatch.errors import InputError
from featmatch.readers import producers
from featmatch.readers.headers import file_name, stated_unit
from featmatch.readers.identifications import polarity_from_word, without_missing_words
from featmatch.readers.producers import Producer
from featmatch.readers.records import Records
from featmatch.readers.table import Column, Table, text_column

SIGNATURE = re.compile(rb'^"?MTD"?([\t,; ]) *"?mzTab[-_]|^"?S[MF]H"?(\t)', re.M | re.I)

_MZTAB = Producer(
    "mzTab",
    columns={
        "id": ("smfid",),
        "mz": ("expmasstocharge",),
        "rt": ("rt",),
        "inchikey": ("(optglobal)?inchikey",),
        "identification_level": ("reliability",),
    },
    rt_unit="seconds",
    per_sample=r".*_(ms_run|assay)\[\d+\]",
    marks_samples=True,
)
_SUMMARY_COLUMNS = ("chemicalname", "chemicalformula", "databaseidentifier", "reliability")
_STRUCTURE_COLUMNS = ("smiles", "inchi")

Metadata = dict[str, str]


def read_mztab(source: str, data: bytes, delimiter: str) -> tuple[Table, Producer]:
    if delimiter == " ":
        raise InputError(f"{source}: mzTab needs tabs between cells, not spaces. Export it again.")
    records = Records(source, data, delimiter)
    pairs = [(row[0].lower(), row[1]) for row in records.rows("MTD") if len(row) > 1 and row[1]]
    metadata = dict(pairs)
    version = metadata.get("mztab-version", "")
    software = metadata.get("software[1]", "").lower()
    table = records.table("SFH", "SMF")
    if table is not None and "featmatch" in software and table.find("optglobalid"):
        return _own_export(table, metadata)
    if table is not None and len(table.rows):
        table = _with_identifications(
            table, records, lists_are_candidates="ms-dial" not in software
        )
        producer = replace(_MZTAB, name=f"mzTab-M {version}".strip(), rt_often_converted=True)
    else:
        table = _small_molecules(records)
        producer = replace(_MZTAB, name=f"mzTab {version}".strip())
    if re.search(r"ms-dial\W+5", software):
        # Some of its versions write minutes under retention_time_in_seconds.
        producer = replace(producer, rt_unit=None, rt_often_converted=False)
    units = [value for key, value in pairs if key.startswith("colunit")]
    return _with_assays(_with_plain_times(table, units), metadata), producer


def _text(table: Table, pattern: str) -> pd.Series:
    column = table.find(pattern)
    empty = pd.Series([None] * len(table.rows), dtype=object)
    return without_missing_words(table.text(column)) if column else empty


def _items(cell: object) -> list[str]:
    parts = (part.strip() for part in cell.split("|")) if isinstance(cell, str) else ()
    return list(dict.fromkeys(part for part in parts if part not in ("", "null")))


def _small_molecules(records: Records) -> Table:
    table = records.table("SMH", "SML")
    if table is None or len(table.rows) == 0:
        cause = "It holds proteomics results" if records.lines["PRH"] else "It may be truncated"
        raise InputError(
            f"{records.source}: this mzTab file has no small-molecule features (SMF or SML rows). "
            f"{cause}; export the features of a metabolomics study."
        )
    if table.find("expmasstocharge") is None:
        raise InputError(
            f"{records.source}: this mzTab file has only summary (SML) rows, with no measured m/z "
            f"or retention time. Export it again with its feature (SMF) section."
        )
    names = _text(table, "description|chemicalname")
    names = names.where(names.notna(), _text(table, "identifier"))
    columns = [
        replace(c, role="database_id") if c.key == "identifier" else c for c in table.columns
    ]
    return table.with_columns([text_column("name", names), *columns])


def _with_identifications(
    features: Table, records: Records, *, lists_are_candidates: bool
) -> Table:
    """Add what the summary rows report. Several names, or evidence alone, are only suggestions."""
    ids = _text(features, "smfid")
    summary = records.table("SMH", "SML") or Table(records.source, [], features.rows[:0])
    summary_rows: dict[str, list[int]] = {}
    for row, references in enumerate(_text(summary, "smfidrefs")):
        for reference in _items(references):
            summary_rows.setdefault(reference, []).append(row)
    _refuse_truncated(records, set(summary_rows) - set(ids))
    reported = {}
    for key in _SUMMARY_COLUMNS + _STRUCTURE_COLUMNS:
        cells = list(_text(summary, key))
        reported[key] = [
            _items(
                "|".join(
                    cells[row] for row in summary_rows.get(id_, ()) if isinstance(cells[row], str)
                )
            )
            for id_ in ids
        ]
    evidence = _evidence_names(features, records)
    candidates = reported["chemicalname"]
    named = [len(x) == 1 or (len(x) > 1 and not lists_are_candidates) for x in candidates]
    suggested = [
        None if is_named else "|".join(own or other)
        for is_named, own, other in zip(named, candidates, evidence, strict=True)
    ]
    columns = [
        text_column(
            column.header,
            [
                "|".join(x) if ok or not names else None
                for x, ok, names in zip(reported[key], named, candidates, strict=True)
            ],
        )
        for key in reported
        if (column := summary.find(key))
    ]
    if any(suggested):
        columns.append(text_column("candidate_names", suggested))
        features.notes.append(
            f"{sum(map(bool, suggested)):,} features have only candidates, which are kept as "
            f"candidate_names."
        )
    return features.with_columns(features.columns + columns)


def _evidence_names(features: Table, records: Records) -> list[list[str]]:
    evidence = records.table("SEH", "SME") or Table(records.source, [], features.rows[:0])
    names = dict(zip(_text(evidence, "smeid"), _text(evidence, "chemicalname"), strict=True))
    return [
        list(dict.fromkeys(name for key in _items(keys) for name in _items(names.get(key))))
        for keys in _text(features, "smeidrefs")
    ]


def _refuse_truncated(records: Records, absent: set[str]) -> None:
    if absent and not records.lines["SEH"]:
        raise InputError(
            f"{records.source}, row {max(records.lines['SMF'])}: the features end here, but the "
            f"summary refers to {len(absent):,} more, such as SMF_ID {min(absent)}. The file "
            f"may be truncated; export it again."
        )


def _with_plain_times(table: Table, units: list[str]) -> Table:
    """Call the times "rt", since their header is not to be trusted; take the median of a list."""
    times = table.find("retentiontimeinseconds", "retentiontime")
    if times is None:
        return table
    text = table.text(times)
    column = text_column("rt", text.map(_middle, na_action="ignore"))
    for line in units:
        if found := re.match(r"retention_time\w*\s*=.*\b(minute|second)", line, re.I):
            column = column.with_fact("unit", stated_unit(found[1]) or "")
    return table.with_columns([column if c is times else c for c in table.columns])


def _middle(cell: str) -> str:
    try:
        return str(median(map(float, _items(cell)))) if "|" in cell else cell
    except ValueError:
        return cell


def _with_assays(table: Table, metadata: Metadata) -> Table:
    """Mark the abundances of assays as samples, with their names, groups and polarity."""
    assays = {
        column: f"assay[{found[1]}]"
        for column in table.columns
        if (found := re.fullmatch(r"(?:smallmolecule)?abundanceassay(\d+)", column.key))
    }
    runs = {
        assay: next(iter(_items(metadata.get(f"{assay}-ms_run_ref"))), "")
        for assay in assays.values()
    }
    names = {
        assay: metadata.get(assay) or unquote(file_name(metadata.get(f"{run}-location", "")))
        for assay, run in runs.items()
    }
    counts = Counter(names.values())
    groups = _study_variables(metadata)
    modes = {run: _scan_polarity(metadata, run) for run in runs.values()}

    def marked(column: Column, assay: str) -> Column:
        name = names[assay] if names[assay] != "null" else ""
        unique = name if name and counts[name] == 1 else f"{name} {assay}".strip()
        column = replace(column, sample=unique, facts=groups.get(assay, {}))
        mixed = len(set(modes.values())) > 1
        return column.with_fact("polarity", modes[runs[assay]] or "") if mixed else column

    columns = [marked(c, assays[c]) if c in assays else c for c in table.columns]
    if len(set(modes.values())) == 1 and (mode := next(iter(modes.values()))):
        columns.append(text_column("polarity", [mode] * len(table.rows)))
    return table.with_columns(columns)


def _scan_polarity(metadata: Metadata, run: str) -> str | None:
    scans = (metadata.get(f"{run}-scan_polarity[{number}]", "") for number in (1, 2))
    return polarity_from_word(" ".join(scans))


def _study_variables(metadata: Metadata) -> dict[str, dict[str, str]]:
    """Give each assay its level of each group of study variables; with no group, its class."""
    facts: dict[str, dict[str, str]] = {}
    for key, references in metadata.items():
        variable = key.removesuffix("-assay_refs")
        level = metadata.get(variable) or metadata.get(f"{variable}-description", "")
        if variable == key or not key.startswith("study_variable[") or level in ("", "undefined"):
            continue
        group = metadata.get(f"{variable}-group_refs") or metadata.get(f"{variable}-group_ref", "")
        name = metadata.get(group, "class")
        if parameter := re.fullmatch(r"\[[^,]*,[^,]*,([^,]+),.*\]", name):
            name = parameter[1].strip()
        for assay in re.findall(r"assay\[\d+\]", references):
            levels = facts.setdefault(assay, {})
            levels[name] = f"{levels[name]}|{level}" if name in levels else level
    return facts


def _own_export(table: Table, metadata: Metadata) -> tuple[Table, Producer]:
    """featmatch writes the columns of its merged table as optional columns."""
    columns = []
    for column in _with_assays(table, metadata).columns:
        if column.sample is not None:
            columns.append(Column(column.sample, column.cells))
        elif column.key == "expmasstocharge" or column.header.startswith("opt_global_"):
            header = column.header.removeprefix("opt_global_").replace("exp_mass_to_charge", "mz")
            header = re.sub(r"\[([0-9a-fA-F]{1,5})\]", lambda code: chr(int(code[1], 16)), header)
            cells = column.cells.to_pylist()
            columns.append(text_column(header, [None if x == "null" else x for x in cells]))
    return table.with_columns(columns), replace(producers.MERGED, name="featmatch mzTab-M")
