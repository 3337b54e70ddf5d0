"""Closed forms give every branch once, and other arms get distinct solutions."""

import numpy as np
import pytest

import armwright as aw
from armwright.ik.branches import ik_branches
from armwright.ik.solve import solve_ik

RIGHT = np.pi / 2


def urdf(*rows, tool="0.02 0.03 0.1"):
    """From modified DH rows (twist, length, offset), with "prismatic" after a joint that slides."""
    parts = ['<robot name="arm"><link name="l0"/><link name="tip"/>']
    for i, (twist, length, offset, *kind) in enumerate(rows, start=1):
        parts.append(
            f'<link name="l{i}"/><joint name="j{i}" type="{kind[0] if kind else "continuous"}">'
            f'<parent link="l{i - 1}"/><child link="l{i}"/><axis xyz="0 0 1"/>'
            f'<origin xyz="{length} {-np.sin(twist) * offset:.4f} {np.cos(twist) * offset:.4f}" '
            f'rpy="{twist} 0 0"/>'
            '<limit lower="-1" upper="1" effort="1" velocity="1"/></joint>'
        )
    parts.append(f'<joint name="end" type="fixed"><parent link="l{len(rows)}"/><child link="tip"/>')
    return "".join(parts) + f'<origin xyz="{tool}"/></joint></robot>'


def ur(right):
    return urdf(
        (0, 0, 0.16),
        (right, 0, 0),
        (0, -0.42, 0),
        (2 * right, -0.39, 0.13),
        (right, 0, 0.1),
        (-right, 0, 0.1),
    )


WRIST = [(-RIGHT, 0.1, 0.4), (RIGHT, 0, 0), (-RIGHT, 0, 0)]
BUILT = {
    "planar three-link": urdf((0, 0, 0.3), (0, 0.3, 0), (np.pi, 0.2, 0)),
    "scara that rounds pi": urdf((0, 0, 0.3), (3.14, 0.3, 0), (3.14, 0.3, 0, "prismatic"), (0, 0, 0)),
    "ur with 1.5708": ur(1.5708),
    "ur with 1.57": ur(1.57),
    "first two parallel": urdf((0, 0, 0.3), (0, 0.3, 0.1), (RIGHT, 0.4, 0.1), *WRIST),
    "first two crossing": urdf((0, 0, 0.3), (RIGHT, 0, 0.1), (0.7, 0.4, 0.1), *WRIST),
    "second two crossing": urdf((0, 0, 0.3), (RIGHT, 0.3, 0.1), (RIGHT, 0, 0.1), *WRIST),
    "skew": urdf((0, 0, 0.3), (1.0, 0.2, 0.1), (0.7, 0.4, 0.1), *WRIST),
    "skew at right angles": urdf((0, 0, 0.3), (RIGHT, 0.2, 0), (RIGHT, 0.4, 0), *WRIST),
    "oblique wrist": urdf((0, 0, 0.3), (RIGHT, 0.1, 0), (0, 0.4, 0), WRIST[0], (1.0, 0, 0), (-1.1, 0, 0)),
}
REAL = ["ur5e", "abb_irb120", "kuka_kr6_r900", "fanuc_m900ib"]
BUILT_IN = [f"built-in {name}" for name in ("two_link", "scara", "puma560", "ur5e")]


def apart(a, b):
    """The largest difference of any joint, but for whole turns."""
    return np.abs((a - b + np.pi) % (2 * np.pi) - np.pi).max(axis=-1)


def distance_to_nearest(branches, q):
    return np.where(branches.valid, apart(branches.q, q[:, None]), np.inf).min(axis=1)


def assert_sound(arm, branches, targets, tolerance=1.01e-6):
    rows, _ = np.nonzero(branches.valid)
    arm.assert_solves(branches.q[branches.valid], targets[rows], tolerance)
    pairs = np.triu(branches.valid[:, :, None] & branches.valid[:, None], 1)
    assert apart(branches.q[:, :, None], branches.q[:, None])[pairs].min(initial=1) > 1e-7


@pytest.mark.parametrize("name", REAL + BUILT_IN + list(BUILT))
def test_every_regular_pose_gives_back_its_configuration_and_every_singular_one_a_solution(get_arm, name):
    arm = get_arm(BUILT.get(name, name))
    q, starts = arm.draw(500), arm.draw(500, seed=1)
    branches = ik_branches(arm.robot, arm.poses(q), starts)
    rounded = "1.57" in name or "rounds" in name
    assert branches.complete.mean() > 0.5 if rounded else branches.complete.all()
    assert_sound(arm, branches, arm.poses(q))
    margin = 5e-3 if name in BUILT else 1e-6
    regular = np.linalg.svd(arm.robot.jacobian(q), compute_uv=False)[:, -1] > margin
    if rounded:
        regular |= branches.complete
        assert distance_to_nearest(branches, q).max() < 1e-2
    assert distance_to_nearest(branches, q)[regular].max() < 1e-6

    targets = arm.poses(arm.draw_singular(500))
    for given in (targets, targets.astype(np.float32)):
        branches = ik_branches(arm.robot, given, starts)
        assert branches.valid.any(axis=1).all()
        assert_sound(arm, branches, targets, 2e-6)


@pytest.mark.parametrize("name", ["built-in ur5e", "built-in puma560"])
def test_one_call_agrees_with_a_batch_and_takes_the_nearest_turn(get_arm, name):
    arm = get_arm(name)
    q = np.concatenate([arm.draw(100), arm.draw_singular(100)])
    batch = ik_branches(arm.robot, arm.poses(q), q)
    alone = [ik_branches(arm.robot, *pair) for pair in zip(arm.poses(q), q, strict=True)]
    assert np.array_equal([one.valid for one in alone[:100]], batch.valid[:100])
    # A free joint stays at the start, so even a singular pose gives back the configuration that it came from.
    for one, start in zip(alone, q, strict=True):
        assert np.abs(one.q[one.valid] - start).max(axis=1).min() < 1e-4
    nearer = batch.q + 2 * np.pi * np.sign(q[:, None] - batch.q)
    possible = (arm.lower < nearer) & (nearer < arm.upper) & batch.valid[..., None]
    assert (np.abs(batch.q - q[:, None]) <= np.abs(nearer - q[:, None]) + 1e-9)[possible].all()


def test_a_straight_ur_wrist_keeps_its_branch_from_any_start(ur5e):
    q = ur5e.draw(500)
    q[:, 4] = 0
    branches = ik_branches(ur5e.robot, ur5e.poses(q), ur5e.draw(500, seed=1))
    same_shoulder = apart(branches.q[..., :1], q[:, None, :1]) < 1e-6
    assert (branches.valid & same_shoulder).any(axis=1).all()


def test_the_two_link_arm_by_hand():
    robot = aw.two_link()
    for target, expected in [([1, 1, 0], [[0, RIGHT], [RIGHT, -RIGHT]]), ([2, 0, 0], [[0, 0]])]:
        branches = ik_branches(robot, target)
        np.testing.assert_allclose(sorted(branches.q[branches.valid].tolist()), expected, atol=1e-7)
    folded = ik_branches(robot, [0, 0, 0], [0.7, 3.0])
    np.testing.assert_allclose(folded.q[folded.valid], [[0.7, np.pi]], atol=1e-7)
    assert not ik_branches(robot, [[2.001, 0, 0], [1, 1, 0.1]]).valid.any()


@pytest.mark.parametrize(
    "name",
    ["built-in scara", urdf((0, 0, 0.3), (RIGHT, 0.1, 0), (0, 0.4, 0), tool="0.3 0 0")],
    ids=["scara", "three joints"],
)
def test_positions_have_closed_forms_too(get_arm, name):
    arm = get_arm(name)
    q, starts = arm.draw(200), arm.draw(200, seed=1)
    starts[:, 3:] = q[:, 3:]
    branches = ik_branches(arm.robot, arm.poses(q)[:, :3, 3], starts)
    assert branches.complete.all()
    assert distance_to_nearest(branches, q).max() < 1e-6


def test_a_base_pose_a_tool_and_another_joint_order(ur5e):
    robot = ur5e.robot.with_tool([0.1, 0, 0.2]).with_base(ur5e.poses(ur5e.draw(1))[0])
    robot, q = robot.with_joint_order(robot.joint_names[::-1]), ur5e.draw(200)[:, ::-1]
    branches = ik_branches(robot, robot.pose(q))
    assert branches.complete.all()
    assert distance_to_nearest(branches, q).max() < 1e-6


def test_an_arm_without_a_closed_form_gets_what_many_searches_find(get_arm):
    arm = get_arm(
        urdf(
            (0, 0, 0.27),
            (-RIGHT, 0, 0),
            (0, 0.29, 0),
            (-RIGHT, 0.08, 0.34),
            (RIGHT, 0, 0),
            (-RIGHT, 0.08, 0.1),
        )
    )
    targets = arm.poses(arm.draw(30))
    branches = ik_branches(arm.robot, targets)
    assert not branches.complete.any()
    assert_sound(arm, branches, targets)
    for seed in range(5):
        assert distance_to_nearest(branches, solve_ik(arm.robot, targets, arm.draw(30, seed)).q).max() < 2e-3


def test_a_redundant_arm_lists_the_solution_near_its_start_first(panda):
    q = panda.draw(1)
    branches = ik_branches(panda.robot, panda.poses(q)[0], q[0])
    assert (branches.complete, branches.valid.sum()) == (False, 16)
    np.testing.assert_allclose(branches.q[0], q[0], atol=1e-9)
    panda.assert_solves(branches.q, np.repeat(panda.poses(q), 16, axis=0))


@pytest.mark.parametrize("target", [np.diag([1.0, 1, -1, 1]), 2 * np.eye(4), np.full((4, 4), np.nan)])
def test_a_malformed_pose_is_refused(ur5e, target):
    for given in (target, [np.eye(4), target]):
        with pytest.raises(aw.InputError, match="target"):
            ik_branches(ur5e.robot, given)
