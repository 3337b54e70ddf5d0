import numpy as np
import pytest
from support import assert_close

import armwright as aw

KINEMATIC = {"max_acceleration": 40.0, "max_jerk": 900.0}
PLANNERS = [aw.cubic, aw.quintic, aw.trapezoidal, aw.jerk_limited]


@pytest.mark.parametrize("planner", [aw.quintic, aw.jerk_limited])
@pytest.mark.parametrize("duration", [None, 6.0])
def test_boundary_states_are_met(planner, duration):
    ends = {"qd0": [0.3, -0.2], "qd1": [0.1, 0.4], "qdd0": [0.5, 0.0], "qdd1": [0.0, -0.6]}
    move = planner([0, 1], [2, -1], duration, **ends, max_velocity=1.0, max_acceleration=2.0, max_jerk=9.0)
    state = move([0, move.duration])
    assert_close(state.q, [[0, 1], [2, -1]])
    assert_close(state.qd, [ends["qd0"], ends["qd1"]])
    assert_close(state.qdd, [ends["qdd0"], ends["qdd1"]])
    t = np.linspace(0, move.duration, 20001)
    state = move(t)
    assert_close(np.gradient(state.q, t, axis=0, edge_order=2), state.qd, 1e-5)
    assert abs(state.qd).max() < 1.001 and abs(np.diff(state.qdd, axis=0)).max() < 9.01 * t[1]
    assert move.duration == pytest.approx(duration) if duration else abs(state.qd).max() > 0.999


@pytest.mark.parametrize(
    ("planner", "limits", "expected"),
    [
        (aw.cubic, {"max_velocity": 1}, 1.5 * 2),
        (aw.cubic, {"max_acceleration": 3}, 2.0),
        (aw.quintic, {"max_velocity": 1, "margin": 0.5}, 1.875 * 4),
        (aw.quintic, {"max_jerk": 15}, 2.0),
        (aw.trapezoidal, {"max_velocity": 1, "max_acceleration": 4}, 2 + 1 / 4),
        (aw.trapezoidal, {"max_velocity": 9, "max_acceleration": 2}, 2.0),
        (aw.trapezoidal, {"max_velocity": [1, 9], "max_acceleration": [100, 1]}, 2.01),
        (aw.jerk_limited, {"max_velocity": 1, "max_acceleration": 4, "max_jerk": 40}, 2 + 1 / 4 + 1 / 10),
    ],
)
def test_shortest_durations_match_closed_forms(planner, limits, expected):
    move = planner([0, 0], [2, -1], **limits)
    assert move.duration == pytest.approx(expected, rel=1e-4)
    state = move(np.linspace(0, move.duration, 1000))
    assert_close(state.q[-1], [2, -1])
    assert (state.qd[1:-1] != 0).all()  # the joints finish together
    assert (abs(state.qd) <= np.multiply(limits.get("max_velocity", np.inf), 1 + 1e-6)).all()
    assert (abs(state.qdd) <= np.multiply(limits.get("max_acceleration", np.inf), 1 + 1e-6)).all()


def test_a_move_that_only_coasts_is_found():
    move = aw.quintic([0], [2], qd0=1, qd1=1, max_velocity=1, max_acceleration=0.01)
    assert move.duration == pytest.approx(2.0, rel=1e-4)


@pytest.mark.parametrize("planner", PLANNERS)
@pytest.mark.parametrize("seed", range(3))
def test_the_shortest_move_touches_a_limit_and_breaks_none(arm, planner, seed):
    q0, q1 = arm.waypoints(np.random.default_rng(seed), 2)
    limits = {"max_velocity": 3.0 + 4 * seed} | (KINEMATIC if planner is aw.jerk_limited else {})
    move = planner(q0, q1, robot=arm.robot, **limits)
    assert 0.99 < arm.shares(move, **limits).max() < 1.001
    with pytest.raises(aw.InfeasibleError):
        planner(q0, q1, 0.9 * move.duration, robot=arm.robot, **limits)
    assert planner(q0, q1, 2 * move.duration, robot=arm.robot, **limits).duration == pytest.approx(
        2 * move.duration
    )


@pytest.mark.parametrize("planner", PLANNERS)
def test_a_zero_length_move_stands_still(arm, planner):
    q = np.ones(4)
    assert planner(q, q, robot=arm.robot).duration == 0
    state = planner(q, q, 2.0, robot=arm.robot)([0, 1, 5])
    assert (state.q == 1).all() and not state.qd.any()


@pytest.mark.parametrize("planner", PLANNERS)
def test_a_goal_past_a_limit_is_named(arm, planner):
    with pytest.raises(
        aw.InfeasibleError, match=r"q1 has joint 'j3' at 2.6 rad, past its upper limit of 2.5"
    ):
        planner(np.zeros(4), [0, 0, 2.6, 0], robot=arm.robot)


def test_a_move_that_swings_past_a_limit_or_is_too_heavy_is_refused(arm, pendulum):
    with pytest.raises(aw.InfeasibleError, match=r"'j1' at 2.6.* past its upper limit"):
        aw.cubic([2.4, 0, 0, 0], [2.4, 0, 0, 0], 2.0, qd0=[0.8, 0, 0, 0], robot=arm.robot)
    with pytest.raises(aw.InfeasibleError, match=r"However long it takes.*'pivot'"):
        aw.quintic([0], [1.5], robot=pendulum, max_effort=5.0)
