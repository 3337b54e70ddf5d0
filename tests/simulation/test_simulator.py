"""Stepping: against `simulate`, and the state as a value."""

import pickle
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from rigs import slider
from support import assert_close

import armwright as aw

ARM = aw.two_link().with_limits(lower=[-0.2, -2.0], upper=[2.0, 0.56], effort=60.0)
DRIVEN = ARM.with_drives(
    rotor_inertia=0.1,
    damping=0.2,
    friction=0.5,
    stiction=0.2,
    load_friction=0.05,
    offset=0.1,
    stiffness=[2e4, 0],
    backlash=[1e-3, 0],
    presliding=[1e-3, 0],
)
SERVO = aw.Servo(400, 20, stall_torque=50, back_emf=1.0, dead_band=1e-3, delay=[1.5e-3, 4e-3])
EVERYTHING = aw.Setup(
    control_period=4e-3,
    delay=5e-3,
    encoder_step=[1e-4, 0],
    position_noise=1e-4,
    velocity_noise=1e-3,
    seed=3,
    holds_gravity=True,
    planes=[aw.Plane([0, 0.95, 0], normal=[0, 1, 0], stiffness=1e3)],
    wrenches={None: lambda t: np.outer(np.sin(30 * t), [5, 0, 0, 0, 0, 1]), "link1": [0, 0, 0, 0, 0, 1.0]},
    servo=SERVO,
)
Q0 = np.array([0.3, 0.5])


@dataclass(frozen=True, eq=False)
class Feedback(aw.Controller):
    sensed_frame = "tip"

    def step(self, memory, state, ref, dt):
        return feedback(state.q, state.qd, state.wrench), memory


def feedback(q, qd, wrench):
    """With powers of two for gains, NumPy rounds as fused multiply-adds do."""
    return 256 * (np.array([0.2, 0.9]) - q) - 8 * qd + 0.125 * wrench[:2]


def goals(t):
    q = Q0 + np.sin(9 * np.asarray(t))[..., None] * [-0.3, 0.4]
    return aw.Reference(q, 0 * q, 0 * q)


def rollout(simulator, state, actions, **options):
    states = [state]
    for action in actions:
        states.append(simulator.step(states[-1], action, **options))
    return states


@pytest.fixture(scope="module")
def servoed():
    return aw.Simulator(DRIVEN, setup=EVERYTHING)


def test_torques_from_the_readings_give_one_simulate_with_every_effect_on():
    setup = replace(EVERYTHING, servo=None)
    run = aw.simulate(DRIVEN, Feedback(DRIVEN), Q0, 0.4, setup=setup)
    simulator = aw.Simulator(DRIVEN, setup=setup, sensed_frame="tip")
    state = simulator.reset(Q0)
    for k in range(0, 400, 4):
        assert_close([state.measured.q, state.measured.qd], [run.measured.q[k], run.measured.qd[k]], 1e-12)
        state = simulator.step(state, feedback(state.measured.q, state.measured.qd, simulator.wrench(state)))
        assert_close([state.q, state.qd], [run.q[k + 4], run.qd[k + 4]], 1e-12)
        assert_close([*state.tau, state.t], [*run.tau[k : k + 4].mean(axis=0), run.t[k + 4]], 1e-12)
    assert run.at_stop.any() and run.saturation.any() and run.measured.wrench[:, 1].any()


def test_goals_give_one_simulate_and_a_state_is_kept_saved_and_resumed(servoed, tmp_path):
    run = aw.simulate(DRIVEN, None, goals, 0.4, setup=EVERYTHING)
    actions = goals(run.t[:-1:4]).q
    states = rollout(servoed, servoed.reset(Q0), actions)
    assert_close([state.q for state in states], run.q[::4], 1e-12)

    servoed.save(states[50], tmp_path / "half.npz")
    other = pickle.loads(pickle.dumps(aw.Simulator(DRIVEN, setup=replace(EVERYTHING, wrenches={}))))
    assert_close(other.load(tmp_path / "half.npz").hidden, states[50].hidden, 0)
    for half in (states[50], servoed.load(tmp_path / "half.npz")):
        assert np.array_equal(rollout(servoed, half, actions[50:])[-1].hidden, states[-1].hidden)


def test_a_file_of_another_kind_is_named(servoed, tmp_path):
    path = tmp_path / "state.npz"
    servoed.save(servoed.reset(Q0), path)
    with pytest.raises(aw.InputError, match="its action is position, not torque"):
        aw.Simulator(DRIVEN).load(path)
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {"header": str(arrays["header"]).replace('"version": 1', '"version": 2')})
    with pytest.raises(aw.InputError, match="version 2"):
        servoed.load(path)
    for data in (b"", b"q,qd\n", path.read_bytes()[:200]):
        path.write_bytes(data)
        with pytest.raises(aw.InputError, match="is damaged, or is not a state"):
            servoed.load(path)


def test_rows_have_their_own_plants_and_are_reset_and_branched_alone():
    robot = slider(damping=1.0)
    setup = aw.Setup(control_period=0.01, position_noise=1e-3, servo=aw.Servo(50, 1, delay=0.01))
    simulator, goal = aw.Simulator(robot, setup=setup), [[1.0]] * 20
    parameters, servo = (
        np.outer([1, 2, 3], robot.parameters),
        aw.Servo([[50], [60], [70]], 1, delay=[[0], [0.004], [0.01]]),
    )
    state = rollout(
        simulator, simulator.reset([0.0], parameters=parameters, servo=servo, seed=[4, 5, 6]), goal
    )[-1]
    runs = aw.simulate(
        robot,
        None,
        [1.0],
        0.4,
        q0=[0.0],
        parameters=parameters,
        setup=replace(setup, servo=servo, seed=[4, 5, 6]),
    )
    assert_close(state.measured.q, runs.measured.q[:, 200], 1e-12)

    again = simulator.reset([0.0], state=state, where=[False, True, False])
    assert_close(again.t, [0.2, 0.0, 0.2])
    assert again.measured.q[1] != runs.measured.q[1, 0]  # its noise goes on
    later = rollout(simulator, again, goal)[-1]
    assert_close(later.q, runs.q[range(3), [400, 200, 400]], 1e-12)
    assert_close(rollout(simulator, state.take([2, 2]), goal)[-1].q, runs.q[[2, 2], 400], 1e-12)

    mixed = simulator.reset(
        [0.0], state=simulator.reset(np.zeros((3, 1))), where=[False, False, True], parameters=parameters
    )
    alone = rollout(simulator, simulator.reset([0.0]), goal)[-1]
    ends = rollout(simulator, mixed, goal)[-1].q
    assert_close(ends[0], alone.q, 1e-12)
    assert_close(
        ends[2],
        aw.simulate(robot, None, [1.0], 0.2, q0=[0.0], parameters=parameters[2], setup=setup).q[-1],
        1e-12,
    )
    with pytest.raises(aw.InputError, match=r"x\.friction is 1.*when the Simulator was made"):
        simulator.reset([0.0], parameters=robot.with_drives(friction=1.0).parameters)
    with pytest.raises(aw.InputError, match=r"a delay above 0\.01 s"):
        simulator.reset([0.0], servo=aw.Servo(50, 1, delay=0.02))


def test_a_servos_delay_need_not_be_whole_steps():
    delays = np.array([0.0, 0.0025, 0.017])
    setup = aw.Setup(control_period=5e-3, servo=aw.Servo(200, 40, delay=delays[:, None]))
    run = aw.simulate(
        slider(), None, lambda t: aw.Reference(*[1.0 * (t[:, None] > 0.049)] * 3), 0.4, setup=setup
    )
    t = np.maximum(run.t - 0.05 - delays[:, None], 0.0)  # critically damped, at 10 rad/s
    assert_close(run.q[..., 0], 1 - (1 + 10 * t) * np.exp(-10 * t), 2e-5)


def test_velocity_goals_are_followed_and_do_not_wind_up_and_torque_can_be_off():
    robot = slider(limits=aw.JointLimits(lower=-1.0, upper=0.3, effort=20.0)).with_drives(
        servo_kp=800, servo_kd=80
    )
    simulator = aw.Simulator(robot, setup=aw.Setup(control_period=0.01), action="velocity")
    states = rollout(simulator, simulator.reset([0.0]), [[0.2]] * 300)
    assert (states[100].q[0], states[-1].q[0]) == pytest.approx((0.2, 0.3), abs=2e-3)
    back = rollout(simulator, states[-1], [[-0.2]] * 100)[-1]
    assert (back.q[0], back.qd[0]) == pytest.approx((0.1, -0.2), abs=2e-3)
    limp = simulator.step(back, [5.0], enabled=False, wrenches={"cart": [4.0, 0, 0, 0, 0, 0]})
    assert_close([limp.tau, limp.qd - back.qd], [[0.0], [0.02]], 1e-12)


def test_a_runaway_is_raised_or_marked_and_bad_arguments_are_named(servoed):
    simulator, marking = aw.Simulator(slider()), aw.Simulator(slider(), on_divergence="mark")
    state, actions = simulator.reset([0.0]), np.array([[1.0], [1e9]])
    with pytest.raises(aw.DivergenceError, match=r"row 1 of the batch\), when joint 'x'"):
        simulator.step(state, actions)
    marked = marking.step(marking.step(state, actions), [1.0])
    assert (marked.diverged.tolist(), marked.t.tolist()) == ([False, True], [0.002, 0.0])
    for call, message in {
        lambda: marking.step(marked, [np.inf]): r"action\[0\] is inf",
        lambda: simulator.step(state, [1.0, 2.0]): "action must have 1 values",
        lambda: simulator.step(state.q, [1.0]): "must come from reset",
        lambda: servoed.step(state, [1.0]): "another robot or setup",
        lambda: simulator.reset([0.0], where=True): "give both",
        lambda: simulator.reset([0.0], state=marked, where=[0, 1]): "True or False",
        lambda: aw.Simulator(slider(), action="position"): "has no servo",
        lambda: aw.Simulator(slider(), action="speed"): "Unknown action",
    }.items():
        with pytest.raises(aw.InputError, match=message):
            call()


@pytest.mark.parametrize(("q0", "dt", "lost"), [([0.3, 0.5], 0.05, 0.01), ([-1.56, 0.0], 0.5, 1e-8)])
def test_a_coarse_step_is_divided(q0, dt, lost):
    arm = aw.two_link()
    run = aw.simulate(arm, None, q0, 5.0, dt)
    assert np.ptp(arm.kinetic_energy(run.q, run.qd) + arm.potential_energy(run.q)) < lost


def test_the_native_route_gives_the_same_states_keeps_no_references_and_declines_the_rest():
    simulator, tau, push = aw.Simulator(aw.two_link()), np.array([1.0, 2.0]), {aw.two_link().tip: np.ones(6)}
    start = simulator.reset(np.zeros(2))
    for options in ({}, {"wrenches": push}):
        first, again = (simulator.step(start, tau, **options) for _ in range(2))
        assert all(map(np.array_equal, first.arrays, again.arrays))
    before = [sys.getrefcount(x) for x in (start, *start.arrays, *first.arrays)]
    simulator.step(start, tau)
    assert [sys.getrefcount(x) for x in (start, *start.arrays, *again.arrays)] == before
    for wrong in (tau, start.arrays, None, replace(start, hidden=np.zeros(3)), replace(start, q=np.zeros(3))):
        with pytest.raises(aw.InputError):
            simulator.step(wrong, tau)
    assert np.array_equal(pickle.loads(pickle.dumps(simulator)).step(start, tau, wrenches=push).q, again.q)
    with pytest.raises(aw.InputError, match="another dt"):
        aw.Simulator(aw.two_link(), dt=5e-4).step(again, tau)
