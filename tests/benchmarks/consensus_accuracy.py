"""How right the consensus features are when one cohort is cut into five studies.

python tests/benchmarks/consensus_accuracy.py [TABLE [SAMPLES]]

TABLE is any study that featmatch reads, and SAMPLES its sample sheet. Without one, a simulated
cohort is cut. Each study gets its own people, 70% of the features, and its own drift and errors.
"""

import sys
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData

import featmatch
from featmatch.preprocessing import real_samples
from featmatch.readers import with_sample_metadata

NAMES = "abcde"
SEEDS = range(3)


def cut(cohort, seed):
    """The five studies. A feature's `truth` is its id in the cohort, which matching ignores."""
    rng = np.random.default_rng(seed)
    values = cohort.X[real_samples(cohort)]
    values = 2**values if np.nanmax(values) < 60 else values
    present = np.flatnonzero((values > 0).mean(axis=0) > 0.2)
    studies = {}
    for name, people in zip(NAMES, np.array_split(rng.permutation(len(values)), 5), strict=True):
        kept = rng.permutation(present)[: int(0.7 * len(present))]
        mz, rt = cohort.var[["mz", "rt"]].to_numpy()[kept].T
        span = np.ptp(rt)
        drift = rng.uniform(0.85, 1.2) * rt + 0.04 * span * np.sin(
            4 * rt / span + rng.uniform(0, 6)
        )
        var = {
            "mz": mz * (1 + 1e-6 * (rng.normal(0, 2) + 2 * rng.standard_t(4, len(kept)))),
            "rt": np.abs(drift + 0.05 * span + 0.003 * span * rng.standard_t(3, len(kept))),
            "truth": cohort.var_names[kept],
        }
        response = rng.lognormal(0, 0.5, len(kept))
        studies[name] = AnnData(
            values[np.ix_(people, kept)] * response,
            obs=pd.DataFrame(index=[f"{name}_{person}" for person in people]),
            var=pd.DataFrame(var, index=[f"{name}{number}" for number in range(len(kept))]),
        )
    return studies


def f1(pairs_of, truth):
    right = reported = true = 0
    for a, b in combinations(NAMES, 2):
        id_a, id_b = pairs_of(a, b).to_numpy().T
        right += (truth[a][id_a].to_numpy() == truth[b][id_b].to_numpy()).sum()
        reported += len(id_a)
        true += truth[a].isin(truth[b]).sum()
    return 2 * right / (reported + true), 1 - right / reported


def score(result):
    truth = {name: study.var["truth"] for name, study in result.studies.items()}
    matches = result.matches.set_index(["study_a", "study_b"]).sort_index()[["id_a", "id_b"]]
    groups = result.consensus[result.consensus["n_studies"] > 1]
    identities = pd.DataFrame({name: groups[f"id_{name}"].map(truth[name]) for name in NAMES})
    pairwise = f1(lambda a, b: matches.loc[a, b], truth)
    grouped = f1(lambda a, b: groups[[f"id_{a}", f"id_{b}"]].dropna(), truth)
    return {
        "pairwise F1": pairwise[0],
        "groups F1": grouped[0],
        "pairwise wrong": pairwise[1],
        "groups wrong": grouped[1],
        "mean group confidence": groups["confidence"].mean(),
        "groups all right": (identities.nunique(axis=1) == 1).mean(),
    }


def read_cohort(table=None, samples=None):
    if table is None:
        return featmatch.simulate(n_features=2000, n_samples=300).studies["a"]
    cohort = featmatch.read(table)
    return with_sample_metadata(cohort, samples) if samples else cohort


if __name__ == "__main__":
    cohort = read_cohort(*sys.argv[1:])
    scores = pd.DataFrame([score(featmatch.match(cut(cohort, seed))) for seed in SEEDS])
    print(scores.rename_axis("seed").round(4).to_string())
