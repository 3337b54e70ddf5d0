import numpy as np
import pytest
from support import assert_close

import armwright as aw
from armwright.trajectory.limits import MotionLimits
from armwright.trajectory.samples import Samples
from armwright.trajectory.trajectory import through


@pytest.mark.parametrize("seed", range(3))
def test_peaks_and_rms_match_pinocchio(arm, seed):
    points = 0.7 * arm.waypoints(np.random.default_rng(seed), 5)
    move = aw.spline(points, [0, 1, 2.5, 3, 5])
    check = aw.check_trajectory(arm.robot, move, max_acceleration=9.0)
    t = np.linspace(0, 5, 10001)
    state = move(t)
    torque = arm.torque(state)
    assert_close(check.position.share, abs(state.q).max(axis=0) / 2.5, 1e-4)
    assert_close(check.velocity.share, abs(state.qd).max(axis=0) / 3, 1e-4)
    assert_close(check.acceleration.share, abs(state.qdd).max(axis=0) / 9, 1e-4)
    assert_close(check.effort.share, abs(torque).max(axis=0) / 70, 1e-3)
    assert_close(check.rms_effort, np.sqrt((torque**2).mean(axis=0)), 1e-3)
    assert_close(check.velocity.time, t[abs(state.qd).argmax(axis=0)], 2e-3)
    least = min(np.linalg.svd(arm.reference.jacobian(q, "tip"))[1][-1] for q in state.q[::10])
    assert check.singularity.value == pytest.approx(least, rel=1e-2)


def test_problems_name_the_joint_and_the_time(ur5e):
    q0 = np.array([0, -1.5, 1.0, 0, 1, 0])
    check = aw.check_trajectory(ur5e, aw.quintic(q0, q0 + 2 * np.eye(6)[5], 1.0))
    assert not check.ok
    assert check.problems[0].startswith("The velocity of joint 'wrist_3_joint' reaches 3.75 rad/s at 0.")
    assert "No acceleration limit is known" in str(check)
    down = aw.check_trajectory(ur5e, aw.quintic(q0, q0 + 2 * np.eye(6)[1], 5.0))
    assert len(down.problems) == 1 and "overlaps the mounting plane" in down.problems[0]


def test_a_step_in_velocity_is_an_infinite_acceleration(arm):
    corner = aw.Trajectory([0, 1, 2], np.array([[0, 0.1], [0.1, -0.1]])[..., None] * np.ones(4))
    check = aw.check_trajectory(arm.robot, corner)
    assert np.isinf(check.acceleration.value).all() and (check.effort.time == 1).all() and not check.ok
    assert aw.check_trajectory(arm.robot, aw.hold(np.ones(4))).rms_effort == pytest.approx(
        abs(arm.reference.inverse_dynamics(np.ones(4), np.zeros(4), np.zeros(4)))
    )


@pytest.mark.parametrize("step", [1e-4, 0.5])
def test_a_jump_in_position_fails_the_check_and_cannot_be_timed_or_written(ur5e, step):
    home = np.radians([0, -90, 90, -90, -90, 0])
    move = aw.Trajectory([0, 1, 2], np.array([home, home + step * np.eye(6)[2]])[:, None])
    assert aw.check_trajectory(ur5e, move).problems == (
        f"The trajectory jumps by {step:g} in q[2] at its time 1.",
    )
    for function in aw.resample, aw.time_optimal:
        with pytest.raises(aw.InputError, match="jumps by"):
            function(ur5e, move)


def test_whatever_needs_a_robot_or_a_clearance_says_so(ur5e):
    move = aw.hold(np.zeros(6))
    calls = [(aw.Clearance, "ur5e"), (aw.line, "ur5e", move.start, [0, 0, 0])]
    calls += [(f, "ur5e", move) for f in (aw.plan, aw.resample, aw.check_trajectory, aw.time_optimal)]
    calls += [(f, ur5e.name, "a.csv") for f in (aw.read_waypoints, aw.read_trajectory, aw.with_moveit_limits)]
    for function, *arguments in [*calls, (aw.write_trajectory, "a.csv", move, ur5e)]:
        with pytest.raises(aw.InputError, match="takes a Robot"):
            function(*arguments)
    for clearance in 0.1, False:
        with pytest.raises(aw.InputError, match="clearance must be"):
            aw.check_trajectory(ur5e, move, clearance=clearance)


def test_rounding_in_slow_rows_asks_for_no_samples():
    """At a dozen samples a row, a plan of 900 s was refused."""
    t = np.arange(2001) * 1e-3
    state = aw.quintic([2.0], [2.000001], 2.0)(t)
    rows = through(t, state.q, state.qd, state.qdd)
    assert len(Samples.of(rows, MotionLimits.of(None, 1, {})).t) < 4 * len(t)
