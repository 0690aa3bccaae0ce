import numpy as np
import pytest

import featmatch
from featmatch.cli.match_summary import print_summary


def test_two_cohorts_of_two_methods_give_one_row_for_each_specimen(tmp_path, capsys):
    truth = set()
    cohorts = {"a": {}, "b": {}}
    for seed, method in enumerate(("hilic_pos", "c18_neg")):
        simulation = featmatch.simulate(n_features=120, n_samples=20, n_qc=0, n_blanks=0, seed=seed)
        pairs = simulation.pairs()
        truth |= set(zip(f"{method}:" + pairs["id_a"], f"{method}:" + pairs["id_b"], strict=True))
        for name, study in simulation.studies.items():
            study.obs, study.var = study.obs[[]], study.var[["mz", "rt"]]
            study.obs_names = [f"{name}{n}_{method[-3:]}" for n in range(20)]
            cohorts[name][method] = study[seed:].copy()
    result = featmatch.match(cohorts)

    found = set(zip(result.matches["id_a"], result.matches["id_b"], strict=True))
    assert len(found & truth) > 0.9 * max(len(found), len(truth))
    merged = result.merge()
    assert merged.n_obs == 40
    lacking = merged["a:a0", merged.var["id_a"].notna()]
    np.testing.assert_array_equal(
        lacking.layers["measured"][0], lacking.var["method"] == "hilic_pos"
    )
    print_summary(result.records.run, tmp_path, quiet=False)
    assert "c18_neg and c18_neg, paired by name" in capsys.readouterr().out


def test_methods_with_unrelated_names_are_paired_by_their_matches():
    cohorts = {"a": {}, "b": {}}
    for seed, methods in enumerate([("first", "lipids"), ("second", "amines")]):
        studies = featmatch.simulate(n_features=120, n_samples=8, seed=seed).studies
        for (name, study), method in zip(studies.items(), methods, strict=True):
            study.var = study.var[["mz", "rt"]]
            cohorts[name][method] = study
    result = featmatch.match(cohorts)
    methods = result.matches[["id_a", "id_b"]].map(lambda text: text.split(":")[0])
    assert set(map(tuple, methods.to_numpy())) == {("first", "lipids"), ("second", "amines")}
    assert [each["paired_by"] for each in result.run["pairs"][0]["methods"]] == ["matches"] * 2


def test_methods_given_as_studies_get_the_advice_to_use_folders(study, planted):
    tables = {
        f"{cohort}_{mode}": study(samples=[f"{cohort}{n}_{mode}" for n in range(4)])
        for cohort in "ab"
        for mode in ("pos", "neg")
    }
    with pytest.raises(
        featmatch.InputError, match=r"a_pos and a_neg have the same samples.*folder"
    ):
        planted(tables)
    assert len(planted(tables, mz_shift={"a_neg": 0}).pairs) == 6
