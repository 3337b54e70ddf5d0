"""Obstacles from Python and from each kind of file."""

import pickle
import struct

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import RigidTransform, Rotation

import armwright as aw

QUARTER = RigidTransform.from_components([1, 2, 3], Rotation.from_euler("z", 90, degrees=True))
CUBE = trimesh.creation.box([0.2, 0.4, 0.6])
XYZ = np.array([[0.5, -0.25, 1.0], [0.5, -0.25, 1.015625], [0.5, -0.234375, 1.0]])


@pytest.fixture
def read(tmp_path):
    CUBE.export(tmp_path / "cube.stl")

    def written(name, content, *robot, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return aw.read_scene(tmp_path / name, *robot, **options)

    return written


def bounds(scene):
    """The lowest and highest corner of each obstacle, in the world."""

    def corners(x):
        own = getattr(x, "xyz", getattr(x, "vertices", None))
        own = trimesh.creation.box(x.size).vertices if own is None else own
        points = own @ x.pose[:3, :3].T + x.pose[:3, 3]
        return np.round([*points.min(axis=0), *points.max(axis=0)], 6).tolist()

    return {x.name: corners(x) for x in scene}


def test_names_are_distinct_and_scenes_combine():
    scene = aw.Scene(
        [aw.Sphere(1, name="a"), aw.Box([1, 2, 3]), aw.Sphere(1, name="a"), aw.Sphere(1, name="a 2")]
    )
    assert [x.name for x in scene] == ["a", "box 2", "a 3", "a 2"]
    both = scene.without("a", "a 2", "a 3").moved(QUARTER) + aw.Scene([aw.Points([[1, 0, 0]], 0.1)]).moved(
        QUARTER
    )
    assert bounds(both) == {"box 2": [0, 1.5, 1.5, 2, 2.5, 4.5], "points 1": [1, 3, 3, 1, 3, 3]}
    assert not pickle.loads(pickle.dumps(both))["box 2"].pose.flags.writeable


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: aw.Box([1, 0, 1]), "positive"),
        (lambda: aw.Box([1, 1, 1], np.diag([1.0, 1.0, -1.0, 1.0])), "reflection"),
        (lambda: aw.Box([1, 1, 1], np.diag([2.0, 0.5, 1.0, 1.0])), "orthonormal"),
        (lambda: aw.Cylinder(-1, 1), "radius"),
        (lambda: aw.Sphere(np.nan), "finite"),
        (lambda: aw.Sphere(1, name=3), "name"),
        (lambda: aw.Mesh("none.stl"), "no mesh file"),
        (lambda: aw.Mesh((np.eye(3), [[0, 1, 3]])), "from 0 to 2"),
        (lambda: aw.Points([[0, 0, np.nan]], 0.1), "finite"),
        (lambda: aw.Points(np.zeros((0, 3)), 0.1), "one or more"),
        (lambda: aw.Scene("cell.toml"), "read_scene"),
        (lambda: aw.Scene([[1, 2, 3]]), "An obstacle is"),
        (lambda: aw.Scene([aw.Sphere(1)] * 100_001), "limit"),
    ],
)
def test_bad_obstacles(make, cause):
    with pytest.raises(aw.InputError, match=cause):
        make()


def test_a_mirrored_mesh_still_faces_outward():
    mesh = aw.Mesh((CUBE.vertices, CUBE.faces), scale=[1, -2, 1])
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).volume == pytest.approx(2 * CUBE.volume)


def test_a_saved_scene_is_read_back(tmp_path):
    CUBE.export(tmp_path / "cube.stl")
    (tmp_path / "out").mkdir()
    poses = RigidTransform.from_components(np.arange(18.0).reshape(6, 3), Rotation.random(6, rng=0))
    scene = aw.Scene(
        [
            aw.Box([1, 2, 3], poses[0], name="\"\\ θ # '''"),
            aw.Cylinder(0.1, 2, poses[1]),
            aw.Capsule(0.1, 2, poses[2]),
            aw.Sphere(1e-5, poses[3]),
            aw.Mesh(tmp_path / "cube.stl", poses[4], scale=[1, 2, -3]),
            aw.Mesh((CUBE.vertices, CUBE.faces), poses[5], scale=2),
            aw.Points(XYZ / 3, 0.01),
        ]
    )
    aw.write_scene(tmp_path / "out/cell.toml", scene)
    again = aw.read_scene(tmp_path / "out/cell.toml")
    for old, new in zip(scene, again, strict=True):
        assert (type(new), new.name) == (type(old), old.name)
        for field in "pose", "size", "radius", "vertices", "faces", "xyz":
            np.testing.assert_allclose(getattr(new, field, 0), getattr(old, field, 0), rtol=0, atol=1e-14)
    assert 'file = "../cube.stl"' in (tmp_path / "out/cell.toml").read_text(encoding="utf-8")
    with pytest.raises(aw.InputError, match="it is an input"):
        aw.write_scene(tmp_path / "out/cell.toml", again)


def toml(*tables):
    return "version = 1\n" + "".join(f"[[obstacle]]\n{table.replace('; ', chr(10))}\n" for table in tables)


def test_toml_as_people_type_it(read, tmp_path):
    np.save(tmp_path / "scan.npy", 1000 * XYZ)
    (tmp_path / "pair.toml").write_text(toml(*['type = "sphere"; radius = 1; name = "ball"'] * 2))
    scene = read(
        "cell.toml",
        toml(
            'type = "Box"; name = "top"; size = ["200mm", 0.4, 1]; xyz = [1, 0, 0]; rpy = [0, 0, "90deg"]',
            'type = "mesh"; file = "cube.stl"; scale = 2; quat_xyzw = [0, 0, 0.707, 0.707]',
            'type = "points"; file = "scan.npy"; scale = 0.001; radius = "5mm"; xyz = [0, 0, -1]',
            'type = "scene"; file = "pair.toml"; name = "left"; xyz = [0, 5, 0]',
        ),
    )
    assert bounds(scene) == {
        "top": [0.8, -0.1, -0.5, 1.2, 0.1, 0.5],
        "cube": [-0.4, -0.2, -0.6, 0.4, 0.2, 0.6],
        "scan": [0.5, -0.25, 0, 0.5, -0.234375, 0.015625],
        "left/ball": [-1, 4, -1, 1, 6, 1],
        "left/ball 2": [-1, 4, -1, 1, 6, 1],
    }
    assert scene["scan"].radius == 0.005
    assert len(scene.sources) == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (toml('type = "box"; size = [1, 1, 1]; position = [1, 0, 0]'), "obstacle 1: Unknown key 'position'"),
        (toml('type = "box"; size = [1, 1, 1]; rpy = [0, 0, 90]'), "looks like degrees"),
        (toml('type = "cylinder"; radius = 1'), "length is missing"),
        (toml('type = "sphere"; radius = "1kg"'), "radius"),
        (toml("size = [1, 1, 1]"), "type must be"),
        (toml('type = "mesh"; file = "gone.stl"'), "no file gone.stl"),
        (toml('type = "points"; file = "cube.stl"'), "holds no points"),
        (toml('type = "points"; points = "1,5 2 3"; radius = 1'), "rows of three numbers"),
        (toml('type = "scene"; file = "cell.toml"'), "includes itself"),
        ('version = 1\n[obstacle]\ntype = "box"', "two brackets"),
        ("version = 2", "version 2"),
        ('[[obstacle]]\ntype = "box"', "version = 1"),
    ],
)
def test_bad_toml(read, text, cause):
    with pytest.raises(aw.InputError, match=cause):
        read("cell.toml", text)


def test_a_file_that_may_be_in_mm_needs_its_scale(read):
    data = trimesh.creation.box([200, 400, 600]).export(file_type="stl")
    with pytest.raises(aw.InputError, match="may not be in metres"):
        read("part.STL", data)
    assert bounds(read("part.STL", data, scale=0.001)) == {"part": [-0.1, -0.2, -0.3, 0.1, 0.2, 0.3]}


def pcd(form, body):
    """With a field of two values before x, and a point that the camera did not see."""
    fields = "FIELDS label x y z\nSIZE 1 4 4 8\nTYPE U F F F\nCOUNT 2 1 1 1"
    return f"# .PCD v0.7\nVERSION 0.7\n{fields}\nWIDTH 4\nHEIGHT 1\nPOINTS 4\nDATA {form}\n".encode() + body


def compressed():
    """LZF by hand: the labels are one byte and a copy that overlaps itself, and x is one float and a copy."""
    x = struct.pack("<f", 0.5)
    y, z = struct.pack("<4f", *XYZ[:, 1], np.nan), struct.pack("<4d", *XYZ[:, 2], np.nan)
    data = b"\0\7" + bytes([5 << 5, 0]) + b"\3" + x + bytes([7 << 5, 3, 3]) + b"\17" + y + b"\37" + z
    return struct.pack("<2I", len(data), 72) + data


SEEN = [*XYZ.tolist(), [np.nan] * 3]
CLOUDS = {
    "ascii.pcd": pcd("ascii", "".join(f"7 7 {x} {y} {z}\n" for x, y, z in SEEN).encode()),
    "binary.pcd": pcd("binary", b"".join(struct.pack("<2B2fd", 7, 7, *row) for row in SEEN)),
    "compressed.pcd": pcd("binary_compressed", compressed()),
    "binary.ply": trimesh.PointCloud(XYZ).export(file_type="ply"),
    "ascii.ply": trimesh.PointCloud(XYZ).export(file_type="ply", encoding="ascii"),
    "colours.xyz": "".join(f"{x} {y} {z} 255 0 0\n" for x, y, z in XYZ),
    "mm.csv": "id;Z (mm);X (mm);Y (mm)\n" + "".join(f"1;{z};{x};{y}\n" for x, y, z in 1000 * XYZ),
}


@pytest.mark.parametrize("name", CLOUDS)
def test_point_clouds(read, name):
    (cloud,) = scene = read(name, CLOUDS[name])
    np.testing.assert_allclose(cloud.xyz, XYZ)
    assert cloud.radius == 0.016
    assert "radius 16 mm" in scene.notes[0].message
    if name.endswith((".pcd", ".ply")):
        with pytest.raises(aw.InputError, match="cut off"):
            read(name, CLOUDS[name][: -34 if name == "ascii.ply" else -9])


NEW_MOVEIT = """(noname)+
* shelf top
1 2 3
0 0 0.707107 0.707107
2
box
0.2 0.4 0.6
1 0 0
0 0 0 1
0 0 0 0
mesh
3 1
0 0 0
1 0 0
0 2 0
0 1 2
0 0 0
0 0 0 1
0 0 1 0.9
1
handle
0 0 0
0 0 0 1
* floor
0 0 0
0 0 0 1
1
plane
0 0 2 1
0 0 0
0 0 0 1
0 0 0 0
0
.
"""


def test_moveit_scenes(read):
    assert bounds(read("new.scene", NEW_MOVEIT.replace("\n", "\r\n"))) == {
        "shelf top": [0.8, 2.9, 2.7, 1.2, 3.1, 3.3],
        "shelf top 2": [-1, 2, 3, 1, 3, 3],
        "floor": [-50, -50, -0.5, 50, 50, -0.5],
    }
    old = read("old.scene", "\n* cone\n1\ncone\n0.1 0.6\n0 0 1\n0.707 0 0 0.707\n0 0 0 0\n.")
    assert bounds(old) == {"cone": [-0.1, -0.3, 0.9, 0.1, 0.3, 1.1]}
    assert "cylinder round it" in old.notes[0].message
    for old_text, new_text, cause in [
        (".\n", "", "cut off"),
        ("0.2 ", "0,2 ", "line 7"),
        ("box", "bin", "bin"),
    ]:
        with pytest.raises(aw.InputError, match=cause):
            read("bad.scene", NEW_MOVEIT.replace(old_text, new_text))


def urdf(*links, joint="fixed"):
    """Each link is 1 m along x from the one before."""
    body = "".join(f'<link name="l{i}">{shapes}</link>' for i, shapes in enumerate(links))
    for i in range(1, len(links)):
        ends = f'<parent link="l{i - 1}"/><child link="l{i}"/>'
        body += f'<joint name="j{i}" type="{joint}">{ends}<origin xyz="1 0 0"/></joint>'
    return f'<robot name="cell">{body}</robot>'


def part(geometry, tag="collision"):
    return f"<{tag}><geometry>{geometry}</geometry></{tag}>"


def test_a_urdf_cell(read):
    ball, cube = '<sphere radius="0.1"/>', '<mesh filename="cube.stl"/>'
    scene = read(
        "cell.urdf", urdf("", part(ball) + part(cube, "visual"), part(cube, "visual"), joint="continuous")
    )
    assert bounds(scene) == {"l1": [0.9, -0.1, -0.1, 1.1, 0.1, 0.1], "l2": [1.9, -0.2, -0.3, 2.1, 0.2, 0.3]}
    assert "'l2' have no collision shapes" in scene.notes[0].message
    assert "joints at 0" in scene.notes[1].message


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        (part('<mesh filename="package://gone/wall.stl"/>'), "wall.stl is not on this disk"),
        (part('<box size="1,5 1 1"/>'), "decimal point"),
        (part("<torus/>"), "holds no box"),
        ("<xacro:wall/>", "is xacro"),
    ],
)
def test_no_obstacle_is_left_out(read, shapes, cause):
    with pytest.raises(aw.InputError, match=cause):
        read("cell.urdf", urdf(part('<sphere radius="1"/>'), shapes))


def test_a_gazebo_world(read, tmp_path):
    top = part("<box><size>1 2 0.1</size></box>")
    (tmp_path / "table").mkdir()
    (tmp_path / "table/model.sdf").write_text(
        f'<sdf version="1.6"><model name="table"><link name="top"><pose>0 0 1 0 0 0</pose>{top}</link>'
        f'<link name="cloth">{part("<empty/>")}</link></model></sdf>'
    )
    world = f"""<sdf version="1.7"><world name="w">
        <include><uri>model://sun</uri></include><include><uri>model://ground_plane</uri></include>
        <include><uri>model://table</uri><name>left</name><pose>3 0 0 0 0 1.5707963268</pose></include>
        <model name="egg"><link name="l">{part("<ellipsoid><radii>1 2 3</radii></ellipsoid>")}</link></model>
        <state world_name="w"><model name="egg"><pose>0 0 5 0 0 0</pose></model></state>
        </world></sdf>"""
    assert bounds(read("cell.world", world)) == {
        "ground_plane::link": [-50, -50, -10, 50, 50, 0],
        "left::top": [2, -0.5, 0.95, 4, 0.5, 1.05],
        "egg::l": [-1, -2, 2, 1, 2, 8],
    }
    with pytest.raises(aw.InputError, match="chair is not on this disk"):
        read("cell.world", world.replace("model://table", "model://chair"))


ARM = """<body name="base" pos="{}"><geom size=".1"/>
    <body name="upper" pos="0 0 .3"><joint/><geom size=".1"/>
    <body name="fore" pos=".3 0 0"><joint/><geom size=".1"/></body></body></body>"""


def test_an_mjcf_scene_without_its_robot(read):
    pytest.importorskip("mujoco")
    cell = """<mujoco><worldbody><geom name="floor" type="plane" size="0 0 1"/>{}
        <body pos="2 0 1"><freejoint/><geom name="crate" type="box" size=".1 .2 .3"/></body>
        <body name="marker" mocap="true"><geom size=".1" contype="0" conaffinity="0"/></body>
        </worldbody></mujoco>"""
    robot = aw.load(f"<mujoco><worldbody>{ARM.format('0 0 0')}</worldbody></mujoco>")
    assert len(read("cell.xml", cell.format(ARM.format("0 0 0")))) == 5
    scene = read("cell.xml", cell.format(ARM.format("1 0 .5")), robot)
    assert bounds(scene) == {
        "floor": [-51, -50, -10.5, 49, 50, -0.5],
        "crate": [0.9, -0.2, 0.2, 1.1, 0.2, 0.8],
    }
    assert "moved to stand round yours" in scene.notes[0].message
    assert "'marker' have no collision shapes" in scene.notes[1].message
