"""Each planted fault is found on the right link, and sound robots pass."""

from dataclasses import replace

import numpy as np
import pytest
from support import URDFS, WITHOUT_INERTIAS

import armwright as aw

UR5E = aw.load("ur5e").description


def with_link(name, mass=1.0, com=1.0, tensor=1.0):
    """The UR5e with one link's values, or every link's, scaled."""

    def scaled(link):
        old = link.inertia
        return aw.Link.with_mass(link.name, mass * old.mass, com * old.com, tensor * old.central_tensor)

    return replace(UR5E, links=[scaled(x) if name in (x.name, "all") else x for x in UR5E.links])


def with_joint(name, **changes):
    return replace(UR5E, joints=[replace(x, **changes) if x.name == name else x for x in UR5E.joints])


def with_limits(*values, **named):
    return with_joint("shoulder_lift_joint", limits=aw.JointLimits(*values, **named))


def found(description):
    return {(x.severity, x.code, x.subject) for x in aw.check(aw.Robot(description)).findings}


@pytest.mark.parametrize(
    ("description", "finding"),
    [
        (with_link("forearm", mass=0, tensor=0), ("error", "mass", "forearm")),
        (with_link("wrist_3", mass=0, tensor=0), ("error", "mass", "wrist_3")),
        (with_link("forearm", mass=0), ("error", "mass", "forearm")),
        (with_link("forearm", mass=-1), ("error", "mass", "forearm")),
        (with_link("all", mass=0, tensor=0), ("error", "mass", "ur5e")),
        (with_link("forearm", tensor=np.diag([1, 1, 3])), ("error", "inertia", "forearm")),
        (with_link("forearm", tensor=-1), ("error", "inertia", "forearm")),
        (with_link("forearm", com=10), ("warning", "centre-of-mass", "forearm")),
        (with_link("forearm", com=1000), ("error", "centre-of-mass", "forearm")),
        (with_link("forearm", tensor=100), ("warning", "gyration", "forearm")),
        (with_link("forearm", tensor=1e6), ("error", "gyration", "forearm")),
        (with_link("upper_arm", mass=6, tensor=6), ("warning", "mass", "upper_arm")),
        (with_link("shoulder", mass=6), ("warning", "gyration", "shoulder")),
        (with_link("all", mass=1000, tensor=1000), ("error", "grams", "ur5e")),
        (with_joint("elbow_joint", origin=[425, 0, 0]), ("error", "millimetres", "elbow_joint")),
        (with_limits(-170, 170), ("error", "degrees", "shoulder_lift_joint")),
        (with_limits(-0.05, 0.05), ("warning", "degrees", "shoulder_lift_joint")),
        (with_limits(velocity=180), ("warning", "degrees", "shoulder_lift_joint")),
        (with_limits(effort=5), ("error", "effort", "shoulder_lift_joint")),
        (with_limits(effort=50), ("warning", "effort", "shoulder_lift_joint")),
    ],
)
def test_a_planted_fault_is_found(description, finding):
    assert finding in found(description)


def test_a_sound_arm_has_no_findings():
    assert found(UR5E) == {("note", "rotor", "ur5e")}
    assert str(aw.check(aw.Robot(UR5E).with_drives(rotor_inertia=0.1))) == "0 errors, 0 warnings, 0 notes."


def test_a_payload_counts_against_the_torque_limits():
    assert {x.code for x in aw.check(aw.load("ur5e").with_payload(20)).findings} == {"effort", "rotor"}


@pytest.mark.parametrize("path", URDFS)
def test_real_robots_with_inertias_pass(path):
    assert aw.check(path).ok == (path.parent.name not in WITHOUT_INERTIAS)


def test_ignored_elements_are_listed_and_repeats_are_said_once():
    joints = "".join(
        f'<link name="{child}"/><joint name="to_{child}" type="continuous"><parent link="a"/>'
        f'<child link="{child}"/><limit gear="1"/></joint>'
        for child in "bc"
    )
    gazebo = '<gazebo reference="to_b"><stiffness>3</stiffness></gazebo>'
    result = aw.check(f'<robot name="r"><link name="a"/>{joints}{gazebo}</robot>')
    assert [x.severity for x in result.findings if x.code == "ignored"] == ["warning", "note", "note"]
    assert str(result).count("ignored: gear") == 1
    assert "Likewise 'to_c'" in str(result)


def test_what_stops_forward_dynamics_is_found():
    on_axis = aw.two_link(l2=0.0).description
    assert ("error", "singular", "joint2") in found(on_axis)
    stretched = aw.two_link(m1=0.0)  # the one mass cannot tell the joints apart while the arm is straight
    assert ("warning", "singular", "joint1") in found(stretched.description)
    assert "singular" not in {code for _, code, _ in found(aw.two_link().description)}
    assert aw.check(aw.Robot(on_axis).with_drives(rotor_inertia=0.1)).ok


def test_an_arm_with_no_masses_plans_but_has_no_torques(tmp_path):
    robot, q = aw.two_link(m1=0, m2=0).with_limits(velocity=1, effort=5), [0.1, 0.2]
    for dynamics in (
        lambda: robot.gravity_torque(q),
        lambda: robot.with_drives(rotor_inertia=1).inverse_dynamics(q, q, q),
        lambda: robot.mass_matrix(q),
        lambda: aw.derive(robot),
        lambda: aw.PID(robot, kp=1, kd=1, ki=0),
    ):
        with pytest.raises(aw.SingularError, match="no mass"):
            dynamics()
    parameters = aw.two_link().parameters
    assert np.allclose(robot.gravity_torque(q, parameters=parameters), aw.two_link().gravity_torque(q))
    aw.write_trajectory(tmp_path / "move.csv", robot, aw.plan(robot, [[0, 0], q], max_acceleration=1).move)
    assert "tau" not in (tmp_path / "move.csv").read_text()
