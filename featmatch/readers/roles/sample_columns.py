"""Decide which columns hold samples, and build `obs` from what the file says about them."""

import fnmatch
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from featmatch.model.errors import FeatmatchWarning, InputError
from featmatch.model.reading import NO_COLUMN
from featmatch.model.sample_types import (
    sample_type_from_label,
    sample_type_from_name,
    sample_types_from_names,
)
from featmatch.model.wording import quoted
from featmatch.readers.cells.numbers import (
    Numbers,
    means_no_value,
    parse_columns,
    parse_numbers,
    require_numbers,
    typed,
)
from featmatch.readers.cells.table import Column, Notation, Table, header_key, looks_numeric
from featmatch.readers.producers.catalogue import Producer
from featmatch.readers.roles.feature_columns import Roles
from featmatch.readers.roles.sample_likeness import NumericColumns
from featmatch.readers.vocabulary.headers import (
    PLACE_ROLES,
    Suggests,
    has_raw_file_suffix,
    header_words,
    may_be_a_name,
    mentions_samples,
    name_family,
    other_measures,
    sample_role,
    suggestions,
)
from featmatch.readers.vocabulary.sample_names import bare_names, is_sample_name, without_traces

Samples = dict[Column, str]
"""The columns of samples, each with the name of its sample."""

_ADVICE = " If the column is not a sample, name those that are with --sample-columns."
_OR_NONE = f"If the table has no samples, give --sample-columns {NO_COLUMN}."
_ROWS_JUDGED = 500

_NAMING_COLUMNS = ("study", "sample")
_QC = re.compile(r"((pool(ed)?)?qcs?|pool(ed)?|qualitycontrol)\d*")
_BLANK = re.compile(r"(solvent|process|extraction|method)?blanks?\d*")


def select_names(source: str, names: Sequence[str], patterns: Sequence[str]) -> list[int]:
    """Give the positions of the names that are listed, fit a wildcard, or lie in `FIRST..LAST`.

    >>> select_names("a.csv", ["x", "S1", "S2", "QC1", "y", "z"], ["S1..S2", "qc*,z"])
    [1, 2, 3, 5]
    """
    chosen: set[int] = set()
    for pattern in patterns:
        found = _fitting(names, pattern)
        if not found and "," in pattern:
            found = select_names(source, names, pattern.split(","))
        if not found:
            raise InputError(
                f"{source}: --sample-columns {pattern!r} fits none of {quoted(names)}. Give "
                f"a name, a pattern such as 'QC*', or FIRST..LAST."
            )
        chosen.update(found)
    return sorted(chosen)


def _fitting(names: Sequence[str], pattern: str) -> list[int]:
    pattern = pattern.strip()
    first, dots, last = (part.strip() for part in pattern.partition(".."))
    if pattern in names:
        return [at for at, name in enumerate(names) if name == pattern]
    if dots and first in names and (last in names or not last):
        return list(range(names.index(first), names.index(last) + 1 if last else len(names)))
    wildcard = re.compile(fnmatch.translate(pattern.replace("[", "[[]")), re.I)
    return [at for at, name in enumerate(names) if wildcard.match(name)]


def read_samples(
    table: Table, roles: Roles, producer: Producer, patterns: Sequence[str] | None
) -> tuple[Samples, np.ndarray, dict[str, str]]:
    """Choose the samples among the columns that have no other role.

    Give them, their values, and the reason for each header that only its values ruled out.
    """
    taken = set(roles.values())
    free = [column for column in table.columns if column not in taken]
    marked = _marked(free, producer)
    if patterns in ((), (NO_COLUMN,)):
        samples = {}
    elif patterns is not None:
        chosen = [free[at] for at in select_names(table.source, [c.header for c in free], patterns)]
        samples = {c: marked.get(c, name) for c, name in _named(chosen).items()}
    elif marked or producer.marks_samples:
        samples = marked
    else:
        found, values, reasons = _by_values(table, roles, _candidates(table, free, producer))
        return _named(found), values, reasons
    values, parsed = parse_columns(table, list(samples))
    for column, numbers in zip(samples, parsed, strict=True):
        require_numbers(table, column, numbers)
    return samples, values, {}


def refuse_overlooked_samples(
    table: Table, roles: Roles, producer: Producer, others: list[Column]
) -> None:
    """Stop a table that ends without samples although some of the `others` look like them."""
    if summary := table.find("grouparea.+"):
        raise InputError(
            f"{table.source}: there are summaries such as {summary.header!r}, but no values of "
            f"single samples. Export the 'Area' columns too, or give --sample-columns "
            f"'Group Area*' to use the summaries."
        )
    plain = {
        column: Suggests.NOTHING
        for column, own in zip(others, suggestions([c.header for c in others]), strict=True)
        if own in (Suggests.NOTHING, Suggests.DOUBT) and column.some_cells(1)
        if column.role is None and not producer.is_no_sample(column.key)
    }
    found = [column for column in plain if is_sample_name(column.header)]
    found = found or _by_values(table, roles, plain)[0]
    if len(found) > 1:
        headers = [column.header for column in found]
        remedy = f"Give --sample-columns {f'{headers[0]}..{headers[-1]}'!r} to read them."
        raise InputError(
            f"{table.source}: no sample was found, although the columns {quoted(headers, 6)} look "
            f"like samples. {remedy if all(headers) else 'Give each a header.'} {_OR_NONE}"
        )


def refuse_long_table(table: Table, roles: Roles, others: list[Column]) -> None:
    """Stop a table whose features repeat beside a column of samples, if it was not laid out."""
    repeats = max(
        (len(table.rows) / len(roles[x].cells.unique()) for x in ("mz", "name") if x in roles),
        default=0,
    )
    for column in others:
        has_levels = 1 < len(column.cells.unique()) <= len(table.rows) / 2
        if repeats >= 2 and has_levels and mentions_samples(column.header):
            raise InputError(
                f"{table.source}: each row seems to be one feature in one sample (see the column "
                f"{column.header!r}), but they cannot be laid out by feature and sample. Keep one "
                f"row for each pair, with columns 'id', 'sample' and 'area'. {_OR_NONE}"
            )


def _named(columns: list[Column]) -> Samples:
    return dict(zip(columns, bare_names([column.header for column in columns]), strict=True))


def _marked(free: list[Column], producer: Producer) -> Samples:
    samples = {column: column.sample for column in free if column.sample is not None}
    for pattern in producer.samples:
        if samples:
            break
        found = {column: re.fullmatch(pattern, column.header, re.I) for column in free}
        names = without_traces([match[1] for match in found.values() if match])
        samples = dict(zip(filter(found.get, found), names, strict=True))
        # Files of the same name in different folders differ only in their decoration.
        counts = Counter(samples.values())
        samples = {c: name if counts[name] == 1 else c.header for c, name in samples.items()}
    return samples


def _after_marker(table: Table, free: list[Column], producer: Producer) -> set[Column]:
    """Give the columns where this producer puts its samples, unless they were rearranged."""
    marker = table.find(producer.samples_after) if producer.samples_after else None
    after = set(table.columns[table.columns.index(marker) + 1 :]) if marker else set()
    return after if len(after - set(free)) < 2 else set()


def _candidates(table: Table, free: list[Column], producer: Producer) -> dict[Column, Suggests]:
    """Give the columns that may be samples, each with what its header suggests."""
    after = _after_marker(table, free, producer)
    free = [
        column
        for column in free
        if column.header and column.role is None
        if not (producer.is_per_sample(column.header) or producer.is_no_sample(column.key))
    ]
    free = [column for column in free if column in after] or free
    headers = [column.header for column in free]
    measures = other_measures(headers)
    candidates = {}
    for column, suggested in zip(free, suggestions(headers), strict=True):
        # A column with a class or a batch is a sample, whatever its name.
        has_facts = not all(map(means_no_value, column.facts.values()))
        if has_facts and (column in after or table.turned):
            suggested = Suggests.NOTHING
        is_summary = suggested is Suggests.SUMMARY and not may_be_a_name(column.header)
        if not is_summary and column.header not in measures:
            candidates[column] = suggested
    return candidates


def _by_values(
    table: Table, roles: Roles, candidates: dict[Column, Suggests]
) -> tuple[list[Column], np.ndarray, dict[str, str]]:
    """Give the samples, their values, and why columns with a plain header are none."""
    columns = list(candidates)
    values, parsed = parse_columns(table, columns)
    is_text = list(map(_is_text, columns, parsed))
    values[is_text] = np.nan
    reasons = _numeric_columns(table, roles, candidates, values).non_samples()
    left = [at for at in range(len(columns)) if at not in reasons and not is_text[at]]
    kept = _without_empty(columns, values, left)
    series = {name_family(columns[at].header) for at in kept}
    for at, column in enumerate(columns):
        is_named = name_family(column.header) in series or has_raw_file_suffix(column.header)
        if is_named and is_text[at]:
            require_numbers(table, column, parse_numbers(column, table.notation), _ADVICE)
    for new, old in enumerate(kept):  # In place, since the matrix may fill much of the memory.
        require_numbers(table, columns[old], parsed[old], _ADVICE)
        if new != old:
            values[new] = values[old]
    is_plain = [own is Suggests.NOTHING for own in candidates.values()]
    unexpected = {columns[at].header: why for at, why in reasons.items() if is_plain[at]}
    return [columns[at] for at in kept], values[: len(kept)], unexpected


def _numeric_columns(
    table: Table, roles: Roles, columns: dict[Column, Suggests], values: np.ndarray
) -> NumericColumns:
    step = max(1, len(table.rows) // _ROWS_JUDGED)
    judged = values[:, ::step]
    cannot_overflow = (judged == 0) | ((np.abs(judged) > 1e-100) & (np.abs(judged) < 1e100))
    places = [parse_numbers(roles[x], table.notation).values for x in PLACE_ROLES & set(roles)]
    positions = {column: at for at, column in enumerate(table.columns)}
    naming = (roles[role] for role in ("name", "formula", "inchikey") if role in roles)
    return NumericColumns(
        headers=[column.header for column in columns],
        positions=np.array([positions[column] for column in columns], dtype=int),
        suggested=list(columns.values()),
        values=np.where(cannot_overflow, judged, np.nan),
        places=np.reshape(places, (len(places), len(table.rows)))[:, ::step],
        is_listing=any(column.cells.null_count < len(table.rows) / 5 for column in naming),
    )


def _is_text(column: Column, numbers: Numbers) -> bool:
    """Tell a column of words, perhaps filled up with zeros, from numbers with a few faults."""
    if len(numbers.faults) == 0:
        return False
    faults = column.cells.take(numbers.faults[:20]).to_pylist()
    mostly = np.count_nonzero(np.abs(numbers.values) > 0) < len(numbers.faults)
    return bool(mostly) and not all(map(looks_numeric, faults))


def _without_empty(columns: list[Column], values: np.ndarray, kept: list[int]) -> list[int]:
    """A column of gaps or zeros is a sample if it stands among samples or is named like one."""
    sure = {at for at in kept if (np.abs(values[at]) > 0).any()}
    families = {name_family(columns[at].header) for at in sure}
    for at in set(kept) - sure:
        column = columns[at]
        is_named = name_family(column.header) in families or is_sample_name(column.header)
        # An empty "blank" is left over from a template, but a blank may be all zeros.
        is_control = sample_type_from_name(column.header) != "sample" and (values[at] == 0).any()
        if is_named or is_control or column.facts:
            sure.add(at)
    return [at for at in kept if at in sure or {at - 1, at + 1} <= sure]


def warn_of_non_samples(table: Table, reasons: dict[str, str]) -> None:
    """Name the columns that only their values ruled out."""
    headers = defaultdict(list)
    for header, reason in reasons.items():
        headers[reason].append(header)
    for reason, (first, *others) in headers.items():
        likewise = f" (and likewise {quoted(others, 4)})" if others else ""
        note = (
            f"The column {first!r} is not taken for a sample, because {reason}{likewise}; "
            f"--sample-columns overrides that."
        )
        table.notes.append(note)
        warnings.warn(f"{table.source}: {note}", FeatmatchWarning, stacklevel=2)


def typed_facts(text: pd.DataFrame, notation: Notation) -> pd.DataFrame:
    """Make numbers of the columns that are all numbers, except those that name something."""
    columns = {
        name: column
        if name in _NAMING_COLUMNS or _differ_by_last_zeros(column)
        else typed(column.astype(object), notation)
        for name, column in text.items()
    }
    return pd.DataFrame(columns, index=text.index)


def _differ_by_last_zeros(column: pd.Series) -> bool:
    """As numbers, the subjects 1.1 and 1.10 would be one person."""
    codes = [cell for cell in set(column.dropna()) if re.fullmatch(r"\d+[.,]0*[1-9]\d*", cell)]
    return len({code.rstrip("0") for code in codes}) < len(codes)


def standard_facts(facts: pd.DataFrame) -> pd.DataFrame:
    """Add `sample_type`, `batch` and `class` from the columns that hold them under other names."""
    facts = facts.copy()
    for header in list(facts):
        role = sample_role(str(header))
        if role and role not in facts:
            facts[role] = facts[header]
            if role == "sample_type":
                del facts[header]
    if "injection_order" not in facts and (order := _order_of_times(facts)) is not None:
        facts["injection_order"] = order
    types = pd.Series(None, index=facts.index, dtype=object)
    if "sample_type" in facts:
        labels = facts["sample_type"].astype(object)
        # An instrument's sequence calls every injection "Unknown" until told otherwise.
        types = labels.map(sample_type_from_label).astype(object)
        types = types.mask(labels.eq("Unknown") & (labels.nunique() == 1))
        if (labels.notna() & types.isna()).any():
            facts["type"] = labels
    for header, column in facts.select_dtypes(exclude=["number", "bool"]).items():
        found = _types_among_groups(str(header), column).astype(object)
        types = types.where(types.notna(), found)
    return facts.assign(sample_type=types)


def _order_of_times(facts: pd.DataFrame) -> pd.Series | None:
    """Rank the times of acquisition. Only ISO dates serve, since 01/02 may be either month."""
    pattern = "(acq|acquired|acquisition|injection|run)(date|time|datetime|timestamp)"
    for header in (header for header in facts if re.fullmatch(pattern, header_key(str(header)))):
        times = pd.to_datetime(
            facts[header].astype(str), format="ISO8601", errors="coerce", utc=True
        )
        if times.notna().all() and times.is_unique:
            return times.rank().astype(int)
    return None


def _types_among_groups(header: str, column: pd.Series) -> pd.Series:
    """Give the QCs and blanks that a column lists among its groups.

    Under any other header, one such word alone proves nothing: a "pool" may be a pond.
    """
    cells = column.dropna().astype(str)
    labels = {level: sample_type_from_label(level) for level in set(cells)}
    if None not in labels.values() and {"sample", "qc"} <= set(labels.values()):
        return cells.map(labels)
    keys = cells.map({level: header_key(level.rpartition(":")[2]) for level in labels})
    # "Blank" must stand alone, since a "blank control" may be mice.
    types = {key: "blank" for key in set(keys) if _BLANK.fullmatch(key)}
    types |= {key: "qc" for key in set(keys) if _QC.fullmatch(key)}
    if re.search(r"\b(class|group|type)$", header_words(header)):
        is_qc = [kind == "qc" for kind in sample_types_from_names(list(cells))]
        return keys.map(types).astype(object).mask(np.array(is_qc, dtype=bool), "qc")
    return keys.map(types if "qc" in types and len(types) > 1 else {})
