from dataclasses import dataclass

import pandas as pd
import pytest

import featmatch
from featmatch.matching import match_pair
from featmatch.model.pair import PairSummary, UserPairs
from featmatch.model.settings import MatchSettings


@dataclass
class Outcome:
    candidates: pd.DataFrame
    summary: PairSummary
    truth: set

    @property
    def matches(self):
        return self.candidates[self.candidates["accepted"]]

    @property
    def found(self):
        return set(zip(self.matches["id_a"], self.matches["id_b"], strict=True))

    @property
    def recall(self):
        return len(self.found & self.truth) / len(self.truth)

    @property
    def precision(self):
        return len(self.found & self.truth) / len(self.found)

    @property
    def used(self):
        return {kind for kind, use in self.summary.evidence.items() if use.used}

    @property
    def verdict(self):
        return self.summary.verdict.code

    def confidence(self, id_a, id_b):
        return self.candidates.set_index(["id_a", "id_b"])["confidence"].get((id_a, id_b), 0.0)


class Planted:
    """Two simulated studies, which a test may disturb before matching them."""

    def __init__(self, **design):
        plain = {"n_features": 400, "named": 0, "named_in_all": 0, "n_qc": 0, "n_blanks": 0}
        simulation = featmatch.simulate(**plain | design)
        self.a, self.b = simulation.studies.values()
        self.pairs = list(simulation.pairs().itertuples(index=False, name=None))

    def match(self, anchors=(), **settings):
        result = match_pair(
            featmatch.preprocess(self.a),
            featmatch.preprocess(self.b),
            MatchSettings(**settings),
            names=("a", "b"),
            user_pairs=UserPairs(tuple(anchors)),
        )
        return Outcome(result.candidates, result.findings, set(self.pairs))

    def round_masses(self):
        for study in (self.a, self.b):
            study.var["mz"] = study.var["mz"].round()


@pytest.fixture
def planted():
    return Planted
