"""What is known of pairs before matching: from names and ions, and from the user."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch.chemistry.adducts import adduct_key
from featmatch.chemistry.ions import ion_conflicts
from featmatch.chemistry.names import name_key, name_stem, names_agree
from featmatch.matching.masses import UNIT_MASS
from featmatch.matching.side import Side
from featmatch.model.arrays import Floats, Indices
from featmatch.model.errors import InputError
from featmatch.model.pair import IdPairs
from featmatch.solvers.partial_matching import Pairs

# A name that so many features share names a class, and settles no pair.
MOST_NAMESAKES = 50


def locate(id_pairs: IdPairs, a: Side, b: Side) -> Indices:
    """The positions of pairs of ids, as a (pairs, 2) array."""
    positions = np.empty((len(id_pairs), 2), dtype=np.intp)
    for place, side in enumerate((a, b)):
        ids = [pair[place] for pair in id_pairs]
        positions[:, place] = side.features.index.get_indexer(ids)
        for unknown in np.flatnonzero(positions[:, place] < 0):
            raise InputError(f"{side.name} has no feature {ids[unknown]!r}. Check the pairs given.")
    return positions


def conflicting_ions(a: Side, b: Side, pairs: Pairs, mz_shift: float) -> NDArray[np.object_]:
    """Why each pair cannot be one ion, or None. Shifted or neutral masses join different ions."""
    if mz_shift or a.has_neutral_masses or b.has_neutral_masses:
        return np.full(len(pairs), None)
    return ion_conflicts(a.ions, b.ions, pairs.rows, pairs.columns)


def pairs_by_name(
    a: pd.DataFrame, b: pd.DataFrame, masses: tuple[Floats, Floats] | None = None
) -> Indices:
    """Pairs of features that name one compound, and that neither has another such partner for.

    Names that say the very same come first, so that `PC 16:0_18:1` finds itself although `PC 34:1`
    would agree too. Among the ions of one compound, the adduct decides, and so do the
    nominal `masses` where they are given.
    """
    if not (a["name"].notna().any() and b["name"].notna().any()):
        return np.empty((0, 2), dtype=np.intp)
    both = _own_names(a).merge(_own_names(b), on="stem")
    if masses is not None:
        both = both[np.abs(masses[0][both["row_x"]] - masses[1][both["row_y"]]) <= UNIT_MASS]
    agree = np.fromiter(map(names_agree, both["name_x"], both["name_y"]), bool, len(both))
    same_adduct = both["adduct_x"] == both["adduct_y"]
    both = both[agree & (same_adduct | (both["adduct_x"] == "") | (both["adduct_y"] == ""))]
    found = []
    for equal in (["key", "adduct"], ["key"], ["adduct"], []):
        rest = both
        for column in equal:
            rest = rest[rest[f"{column}_x"] == rest[f"{column}_y"]]
        found.append(rest[~(rest.duplicated("row_x", False) | rest.duplicated("row_y", False))])
        both = both[~(both["row_x"].isin(rest["row_x"]) | both["row_y"].isin(rest["row_y"]))]
    return np.unique(pd.concat(found)[["row_x", "row_y"]].to_numpy(np.intp), axis=0)


def _own_names(features: pd.DataFrame) -> pd.DataFrame:
    is_own = features["name"].notna().to_numpy()
    if "name_transferred" in features:
        is_own = is_own & ~features["name_transferred"].to_numpy(dtype=bool, na_value=False)
    own = features.loc[is_own].reindex(columns=["name", "adduct"]).astype(object)
    table = pd.DataFrame(
        {
            "row": np.flatnonzero(is_own),
            "name": own["name"].to_numpy(),
            "stem": [name_stem(name) for name in own["name"]],
            "key": [name_key(name) for name in own["name"]],
            "adduct": [adduct_key(adduct) for adduct in own["adduct"]],
        }
    ).astype(dict.fromkeys(["stem", "key", "adduct"], object))
    namesakes = table.groupby("stem")["row"].transform("size")
    return table[(table["stem"] != "") & (namesakes <= MOST_NAMESAKES)]
