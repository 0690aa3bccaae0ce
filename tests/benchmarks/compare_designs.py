"""False and found hits of `compare` when awkward designs are planted in a real cohort's values.

python tests/benchmarks/compare_designs.py TABLE SAMPLES [DESIGN ...]

The outcome is random. In each design 3% of the features differ with it, by a given number of
standard deviations. The figures are means over 40 seeds. The designs along the run need the
columns `batch` and `injection_order` in SAMPLES, and meet that run's own drift.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from anndata import AnnData

import featmatch
from featmatch.readers import with_sample_metadata

SEEDS = 40
CHANGED = 0.03


class Trial:
    """A design changes `logs` and `obs`, and calls `plant` with its outcome."""

    def __init__(self, study, rng):
        self.rng, self.var = rng, study.var[[]]
        self.logs = np.log(np.where(study.X > 0, study.X, np.nan))
        self.run = study.obs.filter(["batch", "injection_order"]).reset_index(drop=True)
        self.obs, self.options = {}, {}
        self.n, self.size = study.shape
        self.sd = pd.DataFrame(self.logs).std().fillna(0).to_numpy()
        self.changed = rng.random(self.size) < CHANGED

    def plant(self, y, strength):
        self.y = np.asarray(y, dtype=float)
        sign = self.rng.choice([-1, 1], self.size)
        self.logs = self.logs + np.outer(self.y, strength * self.sd * sign * self.changed)

    def keep(self, n):
        self.n = min(n, self.n)
        self.logs = self.logs[self.rng.permutation(len(self.logs))[: self.n]]

    def half(self):
        return self.rng.permutation(self.n) % 2

    def hits(self):
        obs = pd.DataFrame({"y": self.y, **self.obs}).set_axis([f"s{k}" for k in range(self.n)])
        hits = featmatch.compare(
            AnnData(np.exp(self.logs), obs, self.var), outcome="y", **self.options
        ).hits
        is_true = hits["id"].isin(self.var.index[self.changed])
        return (~is_true).sum(), is_true.sum(), self.changed.sum()


def plain(t):
    t.keep(100)
    t.plant(t.half(), 1)


def four_against_four(t):
    t.keep(8)
    t.plant(t.half(), 6)


def five_against_many(t):
    t.keep(105)
    t.plant(np.arange(t.n) < 5, 3)


def outlier_among_five(t):
    five_against_many(t)
    t.logs[0] += t.rng.normal(0, 4, t.size) * t.sd


def twenty_against_many(t):
    t.plant(t.rng.permutation(t.n) < 20, 1.5)


def skewed_outcome(t):
    t.plant(t.rng.lognormal(0, 1.5, t.n) / 10, 1)


def most_raised(t, factor=1.5):
    t.changed = t.rng.random(t.size) < 0.6
    t.plant(t.half(), 0)
    t.logs += np.log(factor) * np.outer(t.y, t.changed)


def most_raised_a_little(t):
    most_raised(t, 1.15)


def more_dilute(t, softness=0.0, is_numeric=False):
    limit = np.nanquantile(t.logs, 0.1)
    t.plant(t.rng.random(t.n) * 2 if is_numeric else t.half(), 1)
    t.logs -= np.log(2) * t.y[:, None]
    t.logs[t.logs < limit + t.rng.normal(0, softness, t.logs.shape)] = np.nan


def more_dilute_with_a_soft_limit(t):
    more_dilute(t, softness=0.3)


def more_dilute_with_a_numeric_outcome(t):
    more_dilute(t, is_numeric=True)


def plates_with_their_own_limits(t):
    t.obs["plate"] = plate = np.arange(t.n) % 4
    t.logs = t.logs[t.rng.permutation(t.n)]
    t.plant(t.rng.random(t.n) < np.array([0.5, 0.9, 0.1, 0.1])[plate], 1)
    limit = np.nanquantile(t.logs, 0.2)
    t.logs += t.rng.normal(0, 0.7, (4, t.size))[plate]
    t.logs[t.logs < limit] = np.nan


def paired(t):
    t.n = 2 * min(30, t.n // 3)
    centred = t.logs[t.rng.permutation(len(t.logs))] - pd.DataFrame(t.logs).mean().to_numpy()
    t.obs["subject"] = subject = np.arange(t.n) // 2
    t.logs = t.logs[subject] + 0.5 * np.nan_to_num(centred[: t.n])
    t.options["subject"] = "subject"
    t.plant(np.arange(t.n) % 2, 0.7)


def along_the_run(t, outcome_at):
    t.obs = dict(t.run.items())
    by_batch = t.run.groupby("batch")["injection_order"]
    t.plant(outcome_at(by_batch.rank(pct=True), by_batch.rank()), 1.5)


def cases_last(t):
    along_the_run(t, lambda share, _: share > t.rng.uniform(0.3, 0.7))


def cases_mostly_late(t):
    along_the_run(t, lambda share, _: t.rng.random(t.n) < 0.2 + 0.6 * share)


def cases_in_blocks(t):
    along_the_run(t, lambda _, rank: rank // t.rng.integers(8, 30) % 2)


DESIGNS = (
    *(plain, four_against_four, five_against_many, outlier_among_five, twenty_against_many),
    *(skewed_outcome, most_raised, most_raised_a_little, more_dilute),
    *(more_dilute_with_a_soft_limit, more_dilute_with_a_numeric_outcome),
    *(plates_with_their_own_limits, paired),
)
ALONG_THE_RUN = (cases_last, cases_mostly_late, cases_in_blocks)

if __name__ == "__main__":
    table, sheet, *chosen = sys.argv[1:]
    warnings.simplefilter("ignore", featmatch.FeatmatchWarning)
    study = with_sample_metadata(featmatch.read(table), sheet)
    study = study[study.obs["sample_type"] == "sample"].copy()
    for design in DESIGNS + (ALONG_THE_RUN if "injection_order" in study.obs else ()):
        if not chosen or design.__name__ in chosen:
            counts = []
            for seed in range(SEEDS):
                design(trial := Trial(study, np.random.default_rng(seed)))
                counts.append(trial.hits())
            false, found, planted = np.transpose(counts)
            share = np.mean(false / np.maximum(false + found, 1))
            print(
                f"{design.__name__:36} false discoveries {share:.1%} (at most {false.max()} hits), "
                f"power {found.sum() / planted.sum():.0%}"
            )
