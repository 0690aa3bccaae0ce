"""Are there enough samples? Measured on a pilot study, or from theory given only dimensions."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from featmatch.association.bound import lower_bound
from featmatch.covariance import minimax_rate, normalised_rate
from featmatch.export.output_folder import OutputFolder
from featmatch.export.tables import write_csv
from featmatch.matching import match_pair
from featmatch.model.errors import InputError
from featmatch.model.progress import Progress, silent
from featmatch.model.settings import MatchSettings, Scale, Zeros
from featmatch.outcomes import SUBJECT_HEADER, subject_ids
from featmatch.preprocessing import preprocess
from featmatch.readers import StudySource, read, require_sample_types, with_sample_metadata

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("recovery.csv", "recovery.png", "recovery.txt")
_ENOUGH = 0.9
_COLOURS = ("#0072b2", "#009e73", "#d55e00")
_BEST_CASE = (
    "This is a best case: the halves share a population, a laboratory and an instrument. "
    "Independent studies match less well, and without m/z usually not at all."
)

MZ_ERROR_PPM = 2.0
RT_ERROR_SHARE = 0.002
"""The scatter added to retention times, as a share of their span.

Without scatter, identical masses and times would give every match away.
"""


SMALLEST_SIZE = 5
MAX_REPEATS = 100
_N_SIZES = 5
_FEWEST_FEATURES = 20
_BLIND = "no m/z"
_HIDDEN = {"m/z and RT": [], "m/z, no RT": ["rt"], _BLIND: ["mz", "neutral_mass", "rt"]}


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


class _Counts(NamedTuple):
    """The true pairs of one split, and how many of the accepted matches were right and wrong."""

    shared: int
    right: int
    wrong: int


def plan(
    pilot: StudySource,
    *,
    samples: StudySource | None = None,
    subject: str | None = None,
    sizes: Sequence[int] | None = None,
    repeats: int = 3,
    overlap: float = 1.0,
    blind_features: int = 500,
    scale: Scale = "auto",
    zeros: Zeros = "auto",
    seed: int = 0,
    progress: Progress = silent,
) -> Plan:
    """Split a pilot study at several sample sizes, and see how well the halves can be matched.

    This is a best case: the halves share a population, a laboratory and an instrument.

    Parameters
    ----------
    pilot
        Anything that `featmatch.read` takes, with at least 12 real samples and 20 features.
    samples
        A table of further columns, by sample name.
    subject
        The column of subject ids; by default one named `subject`, `Patient ID` or the like. One
        sample of each subject is used, so that no one is in both halves.
    sizes
        Samples in each half, from 5 to half of the pilot. By default up to five such sizes.
    repeats
        Random splits at each size, up to 100.
    overlap
        The share of each half's features that the other also has.
    blind_features
        Without m/z, where time grows steeply, at most this many features are drawn at random.
    scale, zeros
        As in `featmatch.preprocess`.
    seed
        Decides the splits.
    """
    _check_options(repeats, overlap, blind_features, seed)
    study = read(pilot)
    study = study if samples is None else with_sample_metadata(study, samples)
    require_sample_types(study)
    if study.n_vars < _FEWEST_FEATURES:
        raise InputError(
            f"The pilot has {study.n_vars} features; planning needs at least {_FEWEST_FEATURES}."
        )
    people, notes = _people(study, subject)
    sizes = _sizes(sizes, people.nunique())
    kinds = _kinds(study.var)

    trials = []
    runs = list(product(range(repeats), sizes, kinds))
    for done, (repeat, size, kind) in enumerate(runs):
        progress("Matching halves", done, len(runs))
        # Within a repeat, larger halves contain the smaller ones, which steadies the curves.
        rng = np.random.default_rng([seed, repeat])
        rows = people.sample(frac=1, random_state=rng).drop_duplicates().index.to_numpy()
        columns = rng.permutation(study.n_vars)[: blind_features if kind == _BLIND else None]
        halves = split(study, rows[: 2 * size], columns, overlap=overlap, rng=rng)
        counts = _match(halves, _HIDDEN[kind], scale, zeros)
        trials.append((kind, size, repeat + 1, *counts))

    if kinds == [_BLIND]:
        notes.append("The pilot has no m/z, so only matching without it was tried.")
    else:
        notes.append(
            f"Each half's masses were scattered by {MZ_ERROR_PPM:g} ppm and any retention times "
            f"by {RT_ERROR_SHARE:.1%} of their span. Names were hidden."
        )
    if study.n_vars > blind_features:
        notes.append(
            f"Without m/z, {blind_features:,} of the {study.n_vars:,} features were drawn at "
            f"random; matching all of them may be harder."
        )
    return Plan(
        pd.DataFrame(trials, columns=["evidence", "n_samples", "repeat", *_Counts._fields]), notes
    )


def _check_options(repeats: int, overlap: float, blind_features: int, seed: int) -> None:
    if not 1 <= repeats <= MAX_REPEATS:
        raise InputError(f"--repeats must be from 1 to {MAX_REPEATS}; got {repeats}.")
    if not 0.1 <= overlap <= 1:
        raise InputError(f"--overlap must be from 0.1 to 1; got {overlap}.")
    if blind_features < _FEWEST_FEATURES:
        raise InputError(
            f"--blind-features must be at least {_FEWEST_FEATURES}; got {blind_features}."
        )
    if seed < 0:
        raise InputError(f"--seed must be at least 0; got {seed}.")


def _people(study: AnnData, subject: str | None) -> tuple[pd.Series, list[str]]:
    """Whom each usable sample came from, indexed by its row."""
    obs = study.obs.reset_index(drop=True)
    values = np.asarray(study.X)
    has_values = np.array([np.any(np.abs(row) > 0) for row in values], dtype=bool)
    obs = obs[(obs["sample_type"] == "sample") & has_values]
    filled = obs.dropna(axis="columns", how="all").columns.astype(str)
    subject = subject or next(filter(SUBJECT_HEADER.fullmatch, filled), None)
    if subject is None:
        return obs.index.to_series(), [f"Each of the {len(obs)} real samples counts as one person."]
    people = subject_ids(obs, subject).dropna()
    note = (
        f"One sample of each of the {people.nunique()} subjects in {subject!r} was drawn per split"
    )
    unknown = len(obs) - len(people)
    return people, [note + (f"; {unknown} samples have no subject." if unknown else ".")]


def _sizes(wanted: Sequence[int] | None, n_people: int) -> list[int]:
    largest = n_people // 2
    if largest <= SMALLEST_SIZE:
        raise InputError(
            f"The pilot has real samples from {n_people} people, and splitting it at several sizes "
            f"needs at least {2 * SMALLEST_SIZE + 2}. For the theoretical rates, give --n-features "
            f"and --n-samples without a pilot."
        )
    if wanted is None or len(wanted) == 0:
        smallest = max(SMALLEST_SIZE, largest // 16)
        return np.unique(np.geomspace(smallest, largest, _N_SIZES).round()).astype(int).tolist()
    for size in wanted:
        if size not in range(SMALLEST_SIZE, largest + 1):
            raise InputError(
                f"--size must be from {SMALLEST_SIZE} to {largest}, half of the pilot; got {size}."
            )
    return sorted({int(size) for size in wanted})


def _kinds(features: pd.DataFrame) -> list[str]:
    """The kinds of evidence that this pilot lets us try."""
    if not features.filter(["mz", "neutral_mass"]).notna().any(axis=None):
        return [_BLIND]
    return list(_HIDDEN) if features["rt"].notna().any() else list(_HIDDEN)[1:]


@dataclass(frozen=True)
class Halves:
    """Two studies made from one pilot, with different people and new ids, masses and times."""

    studies: tuple[AnnData, AnnData]
    origins: tuple[pd.Series, pd.Series]
    """For each study, the pilot's column behind each feature id."""

    @property
    def n_shared(self) -> int:
        return len(np.intersect1d(*self.origins))


def split(
    pilot: AnnData,
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
    *,
    overlap: float,
    rng: np.random.Generator,
) -> Halves:
    """Deal the rows and columns to two studies, which share `overlap` of their features."""
    columns = rng.permutation(columns)
    each = round(len(columns) / (2 - overlap))
    first, second = (
        _disguise(pilot, rows[side::2], rng.permutation(own), rng)
        for side, own in enumerate((columns[:each], columns[-each:]))
    )
    return Halves((first[0], second[0]), (first[1], second[1]))


def _disguise(
    pilot: AnnData, rows: NDArray[np.intp], columns: NDArray[np.intp], rng: np.random.Generator
) -> tuple[AnnData, pd.Series]:
    """One half, without names and with scattered m/z and RT; and its features' pilot columns."""
    ids = np.arange(len(columns)).astype(str)
    var = (
        pilot.var.filter(["mz", "neutral_mass", "rt", "polarity", "method"])
        .iloc[columns]
        .set_axis(ids)
    )
    mass_error = 1 + 1e-6 * rng.normal(0, MZ_ERROR_PPM, len(var))
    var = var.assign(
        **{mass: var[mass] * mass_error for mass in var.filter(["mz", "neutral_mass"])}
    )
    scatter = RT_ERROR_SHARE * (pilot.var["rt"].max() - pilot.var["rt"].min())
    var["rt"] = (var["rt"] + scatter * rng.standard_t(3, len(var))).abs()
    values = np.asarray(pilot.X)[np.ix_(rows, columns)]
    return AnnData(values, obs=pilot.obs.iloc[rows].copy(), var=var), pd.Series(columns, index=ids)


def _match(halves: Halves, hidden: list[str], scale: Scale, zeros: Zeros) -> _Counts:
    for half in halves.studies:
        half.var = half.var.drop(columns=hidden, errors="ignore")
    with threadpool_limits(1):
        a, b = (preprocess(half, scale=scale, zeros=zeros) for half in halves.studies)
        pairs = match_pair(a, b, MatchSettings(), names=("one half", "the other half")).candidates
    pairs = pairs[pairs["accepted"]]
    first, second = halves.origins
    right: NDArray = first[pairs["id_a"]].to_numpy() == second[pairs["id_b"]].to_numpy()
    return _Counts(halves.n_shared, int(right.sum()), int((~right).sum()))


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
