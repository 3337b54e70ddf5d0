"""Each step as it finds the cell: what the arm holds, what is in its way, and where the tip goes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armwright.collision.clearance import Clearance
from armwright.errors import InputError, listed
from armwright.findings import Finding
from armwright.ik.solve import solve_ik
from armwright.programs.program import OF_JOINTS, Part, Program, Step
from armwright.robot.robot import Robot
from armwright.scene.obstacles import Obstacle, Sphere
from armwright.scene.scene import Scene
from armwright.scene.shapes import as_obstacle
from armwright.trajectory.curves import Curve, arc, as_poses, line
from armwright.trajectory.limits import InfeasibleError, LimitOptions, MotionLimits
from armwright.trajectory.resampling import smoothable_acceleration
from armwright.trajectory.tool_paths import tool_freedoms
from armwright.values import Array

PART = "the gripper"  # its link, which messages call "the payload on the gripper"
FLOOR = "floor"
_MOST_LISTED = 4  # contacts, in a verdict


@dataclass(frozen=True, eq=False)
class Stage:
    number: int  # from 1
    step: Step
    robot: Robot  # with the part, if one is held
    allowed: MotionLimits
    gentle: MotionLimits  # with accelerations whose steps can be smoothed to the jerk limits
    clearances: tuple[Clearance, ...]  # all of which must be kept; a joint or free move has one
    origin: Array  # the tip's pose before it, whose orientation is a guess unless `is_known`
    is_known: bool
    target: Array | None  # a pose or, where the arm cannot keep its orientation, a position

    @property
    def label(self) -> str:
        return _label(self.number, self.step)

    @property
    def is_oriented(self) -> bool:
        return self.target is not None and self.target.ndim > 1

    def curve(self, start: Array) -> Curve:
        """Of a line or an arc from these joint positions. Most are the same from every branch."""
        return self._usual_curve if self.is_known else self._curve_from(self.robot.pose(start))

    @functools.cached_property
    def _usual_curve(self) -> Curve:
        return self._curve_from(self.origin)

    def _curve_from(self, origin: Array) -> Curve:
        places = [x for x in (self.step.via, self.target) if x is not None]
        with named(self.label):
            return (line if self.step.via is None else arc)(as_poses(origin, places)[0])

    def refusal(self, message: str) -> InfeasibleError:
        return InfeasibleError(f"{self.label}: {message}")

    def free(self, q: Array) -> Array:
        return np.logical_and.reduce([clearance.free(q) for clearance in self.clearances])


@dataclass(frozen=True, eq=False)
class Staging:
    stages: list[Stage]
    scene: Scene | None  # as the program leaves it
    contacts: tuple[Finding, ...]  # what is allowed to touch


@contextlib.contextmanager
def named(label: str) -> Iterator[None]:
    """Says at which step an error arises, once."""
    try:
        yield
    except InputError as error:
        if not str(error).startswith("Step "):
            error.args = (f"{label}: {error}", *error.args[1:])
        raise


def staged(program: Program, robot: Robot, bare: Clearance, limits: LimitOptions, rounding: float) -> Staging:
    steps, cell, stages = program.steps, _Cell(robot, bare, program.start), []
    before, after = _neighbours(steps), _neighbours(steps[::-1])[::-1]
    bounds: dict[Robot, tuple[MotionLimits, MotionLimits]] = {}
    for number, (step, previous, following) in enumerate(zip(steps, before, after, strict=True), start=1):
        with named(_label(number, step)):
            arm, clearances = cell.enter(number, step, previous, following)
            if arm not in bounds:
                bounds[arm] = _limits(arm, limits, rounding, program.start)
            origin = cell.pose, cell.oriented
            stages.append(Stage(number, step, arm, *bounds[arm], clearances, *origin, cell.go(step)))
    cell.settle()
    message = f"Contact is allowed {'; '.join(cell.contacts[:_MOST_LISTED])}"
    message += f"; and {more} more." if (more := len(cell.contacts[_MOST_LISTED:])) else "."
    contacts = (Finding("warning", "contact", robot.name, message),) if cell.contacts else ()
    return Staging(stages, cell.scene, contacts)


class _Cell:
    """The scene, the part and the tip's pose, as they change from step to step."""

    def __init__(self, robot: Robot, bare: Clearance, start: Array) -> None:
        self.robot, self.bare, self.scene = robot, bare, bare.scene
        inside = start.clip(robot.limits.soft_lower, robot.limits.soft_upper)
        self.pose, self.oriented = robot.pose(inside), True
        self.holder: Robot | None = None
        self.left: list[Obstacle] = []  # released, with the tool still at it
        self.contacts: list[str] = []
        self._clearances = {(robot, bare.scene, True): bare}

    def enter(
        self, number: int, step: Step, previous: Step | None, following: Step | None
    ) -> tuple[Robot, tuple[Clearance, ...]]:
        """The robot and the clearances of a step. Only on a path that the user drew may anything touch."""
        drawn, notes = step.kind not in OF_JOINTS, []
        if not (drawn and previous and previous.kind == "release"):
            self.settle()
        elif self.left:
            notes.append("the arm and the part that it has released")
        if step.part:
            self.holder = self.robot.cached(_holding, step.part)
            self.scene = self._without([step.obstacle] if step.obstacle else [])
        arm, scene = self.holder or self.robot, self.scene
        if drawn and not self.holder and following and following.obstacle:
            scene = self._without([following.obstacle])
            notes.append(f"the arm and {following.obstacle!r}")
        beside = [x for x, kind in ((previous, "grasp"), (following, "release")) if x and x.kind == kind]
        on = [name for x in (step, *beside) for name in x.on] if drawn and self.holder else []
        clearances = (self._clearance(arm, scene),) if not on else self._resting(arm, on)
        if on:
            notes.append(f"the part and {listed(list(dict.fromkeys(on)), 4)}")
        if step.target is not None:
            self.contacts += [f"in step {number} between {note}" for note in notes]
        if step.kind == "release":
            self.left, self.holder = self._placed(arm, number) if step.stays else [], None
        return arm, clearances

    def go(self, step: Step) -> Array | None:
        """The target of a motion."""
        if step.q is not None:
            self.pose, self.oriented = self.robot.pose(step.q), True
        if step.target is None:
            return None
        if step.target.ndim > 1:
            self.pose, self.oriented = step.target, True
        else:
            self.pose = np.column_stack([self.pose[:, :3], [*step.target, 1.0]])
            if self.oriented and self.robot.cached(tool_freedoms, None) < 6:
                self.oriented = bool(solve_ik(self.robot, self.pose, tolerance=1e-8))
        return self.pose if self.oriented else step.target

    def settle(self) -> None:
        if self.left:
            self.scene, self.left = (self.scene or Scene()) + self.left, []

    def _without(self, names: Sequence[str]) -> Scene | None:
        return (self.scene or Scene()).without(*names) if names else self.scene

    def _resting(self, arm: Robot, on: list[str]) -> tuple[Clearance, Clearance]:
        """The arm itself is still compared with what the part rests on."""
        is_obstacle = any(obstacle.name == FLOOR for obstacle in self.scene or ())
        others = self._without([name for name in on if name != FLOOR or is_obstacle])
        return self._clearance(arm, others, floor=FLOOR not in on), self._clearance(self.robot, self.scene)

    def _clearance(self, arm: Robot, scene: Scene | None, *, floor: bool = True) -> Clearance:
        if (key := (arm, scene, floor)) not in self._clearances:
            bare = self.bare
            self._clearances[key] = Clearance(
                arm,
                scene=scene,
                margin=bare.margin,
                radius=bare.radius,
                floor=bare.floor if floor else None,
                box=bare.box or None,
                cell=bare.cell[0] if bare.cell else None,
            )
        return self._clearances[key]

    def _placed(self, arm: Robot, number: int) -> list[Obstacle]:
        """Where the orientation is free, each solid becomes the ball that holds it in any."""
        name, solids = f"the part of step {number}", arm.cached(part_solids)
        if self.oriented:
            return [solid.moved(self.pose).with_name(name) for solid in solids]
        return [Sphere(_reach(solid), self.pose[:3, 3], name=name) for solid in solids]


def _holding(robot: Robot, part: Part) -> Robot:
    """The part has a link of its own, as it would else replace a payload that stands for the gripper."""
    with_link = robot.with_tool([0.0, 0.0, 0.0], PART, shape=[])
    held = with_link.with_payload(part.mass, part.com, part.inertia, shape=part.shape)
    return held.with_tip(robot.model.frame_name(None))


def part_solids(arm: Robot) -> list[Obstacle]:
    """Those of the part that it holds, if any, in the tip's frame."""
    return [
        as_obstacle(x, "", "") for link in arm.description.links if link.name == PART for x in link.shapes
    ]


def _reach(solid: Obstacle) -> float:
    corners = (
        solid.vertices if solid.kind == "mesh" else solid.xyz if solid.kind == "points" else solid.size / 2
    )
    return float(np.linalg.norm(solid.pose[:3, 3]) + np.linalg.norm(corners, axis=-1).max())


def _limits(
    arm: Robot, options: LimitOptions, rounding: float, start: Array
) -> tuple[MotionLimits, MotionLimits]:
    allowed = MotionLimits.of(arm, arm.dof, options).admitting(start)
    if not allowed.knows("jerk"):
        return allowed, allowed
    return allowed, replace(allowed, acceleration=smoothable_acceleration(allowed, rounding))


def _neighbours(steps: Sequence[Step]) -> list[Step | None]:
    """For each, the last step before it that is no wait."""
    found: list[Step | None] = [None]
    for step in steps[:-1]:
        found.append(found[-1] if step.kind == "wait" else step)
    return found


def _label(number: int, step: Step) -> str:
    return f"Step {number} ({step.name or step.kind})"
