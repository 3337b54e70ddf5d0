"""The compare command, Monte Carlo trials beside `mujoco.rollout`, sweeps on executors, and tuning."""

import copy
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import mujoco
import numpy as np
from mujoco import rollout

import armwright as aw
from armwright.studies.model_errors import perturbed_parameters
from armwright.studies.moves import default_moves
from armwright.studies.sweeps import monte_carlo
from armwright.studies.tuning import tune
from benchmarks.harness import Row, fresh_process, urdf
from benchmarks.peers import load_arm

TRIALS, STEPS = 1000, 2000
_ROLLOUTS = 100  # MuJoCo's time is in proportion to their number
_COMMANDS = [
    ("iiwa14", (), 3.0),
    ("kinova_gen3", (), 3.0),
    ("iiwa14", ("--controllers", "all"), None),
    ("iiwa14", ("--model-error", "0.2", "--trials", "1000"), None),
    ("iiwa14", ("--tune",), None),
]


def run():
    with tempfile.TemporaryDirectory() as scratch:
        for folder, options, target in _COMMANDS:
            command = ("-m", "armwright", "compare", urdf(folder), *options, "-o", Path(scratch, "page.html"))
            seconds = fresh_process(*command, runs=3 if target else 1)
            yield Row(" ".join(["compare", folder, *options]), seconds, target=target)

    aw.set_threads(1)
    arm = load_arm("panda")
    robot, model = arm.robot.with_drives(rotor_inertia=0.1, damping=1.0, friction=0.5), copy.copy(arm.mujoco)
    model.dof_armature, model.dof_damping, model.dof_frictionloss = 0.1, 1.0, 0.5
    law, move = aw.ComputedTorque(robot), default_moves(robot, duration=STEPS * 1e-3)["given"]
    start = np.zeros((_ROLLOUTS, mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
    start[:, 1 : 1 + robot.dof] = move.start

    def trials(count=TRIALS, **options):
        return lambda: monte_carlo(robot, law, move, perturbed_parameters(robot, 0.2, count), **options)

    peer = _best(lambda: rollout.rollout(model, mujoco.MjData(model), start, nstep=STEPS), 1) / _ROLLOUTS
    for count in (TRIALS, 10 * TRIALS):
        ours = _best(trials(count), 3 if count == TRIALS else 1)
        yield Row(f"panda: {count:,} trials of 2 s, draws included", ours, "mujoco.rollout", peer * count, 20)
    noisy = aw.Setup(velocity_noise=1e-3, delay=2e-3)
    yield Row(f"panda: {TRIALS:,} trials with noise and delay", _best(trials(setup=noisy)))
    with ThreadPoolExecutor(2) as pool:
        yield Row(f"panda: {TRIALS:,} trials on 2 threads", _best(trials(executor=pool)))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), aw.set_threads, (1,)) as pool:
        yield Row(f"panda: {TRIALS:,} trials on 2 processes", _best(trials(executor=pool)))
    yield Row("panda: tuning computed torque", _best(lambda: tune(robot, law, move), 2))


def _best(work, runs=3):
    """The first run may compile."""
    times = []
    for _ in range(runs):
        begun = time.perf_counter()
        work()
        times.append(time.perf_counter() - begun)
    return min(times)
