"""MJCF, read and written, against MuJoCo."""

import struct
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import mujoco
import numpy as np
import pytest
from support import ROBOTS, URDFS, WITHOUT_INERTIAS, assert_close, load_quietly, needs_shared, random_urdf

import armwright as aw

FEATURES = Path(__file__).parent / "features.xml"


def without_meshes(path):
    spec = mujoco.MjSpec.from_file(str(path))
    spec.compiler.fusestatic = False
    for element in [*(geom for geom in spec.geoms if geom.meshname), *spec.meshes, *spec.textures]:
        spec.delete(element)
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    return spec.compile()


def assert_agrees_with_mujoco(robot, model, tolerance=1e-9):
    """Equalities are applied here: MuJoCo's positions are G q + offset."""
    names = [model.joint(i).name for i in range(model.njnt)]
    G, offset = (
        np.array([[float(name == free) for free in robot.joint_names] for name in names]),
        np.zeros(model.nq),
    )
    for _ in range(model.neq):
        for y, x, (a0, a1, *_) in zip(model.eq_obj1id, model.eq_obj2id, model.eq_data, strict=True):
            G[y], offset[y] = a1 * G[x], model.qpos0[y] + a0 + a1 * (offset[x] - model.qpos0[x])
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT | mujoco.mjtDisableBit.mjDSBL_CONTACT
    data = mujoco.MjData(model)
    for q, qd, qdd in np.random.default_rng(0).uniform(-1, 1, (3, 3, robot.dof)):
        data.qpos, data.qvel, data.qacc = G @ q + offset, G @ qd, G @ qdd
        mujoco.mj_inverse(model, data)
        tau = G.T @ (data.qfrc_inverse + model.dof_frictionloss * np.sign(data.qvel))
        assert_close(robot.inverse_dynamics(q, qd, qdd), tau, tolerance)
    frames = [*map(data.body, range(1, model.nbody)), *map(data.site, range(model.nsite))]
    for frame in [frame for frame in frames if frame.name][-12:]:
        pose = robot.pose(q, frame.name)
        assert_close(pose[:3], np.column_stack([frame.xmat.reshape(3, 3), frame.xpos]), tolerance)


@needs_shared
@pytest.mark.parametrize(
    "name", ["panda/panda", "fr3/fr3", "fr3/scene", "ur5e/ur5e", "aloha/aloha", "aloha/scene"]
)
def test_real_files_agree_with_mujoco(name):
    path = ROBOTS / f"mjcf_{name}.xml"
    assert_agrees_with_mujoco(aw.load(path), without_meshes(path))


@needs_shared
def test_a_real_gripper_is_held():
    text = (ROBOTS / "mjcf_2f85/2f85.xml").read_text().replace('type="mesh"', 'type="mesh" mass="0"')
    with pytest.warns(aw.ArmwrightWarning) as said:
        robot = aw.load("ur5e").with_attached(text, prefix="hand_")
    assert any("linkage in its gripper" in str(warning.message) for warning in said)
    assert (robot.dof, robot.tip) == (6, "hand_pinch")


@needs_shared
def test_a_tendons_actuator_limits_the_fingers():
    assert aw.load(ROBOTS / "mjcf_panda/panda.xml").limits.effort.tolist() == [87] * 4 + [12] * 3 + [100]


def test_anchors_references_and_actuators():
    robot = aw.load(FEATURES)
    assert_agrees_with_mujoco(robot, without_meshes(FEATURES))
    assert (robot.joint_names, robot.tip) == (("pan", "tilt", "ram"), "tcp")
    assert robot.limits.effort.tolist() == [100, 7, 40]


def edited(old, new):
    text = FEATURES.read_text()
    assert old in text
    return text.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('density="0"', "", "line 13.*'upper' comes from absent.stl, which is missing.*<inertial>"),
        ("fusestatic", 'settotalmass="3" fusestatic', "'base' comes from absent.stl"),
        ('axis="1 0 0" ref="10"', 'type="ball"', "'roll'.*ball joint.*three revolute"),
        ("-2 0 0 0", "-2 1 0 0", "'roll' follows 'pan' along a curve"),
        ("<equality>", '<equality><weld body1="rod" body2="base"/>', "<weld>.*closes a loop"),
        ('mass="0.7"', 'mass="0,7"', "line 17.*mass"),
        ('mass="0.7"', 'mass="nan"', "line 17.*must be numbers"),
        ("<option", '<include file="gone.xml"/><option', "gone.xml does not exist"),
    ],
)
def test_what_cannot_be_modelled_is_refused(old, new, cause):
    with pytest.raises(aw.DescriptionError, match=cause):
        aw.load(edited(old, new))


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('name="ram"', 'name="ram" stiffness="3 1"', "stiffness of joint 'ram'"),
        ('name="rod"', 'name="rod" gravcomp="1"', "gravity compensation of body 'rod'"),
        ("<option", '<option viscosity="0.1"', "viscosity"),
        ('euler="30 10 0">', 'euler="30 10 0"><freejoint/><geom size="0.1"/>', "'base' is a free base"),
        ('site name="tcp"', 'site name="rod"', "its frame is 'rod_site'"),
    ],
)
def test_the_user_is_told_what_was_ignored(old, new, told):
    with pytest.warns(aw.ArmwrightWarning, match=told):
        assert aw.load(edited(old, new)).dof == 3


def test_includes_and_encodings(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/arm.xml").write_text(FEATURES.read_text(), encoding="utf-16")
    (tmp_path / "parts/all.xml").write_text('<mujoco><include file="arm.xml"/></mujoco>')
    (tmp_path / "scene.mjcf").write_text('<mujoco><include file="parts/all.xml"/></mujoco>')
    robot = aw.load(tmp_path / "scene.mjcf")
    assert robot.model == aw.load(FEATURES).model
    with pytest.raises(aw.InputError, match="is an input"):
        aw.save(robot, tmp_path / "parts/arm.xml")
    (tmp_path / "parts/arm.xml").write_text('<mujoco>\n<include file="all.xml"/></mujoco>')
    with pytest.raises(aw.DescriptionError, match=r"arm\.xml, line 2.*cycle"):
        aw.load(tmp_path / "scene.mjcf")


def test_an_attached_model(tmp_path):
    (tmp_path / "arm.xml").write_text(FEATURES.read_text())
    (tmp_path / "cell.xml").write_text(
        '<mujoco><asset><model name="arm" file="arm.xml"/></asset>'
        '<worldbody><body><attach model="arm" body="base" prefix="a/"/></body></worldbody></mujoco>'
    )
    robot = load_quietly(tmp_path / "cell.xml", gravity=[1, 0, -9])
    assert aw.diff(robot, FEATURES, tolerance=1e-12).same


def test_a_mesh_that_exists_gives_inertia_and_survives_conversion(tmp_path):
    corners = np.array([[0, 0, 0], [0.3, 0, 0], [0, 0.2, 0], [0, 0, 0.1]])
    faces = [
        struct.pack("<12fH", 0, 0, 0, *corners[[*face]].flat, 0)
        for face in ((0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3))
    ]
    (tmp_path / "absent.stl").write_bytes(bytes(80) + struct.pack("<I", 4) + b"".join(faces))
    (tmp_path / "arm.xml").write_text(edited('density="0"', 'pos="0.1 0 0"').replace('fusestatic="true"', ""))
    robot, original = aw.load(tmp_path / "arm.xml"), mujoco.MjModel.from_xml_path(str(tmp_path / "arm.xml"))
    assert_agrees_with_mujoco(robot, original)

    (tmp_path / "out").mkdir()
    aw.save(robot, tmp_path / "out/arm.urdf")
    aw.save(aw.load(tmp_path / "out/arm.urdf"), tmp_path / "out/arm.xml")
    saved = mujoco.MjModel.from_xml_path(str(tmp_path / "out/arm.xml"))
    assert_close(*(model.geom_pos[model.geom_dataid >= 0] for model in (saved, original)), 1e-6)


def test_a_base_of_unknown_inertia_cannot_be_attached():
    with pytest.raises(aw.InputError, match="'base' comes from a missing mesh"):
        aw.load("ur5e").with_attached(FEATURES)
    whole = aw.load("ur5e").with_attached(edited('mesh="cover"/>', 'mesh="cover" mass="0"/>'), prefix="a_")
    assert (whole.tip, "a_features_base" in whole.frame_names) == ("a_tcp", True)


def test_without_mujoco_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(aw.ArmwrightError, match=r'pip install "\.\[mjcf\]"'):
        aw.load(FEATURES)


@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
@pytest.mark.parametrize("path", URDFS)
def test_mujoco_agrees_with_what_we_write(path, tmp_path):
    robot = load_quietly(path)
    if path.parent.name in WITHOUT_INERTIAS:
        with pytest.raises(aw.DescriptionError, match="none is invented for 'link_1'"):
            aw.save(robot, tmp_path / "arm.xml")
        assert not list(tmp_path.iterdir())
    else:
        aw.save(robot, tmp_path / "arm.xml")
        assert_agrees_with_mujoco(robot, mujoco.MjModel.from_xml_path(str(tmp_path / "arm.xml")))


@pytest.mark.parametrize("seed", range(4))
def test_mujoco_agrees_with_random_edited_trees(seed, tmp_path):
    robot = aw.load(random_urdf(seed, 8, mimic=True, drives=True)).with_payload(1.5, [0, 0.1, 0], frame="tip")
    robot = robot.with_base([0.1, 0.2, 0.3]).with_gravity([3, 0, -4])
    aw.save(robot, tmp_path / "arm.xml")
    assert_agrees_with_mujoco(robot, mujoco.MjModel.from_xml_path(str(tmp_path / "arm.xml")))


@pytest.mark.filterwarnings("ignore:.*which is missing")
def test_meshes_that_mujoco_cannot_open_come_back_in_urdf(tmp_path):
    with pytest.warns(aw.ArmwrightWarning, match="2 meshes"):
        aw.save(aw.load(FEATURES), tmp_path / "arm.xml")
    aw.save(aw.load(tmp_path / "arm.xml"), tmp_path / "arm.urdf")
    assert [mesh.get("filename") for mesh in ET.parse(tmp_path / "arm.urdf").iter("mesh")] == [
        "absent.stl"
    ] * 2


@pytest.mark.parametrize(("name", "cause"), [("two_link", "none is invented"), ("puma560", "no real body")])
def test_inertias_that_mujoco_refuses_are_not_repaired(name, cause, tmp_path):
    with pytest.raises(aw.DescriptionError, match=f"{cause}.*URDF"):
        aw.save(aw.load(name), tmp_path / "arm.xml")


def three_joints(rest):
    bodies = "".join(f'<body pos="0.2 0 0"><joint name="{name}"/><geom size="0.1"/>' for name in "xyz")
    return f"<mujoco><worldbody>{bodies}</body></body></body></worldbody>{rest}</mujoco>"


@pytest.mark.parametrize("order", [1, -1])
def test_limits_pass_up_a_chain_of_equalities_in_any_order(order):
    rules = [
        '<joint joint1="y" joint2="x" polycoef="0 2"/>',
        '<joint joint1="z" joint2="y" polycoef="0 -3"/>',
    ]
    motor = '<actuator><motor joint="z" forcerange="-1 1"/></actuator>'
    text = three_joints(f'<compiler angle="radian"/><equality>{"".join(rules[::order])}</equality>{motor}')
    limits = aw.load(text.replace('name="z"', 'name="z" range="-6 12"')).limits
    assert_close([*limits.lower, *limits.upper, *limits.effort], [-2, 1, 6])


@pytest.mark.parametrize(
    "rest",
    [
        '<option actuatorgroupdisable="1"/><actuator><motor joint="x" forcerange="-5 5"/>'
        '<motor joint="x" group="1" forcerange="-50 50"/></actuator>',
        '<tendon><fixed name="t" actuatorfrclimited="true" actuatorfrcrange="-2 2">'
        '<joint joint="x" coef="3"/>'
        '</fixed></tendon><actuator><motor tendon="t" forcerange="-9 9"/><motor tendon="t"/></actuator>',
    ],
)
def test_the_effort_limit_is_what_mujocos_actuators_can_give(rest):
    data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(three_joints(rest)))
    data.ctrl = 1e6
    mujoco.mj_forward(model, data)
    assert_close(aw.load(three_joints(rest)).limits.effort[0], data.qfrc_actuator[0])


def test_a_motors_own_friction_is_told_and_a_tendon_equality_refused():
    motor = '<actuator><dcmotor joint="x" motorconst="0.05" resistance="2" cogging="0.1 3 0"/></actuator>'
    with pytest.warns(aw.ArmwrightWarning, match="cogging"):
        aw.load(three_joints(motor))
    tendon = '<tendon><fixed name="t"><joint joint="x" coef="1"/><joint joint="y" coef="1"/></fixed></tendon>'
    with pytest.raises(aw.DescriptionError, match="Write it as <joint> equalities"):
        aw.load(three_joints(f'{tendon}<equality><tendon tendon1="t"/></equality>'))
