"""The effects that studies brought: in a summary, from a model of their own, or in a paper."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import bdtr, ndtri

from featmatch.comparison.records import SD, SD_PER_UNIT, STUDY_COLUMNS, StudyDesign, StudyEffects
from featmatch.comparison.statistics import p_values, z_scores
from featmatch.model.columns import as_number, as_text
from featmatch.model.effects import (
    ESTIMATES,
    SUMMARY_MARK,
    WITH_SE,
    effect_role,
    effect_roles,
    header_letters,
)
from featmatch.model.errors import InputError
from featmatch.model.wording import quoted
from featmatch.outcomes import Contrast, control_among

DIRECTIONS = ("same", "reversed")

_LIST_MARK = " | "
_SUMMARY_HEADERS = {
    name: "effect" if name == "effect" else f"effect_{name}" for name in STUDY_COLUMNS
}
_NUMBER = re.compile(r"(?:(?<![\d.])-)?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2014\u2010\u00b7⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "----.-0123456789")
_POWER_OF_TEN = r"\s*[x\u00d7*]\s*10\^?\s*(?=-)"
_AGAINST = re.compile(r"\s+(?:vs?\.?|versus|against)\s+|_vs_", re.IGNORECASE)
_T_TEST = re.compile("t(val(ue)?|score|stat(istic)?)?|pr?t")
_UNSELECTED_P_VALUE, _FEWEST_UNSELECTED = 0.1, 0.25
"""A table of all features has many p-values above the first. A list has under the second share."""
_ROUNDING = 0.05
"""How far a coefficient and the log of its printed ratio may differ, on average."""
_CLEAR_Z = 2.0
_OPPOSITE_SHARE, _OPPOSITE_P_VALUE = 0.8, 0.002


def as_summary(study: StudyEffects) -> pd.DataFrame:
    """A study's effects under the headers that `read_effects` knows, with what was compared."""
    design = study.design
    table = study.table.dropna(axis=1, how="all").rename(columns=_SUMMARY_HEADERS)
    texts = {
        SUMMARY_MARK: SD if design.contrast else SD_PER_UNIT,
        "effect_outcome": design.outcome,
        "effect_cases": design.contrast and _LIST_MARK.join(design.contrast.cases),
        "effect_controls": design.contrast and _LIST_MARK.join(design.contrast.controls),
        "effect_adjusted_for": _LIST_MARK.join(design.adjusted_for),
    }
    return table.assign(**{header: text for header, text in texts.items() if text})


def read_effects(name: str, columns: pd.DataFrame, ids: pd.Series) -> StudyEffects:
    """From a study's columns of effects. Messages call the features by the study's own `ids`."""
    source = _Columns(name, columns.reset_index(drop=True), ids)
    design, table = _from_summary(source) if SUMMARY_MARK in columns else _from_model(source)
    return StudyEffects(design, table.reindex(columns=STUDY_COLUMNS))


class _Columns:
    """One study's columns, and the errors that name them."""

    def __init__(self, study: str, table: pd.DataFrame, ids: pd.Series) -> None:
        self.study, self.table, self._ids = study, table, ids
        self.roles = effect_roles(list(map(str, table)))

    def error(self, message: str) -> InputError:
        return InputError(f"The effects of {self.study}: {message}")

    def refuse(self, is_wrong: pd.Series, header: str, why: str) -> None:
        if is_wrong.any():
            row = int(np.argmax(is_wrong))
            cell = str(self.table[header].iloc[row])
            raise self.error(
                f"feature {self._ids.iloc[row]!r} has {cell!r} in the column {header!r}, {why}. "
                "Correct it, or leave it empty."
            )

    def headers(self, *roles: str) -> list[str]:
        """The columns with any of these roles, without copies."""
        found = [name for name, role in self.roles.items() if role in roles]
        return list(self.table[found].T.drop_duplicates().index) if len(found) > 1 else found

    def header(self, *roles: str) -> str | None:
        """The one column with any of these roles. A robust standard error is preferred."""
        found = self.headers(*roles)
        found = [name for name in found if "robust" in name.casefold()] or found
        # Beside another estimate, `B` is limma's log odds that there is an effect.
        found = [name for name in found if name != "B"] or found
        if len(found) > 1:
            raise self.error(f"{quoted(found)} could each be meant. Keep one of them.")
        return found[0] if found else None

    def numbers(self, header: str | None, width: int = 1) -> pd.DataFrame:
        """The first numbers in each cell, as in "1.5 (1.1-2.0)" or "<0.001"; NaN for a lack."""
        if header is None:
            return pd.DataFrame(np.nan, index=self.table.index, columns=range(width))
        column = self.table[header]
        if column.dtype.kind in "fiu":
            return column.astype(float).to_frame(0).reindex(columns=range(width))
        text = as_text(column).fillna("").str.lower().str.translate(_TYPOGRAPHY)
        text = text.str.replace(_POWER_OF_TEN, "e", regex=True).str.replace(
            r"9\d ?%", "", regex=True
        )
        if not text.str.contains(".", regex=False).any():
            text = text.str.replace(r"(?<=\d),(?=\d)", ".", regex=True)
        cells = [list(map(float, _NUMBER.findall(cell))) for cell in text]
        return pd.DataFrame(cells, index=column.index, dtype=float).reindex(columns=range(width))

    def number(self, *roles: str) -> pd.Series:
        return self.numbers(self.header(*roles))[0]

    def text(self, header: str | None) -> str:
        """What a column says in every row."""
        said = as_text(self.table[header]).dropna().unique() if header in self.table else []
        if len(said) > 1:
            raise self.error(
                f"the column {header!r} has both {quoted(said[:2])}. A table must hold one "
                "comparison."
            )
        return "".join(said).strip()


def _from_summary(source: _Columns) -> tuple[StudyDesign, pd.DataFrame]:
    given = source.table.reindex(columns=list(_SUMMARY_HEADERS.values()))
    table = given.apply(as_number).set_axis(STUDY_COLUMNS, axis=1)
    for name, header in _SUMMARY_HEADERS.items():
        is_needed = name in ("effect", "se", "p_value")
        if is_needed and header not in source.table:
            raise source.error(f"the column {header!r} is missing. Summarise the study again.")
        is_wrong = given[header].notna() & ~np.isfinite(table[name])
        is_wrong |= is_needed & table[name].isna() & table["effect"].notna()
        is_wrong |= name.endswith("se") & (table[name] <= 0)
        is_wrong |= name.endswith("p_value") & ((table[name] < 0) | (table[name] > 1))
        source.refuse(is_wrong, header, "which featmatch cannot have written")

    kind, outcome = source.text(SUMMARY_MARK), source.text("effect_outcome")
    cases, controls, terms = (
        list(filter(None, source.text(f"effect_{name}").split(_LIST_MARK)))
        for name in ("cases", "controls", "adjusted_for")
    )
    has_groups = bool(cases and controls)
    if table["effect"].notna().any() and kind != (SD if has_groups else SD_PER_UNIT):
        raise source.error("they no longer say what was compared. Summarise the study again.")
    n_subjects, n_cases = table[["n_subjects", "n_cases"]].max().fillna(0).astype(int)
    design = StudyDesign(
        name=source.study,
        source="summary",
        unit=SD if has_groups else f"{SD_PER_UNIT} of {outcome}",
        outcome=outcome,
        contrast=Contrast(cases, controls) if has_groups else None,
        n_subjects=n_subjects,
        n_cases=n_cases if has_groups else None,
        adjusted_for=(*terms,),
    )
    return design, table.where(table["effect"].notna())


def _from_model(source: _Columns) -> tuple[StudyDesign, pd.DataFrame]:
    """Ratios become logs. The p-value is the table's own, where it gives one exactly."""
    ratio = source.header(*(role for role in ESTIMATES if _is_ratio(role)))
    linear = source.header(*(role for role in ESTIMATES if not _is_ratio(role)))
    header = linear or ratio
    assert header is not None
    exact_p, most_p = _stated_p_values(source)
    z = source.number("z").abs().fillna(-ndtri(exact_p / 2))
    least_z = -ndtri(most_p.where(most_p < 1) / 2)
    lower, upper, reach = _interval(source, [name for name in (linear, ratio) if name])
    se_header = header if WITH_SE.search(header) else source.header("se")
    se = source.numbers(se_header, 2)[int(se_header == header)]
    if se_header:
        source.refuse(se < 0, se_header, "which is no standard error")
    se = se.fillna(source.number("variance").clip(lower=0) ** 0.5)

    # From here on, the logs of ratios are natural ones.
    base = np.log(2) if linear and _is_base_2(linear, source.roles[linear]) else 1.0
    effect = base * source.numbers(linear)[0] if linear else _log_ratios(source, header)
    role, is_logged = source.roles[ratio or header], not linear
    if linear and ratio:
        if (effect - _log_ratios(source, ratio)).abs().mean() > _ROUNDING:
            raise source.error(f"{quoted([linear, ratio])} could each be meant. Keep one of them.")
    elif role == "coefficient" and _are_ratios(effect, lower, upper, se * z):
        effect, role, is_logged = np.log(effect), "ratio", True

    # Beside a coefficient and its ratio, the interval may be that of either.
    logs = np.log(lower.where(lower > 0)), np.log(upper.where(upper > 0))
    lower, upper, se = base * lower, base * upper, base * se
    misses = [((low + high) / 2 - effect).abs().mean() for low, high in (logs, (lower, upper))]
    if is_logged or (ratio and misses[0] < misses[1]):
        lower, upper = logs
    source.refuse((effect < lower - 1e-9) | (effect > upper + 1e-9), header, "outside its interval")
    if is_logged and se_header:
        implied = ((upper - lower) / (2 * reach)).fillna(effect.abs() / z.where(z > 0))
        se = _se_of_log(source, se_header, se, effect, implied.fillna(effect.abs() / least_z))
    for further in (
        (upper - lower) / (2 * reach),
        effect.abs() / z.where(z > 0),
        effect.abs() / least_z,
    ):
        se = se.where(se > 0, further)
    se = se.where(se > 0)
    p_value = exact_p.fillna(pd.Series(p_values(z.fillna(effect / se).to_numpy()), effect.index))
    p_value = p_value.fillna(most_p)
    table = pd.DataFrame({"effect": effect, "se": se, "p_value": p_value})
    table = table.where(np.isfinite(effect) & p_value.notna())

    if role.endswith("fold change"):
        table[["effect", "se"]] /= np.log(2)
        table["log2_fold_change"] = table["effect"]
    known = table["p_value"].dropna()
    design = StudyDesign(
        name=source.study,
        source="table",
        unit=_unit(source, role, ratio or header),
        contrast=_stated_contrast(source),
        n_subjects=int(source.number("n").fillna(0).max()),
        is_selected=bool((known > _UNSELECTED_P_VALUE).mean() < _FEWEST_UNSELECTED),
    )
    return design, table


def _is_ratio(role: str) -> bool:
    return role.endswith(("ratio", "fold change")) and not role.startswith("log ")


def _log_ratios(source: _Columns, header: str) -> pd.Series:
    ratios = source.numbers(header)[0]
    if source.roles[header] == "fold change":  # Some programs write a halving as -2.
        ratios = ratios.mask(ratios <= -1, -1 / ratios)
    source.refuse(ratios < 0, header, "but a ratio cannot be negative")
    return np.log(ratios.where(ratios > 0))


def _is_base_2(header: str, role: str) -> bool:
    letters = header_letters(header)
    return "log2" in letters or (role == "log fold change" and "log" in letters)


def _are_ratios(estimate: pd.Series, lower: pd.Series, upper: pd.Series, size: pd.Series) -> bool:
    """Whether estimates were exponentiated under their old header, as by broom or Stata's `eform`.

    Then they are the geometric mean of their interval, and not its middle. Without an interval,
    the `size` that the standard error and the test imply is not the estimate's own.
    """
    if not (estimate.dropna() > 0).all():
        return False
    if (lower + upper).notna().any():
        geometric = np.sqrt((lower * upper).clip(lower=0))
        return 3 * _distance(geometric, estimate) < _distance((lower + upper) / 2, estimate)
    of_log = np.log(estimate).abs()
    as_ratio = min(_distance(size, of_log), _distance(size, of_log * estimate))
    return as_ratio < _distance(size, estimate)


def _distance(one: pd.Series, other: pd.Series) -> float:
    return float((one - other).abs().sum())


def _stated_p_values(source: _Columns) -> tuple[pd.Series, pd.Series]:
    """The exact p-values; and upper bounds on all, from "<0.001", "0.000" or a q-value."""
    exact = most = source.numbers(None)[0]
    for role in ("q", "p"):
        if (header := source.header(role)) is None:
            continue
        stated, text = source.numbers(header)[0], as_text(source.table[header]).fillna("")
        source.refuse((stated < 0) | (stated > 1), header, "which is no p-value")
        stated = stated.mask(text.str.contains(">"), 1)
        most = stated.mask(stated == 0, stated[stated > 0].min()).fillna(most)
        if role == "p":
            exact = stated.where((stated > 0) & ~text.str.contains("[<>\u2264]"))
    return exact, most


def _interval(source: _Columns, estimates: Sequence[str]) -> tuple[pd.Series, pd.Series, float]:
    """The bounds as given, and how many standard errors each lies from the estimate."""
    # A coefficient and its ratio may each have an interval, and either will do.
    headers = [
        next(iter(source.headers(role)), None) if len(estimates) > 1 else source.header(role)
        for role in ("lower", "upper", "interval")
    ]
    lower, upper = (source.numbers(header)[0] for header in headers[:2])
    within = [
        source.numbers(header, 3)[[1, 2]].dropna().reindex(lower.index) for header in estimates
    ]
    for bounds in (source.numbers(headers[2], 2), *within):
        lower, upper = lower.fillna(bounds.iloc[:, 0]), upper.fillna(bounds.iloc[:, 1])
    level = re.search(r"(?<!\d)9[09](?![\d])", " ".join(filter(None, [*headers, *estimates])))
    return lower, upper, float(ndtri(0.5 + int(level[0] if level else 95) / 200))


def _se_of_log(
    source: _Columns, header: str, se: pd.Series, log_ratio: pd.Series, implied: pd.Series
) -> pd.Series:
    """Beside a ratio, Stata's standard error is that of the ratio, and R's that of its log.

    The one counts that agrees with what the interval or the test has `implied`; else the header.
    """
    of_ratio, letters = se / np.exp(log_ratio), header_letters(header)
    if implied.notna().any():
        return min(se, of_ratio, key=lambda given: (given / implied - 1).abs().median())
    if re.search("log|ln|coef|beta|stderror", letters):
        return se
    if letters.endswith("stderr"):
        return of_ratio
    raise source.error(
        f"{header!r} could be the standard error of the ratio or of its log. Add the interval or "
        "the p-value, or call the column 'SE log OR' or the like."
    )


def _unit(source: _Columns, role: str, header: str) -> str:
    """The kind of the effects. Only those of one kind are pooled."""
    unit = f"log {role}" if _is_ratio(role) else role
    if role.endswith("fold change"):
        unit = "log2 fold change"
    elif role == "standardised difference":
        unit = SD
    elif header_letters(header) == "expcoef":  # The header of R's package survival.
        unit = "log hazard ratio"
    elif role == "coefficient" and any(map(_T_TEST.fullmatch, map(header_letters, source.roles))):
        unit = "coefficient with a t-test"  # Of a linear model, and so no log odds ratio.
    if effect_role(header) is None:  # Its further words may name another contrast.
        return f"{unit} headed {header!r}"
    per = re.search(r"(?<![a-z])per[\W_]+(?:(?:1|one)[\W_]+)?([^\W_]+)", header, re.IGNORECASE)
    return unit + (f" per {per[1].lower().replace('sd', 'SD')}" if per else "")


def _stated_contrast(source: _Columns) -> Contrast | None:
    """From columns `case` and `control`, or from a `comparison` such as "CD vs healthy"."""
    headers = [source.header("cases"), source.header("controls")]
    # Under these headers, numbers are each group's size or mean.
    sides = [source.text(h) for h in headers if h and as_number(source.table[h]).isna().all()]
    if len(sides) < 2:
        sides = _AGAINST.split(source.text(source.header("comparison")))
    return Contrast(sides[:1], sides[1:]) if len(sides) == 2 and all(sides) else None


def with_selected(studies: Sequence[StudyEffects], names: Collection[str]) -> list[StudyEffects]:
    """The studies, of which exactly the named ones are lists selected for significance."""
    return [
        replace(study, design=replace(study.design, is_selected=study.design.name in names))
        for study in studies
    ]


def in_one_direction(
    studies: Sequence[StudyEffects], asked: Contrast | None, directions: Mapping[str, str]
) -> list[StudyEffects]:
    """The studies, with those turned that compared the classes the other way round.

    Each is set against the question as `asked`, or else against the first that says what it
    compared. One that does not say is taken as it is, unless its effects speak against that.
    """
    done: dict[str, StudyEffects] = {}
    cases, controls = (_folded(asked.cases), _folded(asked.controls)) if asked else (set(), set())
    for study in sorted(studies, key=lambda one: (one.design.source != "samples", _is_mute(one))):
        design, others = study.design, list(done.values())
        if design.name in directions:
            is_reversed = directions[design.name] == "reversed"
        elif design.source == "samples":
            is_reversed = False
        elif _is_mute(study):
            _refuse_opposite_effects(study, others)
            is_reversed = False
        else:
            is_reversed = _is_reversed(design, cases, controls, [one.design for one in others])
        done[design.name] = study = _turned(study) if is_reversed else study
        if contrast := study.design.contrast:
            cases, controls = cases | _folded(contrast.cases), controls | _folded(contrast.controls)
    return [done[study.design.name] for study in studies]


def _is_mute(study: StudyEffects) -> bool:
    return study.design.contrast is None and study.design.outcome is None


def _folded(classes: Sequence[str]) -> set[str]:
    return {label.casefold() for label in classes}


def _is_reversed(
    design: StudyDesign, cases: set[str], controls: set[str], others: Sequence[StudyDesign]
) -> bool:
    """Whether a study's cases are the others' controls, by the names of the classes."""
    numeric = {one.unit.casefold() for one in others if one.outcome and not one.contrast}
    if design.contrast is None:
        if not (cases or controls) and numeric <= {design.unit.casefold()}:
            return False
    elif not numeric:
        own_cases, own_controls = _folded(design.contrast.cases), _folded(design.contrast.controls)
        is_same = bool(own_cases & cases or own_controls & controls)
        is_opposite = bool(own_cases & controls or own_controls & cases)
        if not (cases or controls):
            return False
        # CD against UC shares a class with UC against healthy, and yet is not its reverse.
        if is_same != is_opposite and (
            is_same or (own_cases <= controls and own_controls <= cases)
        ):
            return is_opposite
        sides = _control_side(own_cases, own_controls), _control_side(cases, controls)
        if all(sides) and (sides[0] != sides[1] if is_opposite else not is_same):
            return sides[0] != sides[1]
    compared = str(design.contrast or design.outcome)
    earlier = [str(one.contrast or one.outcome) for one in others if one.contrast or one.outcome]
    raise InputError(
        f"{design.name} compared {compared}, and the names do not say how that relates to "
        f"{earlier[0] if earlier else '--case and --control'}. If both ask the same, add "
        f"--direction {design.name}=same or {design.name}=reversed."
    )


def _control_side(cases: set[str], controls: set[str]) -> int:
    """1 if the names show the controls to be controls, -1 if they show the cases to be; else 0."""
    found = {control_among(case, control) for case in cases for control in controls} - {None}
    return int(bool(found) and found <= controls) - int(bool(found) and found <= cases)


def _refuse_opposite_effects(study: StudyEffects, others: Sequence[StudyEffects]) -> None:
    if not others:
        return
    own, *rest = (
        np.nan_to_num(z_scores(*one.table[["effect", "p_value"]].to_numpy().T))
        for one in (study, *others)
    )
    theirs = np.sum(rest, axis=0) / np.sqrt(np.maximum(np.count_nonzero(rest, axis=0), 1))
    is_clear = np.minimum(np.abs(own), np.abs(theirs)) > _CLEAR_Z
    n_clear, n_opposite = int(is_clear.sum()), int((own * theirs < 0)[is_clear].sum())
    is_beyond_chance = bdtr(n_clear - n_opposite, n_clear, 0.5) < _OPPOSITE_P_VALUE
    if is_beyond_chance and n_opposite >= _OPPOSITE_SHARE * n_clear:
        name = study.design.name
        raise InputError(
            f"{name} does not say what it compared, and {n_opposite:,} of its {n_clear:,} clear "
            "effects are opposite to the other studies'. If it compared the classes the other way "
            f"round, add --direction {name}=reversed; if not, --direction {name}=same."
        )


def _turned(study: StudyEffects) -> StudyEffects:
    design, table = study.design, study.table.copy()
    table[["effect", "log2_fold_change", "uncorrected", "level_z"]] *= -1
    table["level_ratio"] **= -1
    turned = replace(
        design,
        contrast=design.contrast and Contrast(design.contrast.controls, design.contrast.cases),
        n_cases=design.n_cases and (design.n_samples or design.n_subjects) - design.n_cases,
        is_reversed=True,
    )
    return StudyEffects(turned, table)
