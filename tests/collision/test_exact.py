"""Gaps and proofs against coal, on a small robot that has every kind of joint and shape."""

import pickle

import numpy as np
import pytest
import support
import trimesh
from scipy.spatial.transform import Rotation

import armwright as aw
from armwright.collision.tables import PairRow

CoalJudge = pytest.importorskip("coal_judge").CoalJudge


def fork():
    """Not convex: a U of three bars, 0.3 m long."""
    bounds = (
        [[0, -0.1, -0.03], [0.06, 0.1, 0.03]],
        *([[0, y, -0.03], [0.3, y + 0.04, 0.03]] for y in (-0.1, 0.06)),
    )
    return trimesh.util.concatenate([trimesh.creation.box(bounds=x).subdivide() for x in bounds])


@pytest.fixture(scope="module")
def urdf(tmp_path_factory):
    """A turret with a slide and a wrist, and beside them a flap that mimics the wrist."""
    folder = tmp_path_factory.mktemp("robot")
    fork().export(folder / "fork.stl")
    trimesh.creation.icosphere(2, 0.08).apply_scale([1.5, 1, 0.6]).export(folder / "egg.stl")
    shapes = {
        "base": ('<cylinder radius="0.1" length="0.2"/>', "0 0 0.1"),
        "turret": ('<box size="0.3 0.1 0.08"/>', "0.1 0 0.1"),
        "boom": ('<cylinder radius="0.03" length="0.3"/>', "0 0.02 0.1"),
        "slide": (f'<mesh filename="{folder / "egg.stl"}"/>', "0.05 0 0"),
        "hand": (f'<mesh filename="{folder / "fork.stl"}"/>', "0.1 0 0"),
        "flap": ('<sphere radius="0.06"/>', "0.3 0 0"),
    }
    joints = [
        ("base", "turret", "continuous", "0 0 0.25", "0 0 1", ""),
        ("turret", "boom", "revolute", "0.25 0 0.2", "0 1 0.2", ""),
        ("boom", "slide", "prismatic", "0 0 0.35", "0.3 0 1", ""),
        ("slide", "hand", "revolute", "0.1 0.05 0.1", "1 1 0", ""),
        (
            "turret",
            "flap",
            "revolute",
            "-0.1 0.1 0.3",
            "0 1 0",
            '<mimic joint="hand" multiplier="-1.5" offset="0.2"/>',
        ),
    ]
    text = "".join(
        f'<link name="{name}"><collision><origin xyz="{xyz}" rpy="0 0 0.3"/>'
        f"<geometry>{shape}</geometry></collision></link>"
        for name, (shape, xyz) in shapes.items()
    )
    for parent, child, kind, xyz, axis, more in joints:
        reach = {"prismatic": 0.2}.get(kind, 5 if more else 2.8)
        text += (
            f'<joint name="{child}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
            f'<origin xyz="{xyz}"/><axis xyz="{axis}"/>'
            f'<limit lower="{-reach}" upper="{reach}" effort="9" velocity="2"/>{more}</joint>'
        )
    (folder / "robot.urdf").write_text(f'<robot name="turret">{text}</robot>')
    return folder / "robot.urdf"


@pytest.fixture(scope="module")
def bare(urdf):
    return aw.Clearance(support.load_quietly(urdf, tip="hand"), floor=None)


def positions(seed, count):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 4)) * [np.pi, 2.8, 0.2, 2.8]


def obstacles(kind, seed, count=4):
    rng, torus = np.random.default_rng(seed), trimesh.creation.torus(0.2, 0.03, 12, 6)
    for _ in range(count):
        pose, turn = np.eye(4), rng.uniform(0, 2 * np.pi)
        pose[:3, :3] = Rotation.random(rng=rng).as_matrix()
        pose[:3, 3] = 0.75 * np.cos(turn), 0.75 * np.sin(turn), rng.uniform(0.1, 1.1)
        yield {
            "box": lambda pose: aw.Box(rng.uniform(0.001, 0.4, 3), pose),
            "cylinder": lambda pose: aw.Cylinder(*rng.uniform(0.02, 0.2, 2), pose),
            "capsule": lambda pose: aw.Capsule(*rng.uniform(0.05, 0.2, 2), pose),
            "sphere": lambda pose: aw.Sphere(rng.uniform(0.05, 0.2), pose),
            "mesh": lambda pose: aw.Mesh((torus.vertices, torus.faces), pose),
            "points": lambda pose: aw.Points(pose[:3, 3] + rng.normal(0, 0.08, (12, 3)), 0.035),
        }[kind](pose)


def judged(urdf, bare, scene, margin=0.0):
    judge = CoalJudge(urdf, bare.robot.joint_names, without=bare.left_out).among(scene, ignored=["base"])
    return aw.Clearance(bare.robot, scene=scene, floor=None, margin=margin), judge


@pytest.mark.parametrize(
    ("kind", "count"),
    [("box", 4), ("box", 40), ("cylinder", 4), ("capsule", 4), ("sphere", 4), ("mesh", 4), ("points", 4)],
)
def test_free_and_smallest_agree_with_coal(urdf, bare, kind, count):
    clearance, judge = judged(urdf, bare, aw.Scene(obstacles(kind, 1, count)))
    q = positions(2, 300)
    free, gaps = clearance.free(q), clearance.smallest(q)
    assert 0.1 < free.mean() < 0.95
    np.testing.assert_array_equal(free, gaps > 0)
    np.testing.assert_array_equal(free[:40], [clearance.free(row) for row in q[:40]])
    assert all(
        judge.encloses(row) and not own for row, own in zip(q, free, strict=True) if own != judge.free(row)
    )
    np.testing.assert_allclose(gaps[free][:25], judge.smallest(q[free][:25]), atol=3e-5)
    for row in q[free][:5]:
        closest = clearance.closest(row)
        assert set(closest.pair) == set(judge.closest(row)[1])
        assert np.linalg.norm(np.subtract(*closest.points)) == pytest.approx(closest.distance, abs=1e-6)


@pytest.mark.parametrize("degree", [1, 3, 7])
def test_a_piece_is_proved_exactly_if_it_is_free(urdf, bare, degree):
    """Foils of 0.1 mm are passed in an instant, so samples would miss them."""
    foils = [aw.Box([0.3, 0.3, 1e-4], x.pose) for x in obstacles("box", 3)]
    clearance, judge = judged(urdf, bare, aw.Scene([*foils, *obstacles("mesh", 4, 1)]))
    steps = (
        np.random.default_rng(degree).normal(size=(120, degree + 1, 4)) * [0.8, 0.5, 0.1, 0.8] / degree**0.5
    )
    control = positions(5, 120)[:, None] + np.cumsum(steps, axis=1)
    proved = clearance.prove(control)
    assert 15 < proved.sum() < 105
    for own, points in zip(proved, control, strict=True):
        curve = points[:, None]
        for _ in range(degree):  # de Casteljau's algorithm
            curve = curve[:-1] + np.linspace(0, 1, 600)[:, None] * np.diff(curve, axis=0)
        if own:
            assert clearance.free(curve[0]).all() and judge.free(curve[0, ::40]).all()
        elif clearance.free(curve[0]).all():
            assert clearance.smallest(curve[0]).min() < 0.003


def test_a_needle_that_only_the_bend_of_a_swing_meets_is_found(bare):
    """The flap's ball goes round a circle, and a needle reaches a hair into its way, wherever on the edge."""
    still = np.array([0.0, 0.0, 0.0, -2.0])
    centre = bare.robot.pose(still, "flap") @ [0.3, 0, 0, 1]
    radius, angle = np.hypot(*centre[:2]) + 0.06, np.arctan2(centre[1], centre[0])
    edge = still + np.array([[-1.0], [0.37]]) * [1, 0, 0, 0]
    assert bare.prove([edge])[0]
    for turn in np.linspace(-0.99, 0.36, 23):
        for depth in 1e-4, -2e-4:
            place = np.array([np.cos(angle + turn), np.sin(angle + turn), 0]) * (radius + 1e-3 - depth)
            needle = aw.Scene([aw.Sphere(1e-3, place + np.array([0, 0, centre[2]]))])
            assert bare.with_scene(needle).prove([edge])[0] == (depth < 0)


def test_slack_and_margin_widen_what_is_proved(urdf, bare):
    scene, q = aw.Scene(obstacles("cylinder", 6)), positions(7, 200)
    clearance, wary = (judged(urdf, bare, scene, margin)[0] for margin in (0.0, 0.05))
    kept, near = clearance.narrowest(q, 1.0)
    np.testing.assert_array_equal(wary.free(q), (kept > 0.05) & (near > 0))
    proved = clearance.prove(q[:, None], 0.03)
    assert 20 < proved.sum() < clearance.free(q).sum()
    assert clearance.free(q[proved] + np.random.default_rng(0).choice([-0.03, 0.03], (30, 1, 4))).all()


def test_levers_bound_the_speed_and_the_bend_of_every_point(bare):
    names, rng, step = ["base", "turret", "boom", "slide", "hand", "flap"], np.random.default_rng(0), 1e-3
    points = {"hand": [0.4, 0.1, 0.03], "flap": [0.3, 0, 0], "slide": [0.15, 0, 0], "boom": [0, 0.02, 0.25]}
    rows = [
        PairRow.at(bare.fitted.rows[kind], i)
        for kind in ("scene", "links")
        for i in range(len(bare.fitted.rows[kind]))
    ]
    rows = [own for own in rows if names[int(own.a_body)] in points]
    assert {own.b_body for own in rows} > {0}
    for own in rows:
        a, b = names[int(own.a_body)], names[int(own.b_body)]
        q, rates = positions(8, 500), rng.normal(size=(500, 4)) * (rng.random((500, 4)) < 0.6)
        turn = Rotation.from_euler("z", 0.3).as_matrix() if a == "hand" else np.eye(3)
        point = np.append(turn @ (points[a] - np.array([0.1, 0, 0])) + [0.1, 0, 0], 1)
        x = [bare.robot.pose(q + k * step * rates, a, relative_to=b) @ point for k in (-1, 0, 1)]
        assert (np.linalg.norm(x[2] - x[0], axis=1) / (2 * step) <= abs(rates) @ own.lever + 1e-6).all()
        assert (
            np.linalg.norm(x[2] - 2 * x[1] + x[0], axis=1) / step**2 <= (abs(rates) @ own.bend) ** 2 + 1e-6
        ).all()


def test_a_link_is_solid_but_its_hollow_and_a_room_are_not(bare):
    q, room = np.array([0.0, 1.0, 0.0, 0.0]), trimesh.creation.box([5, 5, 5])
    fork_pose = (
        bare.robot.pose(q, "hand")
        @ aw.Transform(Rotation.from_euler("z", 0.3).as_matrix(), [0.1, 0, 0]).matrix()
    )

    def with_grain(point):
        return bare.with_scene(
            aw.Scene([aw.Points([(fork_pose @ [*point, 1])[:3], [9, 9, 9]], 0.001, name="grain")])
        )

    assert with_grain([0.2, 0, 0]).free(q)
    assert with_grain([0.2, 0, 0])(q)["scene"].distance == pytest.approx(0.059, abs=1e-5)
    for inside in [0.2, 0.08, 0], [0.03, 0.08, 0.01]:  # the second is where two bars overlap
        assert not with_grain(inside).free(q) and not with_grain(inside).prove([[q, q]])[0]
        assert with_grain(inside).obstruction(q).pair == ("hand", "grain")
    assert bare.with_scene(aw.Scene([aw.Mesh((room.vertices, room.faces))])).free(q)


def test_a_depth_is_how_far_the_shapes_must_part(bare):
    q = np.zeros(4)
    centre = (bare.robot.pose(q, "flap") @ [0.3, 0, 0, 1])[:3]
    for depth in 0.002, 0.05, 0.09:
        slab = aw.Box([0.05, 0.5, 0.05], centre + np.array([0, 0.06 + 0.25 - depth, 0]), name="slab")
        found = bare.with_scene(aw.Scene([slab])).closest(q, "scene")
        assert found.distance == pytest.approx(-min(depth, 0.085), abs=1e-5) and found.pair == (
            "flap",
            "slab",
        )


def test_a_robot_far_from_the_origin_keeps_its_digits(bare):
    pose, q = aw.Transform(np.eye(3), [4e5, -3e6, 90]).matrix(), positions(9, 100)
    scene = aw.Scene(obstacles("box", 1))
    far = aw.Clearance(bare.robot.with_base(pose), scene=aw.Scene(x.moved(pose) for x in scene), floor=None)
    near = bare.with_scene(scene)
    np.testing.assert_array_equal(far.free(q), near.free(q))
    np.testing.assert_allclose(far.smallest(q[far.free(q)]), near.smallest(q[far.free(q)]), atol=3e-5)


def test_a_new_scene_compiles_nothing_and_leaves_the_old_alone(bare):
    q = positions(0, 9)
    before = bare.free(q), bare.free(q[0]), bare.smallest(q), bare.prove([q[:2]]), bare.geometry
    with support.compiling_nothing():
        other = bare.with_scene(aw.Scene([aw.Box([9, 9, 9]), *obstacles("points", 0)]))
        assert (
            not (other.free(q).any() or other.free(q[0]) or other.prove([q[:2]])[0])
            and other.smallest(q).max() < 0
        )
    assert "box 1" in other.geometry and bare.geometry == before[-1] and before[0].any()
    np.testing.assert_array_equal(bare.free(q), before[0])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(bare)).free(q), before[0])


def test_what_cannot_be_measured_is_never_free(bare):
    assert not bare.free([1e7, 0, 0, 0]) and not bare.prove([[[0, 0, 0, 0], [1e7, 0, 0, 0]]])[0]
    for call, words in [
        (lambda: bare.free([0, np.nan, 0, 0]), "q"),
        (lambda: bare.free([0, 0, 0]), "q"),
        (lambda: bare.prove(np.zeros((2, 4))), "control must have the shape"),
        (lambda: bare.prove(np.zeros((2, 2, 4)), -1), "slack"),
        (lambda: bare.with_scene("cell.toml"), "read_scene"),
        (lambda: aw.Clearance(bare.robot, margin=-0.01), "negative"),
    ]:
        with pytest.raises(aw.InputError, match=words):
            call()


@support.needs_shared
def test_the_grid_of_a_wrist_changes_no_verdict():
    from planning_problems import files

    urdf, srdf = files("panda")
    clearance = aw.Clearance(support.load_quietly(urdf, srdf=srdf), floor=None)
    q = np.random.default_rng(0).uniform(-7, 7, (400, 7)) * [0, 0, 0, 0, 0, 1, 1] + [0, 0, 0, -1.5, 0, 0, 0]
    assert (clearance.tables.cells > 0).mean() > 0.5 and 0.5 < clearance.free(q).mean() < 0.9
    np.testing.assert_array_equal(
        clearance.free(q), CoalJudge(urdf, clearance.robot.joint_names, srdf=srdf).free(q)
    )
    edges = np.stack([q[:200], q[:200] + 0.1 * (q[200:] - q[:200])], axis=1)
    assert clearance.free(np.linspace(*edges[clearance.prove(edges)].swapaxes(0, 1), 60)).all()
