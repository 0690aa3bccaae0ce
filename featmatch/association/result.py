"""The result of an association analysis, its plot and its files."""

import json
import os
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featmatch import __version__
from featmatch.association.roster import Question
from featmatch.export.output_folder import OutputFolder
from featmatch.export.tables import write_csv
from featmatch.model.wording import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FILES = ("loadings.csv", "time_profiles.csv", "subjects.csv", "association.png", "association.json")
_FORMAT_VERSION = 1
_SIGNIFICANCE = 0.05

_FEATURES_SHOWN = 20
_COMPONENT_COLOURS = ("#0072b2", "#e69f00", "#009e73")


@dataclass(frozen=True, repr=False)
class Association:
    """What predicts an outcome, and how well.

    Attributes
    ----------
    auc, flattened_auc, null_auc
        How often a held-out case outscores a held-out control of the same study and fold: for the
        low-rank model, for ridge on the flattened matrices, and for each permutation.
    split_auc
        The low-rank AUC of each split into folds. `auc` and `flattened_auc` are means over these.
    rank, penalty
        Of the model fitted to all subjects, which the loadings and profiles describe.
    loadings
        One row per feature, by falling `importance` (the norm of its coefficients).
    time_profiles
        One row per time point. The sum over k of `loading_k * profile_k` is the log odds of being
        a case, per standard deviation of that feature at that time.
    subjects
        Every subject, with the first split's held-out scores or why they were `left_out`.
    notes
        How times, missing visits and values were treated.
    """

    auc: float
    flattened_auc: float
    split_auc: NDArray[np.float64]
    null_auc: NDArray[np.float64]
    rank: int
    penalty: float
    loadings: pd.DataFrame
    time_profiles: pd.DataFrame
    subjects: pd.DataFrame
    cases: list[str]
    controls: list[str]
    notes: list[str]
    question: Question

    @property
    def p_value(self) -> float | None:
        """The share of all runs, the real one included, that reach its AUC, if permuted."""
        reached = int(np.sum(self.null_auc >= self.auc - 1e-12))
        return (1 + reached) / (1 + len(self.null_auc)) if len(self.null_auc) else None

    def summary(self) -> str:
        """The result and the notes, in words."""
        n_cases, n_controls = self._counts()
        splits = self.split_auc
        spread = f" ({splits.min():.3f} to {splits.max():.3f} over {len(splits)} splits)"
        lines = [
            f"{n_cases} cases ({', '.join(self.cases)}) against {n_controls} controls "
            f"({', '.join(self.controls)}), {len(self.loadings):,} features x "
            f"{len(self.time_profiles)} time points",
            f"  Held-out AUC, low-rank model   {self.auc:.3f}{spread if len(splits) > 1 else ''}",
            f"  Held-out AUC, flattened ridge  {self.flattened_auc:.3f}",
        ]
        if self.p_value is not None:
            lines.append(
                f"  Permuted outcomes              {self.null_auc.mean():.3f} (95% under "
                f"{np.quantile(self.null_auc, 0.95):.3f}); p = {self.p_value:.2g} from "
                f"{len(self.null_auc)} permutations"
            )
        model = f"The loadings are from all subjects, at rank {self.rank}."
        return "\n".join([*lines, f"{self._verdict()} {model}", "", *self.notes])

    def plot(self) -> "Figure":
        """The strongest loadings, the time profiles, and the AUC beside its null."""
        return _draw(
            title=f"{', '.join(self.cases)} against {', '.join(self.controls)}",
            rank=self.rank,
            loadings=self.loadings,
            profiles=self.time_profiles,
            time_label=self.question.time,
            auc=self.auc,
            flattened_auc=self.flattened_auc,
            null_auc=self.null_auc,
            p_value=self.p_value,
        )

    def write(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the tables, the plot and a summary. A folder that holds files needs `force`."""
        with OutputFolder(folder, force=force, replaces=FILES).staging() as staged:
            self.write_into(staged)

    def write_into(self, folder: Path) -> None:
        """Write the files straight into an existing folder."""
        write_csv(self.loadings, folder / "loadings.csv")
        write_csv(self.time_profiles, folder / "time_profiles.csv")
        write_csv(self.subjects, folder / "subjects.csv")
        _save(self.plot(), folder / "association.png")
        record = json.dumps(self._record(), indent=2, default=np.generic.item)
        (folder / "association.json").write_text(record + "\n", encoding="utf-8")

    def _counts(self) -> tuple[int, int]:
        is_case = self.subjects.loc[self.subjects["left_out"].isna(), "case"]
        return int(is_case.sum()), int((~is_case).sum())

    def _verdict(self) -> str:
        if self.p_value is None or len(self.null_auc) + 1 < 1 / _SIGNIFICANCE:
            return "There are too few permutations to tell this AUC from chance."
        if self.p_value <= _SIGNIFICANCE:
            return "The features predict the outcome better than chance."
        return "This AUC could be chance, so do not interpret the loadings."

    def _record(self) -> dict[str, Any]:
        n_cases, n_controls = self._counts()
        return {
            "format_version": _FORMAT_VERSION,
            "featmatch_version": __version__,
            "settings": vars(self.question) | {"case": self.cases, "control": self.controls},
            "n_cases": n_cases,
            "n_controls": n_controls,
            "auc": self.auc,
            "flattened_auc": self.flattened_auc,
            "p_value": self.p_value,
            "verdict": self._verdict(),
            "rank": self.rank,
            "penalty": self.penalty,
            "notes": self.notes,
            "split_auc": self.split_auc.tolist(),
            "null_auc": self.null_auc.tolist(),
        }

    def __repr__(self) -> str:
        return (
            f"Association(auc={self.auc:.3f}, flattened_auc={self.flattened_auc:.3f}, "
            f"p_value={self.p_value}, rank={self.rank})"
        )


def _draw(
    *,
    title: str,
    rank: int,
    loadings: pd.DataFrame,
    profiles: pd.DataFrame,
    time_label: str,
    auc: float,
    flattened_auc: float,
    null_auc: NDArray[np.float64],
    p_value: float | None,
) -> "Figure":
    """The arguments are the attributes of an `Association`."""
    from matplotlib.figure import Figure  # Slow to import, and needed only here.

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels = figure.subplot_mosaic([["loadings", "profiles"], ["loadings", "auc"]])
    colours = _COMPONENT_COLOURS[:rank]
    _draw_loadings(panels["loadings"], loadings, colours)
    _draw_profiles(panels["profiles"], profiles, time_label, colours)
    _draw_auc(panels["auc"], auc, flattened_auc, null_auc, p_value)
    for panel in panels.values():
        panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle(shortened(title, 80), parse_math=False)
    return figure


def _save(figure: "Figure", path: Path) -> None:
    with warnings.catch_warnings():
        # A character that the font lacks shows as a box; the tables hold the full text.
        warnings.filterwarnings("ignore", message="Glyph .* missing|Matplotlib currently does not")
        figure.savefig(path, dpi=120)


def _draw_loadings(panel: "Axes", loadings: pd.DataFrame, colours: tuple[str, ...]) -> None:
    top = loadings.head(_FEATURES_SHOWN)
    rows, height = np.arange(len(top)), 0.8 / len(colours)
    for k, colour in enumerate(colours):
        offset = (k + 0.5) * height - 0.4
        panel.barh(rows + offset, top[f"loading_{k + 1}"], height, color=colour)
    names = top["name"].astype(object).where(top["name"].notna(), top["id"])
    panel.set_yticks(rows, [shortened(name, 32) for name in names], parse_math=False, fontsize=9)
    panel.invert_yaxis()
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set(title="Most important features", xlabel="Loading")


def _draw_profiles(
    panel: "Axes", profiles: pd.DataFrame, time_label: str, colours: tuple[str, ...]
) -> None:
    for k, colour in enumerate(colours, 1):
        panel.plot(profiles[f"profile_{k}"], "o-", color=colour, label=f"Component {k}")
    ticks = profiles["time_point"].iloc[:: (len(profiles) - 1) // 6 + 1]
    panel.set_xticks(ticks.index, [shortened(tick, 12) for tick in ticks], parse_math=False)
    panel.set_xlabel(shortened(time_label, 40), parse_math=False)
    panel.axhline(0, color="black", linewidth=0.8)
    panel.set(title="Time profiles", ylabel="Weight")
    panel.legend(frameon=False, fontsize=9)


def _draw_auc(
    panel: "Axes",
    auc: float,
    flattened_auc: float,
    null_auc: NDArray[np.float64],
    p_value: float | None,
) -> None:
    if p_value is not None:
        label = f"Permuted (p = {p_value:.2g})"
        panel.hist(null_auc, np.linspace(0, 1, 41).tolist(), color="0.75", label=label)
    panel.axvline(auc, color="#d55e00", label=f"Low rank {auc:.2f}")
    panel.axvline(flattened_auc, color="black", ls="--", label=f"Flattened {flattened_auc:.2f}")
    panel.set(title="Held-out subjects", xlabel="AUC", ylabel="Permutations", xlim=(0, 1.01))
    panel.margins(y=0.5)
    panel.legend(frameon=False, fontsize=9, loc="upper left")
