"""Surfaces with friction, the wrench's sensor, tool references, and the laws that control force."""

import numpy as np
import pytest
from c_support import STRICT, needs, run
from control_support import simulate
from export_support import Exported
from scipy.spatial.transform import Rotation
from support import random_urdf

import armwright as aw

ARM = aw.load("scara").with_limits(effort=60.0, velocity=3.0)
HOME = np.array([-0.3, 1.2, 0.05, 0.3])
TIP, PRESS = ARM.pose(HOME)[:3, 3], [0, 0, -20, 0, 0, 0]
SERVO = aw.Servo([2e4, 2e4, 1e5, 200], [400, 400, 1000, 2])
WIPE = aw.ToolReference(
    ARM,
    HOME,
    pose=lambda t: TIP + np.outer(0.02 * (1 - np.cos(4 * t)), [0, 1, 0]),
    wrench=PRESS,
    duration=1.2,
)
SLIDER = """<mujoco><worldbody>{}<body><joint name="x" type="slide" axis="1 0 0"/>
<inertial pos="0 0 0" mass="1e-3" diaginertia="1 1 1"/><body name="puck"><joint name="z" type="slide"/>
<geom size="0.01" mass="2" friction="0.3"/></body></body></worldbody></mujoco>"""


def surface(height, **setup):
    plane = aw.Plane(TIP + np.array([0, 0, height]), friction=0.3)
    return aw.Setup(planes=[plane], **{"wrench_noise": [0.2, 0.01]} | setup)


@pytest.mark.parametrize(("pull", "acceleration"), [(5.0, 0.0), (9.0, (9 - 0.3 * 2 * 9.81) / 2.001)])
def test_friction_sticks_and_then_slides_by_coulombs_law(pull, acceleration):
    puck = aw.load(SLIDER.format(""))
    setup = aw.Setup(planes=[aw.Plane([0, 0, 0], friction=0.3)], wrenches={None: [pull, 0, 0, 0, 0, 0]})
    done = simulate(puck, None, [0, -2 * 9.81 / 1e4], 2.0, setup=setup)
    assert done.qd[-1, 0] - done.qd[-1001, 0] == pytest.approx(acceleration, abs=1e-4)
    assert acceleration or abs(done.q[-1, 0]) < 2e-3
    np.testing.assert_allclose(done.contact[-1, 0], [2.001 * acceleration - pull, 0, 2 * 9.81], atol=1e-3)


@pytest.mark.parametrize("height", [-0.003, 0.003])
@pytest.mark.parametrize("mujoco", [False, True])
def test_hybrid_control_holds_20_n_on_a_surface_that_is_3_mm_off(height, mujoco):
    plant = pytest.importorskip("mujoco") and aw.MujocoPlant(ARM) if mujoco else ARM
    done = simulate(plant, aw.HybridForce(ARM), WIPE, setup=surface(height))
    assert np.abs(done.contact[500:, 0, 2] - 20).max() < 1
    assert np.abs(ARM.pose(done.q) - ARM.pose(done.q_ref))[500:, :2, 3].max() < 2e-3
    assert np.abs(done.contact[500:, 0, 1]).max() == pytest.approx(6, rel=0.05)
    noise = done.measured.wrench - np.pad(done.contact[:, 0], ((0, 0), (0, 3)))
    np.testing.assert_allclose(noise.std(axis=0), np.repeat([0.2, 0.01], 3), rtol=0.1)


@pytest.mark.parametrize("height", [-0.003, 0.003])
def test_a_heavy_arm_does_not_ring_on_the_surface(height):
    """Behind its gears, the tool weighs 30 kg."""
    arm = ARM.with_drives(["joint3"], rotor_inertia=28.5)
    done = simulate(arm, aw.HybridForce(arm), WIPE, setup=surface(height))
    assert np.abs(done.contact[500:, 0, 2] - 20).max() < 1 and done.contact[100:, 0, 2].max() < 26


def test_a_grippers_joint_does_not_count_for_keeping_the_orientation():
    arm = aw.load(random_urdf(3, 6, chain=True, kinds=["revolute"])).with_tip("l5")
    start = np.full(6, 0.7)
    end = aw.ToolReference(arm, start, twist=[0.01, 0, 0, 0, 0, 0], duration=0.1).move.end
    np.testing.assert_allclose((arm.pose(end) - arm.pose(start))[:3, 3], [1e-3, 0, 0], atol=1e-8)


def test_the_sensor_feels_mujocos_own_contacts():
    mujoco = pytest.importorskip("mujoco")
    scene = SLIDER.format('<geom type="plane" size="1 1 1" pos="0 0 -0.013" friction="0.3"/>')
    puck = aw.load(SLIDER.format(""))
    plant = aw.MujocoPlant(puck, mujoco.MjModel.from_xml_string(scene))
    done = simulate(plant, aw.HybridForce(puck), aw.ToolReference(puck, [0, 0], wrench=PRESS, duration=1.0))
    np.testing.assert_allclose(done.measured.wrench[-1], np.negative(PRESS), atol=0.05)
    assert done.tau[-1, 1] == pytest.approx(2 * 9.81 - 20, abs=0.05)


def test_without_a_surface_the_tool_keeps_to_its_speed_and_its_reach():
    law, reference = aw.HybridForce(ARM, reach=0.03), aw.ToolReference(ARM, HOME, wrench=PRESS, duration=3.0)
    done = simulate(ARM, law, reference, setup=surface(-1.0))
    assert np.abs(done.qd[:, 2]).max() < 0.055
    assert np.abs(done.error[:, 2]).max() == pytest.approx(0.03, rel=0.01)


def test_the_search_ends_when_no_force_is_wanted_any_more():
    reference = aw.ToolReference(ARM, HOME, wrench=lambda t: np.outer(t < 0.3, PRESS), duration=2.0)
    done = simulate(ARM, aw.HybridForce(ARM), reference, setup=surface(-1.0))
    assert 0.005 < np.abs(done.error[-1, 2]) < 0.025 and np.abs(done.qd[-500:, 2]).max() < 2e-3


@pytest.mark.parametrize("height", [-0.003, 0.003])
def test_admittance_does_the_same_through_a_position_servo(height):
    law, setup = aw.Admittance(ARM, task="z", stiffness=0), surface(height, servo=SERVO, holds_gravity=True)
    assert np.abs(simulate(ARM, law, WIPE, setup=setup).contact[500:, 0, 2] - 20).max() < 1


def test_admittance_is_the_mass_spring_and_damper_that_it_was_given():
    law = aw.Admittance(aw.ComputedTorque(ARM), inertia=10, damping=40, stiffness=1000, task="position")
    done = simulate(ARM, law, HOME, 1.0, 2e-4, setup=aw.Setup(wrenches={None: [5, 0, 0, 0, 0, 0]}))
    t, ringing = done.t, np.sqrt(96)
    expected = 0.005 * (1 - np.exp(-2 * t) * (np.cos(ringing * t) + 2 / ringing * np.sin(ringing * t)))
    np.testing.assert_allclose(done.signals["deflection"], np.outer(expected, [1, 0, 0]), atol=2e-5)
    np.testing.assert_allclose(
        ARM.pose(HOME + done.memory["shift"])[:3, 3] - TIP, [expected[-1], 0, 0], atol=2e-5
    )


def test_a_twist_moves_the_tool_and_a_local_wrench_turns_with_it():
    twist = np.array([0.02, -0.03, 0.01, 0, 0, 0.5])
    ref = aw.ToolReference(ARM, HOME, twist=twist, wrench=[3, 0, 0, 0, 0, 0], axes="local", duration=1.0)(
        0.777
    )
    pose, turn = ARM.pose(ref.q), Rotation.from_rotvec(0.777 * twist[3:]).as_matrix()
    np.testing.assert_allclose(pose[:3, 3], TIP + 0.777 * twist[:3], atol=1e-7)
    np.testing.assert_allclose(pose[:3, :3], turn @ ARM.pose(HOME)[:3, :3], atol=1e-7)
    np.testing.assert_allclose(ARM.velocity(ref.q, ref.qd), twist, atol=1e-5)
    np.testing.assert_allclose(ARM.acceleration(ref.q, ref.qd, ref.qdd), 0, atol=1e-3)
    np.testing.assert_allclose(ref.wrench[:3], 3 * pose[:3, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate(ARM, aw.PID(ARM), WIPE), "PID does not control force"),
        (lambda: aw.ToolReference(ARM, HOME, twist=[1, 0, 0, 0, 0, 0], duration=2), "cannot follow.*t = 0"),
        (lambda: aw.ToolReference(ARM, HOME, wrench=[0, 0, 1], duration=2), "shape"),
        (
            lambda: aw.ToolReference(ARM, HOME, pose=lambda t: TIP, twist=PRESS, duration=1),
            "not the pose's rate",
        ),
        (lambda: aw.HybridForce(ARM, force="rz", task="position"), "within the task"),
        (lambda: aw.Admittance(aw.HybridForce(ARM)), "holds a position"),
        (lambda: aw.Setup(wrench_noise=[1, 2, 3]), "wrench_noise"),
        (lambda: aw.Plane([0, 0, 0], friction=-1), "friction"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(aw.InputError, match=message):
        call()


@needs("gcc")
@pytest.mark.parametrize("make", [aw.HybridForce, lambda x: aw.Admittance(aw.PID(x), task="z", stiffness=0)])
def test_guarded_c_presses_as_simulated_and_lets_go_after_a_cancel(tmp_path, make):
    guard = aw.Guard(make(ARM))
    done = simulate(ARM, guard, WIPE, 3.0, setup=surface(-0.001, faults=[aw.Fault("cancel", 1.2)]))
    assert not done.signals["status"][:1200].any() and done.signals["status"][-1] == aw.Status.CANCELLED
    assert done.contact[1199, 0, 2] > 15 and done.contact[-1, 0, 2] < 5

    aw.export_c(guard, tmp_path, check=False)
    run("gcc", *STRICT, "ctl.c", "ctl_test.c", "-lm", "-o", "test", cwd=tmp_path)
    assert " 0 of " in run(tmp_path / "test")
    c, ref, told = Exported(tmp_path, 4).init(), WIPE(done.t[:600]), done.measured
    rows = zip(told.q, told.qd, ref.q, ref.qd, ref.qdd, told.wrench, strict=False)
    replayed = [c.step(*row[:5], 1e-3, row[5], PRESS)[1] for row in rows]
    np.testing.assert_allclose(replayed, done.tau[:600], atol=1e-7)


@needs("gcc")
def test_goals_of_an_admittance_are_guarded_and_exported(tmp_path):
    guard = aw.GoalGuard(aw.Admittance(ARM, task="z", stiffness=0))
    done = simulate(ARM, guard, WIPE, setup=surface(-0.003, servo=SERVO, holds_gravity=True))
    assert not done.signals["status"].any() and np.abs(done.contact[500:, 0, 2] - 20).max() < 1
    state = aw.State(done.q[-1], done.qd[-1], np.full(6, np.nan))
    goal, memory = guard.command(done.memory, state, WIPE(1.2), 1e-3)
    assert memory.status == aw.Status.BAD_STATE and (goal == state.q).all()

    aw.export_c(guard, tmp_path)
    run("gcc", *STRICT, "ctl.c", "ctl_test.c", "-lm", "-o", "test", cwd=tmp_path)
    assert " 0 of " in run(tmp_path / "test")
