import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import featmatch
from featmatch.pipeline import workers

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}


@pytest.fixture(scope="module")
def serial():
    return featmatch.match(featmatch.simulate(n_studies=3, n_features=150, n_samples=20).studies)


def assert_same(result, serial):
    pd.testing.assert_frame_equal(result.candidates, serial.candidates, check_exact=True)
    pd.testing.assert_frame_equal(result.consensus, serial.consensus, check_exact=True)
    assert result.run["pairs"] == serial.run["pairs"]


def test_local_workers_give_the_serial_result(serial):
    assert_same(featmatch.match(serial.studies, jobs=2), serial)
    with ThreadPoolExecutor(2) as executor:
        assert_same(featmatch.match(serial.studies, executor=executor), serial)


def test_a_fault_in_a_local_worker_stops_them_all(serial):
    without_mz = serial.studies["c"].copy()
    without_mz.var["mz"] = np.nan
    with pytest.raises(featmatch.InputError, match="m/z"):
        featmatch.match({"d": without_mz, **serial.studies}, jobs=2)
    assert not multiprocessing.active_children()


BUSY_POOL = """
import signal, sys, time
from featmatch.pipeline.workers import local_pool
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with local_pool(2) as pool:
        work = pool.submit(time.sleep, 600)
        if sys.argv[1] == "working":
            pool.submit(int).result()
        print("ready", flush=True)
        work.result()
except KeyboardInterrupt:
    pass
"""


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize(
    ("stop", "when"), [("ctrl-c", "starting"), ("ctrl-c", "working"), ("kill", "working")]
)
def test_workers_end_quietly_with_the_main_process(stop, when):
    command = [sys.executable, "-c", BUSY_POOL, when]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as main:
        try:
            assert main.stdout.readline() == b"ready\n"
            if stop == "kill":
                main.kill()
            else:
                os.killpg(main.pid, signal.SIGINT)
            # The output ends only when every process that inherited it has ended.
            assert main.communicate(timeout=60)[0] == b""
        finally:
            with suppress(ProcessLookupError):
                os.killpg(main.pid, signal.SIGKILL)


def test_a_dask_cluster_gives_the_serial_result(serial):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **LOOPBACK) as cluster:
        assert_same(featmatch.match(serial.studies, scheduler=cluster.scheduler_address), serial)
        with pytest.raises(featmatch.InputError, match="m/z"):
            without_mz = serial.studies["c"].copy()
            without_mz.var["mz"] = np.nan
            featmatch.match(
                {**serial.studies, "c": without_mz}, scheduler=cluster.scheduler_address
            )


def test_a_dask_run_survives_the_loss_of_a_worker(serial):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        killed = []

        def kill_one(stage, done, total):
            if stage == "Matching pairs of studies" and not killed:
                killed.append(cluster.workers[0].pid)
                os.kill(killed[0], signal.SIGKILL)

        address = cluster.scheduler_address
        assert_same(featmatch.match(serial.studies, scheduler=address, progress=kill_one), serial)
        assert killed


def test_a_worker_of_another_version_is_refused(serial, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "__version__", "0.0.1")
    with (
        distributed.LocalCluster(n_workers=1, **LOOPBACK) as cluster,
        pytest.raises(featmatch.InputError, match=r"this run has 0\.0\.1"),
    ):
        featmatch.match(serial.studies, scheduler=cluster.scheduler_address)


def test_a_long_run_uses_the_cores_unasked_and_a_short_one_does_not(serial, monkeypatch):
    sizes = []

    def pool(size):
        sizes.append(size)
        return ThreadPoolExecutor(size)

    monkeypatch.setattr(workers, "local_pool", pool)
    monkeypatch.setattr(workers, "cpu_count", lambda: 2)
    featmatch.match(serial.studies)
    monkeypatch.setattr(workers, "_FEATURES_PER_PROCESS", 1000)
    featmatch.match(serial.studies, jobs=1)
    assert not sizes
    assert_same(featmatch.match(serial.studies), serial)
    assert sizes == [2]
