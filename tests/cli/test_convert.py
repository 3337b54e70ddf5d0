"""armwright convert."""

import numpy as np
from support import assert_close, run_json

import armwright as aw
from armwright.cli.main import main


def test_edits_reach_the_file(capsys, tmp_path):
    options = "--attach scara --attach-prefix s_ --attach-pose 0,0,0.1 --tool 0,0,0.2 --payload 1.5,0,0,0.1"
    options += " --mount 0,0,2,180deg,0,0 --lock elbow_joint=-90deg"
    report = run_json(capsys, "convert", "ur5e", *options.split(), "-o", tmp_path / "arm.xml")
    ceiling = aw.Transform(np.diag([1.0, -1.0, -1.0]), np.array([0.0, 0.0, 2.0]))
    expected = aw.load("ur5e", lock={"elbow_joint": -np.pi / 2}).with_attached(
        "scara", pose=[0, 0, 0.1], prefix="s_"
    )
    expected = expected.with_tool([0, 0, 0.2]).with_payload(1.5, [0, 0, 0.1]).with_base(ceiling)
    saved, q = aw.load(tmp_path / "arm.xml"), np.linspace(0, 1, 9)
    assert (report["tip"], tuple(report["joints"])) == ("tcp", saved.joint_names)
    assert_close(saved.pose(q), expected.pose(q))
    assert_close(saved.gravity_torque(q), expected.gravity_torque(q))


def test_it_never_writes_over_its_input(capsys, tmp_path):
    path = str(tmp_path / "arm.urdf")
    assert main(["convert", "two_link", "--order", "joint2, joint1", "-o", path]) == 0
    assert main(["convert", path, "--payload", "1", "-o", path]) == 2
    assert "is an input" in capsys.readouterr().err
    assert aw.load(path).joint_names == ("joint2", "joint1")
