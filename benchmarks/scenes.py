"""Making and reading scenes, and inverse kinematics among obstacles."""

import tempfile
from pathlib import Path

import numpy as np

import armwright as aw
from benchmarks.harness import Row, race


def run():
    rng = np.random.default_rng(0)
    poses, xyz = np.tile(np.eye(4), (1000, 1, 1)), rng.random((100_000, 3))
    poses[:, :3, 3] = rng.random((1000, 3))
    with tempfile.TemporaryDirectory() as folder:
        boxes, cloud = Path(folder, "boxes.toml"), Path(folder, "cloud.npy")
        aw.write_scene(boxes, aw.Scene(aw.Box([0.1, 0.1, 0.1], pose) for pose in poses))
        np.save(cloud, xyz)
        cases = {
            "make 20 boxes": "aw.Scene([aw.Box([0.1, 0.1, 0.1], pose) for pose in poses[:20]])",
            "make a cloud of 100,000 points": "aw.Scene([aw.Points(xyz, 0.01)])",
            "read 1,000 boxes from TOML": "aw.read_scene(boxes)",
            "read 100,000 points, and find their spacing": "aw.read_scene(cloud)",
        }
        names = {"aw": aw, "poses": poses, "xyz": xyz, "boxes": boxes, "cloud": cloud}
        yield from map(Row, cases, race(cases.values(), names, rounds=5))

    scene = aw.Scene([aw.Box([0.3, 0.3, 0.6], [0.3, 0.3, 0.3]), aw.Box([1, 1, 0.05], [0, 0, 0.95])])
    for name in "ur5e", "panda":
        robot = aw.load(name)
        clearance = aw.Clearance(robot, scene=scene)
        q = rng.uniform(robot.limits.lower, robot.limits.upper, (6000, robot.dof))
        targets = robot.pose(q[clearance.free(q)][:1000])
        names = {"aw": aw, "robot": robot, "targets": targets, "clearance": clearance}
        (seconds,) = race(["aw.solve_ik(robot, targets, clearance=clearance)"], names)
        yield Row(f"{name}: a free solution, in a batch of 1,000", seconds / len(targets))
        for case, asked in ("with", clearance), ("without", None):
            found = aw.solve_ik(robot, targets, clearance=asked)
            share = 100 * np.mean(found.success & clearance.free(found.q))
            yield Row(f"{name}: solved and free, {case} clearance=", share, unit="%")
