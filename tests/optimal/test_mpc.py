"""`MPC` in closed loop, beside computed torque, and as C."""

from dataclasses import replace

import numpy as np
import pytest
from c_support import needs
from export_support import Exported
from support import compiling_nothing

import armwright as aw

ARM = aw.two_link().with_limits(effort=[50, 18], velocity=3.0, lower=-2.0, upper=[2.0, 1.5])
START = np.array([-1.2, 0.3])
HARD = aw.quintic(START, [-0.5, 1.0], duration=0.75)  # it needs more torque than there is


def rms(run):
    return np.sqrt(np.mean(run.error**2))


def assert_within_limits(run):
    assert (abs(run.tau) <= ARM.limits.effort).all() and (abs(run.qd) <= 3.0).all()
    assert (run.q < ARM.limits.upper).all() and (run.q > -2.0).all()


def test_away_from_the_limits_it_is_computed_torque():
    move, plant = aw.quintic(START, START + 0.3, duration=1.0), ARM.with_payload(0.2)
    ours, plain = (aw.simulate(plant, kind(ARM), move) for kind in (aw.MPC, aw.ComputedTorque))
    np.testing.assert_allclose(ours.tau, plain.tau, atol=1e-8)
    assert (ours.signals["iterations"] == 1).all()
    ours, plain = (aw.margins(ARM, kind(ARM, bandwidth=20.0), START) for kind in (aw.MPC, aw.ComputedTorque))
    assert ours.delay == pytest.approx(plain.delay)


def test_it_halves_the_error_of_a_saturating_move_and_new_options_compile_nothing():
    ours, plain = (aw.simulate(ARM, law, HARD, 1.5) for law in (aw.MPC(ARM), aw.ComputedTorque(ARM)))
    assert plain.saturation.any() and rms(ours) < 0.5 * rms(plain)
    assert_within_limits(ours)
    assert ours.signals["iterations"].min() >= 1
    with compiling_nothing():
        slower = aw.simulate(ARM, aw.MPC(ARM, bandwidth=12.0, period=0.01, reserve=0.05), HARD, 1.5)
    assert rms(slower) < 0.5 * rms(plain)


@pytest.mark.parametrize("seed", range(10))
def test_reckless_references_pass_no_limit(seed):
    rng = np.random.default_rng(seed)
    goal = [rng.uniform(-2.6, -0.8), rng.uniform(-2.5, 2.5)]
    move = aw.quintic(START, goal, duration=rng.uniform(0.02, 1.0))
    run = aw.simulate(ARM, aw.MPC(ARM), move, 3.0)
    assert_within_limits(run)
    assert abs(run.qd[-1]).max() < 1e-3
    if (goal > ARM.limits.lower).all() and (goal < ARM.limits.upper).all():
        assert abs(run.error[-1]).max() < 1e-4


def test_a_solve_that_fails_leaves_computed_torque_and_the_next_recovers():
    law, state, ref = aw.MPC(ARM), aw.State(START, np.zeros(2)), aw.Reference(START + 0.01, *np.zeros((2, 2)))
    absurd = aw.Reference(*np.full((3, law.steps, 2), [[[0.0]], [[1e200]], [[0.0]]]))
    tau, memory = law.command(
        law.initial_memory(state), state, replace(law.setpoint(ref), ahead=absurd), 5e-3
    )
    assert law.signals(memory)["iterations"] == 0
    np.testing.assert_allclose(tau, aw.ComputedTorque(ARM).command(None, state, ref, 5e-3)[0])
    assert law.signals(law.command(memory, state, ref, 5e-3)[1])["iterations"] == 1


@needs("gcc")
def test_the_exported_law_gives_the_simulated_torques(tmp_path):
    guard = aw.Guard(aw.MPC(ARM, steps=5), period=1e-3)
    run = aw.simulate(ARM, guard, HARD)
    assert abs(run.signals["correction"]).max() > 1 and not run.signals["status"].any()
    aw.export_c(guard, tmp_path, check=False)
    assert "alloc(" not in (tmp_path / "ctl.c").read_text()
    c, ref = Exported(tmp_path, 2).init(), HARD(run.t[:, None] + np.append(0.0, guard.preview))
    for q, qd, tau, rows in zip(
        run.q, run.qd, run.tau, np.stack([ref.q, ref.qd, ref.qdd], axis=2), strict=True
    ):
        np.testing.assert_allclose(c.step(q, qd, *rows[0], 1e-3, rows[1:])[1], tau, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{"steps": 1}, {"horizon": 0.0}, {"interval": -1.0}, {"iterations": 0}, {"reserve": 1.0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(aw.InputError, match=next(iter(options))):
        aw.MPC(ARM, **options)
