"""What the user asks for: the named studies, and the options that differ between them."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from string import ascii_lowercase
from typing import Any, TypeAlias, TypeVar

from anndata import AnnData

from featmatch.model.errors import InputError
from featmatch.model.reading import ReadOptions
from featmatch.model.settings import PreprocessSettings, RunSettings
from featmatch.model.study import reading_facts

# What the user asks for: the studies, what is said about each, and the run's settings.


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

    @property
    def label(self) -> str:
        return label_of(self.source, self.name)


@dataclass(frozen=True, kw_only=True)
class Job:
    inputs: tuple[Input, ...]
    settings: RunSettings
    anchors: Any
    decisions: Any


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def label_of(source: Any, what: str) -> str:
    """What a message calls a file or a table in memory."""
    return str(Path(source).expanduser()) if is_file(source) else f"The table of {what}"


# Options that can differ between studies.

Value = TypeVar("Value")
PerStudy: TypeAlias = Value | Mapping[str, Value]
"""One value for all studies, or a value for each study that is named."""

Words = Iterable[str] | str


def words(given: Words) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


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


def preprocess_settings(names: Sequence[str], **options: Any) -> dict[str, PreprocessSettings]:
    keywords: dict[str, dict[str, Any]] = {name: {} for name in names}
    for field, given in options.items():
        for name, value in by_study(field, given, names).items():
            is_list = field == "adjust_for" and value is not None
            keywords[name][field] = words(value) if is_list else value
    return {name: PreprocessSettings(**given) for name, given in keywords.items()}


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


# Names for the studies: their files' stems, made distinct.

# A name is part of file names, and of headers in which ":" separates it from the sample.
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f\ud800-\udfff/\\:*?"<>|]')
_MAX_LENGTH = 120


def path_of(source: Any) -> Path | None:
    """The file that a source is, or that it was read from."""
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser()
    path = reading_facts(source).path if isinstance(source, AnnData) else ""
    return Path(path) if path else None


def study_names(sources: Sequence[Any], names: Sequence[str] | None = None) -> list[str]:
    """Check the given names, or make some. Folders tell apart files that share a stem.

    >>> study_names(["x/peaks.csv", "y/peaks.csv.gz", "b.csv", "b.h5ad"])
    ['x_peaks', 'y_peaks', 'b_csv', 'b_h5ad']
    """
    if len(sources) < 2:
        raise InputError(f"Matching needs at least two studies; got {len(sources)}.")
    if names is not None:
        return _checked([names] if isinstance(names, str) else list(names), len(sources))
    from_files = [_choices(path) if (path := path_of(source)) else [] for source in sources]
    stems = {options[0].casefold() for options in from_files if options}
    letters = [*ascii_lowercase, *(f"study{n + 1}" for n in range(26, 2 * len(sources)))]
    spare = (letter for letter in letters if letter not in stems)
    choices = [options or [next(spare)] for options in from_files]
    chosen = [options[0] for options in choices]
    for stem in dict.fromkeys(name.casefold() for name in chosen):
        rivals = [n for n, options in enumerate(choices) if options[0].casefold() == stem]
        for attempt in zip(*(choices[n] for n in rivals), strict=False):
            if len({name.casefold() for name in attempt}) == len(rivals):
                for place, name in zip(rivals, attempt, strict=True):
                    chosen[place] = name
                break
    distinct: list[str] = []
    for name in chosen:
        distinct.append(unused_name(name, distinct))
    return distinct


def name_meant(given: str | os.PathLike[str], sources: Sequence[Any], names: Sequence[str]) -> str:
    """The name of the study that the user gave by its name, file or folder; else the text as it is.

    >>> [name_meant(text, ["x/a.csv", "b.csv"], ["a", "b"]) for text in ("x", "./b.csv", "c")]
    ['a', 'b', 'c']
    """
    text = os.fspath(given)
    files = {name: path for name, path in zip(names, map(path_of, sources), strict=True) if path}
    fitting = [name for name, path in files.items() if path.resolve() == Path(text).resolve()]
    fitting = fitting or [name for name, path in files.items() if text in path.parts[-2:]]
    return fitting[0] if len(fitting) == 1 and text not in names else text


def unused_name(name: str, taken: Collection[str]) -> str:
    """The name, numbered if need be."""
    attempts = (name, *(f"{name}_{number}" for number in range(2, 2 * len(taken) + 3)))
    return next(attempt for attempt in attempts if not any(_clash(attempt, t) for t in taken))


def _clash(one: str, other: str) -> bool:
    """Whether the two would share a file, `<name>.csv` or `<name>_samples.csv`, on any system."""
    one, other = one.casefold(), other.casefold()
    return one == other or one == f"{other}_samples" or other == f"{one}_samples"


def _choices(path: Path) -> list[str]:
    """Names for one file, from the plainest to the most particular."""
    whole = Path(os.path.normpath(path.absolute()))
    file = Path(re.sub(r"(?i)(?<=.)\.(gz|bz2|xz|zip)$", "", whole.name))
    if whole.is_dir() and file.suffix.lower() != ".zarr":
        file = Path(f"{whole.name}.folder")  # a dot in a folder's name starts no extension
    folders = whole.parts[-2:0:-1]
    tags = [f"{folder}_{file.stem}" for folder in folders[:1]]
    tags += [f"{file.stem}_{file.suffix[1:]}", *(f"{f}_{file.stem}" for f in folders[1:])]
    return [_FORBIDDEN.sub("_", n).strip()[:_MAX_LENGTH] or "study" for n in (file.stem, *tags)]


def _checked(names: list[str], count: int) -> list[str]:
    if len(names) != count:
        raise InputError(f"There are {count} studies but {len(names)} names. Give one for each.")
    for place, name in enumerate(names):
        is_text = isinstance(name, str) and 0 < len(name) <= _MAX_LENGTH
        if not is_text or _FORBIDDEN.search(name) or name != name.strip():
            raise InputError(
                f"{name!r} cannot name a study. Use 1 to {_MAX_LENGTH} characters, without "
                '/ \\ : * ? " < > | and without spaces at the ends.'
            )
        for other in names[:place]:
            if _clash(name, other):
                raise InputError(f"The study names {other!r} and {name!r} clash. Change one.")
    return names
