"""Peak memory on two studies of 50,000 features x 2,000 samples, against their matrices' size.

python tests/benchmarks/pair_memory.py [DTYPE]

The peak is that of a fresh process, with the interpreter and the inputs. It runs on Linux only.
"""

import multiprocessing
import re
import sys
import tempfile
from pathlib import Path

import anndata

import featmatch


def measure(folder):
    studies = [anndata.read_h5ad(path) for path in sorted(folder.glob("*.h5ad"))]
    size = sum(study.X.nbytes for study in studies)

    def show(stage):
        peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
        print(f"{stage}: {peak / 1e9:.1f} GB, {peak / size:.1f} x the {size / 1e9:.1f} GB of input")

    result = featmatch.match(studies)
    show("match")
    result.write(folder / "results")
    show("merge and write")


def save_studies(folder, dtype):
    simulation = featmatch.simulate(n_features=50_000, n_samples=2000, n_qc=0, n_blanks=0)
    for name, study in simulation.studies.items():
        study.X = study.X.astype(dtype)
        study.write_h5ad(folder / f"{name}.h5ad")


def main(dtype="float64"):
    with tempfile.TemporaryDirectory() as scratch:
        save_studies(Path(scratch), dtype)
        process = multiprocessing.get_context("spawn").Process(target=measure, args=[Path(scratch)])
        process.start()
        process.join()
    sys.exit(process.exitcode)


if __name__ == "__main__":
    main(*sys.argv[1:])
