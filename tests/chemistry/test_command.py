"""From files as users have them to the result folder, through the command."""

import numpy as np
import pandas as pd
import pytest
from pyteomics import mgf
from typer.testing import CliRunner

from featmatch import InputError, read
from featmatch.chemistry.adducts import formula_mass, ion_mz
from featmatch.chemistry.spectra import spectra_of
from featmatch.cli.app import app

N_COMPOUNDS, N_ISOMERS = 60, 10
FORMULAS = [f"C{6 + k // 3}H{9 + 2 * (k % 7)}NO{2 + k % 3}" for k in range(N_COMPOUNDS)]


def run(*arguments):
    outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return " ".join(outcome.output.split())


def ions():
    """Each compound as [M+H]+. Some also have a 13C peak and [M+Na]+, or a co-eluting isomer."""
    rng = np.random.default_rng(0)
    masses = np.array([formula_mass(formula) for formula in FORMULAS])
    main = pd.DataFrame({"compound": range(N_COMPOUNDS), "mz": masses + ion_mz(0, "M+H")})
    main = main.assign(rt=rng.uniform(1, 12, N_COMPOUNDS), level=rng.normal(14, 1, N_COMPOUNDS))
    some, twins = main[:20], main[-N_ISOMERS:]
    parts = {
        "H": main,
        "C": some.assign(mz=some["mz"] + 1.003355, level=some["level"] - 2),
        "Na": some.assign(mz=some["mz"] + 21.981945, level=some["level"] - 1),
        "twin": twins.assign(compound=twins["compound"] + N_ISOMERS),
    }
    table = pd.concat(parts)
    return table.set_axis([f"{kind}{number}" for kind, number in table.index])


def write_study(path, seed, **columns):
    rng, table = np.random.default_rng(seed), ions()
    amounts = rng.normal(0, 0.6, (N_COMPOUNDS + N_ISOMERS, 12))[table["compound"]]
    logs = table[["level"]].to_numpy() + amounts + rng.normal(0, 0.05, amounts.shape)
    values = pd.DataFrame(np.exp(logs), table.index).add_prefix(f"{path.stem}_")
    mz = table["mz"] * (1 + rng.normal(0, 1e-6, len(table)))
    rt = table["rt"] + rng.normal(0, 0.02, N_COMPOUNDS + N_ISOMERS)[table["compound"]]
    table[[]].assign(mz=mz, rt=rt, **columns).join(values).to_csv(path, index_label="id")


def spectrum(compound):
    rng = np.random.default_rng(compound)
    peaks = zip(rng.uniform(40, 120, 6), rng.uniform(10, 100, 6), strict=True)
    return "".join(f"{mz:.4f} {height:.0f}\n" for mz, height in peaks)


def write_spectra(path):
    compounds = ions()["compound"].filter(regex="H|twin").items()
    entries = (f"BEGIN IONS\nFEATURE_ID={i}\n{spectrum(k)}END IONS\n" for i, k in compounds)
    path.write_text("".join(entries))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chemistry")
    names = pd.Series({"H0": "L-Glutamic acid", "H1": "Valine"})
    write_study(folder / "a.csv", 1, name=names, adduct=pd.Series({"H30": "[M+H]+"}))
    names = pd.Series({"H0": "glutamate"})
    write_study(folder / "b.csv", 2, name=names, adduct=pd.Series({"H30": "[M+Na]+"}))
    write_spectra(folder / "a.mgf")
    write_spectra(folder / "ms2.mgf")
    return folder


@pytest.fixture(scope="module")
def matched(folder):
    options = "--spectra", f"b={folder / 'ms2.mgf'}", "--export", "mgf", "-o", folder / "out"
    said = run("match", folder / "a.csv", folder / "b.csv", *options)
    return folder / "out", said


def test_spectra_tell_co_eluting_isomers_apart(matched):
    out, said = matched
    assert "Linked 70 of the 70 spectra in a.mgf" in said
    assert "Linked 70 of the 70 spectra in ms2.mgf" in said
    matches = pd.read_csv(out / "matches.csv")
    twins = matches[matches["id_a"].str.startswith("twin")]
    assert twins["id_b"].tolist() == twins["id_a"].tolist()
    assert len(twins) == N_ISOMERS
    assert (twins["evidence_spectra"] > 0).all()
    assert "similarity 1.00" in run("explain", out, "a", "twin55")


def test_the_merged_table_knows_families_and_spellings(matched):
    merged = pd.read_csv(matched[0] / "merged.csv").set_index("id_a")
    family = merged.loc[["H1", "C1", "Na1"]]
    assert set(family["family_id"]) == {merged.loc["H1", "id"]}
    assert family["family_role"].tolist() == ["[M+H]+", "13C", "[M+Na]+"]
    assert family["family_main"].tolist() == [True, False, False]
    assert family["name_inferred"].tolist()[1:] == ["13C of Valine", "[M+Na]+ of Valine"]
    assert not merged["name_conflict"].any()


def test_a_pair_of_different_adducts_is_flagged(matched):
    candidates = pd.read_csv(matched[0] / "candidates.csv").set_index(["id_a", "id_b"])
    assert candidates.loc[("H30", "H30"), "ion_conflict"] == "adduct [M+H]+ against [M+Na]+"


def test_the_exported_spectra_bear_the_merged_tables_ids(matched):
    merged = pd.read_csv(matched[0] / "merged.csv")
    with mgf.MGF(str(matched[0] / "merged.mgf")) as file:
        fields = [entry["params"] for entry in file]
    assert len(fields) == N_COMPOUNDS + N_ISOMERS
    assert all(merged["id"][int(entry["scans"]) - 1] == entry["feature_id"] for entry in fields)


def test_the_merged_study_keeps_the_spectra(matched):
    spectra = spectra_of(read(matched[0] / "merged.h5ad"))
    assert spectra.present.sum() == N_COMPOUNDS + N_ISOMERS


def test_a_named_spectra_file_that_links_to_nothing_stops_the_run(folder):
    (folder / "other.mgf").write_text("BEGIN IONS\nFEATURE_ID=77\n50 1\nEND IONS\n")
    options = "--spectra", f"b={folder / 'other.mgf'}", "-o", folder / "none"
    with pytest.raises(InputError, match="such as '77', are not the table's"):
        run("match", folder / "a.csv", folder / "b.csv", *options)


@pytest.mark.parametrize("kind", ["adducts.csv", "formulas.csv", "library.msp"])
def test_a_library_without_mz_names_the_study(folder, kind):
    library = pd.DataFrame(
        {"name": [f"standard {k}a" for k in range(15)], "formula": FORMULAS[:15]}
    )
    library = library.assign(adduct="[M+Na]+", rt=ions()["rt"].to_numpy()[:15].round(2))
    if kind.endswith("msp"):
        entry = "NAME: {}\nFORMULA: {}\nPRECURSORTYPE: {}\nRETENTIONTIME: {}\nNum Peaks: 0\n\n"
        (folder / kind).write_text("".join(entry.format(*row) for row in library.to_numpy()))
    else:
        left_out = ["adduct"] if kind == "formulas.csv" else []
        library.drop(columns=left_out).to_csv(folder / kind, index=False)
    out = folder / f"out-{kind}"
    run("match", folder / "b.csv", folder / kind, "-o", out)
    named = pd.read_csv(out / "annotated" / "b.csv", index_col="id").loc["Na0":"Na14"]
    assert named["name"].tolist() == library["name"].tolist()
    assert set(named["adduct"]) == {"[M+Na]+"}
    assert set(named["mass_check"]) == {"ok"}
