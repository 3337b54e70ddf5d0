"""URDF as people write and save it."""

import locale
import re
import socket
import subprocess
from math import inf, pi
from pathlib import Path

import pytest
from support import assert_close, random_urdf

import armwright as aw

ARM = """<robot name="arm">
<link name="base"/>
<link name="bräs"><inertial><origin xyz="0.1 0 0"/><mass value="2.5"/>
<inertia ixx="0.02" ixy="0" ixz="0" iyy="0.03" iyz="0" izz="0.04"/></inertial></link>
<joint name="j" type="revolute"><parent link="base"/><child link="bräs"/><origin xyz="0 0 1" rpy="0 0 0"/>
<axis xyz="0 1 0"/><limit lower="-2" upper="2" effort="30" velocity="3"/></joint>
</robot>
"""
pytestmark = pytest.mark.filterwarnings("error::armwright.ArmwrightWarning")


def plus(extra):
    return ARM.replace("</robot>", extra + "</robot>")


def joint(name, kind, parent, child, extra=""):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>{extra}</joint>'
    )


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{ARM}'


VARIANTS = {
    "utf-16": declared("UTF-16").encode("utf-16"),
    "utf-16 undeclared": ARM.encode("utf-16"),
    "latin-1": declared("ISO-8859-1").encode("latin-1"),
    "windows-1252": declared("windows-1252").encode("cp1252"),
    "gb18030": declared("GB18030").encode("gb18030"),
    "utf8 without its hyphen": declared("utf8").encode(),
    "text that declares an encoding": declared("ISO-8859-1"),
    "byte-order mark": declared("utf-8").encode("utf-8-sig"),
    "crlf": ARM.replace("\n", "\r\n").encode(),
    "cr": ARM.replace("\n", "\r").encode(),
    "space before the declaration": ("\n  " + declared("ISO-8859-1")).encode("latin-1"),
    "comment before the declaration": "<!-- licence -->\n" + declared("utf-8"),
    "hyphens in comments": plus("<!------ a -- b ------>"),
    "spacing": ARM.replace('"0 0 1"', '" 0\t0\n 1. "').replace('"2.5"', '" +25E-1 "').replace('"', "'"),
    "default namespace": ARM.replace("<robot", '<robot xmlns="http://www.ros.org"'),
    "prefixed": re.sub("<(/?)", r"<\1u:", ARM).replace("<u:robot", '<u:robot xmlns:u="urn:u"'),
    "doctype": '<!DOCTYPE robot SYSTEM "urdf.dtd">' + ARM,
    "scaled axis": ARM.replace('"0 1 0"', '"0 7 0"'),
    "nested joints": plus('<ros2_control><joint name="j"/></ros2_control>'),
    "broken shape": ARM.replace('"base"/>\n', '"base"><visual><geometry/></visual></link>', 1),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_same_robot(name):
    assert aw.load(VARIANTS[name]).model == aw.load(ARM).model


@pytest.mark.skipif(
    not Path("/usr/share/i18n/locales/de_DE").exists(), reason="glibc's locale sources are absent"
)
def test_a_decimal_comma_locale_changes_nothing(tmp_path, monkeypatch):
    expected, before = aw.load(ARM), locale.setlocale(locale.LC_NUMERIC)
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    locale.setlocale(locale.LC_NUMERIC, "de_DE")
    try:
        assert locale.localeconv()["decimal_point"] == ","
        for name in "arm.urdf", "arm.xml":
            aw.save(aw.load(ARM), tmp_path / name)
            assert aw.diff(tmp_path / name, expected, tolerance=1e-12).same
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


BOMB = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(12))
BROKEN = {
    "truncated": (ARM[:200], "line 5.*truncated"),
    "empty": (b"", "empty"),
    "merge": (ARM.replace("<axis", "<<<<<<< HEAD\n<axis"), "line 6.*merge conflict"),
    "entities": (f'<!DOCTYPE r [<!ENTITY e0 "x">{BOMB}]>' + ARM.replace("arm", "&e12;"), "entity 'e0'"),
    "external entity": ('<!DOCTYPE r [<!ENTITY e SYSTEM "other.txt">]>' + plus("&e;"), "entity 'e'"),
    "nesting": (plus("<a>" * 5000), "nested 100 deep"),
    "too many links": (plus('<link name="x"/>' * 10_001), "the limit is 10,000"),
    "not a robot": ("<html/>", "the root is <html>"),
    "undeclared encoding": (ARM.encode("latin-1"), "line 3.*encoding"),
    "wrong encoding": (declared("UTF-16").encode(), "encoding.*is incorrect"),
    "unknown encoding": (declared("klingon").encode(), "encoding"),
    "duplicate link": (plus('<link name="base"/>'), "line 7.*'base' is a duplicate.*line 2"),
    "duplicate joint": (plus('<link name="x"/>' + joint("j", "fixed", "base", "x")), "'j' is a duplicate"),
    "two roots": (plus('<link name="x"/>'), "'x' is not joined to 'base'"),
    "cycle": (plus(joint("back", "fixed", "bräs", "base")), "cycle.*'base'"),
    "loop": (plus(joint("again", "fixed", "base", "bräs")), "'again' closes a loop"),
    "simulator's loop": (plus('<gazebo><joint name="k"><parent>base</parent></joint></gazebo>'), "'k'.*loop"),
    "unknown link": (ARM.replace('parent link="base"', 'parent link="bsae"'), "Did you mean 'base'"),
    "zero axis": (ARM.replace('"0 1 0"', '"0 0 0"'), "'j': the axis is zero"),
    "planar": (ARM.replace("revolute", "planar"), "'j': a planar joint.*two prismatic"),
    "unknown type": (ARM.replace("revolute", "revolut"), "Did you mean 'revolute'"),
    "floating limb": (plus('<link name="x"/>' + joint("f", "floating", "bräs", "x")), "'f' floats"),
    "crossed limits": (ARM.replace('lower="-2"', 'lower="3"'), "no position between"),
    "own leader": (ARM.replace("<axis", '<mimic joint="j"/><axis'), "cycle of joints that mimic"),
    "negative damping": (ARM.replace("<axis", '<dynamics damping="-1"/><axis'), "negative damping"),
    "no mass": (ARM.replace('<mass value="2.5"/>', ""), "'bräs'.*needs a <mass>"),
    "short tensor": (ARM.replace('ixy="0"', ""), "needs the attribute 'ixy'"),
    "two numbers": (ARM.replace('"0 0 1"', '"0 1"'), "must be 3 numbers"),
    "unexpanded": (ARM.replace("2.5", "${mass}"), "xacro"),
    "xacro tags": (plus('<xacro:include filename="more.xacro"/>'), "which is code"),
    **{
        f"mass {x}": (ARM.replace("2.5", x), "'bräs'")
        for x in ("nan", "inf", "1e999", "2_5", "2.5kg", "", "２")
    },
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(name):
    text, cause = BROKEN[name]
    with pytest.raises(aw.DescriptionError, match=cause):
        aw.load(text)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("inertial>", "intertial>", "Did you mean <inertial>"),
        ('<origin xyz="0 0 1"', '<orgin xyz="0 0 1"', "Did you mean <origin>"),
        ('rpy="0 0 0"', 'ryp="0 0 1"', "ignored: ryp"),
        ('rpy="0 0 0"', 'rpy="0 90 0"', "look like degrees"),
        ("<axis", '<dynamics spring_stiffness="4"/><axis', "spring_stiffness"),
        ("<axis", '<origin xyz="1 1 1"/><axis', "repeated"),
        ('lower="-2" upper="2"', "", "unbounded"),
        ('lower="-2"', 'lower="2"', "'j' is locked at 2"),
        ('"revolute"', '"floating"', "free base"),
        ("2.5", "-2.5", "negative mass"),
    ],
)
def test_the_user_is_told_what_was_ignored_or_assumed(old, new, told):
    with pytest.warns(aw.ArmwrightWarning, match=told):
        aw.load(ARM.replace(old, new))


def test_a_quaternion_origin_is_honoured():
    robot = aw.load(ARM.replace('rpy="0 0 0"', 'quat_xyzw="0 0 1 1"'))
    assert robot.model == aw.load(ARM.replace('rpy="0 0 0"', f'rpy="0 0 {pi / 2}"')).model


def test_limits_of_zero_are_unknown():
    limits = aw.load(
        ARM.replace('effort="30" velocity="3"', 'effort="0" velocity="0" drake:acceleration="8"')
    ).limits
    assert (*limits.effort, *limits.velocity, *limits.acceleration) == (inf, inf, 8)


def test_drakes_rotor_is_referred_to_the_joint():
    actuator = '<actuator><drake:gear_ratio value="100"/><drake:rotor_inertia value="2e-5"/></actuator>'
    robot = aw.load(plus(f'<transmission><joint name="j"/>{actuator}</transmission>'))
    assert_close(robot.mass_matrix([0]), [[0.03 + 2.5 * 0.1**2 + 0.2]])


def test_a_chain_deeper_than_the_recursion_limit_loads():
    assert aw.load(random_urdf(0, 1500, chain=True, kinds=["revolute"])).dof == 1500


def test_paths_and_names_that_lead_nowhere(tmp_path):
    for source, cause in [
        (tmp_path / "no.urdf", "No such file"),
        (tmp_path, "Cannot read"),
        ("ur5", "'ur5e'"),
        (3, "path"),
    ]:
        with pytest.raises(aw.InputError, match=cause):
            aw.load(source)


def test_no_reader_opens_the_network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        mesh = f'"base"><visual><geometry><mesh filename="{url}"/></geometry></visual></link>'
        assert aw.load(f'<!DOCTYPE robot SYSTEM "{url}">' + ARM.replace('"base"/>\n', mesh, 1)).dof == 1
        for source in (
            url,
            f'<mujoco><include file="{url}"/></mujoco>',
            f'<sdf version="1.9"><model name="m"><include><uri>{url}</uri></include></model></sdf>',
            f'<robot xmlns:xacro="urn:x"><xacro:include filename="{url}"/></robot>',
        ):
            with pytest.raises(aw.DescriptionError, match=r"127\.0\.0\.1"):
                aw.load(source, xacro_args={} if "xacro" in source else None)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('<origin xyz="0.1 0 0"/>', "<pose>0.1 0 0 0 0 0</pose>", "<pose>"),
        ('<origin xyz="0 0 1"', '<pose xyz="0 0 1"', "<pose>"),
        ('value="2.5"', 'value="2.5" unit="g"', "unit"),
        ("<axis ", '<axis rpy="1 0 0" ', "rpy"),
        ("</joint>", '<dynamics armature="1"/></joint>', "armature"),
        ("</joint>", '<dynamics K="7000" coulomb="1"/></joint>', "coulomb"),
        ("</joint>", "<damping>3</damping></joint>", "<damping>"),
        ("</joint>", "<drake:rotor_inertia>3</drake:rotor_inertia></joint>", "rotor_inertia"),
        ("</robot>", '<include filename="hand.urdf"/></robot>', "<include>"),
    ],
)
def test_physics_in_another_formats_words_is_not_lost_silently(old, new, named):
    with pytest.warns(aw.ArmwrightWarning, match=named):
        aw.load(ARM.replace(old, new))


def test_check_lists_the_settings_with_which_mujoco_would_change_the_physics():
    settings = '<compiler boundmass="3" balanceinertia="false"/><default><joint armature="1"/></default>'
    findings = aw.check(aw.load(plus(f"<mujoco>{settings}</mujoco>"))).findings
    assert [finding.message.rpartition(": ")[2] for finding in findings if finding.code == "ignored"] == [
        "boundmass.",
        "armature.",
    ]


@pytest.mark.parametrize(
    "leftover",
    [
        '<xacro:property name="width" value=".2"/><xacro:arg name="sim" default="false"/>',
        '<xacro:macro name="unused"><link name="x"/></xacro:macro>',
        '<xacro:include filename="$(find arm)/urdf/materials.xacro"/>',
        '<xacro:if value="$(arg sim)"><gazebo><static>0</static></gazebo></xacro:if>',
        '<material name="m"><xacro:grey/></material><gazebo><xacro:anything/></gazebo>',
    ],
)
def test_a_leftover_xacro_tag_that_bears_on_no_physics_is_passed_over(leftover):
    robot = aw.load(plus(leftover))
    assert robot.model == aw.load(ARM).model
    assert any("xacro" in finding.message for finding in aw.check(robot).findings)


@pytest.mark.parametrize(
    "leftover", ['<xacro:arm_transmission prefix=""/>', '<xacro:include filename="a.trans"/>']
)
def test_a_leftover_transmission_is_passed_over_with_a_warning(leftover):
    with pytest.warns(aw.ArmwrightWarning, match="is not run"):
        assert aw.load(plus(leftover)).model == aw.load(ARM).model


@pytest.mark.parametrize(
    "text",
    [
        plus("<xacro:wrist/>"),
        plus('<xacro:gazebo_camera parent="base"/>'),
        plus('<xacro:if value="1"><link name="x"/></xacro:if>'),
        ARM.replace("<inertial>", '<xacro:cylinder_inertial mass="1"/><inertial>'),
        ARM.replace("<inertial>", '<collision><xacro:insert_block name="origin"/></collision><inertial>'),
        ARM.replace("<axis", "<xacro:friction/><axis"),
    ],
)
def test_one_that_may_stand_for_a_part_of_the_robot_is_refused(text):
    with pytest.raises(aw.DescriptionError, match="which is code"):
        aw.load(text)


def test_scenery_with_no_joint_stands_in_the_world():
    with pytest.warns(aw.ArmwrightWarning, match="'desk' has no joint"):
        robot = aw.load(
            plus('<link name="desk"><visual><geometry><box size="1 1 1"/></geometry></visual></link>')
        )
    assert (robot.dof, robot.tip) == (1, "bräs")
