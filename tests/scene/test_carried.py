"""The shapes of tools and payloads, and the pairs of an SRDF."""

import numpy as np
import pytest

import armwright as aw
from armwright.spatial import rotation_rpy

UR = aw.load("ur5e")
LINKS = [link.name for link in UR.description.links if link.inertia.mass]


def added(robot):
    """Kind, size and centre in the world of each shape that the bare arm lacks, and whether it is assumed."""
    bare = {link.name for link in UR.description.links}
    found = [
        (x.kind, x.size.tolist(), robot.pose(np.ones(6), link.name) @ [*x.origin.translation, 1], x.assumed)
        for link in robot.description.links
        for x in link.shapes
        if x.carried or link.name not in bare
    ]
    return sorted((kind, np.round([*size, *at[:3]], 9).tolist(), guess) for kind, size, at, guess in found)


def in_flange(kind, size, centre, assumed):
    return kind, np.round([*size, *(UR.pose(np.ones(6)) @ [*centre, 1])[:3]], 9).tolist(), assumed


def test_a_tool_is_shaped_in_the_frame_that_it_is_fixed_to():
    pose = aw.Transform(rotation_rpy(0.3, 0.2, 0.1), np.array([0.0, 0.05, 0.2]))
    robot = UR.with_tool(pose, shape=aw.Cylinder(0.01, 0.2, [0, 0, 0.1]))
    assert added(robot) == [in_flange("cylinder", [0.02, 0.02, 0.2], [0, 0, 0.1], False)]


def test_what_has_no_shape_gets_a_sphere():
    assert added(UR.with_tool([0, 0, 0.2])) == [in_flange("sphere", [0.2] * 3, [0, 0, 0.1], True)]
    assert added(UR.with_payload(2, [0, 0, 0.15])) == [in_flange("sphere", [0.3] * 3, [0, 0, 0.15], True)]
    plank = np.array([0.6, 0.1, 0.02])
    inertia = 2 * (plank @ plank - plank**2) / 12
    diagonal = [np.linalg.norm(plank)] * 3
    assert added(UR.with_payload(2, inertia=inertia)) == [in_flange("sphere", diagonal, [0, 0, 0], True)]
    ((_, (width, *_), _),) = added(UR.with_payload(2.7))
    assert np.pi / 6 * width**3 == pytest.approx(1e-3)


def test_no_sphere_is_assumed_for_nothing_or_on_the_base():
    base = UR.description.links[0].name
    assert not added(UR.with_tool([0, 0, 0]).with_payload(0))
    assert not added(UR.with_tool([0, 0, 0.2], shape=[]))
    assert not added(UR.with_tool([1, 0, 0], frame=base))


def test_a_payloads_shape_goes_with_it():
    tooled = UR.with_tool([0, 0, 0.2], shape=aw.Sphere(0.01))
    held = tooled.with_payload(1, shape=[aw.Box([0.1, 0.2, 0.3]), aw.Sphere(0.1)])
    assert len(added(held)) == 3
    assert added(held.with_payload(0)) == added(tooled)


@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
@pytest.mark.parametrize("suffix", [".urdf", ".xml"])
def test_saving_keeps_shapes_and_what_is_assumed(tmp_path, suffix):
    robot = UR.with_payload(1, shape=aw.Box([0.1, 0.2, 0.3], [0, 0, 0.2])).with_tool([0, 0.1, 0.2])
    robot = robot.with_payload(2, [0, 0, 0.05])
    aw.save(robot, tmp_path / f"first{suffix}")
    first = aw.load(tmp_path / f"first{suffix}")
    aw.save(first, tmp_path / "second.urdf")
    for again in first, aw.load(tmp_path / "second.urdf"):
        assert again.tip == "tcp"
        assert added(again) == added(robot)
    assert "sphere" not in (tmp_path / f"first{suffix}").read_text().split("tcp", 1)[1]


@pytest.mark.parametrize("shape", ["box", 0.1, aw.Points([[0, 0, 0]], 0.1)])
def test_a_shape_must_be_a_solid(shape):
    with pytest.raises(aw.InputError, match="shape"):
        UR.with_payload(1, shape=shape)


def with_srdf(folder, body, name="arm.srdf", root="<robot name='r'>"):
    (folder / name).write_text(f"{root}{body}</robot>")
    return aw.load("ur5e", srdf=folder / name)


def pair(tag, a, b):
    return f'<{tag}_collisions link1="{a}" link2=" {b} " reason="Never"/>'


def pairs(robot):
    return set(map(frozenset, robot.description.excluded_pairs))


def test_an_srdf_is_applied_in_moveits_order(tmp_path):
    a, b, c, d, *_ = LINKS
    body = pair("disable", a, b) + pair("enable", b, a) + pair("enable", c, a) + pair("disable", c, d)
    robot = with_srdf(tmp_path, f'{body}<disable_default_collisions link="{a}"/>')
    others = {link.name for link in robot.description.links} - {a, c}
    assert pairs(robot) == {frozenset((a, other)) for other in others} | {frozenset((c, d))}


@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
def test_pairs_survive_saving_and_attaching(tmp_path):
    robot = with_srdf(tmp_path, pair("disable", LINKS[1], LINKS[4]))
    aw.save(robot, tmp_path / "arm.urdf")
    assert pairs(aw.load(tmp_path / "arm.urdf")) == pairs(robot) == {frozenset((LINKS[1], LINKS[4]))}
    both = robot.with_attached(robot, prefix="b_")
    assert pairs(both) == pairs(robot) | {frozenset((f"b_{LINKS[1]}", f"b_{LINKS[4]}"))}


def test_an_srdf_may_be_xacro(tmp_path):
    body = f'<xacro:property name="x" value="{LINKS[0]}"/>' + pair("disable", "${x}", LINKS[3])
    root = "<robot name='r' xmlns:xacro='http://www.ros.org/wiki/xacro'>"
    assert pairs(with_srdf(tmp_path, body, "arm.srdf.xacro", root)) == {frozenset((LINKS[0], LINKS[3]))}
    with pytest.raises(aw.DescriptionError, match="is xacro"):
        with_srdf(tmp_path, body, root=root)


def test_an_srdf_that_does_not_fit_is_named(tmp_path):
    with pytest.warns(aw.ArmwrightWarning, match="'hand', which the robot lacks"):
        assert not pairs(with_srdf(tmp_path, pair("disable", LINKS[0], "hand")))
    for body, cause in [
        (pair("disable", "x", "y"), "another robot"),
        ("<link name='x'/>", "not an SRDF"),
        ("<disable_collisions link1='x'/>", "link2"),
    ]:
        with pytest.raises(aw.DescriptionError, match=cause):
            with_srdf(tmp_path, body)
