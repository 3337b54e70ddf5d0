from functools import partial

import numpy as np
import pytest
from support import URDF_PATHS, URDFS, WITHOUT_INERTIAS, load_quietly, needs_shared, random_urdf, run_json

import armwright as aw
from armwright.cli.main import build_parser, main
from armwright.cli.values import given
from armwright.settings import KINDS
from armwright.studies.work import Experiment

PID, COMPUTED, MISTAKEN = "PID + gravity", "computed torque", "computed torque believing m2 = 1.2"


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_published_experiment(capsys):
    """AEGLOSLAB control engineering handbook, 7.10.6: to 0.1% or the last digit."""
    moves = run_json(capsys, "compare")["moves"]
    for move, controller, figure, expected, last_digit in [
        ("slow", PID, "rms_error", [0.04035, 0.01650], 1e-5),
        ("slow", COMPUTED, "rms_error", [6.796e-6, 1.012e-5], 1e-9),
        ("slow", MISTAKEN, "rms_error", [0.00029, 0.00787], 1e-5),
        ("fast", PID, "rms_error", [0.44872, 0.21653], 1e-5),
        ("fast", COMPUTED, "rms_error", [5.351e-4, 6.849e-4], 1e-7),
        ("fast", MISTAKEN, "rms_error", [0.03221, 0.07198], 1e-5),
        ("slow", PID, "peak_error", [0.07905, 0.03517], 1e-5),
        ("fast", PID, "peak_error", [0.70913, 0.38534], 1e-5),
        ("fast", COMPUTED, "peak_error", [0.00123, 0.00168], 1e-5),
        ("slow", COMPUTED, "lead", [5937, 1630], 1),
        ("fast", COMPUTED, "lead", [839, 316], 1),
    ]:
        measured = moves[move]["controllers"][controller][figure]
        assert measured == pytest.approx(expected, rel=1e-3, abs=last_digit / 2)


def test_the_tables_give_ratios_and_degradation(capsys, tmp_path):
    assert main(["compare"]) == 0
    words = capsys.readouterr().out.split()
    assert {"5937", "1630", "839", "316", "11.1", "78.7"} <= set(words)
    assert (
        'src="http'
        not in (tmp_path / "armwright-compare.html").read_text(encoding="utf-8").split("<body>")[1]
    )


def compare_quickly(robot, monkeypatch):
    """With no page and no doubts, on code that compiles quickly."""
    monkeypatch.setattr("armwright.studies.comparison.Experiment", partial(Experiment, quick=True))
    return aw.compare(robot, doubts=False, record=False)


@pytest.mark.parametrize("path", URDFS)
def test_real_robots(path, capsys, monkeypatch):
    if path.parent.name in WITHOUT_INERTIAS:
        assert main(["compare", str(path)]) == 2
        assert "no mass: 'link_1', 'link_2'" in capsys.readouterr().err
        return
    robot = load_quietly(path)
    if path.parent.name in ("so101", "xarm6"):  # light, and with much friction
        result = run_json(capsys, "compare", path)
    else:
        result = compare_quickly(robot, monkeypatch).report().data()
    assert result["winner"] == COMPUTED
    moving = np.array(result["moving"])
    for move in result["moves"].values():
        start, goal = np.array([move["start"], move["goal"]])
        assert (np.minimum(start, goal) >= robot.limits.lower).all()
        assert (np.maximum(start, goal) <= robot.limits.upper).all()
        assert (1.875 * np.abs(goal - start) / move["duration"] <= robot.limits.velocity).all()
        assert max(move["controllers"][COMPUTED]["peak_error"]) < 0.02
        assert not any(move["controllers"][COMPUTED]["saturation"])
    # The G1's shoulder axes line up with next to no inertia between them, which holds PID's gains down.
    bound = 0.7 if path.parent.name == "unitree_g1" else 0.15
    assert max(result["moves"]["slow"]["controllers"][PID]["peak_error"]) < bound
    grippers = [any(word in name for word in ("finger", "gripper", "knuckle")) for name in result["joints"]]
    assert moving.any()
    assert all(grippers) or not moving[grippers].any()


@needs_shared
def test_a_torque_limit_that_is_hit_is_reported(capsys):
    assert main(["compare", str(URDF_PATHS["panda"]), "--duration", "0.2", "--no-doubts"]) == 0
    assert "computed torque hit the torque limit on the given move: panda_joint" in capsys.readouterr().out


def test_names_stay_text_in_the_page(capsys, tmp_path):
    name = "&lt;/script&gt;&lt;img src=x&gt;"
    text = random_urdf(1, 2).replace('"j1"', f'"{name}"').replace('"random"', f'"{name}"')
    (tmp_path / "arm.urdf").write_text(text)
    assert run_json(capsys, "compare", "arm.urdf", "-o", "arm.html")["robot"] == "</script><img src=x>"
    page = (tmp_path / "arm.html").read_text(encoding="utf-8")
    assert "<img src=x>" not in page
    assert r"\u003cimg src=x" not in page  # which plotly would read as markup


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.urdf"], "missing.urdf"),
        (["arm.urdf", "-o", "arm.urdf"], "it is an input"),
        (["arm.urdf", "-o", "nowhere/page.html"], "does not exist"),
        (["arm.urdf", "--goal", "-170deg,0"], "puts 'j1' at -2.96706, outside its limits"),
        (["arm.urdf", "--start", "1"], "needs 2 values"),
        (["arm.urdf", "--controllers", "adaptve"], "Did you mean 'adaptive'"),
        (["arm.urdf", "--controllers", "servo"], "give its gains"),
        (["arm.urdf", "--gain", "pid.kq=1"], "Unknown gain of pid"),
        (["arm.urdf", "--gain", "adaptive.kd=1"], "not among those compared"),
        (["arm.urdf", "--trials", "10"], "use --model-error for model_error"),
        (["arm.urdf", "--trials", "0", "--model-error", "0.1"], "trials must be"),
        (["arm.urdf", "--model-error", "20"], "such as 0.2"),
        (["arm.urdf", "--mass-error", "20"], "such as 0.2"),
        (["arm.urdf", "--noise-budget", "2%"], "noise_budget needs tune"),
        (["arm.urdf", "--follow", "a.csv", "--duration", "1"], "not both"),
        (["arm.urdf", "--drive", "fricton=1"], "Did you mean 'friction'"),
        (["arm.urdf", "--gear-ratio", "1,2,3"], "each of the 2 joints"),
        (["arm.urdf", "--delay", "0.0015"], "whole number of steps"),
        (["arm.urdf", "--seed", "-1"], "seed must be"),
        (["arm.urdf", "--mujoco", "--model-error", "0.1", "--trials", "5"], "MuJoCo"),
        (["two_link", "--plant", "arm.urdf"], "matched by name"),
        (["--dt", "0.01"], "--dt needs a robot"),
    ],
)
def test_bad_input_gets_one_message_and_no_file(arguments, message, capsys, tmp_path):
    (tmp_path / "arm.urdf").write_text(text := random_urdf(1, 2, kinds=["revolute"]))
    assert main(["compare", *arguments]) == 2
    output = capsys.readouterr()
    assert (output.out, len(output.err.splitlines())) == ("", 1)
    assert message in output.err
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def rms(result, controller, move="given"):
    return np.array(result["moves"][move]["controllers"][controller]["rms_error"])


def test_one_diverging_controller_is_a_finding(capsys):
    unstable = ["compare", "two_link", "--gain", "pid.kd=5000"]
    assert main(unstable) == 0
    output = capsys.readouterr().out
    assert "only computed torque did not diverge" in output
    assert "kd is too high" in output
    assert "nan" not in output
    assert main([*unstable, "--gain", "computed-torque.kd=5000"]) == 1
    assert "every controller diverged" in capsys.readouterr().out


def test_all_controllers_fit_a_terminal_and_adaptive_learns_a_payload(capsys):
    assert main(["compare", "two_link", "--controllers", "all", "--plant-payload", "0.3", "--details"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert max(len(line) for line in lines if "─" in line) <= 100
    ranking = [
        line.split("  ")[0] for line in lines[next(i for i, x in enumerate(lines) if "Ranking" in x) :]
    ]
    assert ranking.index("adaptive") < ranking.index(COMPUTED)


def test_the_verdict_comes_first_and_all_fits_one_screen(capsys):
    assert main(["compare", "ur5e"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("On ur5e") and "rotors, which the model lacks" in " ".join(lines[1:4])
    assert sum(-(-max(len(line), 1) // 100) for line in lines) <= 24
    assert [line for line in lines if "─" in line and len(line) <= 100] and "delay margin" in " ".join(lines)


def test_unstable_loops_fail_the_command_and_are_not_saved(capsys, tmp_path):
    """Torque limits keep them from diverging."""
    aw.save(aw.two_link().with_limits(effort=60.0), tmp_path / "arm.urdf")
    gains = ["--gain", "pid.kd=5000", "--gain", "computed-torque.kp=225", "--gain", "computed-torque.kd=0.1"]
    assert main(["compare", "arm.urdf", *gains, "--save", "choice.json"]) == 1
    output = capsys.readouterr().out
    assert "no controller is sound" in output and output.count(" is unstable in ") == 2
    assert "What may help: tuning" in output and "hit the torque limit" not in output
    assert not (tmp_path / "choice.json").exists()


OWN = """
from dataclasses import dataclass
import armwright as aw

@dataclass(frozen=True)
class PD(aw.Controller):
    kp: float = aw.gain(default=100.0)

    def step(self, memory, state, ref, dt):
        return self.kp * (ref.q - state.q) + 60 * (ref.qd - state.qd), memory

def plain(t, state, ref):
    return 900 * (ref.q - state.q) + 60 * (ref.qd - state.qd)

def broken(t, state, ref):
    return state.position
"""


def test_a_users_file_is_compared(capsys, tmp_path):
    (tmp_path / "my_law.py").write_text(OWN)
    command = ["compare", "two_link", "--duration", "0.4", "--dt", "4ms", "--controllers"]
    traced = run_json(capsys, *command, "my_law.py", "--gain", "my_law.kp=900")
    plain = run_json(capsys, *command, "my_law.py:plain")
    np.testing.assert_allclose(rms(traced, "my_law.py"), rms(plain, "my_law.py:plain"), rtol=1e-9)
    assert traced["controllers"]["my_law.py"]["margins"]["stable"]
    assert plain["winner"] and plain["controllers"]["my_law.py:plain"]["margins"] is None
    for arguments, words in [
        (["my_law.py:broken"], "my_law.py, line 16: AttributeError"),
        (["absent.py"], "no such Python file"),
        (["my_law.py", "-o", "my_law.py"], "it is an input"),
    ]:
        assert main([*command, *arguments]) == 2
        assert words in capsys.readouterr().err


def test_an_arm_that_holds_itself_up_gets_gravity_once(capsys):
    usual, held = (
        run_json(capsys, "compare", "two_link", "--duration", 2, *x) for x in ([], ["--holds-gravity"])
    )
    np.testing.assert_allclose(rms(held, PID), rms(usual, PID), rtol=0.05)


def test_mujoco_as_the_plant_agrees(capsys):
    command = ["compare", "ur5e", "--no-doubts", "--duration", 1, "--plant-payload", 1, "--delay", 0.002]
    ours, theirs = run_json(capsys, *command), run_json(capsys, *command, "--mujoco")
    np.testing.assert_allclose(rms(theirs, COMPUTED), rms(ours, COMPUTED), rtol=1e-3)
    assert "MuJoCo" in " ".join(theirs["conditions"])


def test_a_servo_is_the_baseline(capsys):
    """Alone, it sags by g(q) / kp."""
    hold = ["--start", "0,0", "--goal", "0,0", "--duration", 3]
    result = run_json(capsys, "compare", "two_link", *hold, "--servo-kp", 1e4, "--servo-kd", 400)
    np.testing.assert_allclose(rms(result, "servo alone"), np.array([3, 1]) * 9.81 / 1e4, rtol=0.02)
    assert result["ranking"][-1] == "servo alone"


def test_stops_lowered_gains_and_idle_gears_are_reported(capsys, tmp_path):
    (tmp_path / "arm.urdf").write_text(random_urdf(1, 2, kinds=["revolute"]))
    (tmp_path / "far.csv").write_text("t,j1,j2\n0,2,0\n1,2.8,0\n")
    assert main(["compare", "arm.urdf", "--follow", "far.csv", "--delay", "0.02", "--gear-ratio", "50"]) == 0
    output = capsys.readouterr().out
    assert "computed torque hit a stop on the followed move: j1" in output
    assert "default gains of computed torque had to be lowered" in output
    assert "gear ratio changes nothing" in output


def test_a_scenario_equals_its_options_and_no_input_is_overwritten(capsys, tmp_path):
    (folder := tmp_path / "cell").mkdir()
    arm = aw.two_link()
    aw.save(arm, folder / "arm.urdf")
    aw.save(aw.two_link(m2=1.1), folder / "real.urdf")
    aw.write_trajectory(folder / "plan.csv", arm, aw.quintic([0, 0], [1, 1], 1.0))
    (folder / "s.toml").write_text(
        'version = 1\nrobot = "arm.urdf"\nplant = "real.urdf"\nfollow = "plan.csv"\ndelay = 0.005\n'
        "velocity_noise = 0.01\nseed = 4\n[gains.pid]\nkp = [900, 400]\n"
    )
    typed = ["cell/arm.urdf", "--plant", "cell/real.urdf", "--follow", "cell/plan.csv", "--delay", 0.001]
    typed += ["--velocity-noise", 0.01, "--seed", 4, "--gain", "pid.kp=900,400"]
    result = run_json(capsys, "compare", "--scenario", "cell/s.toml", "--delay", 0.001)
    assert result == run_json(capsys, "compare", *typed)
    assert result["gains"][PID]["kp"] == [900, 400]
    for path in list(folder.iterdir()):
        before = path.read_bytes()
        assert main(["compare", "--scenario", "cell/s.toml", "-o", str(path)]) == 2
        assert "it is an input" in capsys.readouterr().err
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("typed", "line", "expected"),
    [
        ("--goal 90deg,50mm", 'goal = ["90deg", "50mm"]', {"goal": [np.pi / 2, 0.05]}),
        ("--delay 2ms", 'delay = "2ms"', {"delay": 0.002}),
        ("--control-period 30Hz", 'control_period = "30Hz"', {"control_period": 1 / 30}),
        ("--dt 1/30", 'dt = "1/30"', {"dt": 1 / 30}),
        ("--bandwidth 1Hz", 'bandwidth = "1 Hz"', {"bandwidth": 2 * np.pi}),
        ("--mass-error -35%", 'mass_error = "-35%"', {"mass_error": -0.35}),
        ("--payload 2kg,0,0,9mm", 'payload = ["2kg", 0, 0, "9mm"]', {"payload": [2, 0, 0, 0.009]}),
        ("--lock Joint.1=90deg", 'lock = {"Joint.1" = "90deg"}', {"lock": {"Joint.1": np.pi / 2}}),
        ("--arg Safe:=true", "arg.Safe = true", {"arg": {"Safe": "true"}}),
        ("--controllers pid, --controllers all", 'controllers = "pid,all"', {"controllers": ["pid", "all"]}),
        (
            "--gain sliding_mode.boundary=90deg/s --gain sliding-mode.switching=180deg",
            'gains.sliding_mode = {boundary = ["90deg/s"], switching = ["180deg"]}',
            {"gains": {"sliding_mode": {"boundary": [np.pi / 2], "switching": [np.pi]}}},
        ),
        ("--servo-tracks-velocity", "servo_tracks_velocity = true", {"servo_tracks_velocity": True}),
        (
            "--drive load-friction=20% --drive backlash=90deg",
            'drive = {load_friction = ["20%"], backlash = ["90deg"]}',
            {"drive": {"load_friction": [0.2], "backlash": [np.pi / 2]}},
        ),
        (
            "--gain pid.kp=1 --gain pid.kd=2,3",
            "gains.pid = {kp = [1], kd = [2, 3]}",
            {"gains": {"pid": {"kp": [1], "kd": [2, 3]}}},
        ),
    ],
)
def test_a_value_means_the_same_as_an_option_and_in_a_file(typed, line, expected, tmp_path):
    (path := tmp_path / "cell.toml").write_text(f'version = 1\nrobot = "scara"\n{line}')
    settings = given(build_parser().parse_args(["compare", "scara", *typed.split()]), *KINDS)
    assert aw.Scenario(**settings) == aw.read_scenario(path) == aw.Scenario(robot="scara", **expected)


@pytest.mark.parametrize(
    "typed", ["--encoder-step 20%", "--start 0,20%", "--delay 90deg", "--drive backlash=1%", "--gain kp=1"]
)
def test_a_value_of_the_wrong_kind_is_refused(typed, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["compare", "two_link", *typed.split()])
    assert f"error: argument {typed.split()[0]}: " in capsys.readouterr().err
