"""The columns in which a study states each feature's effect, as R, Stata and papers head them.

They stay in `var` under the file's own headers, and a merged study has them as `<header>_<study>`.
"""

import re
from collections.abc import Iterable, Iterator

import pandas as pd
from anndata import AnnData

from featmatch.model.records import merged_from

SUMMARY_MARK = "effect_kind"
"""Effects that featmatch computed have this column, and all their headers start with `effect`."""
EFFECT_TEXT_COLUMNS = (
    SUMMARY_MARK,
    "effect_outcome",
    "effect_cases",
    "effect_controls",
    "effect_adjusted_for",
)
"""These say what was compared. The other columns of a summary's effects are numbers."""

_RATIOS = {
    "odds ratio": "a?or|odds?ratios?",
    "hazard ratio": "a?hr|haz(ard)?ratios?",
    "risk ratio": "a?rr|irr|(risk|rate)ratios?|relativerisk",
    "fold change": "fc|foldchange",
}
_ANY_RATIO = "|".join(_RATIOS.values())
_COEFFICIENT = "b|beta|coef+(icient)?|est(imate)?|effect(size|estimate)?|slope|yi"
_LEVEL = "(9[059])?"
_INTERVAL = f"{_LEVEL}(ci|cl|conf(idence)?(int(erval)?|limit)?){_LEVEL}"
_OF = f"(of|for)?((log|ln)?({_ANY_RATIO})|exp(coef|b)|{_COEFFICIENT})"


def _estimate(names: str) -> str:
    return f"(adj(usted)?|crude|unadjusted)?({names})(est(imate)?)?(per.+?)?({_INTERVAL})?"


def _bound(words: str, letter: str, others: str) -> str:
    side = f"({words})(limit|bound)?"
    return (
        f"({_OF})?({_LEVEL}{side}({_INTERVAL}|{_LEVEL})|{_INTERVAL}({_OF})?({side}|{letter})|"
        f"{_LEVEL}{letter}(ci|cl|l|b){_LEVEL}|{letter}9[059]|{others})({_OF})?"
    )


# Each pattern is for a header's letters and digits alone, in lower case.
_PATTERNS = {
    **{kind: _estimate(names) for kind, names in _RATIOS.items()},
    **{f"log {kind}": _estimate(f"(log2?|ln)({names})") for kind, names in _RATIOS.items()},
    "ratio": _estimate("exp(coef|b|beta|estimate)"),
    "standardised difference": _estimate("smd|hedgess?g|cohens?d"),
    "se": f"({_OF})?(robust)?(sei?|std?err(or)?|standarderror)({_OF})?",
    "variance": "vi",
    "coefficient": _estimate(_COEFFICIENT),
    "lower": _bound("low(er)?|lo", "l", "x?25|0025|min95|95conf"),
    "upper": _bound("upper|up|high(er)?|hi", "u", "x?975|0975|max95|interval"),
    "interval": f"({_OF})?{_INTERVAL}({_OF})?",
    "p": "(raw|nominal|wald)?p(val(ue)?s?)?(raw)?|pr?[zt]|prchisq|sig",
    "q": "q(val(ue)?s?)?|fdr(adj(usted)?)?([pq](val(ue)?)?)?|p(val(ue)?)?(adj(ust(ed)?)?|fdr)|"
    "adj(usted)?p(val(ue)?)?",
    "z": "[zt](val(ue)?|score|stat(istic)?)?|statistic",
    "n": "n|nobs|ntotal|totaln|samplesize|nsubjects",
    "cases": "case(group|class)?",
    "controls": "control(group|class)?|reference(group|class)",
    "comparison": "comparison|contrast",
    "inverse ratio": "expminuscoef",
}
_ROLES = {role: re.compile(pattern) for role, pattern in _PATTERNS.items()}
ESTIMATES = (
    *_RATIOS,
    *(f"log {kind}" for kind in _RATIOS),
    *("ratio", "standardised difference", "coefficient"),
)
"""The roles of columns that hold the effect itself."""
_INTERVALS = {"lower", "upper", "interval"}
_UNCERTAINTIES = {*_INTERVALS, "se", "variance", "p", "q"}
_MOST_QUALIFIED_COLUMNS = 100
"""In a wider table, `HR_liver` is a sample."""
_FOOTNOTE_MARKS = "\u00b2\u00b3\u00b9\u02b0-\u02b8\u1d2c-\u1dbf\u2070-\u207f"
_WITH_INTERVAL = re.compile(f".+{_INTERVAL}|.+9[059]ci.+")
WITH_SE = re.compile(r"(?<=\S)\s*(\(\s*s\.?e\.?\s*\)|±\s*s\.?e\.?)$", re.IGNORECASE)
"""The end of a header such as "beta (SE)", whose cells hold both numbers."""


def header_letters(header: str) -> str:
    """The letters and digits of a header, in lower case and without footnote marks."""
    spelt = header.casefold().replace("β", "beta").replace("₂", "2").replace("(-", "minus")
    return re.sub(rf"[\W_{_FOOTNOTE_MARKS}]", "", spelt)


def effect_role(header: str) -> str | None:
    """What a column with this header would hold, in a table of effects.

    >>> [effect_role(header) for header in ("Haz. ratio", "se(coef)", "2.5 %", "P>|z|", "P12")]
    ['hazard ratio', 'se', 'lower', 'p', None]
    """
    letters = header_letters(WITH_SE.sub("", header.removesuffix(" (file)")))
    if letters.isdecimal() and "." not in header:  # A sample's number, not a quantile.
        return None
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(letters)), None)


def effect_columns(headers: Iterable[object]) -> list[str]:
    """The headers that state effects. None do unless an estimate comes with its uncertainty.

    >>> effect_columns(["mz", "OR", "Lower CI", "Upper CI"]), effect_columns(["A", "B", "P"])
    (['OR', 'Lower CI', 'Upper CI'], [])
    """
    names = list(map(str, headers))
    if SUMMARY_MARK in names:
        return [name for name in names if name == "effect" or name.startswith("effect_")]
    return list(effect_roles(names))


def effect_roles(headers: list[str]) -> dict[str, str]:
    """What each of the `effect_columns` of a model's table holds.

    An estimate may have further words before or after it. As a sample's name may too, it then
    needs an interval, or another uncertainty with the same words.

    >>> effect_roles(["OR_CRC", "p_CRC"]), effect_roles(["Max Fold Change", "p"])
    ({'OR_CRC': 'odds ratio', 'p_CRC': 'p'}, {})
    """
    exact = {header: role for header in headers if (role := effect_role(header))}
    if _is_complete(exact):
        return exact
    qualified: dict[str, dict[str, str]] = {}
    for header in headers if len(headers) <= _MOST_QUALIFIED_COLUMNS else ():
        for words, role in () if header in exact else _qualified_roles(header):
            qualified.setdefault(words, {})[header] = role
    bounds = {header: role for header, role in exact.items() if role in _INTERVALS}
    found = [own for own in qualified.values() if _is_complete(own | bounds)]
    roles = exact | {header: role for own in found for header, role in own.items()}
    # Of several such estimates without intervals, each is more likely a sample.
    n_estimates = sum(role in ESTIMATES for role in roles.values())
    is_clear = found and (n_estimates == 1 or _INTERVALS & set(roles.values()))
    return {header: roles[header] for header in headers if header in roles} if is_clear else {}


def _qualified_roles(header: str) -> Iterator[tuple[str, str]]:
    """Each way to read a header as a role with further words: those words, and the role."""
    for gap in re.finditer(r"[\W_]+", header):
        before, after = header[: gap.start()], header[gap.end() :]
        for known, words in ((before, after), (after, before)):
            if re.search(r"[^\W\d_]", words) and (role := effect_role(known)):
                yield header_letters(words), role


def _is_complete(roles: dict[str, str]) -> bool:
    estimates = [name for name, role in roles.items() if role in ESTIMATES]
    is_letter = list(map(header_letters, estimates)) == ["b"]  # Samples can be called B and P.
    has_uncertainty = ({"se"} if is_letter else _UNCERTAINTIES) & set(roles.values()) or any(
        WITH_SE.search(name) or _WITH_INTERVAL.fullmatch(header_letters(name)) for name in estimates
    )
    return bool(estimates and has_uncertainty)


def brought_effects(study: AnnData, name: str) -> pd.DataFrame:
    """A study's columns of effects; in a merged study, those of its original study `name`."""
    originals = merged_from(study)
    if not originals:
        return study.var[effect_columns(study.var.columns)]
    # `se_old_b` is of the study `old_b` if there is one, and not of `b`.
    longer = tuple(f"_{other}" for other in originals if other.endswith(f"_{name}"))
    headers = {
        header.removesuffix(f"_{name}"): header
        for header in map(str, study.var.columns)
        if header.endswith(f"_{name}") and not header.endswith(longer)
    }
    own = effect_columns(headers)
    return study.var[[headers[header] for header in own]].set_axis(own, axis=1)
