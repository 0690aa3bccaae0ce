"""Match the pairs of studies: here, in local processes, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from anndata import AnnData
from loky import ProcessPoolExecutor, cpu_count
from loky.backend import get_context
from loky.backend import resource_tracker as loky_tracker
from threadpoolctl import threadpool_limits

from featmatch import __version__
from featmatch.matching import match_pair
from featmatch.model.errors import InputError
from featmatch.model.pair import PairMatch
from featmatch.model.progress import Progress, silent
from featmatch.pipeline.schedule import PairTask

# Starting a process takes as long as matching some tens of thousands of features, so each
# process must have this many to match, summed over both sides of its pairs.
_FEATURES_PER_PROCESS = 100_000
# However small its studies, a pair takes as long as this many features more.
_FEATURES_PER_PAIR = 3_000
# Each process holds the numerical libraries and one pair of studies, about 0.5 GB.
_MOST_PROCESSES = 8
_CONNECT_SECONDS = 10
_MOST_FRUITLESS_ROUNDS = 3
_STAGE = "Matching pairs of studies"

Matched = dict[tuple[str, str], PairMatch]


@dataclass(frozen=True)
class Workers:
    """Where the pairs run. With nothing set, a long run uses this machine's cores."""

    jobs: int | None = None
    scheduler: str | None = None
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and (not isinstance(self.jobs, int) or self.jobs < 1):
            raise InputError(f"--jobs must be a whole number, 1 or more; got {self.jobs!r}.")
        if ((self.jobs or 1) > 1) + (self.scheduler is not None) + (self.executor is not None) > 1:
            raise InputError("Give only one of --jobs, --scheduler and an executor.")


@contextmanager
def pair_matcher(
    profiles: Mapping[str, AnnData], workers: Workers, progress: Progress
) -> Iterator[Callable[[Sequence[PairTask]], Matched]]:
    """Yield a function that matches pairs. Processes that it starts serve its later calls too."""
    with ExitStack() as stack:
        pools: list[Executor] = []
        client = cache(lambda: stack.enter_context(_dask_client(str(workers.scheduler))))

        def match_all(tasks: Sequence[PairTask]) -> Matched:
            if workers.scheduler is not None:
                return _match_on_cluster(client(), profiles, tasks, progress)
            if workers.executor is not None:
                return _match_on(workers.executor, profiles, tasks, progress, cancels=True)
            size = min(workers.jobs or _processes_that_pay(profiles, tasks), len(tasks))
            if size > 1 and not pools:
                pools.append(stack.enter_context(local_pool(size)))
            if pools:
                return _match_on(pools[0], profiles, tasks, progress, cancels=False)
            return _match_here(profiles, tasks, progress)

        yield match_all


def _processes_that_pay(profiles: Mapping[str, AnnData], tasks: Sequence[PairTask]) -> int:
    work = sum(profiles[name].n_vars for task in tasks for name in task.names)
    size = (work + _FEATURES_PER_PAIR * len(tasks)) // _FEATURES_PER_PROCESS
    if size < 2 or multiprocessing.current_process().daemon:  # which may not have children
        return 1
    return min(size, cpu_count(), _MOST_PROCESSES)


def _match(a: AnnData, b: AnnData, task: PairTask, progress: Progress = silent) -> PairMatch:
    return match_pair(
        a, b, task.settings, names=task.names, user_pairs=task.user_pairs, progress=progress
    )


def _match_elsewhere(a: AnnData, b: AnnData, task: PairTask, version: str) -> PairMatch:
    _require_version(__version__, version)
    # With one thread everywhere, sums are taken in the same order wherever a pair runs.
    with threadpool_limits(1):
        return _match(a, b, task)


def _require_version(found: str, expected: str) -> None:
    if found != expected:
        raise InputError(
            f"A worker has featmatch {found} and this run has {expected}, so their matches could "
            f"differ. Install {expected} on every worker."
        )


def _match_here(
    profiles: Mapping[str, AnnData], tasks: Sequence[PairTask], progress: Progress
) -> Matched:
    matched: Matched = {}
    for task in tasks:
        if len(tasks) > 1:
            progress(_STAGE, len(matched), len(tasks))
        a, b = (profiles[name] for name in task.names)
        matched[task.names] = _match(a, b, task, progress if len(tasks) == 1 else silent)
    return matched


def _match_on(
    executor: Executor,
    profiles: Mapping[str, AnnData],
    tasks: Sequence[PairTask],
    progress: Progress,
    *,
    cancels: bool,
) -> Matched:
    """`cancels` is for an executor that lives on; our own pool is stopped as a whole."""
    futures = [
        executor.submit(
            _match_elsewhere, profiles[task.names[0]], profiles[task.names[1]], task, __version__
        )
        for task in tasks
    ]
    try:
        progress(_STAGE, 0, len(tasks))
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress(_STAGE, done, len(tasks))
        return {task.names: future.result() for task, future in zip(tasks, futures, strict=True)}
    except BrokenExecutor as error:
        raise InputError(
            "A worker process died, perhaps for lack of memory. Try fewer --jobs."
        ) from error
    finally:
        for future in futures if cancels else ():
            future.cancel()


def _match_on_cluster(
    client: Any, profiles: Mapping[str, AnnData], tasks: Sequence[PairTask], progress: Progress
) -> Matched:
    """Each study crosses the network once, and not once for each of its pairs.

    A worker that dies takes its studies along, and Dask then cancels every pair that needs them.
    So the unfinished pairs are sent again, for as long as that brings any of them to an end.
    """
    from distributed import as_completed as completed_on_cluster

    matched: Matched = {}
    fruitless = 0
    while waiting := [task for task in tasks if task.names not in matched]:
        progress("Waiting for a Dask worker", 0, None)
        client.wait_for_workers(1)
        try:
            # A lambda travels as code, so it also runs where featmatch has other modules.
            versions = client.run(lambda: __import__("featmatch").__version__, on_error="return")
            for found in versions.values():
                if not isinstance(found, OSError):  # such a worker has just died
                    _require_version(found if isinstance(found, str) else "missing", __version__)
            names = list({name for task in waiting for name in task.names})
            sent = client.scatter([profiles[name] for name in names], hash=False)
            placed = dict(zip(names, sent, strict=True))
            futures = {
                client.submit(
                    _match_elsewhere, *map(placed.get, task.names), task, __version__, pure=False
                ): task.names
                for task in waiting
            }
            for future in completed_on_cluster(futures, loop=client.loop):
                with suppress(CancelledError):
                    matched[futures[future]] = future.result()
                progress(_STAGE, len(matched), len(tasks))
        except (CancelledError, OSError):
            if client.status != "running":
                raise
        fruitless = 0 if any(task.names in matched for task in waiting) else fruitless + 1
        if fruitless == _MOST_FRUITLESS_ROUNDS:
            raise CancelledError("its workers keep dying")
    return {task.names: matched[task.names] for task in tasks}


@contextmanager
def _dask_client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'featmatch[dask]'.") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Check that the cluster is running, "
            "and give its address as tcp://HOST:PORT."
        ) from error
    try:
        with client:
            yield client
    except (CancelledError, KilledWorker, OSError) as error:
        raise InputError(
            f"The Dask cluster at {address} lost its work ({error!r}). Check its workers' memory "
            "and time limits, and run again."
        ) from error


# Worker processes that end, without a word, whenever and however the main process does.


@contextmanager
def local_pool(size: int) -> Iterator[Executor]:
    """Unlike the standard pool, loky's can stop in mid-task and does not rerun the caller."""
    _start_trackers_quietly()
    # Only this process holds the writing end, so the system closes it even after a kill.
    lifeline, held_end = get_context().Pipe(duplex=False)
    with lifeline, held_end:
        pool = ProcessPoolExecutor(
            size,
            initializer=_follow_main_process,
            initargs=(lifeline,),
            # loky would take a larger pair after a smaller one for a leak, and warn.
            env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},
        )
        try:
            with _ctrl_c_deferred():  # the workers inherit this until they can ignore it
                pool.submit(os.getpid)
            yield pool
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _follow_main_process(lifeline: Connection) -> None:
    def exit_when_closed() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process to handle
    threading.Thread(target=exit_when_closed, daemon=True).start()


def _start_trackers_quietly() -> None:
    """These helper processes free the pool's locks after a kill, and would warn that they did."""
    if os.name != "posix":
        return
    before = os.environ.get("PYTHONWARNINGS")
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"
    try:
        resource_tracker.ensure_running()
        loky_tracker.ensure_running()
    finally:
        if before is None:
            del os.environ["PYTHONWARNINGS"]
        else:
            os.environ["PYTHONWARNINGS"] = before


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    if os.name != "posix":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
