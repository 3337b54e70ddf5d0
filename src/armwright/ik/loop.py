"""The loop of six joints that an arm closes with its target: Z₁ A₁ ··· Z₆ A₆ = I, with Zᵢ along or about z.

Virtual joints fill the loop. One turns about the tool's axis, or three about its point, if the target leaves
those free. Any more that a short arm needs are padding, and only solutions that leave them at 0 count.
At a given elbow angle, two virtual joints stand for a spherical shoulder's three.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from armwright.ik.chain import TURN, Chain
from armwright.ik.closed_form.axes import Angles
from armwright.ik.closed_form.pairs import Survey
from armwright.ik.collection import APPROXIMATE, ROOT, USELESS, appended
from armwright.ik.elbow import ElbowGoal
from armwright.ik.goal import Goal
from armwright.mechanics.kinematics import body_poses
from armwright.spatial import Transform, cross, rotation_z
from armwright.trace import Scalar, all_of, cos, less, local_table, minimum, sin, sqrt, where
from armwright.values import Array

_MOST_SEEDS = 100  # two for each root and each near miss
_PADDING_SLACK = 0.3  # rad; a target that is met only within tolerance turns the padding a little
_SPHERICAL = 1e-5  # m for each m of arm; covers a file that writes π/2 as 1.5708
_SKEW = np.array([0.36, 0.48, 0.8])  # a direction that is special for no arm


@dataclass(frozen=True)
class Loop:
    goal: Goal
    frames: list[Transform]  # of the six joints, in the world at x = 0
    wanted: Transform  # where the target puts the last of them
    # From the six joints' positions, the arm's that they stand for, each with the best quality it can have.
    positions: Callable[[Array], list[tuple[Array, Scalar]]]
    slides: tuple[bool, ...] = (False,) * 6
    mismatch: float = 0.0  # how far the arm's geometry is from the loop's

    @property
    def unit(self) -> Scalar:
        """In m, the length in which the loop is measured, so that its numbers are near 1."""
        chain, span = self.goal.chain, self.wanted.translation - self.frames[0].translation
        travel = (np.abs(chain.middle) + chain.span / 2) @ chain.model.prismatic[chain.joints]
        return 0.5 * (chain.size + (travel + sqrt(span @ span) if any(self.slides) else 0.0))

    @property
    def links(self) -> list[Transform]:
        """The last is the one that depends on the target."""
        links = [a.inverse() @ b for a, b in [*pairwise(self.frames), (self.wanted, self.frames[0])]]
        return [Transform(link.rotation, link.translation * (1.0 / self.unit)) for link in links]

    def example(self, number: int) -> list[Transform]:
        """The links for some target of the same kind that the arm can reach, in floats."""
        goal, model = self.goal, self.goal.chain.model
        q = TURN * ((number + 1) * np.sqrt(np.arange(model.dof) + 2.5) % 1)
        q[model.prismatic] *= goal.chain.size / TURN
        chain = Chain(model, goal.chain.frame, {i: q[i] for i in goal.chain.held})
        pose = chain.pose(q[chain.joints])
        changes: dict[str, Any] = {
            "settings": goal.settings._replace(tool_axis=_SKEW),
            "rotation": None if goal.rotation is None else pose.rotation,
            "axis": None if goal.axis is None else pose.rotation @ _SKEW,
            **({"angle": float(number)} if isinstance(goal, ElbowGoal) else {}),
        }
        loop = close_loop(replace(goal, chain=chain, position=pose.translation, **changes), chain.middle)
        assert loop
        return loop.links

    def seed_table(self) -> Any:
        return local_table(_MOST_SEEDS, len(self.goal.chain) + 1, cleared=False)

    def add_seeds(self, table: Any, count: Scalar, solution: Array, quality: Scalar) -> Scalar:
        """The count of seeds in the table, after those for a solution of the loop."""
        for x, best in self.positions(solution * where(np.array(self.slides), self.unit, 1.0)):
            own = minimum(quality, best)
            count = appended(table, count, [*x, own], less(USELESS, own))
        return count


def turn(angle: Scalar) -> Transform:
    return Transform(rotation_z(angle))


def close_loop(goal: Goal, start: Array) -> Loop | None:
    """None if the arm has a joint to spare, or coupled joints."""
    chain, zero = goal.chain, np.zeros(len(goal.chain))
    moving = {i: x for i, x in zip(chain.indices, chain.bodies, strict=True) if x.coordinate in chain.joints}
    slides = [body.prismatic for body in moving.values()]
    if len(moving) != len(chain) or sum(slides) > 3 or any(abs(x.multiplier) != 1 for x in moving.values()):
        return None
    poses, home = body_poses(chain.model, chain.merged(zero)), chain.pose(zero)
    frames = [poses[i] @ Transform(np.diag([1.0, x.multiplier, x.multiplier])) for i, x in moving.items()]
    if isinstance(goal, ElbowGoal):
        return _elbow_loop(goal, start, frames, home)

    free = []
    if goal.axis is not None:
        free = [home @ _along(goal.settings.tool_axis, np.zeros(3))]
    elif goal.rotation is None:
        free = [_along(axis, home.translation) for axis in (_SKEW, np.array([0.8, -0.6, 0.0]), _SKEW)]
    padding = range(len(chain), 6 - len(free))
    if padding.start > padding.stop:
        return None
    for i in padding:
        frames.append(home @ turn(2.0 * i) @ _along(_SKEW, np.roll([0.2, -0.1, 0.15], i) * chain.size))
    if goal.rotation is None:
        wanted = _along(np.roll(_SKEW, 1) if goal.axis is None else goal.axis, goal.position)
    else:
        wanted = Transform(goal.rotation, goal.position) @ home.inverse() @ frames[-1]
    order = np.argsort([body.coordinate for body in moving.values()])

    def positions(solution: Array) -> list[tuple[Array, Scalar]]:
        kept = [less(math.cos(_PADDING_SLACK), cos(solution[i])) for i in padding]
        if len(free) == 3:  # a virtual wrist has two ways to each orientation
            kept.append(less(0.0, sin(solution[4])))
        return [(solution[order], where(all_of(kept), APPROXIMATE if padding else ROOT, USELESS))]

    return Loop(goal, frames + free, wanted, positions, (*slides, *[False] * (6 - len(slides))))


def _elbow_loop(goal: ElbowGoal, start: Array, frames: list[Transform], home: Transform) -> Loop | None:
    """The upper arm swings in the elbow's plane, and then rolls about its own line."""
    arm, survey = goal.arm, Survey(goal.chain.size)
    first, second, third, *rest = arm.axes
    shoulder = survey.crossing(first, second)
    spherical = survey.lies_on(arm.shoulder, third) and survey.crossing(second, third)
    if not (shoulder and spherical and survey.overlooked < _SPHERICAL):
        return None
    assert goal.rotation is not None
    upper_arm = arm.elbow - arm.shoulder
    roll = _along(upper_arm / np.linalg.norm(upper_arm), arm.shoulder)
    swing = Transform(roll.rotation[:, [2, 0, 1]], arm.shoulder)
    to_home = swing @ goal.plane.inverse()
    wanted = to_home @ Transform(goal.rotation, goal.position) @ home.inverse() @ frames[-1]

    def positions(solution: Array) -> list[tuple[Array, Scalar]]:
        motion = to_home.inverse() @ swing @ turn(solution[0]) @ swing.inverse()
        rotation = (motion @ roll @ turn(solution[1]) @ roll.inverse()).rotation
        ways = []
        for sign in 1.0, -1.0:
            angles = Angles(start)
            shoulder.aim(angles, third.direction, rotation @ third.direction, sign)
            angles.align(third, third.normal(), angles.undone([first, second], rotation @ third.normal()))
            for axis, angle in zip(rest, solution[2:], strict=True):
                angles.x[axis.joint] = angle
            ways.append((np.array(angles.x), where(less(sin(solution[0]), -1e-6), USELESS, ROOT)))
        return ways

    return Loop(goal, [swing, roll, *frames[3:]], wanted, positions, mismatch=survey.overlooked)


def _along(axis: Array, point: Array) -> Transform:
    """Some frame with that z axis, which may be traced."""
    x = cross(where(less(abs(axis[0]), 0.7), np.eye(3)[0], np.eye(3)[1]), axis)
    x = x * (1.0 / sqrt(x @ x))
    return Transform(np.column_stack([x, cross(axis, x), axis]), point)
