"""The one way in which commands write a folder: completely or not at all, and losing nothing."""

import hashlib
import json
import os
import tempfile
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import xxhash

from featmatch.model.errors import FeatmatchWarning, InputError
from featmatch.model.threads import in_threads

CHECKSUMS = ".featmatch-files.json"
"""The list by which featmatch knows its own files from those that a user made or changed."""
_CHECKSUMS_VERSION = 1
UNFINISHED = "UNFINISHED-featmatch.txt"
_UNFINISHED_TEXT = (
    "featmatch was stopped while it replaced the results in this folder, so some are missing.\n"
    "Run the command again with --force.\n"
)
_SCRATCH_PREFIX = ".featmatch-unfinished-"
_MOST_NAMED = 4

Move = tuple[Path, Path]


class OutputFolder:
    """A destination for results. Making one checks it, so do that before any long work.

    A file in the way is replaced only if featmatch wrote it and it has not changed since. Any
    other is renamed, with a warning.

    Parameters
    ----------
    path
        The folder. It need not exist.
    force
        Whether a folder that already holds files may be used.
    inputs
        Files that were read. None of them is ever replaced.
    replaces
        Relative names of the command's own files. Those that are there and are not written
        again are removed, so that no stale file sits beside fresh ones.
    internal
        Relative names of earlier files that only featmatch uses, which need no checksum to go.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        force: bool = False,
        inputs: Iterable[str | os.PathLike[str]] = (),
        replaces: Iterable[str] = (),
        internal: Collection[str] = (),
    ) -> None:
        self.path = Path(path).expanduser()
        self._force = force
        self._inputs = [Path(source).expanduser() for source in inputs]
        self._replaces = list(replaces)
        self._internal = internal
        with self._reporting_failure():
            self._check(self._replaces)

    @contextmanager
    def staging(self, *, last: str | None = None) -> Iterator[Path]:
        """Yield a scratch folder whose files move into place when the block succeeds.

        The file named `last` arrives last and its old version leaves first, so that its presence
        means a complete result.
        """
        with (
            self._reporting_failure(),
            tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=self._nearest()) as scratch,
        ):
            staged = Path(scratch, "new")
            staged.mkdir()
            yield staged
            written = files_in(staged)
            sums = in_threads(checksum, [staged / name for name in written])
            new = dict(zip(written, sums, strict=True))
            # In this order, x_samples.csv is there whenever x.csv is.
            names = sorted({*new, *self._replaces}, key=lambda n: (n != last, n), reverse=True)
            self._check(names)
            old = read_checksums(self.path)
            kept = {
                name: self._spare_name(name)
                for name in reversed(names)
                if self._must_keep(name, (old.get(name), new.get(name)))
            }
            write_checksums(staged, {name: old[name] for name in old.keys() - names} | new)
            if self.path.exists():
                _move_all_or_none(self._moves(names, staged, kept))
            else:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                staged.rename(self.path)
        if kept:
            warnings.warn(_kept_message(self.path, kept), FeatmatchWarning, stacklevel=3)

    def _must_keep(self, name: str, own_checksums: Collection[str | None]) -> bool:
        path = self.path / name
        if path.is_file() and not path.is_symlink():
            is_trusted = name in self._internal
            return not is_trusted and checksum(path) not in own_checksums
        return os.path.lexists(path)

    def _spare_name(self, name: str) -> str:
        path = Path(name)
        spares = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
        return next(spare for spare in spares if not os.path.lexists(self.path / spare)).as_posix()

    def _moves(self, names: Sequence[str], staged: Path, kept: Mapping[str, str]) -> list[Move]:
        """All old files leave before a new one arrives, and a notice stands in between.

        So a process that is killed on the way leaves part of one result, never parts of two.
        """
        retired, notice = staged.with_name("old"), self.path / UNFINISHED
        names = [CHECKSUMS, *names]
        moves = []
        if not notice.exists():
            (staged / UNFINISHED).write_text(_UNFINISHED_TEXT, encoding="ascii")
            moves.append((staged / UNFINISHED, notice))
        moves += [
            (self.path / name, self.path / kept[name] if name in kept else retired / name)
            for name in reversed(names)
            if os.path.lexists(self.path / name)
        ]
        moves += [(staged / name, self.path / name) for name in names if (staged / name).exists()]
        return [*moves, (notice, retired / UNFINISHED)]

    def _nearest(self) -> Path:
        """The folder or its nearest existing ancestor: a rename from there is atomic."""
        return _nearest_existing(self.path.absolute())

    def _check(self, names: list[str]) -> None:
        nearest = self._nearest()
        _require_folder(nearest)
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"No permission to write in {nearest}. Choose another output folder.")
        if not self.path.exists():
            return
        inputs = {_identity(source) for source in self._inputs if source.exists()}
        for name in names:
            _require_replaceable(self.path / name, inputs)
        if not self._force and any(
            not entry.name.startswith((_SCRATCH_PREFIX, CHECKSUMS)) for entry in self.path.iterdir()
        ):
            raise InputError(
                f"{self.path} already holds files. Choose another output folder, or add --force "
                "(force=True) to replace featmatch's own files in it and keep all others."
            )

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise InputError(
                f"Cannot write to {self.path}: {cause}. Nothing was changed. Check the free "
                "space, and close any of its files that another program has open."
            ) from error


def checksum(path: Path) -> str:
    """XXH3, which is many times faster than SHA-256, and guards against accidents as well."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def read_checksums(folder: Path) -> dict[str, str]:
    """By relative name. A list that is missing or damaged vouches for no file."""
    try:
        return dict(json.loads((folder / CHECKSUMS).read_bytes())["xxh3_128"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def write_checksums(folder: Path, checksums: Mapping[str, str]) -> None:
    content = {"format_version": _CHECKSUMS_VERSION, "xxh3_128": checksums}
    text = json.dumps(content, indent=2, sort_keys=True)
    (folder / CHECKSUMS).write_text(text + "\n", encoding="ascii")


def files_in(folder: Path) -> list[str]:
    """The relative names of all files in and below a folder."""
    return sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())


def _move_all_or_none(moves: Iterable[Move]) -> None:
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.replace(source)
        raise


def _kept_message(folder: Path, kept: Mapping[str, str]) -> str:
    first = sorted(kept, key=lambda name: "/" in name)[:_MOST_NAMED]
    named = [f"{name} is kept as {kept[name]}" for name in first]
    more = f", and {len(kept) - len(named)} more likewise" if len(kept) > len(named) else ""
    return (
        f"In {folder}, {', '.join(named)}{more}: featmatch replaces only files that it knows to "
        "be its own and unchanged."
    )


def _identity(path: Path) -> tuple[int, int]:
    """What is equal for all names of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.lexists(place))


def _require_folder(path: Path) -> None:
    if not path.is_dir():
        kind = "a file" if path.exists() else "a broken link"
        raise InputError(f"{path} is {kind}, not a folder. Choose another output folder.")


def _require_replaceable(target: Path, inputs: Collection[tuple[int, int]]) -> None:
    _require_folder(_nearest_existing(target.parent))
    if target.is_dir():
        raise InputError(f"{target} is a folder where a file must go. Move it away.")
    if target.exists() and _identity(target) in inputs:
        raise InputError(
            f"{target} is an input, and the results would replace it. Choose another output folder."
        )
