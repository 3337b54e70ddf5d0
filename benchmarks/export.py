"""Exported C at -O2 beside Pinocchio's rnea from Python, and how long exporting takes."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pinocchio as pin

import armwright as aw
from benchmarks.harness import Row, fresh_process, load, race, urdf

_CALLS = 2048
_STATES = 64
# Whole steps, checks included, on states that change, in another file so that nothing is inlined.
_LOOP = """
#include "ctl.h"
int repeat(const ctl_real *states, int rows, int calls) {
    ctl_state state;
    ctl_real tau[CTL_DOF];
    const int n = CTL_DOF;
    int status = 0;
    ctl_init(&state);
    for (int i = 0; i < calls; ++i) {
        const ctl_real *x = states + (i & (rows - 1)) * 5 * n;
        status |= ctl_step(&state, x, x + n, x + 2 * n, x + 3 * n, x + 4 * n, 1e-3, tau);
    }
    return status;
}
"""
_LAWS = [aw.PID, aw.JointImpedance, aw.MomentumObserver, aw.CartesianImpedance, aw.Adaptive]


def _step(label, law, path, precision="double", target=None):
    robot, rng = law.robot, np.random.default_rng(0)
    lower, upper = np.maximum(robot.limits.lower, -np.pi), np.minimum(robot.limits.upper, np.pi)
    q = rng.uniform(lower, upper, (_STATES, robot.dof))
    qd = np.minimum(robot.limits.velocity, 1.0) * rng.uniform(-1, 1, q.shape)
    states = np.stack([q, qd, q + 1e-3, qd, qd], axis=1).astype(
        float if precision == "double" else np.float32
    )
    model = pin.buildModelFromUrdf(str(path))
    with tempfile.TemporaryDirectory() as folder:
        aw.export_c(law, folder, precision=precision)
        Path(folder, "loop.c").write_text(_LOOP)
        build = "gcc -std=c99 -O2 -shared -fPIC ctl.c loop.c -lm -o loop.so"
        subprocess.run(build.split(), cwd=folder, check=True)
        repeat = ctypes.CDLL(str(Path(folder, "loop.so"))).repeat
    arguments = (ctypes.c_void_p(states.ctypes.data), _STATES, _CALLS)
    assert repeat(*arguments) == 0, "a fault would time the safe torque instead"
    names = {"repeat": repeat, "arguments": arguments, "rnea": pin.rnea, "model": model}
    names |= {"data": model.createData(), "q": pin.neutral(model) + 0.3, "v": np.full(model.nv, 0.3)}
    ours, peer = race(["repeat(*arguments)", "rnea(model, data, q, v, v)"], names)
    return Row(
        f"{label}: {type(law).__name__} step in C, {precision}", ours / _CALLS, "Pinocchio rnea", peer, target
    )


def run():
    with tempfile.TemporaryDirectory() as folder:
        panda, path = aw.load("panda"), Path(folder, "panda.urdf")
        aw.save(panda, path)
        yield _step("panda", aw.ComputedTorque(panda), path, target=4)
        yield _step("panda", aw.ComputedTorque(panda), path, "float")
        for name, target in (("iiwa14", 4), ("unitree_g1", None)):
            yield _step(name, aw.ComputedTorque(load(name)), urdf(name), target=target)
        for kind in _LAWS:
            yield _step("panda", kind(panda), path)
        for line in ("c panda", "ros2 panda", "c panda --controller adaptive", f"c {urdf('unitree_g1')}"):
            seconds = fresh_process(
                "-m", "armwright", "export", *line.split(), "-o", Path(folder, "out"), runs=2
            )
            yield Row(f"armwright export {line.replace(str(urdf('unitree_g1')), 'unitree_g1')}", seconds)
