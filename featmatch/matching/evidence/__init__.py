"""Each kind of evidence, as terms that are refitted to the current coupling."""

from collections.abc import Callable

from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence import retention, similarities, traits
from featmatch.matching.evidence.likelihoods import Term

TERMS: dict[str, Callable[[Candidates], list[Term]]] = {
    "mz": traits.mz_terms,
    "rt": retention.rt_terms,
    "level": lambda candidates: (
        traits.level_terms(candidates) + similarities.shape_terms(candidates)
    ),
    "correlation": similarities.correlation_terms,
    "samples": similarities.specimen_terms,
    "neighbours": retention.neighbour_terms,
    "spectra": similarities.spectra_terms,
    "ccs": traits.ccs_terms,
}
"""For each kind in `featmatch.model.evidence`, its terms, or none where the studies lack what it
takes. Anchors are no statistic of the data, and enter the score directly."""
