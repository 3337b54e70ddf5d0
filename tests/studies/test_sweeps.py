import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import armwright as aw
from armwright.cli.main import main
from armwright.studies.comparison import compare
from armwright.studies.model_errors import perturbed_parameters
from armwright.studies.sweeps import sweep
from armwright.studies.tuning import tune

ARM = aw.two_link().with_drives(rotor_inertia=0.1, damping=0.5, friction=1.0)
MOVE = aw.quintic([0.0, 0.0], [1.0, 0.5], 0.5)
RUNS = 21


def seeded_sweep(**options):
    """Gains, plants, moves and noise all differ. The first runs have no friction, and one diverges."""
    kd = np.linspace(20, 40, RUNS)[:, None]
    kd[7] = 1e4
    parameters = perturbed_parameters(ARM, 0.2, RUNS, seed=3)
    parameters[:4, -4:] = 0.0
    moves = aw.quintic([0.0, 0.0], np.linspace([0.5, 0.2], [1.0, 0.5], RUNS), 0.5)
    setup = aw.Setup(velocity_noise=0.01, delay=0.001, seed=np.arange(RUNS))
    law = aw.ComputedTorque(ARM, kp=225, kd=kd)
    return sweep(ARM, law, moves, 0.8, setup=setup, parameters=parameters, **options)


def assert_identical(summary, other):
    for name, figure in vars(summary).items():
        np.testing.assert_array_equal(figure, getattr(other, name), err_msg=name)


@pytest.mark.parametrize("chunk", [1, 2, 5, 20])
def test_any_chunking_gives_the_same_bits(chunk):
    whole = seeded_sweep()
    assert np.flatnonzero(whole.diverged).tolist() == [7]
    assert len(np.unique(whole.rms_error[:, 0])) == RUNS
    assert_identical(seeded_sweep(chunk=chunk), whole)


def test_any_number_of_threads_gives_the_same_bits():
    def large():
        setup = aw.Setup(position_noise=1e-4, seed=np.arange(300))
        return sweep(ARM, aw.PID(ARM), MOVE, setup=setup, parameters=perturbed_parameters(ARM, 0.2, 300))

    try:
        aw.set_threads(1)
        alone = large()
        aw.set_threads(5)
        assert_identical(large(), alone)
    finally:
        aw.set_threads(None)


def test_threads_as_the_executor():
    with ThreadPoolExecutor(3) as pool:
        assert_identical(seeded_sweep(executor=pool, chunk=2), seeded_sweep())


def test_processes_as_the_executor():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_identical(seeded_sweep(executor=pool, chunk=4), seeded_sweep())
        there = tune(ARM, aw.PID(ARM), MOVE, executor=pool)
    np.testing.assert_equal(there.law.gains, tune(ARM, aw.PID(ARM), MOVE).law.gains)


def test_a_local_dask_cluster(capsys, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=tmp_path, **loopback
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        with distributed.get_task_stream(client) as stream:
            assert_identical(seeded_sweep(executor=client.get_executor(), chunk=2), seeded_sweep())
        assert len({task["worker"] for task in stream.data}) == 2

        command = [
            "compare",
            "two_link",
            "--duration",
            "1",
            "--model-error",
            "0.1",
            "--trials",
            "9",
            "--json",
        ]
        command += ["-o", str(tmp_path / "page.html")]
        capsys.readouterr()
        assert main([*command, "--dask", cluster.scheduler_address]) == 0
    there = capsys.readouterr().out
    assert main(command) == 0
    assert capsys.readouterr().out == there


def test_a_grid_agrees_with_single_runs():
    kp, parameters = np.array([100.0, 400.0, 900.0]), perturbed_parameters(ARM, 0.2, 2)
    summary = sweep(ARM, aw.ComputedTorque(ARM, kp=kp[:, None, None]), MOVE, parameters=parameters, chunk=4)
    assert summary.rms_error.shape == (3, 2, 2)
    for i, j in np.ndindex(3, 2):
        run = aw.simulate(ARM.with_parameters(parameters[j]), aw.ComputedTorque(ARM, kp=kp[i]), MOVE)
        np.testing.assert_allclose(summary.rms_error[i, j], run.rms_error, rtol=1e-6)


def test_a_comparison_may_keep_only_summaries():
    full, brief = (compare(ARM, moves={"move": MOVE}, record=record) for record in (True, False))
    assert brief.runs["move"]["computed torque"].q.size == 0
    assert brief.ranking == full.ranking
    np.testing.assert_allclose(brief.lead("move", "computed torque"), full.lead("move", "computed torque"))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"chunk": 0}, "chunk must be"), ({"executor": 4}, "Executor"), ({"parameters": [1.0]}, "parameters")],
)
def test_bad_input(options, message):
    with pytest.raises(aw.InputError, match=message):
        sweep(ARM, aw.PID(ARM), MOVE, **options)
