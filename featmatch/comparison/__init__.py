"""Which features differ with an outcome, in each study and in all together.

`inputs` opens the studies. For those with samples, `selection` chooses the samples, `design` the
terms, and `from_samples` fits them; `from_tables` reads the effects that the others brought.
`dilution` says where its correction is in doubt, `effects_table` combines the studies, and `result`
writes the files.
"""

from featmatch.comparison.analysis import compare, study_effects
from featmatch.comparison.result import Comparison

__all__ = ["Comparison", "compare", "study_effects"]
