"""How far an arm is from itself, from the plane that it is mounted on, and from boxes."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armwright.backends import Compiled
from armwright.collision import distances
from armwright.collision.capsules import link_capsules, separable_pairs
from armwright.errors import InputError, listed
from armwright.mechanics.kinematics import body_poses
from armwright.model.model import WORLD, Model
from armwright.model.skeleton import default_radius
from armwright.robot.robot import Robot, require_robot
from armwright.trace import Argument, Rows, Scalar, length, less, row, scan, where
from armwright.values import Array, as_finite, as_number, as_positive, batch_axes

_TRIALS = 64  # random positions; what overlaps in all of them does so by design
_STATES_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class Gap:
    """The narrowest gap of one kind, with the batch axes of the positions."""

    distance: Array  # m, negative where they overlap
    pair: NDArray[np.int_]  # an index into `pairs`
    pairs: tuple[tuple[str, str], ...]  # a link, and what it may meet


class Clearance:
    """Capsules round a robot's links. Call it on positions for the narrowest gap of each kind.

    They enclose the description's collision primitives and meshes. Links with neither, or whose mesh cannot
    be read, get capsules of `radius` (m) from joint to joint. `floor` is the height of the mounting plane in
    the base's frame, or None for no plane. `box` is an obstacle, or a list of them, and `cell` a space to
    stay inside. Each is two opposite corners, in world axes.
    """

    def __init__(
        self,
        robot: Robot,
        *,
        radius: float | None = None,
        floor: float | None = 0.0,
        box: Sequence[ArrayLike] | Array | None = None,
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
        boxes = None if box is None else _corners("box", box, several=True)
        walls = None if cell is None else _corners("cell", cell)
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
            plane = np.append(normal, level + as_number("floor", floor))
            highest = (trials[:, moving[:, 0]] @ normal).min(axis=-1).max(axis=0)
            clear = highest - min(level, plane[3]) > self._radii[moving[:, 0]]
            self._add("floor", moving[clear], distances.to_plane, {"the mounting plane": plane})
        if boxes is not None:
            named = {f"box {i}" if len(boxes) > 1 else "the box": x for i, x in enumerate(boxes, start=1)}
            self._add("box", moving, distances.to_box, named)
        if walls is not None:
            self._add("cell", moving, distances.to_walls, {"the cell's walls": walls[0]})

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

    def smallest(self, q: ArrayLike) -> Array:
        """The narrowest gap of any kind, in m; infinite if there is nothing to check."""
        gaps = (gap.distance for gap in self(q).values())
        return functools.reduce(np.minimum, gaps, np.full(np.shape(q)[:-1], np.inf))[()]

    @property
    def geometry(self) -> str:
        """What is checked, in words."""
        assumed = sum(capsule.assumed for capsule in self.capsules)
        counts = {
            "round the description's collision shapes": len(self.capsules) - assumed,
            f"of radius {1000 * self.radius:.3g} mm from joint to joint": assumed,
        }
        used = [f"{count} capsules {kind}" for kind, count in counts.items() if count]
        against = [
            other
            for kind, (_, pairs) in self._kinds.items()
            for other in (["each other"] if kind == "links" else dict.fromkeys(name for _, name in pairs))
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
        obstacles: dict[str, Array] | None = None,
    ) -> None:
        """`pairs` has rows of two capsules, or of one that is measured against each of the `obstacles`."""
        if not len(pairs):
            return
        links, radii = [capsule.link for capsule in self.capsules], self._radii[pairs].sum(axis=1)
        others, shapes, rows = links, None, np.column_stack([pairs, radii])
        if obstacles:
            others, shapes = list(obstacles), Rows(np.array(list(obstacles.values())))
            rows = np.array([(i, k, radius) for k in range(len(others)) for i, radius in rows])
        segments = Argument("segments", (2, 3), table=True)
        names = tuple((links[int(i)], others[int(k)]) for i, k, _ in rows)
        self._kinds[kind] = Compiled(_narrowest, (Rows(rows), shapes), [segments], distance=distance), names


def _corners(name: str, value: object, *, several: bool = False) -> Array:
    """(boxes, 2, 3): the lowest and the highest corner of each."""
    corners, shapes = as_finite(name, value), ((2, 3), (6,))
    if corners.shape not in shapes and not (several and corners.size and corners.shape[1:] in shapes):
        raise InputError(f"{name} must be two opposite corners, x, y, z each, not of shape {corners.shape}.")
    return np.sort(corners.reshape(-1, 2, 3), axis=1)


def _segments(context: tuple[Model, Array], q: Array, *, bodies: tuple[int, ...]) -> Array:
    """The capsules' ends in the world."""
    model, ends = context
    poses = body_poses(model, q)
    placed = zip(bodies, ends, strict=True)
    return np.array([[poses[body].apply(end) for end in pair] for body, pair in placed])


def _between(_: None, a: Array, b: Array) -> Scalar:
    return distances.to_segment(a, b)


def _narrowest(
    context: tuple[Any, Any], segments: Any, *, distance: Callable[..., Scalar]
) -> tuple[Scalar, Scalar]:
    pairs, obstacles = context

    def compare(best: tuple[Scalar, Scalar], i: Scalar) -> Any:
        own, other, radii = row(pairs, i)
        gap = distance(row(segments, own), row(segments if obstacles is None else obstacles, other)) - radii
        narrower = less(gap, best[0])
        return (where(narrower, gap, best[0]), where(narrower, i, best[1])), None, False

    return scan(compare, (1e30, 0.0), length(pairs))[0]
