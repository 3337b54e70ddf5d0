"""A closed-loop step of computed torque beside MuJoCo's bare RK4 step, and the compare command."""

import copy
import functools
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
from mujoco import rollout

import armwright as aw
from benchmarks.harness import Row, fresh_process, race, urdf
from benchmarks.peers import ARMS, load_arm, without_constraints

STEPS, RUNS, TRIALS = 2000, 256, 1000
_CREEP = 0.05  # rad; MuJoCo's dry friction and limits are soft, and ours are hard
_ROLLOUTS = 20  # MuJoCo's time is in proportion to their number
# MuJoCo is called once a step, as a controller would need, and its arm falls for only a quarter of a second.
_MUJOCO_STEPS = 250
_MUJOCO = f"""
mujoco.mj_resetData(model, data)
data.qpos = q0
for _ in range({_MUJOCO_STEPS}): mujoco.mj_step(model, data)
"""


def run():
    for folder in ARMS:
        arm = load_arm(folder)
        yield from _steps(f"{folder}, rigid", arm.robot.rigid(), without_constraints(arm.mujoco), (8, 25))
        if arm.robot.dof < 10:
            yield from _steps(f"{folder}, friction and limits", *geared(arm), (5, None))
        if folder == "panda":
            yield from _trials(folder, *geared(arm))
    with tempfile.TemporaryDirectory() as scratch:
        command = ("-m", "armwright", "compare", "-o", Path(scratch, "page.html"))
        yield Row("armwright compare", fresh_process(*command, runs=3))
        yield Row("armwright compare panda.urdf", fresh_process(*command, urdf("panda"), runs=3), target=3.0)


def geared(arm):
    """The same rotors, damping, dry friction and joint limits in both, mild enough for MuJoCo's RK4."""
    robot, model = arm.robot.with_drives(rotor_inertia=0.1, damping=1.0, friction=0.5), copy.copy(arm.mujoco)
    model.dof_armature, model.dof_damping, model.dof_frictionloss = 0.1, 1.0, 0.5
    return robot, model


def apart(case, ours, theirs, most=_CREEP):
    """MuJoCo's positions, judged by ours."""
    return Row(f"{case}: from MuJoCo's", 1e3 * np.abs(ours - theirs).max(), target=1e3 * most, unit="mrad")


def beside_rollouts(case, trials, robot, model, law, move):
    """`trials()` closes the loop on `TRIALS` plants. MuJoCo replays the torques of the nominal one's run.

    With no feedback it drifts off that run, so it is judged on its first steps.
    """
    run, data = aw.simulate(robot, law, move), [mujoco.MjData(model) for _ in range(aw.get_threads())]
    start = np.zeros((_ROLLOUTS, mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
    start[:, 1 : 1 + robot.dof] = move.start
    with rollout.Rollout(nthread=len(data)) as pool:
        torques = {"control": run.tau[None, :-1], "control_spec": mujoco.mjtState.mjSTATE_QFRC_APPLIED}
        replay = functools.partial(pool.rollout, model, data, start, **torques)
        ours, theirs = race(["trials()", "replay()"], {"trials": trials, "replay": replay}, rounds=3)
        q = replay()[0][:, :_MUJOCO_STEPS, 1 : 1 + robot.dof]
    yield Row(case, ours, "mujoco.rollout", theirs * TRIALS / _ROLLOUTS, 20)
    yield apart(f"  the first {_MUJOCO_STEPS} steps", run.q[1 : _MUJOCO_STEPS + 1], q)


def _trials(folder, robot, model):
    """Their link and drive parameters all differ."""
    parameters = robot.parameters * np.random.default_rng(0).uniform(0.8, 1.2, (TRIALS, 1))
    law, move = aw.ComputedTorque(robot), _move(robot)
    trials = functools.partial(aw.simulate, robot, law, move, parameters=parameters)
    for threads in (1, None):
        aw.set_threads(threads)
        case = f"{folder}: {TRIALS:,} trials of 2 s, {aw.get_threads()} thread(s)"
        yield from beside_rollouts(case, trials, robot, model, law, move)
    aw.set_threads(1)


def _move(robot):
    rest = np.clip(0.0, robot.limits.lower + 0.1, robot.limits.upper - 0.3)
    return aw.quintic(rest, rest + 0.2, STEPS * 1e-3)


def _steps(case, robot, model, targets):
    sweep = np.linspace(100.0, 400.0, RUNS)[:, None]
    names = {"aw": aw, "robot": robot, "move": _move(robot)}
    names |= {"one": aw.ComputedTorque(robot), "many": aw.ComputedTorque(robot, kp=sweep)}
    names |= {"mujoco": mujoco, "model": model, "data": mujoco.MjData(model)} | {"q0": names["move"](0.0).q}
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
    stops = not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    falling = aw.simulate(robot, None, names["q0"], _MUJOCO_STEPS * 1e-3, setup=aw.Setup(stops=stops))
    yield apart("  the arm, as it has fallen", falling.q[-1], names["data"].qpos, _CREEP if stops else 1e-6)
