import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from featmatch.model.effects import brought_effects, effect_columns, effect_role
from featmatch.model.records import mark_as_merged

HEADERS = {
    "coefficient": ["beta", "β", "Estimate", "coef", "Coef.", "B", "Beta (95% CI)", "beta (SE)"],
    "odds ratio": ["OR", "Odds ratio", "aOR", "OR (95% CI)", "Adjusted OR per SD", "odds.ratio"],
    "log odds ratio": ["logOR", "ln(OR)"],
    "hazard ratio": ["HR", "Haz. Ratio", "HR per 1-SD increase (95% CI)"],
    "ratio": ["exp(coef)", "Exp(B)"],
    "log fold change": ["logFC", "log2(FC)", "log2FoldChange"],
    "se": ["SE", "S.E.", "Std. Error", "Std. err.", "se(coef)", "robust se", "SE_beta", "sebeta"],
    "lower": ["Lower CI", "LCI", "conf.low", "2.5 %", "lower .95", "[95% Conf.", "OR_lower", "L95"],
    "upper": ["95% CI upper", "UCL", "conf.high", "97.5 %", "Interval]", "ci_hi", "0.975]", "ul"],
    "interval": ["95% CI", "CI", "[95% conf. interval]", "95% Confidence Interval"],
    "p": ["p", "P-value", "p.value", "Pr(>|z|)", "P>|t|", "pval", "Sig."],
    "q": ["FDR", "q-value", "adj.P.Val", "padj", "FDR-adjusted p"],
    "z": ["z", "z value", "t", "statistic"],
    None: [
        "25",
        "975",
        "B1",
        "P2",
        "OR3",
        "mz",
        "rt",
        "name",
        "Control1",
        "pool",
        "blank",
        "level",
    ],
}


@pytest.mark.parametrize("role", HEADERS)
def test_headers_of_r_stata_and_papers(role):
    assert {header: effect_role(header) for header in HEADERS[role]} == dict.fromkeys(
        HEADERS[role], role
    )


@pytest.mark.parametrize(
    "headers", [list("ABCNPQTZ"), ["HR", "S1"], ["p", "q", "t"], ["case", "control", "low", "high"]]
)
def test_samples_with_such_names_are_no_effects(headers):
    assert effect_columns(headers) == []


def test_a_merged_study_gives_each_study_its_own_columns():
    headers = ["n_studies", "id_b", "id_old_b", "mz_b", "OR_b", "p_b", "beta_old_b", "se_old_b"]
    merged = AnnData(np.empty((0, 1)), var=pd.DataFrame(1.0, index=["f"], columns=headers))
    mark_as_merged(merged, ["b", "old_b"])
    assert list(brought_effects(merged, "b")) == ["OR", "p"]
    assert list(brought_effects(merged, "old_b")) == ["beta", "se"]
