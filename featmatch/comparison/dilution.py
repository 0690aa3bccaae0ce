"""What can be told where the samples' overall level goes with the outcome.

A shift of most features cannot be told from dilution. If it is dilution, leaving it in moves every
feature. If it is biology, removing it makes the unchanged features seem to move the other way. So
each study is tested both ways, and where there is doubt, a finding must hold in both.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from featmatch.comparison.design import BEYOND_CHANCE, Model
from featmatch.comparison.meta_analysis import Flags, Floats, combined_z, p_values, z_scores
from featmatch.comparison.records import ON_DILUTION, StudyEffects

_MOVED_P_VALUE = 0.05
_LOPSIDED_SHARE = 0.12
"""With so many features moved one way, the estimate of dilution may have moved with them."""
_TREND_P_VALUE = 0.3


def where_in_doubt(studies: Sequence[StudyEffects], method: pd.Series) -> list[StudyEffects]:
    """The studies, with their tests on dilution kept only for the features that are in doubt.

    The studies are judged singly and together: a shift that each is too small to show still adds
    up to false findings. `method` is each feature's LC method.
    """
    effect, p_value, level, size = np.array(
        [study.table[["effect", "p_value", "level_z", "n_subjects"]] for study in studies]
    ).transpose(2, 0, 1)
    z = np.where(np.isnan(level), np.nan, z_scores(effect, p_value))
    groups = pd.factorize(method)[0]
    in_all = _is_doubtful(combined_z(level, np.sqrt(size)), combined_z(z, np.sqrt(size)), groups)
    settled = []
    for study, own_level, own_z in zip(studies, level, z, strict=True):
        table, is_doubtful = study.table.copy(), in_all | _is_doubtful(own_level, own_z, groups)
        table.loc[~is_doubtful, list(ON_DILUTION)] = np.nan
        table["p_value"] = table["cautious_p_value"].fillna(table["p_value"])
        settled.append(StudyEffects(study.design, table))
    return settled


def _is_doubtful(level_z: Floats, z: Floats, method: np.ndarray) -> Flags:
    """Whether the level follows the outcome beyond chance, or many features go against its trend.

    The second catches a shift that noisy dilution hides.
    """
    goes_against = pd.Series((p_values(z) < _MOVED_P_VALUE) & (z * level_z < 0), dtype=float)
    share = goes_against.where(np.isfinite(z)).groupby(method).transform("mean").to_numpy()
    return p_values(level_z) < np.where(share > _LOPSIDED_SHARE, _TREND_P_VALUE, BEYOND_CHANCE)


def without_lost_peaks(
    model: Model, filled: Floats, detected: Flags, level_difference: float
) -> Floats:
    """The values with non-detects raised towards the mean, as far as dilution can explain them.

    Detection fades gradually, so dilute samples also lose peaks that lie above the lowest one seen.
    Filling those as low invents a difference, with the correction and without. However detection
    fades, a shift of `d` in the logs changes the share of non-detects by at most `d` times the
    highest density of the logs.
    """
    mean = filled.mean(axis=0, where=detected)
    spread = np.maximum(filled.std(axis=0, where=detected), 1e-9)
    most = abs(level_difference) / (np.sqrt(2 * np.pi) * spread)
    observed = np.abs(model.fit(detected.astype(float)).coefficient)
    return filled + ~detected * (mean - filled) * most / np.maximum(observed, most + 1e-300)
