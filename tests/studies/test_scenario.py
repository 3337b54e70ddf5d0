from dataclasses import replace

import numpy as np
import pytest

import armwright as aw
from armwright.report.charts import Line, Panel, chart_grid
from armwright.report.page import page
from armwright.studies.gearing import geared
from armwright.studies.scenario import Scenario, read_scenario


def prepared(**settings):
    options = Scenario(**settings).prepare().options
    return options["controllers"]["computed torque"].robot, options["plant"]


def masses(robot):
    return robot.parameters[: 10 * robot.dof : 10]


def test_only_the_plant_carries_its_payload_and_errors():
    bare = aw.load("ur5e")
    model, plant = prepared(robot="ur5e", payload=1, plant_payload=[2, 0, 0, 0.1])
    assert [masses(x).sum() - masses(bare).sum() for x in (model, plant)] == pytest.approx([1, 3])
    assert plant.tip == bare.tip
    model, plant = prepared(robot="two_link", drive={"friction": 2}, mass_error=0.2, friction_error=-0.5)
    q = [0.3, 0.4]
    np.testing.assert_allclose(plant.gravity_torque(q), 1.2 * model.gravity_torque(q))
    assert [x.model.drives.friction.tolist() for x in (model, plant)] == [[2, 2], [1, 1]]


def test_samples_gain_the_plants_payload(tmp_path):
    bare = aw.two_link()
    (path := tmp_path / "fit.csv").write_text(f"{bare.parameter_names[10]}\n1.1\n1.2\n1.3\n")
    rows = Scenario(robot="two_link", samples=path, trials=2, plant_payload=2).prepare().options["parameters"]
    assert rows[:, 10] == pytest.approx([3.1, 3.2])


def test_gearing_scales_a_motor_and_invents_none():
    arm = aw.two_link().with_drives(friction=2.0, rotor_inertia=[0.1, 0.0], gear_ratio=[50, 1])
    result, notes = geared(arm, 100)
    assert result.model.drives.rotor_inertia.tolist() == [0.4, 0.0]
    assert result.model.drives.friction.tolist() == [4.0, 2.0]  # the second belongs to an unknown gearbox
    assert len(notes) == 1 and "changes nothing in joint2" in notes[0].message
    result, notes = geared(aw.two_link(), [10, 100], {"rotor_inertia": 1e-4, "friction": 0.1})
    added = result.mass_matrix([0, 0]) - aw.two_link().mass_matrix([0, 0])
    np.testing.assert_allclose(added, np.diag([0.01, 1.0]), atol=1e-12)
    assert (result.model.drives.friction.tolist(), notes) == ([1.0, 10.0], [])


def test_a_plant_file_matches_by_name(tmp_path):
    heavier = aw.two_link(m2=1.5)
    aw.save(heavier, path := tmp_path / "real.urdf")
    text = path.read_text().replace("joint1", "@").replace("joint2", "joint1").replace("@", "joint2")
    path.write_text(text)
    _, plant = prepared(robot="two_link", plant=path)
    np.testing.assert_allclose(plant.mass_matrix([0.7, 0.1]), heavier.mass_matrix([0.1, 0.7])[::-1, ::-1])
    path.write_text(text.replace("joint1", "elbow"))
    with pytest.raises(aw.InputError, match="only the robot has joint1 and only the plant has elbow"):
        prepared(robot="two_link", plant=path)
    assert prepared(robot="two_link", plant=path, lock={"elbow": 0, "joint1": 0})[1].dof == 1


def test_a_file_and_its_overrides(tmp_path):
    (path := tmp_path / "cell.toml").write_text(
        'version = 1\nrobot = "panda"\nfollow = "plans/a.csv"\nModel-Error = "20%"\ntune = true\n'
        'noise_budget = 0.02\nencoder_step = ["90deg", 1]\n[drive]\nfriction = 1\ndamping = 2\n'
    )
    scenario = read_scenario(path)
    assert (scenario.robot, scenario.follow) == ("panda", str(tmp_path / "plans" / "a.csv"))
    assert (scenario.model_error, scenario.encoder_step) == (0.2, [np.pi / 2, 1.0])
    changed = read_scenario(path, duration=2.0, tune=False, drive={"friction": 3})
    assert (changed.follow, changed.noise_budget, changed.drive) == (
        None,
        0.01,
        {"friction": 3, "damping": 2},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('robot = "panda"', "version = 1"),
        ("version = 2", "only 1 is known"),
        ("version = 1", "needs a robot"),
        ("version = 1\ndealy = 1", "Unknown key 'dealy'. Did you mean 'delay'"),
        ("version = 1\ndelay = true", "delay must be"),
        ("version = 1\ndelay = nan", "delay must be"),
        ('version = 1\ndelay = "2%"', "delay must be .* 2ms"),
        ('version = 1\nduration = "90deg"', "duration must be .* 2ms"),
        ('version = 1\nencoder_step = "20%"', "encoder_step must be .* 90deg"),
        ('version = 1\ngoal = [0, "20%"]', "goal must be .* 90deg"),
        ('version = 1\nencoder_step = "0,001"', "encoder_step must be"),
        ('version = 1\npayload = ["2mm", 0, 0, 0]', "payload must be .* kg"),
        ('version = 1\n[drive]\nbacklash = "20%"', "drive.backlash must be"),
        ('version = 1\n[drive]\nfriction = "2deg"', "drive.friction must be"),
        ("version = 1\n[gains]\npid = 1", r"heading \[gains.pid\]"),
        ("version = 1\ndt = [1, 2]", "dt must be"),
        ('version = 1\nmodel_error = "2ms"', "model_error must be"),
        ("version = 1\ntrials = 1.5", "whole number"),
        ('version = 1\ntune = "no"', "true or false"),
        ("version = 1\ndrive = 3", "a table"),
        ("version = 1\n[drive]\nfriction = 1\ndelay = 1", "Move it above"),
        ("version = 1\ndelay = 0,1", "line 2"),
    ],
)
def test_a_bad_file(text, message, tmp_path):
    (path := tmp_path / "cell.toml").write_text(text)
    with pytest.raises(aw.InputError, match=f"cell.toml.*{message}"):
        read_scenario(path)


def test_times_take_the_units_of_the_command_line(tmp_path):
    (path := tmp_path / "cell.toml").write_text(
        'version = 1\nrobot = "panda"\ndt = "500µs"\ncontrol_period = "1 MS"\ndelay = "2ms"\nduration = "3s"',
        encoding="utf-8",
    )
    found = read_scenario(path)
    assert [found.dt, found.control_period, found.delay, found.duration] == pytest.approx(
        [5e-4, 1e-3, 2e-3, 3]
    )


def test_a_scenarios_defaults_are_the_controllers_own():
    law, plain = Scenario(robot="two_link").prepare().options["controllers"], aw.ComputedTorque(aw.two_link())
    assert (law["computed torque"].bandwidth, law["computed torque"].period) == (
        plain.bandwidth,
        plain.period,
    )


def test_two_spellings_of_a_controller_keep_the_gains_of_both():
    scenario = Scenario(robot="two_link", gains={"computed_torque": {"kp": 900, "kd": 1}})
    options = scenario.overridden({"gains": {"computed-torque": {"kd": 50}}}).prepare().options
    gains = options["controllers"]["computed torque"].gains
    assert (gains["kp"].tolist(), gains["kd"].tolist()) == ([900, 900], [50, 50])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"servo_kp": 10}, "servo_kp needs servo_kd."),
        ({"follow": "a.csv", "duration": 1}, "Give follow or duration, not both."),
    ],
)
def test_messages_name_settings(settings, message):
    with pytest.raises(aw.InputError) as error:
        Scenario(robot="two_link", **settings).prepare()
    assert str(error.value) == message


def test_a_comparison_has_the_scenarios_findings_and_its_own():
    with pytest.warns(aw.ArmwrightWarning, match="changes nothing"):
        result = Scenario(robot="two_link", duration=0.2, gear_ratio=5, gains={"pid": {"kd": 5e3}}).run()
    assert result.conditions[0] == "Known to the controllers: gear ratio 5."
    assert len(result.conditions) == 2 and "changes nothing" in result.conditions[1]
    warned = [(x.code, x.subject) for x in result.findings if x.severity == "warning"]
    assert warned == [("diverged", "PID + gravity")]
    edited = replace(result, conditions=("It is cold.",)).findings
    assert edited[0].message == "It is cold." and edited[1:] == result.findings[2:]


def test_charts_of_a_million_steps_stay_small():
    t = np.arange(1_000_000) * 1e-3
    noise = np.random.default_rng(0).normal(size=len(t)) * 1e-5
    noise[123_456] = 7.0
    rows = [[Panel("joint", "rad", [Line(f"law {i}", t, noise) for i in range(10)])] * 3] * 14
    text = page("title", "verdict", [chart_grid(rows)])
    assert len(text.encode()) < 10e6
    assert text.count("123.456") >= 420  # thinning keeps the peak
