"""Evidence from ion mobility: the collision cross section, beyond what the mass implies."""

import numpy as np

from featmatch.matching.candidates import Candidates
from featmatch.matching.evidence.likelihoods import Agreement, Term
from featmatch.solvers.pairs import Floats
from featmatch.solvers.scores import varies


def terms(candidates: Candidates) -> list[Term]:
    a, b = (np.log(np.where(ccs > 0, ccs, np.nan)) for ccs in candidates.column("ccs"))
    known = np.isfinite(a + b)
    log_mass = np.log(candidates.mass)
    if not (varies(a, b) and varies(log_mass, a + b)):
        return []

    def beyond_mass(log_ccs: Floats) -> Floats:
        """All candidates agree in mass, so only the rest can tell them apart."""
        slope = np.cov(log_mass[known], log_ccs[known])[0, 1] / log_mass[known].var(ddof=1)
        return log_ccs - slope * log_mass

    a, b = beyond_mass(a), beyond_mass(b)
    return [Agreement(a, b, candidates.noise_traits[:1])] if varies(a, b) else []
