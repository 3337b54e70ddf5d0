"""Where a link's centre of mass can be: inside the convex hull of its shapes."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from armwright.formats.assets import shape_mesh
from armwright.identification.problem import Problem, Solution, typical
from armwright.model.description import Shape
from armwright.robot.robot import Robot
from armwright.values import Array

_DIRECTIONS = np.array([x for x in itertools.product((-1.0, 0.0, 1.0), repeat=3) if any(x)])
_DIRECTIONS /= np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
_STRAINED = 1.02  # the rise of the error at which the last link is taken to carry something beyond its shape


def within_shapes(solution: Solution) -> Solution:
    """With each centre of mass kept in its shapes, but for one that a tool draws out of the last link's."""
    problem, tree = solution.problem, solution.problem.model.robot.model
    walls = {x.index: _walls(problem.model.robot, x.index) for x in problem.bodies if x.centre.any()}
    last = set(range(len(tree.bodies))) - {body.parent for body in tree.bodies}

    def walled(free: set[int]) -> Problem:
        bodies = [x if x.index in free else replace(x, walls=walls.get(x.index)) for x in problem.bodies]
        return replace(problem, bodies=bodies)

    if all(x is None for x in walls.values()):
        return solution
    inner, every = (solution.with_prior_of(walled(free)) for free in (last, set()))
    if problem.unknown_tool:
        return inner
    errors = [typical(x.residual(physical=True)) for x in (inner, every)]
    return inner if errors[1] > _STRAINED * errors[0] else every


def _walls(robot: Robot, body: int) -> Array | None:
    """Rows w for which w · (m, m c) ≥ 0. None if some of the body's mass has no shape that can be read.

    The hull is of the furthest points in 26 directions, and of the file's own centre of mass.
    """
    from scipy.spatial import ConvexHull, QhullError

    model, points = robot.model, []
    T_link_body = model.frames[model.bodies[body].link].placement.inverse()
    for link in (link for link in robot.description.links if model.frames[link.name].body == body):
        shapes = [x for x in link.shapes if x.collision] or link.shapes
        if link.inertia.mass and not shapes:
            return None
        for shape in shapes:
            if (own := _furthest(shape, link.folder)) is None:
                return None
            pose = T_link_body @ model.frames[link.name].placement @ shape.origin
            points.append(own @ pose.rotation.T + pose.translation)
    if not points:
        return None
    corners = _extremes(np.vstack(points))
    if (inertia := model.bodies[body].inertia).mass > 0:
        corners = np.vstack([corners, T_link_body.apply(inertia.com)])
    try:
        planes = np.unique(ConvexHull(corners).equations.round(12), axis=0)  # n · x + d ≤ 0 inside
    except QhullError:  # a flat shape bounds no volume
        return None
    walls: Array = -np.roll(planes, 1, axis=1) / np.ptp(corners, axis=0).max()
    return walls


def _furthest(shape: Shape, folder: str) -> Array | None:
    """Its points that are furthest in each direction, in its own frame."""
    half = np.abs(shape.size) / 2
    if shape.kind == "mesh":
        return None if (mesh := shape_mesh(shape, folder)) is None else _extremes(mesh[0])
    if shape.kind == "box":
        return np.sign(_DIRECTIONS) * half
    ends = np.sign(_DIRECTIONS) * [0.0, 0.0, 1.0]
    if shape.kind == "cylinder":
        across = _DIRECTIONS * [1.0, 1.0, 0.0]
        return (across / np.maximum(np.linalg.norm(across, axis=1, keepdims=True), 1e-9) + ends) * half
    return _DIRECTIONS * half[0] + ends * (half[2] - half[0])


def _extremes(points: Array) -> Array:
    """Tilted a little, so that a flat face gives a corner."""
    return points[np.argmax(points @ (_DIRECTIONS + 1e-6).T, axis=0)]
