"""PyTorch and JAX with gradients, the GPU if there is one, and learned inverse kinematics.

ARMWRIGHT_TRAINING_MINUTES sets how long the Panda's solver trains (default 0.5).
"""

import contextlib
import functools
import io
import math
import os
import sys
import time
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import armwright as aw
from armwright.backends.cuda import driver
from armwright.backends.operation import Operation
from benchmarks.harness import Row, load, race, urdf
from benchmarks.jax_replay import replay

BATCH = 4096
GRID = {256: (48e-6, 2), 65_536: (608e-6, 20)}  # seconds on an H100, and the target
H100_BANDWIDTH = 3.35e12  # bytes/s


def run():
    torch.set_num_threads(1)
    yield from pose()
    yield from forward_dynamics()
    yield from gpu() if torch.cuda.is_available() else no_gpu()
    yield from learned()


def states(robot, count, dtype=torch.float32, **options):
    rng = np.random.default_rng(0)
    q = rng.uniform(robot.limits.lower, robot.limits.upper, (count, robot.dof))
    return [torch.tensor(x, dtype=dtype, **options) for x in (q, *rng.normal(size=(2, *q.shape)))]


def backward(function, *tensors):
    return torch.autograd.grad(function(*tensors).sum(), tensors)


def pose():
    import pytorch_kinematics

    robot = load("iiwa14", tip="iiwa_link_7")
    with contextlib.redirect_stderr(io.StringIO()):  # it lists each tag that it does not know
        chain = pytorch_kinematics.build_serial_chain_from_urdf(urdf("iiwa14").read_bytes(), "iiwa_link_7")

    def peer(q):
        return chain.forward_kinematics(q).get_matrix()

    for count in (1, BATCH, 65_536):
        q = states(robot, count, requires_grad=True)[0]
        torch.testing.assert_close(backward(robot.pose, q), backward(peer, q), atol=1e-4, rtol=1e-4)
        names = {"backward": backward, "robot": robot, "peer": peer, "q": q}
        ours, theirs = race(["backward(robot.pose, q)", "backward(peer, q)"], names, rounds=7)
        target = 10 if count == BATCH else None
        yield Row(
            f"pose and backward, PyTorch float32, {count:,}", ours, "pytorch_kinematics", theirs, target
        )


def forward_dynamics():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import frax
        from frax.assets import KUKA_ASSETS_DIR

        robot, peer = aw.load(KUKA_ASSETS_DIR / "iiwa14.urdf").rigid(), frax.load_iiwa()
    tensors = states(robot, BATCH, requires_grad=True)
    arrays = [jnp.asarray(x.detach().numpy()) for x in tensors]
    operation = Operation.of(aw.Robot.forward_dynamics.__wrapped__(robot, *arrays).compiled)
    functions = {
        "frax": jax.vmap(functools.partial(peer.forward_dynamics, fext=None)),
        "kernels": robot.forward_dynamics,
        "replayed": lambda *x: replay(operation, *x)[0],
    }
    names, first = (
        {"backward": backward, "robot": robot, "tensors": tensors, "arrays": arrays, "jax": jax},
        {},
    )
    for name, function in functions.items():
        names[name] = jax.jit(jax.value_and_grad(lambda *x, f=function: f(*x).sum(), (0, 1, 2)))
        start = time.perf_counter()
        gradient = np.asarray(names[name](*arrays)[1][0])
        first[name] = time.perf_counter() - start
        expected = backward(robot.forward_dynamics, *tensors)[0].numpy()
        np.testing.assert_allclose(gradient, expected, atol=1e-2 * np.abs(expected).max())
    statements = [f"jax.block_until_ready({name}(*arrays))" for name in functions]
    theirs, kernels, replayed, ours = race([*statements, "backward(robot.forward_dynamics, *tensors)"], names)
    case = f"forward dynamics and backward, {BATCH:,}"
    yield Row(f"{case}, PyTorch", ours, "frax", theirs, 10)
    yield Row(f"{case}, JAX", kernels, "frax", theirs, 10)
    yield Row(f"{case}, JAX operations", replayed, "frax", theirs)
    yield Row("its first call, JAX", first["kernels"], "frax", first["frax"])
    yield Row("its first call, JAX operations", first["replayed"], "frax", first["frax"])

    step = aw.stepper(robot)
    names |= {"step": step}
    yield Row(
        f"step and backward, {BATCH:,}, PyTorch", *race(["backward(lambda *x: step(*x)[1], *tensors)"], names)
    )


def no_gpu():
    """CPU tensors take the device's path, to an emulated driver and a kernel with no body."""
    print("The GPU's own rows are skipped: PyTorch finds no CUDA device.")
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    from gpu_support import as_if_on_a_gpu, compile_for_cpu, emulated_driver

    def without_body(source, _):
        return compile_for_cpu("".join(source.partition("(const Call call) {")[:2]) + "}\n")

    emulated_driver()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(driver, "compile_source", without_body)
        as_if_on_a_gpu(patch)
        robot = load("iiwa14").rigid()
        names = {"robot": robot, "x": states(robot, 8)}
        # PyTorch leaves the device's context current.
        (seconds,) = driver.device(0)._call(  # noqa: SLF001
            lambda: (0, race(["robot.forward_dynamics(*x)"], names))
        )
        yield Row("emulated GPU: the host's time for a call", seconds)


def on_gpu(function, calls):
    """Seconds for one of many calls in a row, host time included."""
    times = []
    for _ in range(4):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            function()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return min(times)


def gpu():
    print(torch.cuda.get_device_name(), "(GRiD's times and the bandwidth are an H100's)")
    robot = load("iiwa14").rigid()
    tensors, start = states(robot, 256, device="cuda"), time.perf_counter()
    robot.forward_dynamics(*tensors).cpu()
    yield Row("GPU: first forward dynamics", time.perf_counter() - start, target=2)
    for count in (*GRID, 4_000_000):
        seconds = on_gpu(functools.partial(robot.forward_dynamics, *states(robot, count, device="cuda")), 200)
        case = f"GPU: forward dynamics, float32, {count:,}"
        if count in GRID:
            yield Row(case, seconds, "GRiD, recorded", *GRID[count])
        else:
            yield Row(case, seconds, "memory floor", count * 4 * robot.dof * 4 / H100_BANDWIDTH, 0.6)

    for dtype in torch.float32, torch.float64:
        q, qd, qdd = states(robot, 1 << 20, dtype, device="cuda")
        for name, *given in ("pose", q), ("jacobian", q), ("mass_matrix", q), ("regressor", q, qd, qdd):
            call = functools.partial(getattr(robot, name), *given)
            floor = sum(x.nbytes for x in (*given, call())) / H100_BANDWIDTH
            yield Row(f"GPU: {name}, {dtype}, 2²⁰", on_gpu(call, 20), "memory floor", floor, 0.7)

    runs, steps, device = 1 << 18, 8000, aw.Gpu(dtype="float32")
    law = aw.ComputedTorque(robot, kp=np.linspace(100, 400, runs)[:, None], kd=30)
    move = aw.quintic(np.zeros(7), np.full(7, 0.5), duration=steps * 1e-3)
    seconds = on_gpu(lambda: aw.simulate(robot, law, move, record=False, device=device), 1)
    yield Row("GPU: closed-loop RK4 step, float32, with transfers", seconds / (runs * steps), target=0.5e-9)

    panda, count = aw.load("panda"), 1 << 21
    targets = panda.pose(states(panda, count, device="cuda")[0])
    yield Row("GPU: Panda IK, float32", on_gpu(lambda: aw.solve_ik(panda, targets), 3) / count, target=50e-9)
    missed = 100 - 100 * aw.solve_ik(panda, targets).success.double().mean().item()
    yield Row("GPU: Panda IK, not solved", missed, target=0.1, unit="%")


def learned():
    robot, minutes = aw.load("panda"), float(os.environ.get("ARMWRIGHT_TRAINING_MINUTES", 0.5))
    solver = aw.train_ik(robot, minutes=minutes)
    found, case = solver.accuracy(), f"learned IK, {solver.steps:,} steps"
    yield Row(f"{case}: mean raw error", 1e3 * found.mean_position_error, unit="mm")
    yield Row(f"{case}: mean raw error", math.degrees(found.mean_rotation_error), unit="deg")
    yield Row(f"{case}: not solved from one proposal", 100 - 100 * found.solved_by_first, unit="%")
    yield Row(f"{case}: not solved from 16", 100 - 100 * found.solved, target=1, unit="%")

    q = states(robot, 17_000, torch.float64)[0].numpy().reshape(1000, 17, 7)
    targets = robot.pose(q[:, 0])
    solved = aw.solve_ik(robot, targets[:, None], q[:, 1:], restarts=0).success
    yield Row("not solved from one random start", 100 - 100 * solved[:, 0].mean(), unit="%")
    yield Row("not solved from 16 random starts", 100 - 100 * solved.any(axis=1).mean(), unit="%")
    names = {"solver": solver, "targets": targets[:100]}
    one, many = race(["solver.solutions(targets[0])", "solver.solutions(targets)"], names, rounds=3)
    yield Row("16 polished proposals for one target", one)
    yield Row("16 polished proposals, for each of 100 targets", many / 100)
