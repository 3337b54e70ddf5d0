"""Ctrl-C ends a study at once, wherever its work runs."""

import os
import signal
import subprocess
import sys

import pytest

# An executor's `with` waits for all that is still queued.
SCRIPT = """
import contextlib, multiprocessing, signal, types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
import numpy as np
import armwright as aw

signal.signal(signal.SIGINT, signal.default_int_handler)
arm, move, shares, futures = aw.two_link(), aw.quintic([0, 0], [1, 1], 100.0), [], []
law, plants = aw.PID(arm), aw.perturbed_parameters(arm, 0.1, 20_000)
long_move = aw.quintic([0, 0], [1, 1], 2000.0)

def progress(share):
    if not shares:
        print("running", flush=True)
    shares.append(share)

@contextlib.contextmanager
def dask():
    from distributed import Client, LocalCluster
    loopback = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs=dict(dashboard=False))
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **loopback) as ours:
        with Client(ours) as client, client.get_executor() as executor:
            yield executor

def submit(task):
    futures.append(pool.submit(task))
    return futures[-1]

try:
    with {pool} as pool:
        executor = pool and types.SimpleNamespace(submit=submit)
        {study}
except KeyboardInterrupt:
    ran = sum(not future.cancelled() for future in futures)
    print("interrupted", max([*shares, ran / max(1, len(futures))]))
"""
SWEEP = (
    "aw.sweep(arm, law, move, 400, parameters=plants[:200], chunk=2, progress=progress, executor=executor)"
)
TRIALS = "aw.monte_carlo(arm, law, move, plants, progress=progress)"
TUNING = "aw.compare(arm, moves={'long': long_move}, tune=True, progress=progress, executor=executor)"


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
@pytest.mark.parametrize(
    ("pool", "study"),
    [
        pytest.param("contextlib.nullcontext()", TRIALS, id="trials"),
        pytest.param("contextlib.nullcontext()", TUNING, id="tuning"),
        pytest.param("ThreadPoolExecutor(2)", SWEEP, id="threads"),
        pytest.param("ProcessPoolExecutor(2, multiprocessing.get_context('spawn'))", SWEEP, id="processes"),
        pytest.param("dask()", SWEEP, id="dask"),
    ],
)
def test_ctrl_c_reaches_the_caller_and_leaves_no_work_queued(pool, study, tmp_path):
    if pool == "dask()":
        pytest.importorskip("distributed")
    command = [sys.executable, "-c", SCRIPT.format(pool=pool, study=study)]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=tmp_path, start_new_session=True
    )
    try:
        assert process.stdout.readline() == "running\n"
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does: the workers get it too
        word, share = process.communicate(timeout=60)[0].split()
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert (word, process.returncode) == ("interrupted", 0)
    assert float(share) < 0.5  # of the work was done
