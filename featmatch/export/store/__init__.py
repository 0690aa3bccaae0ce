"""run.json and the folder `store`, from which a result is restored.

Every later release must open what this one wrote. So a change here needs a new version number and
a migration like `format_1`. docs/outputs.md describes the files.
"""

from featmatch.export.store.files import RECORD, listed_files, write_record
from featmatch.export.store.records import open_store, write_store

__all__ = ["RECORD", "listed_files", "open_store", "write_record", "write_store"]
