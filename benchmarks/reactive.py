"""The QP, velocity IK and the safety filter: beside DAQP, placo and mink, and under reckless references.

placo and mink need pins of their own, so they run in the interpreters that PLACO_PYTHON and MINK_PYTHON name.
"""

import json
import os
import subprocess
import tempfile
import time
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np

import armwright as aw
from benchmarks.harness import Row, load, quietly, race
from tests.qp_problems import KINDS, daqp_minimum, random_problem, solver
from tests.reckless import CELL, clear_starts, reckless_reference

HOME, GOAL = np.array([0, -1, 0, -3, 0, 2, 1]) * np.pi / 4, [0.9, 0.2, 0.3, -1.7, 0.4, 2.0, 0.2]
RUNS = int(os.environ.get("ARMWRIGHT_RECKLESS_RUNS", "250"))  # of each of four set-ups
ROTORS, FRICTION = np.array([0.6, 0.6, 0.45, 0.45, 0.2, 0.2, 0.2]), np.array([1, 1, 0.8, 0.8, 0.4, 0.4, 0.3])


def programs():
    rng, worst, wrong, count = np.random.default_rng(0), 0.0, 0, 0
    for size, rows in (3, 12), (7, 170), (14, 100):
        solve, cold = solver(size), np.zeros((2, size))
        for kind in KINDS * 400:
            hessian, target, table = random_problem(rng, size, rows, kind)
            expected = daqp_minimum(hessian, target, table)
            for guess in cold, (rng.choice([-1.0, 0, 1], size), rng.integers(0, rows, size)):
                found, count = solve(np.linalg.inv(hessian), target, table, *guess), count + 1
                wrong += found.status != (2 if expected is None else 1)
                if found.status == 1 and expected is not None:
                    worst = max(worst, np.abs(found.x - expected).max())
    yield Row(f"QP: verdicts that differ from DAQP's, of {count:,}", wrong, target=0, unit="")
    yield Row("QP: largest distance from DAQP's minimum", worst, target=1e-8, unit="")


def peer_step(peer, robot, goal):
    """Seconds a step, and the end. The peers get the same arm with no shapes, and the tip as a body."""
    with tempfile.TemporaryDirectory() as folder:
        quietly(aw.save, robot, path := Path(folder, "arm.urdf"))
        root = ET.parse(path).getroot()
        for link in root.iter("link"):
            link[:] = link.findall("inertial")
        for joint in root.findall("joint"):
            if joint.get("name") not in robot.joint_names:
                joint.set("type", "fixed")
        ET.SubElement(ET.SubElement(root, "mujoco"), "compiler", fusestatic="false")
        ET.ElementTree(root).write(path)
        script = Path(__file__).with_name("differential_peers.py")
        task = [peer, path, robot.tip, json.dumps(HOME.tolist()), json.dumps(goal.tolist())]
        done = subprocess.run(
            [os.environ[f"{peer.upper()}_PYTHON"], script, *task], check=True, capture_output=True
        )
    return json.loads(done.stdout.splitlines()[-1])


def velocity_ik():
    robot = load("panda", tip="panda_hand_tcp", lock={"panda_finger_joint1": 0.0})
    ik, goal, path = aw.VelocityIK(robot, posture=HOME), robot.pose(GOAL), [HOME]
    for _ in range(100):
        path.append(path[-1] + 0.01 * ik.step(path[-1], goal, 0.01))
    names = {"step": ik.step, "path": path[:100], "goal": goal, "many": np.array(path[:100] * 40)}
    statements = ["for q in path: step(q, goal, 0.01)", "for q in path: q + 0.01 * step(q, goal, 0.01)"]
    alone, loop, batch = race([*statements, "step(many, goal, 0.01)"], names)
    yield Row("Velocity IK: the tool's distance at the end", 1e3 * distance(robot, path[-1], goal), unit="mm")
    yield Row("Velocity IK: a step in a batch", batch / 4000)
    for peer, target in ("placo", 3), ("mink", 50):
        if f"{peer.upper()}_PYTHON" not in os.environ:
            yield Row(f"Velocity IK: a step, without {peer.upper()}_PYTHON", alone / 100)
            continue
        seconds, end = peer_step(peer, robot, goal)
        yield Row("Velocity IK: a step", alone / 100, peer, seconds, target)
        yield Row("  with q + dt qd in NumPy", loop / 100, peer, seconds)
        yield Row(
            "  the two tools' distance at the end",
            1e3 * distance(robot, end, robot.pose(path[-1])),
            unit="mm",
        )
    arm = aw.load("panda")
    names["step"] = aw.VelocityIK(arm, posture=HOME, clearance=aw.Clearance(arm, scene=CELL)).step
    yield Row("Velocity IK: a step, clear of itself and a cell", race(statements[:1], names)[0] / 100)


def distance(robot, q, pose):
    return np.linalg.norm(robot.pose(q)[:3, 3] - pose[:3, 3])


def set_ups():
    panda, ur5e = aw.load("panda"), aw.load("ur5e")
    geared = panda.with_drives(rotor_inertia=ROTORS, friction=FRICTION)
    other = panda.with_drives(rotor_inertia=1.3 * ROTORS, friction=0.6 * FRICTION).with_payload(mass=2.0)
    late = aw.Setup(delay=0.003, stops=False)
    yield "Panda", panda, aw.ComputedTorque(panda), aw.Setup(stops=False), False
    yield "UR5e, PID", ur5e, aw.PID(ur5e), aw.Setup(stops=False), False
    yield "Panda, wrong model, 3 ms", other, aw.PID(geared, period=0.007), late, False
    yield "Panda, under its guard", geared, aw.ComputedTorque(geared), aw.Setup(stops=False), True


def reckless_runs():
    for name, plant, law, setup, guarded in set_ups():
        clearance, rng, limits = aw.Clearance(law.robot, scene=CELL), np.random.default_rng(0), plant.limits
        safe = aw.SafetyFilter(law, clearance=clearance)
        safe = aw.Guard(safe, period=1e-3, holds_gravity=False) if guarded else safe
        touched = outside = tripped = fastest = 0
        for start in clear_starts(clearance, RUNS):
            done = aw.simulate(plant, safe, reckless_reference(rng, plant, start), 2.5, q0=start, setup=setup)
            touched += not clearance.free(done.q).all()
            outside += ((done.q < limits.lower) | (done.q > limits.upper)).any()
            tripped += guarded and done.signals["status"].any()
            fastest = max(fastest, (np.abs(done.qd) / limits.velocity).max())
        yield Row(f"{name}: runs that touch, of {RUNS}", touched, target=0, unit="")
        yield Row("  that leave a joint's range", outside, target=0, unit="")
        yield Row("  most of a speed limit", 100 * fastest, unit="%")
        if guarded:
            yield Row("  that the guard stops", tripped, unit="")


def filter_time():
    """Whole closed-loop steps, plant included. Only gaps that are near make constraints."""
    arm, rng = aw.load("panda"), np.random.default_rng(0)
    around = [aw.Sphere(0.02, x) for x in rng.uniform([-0.3, -0.35, 0.1], [0.7, 0.35, 1.0], (120, 3))]
    kept = [x for x in around if aw.Clearance(arm, scene=aw.Scene([x]))(HOME)["scene"].distance > 0.06]
    sway = aw.spline(HOME + np.outer([0, 1, -1, 1, 0], np.full(7, 0.4)), [0, 0.5, 1, 1.5, 2])
    tight = aw.Clearance(arm, scene=aw.Scene(kept[:1]), cell=[[-0.34, -0.17, -0.01], [0.44, 0.17, 0.82]])
    cases = {"an open cell": CELL.obstacles, "25 balls": kept[:25], "50 balls": kept[:50]}
    clearances = {name: aw.Clearance(arm, scene=aw.Scene(x)) for name, x in cases.items()}
    for name, clearance in {"six near walls and a ball": tight, **clearances}.items():
        law = aw.SafetyFilter(arm, clearance=clearance)
        times = []
        for _ in range(6):
            began, done = time.process_time(), aw.simulate(arm, law, sway)
            times.append((time.process_time() - began) / len(done.t))
        rows = done.signals["constraints"].mean()
        yield Row(f"Filter: a step, {name}, {rows:.0f} constraints", min(times), target=30e-6)


def run():
    for part in programs, velocity_ik, filter_time, reckless_runs:
        yield from part()
