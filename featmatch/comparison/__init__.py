"""Which features differ with an outcome, in each study and in all together.

`inputs` opens the studies. For those with samples, `selection` chooses the samples, `design` the
terms, and `from_samples` fits them; `from_tables` reads the effects that the others brought.
`effects_table` combines both, and `result` writes it.
"""

from featmatch.comparison.analysis import compare, study_effects
from featmatch.comparison.result import Comparison

__all__ = ["Comparison", "compare", "study_effects"]
