"""The cone of tilt and the cap on the tool's speed, judged on dense samples of the tool's pose."""

import numpy as np
import pytest

import armwright as aw
from armwright.paths.tilt import INSIDE, Cone

HOME = np.radians([0, -90, 90, -90, -90, 0])
TURNED = HOME + np.array([2.2, 0, 0, 0, 0, 0])
CONE = np.radians(5)


def tilts(robot, q, start=HOME):
    return np.arccos((robot.pose(q)[..., 2, :3] @ robot.pose(start)[2, :3]).clip(-1, 1))


def top_speed(robot, move):
    t = np.linspace(0, move.duration, 4000)
    return np.linalg.norm(np.diff(robot.pose(move(t).q)[:, :3, 3], axis=0), axis=1).max() / t[1]


def test_the_proof_of_a_cone_agrees_with_dense_samples(ur5e):
    pieces = np.random.default_rng(0).normal(0, 0.1, (300, 3, 6))
    pieces[:, 0] = HOME
    pieces[:150, 2] = -2 * pieces[:150, 1]
    pieces[:150, 1] *= 2  # these come back, so their ends tell nothing
    q = np.linspace(0, 1, 300)[:, None] ** np.arange(3) @ pieces
    most, inside = tilts(ur5e, q).max(axis=1), Cone.of(ur5e, 0.1, HOME).departures(pieces) == INSIDE
    assert 50 < inside.sum() < 250 and most[inside].max() < 0.1 and most[~inside].min() > 0.0999


def test_a_detour_keeps_the_tool_upright(ur5e):
    clearance = aw.Clearance(ur5e, scene=aw.Scene([aw.Cylinder(0.05, 0.6, [0.1, 0.5, 0.3])]))
    options = {"clearance": clearance, "max_acceleration": np.inf}
    loose, upright = (aw.plan(ur5e, [HOME, TURNED], tilt=x, **options).move for x in (None, CONE))
    assert tilts(ur5e, loose(loose.breaks).q).max() > CONE > tilts(ur5e, upright(upright.breaks).q).max()
    assert aw.check_trajectory(ur5e, upright, clearance=clearance).ok
    corners = aw.find_path(clearance, HOME, ur5e.pose(TURNED), tilt=aw.Tilt(CONE)).waypoints
    assert tilts(ur5e, np.linspace(corners[:-1], corners[1:], 200)).max() < CONE
    for method in "fastest", "trapezoidal":
        move = aw.plan(ur5e, [HOME, TURNED, HOME], method, clearance=clearance, tilt=CONE).move
        assert tilts(ur5e, move(move.breaks).q).max() < CONE


def test_what_cannot_stay_upright_is_refused(ur5e):
    tipped = HOME + np.array([0, 0, 0, 0.2, 0, 0])
    with pytest.raises(aw.InfeasibleError, match=r"goal the tool is tilted by 11\.5°, and may be by 5°"):
        aw.plan(ur5e, [HOME, tipped], tilt=CONE)
    with pytest.raises(aw.InfeasibleError, match="the tool is tilted by"):
        aw.plan(ur5e, aw.Waypoints([ur5e.pose(tipped)], tool=True, start=HOME), tilt=CONE)
    with pytest.raises(aw.NoPathError, match="start the tool is tilted by 180°"):
        aw.find_path(aw.Clearance(ur5e), HOME, TURNED, tilt=aw.Tilt(CONE, axis=[0, 0, 1]))
    with pytest.raises(aw.InputError, match="in radians"):
        aw.plan(ur5e, [HOME, TURNED], tilt=5)


@pytest.mark.parametrize("method", ["fastest", "spline", "quintic", "trapezoidal", "jerk-limited"])
def test_every_method_just_reaches_the_cap_on_the_tool(ur5e, method):
    goal, jerk = TURNED + np.array([0, 0.5, -0.8, 0, 0, 0]), 100.0 if method == "jerk-limited" else None
    plan = aw.plan(ur5e, [HOME, goal], method, max_tool_speed=0.5, max_acceleration=8, max_jerk=jerk)
    assert plan.check.ok and 0.495 < top_speed(ur5e, plan.move) < 0.50005
    assert "its cap is 0.4" in aw.check_trajectory(ur5e, plan.move, max_tool_speed=0.4).problems[0]


def test_a_duration_that_breaks_the_cap_is_refused(ur5e):
    with pytest.raises(aw.InfeasibleError, match=r"moves the tool at .* past its cap of 0\.25"):
        aw.quintic(HOME, TURNED, 3.0, robot=ur5e, max_tool_speed=0.25)


def test_an_excitation_keeps_to_the_cap():
    robot = aw.two_link()
    found = aw.excite(robot, harmonics=2, max_velocity=4.0, max_tool_speed=0.25)
    assert found.check.ok and 0.15 < top_speed(robot, found.move) < 0.25003
