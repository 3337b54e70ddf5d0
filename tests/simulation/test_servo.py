"""Each term of a servo against its closed form."""

import numpy as np
import pytest

import armwright as aw
from armwright.simulation.servo import ServoLaw

ARM = aw.two_link().with_gravity([0, 0, 0]).with_locked({"joint2": 0.0})
STALL, BACK_EMF = 40.0, 20.0


def run(goal, *, qd0=0.0, torque=0.0, **terms):
    every = {"stall_torque": STALL, "back_emf": BACK_EMF, "heating": 1e-12, "dead_band": 1e-12}
    every |= {"thermal_time": 0.5, "max_velocity": 1e6, "max_acceleration": 1e8, "enabled": True}
    setup = aw.Setup(servo=aw.Servo(100, 40, **every | terms), wrenches={None: [0, 0, 0, 0, 0, torque]})
    return aw.simulate(ARM, None, [goal], 10.0, 0.01, q0=[0.0], qd0=[qd0], setup=setup)


def test_the_voltage_limits_the_torque_at_rest_and_the_speed_with_no_load():
    far = run(100.0, max_velocity=0, max_acceleration=0)
    assert (far.tau[0, 0], far.qd[-1, 0]) == pytest.approx((STALL, STALL / BACK_EMF))


def test_a_load_sags_by_the_dead_band_and_the_hot_windings_gain():
    assert run(0.0, torque=10, dead_band=0.05).q[-1, 0] == pytest.approx(0.05 + 10 / 100)
    assert run(0.0, torque=10, heating=2e-3).q[-1, 0] == pytest.approx(10 / (100 * (1 - 0.2)), rel=1e-4)


def test_the_ramp_is_the_quickest_move_within_its_limits():
    servo = aw.Servo(1e6, 0, back_emf=2e3, max_velocity=1, max_acceleration=2)
    q = aw.simulate(ARM, None, [1.0], 2.0, 1e-3, q0=[0.0], setup=aw.Setup(servo=servo)).q[:, 0]
    assert (
        q[[250, 750, 1250, 1999]] == pytest.approx([0.0625, 0.5, 0.9375, 1.0], abs=4e-3) and q.max() < 1.001
    )


def test_the_ramp_does_not_depend_on_the_step():
    limits = {"max_velocity": [0, 1, 2, 3], "max_acceleration": [5, 0, 40, 900]}
    law, rng = ServoLaw.of(aw.Servo(1, 0, **limits), 4), np.random.default_rng(0)
    coarse = fine = np.array([0.0] * 8 + [4, -3, 5, 0])
    for goal in rng.normal(0, 0.1, (20, 4)):
        coarse, means = law.ramped(coarse, goal, 0.1), []
        for _ in range(7):
            means.append((fine := law.ramped(fine, goal, 0.1 / 7))[:4])
        assert coarse == pytest.approx([*np.mean(means, axis=0), *fine[4:]], abs=1e-5)


def test_a_ramp_starts_where_the_torque_comes_back_on():
    servo = aw.Servo(1e3, 100, max_velocity=0.5)
    simulator = aw.Simulator(ARM, setup=aw.Setup(servo=servo, control_period=0.5), dt=0.01)
    limp = simulator.step(simulator.reset([0.0], [2.0]), [0.0], enabled=False)
    assert limp.q[0] > 0.9 and simulator.step(limp, limp.q).q == pytest.approx(limp.q, abs=0.02)


def test_mujoco_as_the_plant_has_the_ramp_the_heat_and_the_offset():
    arm = aw.two_link().with_drives(offset=5.0, rotor_inertia=0.1)
    setup = aw.Setup(servo=aw.Servo(900, 90, max_velocity=1, heating=2e-4, thermal_time=0.2))
    ours, theirs = (
        aw.simulate(x, None, [0.3, -0.3], 0.6, q0=[0, 0], setup=setup) for x in (arm, aw.MujocoPlant(arm))
    )
    assert theirs.q == pytest.approx(ours.q, abs=1e-3) and ours.q[-1, 1] < -0.25


def test_with_the_torque_off_it_neither_pushes_nor_brakes():
    assert run(0.0, qd0=0.3, enabled=False).q[-1, 0] == pytest.approx(3.0)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"delay": -1}, "delay must not be negative"),
        ({"enabled": 0.5}, "True or False"),
        ({"heating": np.nan}, "heating"),
        ({"heating": np.ones((3, 1)), "delay": np.ones((2, 1))}, "heating"),
    ],
)
def test_bad_terms_are_named(terms, cause):
    with pytest.raises(aw.InputError, match=cause):
        aw.Servo(1, 1, **terms)
