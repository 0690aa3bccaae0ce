import numpy as np
import pandas as pd
import pytest

from featmatch.chemistry.adducts import ion_mz
from featmatch.chemistry.ion_links import apparent_polarity
from featmatch.chemistry.ions import find_families, ions_of

# Each ion's adduct, its heavy carbons, and how much weaker it is than the first.
POSITIVE = {
    "[M+H]+": ("[M+H]+", 0, 0),
    "13C": ("[M+H]+", 1, 2),
    "13C2": ("[M+H]+", 2, 4),
    "[M+Na]+": ("[M+Na]+", 0, 1),
    "[M+Na]+ 13C": ("[M+Na]+", 1, 3),
    "[M+H-H2O]+": ("[M+H-H2O]+", 0, 1),
    "[2M+H]+": ("[2M+H]+", 0, 2),
    "[M+2H]2+": ("[M+2H]2+", 0, 2),
    "[M+2H]2+ 13C": ("[M+2H]2+", 0.5, 3),
}
NEGATIVE = {ion: (ion, 0, k) for k, ion in enumerate(["[M-H]-", "[M+Cl]-", "[2M-H]-"])}


def planted(ions, n_compounds=25, n_lone=300, n_samples=20, seed=0):
    rng = np.random.default_rng(seed)
    rows, profiles = [], []
    for compound in range(n_compounds + n_lone):
        mass, rt, level = rng.uniform(150, 700), rng.uniform(1, 15), rng.normal(14, 1)
        amounts = rng.normal(size=n_samples)
        for role, (adduct, heavy, weaker) in list(ions.items())[
            : 99 if compound < n_compounds else 1
        ]:
            mz = (ion_mz(mass, adduct) + 1.003355 * heavy) * (1 + rng.normal(0, 1e-6))
            rows.append((compound, role, mz, rt + rng.normal(0, 0.004), level - weaker))
            profiles.append(amounts + rng.normal(0, 0.2, n_samples))
    var = pd.DataFrame(rows, columns=["compound", "role", "mz", "rt", "level"])
    return var, np.array(profiles).T


def partition(labels):
    return pd.factorize(np.asarray(labels))[0].tolist()


@pytest.mark.parametrize("ions", [POSITIVE, NEGATIVE])
@pytest.mark.parametrize(
    ("n_compounds", "n_lone", "n_samples"), [(25, 300, 20), (1, 0, 20), (25, 50, 0)]
)
def test_planted_families_are_found_with_their_roles(ions, n_compounds, n_lone, n_samples):
    var, profiles = planted(ions, n_compounds, n_lone, n_samples)
    families = find_families(var, profiles)
    assert partition(families.family) == var["compound"].tolist()
    assert families.role.tolist() == [*var["role"][: len(var) - n_lone], *[None] * n_lone]
    assert families.main.tolist() == (~var["compound"].duplicated()).tolist()


def test_the_order_of_features_does_not_matter():
    var, profiles = planted(POSITIVE)
    order = np.random.default_rng(1).permutation(len(var))
    shuffled = find_families(var.iloc[order], profiles[:, order])
    assert (order[shuffled.family] == find_families(var, profiles).family[order]).all()


@pytest.mark.parametrize(
    "change",
    [
        {"rt": lambda var: np.random.default_rng(0).uniform(1, 15, len(var))},
        {"method": lambda var: var["role"]},
        {"name": lambda var: var["role"].map(dict(zip(NEGATIVE, "xyz", strict=True)))},
        {"mz": lambda var: var["mz"].round()},
        {"mz": np.nan},
        {"rt": np.nan},
    ],
)
def test_no_family_without_grounds(change):
    var, profiles = planted(NEGATIVE, n_lone=0)
    assert find_families(var.assign(**change), profiles).main.all()


def test_a_co_eluting_stranger_at_an_adducts_distance_stays_out():
    var, profiles = planted(POSITIVE)
    profiles[:, 5] = np.random.default_rng(2).normal(size=20)
    assert find_families(var, profiles).main[:9].tolist() == [1, 0, 0, 0, 0, 1, 0, 0, 0]


def test_the_producers_families_and_roles_count():
    var = pd.DataFrame({"mz": [200.1, 333.3, 334.3, 410.7], "rt": 2.0, "level": [1, 2, 3, 4]})
    var = var.assign(ion_family=["7", "7", "7", None], isotope=[0, 0, 1, 0])
    families = find_families(var.assign(adduct=["M+H", "M+K", None, None]), np.empty((0, 4)))
    assert families.family.tolist() == [1, 1, 1, 3]
    assert families.role.tolist() == ["[M+H]+", "[M+K]+", "13C", None]


def test_namesakes_are_a_family_unless_they_are_isomers_or_elute_apart():
    var = pd.DataFrame({"mz": [200.1, 333.3, 200.1, 410.7, 410.7], "rt": [2, 2.01, 5, 7.01, 7.02]})
    var = var.assign(name=list("xxxyy"), adduct=["M+H", "M+H-C9H8", "M+K", "M+H", "[M+H]+"])
    families = find_families(var, np.empty((0, 5)))
    assert partition(families.family) == [0, 0, 1, 2, 3]


def test_isotope_peaks_tell_the_isotope_and_the_charge():
    var, profiles = planted(POSITIVE)
    ions = ions_of(var, find_families(var, profiles))
    np.testing.assert_equal(ions.isotope[:9], [0, 1, 2, 0, 1, np.nan, np.nan, 0, 1])
    np.testing.assert_equal(ions.charge[:9], [1, 1, 1, 1, 1, np.nan, np.nan, 2, 2])


def test_a_chlorine_pattern_is_not_called_carbon():
    var, profiles = planted({"": ("M+H", 0, 0), "2": ("M+H", 1.9904, 1), "4": ("M+H", 3.9808, 3)})
    assert find_families(var, profiles).role[:3].tolist() == ["monoisotopic", "M+2", "M+4"]


@pytest.mark.parametrize(
    ("ions", "n_compounds", "polarity"),
    [
        (POSITIVE, 25, "positive"),
        (NEGATIVE, 25, "negative"),
        (POSITIVE, 0, None),
        # Sodium in place of a proton occurs in both polarities, so only the dimer tells.
        ({ion: (ion, 0, 0) for ion in ("[M-H]-", "[M+Na-2H]-")}, 25, None),
        ({ion: (ion, 0, 0) for ion in ("[M-H]-", "[M+Na-2H]-", "[2M-H]-")}, 25, "negative"),
    ],
)
def test_adducts_tell_the_polarity_or_nothing(ions, n_compounds, polarity):
    var, _ = planted(ions, n_compounds)
    assert apparent_polarity(var["mz"], var["rt"]) == polarity
    assert apparent_polarity(var["mz"].round(), var["rt"]) is None
    assert apparent_polarity(var["mz"], var["rt"] * np.nan) is None
