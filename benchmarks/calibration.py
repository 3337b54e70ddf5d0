"""Calibration: real measurements, chosen poses against random ones, and the coverage of intervals."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pinocchio as pin
from scipy.optimize import least_squares

import armwright as aw
from benchmarks.harness import ROBOTS, Row, quietly, race, timed

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from measured_arms import RealArm, random_poses

SETS = ROBOTS.parent / "calibration"
TARGETS = {"motoman_leica": 0.075, "panda_camera": 1.30, "ur10_pose": 4.62}  # mm
ARMS = 60
_once = partial(timed, quietly, repeats=1)  # with compiling


def run():
    for name, target in TARGETS.items() if SETS.is_dir() else ():
        robot = quietly(aw.load, SETS / name / "robot.urdf")
        train, validation = (
            aw.read_measurements(SETS / name / f"{x}.csv", robot) for x in ("train", "validation")
        )
        fit, seconds = _once(aw.calibrate, robot, train, validation=validation)
        yield Row(f"{name}: the file's geometry", 1e3 * fit.errors_before.rms, unit="mm")
        yield Row(f"{name}: calibrated", 1e3 * fit.errors.rms, target=target, unit="mm")
        yield Row(f"{name}: the fit, with compiling", seconds, target=1)
        if train.kind == "points":
            ours = partial(quietly, aw.calibrate, robot, train, terms=["zeros", "geometry"])
            peer = partial(with_scipy, SETS / name / "robot.urdf", train, fit)
            times = race(["ours()", "peer()"], {"ours": ours, "peer": peer})
            yield Row(f"{name}: the geometry alone", times[0], "Pinocchio and SciPy", times[1])
            misses = ours().predict(validation.q)[:, 0] - validation.points[:, 0], peer()(validation)
            errors = [1e3 * np.sqrt(np.square(x).sum(axis=1).mean()) for x in misses]
            yield Row("  its error", errors[0], "Pinocchio and SciPy", errors[1], unit="mm")
    yield from simulated()


def simulated():
    """A UR5e whose every origin is off by 1 mm and 2 mrad in each axis, with 0.02 mm of noise."""
    robot, rng = aw.load("ur5e"), np.random.default_rng(1000)
    clearance = aw.Clearance(robot)
    free = (q := random_poses(robot, 20_000, rng, 0.95))[clearance.free(q)]
    chosen, seconds = _once(aw.calibration_poses, robot, 50, noise=2e-5)
    yield Row("choosing 50 poses, with compiling", seconds)
    checks, errors, covered = free[:500], [], []
    for seed in range(ARMS):
        arm = RealArm(robot, seed)
        fits = [quietly(aw.calibrate, robot, arm.measure(q)) for q in (chosen.q, rng.choice(free[500:], 50))]
        errors.append([arm.error(fit, checks) for fit in fits])
        covered.append(
            np.abs(fits[0].predict(checks) - arm.points(checks)) < 1.96 * fits[0].deviation(checks)
        )
    ours, random = 1e3 * np.sqrt(np.mean(np.square(errors), axis=0))
    yield Row(f"after 50 chosen poses: RMS over {ARMS} arms", ours, "50 random poses", random, unit="mm")
    yield Row("the worst of those arms", 1e3 * np.max(errors, axis=0)[0], target=0.03, unit="mm")
    yield Row("true positions within the 95% intervals", 100 * np.mean(covered), unit="%")

    arm = RealArm(robot, 0, sag=1e-3, wave=2e-4, backlash=4e-4)
    for count in 1000, 10_000:
        q = random_poses(robot, count, rng)
        fit, seconds = _once(aw.calibrate, robot, arm.measure(q, direction=np.sign(rng.normal(size=q.shape))))
        yield Row(f"a fit of {count:,} poses, with {len(fit.terms)} terms", seconds)


def with_scipy(path, data, start):
    """Six numbers a joint, with Pinocchio's kinematic regressor as the Jacobian. It is given our frames.

    Returns the function that gives its misses of any measurements.
    """
    model = pin.buildModelFromUrdf(str(path))
    state, frame = model.createData(), model.getFrameId(start.frame)
    nominal = [x.copy() for x in model.jointPlacements]

    def pairs(data):
        points = data.points[:, 0] @ start.instrument[:3, :3].T + start.instrument[:3, 3]
        return [(pin.integrate(model, pin.neutral(model), q), x) for q, x in zip(data.q, points, strict=True)]

    def evaluate(x, measured, derivatives):
        for j, twist in enumerate(x[3:].reshape(-1, 6), start=1):
            model.jointPlacements[j] = nominal[j] * pin.exp6(twist)
        marker, rows = start.markers[0, :3, 3] + x[:3], []
        for one, point in measured:
            pin.forwardKinematics(model, state, one)
            pose = pin.updateFramePlacement(model, state, frame)
            if derivatives:
                J = pin.computeFrameKinematicRegressor(model, state, frame, pin.LOCAL)
                rows.append(pose.rotation @ np.hstack([np.eye(3), J[:3] - pin.skew(marker) @ J[3:]]))
            else:
                rows.append(pose.act(marker) - point)
        return np.concatenate([*rows, 0.01 * (np.eye(len(x)) if derivatives else x)])

    zero, own = np.zeros(3 + 6 * model.nv), pairs(data)
    x = least_squares(
        lambda x: evaluate(x, own, False), zero, lambda x: evaluate(x, own, True), method="lm"
    ).x
    return lambda other: evaluate(x, pairs(other), False)[: -len(x)].reshape(-1, 3)
