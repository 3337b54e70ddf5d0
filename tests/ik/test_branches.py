"""An arm with no joint to spare gives every branch once, and other arms get distinct solutions."""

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
    "ur with 1.57": ur(1.57),
    "first two parallel": urdf((0, 0, 0.3), (0, 0.3, 0.1), (RIGHT, 0.4, 0.1), *WRIST),
    "first two crossing": urdf((0, 0, 0.3), (RIGHT, 0, 0.1), (0.7, 0.4, 0.1), *WRIST),
    "second two crossing": urdf((0, 0, 0.3), (RIGHT, 0.3, 0.1), (RIGHT, 0, 0.1), *WRIST),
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
    assert branches.complete.mean() > 0.99 if "1.57" in name else branches.complete.all()
    assert_sound(arm, branches, arm.poses(q))
    margin = 5e-3 if name in BUILT else 1e-6
    regular = np.linalg.svd(arm.robot.jacobian(q), compute_uv=False)[:, -1] > margin
    assert distance_to_nearest(branches, q).max() < 1e-4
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


def shaped_arm(kinds):
    """Three joints before each set its twist, length and offset. Held, they make any arm, in one kernel."""
    parts = ['<robot name="arm"><link name="l0"/><link name="tip"/>']
    turn, slide = "continuous", "prismatic"
    joints = [x for k in kinds for x in [(turn, 0), (slide, 0), (slide, 2), (slide if k == "P" else turn, 2)]]
    for i, (kind, axis) in enumerate(joints, start=1):
        parts.append(
            f'<link name="l{i}"/><joint name="j{i}" type="{kind}"><parent link="l{i - 1}"/>'
            f'<child link="l{i}"/><axis xyz="{int(axis == 0)} 0 {int(axis == 2)}"/>'
            '<limit lower="-1" upper="1" effort="1" velocity="1"/></joint>'
        )
    parts.append(f'<joint name="end" type="fixed"><parent link="l{len(joints)}"/><child link="tip"/>')
    return "".join(parts) + '<origin xyz="0.3 0.4 0.8"/></joint></robot>'


OFFSET_WRIST = [
    (0, 0, 0.27),
    (-RIGHT, 0, 0),
    (0, 0.29, 0),
    (-RIGHT, 0.08, 0.34),
    (RIGHT, 0, 0),
    (-RIGHT, 0.08, 0.1),
]
# The axes of each pair of neighbours meet or are parallel. With the tool upright, no elimination works.
COPLANAR = [
    (0, 0, 0.25),
    (-RIGHT, 0, 0),
    (np.pi, 0.7, 0),
    (-RIGHT, 0, 0.54),
    (RIGHT, 0, 0.15),
    (-RIGHT, 0, 0.16),
]
SKEW_SHOULDER = [(0, 0, 0.3), (RIGHT, 0.2, 0), (RIGHT, 0.4, 0), *WRIST]


def shapes(kind, count):
    rng = np.random.default_rng(2)
    if kind == "general":
        return rng.uniform(-1, 1, (count, 6, 3)) * [3, 0.4, 0.4]
    named = np.array([OFFSET_WRIST, COPLANAR, SKEW_SHOULDER])[rng.integers(3, size=count)]
    if kind == "calibrated":
        return named + rng.normal(size=named.shape) * 10 ** rng.uniform(-8, -2, (count, 1, 1))
    return named.round(4) if kind == "rounded" else named


def solve_shaped(arm, q):
    """From a start that tells nothing of the answer."""
    starts, held = q.copy(), [name for i, name in enumerate(arm.robot.joint_names) if i % 4 < 3]
    starts[:, 3::4] = 0.1
    branches = ik_branches(arm.robot, targets := arm.poses(q), starts, hold=held)
    assert_sound(arm, branches, targets)
    assert np.array_equal(branches.q[..., 0::4], np.repeat(q[:, None, 0::4], 16, axis=1))
    return branches


def draw_shaped(arm, kind, count, singular=False):
    q = (arm.draw_singular if singular else arm.draw)(count).reshape(count, -1, 4)
    q[..., :3] = shapes(kind, count)
    return q.reshape(count, -1)


@pytest.mark.parametrize("kind", ["general", "special", "rounded", "calibrated"])
def test_any_six_turning_joints_give_back_their_configuration(get_arm, kind):
    arm = get_arm(shaped_arm("RRRRRR"))
    branches = solve_shaped(arm, q := draw_shaped(arm, kind, 300))
    assert branches.complete.mean() > 0.99
    assert distance_to_nearest(branches, q).max() < 1e-6

    branches = solve_shaped(arm, q := draw_shaped(arm, kind, 300, singular=True))
    assert branches.valid.any(axis=1).all() and branches.complete.mean() > 0.5
    assert distance_to_nearest(branches, q)[branches.complete].max() < 1e-6


def test_close_branches_are_told_apart(get_arm):
    arm = get_arm(shaped_arm("RRRRRR"))
    low = draw_shaped(arm, "special", 300)
    high = low + np.random.default_rng(3).normal(size=low.shape) * (np.arange(24) % 4 == 3)

    def side(q):
        return np.linalg.det(arm.robot.jacobian(q)[..., 3::4])[:, None] > 0

    crossing, way = (side(low) != side(high))[:, 0], high - low
    for _ in range(50):
        same = side(middle := (low + high) / 2) == side(low)
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    q = (low + way * np.geomspace(1e-5, 1e-2, 300)[:, None])[crossing]
    branches, least = solve_shaped(arm, q), np.linalg.svd(arm.robot.jacobian(q)[..., 3::4])[1][:, -1]
    assert distance_to_nearest(branches, q)[branches.complete | (least > 1e-6)].max() < 3e-6


def test_with_the_tool_upright_no_start_finds_another_branch(get_arm):
    arm, shaped = get_arm(urdf(*COPLANAR)), get_arm(shaped_arm("RRRRRR"))
    targets = np.repeat(np.diag([1.0, -1, -1, 1])[None], 40, axis=0)
    targets[:, :3, 3] = np.random.default_rng(0).uniform(-0.6, 0.6, (40, 3))
    found = solve_ik(arm.robot, targets[:, None], arm.draw(200), tolerance=1e-11, restarts=0)
    each, _ = np.nonzero(found.success)
    q = np.insert(np.tile(COPLANAR, (len(each), 1, 1)), 3, found.q[found.success], axis=2).reshape(-1, 24)
    q = q[np.unique(np.column_stack([each, np.sin(q + 1)]).round(4), axis=0, return_index=True)[1]]
    branches = solve_shaped(shaped, q)
    assert branches.complete.mean() > 0.9 and len(q) > 250
    assert distance_to_nearest(branches, q).max() < 1e-6


@pytest.mark.parametrize(
    "rows", [OFFSET_WRIST, COPLANAR, np.round(COPLANAR, 4)], ids=["offset", "coplanar", "rounded"]
)
def test_an_upright_tool_has_a_formula_that_agrees_with_homotopy(get_arm, rows):
    arm, shaped = get_arm(urdf(*rows)), get_arm(shaped_arm("RRRRRR"))
    q = arm.draw(60)
    q = (found := solve_ik(arm.robot, arm.poses(q)[:, :3, 3], q, axis=[0, 0, -1], tolerance=1e-12)).q[
        found.success
    ]
    branches = ik_branches(arm.robot, arm.poses(q))
    assert_sound(arm, branches, arm.poses(q))
    assert branches.complete.mean() > 0.9 and distance_to_nearest(branches, q).max() < 1e-6
    general = solve_shaped(shaped, np.insert(np.tile(rows, (len(q), 1, 1)), 3, q, axis=2).reshape(-1, 24))
    assert np.array_equal(*(x.valid.sum(axis=1)[general.complete] for x in (branches, general)))


@pytest.mark.parametrize("name", ["abb_irb120", "xarm6", "so101"])
def test_a_pose_of_six_decimals_keeps_a_branch_that_lies_on_a_limit(get_arm, name):
    arm = get_arm(name)
    q, side = arm.draw(300), np.random.default_rng(4).integers(8, size=(300, arm.robot.dof))
    moving = np.abs(arm.robot.jacobian(q[0])).any(axis=0)
    q = np.select([side == 0, side == 1], [arm.lower, arm.upper], q)
    branches = ik_branches(arm.robot, arm.poses(q).round(6), np.where(moving, 0.0, q))
    assert_sound(arm, branches, arm.poses(q), 3e-6)
    assert distance_to_nearest(branches, q).max() < 1e-2


def test_a_branch_just_past_a_limit_is_given_a_turn_away(ur5e):
    q, start = ur5e.draw(20), np.full(6, 6.0)
    q[:, :2] = 9e-7
    branches = ik_branches(ur5e.robot, ur5e.poses(q), start, tolerance=1e-8)
    assert distance_to_nearest(branches, q).max() < 1e-7


def test_a_free_base_joint_turns_until_the_wrist_is_within_limits(get_arm):
    arm = get_arm("kuka_kr6_r900")
    q = arm.draw(200)
    above_base = arm.robot.pose(q, frame="link_5")[:, :3, 3] * [0, 0, 1]
    found = solve_ik(arm.robot, above_base, q, frame="link_5", tolerance=1e-13)
    q = np.where([0, 1, 1, 0, 0, 0], found.q, q)[found.success]
    branches = ik_branches(arm.robot, arm.poses(q))
    assert (branches.valid & (apart(branches.q[..., 1:3], q[:, None, 1:3]) < 1e-6)).any(axis=1).all()


def test_a_continuum_that_no_homotopy_path_reaches_is_found(get_arm):
    arm = get_arm("iiwa14")
    q = arm.draw(60) * [1, 0, 1, 0, 1, 0, 1]
    q[:, 0] = np.pi / 2
    branches = ik_branches(arm.robot, arm.poses(q), q * [0, 0, 1, 0, 0, 0, 0], hold=arm.robot.joint_names[2])
    assert branches.valid.any(axis=1).all() and not branches.complete.any()


def test_no_branch_is_lost_with_the_tool_just_beside_the_first_axis(get_arm):
    """The file rounds its right angles, so homotopy paths go far out and come back."""
    arm, rng = get_arm("xarm6"), np.random.default_rng(0)
    targets = np.repeat(np.diag([1.0, -1, -1, 1])[None], 200, axis=0)
    targets[:, :3, 3] = rng.normal([0, 0, 0.745], [0.002, 0.002, 0.01], (200, 3))
    found = solve_ik(arm.robot, targets[:, None], arm.draw(40), tolerance=1e-12, restarts=0)
    branches = ik_branches(arm.robot, targets)
    listed = (branches.valid[:, None] & (apart(found.q[:, :, None], branches.q[:, None]) < 1e-4)).any(axis=2)
    assert branches.complete.mean() > 0.9 and listed[found.success & branches.complete[:, None]].all()


def test_a_spherical_shoulder_is_solved_from_the_tip(panda):
    q = panda.draw(200)
    branches = ik_branches(panda.robot, panda.poses(q), q * np.eye(7)[6], hold=panda.robot.joint_names[6])
    assert branches.complete.mean() > 0.99 and distance_to_nearest(branches, q).max() < 1e-6


def test_a_tensor_as_the_start_gives_arrays(panda):
    q = panda.draw(2)
    branches = ik_branches(panda.robot, panda.poses(q), pytest.importorskip("torch").tensor(q))
    np.testing.assert_allclose(branches.q[:, 0], q, atol=1e-9)


def test_joints_may_slide(get_arm):
    arm = get_arm(shaped_arm("RPRRPR"))
    branches = solve_shaped(arm, q := draw_shaped(arm, "general", 200))
    assert branches.complete.mean() > 0.98
    assert distance_to_nearest(branches, q).max() < 1e-6


@pytest.mark.parametrize(("joints", "target"), [(5, "pose"), (4, "axis"), (3, "position")])
def test_a_short_arm_gives_back_its_configuration(get_arm, joints, target):
    arm = get_arm(urdf(*shapes("general", 1)[0, :joints]))
    poses = arm.poses(q := arm.draw(30))
    axis = poses[:, :3, 0] if target == "axis" else None
    options = {} if axis is None else {"axis": axis, "tool_axis": [1, 0, 0]}
    branches = ik_branches(arm.robot, poses if target == "pose" else poses[:, :3, 3], **options)
    assert branches.complete.all()
    assert distance_to_nearest(branches, q).max() < 1e-6


def test_an_elbow_angle_leaves_the_branches_of_a_seven_joint_arm(get_arm):
    lengths = [0.36, 0, 0.42, 0, 0.4, 0, 0.1]
    arm = get_arm(urdf(*[(RIGHT * (-1) ** i * (i > 0), 0, d) for i, d in enumerate(lengths)]))
    targets, angles = arm.poses(q := arm.draw(100)), aw.elbow_angle(arm.robot, q)
    branches = ik_branches(arm.robot, targets, elbow=angles)
    assert branches.complete.all() and (branches.valid.sum(axis=1) == 8).all()
    assert_sound(arm, branches, targets)
    assert distance_to_nearest(branches, q).max() < 1e-6

    for wrong in np.nan, "up", [0.1, 0.2]:
        with pytest.raises(aw.InputError, match="elbow"):
            ik_branches(arm.robot, targets, elbow=wrong)

    # By the definition, from Pinocchio's shoulder, elbow and wrist.
    for x, angle in zip(q[:10], angles, strict=False):
        shoulder, elbow, wrist = (arm.reference.pose(x, link)[:3, 3] for link in ("l2", "l4", "l6"))
        line = (wrist - shoulder) / np.linalg.norm(wrist - shoulder)
        up, out = (v - line * (line @ v) for v in (np.eye(3)[2], elbow - shoulder))
        assert np.arctan2(line @ np.cross(up, out), up @ out) == pytest.approx(angle)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("panda", {"hold": "elbow"}, "'elbow' is none of"),
        ("panda", {"hold": 3}, "3 is none of"),
        ("panda", {"hold": [["a"]]}, "is none of"),
        ("panda", {"elbow": 0.0, "hold": "elbow"}, "no joint in hold"),
        ("ur5e", {"elbow": 0.0}, "needs seven"),
        ("two_link", {"hold": aw.two_link().joint_names}, "nothing to solve for"),
    ],
)
def test_a_wrong_way_to_fix_a_spare_joint_is_refused(get_arm, name, options, message):
    with pytest.raises(aw.InputError, match=message):
        ik_branches(get_arm(f"built-in {name}").robot, np.eye(4), **options)


def test_a_redundant_arm_lists_the_solution_near_its_start_first(panda):
    q = panda.draw(1)
    branches = ik_branches(panda.robot, panda.poses(q)[0], q[0])
    assert branches.complete is False and branches.valid.sum() == 16
    np.testing.assert_allclose(branches.q[0], q[0], atol=1e-9)
    panda.assert_solves(branches.q, np.repeat(panda.poses(q), 16, axis=0))


@pytest.mark.parametrize("target", [np.diag([1.0, 1, -1, 1]), 2 * np.eye(4), np.full((4, 4), np.nan)])
def test_a_malformed_pose_is_refused(ur5e, target):
    for given in (target, [np.eye(4), target]):
        with pytest.raises(aw.InputError, match="target"):
            ik_branches(ur5e.robot, given)
