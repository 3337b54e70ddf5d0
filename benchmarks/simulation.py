"""A closed-loop step of computed torque beside MuJoCo's bare RK4 step, and the compare command."""

import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np

import armwright as aw
from benchmarks.harness import Row, fresh_process, race, urdf
from benchmarks.peers import ARMS, load_arm

STEPS, RUNS = 2000, 256
# MuJoCo is called once a step, as a controller would need, and its arm falls for only a quarter of a second.
_MUJOCO_STEPS = 250
_MUJOCO = f"mujoco.mj_resetData(model, data)\nfor _ in range({_MUJOCO_STEPS}): mujoco.mj_step(model, data)"


def run():
    for folder in ARMS:
        arm = load_arm(folder)
        yield from _steps(f"{folder}, rigid", arm.robot.rigid(), arm.mujoco, (8, 25))
        if arm.robot.model.drives.damping.any():
            yield from _steps(f"{folder}, with its friction", arm.robot, arm.mujoco, (None, None))
    with tempfile.TemporaryDirectory() as scratch:
        command = ("-m", "armwright", "compare", "-o", Path(scratch, "page.html"))
        yield Row("armwright compare", fresh_process(*command, runs=3))
        yield Row("armwright compare panda.urdf", fresh_process(*command, urdf("panda"), runs=3))


def _steps(case, robot, model, targets):
    rest = np.clip(0.0, robot.limits.lower + 0.1, robot.limits.upper - 0.3)
    sweep = np.linspace(100.0, 400.0, RUNS)[:, None]
    names = {"aw": aw, "robot": robot, "move": aw.quintic(rest, rest + 0.2, STEPS * 1e-3)}
    names |= {"one": aw.ComputedTorque(robot), "many": aw.ComputedTorque(robot, kp=sweep)}
    names |= {"mujoco": mujoco, "model": model, "data": mujoco.MjData(model)}
    if robot.dof > 10:
        for law in ("one", "many"):
            start = time.perf_counter()
            aw.simulate(robot, names[law], names["move"], duration=1e-3)
            yield Row(f"{case}: compiling the loop for {law}", time.perf_counter() - start, target=2.0)
    one, many, bare = race(
        ["aw.simulate(robot, one, move)", "aw.simulate(robot, many, move)", _MUJOCO], names
    )
    bare /= _MUJOCO_STEPS
    yield Row(f"{case}: a step", one / STEPS, "mj_step", bare, targets[0])
    yield Row(f"{case}: a step of each of {RUNS} runs", many / STEPS / RUNS, "mj_step", bare, targets[1])
