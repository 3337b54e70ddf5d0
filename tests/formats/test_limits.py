"""Soft limits, deceleration and the limits of mimic joints: how they are read, kept to and saved."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest
from support import load_quietly

import armwright as aw

SOFT = '<safety_controller soft_lower_limit="-1" soft_upper_limit="3" k_velocity="9"/>'
LIMIT = 'lower="-2" upper="2" effort="50" velocity="2"'


def joint(name, parent, limit=LIMIT, more="", kind="revolute"):
    return f"""<link name="{name}"><inertial><mass value="1"/>
        <inertia ixx=".1" iyy=".1" izz=".1" ixy="0" ixz="0" iyz="0"/></inertial></link>
        <joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{name}"/>
        <origin xyz="0.3 0 0"/><axis xyz="0 0 1"/><limit {limit}/>{more}</joint>"""


def urdf(*parts):
    return f'<robot name="r"><link name="base"/>{"".join(parts)}</robot>'


def saved(robot, tmp_path):
    aw.save(robot, tmp_path / "r.urdf")
    copy = load_quietly(tmp_path / "r.urdf")
    np.testing.assert_array_equal([*vars(copy.limits).values()], [*vars(robot.limits).values()])
    return ET.parse(tmp_path / "r.urdf").getroot()


def test_soft_limits_bind_plans_and_ik_and_leave_the_stops():
    robot = aw.load(urdf(joint("a", "base", more=SOFT))).with_tool([0.5, 0, 0])
    limits = robot.limits
    assert [*limits.lower, *limits.soft_lower, *limits.soft_upper, *limits.upper] == [-2, -1, 2, 2]
    assert aw.plan(robot, [[0.0], [-0.9]], max_acceleration=1).check.ok
    assert not aw.plan(robot, [[0.0], [-1.5]], max_acceleration=1).check.ok
    with pytest.raises(aw.InputError, match="soft lower limit of -1"):
        aw.quintic([0.0], [-1.5], robot=robot)
    assert not aw.solve_ik(robot, robot.pose([-1.5])).success
    assert aw.plan(robot.with_limits(soft_lower=-np.inf), [[0.0], [-1.5]], max_acceleration=1).check.ok


@pytest.mark.parametrize(
    ("limit", "more", "said", "ends"),
    [
        (
            LIMIT,
            SOFT.replace('"-1"', '"0"').replace('"3"', '"0"'),
            "soft limits that leave no range",
            [-2, 2],
        ),
        ('lower="2" upper="-2"', "", "swapped", [-2, 2]),
    ],
)
def test_a_range_that_is_plainly_a_slip_is_told_of(limit, more, said, ends):
    with pytest.warns(aw.ArmwrightWarning, match=said):
        limits = aw.load(urdf(joint("a", "base", limit, more))).limits
    assert [*limits.soft_lower, *limits.soft_upper] == ends


@pytest.mark.parametrize(
    "given", ['acceleration="10" deceleration="1"', 'deceleration="1"', 'acceleration="1" deceleration="0"']
)
def test_the_lower_of_acceleration_and_deceleration_holds(given, tmp_path):
    robot = aw.load(urdf(joint("a", "base", f"{LIMIT} {given}")))
    assert robot.limits.acceleration == 1
    assert saved(robot.with_limits(acceleration=4), tmp_path).find("joint/limit").get("deceleration") == "4"


def test_a_chain_of_mimic_joints_binds_its_leader(tmp_path):
    b = joint("b", "a", f'{LIMIT} jerk="8"', '<mimic joint="a" multiplier="-2" offset="1"/>')  # 1 - 2 a
    c = joint("c", "b", more=f'<mimic joint="b" multiplier="2"/>{SOFT}')  # 2 - 4 a
    robot = aw.load(urdf(joint("a", "base"), b, c))
    bound = {key: x[0] for key, x in vars(robot.limits).items() if np.isfinite(x)}
    assert bound == {
        "lower": 0,
        "upper": 1,
        "velocity": 0.5,
        "jerk": 4,
        "effort": 50,
        "soft_lower": 0,
        "soft_upper": 0.75,
    }
    assert robot.with_limits(velocity=9).limits.velocity == 0.5
    assert robot.with_limits(["a", "b", "c"], velocity=8).limits.velocity == 2
    told = [(x.severity, x.subject) for x in aw.check(robot).findings if x.code == "narrowed"]
    assert told == [("warning", "b"), ("warning", "c")]
    saved(robot, tmp_path)
    aw.save(robot, tmp_path / "r.xml")  # MuJoCo must meet the same stops
    assert [x.get("range") for x in ET.parse(tmp_path / "r.xml").iterfind(".//body/joint")] == ["-2 2"] * 3


@pytest.mark.parametrize("ends", ['lower="0" upper="0.8"', 'lower="0" upper="0"', 'lower="1" upper="0"'])
def test_a_followers_range_with_the_wrong_sign_does_not_freeze_its_leader(ends):
    follower = joint("b", "a", ends, '<mimic joint="a" multiplier="-1"/>')
    with pytest.warns(aw.ArmwrightWarning, match="'b' has.*ignored"):
        limits = aw.load(urdf(joint("a", "base", 'lower="0" upper="0.8"'), follower)).limits
    assert [*limits.lower, *limits.upper] == [0, 0.8]


def test_an_unknown_limit_is_not_saved_as_zero(tmp_path):
    limits = saved(aw.two_link().with_limits(["joint1"], velocity=2), tmp_path).findall("joint/limit")
    assert [limit.attrib for limit in limits] == [{"effort": "1e+16", "velocity": "2"}]
    robot = aw.load(urdf(joint("a", "base"))).with_limits(effort=np.inf)
    assert saved(robot, tmp_path).find("joint/limit").get("effort") == "1e+16"


def test_an_edit_leaves_nothing_stale(tmp_path):
    more = f'{SOFT}<dynamics damping="1" mu_viscous="16" K="7000"/>'
    bounds = '<command_interface name="position"><param name="min">-2</param></command_interface>'
    control = f'<ros2_control><joint name="a">{bounds}</joint><joint name="b"/></ros2_control>'
    gears = '<transmission name="t"><joint name="b"/><actuator name="m"/></transmission>'
    robot = load_quietly(
        urdf(joint("a", "base", more=f"{more}<limit {LIMIT}/>"), joint("b", "a", more=more), control, gears)
    )
    root = saved(robot.with_locked({"b": 0.5}).with_limits(lower=-0.5).with_drives(damping=3), tmp_path)
    a, b = root.findall("joint")
    assert [limit.get("lower") for limit in a.findall("limit")] == ["-0.5"]
    assert a.find("safety_controller").get("soft_lower_limit") == "-0.5"
    assert a.find("dynamics").attrib == {"K": "7000", "damping": "3", "friction": "0"}
    assert {child.tag for child in b} == {"parent", "child", "origin"}
    assert [x.get("name") for x in root.findall("*/joint") if x.get("name")] == ["a"]
    assert root.findtext("ros2_control/joint/command_interface/param") == "-0.5"
