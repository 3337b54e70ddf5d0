"""Clearance beside coal: its speed, its agreement on real meshes, and how long it takes to get ready."""

import numpy as np
from scipy.spatial.transform import Rotation

import armwright as aw
from benchmarks.harness import Row, fresh_process, quietly, race
from tests.coal_judge import CoalJudge
from tests.planning_problems import files, problems

BAND = 1e-4  # m
POSITIONS = 500  # at random, for each robot
FIRST_PATH = """
import sys, armwright as aw
from tests.planning_problems import files, problems
urdf, srdf = files(sys.argv[1])
problem = next(problems(sys.argv[1]))
clearance = aw.Clearance(aw.load(urdf, srdf=srdf), scene=problem.scene, floor=None)
aw.find_path(clearance, problem.start, problem.goal)
"""


def shared_robot(name):
    """Its clearance and its judge, with no obstacles yet."""
    urdf, srdf = files(name)
    robot = quietly(aw.load, urdf, srdf=srdf)
    return aw.Clearance(robot, floor=None), CoalJudge(urdf, robot.joint_names, srdf=srdf)


def random_positions(robot, rng, count):
    lower, upper = np.clip([robot.limits.lower, robot.limits.upper], -np.pi, np.pi)
    return rng.uniform(lower, upper, (count, robot.dof))


def random_pose(rng, position):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(rng.normal(size=4)).as_matrix(), position
    return pose


def speed(name):
    """Random positions in one problem of each scene."""
    bare, judge = shared_robot(name)
    q, times, wrong = random_positions(bare.robot, np.random.default_rng(0), 1000), [], 0
    for problem in problems(name, each=1):
        own = judge.among(problem.scene)
        names = {"free": bare.with_scene(problem.scene).free, "q": q, "rows": list(q), "judge": own}
        names |= {"collides": own.collides, "theirs": [own.configuration(row) for row in q]}
        calls = ["for x in rows: free(x)", "free(q)", "for x in theirs: collides(x)"]
        times.append(race(calls, names, rounds=3))
        doubted = q[names["free"](q) != own.free(q)]
        wrong += sum(not (own.encloses(x) or 0 < own.smallest(x) < BAND) for x in doubted)
    one, batch, coal = np.mean(times, axis=0) / len(q)
    yield Row(f"{name}: free, one call", one, "coal, broad phase", coal, 20)
    yield Row(f"{name}: free, each of a batch of {len(q):,}", batch, "coal, broad phase", coal, 100)
    yield Row(f"{name}: those verdicts that differ from coal's", wrong, target=0, unit="times")


def agreement(paths):
    """Among twelve obstacles of all kinds, each of which lies where the arm can reach."""
    for path in [files("panda")[0], files("ur5")[0], *paths]:
        srdf, rng = path.with_suffix(".srdf"), np.random.default_rng(0)
        robot = quietly(aw.load, path, **({"srdf": srdf} if srdf.exists() else {}))
        bare = aw.Clearance(robot, floor=None)
        judge = CoalJudge(path, robot.joint_names, without=bare.left_out)
        q = random_positions(robot, rng, POSITIONS)
        scene = aw.Scene(_obstacles(judge, q, rng))
        clearance, judge = bare.with_scene(scene), judge.among(scene)
        gaps, free = judge.smallest(q), judge.free(q) & ~np.array([judge.encloses(row) for row in q])
        apart, ours = free & (gaps > BAND), clearance.free(q)
        wrong = (apart & ~ours).sum() + (~free & ours).sum()
        label = f"{path.parent.name}, {apart.sum()} of {len(q)} apart"
        yield Row(f"{label}: free differs", wrong, target=0, unit="times")
        error = np.abs(clearance.smallest(q[apart]) - gaps[apart]).max(initial=0.0)
        yield Row(f"{label}: smallest differs by", 1000 * error, target=1000 * BAND, unit="mm")


def _obstacles(judge, q, rng):
    places = np.vstack([judge.centres(row) for row in q[:100]])
    away = np.linalg.norm(places - np.median(places, axis=0), axis=1)
    size = 0.08 * away.max()
    for i, place in enumerate(rng.choice(places[away > 0.6 * away.max()], 12)):
        pose, (a, b, c) = random_pose(rng, place), size * rng.uniform(0.3, 1.0, 3)
        if i % 4 == 3:
            yield aw.Points(place + a * rng.normal(size=(5, 3)), 0.1 * b)
        else:
            yield [aw.Box([a, b, 2 * c], pose), aw.Cylinder(a / 2, 2 * b, pose), aw.Sphere(a / 2, pose)][
                i % 4
            ]


def readiness():
    for name, most in ("panda", 3), ("ur5", 10):
        yield Row(
            f"{name}: a new process, to its first path",
            fresh_process("-c", FIRST_PATH, name, runs=2),
            target=most,
        )
    (bare, _), rng = shared_robot("panda"), np.random.default_rng(0)
    xyz = rng.uniform([0.3, -0.8, 0.0], [1.0, 0.8, 1.0], (100_000, 3))
    names = {"aw": aw, "bare": bare, "xyz": xyz, "q": np.zeros(7)}
    (seconds,) = race(["bare.with_scene(aw.Scene([aw.Points(xyz, 0.002)])).free(q)"], names, rounds=3)
    yield Row("a cloud of 100,000 points, to its first answer", seconds, target=0.05)


def crowding():
    """Boxes of 2 to 8 cm join a problem's own, within 1.5 m of the base and clear of one way through."""
    (bare, _), rng, times = shared_robot("panda"), np.random.default_rng(0), []
    q = random_positions(bare.robot, rng, 1000)
    for problem in problems("panda", each=2):
        way = aw.find_path(bare.with_scene(problem.scene), problem.start, problem.goal).waypoints
        edges, boxes = np.stack([way[:-1], way[1:]], axis=1), list(problem.scene)
        while len(boxes) < 1000:
            pose = random_pose(rng, rng.uniform(-1.5, 1.5, 3))
            if bare.with_scene(aw.Scene([aw.Sphere(0.2, pose)])).prove(edges).all():
                boxes.append(aw.Box(rng.uniform(0.02, 0.08, 3), pose))
        few, many = (bare.with_scene(aw.Scene(boxes[: max(n, len(problem.scene))])) for n in (20, 1000))
        names = {
            "find": aw.find_path,
            "few": few,
            "many": many,
            "ends": (problem.start, problem.goal),
            "q": q,
        }
        times.append(race(["find(few, *ends)", "find(many, *ends)", "few.free(q)", "many.free(q)"], names, 3))
    times = np.array(times)
    for label, ratios in zip(("find_path", "free"), (times[:, 1::2] / times[:, ::2]).T, strict=True):
        yield Row(f"{label} among 1,000 obstacles, over 20; median", np.median(ratios), target=5, unit="×")
