"""Accuracy without m/z on real studies, each cut into two with different people.

The halves come from one laboratory, so they match far better than independent cohorts do.
"""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import featmatch

FEATURES = 500
OVERLAPS = (1, 0.7, 0.4, 0)


def halves(study, overlap, rng):
    """Two studies of equal size, with this share of each one's features in the other too."""
    study = study[study.obs["sample_type"] == "sample"]
    size = min(FEATURES, int(study.n_vars / (2 - overlap)))
    features, people = rng.permutation(study.n_vars), rng.permutation(study.n_obs)
    start = size - int(overlap * size)
    a = study[people[::2], features[:size]].copy()
    b = study[people[1::2], features[start : start + size]].copy()
    # A response factor for each feature, so that its level does not give it away.
    if np.nanmax(b.X) > 60:
        b.X = b.X * rng.lognormal(size=size)
    else:
        b.X = b.X + rng.normal(size=size)
    return a, b


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path, nargs="+")
    for path in parser.parse_args().studies:
        study = featmatch.read(path)
        print(f"{path}: {study.n_obs} injections")
        for overlap in OVERLAPS:
            a, b = halves(study, overlap, np.random.default_rng(1))
            evidence = ("correlation", "level")
            matches = featmatch.match(
                a, b, ignore_mz=True, ignore_names=True, evidence=evidence
            ).matches
            right = (matches["id_a"] == matches["id_b"]).sum()
            shared = len(a.var_names.intersection(b.var_names))
            print(
                f"  {shared} of {a.n_vars} features shared: {right} right, "
                f"{len(matches) - right} wrong",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
