"""Time the whole of `featmatch match` against `pandas.read_csv` of its two inputs.

python tests/benchmarks/command_speed.py [--features 20000] [--samples 1000] [--digits 10]

Each runs in a new process. The command's start and imports count; pandas' do not. Both
are timed in CPU time and in wall time, which means something only on a quiet machine.

The ratio depends on how the intensities are written, since pandas slows down with each digit and
matching does not. Most programs write 6 to 15 significant digits. `--digits 0` gives whole numbers,
as `featmatch simulate` writes them, and is the hardest case.
"""

import argparse
import compileall
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import featmatch
from featmatch.export.tables import write_feature_csv

READ_WITH_PANDAS = """
import sys, time, pandas
cpu, wall = time.process_time(), time.perf_counter()
tables = [pandas.read_csv(path, dtype={"name": str}) for path in sys.argv[1:]]
print(time.process_time() - cpu, time.perf_counter() - wall)
"""


def with_digits(areas, digits, rng):
    """Give whole areas a fraction, up to so many significant digits in all."""
    steps = 10.0 ** (digits - 1 - np.floor(np.log10(areas))).clip(0)
    return (areas * steps + np.floor(rng.random(areas.shape) * steps)) / steps


def write_inputs(folder, n_features, n_samples, digits):
    rng = np.random.default_rng(0)
    studies = featmatch.simulate(n_features=n_features, n_samples=n_samples).studies
    for name, study in studies.items():
        features, values = study.var.reset_index(names="id"), with_digits(study.X, digits, rng)
        write_feature_csv(features, list(study.obs_names), values, folder / f"{name}.csv")
    return [folder / f"{name}.csv" for name in studies]


def pandas_seconds(inputs):
    printed = subprocess.check_output([sys.executable, "-c", READ_WITH_PANDAS, *inputs])
    return [float(seconds) for seconds in printed.split()]


def command_seconds(inputs, output):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([usage.ru_utime + usage.ru_stime, time.perf_counter()])

    start = used()
    command = [sys.executable, "-m", "featmatch", "match", *inputs, "-o", output, "--quiet"]
    subprocess.run(command, check=True)
    return used() - start


def megabytes(files):
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=20_000)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--digits", type=int, default=10)
    parser.add_argument("--runs", type=int, default=3)
    size = parser.parse_args()
    compileall.compile_dir(featmatch.__path__[0], quiet=1)  # As pip does when it installs a wheel.
    with tempfile.TemporaryDirectory() as scratch:
        inputs = write_inputs(Path(scratch), size.features, size.samples, size.digits)
        times = []
        for _ in range(size.runs):  # In turns, so that a busy moment does not fall on one side.
            with tempfile.TemporaryDirectory(dir=scratch) as output:
                times.append((pandas_seconds(inputs), command_seconds(inputs, output)))
                written = megabytes(Path(output).rglob("*"))
                stored = megabytes(Path(output, "store").iterdir())
        print(f"read {megabytes(inputs):.0f} MB, wrote {written:.0f} MB ({stored:.0f} MB in store)")
    for clock, theirs, ours in zip(("CPU", "wall"), *np.min(times, axis=0), strict=True):
        print(f"{clock}: pandas {theirs:.2f} s, featmatch {ours:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
