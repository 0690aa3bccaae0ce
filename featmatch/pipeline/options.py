"""The job that the user asks for: the run's settings, and the options of each study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from featmatch.model.errors import InputError
from featmatch.model.reading import ReadOptions
from featmatch.model.records import Records
from featmatch.model.run import StudyRecord
from featmatch.model.settings import PreprocessSettings, RunSettings
from featmatch.pipeline.sources import Sources, as_list, is_file, label_of

Value = TypeVar("Value")
PerStudy: TypeAlias = Value | Mapping[str, Value]
"""One value for all studies, or a value for each study that is named."""

Words = Iterable[str] | str


_POLARITIES = {
    **dict.fromkeys(("positive", "pos", "+"), "positive"),
    **dict.fromkeys(("negative", "neg", "-"), "negative"),
}


@dataclass(frozen=True, kw_only=True)
class Input:
    """One study as given. Its source and its side tables are paths or objects in memory."""

    name: str
    source: Any
    read_options: ReadOptions
    preprocess_settings: PreprocessSettings
    sample_sheets: tuple[Any, ...]
    annotations: Any
    spectra: tuple[Path, ...]
    polarity: str | None
    is_guide: bool
    earlier: StudyRecord | None
    """Its record in the result that the run goes on from. The source is then the stored study."""

    @property
    def label(self) -> str:
        return label_of(self.source, self.name)


@dataclass(frozen=True, kw_only=True)
class Job:
    inputs: tuple[Input, ...]
    settings: RunSettings
    anchors: Any
    decisions: Any
    earlier: Records | None

    @property
    def guides(self) -> tuple[str, ...]:
        return tuple(given.name for given in self.inputs if given.is_guide)


def build_inputs(
    sources: Sources,
    *,
    read_options: Any,
    samples: Any,
    spectra: Any,
    annotations: Any,
    polarity: PerStudy[str] | None,
    preprocessing: Mapping[str, Any],
) -> tuple[Input, ...]:
    """Deal the options of `featmatch.match` out to the studies."""
    addressed, result = sources.addressed, sources.earlier
    reading = read_options_by_study(read_options, addressed)
    if not sources.new and any(options != ReadOptions() for options in reading.values()):
        raise InputError(
            "The studies of a result are already read, so options on reading cannot apply. To "
            "read them in another way, give their files again."
        )
    sheets: dict[str, Any] = by_study("--samples", samples, addressed)
    spectra_files = spectra_by_study(spectra, addressed)
    tables = annotations_by_study(annotations, sources.names)
    polarities = polarity_by_study(polarity, sources.names)
    changes = _preprocessing_by_study(preprocessing, addressed)
    inputs = []
    for name in sources.names:
        stored = result.run.study(name) if result and name not in sources.new else None
        settings = stored.preprocess_settings if stored else PreprocessSettings()
        source = result.all_studies[name] if result and stored else sources.new[name]
        own_sheets = as_list(sheets.get(name))
        if stored and stored.n_samples and not stored.is_guide and sources.edits is not None:
            # The edited columns replace the stored ones, so that an emptied cell counts too.
            source = source.copy()
            edited = sources.edits.columns.drop(["study", "sample", "sample_type"], errors="ignore")
            source.obs = source.obs.drop(columns=edited, errors="ignore")
            own_sheets.insert(0, sources.edits)
        inputs.append(
            Input(
                name=name,
                source=source,
                read_options=stored.read_options if stored else reading[name],
                preprocess_settings=replace(settings, **changes.get(name, {})),
                sample_sheets=tuple(own_sheets),
                annotations=tables.get(name),
                spectra=spectra_files.get(name, ()),
                polarity=polarities.get(name),
                is_guide=stored.is_guide if stored else name in sources.guides,
                earlier=stored,
            )
        )
    return tuple(inputs)


def updated(settings: Value, **options: Any) -> Value:
    """A copy of some settings with the options that were given, which are those not None."""
    given = {name: value for name, value in options.items() if value is not None}
    return replace(settings, **given)  # type: ignore[type-var]


def words(given: Words) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))


def require_study(option: str, name: str, names: Sequence[str]) -> None:
    if name not in names:
        raise InputError(f"{option} names the study {name!r}, but there are {', '.join(names)}.")


def by_study(option: str, given: PerStudy[Value], names: Sequence[str]) -> dict[str, Value]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, given)
    for name in given:
        require_study(option, name, names)
    return dict(given)


def read_options_by_study(given: Any, names: Sequence[str]) -> dict[str, ReadOptions]:
    known = {field.name for field in fields(ReadOptions)}
    if isinstance(given, Mapping) and all(key in known and key not in names for key in given):
        given = ReadOptions(**given)
    chosen: dict[str, Any] = by_study("read_options", given or ReadOptions(), names)
    return {
        name: options
        if isinstance(options := chosen.get(name, {}), ReadOptions)
        else ReadOptions(**options)
        for name in names
    }


def annotations_by_study(given: Any, names: Sequence[str]) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"annotations must say whose they are, as in {{{names[0]!r}: table}}.")
    return by_study("--annotations", given or {}, names)


def spectra_by_study(given: Any, names: Sequence[str]) -> dict[str, tuple[Path, ...]]:
    """A file that is given for several studies, and is named after one of them, is that one's.

    >>> [file.name for file in spectra_by_study(["x/a.mgf", "x/b.mgf.gz"], ["a", "b"])["b"]]
    ['b.mgf.gz']
    """
    files = {}
    for name, paths in by_study("--spectra", given, names).items():
        if not all(map(is_file, as_list(paths))):
            raise InputError("spectra must be the paths of MGF or MSP files.")
        files[name] = [Path(path).expanduser() for path in as_list(paths)]

    def is_for(name: str, path: Path) -> bool:
        namesake = Path(path.name.removesuffix(".gz")).stem
        return namesake == name or path not in files.get(namesake, ())

    return {name: tuple(p for p in paths if is_for(name, p)) for name, paths in files.items()}


def polarity_by_study(given: PerStudy[str] | None, names: Sequence[str]) -> dict[str, str]:
    chosen = {} if given is None else by_study("--polarity", given, names)
    for word in chosen.values():
        if str(word).lower() not in _POLARITIES:
            raise InputError(
                f"--polarity must be positive or negative, after STUDY= for one of "
                f"{', '.join(names)}; got {word!r}."
            )
    return {name: _POLARITIES[word.lower()] for name, word in chosen.items()}


def _preprocessing_by_study(
    options: Mapping[str, Any], names: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """The fields of `PreprocessSettings` that were given for each study."""
    keywords: dict[str, dict[str, Any]] = {name: {} for name in names}
    for field, given in options.items():
        for name, value in by_study(field, given, names).items():
            if value is not None:
                keywords[name][field] = words(value) if field == "adjust_for" else value
    return keywords


def mz_shifts(
    given: PerStudy[float] | None, names: Sequence[str], reference: str | None
) -> dict[str, float]:
    """How far each study's masses lie above those of the studies that are not named, in Da."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        shifts = dict(given)
        for name in shifts:
            require_study("--mz-shift", name, names)
    elif len(names) == 2:
        shifts = {names[1]: given}
    elif reference is not None or given == 0:
        shifts = {name: given for name in names if name != reference}
    else:
        raise InputError(
            "With more than two studies, --mz-shift must say whose masses are shifted: write "
            f"--mz-shift STUDY={given:g} for each such study among {', '.join(names)}."
        )
    return {name: float(shift) for name, shift in shifts.items()}
