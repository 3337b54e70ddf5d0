"""What is saved comes back the same, for us and for other readers."""

import xml.etree.ElementTree as ET
from dataclasses import astuple
from pathlib import Path

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import RigidTransform, Rotation
from support import (
    ROBOTS,
    URDF_PATHS,
    URDFS,
    WITHOUT_INERTIAS,
    Reference,
    assert_close,
    random_urdf,
)

import armwright as aw
from armwright.mechanics.dynamics import inverse_dynamics
from armwright.mechanics.kinematics import body_poses

HERE = Path(__file__).parent
OTHERS = [
    *(path for name in ("panda", "fr3", "ur5e", "aloha") for path in ROBOTS.glob(f"mjcf_{name}/{name}.xml")),
    *sorted(ROBOTS.glob("sdf_*/*.sdf")),
    *ROBOTS.glob("franka_description/robots/fr3/fr3.urdf.xacro"),
    HERE / "features.xml",
    HERE / "nested.sdf",
    *("ur5e", "panda", "scara", "puma560", "two_link"),
]
REFUSED_BY_MUJOCO = {*WITHOUT_INERTIAS, "puma560", "two_link"}
pytestmark = pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")


def name_of(source):
    return source if isinstance(source, str) else source.parent.name


def frame_poses(model, q):
    bodies = body_poses(model, q)
    return {name: (bodies[frame.body] @ frame.placement).matrix() for name, frame in model.frames.items()}


def assert_same(copy, robot):
    assert (copy.name, copy.joint_names, copy.tip) == (robot.name, robot.joint_names, robot.tip)
    np.testing.assert_array_equal(astuple(copy.limits), astuple(robot.limits))
    q, qd, qdd = np.random.default_rng(0).uniform(-2, 2, (3, robot.dof))
    assert_close(inverse_dynamics(copy.model, q, qd, qdd), inverse_dynamics(robot.model, q, qd, qdd), 1e-12)
    poses = frame_poses(copy.model, q)
    for name, pose in frame_poses(robot.model, q).items():
        assert_close(poses[name], pose, 1e-12)


def assert_pinocchio_agrees(path, robot):
    reference = Reference(path, robot.joint_names)
    reference.model.gravity.linear = np.array(robot.gravity)
    q, qd, qdd = np.random.default_rng(0).uniform(-2, 2, (3, robot.dof))
    assert_close(inverse_dynamics(robot.rigid().model, q, qd, qdd), reference.inverse_dynamics(q, qd, qdd))
    for name, pose in frame_poses(robot.model, q).items():
        assert_close(pose, reference.pose(q, name))


@pytest.mark.parametrize("source", [*URDF_PATHS.values(), *OTHERS], ids=name_of)
def test_save_and_reload(source, tmp_path):
    robot = aw.load(source)
    for name in ["arm.urdf"] if name_of(source) in REFUSED_BY_MUJOCO else ["arm.urdf", "arm.xml"]:
        aw.save(robot, tmp_path / name)
        assert_same(aw.load(tmp_path / name), robot)
    assert_pinocchio_agrees(tmp_path / "arm.urdf", robot)


@pytest.mark.parametrize("seed", range(6))
def test_every_edit_is_saved(seed, tmp_path):
    rng = np.random.default_rng(seed)
    turn = Rotation.from_euler("xyz", [0.3, np.pi / 2 - (seed % 3) * 1e-9, 0.5])  # at and near gimbal lock
    pose = RigidTransform.from_components(rng.normal(size=3), turn)
    robot = aw.load(random_urdf(seed, 8, mimic=True, drives=True), tip="tip", gravity=[1, 2, -3])
    robot = robot.with_attached(random_urdf(seed + 9, 3, mimic=True), pose=pose, prefix="hand_")
    robot = (
        robot.with_locked({"j1": 0.4}).with_tool(pose).with_base(pose).with_payload(2, [0, 0, 0.1], [0.1] * 3)
    )
    robot = robot.with_joint_order(rng.permutation(robot.joint_names).tolist())
    for name in "arm.urdf", "arm.xml":
        aw.save(robot, tmp_path / name)
        assert_same(aw.load(tmp_path / name), robot)
    assert_pinocchio_agrees(tmp_path / "arm.urdf", robot)


@pytest.mark.parametrize("path", URDFS)
def test_an_unedited_urdf_keeps_all_that_it_held(path, tmp_path):
    aw.save(aw.load(path), tmp_path / "copy.urdf")
    saved, original = (
        ET.canonicalize(from_file=file, strip_text=True) for file in (tmp_path / "copy.urdf", path)
    )
    assert saved == original


def test_comments_undeclared_prefixes_and_odd_names_survive(tmp_path):
    text = (HERE / "quirks/namespace_undeclared.urdf").read_text().replace("<gazebo", "<!-- mine --><gazebo")
    robot = aw.load(text).with_tool([0, 0, 1], name='<a & "b">')
    aw.save(robot, tmp_path / "copy.urdf")
    saved = (tmp_path / "copy.urdf").read_text()
    assert "<!-- mine -->" in saved
    assert "<!-- Expected: loads as it does in ROS" in saved
    assert '<acme:probe acme:rate="10" />' in saved
    assert_same(aw.load(tmp_path / "copy.urdf"), robot)


def test_a_massless_link_between_joints_survives_mjcf(tmp_path):
    text = (HERE / "quirks/massless_link.urdf").read_text()
    robot = aw.load(text.replace('<origin xyz="0 0 0"/>', '<origin xyz="0.1 0.2 0" rpy="1 2 3"/>'))
    aw.save(robot, tmp_path / "arm.xml")
    assert_same(aw.load(tmp_path / "arm.xml"), robot)


def test_drives_that_were_dropped_stay_dropped(tmp_path):
    transmission = (
        '<transmission><joint name="j1"/><actuator><drake:rotor_inertia value="2"/></actuator></transmission>'
    )
    robot = aw.load(random_urdf(0, drives=True).replace("</robot>", f"{transmission}</robot>")).rigid()
    aw.save(robot, tmp_path / "copy.urdf")
    assert {joint.drive for joint in aw.load(tmp_path / "copy.urdf").description.joints} == {aw.Drive()}


def test_mujoco_loads_our_urdf_with_its_extension(tmp_path):
    aw.save(aw.load("ur5e").with_gravity([0, 0, -1]), tmp_path / "arm.urdf")
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "arm.urdf"))
    data = mujoco.MjData(model)
    data.qpos = q = np.arange(6.0)
    mujoco.mj_forward(model, data)
    assert_close(aw.load("ur5e").gravity_torque(q), data.qfrc_bias)


def test_the_extension_is_versioned_and_survives_xml_tools(tmp_path):
    aw.save(aw.two_link(), tmp_path / "arm.urdf")
    text = ET.tostring(ET.parse(tmp_path / "arm.urdf").getroot(), encoding="unicode")
    assert "ns0:extension" in text
    assert aw.load(text).gravity.tolist() == [0, -9.81, 0]
    with pytest.raises(aw.DescriptionError, match=r"version 2.*Upgrade"):
        aw.load(text.replace('version="1"', 'version="2"'))


def test_inputs_are_never_overwritten_and_formats_never_guessed(tmp_path):
    aw.save(aw.load("panda"), tmp_path / "arm.urdf")
    for robot in (
        aw.load(tmp_path / "arm.urdf"),
        aw.load("ur5e").with_attached(tmp_path / "arm.urdf", prefix="p"),
    ):
        with pytest.raises(aw.InputError, match="is an input"):
            aw.save(robot, tmp_path / "arm.urdf")
    with pytest.raises(aw.InputError, match="the formats are"):
        aw.save(robot, tmp_path / "arm.sdf")


@pytest.mark.parametrize("key", ["acceleration", "drake:acceleration", "jerk"])
@pytest.mark.parametrize(("limit", "text"), [(1.5, "1.5"), (np.inf, "1e+16")])
def test_an_edited_limit_replaces_the_files_own(key, limit, text, tmp_path):
    robot = aw.load(
        f"""<robot name="r"><link name="a"/><link name="b"/><joint name="j" type="continuous">
        <parent link="a"/><child link="b"/><limit effort="1" velocity="2" {key}="8"/></joint></robot>"""
    )
    name = key.removeprefix("drake:")
    aw.save(robot.with_limits(**{name: limit}), tmp_path / "r.urdf")
    assert f' {key}="{text}"' in (tmp_path / "r.urdf").read_text()
    assert getattr(aw.load(tmp_path / "r.urdf").limits, name).tolist() == [limit]


@pytest.mark.parametrize("suffix", [".urdf", ".xml"])
def test_what_the_driver_expects_is_saved(tmp_path, suffix):
    for name, driver in (("panda", aw.Driver(0.001, True, 1000.0)), ("ur5e", aw.Driver(0.002, True))):
        aw.save(aw.load(name).with_payload(1.0), tmp_path / f"{name}{suffix}")
        assert aw.load(tmp_path / f"{name}{suffix}").description.driver == driver
