"""The numerical solver: what it finds, what it claims, and what it refuses."""

import pickle

import numpy as np
import pytest
import support
from scipy.optimize import minimize
from scipy.spatial.transform import RigidTransform, Rotation

import armwright as aw
from armwright.ik.inputs import settings
from armwright.ik.result import Cause
from armwright.ik.search import search
from armwright.ik.solve import solve_ik
from armwright.numerics.least_squares import least_norm_solution

NAMED = ["panda", "ur5e", "iiwa14", "kinova_gen3", "xarm6", "kuka_kr6_r900"]
OTHERS = [
    "fanuc_m900ib",
    "so101",
    "stretch3",
    "baxter",
    "unitree_g1",
    "qarm",
    "built-in puma560",
    "built-in scara",
]
COUPLED = [
    pytest.param(support.random_urdf(seed, 10, chain=True, mimic=True), id=f"random{seed}") for seed in (1, 2)
]


@pytest.mark.parametrize("name", NAMED + OTHERS + COUPLED)
def test_reachable_poses_are_solved_from_any_start(get_arm, name):
    arm, count = get_arm(name), 10_000 if name in NAMED else 500
    targets, starts = arm.poses(arm.draw(count)), arm.draw(count, seed=1)
    result = solve_ik(arm.robot, targets, starts)
    assert result.success.mean() >= 0.9995
    solved = result.q[result.success]
    arm.assert_solves(solved, targets[result.success])
    assert ((arm.lower < solved) & (solved < arm.upper)).all()
    still = ~arm.robot.jacobian(starts[0]).any(axis=0)
    assert np.array_equal(result.q[:, still], starts[:, still])


@pytest.mark.parametrize("name", [*NAMED, "unitree_g1"])
def test_a_near_start_gives_the_near_solution_beside_limits_and_singularities(get_arm, name):
    arm = get_arm(name)
    q = arm.draw(1000)
    side = np.random.default_rng(5).choice(3, q.shape, p=[0.15, 0.15, 0.7])
    at_limits = np.where(np.isfinite(arm.lower), np.choose(side, [arm.lower, arm.upper, q]), q)
    q = np.concatenate([q, at_limits, arm.draw_singular(1000)])
    result = solve_ik(arm.robot, arm.robot.pose(q), arm.near(q, 0.02))
    assert result.success.all()
    assert np.abs(result.q - q).max() < 0.5


def test_a_target_has_one_answer_alone_in_a_batch_and_on_any_threads(panda):
    targets, starts = panda.poses(panda.draw(3000)), panda.draw(3000, seed=1)
    try:
        aw.set_threads(1)
        one = solve_ik(panda.robot, targets, starts).q
        aw.set_threads(3)
        assert np.array_equal(solve_ik(panda.robot, targets, starts).q, one)
    finally:
        aw.set_threads(None)
    alone = [solve_ik(panda.robot, *pair).q for pair in zip(targets[:200], starts, strict=False)]
    np.testing.assert_allclose(alone, one[:200], atol=1e-6)
    assert not np.allclose(solve_ik(panda.robot, targets, starts, seed=1).q, one)


def test_arrays_and_lists_give_one_answer_under_any_tuning(panda):
    target, start = panda.poses(panda.draw(1))[0], panda.draw(1, seed=1)[0]
    tunings = [
        {},
        {"seed": 3, "restarts": 9},
        {"tolerance": 0.1, "rotation_tolerance": 0.5},
        {"iterations": 2},
    ]
    for options in [*tunings, {"tolerance": np.array(0.01)}, {"weights": [1, 1, 1, 0, 0, 0]}]:
        arrays = solve_ik(panda.robot, target, start, **options)
        lists = solve_ik(panda.robot, target.tolist(), start.tolist(), **options)
        assert np.array_equal(arrays.q, lists.q) and arrays.reason == lists.reason


def test_a_far_start_passes_to_another_turn_if_no_joint_is_spare(ur5e):
    q = np.array([2 * np.pi + 0.5, -1.0, 1.2, 0.3, 1.0, 0.2])
    found = solve_ik(ur5e.robot, ur5e.robot.pose(q), q - [1, 0, 0, 0, 0, 0], restarts=0, iterations=12)
    np.testing.assert_allclose(found.q, q - [2 * np.pi, 0, 0, 0, 0, 0], atol=1e-5)


def test_the_solver_runs_on_plain_floats(ur5e):
    q = ur5e.draw(1)[0]
    arrays = ur5e.robot.pose(q), q + 0.1, settings(False, 1e-6, 100)
    result = search(ur5e.robot.model, *arrays, frame=ur5e.robot.tip, method="dls")
    np.testing.assert_allclose(result.q, q, atol=1e-4)


def test_joints_stay_on_the_turn_nearest_the_start(get_arm, ur5e):
    two_link = get_arm("built-in two_link").robot
    q = np.array([1e4, -40.0])
    np.testing.assert_allclose(solve_ik(two_link, two_link.pose(q), q + 0.1).q, q, atol=1e-5)

    targets, starts = ur5e.poses(ur5e.draw(500)), ur5e.draw(500, seed=1)
    found = solve_ik(ur5e.robot, targets, starts).q
    nearer = found + 2 * np.pi * np.sign(starts - found)
    possible = (ur5e.lower < nearer) & (nearer < ur5e.upper)
    assert (np.abs(found - starts) <= np.abs(nearer - starts))[possible].all()


def test_a_start_outside_the_limits(panda):
    q = panda.draw(200)
    np.testing.assert_allclose(solve_ik(panda.robot, panda.poses(q), q + 2 * np.pi).q, q, atol=1e-9)
    panda.assert_solves(solve_ik(panda.robot, panda.poses(q), 3 * q).q, panda.poses(q))


def test_a_joint_off_the_chain_that_is_outside_its_limits_is_no_success(panda):
    q, frame = panda.draw(1)[0], panda.robot.model.bodies[3].link
    q[6] = 5.0
    result = solve_ik(panda.robot, panda.robot.pose(q, frame), q, frame=frame)
    assert (result.success, result.q[6], result.cause) == (False, 5.0, Cause.OTHER_JOINT)
    assert panda.robot.joint_names[6] in result.reason
    assert not aw.ik_branches(panda.robot, panda.robot.pose(q, frame), q, frame=frame).valid.any()


def test_a_base_pose_and_a_tool(panda):
    base, tool = RigidTransform.from_exp_coords(
        [[0.3, -1, 2, 0.5, 0.1, 1], [1, 0.2, 0, 0, 0.05, 0.2]]
    ).as_matrix()
    targets = panda.poses(panda.draw(100))
    result = solve_ik(panda.robot.with_tool(tool).with_base(base), base @ targets @ tool)
    panda.assert_solves(result.q, targets, 2e-6)


@pytest.mark.parametrize("name", ["so101", "built-in panda"])
def test_a_position_with_a_tool_axis(get_arm, name):
    arm, tool_axis = get_arm(name), np.array([0.0, 0.6, 0.8])
    targets = arm.poses(arm.draw(500))
    positions, axes = targets[:, :3, 3], targets[:, :3, :3] @ tool_axis
    result = solve_ik(arm.robot, positions, axis=3 * axes, tool_axis=5 * tool_axis)
    reached = arm.poses(result.q)
    assert result.success.all()
    np.testing.assert_allclose(reached[:, :3, 3], positions, atol=1e-6)
    np.testing.assert_allclose(reached[:, :3, :3] @ tool_axis, axes, atol=1e-6)


def test_an_axis_that_points_exactly_backwards_is_not_met(get_arm):
    robot = get_arm("built-in two_link").robot
    result = solve_ik(robot, [1, 1, 0], axis=[0, 0, -1])
    assert (result.success, result.cause) == (False, Cause.ORIENTATION)
    assert result.rotation_error == pytest.approx(np.pi)


def test_a_zero_weight_frees_a_coordinate(get_arm):
    arm = get_arm("built-in scara")
    targets = arm.poses(arm.draw(200))
    changed = targets.copy()
    changed[:, 2, 3] += 5
    changed[:, :3, :3] = (
        Rotation.from_rotvec(np.outer(np.linspace(-3, 3, 200), [1, 0, 0])).as_matrix() @ targets[:, :3, :3]
    )
    assert not solve_ik(arm.robot, changed).success.any()
    result = solve_ik(arm.robot, changed, weights=[1, 1, 0, 0, 1e-3, 1e-3])
    assert result.success.all()
    np.testing.assert_allclose(arm.poses(result.q)[:, :2], targets[:, :2], atol=1e-5)


@pytest.mark.parametrize("weights", [np.ones(6), np.array([1, 5, 2, 0.1, 0.1, 0.3])])
def test_a_miss_is_the_closest_configuration_and_reports_its_errors(panda, weights):
    targets = panda.poses(panda.draw(5))
    targets[:, :3, 3] += [2, 0, 0.5]
    result = solve_ik(panda.robot, targets, weights=weights)
    assert not result.success.any()
    assert all("out of reach" in reason for reason in result.reason)
    np.testing.assert_allclose(
        panda.errors(result.q, targets), [result.position_error, result.rotation_error]
    )

    def cost(q, target):
        pose = panda.robot.pose(q)
        turn = Rotation.from_matrix(target[:3, :3] @ pose[:3, :3].T).as_rotvec()
        return np.sum((weights * np.concatenate([target[:3, 3] - pose[:3, 3], turn])) ** 2)

    for q, target in zip(result.q, targets, strict=True):
        best = minimize(cost, q, args=(target,), bounds=np.column_stack([panda.lower, panda.upper]))
        assert cost(q, target) <= 1.001 * best.fun


def test_each_failure_has_its_own_reason(get_arm, panda):
    scara = get_arm("built-in scara").robot
    limited = solve_ik(scara, scara.pose([0, 3.0, 0.1, 0])[:3, 3])
    assert (limited.cause, limited.joint) == (Cause.JOINT_LIMIT, 1)
    assert repr(scara.joint_names[1]) in pickle.loads(pickle.dumps(limited)).reason

    tilted = scara.pose([0, 1.0, 0.1, 0]) @ RigidTransform.from_exp_coords([0.5, 0, 0, 0, 0, 0]).as_matrix()
    assert solve_ik(scara, tilted).cause == Cause.ORIENTATION
    assert solve_ik(scara, [9, 0, 0]).cause == Cause.OUT_OF_REACH
    assert solve_ik(scara, scara.pose([0, 1.0, 0.1, 0])).reason == ""

    local = solve_ik(panda.robot, panda.poses(panda.draw(300)), panda.draw(300, seed=1), restarts=0)
    assert set(local.cause) == {Cause.NONE, Cause.JOINT_LIMIT, Cause.NOT_FOUND}


@pytest.mark.parametrize("method", ["newton", "pinv", "transpose"])
@pytest.mark.parametrize("name", ["built-in panda", "built-in scara"])
def test_other_methods_solve_wide_and_tall_problems_from_a_singular_start(get_arm, name, method):
    arm = get_arm(name)
    targets = arm.poses(arm.draw(100))
    result = solve_ik(arm.robot, targets, np.zeros(arm.robot.dof), method=method)
    assert result.success.all()
    arm.assert_solves(result.q, targets)


@pytest.mark.parametrize("shape", [(6, 7), (6, 4), (3, 7), (6, 6)])
def test_the_pseudo_inverse_is_numpys_at_every_rank(shape):
    rng = np.random.default_rng(0)
    for rank in range(min(shape) + 1):
        matrix = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
        error = rng.normal(size=shape[0])
        for case in (matrix, matrix * (np.arange(shape[0]) != 0)[:, None]):
            support.assert_close(least_norm_solution(case, error), np.linalg.pinv(case, 1e-10) @ error, 1e-8)


def test_spare_joints_go_to_a_preferred_posture(panda):
    q = panda.draw(200)
    targets, starts = panda.poses(q), panda.near(q, 0.1)
    result = solve_ik(panda.robot, targets, starts, posture=q)
    panda.assert_solves(result.q, targets)
    assert np.quantile(np.abs(result.q - q).max(axis=1), 0.9) < 1e-3
    assert np.median(np.abs(solve_ik(panda.robot, targets, starts).q - q).max(axis=1)) > 1e-2


def test_spare_joints_avoid_limits_and_singularities(panda):
    def closeness_to_limits(q):
        return np.sum(((2 * q - panda.lower - panda.upper) / (panda.upper - panda.lower)) ** 4, axis=1)

    def closeness_to_singularity(q):
        return 1 / np.linalg.svd(panda.robot.jacobian(q), compute_uv=False).prod(axis=1)

    q = panda.draw(200)
    for avoid, measure in (("limits", closeness_to_limits), ("singularities", closeness_to_singularity)):
        result = solve_ik(panda.robot, panda.poses(q), q, avoid=avoid)
        panda.assert_solves(result.q, panda.poses(q))
        ratio = measure(result.q) / measure(q)
        assert ratio.max() < 1.001
        assert ratio.mean() < 0.9


def test_preferences_leave_a_miss_as_it_is(panda):
    targets = panda.poses(panda.draw(2))
    targets[1, 0, 3] += 3
    plain, preferred = solve_ik(panda.robot, targets), solve_ik(panda.robot, targets, avoid="limits")
    assert np.array_equal(plain.q[1], preferred.q[1])
    assert list(preferred.cause) == [Cause.NONE, Cause.OUT_OF_REACH]


def test_tuning_takes_effect_without_compiling(panda, monkeypatch):
    targets = panda.poses(panda.draw(50))
    solve_ik(panda.robot, targets, posture=panda.draw(1)[0])
    monkeypatch.delattr("armwright.backends.kernel.Kernel")
    tight = solve_ik(panda.robot, targets, tolerance=1e-12, restarts=999, iterations=70, seed=2**40)
    solve_ik(panda.robot, targets, weights=[1, 2, 3, 0, 1, 1], posture=panda.draw(50), avoid=["limits"])
    panda.assert_solves(tight.q, targets, 2e-12)


def test_targets_of_other_types_and_shapes(panda):
    targets = panda.poses(panda.draw(6))
    for given in (
        targets.astype(np.float32),
        targets.round(6),
        targets.tolist(),
        RigidTransform.from_matrix(targets),
    ):
        panda.assert_solves(solve_ik(panda.robot, given).q, targets, 3e-6)
    result = solve_ik(panda.robot, targets.reshape(2, 3, 1, 4, 4), panda.draw(5))
    assert (result.q.shape, result.reason.shape) == ((2, 3, 5, 7), (2, 3, 5))
    assert solve_ik(panda.robot, np.empty((0, 4, 4))).q.shape == (0, 7)


SHIFTED = np.array([[1, 0, 0, 0.4], [0, 1, 0, 0], [0, 0, 1, 0.4], [0, 0, 0, 1]])


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (np.diag([1.0, 1, -1, 1]), {}, "reflection"),
        (np.diag([1.0, 1.001, 1, 1]), {}, "orthonormal"),
        (np.zeros((4, 4)), {}, "not a rigid"),
        (SHIFTED.T, {}, "transposed"),
        (SHIFTED * [1, 1, np.nan, 1], {}, r"target\[0, 2\] is nan"),
        (np.array([SHIFTED] * 11 + [-SHIFTED]), {}, "row 11"),
        (np.zeros(7), {}, "4 × 4 poses or positions"),
        (Rotation.identity(), {}, "rotation alone"),
        ([0.3, 0, 0.3], {"axis": [0, 0, 0]}, "axis is zero"),
        ([0.3, 0, 0.3], {"tool_axis": [0, 0, 1]}, "needs axis"),
        ([0.3, 0, 0.3], {"weights": [0, 0, 0, 1, 1, 1]}, "nothing to solve"),
        (SHIFTED, {"axis": [0, 0, 1]}, "whole pose"),
        (SHIFTED, {"q0": np.zeros(6)}, "q0 must have 7"),
        (SHIFTED, {"posture": np.zeros(6)}, "posture must have 7"),
        (SHIFTED, {"weights": [1, 1, -1, 1, 1, 1]}, "weights"),
        (SHIFTED, {"tolerance": 0}, "tolerance"),
        (SHIFTED, {"tolerance": [1, 2]}, "tolerance"),
        (SHIFTED, {"restarts": 10**9}, "restarts"),
        (SHIFTED, {"method": "lm"}, "dls, newton"),
        (SHIFTED, {"avoid": "walls"}, "limits, singularities"),
        (SHIFTED, {"frame": "hand?"}, "Unknown frame"),
        (SHIFTED, {"frame": "panda_link0"}, "No joint moves"),
    ],
)
def test_bad_input_is_refused(panda, target, options, message):
    with pytest.raises(aw.InputError, match=message):
        solve_ik(panda.robot, target, **options)
