import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import featmatch
from featmatch.model.pair import CANDIDATE_COLUMNS, PairMatch, PairSummary
from featmatch.model.run import from_plain
from featmatch.pipeline import workers


@pytest.fixture
def study():
    """Build a tiny study. Features are f0, f1, ... at m/z 100, 110, ... unless said otherwise."""

    def build(n_features=3, *, values=None, samples=None, obs=None, seed=0, **var):
        if values is None:
            size = 6 if samples is None else len(samples)
            values = np.random.default_rng(seed).lognormal(10, 0.5, (size, n_features))
        values = np.asarray(values, dtype=float)
        steps = np.arange(values.shape[1])
        ids = var.pop("id", [f"f{step}" for step in steps])
        features = {"mz": 100.0 + 10 * steps, "rt": 1.0 + steps} | var
        names = [f"s{row}" for row in range(len(values))] if samples is None else samples
        return AnnData(
            values,
            obs=pd.DataFrame(obs, index=pd.Index(names, dtype=object)),
            var=pd.DataFrame(features, index=pd.Index(ids, dtype=object)),
        )

    return build


@pytest.fixture
def planted(monkeypatch):
    """Run `featmatch.match` with chosen confidences in place of the pairwise matcher.

    `links` maps text such as "a:f0 b:f1" to a confidence; by default equal ids are linked.
    """

    def run(studies, links=None, *, summary=None, **options):
        def match_pair(a, b, settings, *, names, user_pairs, progress):
            chosen = (
                {(i, i): 0.99 for i in a.var_names if i in b.var_names} if links is None else {}
            )
            for text, confidence in (links or {}).items():
                ends = dict(end.split(":") for end in text.split())
                if set(ends) == set(names):
                    chosen[ends[names[0]], ends[names[1]]] = confidence
            named = {"study_a": names[0], "study_b": names[1]}
            return planted_pair(a, b, chosen, settings, named | (summary or {}))

        monkeypatch.setattr(workers, "match_pair", match_pair)
        return featmatch.match(studies, **options)

    return run


def planted_pair(a, b, confidences, settings, changes):
    table = pd.DataFrame(list(confidences), columns=["id_a", "id_b"], dtype=object)
    table["confidence"] = np.array(list(confidences.values()), dtype=float)
    table["q_value"] = 1 - table["confidence"]
    for side, study in (("a", a), ("b", b)):
        for column in ("mz", "rt"):
            table[f"{column}_{side}"] = study.var.loc[table[f"id_{side}"], column].to_numpy()
    table["mz_residual_ppm"] = 1e6 * (table["mz_b"] / table["mz_a"] - 1)
    table["rt_residual"] = table["rt_b"] - table["rt_a"]
    table["decision"] = None
    table["accepted"] = table["confidence"] >= settings.min_confidence
    summary = {
        "verdict": {"code": "matched", "text": "Planted."},
        "warnings": [],
        "n_matches": int(table["accepted"].sum()),
        "mz_shift": settings.mz_shift or 0.0,
        "mz_calibration": {"mz_a": [50, 1000], "ppm": [0, 0], "scale": [2, 2]},
        "rt_drift": {"rt_a": [0, 10], "rt_b": [0, 10], "scale": [0.02, 0.02]},
        "converged": True,
        "route": "mz",
        "n_features_a": a.n_vars,
        "n_features_b": b.n_vars,
        "n_candidates": len(table),
        "estimated_overlap": table["confidence"].sum(),
        "expected_false_matches": (1 - table["confidence"][table["accepted"]]).sum(),
        "evidence": {},
        "mz_window": "10 ppm",
        "anchors": {"given": 0, "kept": 0},
        "iterations": 1,
        "mass_column": "mz",
        "name_agreement": None,
    }
    table = table.reindex(columns=CANDIDATE_COLUMNS)
    return PairMatch(table, from_plain(PairSummary, summary | changes))


@pytest.fixture
def groups():
    """The consensus features that have several members, each as text such as "a:f0 b:f1"."""

    def collect(result):
        labels = result.members["study"] + ":" + result.members["id"]
        found = labels.groupby(result.members["consensus_id"]).agg(" ".join)
        return {text for text in found if " " in text}

    return collect
