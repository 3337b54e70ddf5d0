import numpy as np
import pytest
import yaml
from export_support import JOINT_NAMES, odd_arm

import armwright as aw
from armwright.export.jtc import export_jtc

ARM = odd_arm()
MOVE = aw.quintic([0.3, 0.1, -0.5], [0.9, 0.2, 0.4], 0.8)


def read(path):
    return yaml.safe_load(path.read_text())


def test_each_distribution_gets_its_own_parameters(tmp_path):
    export_jtc(aw.PID(ARM, kp=[100, 200, 1e-5], ki=3, kd=4), tmp_path, "arm")
    humble, jazzy = (
        read(tmp_path / f"{name}.yaml")["/**"]["arm"]["ros__parameters"] for name in ("humble", "jazzy")
    )
    assert tuple(humble["joints"]) == tuple(jazzy["gains"]) == JOINT_NAMES
    shared = {"p": 1e-5, "i": 3.0, "d": 4.0, "ff_velocity_scale": 0.0, "i_clamp": 20.0}
    assert humble["gains"]["1e3"] == shared | {"angle_wraparound": True}
    clamps = {f"{term}_clamp_{end}": x for term in "iu" for end, x in (("max", 20.0), ("min", -20.0))}
    assert jazzy["gains"]["1e3"] == shared | clamps | {"antiwindup_strategy": "conditional_integration"}
    assert all(type(jazzy["gains"][JOINT_NAMES[0]][key]) is float for key in "pid")  # ROS refuses integers


@pytest.mark.parametrize("gravity", [True, False])
def test_a_pd_loop_with_the_files_effort_tracks(tmp_path, gravity):
    law = aw.JointImpedance(ARM, gravity=gravity)
    export_jtc(law, tmp_path, moves={"pick": MOVE}, rate=100.0)
    assert "effort" not in read(tmp_path / "pick.humble.yaml")["points"][0]
    efforts = np.array([point["effort"] for point in read(tmp_path / "pick.jazzy.yaml")["points"]])
    times = np.arange(len(efforts)) / 100.0

    def stock(t, state, ref):
        ahead = [np.interp(t + 5e-4, times, column) for column in efforts.T]
        return ahead + law.gains["stiffness"] * (ref.q - state.q) + law.gains["damping"] * (ref.qd - state.qd)

    plant = ARM if gravity else ARM.with_gravity([0, 0, 0])
    run = aw.simulate(plant, stock, aw.read_trajectory(tmp_path / "pick.jazzy.yaml", ARM), 1.2)
    assert run.peak_error.max() < 1e-4


@pytest.mark.parametrize("ki", [None, [400.0, 0.0, 20.0]])
def test_a_move_after_a_hold_does_not_count_the_weight_twice(tmp_path, ki):
    law = aw.PID(ARM, ki=ki)
    export_jtc(law, tmp_path, moves={"pick": MOVE}, rate=100.0)
    weight = ARM.gravity_torque(MOVE.start)
    integrator = np.where(law.gains["ki"] > 0, weight, 0.0)  # once it has settled
    first = read(tmp_path / "pick.jazzy.yaml")["points"][0]
    np.testing.assert_allclose(integrator + first["effort"], weight, atol=1e-3 * np.abs(weight).max())


def test_a_weight_that_the_driver_holds_too_is_refused(tmp_path):
    robot, moves = aw.load("ur5e"), {"stay": aw.quintic(np.zeros(6), np.full(6, 0.1), 1.0)}
    with pytest.raises(aw.InputError, match="twice"):
        export_jtc(aw.Feedforward(robot), tmp_path, moves=moves, rate=20.0)
    assert not any(tmp_path.iterdir())
    for holds in (True, False):
        export_jtc(aw.Feedforward(robot), tmp_path / str(holds), moves=moves, rate=20.0, holds_gravity=holds)
        effort = read(tmp_path / str(holds) / "stay.jazzy.yaml")["points"][-1]["effort"]
        np.testing.assert_allclose(effort, robot.gravity_torque(np.full(6, 0.1)) * (not holds), atol=1e-9)
    for law in (aw.Feedforward(robot, gravity=False), aw.PID(robot)):
        assert not export_jtc(law, tmp_path, moves=moves, rate=20.0).findings


def test_the_last_effort_only_holds_the_arm(tmp_path):
    export_jtc(aw.Feedforward(ARM), tmp_path, moves={"pick": aw.cubic(MOVE.start, MOVE.end, 1.0)}, rate=50.0)
    last = read(tmp_path / "pick.jazzy.yaml")["points"][-1]
    np.testing.assert_allclose(last["effort"], ARM.gravity_torque(MOVE.end), atol=1e-9)


@pytest.mark.parametrize(
    ("law", "words"),
    [
        (aw.ComputedTorque(ARM), "cannot run ComputedTorque"),
        (aw.PID(ARM, derivative_filter=500.0), "derivative_filter"),
        (aw.PID(aw.two_link()), "max_effort"),
    ],
)
def test_refusals(tmp_path, law, words):
    with pytest.raises(aw.InputError, match=words):
        export_jtc(law, tmp_path)
