"""How the time of `featmatch.match` grows with the number of batches, and how right the groups are.

python tests/benchmarks/many_batches.py [N_BATCHES ...]

Each batch has 700 features of one simulated cohort of 1,400, 30 of its 300 people, and its own
drift and errors. With `--rare`, features differ in how often they are found, down to hardly ever.
"""

import sys
import time

import numpy as np
import pandas as pd
from anndata import AnnData

import featmatch


def batches(n_batches, n_features=700, n_compounds=1400, n_samples=30, *, rare=False, seed=0):
    """Yield each batch's name and study. A feature's id is its compound's."""
    rng = np.random.default_rng(seed)
    design = {"n_features": n_compounds, "n_qc": 0, "n_blanks": 0, "seed": seed}
    cohort = featmatch.simulate(n_samples=10 * n_samples, **design).studies["a"]
    chance = rng.beta(0.5, 0.5, n_compounds) if rare else np.ones(n_compounds)
    run = cohort.var["rt"].max()
    for number in range(1, n_batches + 1):
        found = rng.choice(n_compounds, n_features, replace=False, p=chance / chance.sum())
        var = cohort.var.iloc[found][["mz", "rt"]].copy()
        var["mz"] *= 1 + 1e-6 * (rng.normal(0, 2) + 1.5 * rng.standard_t(4, n_features))
        drift = rng.normal(0, 0.01) * np.sin(np.pi * var["rt"] / run)
        var["rt"] = (var["rt"] + run * (drift + 0.0015 * rng.standard_t(4, n_features))).abs()
        values = cohort.X[np.ix_(rng.choice(cohort.n_obs, n_samples, replace=False), found)]
        values = values * rng.lognormal(0, 0.3, n_features) * rng.lognormal(0, 0.1, values.shape)
        obs = pd.DataFrame(index=[f"b{number}_s{sample}" for sample in range(n_samples)])
        yield f"batch{number:03d}", AnnData(values.round(), obs, var)


def score_groups(members):
    """Precision, recall and F1 of the pairs of features that the groups imply."""

    def n_pairs(*columns):
        sizes = members.groupby(list(columns)).size()
        return (sizes * (sizes - 1) // 2).sum()

    right, found, true = n_pairs("id", "consensus_id"), n_pairs("consensus_id"), n_pairs("id")
    return right / found, right / true, 2 * right / (found + true)


def main(counts, rare):
    featmatch.match(dict(batches(2))).merge()  # imports are not timed
    first = None
    for count in counts:
        studies = dict(batches(count, rare=rare))
        start = time.process_time()
        result = featmatch.match(studies)
        members = result.records.consensus.members  # merging is timed too
        seconds = time.process_time() - start
        first = first or seconds
        precision, recall, f1 = score_groups(members)
        print(
            f"{count} batches, {len(result.pairs)} pairs: {seconds:.1f} CPU s "
            f"({seconds / first:.1f} times), precision {precision:.4f}, recall {recall:.4f}, "
            f"F1 {f1:.4f}"
        )


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:] if word.isdigit()] or [6, 60], "--rare" in sys.argv)
