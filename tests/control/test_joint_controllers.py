import numpy as np
import pytest
from support import assert_close, random_urdf

import armwright as aw

ARM = aw.two_link()


@pytest.mark.parametrize("drives", [False, True])
def test_computed_torque_leaves_a_critically_damped_error(drives):
    robot = aw.load(random_urdf(3, 4, chain=True, drives=drives))
    start = np.linspace(0.1, 0.3, robot.dof)
    run = aw.simulate(robot, aw.ComputedTorque(robot, kp=100, kd=20), 0 * start, 1.0, 2e-5, q0=start)
    assert_close(run.q, np.outer((1 + 10 * run.t) * np.exp(-10 * run.t), start), 1e-3)


def test_missing_gains_make_computed_torque_critically_damped():
    for law in (
        aw.ComputedTorque(ARM, bandwidth=8),
        aw.ComputedTorque(ARM, kp=64),
        aw.ComputedTorque(ARM, kd=16),
    ):
        assert (law.kp.tolist(), law.kd.tolist()) == ([64, 64], [16, 16])


def test_pid_sags_by_gravity_over_kp_without_compensation_or_integral():
    def rest(**options):
        return aw.simulate(ARM, aw.PID(ARM, kp=2000, kd=200, **options), [0, 0], 8.0).q[-1]

    sagged = rest(ki=0, gravity=False)
    assert_close(sagged, -ARM.gravity_torque(sagged) / 2000)
    assert np.abs([rest(ki=0), rest(ki=4000, gravity=False)]).max() < 1e-8


@pytest.mark.parametrize("given", [{}, {"kp": 900}, {"kd": 20}, {"kp": 900, "kd": 20}, {"period": 0.02}])
def test_pid_settles_whichever_gains_are_left_out(given):
    run = aw.simulate(ARM, aw.PID(ARM, **given), [1, 0], 30.0, given.get("period", 1e-3), q0=[0.9, 0.1])
    assert np.abs(run.error[-1]).max() < 1e-4


@pytest.mark.parametrize(
    ("gains", "message"),
    [
        ({"kp": [1, 2, 3]}, "kp must have 2 values"),
        ({"kd": -1}, "kd must not be negative"),
        ({"kp": np.inf}, "kp is inf"),
        ({"kp": np.ones((3, 2)), "kd": np.ones((4, 2))}, "do not broadcast"),
        ({"bandwidth": 0}, "bandwidth must be one positive number"),
    ],
)
@pytest.mark.parametrize("kind", [aw.PID, aw.ComputedTorque])
def test_bad_gains_are_named(kind, gains, message):
    with pytest.raises(aw.InputError, match=message):
        kind(ARM, **gains)
