"""Small tables that accompany a study: anchors, decisions, annotations and the like."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from featmatch.model.errors import InputError
from featmatch.model.reading import ReadOptions
from featmatch.readers.cells.files import table_from_frame
from featmatch.readers.cells.table import Column, Table
from featmatch.readers.layout.opening import open_table, side_table_header
from featmatch.readers.producers.catalogue import Producer
from featmatch.readers.roles.feature_columns import feature_ids, find_roles
from featmatch.readers.roles.features import annotation_columns, with_extra_columns
from featmatch.readers.vocabulary.headers import FEATURE_HEADERS, PLACE_ROLES
from featmatch.readers.vocabulary.identifications import polarity_from_word

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame

_ANNOTATIONS = Producer(
    "annotations",
    columns={
        "id": (*FEATURE_HEADERS["id"], "smfid"),
        **dict.fromkeys((*PLACE_ROLES, "ccs", "method"), ()),
    },
)


def open_side_table(source: TableSource, sheet: str | None = None) -> Table:
    if isinstance(source, pd.DataFrame):
        table = table_from_frame(source, "the DataFrame").without_blanks()
    else:
        table = open_table(Path(source).expanduser(), side_table_header, sheet)
    if not table.columns:
        raise InputError(f"{table.source}: the table has no columns. Add a header and rows.")
    return _with_distinct_headers(table)


def _with_distinct_headers(table: Table) -> Table:
    """A header that comes twice is a slip. One that comes more often is the format's, as in ISA."""
    counts = Counter(column.header for column in table.columns if column.header)
    if max(counts.values(), default=0) == 2:
        raise InputError(
            f"{table.source}: two columns are named {counts.most_common(1)[0][0]!r}. Rename or "
            f"remove one."
        )
    columns: dict[str, Column] = {}
    for number, column in enumerate(table.columns, 1):
        header = f"{column.header} (column {number})" if column.header in columns else column.header
        columns[header.strip()] = replace(column, header=header.strip())
    return table.with_columns(list(columns.values()))


def as_text_frame(table: Table) -> pd.DataFrame:
    """Give the cells as text, indexed by the number of their row in the file."""
    text = pd.DataFrame({column.header: table.text(column) for column in table.columns})
    return text.set_axis(pd.Index(table.rows, name="row"))


def read_side_table(source: TableSource) -> pd.DataFrame:
    """Read a small table, in any of the forms in which feature tables are read.

    Returns
    -------
    pandas.DataFrame
        All text, missing where a cell is empty, indexed by the number of the row in the file.
    """
    return as_text_frame(open_side_table(source))


def read_annotations(source: TableSource) -> pd.DataFrame:
    """Read a table that gives features their names, adducts, formulas and so on.

    Returns
    -------
    pandas.DataFrame
        Indexed by feature id. Known columns get the names that they have in a study's `var`, and
        the others keep their headers. Placeholders such as "Unknown" are missing.
    """
    table = open_side_table(source)
    roles = find_roles(table, _ANNOTATIONS, ReadOptions())
    if "id" not in roles or roles["id"] is roles.get("name") or len(table.columns) < 2:
        raise InputError(
            f"{table.source}: annotations need a column 'id' with the ids of the features, and "
            f"others such as 'name'; the columns are {table.listed_headers()}."
        )
    annotations = annotation_columns(table, roles).set_axis(feature_ids(table, roles["id"]))
    if "polarity" in annotations:
        annotations["polarity"] = annotations["polarity"].map(polarity_from_word)
    extra = [column for column in table.columns if column not in roles.values()]
    return with_extra_columns(annotations, table, extra, own=False)
