"""Plans in a scene, and the proof that a trajectory is free. coal is the judge."""

import pickle
from unittest import mock

import numpy as np
import planning_problems
import pytest
from support import assert_close, compiling_nothing, load_quietly, needs_shared

import armwright as aw
from armwright.trajectory.limits import MotionLimits
from armwright.trajectory.resampling import even_rows
from armwright.trajectory.smoothing import smoothed

START = np.radians([-60, -70, 100, -120, -90, 0])
GOAL = START + np.radians([120, 0, 0, 0, 0, 40])
LIMITS = {"max_acceleration": 8.0}


def at(*position):
    pose = np.eye(4)
    pose[:3, 3] = position
    return pose


@pytest.fixture(scope="module")
def clearance(ur5e):
    """A wall stands across the straight way."""
    x, y, _ = ur5e.pose((START + GOAL) / 2)[:3, 3]
    return aw.Clearance(ur5e, scene=aw.Scene([aw.Box([0.5, 0.02, 0.5], at(x, y, 0.25), name="wall")]))


@pytest.fixture(scope="module")
def judge(clearance, tmp_path_factory):
    path = tmp_path_factory.mktemp("judged") / "ur5e.urdf"
    aw.save(clearance.robot, path)
    bare = pytest.importorskip("coal_judge").CoalJudge(
        path, clearance.robot.joint_names, without=[*clearance.left_out, ("base", "shoulder")]
    )
    return bare.among(clearance.scene)


def assert_sound(plan, judge, **limits):
    """The rows are checked afresh, without what the planner knew of them."""
    assert plan.check.ok and not len(judge.hits_along(plan.move, 0.005))
    assert aw.check_trajectory(plan.robot, plan.move, clearance=plan.clearance, **limits).ok


def test_a_plan_goes_round_in_less_time_than_its_path_takes(ur5e, clearance, judge):
    assert len(judge.hits([START, GOAL], 0.02))
    plan = aw.plan(ur5e, [START, GOAL], clearance=clearance, **LIMITS)
    assert_sound(plan, judge, **LIMITS)
    assert_close([plan.move.start, plan.move.end], [START, GOAL], 1e-12)
    corners = aw.find_path(clearance, START, GOAL).waypoints
    assert plan.move.duration < 0.85 * aw.plan(ur5e, corners, "trapezoidal", **LIMITS).move.duration
    assert plan.move.duration < aw.plan(ur5e, corners, **LIMITS).move.duration
    gap = plan.check.clearance["scene"]
    assert gap.between[1] == "wall" and gap.value > 0
    least = min(plan.check.clearance[kind].value for kind in ("links", "scene"))
    assert least == pytest.approx(judge.smallest(plan.move(plan.move.breaks[::5]).q).min(), abs=5e-4)
    dense = clearance(plan.move(plan.move.breaks).q)["scene"].distance.min()
    assert gap.value == pytest.approx(dense, abs=2e-4)
    assert pickle.loads(pickle.dumps(plan.check)).clearance == dict(plan.check.clearance)
    with compiling_nothing():
        again = aw.plan(ur5e, [START, GOAL], clearance=clearance, **LIMITS)
        other = clearance.with_scene(clearance.scene + aw.Scene([aw.Sphere(0.1, at(0, 0, 1.2))]))
        assert aw.plan(ur5e, [GOAL, START + 0.1], clearance=other, **LIMITS).check.ok
    assert np.array_equal(again.move.coefficients, plan.move.coefficients)


@pytest.mark.parametrize(
    "options",
    [
        {"max_jerk": 100.0},
        {"max_jerk": 5000.0, "margin": 0.3},
        {"max_acceleration": None},
        {"rate": 10.0},
        {"duration": 6.0},
        {"method": "spline"},
        {"method": "trapezoidal"},
        {"method": "jerk-limited", "max_jerk": 100.0},
        {"method": "cubic", "duration": 12.0},
    ],
    ids=str,
)
def test_every_way_to_move_the_joints_goes_round(ur5e, clearance, judge, options):
    plan = aw.plan(ur5e, [START, GOAL], clearance=clearance, **LIMITS | options)
    assert_sound(plan, judge, **{k: v for k, v in (LIMITS | options).items() if k.startswith("ma")})
    assert_close(plan.move.end, GOAL)
    assert plan.move.duration == pytest.approx(options.get("duration", plan.move.duration), abs=5e-3)


def test_waypoints_between_detours_are_passed_without_a_stop_or_on_time(ur5e, clearance, judge):
    beyond = GOAL + np.array([0.5, -0.2, 0, 0, 0, 0])
    points = [START, GOAL, GOAL, beyond, START]
    plan = aw.plan(ur5e, points, clearance=clearance, tolerance=0.02, **LIMITS)
    assert_sound(plan, judge, **LIMITS)
    state = plan.move(np.linspace(0, plan.move.duration, 100_000))
    rows = [np.abs(state.q - q).max(axis=1).argmin() for q in (GOAL, beyond)]
    assert np.abs(state.q[rows] - [GOAL, beyond]).max() < 1e-4
    assert rows[0] < rows[1] and np.abs(state.qd[rows[0]]).max() > 0.3
    times = [0, 6, 7, 10, 18]
    timed = aw.plan(ur5e, aw.Waypoints(points, times), clearance=clearance, **LIMITS)
    assert_sound(timed, judge, **LIMITS)
    assert_close(timed.move(times).q, points, 1e-4)


def test_a_motion_that_is_free_is_left_as_it_is(ur5e, clearance):
    points = [START, START + np.array([0.2, -0.6, 0, 0, 0, 0]), GOAL + np.array([0, -0.6, 0, 0, 0, 0])]
    for own in points, points[:2], points[:1], [START, START]:
        inside, outside = (aw.plan(ur5e, own, clearance=c, **LIMITS).move for c in (clearance, None))
        assert np.array_equal(inside.coefficients, outside.coefficients)


@pytest.mark.parametrize("size", [0.005, 0.1, 1.0])
def test_a_low_jerk_limit_costs_little_more_than_it_must(ur5e, size):
    goal, limits = START + size * (GOAL - START), LIMITS | {"max_jerk": 50.0}
    plan = aw.plan(ur5e, [START, goal], **limits)
    assert (
        plan.check.ok
        and plan.move.duration < 1.3 * aw.jerk_limited(START, goal, robot=ur5e, **limits).duration
    )


def test_without_a_scene_nothing_goes_round(ur5e):
    boxed = aw.Clearance(ur5e, box=[[-1, -0.2, 0], [1, -0.1, 1]])
    assert not aw.plan(ur5e, [START, GOAL], clearance=boxed, **LIMITS).check.ok


def test_a_joint_that_the_path_leaves_alone_stays_still(ur5e, clearance):
    corners = aw.find_path(clearance, START, GOAL).waypoints * [1, 1, 1, 1, 1, 0]
    path = smoothed(clearance, [corners], MotionLimits.of(ur5e, 6, LIMITS), 1e-4)
    assert not path.coefficients[..., 5].any()


def test_the_fallback_stays_on_the_edges(ur5e, clearance, judge):
    straight = aw.spline([START, GOAL])
    with mock.patch("armwright.trajectory.drafts.smoothed", return_value=straight):
        assert_sound(aw.plan(ur5e, [START, GOAL], clearance=clearance, **LIMITS), judge, **LIMITS)


def test_joints_go_round_to_a_pose_but_a_line_is_never_bent(ur5e, clearance, judge):
    pose = ur5e.pose(GOAL)
    tool, place = (aw.Waypoints([x], tool=True, start=START) for x in (pose, pose[:3, 3]))
    for waypoints in [START, pose], tool, place, [ur5e.pose(START), pose]:
        plan = aw.plan(ur5e, waypoints, "fastest", clearance=clearance, **LIMITS)
        assert_sound(plan, judge, **LIMITS)
        size = 3 if waypoints is place else 0
        assert_close(ur5e.pose(plan.move.end)[:, size:], pose[:, size:], 1e-5)
    assert_close(ur5e.pose(aw.plan(ur5e, [START, pose], **LIMITS).move.end), pose, 1e-5)
    middle = (pose + ur5e.pose(START))[:3, 3] / 2
    ball = aw.Scene([aw.Sphere(0.02, at(*middle), name="ball")])
    with pytest.raises(aw.InfeasibleError, match=r"overlaps ball by .* mm .* never bent") as refusal:
        aw.plan(ur5e, tool, clearance=clearance.with_scene(ball), **LIMITS)
    assert not judge.among(ball).free(refusal.value.q)


def test_a_plan_that_cannot_be_free_says_why(ur5e, clearance):
    with pytest.raises(aw.InfeasibleError, match=r"waypoint 1 to 2 of 3: The goal .* wall overlap by \d"):
        aw.plan(ur5e, [START, (START + GOAL) / 2, GOAL], clearance=clearance, **LIMITS)
    with pytest.raises(aw.InfeasibleError, match="wall overlap"):
        aw.plan(ur5e, [(START + GOAL) / 2], clearance=clearance, **LIMITS)
    with pytest.raises(aw.InfeasibleError, match="way round the scene adds"):
        aw.plan(ur5e, [START, GOAL], "quintic", duration=1.7, clearance=clearance, **LIMITS)
    with pytest.raises(aw.InputError, match="clearance is for another robot"):
        aw.plan(ur5e.with_tool([0, 0, 0.2]), [START, GOAL], clearance=clearance, **LIMITS)


@pytest.mark.parametrize("limits", [{}, {"max_jerk": 200.0}])
@pytest.mark.parametrize("rate", [50.0, 1000.0])
def test_rows_keep_within_their_bound_of_the_path(ur5e, rate, limits):
    move = aw.trapezoidal(START, GOAL, max_velocity=1.0, max_acceleration=2.0)
    rows = even_rows(move, MotionLimits.of(ur5e, 6, limits), rate, 1e-3, keep_time=False)
    smooth = rows.samples.move
    delay = np.trapezoid((move(t := np.linspace(0, 5, 500_001)).q - smooth(t).q)[:, 0], t) / (GOAL - START)[0]
    furthest = np.abs(smooth(t + delay).q - move(t).q).max()
    assert furthest <= rows.deviation < 1.1 * furthest + 1.1e-6


@pytest.fixture(scope="module")
def needle():
    """It is 0.2 mm thick and 1 m long, so samples pass through a speck unless they are 0.0004 rad apart."""
    return load_quietly(
        """<robot name="needle"><link name="base"/><link name="needle">
          <inertial><mass value="1"/><inertia ixx=".1" iyy=".1" izz=".1" ixy="0" ixz="0" iyz="0"/></inertial>
          <collision><origin xyz=".5 0 0"/><geometry><box size="1 .0002 .0002"/></geometry></collision></link>
          <joint name="pivot" type="continuous"><parent link="base"/><child link="needle"/><axis xyz="0 0 1"/>
        </joint></robot>"""
    )


def test_the_check_finds_a_speck_between_the_samples_of_every_kind_of_trajectory(needle, tmp_path):
    limits = {"max_velocity": 5.0, "max_acceleration": 20.0}
    wave = aw.fourier([0.5], [[0.0]], [[-0.5]], 2.0)
    moves = [
        aw.Trajectory([0, 1], [[[0.0], [1.0]]]),
        aw.quintic([0], [1], 1.0),
        aw.trapezoidal([0], [1], **limits),
        aw.jerk_limited([0], [1], max_jerk=100.0, **limits),
        aw.hold([0.0]).then(aw.spline([[0], [0.4], [1]], [0, 1, 2]), aw.hold([1.0], 1.0)),
        wave,
        aw.time_optimal(needle, wave, **limits),
        aw.Trajectory([0, 1], np.eye(25)[None, -1, :, None]),
    ]
    aw.write_trajectory(tmp_path / "rows.csv", needle, moves[2])
    moves.append(aw.read_trajectory(tmp_path / "rows.csv", needle))
    bare = aw.Clearance(needle, floor=None)
    for angle, move in zip(np.random.default_rng(0).uniform(0.1, 0.9, len(moves)), moves, strict=True):
        for height, free in (0.0, False), (4e-4, True):
            speck = aw.Sphere(1e-4, at(0.99 * np.cos(angle), 0.99 * np.sin(angle), height), name="speck")
            check = aw.check_trajectory(needle, move, clearance=bare.with_scene(aw.Scene([speck])))
            assert check.ok == free
            if not free:
                assert "overlaps speck" in check.problems[0]
                assert move(check.clearance["scene"].time).q[0] == pytest.approx(angle, abs=3e-4)


def test_the_check_holds_a_motion_to_the_margin(needle):
    scene, move = aw.Scene([aw.Sphere(0.01, at(0.5, 0.5, 0.0151))]), aw.quintic([0], [1], 1.0)
    near, far = (
        aw.check_trajectory(needle, move, clearance=aw.Clearance(needle, scene=scene, floor=None, margin=x))
        for x in (0.0051, 0.0049)
    )
    assert far.ok and not near.ok and "within the margin of 5.1 mm" in near.problems[0]


def test_the_verdict_names_what_was_not_seen(ur5e):
    holding = ur5e.with_payload(1.0, [0, 0, 0.05])
    plan = aw.plan(holding, [START, GOAL], **LIMITS)
    for verdict in str(plan.check).splitlines()[0], plan.report().verdict():
        assert plan.check.ok and "only on what was checked" in verdict and "payload" in verdict


@needs_shared
def test_benchmark_problems_are_free_on_the_meshes():
    urdf, srdf = planning_problems.files("panda")
    robot = load_quietly(urdf, srdf=srdf)
    bare = aw.Clearance(robot, floor=None)
    judge = pytest.importorskip("coal_judge").CoalJudge(urdf, robot.joint_names, srdf=srdf)
    for problem in planning_problems.problems("panda", each=1):
        ends, limits = [problem.start, problem.goal], {"max_velocity": 2.0, "max_acceleration": 15.0}
        plan = aw.plan(robot, ends, clearance=bare.with_scene(problem.scene), **limits)
        assert_sound(plan, judge.among(problem.scene), **limits)
