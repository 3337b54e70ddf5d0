from dataclasses import replace

import numpy as np
import pytest
from control_support import HOME, KINDS, PANDA, simulate
from support import assert_close, random_urdf

import armwright as aw

ARM = aw.two_link()


@pytest.mark.parametrize("drives", [False, True])
def test_computed_torque_leaves_a_critically_damped_error(drives):
    robot = aw.load(random_urdf(3, 4, chain=True, drives=drives))
    if drives:  # all of the dry friction, and as much damping as kd's margin covers
        robot = robot.with_drives(damping=0.1 * robot.model.drives.damping)
    start = np.linspace(0.1, 0.3, robot.dof)
    run = simulate(robot, aw.ComputedTorque(robot, kp=100, kd=20), 0 * start, 1.0, 2e-5, q0=start)
    assert_close(run.q, np.outer((1 + 10 * run.t) * np.exp(-10 * run.t), start), 1e-3)


def test_missing_gains_make_computed_torque_critically_damped():
    for law in (
        aw.ComputedTorque(ARM, bandwidth=8),
        aw.ComputedTorque(ARM, kp=64),
        aw.ComputedTorque(ARM, kd=16),
    ):
        assert (law.gains["kp"].tolist(), law.gains["kd"].tolist()) == ([64, 64], [16, 16])


def test_pid_sags_by_gravity_over_kp_without_compensation_or_integral():
    def rest(**options):
        return simulate(ARM, aw.PID(ARM, kp=2000, kd=200, **options), [0, 0], 8.0).q[-1]

    sagged = rest(ki=0, gravity=False)
    assert_close(sagged, -ARM.gravity_torque(sagged) / 2000)
    assert np.abs([rest(ki=0), rest(ki=4000, gravity=False)]).max() < 1e-8


@pytest.mark.parametrize("given", [{}, {"kp": 900}, {"kd": 20}, {"kp": 900, "kd": 20}, {"period": 0.02}])
def test_pid_settles_whichever_gains_are_left_out(given):
    run = simulate(ARM, aw.PID(ARM, **given), [1, 0], 30.0, given.get("period", 1e-3), q0=[0.9, 0.1])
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


def test_computed_torque_with_integral_action_follows_its_third_order_equation():
    law, start = aw.ComputedTorque(ARM, kp=300, kd=30, ki=1000), np.array([0.1, -0.2])
    run = simulate(ARM, law, [0, 0], 1.0, 2e-5, q0=start)
    x = 10 * run.t  # a triple pole at -10
    assert_close(run.q, np.outer((1 + x - x * x) * np.exp(-x), start), 1e-3)


def test_integral_action_removes_the_sag_of_an_unknown_payload():
    plant = ARM.with_payload(mass=0.3)
    plain, integral = (
        np.abs(simulate(plant, aw.ComputedTorque(ARM, integral=flag), [0, 0], 6.0).error[-1]).max()
        for flag in (False, True)
    )
    assert integral < 1e-7 < 1e-3 < plain


@pytest.mark.parametrize(("kind", "options"), [(aw.PID, {}), (aw.ComputedTorque, {"integral": True})])
def test_an_integral_does_not_wind_up_against_the_torque_limit(kind, options):
    law, state = kind(PANDA, **options), aw.State(HOME, 0 * HOME)
    far = aw.Reference(HOME + 30, 0 * HOME, 0 * HOME)
    tau, memory = law.command(law.initial_memory(state), state, far, 1e-3)
    saturated = np.abs(tau) > PANDA.limits.effort
    assert saturated.any()
    assert not memory["integral"][saturated].any()
    near = aw.Reference(HOME + 1e-3, 0 * HOME, 0 * HOME)
    assert_close(law.command(memory, state, near, 1e-3)[1]["integral"][saturated], [1e-6] * saturated.sum())


def test_the_derivative_filter_is_a_first_order_low_pass():
    law, rest = aw.PID(ARM, kp=0, ki=0, kd=2, derivative_filter=100, gravity=False), np.zeros(2)
    state, ref = aw.State(rest, rest), aw.Reference(rest, rest + 1, rest)
    memory = law.initial_memory(state)
    for _ in range(10):
        tau, memory = law.command(memory, state, ref, 1e-3)
    assert_close(tau, [2 * (1 - np.exp(-1))] * 2)


def test_default_gains_suit_the_derivative_filter_which_quiets_the_torque():
    setup = aw.Setup(velocity_noise=0.02)
    raw, filtered = (
        simulate(PANDA, aw.PID(PANDA, derivative_filter=cutoff), HOME, 3.0, q0=HOME + 0.05, setup=setup)
        for cutoff in (None, 100)
    )
    assert np.abs(filtered.error[-1]).max() < 0.01
    assert (filtered.tau[-500:].std(axis=0) < 0.5 * raw.tau[-500:].std(axis=0)).all()


def test_feedforward_is_pd_plus_the_references_inverse_dynamics():
    robot = aw.load(random_urdf(3, 4, chain=True, drives=True)).with_gravity([0, 0, 0])
    q, qd, *ref = np.random.default_rng(0).normal(size=(5, robot.dof))
    tau, _ = aw.Feedforward(robot, kp=3, kd=2).command(None, aw.State(q, qd), aw.Reference(*ref), 1e-3)
    assert_close(tau, robot.inverse_dynamics(*ref) + 3 * (ref[0] - q) + 2 * (ref[1] - qd))


def test_joint_impedance_deflects_by_torque_over_stiffness():
    push, stiffness = np.array([3.0, 0, -4, 0, 0, 1]), np.array([300.0, 100.0])
    law, setup = aw.JointImpedance(ARM, stiffness=stiffness), aw.Setup(wrenches={ARM.tip: push})
    run = simulate(ARM, law, [0.3, 0.8], 6.0, setup=setup)
    assert_close(-run.error[-1], ARM.wrench_torque(run.q[-1], push) / stiffness, 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_the_gravity_switch_takes_off_exactly_the_weight(kind):
    q, qd, *ref = np.random.default_rng(1).normal(size=(5, 2))
    state, laws = aw.State(q, qd), [kind(ARM, gravity=flag) for flag in (True, False)]
    on, off = (law.command(law.initial_memory(state), state, aw.Reference(*ref), 1e-3)[0] for law in laws)
    assert_close(on - off, ARM.gravity_torque(q))
    assert [law.adds_gravity for law in laws] == [True, False]


@pytest.mark.parametrize("kind", KINDS)
def test_the_friction_switch_adds_exactly_the_friction(kind):
    robot = aw.load(random_urdf(3, 3, chain=True, drives=True, kinds=["revolute"]))
    q, qd = np.array([0.3, 0.5, -0.4]), np.array([0.5, -0.7, 0.9])
    state, ref = aw.State(q, qd), aw.Reference(q, qd, 0 * q)
    laws = [kind(robot, friction=flag) for flag in (True, False)]
    on, off = (law.command(law.initial_memory(state), state, ref, 1e-3)[0] for law in laws)
    assert_close(on - off, robot.friction_torque(qd))


@pytest.mark.parametrize("kind", KINDS)
def test_default_gains_are_lowered_to_suit_a_slow_period_and_say_so(kind):
    assert kind(ARM).lowered == ()
    law = kind(ARM, period=0.02, bandwidth=60)
    assert law.lowered
    assert set(law.lowered) <= set(ARM.joint_names)
    run = simulate(ARM, law, [1, 0.5], 20.0, q0=[0.95, 0.55], setup=aw.Setup(control_period=0.02))
    assert np.abs(run.error[-1]).max() < 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_of_gains_gives_each_run_its_own(kind):
    law, move = kind(ARM), aw.quintic([0.2, 0.5], [0.8, 1.0], 0.2)
    name, value = next((name, x) for name, x in law.gains.items() if "." not in name and x.any())
    batch = simulate(ARM, replace(law, **{name: [value, 0.5 * value, value]}), move, q0=[0.3, 0.4])
    single = simulate(ARM, replace(law, **{name: 0.5 * value}), move, q0=[0.3, 0.4])
    assert_close(batch.q[1], single.q)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (aw.ComputedTorque, {"kp": 4, "kd": 2, "ki": 8}, "ki must be below"),
        (aw.PID, {"derivative_filter": 0}, "derivative_filter must be above 0"),
        (aw.Feedforward, {"gravity": "no"}, "gravity must be True or False"),
        (aw.JointImpedance, {"period": -1}, "period must be one positive number"),
        (aw.CartesianImpedance, {"stiffness": [1, 2]}, "stiffness must have 6 values"),
        (aw.CartesianImpedance, {"inertia": 0}, "inertia must be above 0"),
        (aw.CartesianImpedance, {"frame": "nowhere"}, "Unknown frame"),
        (aw.CartesianImpedance, {"frame": ARM.frame_names[0]}, "No joint moves"),
        (aw.CartesianImpedance, {"task": "w"}, "Unknown task"),
        (aw.SlidingMode, {"model_error": 20}, "a share below 1"),
        (aw.SlidingMode, {"boundary": 0}, "boundary must be above 0"),
        (aw.Adaptive, {"max_payload": -1}, "max_payload must be one positive"),
        (aw.Limiter, {"velocity": 0}, "velocity must be above 0"),
        (aw.Limiter, {"law": aw.PID}, "law must be a controller"),
        (aw.MomentumObserver, {"law": aw.ComputedTorque(PANDA)}, "the same joints"),
    ],
)
def test_bad_options_are_named(kind, options, message):
    with pytest.raises(aw.InputError, match=message):
        kind(ARM, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_default_gains_track_through_coupled_drives_with_every_kind_of_steady_friction(kind):
    terms = {"friction": 0.5, "stiction": 0.2, "root_friction": 0.2, "load_friction": 0.05, "offset": 0.1}
    arm = ARM.with_drives(rotor_inertia=0.3, damping=1.0, **terms).with_transmission([[1, 0], [1, 1]])
    run = simulate(arm, kind(arm, friction=True), aw.quintic([0.2, 0.5], [0.8, 1.2], 2.0), 3.0)
    assert run.peak_error.max() < (0.01 if kind is aw.PID else 1e-3)
