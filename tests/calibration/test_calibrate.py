"""Fits to simulated arms, whose kinematics is SciPy's, and to real measurements."""

import pickle
import warnings

import numpy as np
import pytest
from measured_arms import RealArm, random_poses, rigid
from support import SHARED, assert_close, compiling_nothing, needs_shared

import armwright as aw

UR5E = aw.load("ur5e")
GEOMETRY = ("zeros", "geometry")
CHECKS = random_poses(UR5E, 200, np.random.default_rng(99))


def measured(seed=0, count=50, kind="points", noise=2e-5, **errors):
    arm = RealArm(UR5E, seed, **errors)
    return arm, arm.measure(random_poses(UR5E, count, arm.rng), noise, kind)


def codes(fit):
    return {x.code for x in fit.findings}


@pytest.mark.parametrize(("kind", "markers"), [("points", 1), ("points", 3), ("poses", 1), ("distances", 1)])
def test_exact_measurements_give_the_true_arm(kind, markers):
    arm = RealArm(UR5E, 1, markers=markers)
    fit = aw.calibrate(UR5E, arm.measure(random_poses(UR5E, 60, arm.rng), 0.0, kind, turn_noise=0.0))
    assert arm.error(fit, CHECKS) < 1e-6 < 1e-3 < fit.errors_before.rms
    if kind == "poses":
        assert_close(fit.predict_rotation(CHECKS), arm.rotations(CHECKS), 1e-6)


def test_the_saved_robot_and_the_frames_are_what_predicts(tmp_path):
    robot = UR5E.with_base(rigid([0.1, 0.2, 0.3], [0.4, 0.5, 0.6]))
    arm = RealArm(robot, 2, markers=2)
    fit = aw.calibrate(robot, arm.measure(random_poses(robot, 30, arm.rng), kind="poses"), terms=GEOMETRY)
    fit.save(tmp_path / "arm.urdf")
    saved = aw.load(tmp_path / "arm.urdf")
    assert (saved.tip, saved.joint_names) == (robot.tip, robot.joint_names)
    seen = np.linalg.inv(fit.instrument) @ saved.pose(CHECKS[0], "marker2")
    assert_close(seen[:3, 3], fit.predict(CHECKS[0])[1])
    assert_close(seen[:3, :3], fit.predict_rotation(CHECKS[0]))
    assert_close(pickle.loads(pickle.dumps(fit)).predict(CHECKS), fit.predict(CHECKS))
    assert fit.predict(CHECKS.reshape(4, 50, 6)).shape == fit.deviation(CHECKS.reshape(4, 50, 6)).shape
    assert fit.predict(CHECKS[:0]).shape == (0, 2, 3)


def test_a_second_fit_compiles_nothing():
    aw.calibrate(UR5E, measured()[1])
    data = measured(1, 20, "poses", markers=2)[1]
    with compiling_nothing():
        aw.calibrate(UR5E, data).correct(CHECKS)


def test_a_sliding_joint():
    robot = aw.load("scara")
    arm = RealArm(robot, 0)
    fit = aw.calibrate(robot, arm.measure(q := random_poses(robot, 40, arm.rng)), terms=GEOMETRY)
    assert arm.error(fit, random_poses(robot, 99, arm.rng)) < 3e-5
    assert_close(
        (np.linalg.inv(fit.instrument) @ fit.robot.pose(q[0], "marker1"))[:3, 3], fit.predict(q[0])[0]
    )
    assert codes(fit) == {"undetermined"}  # its marker's height, as the tool never tilts


def test_chosen_poses_beat_random_ones_and_intervals_cover():
    chosen = aw.calibration_poses(UR5E, 20, clearance=aw.Clearance(UR5E, floor=None), noise=2e-5)
    errors, covered = [], []
    for seed in range(12):
        arm, data = measured(seed, 20)
        fit, other = (aw.calibrate(UR5E, x, terms=GEOMETRY) for x in (arm.measure(chosen.q), data))
        errors.append([arm.error(fit, CHECKS), arm.error(other, CHECKS)])
        covered.append(np.abs(fit.predict(CHECKS) - arm.points(CHECKS)) < 1.96 * fit.deviation(CHECKS))
    ours, random = np.mean(errors, axis=0)
    assert ours < 0.9 * random and ours == pytest.approx(chosen.expected_error, rel=0.25)
    assert 0.9 < np.mean(covered) < 0.99


def test_chosen_poses_are_free_and_face_the_instrument():
    clearance = aw.Clearance(UR5E, scene=aw.Scene([aw.Box([0.4, 2, 2], rigid([0.6, 0, 0], [0, 0, 0]))]))
    place = np.array([-2.0, 0, 1])
    q = aw.calibration_poses(UR5E, 12, clearance=clearance, marker=[0, 0, 0], instrument=place, facing=0.5).q
    assert clearance.free(q).all() and (np.abs(q) < UR5E.limits.upper).all()
    sight = place - UR5E.pose(q)[:, :3, 3]
    assert (
        np.sum(sight * UR5E.pose(q)[:, :3, 2], axis=1) > np.cos(0.5) * np.linalg.norm(sight, axis=1)
    ).all()
    with pytest.raises(aw.InputError, match="face the instrument"):
        aw.calibration_poses(UR5E, 12, instrument=place, facing=1e-3)


def test_estimates_are_the_independent_changes():
    arm = RealArm(UR5E, 3, 0.0, 0.0)
    arm.changes["elbow_joint"] = rigid([0.002, 0, 0], [0, 0, 0.003])
    fit = aw.calibrate(UR5E, arm.measure(random_poses(UR5E, 50, arm.rng), kind="poses"), terms=GEOMETRY)
    assert len(fit.estimates) == 4 * 6 + 6 - 12  # a complete model, less the two frames
    truth = {"elbow_joint.x": 0.002, "elbow_joint.zero": 0.003}
    for x in fit.estimates.values():
        assert abs(x.value - sum(k * truth.get(name, 0.0) for name, k in x.parts.items())) < 4 * x.deviation
    assert fit.estimates["elbow_joint.zero"].source == "data"
    assert fit.estimates["elbow_joint.zero"].value == pytest.approx(0.003, abs=5e-5)


def test_further_terms_are_found_and_goals_corrected():
    arm = RealArm(UR5E, 4, sag=1e-3, wave=3e-4, backlash=5e-4)
    q, ways = random_poses(UR5E, 150, arm.rng), np.sign(arm.rng.normal(size=(350, 6)))
    fit = aw.calibrate(UR5E, arm.measure(q, kind="poses", direction=ways[:150]))
    assert fit.terms == (*GEOMETRY, "compliance", "harmonics", "backlash")
    assert fit.estimates["elbow_joint.backlash"].value == pytest.approx(arm.backlash[2], rel=0.1)
    assert fit.errors.rms < fit.errors_uncorrected.rms < 1.1 * fit.trials[GEOMETRY].rms

    wanted = (np.linalg.inv(fit.instrument) @ fit.robot.pose(CHECKS, "marker1"))[:, :3, 3]
    sent = fit.correct(CHECKS, ways[150:])
    plain, corrected = (
        np.linalg.norm(arm.points(x, ways[150:])[:, 0] - wanted, axis=1) for x in (CHECKS, sent)
    )
    assert np.median(corrected) < 3e-5 < 3e-4 < np.median(plain)
    assert np.abs(fit.correct(np.zeros(6))).max() < 0.02  # stretched out, with a straight wrist
    assert (fit.correct(UR5E.limits.upper) <= UR5E.limits.upper).all()


def test_left_out_errors_are_those_of_fits_without_the_pose_and_its_repeats():
    arm = RealArm(UR5E, 8, 0.0, 0.0)
    data = arm.measure(np.repeat(CHECKS[:6], [1, 3, 1, 2, 1, 1], axis=0))
    errors = aw.calibrate(UR5E, data, terms=[]).errors.by_pose
    for rows in [0], [1, 2, 3]:
        others = aw.calibrate(UR5E, data[np.delete(np.arange(9), rows)], terms=[])
        np.testing.assert_allclose(errors[rows], others.errors_on(data[rows]).by_pose, rtol=0.02)


def test_outliers_and_unseen_markers():
    arm, data = measured(5, 25, markers=2)
    data.points[3] += 0.002
    data.points[7, 1] -= 0.4
    data.points[10:15, 0] = data.points[20] = np.nan
    with pytest.warns(aw.ArmwrightWarning, match="2 of 24 poses, at row 3, row 7"):
        fit = aw.calibrate(UR5E, data)
    assert arm.error(fit, CHECKS) < 5e-5


def test_an_arm_that_is_as_its_file_says_keeps_its_geometry():
    fits = [aw.calibrate(UR5E, measured(seed, 18, noise=2e-3, shift=0, turn=0)[1]) for seed in range(8)]
    kept = [fit for fit in fits if not fit.terms]
    assert len(kept) >= 6
    assert_close(kept[0].robot.pose(CHECKS[0]), UR5E.pose(CHECKS[0]))


def touches(turns):
    tool = UR5E.with_tool([0.02, -0.03, 0.15])
    found = aw.solve_ik(tool, rigid([0.4, 0.1, 0.2], [np.pi, 0, 0]) @ rigid([0, 0, 0], turns))
    return aw.Measurements(found.q, touches=True)


def test_touches_give_the_tool_centre_point(tmp_path):
    fit = aw.calibrate(UR5E, touches([[0, 0, 0], [0.5, 0, 0], [0, 0.5, 1], [-0.3, -0.4, 0]]))
    assert_close(fit.markers[0, :3, 3], [0.02, -0.03, 0.15], 2e-5)
    assert_close(fit.robot.pose(fit.measurements.q[0])[:3, 3], [0.4, 0.1, 0.2], 2e-5)
    assert_close(fit.instrument[:3, 3], [0.4, 0.1, 0.2], 2e-5)
    with pytest.warns(aw.ArmwrightWarning, match="two different axes"):
        fit = aw.calibrate(UR5E, touches([[0, 0, x] for x in range(5)]))
    with pytest.raises(aw.InputError, match="force=True"):
        fit.save(tmp_path / "arm.urdf")


def test_a_wrist_camera():
    camera, board = rigid([0.05, -0.02, 0.08], [0.1, 2.0, -1.0]), rigid([0.5, 0, 0], [0, 0, 1])
    q = CHECKS[:8]
    views = np.linalg.inv(UR5E.pose(q) @ camera) @ board
    fit = aw.calibrate(UR5E, aw.Measurements(q, poses=views, camera=True))
    assert_close(fit.robot.pose(q[0], "camera", relative_to=UR5E.tip), camera, 1e-6)
    assert_close(fit.instrument, board, 1e-6)
    with pytest.raises(aw.InputError, match="Give camera=True"):
        aw.calibrate(UR5E, aw.Measurements(q, poses=views))


def test_misread_measurements_are_refused_with_the_cause():
    data = measured(6, 20, "poses")[1]
    q, points = data.q, data.points
    for wrong, cause in [
        (aw.Measurements(q, 1000 * points), "in mm"),
        (aw.Measurements(q, points / 0.0254), "in inch"),
        (aw.Measurements(q, 0 * points), "the same reading"),
        (aw.Measurements(np.degrees(q), points), "degrees"),
        (aw.Measurements(np.degrees(q), 1000 * points), "in mm.*degrees"),
        (aw.Measurements(q * [1, 1, -1, 1, 1, 1], points), "'elbow_joint' counts the other way"),
        (aw.Measurements(q, points * [1, -1, 1]), "left-handed"),
        (aw.Measurements(q, points, rotations=data.rotations.swapaxes(1, 2)), "inverted"),
        (data[:3], "4 different poses"),
        (aw.Measurements(q[:, :5], points), "5 joints"),
    ]:
        with pytest.raises(aw.InputError, match=cause):
            aw.calibrate(UR5E, wrong)
    with pytest.warns(aw.ArmwrightWarning):
        assert aw.calibrate(UR5E, aw.Measurements(q, np.roll(points, 1, axis=0))).problems
    with pytest.raises(aw.InputError, match="in_order=True"):
        aw.calibrate(UR5E, data, terms=["backlash"])


def test_an_instrument_that_moved_before_the_validation_is_noticed():
    arm, data = measured(7)
    arm.instrument[:3, 3] += 0.02
    with pytest.warns(aw.ArmwrightWarning, match="may have moved"):
        aw.calibrate(UR5E, data, validation=arm.measure(CHECKS[:10]))


@needs_shared
@pytest.mark.parametrize(
    ("name", "most"), [("motoman_leica", 0.075), ("panda_camera", 1.3), ("ur10_pose", 4.62)]
)
def test_real_measurements(name, most):
    folder = SHARED / "calibration" / name
    with warnings.catch_warnings(action="ignore", category=aw.ArmwrightWarning):
        robot = aw.load(folder / "robot.urdf")
        train, validation = (
            aw.read_measurements(folder / f"{x}.csv", robot) for x in ("train", "validation")
        )
        fit = aw.calibrate(robot, train)
    assert 1e3 * np.sqrt(3 * np.mean((fit.predict(validation.q) - validation.points) ** 2)) <= most
    assert not fit.problems
