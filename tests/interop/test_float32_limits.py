"""Rounding to float32 must not carry a solution past a joint's limit."""

import numpy as np
import pytest

import armwright as aw

torch = pytest.importorskip("torch")


def test_float32_solutions_are_within_the_true_limits():
    robot = aw.load("panda")
    lower, upper = robot.limits.lower, robot.limits.upper
    targets = robot.pose(np.random.default_rng(0).uniform(lower, upper, (2000, 7)))
    result = aw.solve_ik(robot, torch.tensor(targets, dtype=torch.float32))
    q = result.q.double().numpy()
    assert result.success.double().mean() >= 0.999
    assert np.isclose(q, lower).any() and np.isclose(q, upper).any()
    assert ((lower <= q) & (q <= upper)).all()
