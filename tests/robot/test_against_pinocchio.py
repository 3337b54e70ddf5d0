import re

import numpy as np
import pytest
from support import URDFS, WITHOUT_INERTIAS, Reference, assert_close, load_quietly, random_urdf

import armwright as aw
from armwright.mechanics import dynamics, mass
from armwright.mechanics.reframing import reframed
from armwright.mechanics.regrouping import regrouped


def check_against_pinocchio(robot, reference, has_inertias=True, largest=1e6):
    rng = np.random.default_rng(0)
    q, qd, x = rng.uniform(-2, 2, (3, 11, robot.dof))
    q[5:] *= np.where(robot.model.prismatic, 1.0, largest / 2)
    frame = robot.tip or robot.frame_names[-1]
    rigid = robot.rigid()
    cases = [
        (lambda q, *_: robot.pose(q, frame), lambda q, *_: reference.pose(q, frame)),
        (lambda q, *_: robot.jacobian(q, frame), lambda q, *_: reference.jacobian(q, frame)),
        (
            lambda q, *_: robot.jacobian(q, frame, "local"),
            lambda q, *_: reference.jacobian(q, frame, "local"),
        ),
    ]
    if has_inertias:
        cases += [
            (lambda q, *_: rigid.mass_matrix(q), lambda q, *_: reference.mass_matrix(q)),
            (
                lambda q, *_: robot.gravity_torque(q),
                lambda q, *_: reference.inverse_dynamics(q, 0 * q, 0 * q),
            ),
            (rigid.inverse_dynamics, reference.inverse_dynamics),
            (rigid.forward_dynamics, reference.forward_dynamics),
        ]
    for ours, theirs in cases:
        batch = ours(q, qd, x)
        for i, state in enumerate(zip(q, qd, x, strict=True)):
            assert_close(batch[i], theirs(*state))
            assert_close(ours(*state), theirs(*state))


@pytest.mark.parametrize("path", URDFS)
def test_real_robots(path):
    robot = load_quietly(path)
    check_against_pinocchio(
        robot, Reference(path, robot.joint_names), path.parent.name not in WITHOUT_INERTIAS
    )


@pytest.mark.parametrize(
    ("seed", "joints", "options"),
    [(1, 1, {}), (2, 5, {}), (3, 9, {}), (4, 8, {"mimic": True}), (5, 18, {"chain": True})],
)
def test_random_trees(seed, joints, options):
    text = random_urdf(seed, joints, **options)
    robot = aw.load(text)
    # Multiplying an angle of 1e6 rad for a mimic joint rounds it by 1e-10, in either library.
    check_against_pinocchio(
        robot, Reference(text, robot.joint_names), largest=1e4 if "mimic" in options else 1e6
    )


@pytest.mark.parametrize("seed", range(12))
def test_rounded_right_angles_are_kept_as_written(seed):
    """Axes that nearly cross, or are nearly parallel, in every way. The tolerance is below each rounding."""
    rng, angles = np.random.default_rng(seed), [0, 0, 1e-9, 1.57, -1.5708, 1.570796327, np.pi / 2, 3.1416]
    text = random_urdf(seed, 7, chain=seed % 3 > 0)
    text = re.sub(r'rpy="[^"]*"', lambda _: 'rpy="{} {} {}"'.format(*rng.choice(angles, 3)), text)
    text = re.sub(r'axis xyz="[^"]*"', lambda _: f'axis xyz="{rng.choice(["0 0 1", "0 -1 0"])}"', text)
    robot = aw.load(text)
    reference, (q, qd, qdd) = Reference(text, robot.joint_names), rng.uniform(-2, 2, (3, robot.dof))
    model = regrouped(reframed(robot.model))
    assert_close(dynamics.inverse_dynamics(model, q, qd, qdd), reference.inverse_dynamics(q, qd, qdd), 5e-12)
    assert_close(mass.mass_matrix(model, q), reference.mass_matrix(q), 5e-12)


def test_a_chain_with_skew_joints_is_computed_in_frames_with_one_twist_each():
    model = aw.load(random_urdf(0, 7, chain=True, kinds=["revolute"])).model
    assert [np.count_nonzero(body.placement.rotation) for body in reframed(model).bodies[1:]] == [5] * 6


def test_limbs_of_one_shape_on_a_moving_trunk():
    """Three limbs with the same kinds of joint but other numbers: two share lanes, and one is left over."""
    parts = []
    for seed, (prefix, joints) in enumerate([("", 2), ("a", 5), ("b", 5), ("c", 5)]):
        text = random_urdf(seed, joints, chain=True, kinds=["revolute"])
        if prefix:
            text = text.replace('name="j3" type="revolute"', 'name="j3" type="prismatic"')
            text = re.sub(r'"(l\d|j\d|tip|mount)"', rf'"{prefix}\1"', text)
            text = text.replace(f'<link name="{prefix}l0"/>', "").replace(f'"{prefix}l0"', '"l2"')
        parts.append(re.sub(r"</?robot[^>]*>", "", text))
    text = f'<robot name="limbs">{"".join(parts)}</robot>'
    robot = aw.load(text, tip="btip")
    check_against_pinocchio(robot, Reference(text, robot.joint_names))


def test_friction_is_felt_through_mimic_joints_and_is_zero_at_rest():
    text = random_urdf(4, 8, mimic=True, drives=True)
    robot = aw.load(text)
    reference = Reference(text, robot.joint_names)
    q, qd, qdd = np.random.default_rng(1).normal(size=(3, robot.dof))
    tau = robot.inverse_dynamics(q, qd, qdd)
    assert len(robot.model.bodies) > robot.dof
    assert_close(tau, reference.inverse_dynamics(q, qd, qdd) + reference.friction(qd))
    assert_close(robot.forward_dynamics(q, qd, tau), qdd)
    assert_close(robot.inverse_dynamics(q, 0 * qd, 0 * qd), robot.gravity_torque(q))


@pytest.mark.parametrize("joints", [4, 16])
def test_the_algorithms_also_run_on_plain_floats(joints):
    text = random_urdf(6, joints, chain=True, kinds=["revolute", "prismatic"])
    robot = aw.load(text)
    q, qd, tau = np.random.default_rng(2).normal(size=(3, robot.dof))
    expected = Reference(text, robot.joint_names).forward_dynamics(q, qd, tau)
    assert_close(dynamics.forward_dynamics(robot.model, q, qd, tau).astype(float), expected)


def test_two_link_arm_has_its_textbook_terms():
    m1, m2, l1, l2, g, (q1, q2) = 1.3, 0.7, 0.9, 0.6, 9.81, (0.4, -1.1)
    robot = aw.two_link(m1, m2, l1, l2)
    M12 = m2 * l2**2 + m2 * l1 * l2 * np.cos(q2)
    M11 = (m1 + m2) * l1**2 + 2 * M12 - m2 * l2**2
    g2 = m2 * g * l2 * np.cos(q1 + q2)
    assert_close(robot.mass_matrix([q1, q2]), [[M11, M12], [M12, m2 * l2**2]])
    assert_close(robot.gravity_torque([q1, q2]), [(m1 + m2) * g * l1 * np.cos(q1) + g2, g2])
    assert_close(robot.with_gravity([0, 1.62, 0]).gravity_torque([q1, q2])[1], -g2 * 1.62 / g)
