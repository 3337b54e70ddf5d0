import numpy as np
import pytest
import support

import armwright as aw
from armwright.paths.limbs import limbs_of

HOME, BEYOND = np.radians([[0.0, -90, 90, -90, -90, 0], [130, -90, 90, -90, -90, 0]])
POST = aw.Scene([aw.Cylinder(0.05, 0.6, [0.1, 0.5, 0.3], name="post")])


@pytest.fixture(scope="module")
def cell():
    return aw.Clearance(aw.load("ur5e"), scene=POST)


def densely(path, count=300):
    return np.linspace(path.waypoints[:-1], path.waypoints[1:], count)


@support.needs_shared
@pytest.mark.parametrize("name", ["panda", "ur5"])
def test_benchmark_problems_are_solved_and_coal_finds_no_contact(name):
    from planning_problems import files, problems

    urdf, srdf = files(name)
    robot = support.load_quietly(urdf, srdf=srdf)
    judge = pytest.importorskip("coal_judge").CoalJudge(urdf, robot.joint_names, srdf=srdf)
    bare, lengths = aw.Clearance(robot, floor=None), []
    for i, problem in enumerate(problems(name)):
        path = aw.find_path(bare.with_scene(problem.scene), problem.start, problem.goal)
        np.testing.assert_array_equal(path.waypoints[[0, -1]], [problem.start, problem.goal])
        lengths += (
            [(path.length, problem.reference["vamp_length"])] if problem.reference["vamp_length"] else []
        )
        if i % 25 == 0:
            assert not len(judge.among(problem.scene).hits(path.waypoints, 0.01))
    assert np.divide(*np.mean(lengths, axis=0)) <= 1


def test_a_path_is_repeatable_within_limits_and_keeps_its_margin(cell):
    wary = aw.Clearance(cell.robot, scene=POST, margin=0.05)
    assert not cell.prove([[HOME, BEYOND]])[0]
    path = aw.find_path(wary, HOME, BEYOND)
    assert wary.narrowest(densely(path, 60), 0.06)[0].min() > 0.05
    assert (cell.robot.limits.lower <= path.waypoints).all() and (
        path.waypoints <= cell.robot.limits.upper
    ).all()
    with support.compiling_nothing():
        np.testing.assert_array_equal(aw.find_path(wary, list(HOME), list(BEYOND)).waypoints, path.waypoints)
        assert aw.find_path(wary, HOME, BEYOND, seed=1).length != path.length
        assert len(aw.find_path(wary.with_scene(None), HOME, BEYOND).waypoints) == 2


def test_a_goal_may_be_a_pose_or_any_of_several(cell):
    robot, blocked = cell.robot, np.radians([60, -90, 90, -90, -90, 0])
    pose = robot.pose(BEYOND)
    for goal in pose, pose.tolist(), aw.Transform(pose[:3, :3], pose[:3, 3]), pose[None]:
        path = aw.find_path(cell, HOME, goal)
        support.assert_close(robot.pose(path.waypoints[-1]), pose, 1e-6)
        assert path.goal == 0 and cell.free(densely(path)).all()
    assert not cell.free(blocked)
    assert aw.find_path(cell, HOME, [blocked, pose]).goal == 1
    assert aw.find_path(cell, HOME, np.array([BEYOND, blocked, HOME - 0.2])).goal == 2


def test_an_end_that_is_not_free_is_named_with_its_depth(cell):
    tip = cell.robot.pose(BEYOND)[:3, 3]
    pressed = cell.with_scene(aw.Scene([aw.Box([0.3, 0.3, 0.1], tip - [0, 0, 0.04], name="bench")]))
    for ends, cause in (
        ((HOME, BEYOND), "goal"),
        ((BEYOND, HOME), "start"),
        ((HOME, cell.robot.pose(BEYOND)), "goal"),
    ):
        with pytest.raises(aw.NoPathError, match=rf"{cause}.* and bench overlap by 1\d") as caught:
            aw.find_path(pressed, *ends)
        assert caught.value.cause == cause and caught.value.closest.distance == pytest.approx(
            -0.01, abs=0.002
        )
    with pytest.raises(aw.NoPathError, match=r"mounting plane overlap .* lower the floor"):
        aw.find_path(cell, HOME * [1, 0, 1, 1, 1, 1], HOME)
    with pytest.raises(aw.NoPathError, match="apart, within the margin of 400 mm"):
        aw.find_path(aw.Clearance(cell.robot, scene=POST, margin=0.4), HOME, BEYOND)


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        (HOME * np.nan, "goal must be finite"),
        (HOME + 9, "goal has .* outside its limits"),
        (HOME[:5], "goal must be 6 numbers"),
        ([], "goal must be joint positions"),
        (None, "goal must be joint positions"),
        (np.diag([1.0, 1, 1, 1]) + 5 * np.eye(4, k=3), "No joint positions .* reach"),
    ],
)
def test_a_bad_goal_is_explained(cell, goal, words):
    with pytest.raises(aw.InputError, match=words):
        aw.find_path(cell, HOME, goal)


def test_it_gives_up_where_there_is_no_way(cell):
    """The arm is held out by its limits, which also forbid going the other way round."""
    robot = cell.robot.with_limits(lower=[-0.5, -1.6, 1.5, -3, -3, -3], upper=[2.5, -1.5, 1.6, 3, 3, 3])
    walled = aw.Clearance(robot, scene=aw.Scene([aw.Cylinder(0.05, 3, [0.1, 0.3, 0])]))
    with pytest.raises(aw.NoPathError, match="No path was found in") as caught:
        aw.find_path(walled, HOME, BEYOND, time_limit=0.05)
    assert caught.value.cause == "time"


def test_a_pose_is_reached_the_long_way_round_a_wall(cell):
    """The shoulder's limits hold the arm out, and its first joint has two turns."""
    robot = cell.robot.with_limits(lower=[-6.2, -1.6, 1.5, -3, -3, -3], upper=[6.2, -1.5, 1.6, 3, 3, 3])
    walled = aw.Clearance(robot, scene=aw.Scene([aw.Cylinder(0.05, 3, [0.1, 0.3, 0])]))
    path = aw.find_path(walled, HOME, robot.pose(BEYOND))
    support.assert_close(path.waypoints[-1], BEYOND - [2 * np.pi, 0, 0, 0, 0, 0], 1e-6)
    assert walled.free(densely(path)).all()


def test_many_queries_give_what_each_gives_alone(cell):
    goals = [BEYOND + 0.01 * i for i in range(20)] + [np.radians([60, -90, 90, -90, -90, 0])]
    *paths, failure = aw.find_paths(cell, HOME, goals)
    assert isinstance(failure, aw.NoPathError) and failure.cause == "goal"
    for path, goal in zip(paths, goals, strict=False):
        np.testing.assert_array_equal(path.waypoints, aw.find_path(cell, HOME, goal).waypoints)
    with pytest.raises(aw.InputError, match="2 starts and 21 goals"):
        aw.find_paths(cell, [HOME, HOME], goals)


@support.needs_shared
def test_a_detour_neither_opens_a_gripper_nor_moves_an_idle_arm():
    robot = support.load_quietly(support.URDF_PATHS["panda"])
    start, goal = (np.array([turn, 0.3, 0, -1.8, 0, 2.1, 0.8, 0.0123]) for turn in (-1.0, 1.0))
    path = aw.find_path(
        aw.Clearance(robot, scene=aw.Scene([aw.Cylinder(0.05, 0.5, [0.6, 0, 0.25])])), start, goal
    )
    assert len(path.waypoints) > 2 and (path.waypoints[:, -1] == 0.0123).all()
    baxter = support.load_quietly(support.URDF_PATHS["baxter"])
    for name, others in zip(baxter.joint_names, limbs_of(baxter.model).freed_by, strict=True):
        limb = [x for x in baxter.joint_names if x[:4] == name[:4] != "head"]
        assert [baxter.joint_names[i] for i in others] == limb
