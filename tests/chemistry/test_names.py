import itertools

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pygoslin.domain.LipidLevel import LipidLevel
from pygoslin.parser.Parser import LipidParser

from featmatch.chemistry.names import (
    clearly_different,
    name_key,
    name_stem,
    names_agree,
    without_chains,
    without_numbering,
)

SPELLINGS = [
    ("Palmitic acid", "palmitate", "PALMITIC_ACID", "palmitate (16:0)", "[palmitate]"),
    ("L-Carnitine", "carnitine", "DL-Carnitine", "L-(-)-carnitine", "carnitine*"),
    ("N-Acetyl-L-aspartic acid", "N-acetylaspartate", "N-acetyl aspartate"),
    ("trans-4-Hydroxy-L-proline", "trans-4-hydroxyproline", "4-Hydroxyproline"),
    ("(R)-3-Hydroxybutyric acid", "3-hydroxybutyrate"),
    ("\N{GREEK SMALL LETTER BETA}-Alanine", "beta-alanine", ".beta.-Alanine"),
    ("Indoxyl sulphate", "indoxylsulfuric acid"),
    ("Tartaric acid", "L-tartrate"),
    ("NAD+", "NAD", "NAD [M+H]+"),
    ("cyclohexane-1,2-diol", "CYCLOHEXANE-1-2-DIOL"),
    ("PC 34:1", "PC(34:1)", "C34:1 PC", "PC aa C34:1", "PC34:1", "Phosphatidylcholine(34:1)"),
    ("PC 34:1", "PC 18:1_16:0", "PC(16:0/18:1(9Z))", "PC 34:1|PC 16:0_18:1", "PC(16:0/18:1)+H"),
    ("C16:0 LPC", "LPC 16:0", "LysoPC(16:0)", "PC(16:0/0:0)", "lysoPC a C16:0", "16:0 Lyso PC"),
    ("TAG 52:2", "TG (52:2)", "TG 16:0-18:1-18:1; [M+NH4]+"),
    ("SM d34:1", "SM 34:1;O2", "SM 18:1;2O/16:0", "SM(d18:1/16:0)", "C16:0 SM", "SM 34:1"),
    ("C22:0 Ceramide (d18:1)", "Cer 40:1;O2"),
    ("PE O-34:2", "PE(16:1e/18:1)", "PE P-34:1 or PE O-34:2", "PE ae C34:2"),
    ("C4 carnitine", "CAR 4:0", "AcCa(4:0)", "Carnitine (C4:0)"),
    ("FA 18:1 (oleic acid)", "FFA(18:1)"),
    ("TG(16:0/18:0/20:0)[iso6]", "TG 18:0/16:0/20:0"),
    ("PC (36:4) B", "PC 36:4 Isomer B", "PC 36:4"),
    ("C38:6 PE plasmalogen", "PE P-18:1_20:4"),
    ("Cer(d18:1/24:0+O)", "Cer 42:1;O3"),
    ("NH4_C52:2 TAG", "TG 52:2"),
    ("C4-OH carnitine", "CAR 4:0;OH", "CAR 4:0;O"),
    ("Azelaic acid", "azelate", "azelate (C9-DC)"),
    ("O-Acetyl-L-carnitine", "acetylcarnitine", "Acetylcarnitine, L-"),
    ("1-palmitoyl-2-oleoyl-GPC (16:0/18:1)", "PC_34:1", "PC 16:0/18:1", "PC 34:1;"),
    ("1-(1-enyl-palmitoyl)-2-oleoyl-GPE (P-16:0/18:1)*", "Plasmenyl-PE 34:1", "PE P-34:1"),
    ("2-stearoyl-GPE (18:0)", "LPE 18:0", "LPE 0:0/18:0"),
    ("SM C24:1", "SM 42:2;O2"),
    ("GlcCer d40:1", "HexCer 18:1;2O/22:0"),
]
ISOMERS_AND_OTHERS = [
    ("D-Alanine", "L-Alanine", "beta-alanine"),
    ("D-2-hydroxyglutarate", "L-2-Hydroxyglutaric acid", "3-hydroxyglutarate"),
    ("(R)-lactate", "(S)-lactate"),
    ("(R)-lactate", "L-lactate"),
    ("(+)-catechin", "(-)-catechin", "epicatechin"),
    ("leucine", "isoleucine", "norleucine", "D3-leucine"),
    ("cis-aconitate", "trans-aconitic acid"),
    ("phenyl acetate", "phenylacetic acid"),
    ("1,2-dimethylchrysene", "12-dimethylchrysene"),
    ("3',4'-dihydroxyflavone", "3,4-dihydroxyflavone"),
    ("linolenate (18:3n3)", "linolenate (18:3n6)"),
    ("Vitamin D", "Vitamin D-3", "Vitamin", "Vitamin D2"),
    ("PC 16:0_18:2", "PC 16:1_18:1", "PE 34:2", "PC 34:1", "PC O-34:2", "PC P-34:1"),
    ("PC 16:0/18:1", "PC 18:1/16:0"),
    ("LPC 16:0/0:0", "LPC 0:0/16:0", "PC 16:0"),
    ("FA 18:1(9Z)", "FA 18:1(9E)", "FA 18:1(11Z)", "FA 18:1;O"),
    ("FA 18:1 (oleic acid)", "FA 18:1 (elaidic acid)"),
    ("PC 33:1", "PC 15:0_18:1(d7)"),
    ("PC 33:1 A", "PC 33:1 Isomer B"),
    ("Cer 34:1;O2", "Cer t34:1", "HexCer 34:1;O2", "Hex2Cer 34:1;O2"),
    ("carnitine", "carnitine (C2)", "carnitine (C3-DC)"),
    ("1-palmitoyl-GPC (16:0)", "2-palmitoyl-GPC (16:0)", "PC 16:0"),
    ("GlcCer d40:1", "GalCer d40:1"),
    ("Plasmenyl-PC 36:2", "Plasmanyl-PC 36:3"),
    ("Serine, D-", "L-serine", "O-acetylserine", "acetylserine"),
]


@pytest.mark.parametrize("names", SPELLINGS, ids=lambda names: names[1])
def test_spellings_agree(names):
    for one, other in itertools.permutations(names, 2):
        assert names_agree(one, other), (one, other)


@pytest.mark.parametrize("names", ISOMERS_AND_OTHERS, ids=lambda names: names[1])
def test_different_compounds_do_not(names):
    for one, other in itertools.permutations(names, 2):
        assert not names_agree(one, other), (one, other)
        assert name_key(one) != name_key(other)


def test_sum_compositions_are_those_of_pygoslin():
    chains = ["16:0/18:1", "34:1", "O-16:0/18:2", "P-16:0/18:1", "18:1_18:2(9Z,12Z)"]
    names = [f"{group} {chain}" for group in ("PC", "PE") for chain in chains]
    names += ["LysoPC(18:1)", "TAG 52:2", "TG(16:0/18:1/18:1)", "SM(d18:1/16:0)", "SM 34:1;O2"]
    names += ["Cer(t18:0/24:1)", "Cer 42:1;O3", "Cer 42:1;O2", "DAG(16:0/18:1)", "DG 34:1"]
    parser = LipidParser()
    species = {name: parser.parse(name).get_lipid_string(LipidLevel.SPECIES) for name in names}
    for one, other in itertools.combinations(names, 2):
        assert (name_stem(one) == name_stem(other)) == (species[one] == species[other]), one


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("PCdL-0161:;O/_ ()|[]M+", min_size=1, max_size=14).filter(str.strip))
def test_any_name_agrees_with_itself_in_any_case(name):
    assert names_agree(name, name.swapcase())
    assert name_stem(name)


def test_chains_add_up_as_in_pygoslin():
    names = ["TG 18:2_18:2_18:3", "PC(16:0/18:1(9Z))", "PE O-16:0/20:4", "PE P-18:0/22:6"]
    names += ["Cer 18:1;O2/24:0;O", "SM(d18:1/16:0)", "CL 18:1_18:1_18:2_18:2", "DG 16:0/18:1/0:0"]
    parser = LipidParser()
    for name in names:
        total = without_chains(name)
        assert total.count(":") == 1
        assert names_agree(name, total)
        full, cut = (parser.parse(x).get_lipid_string(LipidLevel.SPECIES) for x in (name, total))
        assert cut == full


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("Cer 47:7;4O|Cer 31:6;3O(FA 16:0)", "Cer 47:7;4O"),
        ("PC(11:0/22:5)+H| PE(16:1/20:4)+H", "PC(33:5)+H|PE(36:5)+H"),
        ("1-palmitoyl-2-oleoyl-GPC (16:0/18:1)", "PC 34:1"),
        ("N-palmitoyl-sphingosine (d18:1/16:0)", "Cer 34:1;O2"),
        ("C16:0 Ceramide (d18:1)", "Cer 34:1;O2"),
        ("PC16:0/18:1", "PC34:1"),
        ("TAG54:7-FA18:2", "TAG54:7"),
        ("DG 15:0_18:1(d7)", "DG 33:1(d7)"),
        ("BA 24:1;O3;T/21:4", "BA"),
        *((same, same) for same in ("LPC 16:0/0:0", "FA 18:1(9Z)", "PC P-34:1 or PC O-34:2")),
        *((same, same) for same in ("Citric acid|Isocitric acid", "oleoylcarnitine (C18:1)")),
    ],
)
def test_a_name_is_cut_to_its_sum_composition(name, total):
    assert without_chains(name) == total


def test_running_numbers_come_off_and_positions_stay():
    numbered = ["035_C34:1 PC", "247_NH4_C48:2 TAG", "1_CUDA iSTD", "1_PC 12:0/13:0"]
    positions = ["3_Hydroxybutyrate", "1_4-Cyclohexanediol", "12.13-diHOME", "100_1.5"]
    bare = ["C34:1 PC", "NH4_C48:2 TAG", "CUDA iSTD", "PC 12:0/13:0"]
    assert without_numbering(pd.Series(numbered + positions)).tolist() == bare + positions
    assert all(map(names_agree, numbered, bare))
    acids = ["alanine", "serine", "valine", "3-hydroxybutyrate", "proline"]
    listed = pd.Series([f"{number}_{name}" for number, name in enumerate(acids, 1)])
    assert without_numbering(listed).tolist() == acids


@pytest.mark.parametrize(
    ("a", "b", "different"),
    [
        (["asparagine"], ["L-Histidine"], True),
        (["C58:7 TAG"], ["C56:7 TAG"], True),
        (["PC 34:1"], ["PE 34:1"], True),
        (["PC 34:1"], ["creatine"], True),
        (["piperlongumine", "sinapine"], ["sinapine"], True),
        (["piperlongumine"], ["sinapine"], False),
        (["glucose"], ["dextrose"], False),
        (["uric acid"], ["urate"], False),
        (["C2 carnitine"], ["acetylcarnitine"], False),
        (["FA 18:1"], ["oleic acid"], False),
        (["SM 16:0"], ["C16:0 SM"], False),
        (["C36:2 PC plasmalogen"], ["PC P-36:2"], False),
        (["leucine"], ["leucine/isoleucine", "leucine"], False),
        (["Unknown 1", "Unknown 2"], ["Unknown 2"], False),
        (["M132T45", "M90T12"], ["M90T12"], False),
        ([None], ["serine"], False),
    ],
)
def test_only_surely_different_compounds_are_called_so(a, b, different):
    assert clearly_different(a, b)[0, 0] == clearly_different(b, a)[0, 0] == different
