"""The guard in closed loop, through injected faults. `python -m benchmarks faults` has the whole sweep."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from c_support import needs
from export_support import Exported, odd_arm

import armwright as aw
from armwright import Fault, Status

PANDA, HOME = aw.load("panda"), np.array([0.0, -0.4, 0.0, -2.0, 0.0, 1.7, 0.7])
SETUP = aw.Setup(control_period=1e-3, delay=3e-3)
GUARD = aw.Guard(aw.ComputedTorque(PANDA), setup=SETUP, holds_gravity=False)
MOVE = aw.quintic(HOME, HOME + 0.8 * np.array([1, 1, -1, 1, -1, 1, -1]), 1.2)
PLANTS = aw.perturbed_parameters(PANDA, 0.2, 4)
AT, NEVER = 0.5, Fault("stop", 99.0)
ROTORS = [0.6, 0.6, 0.46, 0.46, 0.2, 0.2, 0.2]  # kg m², which the model lacks
STIFF = {"stiffness": [600] * 4 + [250, 150, 50], "damping": [50] * 4 + [30, 25, 15]}
FAULTS = [
    (Fault("stop", AT), Status.STOPPED),
    (Fault("cancel", AT), Status.CANCELLED),
    (Fault("abort", AT), Status.ABORTED),
    (Fault("late", AT), Status.BAD_DT),
    (Fault("jump", AT, joint=1, size=0.2), Status.REFERENCE_JUMP),
    (Fault("jump", AT, joint=1, size=2.0), Status.TRACKING_LIMIT),
    (Fault("blocked", AT, joint=0), Status.RESIDUAL_LIMIT),
    (Fault("nan", AT, joint=1, reading="position"), Status.BAD_STATE),
    (Fault("nan", AT, joint=1, reading="velocity"), Status.BAD_STATE),
    (Fault("frozen", AT, joint="panda_joint2", reading="position"), Status.SENSOR_MISMATCH),
    (Fault("frozen", AT, joint=1, reading="velocity"), Status.SENSOR_MISMATCH),
]


def simulate(fault, motion=MOVE, seconds=3.0, guard=GUARD, parameters=PLANTS, then=NEVER):
    """Every call is the same compiled loop."""
    setup = replace(SETUP, faults=[fault, then])
    return aw.simulate(PANDA, guard, motion, seconds, setup=setup, parameters=parameters)


@functools.cache
def faulty(fault):
    return simulate(fault)


@pytest.mark.parametrize(("fault", "status"), FAULTS)
def test_after_a_fault_the_arm_rests_within_a_second(fault, status):
    run = faulty(fault)
    assert (run.signals["status"][:, -1] == status).all()
    assert fault.joint is None or (run.signals["fault_joint"][:, -1] == (fault.kind != "blocked")).all()
    for q, qd, statuses in zip(run.q, run.qd, run.signals["status"], strict=True):
        late = np.argmax(statuses > 0) + 1000
        assert np.abs(qd[late:]).max() < 0.05 and np.ptp(q[late:], axis=0).max() < 0.02
    assert np.abs(np.diff(run.tau, axis=1)).max() <= 1.0 + 1e-9  # the Panda's 1,000 N m/s


def spoilt(fault, run):
    """The arguments of each call that firmware would make, and the step at which its torque acts."""
    q, qd, ref, at = run.q[0].copy(), run.qd[0].copy(), MOVE(run.t), round(1000 * AT)
    joint = PANDA.joint_names.index(fault.joint) if isinstance(fault.joint, str) else fault.joint
    if fault.kind in ("nan", "frozen"):
        reading = q if fault.reading == "position" else qd
        reading[at:, joint] = np.nan if fault.kind == "nan" else reading[at - 1, joint]
    q_ref = ref.q.copy()
    if fault.kind == "jump":
        q_ref[at:, joint] += fault.size
    steps = np.setdiff1d(np.arange(1200), np.arange(at, at + 60 * (fault.kind == "late")))
    periods = 1e-3 * np.diff(steps, prepend=-1)
    calls = [(q[k], qd[k], q_ref[k], ref.qd[k], ref.qdd[k], dt) for k, dt in zip(steps, periods, strict=True)]
    return steps, calls


@needs("gcc")
def test_the_c_is_the_guard_that_was_simulated(tmp_path):
    aw.export_c(GUARD, tmp_path, check=False)
    c = Exported(tmp_path, 7)
    for fault, status in FAULTS:
        run, torques = faulty(fault), []
        steps, calls = spoilt(fault, run)
        c.init()
        for k, call in zip(steps, calls, strict=True):
            if k == round(1000 * AT) and fault.kind in ("stop", "cancel", "abort"):
                c.call(fault.kind, c.state)
            words, tau = c.step(*call)
            assert words == Status(run.signals["status"][0, k]).text
            torques.append(tau)
        assert words == status.text
        np.testing.assert_allclose(torques[:-3], run.tau[0, np.add(steps[:-3], 3)], rtol=0, atol=1e-10)


def test_sound_runs_trip_nothing():
    rng, (lower, upper) = np.random.default_rng(0), (PANDA.limits.lower, PANDA.limits.upper)
    start = lower + (upper - lower) * rng.uniform(0.3, 0.7, (64, 7))
    moves = aw.quintic(start, start + rng.uniform(-0.8, 0.8, start.shape), 1.2)
    run = simulate(NEVER, moves, 1.6, parameters=aw.perturbed_parameters(PANDA, 0.2, 64))
    assert not run.signals["status"].any()


def test_a_cancel_at_full_speed_speeds_no_joint_up():
    start = HOME - 2.4 * np.eye(7)[0]
    move = aw.quintic(start, start + np.eye(7)[0] * 2.1 * 4.0 / 1.875, 4.0)
    run = simulate(Fault("cancel", 2.0), move, parameters=np.tile(PANDA.parameters, (4, 1)))
    qd = run.qd[0, 2000:]
    assert qd[0, 0] > 2.09 and (np.abs(qd) < np.abs(qd[0]) + 0.02).all() and np.abs(qd[400:]).max() < 0.01
    assert np.abs(np.diff(run.tau[0], axis=0)).max() < 1.0  # so a limiter in the driver has nothing to do
    assert run.signals["status"][0, -1] == Status.CANCELLED


@pytest.mark.parametrize("kind", ["stop", "cancel"])
def test_it_brakes_within_the_acceleration_and_jerk_limits(kind):
    guard = aw.Guard(aw.ComputedTorque(PANDA), setup=SETUP, max_acceleration=4.0, max_jerk=50.0)
    run = simulate(Fault(kind, 0.6), guard=guard, parameters=np.tile(PANDA.parameters, (4, 1)))
    qdd = np.diff(run.qd[0, 600::10], axis=0) / 0.01
    assert 3.5 < np.abs(qdd).max() < 4.0 * 1.1  # the delay makes the arm overshoot its reference a little
    assert np.abs(np.diff(qdd, axis=0)).max() / 0.01 < 50.0 * 1.2


@pytest.mark.parametrize("at", [0.1, AT])
def test_it_does_not_push_on_into_what_it_has_hit(at):
    run = simulate(Fault("blocked", at, joint=1))
    wall = run.q[:, round(1000 * at), 1]
    assert (run.q[:, -1, 1] < wall - 0.002).all()


def test_nor_does_it_keep_a_push_that_built_up_slowly():
    run = simulate(Fault("blocked", 0.8, joint=0), aw.quintic(HOME, HOME + 0.5 * np.eye(7)[0], 2.0))
    for statuses, tau in zip(run.signals["status"], run.tau[..., 0], strict=True):
        trip = np.argmax(statuses > 0)
        assert tau[trip] > 4 and tau[trip + 400 :].max() < 0.15 * tau[trip]


def test_nor_into_what_it_hits_while_it_brakes():
    run = simulate(Fault("stop", AT), then=Fault("blocked", AT + 0.03, joint=0))
    assert np.abs(run.tau[:, -1, 0]).max() < 0.2 * GUARD.envelope.max_residual[0]  # it bears no weight


def test_it_holds_against_a_wrong_weight():
    light, loaded = 0.8 * PANDA.parameters, PANDA.with_payload(1.0).parameters
    twice = aw.Guard(aw.ComputedTorque(aw.load("panda", gravity=[0, 0, -2 * 9.81])), setup=SETUP)
    for guard in GUARD, twice:
        run = simulate(Fault("stop", 0.0), HOME, guard=guard, parameters=[light, loaded] * 2)
        assert np.abs(run.q[:, 1000:] - HOME).max() < 0.02


def test_it_is_as_calm_as_a_stiff_law_on_an_arm_whose_rotors_the_model_lacks():
    geared, law = PANDA.with_drives(rotor_inertia=ROTORS), aw.JointImpedance(PANDA, **STIFF)
    run = aw.simulate(
        geared, aw.Guard(law), MOVE, 2.5, setup=aw.Setup(faults=[Fault("stop", AT)]), optimise=False
    )
    assert np.abs(run.qd[1500:]).max() < 0.02 and np.abs(run.q[500:] - run.q[500]).max() < 0.2


def test_rotors_that_the_model_lacks_are_no_collision():
    geared = PANDA.with_drives(rotor_inertia=ROTORS)
    guard, move = aw.Guard(aw.JointImpedance(PANDA, **STIFF)), aw.quintic(HOME, HOME + 0.4, 0.4)
    tight = replace(guard.envelope, max_residual=GUARD.envelope.max_residual, contact=np.zeros(7))
    for rotors, status in (tight.unknown_rotors, Status.OK), (np.zeros(7), Status.RESIDUAL_LIMIT):
        bounded = guard.with_envelope(replace(tight, unknown_rotors=rotors, unknown_drag=np.zeros(7)))
        run = aw.simulate(geared, bounded, move, 1.0, setup=aw.Setup(faults=[NEVER]), optimise=False)
        assert run.signals["status"][-1] == status


def test_a_wrong_holds_gravity_trips_a_compliant_law_as_soon_as_the_weight_shows():
    geared, setup = PANDA.with_drives(rotor_inertia=ROTORS), aw.Setup(faults=[NEVER])
    guard, upright = aw.Guard(aw.JointImpedance(PANDA, **STIFF)), np.array([0, 0, 0, -0.2, 0, 1.7, 0.7])
    for motion, first, last in (HOME, 0, 100), (aw.quintic(upright, HOME, 4.0), 600, 2400):
        run = aw.simulate(geared.with_gravity([0, 0, 0]), guard, motion, 3.5, setup=setup, optimise=False)
        assert run.signals["status"][[first, last]].tolist() == [Status.OK, Status.RESIDUAL_LIMIT]
        assert np.abs(run.qd[-1]).max() < 0.05


@pytest.mark.parametrize(("at", "pushed"), [(0.0, 0.3), (0.4, 2.5)])
def test_a_compliant_arm_is_still_compliant_after_a_cancel(at, pushed):
    """At rest its law stays in charge. Else the safe state ends the swing, and gives way to a push."""
    arm, start = aw.two_link().with_limits(lower=-3, upper=3, velocity=5, effort=60), np.array([0.3, 0.5])
    guard = aw.Guard(aw.JointImpedance(arm, stiffness=20, damping=[3, 1]))
    wrench = np.array([4.0, 4.0, 4.0, 0, 0, 0])
    setup = aw.Setup(faults=[Fault("cancel", at)], wrenches={None: lambda t: np.outer(t > pushed, wrench)})
    move = aw.quintic(start, start + 0.6, 0.8)
    run = aw.simulate(arm, guard, move, 20.0, qd0=[at, -at], setup=setup, optimise=False)
    assert run.signals["status"][-1] == Status.CANCELLED
    before = round(1000 * pushed)
    assert np.abs(run.qd[before - 300 if at == 0 else 1400 : before]).max() < 0.02
    torque = wrench @ arm.jacobian(run.q[-1])
    np.testing.assert_allclose(run.q[-1] - run.q[before], torque / 20, rtol=0.05, atol=0.005)


def test_a_law_that_creeps_after_a_cancel_gives_way_to_the_safe_state():
    soft = aw.Guard(aw.ComputedTorque(PANDA, kp=30, kd=30), setup=SETUP)
    run = simulate(Fault("cancel", AT), guard=soft)
    assert (run.signals["status"][:, -1] == Status.CANCELLED).all()
    assert np.ptp(run.q[:, 1500:], axis=1).max() < 0.02


def test_a_step_that_the_rate_limit_cannot_follow_trips_before_the_arm_swings():
    def ramp(t):
        moving = np.outer(t > 0.1, np.ones(7))
        return aw.Reference(HOME + 2.0 * moving * (t[:, None] - 0.1), 2.0 * moving, 0.0 * moving)

    run = simulate(NEVER, ramp, 1.0)
    assert (run.signals["status"][:, -1] == Status.EFFORT_RATE_LIMIT).all() and np.abs(run.qd).max() < 0.5


GEARED = PANDA.with_drives(friction=0.03 * PANDA.limits.effort, damping=0.015 * PANDA.limits.effort)


@pytest.mark.parametrize("kind", ["nan", "frozen", "stuck"])
@pytest.mark.parametrize("joint", [0, 1, 3, 5])
def test_a_joint_with_no_readings_is_braked_by_the_model_until_friction_holds_it(kind, joint):
    setup, plants = (
        replace(SETUP, faults=[Fault(kind, AT, joint=joint)]),
        aw.perturbed_parameters(GEARED, 0.1, 4),
    )
    run = aw.simulate(GEARED, geared_guard(), MOVE, 2.0, setup=setup, parameters=plants, optimise=False)
    assert run.signals["status"][:, 550].all() and np.abs(run.qd[:, 1500:]).max() < 0.05
    assert np.abs(run.q[:, -1] - run.q[:, 500]).max() < 0.3


@functools.cache
def geared_guard():
    return aw.Guard(aw.ComputedTorque(GEARED), setup=SETUP)


def test_nor_is_it_driven_on_where_there_is_no_friction():
    run = simulate(Fault("frozen", AT, joint=0), seconds=2.0)
    assert run.signals["status"][:, 550].all()
    assert np.abs(run.qd[:, -1, 0]).max() < 0.4 and np.abs(run.qd[:, -1, 1:]).max() < 0.05


def test_a_limiter_may_be_given_any_reference_and_still_stops_on_a_cancel():
    arm, start = odd_arm(), np.array([-1.5, 0.1, 0.0])
    setup = aw.Setup(faults=[Fault("cancel", 0.3)])
    run = aw.simulate(arm, aw.Guard(aw.Limiter(arm)), [1.5, 0.1, 0.0], 1.5, q0=start, setup=setup)
    assert not run.signals["status"][:300].any() and run.signals["status"][-1] == Status.CANCELLED
    assert run.qd[300, 0] > 2 and run.q[-1, 0] < run.q[300, 0] + 0.6


def test_a_compliant_law_may_be_pushed():
    stiff, soft = (aw.Guard(kind(PANDA)).envelope for kind in (aw.Feedforward, aw.JointImpedance))
    push = np.abs([0.0, 0.0, 40.0] @ PANDA.jacobian(HOME)[:3])
    assert (push > stiff.max_residual).any() and (push < soft.max_residual).all()


@pytest.mark.parametrize(
    ("law", "fault", "words"),
    [
        (aw.PID(PANDA), Fault("stop", 0.1), "Simulate armwright.Guard"),
        (lambda t, state, ref: np.zeros(7), Fault("nan", 0.1), "traced controller"),
        (GUARD, Fault("nan", 0.1, joint="panda_joint9"), "Unknown joint"),
        (GUARD, Fault("nan", 0.1, joint=7), "joint"),
    ],
)
def test_a_fault_that_cannot_act_is_refused(law, fault, words):
    with pytest.raises(aw.InputError, match=words):
        aw.simulate(PANDA, law, MOVE, setup=aw.Setup(faults=[fault]))
