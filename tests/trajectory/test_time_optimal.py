from dataclasses import replace

import numpy as np
import pytest
import support
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline
from support import assert_close

import armwright as aw


def assert_optimal(arm, move, **limits):
    """Within every limit, and nearly always at one."""
    shares = arm.shares(move, **limits).max(axis=1)
    assert shares.max() <= 1.001
    assert np.quantile(shares, 0.1) > 0.97


def test_random_paths_on_real_arms(real_arm):
    rng = np.random.default_rng(0)
    for i in range(4):
        points = real_arm.waypoints(rng, 2 + i)
        limits = {"max_velocity": real_arm.robot.limits.velocity * (1 + 2 * (i % 2))}
        move = aw.time_optimal(real_arm.robot, aw.spline(points), **limits)
        assert_optimal(real_arm, move, **limits)
        assert_close(np.array([move.start, move.end]), points[[0, -1]])
        assert not move([0, move.duration]).qd.any()


SHAPES = {
    "spline": aw.spline,
    "there and back": lambda w: aw.spline([w[0], w[1], w[0]]),
    "derivatives vanish": lambda w: aw.quintic(w[0], w[1], 1).then(
        aw.hold(w[1], 5), aw.quintic(w[1], w[2], 3)
    ),
    "corners": lambda w: aw.Trajectory([0, 1, 2, 3], np.stack([w[:3], np.diff(w, axis=0)], axis=1)),
    "tiny": lambda w: aw.spline(0.5 * w[0] + 1e-5 * w),
    "one joint": lambda w: aw.spline(w * [0, 1, 0, 0]),
    "dense": lambda w: aw.spline(aw.spline(w)(np.linspace(0, 3, 3000)).q),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("limits", [{}, {"max_velocity": np.inf}, {"max_acceleration": 8.0}], ids=str)
def test_awkward_paths_with_friction(arm, shape, limits):
    path = SHAPES[shape](0.9 * arm.waypoints(np.random.default_rng(1), 4))
    move = aw.time_optimal(arm.robot, path, **limits)
    assert_optimal(arm, move, **limits)
    assert_close(move.end, path.end)
    before, after = move(np.nextafter(move.breaks[1:-1], 0)), move(move.breaks[1:-1])
    assert_close(before.qd, after.qd, 1e-6)
    coarse = aw.time_optimal(arm.robot, path, grid=12, **limits)
    assert arm.shares(coarse, **limits).max() <= 1.001


def test_the_path_is_kept(arm):
    t = np.linspace(0, 1, 50)
    move = aw.time_optimal(arm.robot, aw.Trajectory([0, 1], [np.eye(4)[[3, 0, 1, 2]]]))  # (s, s², s³, 1)
    q = move(t * move.duration).q
    assert_close(q, q[:, :1] ** [1, 2, 3, 0])


def test_a_straight_move_is_the_trapezoid(pendulum):
    move = aw.time_optimal(pendulum, aw.spline([[0], [3]]), max_velocity=2, max_acceleration=4, margin=0.5)
    assert move.duration == pytest.approx(3 / 1 + 1 / 2, rel=5e-3)


def test_strong_friction_matches_the_integrated_bang_bang(pendulum):
    joint = replace(pendulum.description.joints[0], drive=aw.Drive(damping=3.0, friction=1.0))
    robot = aw.Robot(replace(pendulum.description, joints=[joint])).with_gravity([0, 0, 0])

    def overrun(_, y):  # the distance covered, and that which full braking from this speed would add
        return y[0] + y[1] / 3 - 6 / 9 * np.log(1 + y[1] / 2) - 2.0

    push = solve_ivp(lambda _, y: [y[1], 4 - 3 * y[1]], [0, 9], [0, 0], events=overrun, rtol=1e-9)
    expected = push.t_events[0][0] + np.log(1 + push.y_events[0][0, 1] / 2) / 3
    assert aw.time_optimal(robot, aw.spline([[0], [2]]), max_effort=5).duration == pytest.approx(
        expected, rel=5e-3
    )


@pytest.mark.parametrize("speed", [1, 4])
def test_durations_match_toppra(arm, speed):
    toppra = pytest.importorskip("toppra")
    knots, points = np.linspace(0, 1, 5), 0.6 * arm.waypoints(np.random.default_rng(speed), 5)
    bounds = np.tile([-1.0, 1.0], (4, 1))
    constraints = [
        toppra.constraint.JointVelocityConstraint(3 * speed * bounds),
        toppra.constraint.JointTorqueConstraint(arm.reference.inverse_dynamics, 70 * bounds, np.zeros(4), 1),
    ]
    solver = toppra.algorithm.TOPPRA(
        constraints,
        toppra.SplineInterpolator(knots, points),
        gridpoints=np.linspace(0, 1, 3000),
        parametrizer="ParametrizeConstAccel",
    )
    path = aw.Trajectory(knots, CubicSpline(knots, points).c[::-1].swapaxes(0, 1))
    move = aw.time_optimal(arm.robot.rigid(), path, max_velocity=3 * speed)
    assert move.duration == pytest.approx(solver.compute_trajectory(0, 0).duration, rel=0.01)


def test_momentum_carries_the_arm_through_a_place_where_it_could_not_stand(pendulum):
    # From hanging to upright the weight takes 19.62 J, and a torque τ gives at most π τ. Starting from
    # -0.5 rad gives 1.2 J more, and 0.5 rad more to push through; near the top the torque has some to spare.
    path = aw.spline([[-0.5], [np.pi]])
    angle = np.linspace(1.6, np.pi, 1000)
    least = (9.81 * (np.cos(0.5) - np.cos(angle)) / (angle + 0.5)).max()
    move = aw.time_optimal(pendulum, path, max_effort=1.005 * least)
    state = move(np.linspace(0, move.duration, 20000))
    assert least < 6 and abs(state.qdd + 9.81 * np.sin(state.q)).max() <= 1.005 * least
    with pytest.raises(aw.InfeasibleError, match=r"joint 'pivot' needs 9.81 N m") as caught:
        aw.time_optimal(pendulum, path, max_effort=0.995 * least)
    assert caught.value.joint == "pivot"
    assert caught.value.q[0] == pytest.approx(np.pi / 2, abs=0.02)
    assert path(caught.value.place * path.duration).q == pytest.approx(caught.value.q)


def test_the_payload_counts(arm):
    path = aw.spline(arm.waypoints(np.random.default_rng(0), 3))
    loaded = arm.robot.with_payload(1.0)
    bare, move = (aw.time_optimal(robot, path, max_velocity=np.inf) for robot in (arm.robot, loaded))
    state = move(np.linspace(0, move.duration, 20000))
    assert move.duration > 1.01 * bare.duration
    assert 69.9 < abs(loaded.inverse_dynamics(state.q, state.qd, state.qdd)).max() < 70.07
    with pytest.raises(aw.InfeasibleError, match=r"0.0% of the way along.*to hold the arm still"):
        aw.time_optimal(arm.robot.with_payload(500.0), path)


def test_a_path_past_a_position_limit_is_named(arm):
    with pytest.raises(aw.InfeasibleError, match=r"'j2' at -2.7 rad, past its lower limit of -2.5, 50.0% of"):
        aw.time_optimal(arm.robot, aw.spline([[0, 0, 0, 0], [0, -2.7, 0, 0], [0, 0, 0, 0]]))
    with pytest.raises(aw.InfeasibleError, match="Waypoint 2 of 2 has joint 'j2'"):
        aw.spline([[0, 0, 0, 0], [0, -2.7, 0, 0]], robot=arm.robot)


def test_a_path_that_does_not_move_takes_no_time(arm):
    assert aw.time_optimal(arm.robot, aw.spline(np.ones((3, 4)))).duration == 0
    assert aw.time_optimal(arm.robot, aw.quintic(np.ones(4), np.ones(4), 2.0)).duration == 0


def test_unknown_limits_are_not_zero():
    robot = support.load_quietly(support.random_urdf(0, joints=2, kinds=["revolute"]))
    path = aw.spline([[0, 0], [2, 1]])
    with pytest.warns(aw.ArmwrightWarning, match="Give max_acceleration"):
        assert aw.time_optimal(robot, path, max_velocity=1.0).duration == pytest.approx(2.0, rel=0.01)
    with pytest.raises(aw.InputError, match="needs a limit on the velocity or acceleration of 'j1', 'j2'"):
        aw.time_optimal(robot, path)
    with pytest.raises(aw.InputError, match="must be a Trajectory"):
        aw.time_optimal(robot, np.zeros((3, 2)))


@pytest.mark.parametrize(
    ("terms", "coupling"),
    [
        ({"stiction": 3.0, "stribeck_velocity": 0.1, "root_friction": 1.0, "offset": 2.0}, 0.0),
        ({"load_friction": 0.2}, 0.0),
        ({"rotor_inertia": 0.5, "friction": 3.0}, 1.0),
        ({"rotor_inertia": 0.5, "load_friction": 0.05}, 1.0),
    ],
    ids=str,
)
def test_every_steady_drive_term_counts(arm, terms, coupling):
    robot = arm.robot.with_drives(**terms).with_transmission(np.eye(4) + np.diag([0, 0, coupling], -1))
    move = aw.time_optimal(robot, aw.spline(arm.waypoints(np.random.default_rng(2), 4)), max_velocity=np.inf)
    state = move(np.linspace(0, move.duration, 100_000))
    torque = abs(robot.inverse_dynamics(state.q, state.qd, state.qdd))
    least = 60 if coupling and "load_friction" in terms else 69  # that friction is taken at its worst
    assert torque.max() < 70.07 and np.quantile(torque.max(axis=1), 0.3) > least
    assert_close(aw.check_trajectory(robot, move).effort.value, torque.max(axis=0), 2e-3)
