"""Measure the ion families, and what spectra and annotation transfer cost.

python tests/benchmarks/chemistry.py families A.csv B.csv
python tests/benchmarks/chemistry.py spectra
python tests/benchmarks/chemistry.py transfer

`families` hides the names and adducts of both tables, matches them, and scores the families of the
first against "both features have one name". Names that start with a bracket are left out.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from anndata import AnnData

import featmatch
from featmatch.merging.annotation_transfer import transfer_annotations


def families(first, second):
    studies = {"a": featmatch.read(first), "b": featmatch.read(second)}
    names = studies["a"].var["name"].dropna()
    blind = {k: AnnData(s.X, obs=s.obs, var=s.var[["mz", "rt"]]) for k, s in studies.items()}
    family = featmatch.match(blind).annotated("a").var["family_id"]
    table = pd.DataFrame({"name": names[~names.str.match(r"[\[(]")], "family": family}).dropna()

    def pairs(*columns):
        sizes = table.groupby(list(columns)).size()
        return (sizes * (sizes - 1) // 2).sum()

    both = pairs("name", "family")
    print(f"precision {both / pairs('family'):.3f}, recall {both / pairs('name'):.3f}")


def spectra(n_features=20_000, n_peaks=50):
    """The CPU time of the command, with and without a spectrum for every feature."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cpu_seconds("simulate", "--n-features", n_features, "--n-samples", 50, "-o", folder / "in")
        tables = [folder / "in" / f"{study}.csv" for study in "ab"]
        without = cpu_seconds("match", *tables, "-o", folder / "without")
        for table in tables:
            precursors = featmatch.read(table).var["mz"]
            with table.with_suffix(".mgf").open("w") as file:
                for feature, mz in precursors.items():
                    peaks = np.sort(rng.uniform(30, mz, n_peaks)), rng.lognormal(8, 2, n_peaks)
                    lines = "".join(f"{x:.4f} {y:.0f}\n" for x, y in zip(*peaks, strict=True))
                    file.write(f"BEGIN IONS\nFEATURE_ID={feature}\nPEPMASS={mz}\n{lines}END IONS\n")
        with_spectra = cpu_seconds("match", *tables, "-o", folder / "with")
    print(
        f"{without:.1f} s without spectra, {with_spectra:.1f} s with: {with_spectra / without:.2f}"
    )


def cpu_seconds(*arguments):
    before = psutil.Process().cpu_times()
    command = [sys.executable, "-m", "featmatch", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    after = psutil.Process().cpu_times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def transfer(n_features=5_000):
    """Every batch names a fifth of its features, in one of two spellings."""
    rng = np.random.default_rng(0)
    ids = pd.Index([f"f{k}" for k in range(n_features)])
    for n_batches in (10, 100):
        studies = {}
        for batch in range(n_batches):
            name = ids + ("ic acid" if batch % 2 else "ate")
            var = pd.DataFrame({"name": name, "formula": "C6H12O6", "adduct": "[M+H]+"}, ids)
            var[rng.random(n_features) > 0.2] = np.nan
            studies[f"s{batch:03}"] = AnnData(var=var.assign(mz=181.0707, rt=1.0))
        members = pd.MultiIndex.from_product([studies, ids], names=["study", "id"])
        members = members.to_frame(index=False)
        members = members.assign(consensus_id=members["id"], row=members.index % n_features)
        later = members[n_features:]
        matches = pd.DataFrame(
            {"study_a": "s000", "id_a": later["id"], "study_b": later["study"], "id_b": later["id"]}
        )
        start = time.process_time()
        transfer_annotations(
            studies,
            members.assign(support=0.99),
            matches.assign(confidence=0.99),
            min_confidence=0.8,
            carry=(),
            shifts={},
        )
        print(f"{n_batches} batches: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    {"families": families, "spectra": spectra, "transfer": transfer}[sys.argv[1]](*sys.argv[2:])
