"""A 900 kg arm with a coupled wrist, logged by coarse motor currents, with rests between its moves.

Its friction is written here, and differs in form from the fitted model's.
"""

import functools
import itertools

import numpy as np
import pytest

import armwright as aw

pytestmark = pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")

LINKS = [  # the joint's origin and axis, and the link's mass, centre and moments
    ("0 0 .675", "0 0 1", 380, ".05 0 -.1", (25, 25, 25)),
    (".35 0 0", "0 1 0", 250, "0 -.15 .5", (45, 45, 6)),
    ("0 0 1.15", "0 1 0", 160, ".15 0 -.02", (4, 18, 18)),
    (".9 0 -.04", "1 0 0", 35, ".1 0 0", (0.3, 1, 1)),
    (".3 0 0", "0 1 0", 25, ".04 0 0", (0.15, 0.25, 0.25)),
    (".2 0 0", "1 0 0", 30, ".12 .02 .03", (0.4, 0.4, 0.4)),
]
FILES = {
    "true": lambda *link: link,
    "massless": lambda *_: (0, "0 0 0", (0, 0, 0)),
    "placeholders": lambda *_: (1, "0 0 0", (0.01, 0.01, 0.01)),
    "masses alone": lambda mass, *_: (mass, "0 0 0", (1, 1, 1)),
    "hollow": lambda mass, centre, moments: (0.4 * mass, centre, 0.4 * np.array(moments)),
}
R = np.diag([160.0, -150, 140, 110, -105, 100])
R[5, 4] = 100
STEP = 0.008


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    def load(kind, effort=0):
        text = '<robot name="heavy"><link name="l0"/>'
        for i, (origin, axis, *link) in enumerate(LINKS, 1):
            mass, centre, (x, y, z) = FILES[kind](*link)
            text += f"""<link name="l{i}"><inertial><origin xyz="{centre}"/><mass value="{mass}"/>
                <inertia ixx="{x}" iyy="{y}" izz="{z}" ixy="0" ixz="0" iyz="0"/></inertial></link>
                <joint name="a{i}" type="revolute"><parent link="l{i - 1}"/><child link="l{i}"/>
                <origin xyz="{origin}"/><axis xyz="{axis}"/>
                <limit lower="-2.5" upper="2.5" effort="{effort}" velocity="2"/></joint>"""
        (path := tmp_path_factory.mktemp("heavy") / "arm.urdf").write_text(text + "</robot>")
        return aw.load(path)

    return functools.cache(load)


@functools.cache
def logged(plant, seed=0, rest=3.0):
    rng = np.random.default_rng(seed)
    stops, states, held = rng.uniform(-1.3, 1.3, (9, 6)), [], []
    for start, goal in itertools.pairwise(stops):
        move = aw.quintic(start, goal, rng.uniform(1.8, 4))
        state = move(np.minimum(np.arange(0, move.duration + rest, STEP), move.duration))
        states.append([state.q, state.qd, state.qdd])
        held.append(0 * state.q + rng.uniform(-0.3, 1, 6) * np.sign(R @ (goal - start)))
    q, qd, qdd = np.concatenate(states, axis=1)
    link, speed = plant.inverse_dynamics(q, qd, qdd) @ np.linalg.inv(R), qd @ R.T
    dry = np.array([1.5, 1.8, 1.2, 0.5, 0.45, 0.35])
    direction = np.where(np.abs(speed) > 1e-9, np.sign(speed), np.concatenate(held))
    level = dry * (1 + 0.7 * np.exp(-np.abs(speed) / 8) + 0.024 * np.abs(speed) ** 0.85) + 0.12 * np.abs(link)
    motor = link + direction * level + 0.007 * dry * (qdd @ R.T) + 0.177 * dry * rng.normal(size=q.shape)
    return aw.Log(STEP * np.arange(len(q)), q.round(5), motor.round(1) @ R)


@pytest.mark.parametrize(("kind", "rest"), [(kind, 40.0 if kind == "massless" else 3.0) for kind in FILES])
def test_neither_the_files_inertias_and_limits_nor_long_rests_spoil_the_fit(load, kind, rest):
    plant, robot = load("true"), load(kind, effort=10 * (kind == "true"))
    fit = aw.identify(robot, logged(plant, 0, rest), R, validation=logged(plant, 1))
    assert any("above the file's limits" in note for note in fit.notes) == (kind == "true")
    assert not fit.problems and fit.errors.percent_moving < 3 and abs(fit.delay) < 0.005
    assert any("placeholders" in note for note in fit.notes) == (kind == "placeholders")


def test_rests_do_not_hide_a_coupling(load):
    assert any("a6 + a5" in note for note in aw.identify(load("true"), logged(load("true")), cutoff=10).notes)


@pytest.mark.parametrize(
    ("scale", "zero", "words"),
    [(180 / np.pi, 0, "degrees"), (100, 0, "the motor's"), (1, np.pi / 2, "'a2' seem to count from another")],
)
def test_wrong_positions_are_named_without_masses(load, scale, zero, words):
    log = logged(load("true"))
    fit = aw.identify(
        load("massless"), aw.Log(log.t, scale * log.q + zero * np.eye(6)[1], log.tau), R, cutoff=10
    )
    assert words in fit.problems[0]


def test_what_the_file_lacks_is_not_passed_in_silence(load):
    plant = load("true")
    log = logged(plant)
    balanced = aw.Log(log.t, log.q, log.tau + 2000 * np.sin(log.q) * np.eye(6)[1])
    assert [x.subject for x in aw.identify(plant, balanced, R, cutoff=10).findings if x.code == "spring"] == [
        "a2"
    ]
    unrelated = aw.identify(load("massless"), aw.Log(log.t, log.q, log.tau[::-1]), R, cutoff=10)
    assert unrelated.problems or any("not noise" in note for note in unrelated.notes)
