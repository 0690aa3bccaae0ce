"""Time `featmatch.read` against `pandas.read_csv` on a large feature table, and on a workbook.

The values must come back exactly. Few features and 2,000, then 20,000 samples show the growth.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from featmatch import read

_WORKBOOK_CELLS = 1_800_000
FORMS = {
    "plain": {},
    "NA for missing": {"na_rep": "NA"},
    "decimal commas": {"sep": ";", "decimal": ","},
}


def feature_table(n_features: int, n_samples: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    values = rng.lognormal(rng.normal(12, 2, (n_features, 1)), 1, (n_features, n_samples)).round(2)
    values[rng.random(values.shape) < 0.1] = np.nan
    features = pd.DataFrame(
        {
            "id": [f"F{number}" for number in range(n_features)],
            "mz": rng.uniform(60, 1200, n_features).round(5),
            "rt": rng.uniform(0.5, 20, n_features).round(3),
            "name": np.where(rng.random(n_features) < 0.1, "1,3-Dimethylurate", ""),
        }
    )
    return features.join(pd.DataFrame(values).add_prefix("S"))


def best_seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    """Give the CPU time of the fastest of three runs."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=20_000)
    parser.add_argument("--samples", type=int, default=1000)
    size = parser.parse_args()
    table = feature_table(size.features, size.samples)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, form in FORMS.items():
            table.to_csv(path, index=False, **form)
            dialect = {key: value for key, value in form.items() if key != "na_rep"}
            theirs, ours = best_seconds(pd.read_csv, path, **dialect), best_seconds(read, path)
            np.testing.assert_array_equal(read(path).X, table.iloc[:, 4:].to_numpy().T)
            print(
                f"{name}: {path.stat().st_size / 1e6:.0f} MB, pandas {theirs:.2f} s, "
                f"featmatch {ours:.2f} s, ratio {ours / theirs:.2f}"
            )
        workbook = table.iloc[: _WORKBOOK_CELLS // table.shape[1]]
        workbook.to_excel(path := path.with_suffix(".xlsx"), index=False)
        np.testing.assert_array_equal(read(path).X, workbook.iloc[:, 4:].to_numpy().T)
        print(f"xlsx: {workbook.size:,} cells, featmatch {best_seconds(read, path):.2f} s")


if __name__ == "__main__":
    main()
