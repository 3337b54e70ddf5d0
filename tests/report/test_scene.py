"""What is drawn for a description."""

from dataclasses import replace

import numpy as np
import pytest
import support
import trimesh

import armwright as aw
from armwright.mechanics.kinematics import body_poses
from armwright.report import solids
from armwright.report.drawing import JOINT, draw, home
from armwright.report.playback import Track

CUBE = '<geometry><box size="0.1 0.1 0.1"/></geometry>'


def arm(folder, shapes):
    """One link, which turns about x at a height of 1 m."""
    (folder / "arm.urdf").write_text(
        '<robot name="arm"><link name="base"/><link name="link"><inertial><mass value="1"/>'
        f'<inertia ixx="1" iyy="1" izz="1" ixy="0" ixz="0" iyz="0"/></inertial>{shapes}</link>'
        '<joint name="j" type="continuous"><parent link="base"/><child link="link"/><origin xyz="0 0 1"/>'
        '<axis xyz="1 0 0"/></joint></robot>'
    )
    return support.load_quietly(folder / "arm.urdf")


def mesh(name, scale="1 1 1"):
    geometry = f'<geometry><mesh filename="{name}" scale="{scale}"/></geometry>'
    return f'<visual><origin xyz="0 0.5 0"/>{geometry}</visual>'


def in_world(scene, q):
    poses = body_poses(scene.robot.model, np.array(q))
    placed = (solid.placed(poses[body]) for body, solid in scene.parts)
    return trimesh.util.concatenate([trimesh.Trimesh(x.vertices, x.faces) for x in placed])


@pytest.mark.parametrize(
    ("kind", "size", "volume"),
    [
        ("box", (1, 2, 3), 6),
        ("cylinder", (2, 2, 3), 3 * np.pi),
        ("sphere", (2, 2, 2), 4 / 3 * np.pi),
        ("capsule", (2, 2, 5), (3 + 4 / 3) * np.pi),
    ],
)
def test_primitives_have_their_size_and_face_outward(kind, size, volume):
    solid = solids.primitive(kind, np.array(size))
    np.testing.assert_allclose(np.ptp(solid.vertices, axis=0), size)
    assert trimesh.Trimesh(solid.vertices, solid.faces).volume == pytest.approx(volume, rel=0.04)


@pytest.mark.parametrize("name", ["part.stl", "part.STL", "part.obj", "part.dae", "part.glb"])
def test_a_mesh_is_scaled_mirrored_and_carried_by_its_link(name, tmp_path):
    trimesh.creation.box((100, 200, 300)).export(tmp_path / name)
    scene = draw(arm(tmp_path, mesh(name, "0.001 -0.001 0.001")))
    drawn = in_world(scene, [np.pi / 2])
    y, z = (0.1, 0.15) if name.endswith("glb") else (0.15, 0.1)  # glTF's y is up
    np.testing.assert_allclose(drawn.bounds, [[-0.05, -y, 1.5 - z], [0.05, y, 1.5 + z]], atol=1e-9)
    assert drawn.volume == pytest.approx(0.006) and not scene.notes


def test_collada_has_its_own_unit(tmp_path):
    text = trimesh.creation.box((100, 100, 100)).export(file_type="dae").decode()
    (tmp_path / "part.dae").write_text(text.replace("</asset>", '<unit name="mm" meter="0.001"/></asset>', 1))
    np.testing.assert_allclose(in_world(draw(arm(tmp_path, mesh("part.dae"))), [0.0]).extents, 0.1)


@pytest.mark.parametrize(("name", "note"), [("absent.stl", "not found"), ("broken.dae", "Could not read")])
def test_collision_shapes_and_then_sticks_stand_in_for_a_mesh(name, note, tmp_path):
    (tmp_path / "broken.dae").write_text("<COLLADA")
    scene = draw(arm(tmp_path, f"{mesh(name)}<collision>{CUBE}</collision>"))
    np.testing.assert_allclose(in_world(scene, [0.0]).extents, 0.1)
    assert note in scene.notes[0] and name in scene.notes[0]
    assert JOINT in [solid.colour for _, solid in draw(arm(tmp_path, mesh(name))).parts]


def test_heavy_meshes_are_coarsened_or_left_unread(tmp_path):
    trimesh.creation.icosphere(6, radius=0.2).export(tmp_path / "ball.stl")
    robot = arm(tmp_path, mesh("ball.stl"))
    coarse = in_world(draw(robot, most_faces=5000), [0.0])
    assert 2500 < len(coarse.faces) <= 5000
    np.testing.assert_allclose(np.linalg.norm(coarse.vertices - [0, 0.5, 1], axis=1), 0.2, rtol=0.01)
    assert "too large" in draw(robot, most_bytes=1e6).notes[0]


@pytest.mark.parametrize("source", [*support.URDFS, "two_link", "scara", "puma560"])
def test_the_camera_holds_the_whole_arm(source):
    scene = draw(robot := support.load_quietly(source))
    q = home(robot)
    camera = scene.camera(q[None])
    assert (robot.limits.lower <= q).all() and (q <= robot.limits.upper).all()
    distances = np.linalg.norm(in_world(scene, q).vertices - camera.centre, axis=1)
    assert 0.6 * camera.radius < distances.max() <= camera.radius
    np.testing.assert_allclose(camera.up, -robot.gravity / np.linalg.norm(robot.gravity))


def test_shapes_of_no_size_are_still_drawn(tmp_path):
    robot = arm(tmp_path, "")
    links = [replace(x, shapes=(aw.Shape("sphere", np.zeros(3)),)) for x in robot.description.links]
    assert "NaN" not in aw.Robot(replace(robot.description, links=links))._repr_html_()


def test_a_track_stops_where_its_run_diverged():
    track = Track(np.arange(4.0), np.array([[0.0], [2.0], [1e30], [np.nan]]))
    np.testing.assert_array_equal(track.at(np.array([-1, 0.25, 3])), [[0], [0.5], [2]])
