import numpy as np
import pytest
import trimesh
from reckless import CELL
from support import load_quietly, random_urdf

import armwright as aw
from armwright.backends import Compiled
from armwright.collision.cover import cover_of
from armwright.collision.gaps import buffer_used, for_each_gap
from armwright.model.model import sampled_poses
from armwright.trace import Argument, less, where


@pytest.mark.parametrize("name", ["panda", "ur5e"])
def test_what_the_cover_allows_is_free_and_it_allows_most(name, tmp_path):
    robot, rng = aw.load(name), np.random.default_rng(0)
    trimesh.creation.torus(0.15, 0.02).export(tmp_path / "ring.stl")
    more = [
        aw.Mesh(tmp_path / "ring.stl", [-0.4, -0.3, 0.4]),
        aw.Points(rng.normal(0.6, 0.03, (500, 3)), 0.005),
    ]
    clearance = aw.Clearance(robot, scene=CELL + aw.Scene(more), margin=0.01)
    q = sampled_poses(robot.model, 25_000, homing=False)[20_000:]  # the cover was fitted on the first
    context = robot.model, cover_of(robot, clearance)
    used = Compiled(lambda x, q: buffer_used(*x, q), context, [Argument("q", (robot.dof,))])(q)
    free = clearance.free(q)
    assert free[used < 1].all()
    assert (used[free] == 0).mean() > 0.6


def test_a_gaps_derivatives_are_those_of_its_distance():
    robot = load_quietly(random_urdf(4, joints=6, mimic=True), tip="tip")
    context = robot.model, cover_of(robot, aw.Clearance(robot, scene=CELL, floor=None, radius=0.03))

    def narrowest(context, q, qd):
        def keep(best, gap):
            return where(
                less(gap.distance, best[0]), np.array([gap.distance, gap.drift, *gap.jacobian]), best
            )

        return for_each_gap(*context, q, keep, np.full(robot.dof + 2, 9.0), 9.0, qd)

    gaps = Compiled(narrowest, context, [Argument(x, (robot.dof,)) for x in ("q", "qd")])
    q, qd = np.random.default_rng(0).uniform(-2, 2, (2, 200, robot.dof))
    before, at, after = (gaps(q + step * qd, qd) for step in (-1e-5, 0.0, 1e-5))
    rate, bend = (after - before)[:, 0] / 2e-5, (after - 2 * at + before)[:, 0] / 1e-10
    assert np.abs(rate).mean() > 0.05
    np.testing.assert_allclose((at[:, 2:] * qd).sum(axis=1), rate, atol=1e-5)
    assert (bend > at[:, 1] - 1e-3).all()
    assert (np.abs(bend - at[:, 1]) < 1e-3).any()  # on a flat face, nothing else bends it


def test_too_many_obstacles_are_refused():
    arm = aw.two_link()
    scene = aw.Scene([aw.Sphere(0.01, [3, 0, i]) for i in range(2100)])
    with pytest.raises(aw.InputError, match="at most 2,048 obstacles"):
        cover_of(arm, aw.Clearance(arm, scene=scene))
