import pickle

import numpy as np
import pytest
from scipy.interpolate import CubicSpline, PPoly
from support import assert_close

import armwright as aw


@pytest.mark.parametrize("pieces", [1, 2, 7, 500])
def test_sampling_matches_scipy_on_uneven_pieces(pieces):
    rng = np.random.default_rng(pieces)
    breaks = np.append(0.0, np.cumsum(rng.random(pieces) ** 8))
    move = aw.Trajectory(breaks, rng.normal(size=(pieces, 4, 3)))
    curve = PPoly(move.coefficients.swapaxes(0, 1)[::-1].copy(), breaks)
    t = np.concatenate([rng.uniform(0, breaks[-1], 2000), breaks, np.nextafter(breaks[1:], 0)])
    state = move(t)
    for order, values in enumerate([state.q, state.qd, state.qdd]):
        assert_close(values, curve(t, order))


def test_it_holds_still_outside_its_time():
    move = aw.quintic([0, 1], [1, 3], 2.0, qd0=1.0, qd1=[0.5, -0.5], qdd1=2.0)
    state = move([-1.0, 2.001, 1e9])
    assert_close(state.q, [[0, 1], [1, 3], [1, 3]])
    assert not state.qd.any() and not state.qdd.any()
    assert move(np.zeros((5, 4))).q.shape == (5, 4, 2)
    assert move(1).q.shape == (2,)
    with pytest.raises(aw.InputError, match="nan"):
        move([0.0, np.nan])


def test_joining_and_rescaling():
    first, second = aw.quintic([0, 0], [1, 2], 1.0), aw.cubic([1, 2], [0, 1], 2.0)
    whole = pickle.loads(pickle.dumps(first.then(aw.hold([1, 2], 0.5), second)))
    assert whole.duration == 3.5
    assert_close(whole([0.4, 1.2, 2.1]).qd, [first(0.4).qd, [0, 0], second(0.6).qd])
    slow, state = whole.rescaled(7.0), whole(0.3)
    assert_close(np.array([slow(0.6).q, slow(0.6).qd, slow(0.6).qdd]), [state.q, state.qd / 2, state.qdd / 4])
    assert aw.hold([1.0]).rescaled(2.0).duration == 2.0
    with pytest.raises(aw.InputError, match=r"ends 2 from where the next starts, in q\[1\]"):
        first.then(first)


def test_a_batch_joins_and_samples_as_its_members_do():
    goals, durations = np.array([[1.0, 2.0], [-1.0, 0.5], [0.0, 0.0]]), np.array([1.0, 2.0, 3.0])
    batch = aw.quintic([0, 0], goals, durations).then(aw.trapezoidal(goals, [0, 0], 1.5))
    t = np.linspace(-0.5, 5, 40)
    for i in range(3):
        one = aw.quintic([0, 0], goals[i], durations[i]).then(aw.trapezoidal(goals[i], [0, 0], 1.5))
        assert_close(batch(t).q[i], one(t).q)
        assert_close(batch(t).qdd[i], one(t).qdd)


def test_fourier_matches_its_series():
    rng = np.random.default_rng(0)
    mean, a, b = rng.normal(size=3), rng.normal(size=(5, 3)), rng.normal(size=(5, 3))
    t, w = rng.uniform(0, 12, 500), 2 * np.pi * np.arange(1, 6) / 4.0
    state, sin, cos = aw.fourier(mean, a, b, 4.0, cycles=3)(t), np.sin(np.outer(t, w)), np.cos(np.outer(t, w))
    assert_close(state.q, mean + sin @ a + cos @ b, 1e-12)
    assert_close(state.qd, (w * cos) @ a - (w * sin) @ b, 1e-12)
    assert_close(state.qdd, -(w**2 * sin) @ a - (w**2 * cos) @ b, 1e-11)


def test_a_timed_spline_is_the_clamped_cubic():
    points, times = np.random.default_rng(0).normal(size=(6, 3)), [0, 0.5, 2, 2.2, 4, 5]
    t = np.linspace(0, 5, 200)
    assert_close(aw.spline(points, times)(t).qdd, CubicSpline(times, points, bc_type="clamped")(t, 2))


@pytest.mark.parametrize("seed", range(20))
def test_a_path_is_smooth_and_stays_in_the_range_of_its_waypoints(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rng.integers(2, 12), 3)) * rng.random((1, 3))
    path = aw.spline(points)
    assert_close(path(path.breaks).q, points)
    q = path(np.linspace(0, path.duration, 5000)).q
    assert (q >= points.min(axis=0) - 1e-11).all() and (q <= points.max(axis=0) + 1e-11).all()
    before, after = path(np.nextafter(path.breaks[1:-1], 0)), path(path.breaks[1:-1])
    assert_close(before.qd, after.qd)
    assert_close(before.qdd, after.qdd)


def test_a_spline_bends_to_stay_within_the_robots_range(arm):
    points, times = np.outer([0, 2.5, 2.4, 0], np.ones(4)), [0, 3, 6, 9]
    t = np.linspace(0, 9, 2000)
    assert aw.spline(points, times)(t).q.max() > 2.6
    move = aw.spline(points, times, robot=arm.robot)
    assert move(t).q.max() <= 2.5 + 1e-12
    assert_close(move(times).q, points)
    assert 0.999 < arm.shares(aw.spline(points, robot=arm.robot)).max() < 1.001


def test_repeated_waypoints_are_one_or_a_pause():
    a, b, c = [0.0, 0.0], [1.0, 2.0], [3.0, 1.0]
    assert_close(aw.spline([a, a, b, b, b, c]).coefficients, aw.spline([a, b, c]).coefficients)
    assert aw.spline([b, b]).duration == aw.spline([b]).duration == 0
    move = aw.spline([a, b, b, b, c], [0.5, 1, 2, 2, 3])
    assert_close(move([0.2, 0.5, 1, 1.3, 1.8, 2, 3]).q, [a, a, b, b, b, b, c])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: aw.spline([[0], [1], [2]], [0, 2, 1]), "waypoint 2 is at 2 s and waypoint 3 at 1 s"),
        (lambda: aw.spline([[0], [1]], [1, 1]), "times must rise"),
        (lambda: aw.spline([[0], [1]], [-1, 1]), "negative"),
        (lambda: aw.spline([[0], [1]], [0, 1, 2]), "each of 2 waypoints"),
        (lambda: aw.spline([0, 1, 2]), "one row"),
        (lambda: aw.spline([[0], [np.nan]]), r"waypoints\[1, 0\] is nan"),
        (lambda: aw.quintic([0, 0], [1, 1, 1], 1), "q1 must have 2 values"),
        (lambda: aw.quintic([0, 0], 1, 1), "q1 must have 2 values"),
        (lambda: aw.quintic([0], [1], 0), "duration must be positive"),
        (lambda: aw.quintic([0], [1]), "Give a duration, or limits"),
        (lambda: aw.quintic([0], [1], max_speed=1), "max_velocity"),
        (lambda: aw.quintic([0], [1], max_velocity=0), "positive"),
        (lambda: aw.quintic([0], [1], max_velocity=1, margin=10), "margin is the share"),
        (lambda: aw.quintic([0, 0], [0, 1], max_velocity=[1, np.inf]), r"needs a limit .* 'q\[1\]'"),
        (lambda: aw.jerk_limited([0], [1], max_acceleration=1), "Give max_jerk"),
        (lambda: aw.trapezoidal([0], [1], max_velocity=1), "Give max_acceleration"),
        (lambda: aw.fourier([0], [[1]], [[1, 2]], 1), "harmonics, joints"),
        (lambda: aw.Trajectory([0, 2, 1], np.zeros((2, 1, 1))), "rise"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(aw.InputError, match=words):
        make()
