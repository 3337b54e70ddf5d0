"""Optimal control beside Crocoddyl, and the exported MPC.

Crocoddyl 3.2.1 needs pin 4.0.0, so it runs in the interpreter that CROCODDYL_PYTHON names. Without that,
its rows are left out.
"""

import ctypes
import functools
import json
import os
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import armwright as aw
from armwright.model.model import sampled_poses
from benchmarks.harness import Row, load, timed, urdf
from tests.reach_problem import DT, PANDA_GOAL, PANDA_START, STEPS, judge, reach
from tests.reckless import reckless_reference

_ACADOS = 14.6e-3  # s, as recorded for the bounded problem on a slower core
_GOALS, _REPEATS = 100, 20
_STARTS = {  # of arms that no constant of the solver was chosen on
    "ur5e": [0.0, -1.2, 1.4, -1.0, -1.2, 0.0],
    "iiwa14": [0.0, 0.5, 0.0, -1.2, 0.0, 0.8, 0.0],
    "xarm6": [0.0, -0.3, -0.9, 0.0, 1.0, 0.0],
}
# Each step's least time over the repeats, as another process may take the core during any one of them.
_REPLAY = """
#include <time.h>
#include "ctl.h"
int replay(const double *rows, int count, int width, double *tau, double *seconds) {
    static ctl_state state;
    const int n = CTL_DOF;
    int status = 0;
    ctl_init(&state);
    for (int i = 0; i < count; ++i) {
        const double *x = rows + i * width;
        struct timespec a, b;
        clock_gettime(CLOCK_MONOTONIC, &a);
        status |= ctl_step(&state, x, x + n, x + 2 * n, x + 3 * n, x + 4 * n, 1e-3, tau + i * n, x + 5 * n);
        clock_gettime(CLOCK_MONOTONIC, &b);
        const double took = (b.tv_sec - a.tv_sec) + 1e-9 * (b.tv_nsec - a.tv_nsec);
        if (took < seconds[i]) seconds[i] = took;
    }
    return status;
}
"""


def _ask(peer, name, robot, q0, goal, limits, rounds):
    effort = robot.limits.effort.tolist() if limits else None
    problem = {
        "path": str(urdf(name)),
        "frame": robot.tip,
        "names": list(robot.joint_names),
        "effort": effort,
    }
    problem |= {"q0": q0.tolist(), "goal": goal.tolist(), "steps": STEPS, "dt": DT}
    print(json.dumps({"problem": problem, "iterations": 200, "rounds": rounds}), file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline())


def _first_solve(robot, goal, limits, steps):
    start = time.process_time()
    problem = reach(robot, PANDA_START, goal, limits, steps)
    assert problem.solve(PANDA_START).converged
    return problem, time.process_time() - start


def _seconds(problem, **options):
    solve = functools.partial(problem.solve, PANDA_START, **options)
    return min(timeit.repeat(solve, timer=time.process_time, repeat=_REPEATS, number=1))


def _reach(peer):
    robot = load("panda", tip="panda_hand_tcp")
    robot = robot.with_locked(dict.fromkeys(robot.joint_names[7:], 0.0)).rigid()
    goal, cost = robot.pose(PANDA_GOAL), judge(urdf("panda"), robot, PANDA_START)
    for label, limits in (("free", None), ("bounded", "effort")):
        problem, first = _first_solve(robot, goal, limits, STEPS)
        best, ours, theirs = problem.solve(PANDA_START), np.inf, np.inf
        for _ in range(5):
            ours = min(ours, _seconds(problem))
            if peer:
                answer = _ask(peer, "panda", robot, PANDA_START, goal, limits, _REPEATS)
                theirs = min(theirs, answer["time"])
        rival = ("Crocoddyl", 1e4 * cost(goal, answer["tau"])) if peer else ()
        case = f"reach, {label}: 10^4 x the cost of a rollout by Pinocchio"
        yield Row(case, 1e4 * cost(goal, best.tau), *rival, unit="")
        case = f"reach, {label}: {best.iterations} iterations"
        yield Row(case, ours, "Crocoddyl", theirs, 10) if peer else Row(case, ours)
        if limits:
            yield Row(case, ours, "acados, recorded", _ACADOS, 6)
        yield Row(f"reach, {label}: the first solve, with compiling", first, target=5)
        yield Row(f"reach, {label}: an iteration, for each step", ours / best.iterations / STEPS)
    for steps in (200, 1000):
        problem, first = _first_solve(robot, goal, "effort", steps)
        ours = _seconds(problem, starts=1)
        count = problem.solve(PANDA_START, starts=1).iterations
        yield Row(f"bounded, {steps} steps: the first solve, with compiling", first, target=5)
        yield Row(f"bounded, {steps} steps: each of {count} iterations, for each step", ours / count / steps)


def _random_goals(peer, name, limits):
    """The poses of positions drawn evenly from the joints' whole ranges, within half a turn of 0."""
    robot, q0 = load(name).rigid(), np.array(_STARTS[name])
    lower, upper = np.maximum(robot.limits.lower, -np.pi), np.minimum(robot.limits.upper, np.pi)
    goals = robot.pose(np.random.default_rng(1).uniform(lower, upper, (_GOALS, robot.dof)))
    problem, cost = reach(robot, q0, goals[0], limits), judge(urdf(name), robot, q0)
    ours, seconds = timed(problem.solve, q0, goal=goals, repeats=2)
    theirs = [_ask(peer, name, robot, q0, goal, limits, 2) for goal in goals]
    torques = np.array([ours.tau, [x["tau"] for x in theirs]])
    assert not limits or (abs(torques) <= robot.limits.effort + 1e-9).all()
    ratios = np.divide(*[list(map(cost, goals, own)) for own in torques])
    case = f"{name}, {'bounded' if limits else 'free'}, {_GOALS} goals"
    failures = sum(not x["converged"] for x in theirs)
    yield Row(f"{case}: not converged", np.sum(~ours.converged), target=failures, unit="goals")
    yield Row(f"{case}: cost over 0.1% above Crocoddyl's", np.sum(~(ratios <= 1.001)), target=0, unit="goals")
    yield Row(f"{case}: cost over 0.1% below", np.sum(ratios < 0.999), unit="goals")
    yield Row(f"{case}: the highest ratio of costs", ratios.max(), unit="")
    yield Row(f"{case}: all", seconds, "Crocoddyl", sum(x["time"] for x in theirs))


def _mpc():
    """The Panda with 40% of its torque, on a move within its speed limits that needs more."""
    robot = aw.load("panda")
    robot = robot.with_limits(effort=0.4 * robot.limits.effort)
    move, law = aw.quintic(PANDA_START, PANDA_GOAL, duration=0.87), aw.MPC(robot)
    guard = aw.Guard(law, period=1e-3, holds_gravity=False)
    run, plain = (aw.simulate(robot, x, move, duration=1.5) for x in (guard, aw.ComputedTorque(robot)))
    errors = (1e3 * np.sqrt(np.mean((x.q - x.q_ref) ** 2)) for x in (run, plain))
    yield Row("MPC on a saturating move: RMS error", next(errors), "computed torque", next(errors), 2, "mrad")
    limits = robot.limits
    used = abs(run.tau) / limits.effort, abs(run.qd) / limits.velocity
    used += (abs(2 * run.q - limits.lower - limits.upper) / (limits.upper - limits.lower),)
    for kind, share in zip(("effort", "velocity", "position"), used, strict=True):
        yield Row(
            f"MPC on a saturating move: the most of a limit of {kind}",
            100 * share.max(),
            target=100,
            unit="%",
        )

    ref = move(run.t[:, None] + np.append(0.0, law.preview))
    rows = np.hstack([run.q, run.qd, np.stack([ref.q, ref.qd, ref.qdd], axis=2).reshape(len(run.t), -1)])
    with tempfile.TemporaryDirectory() as folder:
        aw.export_c(guard, folder, check=False)
        Path(folder, "replay.c").write_text(_REPLAY)
        subprocess.run(
            ["gcc", "-O2", "-shared", "-fPIC", "ctl.c", "replay.c", "-lm", "-o", "replay.so"],
            cwd=folder,
            check=True,
        )
        replay = ctypes.CDLL(str(Path(folder, "replay.so"))).replay
    tau, seconds = np.zeros(run.tau.shape), np.full(len(rows), np.inf)
    for _ in range(5):
        assert replay(rows.ctypes, *rows.shape, tau.ctypes, seconds.ctypes) == 0
    yield Row("MPC in C at -O2, with its guard: the worst step", seconds.max(), target=5e-4)
    yield Row("MPC in C at -O2, with its guard: the mean step", seconds.mean())
    yield Row("MPC in C: the most that it differs from the simulation", abs(tau - run.tau).max(), unit="N m")


def _reckless_mpc(name, robot, runs=50):
    rng, limits, past, fastest = np.random.default_rng(0), robot.limits, 0.0, 0.0
    for start in sampled_poses(robot.model, runs, homing=False):
        move = reckless_reference(rng, robot, start)
        done = aw.simulate(robot, aw.MPC(robot), move, 2.5, q0=start, setup=aw.Setup(stops=False))
        past = max(past, np.max([limits.lower - done.q, done.q - limits.upper]))
        fastest = max(fastest, (abs(done.qd) / limits.velocity).max())
    yield Row(f"MPC, {name}, {runs} reckless runs: furthest past a limit", 1e3 * past, unit="mrad")
    yield Row("  most of a speed limit", 100 * fastest, unit="%")


def run():
    if python := os.environ.get("CROCODDYL_PYTHON"):
        script = Path(__file__).with_name("crocoddyl_reach.py")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([python, "-I", script], **pipes) as peer:
            yield from _reach(peer)
            for name in _STARTS:
                for limits in (None, "effort"):
                    yield from _random_goals(peer, name, limits)
    else:
        yield from _reach(None)
    yield from _mpc()
    yield from _reckless_mpc("Panda", aw.load("panda"))
    yield from _reckless_mpc("xArm 6", load("xarm6"))
