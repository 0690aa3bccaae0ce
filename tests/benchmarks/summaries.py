"""What summaries cost and reveal.

`speed` times summarising a simulated table beside reading it. `accuracy` cuts real studies into two
sets of people, and matches those from their samples and from their summaries. `risk` asks how well
someone who holds a person's values can tell whether that person is in a summary.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.stats import mannwhitneyu
from threadpoolctl import threadpool_limits

import featmatch
from featmatch.preprocessing import log_values

DRAWS = 5


def best_seconds(work, *arguments, **options):
    times = []
    for _ in range(3):
        start = time.process_time()
        work(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times)


def speed(n_features, n_samples):
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(n_features, 20)) @ rng.normal(size=(20, n_samples)) / 6
    values = rng.lognormal(rng.normal(12, 2, (n_features, 1)) + logs, 0.5).round(2)
    values[rng.random(values.shape) < 0.1] = np.nan
    features = {"mz": rng.uniform(60, 1200, n_features), "rt": rng.uniform(1, 20, n_features)}
    table = pd.DataFrame(features).round(5).join(pd.DataFrame(values).add_prefix("S"))
    sheet = pd.DataFrame({"sample": table.columns[2:], "y": np.resize([0, 1], n_samples)})
    with tempfile.TemporaryDirectory() as folder:
        path, output = Path(folder, "table.csv"), Path(folder, "summary.csv")
        table.rename(index="F{}".format).to_csv(path, index_label="id")
        reading = best_seconds(featmatch.read, path)
        print(f"{n_features:,} features x {n_samples:,} samples, read in {reading:.2f} s")
        for label, options in {
            "plain": {},
            "--correlations": {"correlations": True},
            "--outcome": {"outcome": "y", "samples": sheet},
        }.items():
            whole = best_seconds(featmatch.summarise, path, output, force=True, **options)
            print(f"  read and summarised, {label}: {whole:.2f} s, {whole / reading:.2f} times")


def people_of(path):
    """The study's real samples. A `samples.csv` beside it may give each injection's `type`."""
    study = featmatch.read(path)
    is_real = study.obs["sample_type"] == "sample"
    if (sheet := path.with_name("samples.csv")).exists():
        kinds = pd.read_csv(sheet, dtype=str).set_index("sample")["type"]
        is_real = kinds.reindex(study.obs_names) == "sample"
    study = study[is_real.to_numpy()].copy()
    study.obs = study.obs[[]].assign(sample_type="sample")
    return study


def accuracy(path):
    """Half of the features are shared. The second half of the people gets errors of m/z and RT."""
    study, rng = people_of(path), np.random.default_rng(0)
    print(f"{path}: F1 of the pairs above 0.5, with {study.n_obs // 2} people a side")
    features, people = rng.permutation(study.n_vars), rng.permutation(study.n_obs)
    size = 3 * study.n_vars // 4
    a, b = study[people[::2], features[:size]].copy(), study[people[1::2], features[-size:]].copy()
    b.var["mz"] *= 1 + 3e-6 * rng.standard_t(4, size)
    b.var["rt"] = np.abs(b.var["rt"] + 0.006 * b.var["rt"].max() * rng.standard_t(3, size))
    b.X = np.exp(log_values(b.X, "auto") + rng.normal(0, 0.5, size))
    for masses, decimals in (("exact masses", 6), ("whole masses", 0)):
        for half in (a, b):
            half.var["mz"] = half.var["mz"].round(decimals)
        scores = []
        for label, options in (("samples", None), ("summaries", False), ("--correlations", True)):
            inputs = [
                half if options is None else featmatch.summarise(half, correlations=options)
                for half in (a, b)
            ]
            result = featmatch.match(*inputs, names=["a", "b"], ignore_names=True, jobs=1)
            likely = result.candidates.query("confidence > 0.5")
            right = (likely["id_a"] == likely["id_b"]).sum()
            scores.append(f"{label} {2 * right / (len(likely) + 2 * size - study.n_vars):.3f}")
        print(f"  {masses}: {', '.join(scores)}", flush=True)


def membership_scores(logs, summary, reference, reference_logs):
    """Tests that are high for the people (rows of `logs`) in `summary`, without and with a factor.

    Each asks whether the summary departs from that of a reference group in the person's direction.
    """
    known = (summary["spread"] > 0) & (reference["spread"] > 0)
    summary, reference = summary[known], reference[known]
    level, spread = reference["level"].to_numpy(), reference["spread"].to_numpy()

    def standardised(values):
        departures = values[:, known] - level
        departures -= np.nanmedian(departures, axis=1, keepdims=True)
        return np.nan_to_num(departures / spread).clip(-4, 4)

    people, others = standardised(logs), standardised(reference_logs)
    # Whitening by the reference group brings out what is a person's own.
    _, lengths, axes = np.linalg.svd(others / len(others) ** 0.5, full_matrices=False)
    shrink = 1 - (1 + lengths**2 / 0.3) ** -0.5

    def whitened(rows):
        return rows - (rows @ axes.T * shrink) @ axes

    shift = summary["level"].to_numpy() - level
    without = [
        whitened(people) @ whitened((shift - np.median(shift)) / spread),
        (people**2 - 1) @ np.log(summary["spread"].to_numpy() / spread),
        (people**3 - 3 * people) @ (summary["skewness"] - reference["skewness"]).to_numpy(),
    ]
    without.append(sum(score / score.std() for score in without))
    span = orth(whitened(summary.filter(like="factor_").to_numpy().T).T)
    in_span = np.sum((whitened(people) @ span) ** 2, axis=1) / np.sum(whitened(people) ** 2, axis=1)
    both = in_span / in_span.std() + without[-1] / without[-1].std()
    return without, [*without, in_span, both]


def risk(path):
    """The people are dealt into three groups: in the summary, not in it, and the reference."""
    study, rng = people_of(path), np.random.default_rng(0)
    logs = log_values(np.asarray(study.X), "auto")
    print(f"{path}: AUC of the best test, from {study.n_vars:,} features")
    for size in dict.fromkeys(min(size, study.n_obs // 3) for size in (30, 100, 300)):
        areas = []
        for _ in range(DRAWS):
            members, outsiders, others = rng.permutation(study.n_obs)[: 3 * size].reshape(3, size)
            summary, reference = (
                featmatch.summarise(study[rows].copy(), correlations=True)
                for rows in (members, others)
            )
            tested = logs[np.concatenate([members, outsiders])]
            without, with_factor = membership_scores(tested, summary, reference, logs[others])
            areas.append([mannwhitneyu(*np.split(s, 2)).statistic / size**2 for s in with_factor])
        mean = np.mean(areas, axis=0)
        print(
            f"  {size} people: {mean[: len(without)].max():.2f}, and with --correlations "
            f"{mean.max():.2f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "accuracy", "risk"])
    parser.add_argument("studies", type=Path, nargs="*")
    parser.add_argument("--features", type=int, default=20_000)
    parser.add_argument("--samples", type=int, default=1000)
    given = parser.parse_args()
    if given.measure == "speed":
        speed(given.features, given.samples)
    for path in given.studies:
        (accuracy if given.measure == "accuracy" else risk)(path)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
