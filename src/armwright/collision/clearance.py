"""How far an arm is from itself, from the plane that it is mounted on, and from boxes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from armwright.backends import Compiled
from armwright.collision import distances
from armwright.collision.capsules import link_capsules, separable_pairs
from armwright.errors import InputError, listed
from armwright.mechanics.kinematics import body_poses
from armwright.model.model import WORLD, Model
from armwright.model.skeleton import default_radius
from armwright.robot.robot import Robot, require_robot
from armwright.trace import Argument, Rows, Scalar, less, row, scan, where
from armwright.values import Array, as_finite, as_positive, batch_axes

_TRIALS = 64  # random positions; what overlaps in all of them does so by design
_STATES_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class Gap:
    """The narrowest gap of one kind, with the batch axes of the positions."""

    distance: Any  # m, negative where they overlap
    pair: Any  # an index into `pairs`
    pairs: tuple[tuple[str, str], ...]  # a link, and what it may meet


class Clearance:
    """Capsules round a robot's links. Call it on positions for the narrowest gap of each kind.

    They enclose the description's collision primitives and meshes. Links with neither, or whose mesh cannot
    be read, get capsules of `radius` (m) from joint to joint. `floor` is the height of the mounting plane in
    the base's frame, or None for no plane. `box` is an obstacle and `cell` a space to stay inside; each is
    two opposite corners, in world axes.
    """

    def __init__(
        self,
        robot: Robot,
        *,
        radius: float | None = None,
        floor: float | None = 0.0,
        box: ArrayLike | None = None,
        cell: ArrayLike | None = None,
    ) -> None:
        require_robot("Clearance", robot)
        description, model = robot.description, robot.model
        self.robot = robot
        self.radius = default_radius(description, model) if radius is None else as_positive("radius", radius)
        self.capsules, self._unread = link_capsules(description, model, self.radius)
        self._radii = np.array([capsule.radius for capsule in self.capsules])
        ends = np.array([capsule.ends for capsule in self.capsules])
        bodies = tuple(capsule.body for capsule in self.capsules)
        self._segments = Compiled(_segments, (model, ends), [Argument("q", (robot.dof,))], bodies=bodies)
        self._kinds: dict[str, tuple[Compiled, tuple[tuple[str, str], ...]]] = {}
        corners = {name: _corners(name, x) for name, x in [("box", box), ("cell", cell)] if x is not None}
        if not self.capsules:
            return

        lower, upper = (np.clip(bound, -np.pi, np.pi) for bound in (model.limits.lower, model.limits.upper))
        trials = self._segments(np.random.default_rng(0).uniform(lower, upper, (_TRIALS, robot.dof)))
        pairs = separable_pairs(model, self.capsules)
        between = Compiled(_between, None, [Argument("a", (2, 3)), Argument("b", (2, 3))])
        widest = between(trials[:, pairs[:, 0]], trials[:, pairs[:, 1]]).max(axis=0)
        self._add("links", pairs[widest > self._radii[pairs].sum(axis=1)])
        moving = np.flatnonzero(np.array(bodies) != WORLD)[:, None]
        if floor is not None:
            normal = description.base.rotation[:, 2]
            level = normal @ description.base.translation
            plane = np.append(normal, level + _height(floor))
            highest = (trials[:, moving[:, 0]] @ normal).min(axis=-1).max(axis=0)
            clear = highest - min(level, plane[3]) > self._radii[moving[:, 0]]
            self._add("floor", moving[clear], distances.to_plane, plane, "the mounting plane")
        if box is not None:
            self._add("box", moving, distances.to_box, corners["box"], "the box")
        if cell is not None:
            self._add("cell", moving, distances.to_walls, corners["cell"], "the cell's walls")

    def __call__(self, q: ArrayLike) -> dict[str, Gap]:
        """By kind: "links", "floor", "box" and "cell", of which those with nothing to check are left out."""
        positions = as_finite("q", q)
        batch = batch_axes("q", positions, (self.robot.dof,))
        rows = positions.reshape(-1, self.robot.dof)
        found = {kind: np.empty((2, len(rows))) for kind in self._kinds}
        for start in range(0, len(rows) if found else 0, _STATES_AT_ONCE):
            part = slice(start, start + _STATES_AT_ONCE)
            segments = self._segments(rows[part])
            for kind, (narrowest, _) in self._kinds.items():
                found[kind][:, part] = narrowest(segments)
        return {
            kind: Gap(distance.reshape(batch)[()], pair.astype(int).reshape(batch)[()], self._kinds[kind][1])
            for kind, (distance, pair) in found.items()
        }

    def smallest(self, q: ArrayLike) -> Any:
        """The narrowest gap of any kind, in m; infinite if there is nothing to check."""
        gaps = (gap.distance for gap in self(q).values())
        return functools.reduce(np.minimum, gaps, np.full(np.shape(q)[:-1], np.inf))[()]

    @property
    def geometry(self) -> str:
        """What is checked, in words."""
        assumed = sum(capsule.assumed for capsule in self.capsules)
        shapes = [
            f"{len(self.capsules) - assumed} capsules round the description's collision shapes",
            f"{assumed} capsules of radius {1000 * self.radius:.3g} mm from joint to joint",
        ]
        used = [text for text, n in zip(shapes, (len(self.capsules) - assumed, assumed), strict=True) if n]
        against = [
            pairs[0][1] if kind != "links" else "each other" for kind, (_, pairs) in self._kinds.items()
        ]
        if not against:
            return "Clearance was not checked: the links have no geometry that could meet anything."
        unread = f"The meshes of {listed(self._unread)} are missing or unreadable. " if self._unread else ""
        guessed = "Capsules from joint to joint miss what stands off that line. " if assumed else ""
        return (
            f"Clearance is for {' and '.join(used)}, against {' and '.join(against)}. {unread}{guessed}Any "
            "payload has no shape. Parts that are neighbours, or always overlap, are left out."
        )

    def _add(
        self,
        kind: str,
        pairs: Array,
        distance: Callable[..., Scalar] = distances.to_segment,
        other: Array | None = None,
        name: str = "",
    ) -> None:
        """`pairs` has rows of two capsules, or of one that is measured against `other`."""
        if len(pairs):
            table = Rows(np.column_stack([pairs[:, 0], pairs[:, -1], self._radii[pairs].sum(axis=1)]))
            segments = Argument("segments", (2, 3), table=True)
            names = tuple((self.capsules[i[0]].link, name or self.capsules[i[-1]].link) for i in pairs)
            self._kinds[kind] = Compiled(_narrowest, (table, other), [segments], distance=distance), names


def _height(floor: float) -> float:
    height = as_finite("floor", floor)
    if height.ndim:
        raise InputError(f"floor must be one height in m, or None, not {floor!r}.")
    return float(height)


def _corners(name: str, value: ArrayLike) -> Array:
    corners = as_finite(name, value)
    if corners.shape not in ((2, 3), (6,)):
        raise InputError(f"{name} must be two opposite corners, x, y, z each, not of shape {corners.shape}.")
    return np.sort(corners.reshape(2, 3), axis=0)


def _segments(context: tuple[Model, Array], q: Array, *, bodies: tuple[int, ...]) -> Array:
    """The capsules' ends in the world."""
    model, ends = context
    poses = body_poses(model, q)
    return np.array(
        [[poses[body].apply(end) for end in pair] for body, pair in zip(bodies, ends, strict=True)]
    )


def _between(_: None, a: Array, b: Array) -> Scalar:
    return distances.to_segment(a, b)


def _narrowest(
    context: tuple[Any, Any], segments: Any, *, distance: Callable[..., Scalar]
) -> tuple[Scalar, Scalar]:
    pairs, other = context

    def compare(best: tuple[Scalar, Scalar, Scalar], pair: Array) -> Any:
        least, index, count = best
        gap = distance(row(segments, pair[0]), row(segments, pair[1]) if other is None else other) - pair[2]
        return (
            (where(less(gap, least), gap, least), where(less(gap, least), count, index), count + 1.0),
            None,
            False,
        )

    return scan(compare, (1e30, 0.0, 0.0), pairs)[0][:2]
