import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featmatch.chemistry.adducts import (
    adduct_key,
    adduct_polarity,
    formula_mass,
    ion_mz,
    parse_adduct,
    parse_adducts,
)

# The m/z for a neutral mass of 500, and the charge.
IONS = {
    # MS-DIAL
    "[M+CH3OH+H]+": (533.0335, 1),
    "[M+Li]+": (507.0155, 1),
    "[M+IsoProp+H]+": (561.0648, 1),
    "[M+DMSO+H]+": (579.0212, 1),
    "[M-C6H10O5+H]+": (338.9545, 1),
    "[M+2ACN+2H]2+": (292.0338, 2),
    "[M+C2H3N+Na-2H]-": (562.0012, -1),
    "[M+CH3COONa-H]-": (580.9958, -1),
    "[2M+Hac-H]-": (1059.0139, -1),
    "[M+TFA-H]-": (612.9856, -1),
    # MZmine
    "[M+FA]-": (544.9982, -1),
    "[M-H+HFA]-": (544.9982, -1),
    "[M+Fe]2+": (277.9669, 2),
    "[M-H+Ca]+": (538.9542, 1),
    "[M+2H]+2": (251.0073, 2),
    "[M+H+(13C)]+": (502.0106, 1),
    # CAMERA
    "[M+H-H20]+ 500.001": (482.9967, 1),
    "[3M+Na+K]2+": (780.9762, 2),
    "[M+Na+HCOOH]+": (568.9947, 1),
    "[M-2H+Na]-": (520.9747, -1),
    # Progenesis
    "M+2H": (251.0073, 2),
    "M+H+2Na": (182.3286, 3),
    "M+2Na-H": (544.9712, 1),
    "M+FA-H": (544.9982, -1),
    "M-H2O-H": (480.9822, -1),
    "2M+ACN+Na": (1064.0158, 1),
    "M-3H": (165.6594, -3),
    # Others, and as typed
    "[M+Ac]-": (559.0139, -1),
    "[M+Ac-H]-": (559.0139, -1),
    "M+OAc": (559.0139, -1),
    "[M+TFA]-": (612.9856, -1),
    "[M+FA+H]+": (547.0128, 1),
    "(M+2H)++": (251.0073, 2),
    "M+2H[2+]": (251.0073, 2),
    "M+NH4+": (518.0338, 1),
    "[m+na]+": (522.9892, 1),
    "[M \N{EN DASH} H]\N{MINUS SIGN}": (498.9927, -1),
    "[M+H+1]+": (502.0106, 1),
    "[M-e]+": (499.9995, 1),
    "[M+2(ACN)+H]+": (583.0604, 1),
    "[Cat]+": (499.9995, 1),
    "[M]+.": (499.9995, 1),
}


@pytest.mark.parametrize("text", IONS)
def test_mass_and_charge(text):
    mz, charge = IONS[text]
    adduct = parse_adduct(text)
    assert (adduct.mz(500), adduct.charge) == (pytest.approx(mz, abs=1e-4), charge)
    assert parse_adduct(str(adduct)) == adduct


@pytest.mark.parametrize("text", ["M", "M+1", "[M+1]+", "M+UNK100", "unknown", "", np.nan])
def test_what_is_no_adduct(text):
    assert parse_adduct(text) is None


@pytest.mark.parametrize("text", ["[M+?]+", "[M+Xyz]+", "[M+H+UNK]+"])
def test_an_unknown_group_leaves_the_polarity(text):
    assert np.isnan(ion_mz(500, text))
    assert adduct_polarity(text) == "positive"


@pytest.mark.parametrize("text", ["M+H, M+Na", "[M+H]+ 180.06 [M+Na]+ 158.08", "[M+H]+ [M+Na]+"])
def test_a_list_is_no_single_adduct(text):
    assert list(map(str, parse_adducts(text))) == ["[M+H]+", "[M+Na]+"]
    assert np.isnan(ion_mz(500, text))


def test_keys_tell_ions_apart_and_not_spellings():
    assert adduct_key("[M-H2O+H]1+") == adduct_key("M+H-H2O")
    assert len({adduct_key(text) for text in ("[M+H]+", "[2M+H]+", "[M+H]2+", "[M-H]-", None)}) == 5


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("[]()M+-123HCOFAi? ,.", max_size=12))
def test_any_text_is_parsed_or_passed_over(text):
    assert isinstance(adduct_key(f"[M+{text}"), str)
    assert not formula_mass(text) < 0
