"""The table of effects.csv: each study's effects side by side, and what they show together."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from featmatch.comparison.records import ESTIMATES, UNCORRECTED, StudyEffects
from featmatch.comparison.statistics import (
    CONFIRMING_P_VALUE,
    agree,
    combined_z,
    dissents,
    p_values,
    q_values,
    random_effects,
    weaker,
    z_scores,
)
from featmatch.model.arrays import Flags, Floats
from featmatch.model.columns import as_flag, as_number, as_text

_DESCRIPTORS = {
    "confidence": as_number,
    "mz": as_number,
    "rt": as_number,
    "method": as_text,
    "polarity": as_text,
    "adduct": as_text,
    "name_source": as_text,
    "name_conflict": as_flag,
    "names": as_text,
    "family_id": as_text,
    "family_role": as_text,
    "split_peak": as_flag,
    "high_in_blanks": as_flag,
}


class _Analysis:
    """All studies' results with the correction for dilution, or without it where that matters.

    Lists that were selected for significance take no part in anything combined.
    """

    def __init__(self, studies: Sequence[StudyEffects], *, is_corrected: bool) -> None:
        tables = np.array([_estimates(study, is_corrected=is_corrected) for study in studies])
        self.effect, self.se, p_value = np.moveaxis(tables, 2, 0)
        self.z = z_scores(self.effect, p_value)
        self.counts = np.array([not study.design.is_selected for study in studies])
        self._units = np.array([study.design.unit for study in studies])
        self.units = list(dict.fromkeys(self._units[self.counts]))
        """Of the studies that count."""
        self.combined = combined_z(self.z[self.counts], self._weights(studies)[self.counts])

    def _weights(self, studies: Sequence[StudyEffects]) -> Floats:
        """Standard errors in different units cannot be compared. Sizes can, if all are known."""
        if len(self.units) == 1:
            se = pd.DataFrame(self.se.T)
            return 1 / se.fillna(se.mean()).fillna(1).to_numpy().T
        sizes = np.array([[study.design.n_subjects] for study in studies], dtype=float)
        return np.sqrt(sizes) if sizes[self.counts].all() else np.ones_like(sizes)

    def pooled(self, unit: str) -> tuple[Floats, Floats, Floats]:
        """The random-effects summary of the studies in one unit, its error, and I-squared."""
        chosen = self.counts & (self._units == unit)
        return random_effects(self.effect[chosen], self.se[chosen])

    def n_in(self, unit: str) -> int:
        return int((self.counts & (self._units == unit)).sum())

    def replicates(self, sign: int) -> Flags:
        """Whether the studies agree on this direction, or confirm a list that claims it."""
        z, claims = sign * self.z[self.counts], sign * self.effect[~self.counts]
        confirms = (sign * self.combined > 0) & (p_values(self.combined) < CONFIRMING_P_VALUE)
        confirms &= ~dissents(z, np.isfinite(z).sum(axis=0))
        is_claimed = (claims > 0).any(axis=0) & ~(claims < 0).any(axis=0)
        return np.where(np.isfinite(claims).any(axis=0), is_claimed & confirms, agree(z))


def _estimates(study: StudyEffects, *, is_corrected: bool) -> Floats:
    corrected, uncorrected = (study.table[list(c)].to_numpy() for c in (ESTIMATES, UNCORRECTED))
    return corrected if is_corrected else np.where(np.isnan(uncorrected), corrected, uncorrected)


def effects_table(
    features: pd.DataFrame, studies: Sequence[StudyEffects], fdr: float
) -> pd.DataFrame:
    """A row for each feature, by rising p-value.

    Every p-value is that of what holds both with and without the correction for dilution.
    """
    corrected, uncorrected = both = [_Analysis(studies, is_corrected=c) for c in (True, False)]
    z = weaker(corrected.combined, uncorrected.combined)
    own_p = p_values(weaker(corrected.z, uncorrected.z))
    q, own_q = q_values(p_values(z)), np.array([q_values(row) for row in own_p])
    own_q[~corrected.counts] = np.nan  # The features that a list left out are unknown.

    is_listed = np.isfinite(corrected.effect[~corrected.counts]).any(axis=0)
    is_found = is_listed | (np.vstack([q, own_q]) <= fdr).any(axis=0)
    agreed = [corrected.replicates(sign) & uncorrected.replicates(sign) for sign in (1, -1)]
    is_either = np.any([q_values(p_values(one.combined)) <= fdr for one in both], axis=0)
    was_checked = np.any([study.table["level_z"].notna() for study in studies], axis=0)
    n_studies = np.isfinite(corrected.effect).sum(axis=0)

    is_one_kind = len(corrected.units) == 1
    nothing = np.full(len(features), np.nan)
    effect, se, i_squared = corrected.pooled(corrected.units[0]) if is_one_kind else [nothing] * 3
    var = features.reset_index(drop=True)
    columns = {
        "id": features.index.to_numpy(dtype=object),
        "name": as_text(var["name"]),
        "effect": effect,
        "se": se,
        "p_value": p_values(z),
        "q_value": q,
        "i_squared": i_squared,
        "n_studies": n_studies,
        "replicates": is_found & (agreed[0] | agreed[1]),
        "single_study": n_studies == 1,
        "z": z + 0.0,
        "p_value_random_effects": p_values(effect / se),
        "depends_on_dilution": was_checked & is_either & ~(q <= fdr),
    }
    if was_checked.any():
        columns |= {
            "effect_uncorrected": uncorrected.pooled(corrected.units[0])[0]
            if is_one_kind
            else nothing,
            "p_value_corrected": p_values(corrected.combined),
            "p_value_uncorrected": p_values(uncorrected.combined),
        }
    for unit in corrected.units:
        if not is_one_kind and corrected.n_in(unit) > 1:
            kind = re.sub(r"\W+", "_", unit.lower())
            headers = f"pooled_{kind}", f"pooled_se_{kind}", f"pooled_i_squared_{kind}"
            columns |= zip(headers, corrected.pooled(unit), strict=True)
    described = var.assign(name_conflict=var.get("name_conflict", False))
    columns |= {name: to(described[name]) for name, to in _DESCRIPTORS.items() if name in described}
    for row, study in enumerate(studies):
        name = study.design.name
        own = {
            "id": as_text(var[f"id_{name}"]) if f"id_{name}" in var else columns["id"],
            "effect": corrected.effect[row],
            "se": corrected.se[row],
            "p_value": own_p[row],
            "q_value": own_q[row],
            "log2_fold_change": study.table["log2_fold_change"].to_numpy(),
        }
        columns |= {f"{header}_{name}": values for header, values in own.items()}
    order = np.argsort(-np.abs(z), kind="stable")
    return pd.DataFrame(columns).iloc[order].reset_index(drop=True)
