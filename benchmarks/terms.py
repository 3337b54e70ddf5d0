"""The Coriolis matrix, the regressor and the derivatives against Pinocchio; growth with joints; the tools."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pinocchio as pin

import armwright as aw
from armwright.tables.table import write_table
from benchmarks.harness import Row, fresh_process, race
from benchmarks.peers import load_arm

BATCH = 1024
# Our call, Pinocchio's, and the least ratio for one call. Pinocchio has no batched form of these.
TARGETS = {
    "coriolis_matrix(q, v)": ("computeCoriolisMatrix(model, data, q, v)", 4),
    "regressor(q, v, a)": ("computeJointTorqueRegressor(model, data, q, v, a)", 4),
    "inverse_dynamics_derivatives(q, v, a)": ("computeRNEADerivatives(model, data, q, v, a)", 4),
    "forward_dynamics_derivatives(q, v, a)": ("computeABADerivatives(model, data, q, v, a)", 3),
}
OTHERS = {
    "poses(q)": "pin.framesForwardKinematics(model, data, q)",
    "jacobian_derivative(q, v)": "pin.frameJacobianTimeVariation(model, data, q, v, tip, WORLD)",
    "acceleration(q, v, a)": "pin.forwardKinematics(model, data, q, v, a); "
    "pin.getFrameClassicalAcceleration(model, data, tip, WORLD)",
    "center_of_mass_jacobian(q)": "pin.jacobianCenterOfMass(model, data, q)",
    "inverse_mass_matrix(q)": "pin.computeMinverse(model, data, q)",
    "kinetic_energy(q, v)": "pin.computeKineticEnergy(model, data, q, v)",
    "inverse_dynamics(q, v, a, wrenches=push)": "pin.rnea(model, data, q, v, a, forces)",
    "inverse_dynamics(q, v, a, parameters=p)": "pin.rnea(model, data, q, v, a)",
    "singularity_distance(q)": "J = pin.computeFrameJacobian(model, data, q, tip, WORLD); "
    "np.linalg.svd(J, compute_uv=False)",
    "resolved_rate(q, w)": "J = pin.computeFrameJacobian(model, data, q, tip, WORLD); "
    "J.T @ np.linalg.solve(J @ J.T + ridge, w)",
    "task_inertia(q)": "J = pin.computeFrameJacobian(model, data, q, tip, WORLD); "
    "np.linalg.inv(J @ pin.computeMinverse(model, data, q) @ J.T)",
}


def run():
    for folder in "ur5e", "panda", "iiwa14", "kinova_gen3", "unitree_g1":
        yield from _against_pinocchio(folder)
    yield from _growth()
    yield from _waits()
    yield from _tools()


def _against_pinocchio(folder):
    arm = load_arm(folder)
    robot, model, is_arm = arm.robot, arm.pinocchio, arm.robot.dof < 10
    Q, V, A = np.random.default_rng(0).uniform(-1, 1, (3, BATCH, robot.dof))
    forces = pin.StdVec_Force()
    forces.extend([pin.Force.Random()] * model.njoints)
    names = {"np": np, "pin": pin, "robot": robot, "model": model, "data": model.createData()}
    names |= {"q": Q[0], "v": V[0], "a": A[0], "Q": Q, "V": V, "A": A, "w": np.ones(6), "forces": forces}
    names |= {"tip": model.getFrameId(robot.tip), "WORLD": pin.LOCAL_WORLD_ALIGNED}
    names |= {"push": {robot.tip: np.ones(6)}, "p": robot.parameters, "ridge": 1e-4 * np.eye(6)}

    for ours, (theirs, target) in TARGETS.items():
        method, arguments = ours.split("(")
        batch = f"robot.{method}({arguments.upper()}"
        result = eval(batch, names)
        names["shape"] = np.shape(result if isinstance(result, np.ndarray) else [*vars(result).values()])
        one, peer, many, fill = race([f"robot.{ours}", f"pin.{theirs}", batch, "np.ones(shape)"], names)
        yield Row(f"{folder} {method}, one call", one, "Pinocchio", peer, target * is_arm)
        yield Row("    per state in a batch", many / BATCH, "Pinocchio", peer, 10 * is_arm)
        if method == "regressor":  # its result is so wide that memory is the limit
            yield Row("    the same", many / BATCH, "filling the result", fill / BATCH)
    if folder == "panda":
        for ours, theirs in OTHERS.items():
            one, peer = race([f"robot.{ours}", theirs], names)
            yield Row(f"{folder} {ours}", one, "Pinocchio", peer)


def _chain(joints):
    """An arm of alternating axes, with full inertias."""
    rng = np.random.default_rng(joints)
    links, hinges = [aw.Link("link0")], []
    for i in range(1, joints + 1):
        spread = rng.normal(size=(3, 3)) * 0.05
        tensor = np.eye(3) * np.sum(spread**2) - spread @ spread.T
        links.append(aw.Link(f"link{i}", aw.Inertia.from_central(1.5, rng.uniform(-0.1, 0.1, 3), tensor)))
        origin = aw.Transform(translation=np.array([0.05, 0.0, 0.2]))
        hinges.append(
            aw.Joint(f"joint{i}", "continuous", f"link{i - 1}", f"link{i}", origin, np.eye(3)[1 + i % 2])
        )
    return aw.Robot(aw.Description("chain", links, hinges))


def _first_call(method, *arguments):
    start = time.process_time()
    method(*arguments)
    return time.process_time() - start


def _growth():
    """The power p in time ∝ jointsᵖ, fitted from 7 to 70 joints."""
    sizes = (7, 14, 35, 70)
    robots = [_chain(joints) for joints in sizes]
    for method, count, most in (
        ("inverse_dynamics", 3, 1.25),
        ("forward_dynamics", 3, 1.25),
        ("mass_matrix", 1, 2.25),
    ):
        times = {"compile": [], "one call": [], "per state in a batch": []}
        for robot in robots:
            batch = np.random.default_rng(0).uniform(-1, 1, (count, 256, robot.dof))
            names = {"call": getattr(robot, method), "one": tuple(batch[:, 0].copy()), "many": tuple(batch)}
            times["compile"].append(_first_call(names["call"], *names["one"]))
            one, many = race(["call(*one)", "call(*many)"], names)
            times["one call"].append(one)
            times["per state in a batch"].append(many / 256)
        for kind, values in times.items():
            yield Row(f"{method}, 70 joints, {kind}", values[-1])
            yield _power(sizes, values, most)

    robot, state = _chain(30), np.full((3, 30), 0.1)
    for call in TARGETS:
        method, count = getattr(robot, call.partition("(")[0]), call.count(",") + 1
        slowest = max(_first_call(method, *state[:count]), _first_call(method, *state[:count, None]))
        yield Row(f"{call.partition('(')[0]}, 30 joints, compile", slowest, target=2)


def _waits():
    """First calls on chains with dry friction, which are nearly all compiling."""
    import torch

    def simulate(robot):
        aw.simulate(robot, aw.ComputedTorque(robot), np.full(robot.dof, 0.01), duration=0.01)

    def gradient(robot):
        q, qd, tau = torch.zeros(3, robot.dof, dtype=torch.float64, requires_grad=True)
        sum(x.sum() for x in aw.stepper(robot, 1e-3)(q, qd, tau)).backward()

    for name, call, sizes, targeted in (
        ("simulation", simulate, (7, 18, 35, 70, 140), 70),
        ("gradient", gradient, (7, 15, 30, 60), 30),
    ):
        call(_chain(2))  # what a process does once, for any robot
        times = [_first_call(call, _chain(joints).with_drives(friction=0.5, damping=0.2)) for joints in sizes]
        for joints, seconds in zip(sizes, times, strict=True):
            yield Row(f"first {name}, {joints} joints", seconds, target=5 if joints == targeted else None)
        yield _power(sizes, times, most=1.25)


def _power(sizes, times, most):
    power = np.polyfit(np.log(sizes), np.log(times), 1)[0]
    return Row(f"    growth from {sizes[0]} joints", power, target=most, unit="power")


def _tools():
    yield Row("armwright derive two_link --symbolic", _command("derive two_link --symbolic"), target=5)
    yield Row("armwright derive panda --symbolic", _command("derive panda --symbolic"))
    yield Row("armwright dynamics panda --base-parameters", _command("dynamics panda --base-parameters"))
    yield Row("armwright fk ur5e", _command("fk ur5e"))
    yield Row("armwright dynamics ur5e", _command("dynamics ur5e"))
    with tempfile.TemporaryDirectory() as scratch:
        states, output = Path(scratch, "states.csv"), Path(scratch, "torques.csv")
        for rows in 10_000, 100_000:
            names = [f"{quantity}{i}" for quantity in ("q", "qd", "qdd") for i in range(1, 7)]
            write_table(states, names, np.random.default_rng(0).normal(size=(rows, 18)).round(7))
            seconds = _command("dynamics ur5e", "--states", states, "-o", output)
            yield Row(f"armwright dynamics ur5e --states, {rows:,} rows", seconds)


def _command(line, *more):
    return fresh_process("-m", "armwright", *line.split(), *more, runs=2)
