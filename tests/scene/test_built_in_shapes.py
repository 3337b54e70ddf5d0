"""The built-in arms' shapes hold the real links, and leave room to work."""

import itertools
from importlib import resources

import numpy as np
import pytest
import trimesh
from support import SHARED

import armwright as aw


def outside(link, points):
    """How far each point lies outside all of a link's shapes; negative inside one."""
    gaps = []
    for shape in link.shapes:
        local, half = np.abs((points - shape.origin.translation) @ shape.origin.rotation), shape.size / 2
        radial = np.hypot(local[:, 0], local[:, 1])
        if shape.kind == "box":
            gaps.append((local - half).max(axis=1))
        elif shape.kind == "cylinder":
            gaps.append(np.maximum(radial - half[0], local[:, 2] - half[2]))
        else:
            gaps.append(np.hypot(radial, np.maximum(local[:, 2] - half[2] + half[0], 0)) - half[0])
    return np.min(gaps, axis=0)


def surface(path):
    mesh = trimesh.load_mesh(path, process=False)
    return np.vstack([mesh.vertices, trimesh.sample.sample_surface(mesh, 20_000, seed=0)[0]])


def shaped_links(name):
    return [link for link in aw.load(name).description.links if link.shapes]


def assert_holds(link, points, slack):
    assert -slack < outside(link, points).max() <= 0, link.name


def test_the_panda_holds_its_makers_collision_meshes():
    if not SHARED.is_dir():
        pytest.skip("the folder ../shared is absent")
    links = shaped_links("panda")
    assert len(links) == 8
    for i, link in enumerate(links):
        path = SHARED / f"planning/robots/panda/meshes/collision/link{i}.obj"
        assert_holds(
            link, trimesh.load_mesh(path).vertices if i == 5 else surface(path), 0.002
        )  # 5 is hollow


@pytest.mark.parametrize(
    ("name", "folder"), [("panda", "FRANKA-EMIKA/Panda"), ("puma560", "UNIMATE/puma560")]
)
def test_the_shapes_hold_the_toolboxs_meshes(name, folder):
    pytest.importorskip("roboticstoolbox")
    links = shaped_links(name)
    assert len(links) == aw.load(name).dof + 1
    for i, link in enumerate(links):
        points = surface(str(resources.files("rtbdata") / f"meshes/{folder}/link{i}.stl"))
        flange = (points[:, 2] > 0.046) & (points[:, 2] < 0.0825)  # between link 5 and the gripper
        assert_holds(link, points[flange] if link.name == "link6" else points, 0.002)


ORDINARY = {
    "ur5e": [
        [0, -90, 90, -90, -90, 0],
        [0, -90, 0, -90, 0, 0],
        [0, 0, 0, 0, 0, 0],
        [30, -60, 140, -170, -90, 0],
    ],
    "panda": [[0, -45, 0, -135, 0, 90, 45], [0, 0, 0, -4, 0, 90, 45], [0, -32, 0, -170, 0, 140, 45]],
    "puma560": [[0, 0, 0, 0, 0, 0], [0, 90, -90, 0, 0, 0], [0, 45, -180, 0, 45, 0], [0, 0, -90, 0, 90, 0]],
    "scara": [[0, 0, 0, 0], [50, 88, 12, 0], [-50, -88, 0, 90]],
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_poses_are_free(name):
    """By coal, between all links that are not neighbours."""
    coal = pytest.importorskip("coal")
    robot, links = aw.load(name), shaped_links(name)

    def solid(shape):
        x, y, z = shape.size
        if shape.kind == "box":
            return coal.Box(x, y, z)
        return coal.Cylinder(x / 2, z) if shape.kind == "cylinder" else coal.Capsule(x / 2, z - x)

    for q in np.radians(ORDINARY[name]):
        poses = [[robot.pose(q, link.name) @ x.origin.matrix() for x in link.shapes] for link in links]
        placed = [
            (i, solid(shape), coal.Transform3s(pose[:3, :3], pose[:3, 3]))
            for i, link in enumerate(links)
            for shape, pose in zip(link.shapes, poses[i], strict=True)
        ]
        for (i, *a), (k, *b) in itertools.combinations(placed, 2):
            if k > i + 1:
                gap = coal.distance(*a, *b, coal.DistanceRequest(), coal.DistanceResult())
                assert gap > 0, (links[i].name, links[k].name, q)


def test_a_table_gives_its_links_shapes(tmp_path):
    trimesh.creation.box([100, 100, 100]).export(tmp_path / "cube.stl")
    (tmp_path / "arm.toml").write_text("""
        version = 1
        convention = "standard"
        [[joint]]
        a = 0.5
        [[joint.shape]]
        type = "capsule"
        radius = "30mm"
        length = 0.5
        xyz = [-0.25, 0, 0]
        rpy = [0, "90deg", 0]
        [tool]
        shape = [{ type = "mesh", file = "cube.stl", scale = 0.001 }]
    """)
    link, tool = shaped_links(tmp_path / "arm.toml")
    assert outside(link, np.array([[0.03, 0, 0], [-0.5, 0, 0.04]])) == pytest.approx([0, 0.01])
    assert (tool.folder, tool.shapes[0].mesh, *tool.shapes[0].size) == (
        str(tmp_path),
        "cube.stl",
        *[0.001] * 3,
    )
