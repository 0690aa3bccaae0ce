"""Build `obs` from what a file or a sample sheet says about the samples."""

import re

import numpy as np
import pandas as pd

from featmatch.model.sample_types import sample_type_from_label, sample_types_from_names
from featmatch.readers.cells.numbers import typed
from featmatch.readers.cells.table import Notation, header_key
from featmatch.readers.vocabulary.headers import header_words, sample_role

_NAMING_COLUMNS = ("study", "sample")
_QC = re.compile(r"((pool(ed)?)?qcs?|pool(ed)?|qualitycontrol)\d*")
_BLANK = re.compile(r"(solvent|process|extraction|method)?blanks?\d*")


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
