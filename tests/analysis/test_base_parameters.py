"""Base parameters: the published counts, and no more of them for rounded angles."""

import re

import numpy as np
import pytest
import support
from support import assert_close

import armwright as aw


def torques_match(robot, base, tolerance):
    state = np.random.default_rng(1).uniform(-2, 2, (3, 20, robot.dof))
    assert_close(base.regressor(*state) @ base.values, robot.inverse_dynamics(*state), tolerance)


@support.needs_shared
@pytest.mark.parametrize(
    ("pattern", "count", "tolerance"),
    [
        ("robots/panda/*.urdf", 43, 1e-9),
        ("logs/kuka_lwr4/robot.urdf", 43, 1e-5),
        ("robots/ur5e/*.urdf", 36, 1e-9),
        ("logs/staubli_tx40/robot.urdf", 36, 1e-5),
        ("robots/kinova_gen3/*.urdf", 43, 1e-5),
        ("robots/so101/*.urdf", 36, 1e-5),
    ],
)
def test_counts_on_real_arms(pattern, count, tolerance):
    (path,) = support.SHARED.glob(pattern)
    lock = {"panda_finger_joint1": 0.0} if "panda" in pattern else None
    robot = support.load_quietly(path, lock=lock).rigid()
    base = aw.base_parameters(robot)
    assert len(base) == count
    torques_match(robot, base, tolerance)


@support.needs_shared
def test_angles_rounded_to_two_decimals_add_none():
    text = support.URDF_PATHS["kinova_gen3"].read_text(encoding="utf-8")
    robot = aw.load(re.sub(r"(3\.14|1\.57)\d+", r"\1", text))
    base = aw.base_parameters(robot)
    assert len(base) == 43
    torques_match(robot, base, 2e-3)


@pytest.mark.parametrize("seed", [1, 2, 7, 11])
def test_random_trees_have_as_many_as_the_regressors_rank(seed):
    robot = aw.load(support.random_urdf(seed, 8, mimic=seed % 2, drives=seed > 1))
    Y = robot.regressor(*np.random.default_rng(0).normal(size=(3, 200, robot.dof)))
    Y = Y.reshape(-1, Y.shape[-1])[:, : None if seed > 1 else -3 * robot.dof]
    base = aw.base_parameters(robot)
    assert len(base) == np.linalg.matrix_rank(Y, tol=1e-9)
    torques_match(robot, base, 1e-9)


@pytest.mark.parametrize("multiplier", [0.5, -0.02])
def test_a_slow_mimic_joint_has_as_many_as_a_fast_one(multiplier):
    joint = '<joint name="j2" type="revolute">'
    text = support.random_urdf(3, 3, chain=True, kinds=["revolute"])
    robot = aw.load(text.replace(joint, f'{joint}<mimic joint="j1" multiplier="{multiplier}"/>'))
    base = aw.base_parameters(robot)
    assert len(base) == 16
    torques_match(robot, base, 1e-9)


@pytest.mark.parametrize("speed", [1e-5, 0.01, 2.0])
def test_stiction_counts_however_slow_its_range(speed):
    robot = aw.two_link().with_drives(friction=1, stiction=0.5, stribeck_velocity=speed)
    robot = robot.with_transmission([[1, 0], [0.5, 1]])
    base, (q, qd, qdd) = aw.base_parameters(robot), np.random.default_rng(0).normal(size=(3, 9, 2))
    assert base.formulas[-2:] == ("joint1.stiction", "joint2.stiction")
    assert_close(base.regressor(q, speed * qd, qdd) @ base.values, robot.inverse_dynamics(q, speed * qd, qdd))


def test_load_friction_with_no_load_is_no_base_parameter():
    names = aw.base_parameters(aw.two_link(1, 0).with_drives(load_friction=0.1)).names
    assert "joint1.load_friction" in names and "joint2.load_friction" not in names


@pytest.mark.parametrize("length", [0.002, 0.5, 40.0])
def test_the_two_link_arms_read_as_in_the_textbook_at_any_size(length):
    base = aw.base_parameters(aw.two_link(2, 3, length, length))
    assert base.names == tuple(f"link{i}.{name}" for i in (1, 2) for name in ("mx", "my", "Izz"))
    assert base.combinations["link1.Izz"] == pytest.approx({"link1.Izz": 1, "link2.m": length**2})
    assert str(base).startswith(f"link1.mx + {length:g} link2.m = {5 * length:g} kg m\n")


def test_gravity_and_drives_change_the_set():
    robot = aw.two_link()
    assert len(aw.base_parameters(robot.with_gravity([0, 0, -9.81]))) == 4
    base = aw.base_parameters(robot, drives=True)
    assert len(base) == 11
    assert base.formulas[2] == "link1.Izz + link2.m + joint1.rotor_inertia"
