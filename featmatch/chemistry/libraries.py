"""Give a library of compounds the ions under which the studies would see them."""

from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import pandas as pd
from anndata import AnnData

from featmatch.chemistry.adducts import (
    COMMON_ADDUCTS,
    Adduct,
    adduct_polarity,
    formula_charge,
    has_open_bond,
    ion_mz,
    parse_adducts,
)
from featmatch.chemistry.spectra import spectra_of, with_spectra
from featmatch.model.columns import as_flag, as_number, as_text
from featmatch.model.study import add_reading_facts, make_study

ASSUMED = "ion_assumed"
"""The column of `var` that marks the ions which were only tried."""

_NEAR_PPM = 15.0
"""Only for telling a study's polarity. The matcher finds its own window."""


def with_library_ions(studies: Mapping[str, AnnData]) -> dict[str, AnnData]:
    """Replace each compound that has a mass but no m/z by a feature for each common adduct.

    This applies to studies without samples, if they cannot be matched on neutral masses. A new
    feature's id is the compound's with the adduct after it. No study is modified.
    """
    masses = {
        name: study.var.reindex(columns=["mz", "neutral_mass"]).apply(as_number).notna()
        for name, study in studies.items()
    }
    result = dict(studies)
    for name, library in studies.items():
        is_open = (~masses[name]["mz"] & masses[name]["neutral_mass"]).to_numpy()
        if library.n_obs or not is_open.any():
            continue
        others = [other for other in studies if other != name and masses[other]["mz"].any()]
        if any(masses[other]["neutral_mass"].mean() < 0.5 for other in others):
            neutral = library.var["neutral_mass"].to_numpy()[is_open]
            modes = {mode for other in others for mode in _polarities(studies[other].var, neutral)}
            result[name] = _with_ions(library, is_open, sorted(modes, reverse=True))
    return result


def unfitted_ions(studies: Mapping[str, AnnData], members: pd.DataFrame) -> pd.Index:
    """The ids of the consensus features that hold nothing but ions which were only tried."""
    assumed = pd.Series(False, members.index)
    for name, study in studies.items():
        if ASSUMED in study.var:
            own = members["study"] == name
            assumed[own] = as_flag(study.var[ASSUMED]).loc[members["id"][own]].to_numpy()
    ids = members["consensus_id"]
    return pd.Index(ids[assumed]).difference(ids[~assumed])


def _polarities(var: pd.DataFrame, neutral: np.ndarray) -> list[str]:
    """What the study states, or else the one in which it has clearly more of the compounds."""
    table = var.reindex(columns=["polarity"])
    if stated := [mode for mode in COMMON_ADDUCTS if (table["polarity"] == mode).any()]:
        return stated
    mz = np.sort(var["mz"].dropna().to_numpy())
    found = []
    for adducts in COMMON_ADDUCTS.values():
        expected = neutral + ion_mz(0, adducts[0])
        low, high = (np.searchsorted(mz, expected * (1 + s * _NEAR_PPM * 1e-6)) for s in (-1, 1))
        found.append(high > low)
    # A dense table has a feature at most masses, so only compounds seen in one polarity count.
    alone = np.sum(np.array(found) & (found[0] != found[1]), axis=1)
    return [mode for mode, n in zip(COMMON_ADDUCTS, alone, strict=True) if 2 * n >= alone.max()]


def _ions(formula: object, polarity: object, adducts: object, modes: list[str]) -> list[str]:
    """The ions to try for one compound. Its own cells narrow the choice."""
    formula = formula if isinstance(formula, str) else ""
    modes = [str(polarity)] if polarity in COMMON_ADDUCTS else modes
    if listed := parse_adducts(adducts):
        return list(dict.fromkeys(map(str, listed)))
    if charge := formula_charge(formula):
        return [str(Adduct(1, (), charge))]
    if has_open_bond(formula):
        return [str(Adduct(1, (), 1 if mode == "positive" else -1)) for mode in modes]
    return [adduct for mode in modes for adduct in COMMON_ADDUCTS[mode]]


def _with_ions(library: AnnData, is_open: np.ndarray, modes: list[str]) -> AnnData:
    given = library.var.reindex(columns=["formula", "polarity", "adduct"]).apply(as_text)
    choices = [
        _ions(formula, polarity, adduct, modes) if expand else [adduct]
        for expand, (formula, polarity, adduct) in zip(is_open, given.to_numpy(), strict=True)
    ]
    rows = np.repeat(np.arange(library.n_vars), list(map(len, choices)))
    var, new = library.var.iloc[rows], is_open[rows]
    adducts = np.array([adduct for choice in choices for adduct in choice], dtype=object)
    computed = [ion_mz(*row) for row in zip(var["neutral_mass"], adducts, strict=True)]
    polarities = np.array([adduct_polarity(adduct) for adduct in adducts], dtype=object)
    ids = [f"{i} {a}" if n else i for i, a, n in zip(var.index, adducts, new, strict=True)]
    var = var.set_axis(ids).assign(
        mz=np.where(new & (np.array(computed) > 0), computed, var["mz"]),
        adduct=adducts,
        **{ASSUMED: new},
        polarity=np.where(new, polarities, given["polarity"].to_numpy()[rows]),
    )
    study = make_study(np.empty((0, len(var))), var, library.obs)
    study.uns = deepcopy(dict(library.uns))
    if spectra := spectra_of(library):
        with_spectra(study, spectra.take(rows))
    note = (
        f"{is_open.sum():,} compounds have no m/z, so each is tried as these ions: "
        f"{', '.join(pd.unique(adducts[new]))}. A match's id and adduct say which fitted."
    )
    add_reading_facts(study, notes=[note])
    return study
