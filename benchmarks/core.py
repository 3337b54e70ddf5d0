"""Kinematics and dynamics, one call and batches, and the costs of starting up."""

import subprocess
import sys
import time

import mujoco
import numpy as np
import pinocchio as pin

import armwright as aw
from armwright.backends.llvm.jit import current_target
from benchmarks.harness import Row, fresh_process, race, urdf
from benchmarks.peers import ARMS, load_arm, without_constraints

BATCH = 4096
# Ours, the least ratio to Pinocchio, Pinocchio's call, and the other peers' calls.
CALLS = [
    (
        "inverse_dynamics(q, qd, x)",
        5,
        "pin.rnea(model, data, q, qd, x)",
        {"MuJoCo": "mujoco.mj_inverse(mj_model, mj_data)", "dynibo": "dynibo.inverse_dynamics(q, qd, x)"},
    ),
    (
        "forward_dynamics(q, qd, x)",
        5,
        "pin.aba(model, data, q, qd, x)",
        {"MuJoCo": "mujoco.mj_forward(mj_model, mj_data)", "dynibo": "dynibo.forward_dynamics(q, qd, x)"},
    ),
    ("mass_matrix(q)", 5, "pin.crba(model, data, q)", {}),
    (
        "pose(q)",
        5,
        "pin.forwardKinematics(model, data, q); pin.updateFramePlacement(model, data, tip).homogeneous",
        {},
    ),
    ("jacobian(q)", 4, "pin.computeFrameJacobian(model, data, q, tip, world_aligned)", {}),
]

_MEMORY = """
import resource, sys, numpy as np, armwright as aw
robot = aw.load(sys.argv[1])
q = np.full((10_000_000, robot.dof), 0.3, dtype=sys.argv[2])
robot.inverse_dynamics(q[:9], q[:9], q[:9])
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
before = peak()
tau = robot.inverse_dynamics(q, q, q)
print((peak() - before - tau.nbytes) / 1e6)
"""


def run():
    for folder in ARMS:
        yield from _arm(folder)
    script = "import sys, armwright as aw; r = aw.load(sys.argv[1]); r.inverse_dynamics(*[[0.1] * 7] * 3)"
    yield Row(
        "iiwa14: start Python, import, load, first result",
        fresh_process("-c", script, urdf("iiwa14")),
        target=0.5,
    )
    for dtype in ("float64", "float32"):
        extra = float(subprocess.check_output([sys.executable, "-c", _MEMORY, urdf("iiwa14"), dtype]))
        yield Row(f"iiwa14: 10 million {dtype} states, memory beyond in and out", extra, unit="MB")


def _assert_agree(ours, theirs, tolerance=1e-9):
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=tolerance * np.abs(ours).max())


def _judge_peers(names):
    """Each timed call must give our answer. MuJoCo diagonalises inertias, to about six digits."""
    mj_data, robot = names["mj_data"], names["robot"]
    # dynibo has standard gravity, and numbers a tree's joints breadth first.
    standard = names | {"robot": robot.with_gravity([0.0, 0.0, -9.80665])}
    order = np.argsort([names["dynibo"].link_id(body.link) for body in robot.model.bodies])
    reordered = names | {x: names[x][order] for x in ("q", "qd", "x")}
    for call, _, pinocchio, others in CALLS:
        ours = eval(f"robot.{call}", names)
        _assert_agree(ours, eval(f"[{pinocchio.replace(';', ',')}]", names)[-1])
        if others:
            _assert_agree(eval(f"robot.{call}", standard)[order], eval(others["dynibo"], reordered))
            mj_data.qacc = mj_data.qfrc_applied = names["x"]
            eval(others["MuJoCo"], names)
            _assert_agree(ours, mj_data.qfrc_inverse if "inverse" in call else mj_data.qacc, 1e-4)


def _arm(folder):
    arm = load_arm(folder)
    robot, model = arm.robot.rigid(), arm.pinocchio
    states = np.random.default_rng(0).uniform(-1.5, 1.5, (3, BATCH, robot.dof))
    mj_data = mujoco.MjData(arm.mujoco)
    mj_data.qpos, mj_data.qvel, mj_data.qacc = states[:, 0]
    names = {
        **dict(zip(("q", "qd", "x"), states[:, 0], strict=True)),
        "robot": robot,
        "pin": pin,
        "model": model,
        "data": model.createData(),
        "tip": model.getFrameId(robot.tip),
        "world_aligned": pin.LOCAL_WORLD_ALIGNED,
        "pool": pin.ModelPool(model, 1),
        "dynibo": arm.dynibo,
        "mujoco": mujoco,
        "mj_model": without_constraints(arm.mujoco),
        "mj_data": mj_data,
    }
    batch = names | dict(zip(("q", "qd", "x"), states, strict=True)) | {"columns": [x.T for x in states]}

    compile_times = []
    for call, *_ in CALLS:
        for scope in (names, batch):
            start = time.perf_counter()
            eval(f"robot.{call}", scope)
            compile_times.append(time.perf_counter() - start)
    yield Row(f"{folder} ({robot.dof} joints): slowest kernel to compile", max(compile_times), target=2.0)

    _judge_peers(names)
    for call, target, pinocchio, others in CALLS:
        ours, *theirs = race([f"robot.{call}", pinocchio, *others.values()], names)
        case = f"{folder}: {call.partition('(')[0]}"
        yield Row(case, ours, "Pinocchio", theirs[0], target)
        if others:
            best, peer = min(zip(theirs, ["Pinocchio", *others], strict=True))
            yield Row(case, ours, f"fastest: {peer}", best, 4)

    target = 25 if current_target().vector_width == 8 and robot.dof < 10 else 12
    for method, peer in (("inverse_dynamics", "rneaInParallel"), ("forward_dynamics", "abaInParallel")):
        call = f"robot.{method}(q, qd, x)"
        parallel = f"pin.{peer}(1, pool, *columns)"
        _assert_agree(eval(call, batch), eval(parallel, batch).T)
        ours, theirs = race([call, parallel], batch)
        yield Row(f"{folder}: {method}, per state of {BATCH}", ours / BATCH, peer, theirs / BATCH, target)

    if folder == "panda":
        large = {"robot": robot, "q": np.tile(states[0], (256, 1))}
        (alone,) = race(["robot.forward_dynamics(q, q, q)"], large)
        aw.set_threads(None)
        (together,) = race(["robot.forward_dynamics(q, q, q)"], large)
        yield Row(
            f"panda: forward_dynamics, 2^20 states, {aw.get_threads()} threads", together, "one thread", alone
        )
        aw.set_threads(1)
