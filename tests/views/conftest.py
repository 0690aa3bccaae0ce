from functools import cache

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from bs4 import BeautifulSoup

import featmatch
from featmatch.chemistry.spectra import Spectra, with_spectra


def feature_table(features, seed):
    """A study without intensities, of 200 plain compounds and the given (id, mz, rt, name)."""
    rng, noise = np.random.default_rng(0), np.random.default_rng(seed)
    plain = pd.DataFrame(
        {
            "id": [f"{'AB'[seed]}{number}" for number in range(200)],
            "mz": np.sort(rng.uniform(100, 500, 200)) * (1 + noise.normal(3e-6 * seed, 5e-7, 200)),
            "rt": rng.uniform(1, 12, 200) * (1 + 0.1 * seed) + noise.normal(0, 0.02, 200),
            "name": [f"compound {number}" if number % 20 == 0 else None for number in range(200)],
        }
    )
    special = pd.DataFrame(features, columns=plain.columns).astype({"mz": float, "rt": float})
    return pd.concat([plain, special], ignore_index=True)


@pytest.fixture(scope="session")
def cases():
    """Two studies with one of each fate. b lies 3 ppm higher and elutes 10% later."""
    a = [
        ("torn", 520.2000, 5.0, None),
        ("winner", 540.2000, 6.0, None),
        ("loser", 540.2000, 7.0, None),
        ("lonely", 560.2000, 5.0, None),
        ("misplaced", 580.2000, 2.0, None),
        ("massless", np.nan, 3.0, None),
        ("leucine", 600.2000, 4.0, "Leucine"),
    ]
    b = [
        ("early", 520.2016, 5.49, None),
        ("late", 520.2016, 5.51, None),
        ("prize", 540.2016, 6.6, None),
        ("nearest", 560.7000, 5.5, None),
        ("far", 580.2017, 12.0, None),
        ("isoleucine", 600.2018, 4.4, "Isoleucine"),
    ]
    return {"a": feature_table(a, 0), "b": feature_table(b, 1)}


@pytest.fixture(scope="session")
def planted(cases):
    return featmatch.match(cases)


@pytest.fixture(scope="session")
def two_methods(cases):
    """Each study has two LC methods. In b, `hilic` elutes 10% later and `c18` 65% later.

    Both have spectra, CCS and adducts. `torn` has the fragments of `late`, and not of `early`.
    """
    rng, studies = np.random.default_rng(0), {}
    fragments, ccs = rng.uniform(50, 98, (207, 6)), rng.uniform(120, 260, 207)
    for name, table in cases.items():
        compound = np.arange(len(table))
        if name == "b":
            compound[[200, 201]] = 201, 200
        hilic = featmatch.read(table.assign(ccs=ccs[compound], adduct="[M+H]+"))
        peaks = (
            np.arange(len(table)).repeat(6),
            fragments[compound].ravel(),
            np.ones(6 * len(table)),
        )
        with_spectra(hilic, Spectra.from_peaks(*peaks, table["mz"]))
        c18 = table[:120].assign(mz=lambda t: t["mz"] + 700, name=None)
        studies[name] = {
            "hilic": hilic,
            "c18": c18.assign(rt=c18["rt"] * (1.5 if name == "b" else 1)),
        }
    return featmatch.match(studies)


@pytest.fixture(scope="session")
def simulated():
    return featmatch.match(featmatch.simulate(n_features=300, n_samples=40).studies)


@pytest.fixture(scope="session")
def five():
    """Five studies with long, alike names. Three quarters of the fourth are found nowhere else."""
    studies = featmatch.simulate(n_studies=5, n_features=120, n_samples=12).studies
    studies["d"].var["mz"] += 3.3 * (np.arange(120) % 4 > 0)
    return featmatch.match(
        {f"plasma_cohort_2024_site_{name}_positive_mode": study for name, study in studies.items()}
    )


@pytest.fixture(scope="session")
def unrelated():
    studies = featmatch.simulate(n_features=100, n_samples=12).studies
    studies["b"].var["mz"] += 2000
    return featmatch.match(studies)


@pytest.fixture(scope="session")
def cohorts():
    """Two cohorts of 80 compounds. The first four are 3 times as high in cases, the fifth is lower.

    The studies name the first differently. `up in a` is raised in one of them only.
    """
    rng, studies = np.random.default_rng(0), {}
    mz, rt = np.sort(rng.uniform(100, 500, 80)), rng.uniform(1, 12, 80)
    levels = rng.uniform(10, 16, 80)
    for name, first in (("a", "Adipate"), ("b", "Glutamine")):
        is_case = np.arange(60) % 2 == 0
        logs = levels + rng.normal(0, 0.4, (60, 80))
        logs[is_case, :5] += np.log(3) * np.array([1, 1, 1, 1, -1])
        logs[is_case, 5] += 1.5 * (name == "a")
        names = [first, "Urobilin", None, "Creatine", "Taurine", "up in a", "Butyrate"]
        var = {
            "mz": mz * (1 + rng.normal(0, 5e-7, 80)),
            "rt": rt + rng.normal(0, 0.02, 80),
            "name": names + [None] * 73,
            "method": np.where(np.arange(80) % 2, "c18", "hilic"),
        }
        studies[name] = AnnData(
            np.exp(logs),
            pd.DataFrame(
                {"y": np.where(is_case, "case", "control"), "coin": np.arange(60) // 2 % 2},
                index=[f"{name}_s{number}" for number in range(60)],
            ),
            pd.DataFrame(var, index=[f"{name.upper()}{number}" for number in range(80)]),
        )
    return featmatch.match(studies)


@pytest.fixture(scope="session")
def comparison(cohorts):
    return featmatch.compare(cohorts, outcome="y")


@pytest.fixture(scope="session")
def guided():
    a, b, c = featmatch.simulate(n_studies=3, n_features=150, n_samples=12).studies.values()
    return featmatch.match({"a": a, "b": b}, guides={"atlas": c})


@pytest.fixture(scope="session")
def spoilt():
    """Four batches. The last has the right masses, but other compounds' times and values."""
    studies = featmatch.simulate(n_studies=4, n_features=200, n_samples=20).studies
    studies["d"].var["mz"] = np.random.default_rng(0).permutation(studies["d"].var["mz"])
    return featmatch.match(studies)


@pytest.fixture(scope="session")
def report_of(tmp_path_factory):
    """Write a result once, and return the path of its report."""

    @cache
    def write(result):
        folder = tmp_path_factory.mktemp("result")
        result.write(folder)
        return folder / "report.html"

    return write


@pytest.fixture(scope="session")
def page_of(report_of):
    """A result's report, parsed."""
    return lambda result: BeautifulSoup(report_of(result).read_bytes(), "html.parser")
