import numpy as np
import pytest
import support
import trimesh

import armwright as aw


def crane(last_link=""):
    """A post of 1 m, then three links of 1 m that turn in the x-z plane, and a tip."""
    joints = "".join(
        f'<joint name="j{i}" type="continuous"><parent link="l{i}"/><child link="l{i + 1}"/>'
        f'<origin xyz="{"1 0 0" if i else "0 0 1"}"/><axis xyz="0 1 0"/></joint><link name="l{i}"/>'
        for i in range(3)
    )
    return support.load_quietly(
        f'<robot name="crane">{joints}<link name="l3">{last_link}</link><link name="tip"/><joint name="t" '
        'type="fixed"><parent link="l3"/><child link="tip"/><origin xyz="1 0 0"/></joint></robot>'
    )


def test_gaps_of_a_folded_arm():
    clearance = aw.Clearance(crane(), radius=0.1, box=[2, -1, 0, 1.5, 1, 3], cell=[[-3, -0.5, -1], [3, 3, 9]])
    gaps = clearance([[0, -np.pi / 2, -np.pi / 2], [0, -2.5, -2.5], [np.pi / 2, 0, 0]])
    assert gaps["links"].distance[:2] == pytest.approx([0.8, -0.2])
    assert set(gaps["links"].pairs[gaps["links"].pair[1]]) == {"l1", "l3"}
    assert gaps["floor"].distance[[0, 2]] == pytest.approx([0.9, -2.1])
    assert gaps["box"].distance[0] == pytest.approx(0.4)
    assert gaps["cell"].distance[0] == pytest.approx(0.4)
    assert clearance.smallest([0, -np.pi / 2, -np.pi / 2]) == pytest.approx(0.4)
    assert "4 capsules of radius 100 mm from joint to joint" in clearance.geometry
    assert "floor" not in aw.Clearance(crane(), floor=None)(np.zeros(3))


def test_collision_primitives_replace_the_assumed_capsule_and_the_plane_follows_the_base():
    ball = '<collision><origin xyz="0.5 0 0"/><geometry><sphere radius="0.42"/></geometry></collision>'
    upside_down = np.diag([1.0, -1.0, -1.0, 1.0])
    upside_down[2, 3] = 5.0
    for robot in (crane(ball), crane(ball).with_base(upside_down)):
        clearance = aw.Clearance(robot, radius=0.1, floor=0.05)
        assert clearance([0, 0, np.pi / 2])["floor"].distance == pytest.approx(0.03, abs=1e-6)
        assert "the description's collision shapes" in clearance.geometry


@pytest.mark.parametrize("path", support.URDFS)
def test_real_robots_are_clear_in_most_positions(path):
    robot = support.load_quietly(path)
    lower, upper = np.clip([robot.limits.lower, robot.limits.upper], -np.pi, np.pi)
    gaps = aw.Clearance(robot, floor=None).smallest(
        np.random.default_rng(1).uniform(lower, upper, (200, robot.dof))
    )
    assert (gaps > 0).mean() > (0.0 if robot.name == "baxter" else 0.25)  # its cylinders do overlap so often


@support.needs_shared
def test_a_closed_gripper_is_no_collision():
    robot = support.load_quietly(support.URDF_PATHS["panda"])
    assert aw.Clearance(robot).smallest([0, -0.8, 0, -2.3, 0, 1.6, 0.8, 0.0]) > 0


def test_a_tool_beyond_the_last_links_shapes_is_checked():
    ball = '<collision><geometry><sphere radius="0.2"/></geometry></collision>'
    clearance = aw.Clearance(crane(ball), radius=0.05, box=[2.9, -1, 0, 4, 1, 2])
    assert clearance(np.zeros(3))["box"].distance < 0


def meshed(path, scale=1.0):
    mesh = f'<mesh filename="{path}" scale="{scale} {scale} {scale}"/>'
    return crane(f'<collision><origin xyz="0.5 0 0"/><geometry>{mesh}</geometry></collision>')


@pytest.mark.parametrize("suffix", ["stl", "STL", "obj", "dae"])
def test_no_point_of_a_mesh_is_nearer_than_the_gap_says(tmp_path, suffix):
    """An L in millimetres, whose foot stands off the line from the joint to the tip."""
    bars = [trimesh.creation.box(bounds=[[x, -30, -30], [500, 30, z]]) for x, z in [(-500, 30), (440, 600)]]
    mesh, path = trimesh.util.concatenate(bars).subdivide_to_size(100), tmp_path / f"link.{suffix}"
    mesh.export(path)
    if suffix == "dae":
        unit = '<unit meter="0.001" name="mm"/></asset>'
        path.write_text(path.read_text().replace("</asset>", unit, 1))
    robot = meshed(path, 1.0 if suffix == "dae" else 0.001)
    clearance = aw.Clearance(robot, radius=0.01, cell=[[-9, -9, -9], [9, 9, 5]])
    q = np.column_stack([np.full(50, -np.pi / 2), np.zeros(50), np.linspace(-1.5, 1.5, 50)])
    poses = robot.pose(q, "l3")
    heights = poses[:, 2, :3] @ (0.001 * mesh.vertices + [0.5, 0, 0]).T + poses[:, 2, 3:]
    spare = 5 - heights.max(axis=1) - clearance(q)["cell"].distance
    assert np.abs(spare).max() < 1e-5
    assert "unreadable" not in clearance.geometry


@pytest.mark.parametrize("name", ["absent.stl", "broken.stl", "broken.dae", "broken.msh"])
def test_a_mesh_that_was_not_read_is_named(tmp_path, name):
    if name.startswith("broken"):
        (tmp_path / name).write_text("no mesh")
    clearance = aw.Clearance(meshed(tmp_path / name), radius=0.1)
    assert "meshes of 'l3' are missing or unreadable" in clearance.geometry
    assert "4 capsules of radius 100 mm" in clearance.geometry


def test_several_boxes_give_the_nearest():
    robot, rng = aw.load("ur5e"), np.random.default_rng(0)
    q, boxes = rng.uniform(-3, 3, (200, 6)), [[0.4, 0, 0, 0.6, 0.2, 0.5], [-0.3, 0.5, 0.6, -0.6, 0.3, 0.2]]
    each = np.array([aw.Clearance(robot, box=box)(q)["box"].distance for box in boxes])
    for given in boxes, np.reshape(boxes, (2, 2, 3)):
        gap = aw.Clearance(robot, box=given)(q)["box"]
        np.testing.assert_array_equal(gap.distance, each.min(axis=0))
    apart = each[0] != each[1]
    assert [gap.pairs[i][1] for i in gap.pair[apart]] == [f"box {i + 1}" for i in each.argmin(axis=0)[apart]]
    with pytest.raises(aw.InputError, match="cell must be two opposite corners"):
        aw.Clearance(robot, cell=boxes)


def test_a_link_that_is_only_drawn_is_named():
    ball = '<geometry><sphere radius="0.2"/></geometry>'
    camera = '</link><joint name="c" type="fixed"><parent link="l3"/><child link="camera"/></joint>'
    robot = crane(f'<collision>{ball}</collision>{camera}<link name="camera"><visual>{ball}</visual>')
    assert "so not checked: 'camera'." in aw.Clearance(robot).geometry


def test_one_kind_of_gap_is_measured_only_within_a_bound():
    clearance, q = aw.Clearance(aw.load("ur5e")), np.random.default_rng(0).uniform(-3, 3, (40, 6))
    whole = clearance(q)["links"].distance
    bound = np.median(whole[whole > 0])
    assert whole.min() < bound < whole.max()
    support.assert_close(clearance.gap(q, "links", bound).distance, np.minimum(whole, bound), 2e-5)
    with pytest.raises(aw.InputError, match="kind of gap"):
        clearance.gap(q, "scene")
