"""How far an arm is from itself, from the plane that it is mounted on, and from a scene."""

from __future__ import annotations

import copy
import functools
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from armwright.collision import contact, proof
from armwright.collision.distance import Nearest, nearest_kernel
from armwright.collision.geometry import Corners, Geometry
from armwright.collision.parts import scene_table
from armwright.collision.tables import PairRow
from armwright.errors import InputError, listed, unknown_name
from armwright.findings import Finding, messages
from armwright.model.skeleton import default_radius
from armwright.robot.robot import Robot, require_robot
from armwright.scene.scene import Scene
from armwright.values import Array, as_array, as_finite, as_number, as_positive, batch_axes

_KINDS = ("links", "floor", "box", "cell", "scene")
_HIGHEST_DEGREE = 16
_EVERYWHERE = 1e9  # m


@dataclass(frozen=True, eq=False)
class Gap:
    """The narrowest gap of one kind, with the batch axes of the positions."""

    distance: Array  # m, negative where they overlap
    pair: NDArray[np.int_]  # an index into `pairs`
    pairs: tuple[tuple[str, str], ...]  # a link, and what it comes nearest to


@dataclass(frozen=True, eq=False)
class ClosestPair:
    """The two parts that are nearest each other at one position."""

    distance: float  # m; if negative, how deep they overlap
    pair: tuple[str, str]
    points: Array  # (2, 3), m, in the world: one on each

    def __str__(self) -> str:
        (a, b), length = self.pair, f"{1000 * abs(self.distance):.3g} mm"
        return f"{a} and {b} " + (f"overlap by {length}" if self.distance < 0 else f"are {length} apart")


class Clearance:
    """The gaps between a robot's collision shapes, and from them to its surroundings. They are exact.

    `scene` has the obstacles. `floor` is the height of the mounting plane in the base's frame, or None for no
    plane. `box` is one more obstacle, or a list of them, and `cell` a space to stay inside; each is two
    opposite corners, in world axes. A free position keeps `margin` (m) from all of those, and between links
    that are over three joints apart. Links with no shapes get capsules of `radius` (m) from joint to joint.
    """

    def __init__(
        self,
        robot: Robot,
        *,
        scene: Scene | None = None,
        margin: float = 0.0,
        radius: float | None = None,
        floor: float | None = 0.0,
        box: Sequence[ArrayLike] | Array | None = None,
        cell: ArrayLike | None = None,
    ) -> None:
        require_robot("Clearance", robot)
        self.robot, self.margin = robot, as_number("margin", margin)
        if self.margin < 0:
            raise InputError(f"margin cannot be negative, but it is {self.margin:g} m.")
        self.radius = robot.cached(_usual_radius) if radius is None else as_positive("radius", radius)
        self.floor = None if floor is None else as_number("floor", floor)
        self.box, self.cell = _corners("box", box, several=True), _corners("cell", cell)
        self.fitted: Geometry = robot.cached(Geometry, self.radius, self.floor, self.box, self.cell)
        self.size = self.fitted.size
        self._take(scene)

    def with_scene(self, scene: Scene | None) -> Clearance:
        """The same among other obstacles. Nothing is compiled, and the robot is not fitted again."""
        other = copy.copy(self)
        Clearance._take(other, scene)
        return other

    def _take(self, scene: Scene | None) -> None:
        if not isinstance(scene, Scene | None):
            raise InputError(
                f"scene must be an armwright.Scene, not {reprlib.repr(scene)}. read_scene reads a file."
            )
        geometry, self.scene = self.fitted, scene
        self._rows = {kind: rows for kind, rows in geometry.rows.items() if kind != "scene" or scene}
        pairs = list(self._rows.values()) or [np.zeros((1, PairRow.width(self.robot.dof)), np.float32)]
        obstacles = scene_table(scene, geometry.origin) if scene else geometry.tables.scene
        self.tables = geometry.tables._replace(pairs=np.concatenate(pairs), scene=obstacles)
        for worked_out in "free", "geometry":
            vars(self).pop(worked_out, None)

    def free(self, q: ArrayLike) -> NDArray[np.bool_]:
        """Whether nothing touches, and the margin is kept, for any batch of positions."""
        if "free" not in vars(self):  # from now on, the compiled function is called in this method's place
            vars(self)["free"] = contact.free_function(*self.size, self.margin, self.tables)
        return self.free(q)

    def prove(self, control: ArrayLike, slack: ArrayLike = 0.0) -> NDArray[np.bool_]:
        """For each piece of a curve, whether it is proved free along its whole length.

        `control` has each one's Bézier control points, (pieces, degree + 1, dof); two make a straight edge.
        The proof covers all that is within `slack` (rad or m; one value, or one a piece) of it in each joint.
        """
        points, widths = as_finite("control", control), as_finite("slack", slack)
        if points.shape[2:] != (self.robot.dof,) or not 0 < points.shape[1] <= _HIGHEST_DEGREE + 1:
            raise InputError(
                f"control must have the shape (pieces, 1 to {_HIGHEST_DEGREE + 1} points, {self.robot.dof}), "
                f"not {points.shape}."
            )
        if widths.shape not in ((), points.shape[:1]) or (widths < 0).any():
            raise InputError(
                f"slack must be one number, or one for each of {len(points)} pieces, and not negative."
            )
        return proof.prove(self.size[1], self.tables, points, widths[..., None], self.margin)

    def __call__(self, q: ArrayLike) -> dict[str, Gap]:
        """By kind: "links", "floor", "box", "cell" and "scene". Those with nothing to check are left out."""
        return {kind: self.gap(q, kind) for kind in _KINDS if kind in self._rows}

    def gap(self, q: ArrayLike, kind: str, within: float = _EVERYWHERE) -> Gap:
        """One of those. A gap wider than `within` (m) is given as that, with any pair, which is quicker."""
        if kind not in self._rows:
            raise unknown_name("kind of gap", kind, self._rows)
        found = self._nearest(q, self._rows[kind], as_positive("within", within))
        # As complex numbers, pairs sort far quicker than as rows.
        pairs, which = np.unique(found.parts @ [1, 1j], return_inverse=True)
        names = tuple(self._names(x.real, x.imag) for x in pairs)
        return Gap(found.distance[()], which.reshape(found.distance.shape)[()], names)

    def smallest(self, q: ArrayLike) -> Array:
        """The narrowest gap of any kind, in m; infinite if there is nothing to check."""
        distance = self._nearest(q, self.tables.pairs).distance
        return (distance if self._rows else np.full_like(distance, np.inf))[()]

    def narrowest(self, q: ArrayLike, within: float) -> tuple[Array, Array]:
        """The narrowest gap among the pairs that keep the margin, and among the near neighbours that do not.

        Each is at most `within` (m), and the less that is, the quicker.
        """
        within, nothing = as_positive("within", within), self.tables.pairs[:1] * 0
        kept, others = (
            self._nearest(q, x if len(x) else nothing, within).distance[()] for x in self._by_margin()
        )
        return kept, others

    def closest(self, q: ArrayLike, kind: str | None = None) -> ClosestPair | None:
        """At one position, among all gaps or those of one kind; None if there is nothing to check."""
        if kind is None:
            return self._closest(q, self.tables.pairs) if self._rows else None
        if kind not in _KINDS:
            raise unknown_name("kind of gap", kind, _KINDS)
        return self._closest(q, self._rows[kind]) if kind in self._rows else None

    def obstruction(self, q: ArrayLike) -> ClosestPair | None:
        """The pair that most keeps one position from being free; None if it is free."""
        if self.free(as_array("q", q, (self.robot.dof,))):
            return None
        kinds = zip(self._by_margin(), (self.margin, 0.0), strict=True)
        needed = {self._closest(q, rows): margin for rows, margin in kinds if len(rows)}
        return min(needed, key=lambda pair: pair.distance - needed[pair], default=None)

    @property
    def left_out(self) -> dict[tuple[str, str], str]:
        """The pairs that are not compared, each with the reason. No obstacle of a scene is among them."""
        return dict(self.fitted.left_out)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Warnings of what could not be seen as it is, and notes of the pairs that are left out."""
        return self.fitted.findings + (self.scene.notes if self.scene is not None else ())

    @functools.cached_property
    def geometry(self) -> str:
        """What is checked, in words."""
        against = ["each other"] * ("links" in self._rows)
        against += [name for kind in _KINDS[1:-1] if kind in self._rows for name in self.fitted.against[kind]]
        if self.scene and "scene" in self._rows:
            against.append(f"the scene's {listed([obstacle.name for obstacle in self.scene], 4)}")
        warnings = messages(self.findings, "error", "warning")
        if not against:
            return " ".join(
                ["Clearance was not checked: the links have no geometry that could meet anything.", *warnings]
            )
        what = "the description's collision shapes" if self.fitted.shaped else "the links"
        margin = f", with a margin of {1000 * self.margin:.3g} mm" if self.margin else ""
        if self.margin and len(self._by_margin()[1]):
            margin += " except between near neighbours"
        left_out = [f"Pairs left out: {len(self.left_out)}."] if self.left_out else []
        return " ".join(
            [f"Clearance is for {what}, against {' and '.join(against)}{margin}.", *warnings, *left_out]
        )

    def _by_margin(self) -> tuple[Array, Array]:
        """The rows of the pairs that keep the margin, and the others."""
        keeps = self.tables.pairs[:, PairRow._fields.index("keeps_margin")] > 0
        return self.tables.pairs[keeps], self.tables.pairs[~keeps]

    def _nearest(self, q: ArrayLike, pairs: Array, within: float = _EVERYWHERE) -> Nearest:
        positions = as_finite("q", q)
        batch = batch_axes("q", positions, (self.robot.dof,))
        found = nearest_kernel(*self.size)(
            positions.reshape(-1, self.robot.dof), within, *self.tables._replace(pairs=pairs)
        )
        return Nearest(*(x.reshape(batch + x.shape[1:]) for x in found))

    def _closest(self, q: ArrayLike, pairs: Array) -> ClosestPair:
        distance, parts, points = self._nearest(as_array("q", q, (self.robot.dof,)), pairs)
        return ClosestPair(float(distance), self._names(*parts), points + self.fitted.origin)

    def _names(self, a: float, b: float) -> tuple[str, str]:
        """Of two parts, numbered as in `Nearest`."""
        names = self.fitted.names
        other = self.scene.obstacles[int(-1 - b)].name if self.scene and b < 0 else names[int(b)]
        return names[int(a)], other


def _usual_radius(robot: Robot) -> float:
    return default_radius(robot.description, robot.model)


def _corners(name: str, value: object, *, several: bool = False) -> Corners:
    if value is None:
        return ()
    corners, shapes = as_finite(name, value), ((2, 3), (6,))
    if corners.shape not in shapes and not (several and corners.size and corners.shape[1:] in shapes):
        raise InputError(f"{name} must be two opposite corners, x, y, z each, not of shape {corners.shape}.")
    return tuple(map(tuple, np.sort(corners.reshape(-1, 2, 3), axis=1).reshape(-1, 6).tolist()))
