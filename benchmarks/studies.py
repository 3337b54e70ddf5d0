"""The compare command, Monte Carlo trials beside `mujoco.rollout`, sweeps on executors, and tuning."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import armwright as aw
from armwright.studies.model_errors import perturbed_parameters
from armwright.studies.moves import default_moves
from armwright.studies.sweeps import monte_carlo
from armwright.studies.tuning import tune
from benchmarks.harness import Row, fresh_process, urdf
from benchmarks.peers import load_arm
from benchmarks.simulation import STEPS, TRIALS, beside_rollouts, geared

_COMMANDS = [
    ("iiwa14", (), 3.0),
    ("kinova_gen3", (), 3.0),
    ("iiwa14", ("--controllers", "all"), None),
    ("iiwa14", ("--model-error", "0.2", "--trials", "1000"), None),
    ("iiwa14", ("--tune",), None),
    ("iiwa14", ("--plant-drive", "stiffness=2e4", "--plant-drive", "spring_damping=10"), None),
]


def run():
    with tempfile.TemporaryDirectory() as scratch:
        for folder, options, target in _COMMANDS:
            command = ("-m", "armwright", "compare", urdf(folder), *options, "-o", Path(scratch, "page.html"))
            seconds = fresh_process(*command, runs=3 if target else 1)
            yield Row(" ".join(["compare", folder, *options]), seconds, target=target)

    aw.set_threads(1)
    robot, model = geared(load_arm("panda"))
    law, move = aw.ComputedTorque(robot), default_moves(robot, duration=STEPS * 1e-3)["given"]

    def trials(count=TRIALS, **options):
        return lambda: monte_carlo(robot, law, move, perturbed_parameters(robot, 0.2, count), **options)

    case = f"panda: {TRIALS:,} trials of 2 s, draws included"
    yield from beside_rollouts(case, trials(), robot, model, law, move)
    yield Row(f"panda: {10 * TRIALS:,} trials", _best(trials(10 * TRIALS), 1))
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
