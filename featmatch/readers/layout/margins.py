"""Rows that are no features: those that describe the samples, units, subheadings and totals."""

import re
from collections import Counter
from dataclasses import replace
from itertools import accumulate, count, groupby

import numpy as np
import pyarrow.compute as pc

from featmatch.readers.cells.numbers import holds_numbers, means_no_value, parse_numbers
from featmatch.readers.cells.table import Column, Row, Table, header_key, looks_numeric
from featmatch.readers.vocabulary.headers import (
    Suggests,
    describes_samples,
    feature_role,
    name_family,
    names_samples,
    sample_role,
    stated_unit,
    suggestions,
    usual_column,
)
from featmatch.readers.vocabulary.identifications import looks_chemical

_UNIT = re.compile(
    r"\W*(units?|da|th|u|amu|m/z|min(ute)?s?|s|sec(ond)?s?|a\.?u|counts|cps|area|height|intensity)?\W*",
    re.I,
)
_TOTAL = re.compile("(grand)?totals?|sum|mean|average|median")
_TITLE = re.compile(r"[a-z]{3}s$|[a-z]{2} [a-z]{2}")
_MOST_ROWS_BELOW, _MOST_ROWS_WITHOUT_PLACE = 30, 5


def read_margins(table: Table, *, hand_made: bool) -> Table:
    """Take those rows out, and give each column what they say of it as facts.

    In a `hand_made` table they may also be unlabelled, and may hold the names of the samples.
    """
    table = _without_last_rows(_read_rows_below(_read_rows_above(table, hand_made)))
    return with_sample_names(_without_subheadings(table)) if hand_made else table


def filled_rightwards(row: Row) -> list[str]:
    """Undo merged cells, of which a file holds only the first."""
    return list(accumulate(row, lambda left, cell: str(cell or left)))


def with_sample_names(table: Table) -> Table:
    """Where the headers of samples are empty or repeated, name them from the rows around."""
    counts = Counter(column.header for column in table.columns)
    unnamed = [c for c in table.columns[1:] if not c.header or counts[c.header] > 1]
    unnamed = [column for column in unnamed if feature_role(column.header) != "mz"]
    if len(unnamed) < 2:
        return table
    if described := [column for column in unnamed if column.facts]:
        # A merged header stands above the first of its columns only.
        merged = not all(column.header for column in described)
        chosen = {c for c in table.columns if merged and c.facts and not feature_role(c.header)}
        chosen.update(described)
        renamed = _named_by_facts([column for column in table.columns if column in chosen])
    else:
        renamed = _numbered_replicates(table, counts)
    if renamed:
        example = next(iter(renamed.values())).header
        table.notes.append(
            f"The header does not tell the samples apart; they are named like {example!r}."
        )
    return table.with_columns([renamed.get(column, column) for column in table.columns])


def _named_by_facts(columns: list[Column]) -> dict[Column, Column]:
    labels = sorted(
        dict.fromkeys(label for column in columns for label in column.facts),
        key=lambda label: (not names_samples(label), label != "class"),
    )
    facts = {label: [column.facts.get(label, "") for column in columns] for label in labels}
    headers = filled_rightwards([column.header for column in columns])
    for label, names in facts.items():
        wordy = names_samples(label) or not any(map(looks_numeric, names))
        if wordy and all(names) and len(set(names)) == len(names):
            return {
                column: replace(
                    column, header=name, facts={k: x for k, x in column.facts.items() if k != label}
                )
                for column, name in zip(columns, names, strict=True)
            }
    for cells in facts.values():
        pairs = zip(headers, cells, strict=True)
        names = [f"{a} {b}" if b.isdigit() else f"{b} {a}" for a, b in pairs]
        if len(set(names)) == len(names):
            pairs_named = zip(columns, names, strict=True)
            return {column: replace(column, header=name.strip()) for column, name in pairs_named}
    return {}


def _numbered_replicates(table: Table, counts: Counter[str]) -> dict[Column, Column]:
    """Number the columns of a header such as WT, WT, KO, WT, KO, KO.

    A stray repeat is a mistake, and a list of names that comes again is a second measure.
    """
    repeated = [c for c in table.columns if c.header and counts[c.header] > 1]
    headers = [column.header for column in repeated]
    names = list(dict.fromkeys(headers))
    runs = sum(header in names for header, _ in groupby(c.header for c in table.columns))
    comes_again = len(names) > 1 and headers == names * (len(headers) // len(names))
    mixed = 2 * len(repeated) > len(table.columns) and not comes_again
    if len(repeated) < 3 or any(map(feature_role, names)) or not (runs == len(names) or mixed):
        return {}
    numbers = {name: count(1) for name in names}
    return {
        c: replace(c, header=f"{c.header} {next(numbers[c.header])}", facts={"class": c.header})
        for c in repeated
    }


def _with_facts(table: Table, label: str, row: Row, first: int) -> Table:
    """Give each column from `first` on its cell of the row, under the label's role if free."""
    taken = {name for column in table.columns for name in column.facts}
    names = (sample_role(label), label or "class", "group")
    name = next((name for name in names if name and name not in taken), f"row {len(taken) + 1}")
    described = [c.with_fact(name, cell) for c, cell in zip(table.columns, row, strict=True)]
    return table.with_columns(table.columns[:first] + described[first:])


def _may_be_samples(table: Table) -> np.ndarray:
    headers = [column.header for column in table.columns]
    counts = Counter(headers)
    is_plain = [suggested is Suggests.NOTHING for suggested in suggestions(headers)]
    is_repeated = np.array([counts[header] > 1 for header in headers])
    return (is_plain | is_repeated) & list(map(holds_numbers, table.columns))


def _read_rows_above(table: Table, hand_made: bool) -> Table:
    rows = [row for row in table.above if sum(map(bool, row)) > 1]
    samples = _may_be_samples(table) if rows else np.empty(0)
    for row in rows:
        start = next(at for at, cell in enumerate(row) if cell)
        filled = np.array(list(map(bool, row)))
        is_label = not (samples[start] or looks_numeric(row[start]) or row.count(row[start]) > 1)
        labelled = is_label and 2 * (filled & samples).sum() > samples.sum()
        if labelled or sample_role(row[start]):
            table = _with_facts(table, row[start], row, start + 1)
        elif hand_made and len(set(np.array(row)[filled & samples])) > 1:
            groups = [cell if sample else "" for cell, sample in zip(row, samples, strict=True)]
            end = int(np.flatnonzero(samples)[-1]) + 1
            table = _with_facts(table, "", filled_rightwards(groups[:end]) + groups[end:], 0)
    return table


def _read_rows_below(table: Table) -> Table:
    mz = usual_column(table, "mz")
    mz_at = table.columns.index(mz) if mz else None
    last = min(len(table.rows) - 1, _MOST_ROWS_BELOW)
    later = table.row(last) if last > 0 else []
    done, gaps = 0, min(_MOST_ROWS_WITHOUT_PLACE, len(table.rows) / 5)
    all_placed = mz and mz.cells.null_count <= gaps
    for position in range(last):
        row = table.row(position)
        if mz_at is not None and looks_numeric(row[mz_at]) and row[mz_at] != "0":
            break
        label = next((cell for cell in row if cell), "")
        if describes_samples(label):
            # Rows of numbers with labels that nobody knows may come before this one.
            for passed in map(table.row, range(done, position + 1)):
                own = next((cell for cell in passed if cell), "")
                table = _with_facts(table, own, passed, passed.index(own) + 1)
            if position == 0 and not (sample_role(label) or names_samples(label) or table.above):
                table = _with_facts(table, "class", row, row.index(label) + 1)
        elif position - done > 1:
            break
        elif position > done:
            continue
        elif all(map(_UNIT.fullmatch, row)) and all(c.header for c in table.columns[1:]):
            table = _with_unit(table, row)
        elif _describes_columns(row, later, has_mz=mz is not None) or (
            all_placed and row[0] and _lacks_place(table, row, later)
        ):
            first = not any("class" in column.facts for column in table.columns)
            is_class = first and not (row[0] and any(map(looks_numeric, row[1:])))
            table = _with_facts(table, "" if is_class else row[0], row, 1)
            table.notes.append(f"Took row {table.rows[position]} for a description of the samples.")
        else:
            continue
        done = position + 1
    return table.keep_rows(np.arange(len(table.rows)) >= done)


def _with_unit(table: Table, row: Row) -> Table:
    rt = usual_column(table, "rt")
    unit = stated_unit(row[table.columns.index(rt)]) if rt else None
    return table.swap(rt, rt.with_fact("unit", unit)) if rt and unit else table


def _describes_columns(row: Row, later: Row, *, has_mz: bool) -> bool:
    """Tell whether a row has words where a later one has numbers, or has no id and no m/z."""
    cells = [cell for cell, below in zip(row, later, strict=True) if looks_numeric(below)]
    given = [cell for cell in cells if not means_no_value(cell)]
    # In MZmine's export for MetaboAnalyst the classes may be numbers, but the ids tell.
    if "/" not in row[0] and re.match(r"\d+/.*mz/", later[0]):
        return True
    if any(map(looks_numeric, given)):
        return has_mz and not row[0] and bool(later[0]) and all(map(str.isdigit, given))
    # Without an id, the row may describe only a few samples among many other numeric columns.
    return len(given) > (max(1, len(cells) / 2) if row[0] else 1)


def _lacks_place(table: Table, row: Row, feature: Row) -> bool:
    """Tell a row such as the samples' weights: no m/z or RT, and no id or name like a feature's."""
    places = [table.columns.index(c) for x in ("mz", "rt") if (c := usual_column(table, x))]
    is_named = name_family(row[0]) == name_family(feature[0]) or any(map(looks_chemical, row))
    return bool(places) and not (is_named or any(looks_numeric(row[at]) for at in places))


def _without_last_rows(table: Table) -> Table:
    """Drop the totals and remarks at the end, and keep as facts the rows on the samples."""
    end = size = len(table.rows)
    if size and (mz := usual_column(table, "mz")) and not looks_numeric(str(mz.cells[-1].as_py())):
        placed = np.flatnonzero(parse_numbers(mz, table.notation).values > 0)
        last = int(placed[-1]) if len(placed) > 1 else size - 1
        rows = map(table.row, range(last + 1, size))
        if all(_lacks_place(table, row, table.row(last)) for row in rows):
            end = last + 1
    while end > 2 and _is_total(table.row(end - 1)):
        end -= 1
    if end < size:
        more = f" and {size - end - 1:,} more" * (size - end > 1)
        table.notes.append(f"Left out row {table.rows[end]}{more}, as a total or a remark.")
    for row in map(table.row, range(end, min(size, end + _MOST_ROWS_BELOW))):
        table = _with_facts(table, row[0], row, 1) if describes_samples(row[0]) else table
    return table.keep_rows(np.arange(size) < end)


def _is_total(row: Row) -> bool:
    words = [cell for cell in row if cell and not looks_numeric(cell)]
    return len(words) == 1 and bool(_TOTAL.fullmatch(header_key(words[0])))


def _without_subheadings(table: Table) -> Table:
    """Drop the rows that repeat the header, or that hold a title and nothing else."""
    if len(table.columns) < 4:
        return table
    mz = usual_column(table, "mz")
    probe = mz or table.columns[-1]
    drop = np.zeros(len(table.rows), dtype=bool)
    if probe.is_text:
        headers = [column.header for column in table.columns]
        repeats = pc.fill_null(pc.equal(probe.cells, probe.header), False).to_numpy()
        drop[repeats] = [table.row(int(at)) == headers for at in np.flatnonzero(repeats)]
    lone = probe.cells.is_null().to_numpy()
    filled = np.zeros(len(table.rows), dtype=int)
    for column in table.columns:
        if not lone.any():
            break
        filled += column.cells.is_valid().to_numpy()
        lone = lone & (filled < 2)
    for at in np.flatnonzero(lone):
        # Without an m/z to miss, the row may as well be a compound that was never detected.
        text = "".join(table.row(int(at)))
        drop[at] = mz is not None or (bool(_TITLE.search(text)) and not looks_chemical(text))
    if drop.any():
        table.notes.append(
            f"Left out {drop.sum():,} rows that are headings, such as row {table.rows[drop][0]}."
        )
    return table.keep_rows(~drop)
