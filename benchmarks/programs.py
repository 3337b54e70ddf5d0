"""Programs: the bin example on a UR5's meshes, audited by coal; blends; branches; and moves in a cone."""

import itertools
import runpy
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import armwright as aw
from armwright.ik import PathError
from benchmarks.clearance import shared_robot
from benchmarks.harness import Row, quietly, timed
from tests.planning_problems import PANDA_LIMITS, files, problems
from tests.programs.audit import STEP, audit

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "bin_picking.py"))
RANDOM_CYCLES = 100
SPEED, ACCELERATION = np.pi, 15.0
LIMITS = {"max_velocity": SPEED, "max_acceleration": ACCELERATION}


def bin_picking():
    urdf, srdf = files("ur5")
    arm = quietly(aw.load, urdf, srdf=srdf, tip="tool0")
    arm = arm.with_base(-arm.pose(np.zeros(6), "base_link")[:3, 3]).with_tool([0, 0, 0.2], shape=[])
    list(EXAMPLE["cycles"](arm))  # compiles
    times = np.zeros((3, len(EXAMPLE["PICKS"])))
    for row in times:
        cycles, start = [], time.process_time()
        for i, cycle in enumerate(EXAMPLE["cycles"](arm)):
            cycles.append(cycle)
            row[i], start = time.process_time() - start, time.process_time()
    yield Row("bin, UR5: planning a cycle, median", np.median(times.min(axis=0)), target=0.05)
    yield Row("bin, UR5: planning a cycle, slowest", times.min(axis=0).max(), target=0.05)

    found = [audit(cycle, srdf) for cycle in cycles]
    yield Row("cycles that coal finds colliding", sum(x.hits > 0 for x in found), target=0, unit="cycles")
    yield Row("lines, outside their blends", 1000 * max(x.straying for x in found), target=0.01, unit="mm")
    yield Row("tilt while the part is carried", np.degrees(max(x.tilt for x in found)), target=5, unit="deg")
    yield Row("largest share of a limit", max(x.usage for x in found), target=1.0, unit="")

    savings = []
    for number, cycle in enumerate(cycles, start=1):
        stopping = EXAMPLE["program"](EXAMPLE["HOME"], number, blend=0.0)
        slower = stopping.plan(arm, clearance=cycle.clearance, **EXAMPLE["LIMITS"])
        savings.append(cycle.move.duration / slower.move.duration)
    yield Row("blended over stopping, mean", np.mean(savings), target=0.85, unit="")
    yield Row("blended over stopping, worst", max(savings), target=0.85, unit="")


def random_pose(rng):
    bearing, radius, pose = rng.uniform(-np.pi, np.pi), rng.uniform(0.35, 0.7), np.eye(4)
    angles = [np.pi + rng.uniform(-0.5, 0.5), rng.uniform(-0.5, 0.5), rng.uniform(-np.pi, np.pi)]
    pose[:3, :3] = Rotation.from_euler("xyz", angles).as_matrix()
    pose[:3, 3] = radius * np.cos(bearing), radius * np.sin(bearing), rng.uniform(0.1, 0.4)
    return pose, pose @ aw.Transform(translation=np.array([0, 0, -0.15])).matrix()


def every_way(robot, clearance, pose, above):
    """The joint positions above a pose and at it, for each branch and turn."""
    branches, found = aw.ik_branches(robot, above, clearance=clearance), []
    line = np.linspace(above, pose, 16)
    for q in branches.q[branches.valid]:
        turns = [x + 2 * np.pi * np.arange(-2, 3) for x in q]
        ends = zip(turns, robot.limits.lower, robot.limits.upper, strict=True)
        for start in itertools.product(*(x[(low < x) & (x < high)] for x, low, high in ends)):
            try:
                found.append([start, aw.ik_path(robot, line, start, max_step=1.0)[-1]])
            except PathError:
                continue
    return np.array(found).swapaxes(0, 1)


def least(a, b):
    """No motion from rest to rest is quicker."""
    way = np.abs(a - b).max(axis=-1)
    return np.where(
        way > SPEED**2 / ACCELERATION, way / SPEED + SPEED / ACCELERATION, 2 * np.sqrt(way / ACCELERATION)
    )


def exhaustive(robot, clearance, home, pick, place, part):
    """The shortest cycle of all branches and turns, each given as joint positions.

    The arm stops to grasp and to release, so a cycle is the sum of three programs. Bounds stand in for those
    that have not been planned, until the least sum has no bound in it.
    """
    (over_pick, at_pick), (over_place, at_place) = (every_way(robot, clearance, *x) for x in (pick, place))
    parts = least(home, at_pick), least(at_pick[:, None], at_place), least(at_place, home)
    programs = (
        lambda i: aw.Program(home).move(over_pick[i], blend=0.07).line(pick[0]),
        lambda i, k: carried(aw.Program(at_pick[i]), pick, over_place[k], place, part),
        lambda k: aw.Program(at_place[k]).line(place[1], blend=0.07).move(home),
    )
    planned = set()
    while True:
        sums = parts[0][:, None] + parts[1] + parts[2]
        i, k = np.unravel_index(sums.argmin(), sums.shape)
        if not (due := [own for own in [(0, (i,)), (2, (k,)), (1, (i, k))] if own not in planned]):
            return sums[i, k]
        which, index = due[0]
        planned.add(due[0])
        try:
            cycle = programs[which](*index).plan(robot, clearance=clearance, time_limit=0.2, **LIMITS)
            parts[which][index] = cycle.move.duration
        except aw.InfeasibleError:
            parts[which][index] = np.inf


def carried(program, pick, over_place, place, part):
    program.grasp(**part).line(pick[1], blend=0.07).move(over_place, blend=0.07)
    return program.line(place[0]).release(stays=False)


def branch_choice(count=RANDOM_CYCLES):
    robot, rng, excess = aw.load("ur5e"), np.random.default_rng(0), []
    scene = aw.Scene([aw.Cylinder(0.04, 0.5, [0.35, 0.35, 0.25])])
    clearance, part = aw.Clearance(robot, scene=scene), {"mass": 4.0, "shape": aw.Sphere(0.03, [0, 0, 0.03])}
    while len(excess) < count:
        home = np.radians([rng.uniform(-180, 180), -100, 80, -70, -90, rng.uniform(-180, 180)])
        pick, place = random_pose(rng), random_pose(rng)
        poses = np.array([*pick, *place])
        if not (clearance.free(home) and aw.ik_branches(robot, poses, clearance=clearance)):
            continue
        program = aw.Program(home).move(pick[1], blend=0.07).line(pick[0])
        carried(program, pick, place[1], place, part).line(place[1], blend=0.07).move(home)
        try:
            ours = program.plan(robot, clearance=clearance, **LIMITS).move.duration
        except aw.InfeasibleError:
            ours = np.inf
        if (best := exhaustive(robot, clearance, home, pick, place, part)) < np.inf:
            excess.append(100 * (ours / best - 1))
    yield Row(f"{count} random cycles, over the exhaustive best: mean", np.mean(excess), target=1, unit="%")
    yield Row("the worst of them", max(excess), target=1, unit="%")


def tilted_paths(name, bare, judge):
    """The problems whose goal leaves the tool upright, within 5°. Each path is sampled for its tilt."""
    robot, cone, times, lost, wrong = bare.robot, np.radians(5), [], 0, 0
    for problem in problems(name):
        ends, clearance = (problem.start, problem.goal), bare.with_scene(problem.scene)
        up, last = robot.pose(np.array(ends))[:, 2, :3]
        if up @ last < np.cos(cone):
            continue
        try:
            path, seconds = timed(aw.find_path, clearance, *ends, tilt=cone)
        except aw.NoPathError:
            lost += 1
            continue
        times.append(
            [seconds, timed(aw.plan, robot, ends, clearance=clearance, tilt=cone, **PANDA_LIMITS)[1]]
        )
        q = np.linspace(path.waypoints[:-1], path.waypoints[1:], 500)
        tips_over = (robot.pose(q)[..., 2, :3] @ up).min() < np.cos(cone)
        wrong += tips_over or len(judge.among(problem.scene).hits(path.waypoints, STEP)) > 0
    count, (search, whole) = len(times) + lost, np.median(times, axis=0)
    yield Row(f"{name}: not solved in a 5° cone, of {count}", lost, target=0.05 * count, unit="problems")
    yield Row(f"{name}: find_path in a 5° cone, median", search, target=5e-3)
    yield Row(f"{name}: plan in a 5° cone, median", whole, target=5e-3)
    yield Row(f"{name}: paths that leave the cone, or collide by coal", wrong, target=0, unit="paths")


def run():
    yield from bin_picking()
    yield from branch_choice()
    yield from tilted_paths("panda", *shared_robot("panda"))
