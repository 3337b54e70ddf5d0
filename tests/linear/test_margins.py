from dataclasses import dataclass

import control
import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from random_loops import grows, random_loop
from support import load_quietly

import armwright as aw
from armwright.linear.system import held

INERTIA, T = 0.5, 2e-3
WHEEL = load_quietly(
    f"""<robot name="wheel"><link name="base"/><link name="wheel"><inertial><mass value="1"/>
    <inertia ixx="0.3" iyy="0.3" izz="{INERTIA}" ixy="0" ixz="0" iyz="0"/></inertial></link>
    <joint name="axle" type="continuous"><parent link="base"/><child link="wheel"/><axis xyz="0 0 1"/>
    </joint></robot>"""
)
ARM, POSE = aw.two_link(), np.array([0.3, 0.8])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_single_joint_has_the_margins_of_python_control(seed):
    """The loop is built from textbook transfer functions, with nothing of ours."""
    random, z, late = np.random.default_rng(seed), control.tf([1, 0], 1, T), seed % 3
    kp, ki, kd, damping = random.uniform([200, 500, 10, 0.1], [2000, 5000, 40, 2])
    position = control.c2d(control.tf(1, [INERTIA, damping, 0]), T)
    velocity = control.c2d(control.tf(1, [INERTIA, damping]), T)
    frequency = np.geomspace(0.1, 0.999 * np.pi / T, 3000)
    at = np.exp(1j * frequency * T)
    rate = ((z - 1) / (T * z))(at) * position(at) if seed % 2 else velocity(at)
    L = ((kp + ki * T * z / (z - 1))(at) * position(at) + kd * rate) / at ** (late + 1)
    gains, phases, *_ = control.stability_margins(control.frd(L, frequency), returnall=True)

    arm = WHEEL.with_drives(damping=damping)
    setup = aw.Setup(control_period=T, delay=(late + 1) * T, encoder_step=1e-5 * (seed % 2))
    ours = aw.margins(arm, aw.PID(arm, kp=kp, ki=ki, kd=kd), [0.0], setup=setup)
    assert ours.stable
    assert ours.gain == pytest.approx(gains[gains > 1].min(), rel=1e-4)
    assert ours.gain_reduction == pytest.approx(gains[gains < 1].max(), rel=1e-3)
    assert np.degrees(ours.phase) == pytest.approx(phases.min(), rel=1e-4)
    np.testing.assert_allclose(control.ss(*ours.loop.open_loop, T)(at[1000:]), L[1000:], rtol=1e-6)


@pytest.mark.parametrize("seed", [1, 5, 14])
def test_the_simulator_turns_unstable_at_the_delay_margin(seed):
    arm, law, q, setup = loop = random_loop(seed)
    delay = aw.margins(arm, law, q, setup=setup).delay
    assert not grows(*loop, 0.975 * delay, 6.0)
    assert grows(*loop, 1.025 * delay, 6.0)


@pytest.mark.parametrize("servo", [None, aw.Servo(300.0, 20.0, back_emf=2.0, delay=[1e-3, 4e-3])])
def test_the_closed_loop_follows_a_small_step_as_the_simulator_does(servo):
    arm = ARM.with_drives(rotor_inertia=0.3, stiffness=5e3, spring_damping=3.0, damping=0.5)
    pressed = aw.Plane(arm.pose(POSE)[:3, 3] + [0, 1e-3, 0], (0, 1, 0), stiffness=2e3)
    contact = {"planes": [pressed], "wrenches": {None: [0, -2.0, 0, 0, 0, 0]}}  # which balance
    setup = aw.Setup(control_period=T, delay=3e-3, encoder="link", servo=servo, **contact)
    law, step = aw.PID(arm, kp=200, ki=100, kd=[10, 4]), np.array([1e-6, -2e-6])
    inputs = np.tile(np.pad(step, (0, 6)), (101, 1)) * (np.arange(101) >= 2)[:, None]

    def moved(size):
        def reference(t):
            return aw.Reference(POSE + size * np.outer(t > 1.9 * T, step), *np.zeros((2, len(t), 2)))

        return aw.simulate(arm, law, reference, 100 * T, setup=setup, optimise=False).q[::2]

    closed = aw.linearise(arm, law, POSE, setup=setup).closed_loop
    expected = scipy.signal.dlsim((*closed, closed.dt), inputs)[1]
    np.testing.assert_allclose(moved(1.0) - moved(0.0), expected, atol=0.02 * np.abs(expected).max())


def test_an_elastic_drive_rings_at_its_closed_form():
    arm = WHEEL.with_drives(rotor_inertia=0.2, stiffness=1e4, spring_damping=1.0)
    loop = aw.linearise(arm, None, [0.0])
    reduced = 1 / (1 / INERTIA + 1 / 0.2)
    assert loop.plant.modes.frequency == pytest.approx([np.sqrt(1e4 / reduced)])
    assert loop.plant.modes.damping == pytest.approx([0.5 / np.sqrt(1e4 * reduced)])
    assert not loop.stable
    np.testing.assert_allclose(held(loop.plant, 0.05)[0], scipy.linalg.expm(0.05 * loop.plant.A), atol=1e-10)


def test_bandwidth_and_relative_gains_have_their_closed_forms():
    """(2 w s + w²) / (s + w)² is 3 dB down at 2.48 w. A rigid arm's array is M ∘ M⁻¹."""
    arm = ARM.with_gravity([0, 0, 0])
    margins, M = aw.margins(arm, aw.ComputedTorque(arm), POSE, 1e-5), arm.mass_matrix(POSE)
    assert margins.bandwidth == pytest.approx([2.48 * 15] * 2, rel=2e-3)
    assert np.degrees(margins.phase) == pytest.approx(76.35, abs=0.05)
    np.testing.assert_allclose(margins.relative_gains, M * np.linalg.inv(M), rtol=1e-6)


@pytest.mark.parametrize("kind", [aw.ComputedTorque, aw.MomentumObserver])
def test_dry_and_square_root_friction_give_no_fast_poles(kind):
    arm = WHEEL.with_drives(friction=2.0, stiction=1.0, root_friction=0.6, load_friction=0.1)
    loop = aw.linearise(arm, kind(arm), [0.0])
    assert np.sort(loop.plant.poles.real) == pytest.approx([-0.3 / INERTIA, 0.0], abs=1e-6)
    assert loop.stable and np.abs(loop.closed_loop.poles).max() < 100


def test_gravity_sets_the_least_gain():
    """Upright, a PD's stiffness must exceed that of gravity."""
    up = np.array([np.pi / 2, 0.0])
    margins = aw.margins(ARM, aw.PID(ARM, kp=100, ki=0, kd=20, gravity=False), up)
    assert margins.gain_reduction == pytest.approx(9.81 * np.linalg.eigvalsh([[3, 1], [1, 1]])[1] / 100, 1e-3)
    weak = aw.margins(ARM, aw.PID(ARM, kp=30, ki=0, kd=20, gravity=False), up)
    assert (weak.stable, weak.delay, weak.phase, weak.gain, weak.weakest_joint) == (False, 0, 0, 1, "joint1")
    assert "unstable" in weak.report().page() and "Bode" in margins.report().page()


@dataclass(frozen=True, eq=False)
class Relay(aw.Controller):
    def step(self, memory, state, ref, dt):
        return np.sign(ref.q - state.q) - state.qd, memory


@dataclass(frozen=True, eq=False)
class EveryTenth(aw.Controller):
    def initial_memory(self, state):
        return 0.0, np.zeros(2)

    def step(self, memory, state, ref, dt):
        count, tau = memory
        tau = np.where(count < 0.5, 100 * (ref.q - state.q) - 20 * state.qd, tau)
        return tau, (np.where(count > 8.5, 0.0, count + 1), tau)


@pytest.mark.parametrize(
    ("law", "q", "setup", "words"),
    [
        (lambda t, state, ref: [0, 0], POSE, {}, "Only a controller"),
        (Relay(ARM), POSE, {}, "jumps with the position"),
        (EveryTenth(ARM), POSE, {}, "from step to step"),
        (aw.PID(ARM), [0.0], {}, "one pose of 2 joints"),
        (aw.PID(ARM, kp=np.ones((3, 1))), POSE, {}, "batch"),
        (aw.PID(ARM), POSE, {"delay": 10.0}, "at most 1000"),
        (aw.PID(ARM), POSE, {"holds_gravity": True}, "added twice"),
    ],
)
def test_what_has_no_linear_model_is_refused(law, q, setup, words):
    with pytest.raises(aw.InputError, match=words):
        aw.margins(ARM, law, q, setup=aw.Setup(**setup))
