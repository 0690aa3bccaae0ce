"""The record of a run: what was asked, what was read and inferred, and what came of it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from featmatch.model.pair import PairSummary, Verdict
from featmatch.model.reading import ReadingFacts, ReadOptions
from featmatch.model.settings import Command, PreprocessSettings, RunSettings

FORMAT, FORMAT_VERSION = "featmatch-result", 3
SideRole = Literal["anchors", "decisions", "samples", "annotations", "spectra", "companion"]


@dataclass(frozen=True, kw_only=True)
class PreprocessingFacts:
    """What preprocessing inferred and did."""

    scale: str
    zeros: str
    """As in the settings. Where parts of a study differ, all that were found, as "raw, log"."""
    injections_used: int
    injections_left_out: int
    dilution_removed: bool
    adjusted_for: tuple[str, ...]
    unusable_features: int
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class MethodRecord:
    """One LC method of a study."""

    name: str
    path: str | None
    sha256: str | None
    """None unless the method has a file of its own."""
    n_features: int
    n_samples: int


@dataclass(frozen=True, kw_only=True)
class StudyRecord:
    name: str
    path: str | None
    """Like every path in the record, only the file's name: people publish the record."""
    sha256: str | None
    """None for a table in memory."""
    n_features: int
    n_samples: int
    n_named: int
    sample_types: dict[str, int]
    merged_from: tuple[str, ...]
    read_options: ReadOptions
    reading: ReadingFacts
    preprocess_settings: PreprocessSettings
    preprocessing: PreprocessingFacts
    methods: tuple[MethodRecord, ...] = ()
    polarity: str | None = None
    """As the user gave it, for the features whose table states none."""
    is_guide: bool = False
    """Whether it serves only as evidence and as a source of names, and is not merged."""


@dataclass(frozen=True, kw_only=True)
class SideFile:
    """A file that was read besides the studies."""

    role: SideRole
    study: str | None
    path: str | None
    sha256: str | None


@dataclass(frozen=True)
class Decision:
    """A pair that the user forced or rejected, or one feature whose name they chose."""

    study_a: str
    id_a: str
    study_b: str | None
    id_b: str | None
    decision: Literal["forced", "rejected", "name"]


@dataclass(frozen=True)
class Change:
    """A pair that the decisions made a match, or no longer a match."""

    study_a: str
    id_a: str
    study_b: str
    id_b: str
    before: float
    after: float
    """The confidence without and with the decisions."""
    accepted: bool


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """The counts that close the summary and the report."""

    n_matches: int
    n_overruled_matches: int
    n_consensus_features: int
    n_shared_features: int
    n_merged_features: int
    n_merged_samples: int
    n_names_transferred: int
    n_name_conflicts: int
    n_mass_mismatches: int
    n_split_peaks: int
    n_high_in_blanks: int
    n_repeated_specimens: int
    corrections: tuple[str, ...] = ()
    """What harmonising corrected, in sentences."""
    corrections_in_methods: tuple[str, ...] = ()
    """The same, worded for a paper's methods."""


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    featmatch_version: str
    libraries: dict[str, str]
    verdict: Verdict
    converged: bool
    warnings: tuple[str, ...]
    scale_study: str
    """Whose m/z and retention times are the common scale."""
    settings: RunSettings
    studies: tuple[StudyRecord, ...]
    side_files: tuple[SideFile, ...]
    anchors: tuple[tuple[str, str, str, str], ...] = ()
    """The pairs of `--anchors`, each as a study, an id, the other study and the other id."""
    decisions: tuple[Decision, ...]
    changes: tuple[Change, ...] = ()
    kept_out: tuple[str, ...] = ()
    """The studies that agree with none of the others, and whose features joined no group."""
    pairs: tuple[PairSummary, ...]
    command: Command | None = None
    outcome: Outcome | None = None
    files: tuple[str, ...] = ()
    """The outcome and the files are known once the result is written."""
    input_paths: tuple[Path, ...] = field(default=(), compare=False)
    """Where the inputs lie, so that they are never overwritten. It is neither saved nor shown."""

    def study(self, name: str) -> StudyRecord:
        return next(study for study in self.studies if study.name == name)

    @property
    def guides(self) -> tuple[str, ...]:
        return tuple(study.name for study in self.studies if study.is_guide)

    @property
    def own_pairs(self) -> tuple[PairSummary, ...]:
        """The pairs of studies of which neither is a guide."""
        guides = set(self.guides)
        return tuple(p for p in self.pairs if guides.isdisjoint((p.study_a, p.study_b)))

    @property
    def forced(self) -> list[tuple[str, str, str, str]]:
        """The forced pairs, each as a study, an id, the other study and the other id."""
        return self._decided("forced")

    @property
    def rejected(self) -> list[tuple[str, str, str, str]]:
        return self._decided("rejected")

    def _decided(self, decision: str) -> list[tuple[str, str, str, str]]:
        return [
            (row.study_a, row.id_a, row.study_b, row.id_b)
            for row in self.decisions
            if row.decision == decision and row.study_b is not None and row.id_b is not None
        ]

    @property
    def chosen_names(self) -> list[tuple[str, str]]:
        """The study and id of each feature whose annotation the user chose for its group."""
        return [(row.study_a, row.id_a) for row in self.decisions if row.decision == "name"]


# Records to plain JSON values and back.

Record = TypeVar("Record")


def to_plain(record: Any) -> Any:
    """The record as strict JSON holds it: dicts, lists for tuples and arrays, None for NaN."""
    # msgspec alone would leave out the fields that a restored record took from their defaults.
    whole = asdict(record) if is_dataclass(record) and not isinstance(record, type) else record
    return msgspec.json.decode(msgspec.json.encode(_builtins(whole)))


def from_plain(kind: type[Record], content: Any) -> Record:
    """Build a record, ignoring unknown keys. Content that does not fit raises a ValueError."""
    return msgspec.convert(_builtins(content), kind)


def _builtins(content: Any) -> Any:
    # NumPy's scalars and arrays are the only other types in a record or in `uns`.
    return msgspec.to_builtins(content, enc_hook=lambda value: value.tolist())


# The layout of run.json: the run's record, with its settings on one level and no data for plots.

_PLOT_DATA = ("confidence_histogram", "correlation_sample")
_ONCE_WRITTEN = ("outcome", "files")


def run_to_json(record: RunRecord) -> dict[str, Any]:
    content = to_plain(replace(record, input_paths=()))
    del content["input_paths"]
    for key in _ONCE_WRITTEN if record.outcome is None else ():
        del content[key]
    content["settings"] = settings_to_json(record.settings)
    for pair in content["pairs"]:
        for key in _PLOT_DATA:
            del pair[key]
    return content


def settings_to_json(settings: RunSettings) -> dict[str, Any]:
    content = to_plain(settings)
    matching, merging = content.pop("matching"), content.pop("merging")
    return matching | content | merging


def run_from_json(content: Mapping[str, Any]) -> RunRecord:
    """Content that is no run's record raises a KeyError, TypeError or ValueError."""
    settings = content["settings"]
    nested = {
        "settings": {**settings, "matching": {**settings, "mz_shift": None}, "merging": settings},
        "input_paths": (),
    }
    return from_plain(RunRecord, {**content, **nested})
