"""Recovery against sample size, measured or from theory: the table, the words and the plot."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from featmatch.association.bound import lower_bound
from featmatch.covariance import minimax_rate, normalised_rate
from featmatch.export.output_folder import OutputFolder
from featmatch.export.tables import write_csv
from featmatch.model.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("recovery.csv", "recovery.png", "recovery.txt")
_ENOUGH = 0.9
_COLOURS = ("#0072b2", "#009e73", "#d55e00")
_BEST_CASE = (
    "This is a best case: the halves share a population, a laboratory and an instrument. "
    "Independent studies match less well, and without m/z usually not at all."
)


@dataclass(frozen=True, repr=False)
class Plan:
    """How well the halves of a pilot study were matched.

    Attributes
    ----------
    trials
        One row per split: `evidence`, `n_samples` (in each half), `repeat`, `shared` (true
        pairs), and how many of the accepted matches were `right` and `wrong`.
    notes
        How the pilot was treated.
    """

    trials: pd.DataFrame
    notes: list[str]

    @property
    def recovery(self) -> pd.DataFrame:
        """By evidence and size: the mean, lowest and highest share of true pairs accepted.

        `wrong_share` is the share of the accepted matches that were wrong.
        """
        trials = self.trials.assign(share=self.trials["right"] / self.trials["shared"])
        groups = trials.groupby(["evidence", "n_samples"], sort=False)
        table = groups["share"].agg(recovery="mean", lowest="min", highest="max")
        table["wrong_share"] = groups["wrong"].sum() / (
            groups["wrong"].sum() + groups["right"].sum()
        )
        return table.loc[trials["evidence"].unique()].reset_index()

    def summary(self) -> str:
        """The recovery at each size, what it means, and the notes."""
        lines = ["True pairs recovered (and wrong matches among those accepted)", ""]
        curves = dict(iter(self.recovery.groupby("evidence", sort=False)))
        lines.append(f"{'Samples per study':>17}" + "".join(f"{kind:>17}" for kind in curves))
        for size, rows in self.recovery.fillna(0).groupby("n_samples"):
            cells = (f"{row.recovery:.1%} ({row.wrong_share:.1%})" for row in rows.itertuples())
            lines.append(f"{size:>17}" + "".join(f"{cell:>17}" for cell in cells))
        answers = [f"With {kind}: {_answer(curve)}" for kind, curve in curves.items()]
        return "\n".join([*lines, "", *answers, "", _BEST_CASE, *self.notes])

    def plot(self) -> "Figure":
        """Recovery against sample size; the bands span the repeats."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6.5, 4), layout="constrained")
        panel = figure.subplots()
        curves = self.recovery.groupby("evidence", sort=False)
        for (kind, curve), colour in zip(curves, _COLOURS[-curves.ngroups :], strict=True):
            sizes = curve["n_samples"]
            panel.plot(sizes, curve["recovery"], "o-", color=colour, label=kind)
            panel.fill_between(
                sizes, curve["lowest"], curve["highest"], color=colour, alpha=0.2, lw=0
            )
        panel.set(xscale="log", xlabel="Samples in each study", ylim=(-0.02, 1.02))
        panel.set(
            ylabel="Share of true pairs recovered", title="Best case: two halves of one study"
        )
        panel.set_xticks(sizes, sizes.astype(str))
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        return figure

    def write(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the table, the plot and the summary. A folder that holds files needs `force`."""
        with OutputFolder(folder, force=force, replaces=FILES).staging() as staged:
            self.write_into(staged)

    def write_into(self, folder: Path) -> None:
        """Write the files straight into an existing folder."""
        write_csv(self.recovery, folder / "recovery.csv")
        self.plot().savefig(folder / "recovery.png", dpi=120)
        (folder / "recovery.txt").write_text(self.summary() + "\n", encoding="utf-8")

    def __repr__(self) -> str:
        sizes = self.trials["n_samples"]
        return f"Plan({len(sizes)} splits of {sizes.min()} to {sizes.max()} samples)"


def _answer(curve: pd.DataFrame) -> str:
    """The size from which recovery stays high, if there is one."""
    stays_high = curve["recovery"][::-1].cummin()[::-1] >= _ENOUGH
    if stays_high.any():
        size = curve["n_samples"][stays_high].min()
        return f"at least {_ENOUGH:.0%} recovered from {size} samples per study."
    last = curve.iloc[-1]
    return f"{last['recovery']:.1%} recovered at {last['n_samples']} samples, the most tried."


# What theory says of a study's dimensions, in words.

_LARGEST_COUNT = 10**12


def describe_rates(
    n_features: int,
    n_samples: int | tuple[int, int],
    *,
    n_time_points: int = 5,
    rank: int | None = None,
    radius: float = 3.0,
) -> str:
    """The minimax rates of matching and of the outcome model, and where their conditions fail.

    They hold up to constants, so they compare designs and never give a sufficient sample size.

    Parameters
    ----------
    n_features
        At least 2.
    n_samples
        People in each of two studies: one number for both, or a pair. The outcome model pools them.
    n_time_points, rank, radius
        For the outcome model: visits per person, and the rank and greatest Frobenius norm of the
        coefficients on standardised features. The rank is by default 2, or 1 for a single visit.

    Examples
    --------
    >>> print(describe_rates(2000, 100).splitlines()[4])
        Fails: max(m, n) >= d. The theorem says nothing here.
    """
    m, n = n_samples if isinstance(n_samples, tuple | list) else (n_samples, n_samples)
    counts = (
        ("--n-features", n_features, 2),
        ("--n-samples", m, 1),
        ("--n-samples", n, 1),
        ("--n-time-points", n_time_points, 1),
    )
    for option, count, least in counts:
        if not least <= count <= _LARGEST_COUNT:
            raise InputError(f"{option} must be from {least} to {_LARGEST_COUNT:,}; got {count}.")
    rank = min(2, n_time_points) if rank is None else rank
    sections = (
        _matching(n_features, m, n),
        _outcome_model(m + n, n_features, n_time_points, rank, radius),
        [
            "These rates hold only up to constants, for the worst case: use them to compare",
            "designs. None is a sufficient sample size. For a measured answer, give a pilot study.",
        ],
    )
    return "\n\n".join("\n".join(lines) for lines in sections)


def _matching(d: int, m: int, n: int) -> list[str]:
    frobenius, normalised = minimax_rate(d, m, n), normalised_rate(d, m, n)
    return [
        f"Matching by correlations alone: d = {d:,} features, m = {m:,} and n = {n:,} samples",
        "  Rate of the squared error of the aligned covariance:",
        f"    d log d / min(m, n) + sqrt(d^3 log d / (m n)) = {frobenius.value:,.2f}",
        "  As the minimax rate in Frobenius norm (Theorem 4 on covariance alignment):",
        _checked(frobenius.conditions),
        f"  In normalised Frobenius norm (Theorem 5), with d log d = {d * math.log(d):,.0f}:",
        _checked(normalised.conditions),
        "  Both assume Gaussian samples and the same features in both studies, and use no m/z.",
        "  With m/z, matching needs far fewer samples.",
    ]


def _outcome_model(n: int, m1: int, m2: int, rank: int, radius: float) -> list[str]:
    bound = lower_bound(n, m1, m2, rank=rank, radius=radius)
    if bound.formula <= 0:
        value = f"negative ({bound.formula:.2g}), so it says nothing"
    else:
        capped = bound.value < bound.formula
        value = f"{bound.value:.3g}" + (" (capped at the squared radius)" if capped else "")
    return [
        f"Outcome model: n = {n:,} subjects, m1 = {m1:,} features x m2 = {m2:,} time points, "
        f"rank r = {rank}, radius {radius:g}",
        "  Rate of the coefficients' squared error:",
        f"    r (m1 + m2) / n = {rank * (m1 + m2) / n:,.4g}, against m1 m2 / n = "
        f"{m1 * m2 / n:,.4g} for flattened matrices",
        f"  Lower bound (Theorem 1 on matrix logistic regression): {value}",
        _checked(bound.conditions),
        "  It assumes independent Gaussian entries, which correlated features and visits are not.",
        "  In trials, the errors achieved were many hundred times larger than the bound.",
    ]


def _checked(conditions: dict[str, bool]) -> str:
    if failed := [condition for condition, holds in conditions.items() if not holds]:
        return f"    Fails: {'; '.join(failed)}. The theorem says nothing here."
    return f"    Holds: {'; '.join(conditions)}."
