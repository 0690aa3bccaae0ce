"""Open what is to be compared, and split it into its studies."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from featmatch.chemistry.ions import polarities
from featmatch.comparison.records import Matching
from featmatch.export.store import RECORD
from featmatch.merging.families import with_families
from featmatch.merging.harmonising import StudyValues, corrections_of
from featmatch.merging.harmonising.acquisition import Acquisition
from featmatch.merging.originals import OriginalStudy, split_input
from featmatch.model.arrays import Indices
from featmatch.model.columns import as_number
from featmatch.model.errors import InputError
from featmatch.model.records import merged_from
from featmatch.model.settings import CORRECTIONS, Scale, Zeros
from featmatch.model.study import reading_facts
from featmatch.outcomes import Sheets, with_sheets
from featmatch.readers import StudySource, read
from featmatch.result import MatchResult, edited_sample_table, is_result, load

_MADE_BY_MERGING = ["study", "sample", "sample_type", "specimen", "repeated_specimen"]
_FEWEST_FILLED, _LEAST_SHARE_FILLED, _FEATURES_TO_INSPECT = 3, 0.02, 500
"""A table's gaps were filled if, in this share of its features, so many have the lowest value."""


@dataclass(frozen=True)
class Input:
    data: AnnData
    """The merged or single study, with the sample sheets' columns in its `obs`."""
    result: MatchResult | None
    """The run that merged it, where that is at hand."""
    is_as_read: bool
    """Whether nobody can have transformed the values since they were matched."""
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """Of a study that was never merged."""
        return Path(reading_facts(self.data).path or "").name.partition(".")[0] or "study"


@dataclass(frozen=True)
class Study:
    """One original study. Its rows and columns are those of the whole input."""

    name: str
    rows: Indices
    columns: Indices
    parts: tuple[OriginalStudy, ...]
    """One for each LC method, on its own scale."""
    steps: tuple[str, ...]

    def acquisitions(self) -> Iterator[Acquisition]:
        for part in self.parts:
            obs = part.study.obs.iloc[part.rows].assign(sample=part.sample_names)
            own = StudyValues(
                self.name,
                _without_fills(part),
                part.columns,
                part.scale,
                part.zeros,
                method=part.method,
                injected=part.measured,
            )
            if part.measured.any():
                yield Acquisition.of(own, obs, part.rows)


def _without_fills(part: OriginalStudy) -> NDArray[np.floating]:
    """The values, with gaps again where a table has a stand-in, such as 1 or half the minimum.

    As measurements, these would lie too low, and make a dilute group seem to have less.
    """
    values = part.shared_values()
    if part.scale == "raw" and part.zeros == "measured":
        return values

    def at_lowest(some: NDArray[np.floating]) -> tuple[NDArray[np.floating], NDArray[np.bool_]]:
        lowest = np.fmin.reduce(some, axis=0)
        is_gap = (lowest <= 0) & (part.scale == "raw")
        return lowest, (some == lowest) & ~is_gap

    inspected = at_lowest(values[:, :: values.shape[1] // _FEATURES_TO_INSPECT + 1])[1]
    if np.mean(inspected.sum(axis=0) >= _FEWEST_FILLED) < _LEAST_SHARE_FILLED:
        return values
    lowest, is_lowest = at_lowest(values)
    fills = lowest[is_lowest.sum(axis=0) > 1]
    return np.where(is_lowest & np.isin(lowest, fills), np.nan, values)


def open_input(source: MatchResult | StudySource, sheets: Sheets) -> Input:
    folder, notes = None, []
    if isinstance(source, str | os.PathLike) and is_result(source):
        folder = Path(source).expanduser()
        source = load(folder)
    data = read(source.merge() if isinstance(source, MatchResult) else source)
    if data.n_vars == 0:
        raise InputError("There is nothing to compare: the table has no features.")
    if folder and data.n_obs and (edited := edited_sample_table(folder)):
        # The file replaces the stored metadata, so that an emptied cell or a deleted row counts.
        data.obs = data.obs.filter(_MADE_BY_MERGING)
        data = with_sheets(data, edited)
        notes.append(f"The samples' metadata are those of {edited.name} as it is now.")
    result = source if isinstance(source, MatchResult) else _result_beside(data)
    return Input(with_sheets(data, sheets), result, isinstance(source, MatchResult), (*notes,))


def _result_beside(data: AnnData) -> MatchResult | None:
    """The result in whose folder a merged file still lies."""
    path = Path(reading_facts(data).path)
    if not (merged_from(data) and (path.parent / RECORD).is_file()):
        return None
    result = load(path.parent) if (path.parent / "store").is_dir() else None
    return result if result and path.name in result.records.run.files else None


@dataclass(frozen=True)
class _AsMatched:
    """What `match` took a study's values to be, and which corrections it was asked for."""

    scale: str
    zeros: str
    steps: tuple[str, ...]


def _as_matched(source: Input) -> dict[tuple[str, str | None], _AsMatched]:
    """By study and LC method. A CSV file does not remember, so there the run's record is asked."""
    known = {
        (done.study, done.method): _AsMatched(
            done.scale, done.zeros, tuple(step.step for step in done.steps)
        )
        for done in corrections_of(source.data)
    }
    version = source.data.uns["featmatch"].get("merging", {}).get("format_version")
    if source.result and not known:
        run = source.result.records.run
        version = run.format_version
        for study in run.studies:
            off = () if study.preprocess_settings.remove_dilution else ("dilution",)
            steps = tuple(step for step in run.settings.merging.correct if step not in off)
            for name in study.merged_from or [study.name]:
                facts = study.preprocessing
                known[name, None] = _AsMatched(facts.scale, facts.zeros, steps)
    if version == 1:  # It had no corrections, which was not the user's choice.
        return {key: replace(one, steps=CORRECTIONS) for key, one in known.items()}
    return known


def split_studies(
    source: Input, steps: tuple[str, ...] | None, scale: Scale, zeros: Zeros
) -> list[Study]:
    """The studies that have samples. What is not given is as `match` had it, or else inferred."""
    earlier, studies = _as_matched(source), []
    for original in split_input(source.name, source.data, scale, zeros):
        if len(original.rows) == 0 or len(original.columns) == 0:
            continue
        parts = []
        usual: tuple[str, ...] = CORRECTIONS
        for part in original.by_method():
            if matched := earlier.get((part.name, part.method)) or earlier.get((part.name, None)):
                usual = matched.steps
                if scale == "auto" and (source.is_as_read or _keeps_scale(part, matched.scale)):
                    as_matched = matched.zeros if zeros == "auto" else zeros
                    part = replace(part, given_scale=matched.scale, given_zeros=as_matched)
            parts.append(part)
        chosen = usual if steps is None else steps
        studies.append(Study(original.name, original.rows, original.columns, (*parts,), chosen))
    return studies


def _keeps_scale(part: OriginalStudy, matched: str) -> bool:
    """A merged table keeps its record when its values are logged, or replaced by a layer."""
    if part.scale not in (*matched.split(", "), "standardised"):
        raise InputError(
            f"The values of {part.name} were matched as {matched}, but look {part.scale}. Give "
            f"--scale {part.scale} if they were transformed since, or else --scale {matched}."
        )
    return part.scale == matched


def described_features(source: Input, studies: Sequence[Study]) -> pd.DataFrame:
    """`var`, with each ion mode, the names in conflict, and ion families if it has none yet."""
    var = source.data.var
    is_placed = var[["mz", "rt"]].count().min() > 0
    if studies and is_placed and "family_id" not in var and not merged_from(source.data):
        (study,) = studies
        features = var.reindex(columns=["mz", "name", "inchikey", "adduct"])
        members = pd.DataFrame({"study": study.name, "row": study.columns})
        found = with_families(features.assign(name_conflict=False), study.parts, members)
        var = var.assign(family_id=found["family_id"], family_role=found["family_role"])
    if source.result and len(conflicts := source.result.conflicts.dropna(subset="name")):
        claims = conflicts["study"] + ": " + conflicts["name"]
        var = var.assign(names=claims.groupby(conflicts["consensus_id"]).agg(" | ".join))
    return var.assign(polarity=polarities(var))


def describe_matching(source: Input) -> Matching | None:
    """None for a single study."""
    if len(studies := merged_from(source.data)) < 2:
        return None
    settings = json.loads(source.data.uns["featmatch"].get("settings", "{}"))
    least = settings.get("matching", settings).get("min_confidence")
    if source.result:
        least = source.result.records.run.settings.matching.min_confidence
    n_shared = int((as_number(source.data.var["n_studies"]) > 1).sum())
    return Matching(studies=(*studies,), n_shared=n_shared, min_confidence=least)
