import numpy as np
import pytest
from control_support import HOME, PANDA, simulate
from support import assert_close, random_urdf

import armwright as aw

PUSH = np.array([8.0, -6, 12, 0.5, -0.4, 0.3])
MOVE = aw.quintic(HOME, HOME + 0.6, 1.0)
LIMITS = PANDA.limits


@pytest.mark.parametrize("holds_gravity", [False, True])
def test_the_observer_gives_the_external_torque_through_a_low_pass(holds_gravity):
    law = aw.MomentumObserver(aw.JointImpedance(PANDA, gravity=not holds_gravity), cutoff=40)
    setup = aw.Setup(wrenches={PANDA.tip: PUSH}, holds_gravity=holds_gravity)
    run = simulate(PANDA, law, MOVE, 1.5, setup=setup)
    true, expected = PANDA.wrench_torque(run.q, PUSH), np.zeros_like(run.q)
    for k in range(1, len(true)):
        expected[k] = expected[k - 1] + (1 - np.exp(-0.04)) * (true[k - 1 : k + 1].mean(0) - expected[k - 1])
    assert_close(run.signals["external_torque"], expected, 0.01)


def test_the_observer_sees_nothing_in_free_motion_with_friction_or_at_the_torque_limit():
    robot = aw.load(random_urdf(3, 4, chain=True, drives=True))
    rest = np.zeros(robot.dof)

    def drift(t):
        return aw.Reference(np.outer(t, rest + 0.5), rest + np.full((len(t), 1), 0.5), np.outer(t, rest))

    assert (
        np.abs(simulate(robot, aw.MomentumObserver(robot), drift, 1.0).signals["external_torque"]).max()
        < 0.01
    )
    run = simulate(PANDA, aw.MomentumObserver(PANDA), HOME, 1.0, q0=HOME + 0.5)
    assert run.saturation.any()
    assert np.abs(run.signals["external_torque"]).max() < 0.2


def test_the_observer_can_cancel_what_it_sees():
    plant, law = PANDA.with_payload(mass=0.5), aw.MomentumObserver(PANDA, compensate=True)
    assert np.abs(simulate(plant, law, MOVE, 4.0).error[-1]).max() < 1e-6


def test_the_limiter_passes_an_allowed_reference_unchanged():
    goal = np.where(np.arange(7) == 3, LIMITS.upper, HOME + 0.5)  # it ends on a limit
    move = aw.quintic(HOME, goal, 2.5)
    limited, free = (simulate(PANDA, kind(PANDA), move, 3.0) for kind in (aw.Limiter, aw.ComputedTorque))
    assert_close(limited.signals["reference"], limited.q_ref, 1e-7)
    assert_close(limited.q, free.q, 1e-6)


def wild(t):
    phase = np.outer(t, 2.0 + np.arange(7))
    rates = 2.0 + np.arange(7)
    return aw.Reference(HOME + 4 * np.sin(phase), 4 * rates * np.cos(phase), -4 * rates**2 * np.sin(phase))


@pytest.mark.parametrize(
    "reference",
    [HOME + 10, HOME - 10, aw.quintic(HOME, HOME + 5, 0.5), aw.quintic(HOME, HOME - 9, 4.0), wild],
)
def test_the_limiter_keeps_the_reference_and_the_arm_within_the_limits(reference):
    law, setup = aw.Limiter(aw.ComputedTorque(PANDA), margin=0.05), aw.Setup(stops=False)
    run = simulate(PANDA, law, reference, 5.0, q0=HOME, qd0=0 * HOME, setup=setup)
    q = run.signals["reference"]
    assert ((q >= LIMITS.lower + 0.05 - 1e-12) & (q <= LIMITS.upper - 0.05 + 1e-12)).all()
    assert (np.abs(np.diff(q, axis=0)) / 1e-3 <= LIMITS.velocity * 1.01).all()
    assert ((run.q > LIMITS.lower) & (run.q < LIMITS.upper)).all()
    assert np.abs(run.q - q)[1000:].max() < 0.02  # before that, an allowed start may outrun the motors
    if reference is not wild:
        assert_close(q[-1], np.clip(run.q_ref[-1], LIMITS.lower + 0.05, LIMITS.upper - 0.05), 1e-6)


def test_the_limiter_turns_a_step_into_a_move_at_the_given_speed():
    arm = aw.two_link()
    run = simulate(arm, aw.Limiter(arm, velocity=0.5), [1, -0.5], 3.0, q0=[0, 0])
    assert np.abs(run.qd).max(axis=0) == pytest.approx([0.5, 0.5], rel=0.01)
    assert (np.abs(run.signals["reference"]) <= [1 + 1e-6, 0.5 + 1e-6]).all()
    assert_close(run.q[-1], [1, -0.5], 1e-5)


def test_the_limiter_brings_an_arm_back_into_range_gently():
    start = np.where(np.arange(7) == 0, LIMITS.upper + 0.3, HOME)
    run = simulate(PANDA, aw.Limiter(PANDA), start, 2.0, setup=aw.Setup(stops=False))
    assert run.q[-1, 0] == pytest.approx(LIMITS.upper[0], abs=1e-5)
    assert not run.saturation.any()


def test_wrappers_nest_and_speak_for_their_law():
    inner = aw.CartesianImpedance(PANDA, inertia=[5, 5, 5, 0.1, 0.1, 0.1], gravity=False)
    law = aw.Limiter(aw.MomentumObserver(inner))
    assert (law.sensed_frame, law.adds_gravity, law.traced) == (PANDA.tip, False, True)
    assert law.gains["law.law.stiffness"] is inner.gains["stiffness"]
    run = simulate(PANDA, law, MOVE, setup=aw.Setup(holds_gravity=True))
    assert set(run.signals) == {"reference", "external_torque"}
    assert run.peak_error.max() < 0.01


def test_a_wrapper_runs_a_plain_python_law():
    class Plain(aw.Controller):
        traced = False

        def step(self, memory, state, ref, dt):
            qdd = 225 * (ref.q - state.q) + 30 * (ref.qd - state.qd) + ref.qdd
            return self.robot.inverse_dynamics(state.q, state.qd, np.array(qdd.tolist(), float)), memory

    arm = aw.two_link()
    plain, native = (
        simulate(arm, aw.Limiter(aw.MomentumObserver(law)), [1, 1], 0.02, q0=[0, 0])
        for law in (Plain(arm), aw.ComputedTorque(arm))
    )
    assert_close(plain.tau, native.tau)
