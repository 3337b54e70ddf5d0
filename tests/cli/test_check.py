"""armwright check."""

import json

from support import ROBOTS, needs_shared, run_json

from armwright.cli.main import main


def test_it_shows_the_tree_limits_and_masses(capsys):
    assert main(["check", "ur5e", "--strict"]) == 0
    output = capsys.readouterr().out
    assert "ur5e: 6 free joints, 17.7 kg, tip tool0" in output
    assert all(text in output for text in ("upper_arm", "8.058", "-6.283", "0 errors"))


def test_exit_codes(capsys, tmp_path):
    assert main(["check", "panda"]) == 0
    assert main(["check", "panda", "--strict"]) == 1
    assert main(["check", str(tmp_path / "absent.urdf")]) == 2
    capsys.readouterr()
    assert main(["check", "ur5e", "--payload", "200", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["ok"], report["findings"][0]["code"]) == (False, "effort")


@needs_shared
def test_robot_options(capsys):
    options = "--arg name:=ur --arg ur_type=ur3e --lock wrist_3_joint=90deg --tip flange"
    report = run_json(capsys, "check", ROBOTS / "ur_description/urdf/ur.urdf.xacro", *options.split())
    assert (report["name"], report["dof"], report["tip"]) == ("ur", 5, "flange")


def test_a_locked_joint_is_shown_so(capsys):
    assert main(["check", "ur5e", "--lock", "elbow_joint=1"]) == 0
    assert ["elbow_joint", "locked"] in [line.split()[1:3] for line in capsys.readouterr().out.splitlines()]
