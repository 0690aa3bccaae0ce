"""The plot of an association analysis."""

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

if TYPE_CHECKING:
    from featmatch.association.result import Association

_FEATURES_SHOWN = 20
_COMPONENT_COLOURS = ("#0072b2", "#e69f00", "#009e73")


def draw(result: "Association") -> Figure:
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels = figure.subplot_mosaic([["loadings", "profiles"], ["loadings", "auc"]])
    colours = _COMPONENT_COLOURS[: result.rank]
    _draw_loadings(panels["loadings"], result, colours)
    _draw_profiles(panels["profiles"], result, colours)
    _draw_auc(panels["auc"], result)
    for panel in panels.values():
        panel.spines[["top", "right"]].set_visible(False)
    contrast = f"{', '.join(result.cases)} against {', '.join(result.controls)}"
    figure.suptitle(_fitted(contrast, 80), parse_math=False)
    return figure


def save(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings():
        # A character that the font lacks shows as a box; the tables hold the full text.
        warnings.filterwarnings("ignore", message="Glyph .* missing|Matplotlib currently does not")
        figure.savefig(path, dpi=120)


def _draw_loadings(panel: Axes, result: "Association", colours: tuple[str, ...]) -> None:
    top = result.loadings.head(_FEATURES_SHOWN)
    rows, height = np.arange(len(top)), 0.8 / len(colours)
    for k, colour in enumerate(colours):
        offset = (k + 0.5) * height - 0.4
        panel.barh(rows + offset, top[f"loading_{k + 1}"], height, color=colour)
    names = top["name"].astype(object).where(top["name"].notna(), top["id"])
    panel.set_yticks(rows, [_fitted(name, 32) for name in names], parse_math=False, fontsize=9)
    panel.invert_yaxis()
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set(title="Most important features", xlabel="Loading")


def _draw_profiles(panel: Axes, result: "Association", colours: tuple[str, ...]) -> None:
    profiles = result.time_profiles
    for k, colour in enumerate(colours, 1):
        panel.plot(profiles[f"profile_{k}"], "o-", color=colour, label=f"Component {k}")
    ticks = profiles["time_point"].iloc[:: (len(profiles) - 1) // 6 + 1]
    panel.set_xticks(ticks.index, [_fitted(tick, 12) for tick in ticks], parse_math=False)
    panel.set_xlabel(_fitted(result.question.time, 40), parse_math=False)
    panel.axhline(0, color="black", linewidth=0.8)
    panel.set(title="Time profiles", ylabel="Weight")
    panel.legend(frameon=False, fontsize=9)


def _draw_auc(panel: Axes, result: "Association") -> None:
    if result.p_value is not None:
        label = f"Permuted (p = {result.p_value:.2g})"
        panel.hist(result.null_auc, np.linspace(0, 1, 41).tolist(), color="0.75", label=label)
    panel.axvline(result.auc, color="#d55e00", label=f"Low rank {result.auc:.2f}")
    panel.axvline(
        result.flattened_auc, color="black", ls="--", label=f"Flattened {result.flattened_auc:.2f}"
    )
    panel.set(title="Held-out subjects", xlabel="AUC", ylabel="Permutations", xlim=(0, 1.01))
    panel.margins(y=0.5)
    panel.legend(frameon=False, fontsize=9, loc="upper left")


def _fitted(text: object, width: int) -> str:
    line = re.sub(r"\s+", " ", str(text))
    return line if len(line) <= width else line[: width - 1] + "…"
