"""Stops, electronics, surroundings, batches of plants, plain controllers and MuJoCo."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from rigs import push, slider
from scipy.integrate import solve_ivp
from support import Reference, assert_close, random_urdf

import armwright as aw

ARM = aw.two_link()
MOVE = aw.quintic([0, 0.5], [1, 1], 0.5)
RAIL = aw.JointLimits(lower=-0.1, upper=0.3)
REAL = aw.Setup(
    control_period=4e-3, delay=1e-3, encoder_step=1e-4, position_noise=1e-4, velocity_noise=1e-3, seed=3
)


@pytest.mark.parametrize("drive", [{}, {"friction": 1.0, "damping": 0.1}])
@pytest.mark.parametrize(("force", "stop"), [(50.0, 0.3), (-3.0, -0.1)])
def test_a_joint_comes_to_rest_on_its_stop(force, stop, drive):
    run = push(slider(limits=RAIL, **drive), force, 1.5)
    assert np.abs(run.q).max() < abs(stop) + 1e-5
    assert_close(run.q[-500:, 0], np.full(500, stop), 1e-7)
    assert np.abs(run.qd[-500:]).max() < 1e-7
    assert run.at_stop[0] > 0.5


def test_a_joint_leaves_its_stop_when_pulled_and_stops_can_be_turned_off():
    robot = slider(limits=RAIL)
    run = aw.simulate(robot, lambda t, state, ref: [4.0 if t < 1 else -1.0], [0.0], 2.0)
    assert run.q[-1, 0] == pytest.approx(0.3 - 0.25, abs=1e-3)
    assert push(robot, 4.0, 1.0, setup=aw.Setup(stops=False)).q[-1, 0] == pytest.approx(1.0)
    assert push(robot, 4.0, 1.0, q0=[0.5]).q[-1, 0] == pytest.approx(
        0.5, abs=1e-6
    )  # it started past the stop


def test_an_impact_on_one_stop_keeps_the_other_joints_momentum():
    robot = aw.load(random_urdf(3, 2, chain=True, kinds=["revolute"]), gravity=[0, 0, 0])
    run = aw.simulate(robot, None, [0, 2.4], 0.3, 1e-4, qd0=[0.0, 1.0])
    momentum = np.einsum("tj,tj->t", robot.mass_matrix(run.q)[:, 0], run.qd)
    assert run.q[:, 1].max() == pytest.approx(2.5, abs=1e-6)
    assert np.ptp(momentum) < 1e-4 * abs(momentum[0])


@pytest.mark.parametrize(("period", "delay"), [(1, 3), (4, 0), (4, 3), (4, 4), (3, 8)])
def test_commands_are_sampled_held_and_delayed(period, delay):
    robot = slider()
    setup = aw.Setup(control_period=period * 1e-3, delay=delay * 1e-3)
    run = aw.simulate(robot, aw.PID(robot, kp=50, ki=7, kd=0), [1.0], 0.1, q0=[0.0], setup=setup)
    errors = run.error[::period, 0]
    commands = 50 * errors + 7 * period * 1e-3 * np.cumsum(errors)
    assert_close(run.tau[:, 0], commands[np.maximum(np.arange(101) - delay, 0) // period])


def test_an_encoder_counts_and_its_velocity_is_a_difference():
    run = aw.simulate(ARM, aw.ComputedTorque(ARM), MOVE, setup=aw.Setup(encoder_step=[1e-3, 0]))
    assert_close(run.measured.q[:, 0], np.rint(run.q[:, 0] / 1e-3) * 1e-3)
    assert_close(run.measured.qd[1:, 0], np.diff(run.measured.q[:, 0]) / 1e-3)
    assert_close(run.measured.qd[:, 1], run.qd[:, 1])


def test_noise_has_its_size_and_depends_on_the_seed_alone():
    def noise(seed, duration=20.0):
        setup = aw.Setup(position_noise=[1e-3, 2e-3], velocity_noise=0.01, seed=seed)
        run = aw.simulate(ARM, aw.ComputedTorque(ARM), [0, 1], duration, setup=setup)
        return np.concatenate([run.measured.q - run.q, run.measured.qd - run.qd], axis=-1)

    alone, batch = noise(7), noise(np.arange(300))
    np.testing.assert_allclose(alone.std(axis=0), [1e-3, 2e-3, 0.01, 0.01], rtol=0.02)
    assert_close(batch[7], alone)
    assert abs(np.corrcoef(batch[0, :, 0], batch[1, :, 0])[0, 1]) < 0.03


def test_a_servo_is_a_continuous_second_order_loop_however_stiff():
    run = aw.simulate(slider(), None, [1e-3], 0.01, q0=[0.0], setup=aw.Setup(servo=aw.Servo(kp=2e6, kd=4e3)))
    assert_close(run.error[:, 0], 1e-3 * (1 + 1000 * run.t) * np.exp(-1000 * run.t), 1e-3)
    offset = push(slider(), 5.0, 1.0, setup=aw.Setup(servo=aw.Servo(kp=1e3, kd=90)))
    assert offset.q[-1, 0] == pytest.approx(5e-3)


def test_wrenches_over_time_act_as_pinocchio_says():
    text = random_urdf(2, 3, chain=True, kinds=["revolute"])
    robot, wrench = aw.load(text, gravity=[0, 0, -9.81]), np.array([3.0, -2, 1, 0.2, 0.1, -0.3])
    reference = Reference(text, robot.joint_names)
    setup = aw.Setup(wrenches={"tip": lambda t: np.outer(t < 0.0995, wrench), "l2": -wrench}, stops=False)
    y = np.zeros(6)
    for on in (1, 0):

        def slope(_, y, on=on):
            tau = (on * reference.jacobian(y[:3], "tip") - reference.jacobian(y[:3], "l2")).T @ wrench
            return *y[3:], *reference.forward_dynamics(y[:3], y[3:], tau)

        y = solve_ivp(slope, (0, 0.1), y, rtol=1e-11, atol=1e-12).y[:, -1]
    assert_close(aw.simulate(robot, None, np.zeros(3), 0.2, setup=setup).q[-1], y[:3], 1e-7)


@dataclass(frozen=True, eq=False)
class Pressing(aw.Controller):
    sensed_frame = "cart"

    def step(self, memory, state, ref, dt):
        return 10.0 - 40.0 * state.qd, memory


@pytest.mark.parametrize("stiffness", [1e3, 1e8])
def test_a_plane_gives_by_force_over_stiffness_and_the_sensor_feels_it(stiffness):
    wall = aw.Plane([0.05, 0, 0], normal=[-2, 0, 0], stiffness=stiffness, damping=stiffness**0.5)
    run = aw.simulate(slider(), Pressing(slider()), [0.0], 3.0, setup=aw.Setup(planes=[wall]))
    assert run.q[-1, 0] - 0.05 == pytest.approx(10 / stiffness, rel=1e-6)
    assert_close(run.measured.wrench[-1], [-10, 0, 0, 0, 0, 0], 1e-6)
    assert not run.measured.wrench[run.q[:, 0] < 0.05].any()


def test_gravity_is_never_added_twice():
    setup, gains = aw.Setup(holds_gravity=True), {"kp": 300, "ki": 0, "kd": 30}
    run = aw.simulate(ARM, aw.PID(ARM, gravity=False, **gains), MOVE, setup=setup)
    assert_close(run.q, aw.simulate(ARM, aw.PID(ARM, **gains), MOVE).q, 1e-3)  # held, or continuous
    with pytest.raises(aw.InputError, match="added twice"):
        aw.simulate(ARM, aw.PID(ARM), MOVE, setup=setup)


def test_a_batch_of_parameters_is_a_batch_of_plants():
    robot = aw.load(random_urdf(2, 3, chain=True, drives=True))
    parameters, move = (
        np.outer([0.8, 1.0, 1.3], robot.parameters),
        aw.quintic(np.zeros(robot.dof), np.ones(robot.dof), 0.5),
    )
    runs = aw.simulate(robot, aw.ComputedTorque(robot), move, parameters=parameters)
    for row, q in zip(parameters, runs.q, strict=True):
        assert_close(q, aw.simulate(robot.with_parameters(row), aw.ComputedTorque(robot), move).q)


def test_one_diverging_run_does_not_spoil_the_batch():
    law = aw.PID(ARM, kp=100, ki=0, kd=[[20], [4000], [30]])
    runs = aw.simulate(ARM, law, MOVE, 10.0, on_divergence="mark")
    assert runs.diverged.tolist() == [False, True, False]
    assert np.isinf(runs.rms_error[1]).all()
    assert np.isnan(runs.q[1, 100:]).all()
    assert_close(runs.q[2], aw.simulate(ARM, aw.PID(ARM, kp=100, ki=0, kd=30), MOVE, 10.0).q)
    summary = aw.simulate(ARM, law, MOVE, 10.0, on_divergence="mark", record=False)
    assert (summary.q.size, summary.diverged.tolist()) == (0, [False, True, False])
    assert_close(summary.rms_error[::2], runs.rms_error[::2])


@pytest.mark.parametrize("setup", [aw.Setup(), replace(REAL, encoder_step=0)], ids=["ideal", "real"])
def test_a_plain_function_drives_the_same_plant_as_a_traced_law(setup):
    times = []

    def policy(t, state, ref):
        times.append(t)
        return 100 * (ref.q - state.q) + 10 * (ref.qd - state.qd) + ARM.gravity_torque(state.q)

    plain = aw.simulate(ARM, policy, MOVE, 9.0, setup=setup)
    native = aw.simulate(ARM, aw.PID(ARM, kp=100, ki=0, kd=10), MOVE, 9.0, setup=setup)
    assert_close(plain.q, native.q)
    assert_close(plain.rms_error, native.rms_error)
    assert_close(times, plain.t[:: 4 if setup.delay else 1])


def test_a_plain_function_that_goes_wrong_is_reported():
    with pytest.raises(aw.InputError, match="torque"):
        aw.simulate(ARM, lambda t, state, ref: [np.nan, 0], MOVE)
    with pytest.raises(aw.DivergenceError, match="diverged at t = "):
        aw.simulate(ARM, lambda t, state, ref: 1e3 * state.qd + 1, MOVE)


@pytest.mark.parametrize("controlled", [False, True])
def test_rigid_runs_match_mujocos_rk4(controlled):
    robot = aw.load("ur5e").rigid()
    move = aw.quintic([0, -1, 1, 0, 0.5, 0], [1, -0.5, 0.2, 1, 1, 1], 1.0)
    law, setup = aw.PID(robot) if controlled else None, aw.Setup(stops=False)
    ours, theirs = (aw.simulate(plant, law, move, setup=setup) for plant in (robot, aw.MujocoPlant(robot)))
    assert np.abs(ours.q - theirs.q).max() < 1e-9
    assert np.ptp(ours.q, axis=0).max() > 0.9


def test_mujoco_takes_a_file_and_refuses_what_it_cannot_hold(tmp_path):
    robot = aw.load("ur5e")
    aw.save(robot, tmp_path / "arm.xml")
    plant = aw.MujocoPlant(robot, tmp_path / "arm.xml")
    run = aw.simulate(
        plant, aw.ComputedTorque(robot), aw.quintic(np.zeros(6), np.full(6, -0.5), 1.0), setup=REAL
    )
    assert run.peak_error.max() < 0.02
    with pytest.raises(aw.InputError, match="'x' has backlash"):
        aw.MujocoPlant(slider(rotor_inertia=1.0, backlash=0.01))
    with pytest.raises(aw.InputError, match="Unknown MuJoCo joint 'joint"):
        aw.MujocoPlant(ARM, tmp_path / "arm.xml")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control_period": 2.5e-3}, "not a whole number of steps"),
        ({"delay": 1e-5}, "not a whole number of steps"),
        ({"delay": 1.0}, "the limit is 100"),
        ({"delay": -1e-3}, "delay must be"),
        ({"position_noise": [1, 2, 3]}, "each of the 2 joints"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"encoder": "joint"}, "Unknown encoder"),
        ({"wrenches": {"tipp": np.zeros(6)}}, "Did you mean 'tip'"),
        ({"wrenches": {"tip": np.zeros(3)}}, "must be 6 values"),
        ({"servo": aw.Servo(1e18, 0)}, "substeps"),
    ],
)
def test_a_bad_setup_is_named(options, message):
    with pytest.raises(aw.InputError, match=message):
        aw.simulate(ARM, None, MOVE, setup=aw.Setup(**options))


@pytest.mark.parametrize("engine", ["own", "mujoco"])
def test_wrenches_under_two_names_of_one_frame_add_up(engine):
    robot, wrench = aw.load("ur5e"), np.array([3.0, -2, 1, 0.2, 0.1, -0.3])
    plant = aw.MujocoPlant(robot) if engine == "mujoco" else robot
    twice, doubled = (
        aw.simulate(plant, None, np.zeros(6), 0.05, setup=aw.Setup(wrenches=wrenches)).q
        for wrenches in ({None: wrench, robot.tip: wrench}, {robot.tip: 2 * wrench})
    )
    assert_close(twice, doubled, 1e-12)


def test_mujoco_runs_a_scene_with_its_meshes_and_contact_rules(tmp_path):
    corners = "".join(f"v {x} {y} {z}\n" for x in (-0.1, 0.1) for y in (-0.1, 0.1) for z in (-0.1, 0.1))
    (tmp_path / "cube.obj").write_text(corners + "f 1 2 4\nf 1 4 3\nf 5 7 8\nf 5 8 6\n")
    (scene := tmp_path / "scene.xml").write_text("""<mujoco>
        <asset><mesh file="cube.obj" inertia="convex"/></asset>
        <worldbody><geom type="plane" size="1 1 1"/>
        <body name="shelf" pos="0 0 0.3"><geom size="0.05"/></body>
        <body name="load" pos="0 0 0.5"><joint name="lift" type="slide"/><geom type="mesh" mesh="cube"/>
        <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body></worldbody>
        <contact><exclude body1="shelf" body2="load"/></contact></mujoco>""")
    robot = aw.load(scene)
    assert aw.simulate(aw.MujocoPlant(robot, scene), None, [0.0], 1.0).q[-1, 0] == pytest.approx(
        -0.4, abs=1e-3
    )
    (tmp_path / "cube.obj").unlink()
    with pytest.raises(aw.InputError, match=r"MuJoCo cannot run .*cube\.obj"):
        aw.MujocoPlant(robot, scene)
