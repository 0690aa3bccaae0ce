"""The self-contained page of a comparison, and its charts."""

import math
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from featmatch.comparison.records import Methods
from featmatch.comparison.text import (
    count_findings,
    describe_samples,
    findings,
    ion_families,
    methods_paragraph,
)
from featmatch.model.arrays import Floats
from featmatch.model.wording import short_labels, shortened
from featmatch.views.charts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Axis,
    Chart,
    Labels,
    Layer,
    Line,
    NoChart,
    Points,
)
from featmatch.views.pair_facts import rounded_down
from featmatch.views.rendering import pack, render_page

_INTERVAL_WIDTH = float(ndtri(0.975))
"""Half a 95% interval, in standard errors."""
_MOST_ESTIMATES = 300_000
"""Effects of one feature in one study. This many take about 4.5 MB of the page."""
_MOST_STUDIES_PAIRED = 3
_MOST_LABELS, _LONGEST_LABEL = 8, 26
_CROWD, _SPOTS_PER_AXIS = 3000, 200
"""Of more points of one colour than a crowd, only the first on each spot of a grid is drawn."""
_CHARACTER_WIDTH, _LINE_HEIGHT, _LABEL_GAP = 0.0135, 0.045, 0.02
"""The room that a label takes, as parts of the axes."""
_FEATURE_COLUMNS = [
    *("id", "name", "names", "name_source", "mz", "rt", "method", "adduct", "polarity"),
    *("family_id", "family_role", "confidence", "n_studies", "effect", "se", "z", "i_squared"),
    *("p_value", "q_value", "p_value_corrected", "p_value_uncorrected"),
    *("p_value_random_effects", "replicates"),
    *("single_study", "name_conflict", "depends_on_dilution", "split_peak", "high_in_blanks"),
]
_ESTIMATE_COLUMNS = ["id", "effect", "se", "p_value", "log2_fold_change"]
_SOURCES = {"summary": "from its summary", "table": "from its table"}


def comparison_page(effects: pd.DataFrame, methods: Methods) -> str:
    question = methods.question
    effects = effects.reset_index(drop=True)
    counts, is_hit = count_findings(effects, question.fdr), effects["q_value"] <= question.fdr
    n_detailed = int((effects["n_studies"].cumsum() <= _MOST_ESTIMATES).sum())
    estimates = _estimates(effects[:n_detailed], methods)
    digits, labels = _effect_digits(estimates), _study_labels(methods)
    features = effects.filter(_FEATURE_COLUMNS).assign(is_hit=is_hit)
    content = {
        "fdr": question.fdr,
        "unit": question.unit,
        "digits": digits,
        "interval_width": _INTERVAL_WIDTH,
        "positive_side": _positive_side(methods),
        "studies": [
            {
                "label": labels[study.name],
                "unit": study.unit,
                "source": _SOURCES.get(study.source),
                "is_selected": study.is_selected,
            }
            for study in methods.studies
        ],
        "features": _rounded(features, digits),
        "estimates": _rounded(estimates, digits),
    }
    return render_page(
        "compare",
        packed=pack(content),
        question=question,
        counts=counts,
        findings=findings(counts, question.fdr),
        cautions=[*methods.cautions, *methods.warnings],
        n_conflicts=int((effects["name_conflict"] & (is_hit | effects["replicates"])).sum()),
        n_dependent=int(effects["depends_on_dilution"].sum()),
        n_detailed=n_detailed if n_detailed < len(effects) else None,
        studies={study.name: describe_samples(study) for study in methods.studies},
        charts=[volcano_chart(effects, methods), *_study_against_study(effects, methods)],
        methods=methods_paragraph(methods),
    )


def _estimates(effects: pd.DataFrame, methods: Methods) -> pd.DataFrame:
    """A row for each `feature` and each `study` that gives it an effect, both by their places."""
    parts = []
    for place, study in enumerate(methods.studies):
        own = effects.reindex(columns=[f"{column}_{study.name}" for column in _ESTIMATE_COLUMNS])
        own = own.set_axis(_ESTIMATE_COLUMNS, axis=1).astype({"id": object})
        parts.append(own.assign(feature=np.arange(len(own)), study=place))
    return pd.concat(parts, ignore_index=True).dropna(subset="effect")


def _effect_digits(estimates: pd.DataFrame) -> int:
    """The decimals that show two digits of a typical standard error, in the finest study."""
    typical = estimates.groupby("study")["se"].median().min()
    return max(2, 1 - math.floor(math.log10(typical))) if typical > 0 else 2


def _rounded(table: pd.DataFrame, digits: int) -> pd.DataFrame:
    """Without the digits that the page does not show."""
    places = {"mz": 4, "rt": 2, "z": 2, "i_squared": 2, "log2_fold_change": 2}
    table = table.round(places | {"effect": digits + 1, "se": digits + 1})
    for name in table.columns[table.columns.str.startswith(("p_value", "q_value"))]:
        table[name] = [float(f"{value:.1e}") for value in table[name]]
    if "confidence" in table:
        table["confidence"] = rounded_down(table["confidence"])
    return table


def _study_labels(methods: Methods) -> dict[str, str]:
    return short_labels(study.name for study in methods.studies)


def _positive_side(methods: Methods) -> str:
    question = methods.question
    if question.contrast:
        return "in cases"
    return f"at higher {question.outcome}" if question.outcome else "with the outcome"


def volcano_chart(effects: pd.DataFrame, methods: Methods) -> Chart | NoChart:
    """Each tested feature's effect against its p-value, with the strongest hits labelled."""
    title, unit = "Volcano plot", methods.question.unit
    tested = effects[effects["p_value"].notna()]
    if tested.empty:
        return NoChart(title, "No feature has a p-value.")
    xs = tested["effect" if unit else "z"].to_numpy(float)
    ys = -np.log10(tested["p_value"].clip(lower=1e-300).to_numpy(float))
    x = Axis.around(f"Effect ({shortened(unit, 45)})" if unit else "z", xs, -xs, 0)
    y = Axis.around("-log10 p", 1.06 * ys, 0)
    is_top = (tested["q_value"] <= methods.question.fdr) & ~ion_families(tested).duplicated()
    top = np.flatnonzero(is_top & np.isfinite(xs))[:_MOST_LABELS]
    texts = {row: shortened(_label(tested.iloc[row]), _LONGEST_LABEL) for row in top.tolist()}
    caption = (
        f"Each point is a feature. Right of zero there is more of it {_positive_side(methods)}."
    )
    if any(text.endswith("?") for text in texts.values()):
        caption += " A question mark follows a name on which the studies disagree."
    layers = [*_by_finding(tested, xs, ys, x, y, methods), *_labelled(xs, ys, texts, x, y)]
    return Chart(f"{title} of {shortened(methods.question.title, 100)}", caption, x, y, layers)


def _label(feature: pd.Series) -> str:
    if pd.isna(feature["name"]):
        return feature["id"]
    return feature["name"] + "?" * bool(feature["name_conflict"])


class _Spot(NamedTuple):
    """The room that a point's label takes, in parts of the axes."""

    point: int
    text: str
    left: float
    right: float
    height: float

    def overlaps(self, other: "_Spot") -> bool:
        is_level = abs(self.height - other.height) < 0.99 * _LINE_HEIGHT
        return is_level and self.left < other.right and other.left < self.right


def _labelled(xs: Floats, ys: Floats, texts: dict[int, str], x: Axis, y: Axis) -> Iterator[Layer]:
    """Labels for some of the points, and the lines that lead to them.

    Each takes the spot nearby that covers the fewest points. It is left out if every spot is taken.
    """
    across, up = x.share(xs), y.share(ys)
    placed: list[_Spot] = []

    def cost(spot: _Spot) -> float:
        is_covered = (across > spot.left) & (across < spot.right)
        is_covered &= np.abs(up - spot.height) < 0.6 * _LINE_HEIGHT
        return is_covered.sum() + abs(spot.height - up[spot.point]) / _LINE_HEIGHT / 4

    for point, text in texts.items():
        width = _CHARACTER_WIDTH * len(text)
        lefts = across[point] + _LABEL_GAP, across[point] - _LABEL_GAP - width
        heights = up[point] + _LINE_HEIGHT * np.arange(-3, 4)
        spots = [
            _Spot(point, text, left, left + width, height)
            for left, height in product(lefts, heights)
            if 0 < left < 1 - width and _LINE_HEIGHT / 2 < height < 1 - _LINE_HEIGHT / 2
        ]
        if free := [spot for spot in spots if not any(map(spot.overlaps, placed))]:
            placed.append(min(free, key=cost))

    for anchor in ("start", "end"):
        own = [spot for spot in placed if (spot.left > across[spot.point]) == (anchor == "start")]
        if own:
            points, gap = [spot.point for spot in own], np.full(len(own), np.nan)
            at_x = x.value(np.array([s.left if anchor == "start" else s.right for s in own]))
            at_y = y.value(np.array([spot.height for spot in own]))
            line_x, line_y = np.c_[xs[points], at_x, gap], np.c_[ys[points], at_y, gap]
            yield Line(line_x.ravel(), line_y.ravel(), GREY)
            yield Labels(at_x, at_y, tuple(spot.text for spot in own), anchor)


def _study_against_study(effects: pd.DataFrame, methods: Methods) -> Iterator[Chart | NoChart]:
    largest = sorted(methods.studies, key=lambda study: -study.n_subjects)[:_MOST_STUDIES_PAIRED]
    labels = _study_labels(methods)
    for one, other in combinations(largest, 2):
        title = f"{labels[other.name]} against {labels[one.name]}"
        columns = [f"effect_{study.name}" for study in (one, other)]
        both = effects.dropna(subset=columns)
        if both.empty:
            yield NoChart(title, "No feature was tested in both.")
            continue
        xs, ys = both[columns].to_numpy(float).T
        are_alike = one.unit == other.unit
        x, y = (
            Axis.around(
                f"Effect in {labels[study.name]} ({shortened(study.unit, 25)})",
                *((xs, ys) if are_alike else (own,)),
                0,
            )
            for study, own in ((one, xs), (other, ys))
        )
        ends = np.array([x.low, x.high])
        equal = [Line(ends, ends, INK, "Equal", is_dashed=True)] if are_alike else []
        caption = (
            f"Of the {len(both):,} features with an effect in both, "
            f"{np.mean(xs * ys > 0):.0%} have the same direction."
        )
        yield Chart(title, caption, x, y, [*_by_finding(both, xs, ys, x, y, methods), *equal])


def _by_finding(
    rows: pd.DataFrame, xs: Floats, ys: Floats, x: Axis, y: Axis, methods: Methods
) -> Iterator[Points]:
    """The points of each kind of finding, but in a crowd not those that others would hide."""
    is_hit, replicates = rows["q_value"] <= methods.question.fdr, rows["replicates"]
    spots = np.floor(_SPOTS_PER_AXIS * x.share(xs)) + np.floor(_SPOTS_PER_AXIS * y.share(ys)) * 1j
    for is_kind, colour, label in (
        (~is_hit & ~replicates, GREY, "No hit"),
        (is_hit & ~replicates, BLUE, "Hit"),
        (replicates, ORANGE, "Replicates"),
    ):
        own = np.flatnonzero(is_kind.to_numpy(bool) & np.isfinite(spots))
        if len(own) > _CROWD:
            own = own[np.sort(np.unique(spots[own], return_index=True)[1])]
        if len(own):
            yield Points(xs[own], ys[own], colour, label, rows=rows.index.to_numpy()[own])


def forest_chart(feature: pd.Series, methods: Methods) -> Chart | NoChart:
    """One feature's effect and interval in each study, and over all. The page has its own copy."""
    title, unit, labels = _label(feature), methods.question.unit, _study_labels(methods)
    studies = [study for study in methods.studies if pd.notna(feature[f"effect_{study.name}"])]
    if not studies:
        return NoChart(title, "No study could test this feature.")
    names = [labels[s.name] + ("" if s.unit == unit else f" ({s.unit})") for s in studies]
    suffixes = [f"_{study.name}" for study in studies]
    kinds = ["selected" if s.is_selected else "study" for s in studies]
    if pd.notna(feature["effect"]) and kinds.count("study") > 1:
        names, suffixes, kinds = [*names, "Combined"], [*suffixes, ""], [*kinds, "combined"]
    effect, se = (
        feature[[column + suffix for suffix in suffixes]].to_numpy(float)
        for column in ("effect", "se")
    )
    place, reach = np.arange(len(effect), dtype=float), _INTERVAL_WIDTH * se
    ends = np.column_stack([effect - reach, effect + reach, np.nan * reach]).ravel()
    y = Axis("", len(effect) - 0.3, -0.7, categories=tuple(names))
    layers: list[Layer] = [
        Line(np.zeros(2), np.array([y.low, y.high]), GREY, is_dashed=True),
        Line(ends, place.repeat(3), INK, "95% interval"),
    ]
    for kind, colour, label in (
        ("study", BLUE, "Study"),
        ("selected", GREY, "Selected list, not combined"),
        ("combined", ORANGE, "Random-effects estimate"),
    ):
        if (own := np.array(kinds) == kind).any():
            layers.append(Points(effect[own], place[own], colour, label, kind == "combined"))
    is_one_unit = all(study.unit == unit for study in studies)
    x = Axis.around(f"Effect ({shortened(unit, 45)})" if is_one_unit else "Effect", ends, effect, 0)
    return Chart(shortened(title, 120), "", x, y, layers)
