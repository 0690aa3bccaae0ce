"""Match the pairs of studies: here, in local processes, or on a Dask cluster."""

import os
import signal
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from anndata import AnnData
from loky import ProcessPoolExecutor
from loky.backend import get_context
from loky.backend import resource_tracker as loky_tracker
from threadpoolctl import threadpool_limits

from featmatch.matching import match_pair
from featmatch.model.errors import InputError
from featmatch.model.pair import PairMatch
from featmatch.model.progress import Progress, silent
from featmatch.pipeline.schedule import PairTask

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


# Match the pairs of studies: here, in local processes, or on a Dask cluster.

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """Where the pairs run. With nothing set, they run one after another in this process."""

    jobs: int = 1
    scheduler: str | None = None
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.jobs, int) or self.jobs < 1:
            raise InputError(f"--jobs must be a whole number, 1 or more; got {self.jobs!r}.")
        if (self.jobs > 1) + (self.scheduler is not None) + (self.executor is not None) > 1:
            raise InputError("Give only one of --jobs, --scheduler and an executor.")


def match_pairs(
    profiles: Mapping[str, AnnData], tasks: list[PairTask], workers: Workers, progress: Progress
) -> dict[tuple[str, str], PairMatch]:
    if len(tasks) == 1 and workers.scheduler is None and workers.executor is None:
        (task,) = tasks
        a, b = task.names
        return {(a, b): _match(profiles[a], profiles[b], task, progress)}
    with _started(workers, profiles, len(tasks), progress) as started:
        executor, placed = started
        calls = [(*(placed[name] for name in task.names), task) for task in tasks]
        if executor is None:
            results: list[PairMatch] = []
            for call in calls:
                progress("Matching pairs of studies", len(results), len(calls))
                results.append(_match_among_many(*call))
        else:
            results = _run_all(executor, calls, progress, is_own_pool=workers.jobs > 1)
    return {task.names: result for task, result in zip(tasks, results, strict=True)}


def _match(a: AnnData, b: AnnData, task: PairTask, progress: Progress = silent) -> PairMatch:
    return match_pair(
        a, b, task.settings, names=task.names, user_pairs=task.user_pairs, progress=progress
    )


def _match_among_many(a: AnnData, b: AnnData, task: PairTask) -> PairMatch:
    # With one thread everywhere, sums are taken in the same order wherever a pair runs.
    with threadpool_limits(1):
        return _match(a, b, task)


def _run_all(
    executor: Executor, calls: list[tuple[Any, ...]], progress: Progress, *, is_own_pool: bool
) -> list[PairMatch]:
    futures = [executor.submit(_match_among_many, *call) for call in calls]
    try:
        progress("Matching pairs of studies", 0, len(calls))
        for done, future in enumerate(as_completed(futures), 1):
            future.result()
            progress("Matching pairs of studies", done, len(calls))
        return [future.result() for future in futures]
    except BrokenExecutor as error:
        raise InputError(
            "A worker process died, perhaps for lack of memory. Try fewer --jobs."
        ) from error
    finally:
        if not is_own_pool:  # which is stopped as a whole
            for future in futures:
                future.cancel()


@contextmanager
def _started(
    workers: Workers, profiles: Mapping[str, AnnData], n_tasks: int, progress: Progress
) -> Iterator[tuple[Executor | None, Mapping[str, Any]]]:
    """The executor, and what to pass to it for each study."""
    if workers.scheduler is not None:
        with _dask_client(workers.scheduler) as client:
            progress("Waiting for a Dask worker", 0, None)
            client.wait_for_workers(1)
            # Each study crosses the network once, and not once for each of its pairs.
            scattered = client.scatter(list(profiles.values()), hash=False)
            yield client.get_executor(pure=False), dict(zip(profiles, scattered, strict=True))
    elif workers.jobs > 1:
        with local_pool(min(workers.jobs, n_tasks)) as pool:
            yield pool, profiles
    else:
        yield workers.executor, profiles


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
