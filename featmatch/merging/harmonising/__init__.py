"""Values that can be compared between studies.

Each study's logs lose their drift, dilution and batch offsets (`correction`), and then their
location and scale (`layers`).
"""

from featmatch.merging.harmonising.acquisition import StudyValues
from featmatch.merging.harmonising.layers import corrected_intensities, harmonise
from featmatch.merging.harmonising.protection import protected_design
from featmatch.merging.harmonising.record import (
    Corrections,
    checked_steps,
    correction_warnings,
    corrections_of,
    describe_corrections,
)

__all__ = [
    "Corrections",
    "StudyValues",
    "checked_steps",
    "corrected_intensities",
    "correction_warnings",
    "corrections_of",
    "describe_corrections",
    "harmonise",
    "protected_design",
]
