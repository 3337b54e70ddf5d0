"""A planted difference is blamed on its link alone."""

from dataclasses import replace

import numpy as np
import pytest
from support import ROBOTS, URDF_PATHS, needs_shared, random_urdf

import armwright as aw
from armwright.spatial import rotation_rpy

NUDGE = aw.Transform(rotation_rpy(0.01, 0, 0.02), np.array([0, 0.001, 0]))


def changed(robot, group, name, change):
    parts = [change(part) if part.name == name else part for part in getattr(robot.description, group)]
    return aw.Robot(replace(robot.description, **{group: parts}))


def blamed(a, b):
    result = aw.diff(a, b)
    assert not result.same
    return [(difference.code, difference.subject) for difference in result.differences]


@pytest.fixture(params=range(5))
def robot(request):
    return aw.load(random_urdf(request.param, 7, mimic=True, drives=True))


def test_a_robot_equals_itself_in_any_joint_order(robot):
    result = aw.diff(robot, robot.with_joint_order(reversed(robot.joint_names)), tolerance=1e-12)
    assert (result.same, result.differences) == (True, ())


def test_a_moved_joint(robot):
    for i in 2, 4:
        other = changed(robot, "joints", f"j{i}", lambda joint: replace(joint, origin=joint.origin @ NUDGE))
        assert {subject for _, subject in blamed(robot, other)} == {f"l{i}"}


def test_a_frame_that_is_only_drawn_elsewhere(robot):
    turn = aw.Transform(NUDGE.rotation)
    joints = [
        replace(j, origin=turn.inverse() @ j.origin) if j.parent == "l1" else j
        for j in robot.description.joints
    ]
    joints[0] = replace(joints[0], origin=joints[0].origin @ turn, axis=joints[0].axis @ turn.rotation)
    other = changed(robot, "links", "l1", lambda x: replace(x, inertia=x.inertia.transformed(turn.inverse())))
    other = aw.Robot(replace(other.description, joints=joints))
    assert blamed(robot, other) == [("geometry", "l1")]
    assert aw.diff(robot, other).torque_error < 1e-12


def test_a_changed_inertia(robot):
    other = changed(robot, "links", "l4", lambda link: replace(link, inertia=link.inertia.transformed(NUDGE)))
    assert blamed(robot, other) == [("inertia", "l4")]


def test_axes_drives_gravity_and_locks():
    panda = aw.load("panda")
    flipped = changed(panda, "joints", "panda_joint3", lambda joint: replace(joint, axis=-joint.axis))
    assert blamed(panda, flipped) == [("geometry", "panda_link3")]
    damped = changed(panda, "joints", "panda_joint3", lambda joint: replace(joint, drive=aw.Drive(damping=1)))
    assert blamed(panda, damped) == [("drive", "panda_joint3")]
    assert aw.diff(panda, damped).rigid_torque_error == 0
    assert blamed(panda, panda.with_gravity([0, 0, -9.8])) == [("gravity", "world")]
    assert blamed(panda, panda.with_locked({"panda_joint7": 0})) == [("structure", "panda_joint7")]
    assert blamed(panda, panda.with_base([0, 0, 1])) == [("geometry", "panda_link0")]
    assert blamed(panda, panda.with_payload(0.001)) == [("inertia", "panda_link8")]


def test_the_reported_errors_are_the_true_ones():
    result = aw.diff(aw.two_link(), aw.two_link(l2=1.25, m1=0, m2=0))
    assert (result.position_error, result.rotation_error, result.torque_error) == pytest.approx((0.25, 0, 1))


def test_limits_are_listed_but_do_not_change_the_verdict():
    slow = changed(aw.two_link(), "joints", "joint1", lambda j: replace(j, limits=aw.JointLimits(velocity=1)))
    result = aw.diff(aw.two_link(), slow)
    assert result.same
    assert str(result.differences[0]) == "note [limits] joint1: velocity inf against 1"


@needs_shared
def test_two_published_files_of_one_arm_differ_only_in_damping():
    result = aw.diff(URDF_PATHS["iiwa14"], ROBOTS / "sdf_iiwa14/iiwa14_no_collision.sdf")
    assert result.rigid_torque_error < 1e-12 < result.torque_error
    assert {difference.code for difference in result.differences} == {"drive"}


def test_joints_that_cannot_be_matched():
    with pytest.raises(aw.InputError, match="Lock the extra ones"):
        aw.diff("ur5e", "panda")
