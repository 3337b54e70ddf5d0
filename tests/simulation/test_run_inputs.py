"""What a run is given is checked, and `parameters` act as the robot that has them would."""

import numpy as np
import pytest
from support import assert_close

import armwright as aw

ARM, MOVE = aw.two_link(), aw.quintic([0.2, 0.5], [0.8, 1.0], 0.3)
ELASTIC = ARM.with_drives(rotor_inertia=0.1, stiffness=1e4, spring_damping=1.0)


@pytest.mark.parametrize(
    ("term", "value", "message"),
    [
        *((term, -0.1, "negative") for term in ("rotor_inertia", "damping", "friction", "stiction")),
        ("load_friction", 1.0, "below 1"),
        ("rotor_inertia", 0.0, "elastic"),
    ],
)
def test_drive_terms_that_no_robot_could_have_are_named(term, value, message):
    robot = ELASTIC.with_drives(stiction=0.1, load_friction=0.1, offset=-0.1)
    parameters = np.tile(robot.parameters, (3, 1))
    parameters[1, robot.parameter_names.index(f"joint2.{term}")] = value
    with pytest.raises(aw.InputError, match=rf"joint2\.{term} is {value:g} \(row 1 .*{message}"):
        aw.simulate(robot, None, MOVE, parameters=parameters)


@pytest.mark.parametrize(
    ("robot", "lighter", "setup"),
    [
        (ARM, ARM.with_parameters(0.05 * ARM.parameters), aw.Setup(servo=aw.Servo(5000, 100), delay=3e-3)),
        (ELASTIC, ELASTIC.with_drives(rotor_inertia=1e-3), aw.Setup(servo=aw.Servo(500, 1))),
    ],
    ids=["links", "rotors"],
)
def test_a_much_lighter_run_gets_its_own_substeps(robot, lighter, setup):
    both = aw.simulate(robot, None, MOVE, setup=setup, parameters=[robot.parameters, lighter.parameters])
    assert_close(both.q[0], aw.simulate(robot, None, MOVE, setup=setup).q, 1e-11)
    assert_close(both.q[1], aw.simulate(lighter, None, MOVE, setup=setup).q, 1e-5)


def test_a_marked_run_keeps_its_whole_reference():
    setup = aw.Setup(wrenches={ARM.tip: [1e9, 0, 0, 0, 0, 0]})
    run = aw.simulate(ARM, None, MOVE, 20.0, setup=setup, on_divergence="mark")
    assert run.diverged
    assert_close(run.q_ref, MOVE(run.t).q)


@pytest.mark.parametrize(
    "make",
    [
        lambda: aw.Setup(stops="no"),
        lambda: aw.Setup(holds_gravity="no"),
        lambda: aw.Servo(1, 1, tracks_velocity="no"),
    ],
)
def test_a_switch_must_be_true_or_false(make):
    with pytest.raises(aw.InputError, match="True or False"):
        make()
