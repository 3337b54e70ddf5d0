"""Trajectories: timing beside toppra, sampling beside SciPy, and the limits as Pinocchio judges them."""

import logging
import tempfile
import warnings

import numpy as np
import pinocchio as pin
import ruckig
import toppra
from scipy.interpolate import CubicSpline, PPoly
from scipy.spatial.transform import Rotation

import armwright as aw
from benchmarks.harness import Row, fresh_process, load, race, urdf

ARMS = {
    "panda": {"lock": {"panda_finger_joint1": 0.0}, "tip": "panda_hand_tcp"},
    "ur5e": {},
    "iiwa14": {"tip": "iiwa_link_ee"},
    "xarm6": {},
}
PATHS_PER_ARM = 250
FINE_GRID = 5000


class Judge:
    """Pinocchio's torques, with the drives added here."""

    def __init__(self, folder, robot):
        whole = pin.buildModelFromUrdf(str(urdf(folder)))
        held = [i for i, name in enumerate(whole.names) if i and name not in robot.joint_names]
        self.model = pin.buildReducedModel(whole, held, pin.neutral(whole))
        self.model.armature = robot.model.drives.rotor_inertia.copy()
        self.data, self.pool = self.model.createData(), pin.ModelPool(self.model, 1)

    def rigid(self, q, qd, qdd):
        return pin.rnea(self.model, self.data, q, qd, qdd).copy()

    def torque(self, state):
        rigid = pin.rneaInParallel(1, self.pool, state.q.T, state.qd.T, state.qdd.T).T
        return rigid + self.model.damping * state.qd + self.model.friction * np.sign(state.qd)


def waypoints(robot, rng, count):
    limits = robot.limits
    return rng.uniform(np.maximum(limits.lower, -np.pi), np.minimum(limits.upper, np.pi), (count, robot.dof))


def toppra_move(robot, judge, knots, points, grid, speed):
    """With the discretisation that keeps nearest to the limits. It has no viscous friction."""
    limits, scheme = robot.limits, toppra.constraint.DiscretizationType.Interpolation

    def both(limit):
        return np.column_stack([-limit, limit])

    constraints = [
        toppra.constraint.JointVelocityConstraint(both(speed * limits.velocity)),
        toppra.constraint.JointTorqueConstraint(
            judge.rigid, both(limits.effort), np.zeros(robot.dof), scheme
        ),
    ]
    if np.isfinite(limits.acceleration).all():
        constraints.append(toppra.constraint.JointAccelerationConstraint(both(limits.acceleration), scheme))
    solver = toppra.algorithm.TOPPRA(
        constraints,
        toppra.SplineInterpolator(knots, points),
        gridpoints=np.linspace(0.0, knots[-1], grid),
        solver_wrapper="seidel",
        parametrizer="ParametrizeConstAccel",
    )
    return solver.compute_trajectory(0, 0)


def toppra_share(robot, judge, move, speed):
    t, limits = np.arange(0.0, move.duration, 1e-4), robot.limits
    q, qd, qdd = (move(t, order) for order in range(3))
    tau = pin.rneaInParallel(1, pin.ModelPool(judge.model, 1), q.T, qd.T, qdd.T).T
    return np.abs([qd / (speed * limits.velocity), qdd / limits.acceleration, tau / limits.effort]).max()


def toppra_path(robot, rng):
    """The spline that toppra makes of five waypoints, if it is within the position limits."""
    while True:
        knots, points = np.linspace(0.0, 1.0, 5), waypoints(robot, rng, 5)
        path = aw.Trajectory(knots, CubicSpline(knots, points).c[::-1].swapaxes(0, 1))
        q = path(np.linspace(0.0, 1.0, 2000)).q
        if ((q > robot.limits.lower) & (q < robot.limits.upper)).all():
            return knots, points, path


def random_paths(arms):
    """Half of them at three times the velocity limits, so that torque decides more of the timing."""
    worst, failed = 0.0, 0
    for seed, (robot, judge) in enumerate(arms.values()):
        rng, limits = np.random.default_rng(seed), robot.limits
        for i in range(PATHS_PER_ARM):
            path, velocity = (
                aw.spline(waypoints(robot, rng, rng.integers(2, 7))),
                limits.velocity * (1 + i % 2 * 2),
            )
            try:
                move = aw.time_optimal(robot, path, max_velocity=velocity)
            except aw.InfeasibleError:
                failed += 1
                continue
            state = move(np.append(np.arange(0.0, move.duration, 1e-4), move.duration))
            shares = [
                np.abs(2 * state.q - limits.upper - limits.lower) / (limits.upper - limits.lower),
                np.abs(state.qd) / velocity,
                np.abs(state.qdd) / limits.acceleration,
                np.abs(judge.torque(state)) / limits.effort,
            ]
            worst = max(worst, *(share.max() for share in shares))
    count = f"{len(arms) * PATHS_PER_ARM:,} random paths"
    yield Row(f"{count} at 10 kHz: largest share of a limit", 100 * worst, target=100.1, unit="%")
    yield Row(f"{count}: refused", failed, target=0, unit="paths")


def beside_toppra(arms):
    logging.getLogger("toppra").setLevel(logging.ERROR)
    for folder, (whole, judge) in arms.items():
        rng, robot, armature = np.random.default_rng(7), whole.rigid(), judge.model.armature.copy()
        judge.model.armature = 0 * armature
        ratios, shares = [], []
        for speed in (1, 3, 1, 3):
            knots, points, path = toppra_path(robot, rng)
            ours = aw.time_optimal(robot, path, max_velocity=speed * robot.limits.velocity).duration
            theirs = toppra_move(robot, judge, knots, points, FINE_GRID, speed)
            ratios.append(ours / theirs.duration)
            shares.append(toppra_share(robot, judge, theirs, speed))
        case = f"{folder}: duration over toppra's at {FINE_GRID:,} points, worst"
        yield Row(case, 100 * max(ratios), target=102, unit="%")
        yield Row("  toppra's largest share of a limit, at 10 kHz", 100 * max(shares), unit="%")
        names = locals() | globals()
        for grid in (200, 2000):
            ours = f"aw.time_optimal(whole, path, grid={grid})"
            times = race([ours, f"toppra_move(robot, judge, knots, points, {grid}, 1)"], names)
            yield Row(
                f"{folder}: time_optimal with friction, {grid:,} points", times[0], "toppra", times[1], 5
            )
            share = toppra_share(robot, judge, toppra_move(robot, judge, knots, points, grid, 1), 1)
            yield Row("  toppra's largest share of a limit, at 10 kHz", 100 * share, unit="%")
        judge.model.armature = armature


def sampling(robot):
    rng = np.random.default_rng(0)
    points = waypoints(robot, rng, 8)
    moves = {
        "quintic": aw.quintic(points[0], points[1], 2.0),
        "spline": aw.spline(points, np.arange(8.0)),
        "time-optimal": aw.time_optimal(robot, aw.spline(points)),
    }
    for name, move in moves.items():
        curve = PPoly(move.coefficients.swapaxes(0, 1)[::-1].copy(), move.breaks.copy())
        even = np.linspace(0.0, move.duration, 1_000_000)
        cases = {"a million times": even, "one time": 0.5}
        if name == "time-optimal":
            cases["a million, shuffled"] = rng.permutation(even)
        for label, t in cases.items():
            names = {"move": move, "curve": curve, "t": t}
            ours, peers = race(["move(t)", "curve(t), curve(t, 1), curve(t, 2)"], names)
            for order, values in enumerate((move(t).q, move(t).qd, move(t).qdd)):
                np.testing.assert_allclose(values, curve(t, order), atol=1e-7)
            yield Row(f"sample a {name} at {label}", ours, "SciPy PPoly", peers, 1)


def tool_lines(arms):
    worst, done, rng = 0.0, 0, np.random.default_rng(0)
    for robot, judge in arms.values():
        frame = judge.model.getFrameId(robot.tip, pin.FrameType.BODY)
        for q0 in waypoints(robot, rng, 25):
            start, target = robot.pose(q0), robot.pose(q0)
            target[:3, 3] += rng.normal(0.0, 0.12, 3)
            target[:3, :3] = start[:3, :3] @ Rotation.from_rotvec(rng.normal(0.0, 0.3, 3)).as_matrix()
            try:
                with warnings.catch_warnings(action="ignore", category=aw.ArmwrightWarning):
                    move = aw.line(robot, q0, target)
            except aw.InfeasibleError:
                continue
            along, done = target[:3, 3] - start[:3, 3], done + 1
            for q in move(np.linspace(0.0, move.duration, 2000)).q:
                pin.forwardKinematics(judge.model, judge.data, q)
                offset = pin.updateFramePlacement(judge.model, judge.data, frame).translation - start[:3, 3]
                across = offset - along * (offset @ along / (along @ along))
                worst = max(worst, np.sqrt(across @ across))
    yield Row(f"{done} random tool lines: furthest from straight", 1000 * worst, target=0.01, unit="mm")


def ruckig_move(planner, task, result, q0, q1, max_velocity, max_acceleration, max_jerk):
    """The same job from Python, with Ruckig's objects reused: set the states and limits, then calculate."""
    dof = len(q0)
    task.current_position, task.target_position = q0.tolist(), q1.tolist()
    task.current_velocity = task.target_velocity = [0.0] * dof
    task.current_acceleration = task.target_acceleration = [0.0] * dof
    task.max_velocity, task.max_acceleration = [max_velocity] * dof, [max_acceleration] * dof
    task.max_jerk = [max_jerk] * dof
    planner.calculate(task, result)


def planners(robot):
    a, b = np.array([0.0, -0.5, 0.0, -2.0, 0.0, 1.6, 0.8]), np.array([1.0, 0.2, 0.3, -1.5, 0.4, 2.0, 0.0])
    task, result, planner = ruckig.InputParameter(7), ruckig.Trajectory(7), ruckig.Ruckig(7)
    task.current_position, task.target_position = a.tolist(), b.tolist()
    task.max_velocity, task.max_acceleration, task.max_jerk = [2.0] * 7, [10.0] * 7, [500.0] * 7
    limits = {"max_velocity": 2.0, "max_acceleration": 10.0, "max_jerk": 500.0}
    target, points = robot.pose(a)[:3, 3] + [0.1, 0.2, 0.1], waypoints(robot, np.random.default_rng(1), 5)
    move = aw.time_optimal(robot, aw.spline(points))
    t = np.linspace(0.0, 100.0, 10_000)
    dense = aw.spline(a + 0.4 * np.sin(t[:, None] * np.linspace(0.5, 1.5, 7)))
    names = locals() | globals()
    calls = ["aw.jerk_limited(a, b, **limits)", "planner.calculate(task, result)"]
    ours, bare, whole = race([*calls, "ruckig_move(planner, task, result, a, b, **limits)"], names)
    np.testing.assert_allclose(aw.jerk_limited(a, b, **limits).duration, result.duration)
    yield Row("jerk_limited, without a robot", ours, "bare Ruckig", bare)
    yield Row("jerk_limited, from states and limits", ours, "Ruckig, set and calculate", whole)
    for label, statement in {
        "quintic of a given duration": "aw.quintic(a, b, 2.0)",
        "shortest quintic, with torque": "aw.quintic(a, b, robot=robot)",
        "shortest trapezoid, with torque": "aw.trapezoidal(a, b, robot=robot)",
        "spline through 5 waypoints": "aw.spline(points)",
        "time_optimal on 10,000 waypoints": "aw.time_optimal(robot, dense)",
        "tool line, timed": "aw.line(robot, a, target)",
        f"resample {move.duration:.1f} s at 1 kHz": "aw.resample(robot, move)",
        f"check {move.duration:.1f} s, with clearance": "aw.check_trajectory(robot, move)",
    }.items():
        yield Row(f"panda: {label}", race([statement], names)[0])


def command():
    with tempfile.TemporaryDirectory() as folder:
        moves = ["--start", "0,-1.5,1.5,-1.5,-1.5,0", "--to", "1,-1,1,-1,-1,1", "--to", "0,-1.2,0.5,-1,-1,2"]
        seconds = fresh_process("-m", "armwright", "plan", "ur5e", *moves, "-o", f"{folder}/move.csv", runs=3)
    yield Row("armwright plan, with its CSV and charts", seconds)


def run():
    robots = {folder: load(folder, **options) for folder, options in ARMS.items()}
    arms = {folder: (robot, Judge(folder, robot)) for folder, robot in robots.items()}
    yield from beside_toppra(arms)
    yield from sampling(robots["panda"])
    yield from planners(robots["panda"])
    yield from command()
    yield from tool_lines(arms)
    yield from random_paths(arms)
