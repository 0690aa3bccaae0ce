"""Write the result that pins stored format 3. It was run once; never regenerate the folder.

python tests/export/write_format_3.py tests/merging/format_3
"""

import shutil
import sys
from pathlib import Path

import featmatch

KEPT = ("run.json", "store", "matches.csv", "merged.csv", "merged_samples.csv")


def write(folder):
    """Two studies, a summary with effects and correlations, a guide, anchors and decisions."""
    simulation = featmatch.simulate(n_studies=4, n_features=60, n_samples=14, case_rate=0.5)
    a, b, c, d = simulation.studies.values()
    pairs = simulation.pairs("a", "b").assign(study_a="a", study_b="b")
    featmatch.match(
        {"a": a, "b": b, "c": featmatch.summarise(c, correlations=True, outcome="outcome")},
        guides={"d": d},
        polarity="positive",
        decisions=pairs[:2].assign(decision=["force", "reject"]),
        anchors=pairs[2:5],
    ).write(folder, report=False)
    for entry in folder.iterdir():
        if entry.name not in KEPT:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
