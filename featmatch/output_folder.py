"""Writing a folder of results completely or not at all, without harming what is there."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from featmatch.errors import InputError

_SCRATCH_PREFIX = ".featmatch-unfinished-"


class OutputFolder:
    """A destination for results. Making one checks it, so do that before any long work.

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
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        force: bool = False,
        inputs: Iterable[str | os.PathLike[str]] = (),
        replaces: Iterable[str] = (),
    ) -> None:
        self.path = Path(path).expanduser()
        self._force = force
        self._inputs = [Path(source).expanduser() for source in inputs]
        self._replaces = list(replaces)
        with self._reporting_failure():
            self._check(self._replaces)

    @contextmanager
    def staging(self, *, last: str | None = None) -> Iterator[Path]:
        """Yield a scratch folder whose files move into place when the block succeeds.

        The file named `last` arrives last and its old version leaves first, so that its presence
        means a complete result even after a power cut.
        """
        with (
            self._reporting_failure(),
            tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=self._nearest()) as scratch,
        ):
            staged = Path(scratch, "new")
            staged.mkdir()
            yield staged
            files = [f.relative_to(staged).as_posix() for f in staged.rglob("*") if f.is_file()]
            names = sorted({*files, *self._replaces}, key=lambda name: (name == last, name))
            self._check(names)
            if self.path.exists():
                self._swap(names, staged, Path(scratch, "old"))
            else:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                staged.rename(self.path)

    def _nearest(self) -> Path:
        """The folder or its nearest existing ancestor: a rename from there is atomic."""
        path = self.path.absolute()
        return next(place for place in (path, *path.parents) if place.exists())

    def _check(self, names: list[str]) -> None:
        nearest = self._nearest()
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, not a folder. Choose another output folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"No permission to write in {nearest}. Choose another output folder.")
        if not self.path.exists():
            return
        for name in names:
            self._check_replaceable(self.path / name)
        if not self._force and any(
            not entry.name.startswith(_SCRATCH_PREFIX) for entry in self.path.iterdir()
        ):
            raise InputError(
                f"{self.path} already holds files. Choose another output folder, or add --force "
                "(force=True) to replace featmatch's own files in it and keep all others."
            )

    def _check_replaceable(self, target: Path) -> None:
        if target.is_dir():
            raise InputError(f"{target} is a folder where a file must go. Move it away.")
        if target.exists() and any(s.exists() and s.samefile(target) for s in self._inputs):
            raise InputError(
                f"{target} is an input, and the results would replace it. "
                "Choose another output folder."
            )

    def _swap(self, names: list[str], staged: Path, retired: Path) -> None:
        moves = [(self.path / name, retired / name) for name in reversed(names)]
        moves += [(staged / name, self.path / name) for name in names]
        moves = [(source, target) for source, target in moves if os.path.lexists(source)]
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

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror or error}. Nothing was changed. "
                "Check the free space, and close any of its files that another program has open."
            ) from error
