"""One scene in inverse kinematics, an excitation, the commands, the pages and the viewer."""

import base64
import pickle

import numpy as np
import pytest
import trimesh
from browser import MARKUP, blue, chromium, pixels, visit  # noqa: F401
from coal_judge import CoalJudge
from support import run_json

import armwright as aw
from armwright.cli.main import main
from armwright.collision.checks import require_clearance
from armwright.report import page
from armwright.report.drawing import draw
from armwright.report.playback import Clip, Playback, Track
from armwright.report.scenery import Mark, scenery

UR = aw.load("ur5e")
HOME = np.radians([0, -90, 90, -90, -90, 0])
CELL = aw.Scene([aw.Box([0.3, 0.3, 0.6], [0.1, 0.55, 0.3], name="post"), aw.Sphere(0.2, [-0.3, 0, 0.8])])
CLEARANCE = aw.Clearance(UR, scene=CELL)
IN_POST = [0.1, 0.55, 0.3]


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """coal, on the arm against the scene alone."""
    aw.save(UR, path := tmp_path_factory.mktemp("judge") / "arm.urdf")
    return CoalJudge(path, UR.joint_names, pairs=[]).among(CELL)


@pytest.fixture(scope="module")
def targets():
    q = np.random.default_rng(0).uniform(-3, 3, (400, 6))
    return UR.pose(q[CLEARANCE.free(q)][:120])


def test_solve_ik_searches_on_for_a_free_solution(judge, targets):
    assert not judge.free(aw.solve_ik(UR, targets).q).all()
    found = aw.solve_ik(UR, targets.reshape(2, -1, 4, 4), clearance=CLEARANCE)
    assert found.success.all() and judge.free(found.q.reshape(-1, 6)).all() and CLEARANCE.free(found.q).all()
    np.testing.assert_allclose(UR.pose(found.q).reshape(-1, 4, 4), targets, atol=2e-6)
    blocked = targets[~CLEARANCE.free(aw.solve_ik(UR, targets).q)][0]
    assert aw.solve_ik(UR, blocked, clearance=CLEARANCE).success is True
    assert aw.solve_ik(UR, blocked, clearance=CLEARANCE, restarts=0).cause == aw.Cause.COLLISION


def test_a_preference_does_not_lead_into_an_obstacle(targets):
    posture, points = aw.solve_ik(UR, IN_POST).q, targets[:, :3, 3]
    found = aw.solve_ik(UR, points, posture=posture, clearance=CLEARANCE)
    assert found.success.all() and CLEARANCE.free(found.q).all()
    assert not CLEARANCE.free(aw.solve_ik(UR, points, found.q, posture=posture).q).all()


def test_a_collision_is_named():
    found = aw.solve_ik(UR, [IN_POST, [0.4, -0.2, 0.3], [3, 0, 0]], clearance=CLEARANCE)
    assert found.cause.tolist() == [aw.Cause.COLLISION, aw.Cause.NONE, aw.Cause.OUT_OF_REACH]
    assert "and post overlap by" in pickle.loads(pickle.dumps(found)).reason[0]
    assert "and post overlap by" in aw.solve_ik(UR, IN_POST, clearance=CLEARANCE).reason


def test_only_free_branches_are_valid(judge, targets):
    every, free = aw.ik_branches(UR, targets), aw.ik_branches(UR, targets, clearance=CLEARANCE)
    np.testing.assert_array_equal(free.valid, every.valid & CLEARANCE.free(every.q))
    np.testing.assert_array_equal(free.collisions != "", every.valid & ~free.valid)
    assert free and free.valid.sum() < every.valid.sum() and judge.free(free.q[free.valid]).all()


def test_a_clearance_must_know_the_tool():
    require_clearance(CLEARANCE, UR.with_limits(velocity=1))
    for other in UR.with_tool([0, 0, 0.2]), UR.with_base([0, 0, 1]):
        with pytest.raises(aw.InputError, match="before it got its tool"):
            aw.excite(other, clearance=CLEARANCE)
    for use in aw.ik_branches, aw.solve_ik:
        with pytest.raises(aw.InputError, match="before it got its tool"):
            use(UR, UR.pose(HOME), clearance=aw.Clearance(UR.with_payload(1)))


def test_an_excitation_keeps_its_margin_from_a_scene():
    robot = aw.two_link()
    centres = np.array([[1.5 + 1j], [0.3 - 1.7j]])
    scene = aw.Scene(aw.Sphere(0.2, [x.real, x.imag, 0]) for x in centres[:, 0])
    clearance = aw.Clearance(robot, scene=scene, floor=None, margin=0.1)
    found = aw.excite(robot, start=[-0.5, 0.3], max_velocity=3, harmonics=2, clearance=clearance)
    q = found.move(np.linspace(0, 10, 5001)).q
    elbow, forearm = np.exp(1j * q[:, 0]), np.exp(1j * q.sum(axis=1))
    along = np.clip(((centres - elbow) / forearm).real, 0, 1)
    assert 0.1 < np.abs(elbow + along * forearm - centres).min() - 0.2 - clearance.radius < 0.2


def test_the_commands(judge, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    aw.write_scene("cell.toml", CELL)
    ends = [",".join(map(str, HOME + turn * np.eye(6)[0])) for turn in (0, 2.4)]
    plan = ["plan", "ur5e", "--start", ends[0], "--to", ends[1], "--max-acceleration", "5", "-o", "move.csv"]
    data = run_json(capsys, *plan, "--scene", "cell.toml", "--keep-clear", "10mm", "--seed", "1")
    move = aw.read_trajectory("move.csv", UR)
    assert len(judge.hits([HOME, move.end], 0.05)) and data["ok"]
    assert judge.smallest(move(np.linspace(0, move.duration, 100)).q).min() > 0.0099
    assert "between the red dots" in (tmp_path / "move.html").read_text(encoding="utf-8")

    ik = ["ik", "ur5e", "--position", "0.1,0.55,0.3"]
    assert main(ik) == 0
    assert main([*ik, "--scene", "cell.toml"]) == main([*ik, "--all", "--box", "0,0.4,0,0.3,0.7,0.6"]) == 1
    assert "post overlap" in (said := capsys.readouterr().out) and "the box overlap" in said

    aw.write_scene("rod.toml", aw.Scene([aw.Cylinder(0.01, 0.4, [0, 0, 0.2])]))
    above = ["ik", "ur5e", "--position", "0.1,0.45,0.65", "--axis", "0,0,-1", "--scene", "cell.toml"]
    assert (main(above), main([*above, "--payload-shape", "rod.toml"])) == (0, 1)
    assert "the payload on tool0 and post" in capsys.readouterr().out
    assert main([*above, "-o", "cell.toml"]) == 2 and len(aw.read_scene("cell.toml")) == 2


def test_a_large_scene_is_drawn_within_its_budget():
    rng, camera = np.random.default_rng(0), draw(UR).camera(HOME[None])
    balls = [aw.Sphere(0.01, centre) for centre in rng.uniform(-2, 2, (300, 3))]
    cable = np.linspace([0, 0, 1], [0.5, 0, 1], 20)
    wall = np.column_stack([rng.uniform(-1, 1, (50_000, 2)), np.zeros(50_000)])
    drawn = scenery([*balls, aw.Points(np.vstack([wall, cable]), 0.001)], camera, 8000, 2000)
    assert len(drawn.things.faces) == 8000 and "200 far or small obstacles" in drawn.notes[0]
    assert len(drawn.points) <= 2000 and np.ptp(drawn.points[drawn.points[:, 2] > 0.5, 0]) > 0.4


def test_a_page_shows_the_arm_through_many_walls(chromium, tmp_path):  # noqa: F811
    room = trimesh.creation.box([2.5, 2.5, 2.5])
    walls = [aw.Mesh((room.vertices, room.faces), scale=1 + i / 50) for i in range(8)]
    clip, playback = Clip({"": Track(np.array([0.0, 1.0]), np.array([HOME, 1.1 * HOME]))}), Playback(UR, 2)
    mark = Mark(0.5, np.array([[0.3, 0, 0.2], [0.3, 0, 0.4]]), MARKUP, standing=True)
    players = [playback.player(clip, obstacles=x, mark=mark) for x in ([aw.Sphere(0.01)], walls)]
    (tmp_path / "walls.html").write_text(page.page("Walls", "", players, None), encoding="utf-8")
    with visit(chromium, (tmp_path / "walls.html").as_uri(), 500, 500) as opened:
        opened.wait_for_function("[...document.querySelectorAll('output')].every(x => x.value === '0.500 s')")
        addresses = opened.evaluate("[...document.querySelectorAll('canvas')].map(x => x.toDataURL())")
    bare, walled = pictures = [pixels(base64.b64decode(x.partition(",")[2])) for x in addresses]
    arm = blue(bare) & (bare[..., 1] > bare[..., 0] + 25)
    assert arm.sum() > 1000 and np.median(np.abs(walled - bare)[arm]) < 15
    assert np.abs(walled - bare)[0].mean() > 20
    assert all(((x[..., 0] > 200) & (x[..., 1] < 40)).sum() > 50 for x in pictures)  # the dots


def test_the_viewer_marks_the_closest_pair():
    pytest.importorskip("viser")
    with aw.view(UR, q=HOME, scene=CELL, port=0) as viewer:
        viewer.q = q = HOME + 0.5 * np.eye(6)[0]
        dots = [viewer.server.scene.get_handle_by_name(f"/closest{i}").position for i in range(2)]
        np.testing.assert_allclose(dots, CLEARANCE.closest(q, "scene").points, atol=1e-6)
        assert viewer.server.scene.get_handle_by_name("/obstacles/things")
