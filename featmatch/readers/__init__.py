"""Read feature tables, in the layouts that their producers write, into studies.

A file becomes a `Table` of headers and cells (`delimited`, `containers`, `mztab`, `workbench`,
`openms`), its producer is recognised (`producers`), and `tabular` gives the columns their meaning.
"""

from featmatch.readers.options import ReadOptions
from featmatch.readers.reading import Source, read
from featmatch.readers.side_tables import read_annotations, read_side_table, with_sample_metadata

__all__ = [
    "ReadOptions",
    "Source",
    "read",
    "read_annotations",
    "read_side_table",
    "with_sample_metadata",
]
