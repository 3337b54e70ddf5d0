"""armwright diff."""

import json

from support import ROBOTS, URDF_PATHS, needs_shared, run_json

import armwright as aw
from armwright.cli.main import main


def test_it_names_the_link_and_fails(capsys, tmp_path):
    aw.save(aw.load("ur5e"), tmp_path / "arm.urdf")
    assert run_json(capsys, "diff", "ur5e", tmp_path / "arm.urdf")["same"]
    (tmp_path / "arm.urdf").write_text((tmp_path / "arm.urdf").read_text().replace("8.058", "42.9"))
    assert main(["diff", "ur5e", str(tmp_path / "arm.urdf")]) == 1
    assert "inertia: upper_arm: mass 8.058 against 42.9 kg" in capsys.readouterr().out
    assert main(["diff", "ur5e", str(tmp_path / "arm.urdf"), "--json"]) == 1
    found = json.loads(capsys.readouterr().out)["differences"]
    assert [(x["kind"], x["subject"]) for x in found] == [("inertia", "upper_arm")]
    assert found[0]["message"].startswith("mass 8.058 against 42.9 kg")


@needs_shared
def test_options_apply_to_the_robot_that_they_fit(capsys):
    xacro = ROBOTS / "ur_description/urdf/ur.urdf.xacro"
    assert main(["diff", "ur5e", str(xacro), "--arg", "name=ur", "--arg", "ur_type=ur5e", "--json"]) == 1
    found = json.loads(capsys.readouterr().out)  # that file has the maker's older tensors
    assert found["position_error"] < 1e-9 and {own["kind"] for own in found["differences"]} == {"inertia"}
    sdf = ROBOTS / "sdf_iiwa14/iiwa14_no_collision.sdf"
    assert run_json(capsys, "diff", URDF_PATHS["iiwa14"], sdf, "--rigid", "--tip", "iiwa_link_ee")["same"]


def test_a_name_that_fits_neither_is_refused(capsys):
    assert main(["diff", "ur5e", "ur5e", "--lock", "elbow=0"]) == 2
    assert "elbow_joint" in capsys.readouterr().err
