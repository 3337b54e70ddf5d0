"""The commands fk, dynamics and derive."""

import re

import numpy as np
import pytest
from support import assert_close, run_json

import armwright as aw
from armwright.cli import terms
from armwright.cli.commands import dynamics, fk
from armwright.cli.main import main
from armwright.tables.table import read_table

STATES = "Run 4\nt;Q1 (deg);Q2 (deg);qd1;qd2;qdd1;qdd2\n0;0;90;1;0;0;2\n\n0,5;90;-90;0;0,5;1;0\n"
Q, QD, QDD = np.radians([[0, 90], [90, -90]]), [[1, 0], [0, 0.5]], [[0, 2], [1, 0]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "states.csv").write_text(STATES)
    (tmp_path / "positions.csv").write_text("0,1\n")


def answer(capsys, command, *more):
    return run_json(capsys, *command.split(), *more)


def exit_code(command):
    return main(command.split())


def test_fk_of_one_state(capsys):
    found = answer(capsys, "fk two_link --q 0,90deg --qd 1,0 --wrench 1,0,0,0,0,0")
    assert_close(found["position"], [1, 1, 0])
    assert_close(found["rpy"], [0, 0, np.pi / 2])
    assert_close(found["velocity"], [-1, 1, 0, 0, 0, 1])
    assert_close(found["wrench_torque"], [-1, -1])
    found = answer(capsys, "fk two_link --q 1,90deg --relative-to link1 --show position")
    assert_close(found["position"], [1, 1, 0])


def test_dynamics_of_one_state(capsys):
    found = answer(capsys, "dynamics two_link --q 0,90deg --qd 1,0")
    assert_close(found["mass_matrix"], [[3, 1], [1, 1]])
    assert_close(found["tau"], [19.62, 1])
    pushes = ["--wrench", "tip=0,4.81,0,0,0,0", "--wrench", "0,5,0,0,0,0"]
    assert_close(answer(capsys, "dynamics two_link --tau 9.81,0", *pushes)["qdd"], [0, 0])


def test_the_printed_terms_add_up_under_load_friction(capsys):
    aw.save(aw.two_link().with_drives(friction=1, load_friction=0.1), "geared.urdf")
    found = answer(capsys, "dynamics geared.urdf --q 0,90deg --qd 1,0")
    assert_close(found["friction_torque"], [1 + 0.1 * 19.62, 0])
    assert_close(found["tau"], [1 + 1.1 * 19.62, 1])


def test_a_file_without_inertias_gives_no_torques(capsys):
    aw.save(aw.two_link(0, 0), "bare.urdf")
    assert exit_code("dynamics bare.urdf --show tau") != 0
    assert "links have no mass" in capsys.readouterr().err


def test_a_twist_must_fit_the_task(capsys):
    assert exit_code("fk two_link --twist 1,0") != 0
    assert "--task pose has 6 directions" in capsys.readouterr().err


def test_a_table_of_states(capsys):
    assert exit_code("fk two_link --states states.csv -o poses.csv") == 0
    table = read_table("poses.csv")
    assert table.names[:8] == ("t", "x", "y", "z", "qx", "qy", "qz", "qw")
    assert_close(
        table.numbers(range(8)), [[0, 1, 1, 0, 0, 0, 0.5**0.5, 0.5**0.5], [0.5, 1, 1, 0, 0, 0, 0, 1]]
    )
    assert exit_code("dynamics two_link --states states.csv -o tau.csv") == 0
    table = read_table("tau.csv")
    assert table.names == ("t", "tau_joint1", "tau_joint2")
    assert_close(table.numbers([1, 2]), aw.two_link().inverse_dynamics(Q, QD, QDD))


@pytest.mark.parametrize("module", [fk, dynamics])
@pytest.mark.parametrize("state", ["--q 0,1", "--states states.csv"])
def test_every_term_in_the_help_is_shown_in_every_form(capsys, module, state):
    name = module.__name__.rpartition(".")[2]
    extra = "--twist 1,0 --wrench 1,0,0,0,0,0" if module is fk else "--tau 1,2"
    command = f"{name} two_link {state} --task x,y --show all {extra}".split()
    listed = re.findall(r"\w+", module.__doc__.partition("--show:")[2].partition("example")[0])
    found = run_json(capsys, *command, "-o", "all.csv")
    assert set(found) - {"joints", "frame", "frames", "q", "t"} == set(listed)
    table = read_table("all.csv")
    assert len(set(table.names)) == len(table.names)
    assert table.numbers().size == sum(np.size(found[key]) for key in [*listed, "t"] if key in found)
    assert main(command) == 0
    printed = capsys.readouterr()
    assert "joint2" in printed.out and not printed.err


def test_parameters_and_formulas(capsys):
    found = run_json(capsys, "dynamics", "two_link", "--parameters")
    assert (found["names"][0], found["values"][0], found["not_physical"]) == ("link1.m", 1, [])
    assert len(run_json(capsys, "dynamics", "ur5e", "--base-parameters", "--rigid")["names"]) == 36
    assert run_json(capsys, "derive", "two_link")["M"][0][0] == "2*cos(q2) + 3"
    assert exit_code("derive two_link --symbolic --latex -o arm.tex") == 0
    assert exit_code("derive two_link --symbolic") == 0
    assert "C12 = -l1*l2*m2*(qd1 + qd2)*sin(q2)\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fk two_link --q 1,2,3", "q has 3 values, but the robot has 2 free joints"),
        ("fk two_link --show jacobain", "Did you mean 'jacobian'"),
        ("fk two_link --show resolved_rate", "needs --twist"),
        ("fk two_link --frame hand", "Unknown frame"),
        ("fk two_link --states states.csv --qd 0,0", "has columns for qd, so it cannot be given"),
        ("fk two_link --states states.csv -o states.csv", "it is an input"),
        ("fk ur5e --states states.csv --show all", "no column for 'q3'"),
        ("dynamics two_link --states positions.csv --show tau", "no columns for qd"),
        ("dynamics two_link --show task_inertia", "Jacobian is singular"),
        ("dynamics two_link --parameters --q 0,1", "does not go with"),
    ],
)
def test_bad_input_gets_one_message(capsys, command, message):
    assert main(command.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out


def test_a_typed_position_does_not_go_with_a_file(capsys):
    with pytest.raises(SystemExit, match="2"):
        exit_code("fk two_link --states states.csv --q 0,0")
    assert "--q: not allowed with argument --states" in capsys.readouterr().err


def test_too_much_output_is_refused(capsys, monkeypatch):
    monkeypatch.setattr(terms, "MOST_NUMBERS", 100)
    assert exit_code("dynamics two_link --states states.csv --show regressor") == 2
    assert "That is 104 numbers" in capsys.readouterr().err
