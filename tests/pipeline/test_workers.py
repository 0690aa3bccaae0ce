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
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        assert_same(featmatch.match(serial.studies, scheduler=cluster.scheduler_address), serial)
        with pytest.raises(featmatch.InputError, match="m/z"):
            without_mz = serial.studies["c"].copy()
            without_mz.var["mz"] = np.nan
            featmatch.match(
                {**serial.studies, "c": without_mz}, scheduler=cluster.scheduler_address
            )
