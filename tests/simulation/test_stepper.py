"""The differentiable step, against the simulator and SciPy."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import assert_close

import armwright as aw
from armwright.backends.operation import Operation
from armwright.simulation.differentiable import stepped
from armwright.trace import Argument

Q, QD, TAU = np.array([0.3, -0.5]), np.array([1.0, 2.0]), np.array([25.0, 9.0])


def rollout(robot, steps, dt, q=Q, qd=QD, tau=TAU, **options):
    step = aw.stepper(robot, dt)
    for _ in range(steps):
        q, qd = step(q, qd, tau, **options)
    return np.array([q, qd])


@pytest.mark.parametrize("damping", [0.0, 2.0])
def test_without_dry_friction_it_is_the_simulator(damping):
    arm = aw.two_link().with_drives(damping=damping)
    run = aw.simulate(arm, lambda *_: TAU, Q, 0.1, q0=Q, qd0=QD)
    assert_close(rollout(arm, 100, 1e-3), [run.q[-1], run.qd[-1]], 1e-12)


def test_it_integrates_forward_dynamics_with_friction_wrenches_and_parameters():
    arm = aw.two_link().with_drives(
        friction=1.0, damping=0.5, load_friction=0.05, stiffness=1e3, rotor_inertia=0.1
    )
    options = {"wrenches": {arm.tip: [1, 2, 0, 0, 0, 0.5]}, "parameters": 1.1 * arm.parameters}

    def rates(_, x):
        return [*x[2:], *arm.forward_dynamics(x[:2], x[2:], TAU, **options)]

    expected = solve_ivp(rates, (0, 0.1), [*Q, *QD], rtol=1e-10, atol=1e-12).y[:, -1].reshape(2, 2)
    assert_close(rollout(arm, 1000, 1e-4, **options), expected, 1e-4)


def test_a_joint_that_would_stick_creeps_and_does_not_chatter():
    arm = aw.two_link().with_gravity([0, 0, 0]).with_drives(friction=10.0)
    _, qd = rollout(arm, 200, 0.01, qd=np.zeros(2), tau=np.array([6.0, -6.0]))
    assert_close(qd, [0.6e-3, -0.6e-3], 1e-6)  # 10 v / creep = 6


def test_coupled_drives_with_friction_have_a_gradient():
    arm = aw.two_link().with_drives(friction=1.0, damping=0.5).with_transmission([[1, 0], [1, 1]])
    step = aw.stepper(arm, 0.01)
    names = [Argument(name, (2,)) for name in ("q", "qd", "tau")]
    compiled = arm.kernel(stepped, [*names, Argument("dt", ()), Argument("creep", ())])
    pullback = Operation.of(compiled).pullback((False, True, False, False, False))
    (gradient,) = pullback.run([Q, QD, TAU, 0.01, 1e-3, np.zeros(2), np.ones(2)], raises=True)
    nudged = [(step(Q, QD + d, TAU)[1] - step(Q, QD - d, TAU)[1]).sum() / 2e-6 for d in 1e-6 * np.eye(2)]
    assert_close(gradient, nudged, 1e-7)


def test_a_step_with_a_creeping_joint_has_second_derivatives():
    arm = aw.two_link().with_gravity([0, 0, 0]).with_drives(friction=[1.0, 30.0], damping=0.5)
    arguments = [Argument(name, (2,)) for name in ("q", "qd", "tau")] + [
        Argument(x, ()) for x in ("dt", "creep")
    ]
    by_q, state = (True, False, False, False, False), [np.array([3.0, 0.0]), TAU, 0.01, 0.05]
    assert abs(arm.kernel(stepped, arguments)(Q, *state)[1][1]) < 0.05
    first, weights = Operation.of(arm.kernel(stepped, arguments)).pullback(by_q), np.ones((2, 2))
    (second,) = first.pushforward((*by_q, False, False)).run([Q, *state, *weights, QD], raises=True)
    after, before = (first.run([Q + h * QD, *state, *weights], raises=True)[0] for h in (1e-6, -1e-6))
    assert_close(second, (after - before) / 2e-6, 1e-6)


def test_the_torque_is_limited_and_bad_arguments_are_named():
    robot, rest = aw.load("ur5e"), np.zeros(6)
    step = aw.stepper(robot)
    assert_close(step(rest, rest, rest + 1e4), step(rest, rest, robot.limits.effort))
    with pytest.raises(aw.InputError, match="dt must be one positive"):
        aw.stepper(robot, 0)
    with pytest.raises(aw.InputError, match="tau must have 6"):
        step(rest, rest, [0])


def test_at_30_hz_it_breaks_away_as_the_simulator_does():
    arm, tau = aw.two_link().with_gravity([0, 0, 0]).with_drives(friction=2.0), np.array([3.0, 0.0])
    run = aw.simulate(arm, lambda *_: tau, [0, 0], 0.6)
    q = rollout(arm, 18, 1 / 30, np.zeros(2), np.zeros(2), tau)[0]
    assert q == pytest.approx(run.q[-1], abs=1e-3 * 0.6)  # as far as a joint can creep


def test_joints_rest_on_their_stops_leave_them_and_never_pass_them():
    arm = aw.two_link().with_limits(lower=-0.6, upper=0.6)
    q, qd = rollout(arm, 200, 0.01, tau=np.array([60.0, -20.0]))
    assert_close([q, qd + 1], [[0.6, -0.6], [1, 1]], 1e-5)
    run = aw.simulate(arm, lambda *_: [60.0, 20.0], q, 0.15)
    assert_close(rollout(arm, 150, 1e-3, q, qd, np.array([60.0, 20.0]))[0], run.q[-1], 1e-2)
    step = aw.stepper(arm, 0.03)
    for tau in np.random.default_rng(0).uniform(-300, 300, (300, 2)):
        q, qd = step(q, qd, tau)
        assert np.abs(q).max() <= 0.6


def test_an_elastic_step_is_the_simulator_and_has_a_gradient_in_stiffness_and_damping():
    torch = pytest.importorskip("torch")
    arm = aw.two_link().with_drives(rotor_inertia=0.1, damping=0.5)
    arm = arm.with_drives(["joint2"], stiffness=300, spring_damping=0.5)
    step = aw.stepper(arm, 0.01, elastic=True)

    def reached(parameters):
        q, qd = step.start(Q, QD, parameters=parameters)
        for _ in range(5):
            q, qd = step(q, qd, TAU, parameters=parameters)
        return q

    run = aw.simulate(arm, lambda *_: TAU, Q, 0.05, q0=Q, qd0=QD, dt=1e-4)
    assert_close(reached(arm.parameters), [*run.q[-1], run.q_motor[-1, 1]], 1e-4)
    reached(given := torch.tensor(arm.parameters, requires_grad=True))[1].backward()
    for name in "joint2.stiffness", "joint2.spring_damping":
        nudge = 1e-5 * arm.parameters * (np.array(arm.parameter_names) == name)
        change = (reached(arm.parameters + nudge) - reached(arm.parameters - nudge))[1] / 2
        assert change and given.grad.numpy() @ nudge == pytest.approx(change, rel=1e-4, abs=0)
    with pytest.raises(aw.InputError, match="needs a drive with a stiffness"):
        aw.stepper(aw.two_link(), elastic=True)
