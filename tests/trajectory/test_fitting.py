"""Waypoints as users bring them: sparse, dense, rounded, recorded, wrapped or measured."""

import tracemalloc

import numpy as np
import pytest
from support import assert_close, load_quietly

import armwright as aw
from armwright.trajectory.drafts import JOINT_METHODS
from armwright.trajectory.limits import MotionLimits
from armwright.trajectory.samples import Samples

HOME = np.radians([0, -90, 90, -90, -90, 0])
WAY = np.array([1, 0.37, -0.61, 0.2, 0.11, 0.8])
OVER_A_TABLE = np.array(
    [
        [-0.897, -1.371, 1.707, -1.907, -1.571, -0.897],
        [-0.897, -1.324, 1.787, -2.034, -1.571, -0.897],
        [0.503, -1.254, 1.693, -2.010, -1.571, 0.503],
        [0.503, -1.297, 1.614, -1.887, -1.571, 0.503],
    ]
)


def rows(move):
    return move(move.breaks)


def gaps(points, polyline):
    """From each point to a polyline, at its nearest place, in the joint that is furthest off."""
    starts, ways = polyline[:-1], np.diff(polyline, axis=0)
    offsets = points[:, None] - starts
    shares = (np.vecdot(offsets, ways) / (np.vecdot(ways, ways) + 1e-300)).clip(0, 1)
    return np.abs(offsets - shares[..., None] * ways).max(axis=2).min(axis=1)


@pytest.mark.parametrize("tolerance", [None, 0.05])
@pytest.mark.parametrize("seed", range(4))
def test_a_plan_passes_its_waypoints_and_keeps_near_their_lines(ur5e, seed, tolerance):
    rng = np.random.default_rng(seed)
    points = HOME + (rng.normal(0, 0.2, (6, 6)) * rng.choice([0.05, 1.0], (6, 1))).cumsum(axis=0)
    points = np.vstack([points, points[-2]])  # a reversal
    q = rows(aw.plan(ur5e, points, tolerance=tolerance).move).q
    assert gaps(q, points).max() < 1.2 * (tolerance or 2e-3)  # the nearest place is by Euclid's norm
    assert gaps(points, q).max() < (tolerance or 1e-5)


def test_a_wider_tolerance_saves_time(ur5e):
    tight, wide = (aw.plan(ur5e, OVER_A_TABLE, tolerance=x).move.duration for x in (1e-4, 0.03))
    assert wide < 0.9 * tight
    with pytest.raises(aw.InputError, match="tolerance must be positive"):
        aw.plan(ur5e, OVER_A_TABLE, tolerance=0)


@pytest.mark.parametrize("how", ["fastest", "spline", "timed", "scene"])
def test_no_method_swings_wide_of_its_waypoints(ur5e, how):
    points = aw.Waypoints(OVER_A_TABLE, [0, 0.5, 4, 4.5] if how == "timed" else None)
    scene = aw.Scene([aw.Sphere(0.05, ur5e.pose(OVER_A_TABLE[0] - [0.7, 0, 0, 0, 0, 0])[:3, 3])])
    if how == "scene":  # only a leg before them is blocked
        points = aw.Waypoints(OVER_A_TABLE, start=OVER_A_TABLE[0] - [1.4, 0, 0, 0, 0, 0])
    method = "spline" if how == "spline" else None
    q = rows(aw.plan(ur5e, points, method, clearance=aw.Clearance(ur5e, scene=scene)).move).q
    if how != "spline":
        assert ur5e.pose(q[q[:, 0] > -0.9])[:, 2, 3].min() > 0.29
    if how != "scene":
        assert (np.abs(q - q.clip(OVER_A_TABLE.min(axis=0), OVER_A_TABLE.max(axis=0))) < 2.01e-3).all()


@pytest.mark.parametrize("bend", [0.0, 0.3])
def test_rounded_and_noisy_waypoints_take_as_long_as_their_curve(ur5e, bend):
    s = np.linspace(0, 1, 500)[:, None]
    exact = HOME + s * WAY + bend * np.sin(2 * np.pi * s) * WAY[::-1]
    best = aw.time_optimal(ur5e, aw.spline(exact), max_acceleration=4).duration
    for points in exact, exact.round(3), exact + np.random.default_rng(0).normal(0, 1e-4, exact.shape):
        move = aw.plan(ur5e, points, max_acceleration=4).move
        assert move.duration < 1.1 * best and gaps(points[::5], rows(move).q).max() < 2e-3


def test_a_recording_is_replayed_on_time_without_its_noise(ur5e):
    t = np.arange(0, 5, 0.008)
    true = aw.hold(HOME, 1.0).then(aw.quintic(HOME, HOME + WAY, 3.0))(t)
    recorded = (true.q + np.random.default_rng(0).normal(0, 1e-4, true.q.shape)).round(4)
    move = aw.plan(ur5e, aw.Waypoints(recorded, t)).move
    assert np.abs(move(t).q - recorded).max() < 2.1e-3
    assert np.abs(rows(move).qdd).max() < 2 * np.abs(true.qdd).max()


def test_the_tool_stops_at_corners_alone(ur5e):
    here, s = ur5e.pose(HOME)[:3, 3], np.linspace(0, 1, 31)[1:, None]
    corners = here + np.array([[0.1, 0.07, 0], [0.05, 0.035, 0]])  # out, and half of the way back
    dense = np.vstack([here + s * (corners[0] - here), corners[0] + s * (corners[1] - corners[0])]).round(4)
    few, many = (aw.plan(ur5e, aw.Waypoints(x, None, True, HOME), speed=0.1).move for x in (corners, dense))
    assert many.duration == pytest.approx(few.duration, abs=0.01)
    curve = here + 0.1 * np.hstack([np.sin(3 * s), 1 - np.cos(3 * s), 0 * s])
    curve = np.linspace(curve[:-1], curve[1:], 8, endpoint=False).swapaxes(0, 1).reshape(-1, 3).round(4)
    move = aw.plan(ur5e, aw.Waypoints(curve, None, True, HOME), "spline", speed=0.1).move
    assert move.duration < 3.4 and gaps(curve[::4], ur5e.pose(rows(move).q)[:, :3, 3]).max() < 2e-4


def test_a_default_plan_leaves_torque_for_the_rotors(ur5e):
    geared, ends = ur5e.with_drives(rotor_inertia=[3, 3, 3, 0.6, 0.6, 0.6]), [HOME, HOME + WAY]
    plan = aw.plan(ur5e, ends)
    assert plan.findings[-1].code == "safe-acceleration" and aw.check_trajectory(geared, plan.move).ok
    assert plan.check.acceleration.value.max() == pytest.approx(4.0, rel=1e-3)
    assert aw.plan(ur5e, ends, max_acceleration=np.inf).check.acceleration.value.max() > 20


@pytest.fixture(scope="module")
def scara():
    """Its first joint is continuous, and a mimic joint narrows the range of its last."""
    joints = [
        ("continuous", 0.0, ""),
        ("revolute", 0.3, '<limit lower="-2" upper="2" effort="0" velocity="2"/>'),
        ("revolute", 0.3, '<limit lower="-3" upper="3" effort="0" velocity="2"/>'),
        (
            "revolute",
            0.0,
            '<limit lower="-4" upper="4" effort="0" velocity="2"/><mimic joint="j2" multiplier="2"/>',
        ),
    ]
    text = "".join(
        f'<link name="l{i + 1}"/><joint name="j{i}" type="{kind}"><parent link="l{i}"/>'
        f'<child link="l{i + 1}"/><origin xyz="{x} 0 0.1"/><axis xyz="0 0 1"/>{more}</joint>'
        for i, (kind, x, more) in enumerate(joints)
    )
    robot = load_quietly(f'<robot name="scara"><link name="l0"/>{text}</robot>', tip="l4")
    return robot.with_limits(velocity=2.0, acceleration=4.0, jerk=100.0)


def test_a_line_to_a_position_keeps_the_orientation_where_it_can(scara):
    start = scara.pose(q := [0.2, 1.2, 0.1])
    end = scara.pose(aw.line(scara, q, start[:3, 3] + [-0.1, 0.05, 0]).end)
    assert_close(end[:3, :3], start[:3, :3], 1e-6)


def test_a_limit_that_a_mimic_joint_sets_names_it(scara):
    with pytest.raises(aw.InfeasibleError, match="limit of 2, which its mimic joint 'j3' sets"):
        aw.plan(scara, [[0, 1, 0], [0, 1, 2.5]])
    with pytest.raises(aw.InfeasibleError, match="velocity limit is 1, which its mimic joint 'j3' sets"):
        aw.plan(scara, [[0, 1, -2], [0, 1, 2]], "quintic", duration=5.0)
    with pytest.raises(aw.InfeasibleError, match=r"upper limit of 2\.$"):
        aw.plan(scara, [[0, 1, 0], [0, 2.5, 0]])


def test_a_joint_that_wraps_takes_the_short_way(scara, tmp_path):
    points = np.array([[2.9, 1, 0], [3.1, 1, 0], [-3.1, 1, 0], [-2.9, 1, 0]])
    for move in aw.plan(scara, points).move, aw.spline(points, robot=scara):
        assert np.ptp(rows(move).q[:, 0]) == pytest.approx(2 * np.pi - 5.8)
    assert aw.plan(scara, [[0, 1, 0], [7, 1, 0]]).move.end[0] == pytest.approx(7)  # it counts its turns
    for speed, end in (0.1, 2 * np.pi - 3), (-2.0, -3):  # velocities tell which way it went
        text = f"t,q1,q2,q3,qd1,qd2,qd3\n0,3,1,0,{speed},0,0\n3,-3,1,0,{speed},0,0\n"
        (tmp_path / "rows.csv").write_text(text)
        assert aw.read_trajectory(tmp_path / "rows.csv", scara).end[0] == pytest.approx(end)


def test_a_reference_that_wraps_is_followed_round(pendulum):
    def wrapping(t):
        t = t[:, None]
        return aw.Reference((4 * t + np.pi) % (2 * np.pi) - np.pi, 4 + 0 * t, 0 * t)

    run = aw.simulate(pendulum, aw.ComputedTorque(pendulum), wrapping, duration=3.0)
    assert run.q[-1, 0] == pytest.approx(12.0, abs=0.01)


@pytest.mark.filterwarnings("ignore:The motion is slowed")
@pytest.mark.parametrize("method", [*JOINT_METHODS, "lines"])
def test_a_start_may_be_a_hair_past_a_limit(scara, method):
    start, goal = np.array([0, 2.0005, 0]), np.array([0.2, 1.5, 0])
    points = aw.Waypoints([scara.pose(goal) if method == "lines" else goal], None, method == "lines", start)
    plan = aw.plan(scara, points, method)
    assert plan.check.ok and rows(plan.move).q[:, 1].max() == pytest.approx(start[1], abs=1e-6)
    assert_close([plan.move.start, plan.move.end], [start, goal], 1e-6)
    with pytest.raises(aw.InfeasibleError, match="upper limit"):
        aw.plan(scara, [goal, start], "quintic")


def test_a_search_starts_a_hair_past_a_limit(ur5e):
    start, clearance = np.append(HOME[:5], ur5e.limits.upper[5] + 5e-4), aw.Clearance(ur5e)
    for own in start, list(start):
        assert_close(aw.find_path(clearance, own, HOME).waypoints[0], start)
    for ends in (HOME, start), (start + 1e-3, HOME):
        with pytest.raises(aw.InputError, match="outside its limits"):
            aw.find_path(clearance, *ends)


@pytest.mark.parametrize("planner", [aw.jerk_limited, aw.quintic])
def test_a_start_may_be_a_little_over_speed(planner):
    limits = {"max_velocity": 5.0, "max_acceleration": 10.0, "max_jerk": 150.0}
    move = planner([0.25, 0.1], [9.0, 0.1], qd0=[5.05, 1e-14], qdd0=[-0.1, -2e-12], **limits)
    state = move(t := np.linspace(0, move.duration, 2000))
    assert state.qd[0, 0] == pytest.approx(5.05) and state.qd.max() < 5.05 + 1e-5
    assert_close(np.gradient(state.q, t, axis=0)[1:-1], state.qd[1:-1], 1e-3)
    assert_close(move.end, [9.0, 0.1])
    assert planner([0.25], [0.25 - 8e-16], qd0=1.3e-14, qdd0=-2e-12, **limits).duration == 0
    with pytest.raises(aw.InfeasibleError, match="past its velocity limit"):
        planner([0.0], [9.0], qd0=5.5, **limits)


def test_what_ruckig_cannot_plan_is_our_error():
    with pytest.raises(aw.InfeasibleError, match="no jerk-limited move"):
        aw.jerk_limited([0.0], [1e9], max_velocity=1e-3, max_acceleration=1.0, max_jerk=1.0)


def test_a_long_motion_is_checked_as_a_short_one_in_little_memory(ur5e):
    move, limits = aw.quintic(HOME, HOME + WAY, 100.0), MotionLimits.of(ur5e, 6, {})
    long, short = aw.resample(ur5e, move), aw.check_trajectory(ur5e, move)
    peaks = []
    for own in aw.Trajectory(long.breaks[:40_001], long.coefficients[:40_000]), long:
        tracemalloc.start()
        check = aw.check_trajectory(ur5e, own)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert check.ok and peaks[1] - peaks[0] < long.coefficients.nbytes
    assert_close(check.velocity.value, short.velocity.value, 1e-5)
    assert_close(check.rms_effort, short.rms_effort, 1e-2)
    for piece in 16_384, 20_000:  # where two blocks meet, and within one
        pieces = long.coefficients[:40_000].copy()
        pieces[piece:, 0, 2] += 1e-3
        assert "jumps by 0.001" in Samples.of(aw.Trajectory(long.breaks[:40_001], pieces), limits).jump
