"""mzTab-M 2.0 and 2.1, its 1.1 draft, and the small molecules of mzTab 1.0.

The reader of pyteomics guesses a type for each cell, which turns the id 007 into 7 and breaks
names in brackets, and it fails on some valid files. So the tables are read here, as text.
"""

import json
import re
from collections import Counter
from dataclasses import replace
from statistics import median
from urllib.parse import unquote

from featmatch.chemistry.adducts import adduct_polarity
from featmatch.model.errors import InputError
from featmatch.readers.cells.delimited import Records, items, text_of
from featmatch.readers.cells.table import Column, Table, text_column
from featmatch.readers.producers import catalogue
from featmatch.readers.producers.catalogue import Producer
from featmatch.readers.vocabulary.headers import file_name, stated_unit
from featmatch.readers.vocabulary.identifications import polarity_from_word

Metadata = dict[str, str]

_REPORTED = ("chemical_formula", "database_identifier", "reliability", "smiles", "inchi")

SIGNATURE = re.compile(
    rb'^"?(?:MTD|S[MF]H)"? *([\t,; ]) *"?(?:mzTab[-_]|SM[LF]_ID|identifier)', re.M | re.I
)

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
    not_samples=".*studyvariable.*",
    marks_samples=True,
)


def read_mztab(source: str, data: bytes, delimiter: str) -> tuple[Table, Producer]:
    if delimiter == " ":
        raise InputError(f"{source}: mzTab needs tabs between cells, not spaces. Export it again.")
    records = Records(source, data, delimiter)
    pairs = [(row[0].lower(), row[1]) for row in records.rows("MTD") if len(row) > 1 and row[1]]
    metadata = dict(pairs)
    version = metadata.get("mztab-version", "")
    software = metadata.get("software[1]", "").lower()
    table = records.table("SFH", "SMF")
    if table is not None and "featmatch" in software and table.find("optglobal(id|columns)"):
        return _own_export(table, metadata)
    if table is not None and len(table.rows):
        table = _with_identifications(
            table, records, lists_are_candidates="ms-dial" not in software
        )
        if "ms-dial" in metadata.get("small_molecule-identification_reliability", "").lower():
            codes = table.columns[table.keys.index("reliability")]
            table = table.swap(codes, replace(codes, header="annotation_code"))
        producer = replace(_MZTAB, name=f"mzTab-M {version}".strip())
    else:
        table = _small_molecules(records)
        producer = replace(_MZTAB, name=f"mzTab {version}".strip())
    if re.search(r"ms-dial\W+5|mzmine", software):
        # Some of their versions write minutes under retention_time_in_seconds.
        producer = replace(producer, rt_unit=None)
    units = [value for key, value in pairs if key.startswith("colunit")]
    return _with_assays(_with_plain_times(table, units), metadata), producer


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
    names = text_of(table, "description|chemicalname")
    names = names.where(names.notna(), text_of(table, "identifier"))
    columns = [
        replace(c, role="database_id") if c.key == "identifier" else c for c in table.columns
    ]
    return table.with_columns([text_column("name", names), *columns])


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
    return table.swap(times, column)


def _middle(cell: str) -> str:
    try:
        return str(median(map(float, items(cell)))) if "|" in cell else cell
    except ValueError:
        return cell


def _own_export(table: Table, metadata: Metadata) -> tuple[Table, Producer]:
    """featmatch writes the columns of `var` as optional columns, or as JSON in a single one."""
    columns = []
    for column in _with_assays(table, metadata).columns:
        if column.sample is not None:
            # Outside a merged study, the study variables are the sample types.
            facts = {"sample_type": column.facts.get("class", "sample")}
            columns.append(Column(column.sample, column.cells, column.sample, facts))
        elif column.key == "optglobalcolumns":
            columns += _unpacked(table, column)
        elif column.key == "expmasstocharge" or column.header.startswith("opt_global_"):
            header = column.header.removeprefix("opt_global_").replace("exp_mass_to_charge", "mz")
            header = re.sub(r"\[([0-9a-fA-F]{1,5})\]", lambda code: chr(int(code[1], 16)), header)
            cells = column.cells.to_pylist()
            columns.append(text_column(header, [None if x == "null" else x for x in cells]))
    return table.with_columns(columns), replace(catalogue.MERGED, name="featmatch mzTab-M")


def _unpacked(table: Table, column: Column) -> list[Column]:
    try:
        rows = [
            dict(json.loads(cell, parse_int=str, parse_float=str)) for cell in table.text(column)
        ]
    except (TypeError, ValueError):
        raise InputError(
            f"{table.source}: the column {column.header!r} is damaged. Export the file again."
        ) from None
    headers = dict.fromkeys(header for row in rows for header in row)
    return [text_column(x, [str(row.get(x, "")) for row in rows]) for x in headers]


def _with_assays(table: Table, metadata: Metadata) -> Table:
    """Mark the abundances of assays as samples, with their names, groups and polarity."""
    assays = {
        column: f"assay[{found[1]}]"
        for column in table.columns
        if (found := re.fullmatch(r"(?:smallmolecule)?abundanceassay(\d+)", column.key))
    }
    runs = {
        assay: next(iter(items(metadata.get(f"{assay}-ms_run_ref"))), "")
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
    known = set(modes.values()) | _polarities_of_ions(table)
    if len(known) == 1 and (mode := known.pop()) and modes:
        columns.append(text_column("polarity", [mode] * len(table.rows)))
    return table.with_columns(columns)


def _polarities_of_ions(table: Table) -> set[str | None]:
    """The rows overrule the metadata, which may declare one polarity for a table of both."""
    found = set(map(adduct_polarity, text_of(table, "adduction").dropna())) - {None}
    negative = any("-" in charge for charge in text_of(table, "charge").dropna())
    return found | ({"negative"} if negative else set())


def _scan_polarity(metadata: Metadata, run: str) -> str | None:
    scans = (metadata.get(f"{run}-scan_polarity[{number}]", "") for number in (1, 2))
    return polarity_from_word(" ".join(scans))


def _study_variables(metadata: Metadata) -> dict[str, dict[str, str]]:
    """Give each assay its level of each group of study variables; with no group, its class."""
    # A group lists its variables; in drafts of version 2.1, a variable names its group.
    groups = {
        variable: key.removesuffix("-study_variable_refs")
        for key, references in metadata.items()
        if key.endswith("-study_variable_refs")
        for variable in re.findall(r"study_variable\[\d+\]", references)
    }
    facts: dict[str, dict[str, str]] = {}
    for key, references in metadata.items():
        variable = key.removesuffix("-assay_refs")
        level = metadata.get(variable) or metadata.get(f"{variable}-description", "")
        if variable == key or not key.startswith("study_variable[") or level in ("", "undefined"):
            continue
        group = metadata.get(f"{variable}-group_refs") or metadata.get(f"{variable}-group_ref", "")
        name = metadata.get(groups.get(variable, group), "class")
        if parameter := re.fullmatch(r"\[[^,]*,[^,]*,([^,]+),.*\]", name):
            name = parameter[1].strip()
        for assay in re.findall(r"assay\[\d+\]", references):
            levels = facts.setdefault(assay, {})
            levels[name] = f"{levels[name]}|{level}" if name in levels else level
    return facts


def _with_identifications(
    features: Table, records: Records, *, lists_are_candidates: bool
) -> Table:
    """Add what the summary reports. Several names, or evidence alone, are only candidates."""
    ids = text_of(features, "smfid")
    summary = records.table("SMH", "SML")
    summary_rows: dict[str, list[int]] = {}
    for row, references in enumerate(text_of(summary, "smfidrefs")):
        for reference in items(references):
            summary_rows.setdefault(reference, []).append(row)
    _refuse_truncated(records, set(summary_rows) - set(ids))

    def reported(header: str) -> list[list[str]]:
        cells = list(text_of(summary, header.replace("_", "")))
        return [items(*(cells[row] for row in summary_rows.get(key, ()))) for key in ids]

    names = [
        _name(own, evidence, lists_are_candidates)
        for own, evidence in zip(
            reported("chemical_name"), _evidence(features, records), strict=True
        )
    ]
    columns = [text_column(header, list(map("|".join, reported(header)))) for header in _REPORTED]
    return features.with_columns([*features.columns, text_column("chemical_name", names), *columns])


def _name(reported: list[str], evidence: list[str], lists_are_candidates: bool) -> str | None:
    if len(reported) == 1 or (reported and not lists_are_candidates):
        return "|".join(reported)
    return f"candidates: {'|'.join(reported or evidence)}" if reported or evidence else None


def _evidence(features: Table, records: Records) -> list[list[str]]:
    evidence = records.table("SEH", "SME")
    names = dict(zip(text_of(evidence, "smeid"), text_of(evidence, "chemicalname"), strict=True))
    return [items(*map(names.get, items(keys))) for keys in text_of(features, "smeidrefs")]


def _refuse_truncated(records: Records, absent: set[str]) -> None:
    if absent and not records.lines["SEH"]:
        raise InputError(
            f"{records.source}, row {max(records.lines['SMF'])}: the features end here, but the "
            f"summary refers to {len(absent):,} more, such as SMF_ID {min(absent)}. The file "
            f"may be truncated; export it again."
        )
