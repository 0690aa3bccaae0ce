import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from featmatch.model.effects import brought_effects
from featmatch.model.records import mark_as_merged


@pytest.fixture
def cohort():
    """A study of half cases, in whom the first five features are `effect` deviations higher."""

    def build(n=60, *, n_features=40, effect=1.5, visits=1, seed=0, **obs):
        rng = np.random.default_rng(seed)
        person = np.arange(n).repeat(visits)
        scores = rng.normal(size=(n, n_features))[person]
        if visits > 1:
            scores = 0.8 * scores + 0.6 * rng.normal(size=scores.shape)
            obs = {"subject": [f"p{number}" for number in person]} | obs
        scores[person % 2 == 1, :5] += effect
        obs = {"outcome": np.where(person % 2, "case", "control"), "sample_type": "sample"} | obs
        return AnnData(
            np.exp(rng.normal(12, 1, n_features) + 0.5 * scores),
            obs=pd.DataFrame(obs, index=[f"s{row}" for row in range(len(person))]),
            var=pd.DataFrame(
                {"mz": 100.0 + np.arange(n_features), "rt": 1.0},
                index=[f"f{column}" for column in range(n_features)],
            ),
        )

    return build


@pytest.fixture
def merged():
    """Merge studies by their features' ids, without matching."""

    def build(**studies):
        tables = {name: study.to_df() for name, study in studies.items()}
        ids = {f"id_{name}": table.columns.to_series() for name, table in tables.items()}
        var = pd.DataFrame(ids).loc[pd.concat(ids.values()).unique()]
        sampled = {name: study.obs for name, study in studies.items() if study.n_obs}
        obs = pd.concat(sampled or {"": pd.DataFrame()})
        values = np.vstack([table.reindex(columns=var.index) for table in tables.values()])
        obs = obs.reset_index(names=["study", "sample"])
        var.insert(0, "n_studies", var.count(axis=1))
        var = var.join(
            [brought_effects(s, name).add_suffix(f"_{name}") for name, s in studies.items()]
        )
        study = AnnData(values, obs=obs.set_axis(obs.index.astype(str)), var=var)
        mark_as_merged(study, list(studies))
        return study

    return build
