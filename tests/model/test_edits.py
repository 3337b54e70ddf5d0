"""Edits, against Pinocchio and against first principles."""

import numpy as np
import pytest
from support import URDF_PATHS, Reference, assert_close, load_quietly, needs_shared, pin, random_urdf

import armwright as aw

TEXT = random_urdf(1, 5, chain=True, kinds=["revolute", "prismatic"])
POSE = pin.SE3(pin.rpy.rpyToMatrix(0.3, -1.1, 2.0), np.array([0.1, -0.2, 0.3]))
Q, QD, QDD = np.random.default_rng(0).uniform(-1, 1, (3, 5))


@pytest.fixture(scope="module")
def robot():
    return aw.load(TEXT)


def test_a_payload(robot):
    reference, com, tensor = (
        Reference(TEXT, robot.joint_names),
        np.array([0, 0.1, 0.2]),
        np.diag([0.2, 0.3, 0.4]),
    )
    tip = reference.model.frames[reference.frame_id("tip")]
    reference.model.appendBodyToJoint(tip.parentJoint, pin.Inertia(2.0, com, tensor), tip.placement)
    loaded = robot.with_payload(9.0).with_payload(2.0, com, tensor)
    assert_close(loaded.inverse_dynamics(Q, QD, QDD), reference.inverse_dynamics(Q, QD, QDD))


def test_robots_that_differ_only_in_payload_share_code_but_not_results(robot):
    light, heavy = robot.with_payload(0), robot.with_payload(3)
    assert light.model == heavy.model
    assert_close(light.gravity_torque(Q), robot.gravity_torque(Q))
    assert_close(heavy.gravity_torque(Q), robot.gravity_torque(Q) + 3 * 9.81 * robot.jacobian(Q)[2])


def test_a_tool_becomes_the_tip_and_leaves_the_payload_where_it_was(robot):
    loaded = robot.with_payload(1)
    tooled = loaded.with_tool(POSE.homogeneous)
    assert (robot.tip, tooled.tip, tooled.with_tip("l2").tip) == ("tip", "tcp", "l2")
    assert_close(tooled.pose(Q), robot.pose(Q) @ POSE.homogeneous)
    assert_close(tooled.gravity_torque(Q), loaded.gravity_torque(Q))


def test_a_mount_moves_the_arm_and_not_gravity(robot):
    mounted, reference = robot.with_base(POSE.homogeneous), Reference(TEXT, robot.joint_names)
    reference.model.jointPlacements[1] = POSE * reference.model.jointPlacements[1]
    assert_close(mounted.pose(Q), reference.pose(Q, "tip"))
    assert_close(mounted.inverse_dynamics(Q, QD, QDD), reference.inverse_dynamics(Q, QD, QDD))


@pytest.mark.parametrize("seed", range(4))
def test_a_locked_joint_holds_its_followers_and_keeps_their_mass(seed):
    text = random_urdf(seed, 8, mimic=True, kinds=["revolute", "prismatic"])
    whole, locked = aw.load(text), aw.load(text, lock={"j1": 0.7})
    assert locked.joint_names == whole.joint_names[1:]
    state = np.random.default_rng(seed).uniform(-1, 1, (3, whole.dof))
    state[:, 0] = 0.7, 0, 0
    reference = Reference(text, whole.joint_names)
    assert_close(locked.inverse_dynamics(*state[:, 1:]), reference.inverse_dynamics(*state)[1:])
    assert_close(locked.pose(state[0, 1:], "tip"), reference.pose(state[0], "tip"))


@needs_shared
def test_a_follower_can_be_locked_only_with_its_leader():
    panda = aw.load(URDF_PATHS["panda"])
    assert panda.with_locked({"panda_finger_joint1": 0.02, "panda_finger_joint2": 0.02}).dof == 7
    with pytest.raises(aw.InputError, match="Lock 'panda_finger_joint1'"):
        panda.with_locked({"panda_finger_joint2": 0.02})
    with pytest.warns(aw.ArmwrightWarning, match="outside its limits"):
        panda.with_locked({"panda_finger_joint1": 20})


def test_a_joint_order_permutes_everything_and_survives_a_lock(robot):
    order = [3, 0, 4, 2, 1]
    shuffled = robot.with_joint_order(robot.joint_names[i] for i in order)
    assert_close(shuffled.mass_matrix(Q[order]), robot.mass_matrix(Q)[np.ix_(order, order)])
    assert_close(shuffled.jacobian(Q[order]), robot.jacobian(Q)[:, order])
    assert shuffled.with_locked({"j5": 0}).joint_names == ("j4", "j1", "j3", "j2")


@needs_shared
def test_an_attached_gripper():
    arm, gripper = URDF_PATHS["ur5e"], URDF_PATHS["robotiq_2f140"]
    robot = aw.load(arm).with_attached(gripper, pose=POSE.homogeneous)
    assert (robot.joint_names[6:], robot.tip) == (("finger_joint",), "tool0")
    origin = " ".join(map(str, POSE.translation))
    mount = f"""<joint name="m" type="fixed"><parent link="tool0"/><child link="robotiq_arg2f_base_link"/>
        <origin xyz="{origin}" rpy="0.3 -1.1 2"/></joint>"""
    inside = gripper.read_text().partition("<robot")[2].partition(">")[2]
    reference = Reference(arm.read_text().replace("</robot>", mount + inside), robot.joint_names)
    state = np.random.default_rng(0).uniform(0, 0.7, (3, 7))
    assert_close(robot.rigid().inverse_dynamics(*state), reference.inverse_dynamics(*state))


def test_an_attached_part_brings_its_tip_and_its_edits(robot):
    part = load_quietly(TEXT, lock={"j2": 0.1}).with_base([0, 0, 1]).with_payload(2).with_tool([0, 0.1, 0])
    both = robot.with_attached(part, prefix="b_")
    assert (both.dof, both.tip, list(both.description.payloads)) == (9, "b_tcp", ["b_tip"])
    assert_close(both.pose([*Q, *QD[:4]]), robot.pose(Q) @ part.pose(QD[:4]))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda r: r.with_payload(-1), "negative mass"),
        (lambda r: r.with_payload(np.nan), "mass must be finite"),
        (lambda r: r.with_payload(1, inertia=[1, 1, 5]), "no real body"),
        (lambda r: r.with_payload(1, inertia=np.triu(np.ones((3, 3)))), "symmetric"),
        (lambda r: r.with_payload(1, frame="tpi"), "Did you mean 'tip'"),
        (lambda r: r.with_tool([0, 0, 1], name="tip"), "already has a frame"),
        (lambda r: r.with_base(np.eye(3)), "position must be 3 numbers"),
        (lambda r: r.with_gravity(9.81), "3 numbers"),
        (lambda r: r.with_locked({"mount": 0}), "Unknown moving joint"),
        (lambda r: r.with_locked(["j1"]), "names to positions"),
        (lambda r: r.with_joint_order(["j1", "j1", "j2", "j3", "j4"]), "each free joint once"),
        (lambda r: r.with_attached(r), "prefix"),
    ],
)
def test_bad_edits_are_refused(robot, edit, cause):
    with pytest.raises(aw.InputError, match=cause):
        edit(robot)


def test_limits_can_be_set_and_survive_saving(tmp_path):
    robot = aw.two_link().with_limits(effort=[30, 10], velocity=2, jerk=[50])
    robot = robot.with_limits(robot.joint_names[1], lower=-1, upper=2, velocity=np.inf)
    aw.save(robot, tmp_path / "arm.urdf")
    for limits in robot.limits, load_quietly(tmp_path / "arm.urdf").limits:
        assert limits.effort.tolist() == [30, 10]
        assert limits.velocity.tolist() == [2, np.inf]
        assert limits.jerk.tolist() == [50, 50]
        assert (limits.lower.tolist(), limits.upper.tolist()) == ([-np.inf, -1], [np.inf, 2])


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"effort": 0}, "must be positive"),
        ({"joints": ["joint1", "joint1"], "effort": [1, 2]}, "'joint1' is named twice"),
        ({"joints": 0, "effort": 1}, "Unknown free joint 0"),
        ({"velocity": [1, np.nan]}, "nan"),
        ({"effort": [1, 2, 3]}, "each of the 2 joints"),
        ({"lower": 1, "upper": 1}, "with_locked"),
        ({"lower": 2, "upper": 1}, "no position"),
        ({"joints": ["knee"], "effort": 1}, "Unknown free joint 'knee'"),
    ],
)
def test_limits_that_mean_nothing_are_refused(limits, cause):
    with pytest.raises(aw.InputError, match=cause):
        aw.two_link().with_limits(**limits)
