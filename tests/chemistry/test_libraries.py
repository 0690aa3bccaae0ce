import numpy as np
import pandas as pd
import pytest

from featmatch.chemistry.adducts import COMMON_ADDUCTS, formula_mass
from featmatch.chemistry.libraries import unfitted_ions, with_library_ions
from featmatch.model.study import make_study, reading_facts


def table(n_samples=0, **columns):
    var = pd.DataFrame(columns)
    if "formula" in var:
        var["neutral_mass"] = var["formula"].map(formula_mass)
    return make_study(np.ones((n_samples, len(var))), var, pd.DataFrame(index=range(n_samples)))


@pytest.mark.parametrize(
    ("study", "modes"),
    [
        ({"mz": [300.0], "polarity": "negative"}, ["negative"]),
        ({"mz": [181.0707]}, ["positive"]),
        ({"mz": [179.0561]}, ["negative"]),
        ({"mz": [300.0]}, ["positive", "negative"]),
    ],
)
def test_a_compound_is_tried_as_the_ions_of_the_studys_polarity(study, modes):
    library = table(formula=["C6H12O6"], name="glucose")
    ions = with_library_ions({"a": table(2, **study), "library": library})["library"]
    assert ions.var["adduct"].tolist() == [ion for mode in modes for ion in COMMON_ADDUCTS[mode]]
    first = {"positive": ("0 [M+H]+", 181.0707), "negative": ("0 [M-H]-", 179.0561)}[modes[0]]
    assert (ions.var_names[0], round(ions.var["mz"].iloc[0], 4)) == first
    assert set(ions.var["name"]) == {"glucose"}
    assert "1 compounds have no m/z" in reading_facts(ions).notes[0]
    assert (library.n_vars, reading_facts(library).notes) == (1, ())


def test_a_compounds_own_cells_narrow_the_choice():
    library = table(
        formula=["C6H12O6", "C5H14NO+", "C5H14NO", "C6H12O6"],
        adduct=["M+H", None, None, "M+Na, M+K"],
        mz=[181.0707, None, None, None],
    )
    studies = {"a": table(2, mz=[300.0], polarity="positive"), "library": library}
    mz = with_library_ions(studies)["library"].var["mz"].round(3).to_dict()
    ions = {"1 [M]+": 104.107, "2 [M]+": 104.107, "3 [M+Na]+": 203.053, "3 [M+K]+": 219.027}
    assert mz == {"0": 181.071} | ions


def test_neutral_masses_stay_where_they_can_be_matched_or_were_measured():
    library, measured = table(formula=["C6H12O6"]), table(2, neutral_mass=[180.06])
    both = table(2, mz=[181.07], neutral_mass=[180.06])
    assert with_library_ions({"a": both, "b": library})["b"] is library
    assert with_library_ions({"a": table(2, mz=[181.07]), "b": measured})["b"] is measured


def test_a_dense_table_still_shows_its_polarity():
    library = table(neutral_mass=100.0 + 7 * np.arange(10))
    masses = library.var["neutral_mass"].to_numpy()
    study = table(2, mz=[*(masses + 1.007276), *(masses[:7] - 1.007276)])
    assert set(with_library_ions({"a": study, "b": library})["b"].var["polarity"]) == {"positive"}


def test_ions_that_were_tried_in_vain_are_known():
    studies = with_library_ions(
        {"a": table(2, mz=[181.0707, 300]), "b": table(formula=["C6H12O6"])}
    )
    members = pd.DataFrame({"study": list("aabbbbb"), "consensus_id": list("ABACDEF")})
    members["id"] = [*studies["a"].var_names, *studies["b"].var_names]
    assert unfitted_ions(studies, members).tolist() == list("CDEF")
