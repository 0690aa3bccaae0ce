"""Progress shown on standard error: a bar in a terminal, plain lines in logs and notebooks."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from featmatch.progress import Progress

_QUIET_SECONDS = 3.0


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """Yield a progress callback that displays what it is told until the block ends."""
    if sys.stderr.isatty() and "ipykernel" not in sys.modules:
        with _bar() as progress:
            yield progress
    else:
        yield _Lines()


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.SpinnerColumn(),
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TimeElapsedColumn(),
    )
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as display:

        def update(stage: str, done: int, total: int | None) -> None:
            if not display.tasks or display.tasks[0].description != stage:
                for task in display.task_ids:
                    display.remove_task(task)
                display.add_task(stage, total=total)
            display.update(display.task_ids[0], completed=done, total=total)

        yield update


class _Lines:
    """At most one line every few seconds, so that quick work prints nothing."""

    def __init__(self) -> None:
        self._last_shown = time.monotonic()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._last_shown >= _QUIET_SECONDS:
            print(f"{stage} ({done} of {total})" if total else stage, file=sys.stderr, flush=True)
            self._last_shown = time.monotonic()
