"""No pair that can truly collide is left out, however the description holds its cell."""

import numpy as np
import pytest
import support
import trimesh

import armwright as aw


def box(size, xyz):
    return f'<collision><origin xyz="{xyz}"/><geometry><box size="{size}"/></geometry></collision>'


def joint(parent, child, xyz, kind="continuous"):
    return (
        f'<joint name="to_{child}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{xyz}"/><axis xyz="0 0 1"/></joint>'
    )


BAR, FOOT = box("0.5 0.04 0.04", "0.25 0 0"), box("0.1 0.1 0.5", "0 0 0.25")
WALL, POST = box("0.02 6 3", "0.4 0 1"), box("0.02 0.02 0.2", "0.2 0 0.5")
AWAY, THROUGH = [np.pi, 0, 0], [0, 3, 0]  # in the second, only the first link meets the wall or the post


def arm(root="", base="", place="0 0 0", more="", tip="l3"):
    """Three bars, each a little above the last, that turn about the vertical."""
    links = {"root": root, "base": base, "l1": BAR, "l2": BAR, "l3": BAR}
    text = "".join(f'<link name="{name}">{shapes}</link>' for name, shapes in links.items())
    text += joint("root", "base", place, "fixed") + joint("base", "l1", "0 0 0.5")
    text += joint("l1", "l2", "0.5 0 0.3") + joint("l2", "l3", "0.5 0 0.3")
    return support.load_quietly(f'<robot name="arm">{text}{more}</robot>', tip=tip)


def is_free(clearance, q):
    return clearance.prove([[q, q]])[0]


@pytest.mark.parametrize("obstacle", [box("0.02 6 0.7", "0.4 0 0.35"), POST])
@pytest.mark.parametrize("holder", ["root alone", "root", "base"])
def test_the_first_link_meets_an_obstacle_in_a_link_that_carries_it(obstacle, holder):
    root, base = {"root alone": (obstacle, ""), "root": (obstacle, FOOT), "base": ("", FOOT + obstacle)}[
        holder
    ]
    robot = arm(root, base)
    assert is_free(aw.Clearance(robot), AWAY) and not is_free(aw.Clearance(robot), THROUGH)


def test_a_post_beside_the_base_keeps_the_margin():
    robot, near = arm(base=FOOT + POST), [0.25, 0, 0]
    assert is_free(aw.Clearance(robot, margin=0.01), near)
    assert not is_free(aw.Clearance(robot, margin=0.03), near)


@pytest.mark.parametrize(("height", "is_compared"), [(0.47, True), (0.5, False)])
def test_a_cell_of_one_mesh_is_compared_or_named_in_the_verdict(tmp_path, height, is_compared):
    bounds = [[-0.05, -0.05, 0], [0.05, 0.05, height]], [[0.39, -3, 0], [0.41, 3, 0.7]]
    trimesh.util.concatenate([trimesh.creation.box(bounds=x) for x in bounds]).export(tmp_path / "cell.stl")
    robot = arm(base=f'<collision><geometry><mesh filename="{tmp_path}/cell.stl"/></geometry></collision>')
    clearance = aw.Clearance(robot)
    assert is_free(clearance, AWAY) and is_free(clearance, THROUGH) != is_compared
    assert ("always in a large fixed shape: base and l1" in clearance.geometry) != is_compared


def test_a_bare_base_far_from_the_root_gets_a_capsule_of_its_own_size():
    mass = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>'
    near, far = aw.Clearance(arm(base=mass)), aw.Clearance(arm(WALL, mass, "9 0 0"))
    assert far.radius == near.radius and "stands in for 'base'" in far.geometry
    assert is_free(far, AWAY)


def test_links_beyond_a_tip_are_no_fingers():
    side = f'<link name="side">{BAR}</link>' + joint("l1", "side", "0.2 0 0.3")
    clearance = aw.Clearance(arm(base=FOOT, more=side, tip="l1"))
    assert is_free(clearance, [0, 0, 0, 2]) and not is_free(clearance, [0, 0, 0, 0])


def test_two_arms_keep_the_margin_from_each_other_and_from_each_other_s_base():
    other = f'<link name="foot">{FOOT}</link><link name="other">{BAR}</link>'
    other += joint("root", "foot", "-0.57 0 0", "fixed") + joint("foot", "other", "0 0 0.5")
    robot = arm(base=FOOT, more=other)
    for angles in {"to_l1": np.pi, "to_other": np.pi}, {"to_l1": np.pi / 2, "to_other": 0.5}:
        q = [angles.get(name, 0.0) for name in robot.joint_names]
        gap = aw.Clearance(robot).smallest(q)
        assert 0 < gap < 0.15
        assert not is_free(aw.Clearance(robot, margin=gap + 0.001), q)


@pytest.mark.parametrize(
    ("place", "is_floor"), [('pos="0 0 0"', True), ('pos="1 0 0" zaxis="-1 0 0"', False)]
)
def test_a_plane_that_the_floor_does_not_cover_is_named(place, is_floor):
    robot = support.load_quietly(
        f'<mujoco><worldbody><geom name="side" type="plane" size="1 1 1" {place}/>'
        '<body pos="0 0 1"><joint/><geom size="0.1"/></body></worldbody></mujoco>'
    )
    assert ("the plane 'side' is an obstacle only if" in aw.Clearance(robot).geometry) != is_floor


def test_an_arm_with_nothing_to_check_is_not_called_free():
    robot = support.load_quietly(
        f'<robot name="r"><link name="a"/><link name="b"/>{joint("a", "b", "0 0 0")}</robot>'
    )
    assert [x.code for x in aw.Clearance(robot).findings] == ["no-shapes"]
