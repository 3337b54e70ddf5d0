"""Exported C at -O2 beside Pinocchio's rnea from Python, and how long exporting takes."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pinocchio as pin

import armwright as aw
from armwright.studies import default_moves
from benchmarks.harness import Row, fresh_process, load, race, urdf

_CALLS = 2048
# Whole steps, with every trip and the checks of the model, along a simulated move. It is in another
# file so that nothing is inlined.
_LOOP = """
#include "ctl.h"
int repeat(const ctl_real *states, int calls) {
    ctl_state state;
    ctl_real tau[CTL_DOF];
    const int n = CTL_DOF;
    int status = 0;
    ctl_init(&state);
    for (int i = 0; i < calls; ++i) {
        const ctl_real *x = states + i * 5 * n;
        status |= ctl_step(&state, x, x + n, x + 2 * n, x + 3 * n, x + 4 * n, 1e-3, tau);
    }
    return status;
}
"""
_LAWS = [aw.PID, aw.JointImpedance, aw.MomentumObserver, aw.CartesianImpedance, aw.Adaptive]


def _step(label, law, path, precision="double", target=None):
    robot, guard = law.robot, aw.Guard(law, period=1e-3, holds_gravity=False)
    move = default_moves(robot, duration=_CALLS * 1e-3)["given"]
    run = aw.simulate(robot, guard, move)
    ref, dtype = move(run.t), float if precision == "double" else np.float32
    states = np.stack([run.q, run.qd, ref.q, ref.qd, ref.qdd], axis=1).astype(dtype)
    model = pin.buildModelFromUrdf(str(path))
    with tempfile.TemporaryDirectory() as folder:
        aw.export_c(guard, folder, precision=precision, check=False)
        Path(folder, "loop.c").write_text(_LOOP)
        build = "gcc -std=c99 -O2 -shared -fPIC ctl.c loop.c -lm -o loop.so"
        subprocess.run(build.split(), cwd=folder, check=True)
        repeat = ctypes.CDLL(str(Path(folder, "loop.so"))).repeat
    arguments = (ctypes.c_void_p(states.ctypes.data), _CALLS)
    assert repeat(*arguments) == 0, "a fault would time the safe state instead"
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
        for line in (
            "c panda",
            "c panda --no-check",
            "ros2 panda",
            "c panda --controller adaptive",
            f"c {urdf('unitree_g1')}",
        ):
            words = "export", *line.split(), "--no-holds-gravity", "-o", Path(folder, "out")
            seconds = fresh_process("-m", "armwright", *words, runs=2)
            yield Row(f"armwright export {line.replace(str(urdf('unitree_g1')), 'unitree_g1')}", seconds)
