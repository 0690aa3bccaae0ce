"""Which injections stand for a study's biology."""

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray


def real_samples(study: AnnData) -> NDArray[np.bool_]:
    """Mark the real samples; where there are none, the QCs; failing those, every injection."""
    if "sample_type" in study.obs:
        for kind in ("sample", "qc"):
            chosen = (study.obs["sample_type"] == kind).to_numpy(dtype=bool, na_value=False)
            if chosen.any():
                return chosen
    return np.ones(study.n_obs, dtype=bool)
