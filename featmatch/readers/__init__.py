"""Read feature tables, in the layouts that programs and people give them, into studies.

`dispatch.read` takes a file through four steps, each a folder that imports only from those before
it: `cells`, `layout`, `producers` and `roles`. All but the first share `vocabulary`, and `assembly`
makes the study. `sheets`, `spectra` and `methods` then add what lies in other files.
"""

from featmatch.model.reading import ReadOptions
from featmatch.readers.dispatch import StudySource, read, require_sample_types
from featmatch.readers.producers.catalogue import MERGED_FORMAT
from featmatch.readers.sheets import with_sample_metadata, with_sample_sheets
from featmatch.readers.small_tables import read_annotations, read_side_table

__all__ = [
    "MERGED_FORMAT",
    "ReadOptions",
    "StudySource",
    "read",
    "read_annotations",
    "read_side_table",
    "require_sample_types",
    "with_sample_metadata",
    "with_sample_sheets",
]
