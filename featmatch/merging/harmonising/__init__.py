"""Values that can be compared between studies.

Each study's logs lose their signal drift, dilution and batch offsets (`correction`). Studies of one
QC pool are then levelled by it, and each study or pool is centred and scaled (`layers`).
"""

from featmatch.merging.harmonising.acquisition import StudyValues
from featmatch.merging.harmonising.batches import protected_design
from featmatch.merging.harmonising.layers import corrected_logs, harmonise
from featmatch.merging.harmonising.record import (
    Corrections,
    checked_steps,
    correction_warnings,
    corrections_in_methods,
    corrections_of,
    describe_corrections,
)

__all__ = [
    "Corrections",
    "StudyValues",
    "checked_steps",
    "corrected_logs",
    "correction_warnings",
    "corrections_in_methods",
    "corrections_of",
    "describe_corrections",
    "harmonise",
    "protected_design",
]
