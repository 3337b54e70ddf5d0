import hashlib

import pytest
from c_support import STRICT, needs, run
from support import run_json

import armwright as aw
from armwright.cli.main import main

OWN = """
from __future__ import annotations
from dataclasses import dataclass
import armwright as aw

@dataclass(frozen=True)
class Spring(aw.Controller):
    stiffness: object = aw.gain()

    def step(self, memory, state, ref, dt):
        return self.stiffness * (ref.q - state.q), memory

def tuned(robot):
    return aw.Limiter(Spring(robot, 7.0))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "law.py").write_text(OWN)
    (tmp_path / "broken.py").write_text("\nimport no_such_module\n")
    aw.write_trajectory("pick up.csv", aw.load("ur5e"), aw.quintic([0.0] * 6, [0.3] * 6, 1.0), 50.0)
    return tmp_path


def export(capsys, line, *more):
    return run_json(capsys, "export", *line.split(), *more)


@needs("gcc")
def test_c_with_gains_wrappers_functions_and_a_move(capsys, folder):
    line = "c ur5e -o out --name ur --float --gain kp=400 --observer --limiter --function pose,gravity-torque"
    done = export(capsys, line, "--holds-gravity", "--no-check", "--move", "pick up.csv")
    assert (done["controller"], done["gains"]["law.law.kd"]) == ("Limiter", [40.0] * 6)
    run("gcc", *STRICT, "out/ur.c", "out/ur_test.c", "-lm", "-o", "test")
    assert "0 of 36" in run(folder / "test")
    assert "int ur_pick_up(float t" in (folder / "out/ur.h").read_text()


def test_the_command_writes_what_the_library_does(capsys, folder):
    aw.save(aw.load("scara"), "arm.urdf")
    (folder / "limits.yaml").write_text(
        "joint_limits:\n"
        + "".join(f"  {name}: {{max_velocity: 2}}\n" for name in aw.load("scara").joint_names)
    )
    export(
        capsys, "ros2 arm.urdf -o a/arm --controller PID --limits limits.yaml --max-effort 50 --period 0.002"
    )
    law = aw.PID(aw.with_moveit_limits(aw.load("arm.urdf"), "limits.yaml"), period=0.002)
    for path in aw.export_ros2(law, "b/arm", max_effort=50.0).files:
        assert path.read_text() == (folder / "a" / path.relative_to("b")).read_text()
    assert (
        hashlib.sha256((folder / "arm.urdf").read_bytes()).hexdigest()
        in (folder / "a/arm/src/law/arm.h").read_text()
    )


def test_own_controllers_functions_alone_and_the_stock_controller(capsys):
    assert export(capsys, "c ur5e -o a --controller law.py --gain stiffness=5 --no-check --no-holds-gravity")[
        "gains"
    ] == {"stiffness": [5] * 6}
    assert (
        export(capsys, "c ur5e -o b --controller law.py:tuned --holds-gravity --no-check")["controller"]
        == "Limiter"
    )
    assert export(capsys, "c two_link -o c --function mass_matrix")["controller"] is None
    assert len(export(capsys, "jtc ur5e -o d --rate 50", "--move", "pick up.csv")["files"]) == 4
    assert main(["export", "jtc", "ur5e", "-o", "d"]) == 0
    assert "PID for ur5e" in capsys.readouterr().out


def test_it_exports_what_compare_judged(capsys, folder):
    aw.save(aw.load("scara").with_limits(effort=60.0, velocity=3.0), "arm.urdf")
    line = "arm.urdf --controllers pid --gain pid.ki=0.01 --control-period 2ms --delay 1ms --holds-gravity"
    assert run_json(capsys, "compare", *line.split(), "--save", "choice.json")["output"] == "choice.json"
    (folder / "arm.urdf").unlink()
    done = export(capsys, "c choice.json -o out")
    assert done["gains"]["ki"] == [0.01] * 4
    assert "stable at a period of 2 ms and a delay of 1 ms" in done["findings"][0]["message"]
    header = (folder / "out/ctl.h").read_text()
    assert "CTL_PERIOD 0.002 " in header and "CTL_HOLDS_GRAVITY 1 " in header
    export(capsys, "jtc choice.json -o stock")
    assert "update_rate: 500 " in (folder / "stock/jazzy.yaml").read_text()


def test_the_driver_gives_the_period_and_a_doubled_weight_is_refused(capsys, folder):
    assert main(["export", "c", "ur5e", "-o", "out", "--no-check"]) == 2
    assert "would get it twice" in capsys.readouterr().err and not (folder / "out").exists()
    assert main(["export", "c", "ur5e", "-o", "out", "--no-check", "--no-holds-gravity"]) == 0
    assert not capsys.readouterr().err
    assert "CTL_PERIOD 0.002 " in (folder / "out/ctl.h").read_text()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("c scara", "--max-effort"),
        ("c ur5e --controller pdi", "Did you mean 'pid'"),
        ("c ur5e --gain kq=1", "kp, kd, ki"),
        ("c ur5e --gain kp=1,2", "kp must have 6 values"),
        ("c ur5e --controller law.py", "Give stiffness"),
        ("c ur5e --controller law.py:Sprung", "Did you mean 'Spring'"),
        ("c ur5e --controller law.py:tuned --bandwidth 9", "no bandwidth"),
        ("c ur5e --controller broken.py", "broken.py, line 2: ModuleNotFoundError"),
        ("c ur5e --controller absent.py", "no such Python file"),
        ("c ur5e --controller law.py --gain stiffness=5", "Spring is unstable at a period of 2 ms"),
        ("c absent.json", "absent.json"),
        ("c choice.json --gain kp=1", "Give --gain to compare"),
        ("ros2 ur5e --float", "--float does not apply"),
        ("jtc ur5e --controller adaptive", "cannot run Adaptive"),
    ],
)
def test_bad_input_gets_one_message(capsys, folder, line, words):
    assert main(["export", *line.split(), "-o", "out"]) == 2
    assert words in capsys.readouterr().err
    assert not (folder / "out").exists()
