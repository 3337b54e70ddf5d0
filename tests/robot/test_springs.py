"""Springs and balancing cylinders, against MuJoCo, geometry and the conservation of energy."""

import mujoco
import numpy as np
import pytest
from support import assert_close

import armwright as aw

CYLINDER = {
    "cylinder_force": 150.0,
    "cylinder_stiffness": 2e3,
    "cylinder_crank": 0.08,
    "cylinder_base": 0.3,
    "cylinder_angle": np.pi / 2,
}
MJCF = """<mujoco><worldbody><body><joint name="a" axis="0 1 0" stiffness="5" springref="20" ref="10"/>
    <geom size=".05" pos=".3 0 0"/><body pos=".3 0 0">
    <joint name="b" axis="0 1 0" stiffness="2" springref="-40"/>
    <geom size=".05" pos=".2 0 0"/></body></body></worldbody>{}</mujoco>"""
Q, REST = np.array([0.4, -0.7]), np.zeros(2)


@pytest.fixture(scope="module")
def arm():
    sprung = aw.two_link().with_drives(["joint2"], parallel_stiffness=12.0, rest_position=0.5)
    return sprung.with_drives(["joint1"], **CYLINDER)


def test_torque_and_energy_are_those_of_a_cylinder_between_two_pins(arm):
    crank, anchor = 0.08 * np.array([np.cos(Q[0]), np.sin(Q[0])]), np.array([0.0, 0.3])
    length = np.linalg.norm(anchor - crank)
    pull = (150 + 2e3 * (length - 0.22)) * (anchor - crank) / length
    holding = [crank[1] * pull[0] - crank[0] * pull[1], 12 * (Q[1] - 0.5)]
    assert_close(arm.gravity_torque(Q) - arm.rigid().gravity_torque(Q), holding)
    energy = 150 * (length - 0.22) + 1e3 * (length - 0.22) ** 2 + 6 * (Q[1] - 0.5) ** 2
    assert_close(arm.potential_energy(Q) - arm.rigid().potential_energy(Q), energy)
    assert_close(arm.with_gravity([0, 0, 0]).gravity_torque(Q), holding)
    assert_close(arm.regressor(Q, Q, Q) @ arm.parameters, arm.inverse_dynamics(Q, Q, Q))
    slopes = [(arm.gravity_torque(Q + x) - arm.gravity_torque(Q - x)) / 2e-6 for x in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(arm.inverse_dynamics_derivatives(Q, REST, REST).dq, np.transpose(slopes), 1e-6)


@pytest.mark.parametrize("stiffness", [12.0, 3e7])
def test_a_free_swing_keeps_its_energy(arm, stiffness):
    arm = arm.with_drives(["joint2"], parallel_stiffness=stiffness)
    simulator = aw.Simulator(arm, dt=1e-3)
    state = simulator.reset(start := np.array([0.4, 0.5001]))
    for _ in range(500):
        state = simulator.step(state, REST)
    energy = arm.potential_energy(state.q) + arm.kinetic_energy(state.q, state.qd)
    assert energy == pytest.approx(arm.potential_energy(start), rel=0.01)


@pytest.mark.parametrize("law", [aw.ComputedTorque, aw.Feedforward])
def test_an_arm_that_holds_itself_holds_its_springs_too(arm, law):
    move = aw.quintic(Q, Q + 0.5, 1.0)
    own = aw.simulate(arm, law(arm), move)
    held = aw.simulate(arm, law(arm, gravity=False), move, setup=aw.Setup(holds_gravity=True))
    assert np.abs(own.q[-1] - Q - 0.5).max() < 1e-3 and np.abs(own.q - held.q).max() < 1e-3


def test_mjcf_springs_are_mujocos(tmp_path):
    robot = aw.load(MJCF.format(""))
    edited = robot.with_drives(["b"], parallel_stiffness=7.0, rest_position=0.1)
    aw.save(edited, tmp_path / "arm.xml")
    for ours, text in (robot, MJCF.format("")), (edited, (tmp_path / "arm.xml").read_text()):
        data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(text))
        data.qpos[:] = Q
        mujoco.mj_forward(model, data)
        assert_close(ours.forward_dynamics(Q, REST, REST), data.qacc)


def test_a_followers_spring_is_felt_by_its_leader():
    free = aw.load(MJCF.format(""))
    tied = aw.load(MJCF.format('<equality><joint joint1="b" joint2="a" polycoef=".3 -2 0 0 0"/></equality>'))
    q = [0.4, 0.3 - 2 * (0.4 - np.radians(10))]
    assert_close(tied.gravity_torque([0.4]), [free.gravity_torque(q) @ [1, -2]])
    stiffer = tied.with_parameters({"a.parallel_stiffness": 26.0})
    assert_close(stiffer.gravity_torque([0.4]), tied.gravity_torque([0.4], parameters=stiffer.parameters))


@pytest.mark.filterwarnings("ignore::armwright.ArmwrightWarning")
def test_saved_files_keep_springs_and_diff_sees_them(tmp_path):
    robot = aw.load(MJCF.format("")).with_drives(["a"], **CYLINDER)
    for name in "arm.urdf", "arm.xml":
        aw.save(robot, tmp_path / name)
        assert aw.diff(robot, tmp_path / name).same
    assert "cylinder_force 150 against 0" in str(aw.diff(robot, aw.load(MJCF.format(""))))


def test_sdf_and_gazebo_springs(tmp_path):
    sdf = """<sdf version="1.9"><model name="m"><link name="a"><inertial/></link>
        <joint name="j" type="revolute"><parent>world</parent>
        <child>a</child><axis><xyz>0 0 1</xyz><dynamics><spring_stiffness>50</spring_stiffness>
        <spring_reference>0.2</spring_reference></dynamics></axis></joint></model></sdf>"""
    aw.save(aw.load(sdf).rigid(), path := tmp_path / "arm.urdf")
    tags = "<springStiffness>50</springStiffness><springReference>0.2</springReference>"
    urdf = path.read_text().replace("</robot>", f'<gazebo reference="j">{tags}</gazebo></robot>')
    for text in sdf, urdf:
        assert_close(aw.load(text).gravity_torque([1.2]), [50.0])
    aw.save(aw.load(urdf).with_drives(parallel_stiffness=3.0), path)
    assert "<springStiffness>3" in path.read_text() and "armwright:joint" not in path.read_text()


def test_derive_has_the_springs(arm):
    found = aw.derive(arm, symbolic=True)
    assert "k2" in map(str, found.g.free_symbols)
    g = found.g.subs(found.values).subs(dict(zip(found.q, Q, strict=True)))
    assert_close(np.array(g, float).ravel(), arm.gravity_torque(Q))


def test_an_elastic_drives_stiffness_is_a_parameter():
    arm = aw.two_link().with_drives(rotor_inertia=0.1, stiffness=2e3, spring_damping=2.0)
    other = arm.with_drives(stiffness=[500, 4e4], spring_damping=[1.0, 5.0])
    law, move = aw.PID(arm), aw.quintic(Q, Q + 0.3, 0.5)
    varied = aw.simulate(arm, law, move, parameters=[arm.parameters, other.parameters])
    np.testing.assert_allclose(varied.q[1], aw.simulate(other, law, move).q, atol=1e-4)
    assert np.abs(varied.q[1] - varied.q[0]).max() > 1e-2


def test_a_cylinder_needs_its_pins(arm):
    with pytest.raises(aw.DescriptionError, match="cylinder_crank and a cylinder_base"):
        arm.with_drives(["joint2"], cylinder_force=5.0)
