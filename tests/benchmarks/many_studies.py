"""Time and peak memory of `featmatch match` on 20 studies of 10,000 features x 200 samples.

python tests/benchmarks/many_studies.py [N_STUDIES [JOBS]]

The studies are CSV files. Memory is the largest sum over the command and its workers, sampled ten
times a second.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import psutil

import featmatch
from featmatch.export.merged import write_study


def run_watched(command):
    """Wall seconds and peak GB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 1e9


def f1_of_groups(consensus, truth):
    right = total = 0
    for pair in map(list, combinations(truth.filter(regex="^id_"), 2)):
        found, true = consensus[pair].dropna(), truth[pair].dropna()
        right += len(found.merge(true))
        total += len(found) + len(true)
    return 2 * right / total


def main(n_studies=20, jobs=1):
    simulation = featmatch.simulate(
        n_studies=n_studies, n_features=10_000, n_samples=200, n_qc=0, n_blanks=0
    )
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{name}.csv") for name in simulation.studies]
        for path, study in zip(paths, simulation.studies.values(), strict=True):
            write_study(study, path)
        out = Path(scratch, "results")
        command = [sys.executable, "-m", "featmatch", "match", *paths, "-o", out]
        seconds, gigabytes = run_watched([*command, "--jobs", str(jobs)])
        f1 = f1_of_groups(featmatch.load(out).consensus, simulation.truth)
    cpu = os.times().children_user + os.times().children_system
    print(f"{n_studies} studies, {jobs} jobs: {seconds:.0f} s, of CPU {cpu:.0f} s")
    print(f"peak memory {gigabytes:.1f} GB, F1 of the groups {f1:.4f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
