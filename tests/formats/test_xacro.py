"""Xacro, without ROS."""

import numpy as np
import pytest
import xacrodoc
from support import ROBOTS, Reference, assert_close, needs_shared

import armwright as aw

UR = "ur_description/urdf/ur.urdf.xacro"
XARM = "xarm_description/urdf/xarm_device.urdf.xacro"


@needs_shared
@pytest.mark.parametrize(
    ("file", "arguments", "dof", "tip"),
    [
        (UR, {"name": "ur", "ur_type": "ur5e"}, 6, "tool0"),
        (UR, {"name": "ur", "ur_type": "ur10e"}, 6, "tool0"),
        ("franka_description/robots/fr3/fr3.urdf.xacro", {}, 8, "fr3_hand_tcp"),
        (XARM, {}, 7, "link_eef"),
        (XARM, {"dof": 6, "add_gripper": True}, 7, "link_tcp"),
    ],
)
def test_real_files_agree_with_pinocchio(file, arguments, dof, tip):
    robot = aw.load(ROBOTS / file, xacro_args=arguments).rigid()
    assert (robot.dof, robot.tip) == (dof, tip)
    subargs = {name: str(value).lower() for name, value in arguments.items()}
    text = xacrodoc.XacroDoc.from_file(ROBOTS / file, subargs=subargs, resolve_packages=False).dom.toxml()
    reference = Reference(text, robot.joint_names)
    q, qd, qdd = np.random.default_rng(0).uniform(-2, 2, (3, dof))
    assert_close(robot.pose(q), reference.pose(q, tip))
    assert_close(robot.inverse_dynamics(q, qd, qdd), reference.inverse_dynamics(q, qd, qdd))


def xacro(body):
    return f'<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{body}</robot>'


def workspace(folder, scale=1, parts="parts"):
    """An arm that includes a file beside it, and one from another package."""
    for name in "arm", parts:
        (folder / name).mkdir(parents=True)
    (folder / parts / "scale.xacro").write_text(xacro(f'<xacro:property name="scale" value="{scale}"/>'))
    (folder / "arm/links.xacro").write_text(xacro('<link name="a"/><link name="b"/>'))
    (folder / "arm/arm.xacro").write_text(
        xacro(
            '<xacro:include filename="links.xacro"/>'
            '<xacro:include filename="$(find parts)/scale.xacro"/>'
            '<joint name="j" type="continuous"><parent link="a"/><child link="b"/>'
            '<origin xyz="${scale * $(arg length)} 0 0"/></joint>'
        ),
        encoding="utf-16",
    )
    return folder / "arm/arm.xacro"


def test_each_load_uses_the_packages_beside_its_own_file(tmp_path):
    for scale in 1, 2:
        robot = aw.load(workspace(tmp_path / str(scale), scale), xacro_args={"length": 0.5})
        assert robot.pose([0])[0, 3] == 0.5 * scale
    with pytest.raises(aw.InputError, match="is an input"):
        aw.save(robot, tmp_path / "2/arm/links.xacro", format="urdf")


def test_a_package_elsewhere_is_given_by_its_folder(tmp_path):
    path = workspace(tmp_path, parts="renamed")
    with pytest.raises(aw.DescriptionError, match=r"'parts' was not found.*packages="):
        aw.load(path, xacro_args={"length": 1})
    assert aw.load(path, xacro_args={"length": 1}, packages={"parts": tmp_path / "renamed"}).dof == 1


def test_missing_and_misspelt_arguments_are_refused(tmp_path):
    path = workspace(tmp_path)
    with pytest.raises(aw.DescriptionError, match=r"length.*xacro_args="):
        aw.load(path)
    with pytest.raises(aw.InputError, match="Did you mean 'length'"):
        aw.load(path, xacro_args={"length": 1, "lenght": 2})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('<xacro:macro name="m"><xacro:m/></xacro:macro><xacro:m/>', "without end"),
        ('<link name="${1 / 0}"/>', "division by zero"),
        ("<xacro:absent/>", "unknown macro name"),
    ],
)
def test_a_failing_file_raises_our_error(body, cause):
    with pytest.raises(aw.DescriptionError, match=cause):
        aw.load(xacro(body), xacro_args={})
