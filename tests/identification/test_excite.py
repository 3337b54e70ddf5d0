"""Designed motions, checked on samples of their own."""

import numpy as np
import pytest
from experiments import designed

import armwright as aw


def test_within_half_the_limits_clear_and_well_conditioned():
    robot, found = designed("panda", joints=4)
    limits, state = robot.limits, found.move(np.linspace(0, 10, 5001))
    assert (abs(state.q - (limits.lower + limits.upper) / 2) <= (limits.upper - limits.lower) / 4).all()
    assert (abs(state.qd) <= limits.velocity / 2).all() and (abs(state.qdd) <= limits.acceleration / 2).all()
    assert (abs(robot.inverse_dynamics(state.q, state.qd, state.qdd)) <= limits.effort / 2).all()
    assert aw.Clearance(robot).smallest(state.q).min() > 0 and found.check.ok
    np.testing.assert_allclose([state.qd[[0, -1]], state.qdd[[0, -1]]], 0, atol=1e-8)
    base = aw.base_parameters(robot, drives=True)
    condition = np.linalg.cond(base.regressor(state.q, state.qd, state.qdd).reshape(-1, len(base)))
    assert condition == pytest.approx(found.condition_number, rel=0.02)
    assert 3 * condition < found.random_condition_number


def test_start_box_and_cycles():
    robot, box = aw.two_link(), [1.2, 0.8, -1, 3, 3, 1]
    clearance, start = aw.Clearance(robot, box=box, floor=None), [-0.5, 0.3]
    found = aw.excite(robot, start=start, cycles=2, max_velocity=3, max_acceleration=4, clearance=clearance)
    state = found.move(np.linspace(0, 20, 4001))
    np.testing.assert_allclose(state.q[[0, 2000, -1]], [start] * 3, atol=1e-9)
    x, y, _ = robot.pose(state.q)[:, :3, 3].T
    assert not ((x > 1.2) & (y > 0.8)).any() and 1 < abs(state.qdd).max() <= 2


def test_what_cannot_be_done_is_named():
    robot = aw.two_link()
    for words, options in [
        ("needs a limit on the velocity", {}),
        ("share", {"max_velocity": 1, "share": 50}),
        ("harmonics", {"max_velocity": 1, "harmonics": 1}),
        ("cycles", {"max_velocity": 1, "cycles": 0}),
        ("larger share", {"max_velocity": 1, "max_effort": 10, "start": [0, 0]}),
        (
            "and the box overlap by",
            {"max_velocity": 1, "start": [0, 0], "clearance": aw.Clearance(robot, box=[1, -1, -1, 2, 1, 1])},
        ),
    ]:
        with pytest.raises(aw.InputError, match=words):
            aw.excite(robot, **options)
