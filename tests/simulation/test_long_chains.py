"""Chains too long to form their mass matrix, against Pinocchio and finite differences."""

from unittest import mock

import numpy as np
import pytest
from support import Reference, assert_close, random_urdf

import armwright as aw
from armwright.backends.operation import Operation
from armwright.mechanics import mass_solver
from armwright.mechanics.mass_solver import UnformedMass, mass_in_drives
from armwright.robot.sampling import mass_matrices
from armwright.simulation.differentiable import stepped
from armwright.simulation.integrator import sliding_velocity
from armwright.trace import Argument, trace

JOINTS = 22


def chain(seed, joints=JOINTS):
    text = random_urdf(seed, joints, chain=True, drives=True, kinds=["revolute", "revolute", "prismatic"])
    robot = aw.load(text)
    return robot, Reference(text, robot.joint_names)


@pytest.mark.parametrize("seed", range(3))
def test_friction_holds_some_joints_and_lets_the_others_slide(seed):
    (robot, reference), rng = chain(seed), np.random.default_rng(seed)
    q, momentum = rng.normal(size=(2, JOINTS))
    diagonal, bound = rng.uniform(0.1, 1.5, (2, JOINTS))
    mass = mass_in_drives(robot.model, q, diagonal)
    assert isinstance(mass, UnformedMass)
    v, modes = sliding_velocity(robot.model, mass, momentum, bound, np.zeros(JOINTS))
    impulse, stuck = momentum - (reference.mass_matrix(q) + np.diag(diagonal)) @ v, v == 0.0
    assert 2 < stuck.sum() < JOINTS - 2 and (modes == np.sign(v)).all()
    assert (np.abs(impulse) <= bound)[stuck].all()
    assert_close(impulse[~stuck], (bound * modes)[~stuck])


def test_twin_limbs_stick_and_slide_as_with_the_matrix_formed(monkeypatch):
    def run(twins):
        law = aw.PID(twins, kp=20.0, ki=0.0, kd=2.0, gravity=False)
        return aw.simulate(twins, law, np.linspace(-1, 1, 8), 0.2, q0=np.zeros(8), optimise=False).qd

    limb = chain(2, 4)[0].with_gravity([0, 0, 0]).with_drives(friction=5.0, rotor_inertia=0.1)
    twins = limb.with_attached(limb, "l0", prefix="other_")
    formed = run(twins)
    assert (formed[-1] == 0).any() and formed[-1].any()
    monkeypatch.setattr(mass_solver, "_TOO_DEEP_TO_FORM", 0.0)
    with mock.patch.object(mass_solver, "factorise", side_effect=AssertionError("The matrix was formed.")):
        assert_close(run(twins.with_limits(velocity=1e3)), formed)  # another model, so it is traced again


def test_sampled_mass_matrices():
    (robot, reference), poses = chain(0), np.random.default_rng(0).normal(size=(3, JOINTS))
    rotors = np.linspace(0.1, 1, JOINTS)
    expected = [reference.mass_matrix(q) + np.diag(rotors) for q in poses]
    assert_close(mass_matrices(robot.with_drives(rotor_inertia=rotors), poses), expected)


def arguments(joints):
    return [Argument(name, (joints,)) for name in ("q", "qd", "tau")] + [
        Argument(x, ()) for x in ("dt", "creep")
    ]


def test_the_gradient_of_a_step_in_which_joints_creep_and_slide():
    robot, rng = chain(1)[0].with_drives(friction=4.0).with_gravity([0, 0, -0.5]), np.random.default_rng(0)
    state, weights = rng.normal(size=(3, JOINTS)) * [[0.5], [0.02], [5.0]], rng.normal(size=(2, JOINTS))
    step = robot.kernel(stepped, arguments(JOINTS))
    creeping = np.abs(step(*state, 1e-3, 0.01)[1]) < 0.01
    assert 2 < creeping.sum() < JOINTS - 2
    pullback = Operation.of(step).pullback((True, True, True, False, False))
    gradient = np.array(pullback.run([*state, 1e-3, 0.01, *weights], raises=True))
    for part in np.eye(3)[:, :, None]:
        nudge = 1e-7 * part * rng.normal(size=JOINTS) * [[1.0], [1.0], [1e3]]
        change = np.subtract(step(*(state + nudge), 1e-3, 0.01), step(*(state - nudge), 1e-3, 0.01)) / 2
        assert np.sum(gradient * nudge) == pytest.approx(np.sum(weights * change), rel=1e-5, abs=0)


def test_the_code_of_a_step_grows_linearly():
    def nodes(joints):
        model = chain(0, joints)[0].model
        return len(trace(lambda *given: stepped(model, *given), arguments(joints)).live)

    assert nodes(2 * JOINTS) < 2.2 * nodes(JOINTS)
