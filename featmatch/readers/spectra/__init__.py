"""Read MS/MS spectra from MGF, MSP or a table's cells, and give each feature its own."""

from featmatch.readers.spectra.linking import (
    attach_cell_spectra,
    attach_spectra,
    attach_spectra_beside,
)
from featmatch.readers.spectra.spectrum_file import SPECTRA_SIGNATURE, read_library

__all__ = [
    "SPECTRA_SIGNATURE",
    "attach_cell_spectra",
    "attach_spectra",
    "attach_spectra_beside",
    "read_library",
]
