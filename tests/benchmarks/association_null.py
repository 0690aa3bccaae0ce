"""How often `associate` reports a signal where the features carry none of their own."""

import anndata
import numpy as np
import pandas as pd

import featmatch

RUNS = 60
PERMUTATIONS = 19


def cohort(seed, **options):
    design = {"n_features": 40, "n_samples": 240, "n_visits": 3, "case_rate": 0.5, "n_studies": 1}
    return featmatch.simulate(**design | options, effect=0, n_qc=0, n_blanks=0, seed=seed)


def plain(seed):
    return cohort(seed).studies["a"], {}


def rates_differ_by_study(seed):
    simulation = cohort(seed, n_studies=2, n_samples=120, case_rate=[0.2, 0.8])
    for name, study in simulation.studies.items():
        ion = simulation.truth.reset_index().set_index(f"id_{name}")["index"]
        study.var_names = ion[study.var_names].astype(str).tolist()
    return anndata.concat(simulation.studies, label="study", join="outer"), {}


def cases_are_older(seed):
    study, _ = plain(seed)
    scatter = np.random.default_rng(seed).normal(size=80)[pd.factorize(study.obs["subject"])[0]]
    study.obs["age"] = 50 + 10 * (scatter + 1.5 * (study.obs["outcome"] == "case"))
    study.X[:, :10] *= np.exp(study.obs[["age"]].to_numpy() / 20)
    return study, {"covariates": "age"}


def cases_fill_one_batch(seed):
    study, _ = plain(seed)
    moved = (np.random.default_rng(seed).random(80) < 0.2)[pd.factorize(study.obs["subject"])[0]]
    study.obs["batch"] = ((study.obs["outcome"] == "case") ^ moved).astype(int)
    study.X[:, :10] *= np.exp(study.obs[["batch"]].to_numpy())
    return study, {}


def cases_drop_out(seed):
    study, _ = plain(seed)
    study.X[:, :10] *= np.exp(study.obs[["week"]].to_numpy() // 4)
    leaves = np.random.default_rng(seed).random(study.n_obs) < 0.6
    return study[~(leaves & (study.obs["outcome"] == "case") & (study.obs["week"] > 7))].copy(), {}


def main():
    print(f"{RUNS} runs of 80 subjects x 3 visits x 40 features, {PERMUTATIONS} permutations each")
    for make in (
        plain,
        rates_differ_by_study,
        cases_are_older,
        cases_fill_one_batch,
        cases_drop_out,
    ):
        results = [
            featmatch.associate(
                study,
                outcome="outcome",
                subject="subject",
                time="week",
                splits=1,  # The hardest case: averaging over splits makes p-values safer.
                permutations=PERMUTATIONS,
                **options,
            )
            for study, options in map(make, range(RUNS))
        ]
        auc = np.mean([result.auc for result in results])
        alarms = np.mean([result.p_value <= 0.05 for result in results])
        print(f"{make.__name__:24} mean AUC {auc:.3f}   p <= 0.05 in {alarms:.1%}", flush=True)


if __name__ == "__main__":
    main()
