import numpy as np
import pytest
from c_support import SANITIZERS, STRICT, needs, run
from control_support import PANDA
from reckless import CELL, clear_starts, reckless_reference
from support import compiling_nothing

import armwright as aw
from armwright.cli.main import main

ROTORS = np.array([0.6, 0.6, 0.45, 0.45, 0.2, 0.2, 0.2])
ARM = PANDA.with_drives(rotor_inertia=ROTORS)
PLANT = ARM.with_drives(rotor_inertia=1.3 * ROTORS).with_payload(mass=1.5)
CLEARANCE = aw.Clearance(ARM, scene=CELL)
LAW = aw.ComputedTorque(ARM, integral=True)
FILTER = aw.SafetyFilter(LAW, clearance=CLEARANCE)
SETUP = aw.Setup(delay=0.002, stops=False)
# Its second joint has the inertia and the friction of the xArm 6's last.
STICKY = aw.two_link(1.0, 0.05, 0.5, 0.05).with_drives(damping=1.0, friction=1.0)
STICKY = STICKY.with_limits(lower=-1.0, upper=1.0, velocity=3.0, effort=20.0)


def test_reckless_references_touch_nothing_on_an_arm_that_is_not_its_model():
    rng, limits = np.random.default_rng(0), ARM.limits
    for start in clear_starts(CLEARANCE, 8):
        reference = reckless_reference(rng, ARM, start)
        done = aw.simulate(PLANT, FILTER, reference, 2.0, q0=start, setup=SETUP)
        assert CLEARANCE.free(done.q).all()
        assert (done.q > limits.lower).all() and (done.q < limits.upper).all()
        assert (np.abs(done.qd) < 1.03 * limits.velocity).all()
        assert np.abs(done.q[-1] - start).max() > 0.2
    with compiling_nothing():
        moved = CLEARANCE.with_scene(aw.Scene([aw.Sphere(0.1, [0.5, 0, 0.2])]))
        aw.simulate(PLANT, aw.SafetyFilter(LAW, clearance=moved), reference, 2.0, q0=start, setup=SETUP)


def test_a_safe_move_gets_the_laws_own_torque():
    move = aw.quintic([0, -0.7, 0, -2, 0, 1.7, 0.7], [-0.3, -0.9, 0, -1.8, 0.4, 1.7, 1.7], 1.5)
    assert not aw.simulate(PLANT, FILTER, move, setup=SETUP).signals["correction"].any()


def test_at_a_limit_the_change_is_a_torque_on_that_joint_alone_and_no_integral_winds_up():
    """By Gauss's principle, the least change in the norm of M⁻¹ is what a real stop would exert."""
    arm = aw.two_link().with_limits(lower=-1.0, upper=1.0)
    law = aw.SafetyFilter(aw.ComputedTorque(arm, integral=True), margin=0.05)
    there_and_back = aw.spline([[0, 0], [0.3, 1.2], [0.3, 1.2], [0, 0]], [0, 2, 5, 7])
    done = aw.simulate(arm, law, there_and_back, 7.5, setup=aw.Setup(stops=False))
    assert done.q[:, 1].max() == pytest.approx(0.95, abs=2e-3)
    assert np.abs(done.signals["correction"][:, 0]).max() < 1e-6 < 1 < -done.signals["correction"][:, 1].min()
    assert np.abs(done.error)[6500:].max() < 0.005


@pytest.mark.parametrize("kind", [aw.SafetyFilter, aw.MPC])
def test_an_arm_that_starts_past_a_limit_is_held_goes_no_further_and_can_come_back(kind):
    def ends(*goals):
        move = aw.spline([[0.0, 1.2], *([0.0, x] for x in goals)], np.arange(len(goals) + 1.0))
        return aw.simulate(STICKY, kind(STICKY), move, len(goals) + 1.0, setup=aw.Setup(stops=False)).q[:, 1]

    np.testing.assert_allclose(ends(1.2), 1.2, atol=1e-6)
    assert ends(1.5).max() < 1.2001
    assert 0.97 < ends(0.5, 1.5)[-1] < 1.0


@pytest.mark.parametrize("kind", [aw.SafetyFilter, aw.MPC])
def test_a_light_joint_with_much_friction_follows_a_safe_move_and_keeps_its_speed_limit(kind):
    safe, reckless = (
        aw.simulate(
            STICKY, kind(STICKY), aw.quintic([0, -0.8], [0.3, 0.8], x), 2.5, setup=aw.Setup(stops=False)
        )
        for x in (2.0, 0.1)
    )
    assert np.abs(safe.error).max() < 2e-3
    assert np.abs(reckless.qd).max() < 1.05 * 3.0 and np.abs(reckless.error[-1]).max() < 1e-3


def test_a_guard_takes_being_held_back_for_no_fault():
    arm = aw.two_link().with_limits(lower=-1.0, upper=1.0, effort=100.0, velocity=3.0)
    guard = aw.Guard(aw.SafetyFilter(arm), period=1e-3, holds_gravity=False)
    done = aw.simulate(arm, guard, aw.quintic([0, 0], [0.9, -0.9], 0.2), 2.0)
    assert not done.signals["status"].any()
    np.testing.assert_allclose(done.q[-1], [0.9, -0.9], atol=1e-3)


@needs("gcc")
def test_it_exports_from_the_command_line(tmp_path):
    limits = ["--max-effort", "60", "--max-velocity", "3", "--no-check"]
    assert (
        main(["export", "c", "two_link", "-o", str(tmp_path), "--filter", "--box=.3,.3,0,.5,.5,.5", *limits])
        == 0
    )
    run("gcc", *STRICT, *SANITIZERS, "ctl.c", "ctl_test.c", "-lm", "-o", "test", cwd=tmp_path)
    assert " 0 of " in run(tmp_path / "test")
