"""Effects from summaries, from cohorts' own models and from papers' lists."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import norm
from statsmodels.stats.meta_analysis import combine_effects

from featmatch import FeatmatchWarning, InputError
from featmatch.comparison import compare, study_effects

IDS = [f"f{number}" for number in range(40)]
TRUTH = np.r_[np.full(12, 0.8), np.zeros(28)]


def table(columns, rows=slice(None)):
    """A study without samples."""
    var = pd.DataFrame(columns, index=IDS)[rows]
    return AnnData(
        np.empty((0, len(var))), obs=pd.DataFrame(index=pd.Index([], dtype=str)), var=var
    )


def model(seed, se=0.2):
    rng = np.random.default_rng(seed)
    errors = se * rng.uniform(0.8, 1.2, 40)
    return TRUTH + errors * rng.normal(size=40), errors


def odds(seed, sign=1, **more):
    beta, se = model(seed)
    bounds = {"LCI": np.exp(sign * beta - 1.96 * se), "UCI": np.exp(sign * beta + 1.96 * se)}
    return {"OR": np.exp(sign * beta), **bounds, **more}


def effects(study, **options):
    return compare(study, **options).effects.set_index("id").loc[IDS]


B, SE = model(0)
LOW, HIGH, Z, P = B - 1.96 * SE, B + 1.96 * SE, B / SE, 2 * norm.sf(abs(B / SE))
R, R_LOW, R_HIGH = np.exp([B, LOW, HIGH])


def cells(layout, *columns):
    return [layout.format(*row).replace("-", "\u2212") for row in zip(*columns, strict=True)]


LAYOUTS = {
    "glm": ("coefficient", {"Estimate": B, "Std. Error": SE, "z value": Z, "Pr(>|z|)": P}),
    "coxph": (
        "log hazard ratio",
        {"coef": B, "exp(coef)": R, "se(coef)": SE, "lower .95": R_LOW, "upper .95": R_HIGH},
    ),
    "broom": ("log ratio", {"estimate": R, "std.error": SE, "p.value": P}),
    "broom's interval": ("log ratio", {"estimate": R, "conf.low": R_LOW, "conf.high": R_HIGH}),
    "Stata": (
        "log odds ratio",
        {"Odds ratio": R, "Std. err.": R * SE, "z": Z, "[95% conf.": R_LOW, "interval]": R_HIGH},
    ),
    "Stata's error": ("log hazard ratio", {"Haz. Ratio": R, "Std. Err.": R * SE}),
    "both": ("log odds ratio", {"beta": B, "OR": R, "LCL": R_LOW, "UCL": R_HIGH}),
    "one cell": (
        "log odds ratio per SD",
        {"OR per 1-SD (95% CI)": cells("{:.3f} ({:.3f}\u2013{:.3f})", R, R_LOW, R_HIGH)},
    ),
    "dashes": ("coefficient", {"β": B, "95% CI": cells("({:.3f}-{:.3f})", LOW, HIGH)}),
    "with its error": ("coefficient", {"Beta (SE)": cells("{:.3f} ({:.3f})*", B, SE)}),
    "90%": (
        "coefficient",
        {"beta": B, "90% CI": cells("{} to {}", B - 1.645 * SE, B + 1.645 * SE)},
    ),
    "p only": (
        "log hazard ratio",
        {"HR": R, "P": [f"{p:.5e}".replace("e-", " \u00d7 10\u2212") for p in P]},
    ),
    "limma": (
        "log2 fold change",
        {"logFC": B, "t": Z, "P.Value": P, "adj.P.Val": P**0.5, "B": Z**2},
    ),
    "fold change and its log": ("log2 fold change", {"FC": 2**B, "log2(FC)": B, "raw.pval": P}),
    "lm": ("coefficient with a t-test", {"Estimate": B, "Std. Error": SE, "t value": Z}),
    "coxph's interval": (
        "log hazard ratio",
        {"exp(coef)": R, "exp(-coef)": 1 / R, "lower .95": R_LOW, "upper .95": R_HIGH},
    ),
    "two intervals": (
        "log hazard ratio",
        {"coef": B, "exp(coef)": R, "coef lower 95%": LOW, "coef upper 95%": HIGH}
        | {"exp(coef) lower 95%": R_LOW, "exp(coef) upper 95%": R_HIGH},
    ),
    "eform": ("log ratio", {"b": R, "se": R * SE, "z": Z, "ll": R_LOW, "ul": R_HIGH}),
    "eform's test": ("log ratio", {"estimate": R, "stderr": R * SE, "p": P}),
    "metafor": ("coefficient", {"yi": B, "vi": SE**2}),
    "footnotes": ("log odds ratio", {"OR\u1d43": R, "p-value*": P}),
    "quartiles": (
        "log odds ratio headed 'OR Q4 vs Q1'",
        {"OR Q4 vs Q1": R, "95% CI lower": R_LOW, "95% CI upper": R_HIGH},
    ),
    "statsby": ("coefficient headed '_b_x'", {"_b_x": B, "_se_x": SE}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_effects(layout):
    unit, columns = LAYOUTS[layout]
    result = compare(table(columns))
    found = result.effects.set_index("id").loc[IDS]
    assert result.methods.question.unit == unit
    np.testing.assert_allclose(found[["effect", "se"]], np.column_stack([B, SE]), atol=0.002)
    np.testing.assert_allclose(found["z"], Z, atol=0.03)


def test_a_bound_on_a_p_value_is_used_only_without_anything_better():
    shown = ["<0.001" if p < 0.001 else f"{p:.4f}" for p in P]
    assert effects(table({"OR": R, "p": shown}))["p_value"].min() == pytest.approx(0.001)
    np.testing.assert_allclose(effects(table(odds(0, p=shown)))["z"], Z, atol=0.02)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"OR": R, "SE": SE}, "of the ratio or of its log"),
        ({"OR": B, "p": P}, "cannot be negative"),
        ({"beta": B, "SE": -SE}, "feature 'f0' has '-0.*no standard error"),
        ({"beta": B, "p": Z}, "no p-value"),
        ({"OR": R, "LCI": R_HIGH, "UCI": R_LOW}, "outside its interval"),
        ({"Crude OR": R**2, "Adjusted OR": R, "p": P}, "could each be meant"),
        ({"beta": B, "HR": 2 * R, "p": P}, "could each be meant"),
        ({"beta": B, "SE": SE, "contrast": ["A vs B", "A vs C"] * 20}, "must hold one comparison"),
        ({"OR men": R, "CI men": "0-9", "OR women": 1 / R, "CI women": "0-9"}, "each be meant"),
        ({"HR_a": R, "P_a": P, "HR_b": R, "P_b": P}, "no study brought effects"),
        ({"Max Fold Change": R, "q Value": P}, "no study brought effects"),
        ({"name": "x"}, "no study brought effects"),
    ],
)
def test_tables_that_cannot_be_understood(columns, message):
    with pytest.raises(InputError, match=message):
        compare(table(columns))


def test_effects_of_one_kind_are_pooled_as_by_statsmodels(merged):
    found = effects(merged(a=table(odds(0)), b=table(odds(1)), c=table(odds(2))))
    beta, se = np.array([model(seed) for seed in range(3)]).transpose(1, 2, 0)
    row = found["i_squared"].argmax()
    other = combine_effects(beta[row], se[row] ** 2, method_re="dl")
    assert found[["effect", "se", "z"]].iloc[row].tolist() == pytest.approx(
        [other.mean_effect_re, other.sd_eff_w_re, other.mean_effect_fe / other.sd_eff_w_fe],
        rel=1e-3,
    )


def test_effects_of_different_kinds_are_never_averaged(cohort, merged):
    studies = merged(mine=cohort(), a=table(odds(0)), b=table(odds(1)))
    result = compare(studies, outcome="outcome")
    found = result.effects.set_index("id").loc[IDS]
    assert found[["effect", "se", "i_squared"]].isna().all(axis=None)
    assert found["replicates"][:5].all() and (found["z"][:5] > 5).all()
    assert found["pooled_log_odds_ratio"][:12].mean() == pytest.approx(0.8, abs=0.1)
    assert "were not averaged" in result.summary() and "DerSimonian" not in result.methods_text()


def test_summaries_give_what_the_samples_give(cohort, merged):
    a, b = cohort(age=np.arange(60) / 2), cohort(seed=1, visits=2, age=np.arange(120) / 2)
    a.obs["subject"] = a.obs_names
    b.X[b.obs["outcome"] == "case"] /= 2
    options = {"outcome": "outcome", "subject": "subject", "covariates": "age"}
    whole = compare(merged(a=a, b=b), **options)
    summaries = {"a": table(study_effects(a, **options)), "b": table(study_effects(b, **options))}
    apart, mixed = compare(merged(**summaries)), compare(merged(a=a, b=summaries["b"]), **options)
    assert whole.effects["depends_on_dilution"].any()
    for result in (apart, mixed):
        pd.testing.assert_frame_equal(result.effects, whole.effects)
    assert "b: a summary, 60 subjects, 30 of them cases, case against control, adjusted" in (
        apart.summary()
    )
    with pytest.warns(FeatmatchWarning, match="samples of a, as no --outcome"):
        compare(merged(a=a, b=summaries["b"]))


def test_a_summary_holds_nothing_that_rests_on_too_few_people(cohort):
    study = cohort(visits=3)
    study.X[12:, 0] = np.nan
    assert study_effects(study[:90], outcome="outcome", subject="subject")["effect"].notna().all()
    sent = study_effects(study[:90], outcome="outcome", subject="subject", fewest_people=5)
    assert sent.select_dtypes("number").iloc[0].isna().all()
    with pytest.raises(InputError, match="4 cases and 5 controls, and needs 5"):
        study_effects(study[:27], outcome="outcome", subject="subject", fewest_people=5)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda sent: sent.drop(columns="effect_se"), "'effect_se' is missing"),
        (lambda sent: sent.assign(effect_p_value=7), "cannot have written"),
        (lambda sent: sent.drop(columns="effect_controls"), "no longer say what was compared"),
    ],
)
def test_damaged_summaries(cohort, edit, message):
    with pytest.raises(InputError, match=message):
        compare(table(edit(study_effects(cohort(), outcome="outcome"))))


@pytest.mark.parametrize(
    ("first", "second", "is_reversed"),
    [
        ("AD vs CN", "ad vs cn", False),
        ("AD vs CN", "CN vs AD", True),
        ("CD vs Control", "CD vs nonIBD", False),
        ("CD vs Control", "Crohn vs healthy", False),
        ("CD vs Control", "healthy vs Crohn", True),
        ("CD vs Control", "Control vs Crohn", True),
        ("CD vs UC", "UC vs Control", None),
        ("AD vs CN", "M vs F", None),
    ],
)
def test_the_other_way_round_is_turned_or_refused(merged, first, second, is_reversed):
    a = table(odds(0, comparison=first))
    studies = merged(a=a, b=table(odds(1, -1 if is_reversed else 1, comparison=second)))
    expected = effects(merged(a=a, b=table(odds(1))))["effect"]
    if is_reversed is None:
        with pytest.raises(InputError, match="--direction b=same or b=reversed"):
            compare(studies)
    options = {"direction": {"b": "same"}} if is_reversed is None else {}
    np.testing.assert_allclose(effects(studies, **options)["effect"], expected)


def test_case_turns_all_studies(merged):
    studies = merged(**{name: table(odds(0, comparison="AD vs CN")) for name in "ab"})
    result = compare(studies, case="CN")
    assert result.methods.question.title == "CN against AD" and result.effects["effect"][0] < 0


def test_a_numeric_outcome_is_not_joined_with_another(cohort, merged):
    sent = table(study_effects(cohort(bmi=np.arange(60.0)), outcome="bmi"))
    mine = cohort(seed=1, age=np.arange(60.0), bmi=np.arange(60.0))
    assert effects(merged(a=mine, b=sent), outcome="bmi")["effect"].notna().all()
    for outcome in ("age", "outcome"):
        with pytest.raises(InputError, match="b compared bmi"):
            compare(merged(a=mine, b=sent), outcome=outcome)


def test_opposite_effects_without_a_stated_comparison_are_refused(merged):
    studies = merged(a=table(odds(0)), b=table(odds(1, -1)))
    with pytest.raises(InputError, match="--direction b=reversed"):
        compare(studies)
    assert effects(studies, direction={"b": "reversed"})["replicates"][:12].all()
    with pytest.raises(InputError, match="--direction names 'c'"):
        compare(studies, direction={"c": "same"})


def test_a_papers_p_values_do_not_count(cohort, merged):
    mine = cohort()
    paper = table({"OR": [3, 3, 3, 0.3, *[3] * 36], "p": 1e-12}, np.arange(40) % 10 != 4)
    result = compare(merged(paper=paper, mine=mine[:, :-1]), outcome="outcome")
    found = result.effects.set_index("id").loc[IDS]
    alone = compare(mine[:, :-1], outcome="outcome").effects.set_index("id").reindex(IDS)
    columns = ["effect", "se", "p_value", "q_value"]
    pd.testing.assert_frame_equal(found[columns], alone[columns])
    assert found["replicates"][:5].tolist() == [True, True, True, False, False]
    assert found["replicates"][5:].sum() <= 2
    assert found.loc["f39", "id_paper"] == "f39" and pd.isna(found.loc["f39", "id_mine"])
    assert "Of its 36, the other studies tested 35" in result.summary()
    with pytest.raises(InputError, match="only other data can test"):
        compare(paper)
    assert len(compare(paper, selected="none").hits) == 36
