"""Threads for large matrices and files, on which numpy and Arrow work side by side.

No work in a thread may use pandas, which changes the warning filters of the whole process.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, Self, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_THREADS = 4
"""More would wait for the interpreter's lock, and each holds a block in memory."""


def in_threads(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`work` for each item, in order. Arrow counts the cores, and obeys OMP_NUM_THREADS.

    >>> in_threads(abs, [-1, 2, -3])
    [1, 2, 3]
    """
    import pyarrow as pa  # The command line imports this module before it shows its help.

    waiting = list(items)
    size = min(len(waiting), pa.cpu_count(), _MOST_THREADS)
    if size < 2:
        return list(map(work, waiting))
    threads = ThreadPoolExecutor(size)
    try:  # The context holds the caller's `numpy.errstate`.
        jobs = [threads.submit(copy_context().run, work, item) for item in waiting]
        return [job.result() for job in jobs]
    finally:
        threads.shutdown(cancel_futures=True)


class Background:
    """One thread that does jobs in order. Leaving the block waits, and raises any error."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._jobs: list[Future[Any]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            for job in () if error else self._jobs:
                job.result()
        finally:
            self._thread.shutdown(cancel_futures=True)

    def submit(self, work: Callable[..., _Result], *arguments: object) -> Future[_Result]:
        self._jobs.append(job := self._thread.submit(work, *arguments))
        return job
