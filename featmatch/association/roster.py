"""Who is in the analysis: subjects, their outcomes, and their visits on shared time points."""

import math
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.vq import kmeans, vq

from featmatch.association.model import N_FOLDS
from featmatch.model.columns import as_flag
from featmatch.model.errors import InputError
from featmatch.model.settings import Scale, Zeros, require_choice
from featmatch.model.wording import quoted
from featmatch.outcomes import (
    Classes,
    Contrast,
    as_labels,
    as_numbers,
    choose_contrast,
    has_values,
    known_outcomes,
    sample_column,
    subject_ids,
    words_first,
)
from featmatch.preprocessing import real_samples

MAX_SPLITS = 100
MAX_PERMUTATIONS = 10_000

MAX_TIME_POINTS = 50
_MOST_DEFAULT_BINS = 12
_YEAR_FIRST = r"\d{4}[-/]\d\d?[-/]\d\d?|(?:19|20)\d\d[01]\d[0-3]\d$"
_YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_MONTH_BY_NAME = r"(?:\d\d?[ -][A-Za-z]{3,9}[ -]|[A-Za-z]{3,9} \d\d?, )\d{4}$"
_SPREADSHEET_DAYS = (29_221, 54_789)
"""1980 to 2050, in the days since 30 December 1899 that a spreadsheet keeps for a date."""


@dataclass(frozen=True, kw_only=True)
class Question:
    """The keywords of `associate`, which explains them."""

    outcome: str
    subject: str
    time: str
    case: Classes
    control: Classes
    covariates: tuple[str, ...]
    shared_subjects: bool | None
    bins: int | None
    rank: int | None
    penalty: float | None
    splits: int | None
    permutations: int
    scale: Scale
    zeros: Zeros
    remove_dilution: bool
    remove_batches: bool
    seed: int

    def __post_init__(self) -> None:
        require_choice("--scale", self.scale, get_args(Scale))
        require_choice("--zeros", self.zeros, get_args(Zeros))
        columns = [self.outcome, self.subject, self.time]
        if len(set(columns)) < len(columns):
            raise InputError("--outcome, --subject and --time must name different columns.")
        if self.splits is not None and not 1 <= self.splits <= MAX_SPLITS:
            raise InputError(f"--splits must be from 1 to {MAX_SPLITS}; got {self.splits}.")
        if not 0 <= self.permutations <= MAX_PERMUTATIONS:
            raise InputError(
                f"--permutations must be from 0 to {MAX_PERMUTATIONS:,}; got {self.permutations}."
            )
        if self.seed < 0:
            raise InputError(f"--seed must be at least 0; got {self.seed}.")


@dataclass(frozen=True)
class TimePoints:
    labels: list[str]
    times: NDArray[np.float64] | None
    """The mean time of each point's visits, or None where the labels have no known order."""
    note: str


@dataclass(frozen=True)
class Roster:
    samples: pd.DataFrame
    """Those used, indexed by row of the study: `study`, `member` (row of `members`), `point`."""
    subjects: pd.DataFrame
    """Everyone: `subject`, `study`, `outcome`, `case`, `time_points_seen`, `left_out` (why)."""
    contrast: Contrast
    time_points: TimePoints
    notes: list[str]

    @property
    def members(self) -> pd.DataFrame:
        """The subjects who were not left out."""
        return self.subjects[self.subjects["left_out"].isna()]


def draw_up_roster(study: AnnData, covariates: pd.DataFrame, question: Question) -> Roster:
    """`covariates` has a row for each real sample, indexed by its row in the study."""
    obs = study.obs.reset_index(drop=True)[real_samples(study)]
    samples, notes = _describe_samples(study, obs, question)
    subjects = _describe_subjects(samples, question)
    classes = sorted(subjects["outcome"].dropna().unique())
    contrast = choose_contrast(question.outcome, classes, question.case, question.control)
    subjects["case"] = subjects["outcome"].isin(contrast.cases)

    def leave_out(these: pd.Series, reason: str) -> None:
        subjects.loc[these & subjects["left_out"].isna(), "left_out"] = reason

    def any_sample(flags: pd.Series) -> pd.Series:
        return flags.groupby(samples["key"]).any().reindex(subjects.index, fill_value=False)

    leave_out(subjects["outcome"].isna(), "no outcome")
    leave_out(~subjects["outcome"].isin(contrast.cases + contrast.controls), "outside the contrast")
    if not question.shared_subjects:
        leave_out(any_sample(samples["repeated"]), "has a specimen that an earlier study also has")
        _refuse_ambiguous_ids(subjects[subjects["left_out"].isna()], question)
    for name, known in covariates.notna().items():
        leave_out(~any_sample(known), f"no value of {name}")
    leave_out(~any_sample(samples["usable"]), "no sample with both a time and values")
    _require_enough(subjects, contrast)

    samples = samples[samples["usable"] & samples["key"].map(subjects["left_out"].isna())].copy()
    times = sample_column(obs, question.time, "--time").loc[samples.index]
    samples["point"], points = place_visits(times, samples["key"], question.bins)
    subjects["time_points_seen"] = samples.groupby("key")["point"].nunique().astype("Int64")
    needed = math.ceil(len(points.labels) / 2)
    leave_out(
        subjects["time_points_seen"].fillna(0) < needed,
        f"seen at fewer than {needed} of the {len(points.labels)} time points",
    )
    if subjects["study"].nunique() > 1:
        mixed = subjects[subjects["left_out"].isna()].groupby("study")["case"].nunique() > 1
        leave_out(~subjects["study"].isin(mixed.index[mixed]), "their study has only one class")
    _require_enough(subjects, contrast, points.note)

    samples["member"] = subjects.index[subjects["left_out"].isna()].get_indexer(samples["key"])
    samples = samples.loc[samples["member"] >= 0, ["study", "member", "point"]]
    roster = Roster(samples, subjects, contrast, points, notes)
    notes += [points.note, _filling_note(roster), *_left_out_notes(subjects)]
    return roster


def _describe_samples(
    study: AnnData, obs: pd.DataFrame, question: Question
) -> tuple[pd.DataFrame, list[str]]:
    """The real samples that have a subject; `key` numbers the subjects."""
    outcomes = sample_column(obs, question.outcome, "--outcome")
    samples = pd.DataFrame(
        {
            "subject": subject_ids(obs, question.subject),
            "outcome": known_outcomes(outcomes, question.case, question.control),
            "timed": as_labels(sample_column(obs, question.time, "--time")).notna(),
            "study": as_labels(obs["study"]).fillna("") if "study" in obs else "",
            "repeated": as_flag(obs["repeated_specimen"]) if "repeated_specimen" in obs else False,
            "measured": has_values(study, obs.index),
        }
    )
    samples["usable"] = samples["timed"] & samples["measured"]
    named = samples["subject"].notna()
    unused = {
        "are QCs, blanks or standards": study.n_obs - len(obs),
        "have no subject": (~named).sum(),
        "have no time": (named & ~samples["timed"]).sum(),
        "have no values": (named & samples["timed"] & ~samples["measured"]).sum(),
    }
    counts = "; ".join(f"{count} {why}" for why, count in unused.items() if count)
    samples = samples[named].copy()
    identity = ["subject"] if question.shared_subjects else ["study", "subject"]
    samples["key"] = samples.groupby(identity).ngroup()
    return samples, [f"Injections not used: {counts}."] if counts else []


def _describe_subjects(samples: pd.DataFrame, question: Question) -> pd.DataFrame:
    by_subject = samples.groupby("key")
    changing = by_subject["outcome"].nunique() > 1
    if changing.any():
        first = samples[samples["key"] == changing.idxmax()]
        raise InputError(
            f"The outcome {question.outcome!r} changes within {changing.sum()} subject(s): "
            f"{first['subject'].iloc[0]!r} has {quoted(first['outcome'].dropna().unique())}. The "
            f"model needs one outcome per subject; correct the samples, or choose another column."
        )
    return pd.DataFrame(
        {
            "subject": by_subject["subject"].first(),
            "study": by_subject["study"].agg(lambda names: " + ".join(sorted(set(names)))),
            "outcome": by_subject["outcome"].first(),
            "left_out": None,
        }
    )


def _refuse_ambiguous_ids(subjects: pd.DataFrame, question: Question) -> None:
    """One person taken for two would sit on both sides of a fold, and inflate the AUC."""
    recurring = subjects.loc[subjects["subject"].duplicated(), "subject"].unique()
    if question.shared_subjects is None and len(recurring):
        raise InputError(
            f"Some subject ids occur in several studies ({quoted(recurring, 3)}). Add "
            f"--shared-subjects if an id means the same person in all, or --separate-subjects "
            f"if each study has its own people."
        )


def _require_enough(subjects: pd.DataFrame, contrast: Contrast, *notes: str) -> None:
    is_case = subjects.loc[subjects["left_out"].isna(), "case"]
    if min(is_case.sum(), (~is_case).sum()) < N_FOLDS:
        message = (
            f"Too few subjects: {is_case.sum()} cases ({quoted(contrast.cases)}) and "
            f"{(~is_case).sum()} controls ({quoted(contrast.controls)}) can be used, and "
            f"cross-validation needs at least {N_FOLDS} of each."
        )
        raise InputError(" ".join([message, *_left_out_notes(subjects), *notes]))


def _filling_note(roster: Roster) -> str:
    cells = len(roster.members) * len(roster.time_points.labels)
    seen = roster.members["time_points_seen"].sum()
    how = (
        "the mean of the subject's other visits"
        if roster.time_points.times is None
        else "interpolating the subject's own visits (at either end, the nearest)"
    )
    note = f"Missing visits: {cells - seen} of {cells}, filled by {how}."
    note = note if seen < cells else "No visits are missing."
    shared = len(roster.samples) > seen
    return note + (" A subject's samples on one time point were averaged." if shared else "")


def _left_out_notes(subjects: pd.DataFrame) -> list[str]:
    return [
        f"Subjects left out, {reason} ({len(names)}): {quoted(names, 5)}."
        for reason, names in subjects.groupby("left_out")["subject"]
    ]


def place_visits(
    column: pd.Series, subject: pd.Series, bins: int | None
) -> tuple[NDArray[np.intp], TimePoints]:
    """Each visit's time point. Only the schedule is used: no values and no outcomes."""
    text = as_labels(column)
    visits = text.groupby(subject).nunique()
    if visits.max() < 2:
        raise InputError(
            f"No subject has samples at two times of {column.name!r}, and the model needs repeated "
            f"visits. Check --subject and --time."
        )
    if bins is not None and not 2 <= bins <= MAX_TIME_POINTS:
        raise InputError(f"--bins must be from 2 to {MAX_TIME_POINTS}; got {bins}.")
    times, unit = _on_a_line(column, text, subject)
    if times is None:
        return _unordered(text, bins, int(visits.max()))

    distinct, point = np.unique(times, return_inverse=True)
    if bins is None:
        on_schedule = len(distinct) <= min(max(2, visits.quantile(0.9)), MAX_TIME_POINTS)
        bins = (
            len(distinct) if on_schedule else int(np.clip(visits.median(), 2, _MOST_DEFAULT_BINS))
        )
    is_binned = bins < len(distinct)
    if is_binned:
        point = _bin(times, bins)
    shown = times.map("{:g}".format) if unit else text
    ends = shown.iloc[np.argsort(times.to_numpy())].groupby(np.sort(point)).agg(["first", "last"])
    labels = [a if a == b else f"{a} to {b}" for a, b in ends.itertuples(index=False)]
    how = f"{len(distinct)} different times were binned into" if is_binned else "The visits fall on"
    note = f"{how} {len(labels)} time points of {column.name!r}{unit}: {'; '.join(labels)}."
    return point, TimePoints(labels, times.groupby(point).mean().to_numpy(), note)


def visit_weights(
    subject: NDArray[np.intp], point: NDArray[np.intp], points: TimePoints
) -> sparse.csr_array:
    """(subjects x time points) x samples: how each subject's samples make up its columns.

    Samples on one point are averaged. An empty point is interpolated between the subject's own
    neighbouring points, and takes the nearest one at either end.
    """
    order = np.argsort(subject, kind="stable")
    blocks = []
    for own in np.split(point[order], np.cumsum(np.bincount(subject))[:-1]):
        seen, position, counts = np.unique(own, return_inverse=True, return_counts=True)
        if points.times is None:
            shares = np.full((len(seen), len(points.labels)), 1 / len(seen))
            shares[:, seen] = np.eye(len(seen))
        else:
            shares = np.array(
                [np.interp(points.times, points.times[seen], one) for one in np.eye(len(seen))]
            )
        blocks.append(sparse.coo_array((shares / counts[:, None])[position].T))
    return sparse.block_diag(blocks, format="csr", dtype=np.float32)[:, np.argsort(order)]


def _on_a_line(
    column: pd.Series, text: pd.Series, subject: pd.Series
) -> tuple[pd.Series | None, str]:
    """Times as numbers, if they have an order, and their unit if it is not the column's own."""
    if column.dtype.kind == "m":
        return column / pd.Timedelta(days=1), " (days)"
    if (dates := _as_dates(text)) is not None:
        days = (dates - dates.groupby(subject).transform("min")) / pd.Timedelta(days=1)
        return days, " (days since the subject's first visit)"
    if (numbers := as_numbers(column)) is not None:
        return numbers, ""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        return column.cat.codes.astype(float), ""
    # One pattern around one number, as in "V1", "T-2" or, failing that, "day -7" and "day 3".
    for sign in ("", "-?"):
        parts = text.str.extract(rf"^(\D*?)({sign}\d+(?:\.\d+)?)(\D*)$")
        if len(parts[[0, 2]].drop_duplicates()) == 1 and parts[1].notna().all():
            return parts[1].astype(float), ""
    return None, ""


def _as_dates(text: pd.Series) -> pd.Series | None:
    """The labels as dates, as databases and spreadsheets write them; None if any is not one."""
    numbers = as_numbers(text)
    if numbers is not None and numbers.between(*_SPREADSHEET_DAYS).all():
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30", utc=True)
    if text.str.match(_YEAR_FIRST).all():
        readings = [_parsed(text)]
    elif text.str.match(_MONTH_BY_NAME).all():
        readings = [_parsed(text, "mixed")]
    elif text.str.match(_YEAR_LAST).all():
        orders = (r"\3-\2-\1", r"\3-\1-\2")
        readings = [_parsed(text.str.replace(_YEAR_LAST, order, regex=True)) for order in orders]
    else:
        return None
    best, *others = sorted(readings, key=lambda dates: -dates.count())
    if best.isna().any():
        raise InputError(f"--time: {text[best.isna()].iloc[0]!r} is not a date. Correct it.")
    for other in others:
        if other.notna().all() and (other != best).any():
            raise InputError(
                f"--time: in {text[other != best].iloc[0]!r}, the day or the month could come "
                f"first. Write the dates as YYYY-MM-DD."
            )
    return best


def _parsed(text: pd.Series, layout: str = "ISO8601") -> pd.Series:
    return pd.to_datetime(text, format=layout, errors="coerce", utc=True)


def _unordered(
    text: pd.Series, bins: int | None, most_visits: int
) -> tuple[NDArray[np.intp], TimePoints]:
    point, labels = pd.factorize(text)
    if bins not in (None, len(labels)) or len(labels) > min(1.5 * most_visits, MAX_TIME_POINTS):
        raise InputError(
            f"--time: the {len(labels)} labels of {text.name!r} cannot be put in order and binned "
            f"({quoted(words_first(labels), 5)}). Give numbers, or dates as YYYY-MM-DD."
        )
    note = f"The time points of {text.name!r} are labels of unknown order: {'; '.join(labels)}."
    return point, TimePoints(list(labels), None, note)


def _bin(times: pd.Series, bins: int) -> NDArray[np.intp]:
    """K-means from the quantiles: bins of like size that keep clusters of visits whole."""
    # A few stray times join the outer bins, and do not take bins of their own.
    low, high = np.quantile(times, [0.1 / bins, 1 - 0.1 / bins], method="nearest")
    times = times.clip(low, high) if low < high else times
    scaled = ((times - times.min()) / np.ptp(times)).to_numpy()
    middles = (np.arange(bins) + 0.5) / bins
    starts = [np.quantile(values, middles) for values in (scaled, np.unique(scaled))]
    centres, _ = min((kmeans(scaled, start) for start in starts), key=lambda fit: fit[1])
    return np.unique(vq(scaled, np.sort(centres))[0], return_inverse=True)[1]
