"""What a user asks for: a start, and steps."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from armwright.errors import InputError, unknown_name
from armwright.ik.inputs import PoseLike
from armwright.paths.finding import TIME_LIMIT
from armwright.scene.obstacles import Obstacle
from armwright.scene.scene import Scene
from armwright.spatial.poses import pose_matrices, require_rigid, rigid_transform
from armwright.trajectory.limits import LimitOptions
from armwright.trajectory.resampling import RATE
from armwright.values import Array, as_array, as_finite, as_flag, as_number, as_positive

if TYPE_CHECKING:
    from armwright.collision.clearance import Clearance
    from armwright.paths.tilt import Tilt
    from armwright.programs.cycle import Cycle
    from armwright.robot.robot import Robot

Kind = Literal["joint", "move", "line", "arc", "wait", "grasp", "release"]
OF_JOINTS, OF_TOOL = ("joint", "move"), ("line", "arc")
MOST_STEPS = 10_000


class StepOptions(TypedDict, total=False):
    """`blend` (m) is the radius in which the corner at the target is rounded; with 0 the arm stops there.

    `speed` (m/s) and `angular_speed` (rad/s) are the most for the tip. `name` is for messages and reports.
    """

    blend: float
    speed: float | None
    angular_speed: float | None
    name: str


@dataclass(frozen=True, eq=False)
class Part:
    """In the tip's frame. Equal parts share one robot, so that it is compiled once."""

    mass: float
    com: Array
    inertia: Array | None
    shape: Scene | None

    @functools.cached_property
    def _content(self) -> tuple[object, ...]:
        values = [self.mass, self.com, self.inertia, self.shape is None]
        for solid in self.shape or ():
            extent = (solid.vertices, solid.faces) if solid.kind == "mesh" else [getattr(solid, "size", 0)]
            values += [solid.kind, solid.pose, *extent]
        return tuple(x.tobytes() if isinstance(x, np.ndarray) else x for x in values)

    def __hash__(self) -> int:
        return hash(self._content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and self._content == other._content


@dataclass(frozen=True, eq=False)
class Step:
    kind: Kind
    name: str = ""
    q: Array | None = None  # the target, if that is joint positions
    target: Array | None = None  # or the tip's pose or position
    via: Array | None = None
    blend: float = 0.0
    speed: float = np.inf
    angular_speed: float = np.inf
    tilt: float | Tilt | None = None
    duration: float = 0.0
    part: Part | None = None
    obstacle: str | None = None
    on: tuple[str, ...] = ()
    stays: bool = False


class Program:
    """Steps from the joint positions `start`. Each method adds one, and returns the program.

    A target is a 4 × 4 pose of the tip, or a position, which keeps the orientation before it. `joint` and
    `move` also take joint positions. For an arm of three joints, give those two a position as a 3 × 1 column.
    """

    def __init__(self, start: ArrayLike) -> None:
        self.start, self.steps = as_finite("start", start).copy(), list[Step]()
        if self.start.ndim != 1:
            raise InputError(f"start must be one row of joint positions, not of shape {self.start.shape}.")
        self._holding = False

    def joint(self, target: PoseLike, **options: Unpack[StepOptions]) -> Self:
        """Straight in joint space. It is refused if that is not free."""
        return self._motion("joint", target, options)

    def move(
        self, target: PoseLike, *, tilt: float | Tilt | None = None, **options: Unpack[StepOptions]
    ) -> Self:
        """By any free way. `tilt` keeps the tool within a cone, as in `find_path`."""
        return self._motion("move", target, options, tilt=tilt)

    def line(self, target: PoseLike, **options: Unpack[StepOptions]) -> Self:
        """The tip goes straight, and turns evenly about one axis."""
        return self._motion("line", target, options)

    def arc(self, via: PoseLike, target: PoseLike, **options: Unpack[StepOptions]) -> Self:
        """As `line`, on the circle through the position `via`."""
        place = _as_target("via", via)
        return self._motion("arc", target, options, via=place[:3, 3] if place.ndim > 1 else place)

    def wait(self, duration: float, *, name: str = "") -> Self:
        """Stand still for that many seconds."""
        return self._add(Step("wait", name, duration=_at_least_zero("duration", duration)))

    def grasp(
        self,
        mass: float,
        com: ArrayLike = (0.0, 0.0, 0.0),
        inertia: ArrayLike | None = None,
        *,
        shape: Obstacle | Iterable[Obstacle] | None = None,
        obstacle: str | None = None,
        on: str | Sequence[str] = (),
        duration: float = 0.0,
        name: str = "",
    ) -> Self:
        """Stop for `duration`, and take up a part, which is described as for `Robot.with_payload`.

        `obstacle` names the part in the scene. It is left out from the line or arc that leads here onwards.
        `on` names the obstacles that the part may touch on the line or arc that follows, or the "floor".
        """
        if self._holding:
            raise InputError(f"Step {len(self.steps) + 1} grasps, but a part is held. Release that first.")
        tensor = None if inertia is None else as_finite("inertia", inertia).copy()
        solids = None if shape is None else Scene([shape] if isinstance(shape, Obstacle) else shape)
        part = Part(_at_least_zero("mass", mass), as_array("com", com, (3,)).copy(), tensor, solids)
        seconds = _at_least_zero("duration", duration)
        self._add(Step("grasp", name, duration=seconds, part=part, obstacle=obstacle, on=_names(on)))
        self._holding = True
        return self

    def release(
        self, *, on: str | Sequence[str] = (), stays: bool = True, duration: float = 0.0, name: str = ""
    ) -> Self:
        """Stop for `duration`, and let go. `on` is as in `grasp`, for the line or arc that leads here.

        If the part `stays`, it is an obstacle from the end of the line or arc that follows.
        """
        if not self._holding:
            raise InputError(f"Step {len(self.steps) + 1} releases, but no part is held. Grasp one first.")
        seconds = _at_least_zero("duration", duration)
        self._add(Step("release", name, duration=seconds, on=_names(on), stays=as_flag("stays", stays)))
        self._holding = False
        return self

    def plan(
        self,
        robot: Robot,
        *,
        clearance: Clearance | None = None,
        rate: float = RATE,
        rated_torque: ArrayLike | None = None,
        rated_power: ArrayLike | None = None,
        seed: int = 0,
        time_limit: float = TIME_LIMIT,
        **limits: Unpack[LimitOptions],
    ) -> Cycle:
        """The shortest cycle found, in rows at `rate`. It is proved free, or an `InfeasibleError` is raised.

        `robot` and `clearance` are those without a part. `rated_torque` (N m or N, at the joint) bounds each
        drive's RMS torque, and `rated_power` (W) its peak power: a cycle that exceeds one fails its check.
        """
        from armwright.programs.cycle import plan_cycle

        return plan_cycle(self, robot, clearance, rate, rated_torque, rated_power, seed, time_limit, limits)

    def __repr__(self) -> str:
        return f"<Program of {len(self.steps)} steps>"

    def _motion(self, kind: Kind, target: PoseLike, options: StepOptions, **own: Any) -> Self:
        if unknown := options.keys() - StepOptions.__annotations__:
            raise unknown_name(f"option of a {kind} step", min(unknown), StepOptions.__annotations__)
        value = as_finite("target", pose_matrices(target))
        if kind in OF_JOINTS and value.shape == self.start.shape:
            own["q"] = value.copy()
        else:
            own["target"] = _as_target(
                "target", value, f", or {len(self.start)} joints" * (kind in OF_JOINTS)
            )
        for key in "speed", "angular_speed":
            if options.get(key) is not None:
                own[key] = as_positive(key, options.get(key))
        blend = _at_least_zero("blend", options.get("blend", 0.0))
        return self._add(Step(kind, options.get("name", ""), blend=blend, **own))

    def _add(self, step: Step) -> Self:
        if len(self.steps) >= MOST_STEPS:
            raise InputError(f"A program may have {MOST_STEPS:,} steps. Plan it in parts.")
        if not isinstance(step.name, str):
            raise InputError(f"A step's name must be text, not {step.name!r}.")
        self.steps.append(step)
        return self


def _as_target(name: str, given: PoseLike, otherwise: str = "") -> Array:
    value = as_finite(name, pose_matrices(given))
    if value.shape in ((3,), (3, 1)):
        return value.flatten()
    if value.shape != (4, 4):
        raise InputError(f"{name} must be a 4 × 4 pose or a position{otherwise}, not of shape {value.shape}.")
    require_rigid(name, value)
    return rigid_transform(value).matrix()


def _at_least_zero(name: str, value: object) -> float:
    if (number := as_number(name, value)) < 0:
        raise InputError(f"{name} cannot be negative, but it is {number:g}.")
    return number


def _names(on: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(on) if isinstance(on, list | tuple) else (on,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"on must be the name of an obstacle, or a list of names, not {on!r}.")
    return tuple(map(str, names))
