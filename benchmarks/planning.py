"""Planning round obstacles: the MotionBenchMaker problems beside RoboPlan, audited by coal on the meshes.

Descriptions with meshes that are named on the command line join the test of agreement with coal.
"""

import itertools

import numpy as np
from roboplan import core, rrt

import armwright as aw
from benchmarks import clearance as clearances
from benchmarks.harness import FILES, Row, timed
from tests.planning_problems import PANDA_LIMITS, files, problems

LIMITS = {"panda": PANDA_LIMITS, "ur5": {"max_velocity": np.pi, "max_acceleration": 15.0}}
AUDIT_STEP = 0.002  # rad
BESIDE_ROBOPLAN = 5  # problems of each scene


def length(points):
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum()


def paths(name, bare, judge):
    cases, times, lengths, hits = list(problems(name)), [], [], 0
    for problem in cases:
        path, seconds = timed(aw.find_path, bare.with_scene(problem.scene), problem.start, problem.goal)
        times.append(seconds)
        hits += len(judge.among(problem.scene).hits(path.waypoints, AUDIT_STEP)) > 0
        if problem.reference["vamp_length"]:
            lengths.append([length(path.waypoints), problem.reference["vamp_length"]])
    yield Row(f"{name}: find_path on {len(cases)} problems, median", np.median(times))
    yield Row(f"{name}: find_path, 95th percentile", np.percentile(times, 95))
    ours, vamp = np.mean(lengths, axis=0)
    yield Row(f"{name}: mean length", ours, "VAMP, as recorded", vamp, 1, unit="rad")
    yield Row(f"{name}: paths that coal finds colliding", hits, target=0, unit="paths")


def plans(name, bare, judge):
    """Without torque limits, as cuRobo's and the usual benchmarks are; and then with the description's."""
    aims = {"panda": (3e-3, 1.55)}.get(name, (None, None))
    for label, limits in {"": {"max_effort": np.inf}, " with torque limits": {}}.items():
        times, durations, read, hits = [], [], [], 0
        for problem in problems(name):
            ends, clearance = [problem.start, problem.goal], bare.with_scene(problem.scene)
            plan, seconds = timed(aw.plan, bare.robot, ends, clearance=clearance, **LIMITS[name], **limits)
            times.append(seconds)
            durations.append(plan.move.duration)
            if limits:
                hits += len(judge.among(problem.scene).hits_along(plan.move, AUDIT_STEP)) > 0
                read.append(timed(dict, plan.check.clearance, repeats=1)[1])
        yield Row(f"{name}: plan{label}, median", np.median(times), target=aims[0])
        yield Row(f"{name}: plan{label}, 95th percentile", np.percentile(times, 95))
        yield Row(f"{name}: mean duration{label}", np.mean(durations), target=aims[1])
        if limits:
            yield Row(f"{name}: reading a plan's narrowest gaps, median", np.median(read))
            yield Row(f"{name}: timed curves that coal finds colliding", hits, target=0, unit="curves")


def roboplan_path(scene, joints, problem):
    """Its RRT-Connect and shortcutter, at their defaults but for room to succeed. None if it gives up."""
    options = rrt.RRTOptions(group_name="arm", max_nodes=100_000, max_planning_time=5.0, rrt_connect=True)
    planner = rrt.RRT(scene, options)
    planner.setRngSeed(0)
    try:
        path = planner.plan(*(core.JointConfiguration(joints, q) for q in (problem.start, problem.goal)))
    except RuntimeError as error:
        if "timed out" not in str(error):
            raise
        return None
    return core.PathShortcutter(scene, core.PathShortcuttingOptions("arm")).shortcut(path).positions


def roboplan_scene(name, joints, obstacles):
    urdf, srdf = files(name)
    scene = core.Scene(name, core.loadUrdfSceneDescription(urdf, [urdf.parent]))
    scene.addGroup("arm", joints)
    scene.importSrdf(srdf.read_text())
    for own in obstacles:
        place = np.array(own.pose, order="F"), np.ones(4)
        if own.kind == "box":
            scene.addBoxGeometry(own.name, "universe", core.Box(*own.size), *place)
        else:
            scene.addCylinderGeometry(
                own.name, "universe", core.Cylinder(own.size[0] / 2, own.size[2]), *place
            )
    scene.setCollisions(list(itertools.combinations([own.name for own in obstacles], 2)), False)
    return scene


def beside_roboplan(name, bare, judge):
    joints, times, hits, lost = list(bare.robot.joint_names), [], 0, 0
    for problem in problems(name, BESIDE_ROBOPLAN):
        scene = roboplan_scene(name, joints, problem.scene)
        theirs, seconds = timed(roboplan_path, scene, joints, problem)
        times.append(
            [timed(aw.find_path, bare.with_scene(problem.scene), problem.start, problem.goal)[1], seconds]
        )
        lost += theirs is None or not np.allclose([theirs[0], theirs[-1]], [problem.start, problem.goal])
        hits += theirs is not None and len(judge.among(problem.scene).hits(theirs, AUDIT_STEP)) > 0
    ours, peers = np.median(times, axis=0)
    yield Row(f"{name}: find_path on {len(times)} problems, median", ours, "RoboPlan", peers)
    yield Row(f"{name}: RoboPlan's paths that coal finds colliding", hits, unit="paths")
    yield Row(f"{name}: problems that RoboPlan gave up after 5 s, or missed an end of", lost, unit="problems")


def run():
    for name in LIMITS:
        yield from clearances.speed(name)
        for part in paths, beside_roboplan, plans:
            yield from part(name, *clearances.shared_robot(name))
    yield from clearances.agreement(FILES)
    yield from clearances.readiness()
    yield from clearances.crowding()
