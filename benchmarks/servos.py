"""Position servos: fits of real logs, their replay in MuJoCo, and shaped goals.

ARMWRIGHT_LEROBOT may name the folder of an SO-101's LeRobot data set, whose last quarter is held out.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import armwright as aw
from benchmarks.harness import ROBOTS, Row, load, quietly

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from servo_arms import in_mujoco

XL330 = ROBOTS.parent / "logs" / "servo_xl330"


def run():
    if XL330.is_dir():
        robot = aw.load(XL330 / "robot.urdf")
        train, validation = (aw.read_log(XL330 / f"{name}.csv", robot) for name in ("train", "validation"))
        fit, seconds = timed(robot, train, validation)
        yield Row(
            "XL330: mean absolute error, validation",
            1e3 * fit.errors.mean_absolute[0],
            target=30,
            unit="mrad",
        )
        yield Row("XL330: the same, training", 1e3 * fit.errors_on(train).mean_absolute[0], unit="mrad")
        yield Row("XL330: the fit, with compiling", seconds, target=5)
    if folder := os.environ.get("ARMWRIGHT_LEROBOT"):
        yield from so101(folder)


def timed(robot, train, validation):
    start = time.process_time()
    return quietly(aw.identify, robot, train, validation=validation), time.process_time() - start


def so101(folder):
    robot = load("so101")
    episodes = range(1 + len(aw.read_log(folder, robot).starts))
    cut = len(episodes) * 3 // 4
    train, validation = (aw.read_log(folder, robot, episodes=x) for x in (episodes[:cut], episodes[cut:]))
    fit, seconds = timed(robot, train, validation)
    errors = fit.errors
    yield Row("SO-101: the fit, with compiling", seconds)
    yield Row(
        "SO-101: RMS error, held out", 1e3 * errors.rms, "a pure delay", 1e3 * errors.rms_delayed, 1.5, "mrad"
    )
    with tempfile.TemporaryDirectory() as scratch:
        quietly(fit.save, path := Path(scratch) / "so101.xml")
        error = (in_mujoco(path, robot.joint_names, validation) - validation.q)[:, :5]
    yield Row(
        "SO-101: the same in MuJoCo", 1e3 * np.sqrt(np.mean(error**2)), target=1.1e3 * errors.rms, unit="mrad"
    )
    setup = aw.Setup(control_period=1 / 30)
    comparison = aw.compare(fit.robot, dt=1 / 600, setup=setup, uncertainty=fit.uncertainty)
    for move, runs in comparison.runs.items():
        plain, shaped = (1e3 * np.sqrt(np.mean(x.rms_error[:5] ** 2)) for x in runs.values())
        yield Row(f"SO-101: shaped goals, {move} move", shaped, "plain goals", plain, 2, "mrad")
        plain, shaped = (
            1e3 * np.sqrt(np.mean(x.rms_error[:, :5] ** 2)) for x in comparison.trials[move].values()
        )
        yield Row(
            "SO-101: the same on 100 plants drawn from the fit", shaped, "plain goals", plain, 2, "mrad"
        )
