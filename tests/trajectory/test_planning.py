"""`plan` under jerk limits, and with times that it must keep."""

import pickle

import numpy as np
import pytest
import support

import armwright as aw

HOME = np.radians([0, -90, 90, -90, -90, 0])
AWAY = HOME + np.array([2.0, -0.5, -0.5, 0.5, 0.5, 1.0])

pytestmark = pytest.mark.filterwarnings("error::armwright.ArmwrightWarning")


@pytest.mark.parametrize("jerk", [100.0, [3000, 3000, 3000, 800, 800, np.inf]])
@pytest.mark.parametrize("method", ["fastest", "trapezoidal", "lines"])
def test_jerk_limits_soften_the_ramps_and_leave_the_cruise(ur5e, method, jerk):
    limits = {"max_jerk": jerk, "max_velocity": 0.5, "margin": 0.1}
    if method == "lines":
        points = aw.Waypoints([ur5e.pose(HOME)[:3, 3] + [0, 0.3, -0.1]], tool=True, start=HOME)
        result = aw.plan(ur5e, points, speed=0.1, **limits)
        assert result.move.duration < 1.3 * np.hypot(0.3, 0.1) / 0.1
    else:
        result = aw.plan(ur5e, [HOME, AWAY], method, **limits)
        assert result.move.duration < 1.1 * 2.0 / 0.45
    assert result.check.ok and result.check.jerk.share.max() < 0.901


def test_print_shows_the_verdict_and_what_is_wrong(ur5e):
    assert str(aw.plan(ur5e, [HOME, AWAY], "quintic", duration=4.0)).startswith(
        "The motion takes 4.000 s, is"
    )
    verdict, *problems = str(aw.plan(ur5e, [HOME, HOME + np.array([0, 2.5, 0, 0, 0, 0])])).splitlines()
    assert verdict.endswith("fails its check.") and "mounting plane" in problems[0]


def test_given_times_are_kept_under_a_jerk_limit_or_refused(ur5e):
    points = np.array([HOME, AWAY, AWAY, HOME])
    result = aw.plan(ur5e, aw.Waypoints(points, [0, 2, 3, 5]), max_jerk=20.0)
    assert result.check.ok
    support.assert_close(result.move([0, 2, 3, 5]).q, points)
    for method in "cubic", "trapezoidal":
        with pytest.raises(aw.InfeasibleError, match=r"Kept to 2 s.*jerk limit"):
            aw.plan(ur5e, [HOME, AWAY], method, duration=2.0, max_jerk=20.0)


@pytest.mark.parametrize("method", ["spline", "quintic"])
def test_a_row_that_is_there_twice_counts_once(ur5e, method):
    result = aw.plan(ur5e, aw.Waypoints([HOME, AWAY, AWAY, HOME], [0, 2, 2, 4]), method)
    support.assert_close(result.move([2, 4]).q, [AWAY, HOME], 1e-4)


def test_a_rate_too_low_for_a_tool_path_is_pointed_out(ur5e):
    points = aw.Waypoints([ur5e.pose(HOME)[:3, 3] + [0, 0.3, -0.1]], tool=True, start=HOME)
    with pytest.warns(aw.ArmwrightWarning, match="leave the tool's path"):
        aw.plan(ur5e, points, rate=50)


def test_many_joints_with_few_freedoms_follow_a_position_and_explain_a_pose():
    """A turntable, a lift and a telescope of four stages."""
    axes = [("revolute", "0 0 1"), ("prismatic", "0 0 1"), *[("prismatic", "1 0 0")] * 4]
    joints = "".join(
        f'<link name="l{i + 1}"/><joint name="j{i}" type="{kind}"><parent link="l{i}"/>'
        f'<child link="l{i + 1}"/><axis xyz="{axis}"/><limit lower="-2" upper="2" effort="0" velocity="1"/>'
        "</joint>"
        for i, (kind, axis) in enumerate(axes)
    )
    robot, q = support.load_quietly(f'<robot name="r"><link name="l0"/>{joints}</robot>'), np.full(6, 0.2)
    target = robot.pose(q)
    target[:3, 3] += [0.0, 0.2, 0.1]
    move = aw.line(robot, q, target[:3, 3], max_acceleration=2.0)
    support.assert_close(robot.pose(move.end)[:3, 3], target[:3, 3], 1e-6)
    with pytest.raises(aw.InfeasibleError, match="only 3 of a pose's 6 freedoms"):
        aw.line(robot, q, target, max_acceleration=2.0)


def test_a_plan_given_for_its_move_is_told_so(ur5e):
    plan = aw.plan(ur5e, [HOME, AWAY], "quintic")
    with pytest.raises(aw.InputError, match=r"move must be a Trajectory, not a Plan\. Pass plan\.move"):
        aw.check_trajectory(ur5e, plan)
    with pytest.raises(aw.InputError, match=r"reference must be a Trajectory, not a Plan\. Pass plan\.move"):
        aw.simulate(ur5e, None, plan)


def test_a_plan_that_chooses_its_own_speed_needs_speed_limits():
    robot, points = aw.two_link(), [[0.0, 0.5], [1.0, 0.5]]
    with pytest.raises(aw.InputError, match=r"limit on the velocity of 'joint1'\. "):
        aw.plan(robot, points, max_effort=100.0)
    assert aw.plan(robot, points, duration=2.0, max_effort=100.0).move.duration == pytest.approx(
        2.0, abs=0.01
    )


def test_a_plan_holds_its_findings_and_pickles(tmp_path):
    robot = aw.load("ur5e")
    start = np.radians([0, -90, 90, -90, -90, 0])
    points = aw.Waypoints([robot.pose(start)[:3, 3] + 0.1], tool=True, start=start)
    with pytest.warns(aw.ArmwrightWarning, match="Raise the rate"):
        plan = aw.plan(robot, points, rate=50.0)
    assert "low-rate" in [finding.code for finding in plan.findings]
    assert plan.findings[-len(plan.check.findings) :] == plan.check.findings

    copy, sample, rescaled = pickle.loads(pickle.dumps((plan, plan.move.__call__, plan.move.rescaled)))
    assert copy.findings == plan.findings and rescaled(3.0).duration == 3.0
    np.testing.assert_array_equal(sample(0.1).q, plan.move(0.1).q)

    for saved in plan, plan.move:  # `read_trajectory` takes the records too
        saved.to_csv(tmp_path / "record.csv")
        read = aw.read_trajectory(tmp_path / "record.csv", robot)
        np.testing.assert_allclose(read(0.1).q, plan.move(0.1).q, atol=1e-9)
