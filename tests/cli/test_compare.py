import numpy as np
import pytest
from support import URDF_PATHS, URDFS, WITHOUT_INERTIAS, load_quietly, needs_shared, random_urdf, run_json

from armwright.cli.main import main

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


@pytest.mark.parametrize("path", URDFS)
def test_real_robots(path, capsys):
    if path.parent.name in WITHOUT_INERTIAS:
        assert main(["compare", str(path)]) == 2
        assert "no mass: link_1, link_2" in capsys.readouterr().err
        return
    result, robot = run_json(capsys, "compare", path), load_quietly(path)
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
    assert main(["compare", str(URDF_PATHS["panda"]), "--duration", "0.2"]) == 0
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
        (["arm.urdf", "--bandwidth", "3000"], "diverged"),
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
