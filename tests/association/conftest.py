import anndata
import pytest

from featmatch import simulate


@pytest.fixture
def visits():
    """Make a study of 60 subjects with three visits each, a third of whose compounds differ."""

    def make(**options):
        defaults = {"n_features": 40, "n_samples": 180, "n_visits": 3, "case_rate": 0.5}
        simulation = simulate(
            **defaults | {"n_studies": 1, "affected": 0.3, "effect": 1.2} | options
        )
        if len(simulation.studies) == 1:
            return simulation.studies["a"]
        for name, study in simulation.studies.items():
            study.var_names = (
                simulation.truth.reset_index()
                .set_index(f"id_{name}")
                .loc[study.var_names, "index"]
                .astype(str)
                .tolist()
            )
        return anndata.concat(simulation.studies, label="study", join="outer")

    return make
