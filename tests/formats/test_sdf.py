"""SDF, against libsdformat where it is installed, the same robot's URDF, and closed forms."""

import json
import os
import subprocess
from math import inf, pi
from pathlib import Path

import numpy as np
import pytest
from support import ROBOTS, URDF_PATHS, Reference, assert_close, load_quietly, needs_shared, pin

import armwright as aw

NESTED = Path(__file__).parent / "nested.sdf"
# A Python that has libsdformat: micromamba create -p FOLDER -c conda-forge sdformat-python
SDFORMAT_PYTHON = os.environ.get("SDFORMAT_PYTHON")


def se3(x=0.0, y=0.0, z=0.0, roll=0.0, pitch=0.0, yaw=0.0):
    return pin.SE3(pin.rpy.rpyToMatrix(roll, pitch, yaw), np.array([x, y, z]))


@needs_shared
def test_the_iiwa_agrees_with_pinocchio_on_its_urdf():
    robot = load_quietly(ROBOTS / "sdf_iiwa14/iiwa14_no_collision.sdf")
    reference = Reference(URDF_PATHS["iiwa14"], robot.joint_names)
    q, qd, qdd = np.random.default_rng(0).uniform(-2, 2, (3, 7))
    assert_close(robot.pose(q), reference.pose(q, "iiwa_link_7"))
    assert_close(robot.rigid().inverse_dynamics(q, qd, qdd), reference.inverse_dynamics(q, qd, qdd))
    assert_close(robot.model.drives.rotor_inertia[0], 160**2 * 0.0001321)


@pytest.mark.skipif(not SDFORMAT_PYTHON, reason="SDFORMAT_PYTHON does not name a Python with libsdformat")
@pytest.mark.parametrize("path", [NESTED, *sorted(ROBOTS.glob("sdf_*/*.sdf"))], ids=lambda path: path.name)
def test_files_agree_with_libsdformat(path):
    """libsdformat resolves the poses, axes and inertias, and Pinocchio does the mechanics."""
    oracle = [SDFORMAT_PYTHON, "-I", NESTED.with_name("sdformat_oracle.py"), path]
    theirs = json.loads(subprocess.run(oracle, stdout=subprocess.PIPE, check=True).stdout)
    robot, model, hosts, frames = load_quietly(path).rigid(), pin.Model(), {}, {}
    for joint in theirs["joints"]:
        hosts[joint["child"]] = index, T_world_parent = hosts.get(joint["parent"], (0, se3()))
        if joint["axis"]:
            kind = pin.JointModelPrismaticUnaligned if joint["slides"] else pin.JointModelRevoluteUnaligned
            T_world_joint = pin.XYZQUATToSE3(joint["pose"])
            placement = T_world_parent.inverse() * T_world_joint
            index = model.addJoint(index, kind(*joint["axis"]), placement, joint["name"])
            hosts[joint["child"]] = index, T_world_joint
    for link in theirs["links"]:
        index, T_world_joint = hosts.get(link["name"], (0, se3()))
        T_joint_link = T_world_joint.inverse() * pin.XYZQUATToSE3(link["pose"])
        inertia = pin.Inertia(link["mass"], np.array(link["com"]), np.array(link["tensor"]))
        model.appendBodyToJoint(index, inertia, T_joint_link)
        frames[link["name"]] = index, T_joint_link

    G = np.array([[float(name == free) for free in robot.joint_names] for name in model.names[1:]])
    offset = np.zeros(model.nq)
    if path == NESTED:
        G[1], offset[1] = 0.1, 0.02 - 0.1 * 0.5
    data = model.createData()
    q, qd, qdd = np.random.default_rng(0).uniform(-1, 1, (3, robot.dof))
    assert_close(
        robot.inverse_dynamics(q, qd, qdd), G.T @ pin.rnea(model, data, G @ q + offset, G @ qd, G @ qdd)
    )
    pin.forwardKinematics(model, data, G @ q + offset)
    for name, (index, T_joint_link) in frames.items():
        assert_close(robot.pose(q, name), (data.oMi[index] * T_joint_link).homogeneous)


def test_the_frame_graph_in_closed_form():
    robot, q = aw.load(NESTED), 0.7
    model = se3(0.1, 0.2, 0.3, yaw=0.5)
    seat = se3(z=0.5, yaw=pi / 2)
    upper = model * se3(z=0.5, pitch=q) * se3(z=-0.5) * seat * se3(0.2, roll=pi / 2)
    grip = upper * se3(0.4, yaw=0.2) * se3(0.1 * (q - 0.5) + 0.02)
    assert_close(robot.pose([q], "upper"), upper.homogeneous)
    assert_close(robot.pose([q], "hand::grip"), grip.homogeneous)
    assert_close(
        robot.pose([q], "hand::palm"), (grip * se3(-0.05, roll=0.1).inverse() * se3(y=0.01)).homogeneous
    )
    assert [*robot.limits.lower, *robot.limits.velocity, *robot.limits.effort] == [-1, 3, inf]


def test_an_automatic_inertia_is_that_of_the_solids():
    solids = (
        pin.Inertia.FromBox(800 * 0.1 * 0.06 * 0.04, 0.1, 0.06, 0.04).se3Action(se3(0.01, pitch=0.3))
        + pin.Inertia.FromCylinder(1000 * pi * 0.01**2 * 0.1, 0.01, 0.1)
        + pin.Inertia.FromSphere(1000 * 4 / 3 * pi * 0.02**3, 0.02).se3Action(se3(z=0.05))
    )
    (palm,) = [link.inertia for link in aw.load(NESTED).description.links if link.name == "hand::palm"]
    assert_close([palm.mass, *palm.com], [solids.mass, *solids.lever])
    assert_close(palm.central_tensor, solids.inertia)


def tilted(version, axis=""):
    return f"""<sdf version="{version}"><model name="m"><link name="base"/>
    <link name="arm"><pose>0 0 0 {pi / 2} 0 0</pose></link>
    <joint name="arm" type="revolute"><parent>base</parent><child>arm</child>
    <axis><xyz>0 0 1</xyz>{axis}<limit><lower>-1e16</lower><upper>1e16</upper></limit></axis></joint>
    </model></sdf>"""


@pytest.mark.parametrize(
    ("text", "axis"),
    [
        (tilted("1.4"), [0, 0, 1]),
        (tilted("1.5"), [0, -1, 0]),
        (tilted("1.5", "<use_parent_model_frame>1</use_parent_model_frame>"), [0, 0, 1]),
        (tilted("1.6", "<use_parent_model_frame>false</use_parent_model_frame>"), [0, -1, 0]),
        (tilted("1.10"), [0, -1, 0]),
    ],
)
def test_the_frame_of_the_axis_depends_on_the_version(text, axis):
    robot = load_quietly(text)
    assert_close(robot.jacobian([0], "arm")[3:, 0], axis)
    assert robot.limits.upper[0] == inf


def test_a_world_gives_its_gravity():
    world = tilted("1.7").replace(
        "<model", '<world name="w"><model name="floor"><link name="f"/></model><model'
    )
    world = world.replace("</sdf>", "</world></sdf>")
    assert load_quietly(world).gravity.tolist() == [0, 0, -9.8]
    assert load_quietly(world.replace("</world>", "<gravity>0 0 -1.6</gravity></world>")).gravity[2] == -1.6


def test_an_included_model_equals_a_nested_one(tmp_path):
    before, _, rest = NESTED.read_text().partition('<model name="hand" placement_frame="grip">')
    inside, _, after = rest.partition("</model>")
    pose, _, inside = inside.partition("</pose>")
    (tmp_path / "hand").mkdir()
    (tmp_path / "hand/model.sdf").write_text(f'<sdf version="1.11"><model name="hand">{inside}</model></sdf>')
    include = (
        f"<include><uri>model://hand</uri>{pose}</pose><placement_frame>grip</placement_frame></include>"
    )
    (tmp_path / "rig.sdf").write_text(before + include + after)
    assert aw.load(tmp_path / "rig.sdf").model == aw.load(NESTED).model
    (tmp_path / "hand/model.sdf").write_text(
        f'<sdf version="1.11"><model name="hand">{include}</model></sdf>'
    )
    with pytest.raises(aw.DescriptionError, match="includes itself"):
        aw.load(tmp_path / "rig.sdf")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1.11", "1.13", "only SDF 1.4 to 1.12"),
        ('attached_to="base"><pose', 'attached_to="base"><pose relative_to="upper"', "cycle"),
        ('attached_to="base"', 'attached_to="seat"', "cycle"),
        ('relative_to="upper"', 'relative_to="uper"', "Did you mean 'upper'"),
        ('frame name="seat"', 'frame name="base"', "duplicate"),
        ("prismatic", "ball", "'wrist': a ball joint"),
        ("<child>hand::grip", "<child>upper", "'hand::palm' is not joined"),
        ("<mass>2<", "<mass>2,5<", "'upper'.*\"2,5\""),
        ("<sphere><radius>0.02</radius></sphere>", "<mesh><uri>a.stl</uri></mesh>", "'hand::palm'.*mesh"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(aw.DescriptionError, match=cause):
        aw.load(NESTED.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('<link name="upper">', '<link name="upper"><gravity>0</gravity>', "<gravity> is ignored"),
        ("<inertial><mass>4</mass></inertial>", "", "1 kg"),
    ],
)
def test_the_user_is_told_what_was_ignored_or_assumed(old, new, told):
    with pytest.warns(aw.ArmwrightWarning, match=told):
        aw.load(NESTED.read_text().replace(old, new))


def test_a_cone_of_sdf_1_12_has_its_own_inertia_and_a_cylinder_round_it():
    cone = "<geometry><cone><radius>0.1</radius><length>0.4</length></cone></geometry>"
    (link,) = aw.load(
        f"""<sdf version="1.12"><model name="m"><static>true</static><link name="c"><inertial auto="true"/>
        <collision name="c">{cone}</collision></link></model></sdf>"""
    ).description.links
    mass = 1000 * np.pi * 0.1**2 * 0.4 / 3
    across, along = mass * (3 / 20 * 0.1**2 + 3 / 80 * 0.4**2), 0.3 * mass * 0.1**2
    assert_close([link.inertia.mass, *link.inertia.com], [mass, 0, 0, -0.1])
    assert_close(link.inertia.central_tensor, np.diag([across, across, along]))
    assert (link.shapes[0].kind, link.shapes[0].size.tolist()) == ("cylinder", [0.2, 0.2, 0.4])
