"""Symbolic equations, against the textbook, an Euler-Lagrange derivation and the compiled code."""

import dataclasses
import math
import shutil
import subprocess

import numpy as np
import pytest
import support
import sympy
from support import assert_close
from sympy import Matrix, cos, sin

import armwright as aw

m1, m2, l1, l2, g, q1, q2, qd1, qd2 = sympy.symbols("m1 m2 l1 l2 g q1 q2 qd1 qd2")


def is_zero(difference):
    return all(sympy.trigsimp(sympy.expand(x)) == 0 for x in Matrix([difference]))


def test_the_two_link_arm_is_the_textbooks():
    found, h = aw.derive(aw.two_link(), symbolic=True), m2 * l1 * l2 * sin(q2)
    assert found.M[0, 0] == sympy.expand((m1 + m2) * l1**2 + m2 * l2**2 + 2 * m2 * l1 * l2 * cos(q2))
    assert Matrix([[-h * qd2, -h * (qd1 + qd2)], [h * qd1, 0]]) == found.C
    assert is_zero(found.M.det() - m2 * l1**2 * l2**2 * (m1 + m2 * sin(q2) ** 2))
    assert is_zero(found.J[:2, :].det() - l1 * l2 * sin(q2))
    assert found.assignments == ()


def test_the_two_link_arm_is_euler_and_lagranges():
    q, qd = Matrix([q1, q2]), Matrix([qd1, qd2])
    elbow = l1 * Matrix([cos(q1), sin(q1)])
    masses = [(m1, elbow), (m2, elbow + l2 * Matrix([cos(q1 + q2), sin(q1 + q2)]))]
    kinetic = sum(m * (p.jacobian(q) * qd).dot(p.jacobian(q) * qd) / 2 for m, p in masses)
    potential = sum(m * g * p[1] for m, p in masses)
    M = sympy.hessian(kinetic, qd)

    def christoffel(i, j):
        return sum(
            (M[i, j].diff(q[k]) + M[i, k].diff(q[j]) - M[j, k].diff(q[i])) * qd[k] / 2 for k in range(2)
        )

    found = aw.derive(aw.two_link(2, 3, 0.5, 0.25), symbolic=True)
    assert is_zero(found.M - M)
    assert is_zero(found.C - Matrix(2, 2, christoffel))
    assert is_zero(found.g - Matrix([potential]).jacobian(q).T)
    assert is_zero(found.T - kinetic) and is_zero(found.V - potential)
    assert found.values == {m1: 2, m2: 3, l1: 0.5, l2: 0.25, g: 9.81}


ROBOTS = {
    "slider": lambda: aw.load(
        support.random_urdf(2, 2, chain=True, kinds=["prismatic", "revolute"]), tip="tip"
    ),
    "mimic": lambda: aw.load(support.random_urdf(3, 4, mimic=True), tip="tip").with_payload(1.0, [0, 0.1, 0]),
    "elbow": lambda: aw.load("puma560", lock=dict.fromkeys(aw.load("puma560").joint_names[3:], 0.0)),
    "scara": lambda: aw.load("scara").with_drives(rotor_inertia=0.1, parallel_stiffness=3, rest_position=0.1),
    "ur5e": lambda: aw.load("ur5e"),
    "tree": lambda: aw.load(
        support.random_urdf(5, 14, mimic=True, kinds=["revolute", "prismatic"]), tip="tip"
    ),
}


@pytest.mark.parametrize(
    ("name", "symbolic"), [*((name, True) for name in ROBOTS), ("mimic", False), ("ur5e", False)]
)
def test_the_text_runs_and_gives_the_robots_numbers(name, symbolic):
    robot = ROBOTS[name]()
    found = aw.derive(robot, symbolic=symbolic, regressor=name != "tree")
    assert bool(found.assignments) == (robot.dof > 3 and name != "scara")
    q, qd, qdd = state = np.random.default_rng(0).uniform(-2, 2, (3, robot.dof))
    given = {**found.values, **dict(zip(found.q + found.qd + found.qdd, state.flat, strict=False))}
    names = {"sin": math.sin, "cos": math.cos, **{symbol.name: x for symbol, x in given.items()}}
    exec(found.text(), names)
    between = "_" * (robot.dof > 9)
    for letter, expected in (
        ("M", robot.mass_matrix(q)),
        ("C", robot.coriolis_matrix(q, qd)),
        ("J", robot.jacobian(q)),
    ):
        entries = [names[f"{letter}{i + 1}{between}{j + 1}"] for i, j in np.ndindex(expected.shape)]
        assert_close(entries, expected.ravel(), 1e-11)
    assert_close([names[f"g{i + 1}"] for i in range(robot.dof)], robot.gravity_torque(q), 1e-11)
    assert_close([names["T"], names["V"]], [robot.kinetic_energy(q, qd), robot.potential_energy(q)], 1e-11)
    Y = np.reshape([names.get(f"Y{i + 1}_{j + 1}", 0.0) for i, j in np.ndindex(found.Y.shape)], found.Y.shape)
    if found.parameters:
        columns = list(map(robot.parameter_names.index, found.parameters))
        assert_close(Y, robot.regressor(q, qd, qdd)[:, columns], 1e-11)
        frictionless = (
            robot.mass_matrix(q) @ qdd + robot.coriolis_matrix(q, qd) @ qd + robot.gravity_torque(q)
        )
        assert_close(Y @ list(found.parameters.values()), frictionless, 1e-11)


def test_odd_names_stay_in_comments():
    description = aw.two_link().description
    joints = [dataclasses.replace(j, name=f"{j.name} \\end{{x}} $ % '관절") for j in description.joints]
    found = aw.derive(aw.Robot(dataclasses.replace(description, joints=joints)), symbolic=True)
    for text, comment in (found.text(), "#"), (found.latex(), "%"):
        assert [line[0] for line in text.splitlines() if "관절" in line] == [comment] * 2
    assert r"C_{21} &= l_{1} l_{2} m_{2} \dot{q}_{1} \sin{(q_{2} )} \\" in found.latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize(("name", "symbolic"), [("slider", True), ("elbow", False), ("ur5e", False)])
def test_the_latex_typesets_within_the_page(name, symbolic, tmp_path):
    body = aw.derive(ROBOTS[name](), symbolic=symbolic).latex()
    page = f"\\documentclass{{article}}\\usepackage{{amsmath}}\\begin{{document}}\n{body}\\end{{document}}"
    (tmp_path / "page.tex").write_text(page, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "page.tex"]
    assert "Overfull" not in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_breaking_lines_loses_no_term():
    found = aw.derive(ROBOTS["slider"](), symbolic=True)
    joined = found.latex().replace(" \\\\\n&\\quad", "")
    assert joined != found.latex()
    for formula in np.ravel(found.strings(latex=True)["C"]):
        assert formula.replace("\\left", "").replace("\\right", "") in joined


def test_what_cannot_be_derived_is_refused():
    with pytest.raises(aw.InputError, match="Lock some"):
        aw.derive(aw.load(support.random_urdf(0, 41, chain=True, kinds=["revolute"])))
    with pytest.raises(aw.InputError, match="takes a Robot"):
        aw.derive("arm.urdf")
    with pytest.raises(aw.InputError, match="symbolic must be True or False"):
        aw.derive(aw.two_link(), symbolic="tip")
    with pytest.raises(aw.InputError, match="Unknown frame"):
        aw.derive(aw.two_link(), frame="hand")
