"""Closed loops: locked, held in a gripper, turned into mimic joints, or refused. MuJoCo is the judge."""

import mujoco
import numpy as np
import pytest
from support import assert_close, load_quietly

import armwright as aw

pytestmark = pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
NAMES = ("crank", "rod", "rocker")
TENSOR = {"ixx": 0.01, "iyy": 0.01, "izz": 0.01, "ixy": 0, "ixz": 0, "iyz": 0}


def body(name, x, z, inner="", ref=0):
    return f"""<body name="{name}" pos="{x} 0 {z}"><joint name="{name}" axis="0 1 0" ref="{ref}"/>
        <inertial pos="0.02 0 0.01" mass="1" diaginertia=".01 .01 .01"/>{inner}</body>"""


def mjcf(size=0.4, skew=0.0, names=NAMES, more="", ref=0):
    """A four-bar on an arm of 1 m. Without `skew` it is a parallelogram."""
    crank, rod, rocker = names
    bars = body(crank, 1, 0, body(rod, size, 0, ref=ref)) + body(rocker, 1 + skew * size, size / 2)
    return f"""<mujoco><worldbody>{body("arm", 0, 0, bars)}</worldbody>{more}
        <equality><connect body1="{rod}" body2="{rocker}" anchor="0 0 {size / 2}"/></equality></mujoco>"""


def bars(size, skew):
    """The same four-bar: each link with its parent, and its place there."""
    return [
        ("arm", "base", 0, 0),
        ("crank", "arm", 1, 0),
        ("rod", "crank", size, 0),
        ("rocker", "arm", 1 + skew * size, size / 2),
    ]


def urdf(closure, size=0.4, skew=0.0):
    tensor = " ".join(f'{key}="{x}"' for key, x in TENSOR.items())
    parts = "".join(
        f"""<link name="{name}"><inertial><origin xyz="0.02 0 0.01"/><mass value="1"/><inertia {tensor}/>
        </inertial></link><joint name="{name}" type="continuous"><parent link="{parent}"/>
        <child link="{name}"/><origin xyz="{x} 0 {z}"/><axis xyz="0 1 0"/></joint>"""
        for name, parent, x, z in bars(size, skew)
    )
    closure = closure.format(rod=f"0 0 {size / 2}", rocker=f"{size * (1 - skew)} 0 0")
    return f'<robot name="r"><link name="base"/>{parts}{closure}</robot>'


def sdf(size=0.4, skew=0.0):
    tensor = "".join(f"<{key}>{x}</{key}>" for key, x in TENSOR.items())
    axis = "<axis><xyz>0 1 0</xyz></axis>"
    parts = "".join(
        f"""<link name="{name}_link"><pose relative_to="{parent}">{x} 0 {z} 0 0 0</pose><inertial>
        <pose>0.02 0 0.01 0 0 0</pose><mass>1</mass><inertia>{tensor}</inertia></inertial></link>
        <joint name="{name}" type="revolute"><parent>{parent}</parent><child>{name}_link</child>
        {axis}</joint>"""
        for name, parent, x, z in ((n, f"{p}_link", x, z) for n, p, x, z in bars(size, skew))
    )
    parts = parts.replace(' relative_to="base_link"', "").replace("base_link", "world")
    return f"""<sdf version="1.12"><model name="r">{parts}<joint name="pin" type="revolute">{axis}
        <pose>{size * (1 - skew)} 0 0 0 0 0</pose><parent>rod_link</parent><child>rocker_link</child></joint>
        </model></sdf>"""


CLOSURES = [
    """<loop_joint name="pin" type="continuous"><axis xyz="0 1 0"/><link1 link="rod" xyz="{rod}"/>
       <link2 link="rocker" xyz="{rocker}"/></loop_joint>""",
    """<constraint name="pin" type="spherical"><parent link="rod"/><parent_origin xyz="{rod}"/>
       <child link="rocker"/><child_origin xyz="{rocker}"/></constraint>""",
    """<drake:ball_constraint><drake:ball_constraint_body_A name="rod"/>
       <drake:ball_constraint_p_AP value="{rod}"/>
       <drake:ball_constraint_body_B name="rocker"/><drake:ball_constraint_p_BQ value="{rocker}"/>
       </drake:ball_constraint>""",
    '<mujoco><equality><connect body1="rod" body2="rocker" anchor="{rod}"/></equality></mujoco>',
    """<gazebo><joint name="pin" type="revolute"><parent>rod</parent><child>rocker</child>
       <pose>{rocker} 0 0 0</pose><axis><xyz>0 1 0</xyz></axis></joint></gazebo>""",
]
FORMATS = [mjcf, sdf, *(lambda closure=closure, **shape: urdf(closure, **shape) for closure in CLOSURES)]


def assert_mujoco_agrees(robot, text, positions):
    """`positions` gives MuJoCo's qpos from q. It must close the loop, and cost the same torques."""
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    q, qd, qdd = np.random.default_rng(0).uniform(-0.7, 0.7, (3, robot.dof))
    G = np.transpose([np.subtract(positions(*way), positions(*0 * way)) for way in np.eye(robot.dof)])
    data.qpos, data.qvel = positions(*q), G @ qd
    mujoco.mj_forward(model, data)
    assert data.nefc and np.abs(data.efc_pos).max() < 1e-9
    data.qacc, tau = G @ qdd, np.zeros(model.nv)
    mujoco.mj_rne(model, data, 1, tau)
    assert_close(robot.inverse_dynamics(q, qd, qdd), G.T @ tau)


@pytest.mark.parametrize("write", FORMATS)
def test_a_parallelogram_becomes_mimic_joints(write, tmp_path):
    with pytest.warns(aw.ArmwrightWarning, match="parallelogram.*'rod'.* mimic 'crank'"):
        robot = aw.load(write())
    assert robot.joint_names == ("arm", "crank")
    assert_mujoco_agrees(robot, mjcf(), lambda arm, crank: [arm, crank, -crank, crank])
    for name in "saved.urdf", "saved.xml":
        aw.save(robot, tmp_path / name)
        assert aw.diff(robot, tmp_path / name).same


def test_the_joint_with_the_motor_leads():
    text = mjcf(more='<actuator><motor joint="rocker"/></actuator>', ref=30)
    robot = aw.load(text)
    assert robot.joint_names == ("arm", "rocker")
    assert_mujoco_agrees(robot, text, lambda arm, x: [arm, x, np.radians(30) - x, x])


def test_a_palletisers_elbow_follows_both_motors_at_its_base():
    arm, push = body("upper", 0, 0, body("elbow", 0, 1)), body("crank", 0, 0, body("rod", -0.3, 0))
    text = f"""<mujoco><worldbody>{arm}{push}</worldbody>
        <equality><connect body1="rod" body2="elbow" anchor="0 0 1"/></equality></mujoco>"""
    robot = aw.load(text)
    assert robot.joint_names == ("upper", "crank")
    assert_mujoco_agrees(robot, text, lambda upper, crank: [upper, crank - upper, crank, upper - crank])


@pytest.mark.parametrize("ends", [('range="-40 85"',) * 2, ("", ""), ('range="-90 0"', 'range="0 90"')])
def test_soft_limits_keep_a_palletisers_elbow_in_range(ends, tmp_path):
    arm, push = body("upper", 0, 0, body("elbow", 0, 1)), body("crank", 0, 0, body("rod", -0.3, 0))
    text = f"""<mujoco><worldbody>{arm}{push}</worldbody>
        <equality><connect body1="rod" body2="elbow" anchor="0 0 1"/></equality></mujoco>"""
    for name, given in {"upper": ends[0], "crank": ends[1], "elbow": 'range="10 70"'}.items():
        text = text.replace(f'<joint name="{name}"', f'<joint name="{name}" {given}')
    with pytest.warns(aw.ArmwrightWarning, match="'elbow' follows.*soft limits are narrowed"):
        robot = aw.load(text, tip="elbow")
    lower, upper = robot.limits.soft_lower, robot.limits.soft_upper
    assert_close(np.degrees([lower[1] - upper[0], upper[1] - lower[0]]), [10, 70])  # elbow = crank - upper
    for name in "saved.urdf", "saved.xml":
        aw.save(robot, tmp_path / name)
        assert_close(aw.load(tmp_path / name).limits.soft_upper, upper)


def test_a_palletiser_with_three_parallelograms_keeps_its_tool_level():
    fore = body("fore", 0, 1, body("wrist", 1, 0, '<site name="tcp"/>'))
    upper = body("upper", 0, 0, fore + body("triangle", 0, 1, body("rod3", 0.2, 0.2)))
    arm = body("turn", 0, 0, upper + body("crank", 0, 0, body("rod1", -0.3, 0)) + body("rod2", -0.2, 0.1))
    ties = ("rod1", "fore", "0 0 1"), ("rod2", "triangle", "0 0 1"), ("rod3", "wrist", "1 0 0")
    loops = "".join(f'<connect body1="{a}" body2="{b}" anchor="{anchor}"/>' for a, b, anchor in ties)
    text = f"<mujoco><worldbody>{arm}</worldbody><equality>{loops}</equality></mujoco>"
    robot = aw.load(text)
    assert (robot.joint_names, robot.tip) == (("turn", "upper", "crank"), "tcp")
    assert_close(robot.pose([0, 0.3, -0.2])[:3, :3], np.eye(3))
    assert aw.load(text.replace('<site name="tcp"/>', "")).tip in (None, "wrist")


@pytest.mark.parametrize("write", FORMATS)
def test_another_four_bar_is_refused_unless_it_is_locked(write):
    with pytest.raises(aw.DescriptionError, match=r"closes a loop.*'crank', 'rod'.*'rocker'.*lock them"):
        aw.load(write(skew=0.2))
    for lock in dict.fromkeys(NAMES, 0), {"rod": 0}:
        robot = aw.load(write(skew=0.2), lock=lock)
        assert robot.joint_names == ("arm",)
        assert {note.severity for note in robot.description.notes} == {"note"}


def test_one_locked_joint_puts_the_others_where_the_loop_closes():
    robot = aw.load(text := mjcf(skew=0.2), lock={"crank": 0.7})
    held = [robot.description.locked[name] for name in NAMES]
    assert_mujoco_agrees(robot, text, lambda arm: [arm, *held])
    with pytest.warns(aw.ArmwrightWarning, match="open by"):
        aw.load(text, lock={"crank": 0.7, "rod": 0, "rocker": 0})


@pytest.mark.parametrize(("names", "skew"), [(("knuckle", "finger", "strut"), 0.0), (NAMES, 0.2)])
def test_a_grippers_linkage_is_held_in_the_files_pose(names, skew):
    text = mjcf(size=0.04, skew=skew, names=names, ref=30)
    with pytest.warns(aw.ArmwrightWarning, match="linkage in its gripper"):
        robot = aw.load(text)
    assert_mujoco_agrees(robot, text, lambda arm: [arm, 0, np.radians(30), 0])
    assert "loop" in {finding.code for finding in aw.check(text).findings}
    with pytest.raises(aw.InputError, match="would tear"):
        aw.two_link().with_attached(robot, prefix="b/").with_locked({f"b/{names[0]}": 0.2})


def test_a_small_linkage_that_carries_the_tool_is_no_gripper():
    text = mjcf(size=0.04, skew=0.2).replace("</body>", '<site name="tcp"/></body>', 1)
    with pytest.raises(aw.DescriptionError, match="closes a loop"):
        aw.load(text)


def test_a_mimic_joint_elsewhere_does_not_excuse_a_loop():
    other = """<link name="x"/><joint name="x" type="continuous"><parent link="base"/><child link="x"/>
        <mimic joint="arm"/></joint>"""
    with pytest.raises(aw.DescriptionError, match="closes a loop"):
        load_quietly(urdf(CLOSURES[0] + other, skew=0.2))


@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
def test_mujoco_starts_a_palletiser_with_its_loop_closed(tmp_path):
    arm, push = body("upper", 0, 0, body("elbow", 0, 1)), body("crank", 0, 0, body("rod", -0.3, 0))
    (path := tmp_path / "palletiser.xml").write_text(f"""<mujoco><worldbody>{arm}{push}</worldbody>
        <equality><connect body1="rod" body2="elbow" anchor="0 0 1"/></equality></mujoco>""")
    robot = aw.load(path)
    ours, theirs = (
        aw.simulate(plant, None, [0.5, 0.2], 0.1, qd0=[1.0, -0.5])
        for plant in (robot, aw.MujocoPlant(robot, path))
    )
    assert np.abs(ours.q - theirs.q).max() < 3e-3
