import numpy as np
import pytest


@pytest.fixture
def flagged(study, planted):
    """Study b has f0 and f1 side by side, where a has only f0. Gives b's flagged features."""

    def run(how, links=None, n_resolving=0):
        rng = np.random.default_rng(0)
        values = rng.lognormal(10, 0.7, (30, 12))
        share = rng.uniform(0.35, 0.65, 30) if how == "areas" else np.arange(30) % 2
        if how != "unrelated":
            values[:, :2] = values[:, :1] * np.column_stack([share, 1 - share])
        mz, rt = [100, *range(100, 210, 10)], [1.03, 0.97, *range(2, 12)]
        b = study(values=values, mz=mz, rt=rt)
        others = {f"c{number}": b for number in range(n_resolving)}
        consensus = planted({"a": study(1), "b": b, **others}, links).consensus
        assert consensus["split_peak"].equals(consensus["split_peak_with"].notna())
        return consensus.loc[consensus["split_peak"], "id_b"].fillna("whole").tolist()

    return run


@pytest.mark.parametrize("how", ["areas", "samples"])
def test_a_peak_that_one_study_splits_is_flagged(flagged, how):
    assert set(flagged(how)) == {"f0", "f1"}


def test_the_whole_peak_is_flagged_although_it_matched_neither_part(flagged):
    assert set(flagged("areas", {"a:f0 b:f0": 0.5, "a:f0 b:f1": 0.5})) == {"f0", "f1", "whole"}


def test_a_neighbour_with_values_of_its_own_is_no_part(flagged):
    assert flagged("unrelated") == []


def test_peaks_that_several_studies_resolve_are_two_compounds(flagged):
    assert flagged("areas", n_resolving=2) == []


@pytest.mark.parametrize("transform", [np.asarray, np.log2])
def test_a_feature_as_high_in_the_blanks_is_flagged(study, planted, transform):
    values = [[1e4, 1e4, 1e4], [2e4, 2e4, np.nan], [1.5e4, 1e3, np.nan], [1.2e4, np.nan, np.nan]]
    b = study(values=transform(values), samples=["s1", "s2", "Blank1", "Blank2"])
    consensus = planted({"a": study(), "b": b}).consensus
    assert consensus["high_in_blanks"].tolist() == [True, False, False]
    assert consensus["high_in_blanks_of"].iloc[0] == "b"
