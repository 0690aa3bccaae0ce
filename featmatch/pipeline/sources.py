"""What is to be matched: studies, guides and perhaps an earlier result, and the name of each."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import pandas as pd
from anndata import AnnData

from featmatch.export.merged import inputs_in
from featmatch.model.columns import as_number, as_text
from featmatch.model.errors import InputError
from featmatch.model.records import Records
from featmatch.model.study import reading_facts
from featmatch.readers import read_side_table
from featmatch.result import MatchResult, edited_sample_table, is_result, load

# A name is part of file names, and of headers in which ":" separates it from the sample.
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f\ud800-\udfff/\\:*?"<>|]')
_MAX_LENGTH = 120
# The columns of merged_samples.csv that every run works out anew.
_DERIVED = ("name_shared", "specimen", "repeated_specimen")


@dataclass(frozen=True)
class Sources:
    new: dict[str, Any]
    """The path or table of each study and guide that is not in the earlier result, by name."""
    guides: tuple[str, ...]
    """Which of the new ones are guides."""
    earlier: Records | None
    """The result that the run goes on from."""
    edits: pd.DataFrame | None
    """The columns that the user changed in its merged_samples.csv, as a sample sheet."""

    @property
    def names(self) -> list[str]:
        return [*(self.earlier.all_studies if self.earlier else ()), *self.new]

    @property
    def addressed(self) -> list[str]:
        """The studies to which the options on reading and preprocessing apply.

        A sample sheet for a new batch must not reach the like-named samples of earlier ones.
        """
        return list(self.new) or self.names


def name_sources(studies: Sequence[Any], guides: Any, names: Sequence[str] | None) -> Sources:
    """Sort out the arguments of `featmatch.match`. `names` may leave out the guides."""
    if len(studies) == 1 and isinstance(studies[0], list | tuple):
        studies = studies[0]
    earlier, edits = _earlier_result([source for source in studies if is_result(source)])
    studies = [source for source in studies if not is_result(source)]
    # One dict holds studies by name. Among several arguments, a dict holds one study's methods.
    is_by_name = len(studies) == 1 and isinstance(studies[0], Mapping)
    own = _by_name(studies[0] if is_by_name else studies)
    named = own + _by_name(guides)
    if earlier is None and (not own or len(named) < 2):
        raise InputError(
            f"Matching needs at least two studies, or one and a guide; got {len(own)}."
        )
    chosen = [name for name, _ in named]
    if names is not None:
        names = [names] if isinstance(names, str) else list(names)
        if len(names) not in (len(own), len(named)):
            raise InputError(
                f"There are {len(own)} studies but {len(names)} names. Give one for each."
            )
        chosen[: len(names)] = names
    held = list(earlier.all_studies) if earlier else []
    sources = [source for _, source in named]
    unnamed = [source for source, name in zip(sources, chosen, strict=True) if name is None]
    made = iter(study_names(unnamed, [*held, *(n for n in chosen if isinstance(n, str))]))
    final = [next(made) if name is None else name for name in chosen]
    _require_valid(final, held)
    new = dict(zip(final, sources, strict=True))
    return Sources(new, tuple(final[len(own) :]), earlier, edits)


def _by_name(given: Any) -> list[tuple[str | None, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    return [(None, source) for source in as_list(given)]


def _earlier_result(results: Sequence[Any]) -> tuple[Records | None, pd.DataFrame | None]:
    if len(results) > 1:
        raise InputError(
            "A run can go on from one result only. Give each other one as its merged.h5ad."
        )
    if not results or isinstance(results[0], MatchResult):
        return results[0].records if results else None, None
    folder = Path(results[0]).expanduser()
    records = load(folder).records
    inputs = (*records.run.input_paths, *inputs_in(folder, records.run))
    records = replace(records, run=replace(records.run, input_paths=inputs))
    edited = edited_sample_table(folder)
    return records, _edited_columns(edited, records.consensus.samples) if edited else None


def _edited_columns(path: Path, stored: pd.DataFrame) -> pd.DataFrame | None:
    """Each stored sample's `study` and `sample`, and the columns in which the file differs."""
    table, keys = read_side_table(path), ["study", "sample"]
    if not set(keys) <= set(table) or table.duplicated(keys).any():
        raise InputError(
            f"{path} was edited, and no longer names each sample once by its columns study and "
            "sample. Restore them, or delete the file to go on with the stored metadata."
        )
    table = stored[keys].astype(object).merge(table, how="left", on=keys).set_axis(stored.index)
    columns = stored.columns.union(table.columns, sort=False).drop(
        [*keys, "id", *_DERIVED], errors="ignore"
    )
    now, then = table.reindex(columns=columns), stored.reindex(columns=columns)

    def is_same(column: str) -> bool:
        texts = [as_text(part[column]).fillna("") for part in (now, then)]
        numbers = [as_number(part[column]) for part in (now, then)]
        is_flag = pd.api.types.is_bool_dtype(then[column])
        same_text = (
            texts[0].str.lower() == texts[1].str.lower() if is_flag else texts[0] == texts[1]
        )
        return bool((same_text | (numbers[0] == numbers[1])).all())

    changed = [column for column in columns if not is_same(column)]
    return table[keys].join(now[changed]).reset_index(drop=True) if changed else None


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def label_of(source: Any, what: str) -> str:
    """What a message calls a file or a table in memory."""
    return str(Path(source).expanduser()) if is_file(source) else f"The table of {what}"


def path_of(source: Any) -> Path | None:
    """The file that a source is, or that it was read from."""
    if is_file(source):
        return Path(source).expanduser()
    path = reading_facts(source).path if isinstance(source, AnnData) else ""
    return Path(path) if path else None


def study_names(sources: Sequence[Any], taken: Collection[str] = ()) -> list[str]:
    """The files' stems, or letters for tables in memory. Folders tell apart files of one stem.

    >>> study_names(["x/peaks.csv", "y/peaks.csv.gz", "b.csv", "b.h5ad"])
    ['x_peaks', 'y_peaks', 'b_csv', 'b_h5ad']
    """
    from_files = [_choices(path) if (path := path_of(source)) else [] for source in sources]
    stems = {options[0].casefold() for options in from_files if options}
    stems |= {name.casefold() for name in taken}
    letters = [*ascii_lowercase, *(f"study{n + 1}" for n in range(26, len(sources) + len(stems)))]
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


def name_meant(given: str | os.PathLike[str], sources: Mapping[str, Any]) -> str:
    """The name of the study that the user gave by its name, file or folder; else the text as it is.

    >>> [name_meant(text, {"a": "x/a.csv", "b": "b.csv"}) for text in ("x", "./b.csv", "c")]
    ['a', 'b', 'c']
    """
    text = os.fspath(given)
    files = {name: path for name, source in sources.items() if (path := path_of(source))}
    fitting = [name for name, path in files.items() if path.resolve() == Path(text).resolve()]
    fitting = fitting or [name for name, path in files.items() if text in path.parts[-2:]]
    return fitting[0] if len(fitting) == 1 and text not in sources else text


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


def _require_valid(names: Sequence[str], earlier: Sequence[str]) -> None:
    for place, name in enumerate(names):
        is_text = isinstance(name, str) and 0 < len(name) <= _MAX_LENGTH
        if not is_text or _FORBIDDEN.search(name) or name != name.strip():
            raise InputError(
                f"{name!r} cannot name a study. Use 1 to {_MAX_LENGTH} characters, without "
                '/ \\ : * ? " < > | and without spaces at the ends.'
            )
        for other in (other for other in earlier if _clash(name, other)):
            raise InputError(
                f"The earlier result already holds a study named {other!r}. If {name!r} is "
                "another study, name it with --study-name."
            )
        for other in (other for other in names[:place] if _clash(name, other)):
            raise InputError(f"The study names {other!r} and {name!r} clash. Change one.")
