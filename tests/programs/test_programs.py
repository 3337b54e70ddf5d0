import itertools
import json
import pickle
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import armwright as aw
from armwright.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
BIN = runpy.run_path(str(EXAMPLES / "bin_picking.py"))
HOME, down = BIN["HOME"], BIN["down"]
BLOCK = {"mass": 4.0, "com": [0, 0, 0.04], "inertia": [0.0043] * 3, "shape": BIN["BLOCK"]}
GENTLE = {"max_acceleration": 15.0}


@pytest.fixture(scope="module")
def arm():
    return aw.load("ur5e").with_tool([0, 0, 0.2], shape=aw.Cylinder(0.03, 0.2, [0, 0, 0.1]))


@pytest.fixture(scope="module")
def cycles(arm):
    return list(BIN["cycles"](arm))


def tip(cycle, step):
    """Its positions and twists during a step."""
    event = cycle.events[step - 1]
    state = cycle.move(np.linspace(event.start, event.end, 1001))
    return cycle.robot.pose(state.q)[:, :3, 3], cycle.robot.velocity(state.q, state.qd)


def among(arm, *obstacles):
    return {"clearance": aw.Clearance(arm, scene=aw.Scene(obstacles)), **GENTLE}


def test_the_bin_is_emptied(cycles):
    assert len((EXAMPLES / "bin_picking.py").read_text().splitlines()) < 60
    assert len(cycles) == 20 and all(cycle.check.ok for cycle in cycles)
    assert not any("block" in obstacle.name for obstacle in cycles[-1].scene)
    assert "the arm and 'block 1'; in step 4 between the part and 'bin'; " in cycles[0].check.verdict
    np.testing.assert_allclose(np.diff(cycles[0].move.breaks), 1e-3)


@pytest.mark.parametrize("number", [1, 13])
def test_coal_and_pinocchio_pass_a_cycle(cycles, number):
    pytest.importorskip("coal")
    from tests.programs.audit import audit

    found = audit(cycles[number - 1])
    assert (
        found.hits == 0 and found.straying < 1e-5 and found.tilt < np.radians(5) and 0.99 < found.usage <= 1
    )


def test_blends_save_time(arm, cycles):
    stopping = BIN["program"](HOME, 3, blend=0.0).plan(arm, clearance=cycles[2].clearance, **BIN["LIMITS"])
    assert cycles[2].move.duration < 0.85 * stopping.move.duration
    assert np.abs(stopping.move([event.end for event in stopping.events]).qd).max() < 1e-6


def test_the_part_weighs_only_while_it_is_held(arm):
    gripping = arm.with_payload(1.0, shape=[])
    cycle = (
        aw.Program(HOME)
        .wait(0.1)
        .grasp(**BLOCK, duration=0.1)
        .release(stays=False)
        .wait(0.1)
        .plan(gripping, **GENTLE)
    )
    before, held, after = cycle.torques([0.05, 0.15, 0.25])
    lever = arm.with_payload(4.0, BLOCK["com"]).gravity_torque(HOME) - arm.gravity_torque(HOME)
    np.testing.assert_allclose([before, after, held - lever], [gripping.gravity_torque(HOME)] * 3, atol=1e-9)
    np.testing.assert_allclose(cycle.duty.rms_torque, np.sqrt((2 * before**2 + held**2) / 3), atol=0.05)
    assert cycle.robot_at(0.05) is gripping and cycle.robot_at(0.15) is not gripping


def test_a_motion_takes_its_part_along(arm, tmp_path):
    """Into the check, an export and a simulation. The part is lopsided, and turns about every axis."""
    part = 3.0, [0.03, -0.02, 0.05], [[0.02, 0.003, -0.002], [0.003, 0.03, 0.001], [-0.002, 0.001, 0.025]]
    program = aw.Program(HOME).wait(0.1).grasp(*part, shape=[]).joint(HOME + 0.3).release(stays=False)
    cycle = program.wait(0.1).plan(arm, **GENTLE)
    state = cycle.move(t := cycle.move.breaks)
    held = ((t > 0.0999) & (t < cycle.events[3].end - 1e-6))[:, None]
    each = (x.inverse_dynamics(state.q, state.qd, state.qdd) for x in (cycle.robot_at(0.2), arm))
    np.testing.assert_allclose(cycle.torques(t), true := np.where(held, *each), atol=1e-9)

    check = aw.check_trajectory(arm, pickle.loads(pickle.dumps(cycle.move)))
    assert check.effort.value == pytest.approx(np.abs(true).max(axis=0)) and "no shape" in check.verdict
    aw.export_jtc(aw.PID(arm, gravity=False), tmp_path, moves={"pick": cycle.move})
    text = (tmp_path / "pick.jazzy.yaml").read_text()
    assert "# From 0.1 s, it holds 3 kg." in text
    efforts = [x["effort"] for x in yaml.safe_load(text)["points"]]
    np.testing.assert_allclose(efforts, true - arm.gravity_torque(state.q), atol=1e-6)

    # The planned torques keep the arm on the motion, and do so only if the part weighs on it.
    def drift(move):
        run = aw.simulate(arm, lambda t, *_: cycle.torques(t), move, 0.2)
        return np.abs(run.q - cycle.move(run.t).q).max()

    assert drift(cycle.move) < 0.02 * drift(replace(cycle.move, payloads=None))
    twice = cycle.move.then(aw.quintic(HOME + 0.3, HOME, 1.0), cycle.move.rescaled(2 * t[-1]))
    assert twice.payloads[[0, 2], 0] == pytest.approx([0.1, t[-1] + 1.2])


def test_the_viewer_shows_the_part_where_it_is(cycles):
    pytest.importorskip("viser")
    nodes = "/obstacles/passing0", "/arm/5/passing1", "/width"
    with aw.view(cycle := cycles[0], port=0) as viewer:
        for step, in_bin in (2, True), (5, False):
            viewer.player.seek(cycle.events[step - 1].end - 1e-3)
            lying, held, gap = map(viewer.server.scene.get_handle_by_name, nodes)
            assert (lying.visible, held.visible) == (in_bin, not in_bin) and float(gap.text.split()[0]) > 5


def test_speeds_arcs_and_waits(arm):
    program = aw.Program(HOME).joint(down(0.5, 0, 0.3), speed=0.3).wait(0.25)
    program.arc([0.6, 0.1, 0.3], [0.5, 0.2, 0.3], speed=0.2).line(down(0.5, 0.2, 0.3, 1.0), angular_speed=0.5)
    cycle = program.line([0.5, 0.2, 0.3]).plan(arm, **GENTLE)
    assert np.linalg.norm(tip(cycle, 1)[1][:, :3], axis=1).max() == pytest.approx(0.298, abs=0.002)
    places, twists = tip(cycle, 3)
    np.testing.assert_allclose(np.linalg.norm(places - [0.5, 0.1, 0.3], axis=1), 0.1, atol=1e-5)
    assert np.linalg.norm(twists[:, :3], axis=1).max() == pytest.approx(0.199, abs=0.001)
    assert np.linalg.norm(tip(cycle, 4)[1][:, 3:], axis=1).max() == pytest.approx(0.499, abs=0.001)
    spans = [event.end - event.start for event in cycle.events]
    assert spans[1] == pytest.approx(0.25) and spans[4] == 0
    limits = [next(iter(x.limited_by), "") for x in cycle.report().summaries]
    assert limits == ["speed of the tool", "", "speed of the tool", "angular speed of the tool", ""]


def test_a_blend_keeps_within_its_radius_and_clear_of_the_corner(arm):
    def corner(*obstacles):
        program = aw.Program(HOME).move(down(0.4, -0.3, 0.2)).line([0.7, -0.3, 0.2], blend=0.15)
        cycle = program.line([0.7, 0.0, 0.2]).plan(arm, **among(arm, *obstacles))
        places = np.vstack([tip(cycle, 2)[0], tip(cycle, 3)[0]]) - [0.7, -0.3, 0.2]
        distances = np.linalg.norm(places, axis=1)
        assert np.abs(places[distances > 0.15, :2]).min(axis=1).max() < 1e-5
        return distances.min()

    assert 0 < corner(aw.Cylinder(0.01, 0.25, [0.65, -0.25, 0.125])) < 0.75 * corner()


def test_the_turn_is_the_one_from_which_the_lines_can_be_followed(arm):
    """The nearest turn of the wrist would run into its limit."""
    start = np.append(HOME[:5], 5.5)
    pose = arm.pose(start)
    cycle = aw.Program(start).move(pose).line(arm.pose(start + np.eye(6)[5] * 2.0)).plan(arm, **GENTLE)
    assert cycle.check.ok and cycle.events[0].end > 0.5
    with pytest.raises(aw.InfeasibleError, match=r"Step 1 \(line\).*wrist_3_joint.*limit"):
        aw.Program(start).line(arm.pose(start + np.eye(6)[5] * 2.0)).plan(arm, **GENTLE)


def test_the_choice_looks_ahead(arm):
    """No branch and turn of the pose, given as joint positions, does better."""
    pose, end = arm.pose(HOME + np.eye(6)[5] * 2.8), HOME - np.eye(6)[5] * 4.0

    def seconds(target):
        return aw.Program(HOME).move(target).move(end).plan(arm, **GENTLE).move.duration

    found = aw.ik_branches(arm, pose, HOME, clearance=aw.Clearance(arm))
    others = [
        q - np.eye(6)[5] * k * np.sign(q[5])
        for q, k in itertools.product(found.q[found.valid], (0, 2 * np.pi))
    ]
    assert seconds(pose) == pytest.approx(min(map(seconds, others)))
    assert seconds(pose) < 0.7 * seconds(HOME + np.eye(6)[5] * 2.8)


def test_contacts_are_only_those_that_are_named(arm):
    table = aw.Box([0.4, 1.0, 0.1], [0.5, 0, 0.05], name="table")

    def carry(**on):
        program = aw.Program(HOME).move(down(0.5, 0, 0.4)).line([0.5, 0, 0.179]).grasp(**BLOCK, **on)
        return program.line([0.5, 0, 0.4]).line([0.5, 0.2, 0.179]).release(**on).line([0.5, 0.2, 0.4])

    with pytest.raises(
        aw.InfeasibleError, match=r"Step 4 \(line\).*payload on the gripper and table overlap"
    ):
        carry().plan(arm, **among(arm, table))
    left = carry(on="table").plan(arm, **among(arm, table)).scene["the part of step 6"]
    np.testing.assert_allclose(left.pose[:3, 3], [0.5, 0.2, 0.139], atol=1e-9)
    with pytest.raises(aw.InfeasibleError, match=r"Step 8 \(line\).*part of step 6"):
        carry(on="table").line([0.5, 0.2, 0.15]).plan(arm, **among(arm, table))
    with pytest.raises(aw.InputError, match=r"Step 3 \(grasp\).*tabel"):
        carry(on="tabel").plan(arm, **among(arm, table))
    sunk = aw.Program(HOME).move(down(0.5, 0, 0.4)).grasp(**BLOCK).line([0.5, 0, 0.09]).release(on="table")
    with pytest.raises(aw.InfeasibleError, match=r"tcp and table overlap"):
        sunk.plan(arm, **among(arm, table))


def test_only_a_free_move_goes_round(arm):
    start, goal = np.radians([[0, -90, 90, -90, -90, 0], [130, -90, 90, -90, -90, 0]])
    options = among(arm, aw.Cylinder(0.05, 0.6, [0.1, 0.5, 0.3], name="post"))
    assert aw.Program(start).move(goal).plan(arm, **options).check.clearance["scene"].value > 0
    with pytest.raises(aw.InfeasibleError, match=r"Step 1 \(across\): It is not free.*post"):
        aw.Program(start).joint(goal, name="across").plan(arm, **options)


def test_the_default_is_mild_and_a_measured_start_will_do(arm):
    cycle = aw.Program(np.append(HOME[:5], 2 * np.pi + 1e-5)).move(HOME).plan(arm)
    assert cycle.check.ok and cycle.check.acceleration.value.max() == pytest.approx(4.0, rel=1e-3)
    assert "safe-acceleration" in [finding.code for finding in cycle.findings]
    start = np.append(HOME[:5], 2 * np.pi + 1e-5)
    cycle = aw.Program(start).line(place := arm.pose(start)[:3, 3] - [0, 0, 0.05]).plan(arm)
    assert cycle.check.ok and cycle.move.start == pytest.approx(start, abs=1e-12)
    assert arm.pose(cycle.move.end)[:3, 3] == pytest.approx(place)


def test_a_jerk_limit_is_kept(arm):
    program = aw.Program(HOME).move(down(0.5, 0, 0.4), blend=0.05).line([0.5, 0, 0.2])
    cycle = program.plan(arm, max_jerk=5000.0, **GENTLE)
    assert cycle.check.ok and 0.5 < cycle.check.jerk.share.max() <= 1.0001


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda p: p, "no steps"),
        (lambda p: p.release(), "no part is held"),
        (lambda p: p.grasp(1).grasp(1), "a part is held"),
        (lambda p: p.line(HOME), "4 × 4 pose or a position"),
        (lambda p: p.move(HOME, blend=-1), "blend cannot be negative"),
        (lambda p: p.move(HOME, sped=1), "speed"),
        (lambda p: p.move([3.0, 0, 0]), r"Step 1 \(move\).*out of reach"),
        (lambda p: p.line([3.0, 0, 0]), r"Step 1 \(line\).*cannot pass"),
        (lambda p: p.joint(HOME + 9), "past its upper limit"),
        (lambda p: p.wait(1e9), "rows"),
        (lambda p: p.move(down(0.5, 0, 0.3)).grasp(40, shape=[]).line([0.5, 0, 0.4]), r"Step 3.*N m"),
    ],
)
def test_bad_programs(arm, make, words):
    with pytest.raises(aw.InputError, match=words):
        make(aw.Program(HOME)).plan(arm, **GENTLE)


FILE = """version = 1
start = [0, "-110deg", "90deg", "-70deg", "-90deg", 0]
[[step]]
type = "move"
name = "<b>over</b>"
xyz = [0.5, 0, "300mm"]
rpy = ["180deg", 0, 0]
tilt = "10deg"
[[step]]
type = "grasp"
mass = 4
com = [0, 0, 0.04]
inertia = [0.0043, 0.0043, 0.0043]
shape = [{ type = "box", size = [0.08, 0.08, 0.08], xyz = [0, 0, 0.04] }]
duration = "100ms"
[[step]]
type = "line"
xyz = [0.5, 0.2, 0.3]
speed = "250mm/s"
"""


def test_a_file_gives_the_same_cycle_through_the_command(arm, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("pick.toml").write_text(FILE)
    aw.save(arm, "arm.urdf")
    program = aw.Program(HOME).move(down(0.5, 0, 0.3), tilt=np.radians(10)).grasp(**BLOCK, duration=0.1)
    cycle = program.line([0.5, 0.2, 0.3], speed=0.25).plan(arm, **GENTLE)
    command = ["plan", "arm.urdf", "--program", "pick.toml", "--max-acceleration", "15", "-o", "cycle.csv"]
    assert main([*command, "--rated-torque", "5"]) == 1 and not Path("cycle.csv").exists()
    assert "it is rated for 5" in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    steps = json.loads(capsys.readouterr().out)["steps"]
    assert [x["end"] for x in steps] == pytest.approx([x.end for x in cycle.events])
    assert "<b>over" not in Path("cycle.html").read_text(encoding="utf-8")
    rows = np.loadtxt("cycle.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(rows[:, 19:25], cycle.torques(cycle.move.breaks), atol=1e-3)
    assert {(*row,) for row in rows[:, 25:27]} == {(1, 0), (2, 4), (3, 4)}  # the step, and the mass
    cycle.to_csv("saved.csv")
    for name in "saved.csv", "cycle.csv":
        move = aw.read_trajectory(name, arm)
        np.testing.assert_allclose(move.end, cycle.move.end, atol=1e-9)
        np.testing.assert_allclose(move.payloads, cycle.move.payloads, atol=1e-9)
    assert main([*command, "--speed", "1"]) == 2


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1", "version = 2", "version 2"),
        ("speed =", "sped =", "step 3.*speed"),
        ('"180deg"', "180", "looks like degrees"),
        ('"-70deg"', '"-70mm"', "start"),
        ("mass = 4", "", "step 2: mass is missing"),
        ("xyz = [0.5, 0.2, 0.3]", "", "step 3: it needs a target"),
        ('"250mm/s"', '"250kg"', "step 3.*speed"),
        ('"250mm/s"', "250", 'step 3.*write "250mm/s"'),
    ],
)
def test_bad_files(arm, tmp_path, old, new, words):
    (path := tmp_path / "pick.toml").write_text(FILE.replace(old, new))
    with pytest.raises(aw.ArmwrightError, match=words):
        aw.read_program(path, arm)


def test_the_place_of_the_base_matters():
    times = runpy.run_path(str(EXAMPLES / "base_placement.py"))["main"]([-0.1, 0.1])
    assert 1 < min(times.values()) < 0.98 * max(times.values())
